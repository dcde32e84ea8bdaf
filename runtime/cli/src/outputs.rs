//! One sink for the events, from the configuration's `[outputs]` and the command line.

use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use forewarn_outputs::{Broker, Config, Listen, MqttConfig, Outputs, RecorderConfig, Style, TcpConfig};

#[derive(clap::Args)]
#[command(next_help_heading = "Outputs")]
pub struct Flags {
    /// Print events as JSON Lines
    #[arg(long)]
    json: bool,
    /// Serve the live page, /metrics and /health on this port of loopback, or on IP:PORT [without a value: 7470]
    #[arg(long, value_name = "PORT")]
    http: Option<Option<Listen>>,
    /// Serve JSON Lines on this Unix socket, besides any that the configuration names
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
    /// Serve JSON Lines on this TCP port of loopback, or on IP:PORT
    #[arg(long, value_name = "PORT")]
    tcp: Option<Listen>,
    /// Publish the cameras' state to mqtt://HOST[:PORT] or mqtts://HOST[:PORT]
    #[arg(long, value_name = "URL")]
    mqtt: Option<Broker>,
    /// Keep the frames and events around each warning in this folder
    #[arg(long, value_name = "DIR")]
    flight_recorder: Option<PathBuf>,
}

impl Flags {
    /// `configured` is `None` without a configuration file, and `live` says whether any camera is.
    pub fn open(&self, configured: Option<Config>, live: bool) -> io::Result<Outputs> {
        let plain = if configured.is_some() { Style::Journal } else { Style::Text };
        let config = self.applied_to(configured.unwrap_or_default());
        if config.mqtt.is_some() {
            resolve_without_plugins();
        }
        let mut outputs = Outputs::open(&config, live)?;
        if let Some(path) = &self.socket
            && config.socket.is_none_or(|configured| !is_same_file(&configured.path, path))
        {
            outputs.add_socket(path)?;
        }
        outputs.print_to(io::stdout().as_fd().try_clone_to_owned()?, if self.json { Style::Json } else { plain })?;
        Ok(outputs)
    }

    /// A flag replaces one key of its table, and the other keys stay.
    fn applied_to(&self, mut config: Config) -> Config {
        if let Some(listen) = self.http {
            let http = config.http.get_or_insert_default();
            http.listen = listen.unwrap_or(http.listen);
        }
        config.tcp = self.tcp.map(|listen| TcpConfig { listen }).or(config.tcp);
        if let Some(broker) = &self.mqtt {
            config.mqtt.get_or_insert_with(|| MqttConfig::new(broker.clone())).broker = broker.clone();
        }
        if let Some(folder) = &self.flight_recorder {
            config.recorder.get_or_insert_with(|| RecorderConfig::new(folder.clone())).folder = folder.clone();
        }
        config
    }
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}

/// Waits for the consumers to take the last events, or for `stop`.
pub fn finish(outputs: &Outputs, stop: &AtomicBool) -> io::Result<()> {
    while !outputs.flush(Duration::from_millis(400))? && !stop.load(Ordering::Relaxed) {}
    Ok(())
}

/// To look up a host, a static glibc loads the plugins that `nsswitch.conf` names, which were built for the board's
/// own glibc and may crash it. From version 2.34 it has `/etc/hosts` and DNS built in, so it is held to those.
fn resolve_without_plugins() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    #[expect(unsafe_code)]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const libc::c_char, services: *const libc::c_char) -> libc::c_int;
        }
        // SAFETY: it takes two C strings, as <nss.h> declares, and no thread has looked a name up yet.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    }
}
