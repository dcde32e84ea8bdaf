use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::value_parser;
use forewarn_pipeline::{Failures, Reason, Settings};

use crate::{load, memory, options, outputs, signals};

const HOUR_MS: u64 = 3_600_000;

#[derive(clap::Args)]
pub struct Args {
    /// A camera such as /dev/video0, a picture, a folder, a YUV4MPEG2 file, or - for standard input. Repeatable
    #[arg(long, value_name = "SRC", required = true)]
    source: Vec<PathBuf>,
    /// The bundle's folder [default: the built-in CIFAR-10 bundle]
    #[arg(long, value_name = "DIR")]
    bundle: Option<PathBuf>,
    /// Stop each source after N frames
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    frames: Option<u64>,
    /// Threads that run the networks [default: the CPUs that this process may use]
    #[arg(long, value_name = "N", value_parser = options::threads())]
    threads: Option<usize>,
    /// A live verdict that takes longer than this from its capture is unreliable
    #[arg(long, value_name = "MS", value_parser = value_parser!(u64).range(1..=HOUR_MS))]
    #[arg(default_value_t = Settings::DEADLINE.as_millis() as u64)]
    deadline_ms: u64,
    /// A live source that gives no frame for this long is lost [default: three frame periods]
    #[arg(long, value_name = "MS", value_parser = value_parser!(u64).range(1..=HOUR_MS))]
    stall_ms: Option<u64>,
    #[command(flatten)]
    video: options::Video,
    #[command(flatten)]
    outputs: outputs::Flags,
}

impl Args {
    pub fn execute(self) -> Result<()> {
        let bundle = load::bundle(self.bundle.as_deref())?;
        memory::release_freed();
        let cameras = self.video.cameras(&self.source, &bundle)?;
        if self.bundle.is_none() {
            log::info!("using the built-in CIFAR-10 bundle; --bundle names your own");
        }
        if let Err(reason) = bundle.rule().0 {
            let cause =
                if reason == Reason::Uncalibrated { "is not calibrated" } else { "has changed since its calibration" };
            log::warn!("the bundle {cause}, so no verdict will be reliable; run `forewarn calibrate`");
        }

        let mut settings = Settings::new(self.threads.unwrap_or_else(options::usable_cpus));
        settings.frames = self.frames;
        settings.deadline = Duration::from_millis(self.deadline_ms);
        settings.stall = self.stall_ms.map(Duration::from_millis);

        let output = self.outputs.open(None, cameras.iter().any(|camera| camera.live))?;
        let stop = signals::stop_flag()?;
        let failures = forewarn_pipeline::run(&bundle, cameras, &settings, &output, &stop)?;
        outputs::finish(&output, &stop)?;
        check(failures)
    }
}

pub fn check(Failures { count, first }: Failures) -> Result<()> {
    match first {
        None => Ok(()),
        Some(only) if count == 1 => bail!(only),
        Some(first) => bail!("{count} faults, of which the first was: {first}"),
    }
}
