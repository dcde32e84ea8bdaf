//! How much of a network is checked for flipped bits in one inference.
//!
//! The costs are cycles of a Cortex-A53, fitted to the cycle meter. Reading from memory is priced a third higher,
//! since it takes a greater share of an inference on a Cortex-A72.

use forewarn_kernels::seal::Sealed;

use super::{Step, kernel};
use crate::node::{Node, Operation};

/// The checks may take one cycle in so many.
const SHARE: u64 = 40;
/// A network that is so quickly checked is checked whole, however little it computes.
const NEGLIGIBLE: u64 = 50_000;
/// A step of up to so many bytes still has them in the cache when it ends.
const CACHED_BYTES: usize = 128 << 10;

/// A low estimate for one node.
pub(super) fn cycles(node: &Node) -> u64 {
    let macs_per_cycle = if matches!(node.operation, Operation::Depthwise { .. }) { 2 } else { 6 };
    kernel::macs(node) / macs_per_cycle + node.shape().elements() as u64
}

pub(super) fn float_cycles(macs: u64) -> u64 {
    macs / 4
}

/// For an inference of so many `cycles`.
pub(super) fn slices(steps: &[Sealed<Step>], cycles: u64) -> usize {
    let cost = |(bytes, pieces): (usize, usize)| bytes / if bytes <= CACHED_BYTES { 4 } else { 1 } + 60 * pieces;
    let whole: usize = steps.iter().map(Sealed::extent).map(cost).sum();
    (whole as u64).div_ceil((cycles / SHARE).max(NEGLIGIBLE)).max(1) as usize
}
