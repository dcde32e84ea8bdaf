use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use forewarn_deploy::{Destination, Session, Upload, User};
use forewarn_outputs::printable;
use forewarn_pipeline::read_text;

#[derive(clap::Args)]
pub struct Args {
    /// The board, as ssh knows it. The user is root, or may use sudo
    #[arg(value_name = "USER@HOST")]
    destination: Destination,
    /// The aarch64 package [default: built from the checkout that this binary came from]
    #[arg(long, value_name = "FILE")]
    package: Option<PathBuf>,
    /// The configuration, with the bundles and files that it names [default: the board's]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A bundle, in place of the one that the configuration names
    #[arg(long, value_name = "DIR")]
    bundle: Option<PathBuf>,
    /// Install the configuration even if the board's has been edited
    #[arg(long, requires = "config")]
    replace_config: bool,
    /// Return to the previous binary, bundle and configuration
    #[arg(long, conflicts_with_all = ["package", "config", "bundle"])]
    rollback: bool,
    /// Check everything on the board, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// How long cameras get to give verdicts
    #[arg(long, value_name = "SECONDS", default_value_t = 20, value_parser = value_parser!(u32).range(2..=3600))]
    wait: u32,
    /// An ssh configuration in place of your own
    #[arg(long, short = 'F', value_name = "FILE")]
    ssh_config: Option<PathBuf>,
    /// If sudo wants a password, read it from standard input and not from the terminal
    #[arg(long)]
    sudo_password_stdin: bool,
}

impl Args {
    pub fn execute(self) -> Result<()> {
        let mut upload = Upload::default();
        if let Some(folder) = &self.bundle {
            upload.bundle(folder)?;
        }
        if let Some(file) = &self.config {
            upload.configuration(file, &read_text(file)?)?;
        }
        if !self.rollback {
            upload.package(&self.package.clone().map_or_else(build_package, Ok)?)?;
        }
        let session = Session {
            destination: self.destination.clone(),
            ssh_config: self.ssh_config.clone(),
            wait: self.wait,
            rollback: self.rollback,
            dry_run: self.dry_run,
            replace_config: self.replace_config,
        };
        session.run(upload, &self).with_context(|| self.destination.to_string())
    }
}

impl User for Args {
    fn tell(&self, line: &str) {
        _ = writeln!(io::stdout(), "{}", printable(line));
    }

    fn sudo_password(&self) -> Result<String> {
        if self.sudo_password_stdin {
            return io::stdin()
                .lines()
                .next()
                .context("sudo wants a password, and standard input has none")?
                .map_err(Into::into);
        }
        rpassword::prompt_password(format!("Password for sudo on {}: ", self.destination))
            .context("sudo wants a password, which without a terminal takes --sudo-password-stdin")
    }
}

fn build_package() -> Result<PathBuf> {
    let script = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/package"));
    ensure!(script.exists(), "there is no checkout to build a package from; name one with --package");
    log::info!("building the package for aarch64");
    let output = Command::new(script).env("FOREWARN", env::current_exe()?).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "deploy/package failed, as shown above");
    Ok(String::from_utf8(output.stdout)?.trim_end().into())
}
