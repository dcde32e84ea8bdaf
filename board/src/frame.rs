//! Pixel formats, and where a frame's channels lie in its bytes.

use std::str::FromStr;
use std::{array, fmt};

use crate::colour::{Colour, Range};
use crate::error::Problem;
use crate::region::{Region, Window};

/// In pixels. Written and parsed as `1280x720`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

impl Size {
    pub const MAX_SIDE: usize = 1 << 15;
    pub const MAX_PIXELS: usize = 1 << 27;

    pub fn pixels(self) -> usize {
        self.width * self.height
    }

    /// Refuses a size that is empty or past the limits.
    pub fn checked(self) -> Result<Self, Problem> {
        let sides = 1..=Self::MAX_SIDE;
        let fits = sides.contains(&self.width) && sides.contains(&self.height) && self.pixels() <= Self::MAX_PIXELS;
        if fits { Ok(self) } else { Err(Problem::BadSize(self)) }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size = text.split_once(['x', 'X', '×']).and_then(|(width, height)| {
            Some(Self { width: width.trim().parse().ok()?, height: height.trim().parse().ok()? })
        });
        size.ok_or("a size is WIDTHxHEIGHT, such as 1280x720")?.checked().map_err(|problem| problem.to_string())
    }
}

/// An arrangement of 8-bit samples. Written and parsed by its name in lower case; FFmpeg's names parse too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Yuyv,
    Uyvy,
    Yvyu,
    Vyuy,
    Nv12,
    Nv21,
    Nv16,
    Nv61,
    Yuv420,
    Yvu420,
    Yuv411,
    Yuv422,
    Yuv444,
    Yuva444,
    Rgb,
    Bgr,
    Rgba,
    Bgra,
    Grey,
    Gbr,
}

const MAX_PLANES: usize = 4;

/// One block of rows. A *cell* is the run of bytes that repeats along a row.
#[derive(Clone, Copy)]
pub(crate) struct Plane {
    pub cell_bytes: usize,
    /// The pixels that a cell covers, across and down.
    pub cell_width: usize,
    pub cell_height: usize,
}

/// Where one channel's samples lie in the rows of a plane: at `first`, and then every `step` bytes.
#[derive(Clone, Copy)]
pub(crate) struct Channel {
    pub plane: usize,
    pub first: usize,
    pub step: usize,
}

const fn plane(cell_bytes: usize, cell_width: usize, cell_height: usize) -> Plane {
    Plane { cell_bytes, cell_width, cell_height }
}

const fn channel(plane: usize, first: usize, step: usize) -> Channel {
    Channel { plane, first, step }
}

impl Format {
    /// Each format with its own name and FFmpeg's.
    const NAMES: [(Self, &str, &str); 20] = [
        (Self::Yuyv, "yuyv", "yuyv422"),
        (Self::Uyvy, "uyvy", "uyvy422"),
        (Self::Yvyu, "yvyu", "yvyu422"),
        (Self::Vyuy, "vyuy", "vyuy"),
        (Self::Nv12, "nv12", "nv12"),
        (Self::Nv21, "nv21", "nv21"),
        (Self::Nv16, "nv16", "nv16"),
        (Self::Nv61, "nv61", "nv61"),
        (Self::Yuv420, "yuv420", "yuv420p"),
        (Self::Yvu420, "yvu420", "yvu420"),
        (Self::Yuv411, "yuv411", "yuv411p"),
        (Self::Yuv422, "yuv422", "yuv422p"),
        (Self::Yuv444, "yuv444", "yuv444p"),
        (Self::Yuva444, "yuva444", "yuva444p"),
        (Self::Rgb, "rgb", "rgb24"),
        (Self::Bgr, "bgr", "bgr24"),
        (Self::Rgba, "rgba", "rgb0"),
        (Self::Bgra, "bgra", "bgr0"),
        (Self::Grey, "grey", "gray"),
        (Self::Gbr, "gbr", "gbrp"),
    ];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::NAMES.into_iter().map(|(format, ..)| format)
    }

    pub(crate) fn is_yuv(self) -> bool {
        !matches!(self, Self::Rgb | Self::Bgr | Self::Rgba | Self::Bgra | Self::Grey | Self::Gbr)
    }

    pub(crate) fn planes(self) -> &'static [Plane] {
        const FULL: Plane = plane(1, 1, 1);
        match self {
            Self::Yuyv | Self::Uyvy | Self::Yvyu | Self::Vyuy => const { &[plane(4, 2, 1)] },
            Self::Nv12 | Self::Nv21 => const { &[FULL, plane(2, 2, 2)] },
            Self::Nv16 | Self::Nv61 => const { &[FULL, plane(2, 2, 1)] },
            Self::Yuv420 | Self::Yvu420 => const { &[FULL, plane(1, 2, 2), plane(1, 2, 2)] },
            Self::Yuv411 => const { &[FULL, plane(1, 4, 1), plane(1, 4, 1)] },
            Self::Yuv422 => const { &[FULL, plane(1, 2, 1), plane(1, 2, 1)] },
            Self::Yuv444 | Self::Gbr => &[FULL; 3],
            Self::Yuva444 => &[FULL; 4],
            Self::Rgb | Self::Bgr => const { &[plane(3, 1, 1)] },
            Self::Rgba | Self::Bgra => const { &[plane(4, 1, 1)] },
            Self::Grey => &[FULL],
        }
    }

    /// Y, U and V, or red, green and blue.
    pub(crate) fn channels(self) -> [Channel; 3] {
        let luma = channel(0, 0, 1);
        let packed = |y, u, v| [channel(0, y, 2), channel(0, u, 4), channel(0, v, 4)];
        let interleaved = |order: [usize; 3]| order.map(|first| channel(0, first, self.planes()[0].cell_bytes));
        match self {
            Self::Yuyv => packed(0, 1, 3),
            Self::Uyvy => packed(1, 0, 2),
            Self::Yvyu => packed(0, 3, 1),
            Self::Vyuy => packed(1, 2, 0),
            Self::Nv12 | Self::Nv16 => [luma, channel(1, 0, 2), channel(1, 1, 2)],
            Self::Nv21 | Self::Nv61 => [luma, channel(1, 1, 2), channel(1, 0, 2)],
            Self::Yvu420 => [luma, channel(2, 0, 1), channel(1, 0, 1)],
            Self::Yuv420 | Self::Yuv411 | Self::Yuv422 | Self::Yuv444 | Self::Yuva444 => {
                [luma, channel(1, 0, 1), channel(2, 0, 1)]
            }
            Self::Rgb | Self::Rgba => interleaved([0, 1, 2]),
            Self::Bgr | Self::Bgra => interleaved([2, 1, 0]),
            Self::Grey => [luma; 3],
            Self::Gbr => [channel(2, 0, 1), luma, channel(1, 0, 1)],
        }
    }

    /// Across.
    pub(crate) fn pixels_per_sample(self, channel: Channel) -> usize {
        let plane = self.planes()[channel.plane];
        plane.cell_width * channel.step / plane.cell_bytes
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize].1)
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named = |name: &str| name.eq_ignore_ascii_case(text.trim());
        let found = Self::NAMES.into_iter().find(|(_, own, ffmpeg)| named(own) || named(ffmpeg));
        found
            .map(|(format, ..)| format)
            .ok_or_else(|| format!("the formats are {}", Self::NAMES.map(|n| n.1).join(", ")))
    }
}

/// How to read a frame's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    format: Format,
    size: Size,
    /// Of each plane, or zero where its rows are not padded.
    strides: [usize; MAX_PLANES],
    colour: Colour,
    window: Window,
}

impl Layout {
    /// Unpadded rows, with YUV in BT.601's limited range, and RGB and grey in the full range.
    pub fn new(format: Format, size: Size) -> Result<Self, Problem> {
        let range = if format.is_yuv() { Range::Limited } else { Range::Full };
        let colour = Colour { range, ..Colour::default() };
        Ok(Self { format, size: size.checked()?, strides: [0; MAX_PLANES], colour, window: Window::whole(size) })
    }

    /// Rows of the first plane lie `stride` bytes apart and, as in V4L2, those of the others in proportion.
    pub fn with_stride(self, stride: usize) -> Result<Self, Problem> {
        let mut others = self.format.planes().iter().enumerate().skip(1);
        others.try_fold(self.with_plane_stride(0, stride)?, |layout, (index, plane)| {
            let share = stride / (plane.cell_width / plane.cell_bytes);
            layout.with_plane_stride(index, share.max(layout.row_bytes(index)))
        })
    }

    pub(crate) fn with_plane_stride(mut self, plane: usize, stride: usize) -> Result<Self, Problem> {
        let needed = self.row_bytes(plane);
        if stride < needed {
            return Err(Problem::ShortStride { needed, stride });
        }
        self.strides[plane] = if stride > needed { stride } else { 0 };
        Ok(self)
    }

    pub fn with_colour(self, colour: Colour) -> Self {
        Self { colour, ..self }
    }

    pub fn with_region(self, region: Region) -> Result<Self, Problem> {
        Ok(self.with_window(region.within(self.size)?))
    }

    /// `window` must lie within the frame.
    pub(crate) fn with_window(self, window: Window) -> Self {
        Self { window, ..self }
    }

    /// The region of interest, or else the whole frame.
    pub fn window(&self) -> Window {
        self.window
    }

    pub fn format(&self) -> Format {
        self.format
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub fn colour(&self) -> Colour {
        self.colour
    }

    /// The length of a frame whose planes follow one another, without any padding after its last row.
    pub fn bytes(&self) -> usize {
        let last = self.format.planes().len() - 1;
        self.offset(last).saturating_add(self.plane_bytes(last))
    }

    /// With that padding.
    pub(crate) fn padded_bytes(&self) -> usize {
        self.offset(self.format.planes().len())
    }

    pub(crate) fn plane_bytes(&self, plane: usize) -> usize {
        self.stride(plane).saturating_mul(self.rows(plane) - 1).saturating_add(self.row_bytes(plane))
    }

    pub(crate) fn rows(&self, plane: usize) -> usize {
        self.size.height.div_ceil(self.format.planes()[plane].cell_height)
    }

    pub(crate) fn row_bytes(&self, plane: usize) -> usize {
        let plane = self.format.planes()[plane];
        self.size.width.div_ceil(plane.cell_width) * plane.cell_bytes
    }

    pub(crate) fn stride(&self, plane: usize) -> usize {
        self.strides[plane].max(self.row_bytes(plane))
    }

    fn offset(&self, plane: usize) -> usize {
        (0..plane).map(|earlier| self.stride(earlier).saturating_mul(self.rows(earlier))).fold(0, usize::saturating_add)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.size, self.format)
    }
}

/// Bytes that are known to be long enough for their layout.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    layout: Layout,
    bytes: &'a [u8],
    planes: [&'a [u8]; MAX_PLANES],
}

impl<'a> Frame<'a> {
    /// The planes follow one another without a gap.
    pub fn new(layout: Layout, bytes: &'a [u8]) -> Result<Self, Problem> {
        let bytes = first(layout.bytes(), bytes)?;
        let plane = |plane| &bytes[layout.offset(plane)..][..layout.plane_bytes(plane)];
        let planes = array::from_fn(|index| if index < layout.format.planes().len() { plane(index) } else { &[] });
        Ok(Self { layout, bytes, planes })
    }

    /// From one buffer for all planes, or one for each.
    pub(crate) fn from_planes(layout: Layout, buffers: &[&'a [u8]]) -> Result<Self, Problem> {
        if let [bytes] = buffers {
            return Self::new(layout, bytes);
        }
        let mut planes = [&[][..]; MAX_PLANES];
        for (index, buffer) in buffers.iter().enumerate() {
            planes[index] = first(layout.plane_bytes(index), buffer)?;
        }
        Ok(Self { layout, bytes: planes[0], planes })
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// All of them, or the first plane's where a camera keeps its planes apart.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    pub(crate) fn plane(&self, index: usize) -> &'a [u8] {
        self.planes[index]
    }
}

fn first(needed: usize, bytes: &[u8]) -> Result<&[u8], Problem> {
    bytes.get(..needed).ok_or(Problem::ShortBuffer { needed, found: bytes.len() })
}
