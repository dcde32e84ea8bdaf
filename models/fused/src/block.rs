//! A dense block up to its standardising: activation, depthwise 3×3, pointwise.

use std::array::from_fn;

use crate::band::{Band, Filter, TILE, correlate, mix};
use crate::lanes::{Lanes, Pair, prefetch};

/// The input channels that are filtered before they are mixed.
const CHUNK: usize = 32;
/// Added to the distance between scratch planes, so that they fall into different sets of the cache.
const SKEW: usize = 3;

pub struct Block {
    filters: Vec<Filter>,
    biases: Vec<f32>,
    /// For each tile of outputs, each pair of inputs.
    weights: Vec<[Pair; TILE]>,
    /// For each tile of inputs, each pair of outputs.
    transposed: Vec<[Pair; TILE]>,
}

impl Block {
    /// Gains, shifts, depthwise filters and biases, pointwise weights and biases.
    pub fn parameters(inputs: usize, growth: usize) -> usize {
        inputs * (12 + growth) + growth
    }

    pub fn new(inputs: usize, growth: usize, parameters: &[f32]) -> Self {
        let filter = |input: usize| Filter {
            gain: parameters[input],
            shift: parameters[inputs + input],
            taps: from_fn(|tap| parameters[2 * inputs + 9 * input + tap]),
            bias: parameters[11 * inputs + input],
        };
        let (matrix, biases) = parameters[12 * inputs..].split_at(growth * inputs);
        Self {
            filters: (0..inputs).map(filter).collect(),
            biases: biases.to_vec(),
            weights: tiles(growth, inputs, |output, input| matrix[output * inputs + input]),
            transposed: tiles(inputs, growth, |input, output| matrix[output * inputs + input]),
        }
    }

    #[target_feature(enable = "avx512bw,avx512bf16")]
    pub fn forward(&self, side: usize, x: &[Lanes], y: &mut [Lanes], scratch: &mut Vec<Lanes>) {
        let (plane, pairs) = (side * side, self.filters.len() / 2);
        y.chunks_mut(plane).zip(&self.biases).for_each(|(y, &bias)| y.fill(Lanes::splat(bias)));
        for band in Band::all(side) {
            let (pixels, stride) = (band.pixels(), band.pixels().len() + SKEW);
            let [activated, filtered] = carve(scratch, [band.padded_length(), CHUNK / 2 * stride]);
            activated.fill(Lanes::ZERO);
            for (chunk, (filters, x)) in self.filters.chunks(CHUNK).zip(x.chunks(CHUNK * plane)).enumerate() {
                for (index, (filter, x)) in filters.iter().zip(x.chunks(plane)).enumerate() {
                    band.activate(x, filter, activated);
                    let next = x.as_ptr().wrapping_add(plane + pixels.start);
                    let out = filtered[index / 2 * stride..][..pixels.len()].as_chunks_mut::<2>().0;
                    band.depthwise(activated, filter, |pixel, [a, b]| {
                        (0..2).for_each(|offset| prefetch(next.wrapping_add(pixel + offset)));
                        let out = &mut out[pixel / 2];
                        *out = if index % 2 == 0 { [a, b] } else { [out[0].pair(a), out[1].pair(b)] };
                    });
                }
                for pixel in (0..pixels.len()).step_by(2) {
                    for (weights, y) in self.weights.chunks(pairs).zip(y.chunks_mut(TILE * plane)) {
                        let sums = mix(&weights[chunk * CHUNK / 2..][..filters.len() / 2], &filtered[pixel..], stride);
                        for (output, [a, b]) in sums.into_iter().enumerate() {
                            let y = &mut y[output * plane + pixels.start + pixel..][..2];
                            y[0] += a;
                            y[1] += b;
                        }
                    }
                }
            }
        }
    }

    /// Adds to `x_gradient`, and to `gradients`, where biases get nothing: standardising takes them away again.
    /// Computing the filtered channels anew is cheaper than having kept them.
    #[target_feature(enable = "avx512bw,avx512bf16")]
    pub fn backward(
        &self,
        side: usize,
        (x, x_gradient): (&[Lanes], &mut [Lanes]),
        y_gradient: &[Lanes],
        gradients: &mut [f32],
        scratch: &mut Vec<Lanes>,
    ) {
        let (plane, inputs, growth) = (side * side, self.filters.len(), self.biases.len());
        let mut sums = vec![Filter::default(); inputs];
        for band in Band::all(side) {
            let half = band.pixels().len() / 2;
            let (padded, paired, packed) = (band.padded_length(), band.reach().len() + SKEW, half + SKEW);
            let [activated, filtered_gradient, y_paired, y_packed, filtered] =
                carve(scratch, [padded, TILE * padded, growth / 2 * paired, growth * packed, TILE * packed]);
            activated.fill(Lanes::ZERO);
            filtered_gradient.fill(Lanes::ZERO);
            for (two, out) in y_gradient.chunks(2 * plane).zip(y_paired.chunks_mut(paired)) {
                band.reach().zip(out).for_each(|(pixel, out)| *out = two[pixel].pair(two[plane + pixel]));
            }
            for (one, out) in y_gradient.chunks(plane).zip(y_packed.chunks_mut(packed)) {
                one[band.pixels()].chunks_exact(2).zip(out).for_each(|(two, out)| *out = two[0].pack(two[1]));
            }

            for (first, weights) in (0..inputs).step_by(TILE).zip(self.transposed.chunks(growth / 2)) {
                for (row, start) in band.padded_rows().enumerate() {
                    for column in (0..side).step_by(2) {
                        let mixed = mix(weights, &y_paired[row * side + column..], paired);
                        for (index, two) in mixed.into_iter().enumerate() {
                            filtered_gradient[index * padded + start + column..][..2].copy_from_slice(&two);
                        }
                    }
                }
                for (index, input) in (first..first + TILE).enumerate() {
                    let (filter, own) = (&self.filters[input], input * plane..(input + 1) * plane);
                    band.activate(&x[own.clone()], filter, activated);
                    let out = &mut filtered[index * packed..];
                    band.depthwise(activated, filter, |pixel, [a, b]| out[pixel / 2] = a.pack(b));
                    let planes = (&x[own.clone()], &mut x_gradient[own]);
                    band.depthwise_backward(
                        planes,
                        (activated, &filtered_gradient[index * padded..]),
                        filter,
                        &mut sums[input],
                    );
                }
                for input in (0..TILE).step_by(4) {
                    for output in (0..growth).step_by(4) {
                        let products =
                            correlate(&y_packed[output * packed..], &filtered[input * packed..], packed, half);
                        for (row, products) in products.chunks(4).enumerate() {
                            let row = &mut gradients[(12 + output + row) * inputs + first + input..][..4];
                            row.iter_mut().zip(products).for_each(|(sum, product)| *sum += product);
                        }
                    }
                }
            }
        }
        for (input, sums) in sums.iter().enumerate() {
            (gradients[input], gradients[inputs + input]) = (sums.gain, sums.shift);
            gradients[2 * inputs + 9 * input..][..9].copy_from_slice(&sums.taps);
        }
    }
}

/// A matrix as `mix` reads it.
fn tiles(rows: usize, columns: usize, at: impl Fn(usize, usize) -> f32) -> Vec<[Pair; TILE]> {
    let corners = (0..rows).step_by(TILE).flat_map(|row| (0..columns).step_by(2).map(move |column| (row, column)));
    corners.map(|(row, column)| from_fn(|i| Pair::new(at(row + i, column), at(row + i, column + 1)))).collect()
}

fn carve<const N: usize>(scratch: &mut Vec<Lanes>, lengths: [usize; N]) -> [&mut [Lanes]; N] {
    scratch.resize(scratch.len().max(lengths.iter().sum()), Lanes::ZERO);
    let mut rest = scratch.as_mut_slice();
    lengths.map(|length| rest.split_off_mut(..length).expect("the scratch has grown to hold them all"))
}
