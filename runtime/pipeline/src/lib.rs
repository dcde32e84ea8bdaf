//! Bundles, their calibration, and the stages that turn frames into [`Event`]s.
//!
//! Open a [`Bundle`], and [`run`] it on some [`Camera`]s with a [`Sink`] for the events. What is decided of a frame is
//! decided by the verdict rule, a pure function of the networks' [`Scores`].
#![forbid(unsafe_code)]

mod bundle;
mod calibration;
mod error;
mod event;
mod files;
mod novelty;
mod reasons;
mod scores;
mod stages;
mod verdict;

pub use bundle::{Bundle, Channels, Member, Preprocessing, Recipe, Role, Wrapped};
pub use calibration::{Calibration, Examples, Footage, HeldOut, Part, Report, Risk, calibrate, list_examples};
pub use error::Error;
pub use event::{Early, Event, Frames, Health, InForce, Origin, Pixels, Sink, Start, State, Timings, Verdict};
pub use files::{Staged, read_text};
pub use novelty::{Familiar, Signature};
pub use reasons::{Reason, Reasons};
pub use scores::{ModelScores, Opinion, ScoreKind, Scores};
pub use stages::{Camera, Failures, Feed, Judge, Overrides, Pipeline, Recorded, Settings, Timing, run};
pub use verdict::Thresholds;
