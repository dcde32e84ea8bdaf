//! Which of a camera's verdicts may have been made with damaged weights.

use std::collections::VecDeque;
use std::time::Duration;

use crate::Frames;

/// Far more verdicts than lie between two checks of one slice.
const REMEMBERED: usize = 512;

/// The verdicts that have not been called into doubt: when each was made, and its frame.
#[derive(Default)]
pub(super) struct History(VecDeque<(Duration, u64)>);

impl History {
    pub fn add(&mut self, frame: u64, now: Duration) {
        // The oldest entry stands for all before it, which can only widen a doubt.
        if self.0.len() == REMEMBERED
            && let Some((_, first)) = self.0.pop_front()
        {
            self.0[0].1 = first;
        }
        self.0.push_back((now, frame));
    }

    /// The verdicts made since then, each of which is named only once.
    pub fn doubt(&mut self, since: Duration) -> Option<Frames> {
        let doubted = self.0.split_off(self.0.partition_point(|&(made, _)| made < since));
        Some(Frames { first: doubted.front()?.1, last: doubted.back()?.1 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_doubt_reaches_back_to_its_time_or_further_and_is_told_once() {
        let doubts = |times: &[u64]| {
            let mut history = History::default();
            (0..1000).for_each(|frame| history.add(frame, Duration::from_secs(frame)));
            let ends = |since: &u64| history.doubt(Duration::from_secs(*since)).map(|it| (it.first, it.last));
            Vec::from_iter(times.iter().map(ends))
        };
        assert_eq!(doubts(&[1000, 997, 997, 990]), [None, Some((997, 999)), None, Some((990, 996))]);
        assert_eq!(doubts(&[100]), [Some((0, 999))]);
    }
}
