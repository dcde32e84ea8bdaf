//! What a camera's frames are judged by. A frame keeps the judge it was captured under, whatever is swapped in since.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::work::Sensed;
use crate::{Bundle, Calibration, Pixels, Reason, Reasons, Role, Rule, Scores, Signature, Thresholds, Verdict};

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// How long after its frame's capture a live verdict is late.
    pub deadline: Duration,
    /// How long without a frame makes a live source lost. `None` stands for three of its frame periods.
    pub stall: Option<Duration>,
    /// How long a stream must go without a warning, after repeated ones, before its labels are reliable again.
    pub settle: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self { deadline: Duration::from_millis(250), stall: None, settle: Duration::from_millis(500) }
    }
}

/// Thresholds that take the place of a calibration's. They move `reliable`, and never a number.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Overrides {
    min_confidence: Option<f32>,
    max_sensor_uncertainty: Option<f32>,
    max_model_uncertainty: Option<f32>,
    max_novelty: Option<f32>,
    max_risk: Option<f32>,
}

impl Overrides {
    fn apply(self, to: Thresholds) -> Thresholds {
        Thresholds {
            min_confidence: self.min_confidence.unwrap_or(to.min_confidence),
            max_sensor_uncertainty: self.max_sensor_uncertainty.or(to.max_sensor_uncertainty),
            max_model_uncertainty: self.max_model_uncertainty.or(to.max_model_uncertainty),
            max_novelty: self.max_novelty.or(to.max_novelty),
            max_risk: self.max_risk.or(to.max_risk),
        }
    }
}

pub struct Judge {
    pub(super) bundle: Arc<Bundle>,
    pub(crate) hash: Arc<str>,
    pub(super) timing: Timing,
    /// The bundle's, with the thresholds in force.
    calibration: Result<Calibration, Reason>,
}

impl Judge {
    pub fn new(bundle: Arc<Bundle>, timing: Timing) -> Self {
        Self { hash: bundle.hash().into(), calibration: bundle.rule().0.cloned(), bundle, timing }
    }

    pub fn overridden(mut self, overrides: Overrides) -> Result<Self, String> {
        let has = |role| self.bundle.member(role).is_some();
        let Ok(calibration) = &mut self.calibration else {
            return Err("the bundle has no calibration that applies; run `forewarn calibrate`".into());
        };
        calibration.thresholds = overrides.apply(calibration.thresholds);
        calibration.check(has(Role::SensorNet), has(Role::ModelNet))?;
        Ok(self)
    }

    pub fn bundle(&self) -> &Bundle {
        &self.bundle
    }

    /// `None` unless the bundle has a calibration that applies.
    pub fn thresholds(&self) -> Option<Thresholds> {
        self.rule().0.ok().map(|calibration| calibration.thresholds)
    }

    pub(super) fn rule(&self) -> Rule<'_> {
        Rule(self.calibration.as_ref().map_err(|reason| *reason))
    }

    /// The networks that run after SensorNet.
    pub(super) fn classifiers(&self) -> impl Iterator<Item = Role> {
        self.bundle.members().iter().map(|member| member.role).filter(|role| *role != Role::SensorNet)
    }

    /// `risk` was fitted against the bundle's own thresholds, so it is worked out with those.
    fn weigh(&self, scores: Option<&Scores>) -> (Option<f32>, Reasons) {
        let risk = scores.and_then(|scores| self.bundle.rule().risk(scores));
        let breaches = scores.zip(self.thresholds()).map(|(scores, thresholds)| thresholds.breaches(scores, risk));
        (risk, (self.rule().verdict(scores) - Reason::HighRisk) | breaches.unwrap_or_default())
    }
}

/// A verdict that has yet to be settled.
pub(super) fn verdict(sensed: Sensed, scores: Option<Scores>, signature: Option<Signature>) -> Verdict {
    let (judge, bundle) = (&sensed.judge, &sensed.judge.bundle);
    let model = scores.and_then(|scores| scores.model);
    let (risk, reasons) = judge.weigh(scores.as_ref());
    // Whatever the networks say of a blank frame, its label is a guess.
    let least_risk =
        if sensed.reasons.contains(Reason::Blank) { 1.0 - 1.0 / bundle.labels().len() as f32 } else { 0.0 };
    Verdict {
        origin: sensed.origin,
        label: scores.map(|scores| bundle.labels()[scores.class].clone()),
        confidence: scores.map(|scores| scores.confidence),
        sensor_uncertainty: sensed.uncertainty,
        model_uncertainty: model.map(|model| model.uncertainty),
        disagreement: model.map(|model| model.disagreement),
        novelty: scores.and_then(|scores| scores.novelty),
        risk: risk.map(|risk| risk.max(least_risk)),
        reliable: false,
        reasons: sensed.reasons | reasons,
        latency: Duration::ZERO,
        valid_for: sensed.valid_for,
        bundle: judge.hash.clone(),
        picture: Pixels { size: bundle.preprocessing().size(), rgb: sensed.rgb },
        thresholds: judge.thresholds(),
        timings: sensed.timings,
        scores,
        signature,
    }
}
