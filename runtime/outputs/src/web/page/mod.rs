//! What the live page asks for. Only `page.js` reads it, so its form is not public.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use forewarn_pipeline::{Thresholds, Verdict};
use serde::Serialize;

use crate::latest::{Latest, Status};
use crate::picture;

const SLOT_MS: u64 = 250;
const SLOTS: u64 = 60_000 / SLOT_MS;

/// By camera, the worst of each slot of the last minute.
#[derive(Clone, Default)]
pub(super) struct Trends(HashMap<Arc<str>, Trend>);

/// Of one bundle, since another's numbers cannot be drawn against its thresholds.
#[derive(Clone, Default)]
struct Trend {
    bundle: Arc<str>,
    points: VecDeque<Point>,
}

#[derive(Clone, Copy, Serialize)]
struct Point {
    slot: u64,
    sensor: Option<f32>,
    model: Option<f32>,
    reliable: bool,
}

fn slot(time: Duration) -> u64 {
    time.as_millis() as u64 / SLOT_MS
}

impl Trends {
    pub fn take(&mut self, verdict: &Verdict) {
        let Trend { bundle, points } = self.0.entry(verdict.origin.camera.clone()).or_default();
        if *bundle != verdict.bundle {
            *bundle = verdict.bundle.clone();
            points.clear();
        }
        let Verdict { sensor_uncertainty: sensor, reliable, .. } = *verdict;
        let model = verdict.model_uncertainty.or(verdict.novelty);
        let mut point = Point { slot: slot(verdict.origin.captured), sensor, model, reliable };
        if let Some(same) = points.pop_back_if(|last| last.slot >= point.slot) {
            let worst = |a: Option<f32>, b: Option<f32>| a.into_iter().chain(b).reduce(f32::max);
            (point.sensor, point.model) = (worst(sensor, same.sensor), worst(model, same.model));
            point.reliable &= same.reliable;
        }
        points.push_back(point);
        while points.pop_front_if(|first| first.slot + SLOTS <= point.slot).is_some() {}
    }
}

#[derive(Serialize)]
pub(super) struct View<'a> {
    #[serde(flatten)]
    status: Status,
    /// The last that came, even if its verdict no longer stands.
    picture: Option<String>,
    thresholds: Option<Thresholds>,
    trend: Option<&'a VecDeque<Point>>,
    slot: u64,
    slots: u64,
}

pub(super) fn views<'a>(latest: &Latest, trends: &'a Trends, now: Duration) -> Vec<View<'a>> {
    let views = latest.cameras.iter().map(|camera| View {
        status: camera.status(now),
        picture: camera.verdict.as_ref().and_then(|verdict| picture::encode(&verdict.picture).ok()),
        thresholds: camera.verdict.as_ref().and_then(|verdict| verdict.thresholds),
        trend: trends.0.get(&camera.name).map(|trend| &trend.points),
        slot: slot(now),
        slots: SLOTS,
    });
    views.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::bare_verdict;

    #[test]
    fn a_trend_holds_one_minute_and_no_warning_is_too_short_for_it() {
        let mut trends = Trends::default();
        (0..20_000).for_each(|frame| trends.take(&bare_verdict(10 * frame, frame != 19_010)));
        let points = &trends.0["front"].points;
        let warned: Vec<_> = points.iter().filter(|point| !point.reliable).map(|it| (it.slot, it.sensor)).collect();
        assert_eq!((points.len(), warned), (240, vec![(190_100 / SLOT_MS, Some(0.9))]));
    }

    #[test]
    fn another_bundle_starts_a_new_trend() {
        let mut trends = Trends::default();
        (0..10).for_each(|second| trends.take(&bare_verdict(1000 * second, false)));
        trends.take(&Verdict { bundle: "another".into(), ..bare_verdict(9001, true) });
        assert_eq!(Vec::from_iter(trends.0["front"].points.iter().map(|point| point.sensor)), [Some(0.1)]);
    }
}
