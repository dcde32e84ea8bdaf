//! JSON Lines to whoever connects, on a Unix socket or on TCP.

use std::fs;
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::thread;
use std::time::Duration;

use forewarn_board::monotonic_now;
use forewarn_pipeline::Event;
use parking_lot::Mutex;
use socket2::Socket;

use crate::latest::Latest;
use crate::stream::{Pace, Stream};
use crate::{JsonLines, Listen, Output, about, listen};

const MAX_CLIENTS: usize = 16;

pub(crate) struct Server {
    audience: Arc<Mutex<Audience>>,
    /// To remove at the end.
    path: Option<PathBuf>,
    live: bool,
}

/// Under one lock, so that a newcomer's opening and the events after it join without a gap.
#[derive(Default)]
struct Audience {
    latest: Latest,
    clients: Vec<Arc<Stream>>,
}

impl Server {
    pub fn unix(path: &Path, live: bool) -> io::Result<Self> {
        let listener = bind(path).map_err(about(format_args!("cannot make the socket {}", path.display())))?;
        Self::start(listener.into(), Some(path.into()), live)
    }

    pub fn tcp(address: Listen, live: bool) -> io::Result<Self> {
        let listener = listen(address)?;
        log::info!("events on tcp://{}", listener.local_addr()?);
        Self::start(listener.into(), None, live)
    }

    fn start(listener: Socket, path: Option<PathBuf>, live: bool) -> io::Result<Self> {
        let server = Self { audience: Arc::default(), path, live };
        let audience = server.audience.clone();
        thread::Builder::new().name("socket".into()).spawn(move || {
            let refusal = Once::new();
            loop {
                match listener.accept().and_then(|(client, _)| audience.lock().admit(client, live)) {
                    Ok(true) => {}
                    Ok(false) => {
                        refusal.call_once(|| log::warn!("a socket takes {MAX_CLIENTS} clients, and refuses more"))
                    }
                    Err(_) => thread::sleep(crate::ACCEPT_RETRY),
                }
            }
        })?;
        Ok(server)
    }

    fn clients(&self) -> Vec<Arc<Stream>> {
        self.audience.lock().clients.clone()
    }
}

/// Takes the place of a socket that a dead process left, and of nothing else.
fn bind(path: &Path) -> io::Result<UnixListener> {
    if let Ok(found) = path.symlink_metadata() {
        match UnixStream::connect(path) {
            _ if !found.file_type().is_socket() => return Err(io::Error::other("a file is there; name another path")),
            Ok(_) => return Err(io::Error::other("another program is listening there; stop it, or name another path")),
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => fs::remove_file(path)?,
            Err(error) => return Err(error),
        }
    }
    UnixListener::bind(path)
}

impl Audience {
    /// Says whether there was room.
    fn admit(&mut self, client: Socket, live: bool) -> io::Result<bool> {
        self.clients.retain(|client| !client.has_hung_up());
        if self.clients.len() == MAX_CLIENTS {
            return Ok(false);
        }
        // A Unix socket has no such option.
        _ = client.set_tcp_nodelay(true);
        let opening = self.latest.opening(monotonic_now());
        let pace = if live { Pace::Live } else { Pace::Bulk };
        self.clients.push(Stream::new(client.into(), Box::new(JsonLines), &opening, pace)?.into());
        Ok(true)
    }
}

impl Output for Server {
    fn take(&self, event: &Event) {
        let mut audience = self.audience.lock();
        audience.latest.take(event);
        audience.clients.retain(|client| {
            client.take(event);
            client.check().is_ok()
        });
    }

    fn caught_up(&self, timeout: Duration) -> bool {
        self.clients().iter().all(|client| client.caught_up(timeout))
    }

    /// A stuck client of a live camera is not worth waiting for twice.
    fn flush(&self, timeout: Duration) -> bool {
        self.clients().iter().all(|client| client.flush(timeout)) || self.live
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.audience.lock().clients.clear();
        _ = self.path.as_ref().map(fs::remove_file);
    }
}
