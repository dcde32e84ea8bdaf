//! Exact int8 arithmetic on slices: a portable reference, NEON for ARMv8.0, AVX2 and AVX-512.
//!
//! Pixels are stored channels last, and every kernel computes whole groups of [`GROUP`] channels. A kernel sums its
//! products exactly and then applies one [`Rescale`] per channel, so every [`Cpu`] gives the same bits. No kernel pads
//! its input, allocates while it runs, or leaves the slices it is given: a slice that is too short is a panic.
//!
//! [`seal`] keeps the kernels' weights, and any other constants, from flipped bits.

mod binary;
mod channelwise;
mod cpu;
mod dense;
mod depthwise;
mod filter;
mod layout;
#[cfg(target_arch = "aarch64")]
mod neon;
mod pool;
mod ramp;
mod rescale;
pub mod seal;
mod simd;
mod table;
mod team;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use binary::{Binary, Combine};
pub use cpu::Cpu;
pub use dense::Dense;
pub use depthwise::Depthwise;
pub use filter::Filter;
pub use layout::{Output, Steps, Window};
pub use pool::{Pool, Reduce};
pub use ramp::Ramp;
pub use rescale::{OutOfRange, Rescale};
pub use table::Table;
pub use team::Team;

/// Channel counts are multiples of this.
pub const GROUP: usize = 8;

/// Bytes that an input slice must hold after its last channel. Their values do not matter.
pub const SLACK: usize = 16;
