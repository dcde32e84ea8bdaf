//! One interface over cameras, streams and pictures.

use std::fs::{self, FileType};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, thread, vec};

use crate::camera::Camera;
use crate::clock::{RETRY, Rate, monotonic_now};
use crate::error::{Error, Problem};
use crate::frame::{Frame, Layout};
use crate::options::Options;
use crate::picture::{PictureFile, is_named_as_picture, list_pictures};
use crate::resize::Target;
use crate::stream::{Pipe, Stream, not_a_fifo};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A V4L2 device. It does not wait for its reader.
    Camera,
    /// YUV4MPEG2, raw frames or Motion JPEG, from a file or a pipe.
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
    /// On the clock of [`monotonic_now`]: a camera's own stamp, or when a stream's frame was read.
    pub captured: Duration,
    /// Since the source's first frame: by a camera's stamps, or by a stream's rate.
    pub time: Duration,
    /// How many frames a live source lost or passed over since the one before, besides those reported as spoilt.
    pub dropped: u64,
}

/// [`Next`], before it borrows a frame or names the source.
pub(crate) enum Step {
    Frame,
    TimedOut,
    Spoilt(Problem),
    Lost(Problem),
    Ended,
}

/// What becomes of a live source that cannot be opened at start.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Absent {
    Fails,
    IsAwaited,
}

pub struct Source {
    name: PathBuf,
    input: Input,
    options: Options,
    target: Target,
    /// The cause of the loss that was last reported, until the source is back.
    lost_to: Option<String>,
}

pub(crate) enum Input {
    Camera(Box<Camera>),
    Stream(Box<Stream>),
    Pictures(vec::IntoIter<PictureFile>),
    /// A camera or a FIFO, once it appears.
    Awaited,
}

impl Source {
    /// Opens a V4L2 device, a picture, a folder of pictures, a file or FIFO of video, or `-` for standard input.
    ///
    /// It never waits for a pipe's writer.
    pub fn open(path: &Path, options: &Options, target: Target) -> Result<Self, Error> {
        Self::open_as(path, options, target, Absent::Fails)
    }

    /// As [`open`](Self::open), for a service: a camera or a live FIFO that cannot be opened yet is [`Next::Lost`].
    pub fn open_or_wait(path: &Path, options: &Options, target: Target) -> Result<Self, Error> {
        Self::open_as(path, options, target, Absent::IsAwaited)
    }

    /// Refuses options that cannot suit this source, without opening it.
    pub fn check(path: &Path, options: &Options, target: Target) -> Result<(), Error> {
        let kind = fs::metadata(path).map(|found| found.file_type());
        let checked = match kind {
            Ok(kind) if kind.is_dir() || kind.is_file() && is_named_as_picture(path) => return Ok(()),
            Ok(kind) if kind.is_char_device() => Camera::check(options),
            Err(_) if leads_to_dev(path) => Camera::check(options),
            _ => Stream::check(options, target),
        };
        let region = || options.size.map_or(Ok(()), |size| options.window(size).map(drop));
        checked.and_then(|()| region()).map_err(|problem| problem.at(path))
    }

    /// Why [`open_or_wait`](Self::open_or_wait) would wait for this source, as far as that shows without opening it.
    pub fn absence(path: &Path, options: &Options) -> Option<Error> {
        let problem = file_type(path, options, Absent::IsAwaited).err().filter(|_| can_be_awaited(path, options))?;
        Some(Problem::Io(problem).at(path))
    }

    fn open_as(path: &Path, options: &Options, target: Target, absent: Absent) -> Result<Self, Error> {
        let name = if path == "-" { Path::new("standard input") } else { path };
        let input = if path == "-" {
            let stream = |pipe| Input::stream(name, pipe, options, target);
            Pipe::standard_input().map_err(Problem::Io).and_then(stream)
        } else if path.is_dir() {
            Input::pictures(list_pictures(path)?, options)
        } else {
            match Input::file(path, options, target, absent) {
                Err(Problem::Io(_)) if absent == Absent::IsAwaited && can_be_awaited(path, options) => {
                    Self::check(path, options, target)?;
                    Ok(Input::Awaited)
                }
                input => input,
            }
        };
        Ok(Self::new(name, input.map_err(|problem| problem.at(name))?, options, target))
    }

    pub(crate) fn new(name: &Path, input: Input, options: &Options, target: Target) -> Self {
        Self { name: name.to_owned(), input, options: *options, target, lost_to: None }
    }

    /// The path that was opened, or "standard input".
    pub fn name(&self) -> &Path {
        &self.name
    }

    /// A source that has yet to appear counts as a camera.
    pub fn kind(&self) -> Kind {
        match self.input {
            Input::Camera(_) | Input::Awaited => Kind::Camera,
            Input::Stream(_) => Kind::Stream,
            Input::Pictures(_) => Kind::Pictures,
        }
    }

    /// Whether it is a camera, or a stream that was declared live.
    pub fn is_live(&self) -> bool {
        self.kind() == Kind::Camera || self.kind() == Kind::Stream && self.options.live
    }

    /// That of an uncompressed stream, once its header has come.
    pub fn layout(&self) -> Option<Layout> {
        if let Input::Stream(stream) = &self.input { stream.layout() } else { None }
    }

    /// `None` for pictures, and until a header has come or a camera's has been stated or measured.
    pub fn rate(&self) -> Option<Rate> {
        match &self.input {
            Input::Camera(camera) => camera.rate(),
            Input::Stream(stream) => stream.rate(),
            Input::Pictures(_) | Input::Awaited => None,
        }
    }

    /// The time between frames, where the [rate](Self::rate) is known.
    pub fn period(&self) -> Option<Duration> {
        self.rate().map(|rate| rate.time_of(1))
    }

    /// Waits up to `timeout` for a pipe's header, and says whether [`rate`](Self::rate) is now as known as it will be.
    pub fn wait_for_header(&mut self, timeout: Duration) -> Result<bool, Error> {
        let Input::Stream(stream) = &mut self.input else { return Ok(true) };
        stream.read_header(monotonic_now().saturating_add(timeout)).map_err(|problem| problem.at(&self.name))
    }

    /// From now on its frames are for this input. If that is a change, a camera starts afresh, in the mode that serves it.
    pub fn retarget(&mut self, target: Target) {
        match &mut self.input {
            _ if target == self.target => {}
            Input::Camera(camera) => camera.retarget(target),
            Input::Stream(stream) => stream.retarget(target),
            Input::Pictures(_) | Input::Awaited => {}
        }
        self.target = target;
    }

    /// Waits up to `timeout` for the next frame; from a camera, the newest. After an error the source is finished.
    pub fn next(&mut self, timeout: Duration) -> Result<Next<'_>, Error> {
        if let Input::Pictures(files) = &mut self.input {
            return Ok(files.next().map_or(Next::Ended, Next::Picture));
        }
        let step = self.news_before(monotonic_now().saturating_add(timeout));
        let named = |problem: Problem| problem.at(&self.name);
        Ok(match (step.map_err(named)?, &mut self.input) {
            (Step::Frame, Input::Camera(camera)) => Next::Frame(camera.capture().map_err(named)?),
            (Step::Frame, Input::Stream(stream)) => Next::Frame(stream.capture().map_err(named)?),
            (Step::Frame | Step::TimedOut, _) => Next::TimedOut,
            (Step::Spoilt(problem), _) => Next::Spoilt(named(problem)),
            (Step::Lost(problem), _) => Next::Lost(named(problem)),
            (Step::Ended, _) => Next::Ended,
        })
    }

    fn news_before(&mut self, deadline: Duration) -> Result<Step, Problem> {
        loop {
            let step = match &mut self.input {
                Input::Camera(camera) => camera.advance(deadline)?,
                Input::Stream(stream) => stream.advance(deadline)?,
                Input::Pictures(_) => Step::Ended,
                Input::Awaited => self.look_again(deadline)?,
            };
            match &step {
                Step::Lost(cause) if self.lost_to.replace(cause.to_string()) != self.lost_to => return Ok(step),
                Step::Lost(_) | Step::TimedOut if monotonic_now() >= deadline => return Ok(Step::TimedOut),
                Step::Lost(_) | Step::TimedOut => {}
                _ => {
                    self.lost_to = None;
                    return Ok(step);
                }
            }
        }
    }

    fn look_again(&mut self, deadline: Duration) -> Result<Step, Problem> {
        if self.lost_to.is_some() {
            thread::sleep(RETRY.min(deadline.saturating_sub(monotonic_now())));
        }
        match Input::file(&self.name, &self.options, self.target, Absent::IsAwaited) {
            Err(cause @ Problem::Io(_)) => return Ok(Step::Lost(cause)),
            input => self.input = input?,
        }
        Ok(Step::TimedOut)
    }
}

fn can_be_awaited(path: &Path, options: &Options) -> bool {
    path != "-" && (options.live || leads_to_dev(path))
}

fn leads_to_dev(path: &Path) -> bool {
    let is_device = |path: &Path| path.starts_with("/dev") && !path.starts_with("/dev/shm");
    is_device(path) || fs::read_link(path).is_ok_and(|target| is_device(&target))
}

/// A producer that starts before its FIFO is made leaves a file, whose old frames a service would take for new ones.
fn file_type(path: &Path, options: &Options, absent: Absent) -> io::Result<FileType> {
    let kind = fs::metadata(path)?.file_type();
    if kind.is_file() && options.live && absent == Absent::IsAwaited { Err(not_a_fifo()) } else { Ok(kind) }
}

impl Input {
    fn file(path: &Path, options: &Options, target: Target, absent: Absent) -> Result<Self, Problem> {
        let kind = file_type(path, options, absent)?;
        if kind.is_char_device() {
            Camera::open(path, options, target, absent).map(Box::new).map(Self::Camera)
        } else if kind.is_file() && options.format.is_none() && is_named_as_picture(path) {
            Self::pictures(vec![PictureFile::new(path.to_owned())], options)
        } else {
            Self::stream(path, Pipe::open(path)?, options, target)
        }
    }

    fn stream(name: &Path, pipe: Pipe, options: &Options, target: Target) -> Result<Self, Problem> {
        Ok(Self::Stream(Box::new(Stream::new(name, pipe, options, target)?)))
    }

    fn pictures(files: Vec<PictureFile>, options: &Options) -> Result<Self, Problem> {
        let files: Vec<_> = files.into_iter().map(|file| file.with_region(options.region)).collect();
        if files.is_empty() { Err(Problem::EmptyFolder) } else { Ok(Self::Pictures(files.into_iter())) }
    }
}
