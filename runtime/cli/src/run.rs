use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::value_parser;
use forewarn_pipeline::{Failures, Pipeline, Settings, Timing};

use crate::config::{Config, HOUR_MS, MAX_SETTLE_MS};
use crate::roster::{self, Entry, Given, Roster};
use crate::service::{Request, Service};
use crate::systemd::Manager;
use crate::{memory, options, outputs, signals};

#[derive(clap::Args)]
pub struct Args {
    /// A TOML file that names the bundle, the cameras and the outputs. Options given here overrule it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A camera such as /dev/video0, a picture, a folder, a YUV4MPEG2 file, or - for standard input. Repeatable
    #[arg(long, value_name = "SRC", required_unless_present = "config")]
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
    /// A live verdict that takes longer than this from its capture is unreliable [default: 250]
    #[arg(long, value_name = "MS", value_parser = value_parser!(u64).range(1..=HOUR_MS as u64))]
    deadline_ms: Option<u64>,
    /// A live source that gives no frame for this long is lost [default: three frame periods]
    #[arg(long, value_name = "MS", value_parser = value_parser!(u64).range(1..=HOUR_MS as u64))]
    stall_ms: Option<u64>,
    /// After repeated warnings a stream stays unreliable until it has had none for this long [default: 500]
    #[arg(long, value_name = "MS", value_parser = value_parser!(u64).range(..=MAX_SETTLE_MS as u64))]
    settle_ms: Option<u64>,
    /// Do not check the weights for flipped bits, on a board whose memory corrects them itself
    #[arg(long)]
    no_memory_check: bool,
    #[command(flatten)]
    video: options::Video,
    #[command(flatten)]
    outputs: outputs::Flags,
}

impl Args {
    pub fn execute(self) -> Result<()> {
        let (stop, reload) = (signals::stop_flag()?, signals::reload_flag()?);
        let request = self.request()?;
        request.schedule.pin()?;
        request.schedule.prioritise()?;
        memory::share_one_heap();
        signals::enforce(stop.clone())?;
        forewarn_onnx::self_test()?;

        let (entries, judges) = (&request.roster.cameras, request.roster.judges(&[])?);
        memory::release_freed();
        let cameras = entries.iter().zip(&judges).map(|(entry, judge)| Ok((entry.open(judge)?, judge.clone())));
        let cameras = cameras.collect::<Result<Vec<_>>>()?;
        if request.roster.bundle.is_none() {
            log::info!("using the built-in CIFAR-10 bundle; --bundle names your own");
        }
        roster::warn_of_shortcomings(entries, &judges);

        let mut settings = Settings::new(request.schedule.threads.unwrap_or_else(options::usable_cpus));
        (settings.frames, settings.check_memory) = (self.frames, request.check_memory);
        let manager = Manager::from_environment()?;
        let sink = self.outputs.open(request.outputs.clone(), cameras.iter().any(|(camera, _)| camera.live))?;
        let pipeline = Pipeline::new(cameras, &settings, &sink, &stop)?;
        let failures = Service::new(&pipeline, &manager, &request, judges).run(&reload, || self.request())?;
        outputs::finish(&sink, &stop)?;
        check(failures)
    }

    /// Reads the file anew.
    fn request(&self) -> Result<Request> {
        let config = self.config.as_deref().map(Config::read).transpose()?;
        let check_memory = !self.no_memory_check && config.as_ref().is_none_or(|config| config.check_memory);
        let (bundle, mut cameras, mut schedule, outputs) = match config {
            Some(Config { bundle, cameras, schedule, outputs, .. }) => (Some(bundle), cameras, schedule, Some(outputs)),
            None => Default::default(),
        };
        if let (Some(path), []) = (&self.config, &self.source[..]) {
            ensure!(!cameras.is_empty(), "{}: no camera; add a [[camera]], or give --source", path.display());
        } else {
            cameras = Entry::from_paths(&self.source, self.video.options())?;
        }
        for Timing { deadline, stall, settle } in cameras.iter_mut().map(|camera| &mut camera.timing) {
            *deadline = self.deadline_ms.map_or(*deadline, Duration::from_millis);
            *stall = self.stall_ms.map(Duration::from_millis).or(*stall);
            *settle = self.settle_ms.map_or(*settle, Duration::from_millis);
        }
        schedule.threads = self.threads.or(schedule.threads);
        let bundle = self.bundle.clone().map(Given::on_command_line).or(bundle);
        Ok(Request { roster: Roster { bundle, cameras }, schedule, check_memory, outputs })
    }
}

pub fn check(Failures { count, first }: Failures) -> Result<()> {
    match first {
        None => Ok(()),
        Some(only) if count == 1 => bail!(only),
        Some(first) => bail!("{count} faults, of which the first was: {first}"),
    }
}
