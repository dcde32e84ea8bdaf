//! Each camera's present state. This is the one place that decides how long a verdict stands.

use std::sync::Arc;
use std::time::Duration;

use forewarn_pipeline::{Event, Frames, Health, Reasons, Start, State, Verdict};
use serde::Serialize;

#[derive(Clone, Default)]
pub(crate) struct Latest {
    start: Option<Start>,
    pub cameras: Vec<Camera>,
}

#[derive(Clone, Default)]
pub(crate) struct Camera {
    pub name: Arc<str>,
    /// The newest, even if it no longer stands.
    pub verdict: Option<Verdict>,
    pub health: Option<Health>,
    /// A fault or the end has come since the verdict.
    is_overtaken: bool,
    verdicts: u64,
    warnings: u64,
    repairs: u64,
    /// The last verdicts that were called into doubt.
    in_doubt: Option<Frames>,
}

/// Field names are public: see `docs/outputs.md`.
#[derive(Serialize)]
pub(crate) struct Status {
    pub camera: Arc<str>,
    /// `None` until the camera's first verdict or fault.
    #[serde(serialize_with = "or_starting")]
    pub state: Option<State>,
    pub detail: String,
    pub reliable: bool,
    pub reasons: Reasons,
    pub label: Option<Arc<str>>,
    confidence: Option<f32>,
    risk: Option<f32>,
    frame: Option<u64>,
    verdicts: u64,
    warnings: u64,
    pub repairs: u64,
    in_doubt: Option<Frames>,
}

pub(crate) const STARTING: &str = "starting";

fn or_starting<S: serde::Serializer>(state: &Option<State>, serializer: S) -> Result<S::Ok, S::Error> {
    match state {
        Some(state) => state.serialize(serializer),
        None => serializer.serialize_str(STARTING),
    }
}

impl Latest {
    pub fn take(&mut self, event: &Event) {
        match event {
            Event::Start(start) => {
                for name in &start.cameras {
                    self.camera(name);
                }
                self.start = Some(start.clone());
            }
            Event::Early(_) => {}
            Event::Verdict(verdict) => {
                let camera = self.camera(&verdict.origin.camera);
                camera.verdict = Some(verdict.clone());
                camera.is_overtaken = false;
                camera.verdicts += 1;
                camera.warnings += u64::from(!verdict.reliable);
                // One picture's fault says nothing of the next, and no event announces the recovery.
                camera.health.take_if(|_| verdict.origin.stream_time.is_none());
            }
            Event::Health(health) => {
                let camera = self.camera(&health.camera);
                camera.health = Some(health.clone());
                camera.is_overtaken |= health.state != State::Ok;
                (camera.repairs, camera.in_doubt) = (health.repairs, health.in_doubt.or(camera.in_doubt));
            }
        }
    }

    pub fn camera(&mut self, name: &Arc<str>) -> &mut Camera {
        let index = self.cameras.iter().position(|camera| camera.name == *name).unwrap_or_else(|| {
            self.cameras.push(Camera { name: name.clone(), ..Camera::default() });
            self.cameras.len() - 1
        });
        &mut self.cameras[index]
    }

    pub fn statuses(&self, now: Duration) -> Vec<Status> {
        self.cameras.iter().map(|camera| camera.status(now)).collect()
    }

    /// The events that tell a newcomer of the present state.
    pub fn opening(&self, now: Duration) -> Vec<Event> {
        let mut events = Vec::from_iter(self.start.clone().map(Event::Start));
        events.iter_mut().for_each(Event::refresh);
        for camera in &self.cameras {
            events.extend(camera.health.clone().map(Event::Health));
            events.extend(camera.standing(now).cloned().map(Event::Verdict));
        }
        events
    }
}

impl Camera {
    pub fn status(&self, now: Duration) -> Status {
        let standing = self.standing(now);
        let (state, detail) = match (&self.health, &self.verdict) {
            (Some(health), _) if health.state != State::Ok => (Some(health.state), health.detail.as_str()),
            (_, Some(verdict)) if has_expired(verdict, now) => (Some(State::Late), "the last verdict has expired"),
            (_, verdict) => (verdict.as_ref().map(|_| State::Ok), ""),
        };
        Status {
            camera: self.name.clone(),
            state,
            detail: detail.into(),
            reliable: state == Some(State::Ok) && standing.is_some_and(|verdict| verdict.reliable),
            reasons: standing.map(|verdict| verdict.reasons).unwrap_or_default(),
            label: standing.and_then(|verdict| verdict.label.clone()),
            confidence: standing.and_then(|verdict| verdict.confidence),
            risk: standing.and_then(|verdict| verdict.risk),
            frame: standing.map(|verdict| verdict.origin.frame),
            verdicts: self.verdicts,
            warnings: self.warnings,
            repairs: self.repairs,
            in_doubt: self.in_doubt,
        }
    }

    fn standing(&self, now: Duration) -> Option<&Verdict> {
        self.verdict.as_ref().filter(|verdict| !self.is_overtaken && !has_expired(verdict, now))
    }
}

fn has_expired(verdict: &Verdict, now: Duration) -> bool {
    verdict.valid_for.is_some_and(|valid_for| now >= verdict.origin.captured + valid_for)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{health, ms, repair, verdict};

    /// The state, whether it is reliable, and how many verdicts a newcomer gets.
    fn after(events: &[Event], now: u64) -> (Option<State>, bool, usize) {
        let mut latest = Latest::default();
        events.iter().for_each(|event| latest.take(event));
        let status = latest.statuses(ms(now)).remove(0);
        assert_eq!(status.label.is_some(), status.reliable);
        let opening = latest.opening(ms(now));
        (status.state, status.reliable, opening.iter().filter(|event| matches!(event, Event::Verdict(_))).count())
    }

    #[test]
    fn a_verdict_stands_until_it_expires_though_no_event_says_so() {
        let events = [health(0, State::Ok), verdict(0, true)];
        assert_eq!(after(&events, 349), (Some(State::Ok), true, 1));
        assert_eq!(after(&events, 350), (Some(State::Late), false, 0));
    }

    #[test]
    fn a_repair_ends_a_verdict_and_is_remembered_after_the_next() {
        let events = [verdict(0, true), repair(1, Some([0, 0])), repair(2, None), verdict(20, true)];
        assert_eq!(after(&events[..2], 30), (Some(State::Corrupted), false, 0));
        let mut latest = Latest::default();
        events.iter().for_each(|event| latest.take(event));
        let Status { repairs, in_doubt, .. } = latest.statuses(ms(30)).remove(0);
        assert_eq!((repairs, in_doubt), (2, Some(Frames { first: 0, last: 0 })));
    }

    #[test]
    fn a_fault_ends_a_verdict_and_only_a_new_one_brings_trust_back() {
        let events = [verdict(0, true), health(10, State::Lost), health(20, State::Ok), verdict(20, true)];
        assert_eq!(after(&events[..2], 30), (Some(State::Lost), false, 0));
        assert_eq!(after(&events[..3], 30), (Some(State::Ok), false, 0));
        assert_eq!(after(&events, 30), (Some(State::Ok), true, 1));
        assert_eq!(after(&[verdict(0, true), health(10, State::Ended)], 30), (Some(State::Ended), false, 0));
    }
}
