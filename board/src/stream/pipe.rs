//! Reading a file or a pipe, with a deadline and an eye on the time.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::OFlags;

use super::buffer::Buffer;
use crate::clock::{monotonic_now, readable_before};

pub(super) enum Arrival {
    /// After so long without any.
    Bytes(Duration),
    TimedOut,
    End,
}

pub(crate) struct Pipe {
    file: File,
    /// A FIFO's path, by which another writer can come.
    fifo: Option<PathBuf>,
    is_regular_file: bool,
    waiting_since: Option<Duration>,
}

impl Pipe {
    pub fn standard_input() -> io::Result<Self> {
        Self::new(io::stdin().as_fd().try_clone_to_owned()?.into(), None)
    }

    /// It never waits for a FIFO's writer.
    pub fn open(path: &Path) -> io::Result<Self> {
        let flags = OFlags::NONBLOCK | OFlags::NOCTTY;
        let file = File::options().read(true).custom_flags(flags.bits() as i32).open(path)?;
        // A shell's `<(command)` is a link that leads to no file.
        let is_fifo = file.metadata()?.file_type().is_fifo() && path.canonicalize().is_ok();
        Self::new(file, is_fifo.then(|| path.to_owned()))
    }

    fn new(file: File, fifo: Option<PathBuf>) -> io::Result<Self> {
        Ok(Self { is_regular_file: file.metadata()?.is_file(), file, fifo, waiting_since: None })
    }

    pub(super) fn is_regular_file(&self) -> bool {
        self.is_regular_file
    }

    pub(super) fn is_fifo(&self) -> bool {
        self.fifo.is_some()
    }

    pub(super) fn has_bytes(&self) -> bool {
        rustix::io::ioctl_fionread(&self.file).is_ok_and(|count| count > 0)
    }

    /// Bytes in the pipe were written no earlier than this: when it was made, or last read by anyone.
    pub(super) fn last_access(&self) -> Duration {
        let age = self.file.metadata().ok().and_then(|found| found.accessed().ok()?.elapsed().ok());
        monotonic_now().saturating_sub(age.unwrap_or(Duration::MAX))
    }

    /// Reads once, towards `wanted` unused bytes.
    pub(super) fn read(&mut self, buffer: &mut Buffer, wanted: usize, deadline: Duration) -> io::Result<Arrival> {
        if !readable_before(&self.file, Duration::ZERO)? {
            self.waiting_since.get_or_insert_with(monotonic_now);
            if !readable_before(&self.file, deadline)? {
                return Ok(Arrival::TimedOut);
            }
        }
        let pause = self.waiting_since.map_or(Duration::ZERO, |since| monotonic_now() - since);
        match buffer.extend(wanted, |room| rustix::io::retry_on_intr(|| rustix::io::read(&self.file, &mut *room))) {
            Ok(0) => Ok(Arrival::End),
            Ok(_) => {
                self.waiting_since = None;
                Ok(Arrival::Bytes(pause))
            }
            // One writer has left and the next has come between the two calls.
            Err(rustix::io::Errno::AGAIN) if self.is_fifo() => Ok(Arrival::End),
            Err(rustix::io::Errno::AGAIN) => Ok(Arrival::TimedOut),
            Err(error) => Err(error.into()),
        }
    }

    /// Opens a FIFO again, so that it waits for its next writer. There is a reader throughout, lest that one be killed.
    pub(super) fn await_writer(&mut self) -> io::Result<()> {
        let Some(path) = &self.fifo else { return Ok(()) };
        let fresh = Self::open(path)?;
        if !fresh.is_fifo() {
            return Err(not_a_fifo());
        }
        self.file = fresh.file;
        Ok(())
    }

    /// Whether a producer has made its FIFO anew.
    pub(super) fn is_replaced(&self) -> bool {
        let id = |found: Metadata| (found.dev(), found.ino());
        let at_path = self.fifo.as_ref().and_then(|path| fs::metadata(path).ok());
        at_path.is_some_and(|found| Some(id(found)) != self.file.metadata().ok().map(id))
    }
}

pub(crate) fn not_a_fifo() -> io::Error {
    io::Error::other("it is not a FIFO, so its frames may be of any age; remove it and make one with `mkfifo`")
}
