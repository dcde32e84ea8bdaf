//! Fitting a bundle's thresholds and risk to pictures.

mod examples;
mod risk;
mod survey;
mod thresholds;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::examples::{Example, list_examples};
pub use self::risk::Risk;
use self::survey::{Sample, Survey, Truth};
use self::thresholds::Limits;
use crate::verdict::EVEN_ODDS;
use crate::{Bundle, Error, Scores, Thresholds};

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
}

impl Calibration {
    /// People edit thresholds, and a missing or absurd one must not switch a guard off.
    pub(crate) fn check(&self, has_sensornet: bool, has_modelnet: bool) -> Result<(), String> {
        let Thresholds { min_confidence, max_sensor_uncertainty, max_model_uncertainty, max_risk } = self.thresholds;
        let fits = |limit: Option<f32>, needed: bool| limit.map_or(!needed, |limit| needed && limit.is_finite());
        let sound =
            |risk: Risk| risk.bias.is_finite() && risk.weights()[1..].iter().all(|w| w.is_finite() && *w >= 0.0);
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
                max_risk.is_none_or(|limit| self.risk.is_some() && (0.0..=EVEN_ODDS).contains(&limit)),
                "`max_risk` must be from 0 to 0.5, and absent without `calibration.risk`",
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
/// The thresholds come from the `good` pictures. Those in `for_risk` count, with the good ones, towards `risk`.
pub fn calibrate(
    folder: &Path,
    good: &Path,
    for_risk: &[PathBuf],
    false_alarms: f32,
    threads: usize,
) -> Result<Report, Error> {
    assert!(false_alarms > 0.0 && false_alarms < 1.0, "a rate lies between 0 and 1");
    let bundle = Bundle::open(folder)?;
    let folders = std::iter::once(good).chain(for_risk.iter().map(PathBuf::as_path));
    let surveys = folders.map(|folder| Survey::new(folder, bundle.labels())).collect::<Result<Vec<_>, _>>()?;
    if let Some(unlabelled) = surveys.iter().find(|survey| !survey.is_labelled() && !for_risk.is_empty()) {
        return Err(Error::at(unlabelled.folder, "`risk` needs labels; sort these pictures into class folders"));
    }
    let known = surveys[0].truths.iter().filter(|truth| !matches!(truth, Truth::Unknown));
    check_enough(known.count(), false_alarms).map_err(|problem| Error::at(good, problem))?;

    let samples = surveys.iter().map(|survey| survey.take(&bundle, threads)).collect::<Result<Vec<_>, _>>()?;
    let right = rightly_labelled(&samples[0], false_alarms).map_err(|problem| Error::at(good, problem))?;
    let labelled: Vec<_> = samples.iter().flatten().filter_map(|sample| Some((sample.scores, sample.wrong?))).collect();
    let limits = Limits::fit(&right, &labelled, false_alarms);
    let calibration = Calibration {
        made_for: bundle.fingerprint(),
        false_alarms,
        thresholds: limits.thresholds,
        risk: limits.risk,
        mix: surveys.iter().zip(&samples).map(|(survey, samples)| Part::new(survey, samples)).collect(),
    };
    bundle.save_calibrated(folder, calibration.clone())?;
    Ok(Report { calibration, false_alarms: limits.alarms(&right) as f32 / right.len() as f32 })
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

/// The scores on which an alarm is false.
fn rightly_labelled(samples: &[Sample], false_alarms: f32) -> Result<Vec<Scores>, String> {
    let good: Vec<_> = samples.iter().filter(|sample| !sample.blank && !sample.unknown).collect();
    check_enough(good.len(), false_alarms).map_err(|problem| format!("{problem} that are not blank"))?;
    let those = |wrong: bool| -> Vec<Scores> {
        good.iter().filter(|sample| sample.wrong.unwrap_or(false) == wrong).map(|sample| sample.scores).collect()
    };
    let (right, wrong) = (those(false), those(true));
    let mismatch = || {
        let share = format!("only {} of {} pictures get their folder's label", right.len(), good.len());
        format!("{share}, so no verdict could be trusted; check the order of the labels, the mean and the deviation")
    };
    if right.is_empty() {
        return Err(mismatch());
    }
    let without_risk = Limits::fit(&right, &[], false_alarms);
    let passed = |pictures: &[Scores]| pictures.len() - without_risk.alarms(pictures);
    if passed(&wrong) > passed(&right) {
        return Err(mismatch());
    }
    Ok(right)
}

impl Part {
    fn new(survey: &Survey, samples: &[Sample]) -> Self {
        let count = |test: fn(&&Sample) -> bool| survey.is_labelled().then(|| samples.iter().filter(test).count());
        Self {
            name: survey.folder.file_name().unwrap_or(".".as_ref()).to_string_lossy().into(),
            pictures: samples.len(),
            unknown: count(|sample| sample.unknown),
            wrong: count(|sample| sample.wrong == Some(true)),
        }
    }
}
