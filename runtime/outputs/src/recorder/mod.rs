//! The flight recorder: the events and pictures around each warning, as JSON Lines. See `docs/outputs.md`.

mod replay;
mod store;
mod window;

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use forewarn_pipeline::{Event, Thresholds};
use parking_lot::{Condvar, Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

pub use self::replay::Replay;
use self::store::{Store, Tape};
use self::window::Window;
use crate::{Output, RecorderConfig, about, picture};

/// Rises only when an older reader would get a recording wrong.
const FORMAT: u32 = 1;
/// How often recordings go to disk, and so about the most that a power cut loses.
const TICK: Duration = Duration::from_millis(500);
/// For what waits for the disk, and for each camera's seconds before a warning.
const MAX_HELD_BYTES: usize = 32 << 20;
/// A replay waits for the disk past this.
const REPLAY_BYTES: usize = 1 << 20;

/// A recording's first line.
#[derive(Serialize, Deserialize)]
#[serde(tag = "event", rename = "recording")]
struct Header {
    format: u32,
    version: String,
    camera: Arc<str>,
}

/// A verdict with what it takes to judge its frame again.
#[derive(Serialize)]
struct Frame<'a> {
    #[serde(flatten)]
    event: &'a Event,
    thresholds: Option<Thresholds>,
    picture: String,
}

/// The memory that an event holds.
fn weight(event: &Event) -> usize {
    size_of::<Event>() + if let Event::Verdict(verdict) = event { verdict.picture.rgb.len() } else { 0 }
}

/// The pipeline only leaves events here. A thread collects them at each tick, and does all the rest.
pub(crate) struct Recorder(Arc<(Mutex<Inbox>, Condvar)>);

#[derive(Default)]
struct Inbox {
    events: VecDeque<Event>,
    bytes: usize,
    has_overflowed: bool,
    is_writing: bool,
    /// Someone waits, so the thread should not.
    is_urgent: bool,
}

impl Recorder {
    pub fn start(config: &RecorderConfig) -> io::Result<Self> {
        let store = Store::open(&config.folder, u64::from(config.quota_mib.get()) << 20)
            .map_err(about(format_args!("cannot record in {}", config.folder.display())))?;
        let mut writer = Writer { config: config.clone(), store, tracks: HashMap::new(), fault: None };
        let shared = Arc::new((Mutex::new(Inbox::default()), Condvar::new()));
        let recorder = Self(shared.clone());
        thread::Builder::new().name("recorder".into()).spawn(move || {
            let (mut inbox, changed) = (shared.0.lock(), &shared.1);
            while Arc::strong_count(&shared) > 1 {
                changed.wait_while_for(&mut inbox, |inbox| !inbox.is_urgent, TICK);
                let taken = std::mem::replace(&mut *inbox, Inbox { is_writing: true, ..Inbox::default() });
                MutexGuard::unlocked(&mut inbox, || writer.write(taken));
                inbox.is_writing = false;
                changed.notify_all();
            }
        })?;
        Ok(recorder)
    }

    fn hurry_while(&self, timeout: Duration, behind: fn(&Inbox) -> bool) -> bool {
        let (mut inbox, changed) = (self.0.0.lock(), &self.0.1);
        if behind(&inbox) {
            inbox.is_urgent = true;
            changed.notify_all();
        }
        !changed.wait_while_for(&mut inbox, |inbox| behind(inbox), timeout).timed_out()
    }
}

impl Output for Recorder {
    fn take(&self, event: &Event) {
        let mut inbox = self.0.0.lock();
        inbox.bytes += weight(event);
        inbox.events.push_back(event.clone());
        while inbox.bytes > MAX_HELD_BYTES
            && let Some(oldest) = inbox.events.pop_front()
        {
            inbox.bytes -= weight(&oldest);
            inbox.has_overflowed = true;
        }
    }

    fn caught_up(&self, timeout: Duration) -> bool {
        self.hurry_while(timeout, |inbox| inbox.bytes > REPLAY_BYTES)
    }

    fn flush(&self, timeout: Duration) -> bool {
        self.hurry_while(timeout, |inbox| inbox.is_writing || !inbox.events.is_empty())
    }
}

struct Writer {
    config: RecorderConfig,
    store: Store,
    tracks: HashMap<Arc<str>, (Window, Track)>,
    /// The last one logged, until a write succeeds.
    fault: Option<String>,
}

/// One camera's way to the disk.
struct Track {
    camera: Arc<str>,
    tape: Option<Tape>,
    lines: Vec<u8>,
    /// Of the last write that nobody has looked at yet.
    outcome: Option<io::Result<()>>,
}

impl Writer {
    fn write(&mut self, inbox: Inbox) {
        for event in inbox.events {
            let camera = match &event {
                Event::Start(_) => continue,
                Event::Early(early) => &early.origin.camera,
                Event::Verdict(verdict) => &verdict.origin.camera,
                Event::Health(health) => &health.camera,
            };
            let (window, track) = self.tracks.entry(camera.clone()).or_insert_with(|| {
                let track = Track { camera: camera.clone(), tape: None, lines: Vec::new(), outcome: None };
                (Window::new(self.config.before, self.config.after), track)
            });
            if let Some(events) = window.take(event) {
                events.for_each(|event| track.add(&event, &mut self.store));
            } else {
                track.save(&mut self.store);
                track.tape = None;
            }
        }
        let outcomes = self.tracks.values_mut().filter_map(|(_, track)| {
            track.save(&mut self.store);
            track.outcome.take()
        });
        let overflow = inbox.has_overflowed.then(|| Err(io::Error::other("the disk is too slow for the frames")));
        if let Some(outcome) = outcomes.chain(overflow).reduce(Result::and) {
            self.report(outcome.err().map(|error| error.to_string()));
        }
    }

    fn report(&mut self, fault: Option<String>) {
        let folder = self.config.folder.display();
        match &fault {
            _ if fault == self.fault => {}
            Some(fault) => log::warn!("{folder}: frames go unrecorded: {fault}"),
            None => log::info!("{folder}: recording again"),
        }
        self.fault = fault;
    }
}

impl Track {
    fn add(&mut self, event: &Event, store: &mut Store) {
        match line(event) {
            Ok(line) => self.lines.extend(line),
            Err(error) => self.outcome = Some(Err(error)),
        }
        if self.lines.len() >= REPLAY_BYTES.min(store.max_file_bytes() as usize / 4) {
            self.save(store);
        }
    }

    fn save(&mut self, store: &mut Store) {
        if !self.lines.is_empty() {
            let header =
                Header { format: FORMAT, version: env!("CARGO_PKG_VERSION").into(), camera: self.camera.clone() };
            let saved =
                json_line(&header).and_then(|header| store.append(&mut self.tape, &self.camera, &header, &self.lines));
            self.outcome = Some(self.outcome.take().unwrap_or(Ok(())).and(saved));
            self.lines.clear();
        }
    }
}

fn line(event: &Event) -> io::Result<Vec<u8>> {
    let Event::Verdict(verdict) = event else { return json_line(event) };
    let picture = picture::encode(&verdict.picture)?;
    json_line(&Frame { event, thresholds: verdict.thresholds, picture })
}

fn json_line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}
