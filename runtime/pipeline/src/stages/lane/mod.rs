//! One camera's frames in flight: which may start, and which events are due in what order.
//!
//! A lane has no thread and waits for nothing. It is told what happened and when, and queues [`Action`]s.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::doubt::History;
use super::health::{Condition, Monitor};
use super::inspector::{Finding, Inspector};
use super::judge::Judge;
use super::settle::Settling;
use super::work::Sensed;
use crate::{Early, Event, Opinion, Origin, Reason, Role, State, Verdict};

/// What a busy machine may add to a read's time before the source is taken to hang.
const READ_SLACK: Duration = Duration::from_millis(250);
/// Opening a USB camera can block for seconds. A read that overruns by more than this will never end.
const READ_LIMIT: Duration = Duration::from_secs(30);

/// To be carried out in order: that is what puts a frame's `early` event out before its task net starts.
#[expect(clippy::large_enum_variant, reason = "a box would cost an allocation for each event")]
pub(super) enum Action {
    Emit(Event),
    Classify { frame: u64, role: Role, rgb: Arc<Vec<u8>>, judge: Arc<Judge> },
}

/// What bounds the frames in flight.
#[derive(Clone, Copy)]
pub(super) enum Window {
    Frames(usize),
    /// A live frame starts only when there is a thread for it, since a newer one may come while it would queue.
    Threads(usize),
}

/// What a live camera's own thread is doing.
pub(super) enum Reader {
    Unwatched,
    Reading {
        until: Duration,
        next_frame: u64,
    },
    Sensing {
        since: Duration,
        origin: Origin,
    },
    /// Only a restart brings the camera back.
    Crashed(Duration),
}

pub(super) struct Lane {
    window: Window,
    /// In frame order.
    slots: VecDeque<Slot>,
    /// The newest live frame that has not found room.
    waiting: Option<Sensed>,
    /// Frames before this one were captured before the camera was last lost.
    lost_before: u64,
    /// When the oldest frame in flight became the oldest.
    progressed: Duration,
    settling: Settling,
    inspector: Inspector,
    history: History,
    /// Frames captured by then may have met damaged weights.
    doubted_until: Option<Duration>,
    /// Verdicts have been called into doubt since the last one, and `settling` has yet to hear of it.
    is_shaken: bool,
    /// Since when every frame has failed for damage that cannot be put right.
    ruined_since: Option<Duration>,
    closed: bool,
    pub reader: Reader,
    pub monitor: Monitor,
    pub actions: Vec<Action>,
}

struct Slot {
    origin: Origin,
    stage: Stage,
}

enum Stage {
    Sensing,
    /// Its `early` event waits for those of earlier frames.
    Sensed(Sensed),
    Classifying {
        sensed: Sensed,
        due: usize,
        answers: Result<Answers, Condition>,
    },
    Failed(Condition),
}

#[derive(Default)]
struct Answers {
    task: Option<Opinion>,
    model: Option<Opinion>,
}

impl Lane {
    pub fn new(monitor: Monitor, window: Window, inspector: Inspector) -> Self {
        Self {
            window,
            slots: VecDeque::new(),
            waiting: None,
            lost_before: 0,
            progressed: Duration::ZERO,
            settling: Settling::default(),
            inspector,
            history: History::default(),
            doubted_until: None,
            is_shaken: false,
            ruined_since: None,
            closed: false,
            reader: Reader::Unwatched,
            monitor,
            actions: Vec::new(),
        }
    }

    pub fn has_room(&self) -> bool {
        let networks = |slot: &Slot| match &slot.stage {
            Stage::Classifying { sensed, .. } => sensed.classifiers().len(),
            _ => 1,
        };
        match self.window {
            Window::Frames(frames) => self.slots.len() < frames,
            Window::Threads(threads) => self.slots.iter().map(networks).sum::<usize>() < threads,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// For how long work has been waiting without any getting done.
    pub fn stuck_for(&self, now: Duration) -> Duration {
        let reader = match self.reader {
            Reader::Unwatched => now,
            Reader::Reading { until, .. } => until + READ_LIMIT,
            Reader::Sensing { since, .. } | Reader::Crashed(since) => since,
        };
        let stuck = if self.is_idle() { reader } else { reader.min(self.progressed) };
        now.saturating_sub(stuck.min(self.ruined_since.unwrap_or(now)))
    }

    /// Keeps a replayed frame's place while it is sensed.
    pub fn reserve(&mut self, origin: Origin, now: Duration) {
        self.admit(Slot { origin, stage: Stage::Sensing }, now);
    }

    pub fn sensed(&mut self, frame: u64, result: Result<Sensed, Condition>, now: Duration) {
        if let Some(stage) = self.stage_of(frame) {
            *stage = result.map_or_else(Stage::Failed, Stage::Sensed);
        }
        self.advance(now);
    }

    /// Announces a live frame at once, and lets it take the place of one that is still waiting.
    pub fn offer(&mut self, sensed: Sensed, now: Duration) {
        self.actions.push(early(&sensed, now));
        self.monitor.dropped += u64::from(self.waiting.replace(sensed).is_some());
        self.advance(now);
    }

    pub fn classified(
        &mut self,
        frame: u64,
        role: Role,
        result: Result<Option<Opinion>, Condition>,
        took: Duration,
        now: Duration,
    ) {
        if let Some(Stage::Classifying { sensed, due, answers }) = self.stage_of(frame) {
            *due -= 1;
            match role {
                Role::Task => sensed.timings.task = took,
                _ => sensed.timings.modelnet = Some(took),
            }
            match (result, answers) {
                (Ok(opinion), Ok(answers)) if role == Role::Task => answers.task = opinion,
                (Ok(opinion), Ok(answers)) => answers.model = opinion,
                (Ok(_), Err(_)) => {}
                (Err(fault), answers) => *answers = Err(fault),
            }
        }
        self.advance(now);
    }

    /// Reports a live camera's fault now. No frame before `next_frame` can be reliable after it.
    pub fn lose(&mut self, condition: Condition, next_frame: u64, now: Duration) {
        self.lost_before = next_frame;
        self.report(condition, None, now);
    }

    pub fn report(&mut self, condition: Condition, origin: Option<&Origin>, now: Duration) {
        if condition.state == State::Corrupted {
            self.ruined_since.get_or_insert(now);
        }
        self.actions.extend(self.monitor.report(condition, origin, now).map(Action::Emit));
    }

    /// Reports damage to memory. What was not restored is told with each frame that it costs, too.
    pub fn found(&mut self, Finding { detail, is_restored, doubt }: &Finding, now: Duration) {
        let in_doubt = doubt.as_ref().and_then(|&(_, since)| self.history.doubt(since));
        self.doubted_until = self.doubted_until.max(doubt.as_ref().map(|_| now));
        self.is_shaken |= in_doubt.is_some();
        self.monitor.repairs += u64::from(*is_restored);
        if *is_restored || in_doubt.is_some() {
            self.actions.extend(self.monitor.interject(detail, in_doubt, now).map(Action::Emit));
        }
    }

    /// Notices a thread that hangs, and keeps up the heartbeat.
    pub fn tick(&mut self, now: Duration) {
        let mut oldest = self.slots.front().map(|slot| &slot.origin);
        if let Reader::Sensing { origin, .. } = &self.reader {
            oldest = oldest.or(Some(origin));
        }
        if let Reader::Reading { until, next_frame } = self.reader
            && now > until + READ_SLACK
            && self.monitor.state() != Some(State::Lost)
        {
            self.lose(Condition::new(State::Lost, "reading from it hangs; see the kernel's log"), next_frame, now);
        } else if let Some(origin) = oldest
            && origin.frame >= self.lost_before
            && origin.deadline.is_some_and(|deadline| now > origin.captured + deadline)
        {
            self.report(late(origin), None, now);
        }
        self.actions.extend(self.monitor.heartbeat(now).map(Action::Emit));
    }

    /// Queues the camera's last event. Whatever is queued in a later call is not to be sent.
    pub fn close(&mut self, condition: Condition, now: Duration) {
        self.closed = true;
        self.actions.push(Action::Emit(self.monitor.close(condition, now)));
    }

    fn admit(&mut self, slot: Slot, now: Duration) {
        if self.is_idle() {
            self.progressed = now;
        }
        self.slots.push_back(slot);
    }

    fn stage_of(&mut self, frame: u64) -> Option<&mut Stage> {
        self.slots.iter_mut().find(|slot| slot.origin.frame == frame).map(|slot| &mut slot.stage)
    }

    fn advance(&mut self, now: Duration) {
        for index in 0..self.slots.len() {
            self.slots[index].stage = match std::mem::replace(&mut self.slots[index].stage, Stage::Sensing) {
                Stage::Sensing => break,
                Stage::Sensed(sensed) => {
                    self.actions.push(early(&sensed, now));
                    self.start(sensed)
                }
                under_way => under_way,
            };
        }
        let finished = |slot: &mut Slot| matches!(slot.stage, Stage::Failed(_) | Stage::Classifying { due: 0, .. });
        while let Some(Slot { origin, stage }) = self.slots.pop_front_if(finished) {
            self.progressed = now;
            match stage {
                Stage::Classifying { sensed, answers: Ok(answers), .. } => self.conclude(sensed, answers, now),
                Stage::Classifying { answers: Err(fault), .. } | Stage::Failed(fault) => {
                    self.report(fault, Some(&origin), now)
                }
                Stage::Sensing | Stage::Sensed(_) => unreachable!("it has finished"),
            }
        }
        if self.has_room()
            && let Some(sensed) = self.waiting.take()
        {
            let slot = Slot { origin: sensed.origin.clone(), stage: self.start(sensed) };
            self.admit(slot, now);
        }
    }

    fn start(&mut self, sensed: Sensed) -> Stage {
        let roles = sensed.classifiers();
        for &role in roles {
            self.actions.push(Action::Classify {
                frame: sensed.origin.frame,
                role,
                rgb: sensed.rgb.clone(),
                judge: sensed.judge.clone(),
            });
        }
        Stage::Classifying { sensed, due: roles.len(), answers: Ok(Answers::default()) }
    }

    fn conclude(&mut self, sensed: Sensed, Answers { task, model }: Answers, now: Duration) {
        let judged = self.inspector.consult(&sensed.judge, |terms, check| {
            Ok((terms.verdict(&sensed, task.as_ref(), model.as_ref(), check)?, terms.timing.settle))
        });
        std::mem::take(&mut self.inspector.findings).iter().for_each(|finding| self.found(finding, now));
        let (mut verdict, span) = match judged {
            Ok(judged) => judged,
            Err(fault) => return self.report(fault, Some(&sensed.origin), now),
        };
        self.ruined_since = None;
        self.history.add(verdict.origin.frame, now);
        if self.doubted_until.is_some_and(|until| verdict.origin.captured <= until) {
            verdict.reasons |= Reason::Corrupted;
        }
        self.steady(&mut verdict, span);
        let lost = verdict.origin.frame < self.lost_before;
        if lost {
            verdict.reasons |= Reason::CameraLost;
        }
        verdict.settle(now);
        if !lost && verdict.origin.stream_time.is_some() {
            self.report(condition(&verdict), None, now);
        }
        self.actions.push(Action::Emit(Event::Verdict(verdict)));
    }

    fn steady(&mut self, Verdict { origin, label, reasons, .. }: &mut Verdict, span: Duration) {
        // A picture's verdict is its own.
        let Some(stream_time) = origin.stream_time else { return };
        let time = if origin.deadline.is_some() { origin.captured } else { stream_time };
        if std::mem::take(&mut self.is_shaken) {
            self.settling.distrust(time, span);
        }
        // A frozen stream has had its own wait.
        if !(*reasons - Reason::Frozen).is_empty() {
            self.settling.warn(time, span);
        } else if label.as_ref().is_some_and(|label| self.settling.holds(time, label)) {
            *reasons |= Reason::Unsettled;
        }
    }
}

fn early(Sensed { origin, uncertainty, reasons, .. }: &Sensed, now: Duration) -> Action {
    Action::Emit(Event::Early(Early {
        origin: origin.clone(),
        sensor_uncertainty: *uncertainty,
        warning: !reasons.is_empty(),
        reasons: *reasons,
        latency: now.saturating_sub(origin.captured),
    }))
}

/// What a verdict says of its stream.
fn condition(Verdict { reasons, origin, .. }: &Verdict) -> Condition {
    if reasons.contains(Reason::Blank) {
        Condition::new(State::Blank, "the picture is one flat colour; check the lens and the light")
    } else if reasons.contains(Reason::Frozen) {
        Condition::new(State::Frozen, "the same frames keep coming; restart the camera")
    } else if reasons.contains(Reason::Late) {
        late(origin)
    } else {
        Condition::new(State::Ok, "")
    }
}

fn late(origin: &Origin) -> Condition {
    let deadline = origin.deadline.unwrap_or_default().as_millis();
    Condition::new(State::Late, format_args!("no verdict within {deadline} ms; free the CPUs, or raise the deadline"))
}

#[cfg(test)]
mod tests;
