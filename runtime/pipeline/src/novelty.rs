//! How far the task net's last features lie from where they lay on the calibration's good pictures.
//!
//! Features are compared as integers, so every architecture gives the same bits. Stored bundles depend on these
//! definitions.

use std::ops::RangeInclusive;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use forewarn_kernels::constant;
use serde::{Deserialize, Serialize};

/// Fewer features say no more than the scores do. More would overflow a sum of products, and bloat the bundle.
pub(crate) const FEATURES: RangeInclusive<usize> = 8..=16_384;
/// The most pictures that a bundle remembers. Each costs a frame one product for each feature.
pub(crate) const REMEMBERED: usize = 256;
const NEIGHBOURS: usize = 3;

/// The direction of one picture's features.
#[derive(Clone, Debug)]
pub struct Signature {
    codes: Arc<[i8]>,
    length: f64,
}
constant!(Signature { codes; length });

impl Signature {
    /// `None` unless all features are finite.
    pub(crate) fn new(features: &[f32]) -> Option<Self> {
        let largest = features.iter().fold(f32::MIN_POSITIVE, |largest, feature| largest.max(feature.abs()));
        let codes = features.iter().map(|feature| (feature / largest * 127.0).round() as i8);
        features.iter().all(|feature| feature.is_finite()).then(|| Self::of_codes(codes.collect()))
    }

    fn of_codes(codes: Arc<[i8]>) -> Self {
        Self { length: f64::from(dot(&codes, &codes)).sqrt().max(1.0), codes }
    }

    /// The mean cosine distance to the nearest few of `others`: 0 for a copy, 1 with no feature in common.
    pub(crate) fn novelty<'a>(&self, others: impl IntoIterator<Item = &'a Self>) -> f32 {
        let mut nearest = [2.0; NEIGHBOURS];
        for other in others {
            let distance = 1.0 - f64::from(dot(&self.codes, &other.codes)) / (self.length * other.length);
            if distance < nearest[NEIGHBOURS - 1] {
                nearest[NEIGHBOURS - 1] = distance.max(0.0);
                nearest.sort_unstable_by(f64::total_cmp);
            }
        }
        (nearest.iter().sum::<f64>() / NEIGHBOURS as f64) as f32
    }
}

fn dot(a: &[i8], b: &[i8]) -> i32 {
    a.iter().zip(b).map(|(&a, &b)| i32::from(i16::from(a) * i16::from(b))).sum()
}

/// Signatures of good pictures, all of one length.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct Familiar(pub(crate) Vec<Signature>);

impl Familiar {
    pub(crate) fn features(&self) -> usize {
        self.0[0].codes.len()
    }
}

/// A line of Base64 for each picture.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    features: String,
}

impl From<Familiar> for Stored {
    fn from(Familiar(signatures): Familiar) -> Self {
        let bytes = |signature: &Signature| signature.codes.iter().map(|code| code.cast_unsigned()).collect::<Vec<_>>();
        Self { features: signatures.iter().map(|signature| BASE64_STANDARD.encode(bytes(signature)) + "\n").collect() }
    }
}

impl TryFrom<Stored> for Familiar {
    type Error = &'static str;

    fn try_from(Stored { features }: Stored) -> Result<Self, Self::Error> {
        let rows: Result<Vec<_>, _> = features.split_whitespace().map(|line| BASE64_STANDARD.decode(line)).collect();
        let is_table = |rows: &Vec<Vec<u8>>| {
            !rows.is_empty() && rows.iter().all(|row| row.len() == rows[0].len() && FEATURES.contains(&row.len()))
        };
        let rows = rows.ok().filter(is_table).ok_or("`features` is damaged")?;
        Ok(Self(
            rows.into_iter().map(|row| Signature::of_codes(row.into_iter().map(u8::cast_signed).collect())).collect(),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Features in a plane, at an angle in degrees.
    fn at(degrees: f32, length: f32) -> Signature {
        let (sine, cosine) = degrees.to_radians().sin_cos();
        Signature::new(&[0.0, length * cosine, 0.0, 0.0, 0.0, 0.0, 0.0, length * sine]).unwrap()
    }

    #[test]
    fn novelty_is_the_mean_cosine_distance_to_the_three_nearest() {
        let others = [at(180.0, 1.0), at(-60.0, 1e-20), at(0.0, 3.0), at(120.0, 1.0), at(90.0, 1e30)];
        assert!((at(0.0, 0.5).novelty(&others) - (0.0 + 0.5 + 1.0) / 3.0).abs() < 0.002);
        assert_eq!(at(0.0, 0.0).novelty(&others), 1.0);
        assert!(Signature::new(&[1.0, f32::NAN]).is_none());
    }

    #[test]
    fn stored_features_come_back_whatever_the_line_ends_and_damage_is_refused() {
        let text = toml::to_string(&Familiar(vec![at(0.0, 1.0), at(-90.0, 1.0)])).unwrap();
        assert_eq!(text, "features = \"\"\"\nAH8AAAAAAAA=\nAAAAAAAAAIE=\n\"\"\"\n");
        let back: Familiar = toml::from_str(&text.replace('\n', "\r\n")).unwrap();
        assert_eq!(*back.0[1].codes, [0, 0, 0, 0, 0, 0, 0, -127]);
        for damaged in [text.replace("AIE=", ""), text.replace("AH", "?"), "features = ''".into()] {
            assert!(toml::from_str::<Familiar>(&damaged).is_err(), "{damaged}");
        }
    }
}
