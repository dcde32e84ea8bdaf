//! The threads: one that reads each camera, and a pool that runs the networks.
//!
//! ```text
//! replay ─► sense queue ─► pool: decode, SensorNet ─┐                          ┌─► pool: task net ─┐
//!                                                   ├─► early ─► classify queue┤                   ├─► verdict
//! live camera ─► its own thread: SensorNet ─────────┘                          └─► pool: ModelNet ─┘
//! ```
//!
//! Each camera's [`Lane`] bounds its frames in flight and keeps its events in order. Whichever thread finishes a piece
//! of work tells the lane, and sends the events that fall due, so no event waits for another thread to wake.

mod backlog;
mod capture;
mod feed;
mod freeze;
mod health;
mod lane;
mod work;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded, select_biased};
use forewarn_board::monotonic_now;
use parking_lot::{Condvar, Mutex};

use self::capture::Capturer;
pub use self::feed::{Camera, Feed, Recorded};
pub use self::health::Failures;
use self::health::Monitor;
use self::lane::{Action, Lane};
use self::work::{Captured, Workbench, guarded, timed};
use crate::{Bundle, Event, Role, Sink, Start};

/// The longest that a thread waits before it looks for a request to stop.
const POLL: Duration = Duration::from_millis(250);

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The size of the pool.
    pub threads: usize,
    /// Stop each camera after so many frames.
    pub frames: Option<u64>,
    /// How long after its frame's capture a live verdict is late.
    pub deadline: Duration,
    /// How long without a frame makes a live source lost. The default is three of its frame periods.
    pub stall: Option<Duration>,
    /// The most frames of one replay in flight. Fewer shorten the latency and may leave the pool idle.
    pub replay_window: usize,
}

impl Settings {
    pub const DEADLINE: Duration = Duration::from_millis(250);

    pub fn new(threads: usize) -> Self {
        Self { threads, frames: None, deadline: Self::DEADLINE, stall: None, replay_window: 2 * threads }
    }
}

/// Judges the cameras' frames until all have ended or `stop` is set.
///
/// One camera's faults never stop another. An error is the sink's, or the threads'.
pub fn run(
    bundle: &Bundle,
    cameras: Vec<Camera>,
    settings: &Settings,
    sink: &dyn Sink,
    stop: &AtomicBool,
) -> io::Result<Failures> {
    assert!(settings.threads > 0 && settings.replay_window > 0, "frames need a thread and room");
    sink.send(Event::Start(Start::new(bundle, cameras.iter().map(|camera| camera.name.as_str().into()).collect())))?;

    // A live frame starts only when there are threads for it, since a newer one may come while it would queue.
    let live_window = settings.threads.div_ceil(1 + usize::from(bundle.member(Role::ModelNet).is_some()));
    let window = |camera: &Camera| if camera.live { live_window } else { settings.replay_window };
    let lane =
        |camera: &Camera| Lane::new(bundle, Monitor::new(camera.name.as_str().into(), camera.live), window(camera));
    // Room for both classifiers of every frame in flight.
    let capacity = 2 * cameras.iter().map(window).sum::<usize>();
    let pipeline = Pipeline {
        bundle,
        settings,
        sink,
        stop,
        lanes: cameras.iter().map(|camera| (Mutex::new(lane(camera)), Condvar::new())).collect(),
        to_sense: bounded(capacity),
        to_classify: bounded(capacity),
        failure: OnceLock::new(),
    };
    pipeline.run_threads(cameras)?;
    let mut failures = Failures::default();
    for (lane, _) in &pipeline.lanes {
        let Failures { count, first } = &lane.lock().monitor.failures;
        failures.add(*count, first.as_ref());
    }
    pipeline.failure.into_inner().map_or(Ok(failures), Err)
}

enum Job {
    Sense { lane: usize, frame: Captured },
    Classify { lane: usize, frame: u64, role: Role, rgb: Arc<Vec<u8>> },
}

struct Pipeline<'a> {
    bundle: &'a Bundle,
    settings: &'a Settings,
    sink: &'a dyn Sink,
    stop: &'a AtomicBool,
    lanes: Vec<(Mutex<Lane<'a>>, Condvar)>,
    to_sense: (Sender<Job>, Receiver<Job>),
    to_classify: (Sender<Job>, Receiver<Job>),
    failure: OnceLock<io::Error>,
}

impl<'a> Pipeline<'a> {
    fn run_threads(&self, cameras: Vec<Camera>) -> io::Result<()> {
        let named = |name: &str| thread::Builder::new().name(name.into());
        thread::scope(|scope| {
            // Each camera's thread holds a sender, and the pool ends when the last is dropped.
            let (reading, all_read) = bounded::<()>(0);
            for _ in 0..self.settings.threads {
                let all_read = all_read.clone();
                named("worker").spawn_scoped(scope, move || self.or_fail(|| self.work(&all_read)))?;
            }
            for (lane, camera) in cameras.into_iter().enumerate() {
                let reading = reading.clone();
                let capture = move || {
                    self.or_fail(|| Capturer::new(self, lane, camera).run());
                    drop(reading);
                };
                if let Err(error) = named("capture").spawn_scoped(scope, capture) {
                    self.fail(error);
                }
            }
            Ok(())
        })
    }

    fn work(&self, all_read: &Receiver<()>) {
        let mut bench = Workbench::new(self.bundle);
        loop {
            // Frames under way are finished before new ones are begun.
            let job = select_biased! {
                recv(self.to_classify.1) -> job => job,
                recv(self.to_sense.1) -> job => job,
                recv(all_read) -> _ => return,
            };
            match job.expect("the pipeline holds a sender") {
                Job::Sense { lane, frame } => {
                    let (number, result) = (frame.origin.frame, bench.sense(frame));
                    self.update(lane, |lane, now| lane.sensed(number, result, now));
                }
                Job::Classify { lane, frame, role, rgb } => {
                    let (result, took) = timed(|| bench.classify(role, &rgb));
                    self.update(lane, |lane, now| lane.classified(frame, role, result, took, now));
                }
            }
        }
    }

    /// Tells a lane what has happened, and does what follows from it.
    fn update(&self, index: usize, change: impl FnOnce(&mut Lane<'a>, Duration)) {
        let (lane, progress) = &self.lanes[index];
        let mut lane = lane.lock();
        change(&mut lane, monotonic_now());
        for action in lane.actions.drain(..) {
            match action {
                Action::Emit(event) => self.sink.send(event).unwrap_or_else(|error| self.fail(error)),
                Action::Classify { frame, role, rgb } => self.submit(Job::Classify { lane: index, frame, role, rgb }),
            }
        }
        if lane.has_room() {
            drop(lane);
            progress.notify_one();
        }
    }

    /// Never waits: the lanes let no more frames in than the queues have room for.
    fn submit(&self, job: Job) {
        let (queue, _) = if matches!(job, Job::Sense { .. }) { &self.to_sense } else { &self.to_classify };
        queue.try_send(job).expect("the queues have room for every frame in flight");
    }

    /// Waits up to [`POLL`] for a lane to be `ready`, and says whether it is.
    fn wait_until(&self, index: usize, ready: impl Fn(&Lane<'a>) -> bool) -> bool {
        let (lane, progress) = &self.lanes[index];
        let mut lane = lane.lock();
        progress.wait_while_for(&mut lane, |lane| !ready(lane), POLL);
        ready(&lane)
    }

    /// A panic outside the work on one frame may have left a lane stuck, so it ends the run.
    fn or_fail(&self, body: impl FnOnce()) {
        let result = guarded(|| {
            body();
            Ok(())
        });
        result.unwrap_or_else(|crash| self.fail(io::Error::other(crash.detail)));
    }

    fn fail(&self, error: io::Error) {
        self.failure.get_or_init(|| error);
    }

    fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    fn is_stopping(&self) -> bool {
        self.has_failed() || self.stop.load(Ordering::Relaxed)
    }
}
