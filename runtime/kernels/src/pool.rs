//! The sum or the maximum over a window.

use crate::GROUP;
use crate::channelwise::{self, Band, Block, Channelwise};
use crate::constant;
use crate::cpu::Cpu;
use crate::layout::{Output, Scan, Steps, Window};
use crate::rescale::{Fixed, OutOfRange, Registers, Rescale};
use crate::simd::{Simd, each};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduce {
    Sum,
    Max,
}

pub struct Pool {
    cpu: Cpu,
    scan: Scan,
    offsets: Vec<usize>,
    reduce: Reduce,
    fixed: Fixed,
}
constant!(Pool { offsets, fixed; cpu, scan, reduce });

impl Pool {
    pub fn new(
        cpu: Cpu,
        steps: Steps,
        window: Window,
        reduce: Reduce,
        rescales: &[Rescale],
    ) -> Result<Self, OutOfRange> {
        let terms = if reduce == Reduce::Sum { window.taps() } else { 1 };
        let fixed = Fixed::new(rescales, |_| 128 * terms as u64)?;
        let scan = Scan { window, steps };
        Ok(Self { cpu, scan, offsets: scan.offsets(), reduce, fixed })
    }

    pub fn run(&self, input: &[i8], output: Output) {
        if self.cpu == Cpu::REFERENCE || (self.reduce, output.rows, output.columns) != (Reduce::Sum, 1, 1) {
            return channelwise::run(self.cpu, self, [input], output);
        }
        let mut done = 0;
        self.sum_one::<64>(input, output.data, &mut done);
        self.sum_one::<32>(input, output.data, &mut done);
        self.sum_one::<GROUP>(input, output.data, &mut done);
    }

    /// A global average has one output pixel, so it takes its parallel work from `WIDTH` channels at a time.
    fn sum_one<const WIDTH: usize>(&self, input: &[i8], output: &mut [i8], done: &mut usize) {
        for outputs in output[*done..self.fixed.channels].as_chunks_mut::<WIDTH>().0 {
            let mut sums = [0; WIDTH];
            // 256 bytes add up within 16 bits.
            for offsets in self.offsets.chunks(256) {
                let mut run = [0_i16; WIDTH];
                for offset in offsets {
                    run.iter_mut()
                        .zip(&input[offset + *done..][..WIDTH])
                        .for_each(|(run, &byte)| *run += i16::from(byte));
                }
                sums.iter_mut().zip(run).for_each(|(sum, run)| *sum += i32::from(run));
            }
            *outputs = std::array::from_fn(|lane| self.fixed.apply(*done + lane, sums[lane]));
            *done += WIDTH;
        }
    }
}

impl Channelwise<1> for Pool {
    fn channels(&self) -> usize {
        self.fixed.channels
    }

    fn scans(&self) -> [Scan; 1] {
        [self.scan]
    }

    fn reference(&self, channel: usize, [input]: [&[i8]; 1]) -> i8 {
        let taps = self.offsets.iter().map(|&offset| i32::from(input[offset]));
        let reduced = match self.reduce {
            Reduce::Sum => taps.sum(),
            Reduce::Max => taps.fold(i32::MIN, i32::max),
        };
        self.fixed.apply(channel, reduced)
    }

    #[inline(always)]
    unsafe fn vector<S: Simd>(&self, channel: usize, band: Band<1>) {
        unsafe {
            let rescale = self.fixed.load::<S>(channel);
            band.sweep::<S, 4, 4>(rescale.range(), &Reduction { pool: self, rescale });
        }
    }
}

struct Reduction<'a, S: Simd> {
    pool: &'a Pool,
    rescale: Registers<'a, S>,
}

impl<S: Simd> Block<S, 1> for Reduction<'_, S> {
    #[inline(always)]
    unsafe fn compute<const N: usize, const COLUMNS: usize>(&self, [windows]: [[*const i8; N]; 1]) -> [S::Halves; N] {
        unsafe {
            let (mut sums, mut last) = ([S::zeros(); N], tap::<S, N>(windows, 0));
            let offsets = &self.pool.offsets[1..];
            match self.pool.reduce {
                Reduce::Sum => {
                    for &offset in offsets {
                        sums = each!(N, |n| S::add(sums[n], last[n]));
                        last = tap::<S, N>(windows, offset);
                    }
                }
                Reduce::Max => {
                    for &offset in offsets {
                        let next = tap::<S, N>(windows, offset);
                        last = each!(N, |n| S::max(last[n], next[n]));
                    }
                }
            }
            self.rescale.scale(each!(N, |n| S::add(sums[n], last[n])))
        }
    }
}

#[inline(always)]
unsafe fn tap<S: Simd, const N: usize>(windows: [*const i8; N], offset: usize) -> [S::Halves; N] {
    let bytes = each!(N, |n| unsafe { S::load(windows[n].add(offset)) });
    each!(N, |n| unsafe { S::widen(bytes[n]) })
}
