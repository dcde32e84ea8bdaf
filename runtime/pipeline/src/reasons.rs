//! Why a label is not to be trusted.

use enumset::{EnumSet, EnumSetType};
use serde::{Deserialize, Serialize};

/// Ordered from the most basic cause to the most particular.
#[derive(Debug, EnumSetType, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[enumset(serialize_repr = "list")]
pub enum Reason {
    Uncalibrated,
    /// The calibration was made with other networks or other preprocessing.
    StaleCalibration,
    /// The camera was lost or had ended by the time this verdict was ready.
    CameraLost,
    /// Weights that are checked in slices were found damaged while this frame was being judged.
    Corrupted,
    Blank,
    Frozen,
    Late,
    /// A network gave something other than finite scores.
    InvalidOutput,
    /// SensorNet's uncertainty is over its threshold.
    InputDegraded,
    /// ModelNet's uncertainty is over its threshold.
    Unfamiliar,
    /// The task net's last features are far from those of the calibration's pictures.
    Novel,
    /// ModelNet prefers another label.
    Contradicted,
    LowConfidence,
    /// The `risk` is over its threshold, or says that the label is more likely wrong than right.
    HighRisk,
    /// Nothing speaks against this frame, but its stream has only just had repeated warnings.
    Unsettled,
}

pub type Reasons = EnumSet<Reason>;
