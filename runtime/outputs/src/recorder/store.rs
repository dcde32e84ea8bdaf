//! The folder of recordings: its quota, and files that a power cut or a full disk leaves readable.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// Only files that are named `NUMBER-CAMERA` and this are ever counted or removed.
const SUFFIX: &str = ".flight.jsonl";
/// Holds a recording until its first lines are on disk.
const UNFINISHED: &str = ".unfinished";
/// What a file is taken to grow by.
const BLOCK_BYTES: u64 = 4096;
/// Left free for other programs, or a twentieth of a smaller disk.
const RESERVE_BYTES: u64 = 64 << 20;
const MAX_FILE_BYTES: u64 = 64 << 20;

pub(super) struct Store {
    path: PathBuf,
    /// Locked against a second recorder.
    folder: File,
    quota: u64,
    used: u64,
    /// By number, which gives their order even on a board whose clock starts from 1970.
    files: BTreeMap<u64, (PathBuf, u64)>,
    next_number: u64,
}

/// A recording that can be added to.
pub(super) struct Tape {
    number: u64,
    file: File,
}

fn on_disk(length: u64) -> u64 {
    length.next_multiple_of(BLOCK_BYTES)
}

impl Store {
    pub fn open(path: &Path, quota: u64) -> io::Result<Self> {
        if path.is_file() {
            return Err(io::Error::other("a file is there; name a folder"));
        }
        fs::create_dir_all(path)?;
        let folder = File::open(path)?;
        if matches!(folder.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            return Err(io::Error::other("another forewarn records there; name another folder"));
        }
        rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?;
        _ = fs::remove_file(path.join(UNFINISHED));
        let mut files = BTreeMap::new();
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let number = |name: &str| name.strip_suffix(SUFFIX)?.split_once('-')?.0.parse::<u32>().ok();
            if let Some(number) = entry.file_name().to_str().and_then(number) {
                files.insert(u64::from(number), (entry.path(), entry.metadata()?.len()));
            }
        }
        let used = files.values().map(|(_, length)| on_disk(*length)).sum();
        let next_number = files.last_key_value().map_or(1, |(last, _)| last + 1);
        Ok(Self { path: path.into(), folder, quota, used, files, next_number })
    }

    /// Small enough that making room removes only a part of what the quota holds.
    pub fn max_file_bytes(&self) -> u64 {
        (self.quota / 8).min(MAX_FILE_BYTES)
    }

    /// Puts whole lines on disk, or none of them. Without a tape that has room, it begins one with the `header`.
    pub fn append(&mut self, tape: &mut Option<Tape>, camera: &str, header: &[u8], lines: &[u8]) -> io::Result<()> {
        self.make_room(on_disk((header.len() + lines.len()) as u64))?;
        let (added, limit) = (lines.len() as u64, self.max_file_bytes());
        if let Some(Tape { number, file }) = tape
            && let Some((path, length)) = self.files.get_mut(number)
            && *length + added <= limit
            && path.exists()
        {
            let written = file.write_all_at(lines, *length).and_then(|()| file.sync_data());
            written.inspect_err(|_| _ = file.set_len(*length))?;
            self.used += on_disk(*length + added) - on_disk(*length);
            *length += added;
        } else {
            let begun = self.begin(camera, &[header, lines].concat());
            *tape = Some(begun.inspect_err(|_| _ = fs::remove_file(self.path.join(UNFINISHED)))?);
        }
        Ok(())
    }

    fn begin(&mut self, camera: &str, bytes: &[u8]) -> io::Result<Tape> {
        let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
        let (number, camera) = (self.next_number, String::from_iter(camera.chars().take(64).map(plain)));
        let (unfinished, path) = (self.path.join(UNFINISHED), self.path.join(format!("{number:06}-{camera}{SUFFIX}")));
        // Someone who clears the recordings away may take the folder too.
        fs::create_dir_all(&self.path)?;
        let file = File::create_new(&unfinished)?;
        file.write_all_at(bytes, 0)?;
        file.sync_data()?;
        fs::rename(unfinished, &path)?;
        self.next_number += 1;
        self.used += on_disk(bytes.len() as u64);
        self.files.insert(number, (path, bytes.len() as u64));
        self.folder.sync_all()?;
        Ok(Tape { number, file })
    }

    /// Only the quota removes a recording. A disk that others have filled costs none.
    fn make_room(&mut self, bytes: u64) -> io::Result<()> {
        if bytes > self.quota {
            return Err(io::Error::other("a frame is larger than the quota; raise `quota_mib`"));
        }
        while self.used + bytes > self.quota
            && let Some(oldest) = self.files.first_entry()
        {
            match fs::remove_file(&oldest.get().0) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => self.used -= on_disk(oldest.remove().1),
            }
        }
        let disk = rustix::fs::fstatvfs(&self.folder)?;
        let (free, size) = (disk.f_bavail.saturating_mul(disk.f_frsize), disk.f_blocks.saturating_mul(disk.f_frsize));
        // Some file systems state no size.
        if size > 0 && free < bytes + RESERVE_BYTES.min(size / 20) {
            return Err(io::Error::other("the disk is nearly full; free some of it, or lower `quota_mib`"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUOTA: u64 = 16 * BLOCK_BYTES;

    fn listing(folder: &Path) -> BTreeMap<String, u64> {
        let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
        entries.map(|entry| (entry.file_name().into_string().unwrap(), entry.metadata().unwrap().len())).collect()
    }

    #[test]
    fn the_oldest_recordings_make_room_across_restarts_and_other_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("1-notes.jsonl"), "").unwrap();
        for _restart in 0..2 {
            fs::write(folder.path().join(UNFINISHED), "cut short").unwrap();
            let (mut store, mut tape) = (Store::open(folder.path(), QUOTA).unwrap(), None);
            for _ in 0..20 {
                store.append(&mut tape, "../a b", b"header\n", &[b'\n'; 4000]).unwrap();
                assert!(listing(folder.path()).into_values().map(on_disk).sum::<u64>() <= QUOTA);
            }
        }
        let expected = (13..=20).map(|number| (format!("{number:06}-___a_b{SUFFIX}"), 8007));
        assert_eq!(listing(folder.path()), expected.chain([("1-notes.jsonl".into(), 0)]).collect());
    }

    #[test]
    fn recording_goes_on_when_the_folder_is_cleared_away() {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("recordings");
        let (mut store, mut tape) = (Store::open(&folder, QUOTA).unwrap(), None);
        store.append(&mut tape, "a", b"header\n", b"1\n").unwrap();
        fs::remove_dir_all(&folder).unwrap();
        store.append(&mut tape, "a", b"header\n", b"2\n").unwrap();
        assert_eq!(fs::read(folder.join(format!("000002-a{SUFFIX}"))).unwrap(), b"header\n2\n");
    }

    #[test]
    fn a_folder_has_one_recorder() {
        let folder = tempfile::tempdir().unwrap();
        let _first = Store::open(folder.path(), QUOTA).unwrap();
        assert!(Store::open(folder.path(), QUOTA).is_err_and(|error| error.to_string().contains("another forewarn")));
    }
}
