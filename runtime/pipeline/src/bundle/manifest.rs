//! `bundle.toml`. Every later release must read what this one writes, and mean the same by it.

use std::path::Path;

use forewarn_board::Fit;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Channels, Preprocessing, Role};
use crate::{Calibration, Error, ScoreKind, Staged};

pub(super) const FILE_NAME: &str = "bundle.toml";
pub(super) const FORMAT: u32 = 1;

/// The networks come last and end in a checksum, so a file that is cut short can never pass for a calibrated one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Manifest {
    pub format: u32,
    pub labels: Vec<String>,
    pub scores: ScoreKind,
    pub preprocessing: Preprocessing,
    pub calibration: Option<Calibration>,
    pub networks: Networks,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Networks {
    pub task: Entry,
    pub sensornet: Option<Entry>,
    pub modelnet: Option<Entry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    pub sha256: String,
}

impl Networks {
    pub fn iter(&self) -> impl Iterator<Item = (Role, &Entry)> {
        let Self { task, sensornet, modelnet } = self;
        [(Role::Task, Some(task)), (Role::SensorNet, sensornet.as_ref()), (Role::ModelNet, modelnet.as_ref())]
            .into_iter()
            .filter_map(|(role, entry)| Some((role, entry?)))
    }
}

pub(super) fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Manifest {
    pub fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let Version { format } = from_toml(text)?;
        if format != FORMAT {
            return Err(format!("`format` is {format} and this release reads format {FORMAT}; upgrade forewarn"));
        }
        let manifest: Self = from_toml(text)?;
        manifest.preprocessing.check()?;
        if manifest.labels.len() < 2 {
            return Err("`labels` must name at least two classes".into());
        }
        if let Some(calibration) = manifest.calibration.as_ref().filter(|_| !manifest.is_stale()) {
            calibration.check(manifest.networks.sensornet.is_some(), manifest.networks.modelnet.is_some())?;
        }
        Ok(manifest)
    }

    /// Whether its calibration was made for something else.
    pub fn is_stale(&self) -> bool {
        self.calibration.as_ref().is_some_and(|calibration| calibration.made_for != self.fingerprint())
    }

    pub fn stage(&self, folder: &Path) -> Result<Staged, Error> {
        let text = toml::to_string(self).expect("a manifest has nothing that TOML lacks");
        Staged::holding(&folder.join(FILE_NAME), text.as_bytes())
    }

    /// A hash of all that a calibration depends on. A later setting may add a line only where it is not at its default.
    pub fn fingerprint(&self) -> String {
        let Self { format: _, calibration: _, labels, scores, preprocessing, networks } = self;
        let Preprocessing { width, height, fit, channels, mean, std } = preprocessing;
        let mut lines = vec![format!("size {width} {height}")];
        lines.extend(mean.iter().chain(std).map(|value| format!("scale {:08x}", value.to_bits())));
        lines.extend(networks.iter().map(|(role, entry)| format!("{} {}", role.name(), entry.sha256)));
        lines.extend(labels.iter().map(|label| format!("label {} {label}", label.len())));
        match fit {
            Fit::Crop => {}
            Fit::Stretch => lines.push("stretch".into()),
            Fit::Centre(share) => lines.push(format!("centre {:08x}", share.to_bits())),
        }
        match channels {
            Channels::Rgb => {}
            Channels::Bgr => lines.push("bgr".into()),
        }
        match scores {
            ScoreKind::Logits => {}
            ScoreKind::Probabilities => lines.push("probabilities".into()),
        }
        sha256(lines.join("\n").as_bytes())
    }
}

fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    toml::from_str(text).map_err(|error: toml::de::Error| {
        let line = 1 + text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|&b| b == b'\n').count();
        format!("line {line}: {}; correct it, or make the bundle again with `forewarn bundle`", error.message().trim())
    })
}
