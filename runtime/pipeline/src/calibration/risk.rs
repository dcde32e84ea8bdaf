//! The probability that a label is wrong: a logistic fit in which no sign of trouble can lower the result.

use serde::{Deserialize, Serialize};

use crate::{Scores, Thresholds};

/// The weights of the terms that `terms` computes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Risk {
    pub bias: f32,
    pub doubt: f32,
    pub model_uncertainty: f32,
    pub disagreement: f32,
    pub sensor_excess: f32,
}

const TERMS: usize = 5;
const BIAS: usize = 0;
const SENSOR_EXCESS: usize = 4;

/// Risk as one minus confidence. The fit is drawn towards it, so few pictures cannot give wild weights.
const PRIOR: [f64; TERMS] = [0.0, 1.0, 0.0, 0.0, 0.0];
const PRIOR_STRENGTH: f64 = 1.0;

const MAX_SWEEPS: usize = 3000;
const SETTLED: f64 = 1e-5;

/// Stored bundles depend on these definitions.
fn terms(scores: &Scores, thresholds: &Thresholds) -> [f64; TERMS] {
    let confidence = f64::from(scores.confidence).clamp(1e-6, 1.0 - 1e-6);
    let sensor = scores.sensor_uncertainty.zip(thresholds.max_sensor_uncertainty);
    [
        1.0,
        libm::log((1.0 - confidence) / confidence),
        scores.model.map_or(0.0, |model| libm::log(f64::from(model.uncertainty) + 0.01)),
        scores.model.map_or(0.0, |model| model.disagreement.into()),
        sensor.map_or(0.0, |(uncertainty, limit)| (f64::from(uncertainty) - f64::from(limit)).max(0.0)),
    ]
}

fn probability(weights: &[f64; TERMS], terms: &[f64; TERMS]) -> f64 {
    1.0 / (1.0 + libm::exp(-weights.iter().zip(terms).map(|(weight, term)| weight * term).sum::<f64>()))
}

impl Risk {
    pub(crate) fn weights(&self) -> [f32; TERMS] {
        [self.bias, self.doubt, self.model_uncertainty, self.disagreement, self.sensor_excess]
    }

    pub(crate) fn of(&self, scores: &Scores, thresholds: &Thresholds) -> f32 {
        probability(&self.weights().map(f64::from), &terms(scores, thresholds)) as f32
    }

    /// Fits to pictures' scores and whether their labels were wrong.
    ///
    /// SensorNet's weight is fitted last with the rest held, bias included. Fitted together, a quiet SensorNet would
    /// count as good news, and it is quiet under every kind of damage that it was not taught.
    pub(crate) fn fit(pictures: impl Iterator<Item = (Scores, bool)>, thresholds: &Thresholds) -> Self {
        let rows: Vec<_> = pictures.map(|(scores, wrong)| (terms(&scores, thresholds), f64::from(wrong))).collect();
        let mut weights = PRIOR;
        descend(&mut weights, BIAS..SENSOR_EXCESS, &rows);
        descend(&mut weights, SENSOR_EXCESS..TERMS, &rows);
        let [bias, doubt, model_uncertainty, disagreement, sensor_excess] = weights.map(|weight| weight as f32);
        Self { bias, doubt, model_uncertainty, disagreement, sensor_excess }
    }
}

/// Coordinate descent on the log loss over the `free` weights. All but the bias stay at zero or more.
fn descend(weights: &mut [f64; TERMS], free: std::ops::Range<usize>, rows: &[([f64; TERMS], f64)]) {
    for _ in 0..MAX_SWEEPS {
        let before = *weights;
        for index in free.clone() {
            let (mut slope, mut curvature) = (PRIOR_STRENGTH * (weights[index] - PRIOR[index]), PRIOR_STRENGTH);
            let mut reach = 0f64;
            for (terms, wrong) in rows {
                let p = probability(weights, terms);
                slope += (p - wrong) * terms[index];
                curvature += p * (1.0 - p) * terms[index] * terms[index];
                reach = reach.max(terms[index].abs());
            }
            // Newton's step, cut so that no picture's log odds move by more than 1: within that it always descends.
            let step = (slope / curvature).clamp(-1.0 / reach, 1.0 / reach);
            weights[index] = (weights[index] - step).max(if index == BIAS { f64::MIN } else { 0.0 });
        }
        if weights.iter().zip(before).all(|(now, before)| (now - before).abs() < SETTLED) {
            break;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const THRESHOLDS: Thresholds = Thresholds {
        min_confidence: 0.5,
        max_sensor_uncertainty: Some(1.0),
        max_model_uncertainty: None,
        max_risk: None,
    };

    fn scores(confidence: f32, sensor_uncertainty: f32) -> Scores {
        Scores { class: 0, confidence, sensor_uncertainty: Some(sensor_uncertainty), model: None }
    }

    /// Fits to groups of a thousand like pictures, of which so many are wrong.
    fn fit(groups: &[(Scores, usize)]) -> impl Fn(Scores) -> f32 + use<> {
        let pictures = groups.iter().flat_map(|&(scores, wrong)| (0..1000).map(move |index| (scores, index < wrong)));
        let risk = Risk::fit(pictures, &THRESHOLDS);
        move |scores| risk.of(&scores, &THRESHOLDS)
    }

    #[test]
    fn risk_is_the_share_of_wrong_labels() {
        let risk = fit(&[(scores(0.999, 0.0), 50), (scores(0.8, 0.0), 600)]);
        assert!((risk(scores(0.999, 0.0)) - 0.05).abs() < 0.005);
        assert!((risk(scores(0.8, 0.0)) - 0.6).abs() < 0.005);
    }

    #[test]
    fn a_quiet_sensornet_is_no_good_news() {
        let risk = fit(&[(scores(0.9, 0.2), 100), (scores(0.9, 2.0), 700)]);
        assert!((risk(scores(0.9, 0.2)) - 0.4).abs() < 0.005, "the risk of the whole mix at this confidence");
        assert_eq!(risk(scores(0.9, -5.0)), risk(scores(0.9, 1.0)));
        assert!((risk(scores(0.9, 2.0)) - 0.7).abs() < 0.01);
    }

    #[test]
    fn trouble_never_lowers_the_risk_even_where_the_pictures_say_so() {
        let risk = fit(&[(scores(0.99, 0.2), 700), (scores(0.6, 2.0), 100)]);
        assert!(risk(scores(0.6, 2.0)) >= risk(scores(0.99, 0.2)));
    }

    #[test]
    fn pictures_that_are_all_right_do_not_clear_a_doubtful_label() {
        let risk = fit(&[(scores(0.9999, 0.0), 0)]);
        assert!(risk(scores(0.5, 0.0)) > 0.4);
    }
}
