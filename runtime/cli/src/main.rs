//! The `forewarn` command: arguments, signals and wiring.

mod bench;
mod bundle;
mod calibrate;
mod cameras;
mod check;
mod config;
mod demo;
mod deploy;
#[cfg(test)]
mod fuzz;
mod infer;
mod inspect;
mod load;
mod memory;
mod npy;
mod options;
mod outputs;
mod preprocess;
mod record;
mod roster;
mod run;
mod schedule;
mod service;
mod signals;
mod status;
mod systemd;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use forewarn_outputs::printable;

/// A camera classifier that says, with every label, whether it can be trusted.
#[derive(Parser)]
#[command(name = "forewarn", version)]
enum Command {
    /// Show the built-in bundle on a built-in clip
    Demo(demo::Args),
    /// Judge frames from cameras, video or pictures
    Run(run::Args),
    /// Validate a configuration and its bundles, and test the kernels
    Check(check::Args),
    /// Wrap ONNX networks into a bundle
    Bundle(bundle::Args),
    /// Fit a bundle's thresholds and its risk to pictures
    Calibrate(calibrate::Args),
    /// Write pictures to .npy, exactly as the networks get them
    Preprocess(preprocess::Args),
    /// Run one network on each entry of a .npy file
    Infer(infer::Args),
    /// Measure latency and memory
    Bench(bench::Args),
    /// List a network's layers and the kernels that compute them
    Inspect(inspect::Args),
    /// Install or upgrade the service on a board, over SSH
    Deploy(deploy::Args),
    /// Ask the running service whether its cameras give verdicts
    Status(status::Args),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// List cameras, with their formats, sizes and rates
    Cameras,
    /// Save a source's frames, to calibrate on or replay
    Record(record::Args),
}

fn main() -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::new().default_filter_or("error,forewarn=info"))
        .format(|out, record| {
            writeln!(out, "{}: {}", record.level().as_str().to_lowercase(), printable(&record.args().to_string()))
        })
        .init();
    let result = match Command::parse() {
        Command::Demo(args) => args.execute(),
        Command::Run(args) => args.execute(),
        Command::Check(args) => args.execute(),
        Command::Bundle(args) => args.execute(),
        Command::Calibrate(args) => args.execute(),
        Command::Preprocess(args) => args.execute(),
        Command::Infer(args) => args.execute(),
        Command::Bench(args) => args.execute(),
        Command::Inspect(args) => args.execute(),
        Command::Deploy(args) => args.execute(),
        Command::Status(args) => args.execute(),
        Command::Completions { shell } => print_completions(shell),
        Command::Cameras => cameras::execute(),
        Command::Record(args) => args.execute(),
    };
    match result {
        Err(error) if !is_closed_pipe(&error) => {
            _ = writeln!(io::stderr(), "error: {}", printable(&format!("{error:#}")));
            if options::is_wrong_usage(&error) { ExitCode::from(2) } else { ExitCode::FAILURE }
        }
        _ => ExitCode::SUCCESS,
    }
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "forewarn", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
