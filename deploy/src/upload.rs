//! The archive that `install.sh` works from.
//!
//! | entry | holds |
//! | --- | --- |
//! | `install.sh`, `SHA256SUMS` | always |
//! | `package.tar.gz` | unless it is a rollback |
//! | `forewarn.toml` | the user's configuration, if any |
//! | `named/`, `names` | the files and bundles that it names, and their paths, one a line |
//! | `bundle/` | a bundle to take the place of the one that the configuration in force names |

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use sha2::{Digest, Sha256};
use toml::Value;

#[derive(Default)]
pub struct Upload {
    files: BTreeMap<String, Vec<u8>>,
    names: BTreeSet<String>,
}

impl Upload {
    pub fn package(&mut self, path: &Path) -> Result<()> {
        self.file("package.tar.gz".into(), path)
    }

    pub fn bundle(&mut self, folder: &Path) -> Result<()> {
        self.copy_bundle("bundle", folder)
    }

    /// With the bundles and files that it names by relative paths, but for a top-level bundle that [`Self::bundle`] has
    /// stood in for. Judging the rest is left to the package's binary, which may know more keys than this one.
    pub fn configuration(&mut self, path: &Path, text: &str) -> Result<()> {
        let mut table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
            let line = text[..error.span().map_or(0, |span| span.start)].split('\n').count();
            anyhow!("{}: line {line}: {}", path.display(), error.message())
        })?;
        if self.files.contains_key("bundle/bundle.toml") {
            table.remove("bundle");
        }
        self.files.insert("forewarn.toml".into(), text.as_bytes().into());
        let folder = path.parent().unwrap_or(path);
        self.follow(folder, "", &table.into()).with_context(|| path.display().to_string())
    }

    fn follow(&mut self, folder: &Path, key: &str, value: &Value) -> Result<()> {
        match value {
            Value::Table(table) => table.iter().try_for_each(|(key, value)| self.follow(folder, key, value)),
            Value::Array(values) => values.iter().try_for_each(|value| self.follow(folder, key, value)),
            Value::String(name) if Path::new(name).is_relative() => {
                let path = folder.join(name);
                match key {
                    "bundle" => self.name(name).and_then(|entry| self.copy_bundle(&entry, &path)),
                    // A secret may be on the board alone.
                    _ if key.ends_with("_file") && path.exists() => self.name(name).and_then(|it| self.file(it, &path)),
                    _ => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }

    /// Lists what is to have this name on the board, and gives its entry.
    fn name(&mut self, name: &str) -> Result<String> {
        let below: PathBuf = Path::new(name).components().filter(|part| *part != Component::CurDir).collect();
        ensure!(
            below.file_name().is_some() && below.components().all(|part| matches!(part, Component::Normal(_))),
            "\"{name}\" is not below this file's folder, as it must be on the board; move it there, or link it there"
        );
        let name = plain(&below)?;
        self.names.insert(name.into());
        Ok(format!("named/{name}"))
    }

    /// Subfolders and hidden files are no part of a bundle.
    fn copy_bundle(&mut self, entry: &str, folder: &Path) -> Result<()> {
        let is_bundle = folder.join("bundle.toml").is_file();
        ensure!(is_bundle, "{}: not a folder with a bundle.toml; name one with --bundle", folder.display());
        for file in fs::read_dir(folder).with_context(|| folder.display().to_string())? {
            let file = file?;
            if file.path().is_file() && !file.file_name().as_encoded_bytes().starts_with(b".") {
                self.file(format!("{entry}/{}", plain(file.file_name().as_ref())?), &file.path())?;
            }
        }
        Ok(())
    }

    fn file(&mut self, entry: String, path: &Path) -> Result<()> {
        ensure!(path.is_file(), "{}: no such file", path.display());
        self.files.insert(entry, fs::read(path).with_context(|| path.display().to_string())?);
        Ok(())
    }

    pub(crate) fn write(mut self, out: impl Write) -> io::Result<()> {
        self.files.insert("install.sh".into(), include_bytes!("install.sh").into());
        self.files.insert("names".into(), self.names.iter().flat_map(|name| [name, "\n"]).collect::<String>().into());
        let sums: String = self.files.iter().map(|(entry, bytes)| format!("{}  {entry}\n", sha256(bytes))).collect();
        self.files.insert("SHA256SUMS".into(), sums.into());

        let mut archive = tar::Builder::new(out);
        for (entry, bytes) in &self.files {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o600);
            header.set_uid(0);
            header.set_gid(0);
            // tar warns of a time of 0, and of the future on a board that has no clock.
            header.set_mtime(1);
            archive.append_data(&mut header, entry, bytes.as_slice())?;
        }
        archive.finish()
    }
}

/// A name that can stand on a line of `names` and of `SHA256SUMS`.
fn plain(name: &Path) -> Result<&str> {
    let text = name.to_str().filter(|text| !text.contains(|c: char| c.is_control() || c == '\\'));
    text.with_context(|| format!("{}: only UTF-8 names without \\ or control characters can be copied", name.display()))
}

fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
