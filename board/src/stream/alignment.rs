//! Where a live pipe's raw frames start.
//!
//! A producer that falls silent in mid-frame may carry on, or may be replaced by one that starts a new frame. Which of
//! them it was shows in where the pauses fall afterwards. Until then no frame can be believed.

use std::mem;
use std::time::Duration;

use super::live::QUIET;

/// So many frames in a row, each after a rest, show a producer that writes its frames whole.
const HABIT: u32 = 3;

#[derive(Default)]
pub(super) struct Alignment {
    in_doubt: bool,
    /// The longest pause within the current frame, and how many bytes came before it.
    longest: Option<(Duration, usize)>,
    /// Where that was in the frame before.
    suspected: Option<usize>,
    /// Whether the current frame began after a rest, and how many did so in a row before it.
    rested: bool,
    rests: u32,
    /// The frames' start was moved, and no frame has borne that out yet.
    shifted: bool,
}

impl Alignment {
    pub fn in_doubt(&self) -> bool {
        self.in_doubt
    }

    pub fn doubt(&mut self) {
        self.in_doubt = true;
    }

    /// Takes in a pause that came `offset` bytes into a frame.
    pub fn pause(&mut self, length: Duration, offset: usize, period: Duration) {
        if offset == 0 {
            self.rested = length > period / 2;
        } else {
            // A producer that does not flush rests in the middle of most frames, and is no cause for doubt.
            self.in_doubt |= length > if self.rests >= HABIT { period / 2 } else { 2 * period };
            self.longest = self.longest.max(Some((length, offset)));
        }
    }

    /// Takes in a frame's worth of bytes, after which the pipe did or did not fall quiet. If they are no frame, it
    /// gives the number to discard.
    pub fn frame(&mut self, length: usize, then_quiet: bool, period: Duration) -> Result<(), usize> {
        let pause = self.longest.take().filter(|&(pause, _)| pause >= QUIET);
        let offset = pause.map(|(_, offset)| offset);
        let repeated = mem::replace(&mut self.suspected, offset) == offset;
        let belied = self.shifted && pause.is_some_and(|(pause, _)| pause > period / 2);
        self.rests = if mem::take(&mut self.rested) { self.rests.saturating_add(1) } else { 0 };
        match offset {
            _ if !self.in_doubt || then_quiet && !belied => {
                (self.in_doubt, self.shifted, self.suspected) = (false, false, None);
                Ok(())
            }
            Some(start) if repeated => {
                (self.shifted, self.suspected) = (true, None);
                Err(start)
            }
            _ => Err(length),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: Duration = Duration::from_millis(40);
    const LENGTH: usize = 100;

    /// Each frame's worth has a pause of so many milliseconds at an offset, and may end in quiet.
    fn outcomes(frames: &[(u64, usize, bool)]) -> Vec<Result<(), usize>> {
        let mut alignment = Alignment::default();
        let play = |&(pause, offset, then_quiet): &(u64, usize, bool)| {
            alignment.pause(Duration::from_millis(pause), offset, PERIOD);
            alignment.frame(LENGTH, then_quiet, PERIOD)
        };
        frames.iter().map(play).collect()
    }

    #[test]
    fn a_producer_that_stalls_in_mid_frame_and_carries_on_loses_nothing() {
        assert_eq!(outcomes(&[(500, 30, true), (40, 0, false)]), [Ok(()), Ok(())]);
    }

    #[test]
    fn one_that_starts_again_gives_no_frame_until_its_frames_are_found() {
        let frames = [(500, 30, false), (40, 30, false), (0, 0, true), (40, 0, false)];
        assert_eq!(outcomes(&frames), [Err(LENGTH), Err(30), Ok(()), Ok(())]);
    }

    #[test]
    fn one_that_used_to_write_whole_frames_is_doubted_however_soon_it_is_replaced() {
        let frames = [&[(40, 0, false); 3][..], &[(25, 30, false), (40, 30, false), (0, 0, true)]].concat();
        assert_eq!(outcomes(&frames)[3..], [Err(LENGTH), Err(30), Ok(())]);
    }

    #[test]
    fn a_wrong_guess_is_taken_back() {
        let frames = [(500, 30, false), (3, 30, false), (40, 70, true), (40, 70, true), (0, 0, true)];
        assert_eq!(outcomes(&frames), [Err(LENGTH), Err(30), Err(LENGTH), Err(70), Ok(())]);
    }

    #[test]
    fn one_that_does_not_flush_is_not_doubted() {
        assert_eq!(outcomes(&[(40, 90, false); 3]), [Ok(()); 3]);
    }

    #[test]
    fn pauses_that_wander_prove_nothing() {
        assert_eq!(outcomes(&[(500, 30, false), (9, 50, false), (1, 50, false), (1, 50, false)]), [Err(LENGTH); 4]);
    }
}
