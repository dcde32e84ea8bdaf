//! The events that one consumer has yet to take.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use forewarn_pipeline::{Event, Frames, State};

/// Keeps every event of a replay, whose reading it holds up, and only the newest state of a live camera.
#[derive(Default)]
pub(crate) struct Backlog {
    events: VecDeque<Event>,
    /// By camera, the verdicts that this consumer never got.
    skipped: HashMap<Arc<str>, u64>,
}

#[derive(PartialEq)]
enum Topic {
    Early,
    Verdict,
    /// One for each state, so that recovery does not hide a fault.
    Health(State),
}

/// A live camera's event makes an older one on the same topic worthless.
fn topic(event: &Event) -> Option<(&Arc<str>, Topic)> {
    match event {
        Event::Start(_) => None,
        Event::Early(early) => early.origin.deadline.map(|_| (&early.origin.camera, Topic::Early)),
        Event::Verdict(verdict) => verdict.origin.deadline.map(|_| (&verdict.origin.camera, Topic::Verdict)),
        Event::Health(health) => health.live.then_some((&health.camera, Topic::Health(health.state))),
    }
}

impl Backlog {
    pub fn push(&mut self, mut event: Event) {
        if matches!(event, Event::Start(_)) && !self.holds_replay() {
            self.events.retain(|older| !matches!(older, Event::Start(_)));
        }
        if let newer @ Some(_) = topic(&event)
            && let Some(older) = self.events.iter().position(|older| topic(older) == newer)
        {
            match (self.events.remove(older), &mut event) {
                (Some(Event::Verdict(verdict)), _) => *self.skipped.entry(verdict.origin.camera).or_default() += 1,
                (Some(Event::Health(older)), Event::Health(newer)) => {
                    newer.in_doubt = older.in_doubt.into_iter().chain(newer.in_doubt).reduce(Frames::joined);
                }
                _ => {}
            }
        }
        self.events.push_back(event);
    }

    /// The oldest event, as it stands now.
    pub fn pop(&mut self) -> Option<Event> {
        let mut event = self.events.pop_front()?;
        event.refresh();
        if let Event::Health(health) = &mut event {
            health.dropped += self.skipped.get(&health.camera).unwrap_or(&0);
        }
        Some(event)
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    pub fn holds_replay(&self) -> bool {
        self.events.iter().any(|event| !matches!(event, Event::Start(_)) && topic(event).is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::repair;

    #[test]
    fn a_slow_consumer_misses_no_doubt() {
        let mut backlog = Backlog::default();
        [repair(1, Some([3, 5])), repair(2, Some([8, 9])), repair(3, None)].into_iter().for_each(|it| backlog.push(it));
        let Some(Event::Health(health)) = backlog.pop() else { panic!("it has only these") };
        assert_eq!(
            (health.repairs, health.in_doubt, backlog.is_empty()),
            (3, Some(Frames { first: 3, last: 9 }), true)
        );
    }
}
