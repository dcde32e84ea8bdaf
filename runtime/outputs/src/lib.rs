//! Where events go. [`Outputs`] hands each event to every output that is on, and none can hold up a live camera.

mod backlog;
mod config;
mod format;
mod journal;
mod latest;
mod mqtt;
mod picture;
mod recorder;
mod socket;
mod stream;
#[cfg(test)]
mod testing;
mod text;
mod web;

use std::fmt::Display;
use std::io;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use forewarn_pipeline::{Event, Sink};

pub use self::config::{Broker, Config, HttpConfig, Listen, MqttConfig, RecorderConfig, SocketConfig, TcpConfig};
use self::format::{Format, JsonLines};
pub use self::recorder::Replay;
use self::stream::{Pace, Stream};
pub use self::text::printable;

/// How long a listener rests when it cannot accept, as when the process is out of file descriptors.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// What the other outputs get to finish in, once standard output has failed.
const LAST_FLUSH: Duration = Duration::from_secs(5);

trait Output: Send + Sync {
    /// Called from the pipeline's threads, so it must not wait for a consumer, a disk or a network.
    fn take(&self, event: &Event);

    /// Waits up to `timeout` until it has room for more of a replay, and says whether it has.
    fn caught_up(&self, _timeout: Duration) -> bool {
        true
    }

    /// Waits up to `timeout` until it has passed on all that it took, and says whether it has.
    fn flush(&self, _timeout: Duration) -> bool {
        true
    }
}

/// How standard output tells of events.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Json,
    /// A line for each verdict.
    Text,
    /// Changes of state, at a limited rate.
    Journal,
}

pub struct Outputs {
    /// Whether any camera is live.
    live: bool,
    others: Vec<Box<dyn Output>>,
    /// The one output whose failure ends the run, as a command ends when its pipe is closed.
    result: Option<Stream>,
}

impl Outputs {
    /// Listeners last as long as the process.
    pub fn open(config: &Config, live: bool) -> io::Result<Self> {
        let mut outputs = Self { live, others: Vec::new(), result: None };
        if let Some(recorder) = &config.recorder {
            outputs.add(recorder::Recorder::start(recorder)?);
        }
        if let Some(socket) = &config.socket {
            outputs.add_socket(&socket.path)?;
        }
        if let Some(tcp) = &config.tcp {
            outputs.add(socket::Server::tcp(tcp.listen, live)?);
        }
        if let Some(http) = &config.http {
            outputs.add(web::start(http)?);
        }
        if let Some(mqtt) = &config.mqtt {
            outputs.add(mqtt::start(mqtt)?);
        }
        Ok(outputs)
    }

    pub fn add_socket(&mut self, path: &Path) -> io::Result<()> {
        socket::Server::unix(path, self.live).map(|server| self.add(server))
    }

    pub fn print_to(&mut self, destination: OwnedFd, style: Style) -> io::Result<()> {
        let pace = if self.live { Pace::Live } else { Pace::Replay };
        let stream = |format: Box<dyn Format>| Stream::new(destination, format, &[], pace);
        match style {
            Style::Json => self.result = Some(stream(Box::new(JsonLines))?),
            Style::Text => self.result = Some(stream(Box::<text::Text>::default())?),
            Style::Journal => self.add(stream(Box::<journal::Journal>::default())?),
        }
        Ok(())
    }

    /// Waits up to `timeout` for every output to pass on what it holds, and says whether they have.
    pub fn flush(&self, timeout: Duration) -> io::Result<bool> {
        let deadline = Instant::now() + timeout;
        let left = || deadline.saturating_duration_since(Instant::now());
        let unfinished = self.all().filter(|output| !output.flush(left())).count();
        self.check().map(|()| unfinished == 0)
    }

    fn add(&mut self, output: impl Output + 'static) {
        self.others.push(Box::new(output));
    }

    /// The recorder is first, so that no stuck consumer uses up its time to flush.
    fn all(&self) -> impl Iterator<Item = &dyn Output> {
        self.others.iter().map(AsRef::as_ref).chain(self.result.iter().map(|stream| stream as &dyn Output))
    }

    fn check(&self) -> io::Result<()> {
        self.result.as_ref().map_or(Ok(()), Stream::check)
    }
}

impl Sink for Outputs {
    fn send(&self, event: Event) -> io::Result<()> {
        self.all().for_each(|output| output.take(&event));
        self.check()
    }

    fn caught_up(&self, timeout: Duration) -> bool {
        self.all().all(|output| output.caught_up(timeout))
    }
}

impl Drop for Outputs {
    /// A run that ends because its reader has died is one whose last moments the recorder should keep.
    fn drop(&mut self) {
        if self.check().is_err() {
            _ = self.flush(LAST_FLUSH);
        }
    }
}

fn listen(Listen(address): Listen) -> io::Result<TcpListener> {
    let advice = "choose another port, or an address of this machine";
    let listener = TcpListener::bind(address)
        .map_err(|error| io::Error::other(format!("cannot listen on {address}: {error}; {advice}")))?;
    if !address.ip().is_loopback() {
        log::warn!("{address} is not on loopback: whoever can reach it can read from it");
    }
    Ok(listener)
}

/// Runs `work` on a thread of its own, with a runtime of its own.
fn spawn_async(name: &str, work: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(1).build()?;
    thread::Builder::new().name(name.into()).spawn(move || runtime.block_on(work)).map(drop)
}

/// Puts its subject before an error.
fn about<E: Display>(subject: impl Display) -> impl FnOnce(E) -> io::Error {
    move |error| io::Error::other(format!("{subject}: {error}"))
}
