//! A stream's frames to the networks' size, and whether they are frozen, across changes of bundle.

use std::time::Duration;

use forewarn_board::{Fingerprint, Format, Frame, Layout, Resizer};

use super::Recorded;
use super::freeze::FreezeWatch;
use super::work::timed;

/// Fingerprints compare only with those of the same resizer. This is long enough to find a stream frozen afresh.
const REFREEZE: Duration = Duration::from_secs(2);

pub(super) struct Shrinker {
    pub resizer: Resizer,
    freeze: FreezeWatch<Fingerprint>,
    /// The last frame's time, if it was frozen.
    frozen_at: Option<Duration>,
    /// A stream that was frozen when the resizer changed counts as frozen until then.
    frozen_until: Duration,
}

pub(super) struct Shrunk {
    pub rgb: Vec<u8>,
    pub took: Duration,
    pub frozen: bool,
}

impl Shrinker {
    pub fn new(resizer: Resizer) -> Self {
        Self { resizer, freeze: FreezeWatch::new(), frozen_at: None, frozen_until: Duration::ZERO }
    }

    pub fn switch_to(&mut self, resizer: Resizer) {
        let frozen_until = self.frozen_at.map_or(Duration::ZERO, |time| time + REFREEZE);
        *self = Self { frozen_at: self.frozen_at, frozen_until, ..Self::new(resizer) };
    }

    pub fn shrink(&mut self, frame: Frame, time: Duration) -> Shrunk {
        let mut rgb = vec![0; 3 * self.resizer.size().pixels()];
        let (fingerprint, took) = timed(|| self.resizer.resize(frame, &mut rgb));
        let frozen = self.freeze.observe(fingerprint, time) || time < self.frozen_until;
        self.frozen_at = frozen.then_some(time);
        Shrunk { rgb, took, frozen }
    }

    /// Puts what the board had in the place of what was made of its recording.
    pub fn restore(&self, shrunk: &mut Shrunk, Recorded { frame, frozen }: Recorded) {
        shrunk.frozen = frozen;
        if Layout::new(Format::Rgb, self.resizer.size()).is_ok_and(|layout| layout == frame.layout()) {
            shrunk.rgb = frame.bytes().to_vec();
        }
    }
}

#[cfg(test)]
mod tests {
    use forewarn_board::{Fit, Size};

    use super::*;

    #[test]
    fn a_bundle_of_another_size_does_not_thaw_a_frozen_stream() {
        let square = |side| Size { width: side, height: side };
        let mut shrinker = Shrinker::new(Resizer::new(square(2), Fit::Crop));
        let is_frozen = |second: &u64| {
            if *second == 2 {
                shrinker.switch_to(Resizer::new(square(3), Fit::Crop));
            }
            let grey = [if *second < 5 { 100 } else { 200 }; 16];
            let frame = Frame::new(Layout::new(Format::Grey, square(4)).unwrap(), &grey).unwrap();
            shrinker.shrink(frame, Duration::from_secs(*second)).frozen
        };
        assert_eq!(Vec::from_iter((0..6).filter(is_frozen)), [1, 2, 3, 4]);
    }
}
