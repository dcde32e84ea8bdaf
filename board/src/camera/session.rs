//! One spell of capture, from the choice of a mode to the first failure.

use std::time::Duration;
use std::{io, thread};

use rustix::io::Errno;

use super::choice::{self, Request};
use super::driver::{Driver, Filled, Mode};
use super::mode::{self, encoding_of, name_of};
use crate::clock::{Rate, monotonic_now};
use crate::error::Problem;
use crate::frame::{Frame, Layout};
use crate::mjpeg::Mjpeg;
use crate::options::{Encoding, Options};
use crate::resize::Target;
use crate::source::Step;

/// One being read, one waiting, one being filled, and one for the driver to turn to next.
const BUFFERS: u32 = 4;
/// How many modes a driver may refuse, or answer with something useless.
const ATTEMPTS: usize = 8;
/// After a driver has announced a buffer that it does not have.
const FALSE_ALARM_PAUSE: Duration = Duration::from_millis(2);

enum Pixels {
    Raw { layout: Layout, planes: usize },
    Mjpeg(Box<Mjpeg>),
}

pub(super) struct Session {
    driver: Box<dyn Driver>,
    pixels: Pixels,
    buffers: u32,
    /// The buffer of the frame last found.
    held: Option<Filled>,
    last_sequence: Option<u32>,
    pub target: Target,
    pub rate: Option<Rate>,
    /// The mode, region and crop, and how the mode differs from the user's, for the log.
    pub description: String,
    pub shortfall: Option<String>,
    /// Of the frame last found.
    pub captured: Duration,
    /// Frames that the driver lost or that were passed over, until the caller takes the count.
    pub dropped: u64,
}

impl Session {
    pub fn start(mut driver: Box<dyn Driver>, options: &Options, target: Target) -> Result<Self, Problem> {
        let (request, mode, pixels) = negotiate(&mut *driver, options, target)?;
        if let Some(rate) = request.rate {
            // Many drivers have only one rate, and refuse.
            _ = driver.set_rate(rate);
        }
        let rate = driver.rate().or(options.fps);
        let buffers = driver.start(BUFFERS).map_err(failure)?;

        let encoding = encoding_of(mode.code).expect("the mode has been read");
        let pace = rate.map_or("an unknown rate".into(), |rate| format!("{rate} frames a second"));
        let given = format!("{} {encoding} at {pace}", mode.size);
        let colour = match &pixels {
            Pixels::Raw { layout, .. } => format!(", {}", layout.colour()),
            Pixels::Mjpeg(_) => String::new(),
        };
        let description = format!("{given}{colour}; {}", target.describe(mode.size, options.window(mode.size)?));
        let as_asked = options.size.is_none_or(|size| size == mode.size)
            && options.format.is_none_or(|format| format == encoding)
            && options.fps.zip(rate).is_none_or(|(a, b)| (a.per_second() / b.per_second() - 1.0).abs() < 0.01);
        let shortfall = (!as_asked).then_some(given);
        let (held, last_sequence, captured) = (None, None, Duration::ZERO);
        Ok(Self {
            driver,
            pixels,
            buffers,
            held,
            last_sequence,
            target,
            rate,
            description,
            shortfall,
            captured,
            dropped: 0,
        })
    }

    /// Waits for the newest frame. After an error the session is over.
    pub fn advance(&mut self, deadline: Duration) -> Result<Step, Problem> {
        if let Some(buffer) = self.held.take() {
            self.driver.give_back(buffer).map_err(failure)?;
        }
        while self.driver.wait(deadline).map_err(failure)? {
            match self.drain().map_err(failure)? {
                Step::TimedOut if monotonic_now() >= deadline => break,
                Step::TimedOut => thread::sleep(FALSE_ALARM_PAUSE),
                step => return Ok(step),
            }
        }
        Ok(Step::TimedOut)
    }

    /// The frame that [`advance`](Self::advance) found.
    pub fn frame(&self) -> Result<Frame<'_>, Problem> {
        match &self.pixels {
            Pixels::Raw { layout, planes } => {
                Frame::from_planes(*layout, &self.driver.planes(self.held.as_ref().expect("a frame"))[..*planes])
            }
            Pixels::Mjpeg(mjpeg) => mjpeg.frame(),
        }
    }

    /// Takes every filled buffer, and holds the newest that is sound and fresh.
    fn drain(&mut self) -> io::Result<Step> {
        let (mut taken, mut flaw) = (0, None);
        while taken < self.buffers
            && let Some(buffer) = self.driver.take_filled()?
        {
            taken += 1;
            // Some drivers do not number their frames.
            let last = self.last_sequence.replace(buffer.sequence).unwrap_or(u32::MAX);
            self.dropped += u64::from(buffer.sequence.saturating_sub(last).max(1));
            let spare = match self.check(&buffer) {
                Ok(()) => self.held.replace(buffer),
                Err(problem) => {
                    flaw = Some(problem);
                    Some(buffer)
                }
            };
            spare.map_or(Ok(()), |buffer| self.driver.give_back(buffer))?;
        }
        // A driver that ran out of buffers stopped capturing, so its last frame may be of any age.
        if let Some(stale) = self.held.take_if(|_| taken >= BUFFERS - 1) {
            self.driver.give_back(stale)?;
        }
        let step = match (&self.held, flaw) {
            (Some(buffer), _) => {
                let now = monotonic_now();
                self.captured = buffer.stamp.map_or(now, |stamp| stamp.min(now));
                match &mut self.pixels {
                    Pixels::Raw { .. } => Step::Frame,
                    Pixels::Mjpeg(mjpeg) => {
                        mjpeg.decode_buffer(self.driver.planes(buffer)[0]).map_or_else(Step::Spoilt, |()| Step::Frame)
                    }
                }
            }
            (None, Some(flaw)) => Step::Spoilt(flaw),
            (None, None) => return Ok(Step::TimedOut),
        };
        // The caller hears of this one.
        self.dropped -= 1;
        Ok(step)
    }

    fn check(&self, buffer: &Filled) -> Result<(), Problem> {
        let bytes = self.driver.planes(buffer);
        match self.pixels {
            _ if buffer.flagged_as_error => Err(Problem::Spoilt("the driver flagged it as an error".into())),
            _ if bytes[0].is_empty() => Err(Problem::Spoilt("its buffer is empty".into())),
            Pixels::Raw { layout, planes } => Frame::from_planes(layout, &bytes[..planes]).map(drop),
            Pixels::Mjpeg(_) => Ok(()),
        }
    }
}

/// Whatever the driver answers with is the mode.
fn negotiate(driver: &mut dyn Driver, options: &Options, target: Target) -> Result<(Request, Mode, Pixels), Problem> {
    let mut current = driver.mode().map_err(failure)?;
    let mut first_problem = None;
    for request in choice::requests(driver, &current, options, target)?.into_iter().take(ATTEMPTS) {
        // Asking for the current mode again would lose any stride and colour that came with it.
        if (request.code, request.size) != (current.code, current.size) {
            match driver.set_mode(request.code, request.size) {
                Ok(answer) => current = answer,
                Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::INVAL | Errno::NOTTY)) => {}
                Err(error) => return Err(failure(error)),
            }
        }
        match read(&current, options, target) {
            Ok(pixels) => return Ok((request, current, pixels)),
            Err(problem) => first_problem = first_problem.or(Some(problem)),
        }
    }
    Err(first_problem.expect("there is at least one request"))
}

fn read(mode: &Mode, options: &Options, target: Target) -> Result<Pixels, Problem> {
    if let Some(asked) = options.size.filter(|&size| size != mode.size && options.has_region_in_pixels()) {
        return Err(Problem::RegionOfOtherSize { asked, given: mode.size });
    }
    Ok(match encoding_of(mode.code).ok_or_else(|| Problem::NoUsableFormat(name_of(mode.code)))? {
        Encoding::Raw(format) => {
            Pixels::Raw { layout: options.apply(mode::layout(mode, format)?)?, planes: mode.planes.len() }
        }
        Encoding::Mjpeg => {
            options.window(mode.size.checked()?)?;
            Pixels::Mjpeg(Box::new(Mjpeg::new(Options { size: Some(mode.size), ..*options }, target)))
        }
    })
}

fn failure(error: io::Error) -> Problem {
    match Errno::from_io_error(&error) {
        Some(Errno::NODEV | Errno::NXIO) => Problem::Unplugged,
        Some(Errno::BUSY) => Problem::Io(error),
        Some(Errno::NOSPC) => Problem::NoBandwidth,
        _ => Problem::CaptureFailed(error),
    }
}
