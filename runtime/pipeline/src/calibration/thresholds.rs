//! Thresholds, and with them the risk, that call good pictures unreliable no more often than a given rate.

use super::Risk;
use crate::verdict::{EVEN_ODDS, Limits};
use crate::{Scores, Thresholds};

/// SensorNet's part of the false alarms. It is small because an early warning is acted on with nothing else to go by.
/// The other signs of trouble keep as much, so that their reasons show.
const SMALL_SHARE: f32 = 1.0 / 6.0;

impl Limits {
    /// The strictest limits whose alarms on the `good` pictures, by every rule together, are within the rate.
    ///
    /// `labelled` holds pictures' scores and whether their labels were wrong. With any, what the small shares leave goes
    /// to the risk, which ranks wrong labels best. Without, the signs other than SensorNet take equal parts of it.
    /// Where the rules that no threshold can relax exceed the rate by themselves, the small shares still stand.
    pub fn fit(good: &[Scores], labelled: &[(Scores, bool)], false_alarms: f32) -> Self {
        let allowed = (false_alarms * good.len() as f32) as usize;
        let within_rate = |limits: &Self| limits.alarms(good) <= allowed;
        let signs = Signs::of(good);
        let loosest = |small: usize| {
            let thresholds = signs.cutting(small, small);
            Self {
                thresholds,
                risk: (!labelled.is_empty()).then(|| Risk::fit(good, labelled.iter().copied(), &thresholds)),
            }
        };
        let full_share = (allowed as f32 * SMALL_SHARE) as usize;
        let shrinking = std::iter::successors(Some(full_share), |&small| (small > 0).then_some(small / 2));
        let Some((small, loose)) = shrinking.map(|small| (small, loosest(small))).find(|(_, it)| within_rate(it))
        else {
            return loosest(full_share);
        };

        let risks = worst_first(good, |scores| Some(loose.risk?.of(scores, &loose.thresholds)));
        let cutting = |cut: usize| Self {
            thresholds: match risks.get(cut) {
                Some(risk) => Thresholds { max_risk: Some(risk.min(EVEN_ODDS)), ..loose.thresholds },
                None => signs.cutting(small, cut.max(small)),
            },
            ..loose
        };
        let cuts: Vec<usize> = (1..=allowed).collect();
        cutting(cuts.partition_point(|&cut| within_rate(&cutting(cut))))
    }

    pub fn alarms(&self, pictures: &[Scores]) -> usize {
        let risk = |scores| self.risk.map(|risk| risk.of(scores, &self.thresholds));
        pictures.iter().filter(|scores| !self.thresholds.breaches(scores, risk(scores)).is_empty()).count()
    }
}

/// Each sign of trouble on the good pictures, worst first. Empty where the bundle lacks it.
struct Signs {
    negated_confidence: Vec<f32>,
    sensor: Vec<f32>,
    model: Vec<f32>,
    novelty: Vec<f32>,
}

impl Signs {
    fn of(good: &[Scores]) -> Self {
        Self {
            negated_confidence: worst_first(good, |scores| Some(-scores.confidence)),
            sensor: worst_first(good, |scores| scores.sensor_uncertainty),
            model: worst_first(good, |scores| scores.model.map(|model| model.uncertainty)),
            novelty: worst_first(good, |scores| scores.novelty),
        }
    }

    /// Thresholds that cut off so many pictures by SensorNet, and so many by each of the others.
    fn cutting(&self, by_sensor: usize, by_others: usize) -> Thresholds {
        Thresholds {
            min_confidence: self.negated_confidence.get(by_others).map_or(1.0, |negated| (-negated).max(EVEN_ODDS)),
            max_sensor_uncertainty: self.sensor.get(by_sensor).copied(),
            max_model_uncertainty: self.model.get(by_others).copied(),
            max_novelty: self.novelty.get(by_others).copied(),
            max_risk: None,
        }
    }
}

fn worst_first(pictures: &[Scores], badness: impl Fn(&Scores) -> Option<f32>) -> Vec<f32> {
    let mut values: Vec<f32> = pictures.iter().filter_map(badness).collect();
    values.sort_by(|a, b| b.total_cmp(a));
    values
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ModelScores;

    fn spread(index: u32, prime: f64) -> f32 {
        (f64::from(index) * prime.sqrt()).fract() as f32
    }

    /// Scores spread evenly and independently of each other.
    fn pictures(range: std::ops::Range<u32>, guarded: bool) -> Vec<Scores> {
        let model = |index| ModelScores { uncertainty: spread(index, 5.0), ..ModelScores::default() };
        let scores = |index| Scores {
            confidence: 0.6 + 0.4 * spread(index, 2.0),
            sensor_uncertainty: guarded.then(|| spread(index, 3.0)),
            model: guarded.then(|| model(index)),
            novelty: (!guarded).then(|| spread(index, 5.0)),
            ..Scores::default()
        };
        range.map(scores).collect()
    }

    /// Labels that are wrong `times` as often as their confidence says.
    fn labelled(guarded: bool, times: f32) -> Vec<(Scores, bool)> {
        let label = |(scores, index): (Scores, u32)| (scores, spread(index, 7.0) < times * (1.0 - scores.confidence));
        pictures(20000..21000, guarded).into_iter().zip(0..).map(label).collect()
    }

    fn rate_elsewhere(limits: &Limits, guarded: bool) -> f32 {
        limits.alarms(&pictures(2000..12000, guarded)) as f32 / 10000.0
    }

    #[test]
    fn the_rate_holds_on_other_pictures_with_or_without_the_guards_and_the_risk() {
        for guarded in [false, true] {
            for labelled in [Vec::new(), labelled(guarded, 1.0)] {
                for rate in [0.01, 0.08, 0.3] {
                    let measured = rate_elsewhere(&Limits::fit(&pictures(0..2000, guarded), &labelled, rate), guarded);
                    assert!((measured - rate).abs() < 0.005, "{measured} for {rate}");
                }
            }
        }
    }

    #[test]
    fn the_risk_takes_what_the_small_shares_leave() {
        let thresholds = Limits::fit(&pictures(0..2000, true), &labelled(true, 1.0), 0.12).thresholds;
        for limit in [thresholds.max_sensor_uncertainty, thresholds.max_model_uncertainty] {
            assert!((limit.unwrap() - 0.98).abs() < 0.002, "{thresholds:?}");
        }
        assert!((thresholds.min_confidence - 0.608).abs() < 0.001, "{thresholds:?}");
        assert!((0.3..0.4).contains(&thresholds.max_risk.unwrap()), "{thresholds:?}");
    }

    #[test]
    fn a_risk_over_even_odds_counts_towards_the_rate() {
        let (good, labelled) = (pictures(0..2000, true), labelled(true, 1.5));
        let fitted = Limits::fit(&good, &labelled, 0.5);
        let fixed_rules = Limits { thresholds: Thresholds::default(), ..fitted }.alarms(&good) as f32 / 2000.0;
        assert!(fixed_rules > 0.05, "{fixed_rules}");

        let rate = fixed_rules + 0.02;
        let measured = rate_elsewhere(&Limits::fit(&good, &labelled, rate), true);
        assert!((measured - rate).abs() < 0.005, "{measured} for {rate}");
        let impossible = Limits::fit(&good, &labelled, fixed_rules / 2.0);
        assert!(impossible.thresholds.max_risk.is_none() && rate_elsewhere(&impossible, true) > fixed_rules);
    }

    #[test]
    fn unsure_pictures_do_not_lower_the_bar() {
        let mut unsure = pictures(0..200, true);
        unsure.iter_mut().for_each(|scores| scores.confidence /= 2.0);
        let limits = Limits::fit(&unsure, &[], 0.08);
        assert_eq!((limits.thresholds.min_confidence, limits.alarms(&unsure)), (0.5, 200));
    }
}
