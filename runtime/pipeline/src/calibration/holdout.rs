//! Judging each frame by what was learnt without it and without its neighbours, which are near copies of it.

use std::ops::RangeInclusive;

use super::survey::Sample;
use crate::Familiar;
use crate::novelty::REMEMBERED;

const FOLDS: usize = 5;

/// Cuts each sequence of frames into one stretch for each fold. Sequences start in turn, so that short ones spread too.
pub(super) fn folds(lengths: Vec<usize>, frames_before: usize) -> impl Iterator<Item = usize> {
    let sequence = |(length, turn)| (0..length).map(move |frame| (turn + frame * FOLDS / length) % FOLDS);
    lengths.into_iter().zip(frames_before / FOLDS..).flat_map(sequence)
}

/// Remembers evenly spread samples of those that `is_familiar` picks among the first `good` parts, and gives every sample
/// its novelty among those remembered from other folds.
pub(super) fn learn_novelty(
    parts: &mut [Vec<Sample>],
    good: usize,
    is_familiar: impl Fn(&&Sample) -> bool,
) -> Option<Familiar> {
    let familiar = parts[..good].iter().flatten().filter(is_familiar);
    let familiar: Vec<_> = familiar.filter_map(|sample| Some((sample.signature.clone()?, sample.fold))).collect();
    let count = familiar.len().min(REMEMBERED);
    let remembered: Vec<_> = (0..count).map(|index| &familiar[index * familiar.len() / count]).collect();
    for sample in parts.iter_mut().flatten() {
        let others = remembered.iter().filter(|(_, fold)| *fold != sample.fold).map(|(signature, _)| signature);
        sample.scores.novelty = sample.signature.as_ref().map(|signature| signature.novelty(others));
    }
    (count > 0).then(|| Familiar(remembered.into_iter().map(|(signature, _)| signature.clone()).collect()))
}

/// A share of false alarms on frames that had no part in setting the limits.
pub struct HeldOut {
    pub rate: f32,
    /// From the lowest fold's to the highest's.
    pub spread: RangeInclusive<f32>,
}

impl HeldOut {
    /// Holds out each fold in turn. `trial` gives a fold's alarms and its number of frames.
    pub(super) fn measure(trial: impl Fn(usize) -> (usize, usize)) -> Self {
        let trials: Vec<_> = (0..FOLDS).map(trial).filter(|&(_, frames)| frames > 0).collect();
        let rate = |&(alarms, frames): &(usize, usize)| alarms as f32 / frames as f32;
        Self {
            rate: rate(&trials.iter().fold((0, 0), |sum, trial| (sum.0 + trial.0, sum.1 + trial.1))),
            spread: trials.iter().map(rate).fold(1.0, f32::min)..=trials.iter().map(rate).fold(0.0, f32::max),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_sequence_is_held_out_in_stretches_and_single_pictures_in_turn() {
        assert_eq!(Vec::from_iter(folds(vec![10], 0)), [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]);
        assert_eq!(Vec::from_iter(folds(vec![1; 6], 0)), [0, 1, 2, 3, 4, 0]);
    }
}
