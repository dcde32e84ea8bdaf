//! Asks a running service, through its socket, whether its cameras give verdicts.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::value_parser;
use forewarn_board::monotonic_now;
use forewarn_outputs::printable;
use serde::Deserialize;

/// How long a camera's verdicts must go on before it counts as working.
const STEADY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// The service's socket
    #[arg(long, value_name = "PATH", default_value = "/run/forewarn/events.sock")]
    socket: PathBuf,
    /// How long to wait for the service and its cameras
    #[arg(long, value_name = "SECONDS", default_value_t = 3, value_parser = value_parser!(u64).range(1..=3600))]
    wait: u64,
    /// Only this camera has to work. Repeatable
    #[arg(long, value_name = "NAME", conflicts_with = "list")]
    camera: Vec<String>,
    /// Print only cameras' names, one a line, and succeed whether or not they work
    #[arg(long, value_name = "WHICH")]
    list: Option<List>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum List {
    All,
    Working,
}

/// As much of docs/events.md as is needed here, in any release's version.
#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum Event {
    Start {
        cameras: Vec<String>,
    },
    Verdict(Verdict),
    Health(Health),
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Verdict {
    camera: String,
    label: Option<String>,
    reliable: bool,
    reasons: Vec<String>,
    captured_monotonic_us: u64,
    valid_for_ms: Option<f64>,
}

#[derive(Deserialize)]
struct Health {
    camera: String,
    state: String,
    detail: String,
    #[serde(default)]
    repairs: u64,
}

#[derive(Default)]
struct Camera {
    name: String,
    health: Option<Health>,
    verdict: Option<Verdict>,
    /// The capture of the first fresh verdict since the camera was last lost.
    since: Option<Duration>,
}

impl Args {
    pub fn execute(self) -> Result<()> {
        let cameras = self.watch().with_context(|| self.socket.display().to_string())?;
        let mut out = io::stdout().lock();
        if let Some(list) = self.list {
            let mut listed = cameras.iter().filter(|camera| list == List::All || camera.works());
            return Ok(listed.try_for_each(|camera| writeln!(out, "{}", printable(&camera.name)))?);
        }
        let failing = self.failing(&cameras).join(", ");
        for camera in &cameras {
            writeln!(out, "{}", printable(&camera.describe()))?;
        }
        ensure!(failing.is_empty(), "no fresh verdicts from {failing} within {} s", self.wait);
        Ok(())
    }

    /// Follows the events until the cameras work or the time is up.
    fn watch(&self) -> Result<Vec<Camera>> {
        let deadline = monotonic_now() + Duration::from_secs(self.wait);
        let socket = self.connect(deadline)?;
        let mut lines = BufReader::new(&socket).lines();
        let mut cameras: Vec<Camera> = Vec::new();
        while let Some(left) = deadline.checked_sub(monotonic_now()).filter(|left| !left.is_zero()) {
            socket.set_read_timeout(Some(left))?;
            let line = match lines.next().context("the service stopped; `journalctl -u forewarn` says why")? {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                line => line?,
            };
            hear(&mut cameras, serde_json::from_str(&line).context("these are not forewarn's events")?);
            if cameras.is_empty() {
                continue;
            }
            if let Some(name) = self.camera.iter().find(|name| cameras.iter().all(|camera| camera.name != **name)) {
                bail!("the service has no camera named {name}; `forewarn status --list all` names those it has");
            }
            if self.list == Some(List::All) || self.failing(&cameras).is_empty() {
                break;
            }
        }
        ensure!(!cameras.is_empty(), "the service says nothing; it may be hung");
        Ok(cameras)
    }

    fn connect(&self, deadline: Duration) -> Result<UnixStream> {
        loop {
            match UnixStream::connect(&self.socket) {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
                    ensure!(monotonic_now() < deadline, "no service is listening; see `systemctl status forewarn`");
                    thread::sleep(Duration::from_millis(100));
                }
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    bail!("not permitted; use sudo, or join the group forewarn")
                }
                result => return Ok(result?),
            }
        }
    }

    fn failing<'a>(&self, cameras: &'a [Camera]) -> Vec<&'a str> {
        let wanted = cameras.iter().filter(|camera| self.camera.is_empty() || self.camera.contains(&camera.name));
        wanted.filter(|camera| !camera.works()).map(|camera| camera.name.as_str()).collect()
    }
}

fn hear(cameras: &mut Vec<Camera>, event: Event) {
    match event {
        // A reload repeats it.
        Event::Start { cameras: names } => {
            *cameras = names.into_iter().map(|name| Camera { name, ..Camera::default() }).collect();
        }
        Event::Verdict(verdict) => {
            if let Some(camera) = cameras.iter_mut().find(|camera| camera.name == verdict.camera) {
                camera.since = camera.since.or(verdict.is_fresh().then(|| verdict.captured()));
                camera.verdict = Some(verdict);
            }
        }
        Event::Health(health) => {
            if let Some(camera) = cameras.iter_mut().find(|camera| camera.name == health.camera) {
                if health.state == "lost" {
                    (camera.since, camera.verdict) = (None, None);
                }
                camera.health = Some(health);
            }
        }
        Event::Other => {}
    }
}

impl Verdict {
    fn captured(&self) -> Duration {
        Duration::from_micros(self.captured_monotonic_us)
    }

    fn is_fresh(&self) -> bool {
        let age_ms = monotonic_now().saturating_sub(self.captured()).as_secs_f64() * 1000.0;
        let in_time = !self.reasons.iter().any(|reason| reason == "late" || reason == "camera_lost");
        in_time && self.label.is_some() && self.valid_for_ms.is_some_and(|valid_ms| age_ms < valid_ms)
    }
}

impl Camera {
    fn fresh_verdict(&self) -> Option<&Verdict> {
        self.verdict.as_ref().filter(|verdict| verdict.is_fresh())
    }

    fn works(&self) -> bool {
        self.fresh_verdict().zip(self.since).is_some_and(|(verdict, since)| verdict.captured() >= since + STEADY)
    }

    fn describe(&self) -> String {
        let fault = self.health.as_ref().filter(|health| health.state != "ok");
        let state = match (fault, self.fresh_verdict()) {
            (Some(Health { state, detail, .. }), _) if detail.is_empty() => state.clone(),
            (Some(Health { state, detail, .. }), _) => format!("{state}: {detail}"),
            (None, Some(Verdict { label: Some(label), reliable: true, .. })) => format!("ok  {label}  reliable"),
            (None, Some(Verdict { label: Some(label), reasons, .. })) => {
                format!("ok  {label}  UNRELIABLE: {}", reasons.join(", "))
            }
            (None, _) => "no fresh verdict".into(),
        };
        let repairs = self.health.as_ref().map(|health| health.repairs).filter(|&repairs| repairs > 0);
        let repairs = repairs.map(|repairs| format!("  (repairs of memory: {repairs})")).unwrap_or_default();
        format!("{}  {state}{repairs}", self.name)
    }
}
