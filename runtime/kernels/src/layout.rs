//! Where pixels lie in a slice.

use crate::SLACK;
use crate::constant;

/// Bytes from one row to the next and from one pixel to the next. Steps of zero repeat one pixel everywhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Steps {
    pub row: usize,
    pub pixel: usize,
}
constant!(copies: Steps);

impl Steps {
    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> usize {
        row * self.row + column * self.pixel
    }

    /// Like `at`, but saturates, so that a bounds check cannot be passed by overflow.
    fn reach(self, row: usize, column: usize) -> usize {
        row.saturating_mul(self.row).saturating_add(column.saturating_mul(self.pixel))
    }
}

/// The input pixels that make one output pixel. Pairs are (vertical, horizontal), and no entry is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub size: [usize; 2],
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
}

impl Window {
    /// One pixel in, one pixel out.
    pub const POINT: Self = Self { size: [1; 2], stride: [1; 2], dilation: [1; 2] };

    pub fn taps(&self) -> usize {
        self.size[0] * self.size[1]
    }

    /// From one output's window to its neighbours', in an input of these steps.
    #[inline(always)]
    pub fn strides(&self, steps: Steps) -> Steps {
        Steps { row: steps.row * self.stride[0], pixel: steps.pixel * self.stride[1] }
    }

    /// Input pixels along `axis` that `outputs` neighbouring outputs span.
    pub fn span(&self, axis: usize, outputs: usize) -> usize {
        let steps = Steps { row: self.stride[axis], pixel: self.dilation[axis] };
        steps.reach(outputs.saturating_sub(1), self.size[axis].saturating_sub(1)).saturating_add(1)
    }
}

/// A window laid over an input.
#[derive(Clone, Copy)]
pub(crate) struct Scan {
    pub window: Window,
    pub steps: Steps,
}

impl Scan {
    pub fn points(steps: Steps) -> Self {
        Self { window: Window::POINT, steps }
    }

    #[inline(always)]
    pub fn strides(&self) -> Steps {
        self.window.strides(self.steps)
    }

    /// Each tap's offset from the window's corner, row by row.
    pub fn offsets(&self) -> Vec<usize> {
        let Window { size: [_, width], dilation: [down, across], .. } = self.window;
        (0..self.window.taps()).map(|tap| self.steps.at(tap / width * down, tap % width * across)).collect()
    }

    /// Panics unless `input` holds `channels` bytes of every pixel that `output` needs, and the slack.
    pub fn check(&self, input: &[i8], channels: usize, output: &Output) {
        let last = self.steps.reach(self.window.span(0, output.rows) - 1, self.window.span(1, output.columns) - 1);
        assert!(last.saturating_add(channels).saturating_add(SLACK) <= input.len(), "the input is too short");
    }
}

/// The pixels that a kernel writes. Bytes between them are left alone.
pub struct Output<'a> {
    pub data: &'a mut [i8],
    pub steps: Steps,
    pub rows: usize,
    pub columns: usize,
}

impl Output<'_> {
    /// Panics unless there is at least one pixel, and room for `channels` bytes of each.
    pub(crate) fn check(&self, channels: usize) {
        assert!(self.rows > 0 && self.columns > 0, "the output is empty");
        let last = self.steps.reach(self.rows - 1, self.columns - 1);
        assert!(last.saturating_add(channels) <= self.data.len(), "the output is too short");
    }

    /// Hands `convert` the first `width` bytes of each pixel of `input` with their place here: a whole row at a time
    /// where neither side has gaps.
    pub fn map_bytes(self, input: &[i8], steps: Steps, width: usize, convert: impl Fn(&[i8], &mut [i8])) {
        let gapless = steps.pixel == width && self.steps.pixel == width;
        let (runs, length) = if gapless { (1, self.columns * width) } else { (self.columns, width) };
        for row in 0..self.rows {
            for run in 0..runs {
                convert(&input[steps.at(row, run)..][..length], &mut self.data[self.steps.at(row, run)..][..length]);
            }
        }
    }

    /// Sets every channel of every pixel to `value(row, column, channel)`.
    pub(crate) fn fill(&mut self, channels: usize, value: impl Fn(usize, usize, usize) -> i8) {
        for row in 0..self.rows {
            for column in 0..self.columns {
                let pixel = &mut self.data[self.steps.at(row, column)..][..channels];
                for (channel, byte) in pixel.iter_mut().enumerate() {
                    *byte = value(row, column, channel);
                }
            }
        }
    }
}
