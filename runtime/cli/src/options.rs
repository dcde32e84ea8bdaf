//! Options that several commands share.

use std::path::Path;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use forewarn_board::{Encoding, Fit, Matrix, Options, Problem, Range, Rate, Region, Size, Source};
use forewarn_outputs::Replay;
use forewarn_pipeline::{Bundle, Camera};

pub fn threads() -> RangedU64ValueParser<usize> {
    (1..=256).into()
}

pub fn usable_cpus() -> usize {
    std::thread::available_parallelism().map_or(1, Into::into)
}

pub fn fit() -> impl TypedValueParser<Value = Fit> {
    PossibleValuesParser::new(["crop", "stretch"]).map(|name| if name == "crop" { Fit::Crop } else { Fit::Stretch })
}

/// Whether a source lacks an option that goes with another, which only shows once its kind is known.
/// In a configuration, whose line then comes first, it is a failure like any other.
pub fn is_wrong_usage(error: &anyhow::Error) -> bool {
    let problem = error.chain().next().and_then(|outermost| outermost.downcast_ref::<forewarn_board::Error>());
    problem.is_some_and(|error| matches!(error.problem, Problem::HalfRaw | Problem::RegionNeedsSize))
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cameras and streams")]
pub struct Video {
    /// Treat pipes and video files as cameras: the newest frame wins, and a stall is a fault
    #[arg(long, requires = "source")]
    live: bool,
    /// The size of a camera's mode or of headerless frames [default: the cheapest mode that serves the model]
    #[arg(long, value_name = "WxH", requires = "source")]
    size: Option<Size>,
    /// The format of a camera's mode or of headerless frames, such as yuyv, nv12, yuv420, rgb, grey or mjpeg
    #[arg(long, requires = "source")]
    format: Option<Encoding>,
    /// The rate to ask of a camera, or that a stream has [default: 30 for a camera, 25 for headerless frames]
    #[arg(long, value_name = "RATE", requires = "source")]
    fps: Option<Rate>,
    /// The part of each frame that counts, in pixels or in percent: 640x480+320+120, 50%x50%+25%+25%
    #[arg(long, value_name = "WxH+X+Y", requires = "source")]
    region: Option<Region>,
    /// The colour matrix, where the source states none or a wrong one: bt601, bt709 or bt2020
    #[arg(long, requires = "source")]
    matrix: Option<Matrix>,
    /// The range, likewise: limited or full
    #[arg(long, requires = "source")]
    range: Option<Range>,
}

impl Video {
    pub fn options(&self) -> Options {
        let Self { live, size, format, fps, region, matrix, range } = *self;
        Options { size, format, fps, region, matrix, range, live }
    }

    pub fn open(&self, path: &Path, bundle: &Bundle) -> Result<Source> {
        Ok(Source::open(path, &self.options(), bundle.target())?)
    }
}

/// `None` for any other kind of source.
pub fn flight_recording(name: &str, path: &Path, bundle: &Bundle) -> Result<Option<Camera>> {
    let replay = Replay::is_named_as_one(path).then(|| Replay::open(path, bundle.hash())).transpose()?;
    Ok(replay.map(|replay| Camera { name: name.into(), feed: Box::new(replay), live: false }))
}
