use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use forewarn_board::Fit;
use forewarn_onnx::Network;
use forewarn_pipeline::{Channels, Recipe, ScoreKind, Wrapped};

use crate::options;

/// How many times as long MobileNetV2 takes in float as in int8 on a Cortex-A53. See `docs/own-model.md`.
const FLOAT_SLOWDOWN: f64 = 2.3;

#[derive(clap::Args)]
pub struct Args {
    /// The classifier
    #[arg(value_name = "MODEL.onnx")]
    model: PathBuf,
    /// One label a line, in the order of the classifier's outputs
    #[arg(long, value_name = "FILE")]
    labels: PathBuf,
    /// The networks get (pixel / 255 - mean) / std
    #[arg(long, value_name = "R,G,B", value_parser = rgb, required_unless_present = "preset")]
    mean: Option<[f32; 3]>,
    /// The deviation, on the same 0 to 1 scale
    #[arg(long, value_name = "R,G,B", value_parser = rgb, required_unless_present = "preset")]
    std: Option<[f32; 3]>,
    /// Stands for --mean and --std
    #[arg(long, conflicts_with_all = ["mean", "std"])]
    preset: Option<Preset>,
    /// How a frame of another shape meets the input
    #[arg(long, value_parser = options::fit(), default_value = "crop")]
    fit: Fit,
    /// Keep only this central share of each side of the crop, as timm's crop_pct does
    #[arg(long, value_name = "SHARE", conflicts_with = "fit")]
    crop: Option<f32>,
    /// The order in which the networks take the colours. --mean and --std stay in the order R,G,B
    #[arg(long, default_value = "rgb")]
    channels: Order,
    /// What the classifier and ModelNet give [default: probabilities if the classifier ends in a softmax, else logits]
    #[arg(long)]
    scores: Option<Scores>,
    /// A network that estimates the uncertainty that a degraded picture causes
    #[arg(long, value_name = "FILE")]
    sensornet: Option<PathBuf>,
    /// A second classifier, whose entropy is high on unfamiliar pictures
    #[arg(long, value_name = "FILE")]
    modelnet: Option<PathBuf>,
    /// The folder to write
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Preset {
    /// Mean 0.485,0.456,0.406 and deviation 0.229,0.224,0.225
    Imagenet,
    /// Mean 0 and deviation 1: pixels from 0 to 1
    Unit,
}

#[derive(Clone, Copy, ValueEnum)]
enum Scores {
    Logits,
    Probabilities,
}

#[derive(Clone, Copy, ValueEnum)]
enum Order {
    Rgb,
    Bgr,
}

fn rgb(text: &str) -> Result<[f32; 3], &'static str> {
    let values: Option<Vec<f32>> = text.split(',').map(|value| value.trim().parse().ok()).collect();
    values.and_then(|values| values.try_into().ok()).ok_or("give three numbers, such as 0.5,0.5,0.5")
}

impl Args {
    pub fn execute(self) -> Result<()> {
        let (mean, std) = match self.preset {
            Some(Preset::Imagenet) => ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
            Some(Preset::Unit) => ([0.0; 3], [1.0; 3]),
            None => self.mean.zip(self.std).expect("clap requires both"),
        };
        let asked = self.scores.map(|scores| match scores {
            Scores::Logits => ScoreKind::Logits,
            Scores::Probabilities => ScoreKind::Probabilities,
        });
        let channels = match self.channels {
            Order::Rgb => Channels::Rgb,
            Order::Bgr => Channels::Bgr,
        };
        let fit = self.crop.filter(|&share| share != 1.0).map_or(self.fit, Fit::Centre);
        let Self { model, sensornet, modelnet, labels, out, .. } = self;
        let recipe = Recipe { task: model, sensornet, modelnet, labels, scores: asked, fit, channels, mean, std };
        let Wrapped { task, scores, is_calibrated } = recipe.write(&out)?;

        let (model, out) = (recipe.task.display(), out.components().as_path().to_string_lossy());
        let (bundle, quantised) = (shlex::try_quote(&out)?, format!("{out}-int8"));
        match (task.ends_in_softmax(), scores) {
            (true, ScoreKind::Probabilities) if asked.is_none() => {
                log::info!("{model} ends in a softmax, so its scores are taken as probabilities");
            }
            (true, ScoreKind::Logits) => {
                log::warn!("{model} ends in a softmax; taken as logits, its scores understate the confidence");
            }
            _ => {}
        }
        if let Some(share) = share_in_float(&task) {
            log::warn!(
                "{:.0}% of the arithmetic of {model} runs in float, so a frame takes about {:.1} times as long as in int8 \
                 (MobileNetV2's ratio on a Cortex-A53)",
                100.0 * share,
                1.0 + share * (FLOAT_SLOWDOWN - 1.0)
            );
            if task.is_quantised() {
                log::warn!("to see which layers, and why: forewarn inspect {bundle}");
            } else {
                log::warn!(
                    "to quantise it: forewarn-guard {bundle} --frames DIR --out {}",
                    shlex::try_quote(&quantised)?
                );
            }
        }
        if is_calibrated {
            log::info!("wrote {out}; its calibration still applies");
        } else {
            log::info!("wrote {out}; no verdict is reliable until `forewarn calibrate {bundle} --data DIR`");
        }
        Ok(())
    }
}

/// Of its multiply-accumulates. `None` where that is too little to matter.
fn share_in_float(network: &Network) -> Option<f64> {
    let macs = |in_float: bool| -> f64 {
        network
            .layers()
            .iter()
            .filter(|layer| layer.fallback.is_some() == in_float)
            .map(|layer| layer.macs as f64)
            .sum()
    };
    Some(macs(true) / (macs(true) + macs(false))).filter(|&share| share >= 0.05)
}
