//! Pictures that show nothing.

use std::ops::Range;

use crate::frame::Size;

/// Levels of 255 by which a flat colour may vary through noise.
const NOISE: u8 = 10;
/// A smaller picture has too few lines to tell bars from a scene.
const MIN_LINES: usize = 16;

/// Whether an RGB picture is one flat colour, give or take specks, noise, the lens's shading of a bright one, and the
/// bars of a letterbox.
pub fn is_blank(rgb: &[u8], Size { width, height }: Size) -> bool {
    let pixels = rgb.as_chunks::<3>().0;
    let is_bar = |pixel: &[u8; 3]| pixel.iter().zip(pixels[0]).all(|(level, corner)| level.abs_diff(corner) <= NOISE);
    let is_flat_between_rows = || {
        between_bars(height, |y| pixels[y * width..][..width].iter().all(is_bar))
            .is_some_and(|rows| is_flat(&pixels[rows.start * width..rows.end * width]))
    };
    let is_flat_between_columns = || {
        between_bars(width, |x| pixels[x..].iter().step_by(width).all(is_bar)).is_some_and(|columns| {
            is_flat(&Vec::from_iter(pixels.chunks(width).flat_map(|row| &row[columns.clone()]).copied()))
        })
    };
    is_flat(pixels) || is_flat_between_rows() || is_flat_between_columns()
}

/// The lines between two bars of the same width, without their blurred edges, if they are a quarter of all or more.
fn between_bars(lines: usize, is_bar: impl Fn(usize) -> bool) -> Option<Range<usize>> {
    let first = (0..lines).position(|line| !is_bar(line))?;
    let last = (0..lines).rev().position(|line| !is_bar(line))?;
    let edge = 1 + lines / 64;
    let is_letterbox = lines >= MIN_LINES && first.abs_diff(last) <= edge && 4 * (first + last) <= 3 * lines;
    (is_letterbox && first > 0).then(|| first + edge..lines - last - edge)
}

fn is_flat(pixels: &[[u8; 3]]) -> bool {
    (0..3).all(|channel| {
        let mut counts = [0; 256];
        pixels.iter().for_each(|pixel| counts[usize::from(pixel[channel])] += 1);
        // The darkest and the brightest 4% do not count.
        let is_past_specks = || {
            let mut seen = 0;
            move |&count: &usize| {
                seen += count;
                seen > pixels.len() / 25
            }
        };
        let ends = counts.iter().position(is_past_specks()).zip(counts.iter().rposition(is_past_specks()));
        ends.is_none_or(|(low, high)| high - low <= usize::from(NOISE) + high / 16)
    })
}
