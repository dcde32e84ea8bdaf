//! From a frame in its own format to RGB of the network's size.
//!
//! Rows are added first, in the only pass over the frame, then columns, and only the finished pixels are converted to
//! RGB. The loops are shaped so that the compiler vectorises them: after changing one, meter `examples/resize.rs`.

mod across;
mod down;
mod taps;

use std::array;

use forewarn_kernels::constant;
use forewarn_kernels::seal::{Check, Damage, Sealed};

use crate::colour::Converter;
use crate::frame::{Frame, Layout, Size};
use crate::region::Window;
use across::Across;
use down::{Down, Sums};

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
/// It allocates only when a frame's layout differs from that of the one before. Its tables are checked with each
/// frame, and made again if a bit of them has flipped.
pub struct Resizer {
    size: Size,
    fit: Fit,
    plan: Option<Plan>,
    was_restored: bool,
}

impl Resizer {
    /// Panics unless `size` passes [`Size::checked`].
    pub fn new(size: Size, fit: Fit) -> Self {
        Self {
            size: size.checked().expect("a network's input has a usable size"),
            fit,
            plan: None,
            was_restored: false,
        }
    }

    pub fn size(&self) -> Size {
        self.size
    }

    /// Fills `rgb` row by row with three bytes a pixel. Panics unless that is exactly its length.
    pub fn resize(&mut self, frame: Frame<'_>, rgb: &mut [u8]) -> Fingerprint {
        assert_eq!(rgb.len(), self.size.pixels() * 3, "the output holds one RGB picture of {}", self.size);
        self.plan.take_if(|plan| plan.layout != frame.layout());
        loop {
            let Plan { tables, scratch, .. } =
                self.plan.get_or_insert_with(|| Plan::new(frame.layout(), self.size, self.fit));
            match tables.read(Check::WHOLE, |tables| tables.run(&frame, rgb, scratch)) {
                Ok(fingerprint) => return fingerprint,
                Err(Damage::Overtaken) => {}
                Err(Damage::Mended { .. } | Damage::Ruined) => (self.plan, self.was_restored) = (None, true),
            }
        }
    }

    /// Whether it has found its tables damaged since this was last asked.
    pub fn take_restored(&mut self) -> bool {
        std::mem::take(&mut self.was_restored)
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
    tables: Sealed<Tables>,
    scratch: Scratch,
}

struct Tables {
    planes: Vec<Down>,
    channels: [Across; 3],
    converter: Converter,
}
constant!(Tables { planes, channels; converter });

struct Scratch {
    /// By plane.
    sums: Vec<Sums>,
    /// For each channel and each column of the output, the band's values.
    values: [Vec<[u32; BAND]>; 3],
    /// For each column of the output, the band's pixels.
    pixels: Vec<[[u8; 4]; BAND]>,
}

impl Plan {
    fn new(layout: Layout, output: Size, fit: Fit) -> Self {
        let Window { left, top, size } = Target { size: output, fit }.crop(layout.window());
        let (columns, rows) = (left..left + size.width, top..top + size.height);
        let channels = layout.format().channels().map(|channel| Across::new(&layout, channel, &columns, output.width));
        let planes: Vec<_> = (0..3)
            .map_while(|plane| {
                let spans = channels.iter().filter(|across| across.plane == plane).map(Across::span);
                let span = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))?;
                Some(Down::new(&layout, plane, span, &rows, output.height))
            })
            .collect();
        let scratch = Scratch {
            sums: planes.iter().enumerate().map(|(index, plane)| plane.sums(layout.row_bytes(index))).collect(),
            values: array::from_fn(|_| vec![[0; BAND]; output.width]),
            pixels: vec![Default::default(); output.width],
        };
        Self {
            layout,
            tables: Sealed::new(Tables { planes, channels, converter: Converter::new(layout.colour()) }),
            scratch,
        }
    }
}

impl Tables {
    fn run(&self, frame: &Frame<'_>, rgb: &mut [u8], Scratch { sums, values, pixels }: &mut Scratch) -> Fingerprint {
        let mut hash = 0u64;
        let width = pixels.len();
        for (band, rows) in rgb.as_chunks_mut().0.chunks_mut(width * BAND).enumerate() {
            for (index, (plane, sums)) in self.planes.iter().zip(&mut *sums).enumerate() {
                plane.add_band(frame.plane(index), band, sums);
            }
            let channels = self.channels.iter().zip(&mut *values);
            for digest in channels.flat_map(|(channel, values)| channel.add_band(&sums[channel.plane], values)) {
                hash = (hash.rotate_left(23) ^ u64::from(digest)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            }
            let values = values.each_ref().map(|values| values.as_flattened());
            if frame.layout().format().is_yuv() {
                convert(values, pixels.as_flattened_mut(), |yuv| self.converter.yuv(yuv));
            } else {
                convert(values, pixels.as_flattened_mut(), |rgb| self.converter.rgb(rgb));
            }
            for (y, row) in rows.chunks_exact_mut(width).enumerate() {
                for (pixel, column) in row.iter_mut().zip(&*pixels) {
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

#[cfg(test)]
mod tests {
    use forewarn_kernels::seal::Regions;

    use super::*;
    use crate::Format;

    #[test]
    #[expect(unsafe_code)]
    fn a_flipped_bit_in_any_table_is_reported_and_changes_no_picture() {
        let layout = Layout::new(Format::Yuyv, Size { width: 20, height: 14 }).unwrap();
        let bytes: Vec<_> = (0..20 * 14 * 2).map(|at| (at * at % 251) as u8).collect();
        let resize = |resizer: &mut Resizer| {
            let mut rgb = [0; 3 * 6 * 6];
            (resizer.resize(Frame::new(layout, &bytes).unwrap(), &mut rgb), rgb, resizer.take_restored())
        };
        let mut resizer = Resizer::new(Size { width: 6, height: 6 }, Fit::Crop);
        let (fingerprint, rgb, false) = resize(&mut resizer) else { panic!("nothing has flipped yet") };
        let tables = |resizer: &Resizer| Regions::of(&resizer.plan.as_ref().unwrap().tables).checked();
        for index in 0..tables(&resizer).len() {
            let byte = std::ptr::with_exposed_provenance_mut::<u8>(tables(&resizer)[index].start);
            // SAFETY: none, as with a real flip.
            unsafe { byte.write_volatile(byte.read_volatile() ^ 64) };
            assert_eq!(resize(&mut resizer), (fingerprint, rgb, true));
        }
    }
}
