//! Events for people: verdicts, early warnings, and changes of health.

use std::collections::HashMap;
use std::fmt::{self, Display, Write as _};
use std::io::{self, Write};
use std::sync::Arc;

use forewarn_pipeline::{Event, Frames, Origin, Reason, Reasons, State};

use crate::format::{Format, name};

#[derive(Default)]
pub(crate) struct Text {
    states: HashMap<Arc<str>, (State, u64)>,
}

impl Format for Text {
    fn write(&mut self, event: &Event, out: &mut Vec<u8>) -> io::Result<()> {
        let line = match event {
            Event::Start(_) => return Ok(()),
            Event::Early(early) => {
                let about_the_frame = early.reasons - Reason::Uncalibrated - Reason::StaleCalibration;
                if about_the_frame.is_empty() {
                    return Ok(());
                }
                format!("{}  early warning: {}", place(&early.origin), words(about_the_frame))
            }
            Event::Verdict(verdict) => {
                let label = verdict.label.as_deref().unwrap_or("?");
                let percent = |name, share: Option<f32>| share.map(|share| format!("{name}{:.0}%", 100.0 * share));
                let numbers = [percent(" ", verdict.confidence), percent("  risk ", verdict.risk)];
                let numbers: String = numbers.into_iter().flatten().collect();
                let trust = if verdict.reliable { "reliable" } else { "UNRELIABLE: " };
                format!("{}  {label}{numbers}  {trust}{}", place(&verdict.origin), words(verdict.reasons))
            }
            Event::Health(health) => {
                if !health.is_news(self.states.insert(health.camera.clone(), (health.state, health.repairs))) {
                    return Ok(());
                }
                let mut line = format!("{}  {}", health.camera, name(health.state));
                if !health.detail.is_empty() {
                    line += &format!(": {}", health.detail);
                }
                line += &doubts(health.in_doubt);
                if health.dropped > 0 {
                    line += &format!(" ({} frames dropped)", health.dropped);
                }
                line
            }
        };
        writeln!(out, "{}", printable(&line))
    }
}

fn place(origin: &Origin) -> String {
    origin.file.as_ref().map_or_else(|| format!("{} #{}", origin.camera, origin.frame), ToString::to_string)
}

pub(crate) fn doubts(frames: Option<Frames>) -> String {
    frames.map(|Frames { first, last }| format!("; verdicts #{first} to #{last} are in doubt")).unwrap_or_default()
}

pub(crate) fn words(reasons: Reasons) -> String {
    reasons.iter().map(|reason| name(reason).replace('_', " ")).collect::<Vec<_>>().join(", ")
}

/// Text with its control characters spelt out, so that it stays on its line and cannot steer a terminal.
pub fn printable(text: &str) -> impl Display {
    fmt::from_fn(move |f| {
        text.chars().try_for_each(|c| if c.is_control() { c.escape_default().fmt(f) } else { f.write_char(c) })
    })
}
