//! A camera's state, and when it is worth a `health` event.

use std::sync::Arc;
use std::time::Duration;

use crate::event::unix_time_at;
use crate::{Event, Frames, Health, Origin, State};

const HEARTBEAT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Condition {
    pub state: State,
    pub detail: String,
}

impl Condition {
    pub fn new(state: State, detail: impl ToString) -> Self {
        Self { state, detail: detail.to_string() }
    }
}

/// The faults that left a frame, or the rest of a source, without a verdict. Each has had its `health` event.
#[derive(Debug, Default)]
pub struct Failures {
    pub count: u64,
    pub first: Option<String>,
}

impl Failures {
    pub(super) fn add(&mut self, count: u64, first: Option<&String>) {
        self.count += count;
        self.first = self.first.take().or_else(|| first.cloned());
    }
}

pub(super) struct Monitor {
    camera: Arc<str>,
    live: bool,
    /// What was last said, and when.
    last: Option<(Condition, Duration)>,
    pub dropped: u64,
    pub repairs: u64,
    pub failures: Failures,
}

impl Monitor {
    pub fn new(camera: Arc<str>, live: bool) -> Self {
        Self { camera, live, last: None, dropped: 0, repairs: 0, failures: Failures::default() }
    }

    /// An event for a change of state or of its cause, and for every fault that costs the frame at `origin` its verdict.
    pub fn report(&mut self, condition: Condition, origin: Option<&Origin>, now: Duration) -> Option<Event> {
        if origin.is_some() {
            self.failures.add(1, Some(&condition.detail));
        }
        let changed = self.last.as_ref().is_none_or(|(last, _)| *last != condition);
        (changed || origin.is_some()).then(|| self.say(condition, origin, now))
    }

    /// An event for damage to memory, which is over by the time it is told. A live camera's state follows at once.
    pub fn interject(
        &mut self,
        detail: &str,
        in_doubt: Option<Frames>,
        now: Duration,
    ) -> impl Iterator<Item = Event> + use<> {
        let damage = Health { in_doubt, ..self.health(Condition::new(State::Corrupted, detail), None, now) };
        let standing = self.last.take().filter(|_| self.live).map(|(condition, _)| self.say(condition, None, now));
        std::iter::once(Event::Health(damage)).chain(standing)
    }

    pub fn state(&self) -> Option<State> {
        self.last.as_ref().map(|(condition, _)| condition.state)
    }

    pub fn heartbeat(&mut self, now: Duration) -> Option<Event> {
        let (condition, _) = self.last.take_if(|(_, said)| self.live && now >= *said + HEARTBEAT)?;
        Some(self.say(condition, None, now))
    }

    /// A camera's last event: `ended`, or the fault that ended it.
    pub fn close(&mut self, condition: Condition, now: Duration) -> Event {
        if condition.state != State::Ended {
            self.failures.add(1, Some(&condition.detail));
        }
        self.say(condition, None, now)
    }

    fn say(&mut self, condition: Condition, origin: Option<&Origin>, now: Duration) -> Event {
        self.last = Some((condition.clone(), now));
        Event::Health(self.health(condition, origin, now))
    }

    fn health(&self, Condition { state, detail }: Condition, origin: Option<&Origin>, now: Duration) -> Health {
        Health {
            camera: self.camera.clone(),
            state,
            detail,
            frame: origin.map(|origin| origin.frame),
            file: origin.and_then(|origin| origin.file.clone()),
            live: self.live,
            dropped: self.dropped,
            repairs: self.repairs,
            in_doubt: None,
            time: now,
            time_unix: unix_time_at(now),
        }
    }
}
