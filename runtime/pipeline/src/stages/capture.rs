//! The thread that reads one camera.

use std::sync::Arc;
use std::time::Duration;

use forewarn_board::{Fingerprint, Next, Resizer, monotonic_now};

use super::backlog::Backlog;
use super::freeze::FreezeWatch;
use super::health::Condition;
use super::lane::{Action, Lane};
use super::work::{Captured, Content, Workbench, guarded, timed};
use super::{Camera, Job, POLL, Pipeline};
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
    lane: usize,
    camera: Camera,
    name: Arc<str>,
    resizer: Resizer,
    freeze: FreezeWatch<Fingerprint>,
    frames: u64,
}

impl<'p, 'a> Capturer<'p, 'a> {
    pub fn new(pipeline: &'p Pipeline<'a>, lane: usize, camera: Camera) -> Self {
        let (name, resizer) = (camera.name.as_str().into(), pipeline.bundle.preprocessing().resizer());
        Self { pipeline, lane, camera, name, resizer, freeze: FreezeWatch::new(), frames: 0 }
    }

    /// Reads to the end, sees the frames in flight through, and has the last word on the camera's health.
    pub fn run(mut self) {
        let read = guarded(|| if self.camera.live { self.read_live() } else { self.read_replay() });
        if let Err(fault) = &read
            && self.camera.live
        {
            self.pipeline.update(self.lane, |lane, now| lane.lose(fault.clone(), self.frames, now));
        }
        while !self.pipeline.wait_until(self.lane, Lane::is_idle) && !self.pipeline.has_failed() {
            self.pipeline.update(self.lane, Lane::tick);
        }
        let last = read.map_or_else(|fault| fault, |why| Condition::new(State::Ended, why));
        self.pipeline.update(self.lane, |lane, now| lane.actions.push(Action::Emit(lane.monitor.close(last, now))));
    }

    /// All the work on a replay's frames is the pool's, and a full pool or a slow consumer holds up the reading.
    fn read_replay(&mut self) -> Result<&'static str, Condition> {
        while self.should_go_on() {
            if !(self.pipeline.wait_until(self.lane, Lane::has_room) && self.pipeline.sink.caught_up(POLL)) {
                continue;
            }
            match self.next(POLL)? {
                Step::Frame(frame) => {
                    self.pipeline.update(self.lane, |lane, _| lane.reserve(frame.origin.clone()));
                    self.pipeline.submit(Job::Sense { lane: self.lane, frame });
                }
                Step::TimedOut => {}
                Step::Ended => return Ok("the source has ended"),
            }
        }
        Ok("stopped")
    }

    /// A live frame is sensed here, so that its `early` event never queues behind the pool's work.
    fn read_live(&mut self) -> Result<&'static str, Condition> {
        let mut bench = Workbench::new(self.pipeline.bundle);
        // `None` once the wait has been reported.
        let mut waiting_since = Some(monotonic_now());
        let mut backlog = Backlog::new(monotonic_now());
        while self.should_go_on() {
            let patience = if self.frames == 0 { FIRST_FRAME.max(self.stall()) } else { self.stall() };
            let left = waiting_since.map(|since| (since + patience).saturating_sub(monotonic_now()));
            let timeout = backlog.timeout(self.stall()).unwrap_or(left.map_or(POLL, |left| left.min(POLL)));
            let step = self.next(timeout)?;
            let may_be_old = backlog.observe(monotonic_now(), timeout, self.stall(), matches!(step, Step::Frame(_)));
            match step {
                Step::Frame(frame) => {
                    if may_be_old {
                        self.lose("forewarn was held up, and frames waited unread");
                    }
                    waiting_since = Some(monotonic_now());
                    let origin = frame.origin.clone();
                    match bench.sense(frame) {
                        Ok(sensed) => self.pipeline.update(self.lane, |lane, now| lane.offer(sensed, now)),
                        Err(fault) => {
                            self.pipeline.update(self.lane, |lane, now| lane.report(fault, Some(&origin), now))
                        }
                    }
                }
                Step::TimedOut if left.is_some_and(|left| left <= timeout) => {
                    waiting_since = None;
                    self.lose(&format!("no frame for {} ms", patience.as_millis()));
                }
                Step::TimedOut => {}
                Step::Ended => return Ok("the source has ended"),
            }
            self.pipeline.update(self.lane, Lane::tick);
        }
        Ok("stopped")
    }

    /// No frame read so far can be reliable after this.
    fn lose(&self, cause: &str) {
        let path = self.camera.feed.path().unwrap_or_else(|| self.camera.name.clone());
        let fault = Condition::new(State::Lost, format!("{path}: {cause}"));
        self.pipeline.update(self.lane, |lane, now| lane.lose(fault, self.frames, now));
    }

    fn should_go_on(&self) -> bool {
        !self.pipeline.is_stopping() && self.pipeline.settings.frames.is_none_or(|limit| self.frames < limit)
    }

    fn stall(&self) -> Duration {
        let periods = || self.camera.feed.period().unwrap_or(ASSUMED_PERIOD) * STALL_PERIODS;
        self.pipeline.settings.stall.unwrap_or_else(|| periods().max(MIN_STALL))
    }

    fn next(&mut self, timeout: Duration) -> Result<Step, Condition> {
        let live = self.camera.live;
        let broken = |error| Condition::new(if live { State::Lost } else { State::Unreadable }, error);
        let (content, file, captured, stream_time, frozen) = match self.camera.feed.next(timeout).map_err(broken)? {
            Next::TimedOut => return Ok(Step::TimedOut),
            Next::Spoilt(_) if live => return Ok(Step::TimedOut),
            Next::Spoilt(error) | Next::Lost(error) => return Err(broken(error)),
            Next::Ended => return Ok(Step::Ended),
            Next::Picture(file) => {
                let name = file.path().to_string_lossy().into();
                (Content::File(file), Some(name), monotonic_now(), None, false)
            }
            Next::Frame(capture) => {
                let mut rgb = vec![0; 3 * self.resizer.size().pixels()];
                let (fingerprint, took) = timed(|| self.resizer.resize(capture.frame, &mut rgb));
                let frozen = self.freeze.observe(fingerprint, if live { capture.captured } else { capture.time });
                if capture.dropped > 0 {
                    self.pipeline.update(self.lane, |lane, _| lane.monitor.dropped += capture.dropped);
                }
                (Content::Resized(rgb, took), None, capture.captured, Some(capture.time), frozen)
            }
        };
        let deadline = self.pipeline.settings.deadline;
        let origin = Origin {
            camera: self.name.clone(),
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
        Ok(Step::Frame(Captured { origin, valid_for, frozen, content }))
    }
}

enum Step {
    Frame(Captured),
    TimedOut,
    Ended,
}
