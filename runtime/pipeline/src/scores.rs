//! From the networks' outputs to the numbers that a verdict rests on.
//!
//! Only `libm` and sums in index order are used, so every architecture gives the same bits.

use serde::{Deserialize, Serialize};

use crate::novelty::Signature;

/// What a classifier's output holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ScoreKind {
    #[default]
    Logits,
    Probabilities,
}

/// What one classifier makes of a frame.
#[derive(Clone, Debug)]
pub struct Opinion {
    probabilities: Vec<f32>,
    /// Of its last features, where they are used.
    pub(crate) signature: Option<Signature>,
    novelty: Option<f32>,
    strength: Option<f32>,
}

impl Opinion {
    /// `None` where the output is not finite, or is not the distribution it is said to be.
    pub fn new(output: &[f32], kind: ScoreKind) -> Option<Self> {
        if !output.iter().all(|value| value.is_finite()) {
            return None;
        }
        let mut weights = output.to_vec();
        if kind == ScoreKind::Logits {
            let highest = output.iter().copied().fold(f32::MIN, f32::max);
            weights.iter_mut().for_each(|logit| *logit = libm::expf(*logit - highest));
        }
        let total: f32 = weights.iter().sum();
        // Rounding to eight bits takes mass from a long tail. Scaling it back up would overstate the confidence.
        if kind == ScoreKind::Probabilities && (!(0.25..=1.1).contains(&total) || output.iter().any(|&p| p < 0.0)) {
            return None;
        }
        weights.iter_mut().for_each(|weight| *weight /= total.max(1.0));
        Some(Self { probabilities: weights, signature: None, novelty: None, strength: None })
    }

    /// `None` unless all features are finite.
    pub(crate) fn with_strength(self, features: &[f32]) -> Option<Self> {
        let length = features.iter().map(|feature| feature * feature).sum::<f32>().sqrt();
        features.iter().all(|feature| feature.is_finite()).then_some(Self { strength: Some(length), ..self })
    }

    pub(crate) fn with_signature(self, signature: Signature, novelty: Option<f32>) -> Self {
        Self { signature: Some(signature), novelty, ..self }
    }

    /// The first of the most probable classes.
    fn class(&self) -> usize {
        (0..self.probabilities.len())
            .fold(0, |best, class| if self.probabilities[class] > self.probabilities[best] { class } else { best })
    }

    fn entropy(&self) -> f32 {
        self.probabilities.iter().filter(|&&p| p > 0.0).fold(0.0, |sum, &p| sum - p * libm::logf(p))
    }

    fn log(&self, class: usize) -> f32 {
        libm::logf(self.probabilities[class].max(1e-12))
    }

    /// How far a class's log probability stands above the mean of all. For logits, that is its logit less their mean.
    fn prominence(&self, class: usize) -> f32 {
        let classes = self.probabilities.len();
        self.log(class) - (0..classes).map(|each| self.log(each)).sum::<f32>() / classes as f32
    }

    /// How far a class's log probability stands above that of its best rival, if it has one.
    fn margin(&self, class: usize) -> f32 {
        let rivals = (0..self.probabilities.len()).filter(|&other| other != class);
        let best = rivals.max_by(|&a, &b| self.probabilities[a].total_cmp(&self.probabilities[b]));
        best.map_or(0.0, |rival| self.log(class) - self.log(rival))
    }

    /// The total variation distance: 0 for the same opinion, 1 for opinions with no class in common.
    fn distance(&self, other: &Self) -> f32 {
        self.probabilities.iter().zip(&other.probabilities).map(|(p, q)| (p - q).abs()).sum::<f32>() / 2.0
    }
}

/// What the networks say of one frame.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Scores {
    pub class: usize,
    pub confidence: f32,
    pub prominence: f32,
    /// The length of the task net's last features. `None` unless the bundle uses them.
    pub strength: Option<f32>,
    /// `None` without a SensorNet.
    pub sensor_uncertainty: Option<f32>,
    /// `None` without a ModelNet.
    pub model: Option<ModelScores>,
    /// `None` unless the calibration remembers features.
    pub novelty: Option<f32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ModelScores {
    pub uncertainty: f32,
    pub disagreement: f32,
    /// These two are of the task net's class.
    pub prominence: f32,
    pub margin: f32,
    /// ModelNet finds another class more probable than the task net's.
    pub contradicts: bool,
}

impl Scores {
    pub fn new(task: &Opinion, sensor_uncertainty: Option<f32>, model: Option<&Opinion>) -> Self {
        let class = task.class();
        let model = model.map(|model| ModelScores {
            uncertainty: model.entropy(),
            disagreement: model.distance(task),
            prominence: model.prominence(class),
            margin: model.margin(class),
            contradicts: model.probabilities[model.class()] > model.probabilities[class],
        });
        Self {
            class,
            confidence: task.probabilities[class],
            prominence: task.prominence(class),
            strength: task.strength,
            sensor_uncertainty,
            model,
            novelty: task.novelty,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logits(values: &[f32]) -> Opinion {
        Opinion::new(values, ScoreKind::Logits).unwrap()
    }

    #[test]
    fn scores_match_values_worked_out_on_paper() {
        let task = logits(&[100.0, 100.0 + 6f32.ln(), 100.0]);
        let model = Opinion::new(&[0.5, 0.25, 0.25], ScoreKind::Probabilities).unwrap();
        let scores = Scores::new(&task, None, Some(&model));
        let model = scores.model.unwrap();
        assert_eq!((scores.class, model.contradicts), (1, true));
        assert!((scores.confidence - 0.75).abs() < 1e-5);
        assert!((model.uncertainty - 1.5 * 2f32.ln()).abs() < 1e-6);
        assert!((scores.prominence - 6f32.ln() * 2.0 / 3.0).abs() < 1e-4);
        assert!((model.prominence + 2f32.ln() / 3.0).abs() < 1e-6);
        assert!((model.margin + 2f32.ln()).abs() < 1e-6 && (task.margin(1) - 6f32.ln()).abs() < 1e-4);
        assert!((model.disagreement - 0.5).abs() < 1e-5);
    }

    #[test]
    fn strength_is_the_length_of_the_features() {
        let task = logits(&[1.0, 0.0]).with_strength(&[3.0, -4.0]).unwrap();
        assert_eq!(Scores::new(&task, None, None).strength, Some(5.0));
        assert!(task.with_strength(&[3.0, f32::NAN]).is_none());
    }

    #[test]
    fn extreme_logits_give_a_certain_opinion() {
        let opinion = logits(&[f32::MIN, f32::MAX]);
        assert_eq!((opinion.class(), opinion.entropy().to_bits()), (1, 0));
    }

    #[test]
    fn outputs_that_are_no_distribution_give_no_opinion() {
        for bad in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
            assert!(Opinion::new(&[9.0, bad], ScoreKind::Logits).is_none());
        }
        for bad in [[0.0, 0.0], [3.0, 1.0], [1.5, -0.5]] {
            assert!(Opinion::new(&bad, ScoreKind::Probabilities).is_none());
        }
    }
}
