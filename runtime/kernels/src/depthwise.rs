//! Convolution of each channel with a filter of its own.

use crate::channelwise::{self, Band, Block, Channelwise};
use crate::constant;
use crate::cpu::Cpu;
use crate::filter::{magnitude, peel};
use crate::layout::{Output, Scan, Steps, Window};
use crate::rescale::{Fixed, Form, OutOfRange, Registers, Rescale};
use crate::simd::{Simd, each, unrolled};

/// Channels whose weights lie together: the widest vector's.
const SHELF: usize = 16;

pub struct Depthwise {
    cpu: Cpu,
    scan: Scan,
    /// Each tap's offset in the window. Weights beyond int8 list their taps again.
    offsets: Vec<usize>,
    /// `[shelf][tap][channel of the shelf]`.
    weights: Vec<[i8; SHELF]>,
    fixed: Fixed,
    /// The side and the stride, where the window is one of the usual squares.
    square: Option<(usize, usize)>,
}
constant!(Depthwise { offsets, weights, fixed; cpu, scan, square });

impl Depthwise {
    /// `weights` is `[channel][row][column]`.
    pub fn new(
        cpu: Cpu,
        steps: Steps,
        window: Window,
        weights: &[i16],
        rescales: &[Rescale],
    ) -> Result<Self, OutOfRange> {
        let (scan, taps) = (Scan { window, steps }, window.taps());
        assert_eq!(weights.len(), rescales.len() * taps, "each channel has a weight for each tap");
        let fixed = Fixed::new(rescales, |channel| magnitude(&weights[channel * taps..][..taps]))?;
        let layers = peel(&mut weights.iter().map(|&weight| weight.into()).collect::<Vec<_>>(), taps);
        // Taps go in pairs that never straddle two layers, so an odd count is filled up with a zero weight.
        let mut offsets = scan.offsets();
        offsets.resize(taps.next_multiple_of(2), 0);
        let mut packed = Vec::new();
        for first in (0..fixed.channels).step_by(SHELF) {
            for (layer, tap) in layers.iter().flat_map(|layer| (0..offsets.len()).map(move |tap| (layer, tap))) {
                let weight = |channel| layer.get(channel * taps + tap).filter(|_| tap < taps).copied().unwrap_or(0);
                packed.push(std::array::from_fn(|lane| weight(first + lane)));
            }
        }
        let square = match window {
            Window { size: [3, 3] | [5, 5], stride: [1, 1] | [2, 2], dilation: [1, 1] } if layers.len() == 1 => {
                Some((window.size[0], window.stride[0]))
            }
            _ => None,
        };
        Ok(Self { cpu, scan, offsets: offsets.repeat(layers.len()), weights: packed, fixed, square })
    }

    /// The weights of the shelf that holds `channel`, by tap.
    #[inline(always)]
    fn shelf(&self, channel: usize) -> &[[i8; SHELF]] {
        &self.weights[channel / SHELF * self.offsets.len()..]
    }

    pub fn name(&self) -> String {
        match self.square {
            Some((3, _)) if self.fixed.is_all_narrow() => format!("{} 3×3, 16-bit sums", self.cpu),
            Some((side, _)) => format!("{} {side}×{side}", self.cpu),
            None => format!("{} any window", self.cpu),
        }
    }

    pub fn run(&self, input: &[i8], output: Output) {
        channelwise::run(self.cpu, self, [input], output);
    }
}

impl Channelwise<1> for Depthwise {
    fn channels(&self) -> usize {
        self.fixed.channels
    }

    fn scans(&self) -> [Scan; 1] {
        [self.scan]
    }

    fn reference(&self, channel: usize, [input]: [&[i8]; 1]) -> i8 {
        let taps = self.offsets.iter().zip(self.shelf(channel));
        self.fixed
            .apply(channel, taps.map(|(&at, weights)| i32::from(input[at]) * i32::from(weights[channel % SHELF])).sum())
    }

    #[inline(always)]
    unsafe fn vector<S: Simd>(&self, channel: usize, band: Band<1>) {
        unsafe {
            let weights = self.shelf(channel).as_ptr().cast::<i8>().wrapping_add(channel % SHELF);
            let rescale = self.fixed.load::<S>(channel);
            macro_rules! square {
                ($side:literal, $stride:literal, $narrow:literal, $outputs:literal) => {{
                    let weights =
                        each!($side, |row| each!($side, |column| S::load(weights.add((row * $side + column) * SHELF))));
                    band.sweep::<S, $outputs, 4>(
                        rescale.range(),
                        &Square::<S, $side, $stride, $narrow> { steps: self.scan.steps, weights, rescale },
                    )
                }};
            }
            match (self.square, rescale.form) {
                (Some((3, 1)), Form::Narrow) => square!(3, 1, true, 8),
                (Some((3, 2)), Form::Narrow) => square!(3, 2, true, 4),
                (Some((3, 1)), Form::Wide) => square!(3, 1, false, 4),
                (Some((3, 2)), Form::Wide) => square!(3, 2, false, 4),
                (Some((5, 1)), Form::Narrow | Form::Wide) => square!(5, 1, false, 4),
                (Some((5, 2)), Form::Narrow | Form::Wide) => square!(5, 2, false, 4),
                _ => band.sweep::<S, 4, 4>(rescale.range(), &AnyWindow { kernel: self, weights, rescale }),
            }
        }
    }
}

struct AnyWindow<'a, S: Simd> {
    kernel: &'a Depthwise,
    weights: *const i8,
    rescale: Registers<'a, S>,
}

impl<S: Simd> Block<S, 1> for AnyWindow<'_, S> {
    #[inline(always)]
    unsafe fn compute<const N: usize, const COLUMNS: usize>(&self, [windows]: [[*const i8; N]; 1]) -> [S::Halves; N] {
        unsafe {
            let (mut sums, mut weights) = ([S::zeros(); N], self.weights);
            for &[first, second] in self.kernel.offsets.as_chunks().0 {
                let (a, b) = (S::load(weights), S::load(weights.add(SHELF)));
                let pixels = each!(N, |n| [S::load(windows[n].add(first)), S::load(windows[n].add(second))]);
                let pairs = each!(N, |n| S::multiply(pixels[n][0], a));
                let pairs = each!(N, |n| S::multiply_add(pairs[n], pixels[n][1], b));
                sums = each!(N, |n| S::add(sums[n], pairs[n]));
                weights = weights.wrapping_add(2 * SHELF);
            }
            self.rescale.scale(sums)
        }
    }
}

/// One output's products so far.
#[derive(Clone, Copy)]
struct Sum<S: Simd> {
    run: S::Halves,
    first_run: S::Halves,
    total: S::Sums,
}

impl<S: Simd> Sum<S> {
    /// Taps come in order. If `NARROW` they are one run; otherwise each pair is, and all but the last are in `total`.
    #[inline(always)]
    unsafe fn add<const NARROW: bool>(&mut self, tap: usize, pixel: S::Bytes, weight: S::Bytes) {
        unsafe {
            match tap {
                0 => (),
                _ if NARROW || tap % 2 == 1 => return self.run = S::multiply_add(self.run, pixel, weight),
                2 => self.first_run = self.run,
                4 => self.total = S::add_halves(self.first_run, self.run),
                _ => self.total = S::add(self.total, self.run),
            }
            self.run = S::multiply(pixel, weight);
        }
    }
}

/// A square window, unrolled.
struct Square<'a, S: Simd, const SIDE: usize, const STRIDE: usize, const NARROW: bool> {
    steps: Steps,
    weights: [[S::Bytes; SIDE]; SIDE],
    rescale: Registers<'a, S>,
}

impl<S: Simd, const SIDE: usize, const STRIDE: usize, const NARROW: bool> Block<S, 1>
    for Square<'_, S, SIDE, STRIDE, NARROW>
{
    #[inline(always)]
    unsafe fn compute<const N: usize, const COLUMNS: usize>(&self, [windows]: [[*const i8; N]; 1]) -> [S::Halves; N] {
        unsafe {
            let mut sums = [Sum::<S> { run: S::zero_halves(), first_run: S::zero_halves(), total: S::zeros() }; 8];
            // Input row by input row, so that each pixel is loaded once for all the outputs that need it.
            unrolled!(|row| 0 1 2 3 4, if row < (N / COLUMNS - 1) * STRIDE + SIDE {
                let (start, last) = (windows[0].add(row * self.steps.row), (COLUMNS - 1) * STRIDE + SIDE - 1);
                let pixels = each!(11, |column| S::load(start.add(column.min(last) * self.steps.pixel)));
                unrolled!(|across| 0 1 2 3 4, unrolled!(|n| 0 1 2 3 4 5 6 7, {
                    let down = row.wrapping_sub(n / COLUMNS * STRIDE);
                    if n < N && across < SIDE && down < SIDE {
                        let pixel = pixels[n % COLUMNS * STRIDE + across];
                        sums[n].add::<NARROW>(down * SIDE + across, pixel, self.weights[down][across]);
                    }
                }));
            });
            match NARROW {
                true => self.rescale.scale_narrow(each!(N, |n| sums[n].run)),
                false => self.rescale.scale_wide(each!(N, |n| S::add(sums[n].total, sums[n].run))),
            }
        }
    }
}
