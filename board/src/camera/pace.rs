//! The rate of a camera whose driver states none, as many SoCs' do not. A stall is counted in its periods.

use std::time::Duration;

use crate::clock::Rate;

/// The median of so many is moved neither by a stall nor by a burst.
const INTERVALS: usize = 15;

#[derive(Default)]
pub(super) struct Pace {
    last: Option<Duration>,
    intervals: Vec<Duration>,
}

impl Pace {
    /// Takes in a frame, and gives the rate once that is known.
    pub fn observe(&mut self, captured: Duration) -> Option<Rate> {
        let interval = captured.saturating_sub(self.last.replace(captured)?);
        self.intervals.push(interval);
        if self.intervals.len() < INTERVALS {
            return None;
        }
        self.intervals.sort();
        let median = std::mem::take(&mut self.intervals)[INTERVALS / 2];
        Rate::new(1_000_000, median.as_micros().try_into().ok()?)
    }
}
