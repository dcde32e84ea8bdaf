//! Changes of state for a system's log, at a limited rate.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use forewarn_pipeline::{Event, State};

use crate::format::{Format, name};
use crate::latest::Latest;
use crate::printable;
use crate::text::{doubts, words};

/// A camera earns a line in this time, and can save up `BURST` of them.
const INTERVAL: Duration = Duration::from_secs(10);
const BURST: u32 = 10;
/// A fault may draw on more, so that a flickering scene does not hide it.
const FAULT_BURST: u32 = 15;

#[derive(Default)]
pub(crate) struct Journal {
    latest: Latest,
    accounts: HashMap<Arc<str>, Account>,
}

/// A camera's state, and whether its label is reliable.
type Standing = (State, bool);

#[derive(Default)]
struct Account {
    seen: Option<Standing>,
    said: Option<Standing>,
    /// Since the last line.
    changes: u64,
    /// When the lines so far will have been earned.
    paid_at: Duration,
}

impl Account {
    /// If a line is due, how many changes were left out before it.
    fn line_due(&mut self, standing: Standing, now: Duration) -> Option<u64> {
        self.changes += u64::from(self.seen.replace(standing) != Some(standing));
        let burst = if standing.0 == State::Ok { BURST } else { FAULT_BURST };
        // The last line never says "reliable" for longer than that is so.
        let is_free = self.said.is_some_and(|(_, reliable)| reliable) || standing.0 == State::Ended;
        if self.said == Some(standing) || !is_free && self.paid_at >= now + INTERVAL * burst {
            return None;
        }
        self.said = Some(standing);
        self.paid_at = self.paid_at.max(now) + INTERVAL;
        Some(std::mem::take(&mut self.changes).saturating_sub(1))
    }
}

impl Format for Journal {
    fn write(&mut self, event: &Event, out: &mut Vec<u8>) -> io::Result<()> {
        self.latest.take(event);
        let (camera, now) = match event {
            Event::Verdict(verdict) => (&verdict.origin.camera, verdict.origin.captured),
            Event::Health(health) if health.state != State::Ok => (&health.camera, health.time),
            _ => return Ok(()),
        };
        let status = self.latest.camera(camera).status(now);
        let Some(state) = status.state else { return Ok(()) };
        let account = self.accounts.entry(camera.clone()).or_default();
        let Some(left_out) = account.line_due((state, status.reliable), now) else { return Ok(()) };
        let mut line = match state {
            State::Ok if status.reliable => format!("{camera}  reliable"),
            State::Ok => format!("{camera}  UNRELIABLE: {}", words(status.reasons)),
            _ => format!("{camera}  {}: {}", name(state), status.detail),
        };
        if let Event::Health(health) = event {
            line += &doubts(health.in_doubt);
        }
        if left_out > 0 {
            line += &format!(" (changes left out: {left_out})");
        }
        // systemd takes a line's leading `<3>` for its priority.
        writeln!(out, "{}{}", if line.starts_with('<') { " " } else { "" }, printable(&line))
    }

    fn wants(&self, event: &Event) -> bool {
        matches!(event, Event::Verdict(_) | Event::Health(_))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{health, repair, verdict};

    fn lines(events: impl IntoIterator<Item = Event>) -> Vec<String> {
        let (mut journal, mut out) = (Journal::default(), Vec::new());
        events.into_iter().for_each(|event| journal.write(&event, &mut out).unwrap());
        String::from_utf8(out).unwrap().lines().map(Into::into).collect()
    }

    /// Ten minutes in which every frame differs from the one before. The last is unreliable.
    fn flicker() -> impl Iterator<Item = Event> {
        (0..15_000).map(|frame| verdict(40 * frame, frame % 2 == 0))
    }

    #[test]
    fn only_changes_have_a_line() {
        let (ok, lost) = (|at| health(at, State::Ok), |at| health(at, State::Lost));
        let good = |at| verdict(at, true);
        let events =
            [ok(0), good(0), good(1), ok(2), verdict(3, false), verdict(4, false), lost(5), lost(6), ok(7), good(7)];
        let expected = ["reliable", "UNRELIABLE: input degraded", "lost: the cause", "reliable"];
        assert_eq!(lines(events), expected.map(|line| format!("front  {line}")));
    }

    #[test]
    fn a_repair_has_a_line_with_the_verdicts_in_doubt() {
        let lines = lines([verdict(0, true), repair(1, Some([4, 6]))]);
        assert_eq!(lines[1], "front  corrupted: the cause; verdicts #4 to #6 are in doubt");
    }

    #[test]
    fn a_flicker_is_limited_but_never_leaves_reliable_standing_nor_hides_a_fault() {
        let lines = lines(flicker().chain([health(600_000, State::Lost)]));
        assert!((60..=73).contains(&lines.len()), "{} lines", lines.len());
        let [.., before, last] = &lines[..] else { unreachable!() };
        assert!(before.contains("UNRELIABLE") && last.contains("lost: the cause (changes left out"), "{lines:?}");
    }

    #[test]
    fn the_state_that_a_flicker_settles_in_is_told_in_the_end() {
        let lines = lines(flicker().chain((600..630).map(|second| verdict(1000 * second, true))));
        assert!(lines.last().unwrap().starts_with("front  reliable"));
    }
}
