//! Events into a pipe, socket, terminal or file.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileTypeExt;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use forewarn_pipeline::Event;
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::SendFlags;
use socket2::SockRef;

use crate::backlog::Backlog;
use crate::{Format, Output};

/// What a pipe that is ready takes without blocking.
const PIPE_BYTES: usize = 4096;
/// A write stops gathering lines here, so that a pipe takes it whole.
const BATCH_BYTES: usize = PIPE_BYTES / 2;
/// A file is a log, and loses no event unless its disk falls this far behind.
const LONG_BATCH_BYTES: usize = 256 << 10;
const BULK_DELAY: Duration = Duration::from_millis(20);
/// How soon the thread of a dropped stream ends, when its consumer is not reading.
const LINGER: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// While the consumer keeps up, an event is written by the thread that sends it. Otherwise it joins a backlog, which a
/// thread of this stream's own writes out as the consumer makes room.
pub(crate) struct Stream(Arc<Shared>);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pace {
    Live,
    Replay,
    /// A replay whose events may wait for `BULK_DELAY`. Waking a consumer for each costs a share of a fast frame.
    Bulk,
}

struct Shared {
    file: File,
    pace: Pace,
    is_socket: bool,
    /// A terminal or a disk can block a write that it said it was ready for. Live, only the stream's thread risks that.
    is_left_to_thread: bool,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    format: Box<dyn Format>,
    backlog: Backlog,
    /// What has left the backlog and is not written yet.
    lines: Vec<u8>,
    batch_bytes: usize,
    /// Why nothing more will be written.
    closed: Option<io::Error>,
}

impl Stream {
    /// The `opening` events are written first, as they are.
    pub fn new(destination: OwnedFd, mut format: Box<dyn Format>, opening: &[Event], pace: Pace) -> io::Result<Self> {
        let file = File::from(destination);
        let kind = file.metadata()?.file_type();
        if pace == Pace::Live {
            shorten_buffer(&file);
        }
        let mut lines = Vec::new();
        opening.iter().try_for_each(|event| format.write(event, &mut lines))?;
        let batch_bytes = if kind.is_file() || pace == Pace::Bulk { LONG_BATCH_BYTES } else { BATCH_BYTES };
        let shared = Arc::new(Shared {
            file,
            pace,
            is_socket: kind.is_socket(),
            is_left_to_thread: pace == Pace::Bulk || pace == Pace::Live && !kind.is_socket() && !kind.is_fifo(),
            state: Mutex::new(State { format, backlog: Backlog::default(), lines, batch_bytes, closed: None }),
            changed: Condvar::new(),
        });
        let writer = shared.clone();
        thread::Builder::new().name("output".into()).spawn(move || writer.write_backlog())?;
        Ok(Self(shared))
    }

    /// Why the consumer gets no more events, if it does not.
    pub fn check(&self) -> io::Result<()> {
        match &self.0.state.lock().closed {
            Some(error) => Err(io::Error::new(error.kind(), format!("cannot write events: {error}"))),
            None => Ok(()),
        }
    }

    pub fn has_hung_up(&self) -> bool {
        self.0.is_ready(PollFlags::HUP, &Timespec::default())
    }

    fn wait_while(&self, timeout: Duration, behind: fn(&State) -> bool) -> bool {
        let waiting = |state: &mut State| state.closed.is_none() && behind(state);
        !self.0.changed.wait_while_for(&mut self.0.state.lock(), waiting, timeout).timed_out()
    }
}

/// The kernel's buffer would otherwise hold seconds of old verdicts for a slow consumer.
fn shorten_buffer(file: &File) {
    // A pipe of one page is ready only when it is empty. TCP keeps its buffer, which also holds what is on the wire.
    let socket = SockRef::from(file);
    _ = rustix::pipe::fcntl_setpipe_size(file, 1);
    _ = socket.set_tcp_notsent_lowat(1).or_else(|_| socket.set_send_buffer_size(1));
}

impl Output for Stream {
    fn take(&self, event: &Event) {
        let mut state = self.0.state.lock();
        if state.closed.is_some() || !state.format.wants(event) {
            return;
        }
        let was_behind = state.is_behind();
        state.backlog.push(event.clone());
        if self.0.is_left_to_thread {
            state.closed = state.gather().err();
        } else if !was_behind && self.0.is_ready(PollFlags::OUT, &Timespec::default()) {
            let written = state.gather().and_then(|()| self.0.write(&state.lines));
            state.advance(written);
        }
        if !was_behind && state.is_behind() {
            self.0.changed.notify_all();
        }
    }

    fn caught_up(&self, timeout: Duration) -> bool {
        self.wait_while(timeout, |state| state.backlog.holds_replay())
    }

    fn flush(&self, timeout: Duration) -> bool {
        self.wait_while(timeout, State::is_behind)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.0.state.lock().closed = Some(io::ErrorKind::NotConnected.into());
        self.0.changed.notify_all();
    }
}

impl Shared {
    fn write_backlog(&self) {
        let mut state = self.state.lock();
        while state.closed.is_none() {
            if !state.is_behind() {
                self.changed.wait(&mut state);
                if self.pace == Pace::Bulk {
                    MutexGuard::unlocked(&mut state, || thread::sleep(BULK_DELAY));
                }
            } else if MutexGuard::unlocked(&mut state, || self.is_ready(PollFlags::OUT, &LINGER)) {
                let written = state.gather().and_then(|()| {
                    let lines = state.lines.clone();
                    MutexGuard::unlocked(&mut state, || self.write(&lines))
                });
                state.advance(written);
                self.changed.notify_all();
            }
        }
    }

    fn write(&self, lines: &[u8]) -> io::Result<usize> {
        if lines.is_empty() {
            Ok(0)
        } else if self.is_socket {
            Ok(rustix::net::send(&self.file, lines, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)?)
        } else {
            let limit = if self.is_left_to_thread { lines.len() } else { PIPE_BYTES };
            (&self.file).write(&lines[..lines.len().min(limit)])
        }
    }

    /// Also true when a write would fail at once.
    fn is_ready(&self, flags: PollFlags, timeout: &Timespec) -> bool {
        poll(&mut [PollFd::new(&self.file, flags)], Some(timeout)).is_ok_and(|ready| ready > 0)
    }
}

impl State {
    fn is_behind(&self) -> bool {
        !self.lines.is_empty() || !self.backlog.is_empty()
    }

    fn gather(&mut self) -> io::Result<()> {
        while self.lines.len() < self.batch_bytes
            && let Some(event) = self.backlog.pop()
        {
            self.format.write(&event, &mut self.lines)?;
        }
        Ok(())
    }

    fn advance(&mut self, written: io::Result<usize>) {
        match written {
            Ok(count) => drop(self.lines.drain(..count)),
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {}
            Err(error) => self.closed = Some(error),
        }
    }
}
