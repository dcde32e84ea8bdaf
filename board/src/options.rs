//! What a user can say about a source, on the command line or in a configuration file.

use std::fmt;
use std::str::FromStr;

use serde::de::{self, Deserialize, Deserializer};

use crate::clock::Rate;
use crate::colour::{Colour, Matrix, Range};
use crate::error::Problem;
use crate::frame::{Format, Layout, Size};
use crate::region::{Region, Window};

/// Each value parses from the same text with `FromStr` and with serde.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// Of a camera's mode, or of a stream's headerless frames.
    pub size: Option<Size>,
    /// Likewise.
    pub format: Option<Encoding>,
    /// The rate to ask of a camera, or that a stream has.
    pub fps: Option<Rate>,
    /// The part of each frame that counts.
    pub region: Option<Region>,
    /// Overrules the driver or the header.
    pub matrix: Option<Matrix>,
    /// Likewise.
    pub range: Option<Range>,
    /// Treat a stream as a camera.
    pub live: bool,
}

impl Options {
    /// The part that counts of a frame of this size.
    pub(crate) fn window(&self, frame: Size) -> Result<Window, Problem> {
        self.region.map_or(Ok(Window::whole(frame)), |region| region.within(frame))
    }

    pub(crate) fn has_region_in_pixels(&self) -> bool {
        self.region.is_some_and(|region| !region.is_relative())
    }

    /// `layout`, with the user's colour and region.
    pub(crate) fn apply(&self, layout: Layout) -> Result<Layout, Problem> {
        let Colour { matrix, range } = layout.colour();
        let colour = Colour { matrix: self.matrix.unwrap_or(matrix), range: self.range.unwrap_or(range) };
        self.region.map_or(Ok(layout), |region| layout.with_region(region)).map(|it| it.with_colour(colour))
    }
}

/// How a frame's pixels become bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Raw(Format),
    Mjpeg,
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Raw(format) => format.fmt(f),
            Self::Mjpeg => f.write_str("mjpeg"),
        }
    }
}

impl FromStr for Encoding {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if ["mjpeg", "mjpg"].iter().any(|name| name.eq_ignore_ascii_case(text.trim())) {
            return Ok(Self::Mjpeg);
        }
        text.parse().map(Self::Raw).map_err(|formats| format!("{formats}, mjpeg"))
    }
}

/// Takes a number as the text that it was written as, so that `fps = 30` needs no quotes.
struct Text;

impl de::Visitor<'_> for Text {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a number")
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.to_owned())
    }

    fn visit_i64<E>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_u64<E>(self, number: u64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_f64<E>(self, number: f64) -> Result<String, E> {
        Ok(number.to_string())
    }
}

macro_rules! deserialize_from_text {
    ($($type:ty),*) => {$(
        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                from.deserialize_any(Text)?.parse().map_err(de::Error::custom)
            }
        }
    )*};
}

deserialize_from_text!(Size, Encoding, Rate, Region, Matrix, Range);
