//! The region of interest.

use std::fmt;
use std::str::FromStr;

use crate::error::Problem;
use crate::frame::Size;

/// Percentages are kept in hundredths.
const WHOLE: u64 = 10_000;

/// Written and parsed as `WIDTHxHEIGHT+LEFT+TOP`: `640x480+320+120` in pixels, or `50%x50%+25%+0` of the frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// The start and the length, across and then down.
    axes: [(u32, u32); 2],
    relative: bool,
}

/// Pixels of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub left: usize,
    pub top: usize,
    pub size: Size,
}

impl Region {
    /// Whether it means the same part of the picture at any size.
    pub(crate) fn is_relative(self) -> bool {
        self.relative
    }

    pub(crate) fn within(self, frame: Size) -> Result<Window, Problem> {
        let place = |(start, length): (u32, u32), whole: usize| {
            let pixel = |at: u64| if self.relative { (at * whole as u64 + WHOLE / 2) / WHOLE } else { at } as usize;
            let (start, end) = (pixel(start.into()), pixel(u64::from(start) + u64::from(length)));
            (start < end && end <= whole).then_some((start, end - start)).ok_or(Problem::RegionOutside(self, frame))
        };
        let ((left, width), (top, height)) = (place(self.axes[0], frame.width)?, place(self.axes[1], frame.height)?);
        Ok(Window { left, top, size: Size { width, height } })
    }

    fn parse(text: &str) -> Option<Self> {
        let relative = text.contains('%');
        let number = |text: &str| match (text.trim().strip_suffix('%'), relative) {
            (Some(share), _) => {
                share.parse::<f64>().ok().filter(|it| (0.0..=100.0).contains(it)).map(|it| (it * 100.0).round() as u32)
            }
            (None, _) => text.trim().parse().ok().filter(|&pixels| pixels == 0 || !relative),
        };
        let (size, corner) = text.split_once('+')?;
        let ((width, height), (left, top)) = (size.split_once(['x', 'X', '×'])?, corner.split_once('+')?);
        let axes = [(number(left)?, number(width)?), (number(top)?, number(height)?)];
        let fits = |&(start, length): &(u32, u32)| length > 0 && (!relative || u64::from(start + length) <= WHOLE);
        axes.iter().all(fits).then_some(Self { axes, relative })
    }
}

impl FromStr for Region {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text).ok_or(
            "a region is WIDTHxHEIGHT+LEFT+TOP and lies within the frame: \
             all in pixels, such as 640x480+320+120, or all in percent, such as 50%x50%+25%+25%",
        )
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [(left, width), (top, height)] = self.axes;
        let [width, height, left, top] = [width, height, left, top]
            .map(|number| if self.relative { format!("{}%", f64::from(number) / 100.0) } else { number.to_string() });
        write!(f, "{width}x{height}+{left}+{top}")
    }
}

impl Window {
    pub(crate) fn whole(size: Size) -> Self {
        Self { left: 0, top: 0, size }
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}+{}+{}", self.size, self.left, self.top)
    }
}
