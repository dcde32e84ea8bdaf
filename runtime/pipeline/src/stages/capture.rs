//! The thread that reads one camera.

use std::sync::Arc;
use std::time::Duration;

use forewarn_board::{Capture, Next, Resizer, Target, monotonic_now};

use super::backlog::Backlog;
use super::health::Condition;
use super::inspector::Inspector;
use super::lane::{Lane, Reader};
use super::shrink::Shrinker;
use super::work::{Captured, Content, Workbench, guarded};
use super::{Camera, Job, Judge, POLL, Pipeline, Post, Timing};
use crate::event::unix_time_at;
use crate::{Origin, State};

/// A live source is lost when no frame has come for so many of its periods, but never sooner than `MIN_STALL`.
const STALL_PERIODS: u32 = 3;
const MIN_STALL: Duration = Duration::from_millis(50);
/// For a camera that does not say.
const ASSUMED_PERIOD: Duration = Duration::from_millis(100);
/// Cameras take their time over the first frame.
const FIRST_FRAME: Duration = Duration::from_secs(2);

pub(super) struct Capturer<'p, 'a> {
    pipeline: &'p Pipeline<'a>,
    post: &'p Post,
    lane: usize,
    camera: Camera,
    judge: Arc<Judge>,
    /// The judge's, as they were last checked.
    timing: Timing,
    target: Target,
    inspector: Inspector,
    shrinker: Shrinker,
    frames: u64,
}

enum Step {
    Frame(Captured),
    /// A live frame that cannot be used, and why.
    Spoilt(String),
    /// A live source that may come back.
    Lost(Condition),
    TimedOut,
    Ended,
}

impl<'p, 'a> Capturer<'p, 'a> {
    pub fn new(pipeline: &'p Pipeline<'a>, lane: usize, camera: Camera) -> Self {
        let post = &pipeline.posts[lane];
        let judge = post.judge.lock().clone();
        let (timing, target, inspector) = (judge.terms.timing, judge.terms.target, pipeline.inspector());
        let shrinker = Shrinker::new(Resizer::new(target.size, target.fit));
        Self { pipeline, post, lane, camera, judge, timing, target, inspector, shrinker, frames: 0 }
    }

    /// Reads to the end, sees the frames in flight through, and has the last word on the camera's health.
    pub fn run(mut self) {
        let read = guarded(|| if self.camera.live { self.read_live() } else { self.read_replay() });
        self.update(|lane, now| match &read {
            Err(fault) if self.camera.live => {
                lane.reader = if fault.state == State::Crashed { Reader::Crashed(now) } else { Reader::Unwatched };
                lane.lose(fault.clone(), self.frames, now);
            }
            _ => lane.reader = Reader::Unwatched,
        });
        while !self.pipeline.wait_until(self.lane, Lane::is_idle) && !self.pipeline.has_failed() {}
        self.inspector.sweep(&self.judge);
        self.pipeline.tell(self.lane, &mut self.inspector);
        let last = read.map_or_else(|fault| fault, |why| Condition::new(State::Ended, why));
        self.update(|lane, now| lane.close(last, now));
    }

    /// All the work on a replay's frames is the crew's, and a busy crew or a slow consumer holds up the reading.
    fn read_replay(&mut self) -> Result<&'static str, Condition> {
        while self.should_go_on() {
            if !(self.pipeline.wait_until(self.lane, Lane::has_room) && self.pipeline.sink.caught_up(POLL)) {
                continue;
            }
            match self.next(POLL)? {
                Step::Frame(frame) => {
                    self.update(|lane, now| lane.reserve(frame.origin.clone(), now));
                    self.post.crew.submit(Job::Sense { lane: self.lane, frame });
                }
                Step::Spoilt(_) | Step::Lost(_) | Step::TimedOut => {}
                Step::Ended => return Ok("the source has ended"),
            }
        }
        Ok("stopped")
    }

    /// A live frame is sensed here, so that its `early` event never queues behind the crew's work.
    fn read_live(&mut self) -> Result<&'static str, Condition> {
        let mut bench = Workbench::new(self.pipeline.inspector());
        // `None` once the wait has been reported.
        let mut waiting_since = Some(monotonic_now());
        let mut last_spoilt = None;
        let mut backlog = Backlog::new(monotonic_now());
        while self.should_go_on() {
            let stall = self.stall();
            let patience = if self.frames == 0 { FIRST_FRAME.max(stall) } else { stall };
            let left = waiting_since.map(|since| (since + patience).saturating_sub(monotonic_now()));
            let timeout = backlog.timeout(stall).into_iter().chain(left).fold(POLL, Duration::min);
            let next_frame = self.frames;
            self.update(|lane, now| lane.reader = Reader::Reading { until: now + timeout + patience, next_frame });
            let step = self.next(timeout)?;
            let may_be_old = backlog.observe(monotonic_now(), timeout, stall, matches!(step, Step::Frame(_)));
            match step {
                Step::Frame(frame) => {
                    if may_be_old {
                        self.lose(self.lost("forewarn was held up, and frames waited unread"));
                    }
                    (waiting_since, last_spoilt) = (Some(monotonic_now()), None);
                    self.sense(frame, &mut bench);
                    continue;
                }
                Step::Spoilt(why) => {
                    last_spoilt = Some(why);
                    self.update(|lane, _| lane.monitor.dropped += 1);
                }
                Step::Lost(fault) => {
                    waiting_since = None;
                    self.lose(fault);
                }
                Step::TimedOut => {}
                Step::Ended => return Ok("the source has ended"),
            }
            if waiting_since.take_if(|since| monotonic_now() >= *since + patience).is_some() {
                let cause = last_spoilt.take().map(|why| format!(" that could be used: {why}")).unwrap_or_default();
                self.lose(self.lost(&format!("no frame for {} ms{cause}", patience.as_millis())));
            }
        }
        Ok("stopped")
    }

    fn sense(&self, frame: Captured, bench: &mut Workbench) {
        let origin = frame.origin.clone();
        self.update(|lane, now| lane.reader = Reader::Sensing { since: now, origin: origin.clone() });
        let sensed = bench.sense(frame);
        self.pipeline.tell(self.lane, &mut bench.inspector);
        self.update(|lane, now| {
            lane.reader = Reader::Unwatched;
            match sensed {
                Ok(sensed) => lane.offer(sensed, now),
                Err(fault) => lane.report(fault, Some(&origin), now),
            }
        });
    }

    fn update(&self, change: impl FnOnce(&mut Lane, Duration)) {
        self.pipeline.update(self.lane, change);
    }

    fn lost(&self, cause: &str) -> Condition {
        let path = self.camera.feed.path().unwrap_or_else(|| self.camera.name.clone());
        Condition::new(State::Lost, format!("{path}: {cause}"))
    }

    /// No frame read so far can be reliable after this.
    fn lose(&self, fault: Condition) {
        self.update(|lane, now| lane.lose(fault, self.frames, now));
    }

    fn should_go_on(&self) -> bool {
        !self.pipeline.is_stopping() && self.pipeline.settings.frames.is_none_or(|limit| self.frames < limit)
    }

    fn stall(&self) -> Duration {
        let periods = || self.camera.feed.period().unwrap_or(ASSUMED_PERIOD) * STALL_PERIODS;
        self.timing.stall.unwrap_or_else(|| periods().max(MIN_STALL))
    }

    fn next(&mut self, timeout: Duration) -> Result<Step, Condition> {
        let live = self.camera.live;
        let broken = |error| Condition::new(if live { State::Lost } else { State::Unreadable }, error);
        self.camera.feed.retarget(self.target);
        let next = self.camera.feed.next(timeout).map_err(broken)?;
        // After the wait, so that no frame captured since a swap goes to the old judge.
        self.judge = self.post.judge.lock().clone();
        // Terms that are ruined are reported with the frame that they cost.
        if let Ok((timing, target)) = self.inspector.consult(&self.judge, |terms, _| Ok((terms.timing, terms.target))) {
            if target != self.target {
                self.shrinker.switch_to(Resizer::new(target.size, target.fit));
            }
            (self.timing, self.target) = (timing, target);
        }
        self.pipeline.tell(self.lane, &mut self.inspector);
        let (content, file, captured, stream_time) = match next {
            Next::TimedOut => return Ok(Step::TimedOut),
            Next::Ended => return Ok(Step::Ended),
            Next::Lost(error) => return Ok(Step::Lost(broken(error))),
            Next::Spoilt(error) if live => return Ok(Step::Spoilt(error.problem.to_string())),
            Next::Spoilt(error) => (Content::Spoilt(broken(error)), None, monotonic_now(), None),
            Next::Picture(file) => {
                let name = file.path().to_string_lossy().into();
                (Content::File(file), Some(name), monotonic_now(), None)
            }
            Next::Frame(capture) => {
                let Capture { frame, captured, time, dropped } = capture;
                let mut shrunk = self.shrinker.shrink(frame, if live { captured } else { time });
                self.inspector.hear(&mut self.shrinker.resizer);
                self.pipeline.tell(self.lane, &mut self.inspector);
                if let Some(recorded) = self.camera.feed.recorded() {
                    self.shrinker.restore(&mut shrunk, recorded);
                }
                if dropped > 0 {
                    self.update(|lane, _| lane.monitor.dropped += dropped);
                }
                (Content::Resized(shrunk), None, captured, Some(time))
            }
        };
        let deadline = self.timing.deadline;
        let origin = Origin {
            camera: self.post.name.clone(),
            frame: self.frames,
            file,
            stream_time,
            captured,
            captured_unix: unix_time_at(captured),
            deadline: live.then_some(deadline),
        };
        self.frames += 1;
        // By then either the next frame's verdict is out, or a fault is.
        let valid_for = stream_time.map(|_| self.stall() + deadline);
        Ok(Step::Frame(Captured { origin, judge: self.judge.clone(), valid_for, content }))
    }
}
