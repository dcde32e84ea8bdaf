//! A bundle: a classifier, its guards, and all that is needed to judge a frame with them.

mod manifest;
mod member;
mod preprocessing;
mod recipe;

use std::borrow::Cow;
use std::io;
use std::path::Path;
use std::sync::Arc;

use forewarn_onnx::Network;

use self::manifest::{Manifest, sha256};
pub use self::member::{Member, Role};
pub use self::preprocessing::Preprocessing;
pub use self::recipe::Recipe;
use crate::{Calibration, Error, Reason, Rule, ScoreKind, files};

/// What protobuf can hold.
const MAX_NETWORK_BYTES: u64 = forewarn_onnx::MAX_BYTES as u64;

/// Clones share the weights.
#[derive(Clone)]
pub struct Bundle {
    manifest: Manifest,
    hash: String,
    stale: bool,
    labels: Vec<Arc<str>>,
    /// The task net is the first.
    members: Vec<Member>,
}

impl Bundle {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(manifest::FILE_NAME);
        if path.try_exists().is_ok_and(|exists| !exists) || folder.is_file() {
            return Err(Error::at(folder, "not a folder with a bundle.toml; make a bundle with `forewarn bundle`"));
        }
        let text = files::read_text(&path)?;
        Self::load(folder, &text, |name| files::read(&folder.join(name), MAX_NETWORK_BYTES).map(Cow::Owned))
    }

    /// A bundle from the text of its `bundle.toml` and its other files by name. Errors call it `name`.
    pub fn from_memory(name: &str, manifest: &str, files: &[(&str, &[u8])]) -> Result<Self, Error> {
        Self::load(Path::new(name), manifest, |wanted| {
            let found = files.iter().find(|(name, _)| *name == wanted);
            found.map(|&(_, bytes)| bytes.into()).ok_or(io::ErrorKind::NotFound.into())
        })
    }

    fn load<'a>(folder: &Path, text: &str, read: impl Fn(&str) -> io::Result<Cow<'a, [u8]>>) -> Result<Self, Error> {
        let manifest =
            Manifest::parse(text).map_err(|problem| Error::at(&folder.join(manifest::FILE_NAME), problem))?;
        let members = manifest.networks.iter().map(|(role, entry)| {
            let load = || {
                let repair = "copy the bundle again, or remake it with `forewarn bundle`";
                let bytes = read(&role.file_name()).map_err(|error| format!("{error}; {repair}"))?;
                if sha256(&bytes) != entry.sha256 {
                    return Err(format!("its checksum is not the one in bundle.toml, so it is damaged; {repair}"));
                }
                let network = Network::from_bytes(&bytes).map_err(|error| error.to_string())?;
                Member::new(role, network, manifest.labels.len(), &manifest.preprocessing)
            };
            load().map_err(|problem| Error::at(&folder.join(role.file_name()), problem))
        });
        Ok(Self {
            members: members.collect::<Result<_, _>>()?,
            labels: manifest.labels.iter().map(|label| label.as_str().into()).collect(),
            stale: manifest.calibration.as_ref().is_some_and(|it| it.made_for != manifest.fingerprint()),
            hash: sha256(text.replace("\r\n", "\n").as_bytes()),
            manifest,
        })
    }

    /// The SHA-256 of `bundle.toml`, which holds those of the networks.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    pub fn labels(&self) -> &[Arc<str>] {
        &self.labels
    }

    pub fn preprocessing(&self) -> &Preprocessing {
        &self.manifest.preprocessing
    }

    pub fn task(&self) -> &Member {
        &self.members[0]
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    pub fn member(&self, role: Role) -> Option<&Member> {
        self.members.iter().find(|member| member.role == role)
    }

    pub fn rule(&self) -> Rule<'_> {
        Rule(match &self.manifest.calibration {
            None => Err(Reason::Uncalibrated),
            Some(_) if self.stale => Err(Reason::StaleCalibration),
            Some(calibration) => Ok(calibration),
        })
    }

    pub(crate) fn score_kind(&self) -> ScoreKind {
        self.manifest.scores
    }

    pub(crate) fn fingerprint(&self) -> String {
        self.manifest.fingerprint()
    }

    pub(crate) fn save_calibrated(&self, folder: &Path, calibration: Calibration) -> Result<(), Error> {
        Manifest { calibration: Some(calibration), ..self.manifest.clone() }.stage(folder)?.commit()
    }
}
