//! From an exact sum to an int8 value: the one place where a kernel rounds.

use std::fmt;

use crate::GROUP;
use crate::constant;
use crate::simd::{Simd, each};

/// Bits below the output's unit that survive until the last rounding.
pub(crate) const FRACTION: i32 = 4;

/// With an offset no larger than this, a 16-bit value that has saturated still saturates the output.
const MAX_OFFSET: f64 = 30_000.0;

/// A shifted sum and a shifted bias stay below this, so that neither they nor their total overflow.
const MAX_SUM: u64 = 1 << 29;

/// One channel's output is `scale * sum + offset`, rounded and held within `low..=high`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rescale {
    pub scale: f64,
    pub offset: f64,
    pub low: i8,
    pub high: i8,
}

impl Rescale {
    /// For the channels that only fill up a group.
    pub const UNUSED: Self = Self { scale: 0.0, offset: 0.0, low: i8::MIN, high: i8::MAX };
}

/// A scale that is not finite, or that takes the largest possible sum beyond 32-bit arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfRange;

impl fmt::Display for OutOfRange {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("its scales do not fit 32-bit arithmetic")
    }
}

impl std::error::Error for OutOfRange {}

/// What the formula needs for a channel. Each form can compute the ones before it, with the same bits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Form {
    /// The sum and the multiplier fit 16 bits, which halves the instructions.
    Narrow,
    Wide,
    /// The scale needs a shift, or the offset a bias.
    Extreme,
}
constant!(copies: Form);

/// The [`Rescale`]s of a layer in fixed point, within an eighth of a unit of the real thing. See [`Fixed::apply`].
#[derive(Default)]
pub(crate) struct Fixed {
    pub channels: usize,
    /// Empty, like `shift`, where no form is extreme.
    bias: Vec<i32>,
    shift: Vec<i32>,
    /// Empty where only the narrow one is used.
    multiplier: Vec<i32>,
    narrow_multiplier: Vec<i16>,
    offset: Vec<i16>,
    /// Empty, like `high`, unless it `clamps`.
    low: Vec<i8>,
    high: Vec<i8>,
    /// By group.
    forms: Vec<Form>,
    /// Whether any channel is held within less than the range of int8.
    clamps: bool,
}
constant!(Fixed { bias, shift, multiplier, narrow_multiplier, offset, low, high, forms; channels, clamps });

impl Fixed {
    /// `bound(channel)` is the largest magnitude that the channel's sum can have.
    pub fn new(rescales: &[Rescale], bound: impl Fn(usize) -> u64) -> Result<Self, OutOfRange> {
        assert!(rescales.len().is_multiple_of(GROUP), "channels come in whole groups");
        let mut fixed = Self { channels: rescales.len(), ..Self::default() };
        for (group, rescales) in rescales.chunks(GROUP).enumerate() {
            let mut form = Form::Narrow;
            for (lane, &rescale) in rescales.iter().enumerate() {
                form = form.max(fixed.push(rescale, bound(group * GROUP + lane))?);
            }
            fixed.forms.push(form);
        }
        // One group more, so that a vector of two groups can be loaded from the last.
        (0..GROUP).try_for_each(|_| fixed.push(Rescale::UNUSED, 0).map(drop))?;
        fixed.forms.push(Form::Narrow);
        // What is kept is checked for flipped bits with every inference.
        if !fixed.forms.contains(&Form::Extreme) {
            (fixed.bias, fixed.shift) = Default::default();
        }
        if !fixed.clamps {
            (fixed.low, fixed.high) = Default::default();
        }
        Ok(fixed)
    }

    /// For sums that fit 16 bits, with scales that do too. It is loaded with `load_narrow`.
    pub fn narrow(rescales: &[Rescale]) -> Result<Self, OutOfRange> {
        let fixed = Self::new(rescales, |_| i16::MAX as u64)?;
        if fixed.is_all_narrow() { Ok(Self { multiplier: Vec::new(), ..fixed }) } else { Err(OutOfRange) }
    }

    fn push(&mut self, Rescale { scale, offset, low, high }: Rescale, bound: u64) -> Result<Form, OutOfRange> {
        assert!(low <= high, "a range is empty");
        let [scale, offset] = [scale, offset].map(|value| value * f64::from(1 << FRACTION));
        let shift = (0..24).find(|shift| scale.abs() < 0.999 * f64::from(1 << shift)).ok_or(OutOfRange)?;
        let limit = MAX_SUM >> shift;
        if bound > limit || !offset.is_finite() {
            return Err(OutOfRange);
        }
        // A bias held at its limit outweighs any sum, so the output is then saturated anyway.
        let needs_bias = offset.abs() > MAX_OFFSET && scale != 0.0;
        let bias = if needs_bias { (offset / scale).round().clamp(-(limit as f64), limit as f64) } else { 0.0 };
        let narrow_multiplier = (scale * 32768.0).round() as i16;
        let (form, multiplier) = match (scale * (1_u64 << (31 - shift)) as f64).round() as i32 {
            multiplier if needs_bias || shift > 0 => (Form::Extreme, multiplier),
            multiplier if bound > i16::MAX as u64 => (Form::Wide, multiplier),
            _ => (Form::Narrow, i32::from(narrow_multiplier) << 16),
        };
        self.bias.push(bias as i32);
        self.shift.push(shift);
        self.multiplier.push(multiplier);
        self.narrow_multiplier.push(narrow_multiplier);
        self.offset.push((offset - bias * scale).round().clamp(-MAX_OFFSET, MAX_OFFSET) as i16);
        self.low.push(low);
        self.high.push(high);
        self.clamps |= (low, high) != (i8::MIN, i8::MAX);
        Ok(form)
    }

    /// The formula, which vector code must match.
    pub fn apply(&self, channel: usize, sum: i32) -> i8 {
        self.round(channel, self.scale(channel, sum))
    }

    /// Rounds down, so that `round` after it is unbiased.
    pub fn scale(&self, channel: usize, sum: i32) -> i64 {
        let extreme = self.bias.get(channel).zip(self.shift.get(channel));
        let sum = extreme.map_or(sum.into(), |(bias, shift)| i64::from(sum + bias) << shift);
        let multiplier =
            self.multiplier.get(channel).copied().unwrap_or(i32::from(self.narrow_multiplier[channel]) << 16);
        ((sum * i64::from(multiplier)) >> 31) + i64::from(self.offset[channel])
    }

    pub fn round(&self, channel: usize, scaled: i64) -> i8 {
        let rounded = (scaled + (1 << (FRACTION - 1))) >> FRACTION;
        let code = rounded.clamp(i8::MIN.into(), i8::MAX.into()) as i8;
        // `clamp` would panic where a flipped bit has crossed the bounds.
        if self.clamps { code.max(self.low[channel]).min(self.high[channel]) } else { code }
    }

    pub fn is_all_narrow(&self) -> bool {
        self.forms.iter().all(|&form| form == Form::Narrow)
    }

    /// # Safety
    /// The CPU has `S`, and `channel` is the first of one of the layer's groups. It was made by `new`.
    #[inline(always)]
    pub unsafe fn load<S: Simd>(&self, channel: usize) -> Registers<'_, S> {
        unsafe {
            Registers { multiplier: S::load_sums(self.multiplier.as_ptr().add(channel)), ..self.load_narrow(channel) }
        }
    }

    /// The same for `scale_narrow` alone, however it was made.
    #[inline(always)]
    pub unsafe fn load_narrow<S: Simd>(&self, channel: usize) -> Registers<'_, S> {
        debug_assert!(channel < self.channels);
        unsafe {
            let form = |channel: usize| *self.forms.get_unchecked(channel / GROUP);
            Registers {
                fixed: self,
                channel,
                form: form(channel).max(form(channel + S::LANES - GROUP)),
                multiplier: S::zeros(),
                narrow_multiplier: S::load_halves(self.narrow_multiplier.as_ptr().add(channel)),
                offset: S::load_halves(self.offset.as_ptr().add(channel)),
            }
        }
    }
}

/// One vector of a [`Fixed`]. Methods take several values at once, so that their latencies overlap on a core that
/// runs in order; all need a CPU that has `S`.
#[derive(Clone, Copy)]
pub(crate) struct Registers<'a, S: Simd> {
    fixed: &'a Fixed,
    channel: usize,
    pub form: Form,
    multiplier: S::Sums,
    narrow_multiplier: S::Halves,
    offset: S::Halves,
}

impl<S: Simd> Registers<'_, S> {
    /// From sums to outputs with their fraction bits.
    #[inline(always)]
    pub unsafe fn scale<const N: usize>(&self, mut sums: [S::Sums; N]) -> [S::Halves; N] {
        unsafe {
            if self.form == Form::Extreme {
                let bias = S::load_sums(self.fixed.bias.as_ptr().add(self.channel));
                let shift = S::load_sums(self.fixed.shift.as_ptr().add(self.channel));
                sums = each!(N, |n| S::shift_left(S::add_sums(sums[n], bias), shift));
            }
            self.scale_wide(sums)
        }
    }

    /// The same, where the form is not extreme.
    #[inline(always)]
    pub unsafe fn scale_wide<const N: usize>(&self, sums: [S::Sums; N]) -> [S::Halves; N] {
        unsafe { S::scale_sums(sums, self.multiplier, self.offset) }
    }

    /// The same, where the form is narrow.
    #[inline(always)]
    pub unsafe fn scale_narrow<const N: usize>(&self, sums: [S::Halves; N]) -> [S::Halves; N] {
        unsafe { S::scale_halves(sums, self.narrow_multiplier, self.offset) }
    }

    /// The lowest and highest outputs, unless they are those of int8.
    #[inline(always)]
    pub unsafe fn range(&self) -> Option<[S::Bytes; 2]> {
        let Fixed { clamps: true, low, high, .. } = self.fixed else { return None };
        unsafe { Some([S::load(low.as_ptr().add(self.channel)), S::load(high.as_ptr().add(self.channel))]) }
    }

    #[inline(always)]
    pub unsafe fn finish<const N: usize>(&self, sums: [S::Sums; N]) -> [S::Bytes; N] {
        unsafe { round::<S, N>(self.scale(sums), self.range()) }
    }
}

#[inline(always)]
pub(crate) unsafe fn round<S: Simd, const N: usize>(
    scaled: [S::Halves; N],
    range: Option<[S::Bytes; 2]>,
) -> [S::Bytes; N] {
    let bytes = each!(N, |n| unsafe { S::round(scaled[n]) });
    let Some([low, high]) = range else { return bytes };
    each!(N, |n| unsafe { S::clamp(bytes[n], low, high) })
}
