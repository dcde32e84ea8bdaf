//! Finding a camera, and finding the same one again when device numbers have changed.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use v4l::capability::Flags;

use super::driver::{Driver, Identity};
use crate::error::Problem;

pub(super) type Open = Box<dyn Fn(&Path) -> Result<Box<dyn Driver>, Problem> + Send + Sync>;

pub(super) struct Finder {
    pub path: PathBuf,
    open: Open,
    first_found: OnceLock<Identity>,
}

impl Finder {
    pub fn new(path: &Path, open: Open) -> Self {
        Self { path: path.to_owned(), open, first_found: OnceLock::new() }
    }

    /// A link, such as those in `/dev/v4l/by-id`, is followed afresh. A number means the camera that first had it, at
    /// the same port: one of its model at another may be its twin, which looks elsewhere.
    pub fn find(&self) -> Result<Box<dyn Driver>, Problem> {
        let Some(known) = self.first_found.get() else {
            let driver = self.open_camera(&self.path)?;
            if !self.path.is_symlink() {
                self.first_found.get_or_init(|| driver.identity().clone());
            }
            return Ok(driver);
        };
        let problem = match self.open_camera(&self.path) {
            Ok(driver) if driver.identity() == known => return Ok(driver),
            Ok(other) => Problem::AnotherCamera(format!("{} at {}", other.identity().model, other.identity().bus)),
            Err(Problem::Io(error)) if error.kind() == ErrorKind::PermissionDenied => error.into(),
            Err(_) => Problem::Unplugged,
        };
        self.neighbours().find(|other| other.identity() == known).ok_or(problem)
    }

    fn open_camera(&self, path: &Path) -> Result<Box<dyn Driver>, Problem> {
        let driver = (self.open)(path)?;
        why_no_camera(driver.capabilities()).map_or(Ok(driver), |why| Err(Problem::NotACamera(why)))
    }

    fn neighbours(&self) -> impl Iterator<Item = Box<dyn Driver>> {
        nodes(self.path.parent().unwrap_or(&self.path)).into_iter().filter_map(|node| self.open_camera(&node).ok())
    }
}

/// `video0`, `video1` and so on in `folder`, by number.
pub(super) fn nodes(folder: &Path) -> Vec<PathBuf> {
    let number = |path: &Path| path.file_name()?.to_str()?.strip_prefix("video")?.parse::<u32>().ok();
    let mut nodes: Vec<_> = entries(folder).filter(|path| number(path).is_some()).collect();
    nodes.sort_by_key(|path| number(path));
    nodes
}

/// None, if the folder is missing.
pub(super) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub(super) fn why_no_camera(can: Flags) -> Option<&'static str> {
    let captures = can.intersects(Flags::VIDEO_CAPTURE | Flags::VIDEO_CAPTURE_MPLANE);
    if can.intersects(Flags::VIDEO_M2M | Flags::VIDEO_M2M_MPLANE) {
        Some("it is a codec or a converter")
    } else if !captures && can.contains(Flags::META_CAPTURE) {
        Some("it gives a camera's metadata")
    } else if !captures {
        Some("it captures no video")
    } else {
        (!can.contains(Flags::STREAMING)).then_some("it cannot stream")
    }
}
