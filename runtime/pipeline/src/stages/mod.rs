//! The threads: one that reads each camera, crews that run the networks, and the caller's, which watches over them.
//!
//! ```text
//! replay ─► sense queue ─► crew: decode, SensorNet ─┐                          ┌─► crew: task net ─┐
//!                                                   ├─► early ─► classify queue┤                   ├─► verdict
//! live camera ─► its own thread: SensorNet ─────────┘                          └─► crew: ModelNet ─┘
//! ```
//!
//! Each camera's [`Lane`] bounds its frames in flight and keeps its events in order. Whichever thread finishes a piece
//! of work tells the lane, and sends the events that fall due, so no event waits for another thread to wake.

mod backlog;
mod capture;
mod crew;
mod doubt;
mod feed;
mod freeze;
mod health;
mod inspector;
mod judge;
mod lane;
mod settle;
mod shrink;
mod work;

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Scope};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};
use forewarn_board::monotonic_now;
use parking_lot::{Condvar, Mutex};

use self::capture::Capturer;
use self::crew::{Crew, Job};
pub use self::feed::{Camera, Feed, Recorded};
pub use self::health::Failures;
use self::health::{Condition, Monitor};
use self::inspector::Inspector;
pub use self::judge::{Judge, Overrides, Timing};
use self::lane::{Action, Lane, Window};
use self::work::{Workbench, guarded, timed};
use crate::{Bundle, Event, Sink, Start, State};

/// The longest that a thread waits before it looks for a request to stop.
const POLL: Duration = Duration::from_millis(100);
/// How long after a request to stop a camera is said to have ended, though its work has not.
const GRACE: Duration = Duration::from_millis(400);

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// How many threads run the networks.
    pub threads: usize,
    /// Stop each camera after so many frames.
    pub frames: Option<u64>,
    /// The most frames of one replay in flight. Fewer shorten the latency and may leave threads idle.
    pub replay_window: usize,
    /// Whether the bundles' constants are checked for flipped bits as they are used.
    pub check_memory: bool,
}

impl Settings {
    pub fn new(threads: usize) -> Self {
        Self { threads, frames: None, replay_window: 2 * threads, check_memory: true }
    }
}

/// Runs a [`Pipeline`] in which one bundle judges every camera, with the default [`Timing`].
pub fn run(
    bundle: &Bundle,
    cameras: Vec<Camera>,
    settings: &Settings,
    sink: &dyn Sink,
    stop: &AtomicBool,
) -> io::Result<Failures> {
    let judge = Arc::new(Judge::new(Arc::new(bundle.clone()), Timing::default()));
    let cameras = cameras.into_iter().map(|camera| (camera, judge.clone())).collect();
    Pipeline::new(cameras, settings, sink, stop)?.run(|_| ())
}

/// One camera's faults never stop another. An error is the sink's, or the threads'.
pub struct Pipeline<'a> {
    settings: &'a Settings,
    sink: &'a dyn Sink,
    stop: &'a AtomicBool,
    posts: Vec<Post>,
    /// Until they are handed to their threads.
    cameras: Mutex<Vec<Camera>>,
    starts: AtomicU64,
    failure: OnceLock<io::Error>,
}

/// What the threads share of one camera.
struct Post {
    name: Arc<str>,
    judge: Mutex<Arc<Judge>>,
    lane: Mutex<Lane>,
    has_room: Condvar,
    crew: Arc<Crew>,
}

impl<'a> Pipeline<'a> {
    /// Sends the `start` event. There must be a camera.
    pub fn new(
        cameras: Vec<(Camera, Arc<Judge>)>,
        settings: &'a Settings,
        sink: &'a dyn Sink,
        stop: &'a AtomicBool,
    ) -> io::Result<Self> {
        assert!(settings.threads > 0 && settings.replay_window > 0, "frames need a thread and room");
        let crews = Crew::assign(&cameras.iter().map(|(camera, _)| camera.live).collect::<Vec<_>>(), settings);
        let post = |((camera, judge), crew): (&(Camera, Arc<Judge>), Arc<Crew>)| {
            let name = Arc::<str>::from(camera.name.as_str());
            let window =
                if camera.live { Window::Threads(crew.threads) } else { Window::Frames(settings.replay_window) };
            let monitor = Monitor::new(name.clone(), camera.live);
            let lane = Lane::new(monitor, window, Inspector::new(settings.check_memory)).into();
            Post { name, judge: judge.clone().into(), lane, has_room: Condvar::new(), crew }
        };
        let posts = cameras.iter().zip(crews).map(post).collect();
        let (cameras, judges): (Vec<_>, Vec<_>) = cameras.into_iter().unzip();
        let (cameras, starts) = (Mutex::new(cameras), AtomicU64::new(0));
        let pipeline = Self { settings, sink, stop, posts, cameras, starts, failure: OnceLock::new() };
        pipeline.announce(judges.iter().map(Arc::as_ref))?;
        Ok(pipeline)
    }

    /// Judges the cameras' frames until all have ended or `stop` is set. It waits for a thread that hangs.
    ///
    /// Ten times a second, `watch` is told for how long some camera's work has made no progress. Waiting for a camera
    /// or a consumer is no work.
    pub fn run(&self, watch: impl FnMut(Duration)) -> io::Result<Failures> {
        thread::scope(|scope| {
            // Each camera's thread holds a sender, and the others end when the last is dropped.
            let (reading, all_read) = bounded::<()>(0);
            for (index, Post { crew, .. }) in self.posts.iter().enumerate() {
                let is_new = !self.posts[..index].iter().any(|post| Arc::ptr_eq(&post.crew, crew));
                for all_read in std::iter::repeat_n(all_read.clone(), if is_new { crew.threads } else { 0 }) {
                    self.spawn(scope, "worker", move || self.work(crew, &all_read));
                }
            }
            for (lane, camera) in self.cameras.lock().drain(..).enumerate() {
                let reading = reading.clone();
                self.spawn(scope, "capture", move || {
                    let _reading = reading;
                    Capturer::new(self, lane, camera).run();
                });
            }
            drop(reading);
            self.or_fail(|| self.supervise(&all_read, watch));
        });
        if let Some(error) = self.failure.get() {
            return Err(io::Error::new(error.kind(), error.to_string()));
        }
        let mut failures = Failures::default();
        for post in &self.posts {
            let Failures { count, first } = &post.lane.lock().monitor.failures;
            failures.add(*count, first.as_ref());
        }
        Ok(failures)
    }

    /// Sends a new `start` event. From its next frame on, each camera that `judge_of` knows by name has that judge.
    pub fn swap(&self, judge_of: impl Fn(&str) -> Option<Arc<Judge>>) {
        // Held until the event is out, so that it comes before the first verdict that it describes.
        let mut judges: Vec<_> = self.posts.iter().map(|post| post.judge.lock()).collect();
        let mut retired = Vec::new();
        for (post, judge) in self.posts.iter().zip(&mut judges) {
            let new = judge_of(&post.name).unwrap_or_else(|| judge.clone());
            retired.push(std::mem::replace(&mut **judge, new));
        }
        self.announce(judges.iter().map(|judge| &***judge)).unwrap_or_else(|error| self.fail(error));
        drop(judges);
        let mut inspector = self.inspector();
        for (index, judge) in retired.iter().enumerate() {
            inspector.sweep(judge);
            self.tell_users(index, &mut inspector, |user| retired[user].clone());
        }
    }

    /// How often flipped bits have been put right, counted for each camera that was told.
    pub fn repairs(&self) -> u64 {
        self.posts.iter().map(|post| post.lane.lock().monitor.repairs).sum()
    }

    fn inspector(&self) -> Inspector {
        Inspector::new(self.settings.check_memory)
    }

    /// Passes on what was found in the work for one camera: to it, and to any other whose verdicts are in doubt.
    fn tell(&self, finder: usize, inspector: &mut Inspector) {
        self.tell_users(finder, inspector, |user| self.posts[user].judge.lock().clone());
    }

    fn tell_users(&self, finder: usize, inspector: &mut Inspector, judge_of: impl Fn(usize) -> Arc<Judge>) {
        for finding in inspector.findings.drain(..) {
            let is_hit = |&user: &usize| user == finder || finding.doubt.iter().any(|(it, _)| judge_of(user).uses(it));
            for user in (0..self.posts.len()).filter(is_hit) {
                self.update(user, |lane, now| lane.found(&finding, now));
            }
        }
    }

    fn announce<'j>(&self, judges: impl Iterator<Item = &'j Judge>) -> io::Result<()> {
        let cameras = self.posts.iter().map(|post| post.name.clone()).zip(judges);
        let reloads = self.starts.fetch_add(1, Ordering::Relaxed);
        self.sink.send(Event::Start(Start::new(cameras, reloads, self.settings.check_memory)))
    }

    fn spawn<'s>(&'s self, scope: &'s Scope<'s, '_>, name: &str, body: impl FnOnce() + Send + 's) {
        if let Err(error) = thread::Builder::new().name(name.into()).spawn_scoped(scope, || self.or_fail(body)) {
            self.fail(error);
        }
    }

    /// Keeps the lanes' time, so that their health is told even when every other thread hangs.
    fn supervise(&self, all_read: &Receiver<()>, mut watch: impl FnMut(Duration)) {
        let mut stopped = None;
        loop {
            let is_overdue = self.is_stopping() && monotonic_now() >= *stopped.get_or_insert(monotonic_now()) + GRACE;
            let mut stuck = Duration::ZERO;
            for index in 0..self.posts.len() {
                self.update(index, |lane, now| {
                    lane.tick(now);
                    stuck = stuck.max(lane.stuck_for(now));
                    if is_overdue {
                        lane.close(Condition::new(State::Ended, "stopped with work unfinished"), now);
                    }
                });
            }
            watch(stuck);
            if all_read.recv_timeout(POLL) != Err(RecvTimeoutError::Timeout) {
                return;
            }
        }
    }

    fn work(&self, crew: &Crew, all_read: &Receiver<()>) {
        let mut bench = Workbench::new(self.inspector());
        while let Some(job) = crew.next(all_read) {
            match job {
                Job::Sense { lane, frame } => {
                    let (number, result) = (frame.origin.frame, bench.sense(frame));
                    self.tell(lane, &mut bench.inspector);
                    self.update(lane, |lane, now| lane.sensed(number, result, now));
                }
                Job::Classify { lane, frame, role, rgb, judge } => {
                    let (result, took) = timed(|| bench.classify(&judge, role, &rgb));
                    self.tell(lane, &mut bench.inspector);
                    self.update(lane, |lane, now| lane.classified(frame, role, result, took, now));
                }
            }
        }
    }

    /// Tells a lane what has happened, and does what follows from it.
    fn update(&self, index: usize, change: impl FnOnce(&mut Lane, Duration)) {
        let Post { lane, has_room, crew, .. } = &self.posts[index];
        let mut lane = lane.lock();
        let was_closed = lane.is_closed();
        change(&mut lane, monotonic_now());
        for action in lane.actions.drain(..) {
            match action {
                Action::Emit(_) if was_closed => {}
                Action::Emit(event) => self.sink.send(event).unwrap_or_else(|error| self.fail(error)),
                Action::Classify { frame, role, rgb, judge } => {
                    crew.submit(Job::Classify { lane: index, frame, role, rgb, judge })
                }
            }
        }
        if lane.has_room() {
            drop(lane);
            has_room.notify_one();
        }
    }

    /// Waits up to [`POLL`] for a lane to be `ready`, and says whether it is.
    fn wait_until(&self, index: usize, ready: impl Fn(&Lane) -> bool) -> bool {
        let Post { lane, has_room, .. } = &self.posts[index];
        let mut lane = lane.lock();
        has_room.wait_while_for(&mut lane, |lane| !ready(lane), POLL);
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
