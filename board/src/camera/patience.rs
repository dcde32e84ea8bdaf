//! When a silent camera is started afresh.

use std::time::Duration;

/// Each start that brings no frame doubles the wait, since some cameras take seconds over their first.
const SHORTEST: Duration = Duration::from_secs(2);
const LONGEST: Duration = Duration::from_secs(16);
/// Where the doubling ends for a camera that has been seen to start quickly, so that its return is noticed in time.
const USUAL: Duration = Duration::from_secs(4);

pub(super) struct Patience {
    /// The start, or the last sound frame.
    since: Duration,
    is_starting: bool,
    wait: Duration,
    longest: Duration,
}

impl Patience {
    pub fn new() -> Self {
        Self { since: Duration::ZERO, is_starting: true, wait: USUAL, longest: LONGEST }
    }

    pub fn start(&mut self, now: Duration) {
        (self.since, self.is_starting) = (now, true);
    }

    pub fn frame(&mut self, now: Duration) {
        if self.is_starting {
            self.longest = self.longest.min(USUAL.max(2 * (now - self.since)));
        }
        (self.since, self.is_starting, self.wait) = (now, false, SHORTEST);
    }

    /// Whether to start afresh. It never says so of a silence under `least`.
    pub fn runs_out(&mut self, now: Duration, least: Duration) -> bool {
        let is_over = now > self.since + self.wait.max(least);
        if is_over {
            self.wait = self.longest.min(2 * self.wait);
        }
        is_over
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds between the first five restarts of a camera whose only frame, if any, takes so long.
    fn waits(first_frame: Option<u64>) -> [u64; 5] {
        let (mut patience, mut now) = (Patience::new(), Duration::from_secs(first_frame.unwrap_or(0)));
        if first_frame.is_some() {
            patience.frame(now);
        }
        [0; 5].map(|_| {
            let after = |seconds| now + Duration::from_secs(seconds) + Duration::from_millis(1);
            let wait = (0..).find(|&seconds| patience.runs_out(after(seconds), Duration::ZERO)).unwrap();
            now = after(wait);
            patience.start(now);
            wait
        })
    }

    #[test]
    fn only_a_camera_that_may_be_slow_to_start_is_left_for_over_four_seconds() {
        assert_eq!(waits(Some(1)), [2, 4, 4, 4, 4]);
        assert_eq!(waits(Some(3)), [2, 4, 6, 6, 6]);
        assert_eq!(waits(None), [4, 8, 16, 16, 16]);
    }
}
