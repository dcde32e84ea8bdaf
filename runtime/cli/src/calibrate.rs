use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use forewarn_outputs::printable;
use forewarn_pipeline::Report;
use tabwriter::TabWriter;

use crate::options;

#[derive(clap::Args)]
pub struct Args {
    /// The bundle's folder
    bundle: PathBuf,
    /// Good pictures or .y4m recordings that the networks were not trained on, loose or in class folders named as the
    /// labels. Repeatable
    #[arg(long, value_name = "PATH", required = true)]
    data: Vec<PathBuf>,
    /// Class folders of damaged pictures, or of unknown things in `unknown`, that count only for risk. Repeatable
    #[arg(long, value_name = "DIR")]
    risk_data: Vec<PathBuf>,
    /// The share of good pictures that may be called unreliable
    #[arg(long, value_name = "RATE", default_value_t = 0.08, value_parser = rate)]
    false_alarms: f32,
    /// Threads that run the networks [default: the CPUs that this process may use]
    #[arg(long, value_name = "N", value_parser = options::threads())]
    threads: Option<usize>,
}

fn rate(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|&rate| rate > 0.0 && rate < 1.0).ok_or("give a share between 0 and 1, such as 0.05")
}

impl Args {
    pub fn execute(self) -> Result<()> {
        let threads = self.threads.unwrap_or_else(options::usable_cpus);
        let Report { calibration, false_alarms, held_out, too_varied } =
            forewarn_pipeline::calibrate(&self.bundle, &self.data, &self.risk_data, self.false_alarms, threads)?;
        if false_alarms > self.false_alarms {
            log::warn!(
                "more false alarms than were asked for: a label that is unsure, \
                 contradicted, or probably wrong on this mix of pictures is never reliable"
            );
        }
        if too_varied {
            log::warn!(
                "too little data: frames that were held out raise more false alarms than those fitted to; \
                 add recordings or pictures of more scenes"
            );
        }

        let mut out = TabWriter::new(io::stdout());
        for part in &calibration.mix {
            let wrong = part
                .wrong
                .map(|wrong| format!(", {:.1}% labelled wrongly", 100.0 * wrong as f32 / part.pictures as f32));
            writeln!(out, "{}\t{} pictures{}", printable(&part.name), part.pictures, wrong.unwrap_or_default())?;
        }
        let thresholds = calibration.thresholds;
        writeln!(out, "confidence\tat least {:.3}", thresholds.min_confidence)?;
        for (name, limit) in
            [("sensor", thresholds.max_sensor_uncertainty), ("model", thresholds.max_model_uncertainty)]
        {
            if let Some(limit) = limit {
                writeln!(out, "{name} uncertainty\tat most {limit:.3} nats")?;
            }
        }
        if let Some(limit) = thresholds.max_novelty {
            writeln!(out, "novelty\tat most {limit:.3}")?;
        }
        if let Some(limit) = thresholds.max_risk {
            writeln!(out, "risk\tat most {limit:.3}")?;
        }
        if calibration.risk.is_none() {
            writeln!(out, "risk\tnot fitted: it needs class folders")?;
        }
        let [rate, least, most, fitted] =
            [held_out.rate, *held_out.spread.start(), *held_out.spread.end(), false_alarms].map(|share| 100.0 * share);
        writeln!(
            out,
            "false alarms\t{rate:.1}% held out (from {least:.1}% to {most:.1}% by fifths), {fitted:.1}% as fitted"
        )?;
        Ok(out.flush()?)
    }
}
