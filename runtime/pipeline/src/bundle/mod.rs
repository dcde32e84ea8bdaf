//! A bundle: a classifier, its guards, and all that is needed to judge a frame with them.

mod manifest;
mod member;
mod original;
mod preprocessing;
mod recipe;
mod weights;

use std::io;
use std::path::Path;
use std::sync::Arc;

use self::manifest::{Manifest, sha256};
pub use self::member::{Member, Role};
use self::original::{Contents, Original, REPAIR};
pub use self::preprocessing::{Channels, Preprocessing};
pub use self::recipe::{Recipe, Wrapped};
pub(crate) use self::weights::{Restored, Turn, Weights};
use crate::novelty::FEATURES;
use crate::{Calibration, Error, Reason, ScoreKind, files};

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

    /// Without its calibration, and with the task net's features.
    pub(crate) fn open_to_calibrate(folder: &Path) -> Result<Self, Error> {
        Self::open_for(Purpose::Calibrating, folder, &[])
    }

    fn open_for(purpose: Purpose, folder: &Path, loaded: &[Self]) -> Result<Self, Error> {
        let path = folder.join(manifest::FILE_NAME);
        if path.try_exists().is_ok_and(|exists| !exists) || folder.is_file() {
            return Err(Error::at(folder, "not a folder with a bundle.toml; make a bundle with `forewarn bundle`"));
        }
        let text = files::read_text(&path)?;
        Self::load(purpose, folder, &text, loaded, |name| files::open(&folder.join(name)).map(Contents::File))
    }

    /// A bundle from the text of its `bundle.toml` and its other files by name. Errors call it `name`.
    pub fn from_memory(
        name: &str,
        manifest: &str,
        files: &[(&str, &'static [u8])],
        loaded: &[Self],
    ) -> Result<Self, Error> {
        Self::load(Purpose::Judging, Path::new(name), manifest, loaded, |wanted| {
            let found = files.iter().find(|(name, _)| *name == wanted);
            found.map(|&(_, bytes)| Contents::BuiltIn(bytes)).ok_or(io::ErrorKind::NotFound.into())
        })
    }

    fn load(
        purpose: Purpose,
        folder: &Path,
        text: &str,
        loaded: &[Self],
        open: impl Fn(&str) -> io::Result<Contents>,
    ) -> Result<Self, Error> {
        let mut manifest =
            Manifest::parse(text).map_err(|problem| Error::at(&folder.join(manifest::FILE_NAME), problem))?;
        manifest.calibration.take_if(|_| purpose == Purpose::Calibrating);
        let stale = manifest.is_stale();
        let calibration = manifest.calibration.as_ref().filter(|_| !stale);
        let familiar = calibration.and_then(|it| it.familiar.as_ref());
        let needs_features = calibration.is_some_and(Calibration::uses_features);
        let wants_features = needs_features || purpose == Purpose::Calibrating;
        let members = manifest.networks.iter().map(|(role, entry)| {
            let load = || {
                let contents = open(&role.file_name()).map_err(|error| format!("{error}; {REPAIR}"))?;
                let original = Original { contents, sha256: entry.sha256.clone() };
                let weights = share_or_load(original, role == Role::Task && wants_features, loaded)?;
                let features = weights.network().features();
                if role == Role::Task && familiar.is_some_and(|familiar| familiar.features() != features) {
                    return Err(format!("its features are not those in `calibration.familiar`; {REPAIR}"));
                }
                if role == Role::Task && needs_features && !FEATURES.contains(&features) {
                    return Err("it has no last features for `alignment` to read; run `forewarn calibrate`".into());
                }
                Member::new(role, weights, manifest.labels.len(), &manifest.preprocessing)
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

    /// Its calibration, or the reason it has none that applies.
    pub fn calibration(&self) -> Result<&Calibration, Reason> {
        match &self.manifest.calibration {
            None => Err(Reason::Uncalibrated),
            Some(_) if self.stale => Err(Reason::StaleCalibration),
            Some(calibration) => Ok(calibration),
        }
    }

    /// Over how many frames the check of its largest network is spread.
    pub fn slices(&self) -> usize {
        self.members.iter().map(|member| member.network().slices()).fold(1, usize::max)
    }

    pub fn float_layers(&self) -> usize {
        let count = |member: &Member| member.network().layers().iter().filter(|layer| layer.fallback.is_some()).count();
        self.members.iter().map(count).sum()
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

fn share_or_load(mut original: Original, with_features: bool, loaded: &[Bundle]) -> Result<Arc<Weights>, String> {
    let bytes = original.read()?;
    for Member { weights, .. } in loaded.iter().flat_map(Bundle::members) {
        match weights.0.adopt(original, with_features) {
            Ok(()) => return Ok(weights.0.clone()),
            Err(another) => original = another,
        }
    }
    Weights::new(original, &bytes, with_features).map(Arc::new)
}
