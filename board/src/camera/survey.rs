//! The cameras of this machine, and what each can do.

use std::fs;
use std::path::{Path, PathBuf};

use super::driver::{Choices, Driver, Identity};
use super::finder::{entries, nodes, why_no_camera};
use super::mode::{encoding_of, name_of};
use super::v4l2;
use crate::clock::Rate;
use crate::error::Problem;
use crate::frame::Size;
use crate::options::Encoding;

/// A `/dev/video*`.
pub struct Node {
    pub path: PathBuf,
    /// Its names in `/dev/v4l`, which outlast its number.
    pub links: Vec<PathBuf>,
    pub camera: Result<Abilities, Problem>,
}

pub struct Abilities {
    pub identity: Identity,
    pub offers: Vec<Offer>,
}

/// One format at one size, or at a range of sizes.
pub struct Offer {
    /// V4L2's four characters.
    pub code: String,
    /// `None` if it is not supported.
    pub encoding: Option<Encoding>,
    pub sizes: Choices<Size>,
    pub rates: Choices<Rate>,
}

/// Changes nothing, and disturbs no program that is capturing.
pub fn list_cameras() -> Vec<Node> {
    survey(Path::new("/dev"), v4l2::open)
}

pub(super) fn survey(dev: &Path, open: impl Fn(&Path) -> Result<Box<dyn Driver>, Problem>) -> Vec<Node> {
    let mut links: Vec<_> = ["v4l/by-id", "v4l/by-path"].iter().flat_map(|folder| entries(&dev.join(folder))).collect();
    links.sort();
    let describe = |path: PathBuf| {
        let leads_here = |link: &&PathBuf| fs::canonicalize(link).ok() == fs::canonicalize(&path).ok();
        let links = links.iter().filter(leads_here).cloned().collect();
        Node { camera: open(&path).and_then(|driver| abilities(&*driver)), links, path }
    };
    nodes(dev).into_iter().map(describe).collect()
}

fn abilities(driver: &dyn Driver) -> Result<Abilities, Problem> {
    if let Some(why) = why_no_camera(driver.capabilities()) {
        return Err(Problem::NotACamera(why));
    }
    let current = driver.mode()?.size;
    let mut offers = Vec::new();
    for code in driver.formats() {
        let mut offer = |sizes, size| {
            let rates = match driver.rates(code, size) {
                Choices::Listed(rates) if rates.is_empty() => Choices::Listed(Vec::from_iter(driver.rate())),
                rates => rates,
            };
            offers.push(Offer { code: name_of(code), encoding: encoding_of(code), sizes, rates });
        };
        match driver.sizes(code) {
            Choices::Listed(sizes) if sizes.is_empty() => offer(Choices::Listed(vec![current]), current),
            Choices::Listed(sizes) => sizes.into_iter().for_each(|size| offer(Choices::Listed(vec![size]), size)),
            range => offer(range, current),
        }
    }
    Ok(Abilities { identity: driver.identity().clone(), offers })
}
