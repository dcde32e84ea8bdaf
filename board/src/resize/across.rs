//! The horizontal pass, which picks one channel out of the vertical pass's sums.

use std::array;
use std::ops::Range;

use forewarn_kernels::constant;

use super::BAND;
use super::down::Sums;
use super::taps::Axis;
use crate::colour::CHANNEL_BITS;
use crate::frame::{Channel, Layout};

/// What the weights of each output add up to.
const TOTAL: u16 = 1 << 15;

pub(super) struct Across {
    pub plane: usize,
    step: usize,
    /// Every output has this many weights, padded with zeros.
    taps: usize,
    /// For each output, the byte of a row under its first weight.
    starts: Vec<usize>,
    weights: Vec<u16>,
}
constant!(Across { starts, weights; plane, step, taps });

impl Across {
    pub fn new(layout: &Layout, channel: Channel, window: &Range<usize>, outputs: usize) -> Self {
        let pixels_per_sample = layout.format().pixels_per_sample(channel);
        let samples = layout.size().width.div_ceil(pixels_per_sample);
        let all = Axis { window: window.clone(), outputs, samples, pixels_per_sample }.taps(TOTAL);
        let taps = all.iter().map(|taps| taps.weights.len()).max().unwrap_or(1);
        let mut weights = vec![0; outputs * taps];
        let mut starts = Vec::with_capacity(outputs);
        for (own, padded) in all.iter().zip(weights.chunks_exact_mut(taps)) {
            let first = own.first.min(samples - taps);
            starts.push(channel.first + first * channel.step);
            padded[own.first - first..].iter_mut().zip(own.scaled_to(TOTAL)).for_each(|(to, from)| *to = from);
        }
        Self { plane: channel.plane, step: channel.step, taps, starts, weights }
    }

    /// The bytes of a row that it reads.
    pub fn span(&self) -> Range<usize> {
        self.starts[0]..self.starts[self.starts.len() - 1] + (self.taps - 1) * self.step + 1
    }

    /// Leaves the band's means for each column of the output, with [`CHANNEL_BITS`] fractional bits, and gives a digest
    /// of each row's exact sums.
    pub fn add_band(&self, plane: &Sums, values: &mut [[u32; BAND]]) -> [u32; BAND] {
        let groups = [Self::add::<1>, Self::add::<2>, Self::add::<3>, Self::add::<4>, Self::add::<5>, Self::add::<6>];
        values.fill([0; BAND]);
        for first in (0..self.taps).step_by(groups.len()) {
            groups[groups.len().min(self.taps - first) - 1](self, &plane.columns, first, values);
        }
        Self::normalise(values, plane.totals)
    }

    /// Adds taps `first..first + TAPS` to every output.
    fn add<const TAPS: usize>(&self, columns: &[[u16; BAND]], first: usize, values: &mut [[u32; BAND]]) {
        let reach = self.starts[self.starts.len() - 1] + 1;
        let samples: [_; TAPS] = array::from_fn(|tap| &columns[(first + tap) * self.step..][..reach]);
        for ((value, &start), weights) in values.iter_mut().zip(&self.starts).zip(self.weights.chunks_exact(self.taps))
        {
            let mut sums = *value;
            for (samples, &weight) in samples.iter().zip(&weights[first..][..TAPS]) {
                for (sum, &sample) in sums.iter_mut().zip(&samples[start]) {
                    *sum += u32::from(weight) * u32::from(sample);
                }
            }
            *value = sums;
        }
    }

    #[inline(never)]
    fn normalise(columns: &mut [[u32; BAND]], down_totals: [u32; BAND]) -> [u32; BAND] {
        let reciprocals = down_totals.map(|total| ((1 << (16 + CHANNEL_BITS)) + total / 2) / total);
        let mut digests = [0u32; BAND];
        for values in columns {
            digests = array::from_fn(|row| digests[row].wrapping_mul(0x9e37_79b9).wrapping_add(values[row]));
            *values = array::from_fn(|row| (values[row] / u32::from(TOTAL) * reciprocals[row] + (1 << 15)) >> 16);
        }
        digests
    }
}
