//! One camera's frames in flight: which may start, and which events are due in what order.
//!
//! A lane has no thread and waits for nothing. It is told what happened and when, and queues [`Action`]s.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::health::{Condition, Monitor};
use super::work::Sensed;
use crate::{Bundle, Early, Event, Opinion, Origin, Pixels, Reason, Role, Scores, State, Verdict};

/// To be carried out in order: that is what puts a frame's `early` event out before its task net starts.
#[expect(clippy::large_enum_variant, reason = "a box would cost an allocation for each event")]
pub(super) enum Action {
    Emit(Event),
    Classify { frame: u64, role: Role, rgb: Arc<Vec<u8>> },
}

pub(super) struct Lane<'a> {
    bundle: &'a Bundle,
    /// The most frames in flight.
    window: usize,
    /// In frame order.
    slots: VecDeque<Slot>,
    /// The newest live frame that has not found room.
    waiting: Option<Sensed>,
    /// Frames before this one were captured before the camera was last lost.
    lost_before: u64,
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

impl<'a> Lane<'a> {
    pub fn new(bundle: &'a Bundle, monitor: Monitor, window: usize) -> Self {
        Self { bundle, window, slots: VecDeque::new(), waiting: None, lost_before: 0, monitor, actions: Vec::new() }
    }

    pub fn has_room(&self) -> bool {
        self.slots.len() < self.window
    }

    pub fn is_idle(&self) -> bool {
        self.slots.is_empty()
    }

    /// Keeps a replayed frame's place while it is sensed.
    pub fn reserve(&mut self, origin: Origin) {
        self.slots.push_back(Slot { origin, stage: Stage::Sensing });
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
        self.actions.extend(self.monitor.report(condition, origin, now).map(Action::Emit));
    }

    /// Notices a worker that hangs, and keeps up the heartbeat.
    pub fn tick(&mut self, now: Duration) {
        if let Some(Slot { origin, .. }) = self.slots.front()
            && origin.frame >= self.lost_before
            && origin.deadline.is_some_and(|deadline| now > origin.captured + deadline)
        {
            self.report(late(origin), None, now);
        }
        self.actions.extend(self.monitor.heartbeat(now).map(Action::Emit));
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
            self.slots.push_back(slot);
        }
    }

    fn start(&mut self, sensed: Sensed) -> Stage {
        let mut due = 0;
        for member in self.bundle.members().iter().filter(|member| member.role != Role::SensorNet) {
            self.actions.push(Action::Classify {
                frame: sensed.origin.frame,
                role: member.role,
                rgb: sensed.rgb.clone(),
            });
            due += 1;
        }
        Stage::Classifying { sensed, due, answers: Ok(Answers::default()) }
    }

    fn conclude(&mut self, sensed: Sensed, Answers { task, model }: Answers, now: Duration) {
        let whole = model.is_some() == self.bundle.member(Role::ModelNet).is_some();
        let scores = task.filter(|_| whole).map(|task| Scores::new(&task, sensed.uncertainty, model.as_ref()));
        let mut verdict = verdict(self.bundle, sensed, scores);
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

/// A verdict that has yet to be settled.
fn verdict(bundle: &Bundle, sensed: Sensed, scores: Option<Scores>) -> Verdict {
    let model = scores.and_then(|scores| scores.model);
    // Whatever the networks say of a blank frame, its label is a guess.
    let least_risk =
        if sensed.reasons.contains(Reason::Blank) { 1.0 - 1.0 / bundle.labels().len() as f32 } else { 0.0 };
    Verdict {
        origin: sensed.origin,
        label: scores.map(|scores| bundle.labels()[scores.class].clone()),
        confidence: scores.map(|scores| scores.confidence),
        sensor_uncertainty: sensed.uncertainty,
        model_uncertainty: model.map(|model| model.uncertainty),
        disagreement: model.map(|model| model.disagreement),
        risk: scores.and_then(|scores| bundle.rule().risk(&scores)).map(|risk| risk.max(least_risk)),
        reliable: false,
        reasons: sensed.reasons | bundle.rule().verdict(scores.as_ref()),
        latency: Duration::ZERO,
        valid_for: sensed.valid_for,
        picture: Pixels { size: bundle.preprocessing().size(), rgb: sensed.rgb },
        bundle: bundle.hash().into(),
        thresholds: bundle.rule().0.ok().map(|calibration| calibration.thresholds),
        timings: sensed.timings,
        scores,
    }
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
