//! The cameras that a run is asked for, on the command line or in a file, and their bundles.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use forewarn_board::Options;
use forewarn_pipeline::{Bundle, Camera, Judge, Overrides, Reason, Timing};

use crate::{load, options};

/// A setting, and where an error should say that it stands. Two are equal if their values are.
#[derive(Clone, Debug)]
pub struct Given<T> {
    pub value: T,
    /// `None` on the command line.
    pub place: Option<String>,
}

impl<T> Given<T> {
    pub fn on_command_line(value: T) -> Self {
        Self { value, place: None }
    }

    /// Does something with the value, and puts its place before any error.
    pub fn try_with<U, E: Into<anyhow::Error>>(&self, act: impl FnOnce(&T) -> Result<U, E>) -> Result<U> {
        act(&self.value).map_err(|error| self.place.iter().cloned().fold(error.into(), anyhow::Error::context))
    }
}

impl<T: PartialEq> PartialEq for Given<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

#[derive(Clone)]
pub struct Entry {
    pub name: String,
    pub source: Given<PathBuf>,
    pub options: Options,
    /// Whether a device that cannot be opened yet is waited for.
    pub is_awaited: bool,
    /// `None` stands for the run's.
    pub bundle: Option<Given<PathBuf>>,
    pub timing: Timing,
    pub thresholds: Option<Given<Overrides>>,
}

impl Entry {
    /// Each is named after the last part of its path, with `-2`, `-3` and so on where names would clash.
    pub fn from_paths(paths: &[PathBuf], options: Options) -> Result<Vec<Self>> {
        let mut entries: Vec<Self> = Vec::new();
        for path in paths {
            let last_part = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
            let stem = if path == "-" { "stdin" } else { &last_part };
            let mut names = std::iter::once(stem.to_owned()).chain((2..).map(|number| format!("{stem}-{number}")));
            let entry = Self {
                name: names.find(|name| entries.iter().all(|entry| entry.name != *name)).expect("names never run out"),
                source: Given::on_command_line(path.clone()),
                options,
                is_awaited: false,
                bundle: None,
                timing: Timing::default(),
                thresholds: None,
            };
            entry.check_against(&entries).map_err(anyhow::Error::msg)?;
            entries.push(entry);
        }
        Ok(entries)
    }

    pub fn check_against(&self, others: &[Self]) -> Result<(), String> {
        let source = &self.source.value;
        let is_shared = others.iter().any(|other| other.source == self.source);
        if others.iter().any(|other| other.name == self.name) {
            Err(format!("two cameras are named `{}`; rename one", self.name))
        } else if is_shared && source == "-" {
            Err("standard input can be only one source; give the others a FIFO each".into())
        } else if is_shared && source.metadata().map_or(self.is_awaited, |it| !it.is_file() && !it.is_dir()) {
            Err(format!("{} can be only one camera's source; give the other its own", source.display()))
        } else {
            Ok(())
        }
    }

    pub fn open(&self, judge: &Judge) -> Result<Camera> {
        let open = if self.is_awaited { Camera::open_or_wait } else { Camera::open };
        self.source.try_with(|path| match options::flight_recording(&self.name, path, judge.bundle())? {
            Some(recording) => anyhow::Ok(recording),
            None => Ok(open(self.name.clone(), path, &self.options, judge.bundle())?),
        })
    }

    /// What cannot change without opening the source again.
    pub fn identity(&self) -> impl PartialEq {
        (&self.name, &self.source, self.options)
    }
}

pub struct Roster {
    /// For cameras without their own. `None` stands for the built-in one.
    pub bundle: Option<Given<PathBuf>>,
    pub cameras: Vec<Entry>,
}

impl Roster {
    /// One for each camera. Networks that are `loaded` already, or that several cameras have, are loaded only once.
    pub fn judges(&self, loaded: &[Bundle]) -> Result<Vec<Arc<Judge>>> {
        let mut loaded = loaded.to_vec();
        // Even if no camera needs it, a mistake in it is a mistake.
        let common = match &self.bundle {
            Some(folder) => open(folder, &mut loaded)?,
            None => Arc::new(load::built_in_bundle(&loaded)?),
        };
        let judges = self.cameras.iter().map(|camera| {
            let bundle = camera.bundle.as_ref().map_or_else(|| Ok(common.clone()), |own| open(own, &mut loaded))?;
            let judge = Judge::new(bundle, camera.timing);
            Ok(Arc::new(match &camera.thresholds {
                None => judge,
                Some(given) => {
                    given.try_with(|it| judge.overridden(*it).map_err(|why| anyhow!("`thresholds`: {why}")))?
                }
            }))
        });
        judges.collect()
    }
}

fn open(folder: &Given<PathBuf>, loaded: &mut Vec<Bundle>) -> Result<Arc<Bundle>> {
    let bundle = folder.try_with(|folder| {
        // A running daemon must outlive whatever a new bundle does to the parser.
        let opened = catch_unwind(AssertUnwindSafe(|| Bundle::reopen(folder, loaded)));
        anyhow::Ok(opened.map_err(|_| anyhow!("{}: loading it crashed; make it again", folder.display()))??)
    })?;
    loaded.push(bundle.clone());
    Ok(Arc::new(bundle))
}

/// Says which cameras can have no reliable verdict, and which have weights that are never checked.
pub fn warn_of_shortcomings(cameras: &[Entry], judges: &[Arc<Judge>]) {
    for (camera, judge) in cameras.iter().zip(judges) {
        if let Err(reason) = judge.bundle().calibration() {
            let cause =
                if reason == Reason::Uncalibrated { "is not calibrated" } else { "has changed since its calibration" };
            log::warn!("{}: the bundle {cause}, so no verdict will be reliable; run `forewarn calibrate`", camera.name);
        }
        if let layers @ 1.. = judge.bundle().float_layers() {
            log::warn!(
                "{}: layers that run in float are not checked for flipped bits, and the bundle has {layers}; `forewarn inspect` lists them",
                camera.name
            );
        }
    }
}
