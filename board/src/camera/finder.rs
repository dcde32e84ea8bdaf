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
    first_found: OnceLock<Known>,
}

struct Known {
    identity: Identity,
    /// Whether another of its model was there, from which only its port tells it apart.
    had_twin: bool,
}

impl Finder {
    pub fn new(path: &Path, open: Open) -> Self {
        Self { path: path.to_owned(), open, first_found: OnceLock::new() }
    }

    /// A link, such as those in `/dev/v4l/by-id`, is followed afresh. A number means the camera that first had it.
    pub fn find(&self) -> Result<Box<dyn Driver>, Problem> {
        let Some(known) = self.first_found.get() else {
            let driver = self.open_camera(&self.path)?;
            if !self.path.is_symlink() {
                let identity = driver.identity().clone();
                let is_twin = |other: &Identity| same_model(other, &identity) && other.bus != identity.bus;
                let had_twin = self.neighbours().any(|other| is_twin(other.identity()));
                self.first_found.get_or_init(|| Known { identity, had_twin });
            }
            return Ok(driver);
        };
        let at_path = match self.open_camera(&self.path) {
            Ok(driver) if *driver.identity() == known.identity => return Ok(driver),
            other => other.map(|driver| driver.identity().clone()),
        };
        let mut alike: Vec<_> = self.neighbours().filter(|it| same_model(it.identity(), &known.identity)).collect();
        let at_same_port = alike.iter().position(|it| *it.identity() == known.identity);
        match (at_same_port.or((alike.len() == 1 && !known.had_twin).then_some(0)), at_path) {
            (Some(index), _) => Ok(alike.swap_remove(index)),
            (None, Ok(other)) => Err(Problem::AnotherCamera(format!("{} at {}", other.model, other.bus))),
            (None, Err(Problem::Io(error))) if error.kind() == ErrorKind::PermissionDenied => Err(error.into()),
            (None, Err(_)) => Err(Problem::Unplugged),
        }
    }

    fn open_camera(&self, path: &Path) -> Result<Box<dyn Driver>, Problem> {
        let driver = (self.open)(path)?;
        why_no_camera(driver.capabilities()).map_or(Ok(driver), |why| Err(Problem::NotACamera(why)))
    }

    fn neighbours(&self) -> impl Iterator<Item = Box<dyn Driver>> {
        nodes(self.path.parent().unwrap_or(&self.path)).into_iter().filter_map(|node| self.open_camera(&node).ok())
    }
}

fn same_model(a: &Identity, b: &Identity) -> bool {
    (&a.driver, &a.model, a.index) == (&b.driver, &b.model, b.index)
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
