//! All that `run` would refuse and that can be found out beside a running daemon.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use forewarn_board::Source;
use forewarn_outputs::printable;
use forewarn_pipeline::Bundle;

use crate::config::Config;
use crate::load;
use crate::roster::{self, Roster};

const INSTALLED: &str = "/etc/forewarn/forewarn.toml";

#[derive(clap::Args)]
pub struct Args {
    /// The configuration [default: /etc/forewarn/forewarn.toml if it exists, or else only the built-in bundle]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Args {
    pub fn execute(self) -> Result<()> {
        let say = |line: String| writeln!(io::stdout(), "{}", printable(&line));
        say(format!("kernels: {} gives the known answers", forewarn_onnx::self_test()?))?;
        let installed = Some(Path::new(INSTALLED)).filter(|path| path.try_exists().unwrap_or(true));
        let Some(path) = self.config.as_deref().or(installed) else {
            say(format!("the built-in bundle: {}", try_out(&load::bundle(None)?)?))?;
            return Ok(say(format!("no configuration was checked: there is no {INSTALLED}, and no --config"))?);
        };

        let Config { bundle, cameras, schedule, outputs, .. } = Config::read(path)?;
        ensure!(!cameras.is_empty(), "{}: no camera; add a [[camera]] with a `name` and a `source`", path.display());
        schedule.pin()?;
        outputs.check()?;
        let roster = Roster { bundle: Some(bundle), cameras };
        let judges = roster.judges(&[])?;
        for (camera, judge) in roster.cameras.iter().zip(&judges) {
            let source = camera.source.value.display();
            let bundle = try_out(judge.bundle()).with_context(|| format!("the bundle of {}", camera.name))?;
            let absence = Source::absence(&camera.source.value, &camera.options);
            absence.iter().for_each(|cause| log::warn!("{cause}; the daemon will wait for it"));
            if absence.is_none() && is_safe_to_open(&camera.source.value) {
                camera.open(judge)?;
            } else {
                camera.source.try_with(|path| Source::check(path, &camera.options, judge.bundle().target()))?;
            }
            say(format!("{}: {source}, bundle {bundle}", camera.name))?;
        }
        roster::warn_of_shortcomings(&roster.cameras, &judges);
        Ok(say(format!("{}: ok", path.display()))?)
    }
}

/// Runs each network once, and describes the bundle.
fn try_out(bundle: &Bundle) -> Result<String> {
    for member in bundle.members() {
        let grey = vec![128; 3 * bundle.preprocessing().size().pixels()];
        let mut input = vec![0.0; grey.len()];
        member.normalise(&grey, &mut input);
        member.network().session(1)?.run(&input).with_context(|| format!("{} failed", member.role.file_name()))?;
    }
    let calibration = if bundle.calibration().is_ok() { "calibrated" } else { "NOT calibrated" };
    Ok(format!("{:.12}, {} labels, {calibration}", bundle.hash(), bundle.labels().len()))
}

/// Opening a camera sets its mode, and opening a pipe takes frames from its reader.
fn is_safe_to_open(source: &Path) -> bool {
    source != "-" && !source.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}
