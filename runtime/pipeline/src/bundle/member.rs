//! One network of a bundle, checked against what its role asks of it.

use std::sync::Arc;

use forewarn_board::Size;
use forewarn_kernels::constant;
use forewarn_kernels::seal::Unsealed;
use forewarn_onnx::Network;

use super::Weights;
use super::preprocessing::{Normaliser, Preprocessing};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Task,
    SensorNet,
    ModelNet,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Task => "task",
            Self::SensorNet => "sensornet",
            Self::ModelNet => "modelnet",
        }
    }

    pub fn file_name(self) -> String {
        format!("{}.onnx", self.name())
    }

    /// Checks that a network can play it, and says whether that takes its channels last.
    pub(super) fn admit(self, network: &Network, labels: usize, steps: &Preprocessing) -> Result<bool, String> {
        let (size, channels_last) = picture_input(network)?;
        if size != steps.size() {
            return Err(format!("takes pictures of {size}, but all of this bundle's networks get {}", steps.size()));
        }
        let shape = network.output_shape();
        let (wanted, meaning) = match self {
            Role::SensorNet => (1, "a SensorNet gives one number, the entropy in nats".into()),
            _ => (labels, format!("there are {labels} labels; it must give one score for each")),
        };
        if shape.iter().product::<usize>() != wanted || wanted > 1 && !shape.contains(&wanted) {
            return Err(format!("its output has the shape {shape:?}, but {meaning}"));
        }
        Ok(channels_last)
    }
}

#[derive(Clone)]
pub struct Member {
    pub role: Role,
    pub(crate) weights: Unsealed<Arc<Weights>>,
    normaliser: Normaliser,
}
constant!(Member { weights, normaliser; role });

impl Member {
    pub(super) fn new(role: Role, weights: Arc<Weights>, labels: usize, steps: &Preprocessing) -> Result<Self, String> {
        let channels_last = role.admit(&weights.network(), labels, steps)?;
        Ok(Self { role, weights: Unsealed(weights), normaliser: Normaliser::new(steps, channels_last) })
    }

    pub fn network(&self) -> Network {
        self.weights.0.network()
    }

    /// Fills the network's `input` from a resized RGB picture.
    pub fn normalise(&self, rgb: &[u8], input: &mut [f32]) {
        self.normaliser.fill(rgb, input);
    }
}

/// The size of the picture that a network takes, and whether its channels come last.
pub(super) fn picture_input(network: &Network) -> Result<(Size, bool), String> {
    match *network.input_shape() {
        [1, 3, height, width] => Ok((Size { width, height }, false)),
        [1, height, width, 3] => Ok((Size { width, height }, true)),
        ref shape => Err(format!(
            "its input has the shape {shape:?}; export it for one RGB picture, [1, 3, H, W] or [1, H, W, 3]"
        )),
    }
}
