//! Video from a file or a pipe: YUV4MPEG2, raw frames or Motion JPEG.

mod alignment;
mod buffer;
mod framing;
mod live;
mod pipe;
pub(crate) mod y4m;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{mem, thread};

use crate::clock::{RETRY, Rate, monotonic_now};
use crate::error::Problem;
use crate::frame::{Frame, Layout, Size};
use crate::options::Options;
use crate::region::Window;
use crate::resize::Target;
use crate::source::{Capture, Step};
use alignment::Alignment;
use buffer::Buffer;
use framing::{Cut, Framing, torn};
use live::{GRACE_PERIODS, Live, QUIET};
use pipe::Arrival;
pub(crate) use pipe::{Pipe, not_a_fifo};

/// So much may be discarded before the deadline is looked at.
const UNTIMED_BYTES: u64 = 1 << 20;

/// A time-out can fall anywhere, so what has arrived of a frame is kept for the next call.
pub(crate) struct Stream {
    name: PathBuf,
    pipe: Pipe,
    buffer: Buffer,
    framing: Framing,
    options: Options,
    target: Target,
    /// Only for a pipe: a file that was declared live has no producer.
    live: Option<Live>,
    /// The frame last found, within the unused bytes, and its time.
    found: Option<Range<usize>>,
    time: Duration,
    frames: u64,
    dropped: u64,
    logged: Option<(Size, Window)>,
}

impl Stream {
    pub fn new(name: &Path, pipe: Pipe, options: &Options, target: Target) -> Result<Self, Problem> {
        let live = (options.live && !pipe.is_regular_file()).then(|| Live::new(&pipe));
        let framing = Framing::new(options, target, live.is_some())?;
        let mut stream = Self {
            name: name.to_owned(),
            pipe,
            buffer: Buffer::default(),
            framing,
            options: *options,
            target,
            live,
            found: None,
            time: Duration::ZERO,
            frames: 0,
            dropped: 0,
            logged: None,
        };
        // A file that is no video is refused before any source is read.
        if stream.pipe.is_regular_file() {
            stream.read_header(Duration::MAX)?;
        }
        Ok(stream)
    }

    pub fn check(options: &Options, target: Target) -> Result<(), Problem> {
        Framing::new(options, target, false).map(drop)
    }

    /// Says whether it has come by `deadline`.
    pub fn read_header(&mut self, deadline: Duration) -> Result<bool, Problem> {
        while self.rate().is_none() {
            let Cut::More(wanted) = self.framing.cut(&mut self.buffer)? else { continue };
            match self.pipe.read(&mut self.buffer, wanted, deadline)? {
                Arrival::Bytes(pause) => self.note(pause, 0),
                Arrival::TimedOut => return Ok(false),
                Arrival::End => return self.end().map(|_| true),
            }
        }
        Ok(true)
    }

    /// `None` for Motion JPEG, and until a header has come.
    pub fn layout(&self) -> Option<Layout> {
        self.framing.layout()
    }

    /// `None` until a header has come.
    pub fn rate(&self) -> Option<Rate> {
        match &self.framing {
            Framing::Y4m(reader) => Some(reader.header?.1),
            _ => Some(self.options.fps.unwrap_or_default()),
        }
    }

    pub fn retarget(&mut self, target: Target) {
        (self.target, self.logged) = (target, None);
        if let Framing::Mjpeg(mjpeg) = &mut self.framing {
            mjpeg.target = target;
        }
    }

    pub fn advance(&mut self, deadline: Duration) -> Result<Step, Problem> {
        self.let_go();
        let (called, position, period) = (monotonic_now(), self.buffer.position, self.period());
        // After a whole period behind, a frame gives way to any that has begun behind it.
        let mut catching_up = self.live.as_mut().is_some_and(|live| live.take_turn(&self.pipe, called, period));
        let may_go_on = self.live.is_some() && self.pipe.is_fifo();
        loop {
            let (wanted, confirmation) = match self.framing.cut(&mut self.buffer) {
                Ok(Cut::Header) => continue,
                Ok(Cut::More(wanted)) => (wanted, None),
                Ok(Cut::Frame { bytes, time }) => match self.confirmation_due(bytes.end) {
                    Some(due) => (bytes.end + 1, Some(due)),
                    None => {
                        match self.take(bytes, time, catching_up && monotonic_now() < deadline.min(called + period)) {
                            Some(step) => return Ok(step),
                            None => continue,
                        }
                    }
                },
                Ok(Cut::Spoilt(problem)) => {
                    self.count_frame(None);
                    return Ok(Step::Spoilt(problem));
                }
                Err(problem) if may_go_on => return Ok(Step::Lost(problem)),
                Err(problem) => return Err(problem),
            };
            if self.buffer.position > position + UNTIMED_BYTES && monotonic_now() > deadline {
                return Ok(Step::TimedOut);
            }
            let (offset, now) = (self.framing.begun(&self.buffer), monotonic_now());
            // A FIFO can be replaced at any time.
            let until = confirmation.or(may_go_on.then_some(now + RETRY)).map_or(deadline, |due| due.min(deadline));
            match self.pipe.read(&mut self.buffer, wanted, until)? {
                Arrival::Bytes(pause) => {
                    catching_up &= pause < QUIET;
                    self.note(pause, offset);
                }
                // The end confirms a frame as a pause would.
                Arrival::End if confirmation.is_some() => thread::sleep(QUIET),
                Arrival::End if may_go_on => return Ok(self.await_writer(deadline)),
                Arrival::TimedOut if may_go_on && self.pipe.is_replaced() => return Ok(self.await_writer(deadline)),
                Arrival::End => return self.end(),
                Arrival::TimedOut => {
                    let (now, grace) = (monotonic_now(), GRACE_PERIODS * period);
                    if let Some(live) = &mut self.live {
                        live.last_quiet = Some(now);
                        if live.writer_left.take_if(|left| now > *left + grace).is_some() {
                            return Ok(Step::Lost(Problem::WriterLeft));
                        }
                    }
                    if now >= deadline {
                        return Ok(Step::TimedOut);
                    }
                }
            }
        }
    }

    /// The frame that [`advance`](Self::advance) found.
    pub fn capture(&mut self) -> Result<Capture<'_>, Problem> {
        let frame = match (&self.framing, self.layout()) {
            (Framing::Mjpeg(mjpeg), _) => mjpeg.frame()?,
            (_, layout) => {
                let (layout, bytes) = layout.zip(self.found.clone()).expect("a frame has come");
                Frame::new(layout, &self.buffer.unused()[bytes])?
            }
        };
        let captured = self.live.as_ref().map_or_else(monotonic_now, Live::earliest_time);
        Ok(Capture { frame, captured, time: self.time, dropped: mem::take(&mut self.dropped) })
    }

    fn period(&self) -> Duration {
        self.rate().unwrap_or_default().time_of(1)
    }

    fn note(&mut self, pause: Duration, offset: usize) {
        let period = self.period();
        self.live.iter_mut().for_each(|live| live.note(pause, offset, period));
    }

    /// A raw frame that is in doubt waits until then, to see whether a pause follows it.
    fn confirmation_due(&self, length: usize) -> Option<Duration> {
        let live = self.live.as_ref().filter(|live| live.alignment.in_doubt())?;
        let is_all = matches!(self.framing, Framing::Raw(layout) if layout.bytes() == length)
            && self.buffer.unused().len() == length;
        Some(live.quiet_at()).filter(|&due| is_all && (monotonic_now() < due || self.pipe.has_bytes()))
    }

    /// `None` where the frame gives way to a newer one.
    fn take(&mut self, bytes: Range<usize>, time: Option<Duration>, may_skip: bool) -> Option<Step> {
        let (is_last, period) = (self.buffer.unused().len() == bytes.end, self.period());
        self.count_frame(time);
        self.found = Some(bytes.clone());
        if let (Some(live), Framing::Raw(_)) = (&mut self.live, &self.framing)
            && let Err(discarded) = live.alignment.frame(bytes.end, is_last, period)
        {
            self.found = Some(0..discarded);
            return Some(Step::Spoilt(Problem::Unaligned));
        }
        if may_skip && (!is_last || self.pipe.has_bytes()) {
            self.dropped += 1;
            self.let_go();
            return None;
        }
        Some(self.decode().map_or_else(Step::Spoilt, |()| Step::Frame))
    }

    /// Decodes the frame if it needs it, and logs any region of interest.
    fn decode(&mut self) -> Result<(), Problem> {
        let (size, window) = match (self.layout(), &mut self.framing) {
            (_, Framing::Mjpeg(mjpeg)) => mjpeg.decode().and_then(|size| Ok((size, self.options.window(size)?)))?,
            (layout, _) => layout.map(|it| (it.size(), it.window())).expect("a frame has come"),
        };
        if window.size != size && self.logged.replace((size, window)) != self.logged {
            log::info!("{}: {size}; {}", self.name.display(), self.target.describe(size, window));
        }
        Ok(())
    }

    fn count_frame(&mut self, stated: Option<Duration>) {
        let by_rate = || self.rate().unwrap_or_default().time_of(self.frames);
        self.time = stated.filter(|_| self.options.fps.is_none()).unwrap_or_else(by_rate).max(self.time);
        self.frames += 1;
    }

    fn let_go(&mut self) {
        if let Some(found) = self.found.take() {
            self.buffer.consume(found.end);
            self.live.iter_mut().for_each(Live::frame_is_done);
        }
    }

    fn end(&self) -> Result<Step, Problem> {
        match (self.framing.begun(&self.buffer) > 0, &self.framing) {
            (true, _) if self.rate().is_none() => Err(Problem::UnknownContent),
            (true, _) => Err(Problem::Cut(self.frames)),
            (false, _) if self.frames > 0 => Ok(Step::Ended),
            (false, Framing::Mjpeg(_)) if self.buffer.position > 0 => Err(Problem::NoJpeg),
            (false, _) => Err(Problem::EmptyStream),
        }
    }

    /// Whatever a live FIFO's next writer sends starts afresh.
    fn await_writer(&mut self, deadline: Duration) -> Step {
        let was_in_frame = self.framing.begun(&self.buffer) > 0;
        self.framing.start_again(&mut self.buffer);
        let now = monotonic_now();
        if let Some(live) = &mut self.live {
            (live.alignment, live.writer_left) = (Alignment::default(), Some(now));
        }
        match self.pipe.await_writer() {
            Ok(()) if was_in_frame => Step::Spoilt(torn()),
            Ok(()) => Step::TimedOut,
            Err(error) => {
                thread::sleep(RETRY.min(deadline.saturating_sub(now)));
                Step::Lost(error.into())
            }
        }
    }
}
