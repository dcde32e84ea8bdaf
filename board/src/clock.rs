//! The monotonic clock, frame rates, and waiting with a deadline.

use std::fmt;
use std::io;
use std::num::NonZeroU32;
use std::os::fd::AsFd;
use std::str::FromStr;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};

/// How often a source that has gone is looked for.
pub(crate) const RETRY: Duration = Duration::from_millis(250);

/// The time on `CLOCK_MONOTONIC`, which V4L2 stamps frames with and other processes can read.
pub fn monotonic_now() -> Duration {
    let now = clock_gettime(ClockId::Monotonic);
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// So many frames in so many seconds. Written and parsed as `30`, `29.97` or `30000/1001`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    frames: NonZeroU32,
    seconds: NonZeroU32,
}

impl Rate {
    /// `None` if either is zero.
    pub fn new(frames: u32, seconds: u32) -> Option<Self> {
        Some(Self { frames: frames.try_into().ok()?, seconds: seconds.try_into().ok()? })
    }

    /// Frames, and seconds.
    pub(crate) fn fraction(self) -> (u32, u32) {
        (self.frames.get(), self.seconds.get())
    }

    pub fn per_second(self) -> f64 {
        f64::from(self.frames.get()) / f64::from(self.seconds.get())
    }

    /// The time from the first frame to this one, free of accumulated rounding.
    pub fn time_of(self, frame: u64) -> Duration {
        let nanos = u128::from(frame) * u128::from(self.seconds.get()) * 1_000_000_000 / u128::from(self.frames.get());
        Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ((self.per_second() * 1000.0).round() / 1000.0).fmt(f)
    }
}

impl FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || match text.split_once('/') {
            Some((frames, seconds)) => Self::new(frames.trim().parse().ok()?, seconds.trim().parse().ok()?),
            None => Self::new(u32::try_from((text.trim().parse::<f64>().ok()? * 1000.0).round() as u64).ok()?, 1000),
        };
        parse().ok_or("a rate is a number of frames a second above 0, such as 30, 29.97 or 30000/1001")
    }
}

/// 25 frames a second, which video tools assume of a stream that states no rate.
impl Default for Rate {
    fn default() -> Self {
        Self::new(25, 1).expect("neither is zero")
    }
}

/// Whether `file` became readable, or failed, before `deadline` on the monotonic clock.
pub(crate) fn readable_before(file: impl AsFd, deadline: Duration) -> io::Result<bool> {
    loop {
        let left = Timespec::try_from(deadline.saturating_sub(monotonic_now())).ok();
        match poll(&mut [PollFd::new(&file, PollFlags::IN)], left.as_ref()) {
            Err(Errno::INTR) => {}
            ready => return Ok(ready? > 0),
        }
    }
}
