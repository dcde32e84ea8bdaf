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
pub use self::preprocessing::{Channels, Preprocessing};
pub use self::recipe::{Recipe, Wrapped};
use crate::novelty::FEATURES;
use crate::{Calibration, Error, Opinion, Reason, Rule, files};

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

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Judging,
    Calibrating,
}

impl Bundle {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        Self::reopen(folder, &[])
    }

    /// Every file is read and checked, but a network that one of the `loaded` bundles has is shared with it.
    pub fn reopen(folder: &Path, loaded: &[Self]) -> Result<Self, Error> {
        Self::open_for(Purpose::Judging, folder, loaded)
    }

    /// Without its calibration, and with the task net's features unless a ModelNet stands in for them.
    pub(crate) fn open_to_calibrate(folder: &Path) -> Result<Self, Error> {
        Self::open_for(Purpose::Calibrating, folder, &[])
    }

    fn open_for(purpose: Purpose, folder: &Path, loaded: &[Self]) -> Result<Self, Error> {
        let path = folder.join(manifest::FILE_NAME);
        if path.try_exists().is_ok_and(|exists| !exists) || folder.is_file() {
            return Err(Error::at(folder, "not a folder with a bundle.toml; make a bundle with `forewarn bundle`"));
        }
        let text = files::read_text(&path)?;
        Self::load(purpose, folder, &text, loaded, |name| {
            files::read(&folder.join(name), MAX_NETWORK_BYTES).map(Cow::Owned)
        })
    }

    /// A bundle from the text of its `bundle.toml` and its other files by name. Errors call it `name`.
    pub fn from_memory(name: &str, manifest: &str, files: &[(&str, &[u8])]) -> Result<Self, Error> {
        Self::load(Purpose::Judging, Path::new(name), manifest, &[], |wanted| {
            let found = files.iter().find(|(name, _)| *name == wanted);
            found.map(|&(_, bytes)| bytes.into()).ok_or(io::ErrorKind::NotFound.into())
        })
    }

    fn load<'a>(
        purpose: Purpose,
        folder: &Path,
        text: &str,
        loaded: &[Self],
        read: impl Fn(&str) -> io::Result<Cow<'a, [u8]>>,
    ) -> Result<Self, Error> {
        let mut manifest =
            Manifest::parse(text).map_err(|problem| Error::at(&folder.join(manifest::FILE_NAME), problem))?;
        manifest.calibration.take_if(|_| purpose == Purpose::Calibrating);
        let stale = manifest.is_stale();
        let familiar = manifest.calibration.as_ref().filter(|_| !stale).and_then(|it| it.familiar.as_ref());
        let wants_features =
            familiar.is_some() || purpose == Purpose::Calibrating && manifest.networks.modelnet.is_none();
        let members = manifest.networks.iter().map(|(role, entry)| {
            let load = || {
                let repair = "copy the bundle again, or remake it with `forewarn bundle`";
                let bytes = read(&role.file_name()).map_err(|error| format!("{error}; {repair}"))?;
                if sha256(&bytes) != entry.sha256 {
                    return Err(format!("its checksum is not the one in bundle.toml, so it is damaged; {repair}"));
                }
                let with_features = role == Role::Task && wants_features;
                let read = if with_features { Network::with_features } else { Network::from_bytes };
                let mut same = loaded.iter().filter_map(|bundle| bundle.network_with(&entry.sha256));
                let shared = same.find(|network| (network.features() > 0) == with_features).cloned();
                let network = shared.map_or_else(|| read(&bytes), Ok).map_err(|error| error.to_string())?;
                if role == Role::Task && familiar.is_some_and(|familiar| familiar.features() != network.features()) {
                    return Err(format!("its features are not those in `calibration.familiar`; {repair}"));
                }
                Member::new(role, network, manifest.labels.len(), &manifest.preprocessing)
            };
            load().map_err(|problem| Error::at(&folder.join(role.file_name()), problem))
        });
        Ok(Self {
            members: members.collect::<Result<_, _>>()?,
            labels: manifest.labels.iter().map(|label| label.as_str().into()).collect(),
            stale,
            hash: sha256(text.replace("\r\n", "\n").as_bytes()),
            manifest,
        })
    }

    fn network_with(&self, sha256: &str) -> Option<&Network> {
        let index = self.manifest.networks.iter().position(|(_, entry)| entry.sha256 == sha256)?;
        Some(&self.members[index].network)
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

    /// From a classifier's output, and its features if it gave any. `None` where they are not valid.
    pub(crate) fn opinion(&self, output: &[f32], features: &[f32]) -> Option<Opinion> {
        let opinion = Opinion::new(output, self.manifest.scores)?;
        let familiar = self.rule().0.ok().and_then(|calibration| calibration.familiar.as_ref());
        if FEATURES.contains(&features.len()) { opinion.with_features(features, familiar) } else { Some(opinion) }
    }

    pub(crate) fn fingerprint(&self) -> String {
        self.manifest.fingerprint()
    }

    pub(crate) fn save_calibrated(&self, folder: &Path, calibration: Calibration) -> Result<(), Error> {
        Manifest { calibration: Some(calibration), ..self.manifest.clone() }.stage(folder)?.commit()
    }
}
