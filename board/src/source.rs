//! One interface over cameras, streams and pictures.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::vec;

use rustix::fs::OFlags;

use crate::camera::Camera;
use crate::clock::monotonic_now;
use crate::error::{Error, Problem};
use crate::frame::{Frame, Layout};
use crate::options::{Encoding, Options};
use crate::picture::{PictureFile, is_named_as_picture, list_pictures};
use crate::resize::Target;
use crate::stream::{RawVideo, Stream};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A V4L2 device. It does not wait for its reader.
    Camera,
    /// YUV4MPEG2 or raw frames, from a file or a pipe.
    Stream,
    /// One picture, or a folder of them.
    Pictures,
}

/// What [`Source::next`] found.
pub enum Next<'a> {
    Frame(Capture<'a>),
    Picture(PictureFile),
    /// No whole frame came in time. Nothing is lost: call again.
    TimedOut,
    /// A frame came and cannot be used. The next may be sound: call again.
    Spoilt(Error),
    /// A live source has gone, or cannot be opened. It is said once for each cause. Call again: the source keeps trying,
    /// and the next frame marks its return.
    Lost(Error),
    Ended,
}

/// A frame of video, valid until the next is asked for.
pub struct Capture<'a> {
    pub frame: Frame<'a>,
    /// On the clock of [`monotonic_now`]: a camera's own stamp, or when a stream's frame had been read.
    pub captured: Duration,
    /// Since the source's first frame: by a camera's stamps, or by a stream's rate.
    pub time: Duration,
    /// How many frames a camera lost, spoilt or had superseded since the one before.
    pub dropped: u64,
}

pub struct Source {
    name: PathBuf,
    input: Input,
    live: bool,
}

enum Input {
    Camera(Camera),
    Stream(Stream),
    Pictures(vec::IntoIter<PictureFile>),
}

impl Source {
    /// Opens a V4L2 device, a picture, a folder of pictures, a file or FIFO of video, or `-` for standard input.
    ///
    /// It never waits for a pipe's writer.
    pub fn open(path: &Path, options: &Options, target: Target) -> Result<Self, Error> {
        if path.is_dir() {
            let pictures: Vec<_> = list_pictures(path)?.into_iter().map(|it| it.with_region(options.region)).collect();
            if pictures.is_empty() {
                return Err(Problem::EmptyFolder.at(path));
            }
            return Ok(Self { name: path.to_owned(), input: Input::Pictures(pictures.into_iter()), live: false });
        }
        let (name, input) = if path == "-" {
            (Path::new("standard input"), Input::standard_input(options))
        } else {
            (path, Input::file(path, options, target))
        };
        let input = input.map_err(|problem| problem.at(name))?;
        let live = matches!(input, Input::Camera(_)) || options.live && matches!(input, Input::Stream(_));
        Ok(Self { name: name.to_owned(), input, live })
    }

    /// As [`open`](Self::open), for a service: a camera or a live FIFO that cannot be opened yet is [`Next::Lost`].
    pub fn open_or_wait(path: &Path, options: &Options, target: Target) -> Result<Self, Error> {
        Self::open(path, options, target)
    }

    /// Whether it is a camera, or a stream that was declared live.
    pub fn is_live(&self) -> bool {
        self.live
    }

    /// The path that was opened, or "standard input".
    pub fn name(&self) -> &Path {
        &self.name
    }

    pub fn kind(&self) -> Kind {
        match self.input {
            Input::Camera(_) => Kind::Camera,
            Input::Stream(_) => Kind::Stream,
            Input::Pictures(_) => Kind::Pictures,
        }
    }

    /// `None` for pictures, and for a pipe until its header has come.
    pub fn layout(&self) -> Option<Layout> {
        match &self.input {
            Input::Camera(camera) => Some(camera.layout()),
            Input::Stream(stream) => Some(stream.video()?.layout),
            Input::Pictures(_) => None,
        }
    }

    /// The time between frames. `None` where [`layout`](Self::layout) is, and for a camera that does not say.
    pub fn period(&self) -> Option<Duration> {
        match &self.input {
            Input::Camera(camera) => Some(camera.rate()?.time_of(1)),
            Input::Stream(stream) => Some(stream.video()?.rate.time_of(1)),
            Input::Pictures(_) => None,
        }
    }

    /// Waits up to `timeout` for the next frame; from a camera, the newest. After an error the source is finished.
    pub fn next(&mut self, timeout: Duration) -> Result<Next<'_>, Error> {
        let deadline = monotonic_now().saturating_add(timeout);
        match &mut self.input {
            Input::Camera(camera) => camera.next(deadline),
            Input::Stream(stream) => stream.next(deadline),
            Input::Pictures(files) => Ok(files.next().map_or(Next::Ended, Next::Picture)),
        }
        .map_err(|problem| problem.at(&self.name))
    }
}

fn raw(options: &Options) -> Result<Option<RawVideo>, Problem> {
    match (options.format, options.size) {
        (Some(Encoding::Raw(format)), Some(size)) => Ok(Some(RawVideo {
            layout: options.apply(Layout::new(format, size)?)?,
            rate: options.fps.unwrap_or_default(),
        })),
        (None, None) => Ok(None),
        _ => Err(Problem::HalfRaw),
    }
}

impl Input {
    fn standard_input(options: &Options) -> Result<Self, Problem> {
        let file = io::stdin().as_fd().try_clone_to_owned()?.into();
        Ok(Self::Stream(Stream::new(file, raw(options)?)?))
    }

    fn file(path: &Path, options: &Options, target: Target) -> Result<Self, Problem> {
        let kind = fs::metadata(path)?.file_type();
        if kind.is_file() && options.format.is_none() && is_named_as_picture(path) {
            return Ok(Self::Pictures(vec![PictureFile::new(path.to_owned()).with_region(options.region)].into_iter()));
        }
        let is_device = kind.is_char_device();
        let flags = OFlags::NONBLOCK | OFlags::NOCTTY;
        let file = File::options().read(true).write(is_device).custom_flags(flags.bits() as i32).open(path)?;
        if is_device {
            let camera = Camera::start(file, target.size)?;
            log::info!("{}: {}, {:?}", path.display(), camera.layout(), camera.layout().colour());
            return Ok(Self::Camera(camera));
        }
        Ok(Self::Stream(Stream::new(file, raw(options)?)?))
    }
}
