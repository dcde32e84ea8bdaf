//! What can go wrong with a source, in one line for its user.

use std::io;
use std::path::{Path, PathBuf};

use crate::frame::Size;
use crate::options::Encoding;
use crate::picture::EXTENSIONS;
use crate::region::Region;

/// A problem, and the file or device that has it.
#[derive(Debug, thiserror::Error)]
#[error("{}", one_line(&format!("{}: {problem}", path.display())))]
pub struct Error {
    pub path: PathBuf,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    #[error("{0}{advice}", advice = advice(.0))]
    Io(io::Error),
    #[error("no pictures in this folder; it needs files ending in .{}", EXTENSIONS.join(", ."))]
    EmptyFolder,
    #[error("not a readable picture ({0}); replace or remove it")]
    BadPicture(String),
    #[error("frames of {0} are not supported; use 1 to {side} pixels a side and at most {pixels} in all",
        side = Size::MAX_SIDE, pixels = Size::MAX_PIXELS)]
    BadSize(Size),
    #[error("a frame of this format and size takes {needed} bytes, and the buffer has {found}")]
    ShortBuffer { needed: usize, found: usize },
    #[error("a row of this format and width takes {needed} bytes, and the stride is {stride}")]
    ShortStride { needed: usize, stride: usize },
    #[error("the region {0} does not lie within a frame of {1}; change the region or the size")]
    RegionOutside(Region, Size),
    #[error("headerless frames need both a size and a format; YUV4MPEG2 needs neither")]
    HalfRaw,
    #[error("the stream is empty; check the program that writes it")]
    EmptyStream,
    #[error(
        "neither a picture nor a YUV4MPEG2 stream; give raw frames a size and a format, \
         or convert video with `ffmpeg -i VIDEO -pix_fmt yuv420p -f yuv4mpegpipe -`"
    )]
    UnknownContent,
    #[error("`{0}` in the YUV4MPEG2 header is not supported; write 8-bit video, as `ffmpeg -pix_fmt yuv420p` does")]
    BadHeader(String),
    #[error("frame {0} does not start with FRAME; the stream is damaged, or its header gives the wrong size")]
    LostSync(u64),
    #[error("the stream ends in the middle of frame {0}; it was cut short, or its size or format is wrong")]
    Cut(u64),
    #[error("there is no JPEG in this stream; check its format")]
    NoJpeg,
    #[error("a frame was unusable: {0}")]
    Spoilt(String),
    #[error("the producer paused in mid-frame, and has not yet paused between two frames to show where they start")]
    Unaligned,
    #[error("the program that wrote to it has gone; start it again")]
    WriterLeft,
    #[error("not a video capture device: {0}; `forewarn cameras` lists those that are")]
    NotACamera(&'static str),
    #[error("the camera gives no supported format, only {0}; pipe it in through ffmpeg")]
    NoUsableFormat(String),
    #[error("the camera does not give {0}, only {1}; change the format")]
    FormatNotOffered(Encoding, String),
    #[error("a camera's region in pixels needs a size to go with it; give one, or give the region in percent")]
    RegionNeedsSize,
    #[error("the region is meant for {asked}, and the camera gives {given}; `forewarn cameras` lists its sizes")]
    RegionOfOtherSize { asked: Size, given: Size },
    #[error("this is now another camera, {0}; put the first back in its port, or restart forewarn to accept this one")]
    AnotherCamera(String),
    #[error("the bus has no bandwidth left for this camera; use a smaller size, a lower rate, mjpeg or another port")]
    NoBandwidth,
    #[error("the camera has gone; check its cable and power")]
    Unplugged,
    #[error("capture failed: {0}; the kernel's log may say why")]
    CaptureFailed(io::Error),
}

impl Problem {
    pub(crate) fn at(self, path: &Path) -> Error {
        Error { path: path.to_owned(), problem: self }
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

fn advice(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::NotFound => "; check the path",
        io::ErrorKind::PermissionDenied => "; this user needs access (for a camera, membership of the group `video`)",
        io::ErrorKind::ResourceBusy => "; stop the program that is using it",
        _ => "",
    }
}

/// File names and headers may hold anything, and must not steer a terminal.
fn one_line(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().collect() } else { String::from(c) }).collect()
}
