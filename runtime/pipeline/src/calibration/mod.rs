//! Fitting a bundle's thresholds and risk to pictures.

mod examples;
mod holdout;
mod risk;
mod survey;
mod thresholds;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::examples::{Examples, Footage, list_examples};
pub use self::holdout::HeldOut;
pub use self::risk::Risk;
use self::survey::{Sample, Survey};
use crate::verdict::{EVEN_ODDS, Limits};
use crate::{Bundle, Error, Familiar, Scores, Thresholds};

const MIN_PICTURES: usize = 100;
/// A rate cannot be set from pictures among which fewer false alarms than this are expected.
const MIN_ALARMS: f32 = 5.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Calibration {
    /// The fingerprint of the networks, labels and preprocessing that it holds for.
    pub made_for: String,
    /// The rate that was asked for.
    pub false_alarms: f32,
    pub thresholds: Thresholds,
    pub risk: Option<Risk>,
    /// The pictures it was made from, the good ones first. `risk` is a probability on such a mix.
    pub mix: Vec<Part>,
    /// What `novelty` is measured from. `None` where a ModelNet stands in for it, or the task net has no features.
    pub familiar: Option<Familiar>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Part {
    pub name: String,
    pub pictures: usize,
    /// Pictures of no class, and pictures that got a wrong label, those included. `None` without labels.
    pub unknown: Option<usize>,
    pub wrong: Option<usize>,
}

pub struct Report {
    pub calibration: Calibration,
    /// The share of the good pictures (with labels, of the rightly labelled ones) that are called unreliable.
    pub false_alarms: f32,
    pub held_out: HeldOut,
    /// The held-out rate is above the fitted one by more than chance explains: the good pictures are too few for how
    /// much they vary.
    pub too_varied: bool,
}

impl Calibration {
    pub(crate) fn limits(&self) -> Limits {
        Limits { thresholds: self.thresholds, risk: self.risk }
    }

    pub(crate) fn uses_features(&self) -> bool {
        self.familiar.is_some() || self.risk.is_some_and(|risk| risk.alignment > 0.0)
    }

    /// People edit thresholds, and a missing or absurd one must not switch a guard off.
    pub(crate) fn check(&self, has_sensornet: bool, has_modelnet: bool) -> Result<(), String> {
        let Thresholds { min_confidence, max_sensor_uncertainty, max_model_uncertainty, max_novelty, max_risk } =
            self.thresholds;
        let fits = |limit: Option<f32>, needed: bool| limit.map_or(!needed, |limit| needed && limit.is_finite());
        let is_size = |value: &f32| value.is_finite() && *value >= 0.0;
        let sound =
            |risk: Risk| risk.bias.is_finite() && risk.weights()[1..].iter().chain([&risk.least_strength]).all(is_size);
        let checks = [
            ((0.0..=1.0).contains(&min_confidence), "`min_confidence` must be from 0 to 1"),
            (
                fits(max_sensor_uncertainty, has_sensornet),
                "`max_sensor_uncertainty` must be a number if there is a SensorNet, and else absent",
            ),
            (
                fits(max_model_uncertainty, has_modelnet),
                "`max_model_uncertainty` must be a number if there is a ModelNet, and else absent",
            ),
            (
                fits(max_novelty, self.familiar.is_some()),
                "`max_novelty` must be a number if there is a `calibration.familiar`, and else absent",
            ),
            (
                max_risk.is_none_or(|limit| self.risk.is_some() && (0.0..=EVEN_ODDS).contains(&limit)),
                "`max_risk` must be from 0 to 0.5, and absent without `calibration.risk`",
            ),
            (
                self.risk.is_none_or(|risk| risk.alignment <= 0.0 || risk.least_strength > 0.0),
                "`least_strength` must be over 0 if `alignment` is",
            ),
            (
                self.risk.is_none_or(sound),
                "the weights in `calibration.risk` must be numbers, and none but `bias` negative",
            ),
        ];
        checks.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(rule.to_string()))
    }
}

/// Calibrates the bundle in `folder`, which is rewritten whole or not at all.
///
/// The thresholds come from the `good` pictures and recordings, of which there must be a path. Those in `for_risk`
/// count, with the good ones, towards `risk`.
pub fn calibrate(
    folder: &Path,
    good: &[PathBuf],
    for_risk: &[PathBuf],
    false_alarms: f32,
    threads: usize,
) -> Result<Report, Error> {
    assert!(false_alarms > 0.0 && false_alarms < 1.0, "a rate lies between 0 and 1");
    let in_good = |problem| Error::at(&good[0], problem);
    let bundle = Bundle::open_to_calibrate(folder)?;
    let surveys = good.iter().chain(for_risk).map(|path| Survey::new(path, bundle.labels()));
    let surveys = surveys.collect::<Result<Vec<_>, _>>()?;
    let unlabelled = surveys.iter().find(|survey| !survey.is_labelled());
    if let Some(unlabelled) = unlabelled.filter(|_| !for_risk.is_empty()) {
        return Err(Error::at(unlabelled.path, "`risk` needs labels; sort these pictures into class folders"));
    }
    if let Some(pictures) = surveys[..good.len()].iter().map(Survey::known_pictures).sum() {
        check_enough(pictures, false_alarms).map_err(in_good)?;
    }

    let mut parts = surveys.iter().map(|survey| survey.take(&bundle, threads)).collect::<Result<Vec<_>, _>>()?;
    let is_usable = |sample: &&Sample| !sample.dead && !sample.unknown;
    let is_right = |sample: &&Sample| is_usable(sample) && sample.wrong != Some(true);
    let familiar = holdout::learn_novelty(&mut parts, good.len(), is_right);
    let usable: Vec<_> = parts[..good.len()].iter().flatten().filter(is_usable).collect();
    let moments = usable.chunk_by(|a, b| a.moment.is_some() && a.moment == b.moment).count();
    check_enough(moments, false_alarms)
        .map_err(|problem| format!("{problem} that are not blank or frozen (a second of a recording counts as two)"))
        .map_err(in_good)?;
    // An alarm is false only on these.
    let (right, wrong): (Vec<_>, Vec<_>) = usable.into_iter().partition(is_right);
    check_labels(&scores(&right, |_| true), &scores(&wrong, |_| true), false_alarms).map_err(in_good)?;

    let fit_without = |held_out: Option<usize>| {
        let kept = |fold| Some(fold) != held_out;
        let labelled = parts.iter().flatten().filter(|sample| unlabelled.is_none() && kept(sample.fold));
        let labelled: Vec<_> = labelled.filter_map(|sample| Some((sample.scores, sample.wrong?))).collect();
        Limits::fit(&scores(&right, kept), &labelled, false_alarms)
    };
    let held_out = HeldOut::measure(|held_out| {
        let frames = scores(&right, |fold| fold == held_out);
        (fit_without(Some(held_out)).alarms(&frames), frames.len())
    });
    let limits @ Limits { thresholds, risk } = fit_without(None);
    let mix = surveys.iter().zip(&parts).map(|(survey, samples)| Part::new(survey, samples)).collect();
    let calibration = Calibration { made_for: bundle.fingerprint(), false_alarms, thresholds, risk, mix, familiar };
    bundle.save_calibrated(folder, calibration.clone())?;

    let fitted = limits.alarms(&scores(&right, |_| true)) as f32 / right.len() as f32;
    let expected = fitted.max(false_alarms);
    let too_varied = held_out.rate > expected + 2.0 * (expected * (1.0 - expected) / moments as f32).sqrt();
    Ok(Report { calibration, false_alarms: fitted, held_out, too_varied })
}

fn scores(samples: &[&Sample], in_fold: impl Fn(usize) -> bool) -> Vec<Scores> {
    samples.iter().filter(|sample| in_fold(sample.fold)).map(|sample| sample.scores).collect()
}

fn check_enough(pictures: usize, false_alarms: f32) -> Result<(), String> {
    let needed = MIN_PICTURES.max((MIN_ALARMS / false_alarms).round() as usize);
    if pictures < needed {
        return Err(format!(
            "{pictures} good pictures are too few for a false-alarm rate of {false_alarms}; give at least {needed}"
        ));
    }
    Ok(())
}

/// Refuses a classifier that is sure of more wrong labels than right ones.
fn check_labels(right: &[Scores], wrong: &[Scores], false_alarms: f32) -> Result<(), String> {
    // Only the right ones are remembered, so novelty would hide a muddle of the labels.
    let mut limits = Limits::fit(right, &[], false_alarms);
    limits.thresholds.max_novelty = None;
    let passed = |pictures: &[Scores]| pictures.len() - limits.alarms(pictures);
    if right.is_empty() || passed(wrong) > passed(right) {
        return Err(format!(
            "only {} of {} pictures get their folder's label, so no verdict could be trusted; \
             check the order of the labels, the mean and the deviation",
            right.len(),
            right.len() + wrong.len()
        ));
    }
    Ok(())
}

impl Part {
    fn new(survey: &Survey, samples: &[Sample]) -> Self {
        let count = |test: fn(&&Sample) -> bool| survey.is_labelled().then(|| samples.iter().filter(test).count());
        Self {
            name: survey.path.file_name().unwrap_or(".".as_ref()).to_string_lossy().into(),
            pictures: samples.len(),
            unknown: count(|sample| sample.unknown),
            wrong: count(|sample| sample.wrong == Some(true)),
        }
    }
}
