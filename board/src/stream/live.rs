//! What the timing of a live pipe tells, since its bytes carry no time.

use std::time::Duration;

use super::alignment::Alignment;
use super::pipe::Pipe;
use crate::clock::monotonic_now;

/// A pipe that stays empty for this long has no backlog behind it.
pub(super) const QUIET: Duration = Duration::from_millis(2);
/// For so many periods a producer may be between two frames, or two openings of its FIFO.
pub(super) const GRACE_PERIODS: u32 = 3;

pub(super) struct Live {
    pub alignment: Alignment,
    /// When the first unused byte was read, and the last.
    first_read: Duration,
    last_read: Duration,
    /// When the pipe was last seen to have no backlog.
    pub last_quiet: Option<Duration>,
    /// While frames may have been written before the first read: the earliest time that they can have, and when to
    /// stop thinking so if the pipe never falls quiet.
    backlog: Option<(Duration, Duration)>,
    /// When a FIFO's writer left, until that is reported or another writes.
    pub writer_left: Option<Duration>,
}

impl Live {
    pub fn new(pipe: &Pipe) -> Self {
        let (now, mut alignment) = (monotonic_now(), Alignment::default());
        let has_bytes = pipe.has_bytes();
        // An earlier reader may have stopped anywhere.
        if has_bytes && pipe.is_fifo() {
            alignment.doubt();
        }
        let backlog = Some((if has_bytes { pipe.last_access() } else { now }, Duration::MAX));
        Self { alignment, first_read: now, last_read: now, last_quiet: None, backlog, writer_left: None }
    }

    /// Says whether the reader has not caught up for a period, be it over one frame or several.
    pub fn take_turn(&mut self, pipe: &Pipe, now: Duration, period: Duration) -> bool {
        let Some(last) = self.last_quiet else {
            self.last_quiet = Some(now);
            let until = now + GRACE_PERIODS * period;
            self.backlog = self.backlog.filter(|_| pipe.has_bytes()).map(|(earliest, _)| (earliest, until));
            return false;
        };
        now >= last + period
    }

    /// Takes in bytes that came after a pause, `offset` bytes into a frame.
    pub fn note(&mut self, pause: Duration, offset: usize, period: Duration) {
        self.last_read = monotonic_now();
        if offset == 0 {
            self.first_read = self.last_read;
        }
        if pause >= QUIET {
            self.last_quiet = Some(self.last_read);
        }
        self.backlog.take_if(|(_, until)| offset == 0 && pause >= QUIET || self.first_read > *until);
        self.writer_left = None;
        self.alignment.pause(pause, offset, period);
    }

    /// Whatever is left over from the last read starts the next frame.
    pub fn frame_is_done(&mut self) {
        self.first_read = self.last_read;
    }

    /// When the pipe will count as quiet, if nothing more comes.
    pub fn quiet_at(&self) -> Duration {
        self.last_read + QUIET
    }

    /// Of the current frame.
    pub fn earliest_time(&self) -> Duration {
        self.backlog.map_or(self.first_read, |(earliest, _)| earliest)
    }
}
