//! What users give as examples: pictures and recordings, loose or in class folders.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use forewarn_board::{PictureFile, list_pictures};

use crate::Error;

/// Beside class folders, loose files are strays if there are this many times as many in the folders.
const STRAY_RATIO: usize = 10;

/// A folder's pictures, or one recording.
pub struct Examples {
    /// The name of their class folder.
    pub class: Option<String>,
    pub footage: Footage,
}

pub enum Footage {
    /// In name order. There is at least one.
    Pictures(Vec<PictureFile>),
    Recording(PathBuf),
}

/// A picture or a recording; or those in a folder; or else those in its class folders. There is at least one.
pub fn list_examples(path: &Path) -> Result<Vec<Examples>, Error> {
    if path.is_file() {
        let picture = || Footage::Pictures(vec![PictureFile::new(path.into())]);
        let footage = if is_recording(path) { Footage::Recording(path.into()) } else { picture() };
        return Ok(vec![Examples { class: None, footage }]);
    }
    let (loose, classes) = list(path, None)?;
    let mut classed = Vec::new();
    for class in classes {
        let (examples, deeper) = list(&class, class.file_name().map(|name| name.to_string_lossy().into()))?;
        let holds_examples = |folder: &&PathBuf| list(folder, None).is_ok_and(|(found, _)| !found.is_empty());
        if let Some(deeper) = deeper.iter().find(|folder| !examples.is_empty() || holds_examples(folder)) {
            log::warn!("{}: left out; only files directly in a class folder are read", deeper.display());
        }
        classed.extend(examples);
    }
    let files = |all: &[Examples]| all.iter().map(|examples| examples.footage.files()).sum::<usize>();
    match (loose.first().map(|first| first.footage.first_file()), classed.is_empty()) {
        (None, true) => {
            Err(Error::at(path, "no pictures or .y4m recordings in it or its class folders; check the path"))
        }
        (None, false) => Ok(classed),
        (Some(_), true) => Ok(loose),
        (Some(stray), false) if STRAY_RATIO * files(&loose) <= files(&classed) => {
            log::warn!("{}: left out, like any other picture beside the class folders", stray.display());
            Ok(classed)
        }
        (Some(stray), false) => Err(Error::at(stray, "lies beside class folders; move it into one, or away")),
    }
}

impl Footage {
    fn files(&self) -> usize {
        match self {
            Self::Pictures(files) => files.len(),
            Self::Recording(_) => 1,
        }
    }

    fn first_file(&self) -> &Path {
        match self {
            Self::Pictures(files) => files[0].path(),
            Self::Recording(path) => path,
        }
    }
}

fn is_recording(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("y4m"))
}

/// What lies directly in `folder`, and its subfolders.
fn list(folder: &Path, class: Option<String>) -> Result<(Vec<Examples>, Vec<PathBuf>), Error> {
    let pictures = Some(list_pictures(folder).map_err(Error::new)?).filter(|files| !files.is_empty());
    let entries = visible_entries(folder).map_err(|error| Error::at(folder, error))?;
    let (subfolders, files): (Vec<_>, Vec<_>) = entries.into_iter().partition(|path| path.is_dir());
    let recordings = files.into_iter().filter(|path| is_recording(path) && path.is_file()).map(Footage::Recording);
    let footage = pictures.map(Footage::Pictures).into_iter().chain(recordings);
    Ok((footage.map(|footage| Examples { class: class.clone(), footage }).collect(), subfolders))
}

fn visible_entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            found.push(entry.path());
        }
    }
    found.sort_unstable();
    Ok(found)
}
