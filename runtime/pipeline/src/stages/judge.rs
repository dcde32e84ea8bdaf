//! What a camera's frames are judged by. A frame keeps the judge it was captured under, whatever is swapped in since.

use std::sync::Arc;
use std::time::Duration;

use forewarn_board::Target;
use forewarn_kernels::constant;
use forewarn_kernels::seal::{Check, Damage, Regions, Sealed};
use serde::Deserialize;

use super::work::Sensed;
use crate::bundle::Weights;
use crate::novelty::FEATURES;
use crate::verdict::Rule;
use crate::{
    Bundle, Calibration, Member, Opinion, Pixels, Reason, Reasons, Role, ScoreKind, Scores, Signature, Thresholds,
    Verdict,
};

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
    pub(super) terms: Sealed<Terms>,
}

/// All that the work on a frame reads of its bundle and its settings.
pub(super) struct Terms {
    pub timing: Timing,
    pub target: Target,
    /// With the thresholds in force.
    pub rule: Rule,
    /// With the bundle's own.
    calibrated: Rule,
    score_kind: ScoreKind,
    hash: Arc<str>,
    members: Vec<Member>,
    /// These two can be large, and are read once for each frame.
    labels: Sealed<Vec<Arc<str>>>,
    familiar: Option<Sealed<Vec<Signature>>>,
}
constant!(Terms { hash, members, labels, familiar; timing, target, rule, calibrated, score_kind });

impl Judge {
    pub fn new(bundle: Arc<Bundle>, timing: Timing) -> Self {
        Self::with_rule(Rule(bundle.calibration().map(Calibration::limits)), bundle, timing)
    }

    pub fn overridden(self, overrides: Overrides) -> Result<Self, String> {
        let has = |role| self.bundle.member(role).is_some();
        let Ok(mut calibration) = self.bundle.calibration().cloned() else {
            return Err("the bundle has no calibration that applies; run `forewarn calibrate`".into());
        };
        calibration.thresholds = overrides.apply(calibration.thresholds);
        calibration.check(has(Role::SensorNet), has(Role::ModelNet))?;
        Ok(Self::with_rule(Rule(Ok(calibration.limits())), self.bundle, self.terms.timing))
    }

    fn with_rule(rule: Rule, bundle: Arc<Bundle>, timing: Timing) -> Self {
        let familiar = bundle.calibration().ok().and_then(|calibration| calibration.familiar.as_ref());
        let terms = Terms {
            timing,
            target: bundle.target(),
            rule,
            calibrated: Rule(bundle.calibration().map(Calibration::limits)),
            score_kind: bundle.score_kind(),
            hash: bundle.hash().into(),
            members: bundle.members().into(),
            labels: Sealed::new(bundle.labels().into()),
            familiar: familiar.map(|familiar| Sealed::new(familiar.0.clone())),
        };
        Self { bundle, terms: Sealed::new(terms) }
    }

    pub fn bundle(&self) -> &Bundle {
        &self.bundle
    }

    /// `None` unless the bundle has a calibration that applies.
    pub fn thresholds(&self) -> Option<Thresholds> {
        self.terms.thresholds()
    }

    /// Where the constants lie that it is checked for, besides its networks'.
    pub fn regions(&self) -> Regions {
        Regions::of(&self.terms)
    }

    pub(super) fn uses(&self, weights: &Arc<Weights>) -> bool {
        self.bundle.members().iter().any(|member| Arc::ptr_eq(&member.weights.0, weights))
    }
}

impl Terms {
    pub fn member(&self, role: Role) -> Option<&Member> {
        self.members.iter().find(|member| member.role == role)
    }

    /// From a classifier's output, and its features if it gave any. `None` where they are not valid.
    pub fn opinion(
        &self,
        role: Role,
        output: &[f32],
        features: &[f32],
        check: Check,
    ) -> Result<Option<Opinion>, Damage> {
        let opinion = Opinion::new(output, self.score_kind);
        let familiar = self.familiar.as_ref().filter(|_| role == Role::Task);
        if !FEATURES.contains(&features.len()) {
            return Ok(opinion.filter(|_| familiar.is_none()));
        }
        let opinion = opinion.and_then(|opinion| opinion.with_strength(features));
        // A ModelNet stands in for novelty, which alone needs a signature.
        if familiar.is_none() && self.member(Role::ModelNet).is_some() {
            return Ok(opinion);
        }
        let Some((opinion, signature)) = opinion.zip(Signature::new(features)) else { return Ok(None) };
        let novelty = familiar.map(|familiar| familiar.read(check, |others| signature.novelty(others))).transpose()?;
        Ok(Some(opinion.with_signature(signature, novelty)))
    }

    /// A verdict that has yet to be settled.
    pub fn verdict(
        &self,
        sensed: &Sensed,
        task: Option<&Opinion>,
        model: Option<&Opinion>,
        check: Check,
    ) -> Result<Verdict, Damage> {
        let whole = model.is_some() == self.member(Role::ModelNet).is_some();
        let scores = task.filter(|_| whole).map(|task| Scores::new(task, sensed.uncertainty, model));
        let model = scores.and_then(|scores| scores.model);
        let (risk, reasons) = self.weigh(scores.as_ref());
        let (label, classes) =
            self.labels.read(check, |labels| (scores.map(|scores| labels[scores.class].clone()), labels.len()))?;
        // Whatever the networks say of a blank frame, its label is a guess.
        let least_risk = if sensed.reasons.contains(Reason::Blank) { 1.0 - 1.0 / classes as f32 } else { 0.0 };
        Ok(Verdict {
            origin: sensed.origin.clone(),
            label,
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
            bundle: self.hash.clone(),
            picture: Pixels { size: self.target.size, rgb: sensed.rgb.clone() },
            thresholds: self.thresholds(),
            timings: sensed.timings,
            scores,
            signature: task.and_then(|task| task.signature.clone()),
        })
    }

    fn thresholds(&self) -> Option<Thresholds> {
        self.rule.0.ok().map(|limits| limits.thresholds)
    }

    /// `risk` was fitted against the bundle's own thresholds, so it is worked out with those.
    fn weigh(&self, scores: Option<&Scores>) -> (Option<f32>, Reasons) {
        let risk = scores.and_then(|scores| self.calibrated.risk(scores));
        let breaches = scores.zip(self.thresholds()).map(|(scores, thresholds)| thresholds.breaches(scores, risk));
        (risk, (self.rule.verdict(scores) - Reason::HighRisk) | breaches.unwrap_or_default())
    }
}
