//! The greater of two lines per channel: batch norm, ReLU, leaky ReLU, clipping and a change of scale in one pass.

use crate::channelwise::{self, Band, Block, Channelwise};
use crate::constant;
use crate::cpu::Cpu;
use crate::layout::{Output, Scan, Steps};
use crate::rescale::{Fixed, OutOfRange, Registers, Rescale};
use crate::simd::{Simd, each};

/// The steepest line, and the largest offset, that 16-bit arithmetic holds.
const MAX_SCALE: f64 = 15.9;
const MAX_OFFSET: f64 = 1800.0;

pub struct Ramp {
    cpu: Cpu,
    scan: Scan,
    first: Fixed,
    /// Absent where it never shows above the first.
    second: Option<Fixed>,
    /// By channel: the lines are flattened by this many bits, and their result is shifted back.
    boosts: Vec<i16>,
}
constant!(Ramp { first, second, boosts; cpu, scan });

impl Ramp {
    /// Each channel's output is the greater of its two [`Rescale`]s of the input, which share one range. A line steeper
    /// than 8 is off by less than 1/64 of what one step of the input changes, instead of an eighth of a unit.
    pub fn new(cpu: Cpu, steps: Steps, lines: &[[Rescale; 2]]) -> Result<Self, OutOfRange> {
        assert!(lines.iter().all(|[a, b]| (a.low, a.high) == (b.low, b.high)), "a channel has one range");
        let (boosts, flat): (Vec<_>, Vec<_>) = lines.iter().map(|&pair| flatten(pair)).collect::<Result<_, _>>()?;
        let line = |index: usize| Fixed::narrow(&flat.iter().map(|pair| pair[index]).collect::<Vec<_>>());
        let second = lines.iter().any(second_shows).then(|| line(1)).transpose()?;
        Ok(Self { cpu, scan: Scan::points(steps), first: line(0)?, second, boosts })
    }

    pub fn name(&self) -> String {
        format!("{} {}", self.cpu, if self.second.is_some() { "two lines" } else { "one line" })
    }

    pub fn run(&self, input: &[i8], output: Output) {
        channelwise::run(self.cpu, self, [input], output);
    }
}

/// A channel's boost, and its lines for an input that has been raised by eight bits.
fn flatten(pair: [Rescale; 2]) -> Result<(i16, [Rescale; 2]), OutOfRange> {
    // Past this offset no input brings a line back into the output's range.
    let reach = |line: Rescale| 128.0 * line.scale.abs() + 130.0;
    let pair = pair.map(|line| Rescale { offset: line.offset.max(-reach(line)).min(reach(line)), ..line });
    let flattened = |boost: i16| {
        let factor = f64::from(1 << boost);
        let fits =
            pair.iter().all(|line| line.scale.abs() <= MAX_SCALE * factor && line.offset.abs() <= MAX_OFFSET * factor);
        fits.then(|| {
            (
                boost,
                pair.map(|line| Rescale { scale: line.scale / factor / 256.0, offset: line.offset / factor, ..line }),
            )
        })
    };
    (0..15).find_map(flattened).ok_or(OutOfRange)
}

/// The second line's lead over the first, or over the floor, is greatest at an end or where those two meet.
fn second_shows([a, b]: &[Rescale; 2]) -> bool {
    let floor = f64::from(a.low) + 0.4;
    let corner = if a.scale == 0.0 { 0.0 } else { ((floor - a.offset) / a.scale).clamp(-128.0, 127.0) };
    [-128.0, corner, 127.0].iter().any(|x| b.scale * x + b.offset > floor.max(a.scale * x + a.offset) + 1e-9)
}

impl Channelwise<1> for Ramp {
    fn channels(&self) -> usize {
        self.first.channels
    }

    fn scans(&self) -> [Scan; 1] {
        [self.scan]
    }

    fn reference(&self, channel: usize, [input]: [&[i8]; 1]) -> i8 {
        let line = |line: &Fixed| line.scale(channel, i32::from(input[0]) * 256);
        let greater = line(&self.first).max(self.second.as_ref().map_or(i64::MIN, line));
        self.first.round(channel, greater << self.boosts[channel])
    }

    #[inline(always)]
    unsafe fn vector<S: Simd>(&self, channel: usize, band: Band<1>) {
        unsafe {
            let boosts = &self.boosts[channel..channel + S::LANES];
            let boosts =
                (boosts.iter().fold(0, |any, boost| any | boost) != 0).then_some(S::load_halves(boosts.as_ptr()));
            let first = self.first.load_narrow::<S>(channel);
            match &self.second {
                None => band.sweep::<S, 8, 4>(first.range(), &Lines { lines: [first], boosts }),
                Some(second) => {
                    band.sweep::<S, 8, 4>(first.range(), &Lines { lines: [first, second.load_narrow(channel)], boosts })
                }
            }
        }
    }
}

struct Lines<'a, S: Simd, const COUNT: usize> {
    lines: [Registers<'a, S>; COUNT],
    boosts: Option<S::Halves>,
}

impl<S: Simd, const COUNT: usize> Block<S, 1> for Lines<'_, S, COUNT> {
    #[inline(always)]
    unsafe fn compute<const N: usize, const COLUMNS: usize>(&self, [pixels]: [[*const i8; N]; 1]) -> [S::Halves; N] {
        unsafe {
            let bytes = each!(N, |n| S::load(pixels[n]));
            let raised = each!(N, |n| S::raise(bytes[n]));
            let lines = each!(COUNT, |line| self.lines[line].scale_narrow(raised));
            let greater = if COUNT == 1 { lines[0] } else { each!(N, |n| S::max(lines[0][n], lines[COUNT - 1][n])) };
            let Some(boosts) = self.boosts else { return greater };
            each!(N, |n| S::shift_halves(greater[n], boosts))
        }
    }
}
