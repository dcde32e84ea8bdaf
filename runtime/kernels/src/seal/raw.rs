//! Memory as the hardware has it, which after a flip is not as the compiler believes.

use std::arch::asm;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering, fence};

/// Counts each start and each end of an [`overwrite`].
static WRITES: AtomicU64 = AtomicU64::new(0);

/// A stretch of time in which nothing is mended.
pub(super) struct Epoch(u64);

impl Epoch {
    pub fn now() -> Self {
        Self(WRITES.load(Ordering::Acquire))
    }

    /// If so, what was read since its start had no flip that has been undone.
    pub fn lasts(&self) -> bool {
        fence(Ordering::Acquire);
        self.0.is_multiple_of(2) && WRITES.load(Ordering::Relaxed) == self.0
    }
}

/// The compiler can assume nothing of what the result points to: not that it is unchanged since it was last read, nor
/// that padding has no value.
fn opaque(mut address: usize) -> *mut u8 {
    // SAFETY: it does nothing.
    unsafe { asm!("/* {} */", inout(reg) address, options(nostack, preserves_flags)) };
    std::ptr::with_exposed_provenance_mut(address)
}

/// # Safety
/// The addresses are those of a live [`Constant`](super::Constant) for as long as the result is used.
pub(super) unsafe fn bytes<'a>(addresses: Range<usize>) -> &'a [u8] {
    unsafe { std::slice::from_raw_parts(opaque(addresses.start), addresses.len()) }
}

/// Writes the bytes that differ, and returns how many bits did.
///
/// # Safety
/// `right` is what was last stored at `address` by the program, so other threads that read there see no change by its
/// rules. No other thread is in this function.
pub(super) unsafe fn overwrite(address: usize, right: &[u8]) -> u32 {
    let mut bits = 0;
    for (offset, &right) in right.iter().enumerate() {
        let byte = opaque(address + offset);
        let flipped = unsafe { byte.read_volatile() } ^ right;
        if flipped != 0 {
            WRITES.fetch_add(1, Ordering::Relaxed);
            fence(Ordering::Release);
            unsafe { byte.write_volatile(right) };
            WRITES.fetch_add(1, Ordering::Release);
            bits += flipped.count_ones();
        }
    }
    bits
}
