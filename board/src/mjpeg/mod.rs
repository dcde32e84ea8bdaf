//! Motion JPEG, decoded no larger than the network needs.

mod split;

use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::{JpegDecoder, JpegScale};

use crate::error::Problem;
use crate::frame::{Format, Frame, Layout, Size};
use crate::options::Options;
use crate::picture::jpeg_options;
use crate::region::Window;
use crate::resize::Target;
pub(crate) use split::Splitter;

/// Each divisor of a frame's sides, and what a pixel of the whole frame then costs a Cortex-A53, in cycles.
const SCALES: [(usize, Option<JpegScale>, usize); 4] = [
    (8, Some(JpegScale::Eighth), 13),
    (4, Some(JpegScale::Quarter), 19),
    (2, Some(JpegScale::Half), 32),
    (1, None, 55),
];
/// The side of the largest block of pixels that JPEG codes together. Some encoders round a frame up to it.
const BLOCK: usize = 16;

/// Leaves half as many pixels again as the network takes, so that the resizer still has something to average.
fn scale(crop: Size, target: Target) -> (usize, Option<JpegScale>, usize) {
    let serves =
        |by: usize| 2 * crop.width >= 3 * by * target.size.width && 2 * crop.height >= 3 * by * target.size.height;
    SCALES.into_iter().find(|&(by, ..)| by == 1 || serves(by)).expect("the last always serves")
}

/// What it takes to decode a frame of which `crop` is kept.
pub(crate) fn cycles(frame: Size, crop: Size, target: Target) -> usize {
    frame.pixels().saturating_mul(scale(crop, target).2)
}

pub(crate) struct Mjpeg {
    pub splitter: Splitter,
    /// With a size, a frame of another size is corrupt.
    options: Options,
    pub target: Target,
    layout: Option<Layout>,
    rgb: Vec<u8>,
}

impl Mjpeg {
    pub fn new(options: Options, target: Target) -> Self {
        Self { splitter: Splitter::default(), options, target, layout: None, rgb: Vec::new() }
    }

    /// Decodes the one frame in a camera's buffer.
    pub fn decode_buffer(&mut self, mut bytes: &[u8]) -> Result<(), Problem> {
        self.splitter.reset();
        self.splitter.feed(&mut bytes).unwrap_or_else(|| Err(split::cut_short()))?;
        self.decode().map(drop)
    }

    /// Decodes the frame that the splitter has found, and gives its full size.
    pub fn decode(&mut self) -> Result<Size, Problem> {
        let corrupt =
            |cause: DecodeErrors| Problem::Spoilt(format!("its JPEG is corrupt: {}", cause.to_string().trim()));
        // A lenient decoder would paint over damage. Tables that a camera leaves out are the standard's in any case.
        let strict = jpeg_options().set_strict_mode(true);
        let mut decoder = JpegDecoder::new_with_options(ZCursor::new(self.splitter.frame()), strict);
        decoder.decode_headers().map_err(corrupt)?;
        let size_of = |(width, height)| Size { width, height }.checked();
        let coded = size_of(decoder.dimensions().unwrap_or_default())?;
        let size = self.options.size.unwrap_or(coded);
        let covers = |coded: usize, side: usize| (side..=side.next_multiple_of(BLOCK)).contains(&coded);
        if !(covers(coded.width, size.width) && covers(coded.height, size.height)) {
            return Err(Problem::Spoilt(format!("its JPEG is {coded}, not {size}")));
        }
        // No block takes less than a bit, so a damaged header cannot claim memory out of all proportion.
        if coded.pixels() > self.splitter.frame().len() * 8 * 64 {
            return Err(split::cut_short());
        }

        let window = self.options.window(size)?;
        let (by, scale, _) = scale(self.target.crop(window).size, self.target);
        decoder.set_options(strict.jpeg_set_scale(scale));
        let layout = Layout::new(Format::Rgb, size_of(decoder.output_dimensions().unwrap_or_default())?)?;
        self.rgb.resize(layout.bytes(), 0);
        decoder.decode_into(&mut self.rgb).map_err(corrupt)?;
        let Window { left, top, size: Size { width, height } } = window;
        let window = Window { left: left / by, top: top / by, size: Size { width: width / by, height: height / by } };
        self.layout = Some(layout.with_window(window));
        Ok(size)
    }

    /// The frame last decoded.
    pub fn frame(&self) -> Result<Frame<'_>, Problem> {
        Frame::new(self.layout.expect("a frame has been decoded"), &self.rgb)
    }
}
