//! Which of one camera's events lie around a warning.

use std::collections::VecDeque;
use std::time::Duration;

use forewarn_pipeline::{Event, Origin, Reason, State};

use super::{MAX_HELD_BYTES, weight};

pub(super) struct Window {
    before: Duration,
    after: Duration,
    /// Events that a warning yet to come would want, each with its time.
    held: VecDeque<(Duration, Event)>,
    held_bytes: usize,
    now: Duration,
    /// When the recording under way ends, unless another warning comes.
    until: Option<Duration>,
    /// With the count of repairs.
    state: Option<(State, u64)>,
}

/// The clock's for a live camera or for pictures, and a replayed stream's own.
fn time_of(origin: &Origin) -> Duration {
    origin.stream_time.filter(|_| origin.deadline.is_none()).unwrap_or(origin.captured)
}

impl Window {
    pub fn new(before: Duration, after: Duration) -> Self {
        Self { before, after, held: VecDeque::new(), held_bytes: 0, now: Duration::ZERO, until: None, state: None }
    }

    /// The events to record now, or `None` between recordings.
    pub fn take(&mut self, event: Event) -> Option<impl Iterator<Item = Event>> {
        let is_warning = match &event {
            Event::Verdict(verdict) => {
                self.now = time_of(&verdict.origin);
                // These hold for every frame, and would wear the disk out for nothing.
                !(verdict.reasons - Reason::Uncalibrated - Reason::StaleCalibration).is_empty()
            }
            Event::Health(health) => {
                self.now = if health.live { health.time } else { self.now };
                let is_new = self.state.replace((health.state, health.repairs)) != Some((health.state, health.repairs));
                is_new && !matches!(health.state, State::Ok | State::Ended)
            }
            Event::Start(_) | Event::Early(_) => false,
        };
        let time = if let Event::Early(early) = &event { time_of(&early.origin) } else { self.now };
        self.held_bytes += weight(&event);
        self.held.push_back((time, event));
        while self.held.len() > 1
            && let Some((_, old)) =
                self.held.pop_front_if(|(time, _)| *time + self.before < self.now || self.held_bytes > MAX_HELD_BYTES)
        {
            self.held_bytes -= weight(&old);
        }

        self.until = if is_warning { Some(self.now + self.after) } else { self.until.filter(|&end| self.now <= end) };
        self.until?;
        self.held_bytes = 0;
        // `early` events run ahead of verdicts, so old ones may be left behind them.
        let since = self.now.saturating_sub(self.before);
        Some(self.held.drain(..).filter_map(move |(time, event)| (time >= since).then_some(event)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{health, ms, verdict};

    /// The times of the events of each recording, with 200 ms before a warning and 100 ms after.
    fn recordings(events: impl IntoIterator<Item = Event>) -> Vec<Vec<u128>> {
        let (mut window, mut recordings) = (Window::new(ms(200), ms(100)), vec![Vec::new()]);
        for event in events {
            match window.take(event) {
                Some(kept) => recordings.last_mut().unwrap().extend(kept.map(|event| match event {
                    Event::Verdict(verdict) => verdict.origin.captured.as_millis(),
                    Event::Health(health) => health.time.as_millis(),
                    _ => unreachable!(),
                })),
                None => recordings.push(Vec::new()),
            }
        }
        recordings.into_iter().filter(|times| !times.is_empty()).collect()
    }

    #[test]
    fn warnings_close_together_share_a_recording() {
        let events = (0..30).map(|frame| verdict(100 * frame, ![5, 7, 20].contains(&frame)));
        assert_eq!(recordings(events), [vec![300, 400, 500, 600, 700, 800], vec![1800, 1900, 2000, 2100]]);
    }

    #[test]
    fn a_fault_is_one_warning_however_long_it_lasts() {
        let lost = (1..100).map(|beat| health(100 * beat, State::Lost));
        assert_eq!(recordings([verdict(0, true)].into_iter().chain(lost)), [[0, 100, 200]]);
    }

    #[test]
    fn a_stream_whose_time_stands_still_is_not_held_without_limit() {
        let mut window = Window::new(ms(200), ms(100));
        assert!((0..100_000).all(|_| window.take(verdict(0, true)).is_none()));
        assert!(window.held.len() <= MAX_HELD_BYTES / size_of::<Event>());
    }
}
