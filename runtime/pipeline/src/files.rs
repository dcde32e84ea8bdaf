//! Reading users' text files, and replacing files whole.

use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::Error;

const MAX_TEXT_BYTES: u64 = 16 << 20;

/// A regular file. Anything else, such as a FIFO, could block or never end.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    if path.metadata()?.is_file() { File::open(path) } else { Err(io::Error::other("not a regular file")) }
}

pub(crate) fn read_all(file: &File, limit: u64) -> io::Result<Vec<u8>> {
    let length = file.metadata()?.len();
    if length > limit {
        return Err(io::Error::other(format!("larger than the limit of {} MiB", limit >> 20)));
    }
    let mut bytes = Vec::with_capacity(length as usize);
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    read_all(&open(path)?, limit)
}

pub fn read_text(path: &Path) -> Result<String, Error> {
    let bytes = read(path, MAX_TEXT_BYTES).map_err(|error| Error::at(path, error))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(Error::at(path, "not UTF-8 text; save it as UTF-8")),
    }
}

/// A file that takes its place only when it is whole and on disk. Dropped, it leaves nothing behind.
pub struct Staged {
    file: NamedTempFile,
    path: PathBuf,
}

impl Staged {
    pub fn new(path: &Path) -> Result<Self, Error> {
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(Error::at(path, "not a regular file; name a file to write"));
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)
            .map_err(|error| Error::at(path, format_args!("cannot write in its folder: {}", error.kind())))?;
        if let Ok(replaced) = path.metadata() {
            file.as_file().set_permissions(replaced.permissions()).map_err(|error| Error::at(path, error))?;
        }
        Ok(Self { file, path: path.into() })
    }

    pub(crate) fn holding(path: &Path, bytes: &[u8]) -> Result<Self, Error> {
        let staged = Self::new(path)?;
        let mut file = staged.file();
        file.write_all(bytes).and_then(|()| file.sync_all()).map_err(|error| Error::at(path, error))?;
        Ok(staged)
    }

    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    pub fn commit(self) -> Result<(), Error> {
        self.file().sync_all().map_err(|error| Error::at(&self.path, error))?;
        self.file.persist(&self.path).map_err(|error| Error::at(&self.path, error.error))?;
        Ok(())
    }
}
