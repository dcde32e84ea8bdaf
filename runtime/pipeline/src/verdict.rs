//! The verdict rule: a pure function of the scores and the calibration.

use serde::{Deserialize, Serialize};

use crate::{Reason, Reasons, Risk, Scores};

/// At this confidence or less the task net itself thinks its label no more likely right than wrong.
/// No calibration can lower it.
pub(crate) const EVEN_ODDS: f32 = 0.5;

/// The bounds within which good pictures lie. An uncertainty has one where the bundle has its network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Thresholds {
    pub min_confidence: f32,
    pub max_sensor_uncertainty: Option<f32>,
    pub max_model_uncertainty: Option<f32>,
    pub max_novelty: Option<f32>,
    /// `None` stands for even odds, which is also the most that it can be.
    pub max_risk: Option<f32>,
}

impl Thresholds {
    pub(crate) fn degraded(&self, sensor_uncertainty: Option<f32>) -> bool {
        exceeds(sensor_uncertainty, self.max_sensor_uncertainty)
    }

    pub(crate) fn breaches(&self, scores: &Scores, risk: Option<f32>) -> Reasons {
        those_that_hold([
            (Reason::InputDegraded, self.degraded(scores.sensor_uncertainty)),
            (Reason::Unfamiliar, exceeds(scores.model.map(|model| model.uncertainty), self.max_model_uncertainty)),
            (Reason::Novel, exceeds(scores.novelty, self.max_novelty)),
            (Reason::Contradicted, scores.model.is_some_and(|model| model.contradicts)),
            (Reason::LowConfidence, scores.confidence <= EVEN_ODDS || scores.confidence < self.min_confidence),
            (Reason::HighRisk, exceeds(risk, Some(EVEN_ODDS)) || exceeds(risk, self.max_risk)),
        ])
    }
}

fn exceeds(value: Option<f32>, limit: Option<f32>) -> bool {
    value.zip(limit).is_some_and(|(value, limit)| value > limit)
}

pub(crate) fn those_that_hold<const N: usize>(reasons: [(Reason, bool); N]) -> Reasons {
    reasons.into_iter().filter_map(|(reason, holds)| holds.then_some(reason)).collect()
}

/// All that the verdict rule needs of a calibration.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub thresholds: Thresholds,
    pub risk: Option<Risk>,
}

/// A bundle's limits, or the reason it has no calibration that applies.
#[derive(Clone, Copy)]
pub(crate) struct Rule(pub Result<Limits, Reason>);

impl Rule {
    /// What speaks against a frame before the task net has run. It all speaks against the label too.
    pub fn early(self, sensor_uncertainty: Option<f32>) -> Reasons {
        let invalid = sensor_uncertainty.is_some_and(|value| !value.is_finite());
        let degraded = self.0.is_ok_and(|calibration| calibration.thresholds.degraded(sensor_uncertainty));
        those_that_hold([(Reason::InvalidOutput, invalid), (Reason::InputDegraded, degraded)])
            | self.0.err().into_iter().collect::<Reasons>()
    }

    /// What speaks against a label. `None` stands for outputs that could not be scored.
    pub fn verdict(self, scores: Option<&Scores>) -> Reasons {
        let Some(scores) = scores else { return self.early(None) | Reason::InvalidOutput };
        let thresholds = self.0.map(|calibration| calibration.thresholds).unwrap_or_default();
        self.early(scores.sensor_uncertainty) | thresholds.breaches(scores, self.risk(scores))
    }

    /// The probability that the label is wrong.
    pub fn risk(self, scores: &Scores) -> Option<f32> {
        let calibration = self.0.ok().filter(|_| scores.sensor_uncertainty.is_none_or(f32::is_finite))?;
        Some(calibration.risk?.of(scores, &calibration.thresholds))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ModelScores;

    const MODEL: ModelScores =
        ModelScores { uncertainty: 1.0, disagreement: 0.1, prominence: 0.0, margin: 0.0, contradicts: false };
    const AT_THE_LIMITS: Scores = Scores {
        class: 0,
        confidence: 0.7,
        prominence: 0.0,
        strength: None,
        sensor_uncertainty: Some(0.5),
        model: Some(MODEL),
        novelty: Some(0.2),
    };

    fn calibration(min_confidence: f32) -> Limits {
        let thresholds = Thresholds {
            min_confidence,
            max_sensor_uncertainty: Some(0.5),
            max_model_uncertainty: Some(1.0),
            max_novelty: Some(0.2),
            max_risk: None,
        };
        Limits { thresholds, risk: None }
    }

    #[test]
    fn each_breach_gives_its_own_reason() {
        let calibration = calibration(0.7);
        let judge = |scores| Rule(Ok(calibration)).verdict(Some(&scores));
        let with_model = |model| Scores { model: Some(model), ..AT_THE_LIMITS };
        assert_eq!(judge(AT_THE_LIMITS), Reasons::empty());
        assert_eq!(judge(Scores { confidence: 0.69, ..AT_THE_LIMITS }), Reason::LowConfidence);
        assert_eq!(judge(Scores { sensor_uncertainty: Some(0.51), ..AT_THE_LIMITS }), Reason::InputDegraded);
        assert_eq!(judge(with_model(ModelScores { uncertainty: 1.01, ..MODEL })), Reason::Unfamiliar);
        assert_eq!(judge(Scores { novelty: Some(0.21), ..AT_THE_LIMITS }), Reason::Novel);
        assert_eq!(judge(with_model(ModelScores { contradicts: true, ..MODEL })), Reason::Contradicted);
    }

    #[test]
    fn no_threshold_passes_a_label_at_even_odds() {
        let scores = Scores { confidence: 0.5, ..Scores::default() };
        assert_eq!(Rule(Ok(calibration(0.0))).verdict(Some(&scores)), Reason::LowConfidence);
    }

    #[test]
    fn a_label_that_is_probably_wrong_is_never_reliable() {
        let judge = |bias, max_risk| {
            let risk = Risk { bias, ..Risk::default() };
            let thresholds = Thresholds { max_risk, ..calibration(0.7).thresholds };
            Rule(Ok(Limits { risk: Some(risk), thresholds })).verdict(Some(&AT_THE_LIMITS))
        };
        for (passes, fails, max_risk) in [(-0.1, 0.1, None), (-0.1, 0.1, Some(0.9)), (-1.2, -1.0, Some(0.25))] {
            assert_eq!((judge(passes, max_risk), judge(fails, max_risk)), (Reasons::empty(), Reason::HighRisk.into()));
        }
    }

    #[test]
    fn outputs_that_are_not_finite_are_never_reliable() {
        let calibration = calibration(0.7);
        let rule = Rule(Ok(calibration));
        assert_eq!(rule.verdict(None), Reason::InvalidOutput);
        for bad in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
            let scores = Scores { sensor_uncertainty: Some(bad), ..AT_THE_LIMITS };
            assert!(rule.verdict(Some(&scores)).contains(Reason::InvalidOutput));
        }
    }

    #[test]
    fn nothing_is_reliable_without_a_calibration() {
        for reason in [Reason::Uncalibrated, Reason::StaleCalibration] {
            let rule = Rule(Err(reason));
            assert_eq!(rule.early(Some(0.0)), reason);
            assert_eq!(rule.verdict(Some(&AT_THE_LIMITS)), reason);
            assert_eq!(rule.risk(&AT_THE_LIMITS), None);
        }
    }
}
