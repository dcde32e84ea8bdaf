//! The probability that a label is wrong: a logistic fit in which no sign of trouble can lower the result.

use serde::{Deserialize, Serialize};

use crate::{Scores, Thresholds};

/// The weights of the terms that `terms` computes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Risk {
    pub bias: f32,
    pub doubt: f32,
    pub model_uncertainty: f32,
    pub disagreement: f32,
    #[serde(default)]
    pub novelty: f32,
    #[serde(default)]
    pub prominence: f32,
    #[serde(default)]
    pub model_prominence: f32,
    #[serde(default)]
    pub model_margin: f32,
    #[serde(default)]
    pub alignment: f32,
    pub sensor_excess: f32,
    /// No weight: weaker features than this count as this strong.
    #[serde(default)]
    pub least_strength: f32,
}

const TERMS: usize = 10;
const BIAS: usize = 0;
const SENSOR_EXCESS: usize = TERMS - 1;

/// Risk as one minus confidence. The fit is drawn towards it, so few pictures cannot give wild weights.
const PRIOR: [f64; TERMS] = [0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0];
/// Prominences and the margin are several times as large as the other terms.
const PRIOR_STRENGTH: [f64; TERMS] = [1.0, 1.0, 1.0, 1.0, 1.0, 25.0, 25.0, 25.0, 1.0, 1.0];

/// The share of good pictures whose features are weaker than `least_strength`.
const FAINT_SHARE: f32 = 0.01;

const MAX_SWEEPS: usize = 3000;
const SETTLED: f64 = 1e-5;

/// Stored bundles depend on these definitions.
fn terms(scores: &Scores, thresholds: &Thresholds, least_strength: f32) -> [f64; TERMS] {
    // An unknown object can stir many features, and so make a class prominent without pointing at it. Blur and fog
    // weaken them all, which without the floor would count as good news.
    let alignment = scores.strength.map_or(0.0, |strength| scores.prominence / strength.max(least_strength).max(1.0));
    let confidence = f64::from(scores.confidence).clamp(1e-6, 1.0 - 1e-6);
    let sensor = scores.sensor_uncertainty.zip(thresholds.max_sensor_uncertainty);
    [
        1.0,
        libm::log((1.0 - confidence) / confidence),
        scores.model.map_or(0.0, |model| libm::log(f64::from(model.uncertainty) + 0.01)),
        scores.model.map_or(0.0, |model| model.disagreement.into()),
        scores.novelty.map_or(0.0, |novelty| libm::log(f64::from(novelty) + 0.001)),
        -f64::from(scores.prominence),
        scores.model.map_or(0.0, |model| -f64::from(model.prominence)),
        scores.model.map_or(0.0, |model| -f64::from(model.margin)),
        -f64::from(alignment),
        sensor.map_or(0.0, |(uncertainty, limit)| (f64::from(uncertainty) - f64::from(limit)).max(0.0)),
    ]
}

fn probability(weights: &[f64; TERMS], terms: &[f64; TERMS]) -> f64 {
    1.0 / (1.0 + libm::exp(-weights.iter().zip(terms).map(|(weight, term)| weight * term).sum::<f64>()))
}

impl Risk {
    /// In the order of the terms.
    fn places(&mut self) -> [&mut f32; TERMS] {
        [
            &mut self.bias,
            &mut self.doubt,
            &mut self.model_uncertainty,
            &mut self.disagreement,
            &mut self.novelty,
            &mut self.prominence,
            &mut self.model_prominence,
            &mut self.model_margin,
            &mut self.alignment,
            &mut self.sensor_excess,
        ]
    }

    pub(crate) fn weights(mut self) -> [f32; TERMS] {
        self.places().map(|weight| *weight)
    }

    pub(crate) fn of(&self, scores: &Scores, thresholds: &Thresholds) -> f32 {
        probability(&self.weights().map(f64::from), &terms(scores, thresholds, self.least_strength)) as f32
    }

    /// Fits to pictures' scores and whether their labels were wrong. `least_strength` comes from the `good` ones.
    ///
    /// SensorNet's weight is fitted last with the rest held, bias included. Fitted together, a quiet SensorNet would
    /// count as good news, and it is quiet under every kind of damage that it was not taught.
    pub(crate) fn fit(
        good: &[Scores],
        pictures: impl Iterator<Item = (Scores, bool)>,
        thresholds: &Thresholds,
    ) -> Self {
        let mut strengths: Vec<_> = good.iter().filter_map(|scores| scores.strength).collect();
        strengths.sort_by(f32::total_cmp);
        let least_strength =
            strengths.get((FAINT_SHARE * strengths.len() as f32) as usize).map_or(1.0, |least| least.max(1.0));
        let rows: Vec<_> =
            pictures.map(|(scores, wrong)| (terms(&scores, thresholds, least_strength), f64::from(wrong))).collect();
        let mut weights = PRIOR;
        descend(&mut weights, BIAS..SENSOR_EXCESS, &rows);
        descend(&mut weights, SENSOR_EXCESS..TERMS, &rows);
        let mut risk = Self { least_strength, ..Self::default() };
        risk.places().into_iter().zip(weights).for_each(|(place, weight)| *place = weight as f32);
        risk
    }
}

/// Coordinate descent on the log loss over the `free` weights. All but the bias stay at zero or more.
fn descend(weights: &mut [f64; TERMS], free: std::ops::Range<usize>, rows: &[([f64; TERMS], f64)]) {
    // A free bias moves against each other weight by that term's mean, or the two would take turns in tiny steps.
    let mean = |index: usize| rows.iter().map(|(terms, _)| terms[index]).sum::<f64>() / rows.len() as f64;
    let centres: [f64; TERMS] =
        std::array::from_fn(|index| if index != BIAS && free.contains(&BIAS) { mean(index) } else { 0.0 });
    for _ in 0..MAX_SWEEPS {
        let before = *weights;
        for index in free.clone() {
            let (centre, pull) = (centres[index], |at: usize| PRIOR_STRENGTH[at] * (weights[at] - PRIOR[at]));
            let mut slope = pull(index) - centre * pull(BIAS);
            let mut curvature = PRIOR_STRENGTH[index] + centre * centre * PRIOR_STRENGTH[BIAS];
            let mut reach = 0f64;
            for (terms, wrong) in rows {
                let (p, term) = (probability(weights, terms), terms[index] - centre);
                slope += (p - wrong) * term;
                curvature += p * (1.0 - p) * term * term;
                reach = reach.max(term.abs());
            }
            // Newton's step, cut so that no picture's log odds move by more than 1: within that it always descends.
            let step = (slope / curvature).clamp(-1.0 / reach, 1.0 / reach);
            let step = if index == BIAS { step } else { step.min(weights[index]) };
            weights[index] -= step;
            weights[BIAS] += centre * step;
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
        max_novelty: None,
        max_risk: None,
    };

    fn scores(confidence: f32, sensor_uncertainty: f32) -> Scores {
        Scores { confidence, sensor_uncertainty: Some(sensor_uncertainty), ..Scores::default() }
    }

    /// Fits to groups of a thousand like pictures, of which so many are wrong.
    fn fit(groups: &[(Scores, usize)]) -> impl Fn(Scores) -> f32 + use<> {
        let pictures = groups.iter().flat_map(|&(scores, wrong)| (0..1000).map(move |index| (scores, index < wrong)));
        let good: Vec<_> = pictures.clone().filter(|(_, wrong)| !wrong).map(|(scores, _)| scores).collect();
        let risk = Risk::fit(&good, pictures, &THRESHOLDS);
        move |scores| risk.of(&scores, &THRESHOLDS)
    }

    #[test]
    fn risk_is_the_share_of_wrong_labels() {
        let risk = fit(&[(scores(0.999, 0.0), 50), (scores(0.8, 0.0), 600)]);
        assert!((risk(scores(0.999, 0.0)) - 0.05).abs() < 0.005);
        assert!((risk(scores(0.8, 0.0)) - 0.6).abs() < 0.005);
    }

    #[test]
    fn terms_that_are_far_from_zero_and_rise_together_are_told_apart() {
        let picture = |confidence, prominence| Scores { prominence, ..scores(confidence, 0.0) };
        // Log odds of 8 plus the doubt, less 0.4 times the prominence.
        let groups = [(0.5, 20.0, 500), (0.5, 22.0, 310), (0.9, 22.0, 48), (0.8, 20.0, 200), (0.9, 24.0, 22)];
        let risk =
            fit(&groups.map(|(confidence, prominence, wrong)| (picture(confidence, prominence), wrong)).repeat(10));
        for (confidence, prominence, wrong) in groups {
            let found = risk(picture(confidence, prominence));
            assert!((found - wrong as f32 / 1000.0).abs() < 0.005, "{found} for {wrong} in 1000");
        }
    }

    #[test]
    fn a_quiet_sensornet_is_no_good_news() {
        let risk = fit(&[(scores(0.9, 0.2), 100), (scores(0.9, 2.0), 700)]);
        assert!((risk(scores(0.9, 0.2)) - 0.4).abs() < 0.005, "the risk of the whole mix at this confidence");
        assert_eq!(risk(scores(0.9, -5.0)), risk(scores(0.9, 1.0)));
        assert!((risk(scores(0.9, 2.0)) - 0.7).abs() < 0.01);
    }

    #[test]
    fn features_that_fade_beyond_the_good_pictures_are_no_good_news() {
        let picture = |prominence, strength| Scores { prominence, strength: Some(strength), ..scores(0.9, 0.0) };
        let risk = fit(&[(picture(10.0, 8.0), 50), (picture(10.0, 20.0), 900)]);
        assert!(risk(picture(10.0, 8.0)) < 0.07 && risk(picture(10.0, 20.0)) > 0.88);
        assert_eq!(risk(picture(4.0, 0.0)), risk(picture(4.0, 8.0)));
        assert!(risk(picture(4.0, 3.2)) > 0.88, "the first picture, faded");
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
