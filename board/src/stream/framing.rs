//! The three ways in which a stream's bytes fall into frames.

use std::ops::Range;
use std::time::Duration;

use super::buffer::Buffer;
use super::y4m;
use crate::error::Problem;
use crate::frame::Layout;
use crate::mjpeg::Mjpeg;
use crate::options::{Encoding, Options};
use crate::resize::Target;

/// What the unused bytes start with.
pub(super) enum Cut {
    /// Nothing, until there are so many.
    More(usize),
    Header,
    Frame {
        bytes: Range<usize>,
        time: Option<Duration>,
    },
    Spoilt(Problem),
}

pub(super) enum Framing {
    Y4m(y4m::Reader),
    Raw(Layout),
    Mjpeg(Mjpeg),
}

impl Framing {
    pub fn new(options: &Options, target: Target, live: bool) -> Result<Self, Problem> {
        match (options.format, options.size) {
            (None, None) => Ok(Self::Y4m(y4m::Reader::new(*options, live))),
            (Some(Encoding::Mjpeg), _) => Ok(Self::Mjpeg(Mjpeg::new(*options, target))),
            (Some(Encoding::Raw(format)), Some(size)) => Ok(Self::Raw(options.apply(Layout::new(format, size)?)?)),
            _ => Err(Problem::HalfRaw),
        }
    }

    /// `None` for Motion JPEG, and until a header has come.
    pub fn layout(&self) -> Option<Layout> {
        match self {
            Self::Y4m(reader) => Some(reader.header?.0),
            Self::Raw(layout) => Some(*layout),
            Self::Mjpeg(_) => None,
        }
    }

    /// A frame's bytes stay in the buffer, except a JPEG's, which go to its decoder.
    pub fn cut(&mut self, buffer: &mut Buffer) -> Result<Cut, Problem> {
        let mut unused = buffer.unused();
        Ok(match self {
            Self::Y4m(reader) => reader.cut(buffer)?,
            Self::Raw(layout) if unused.len() < layout.bytes() => Cut::More(layout.bytes()),
            Self::Raw(layout) => Cut::Frame { bytes: 0..layout.bytes(), time: None },
            Self::Mjpeg(mjpeg) => {
                let outcome = mjpeg.splitter.feed(&mut unused);
                buffer.consume(buffer.unused().len() - unused.len());
                match outcome {
                    None => Cut::More(1),
                    Some(Ok(())) => Cut::Frame { bytes: 0..0, time: None },
                    Some(Err(problem)) => Cut::Spoilt(problem),
                }
            }
        })
    }

    /// How many bytes of an unfinished frame have come.
    pub fn begun(&self, buffer: &Buffer) -> usize {
        match self {
            Self::Mjpeg(mjpeg) if mjpeg.splitter.is_in_frame() => mjpeg.splitter.frame().len(),
            _ => buffer.unused().len(),
        }
    }

    /// Forgets any unfinished frame.
    pub fn start_again(&mut self, buffer: &mut Buffer) {
        buffer.clear();
        match self {
            Self::Y4m(reader) => reader.start_again(),
            Self::Raw(_) => {}
            Self::Mjpeg(mjpeg) => mjpeg.splitter.reset(),
        }
    }
}

pub(super) fn torn() -> Problem {
    Problem::Spoilt("its producer stopped in the middle of it".into())
}
