//! Making a bundle from ONNX files and labels.

use std::fs;
use std::path::{Path, PathBuf};

use forewarn_board::{Fit, Size};
use forewarn_onnx::Network;

use super::manifest::{self, Entry, Manifest, Networks, sha256};
use super::member::picture_input;
use super::{Channels, MAX_NETWORK_BYTES, Preprocessing, Role};
use crate::{Error, ScoreKind, Staged, files};

#[derive(Clone, Debug)]
pub struct Recipe {
    pub task: PathBuf,
    pub sensornet: Option<PathBuf>,
    pub modelnet: Option<PathBuf>,
    /// A text file with one label a line.
    pub labels: PathBuf,
    /// The default is probabilities for a task net that ends in a softmax, and else logits.
    pub scores: Option<ScoreKind>,
    pub fit: Fit,
    pub channels: Channels,
    pub mean: [f32; 3],
    pub std: [f32; 3],
}

/// A bundle that has been written.
pub struct Wrapped {
    pub task: Network,
    pub scores: ScoreKind,
    /// Whether the calibration that was in its folder applies to it.
    pub is_calibrated: bool,
}

impl Recipe {
    /// Checks everything, and only then writes. A calibration already in `folder` is kept, stale or not.
    pub fn write(&self, folder: &Path) -> Result<Wrapped, Error> {
        let labels = read_labels(&self.labels)?;
        let task = Model::read(&self.task)?;
        let (Size { width, height }, _) =
            picture_input(&task.network).map_err(|problem| Error::at(&self.task, problem))?;
        let preprocessing =
            Preprocessing { width, height, fit: self.fit, channels: self.channels, mean: self.mean, std: self.std };
        preprocessing.check().map_err(Error::new)?;

        let evident = if task.network.ends_in_softmax() { ScoreKind::Probabilities } else { ScoreKind::Logits };
        let (scores, network) = (self.scores.unwrap_or(evident), task.network.clone());

        let mut contents = Vec::new();
        let mut admit = |role: Role, Model { path, bytes, network }| {
            role.admit(&network, labels.len(), &preprocessing).map_err(|problem| Error::at(path, problem))?;
            let entry = Entry { sha256: sha256(&bytes) };
            contents.push((folder.join(role.file_name()), bytes));
            Ok::<_, Error>(entry)
        };
        let networks = Networks {
            task: admit(Role::Task, task)?,
            sensornet: self.sensornet.as_ref().map(|path| admit(Role::SensorNet, Model::read(path)?)).transpose()?,
            modelnet: self.modelnet.as_ref().map(|path| admit(Role::ModelNet, Model::read(path)?)).transpose()?,
        };
        let previous = previous_manifest(folder)?;
        if previous.is_none() {
            refuse_to_overwrite(&contents)?;
        }
        let calibration = previous.and_then(|manifest| manifest.calibration);
        let manifest = Manifest { format: manifest::FORMAT, labels, scores, preprocessing, calibration, networks };

        fs::create_dir_all(folder)
            .map_err(|error| Error::at(folder, format_args!("cannot make the folder: {error}")))?;
        // All is on disk before the first rename. A power cut between renames leaves checksums that refuse the mixture.
        let mut staged: Vec<_> =
            contents.iter().map(|(path, bytes)| Staged::holding(path, bytes)).collect::<Result<_, _>>()?;
        staged.push(manifest.stage(folder)?);
        staged.into_iter().try_for_each(Staged::commit)?;
        Ok(Wrapped { task: network, scores, is_calibrated: manifest.calibration.is_some() && !manifest.is_stale() })
    }
}

struct Model<'a> {
    path: &'a Path,
    bytes: Vec<u8>,
    network: Network,
}

impl<'a> Model<'a> {
    fn read(path: &'a Path) -> Result<Self, Error> {
        let (network, bytes) = Network::load_self_contained(path).map_err(|error| Error::at(path, error))?;
        Ok(Self { path, bytes, network })
    }
}

fn read_labels(path: &Path) -> Result<Vec<String>, Error> {
    let text = files::read_text(path)?;
    let labels: Vec<_> =
        text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()).map(Into::into).collect();
    if labels.len() < 2 {
        return Err(Error::at(
            path,
            "has fewer than two labels; write one a line, in the order of the model's outputs",
        ));
    }
    Ok(labels)
}

/// One that cannot be read may be someone's own, or hold a calibration that a small repair would save.
fn previous_manifest(folder: &Path) -> Result<Option<Manifest>, Error> {
    let path = folder.join(manifest::FILE_NAME);
    let parse = || {
        let refusal =
            "cannot be read as a bundle's, and would be overwritten; repair it, remove it or choose another folder";
        Manifest::parse(&files::read_text(&path)?).map_err(|_| Error::at(&path, refusal))
    };
    path.exists().then(parse).transpose()
}

/// Outside a bundle, a file that happens to have a member's name is someone's own.
fn refuse_to_overwrite(contents: &[(PathBuf, Vec<u8>)]) -> Result<(), Error> {
    let differs = |path: &Path, bytes| files::read(path, MAX_NETWORK_BYTES).is_ok_and(|found| &found != bytes);
    match contents.iter().find(|(path, bytes)| differs(path, bytes)) {
        Some((path, _)) => {
            Err(Error::at(path, "is no part of a bundle and would be overwritten; choose another folder"))
        }
        None => Ok(()),
    }
}
