//! How a frame becomes a network's input.

use forewarn_board::{Fit, Size};
use forewarn_kernels::constant;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preprocessing {
    pub width: usize,
    pub height: usize,
    #[serde(with = "FitName")]
    pub fit: Fit,
    #[serde(default)]
    pub channels: Channels,
    /// For red, green and blue, on the 0 to 1 scale.
    pub mean: [f32; 3],
    pub std: [f32; 3],
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Fit", rename_all = "lowercase")]
enum FitName {
    Crop,
    Stretch,
    Centre(f32),
}

/// The order in which the networks take the colours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Channels {
    #[default]
    Rgb,
    Bgr,
}

impl Preprocessing {
    pub fn size(&self) -> Size {
        Size { width: self.width, height: self.height }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        self.size().checked().map_err(|problem| format!("`width` and `height`: {problem}"))?;
        if let Fit::Centre(share) = self.fit
            && !(0.1..=1.0).contains(&share)
        {
            return Err(format!("the crop's share is {share} but must be from 0.1 to 1"));
        }
        let scale = "on the 0 to 1 scale; divide values on the 0 to 255 scale by 255";
        if !self.mean.iter().all(|mean| (0.0..=1.0).contains(mean)) {
            return Err(format!("`mean` is {:?} but must be {scale}", self.mean));
        }
        if !self.std.iter().all(|std| (1e-6..=2.0).contains(std)) {
            return Err(format!("`std` is {:?} but must be above 0 and {scale}", self.std));
        }
        Ok(())
    }
}

/// RGB bytes to one network's floats, by table.
#[derive(Clone)]
pub(super) struct Normaliser {
    /// For each of the network's channels, its colour and that colour's table.
    channels: [(usize, Box<[f32; 256]>); 3],
    channels_last: bool,
}
constant!(Normaliser { channels; channels_last });

impl Normaliser {
    pub fn new(Preprocessing { channels, mean, std, .. }: &Preprocessing, channels_last: bool) -> Self {
        let table = |colour: usize| std::array::from_fn(|byte| (byte as f32 / 255.0 - mean[colour]) / std[colour]);
        let colours = match channels {
            Channels::Rgb => [0, 1, 2],
            Channels::Bgr => [2, 1, 0],
        };
        Self { channels: colours.map(|colour| (colour, table(colour).into())), channels_last }
    }

    pub fn fill(&self, rgb: &[u8], input: &mut [f32]) {
        let pixels = rgb.as_chunks::<3>().0;
        if self.channels_last {
            for (values, pixel) in input.as_chunks_mut::<3>().0.iter_mut().zip(pixels) {
                *values = self.channels.each_ref().map(|(colour, table)| table[usize::from(pixel[*colour])]);
            }
        } else {
            for (plane, &(colour, ref table)) in input.chunks_exact_mut(pixels.len()).zip(&self.channels) {
                for (value, pixel) in plane.iter_mut().zip(pixels) {
                    *value = table[usize::from(pixel[colour])];
                }
            }
        }
    }
}
