//! The loops over a band of rows. A *padded* band has one more pixel on every side, zero beyond the picture.

use std::array::from_fn;
use std::ops::Range;

use crate::lanes::{Lanes, Pair, prefetch};

/// So many pixels keep a padded band in the first cache, and a block's scratch in the second.
const PIXELS: usize = 256;
/// The outputs that `mix` makes at once.
pub const TILE: usize = 8;
pub const LEAK: f32 = 0.01;

/// One input channel's parameters in a block.
#[derive(Clone, Copy, Default)]
pub struct Filter {
    pub gain: f32,
    pub shift: f32,
    pub taps: [f32; 9],
    pub bias: f32,
}

#[inline(always)]
pub fn activation(x: Lanes, gain: f32, shift: f32) -> Lanes {
    let z = x.mul_add(Lanes::splat(gain), Lanes::splat(shift));
    z.max(z * Lanes::splat(LEAK))
}

pub struct Band {
    /// Even.
    pub side: usize,
    rows: Range<usize>,
}

impl Band {
    pub fn all(side: usize) -> impl Iterator<Item = Self> {
        let height = side.div_ceil((side * side).div_ceil(PIXELS));
        (0..side).step_by(height).map(move |top| Self { side, rows: top..side.min(top + height) })
    }

    pub fn pixels(&self) -> Range<usize> {
        self.rows.start * self.side..self.rows.end * self.side
    }

    pub fn padded_length(&self) -> usize {
        (self.rows.len() + 2) * (self.side + 2)
    }

    /// The pixels of a plane that the padded band holds.
    pub fn reach(&self) -> Range<usize> {
        self.rows.start.saturating_sub(1) * self.side..self.side.min(self.rows.end + 1) * self.side
    }

    /// Where each row of `reach` starts in the padded band.
    pub fn padded_rows(&self) -> impl Iterator<Item = usize> {
        let first = usize::from(self.rows.start == 0);
        (first..first + self.reach().len() / self.side).map(|row| row * (self.side + 2) + 1)
    }

    #[target_feature(enable = "avx512bw,avx512bf16")]
    pub fn activate(&self, plane: &[Lanes], &Filter { gain, shift, .. }: &Filter, padded: &mut [Lanes]) {
        for (row, start) in plane[self.reach()].chunks_exact(self.side).zip(self.padded_rows()) {
            padded[start..][..self.side].iter_mut().zip(row).for_each(|(a, &x)| *a = activation(x, gain, shift));
        }
    }

    /// Hands over the filtered pixels two at a time, with the first one's number in the band.
    #[target_feature(enable = "avx512bw,avx512bf16")]
    pub fn depthwise(&self, padded: &[Lanes], filter: &Filter, mut take: impl FnMut(usize, [Lanes; 2])) {
        let (taps, bias) = (filter.taps.map(Lanes::splat), Lanes::splat(filter.bias));
        let window = unsafe { self.windows(padded) };
        for row in 0..self.rows.len() {
            for column in (0..self.side).step_by(2) {
                let filtered = |column| weigh(window(row, column), &taps, bias);
                take(row * self.side + column, [filtered(column), filtered(column + 1)]);
            }
        }
    }

    /// Takes `gradient`, padded, back through the filter and the activation: adds to `x_gradient` and to `sums`.
    #[target_feature(enable = "avx512bw,avx512bf16")]
    pub fn depthwise_backward(
        &self,
        (x, x_gradient): (&[Lanes], &mut [Lanes]),
        (activated, gradient): (&[Lanes], &[Lanes]),
        filter: &Filter,
        sums: &mut Filter,
    ) {
        let plane = x.len();
        let (x, x_gradient) = (&x[self.pixels()], &mut x_gradient[self.pixels()]);
        let mirrored: [_; 9] = from_fn(|tap| Lanes::splat(filter.taps[8 - tap]));
        let (gain, leak) = (Lanes::splat(filter.gain), Lanes::splat(LEAK));
        let window = unsafe { self.windows(gradient) };
        let mut totals = [Lanes::ZERO; 16];
        for (row, (x, x_gradient)) in x.chunks_exact(self.side).zip(x_gradient.chunks_exact_mut(self.side)).enumerate()
        {
            let activated = &activated[(row + 1) * (self.side + 2) + 1..][..self.side];
            for (column, ((x, x_gradient), &a)) in x.iter().zip(x_gradient).zip(activated).enumerate() {
                prefetch((&raw const *x).wrapping_add(plane));
                prefetch((&raw const *x_gradient).wrapping_add(plane));
                // One window of gradients serves both the filter's gradient and its input's.
                let window = window(row, column);
                (0..9).for_each(|tap| totals[8 - tap] = window[tap].mul_add(a, totals[8 - tap]));
                let z = weigh(window, &mirrored, Lanes::ZERO).leak(a, leak);
                *x_gradient = z.mul_add(gain, *x_gradient);
                totals[9] = z.mul_add(*x, totals[9]);
                totals[10] += z;
            }
        }
        let totals = Lanes::sums(totals);
        (0..9).for_each(|tap| sums.taps[tap] += totals[tap]);
        sums.gain += totals[9];
        sums.shift += totals[10];
    }

    /// Reads the 3×3 pixels around a row and a column.
    ///
    /// # Safety
    /// The reader is asked only for pixels of the band.
    #[inline(always)]
    unsafe fn windows(&self, padded: &[Lanes]) -> impl Fn(usize, usize) -> [Lanes; 9] {
        assert!(padded.len() >= self.padded_length());
        let width = self.side + 2;
        #[inline(always)]
        move |row, column| from_fn(|tap| unsafe { *padded.get_unchecked((row + tap / 3) * width + column + tap % 3) })
    }
}

/// Three short chains, since one of nine would wait on itself.
#[inline(always)]
fn weigh(window: [Lanes; 9], taps: &[Lanes; 9], bias: Lanes) -> Lanes {
    let [mut top, mut middle, mut bottom] = [bias, Lanes::ZERO, Lanes::ZERO];
    for tap in 0..3 {
        top = window[tap].mul_add(taps[tap], top);
        middle = window[3 + tap].mul_add(taps[3 + tap], middle);
        bottom = window[6 + tap].mul_add(taps[6 + tap], bottom);
    }
    top + middle + bottom
}

/// A pointwise convolution of the two pixels at the start of `planes`, each of which holds a pair of channels.
#[inline(always)]
pub fn mix(weights: &[[Pair; TILE]], planes: &[Lanes], stride: usize) -> [[Lanes; 2]; TILE] {
    assert!(planes.len() >= (weights.len() - 1) * stride + 2);
    let mut sums = [[Lanes::ZERO; 2]; TILE];
    for (plane, weights) in weights.iter().enumerate() {
        let [a, b] = unsafe { [*planes.get_unchecked(plane * stride), *planes.get_unchecked(plane * stride + 1)] };
        for output in 0..TILE {
            let weight = Lanes::splat_pair(weights[output]);
            sums[output] = [sums[output][0].dot(a, weight), sums[output][1].dot(b, weight)];
        }
    }
    sums
}

/// The inner products of four packed planes with four others, `a`'s index first.
#[target_feature(enable = "avx512bw,avx512bf16")]
pub fn correlate(a: &[Lanes], b: &[Lanes], stride: usize, length: usize) -> [f32; 16] {
    assert!(a.len().min(b.len()) >= 3 * stride + length);
    let mut sums = [Lanes::ZERO; 16];
    for pixel in 0..length {
        let column = |planes: &[Lanes]| from_fn::<_, 4, _>(|i| unsafe { *planes.get_unchecked(i * stride + pixel) });
        let (a, b) = (column(a), column(b));
        for index in 0..16 {
            sums[index] = sums[index].dot(a[index / 4], b[index % 4]);
        }
    }
    Lanes::sums(sums)
}
