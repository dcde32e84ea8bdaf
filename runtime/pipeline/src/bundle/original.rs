//! A network's file as its bundle had it.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Seek};

use super::MAX_NETWORK_BYTES;
use super::manifest::sha256;
use crate::files;

pub(super) const REPAIR: &str = "copy the bundle again, or remake it with `forewarn bundle`";

pub(super) enum Contents {
    BuiltIn(&'static [u8]),
    /// Held open, so that it can be read again after it has been removed or another has taken its name.
    File(File),
}

pub(super) struct Original {
    pub contents: Contents,
    pub sha256: String,
}

impl Original {
    /// Its bytes, if they still have their checksum.
    pub fn read(&mut self) -> Result<Cow<'static, [u8]>, String> {
        let bytes: io::Result<Cow<[u8]>> = match &mut self.contents {
            Contents::BuiltIn(bytes) => Ok(Cow::Borrowed(*bytes)),
            Contents::File(file) => {
                file.rewind().and_then(|()| files::read_all(file, MAX_NETWORK_BYTES)).map(Cow::Owned)
            }
        };
        match bytes {
            Ok(bytes) if sha256(&bytes) == self.sha256 => Ok(bytes),
            Ok(_) => Err(format!("its checksum is not the one in bundle.toml, so it is damaged; {REPAIR}")),
            Err(error) => Err(format!("{error}; {REPAIR}")),
        }
    }
}
