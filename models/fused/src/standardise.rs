//! The statistics half of a batch norm, over one channel of a group.

use crate::lanes::{LANES, Lanes};

const EPSILON: f32 = 1e-5;

/// Works in place, and returns the mean and the variance.
#[target_feature(enable = "avx512bw,avx512bf16")]
pub fn forward(plane: &mut [Lanes]) -> [f32; 2] {
    let mean = average(plane, plane, |x, _| x);
    let centre = Lanes::splat(mean);
    let variance = average(plane, plane, |x, _| (x - centre) * (x - centre));
    let gain = Lanes::splat(gain(variance));
    plane.iter_mut().for_each(|x| *x = (*x - centre) * gain);
    [mean, variance]
}

/// Turns the gradient of `standardised` into that of what it was made from.
#[target_feature(enable = "avx512bw,avx512bf16")]
pub fn backward(gradient: &mut [Lanes], standardised: &[Lanes], [_, variance]: [f32; 2]) {
    let mean = Lanes::splat(average(gradient, standardised, |g, _| g));
    let slope = Lanes::splat(average(gradient, standardised, |g, x| g * x));
    let gain = Lanes::splat(gain(variance));
    gradient.iter_mut().zip(standardised).for_each(|(g, &x)| *g = (*g - mean - x * slope) * gain);
}

fn gain(variance: f32) -> f32 {
    (variance + EPSILON).sqrt().recip()
}

#[target_feature(enable = "avx512bw,avx512bf16")]
fn average(a: &[Lanes], b: &[Lanes], term: impl Fn(Lanes, Lanes) -> Lanes) -> f32 {
    a.iter().zip(b).fold(Lanes::ZERO, |sum, (&a, &b)| sum + term(a, b)).sum() / (LANES * a.len()) as f32
}
