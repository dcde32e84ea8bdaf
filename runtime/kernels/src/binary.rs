//! The sum or product of two tensors: residual connections and squeeze-and-excite gates.

use crate::channelwise::{self, Band, Block, Channelwise};
use crate::constant;
use crate::cpu::Cpu;
use crate::layout::{Output, Scan, Steps};
use crate::rescale::{Fixed, OutOfRange, Registers, Rescale};
use crate::simd::{Simd, each};

/// What to do with the two inputs once their zero points are taken off.
pub enum Combine {
    /// Their sum, each with a weight per channel.
    Sum([Vec<i16>; 2]),
    Product,
}
constant!(
    enum Combine {
        Sum(weights),
        Product,
    }
);

pub struct Binary {
    cpu: Cpu,
    scans: [Scan; 2],
    zeros: [Vec<i8>; 2],
    combine: Combine,
    fixed: Fixed,
}
constant!(Binary { zeros, combine, fixed; cpu, scans });

impl Binary {
    /// `zeros` holds each input's zero point for each channel.
    pub fn new(
        cpu: Cpu,
        steps: [Steps; 2],
        zeros: [Vec<i8>; 2],
        combine: Combine,
        rescales: &[Rescale],
    ) -> Result<Self, OutOfRange> {
        assert!(zeros.iter().all(|zeros| zeros.len() == rescales.len()), "each channel has its zero points");
        let fixed = Fixed::new(rescales, |channel| match &combine {
            Combine::Sum(weights) => weights.iter().map(|side| 255 * u64::from(side[channel].unsigned_abs())).sum(),
            Combine::Product => 255 * 255,
        })?;
        Ok(Self { cpu, scans: steps.map(Scan::points), zeros, combine, fixed })
    }

    pub fn run(&self, inputs: [&[i8]; 2], output: Output) {
        channelwise::run(self.cpu, self, inputs, output);
    }
}

impl Channelwise<2> for Binary {
    fn channels(&self) -> usize {
        self.fixed.channels
    }

    fn scans(&self) -> [Scan; 2] {
        self.scans
    }

    fn reference(&self, channel: usize, inputs: [&[i8]; 2]) -> i8 {
        let [a, b] = each!(2, |side| i32::from(inputs[side][0]) - i32::from(self.zeros[side][channel]));
        let sum = match &self.combine {
            Combine::Sum([first, second]) => a * i32::from(first[channel]) + b * i32::from(second[channel]),
            Combine::Product => a * b,
        };
        self.fixed.apply(channel, sum)
    }

    #[inline(always)]
    unsafe fn vector<S: Simd>(&self, channel: usize, band: Band<2>) {
        unsafe {
            let weights = match &self.combine {
                Combine::Sum(weights) => Some(each!(2, |side| S::load_halves(weights[side].as_ptr().add(channel)))),
                Combine::Product => None,
            };
            let zeros = each!(2, |side| S::load(self.zeros[side].as_ptr().add(channel)));
            let rescale = self.fixed.load::<S>(channel);
            band.sweep::<S, 4, 4>(rescale.range(), &Operands { zeros, weights, rescale });
        }
    }
}

struct Operands<'a, S: Simd> {
    zeros: [S::Bytes; 2],
    weights: Option<[S::Halves; 2]>,
    rescale: Registers<'a, S>,
}

impl<S: Simd> Block<S, 2> for Operands<'_, S> {
    #[inline(always)]
    unsafe fn compute<const N: usize, const COLUMNS: usize>(&self, inputs: [[*const i8; N]; 2]) -> [S::Halves; N] {
        unsafe {
            let bytes = each!(2, |side| each!(N, |n| S::load(inputs[side][n])));
            let [a, b] = each!(2, |side| each!(N, |n| S::subtract(bytes[side][n], self.zeros[side])));

            self.rescale.scale(match self.weights {
                Some([first, second]) => {
                    each!(N, |n| S::add_product(S::add_product(S::zeros(), a[n], first), b[n], second))
                }
                None => each!(N, |n| S::add_product(S::zeros(), a[n], b[n])),
            })
        }
    }
}
