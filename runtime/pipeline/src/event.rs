//! What the pipeline tells the world. Field names are public: see `docs/events.md`.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use forewarn_board::{Size, monotonic_now};
use serde::{Serialize, Serializer};

use crate::{Judge, Reason, Reasons, Scores, Signature, Thresholds};

/// Rises only when a field goes or changes its meaning.
const SCHEMA: u32 = 1;

/// Where events go. It is called from the thread that made the event, in each camera's order.
pub trait Sink: Sync {
    /// Must not wait for a consumer. An error stops the pipeline.
    fn send(&self, event: Event) -> io::Result<()>;

    /// Waits up to `timeout` for a slow consumer to catch up, and says whether it has. A replay reads on only then.
    fn caught_up(&self, _timeout: Duration) -> bool {
        true
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
#[expect(clippy::large_enum_variant, reason = "a box would cost an allocation for each verdict")]
pub enum Event {
    Start(Start),
    Early(Early),
    Verdict(Verdict),
    Health(Health),
}

#[derive(Clone, Debug, Serialize)]
pub struct Start {
    pub schema: u32,
    pub version: &'static str,
    /// The first camera's, like `thresholds`.
    pub bundle: String,
    pub cameras: Vec<Arc<str>>,
    pub thresholds: Option<Thresholds>,
    /// By camera.
    pub bundles: BTreeMap<Arc<str>, InForce>,
    /// How many `start` events came before this one.
    pub reloads: u64,
    #[serde(rename = "monotonic_us", serialize_with = "micros")]
    pub time: Duration,
}

#[derive(Clone, Debug, Serialize)]
pub struct InForce {
    pub bundle: Arc<str>,
    /// `None` unless the bundle has a calibration that applies.
    pub thresholds: Option<Thresholds>,
    /// Within how many frames all its weights are checked for flipped bits. `None` where they never are.
    pub checked_every: Option<usize>,
    /// Those that run in float.
    pub unchecked_layers: usize,
}

/// The frame that an event is about.
#[derive(Clone, Debug, Serialize)]
pub struct Origin {
    pub camera: Arc<str>,
    pub frame: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<Arc<str>>,
    /// Since the stream's first frame. `None` for a picture.
    #[serde(rename = "stream_time_us", skip_serializing_if = "Option::is_none", serialize_with = "some_micros")]
    pub stream_time: Option<Duration>,
    #[serde(rename = "captured_monotonic_us", serialize_with = "micros")]
    pub captured: Duration,
    #[serde(rename = "captured_unix_us", serialize_with = "micros")]
    pub captured_unix: Duration,
    /// How long after its capture its verdict is late. `None` in a replay.
    #[serde(skip)]
    pub deadline: Option<Duration>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Early {
    #[serde(flatten)]
    pub origin: Origin,
    pub sensor_uncertainty: Option<f32>,
    pub warning: bool,
    pub reasons: Reasons,
    #[serde(rename = "latency_ms", serialize_with = "millis")]
    pub latency: Duration,
}

#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    #[serde(flatten)]
    pub origin: Origin,
    /// `None`, like the numbers, where the networks' outputs are not valid.
    pub label: Option<Arc<str>>,
    pub confidence: Option<f32>,
    pub sensor_uncertainty: Option<f32>,
    pub model_uncertainty: Option<f32>,
    pub disagreement: Option<f32>,
    pub novelty: Option<f32>,
    pub risk: Option<f32>,
    pub reliable: bool,
    pub reasons: Reasons,
    #[serde(rename = "latency_ms", serialize_with = "millis")]
    pub latency: Duration,
    /// From the capture. `None` for a picture, whose verdict never goes stale.
    #[serde(rename = "valid_for_ms", serialize_with = "some_millis")]
    pub valid_for: Option<Duration>,
    /// The hash of the bundle that judged it.
    pub bundle: Arc<str>,
    /// The picture that the networks got.
    #[serde(skip)]
    pub picture: Pixels,
    /// Those in force for its camera. `None` unless the bundle has a calibration that applies.
    #[serde(skip)]
    pub thresholds: Option<Thresholds>,
    #[serde(skip)]
    pub timings: Timings,
    #[serde(skip)]
    pub scores: Option<Scores>,
    /// Of the task net's last features, where the bundle uses them.
    #[serde(skip)]
    pub signature: Option<Signature>,
}

/// Rows of RGB bytes without padding, before mean and deviation.
#[derive(Clone, Debug)]
pub struct Pixels {
    pub size: Size,
    pub rgb: Arc<Vec<u8>>,
}

/// How long each stage worked on a frame, without the waits between them. `None` where the bundle has no such network.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timings {
    /// With the decoding, for a picture file.
    pub resize: Duration,
    pub sensornet: Option<Duration>,
    pub task: Duration,
    pub modelnet: Option<Duration>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Health {
    pub camera: Arc<str>,
    pub state: State,
    pub detail: String,
    /// The frame that a fault cost its verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frame: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<Arc<str>>,
    pub live: bool,
    /// Frames so far that were given up for newer ones, or that the camera lost.
    pub dropped: u64,
    /// How often so far flipped bits have been put right.
    pub repairs: u64,
    /// The verdicts that went out while the weights may have been damaged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_doubt: Option<Frames>,
    #[serde(rename = "monotonic_us", serialize_with = "micros")]
    pub time: Duration,
    #[serde(rename = "unix_us", serialize_with = "micros")]
    pub time_unix: Duration,
}

/// From one frame to another, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Frames {
    pub first: u64,
    pub last: u64,
}

impl Frames {
    /// The shortest range that holds both.
    pub fn joined(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Ok,
    Ended,
    /// A live source has stalled or gone.
    Lost,
    Blank,
    Frozen,
    Late,
    /// A picture, or the rest of a replay, cannot be read.
    Unreadable,
    Crashed,
    /// Bits have flipped in the memory that holds the bundle.
    Corrupted,
}

impl Start {
    pub(crate) fn new<'a>(
        judged: impl Iterator<Item = (Arc<str>, &'a Judge)>,
        reloads: u64,
        checks_memory: bool,
    ) -> Self {
        let in_force = |judge: &Judge| InForce {
            bundle: judge.bundle().hash().into(),
            thresholds: judge.thresholds(),
            checked_every: checks_memory.then(|| judge.bundle().slices()),
            unchecked_layers: judge.bundle().float_layers(),
        };
        let (cameras, bundles): (Vec<_>, BTreeMap<_, _>) =
            judged.map(|(name, judge)| (name.clone(), (name, in_force(judge)))).unzip();
        let first = &bundles[&cameras[0]];
        let (bundle, thresholds, time) = (first.bundle.to_string(), first.thresholds, monotonic_now());
        Self { schema: SCHEMA, version: env!("CARGO_PKG_VERSION"), bundle, cameras, thresholds, bundles, reloads, time }
    }
}

impl Event {
    /// Brings an event that had to wait for its consumer up to date. A live verdict may have become late.
    pub fn refresh(&mut self) {
        match self {
            Self::Early(early) => early.latency = monotonic_now().saturating_sub(early.origin.captured),
            Self::Verdict(verdict) => verdict.settle(monotonic_now()),
            Self::Start(start) => start.time = monotonic_now(),
            Self::Health(_) => {}
        }
    }
}

impl Health {
    /// Whether it says more than that the camera is still in its state `before`, with so many repairs.
    pub fn is_news(&self, before: Option<(State, u64)>) -> bool {
        before != Some((self.state, self.repairs)) || self.frame.is_some() || self.in_doubt.is_some()
    }
}

impl Verdict {
    /// The only place where a verdict becomes reliable.
    pub(crate) fn settle(&mut self, now: Duration) {
        self.latency = now.saturating_sub(self.origin.captured);
        if self.origin.deadline.is_some_and(|deadline| self.latency > deadline) {
            self.reasons |= Reason::Late;
        }
        self.reliable = self.reasons.is_empty();
    }
}

/// The wall clock's reading at a recent time on the monotonic clock.
pub(crate) fn unix_time_at(monotonic: Duration) -> Duration {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    now.saturating_sub(monotonic_now().saturating_sub(monotonic))
}

fn micros<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(time.as_micros() as u64)
}

fn millis<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_micros() as u64 as f64 / 1000.0)
}

fn some_micros<S: Serializer>(time: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    match time {
        Some(time) => micros(time, serializer),
        None => serializer.serialize_none(),
    }
}

fn some_millis<S: Serializer>(time: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    match time {
        Some(time) => millis(time, serializer),
        None => serializer.serialize_none(),
    }
}
