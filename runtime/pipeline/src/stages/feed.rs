//! What the pipeline reads frames from.

use std::path::Path;
use std::time::Duration;
use std::vec;

use forewarn_board::{Error, Frame, Next, Options, PictureFile, Source, Target};

use crate::Bundle;

pub struct Camera {
    pub name: String,
    pub feed: Box<dyn Feed>,
    /// A live feed's newest frame wins and its verdicts have a deadline. A replay loses nothing and may take its time.
    pub live: bool,
}

impl Camera {
    /// Fails at once if the source cannot be opened.
    pub fn open(name: String, path: &Path, options: &Options, bundle: &Bundle) -> Result<Self, Error> {
        Ok(Self::new(name, Source::open(path, options, bundle.target())?))
    }

    /// A camera or a live FIFO that cannot be opened yet is waited for.
    pub fn open_or_wait(name: String, path: &Path, options: &Options, bundle: &Bundle) -> Result<Self, Error> {
        Ok(Self::new(name, Source::open_or_wait(path, options, bundle.target())?))
    }

    pub fn new(name: String, source: Source) -> Self {
        Self { name, live: source.is_live(), feed: Box::new(source) }
    }
}

impl Bundle {
    /// What a source's frames must serve.
    pub fn target(&self) -> Target {
        Target { size: self.preprocessing().size(), fit: self.preprocessing().fit }
    }
}

/// A [`Source`], or frames from elsewhere under the same contract.
pub trait Feed: Send {
    fn next(&mut self, timeout: Duration) -> Result<Next<'_>, Error>;

    /// The time between frames, once it is known.
    fn period(&self) -> Option<Duration> {
        None
    }

    /// The device or file, for messages.
    fn path(&self) -> Option<String> {
        None
    }

    /// From now on its frames are for this input.
    fn retarget(&mut self, _: Target) {}

    /// What a flight recording knows of the frame that it gave last.
    fn recorded(&self) -> Option<Recorded<'_>> {
        None
    }
}

pub struct Recorded<'a> {
    /// RGB, as the networks got it: a bundle of the same size must not crop it again.
    pub frame: Frame<'a>,
    /// Resizing has rounded away the noise that would tell.
    pub frozen: bool,
}

impl Feed for Source {
    fn next(&mut self, timeout: Duration) -> Result<Next<'_>, Error> {
        Source::next(self, timeout)
    }

    fn period(&self) -> Option<Duration> {
        Source::period(self)
    }

    fn path(&self) -> Option<String> {
        Some(self.name().display().to_string())
    }

    fn retarget(&mut self, target: Target) {
        Source::retarget(self, target);
    }
}

impl Feed for vec::IntoIter<PictureFile> {
    fn next(&mut self, _: Duration) -> Result<Next<'_>, Error> {
        Ok(Iterator::next(self).map_or(Next::Ended, Next::Picture))
    }
}
