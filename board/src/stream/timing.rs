//! What the pauses in a live pipe tell, since its bytes carry no time and raw frames no mark.

use std::time::Duration;

/// A pipe that stays empty for this long has no backlog behind it.
pub(super) const QUIET: Duration = Duration::from_millis(2);

/// Where raw frames start.
///
/// A producer that falls silent in mid-frame may carry on, or may be replaced by one that starts a new frame. Which of
/// them it was shows in where the pauses fall afterwards. Until then no frame can be believed.
#[derive(Default)]
pub(super) struct Alignment {
    in_doubt: bool,
    /// The longest pause within the current frame, and how many bytes came before it.
    longest: Option<(Duration, usize)>,
    /// Where that was in the frame before.
    suspected: Option<usize>,
}

impl Alignment {
    pub fn in_doubt(&self) -> bool {
        self.in_doubt
    }

    pub fn doubt(&mut self) {
        *self = Self { in_doubt: true, ..Self::default() };
    }

    /// Takes in a pause that came `offset` bytes into a frame.
    pub fn pause(&mut self, length: Duration, offset: usize, period: Duration) {
        if offset > 0 {
            // A producer that does not flush pauses for one period in every frame.
            self.in_doubt |= length > 2 * period;
            self.longest = self.longest.max(Some((length, offset)));
        }
    }

    /// Takes in a frame's worth of bytes, after which the pipe did or did not fall quiet. If they are no frame, it
    /// gives the number to discard.
    pub fn frame(&mut self, length: usize, then_quiet: bool) -> Result<(), usize> {
        let pause = self.longest.take().filter(|&(pause, _)| pause >= QUIET).map(|(_, offset)| offset);
        let repeated = std::mem::replace(&mut self.suspected, pause) == pause;
        let outcome = match pause {
            _ if !self.in_doubt || then_quiet => Ok(()),
            Some(start) if repeated => Err(start),
            _ => return Err(length),
        };
        // After a shift the doubt stays, until a pause at the end of a frame confirms it.
        *self = Self { in_doubt: outcome.is_err(), ..Self::default() };
        outcome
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
            alignment.frame(LENGTH, then_quiet)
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
    fn one_that_does_not_flush_is_not_doubted() {
        assert_eq!(outcomes(&[(40, 90, false); 3]), [Ok(()); 3]);
    }

    #[test]
    fn pauses_that_wander_prove_nothing() {
        assert_eq!(outcomes(&[(500, 30, false), (9, 50, false), (1, 50, false), (1, 50, false)]), [Err(LENGTH); 4]);
    }
}
