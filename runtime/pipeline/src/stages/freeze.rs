//! Noticing a stream that shows nothing new. A live sensor's noise makes every frame new, however still the scene.

use std::collections::VecDeque;
use std::time::Duration;

/// Cameras and video tools repeat frames to keep up a rate. A picture may stand for as long as a silent camera may
/// take: under three frames, or under a tenth of a second less some jitter, but never for `LONGEST`.
const REPEATS: u32 = 3;
const SHORTEST: Duration = Duration::from_millis(95);
const LONGEST: Duration = Duration::from_millis(500);
/// The most buffers that a V4L2 driver can cycle through.
const MEMORY: usize = 32;

pub(super) struct FreezeWatch<F> {
    /// Newest first.
    recent: VecDeque<F>,
    last_new: Duration,
    repeats: u32,
    /// Since the last new picture, an older one has come back. Nothing but a stale buffer does that.
    went_back: bool,
}

impl<F: PartialEq> FreezeWatch<F> {
    pub fn new() -> Self {
        Self { recent: VecDeque::with_capacity(MEMORY), last_new: Duration::ZERO, repeats: 0, went_back: false }
    }

    /// Takes in the fingerprint of the frame at `time`, and says whether the stream is frozen.
    pub fn observe(&mut self, fingerprint: F, time: Duration) -> bool {
        match self.recent.iter().position(|seen| *seen == fingerprint) {
            Some(0) => self.repeats = self.repeats.saturating_add(1),
            Some(_) => self.went_back = true,
            None => {
                self.recent.truncate(MEMORY - 1);
                self.recent.push_front(fingerprint);
                (self.last_new, self.repeats, self.went_back) = (time, 0, false);
            }
        }
        let age = time.saturating_sub(self.last_new);
        self.went_back || age >= if self.repeats >= REPEATS { SHORTEST } else { LONGEST }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which of a hundred frames are frozen.
    fn frozen(per_second: u32, fingerprint: impl Fn(u32) -> u32) -> Vec<u32> {
        let mut watch = FreezeWatch::new();
        let time = |frame| Duration::from_secs(1) * frame / per_second;
        (0..100).filter(|&frame| watch.observe(fingerprint(frame), time(frame))).collect()
    }

    #[test]
    fn a_repeated_frame_freezes_until_a_new_one_comes() {
        let stuck = |frame| if (40..48).contains(&frame) { 40 } else { frame };
        assert_eq!(frozen(60, stuck), [46, 47]);
        assert_eq!(frozen(30, stuck), Vec::from_iter(43..48));
        assert_eq!(frozen(10, stuck), Vec::from_iter(43..48));
        assert_eq!(frozen(2, stuck), Vec::from_iter(41..48));
    }

    #[test]
    fn a_cycle_of_stale_buffers_is_frozen_from_the_first_that_comes_back() {
        for buffers in [2, 4, 32] {
            assert_eq!(frozen(30, |frame| frame % buffers), Vec::from_iter(buffers..100));
        }
    }

    #[test]
    fn one_stale_buffer_costs_only_its_own_frame() {
        assert_eq!(frozen(30, |frame| if frame == 50 { 46 } else { frame }), [50]);
    }

    #[test]
    fn a_rate_raised_by_repeating_frames_is_not_frozen() {
        for (from, to) in [(15, 30), (10, 30), (25, 60), (15, 60), (5, 10)] {
            assert!(frozen(to, |frame| frame * from / to).is_empty(), "{from} to {to}");
        }
    }
}
