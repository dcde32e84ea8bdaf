//! From a frame in its own format to RGB of the network's size.
//!
//! Rows are added first, in the only pass over the frame, then columns, and only the finished pixels are converted to
//! RGB. The loops are shaped so that the compiler vectorises them: after changing one, meter `examples/resize.rs`.

mod across;
mod down;
mod taps;

use crate::colour::Converter;
use crate::frame::{Frame, Layout, Size};
use crate::region::Window;
use across::Across;
use down::Down;

/// Output rows that are made together. They share their weights across, and so fill the lanes of a vector.
const BAND: usize = 4;

/// What to do with a frame whose shape is not the network's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fit {
    /// Keep the largest central part of the right shape.
    #[default]
    Crop,
    Stretch,
    /// As `Crop`, of which only this central share of each side is kept. A picture of the network's size is taken to
    /// have been cropped already, as those that forewarn saves have.
    Centre(f32),
}

/// The input of the network that a source's frames are for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    pub size: Size,
    pub fit: Fit,
}

/// A hash of the part of a frame that is kept, taken before any rounding.
///
/// A repeated frame repeats it. Sensor noise changes it, even where the resized picture stays the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint(u64);

/// Shrinks by area averaging and enlarges by linear interpolation, to the same bits on every architecture.
///
/// It allocates only when a frame's layout differs from that of the one before.
pub struct Resizer {
    size: Size,
    fit: Fit,
    plan: Option<Plan>,
}

impl Resizer {
    /// Panics unless `size` passes [`Size::checked`].
    pub fn new(size: Size, fit: Fit) -> Self {
        Self { size: size.checked().expect("a network's input has a usable size"), fit, plan: None }
    }

    pub fn size(&self) -> Size {
        self.size
    }

    /// Fills `rgb` row by row with three bytes a pixel. Panics unless that is exactly its length.
    pub fn resize(&mut self, frame: Frame<'_>, rgb: &mut [u8]) -> Fingerprint {
        assert_eq!(rgb.len(), self.size.pixels() * 3, "the output holds one RGB picture of {}", self.size);
        self.plan.take_if(|plan| plan.layout != frame.layout());
        self.plan.get_or_insert_with(|| Plan::new(frame.layout(), self.size, self.fit)).run(&frame, rgb)
    }
}

impl Target {
    /// For the log.
    pub(crate) fn describe(self, frame: Size, region: Window) -> String {
        let (crop, size) = (self.crop(region), self.size);
        let region = if region.size == frame { String::new() } else { format!("region {region}, ") };
        let enlarged = crop.size.width < size.width || crop.size.height < size.height;
        format!("{region}crop {crop} {} to {size}", if enlarged { "enlarged" } else { "shrunk" })
    }

    /// The part of a region of interest that the network sees.
    pub(crate) fn crop(self, region: Window) -> Window {
        let share = match self.fit {
            Fit::Stretch => return region,
            Fit::Crop => 1.0,
            Fit::Centre(_) if region.size == self.size => 1.0,
            Fit::Centre(share) => f64::from(share),
        };
        let kept = |whole: usize, numerator: usize, denominator: usize| {
            let largest = ((numerator + denominator / 2) / denominator).min(whole);
            ((largest as f64 * share).round() as usize).clamp(1, whole)
        };
        let (whole, output) = (region.size, self.size);
        let width = kept(whole.width, whole.height * output.width, output.height);
        let height = kept(whole.height, whole.width * output.height, output.width);
        Window {
            left: region.left + (whole.width - width) / 2,
            top: region.top + (whole.height - height) / 2,
            size: Size { width, height },
        }
    }
}

struct Plan {
    layout: Layout,
    planes: Vec<Down>,
    channels: [Across; 3],
    converter: Converter,
    /// For each column of the output, the band's pixels.
    pixels: Vec<[[u8; 4]; BAND]>,
}

impl Plan {
    fn new(layout: Layout, output: Size, fit: Fit) -> Self {
        let Window { left, top, size } = Target { size: output, fit }.crop(layout.window());
        let (columns, rows) = (left..left + size.width, top..top + size.height);
        let channels = layout.format().channels().map(|channel| Across::new(&layout, channel, &columns, output.width));
        let planes = (0..3)
            .map_while(|plane| {
                let spans = channels.iter().filter(|across| across.plane == plane).map(Across::span);
                let span = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))?;
                Some(Down::new(&layout, plane, span, &rows, output.height))
            })
            .collect();
        Self {
            layout,
            planes,
            channels,
            converter: Converter::new(layout.colour()),
            pixels: vec![Default::default(); output.width],
        }
    }

    fn run(&mut self, frame: &Frame<'_>, rgb: &mut [u8]) -> Fingerprint {
        let mut hash = 0u64;
        let width = self.pixels.len();
        for (band, rows) in rgb.as_chunks_mut().0.chunks_mut(width * BAND).enumerate() {
            for (index, plane) in self.planes.iter_mut().enumerate() {
                plane.add_band(frame.plane(index), band);
            }
            for digest in self.channels.iter_mut().flat_map(|channel| channel.add_band(&self.planes[channel.plane])) {
                hash = (hash.rotate_left(23) ^ u64::from(digest)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            }
            let values = self.channels.each_ref().map(|channel| channel.values.as_flattened());
            if self.layout.format().is_yuv() {
                convert(values, self.pixels.as_flattened_mut(), |yuv| self.converter.yuv(yuv));
            } else {
                convert(values, self.pixels.as_flattened_mut(), |rgb| self.converter.rgb(rgb));
            }
            for (y, row) in rows.chunks_exact_mut(width).enumerate() {
                for (pixel, column) in row.iter_mut().zip(&self.pixels) {
                    *pixel = *column[y].first_chunk::<3>().expect("three of four");
                }
            }
        }
        Fingerprint(hash)
    }
}

fn convert([a, b, c]: [&[u32]; 3], pixels: &mut [[u8; 4]], to_rgb: impl Fn([i32; 3]) -> [u8; 3]) {
    for (((pixel, &a), &b), &c) in pixels.iter_mut().zip(a).zip(b).zip(c) {
        let [red, green, blue] = to_rgb([a as i32, b as i32, c as i32]);
        *pixel = [red, green, blue, 0];
    }
}
