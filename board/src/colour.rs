//! From a frame's three channels to RGB, in fixed point.

use std::fmt;
use std::str::FromStr;

/// Which weights of red, green and blue make up luma.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Matrix {
    #[default]
    Bt601,
    Bt709,
    Bt2020,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Range {
    /// Black is 16, white is 235, and chroma spans 16 to 240.
    #[default]
    Limited,
    Full,
}

/// What a frame's numbers mean. RGB and grey frames have no use for the matrix.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Colour {
    pub matrix: Matrix,
    pub range: Range,
}

impl fmt::Display for Colour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{:?}, {:?} range", self.matrix, self.range).to_lowercase())
    }
}

impl FromStr for Matrix {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().to_lowercase().replace('.', "").as_str() {
            "bt601" => Ok(Self::Bt601),
            "bt709" => Ok(Self::Bt709),
            "bt2020" => Ok(Self::Bt2020),
            _ => Err("the matrices are bt601, bt709, bt2020"),
        }
    }
}

impl FromStr for Range {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().to_lowercase().as_str() {
            "limited" => Ok(Self::Limited),
            "full" => Ok(Self::Full),
            _ => Err("the ranges are limited, full"),
        }
    }
}

/// Fractional bits of the channels that a [`Converter`] takes.
pub(crate) const CHANNEL_BITS: u32 = 6;
const GAIN_BITS: u32 = 13;

#[derive(Clone, Copy)]
pub(crate) struct Converter {
    black: i32,
    luma_gain: i32,
    red_from_v: i32,
    green_from_u: i32,
    green_from_v: i32,
    blue_from_u: i32,
}

impl Converter {
    pub fn new(colour: Colour) -> Self {
        let (red, blue) = match colour.matrix {
            Matrix::Bt601 => (0.299, 0.114),
            Matrix::Bt709 => (0.2126, 0.0722),
            Matrix::Bt2020 => (0.2627, 0.0593),
        };
        let green = 1.0 - red - blue;
        let (black, luma, chroma) = match colour.range {
            Range::Limited => (16, 255.0 / 219.0, 255.0 / 224.0),
            Range::Full => (0, 1.0, 1.0),
        };
        // IEEE 754 fixes the result of these operations, so the gains are the same on every machine.
        let fixed = |gain: f64| (gain * f64::from(1 << GAIN_BITS)).round() as i32;
        Self {
            black: black << CHANNEL_BITS,
            luma_gain: fixed(luma),
            red_from_v: fixed(chroma * 2.0 * (1.0 - red)),
            green_from_u: fixed(chroma * 2.0 * (1.0 - blue) * blue / green),
            green_from_v: fixed(chroma * 2.0 * (1.0 - red) * red / green),
            blue_from_u: fixed(chroma * 2.0 * (1.0 - blue)),
        }
    }

    #[inline]
    pub fn yuv(&self, [y, u, v]: [i32; 3]) -> [u8; 3] {
        let (y, u, v) = (self.level(y), u - (128 << CHANNEL_BITS), v - (128 << CHANNEL_BITS));
        [y + self.red_from_v * v, y - self.green_from_u * u - self.green_from_v * v, y + self.blue_from_u * u].map(byte)
    }

    #[inline]
    pub fn rgb(&self, channels: [i32; 3]) -> [u8; 3] {
        channels.map(|channel| byte(self.level(channel)))
    }

    #[inline]
    fn level(&self, channel: i32) -> i32 {
        (channel - self.black) * self.luma_gain
    }
}

#[inline]
fn byte(value: i32) -> u8 {
    const BITS: u32 = CHANNEL_BITS + GAIN_BITS;
    ((value + (1 << (BITS - 1))) >> BITS).clamp(0, 255) as u8
}
