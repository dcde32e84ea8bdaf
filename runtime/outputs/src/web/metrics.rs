//! Prometheus metrics. Their names are public: see `docs/outputs.md`.

use std::collections::HashMap;
use std::sync::Arc;

use forewarn_pipeline::{Event, Reasons, State, Timings};
use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::{Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGaugeVec, Opts};
use prometheus::{Registry, TextEncoder};

use crate::format::name;
use crate::latest::{STARTING, Status};

const STAGES: [&str; 4] = ["resize", "sensornet", "task", "modelnet"];
const BUCKETS_SECONDS: [f64; 14] =
    [1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5];

pub(super) struct Metrics {
    registry: Registry,
    frames: IntCounterVec,
    verdicts: IntCounterVec,
    unreliable: IntCounterVec,
    dropped: IntCounterVec,
    repairs: IntCounterVec,
    in_doubt: IntCounterVec,
    warnings: IntCounterVec,
    faults: IntCounterVec,
    stages: HistogramVec,
    latencies: HistogramVec,
    states: IntGaugeVec,
    reliable: IntGaugeVec,
    cameras: Mutex<HashMap<Arc<str>, Series>>,
}

/// One camera's, looked up once.
struct Series {
    frames: IntCounter,
    verdicts: IntCounter,
    unreliable: IntCounter,
    dropped: IntCounter,
    repairs: IntCounter,
    in_doubt: IntCounter,
    /// In the order of the reasons.
    warnings: Vec<IntCounter>,
    stages: [Histogram; 4],
    early_latency: Histogram,
    verdict_latency: Histogram,
    /// With the count of repairs.
    state: Option<(State, u64)>,
}

fn register<C: Collector + Clone + 'static>(registry: &Registry, collector: prometheus::Result<C>) -> C {
    let registered = collector.and_then(|collector| registry.register(Box::new(collector.clone())).map(|()| collector));
    registered.expect("the names are valid and distinct")
}

impl Metrics {
    pub fn new() -> Self {
        let registry = Registry::new();
        let opts = |name: &str, help: &str| Opts::new(name, help).namespace("forewarn");
        let labels = |more: &[&'static str]| [&["camera"], more].concat();
        let counter = |name, more, help| register(&registry, IntCounterVec::new(opts(name, help), &labels(more)));
        let gauge = |name, more, help| register(&registry, IntGaugeVec::new(opts(name, help), &labels(more)));
        let histogram = |name, more, help| {
            let opts = HistogramOpts::from(opts(name, help)).buckets(BUCKETS_SECONDS.into());
            register(&registry, HistogramVec::new(opts, &labels(more)))
        };
        Self {
            frames: counter("frames_total", &[], "Frames that got an early event."),
            verdicts: counter("verdicts_total", &[], "Frames that got a verdict."),
            unreliable: counter("unreliable_verdicts_total", &[], "Verdicts that were not reliable."),
            dropped: counter("dropped_frames_total", &[], "Frames given up for newer ones, or lost by the camera."),
            repairs: counter("memory_repairs_total", &[], "Times that flipped bits were put right."),
            in_doubt: counter("frames_in_doubt_total", &[], "Frames whose verdicts damaged weights may have made."),
            warnings: counter("warnings_total", &["reason"], "Verdicts that had this reason against them."),
            faults: counter("faults_total", &["state"], "Times that the camera entered this faulty state."),
            stages: histogram("stage_seconds", &["stage"], "Time that a stage worked on a frame."),
            latencies: histogram("latency_seconds", &["event"], "Time from a frame's capture to its event."),
            states: gauge("camera_state", &["state"], "1 for the camera's present state."),
            reliable: gauge("reliable", &[], "1 while the camera's label can be believed."),
            cameras: Mutex::default(),
            registry,
        }
    }

    pub fn take(&self, event: &Event) {
        match event {
            Event::Start(start) => start.cameras.iter().for_each(|camera| self.update(camera, |_| ())),
            Event::Early(early) => self.update(&early.origin.camera, |series| {
                series.frames.inc();
                series.early_latency.observe(early.latency.as_secs_f64());
            }),
            Event::Verdict(verdict) => self.update(&verdict.origin.camera, |series| {
                series.verdicts.inc();
                series.unreliable.inc_by(u64::from(!verdict.reliable));
                verdict.reasons.iter().for_each(|reason| series.warnings[reason as usize].inc());
                series.verdict_latency.observe(verdict.latency.as_secs_f64());
                let Timings { resize, sensornet, task, modelnet } = verdict.timings;
                for (stage, time) in series.stages.iter().zip([Some(resize), sensornet, Some(task), modelnet]) {
                    time.inspect(|time| stage.observe(time.as_secs_f64()));
                }
            }),
            Event::Health(health) => self.update(&health.camera, |series| {
                series.dropped.inc_by(health.dropped.saturating_sub(series.dropped.get()));
                series.repairs.inc_by(health.repairs.saturating_sub(series.repairs.get()));
                series.in_doubt.inc_by(health.in_doubt.map_or(0, |frames| frames.last - frames.first + 1));
                let is_new = health.is_news(series.state.replace((health.state, health.repairs)));
                if is_new && !matches!(health.state, State::Ok | State::Ended) {
                    self.faults.with_label_values(&[&*health.camera, &name(health.state)]).inc();
                }
            }),
        }
    }

    /// The gauges are set only here, so they are never older than the scrape.
    pub fn text(&self, cameras: &[Status]) -> String {
        self.states.reset();
        for Status { camera, state, reliable, .. } in cameras {
            self.reliable.with_label_values(&[camera]).set(i64::from(*reliable));
            self.states.with_label_values(&[&**camera, &name(State::Ok)]).set(0);
            self.states.with_label_values(&[&**camera, &state.map_or(STARTING.into(), name)]).set(1);
        }
        TextEncoder::new().encode_to_string(&self.registry.gather()).expect("gathered families have names and series")
    }

    fn update(&self, camera: &Arc<str>, change: impl FnOnce(&mut Series)) {
        change(self.cameras.lock().entry(camera.clone()).or_insert_with(|| self.series(camera)));
    }

    fn series(&self, camera: &str) -> Series {
        let warnings = Reasons::all().iter().map(|reason| self.warnings.with_label_values(&[camera, &name(reason)]));
        Series {
            frames: self.frames.with_label_values(&[camera]),
            verdicts: self.verdicts.with_label_values(&[camera]),
            unreliable: self.unreliable.with_label_values(&[camera]),
            dropped: self.dropped.with_label_values(&[camera]),
            repairs: self.repairs.with_label_values(&[camera]),
            in_doubt: self.in_doubt.with_label_values(&[camera]),
            warnings: warnings.collect(),
            stages: STAGES.map(|stage| self.stages.with_label_values(&[camera, stage])),
            early_latency: self.latencies.with_label_values(&[camera, "early"]),
            verdict_latency: self.latencies.with_label_values(&[camera, "verdict"]),
            state: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::repair;

    #[test]
    fn each_repair_counts_and_a_heartbeat_does_not() {
        let metrics = Metrics::new();
        [repair(1, Some([4, 6])), repair(2, None), repair(2, None)].iter().for_each(|event| metrics.take(event));
        let text = metrics.text(&[]);
        for line in [
            r#"forewarn_memory_repairs_total{camera="front"} 2"#,
            r#"forewarn_frames_in_doubt_total{camera="front"} 3"#,
            r#"forewarn_faults_total{camera="front",state="corrupted"} 2"#,
        ] {
            assert!(text.lines().any(|found| found == line), "{text}");
        }
    }
}
