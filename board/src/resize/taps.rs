//! Which samples along one axis make each output sample, and with what weights.

use std::ops::Range;

use forewarn_kernels::constant;

/// The samples under one output sample: `weights[i]` belongs to sample `first + i`.
pub(super) struct Taps {
    pub first: usize,
    pub weights: Vec<u16>,
}
constant!(Taps { weights; first });

/// One axis of one channel.
pub(super) struct Axis {
    /// The pixels to keep.
    pub window: Range<usize>,
    pub outputs: usize,
    pub samples: usize,
    /// More than one for subsampled chroma, which is taken to lie at the centre of its pixels.
    pub pixels_per_sample: usize,
}

impl Axis {
    /// Each output is the mean over its own stretch of the window. Where that is narrower than a sample it is widened
    /// to one, which makes it linear interpolation.
    ///
    /// A whole sample weighs the largest power of two that keeps each sum of weights within `max_total` and each
    /// weight within half of it. Where more than `max_total` samples lie under an output, an even spread of them counts.
    pub fn taps(&self, max_total: u16) -> Vec<Taps> {
        // Positions are counted in units so fine that every edge falls on one.
        let pixel = 2 * self.outputs as u64;
        let sample = pixel * self.pixels_per_sample as u64;
        let pitch = 2 * self.window.len() as u64;
        let width = pitch.max(sample);
        let end = sample * self.samples as u64;
        let mut unit = (u64::from(max_total) / 2, sample);
        while width * unit.0 > u64::from(max_total) * unit.1 {
            unit.1 *= 2;
        }
        let weight_up_to = |position: u64| (position * unit.0 + unit.1 / 2) / unit.1;
        (0..self.outputs as u64)
            .map(|output| {
                let centre = self.window.start as u64 * pixel + output * pitch + pitch / 2;
                let left = centre.saturating_sub(width / 2).min(end - width);
                let right = left + width;
                let edge = |index: u64| weight_up_to((index * sample).clamp(left, right));
                let under = left / sample..right.div_ceil(sample);
                Taps { first: under.start as usize, weights: under.map(|i| (edge(i + 1) - edge(i)) as u16).collect() }
            })
            .collect()
    }
}

impl Taps {
    pub fn total(&self) -> u32 {
        self.weights.iter().copied().map(u32::from).sum()
    }

    /// The same proportions, adding up to exactly `total`.
    pub fn scaled_to(&self, total: u16) -> impl Iterator<Item = u16> {
        let own = self.total();
        let scale = move |sum: u32| (sum * u32::from(total) + own / 2) / own;
        self.weights.iter().scan(0, move |sum, &weight| {
            let before = scale(*sum);
            *sum += u32::from(weight);
            Some((scale(*sum) - before) as u16)
        })
    }
}
