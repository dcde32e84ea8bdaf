//! Running pictures and recordings through the pipeline, to learn what the networks make of each frame.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use forewarn_board::{Options, PictureFile};
use parking_lot::Mutex;

use super::holdout::folds;
use super::{Examples, Footage, list_examples};
use crate::novelty::Signature;
use crate::{Bundle, Camera, Error, Event, Reason, Scores, Settings, Sink, State, Verdict, run};

/// The class folder in which every label is wrong, unless a label has that name.
const UNKNOWN: &str = "unknown";

/// Frames of a recording that are closer in time than this count as one picture.
const MOMENT: Duration = Duration::from_millis(500);

enum Truth {
    Unlabelled,
    Unknown,
    Label(Arc<str>),
}

/// All examples under one path.
pub(super) struct Survey<'a> {
    pub path: &'a Path,
    parts: Vec<(Footage, Truth)>,
}

pub(super) struct Sample {
    pub scores: Scores,
    pub signature: Option<Signature>,
    /// Blank or frozen: never reliable, whatever its scores.
    pub dead: bool,
    pub unknown: bool,
    /// `None` without a label.
    pub wrong: Option<bool>,
    /// Which half second of its recording it shows. `None` for a picture.
    pub moment: Option<u128>,
    pub fold: usize,
}

impl<'a> Survey<'a> {
    pub fn new(path: &'a Path, labels: &[Arc<str>]) -> Result<Self, Error> {
        let examples = list_examples(path)?;
        if let Footage::Pictures(files) = &examples[0].footage
            && path.is_file()
            && files[0].decode().is_err()
        {
            let advice = "convert a video with `ffmpeg -i VIDEO -pix_fmt yuv420p VIDEO.y4m`";
            return Err(Error::at(path, format_args!("neither a readable picture nor a .y4m recording; {advice}")));
        }
        let part = |Examples { class, footage }| {
            let Some(name) = class else { return Ok((footage, Truth::Unlabelled)) };
            let truth = truth_of(&name, labels).ok_or_else(|| {
                let problem =
                    format!("is named as no label; rename it to one such as `{}`, or to `{UNKNOWN}`", labels[0]);
                Error::at(&path.join(name), problem)
            })?;
            Ok((footage, truth))
        };
        Ok(Self { path, parts: examples.into_iter().map(part).collect::<Result<_, Error>>()? })
    }

    pub fn is_labelled(&self) -> bool {
        !matches!(self.parts[0].1, Truth::Unlabelled)
    }

    /// How many pictures it has of known things. `None` if there are recordings, whose length is not known yet.
    pub fn known_pictures(&self) -> Option<usize> {
        let known = self.parts.iter().filter(|(_, truth)| !matches!(truth, Truth::Unknown));
        known.map(|(footage, _)| if let Footage::Pictures(files) = footage { Some(files.len()) } else { None }).sum()
    }

    /// One sample for each frame, or an error that names the first frame without.
    pub fn take(&self, bundle: &Bundle, threads: usize) -> Result<Vec<Sample>, Error> {
        log::info!("judging {}", self.path.display());
        let mut all = Vec::new();
        for (footage, truth) in &self.parts {
            let name = String::from("calibration");
            let camera = match footage {
                Footage::Pictures(files) => Camera { name, feed: Box::new(files.clone().into_iter()), live: false },
                Footage::Recording(path) => {
                    Camera::open(name, path, &Options::default(), bundle).map_err(Error::new)?
                }
            };
            let collector = Collector { footage, truth, samples: Mutex::default() };
            run(bundle, vec![camera], &Settings::new(threads), &collector, &AtomicBool::new(false))
                .map_err(Error::new)?;
            let samples = collector.samples.into_inner();
            let lengths = match footage {
                Footage::Pictures(files) => files.chunk_by(are_numbered_alike).map(<[_]>::len).collect(),
                Footage::Recording(_) => vec![samples.len()],
            };
            all.extend(samples.into_iter().zip(folds(lengths, all.len())).map(|(it, fold)| Sample { fold, ..it }));
        }
        Ok(all)
    }
}

/// Pictures whose names differ only in digits may be frames of one video.
fn are_numbered_alike(a: &PictureFile, b: &PictureFile) -> bool {
    let [a, b] = [a, b].map(|file| file.path().as_os_str().as_encoded_bytes().iter().filter(|c| !c.is_ascii_digit()));
    a.eq(b)
}

fn truth_of(name: &str, labels: &[Arc<str>]) -> Option<Truth> {
    let exact = labels.iter().find(|label| ***label == *name);
    let label = exact.or_else(|| labels.iter().find(|label| label.to_lowercase() == name.to_lowercase()));
    label.cloned().map(Truth::Label).or(name.eq_ignore_ascii_case(UNKNOWN).then_some(Truth::Unknown))
}

struct Collector<'a> {
    footage: &'a Footage,
    truth: &'a Truth,
    samples: Mutex<Vec<Sample>>,
}

impl Collector<'_> {
    fn sample(&self, Verdict { origin, label, reasons, scores, signature, .. }: Verdict) -> Result<Sample, Error> {
        let scores = scores.filter(|_| !reasons.contains(Reason::InvalidOutput)).ok_or_else(|| {
            let path = match self.footage {
                Footage::Pictures(files) => files[origin.frame as usize].path(),
                Footage::Recording(path) => path,
            };
            Error::at(path, "a network's output for it is not valid; check the networks, and the bundle's `scores`")
        })?;
        Ok(Sample {
            scores,
            signature,
            dead: !reasons.is_disjoint(Reason::Blank | Reason::Frozen),
            unknown: matches!(self.truth, Truth::Unknown),
            wrong: match self.truth {
                Truth::Unlabelled => None,
                Truth::Unknown => Some(true),
                Truth::Label(truth) => Some(label.as_ref() != Some(truth)),
            },
            moment: origin.stream_time.map(|time| time.as_micros() / MOMENT.as_micros()),
            fold: 0,
        })
    }
}

impl Sink for Collector<'_> {
    fn send(&self, event: Event) -> io::Result<()> {
        let mut samples = self.samples.lock();
        // A recording that a power cut ended is still good up to there.
        let has_frames = matches!(self.footage, Footage::Recording(_)) && !samples.is_empty();
        match event {
            Event::Verdict(verdict) => samples.push(self.sample(verdict).map_err(io::Error::other)?),
            Event::Health(health) => match health.state {
                State::Ok | State::Ended | State::Blank | State::Frozen => {}
                State::Unreadable if has_frames => {
                    log::warn!("{}; using its first {} frames", health.detail, samples.len())
                }
                _ => return Err(io::Error::other(health.detail)),
            },
            _ => {}
        }
        Ok(())
    }
}
