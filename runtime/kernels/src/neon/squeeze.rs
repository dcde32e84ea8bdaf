//! Windows over few channels, such as a network's first, fill their blocks badly. Copying each window's bytes together
//! first costs less than multiplying the gaps.

use crate::constant;
use crate::filter::{Cover, Filter};
use crate::layout::{Scan, Steps, Window};

/// Bytes of one copy, and of one block.
const CHUNK: usize = 16;

pub(super) struct Squeeze {
    /// Where each chunk starts in the window and in its copy. Each overwrites what the one before has too much.
    moves: Vec<(usize, usize)>,
    /// Each weight's byte in the copy.
    inputs: Vec<usize>,
    /// From one pixel's copy to the next.
    pub bytes: usize,
}
constant!(Squeeze { moves, inputs; bytes });

impl Squeeze {
    /// `None` unless it saves a quarter of the blocks, for enough outputs to pay for the copy.
    pub fn new(filter: &Filter, scan: &Scan) -> Option<Self> {
        let Cover { starts, places, .. } = Cover::new(filter, scan, 0..1, CHUNK);
        let mut lengths = vec![0; starts.len()];
        places[0].iter().for_each(|&(block, byte)| lengths[block] = lengths[block].max(byte + 1));
        let mut total = 0;
        let to = lengths.iter().map(|length| {
            total += length;
            total - length
        });
        let moves: Vec<_> = starts.iter().copied().zip(to).collect();
        let inputs = places[0].iter().map(|&(block, byte)| moves[block].1 + byte).collect();
        let pays = filter.groups == 1 && filter.outputs() >= 16 && 4 * total.div_ceil(CHUNK) <= 3 * starts.len();
        pays.then(|| Self { moves, inputs, bytes: total.next_multiple_of(CHUNK) + CHUNK })
    }

    /// The same filter, over the copies.
    pub fn filter<'a>(&'a self, filter: &Filter<'a>) -> (Filter<'a>, Scan) {
        (Filter { window: Window::POINT, inputs: &self.inputs, ..*filter }, Scan::points(Steps::default()))
    }

    /// Copies each pixel's window to `scratch`, and points the pixel there.
    pub unsafe fn apply(&self, pixels: &mut [(*const i8, *mut i8)], scratch: &mut [i16]) {
        assert!(pixels.len() * self.bytes <= size_of_val(scratch), "the scratch is too short");
        let copies = scratch.as_mut_ptr().cast::<i8>();
        for &(from, to) in &self.moves {
            for (index, (window, _)) in pixels.iter().enumerate() {
                unsafe { copies.add(index * self.bytes + to).copy_from_nonoverlapping(window.add(from), CHUNK) };
            }
        }
        for (index, (window, _)) in pixels.iter_mut().enumerate() {
            *window = copies.wrapping_add(index * self.bytes);
        }
    }
}
