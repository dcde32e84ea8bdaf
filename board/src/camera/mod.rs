//! A V4L2 camera, which gives its newest sound frame and outlasts its device.

mod choice;
mod driver;
mod finder;
mod mode;
mod pace;
mod patience;
mod session;
mod survey;
#[cfg(test)]
mod tests;
mod v4l2;

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;
use std::{mem, thread};

pub use driver::{Choices, Identity};
use finder::{Finder, Open};
use pace::Pace;
use patience::Patience;
use session::Session;
pub use survey::{Abilities, Node, Offer, list_cameras};

use crate::clock::{RETRY, Rate, monotonic_now};
use crate::error::Problem;
use crate::options::Options;
use crate::resize::Target;
use crate::source::{Absent, Capture, Step};

/// However slow a camera is, it gets so many periods before it is started afresh.
const PATIENT_PERIODS: u64 = 5;

pub(crate) struct Camera {
    starter: Starter,
    state: State,
    rate: Option<Rate>,
    pace: Pace,
    description: String,
    first_captured: Option<Duration>,
    patience: Patience,
    dropped: u64,
}

enum State {
    Capturing(Box<Session>),
    /// Opening and closing a USB camera can take seconds, so a thread does both, and reports each attempt.
    Reopening(Receiver<Result<Box<Session>, Problem>>),
}

#[derive(Clone)]
struct Starter {
    finder: Arc<Finder>,
    options: Options,
    target: Target,
}

impl Camera {
    pub fn open(path: &Path, options: &Options, target: Target, absent: Absent) -> Result<Self, Problem> {
        Self::open_with(Box::new(v4l2::open), path, options, target, absent)
    }

    pub fn check(options: &Options) -> Result<(), Problem> {
        if options.has_region_in_pixels() && options.size.is_none() { Err(Problem::RegionNeedsSize) } else { Ok(()) }
    }

    fn open_with(open: Open, path: &Path, options: &Options, target: Target, absent: Absent) -> Result<Self, Problem> {
        Self::check(options)?;
        let starter = Starter { finder: Arc::new(Finder::new(path, open)), options: *options, target };
        let mut camera = Self {
            starter,
            state: State::Reopening(sync_channel(0).1),
            rate: None,
            pace: Pace::default(),
            description: String::new(),
            first_captured: None,
            patience: Patience::new(),
            dropped: 0,
        };
        match absent {
            Absent::Fails => camera.take_up(camera.starter.start()?),
            Absent::IsAwaited => camera.reopen()?,
        }
        Ok(camera)
    }

    pub fn rate(&self) -> Option<Rate> {
        self.rate
    }

    pub fn retarget(&mut self, target: Target) {
        self.starter.target = target;
    }

    pub fn advance(&mut self, deadline: Duration) -> Result<Step, Problem> {
        let session = loop {
            match &mut self.state {
                State::Capturing(session) if session.target != self.starter.target => self.reopen()?,
                State::Capturing(session) => break session,
                State::Reopening(attempts) => match attempts.recv_timeout(deadline.saturating_sub(monotonic_now())) {
                    Ok(Ok(session)) => self.take_up(session),
                    Ok(Err(Problem::Io(error))) if error.kind() == ErrorKind::NotFound && self.has_worked() => {
                        return Ok(Step::Lost(Problem::Unplugged));
                    }
                    Ok(Err(problem)) => return Ok(Step::Lost(problem)),
                    Err(RecvTimeoutError::Timeout) => return Ok(Step::TimedOut),
                    Err(RecvTimeoutError::Disconnected) => panic!("the thread that opens the camera has crashed"),
                },
            }
        };
        let least_wait = self.rate.map_or(Duration::ZERO, |rate| rate.time_of(PATIENT_PERIODS));
        let step = session.advance(deadline).unwrap_or_else(Step::Lost);
        let (now, lost) = (monotonic_now(), mem::take(&mut session.dropped));
        self.dropped += lost;
        match step {
            Step::Frame => self.patience.frame(now),
            Step::Lost(_) => self.reopen()?,
            _ if self.patience.runs_out(now, least_wait) => self.reopen()?,
            _ => {}
        }
        Ok(step)
    }

    /// The frame that [`advance`](Self::advance) found.
    pub fn capture(&mut self) -> Result<Capture<'_>, Problem> {
        let State::Capturing(session) = &self.state else { unreachable!("a frame has been found") };
        let captured = session.captured;
        self.rate = self.rate.or_else(|| self.pace.observe(captured));
        let time = captured.saturating_sub(*self.first_captured.get_or_insert(captured));
        Ok(Capture { frame: session.frame()?, captured, time, dropped: mem::take(&mut self.dropped) })
    }

    fn has_worked(&self) -> bool {
        !self.description.is_empty()
    }

    fn take_up(&mut self, session: Box<Session>) {
        if session.description != self.description {
            let path = self.starter.finder.path.display();
            log::info!("{path}: {}", session.description);
            if let Some(given) = &session.shortfall {
                log::warn!("{path}: gives {given}, which is not what was asked; `forewarn cameras` lists its modes");
            }
            self.description.clone_from(&session.description);
        }
        (self.rate, self.pace) = (session.rate, Pace::default());
        self.patience.start(monotonic_now());
        self.state = State::Capturing(session);
    }

    fn reopen(&mut self) -> Result<(), Problem> {
        let (report, attempts) = sync_channel(0);
        let (old, starter) = (mem::replace(&mut self.state, State::Reopening(attempts)), self.starter.clone());
        let keep_trying = move || {
            if let State::Capturing(session) = old {
                drop(session);
                thread::sleep(RETRY);
            }
            loop {
                let attempt = starter.start();
                let succeeded = attempt.is_ok();
                if report.send(attempt).is_err() || succeeded {
                    return;
                }
                thread::sleep(RETRY);
            }
        };
        thread::Builder::new().name("reopen".into()).spawn(keep_trying)?;
        Ok(())
    }
}

impl Starter {
    fn start(&self) -> Result<Box<Session>, Problem> {
        Session::start(self.finder.find()?, &self.options, self.target).map(Box::new)
    }
}
