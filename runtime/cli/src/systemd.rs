//! Readiness and the watchdog, by the protocol of sd_notify(3).
//!
//! The `sd-notify` crate waits on a full socket and lacks the abstract addresses that systemd uses in containers.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::{Duration, Instant};
use std::{env, process};

use anyhow::{Context, Result};
use forewarn_board::monotonic_now;
use forewarn_outputs::printable;

/// Says nothing where forewarn was not started by a service manager.
pub struct Manager {
    socket: Option<(UnixDatagram, SocketAddr)>,
    watchdog: Option<Duration>,
}

impl Manager {
    pub fn from_environment() -> Result<Self> {
        let connect = |name: &[u8]| {
            let address = match name {
                [b'@', name @ ..] => SocketAddr::from_abstract_name(name),
                path => SocketAddr::from_pathname(std::ffi::OsStr::from_bytes(path)),
            }?;
            let socket = UnixDatagram::unbound()?;
            socket.set_nonblocking(true).map(|()| (socket, address))
        };
        let socket = env::var_os("NOTIFY_SOCKET").map(|name| connect(name.as_bytes()));
        let number = |name| env::var(name).ok()?.parse::<u64>().ok();
        let is_ours = number("WATCHDOG_PID").is_none_or(|pid| pid == u64::from(process::id()));
        Ok(Self {
            socket: socket.transpose().context("NOTIFY_SOCKET")?,
            watchdog: number("WATCHDOG_USEC").filter(|_| is_ours).map(Duration::from_micros),
        })
    }

    /// To be told often for how long the pipeline has been stuck. It reports readiness the first time, and from then
    /// on feeds the watchdog unless that is half of the watchdog's time.
    pub fn watcher(&self) -> impl FnMut(Duration) {
        let (mut is_ready, mut fed, mut was_stuck) = (false, None::<Instant>, false);
        move |stuck| {
            is_ready = is_ready || self.tell("READY=1");
            let Some(limit) = self.watchdog else { return };
            let is_stuck = stuck >= limit / 2;
            if !std::mem::replace(&mut was_stuck, is_stuck) && is_stuck {
                log::error!("no progress for {} ms, so the watchdog is not fed", stuck.as_millis());
            }
            if !is_stuck && fed.is_none_or(|fed| fed.elapsed() >= limit / 4) && self.tell("WATCHDOG=1") {
                fed = Some(Instant::now());
            }
        }
    }

    pub fn reloading(&self) {
        self.tell(&format!("RELOADING=1\nMONOTONIC_USEC={}", monotonic_now().as_micros()));
    }

    /// `systemctl status` shows the text.
    pub fn reloaded(&self, status: &str) {
        self.tell(&format!("READY=1\nSTATUS={:.1000}", printable(status).to_string()));
    }

    pub fn stopping(&self) {
        self.tell("STOPPING=1");
    }

    /// Whether the message went out.
    fn tell(&self, message: &str) -> bool {
        self.socket.as_ref().is_some_and(|(socket, address)| socket.send_to_addr(message.as_bytes(), address).is_ok())
    }
}
