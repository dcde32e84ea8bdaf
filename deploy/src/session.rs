//! The conversation with `receive.sh`, through the system's `ssh`.

use std::fmt::{self, Display};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::str::FromStr;

use anyhow::{Context, Result, bail};

use crate::Upload;

/// What `ssh` exits with when it fails by itself.
const SSH_FAILED: i32 = 255;

/// `USER@HOST`, an alias or an `ssh://` address, which can pass neither for an option nor for shell code.
#[derive(Clone)]
pub struct Destination(String);

impl FromStr for Destination {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let plain = text.chars().all(|c| c.is_alphanumeric() || "@.-_:/[]%+".contains(c));
        let whole = text.split('@').all(|part| !part.is_empty() && !part.starts_with('-'));
        (plain && whole).then(|| Self(text.into())).ok_or("write it as USER@HOST, or as ssh://USER@HOST:PORT")
    }
}

impl Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Whoever is deploying.
pub trait User {
    /// A line from the board, which may hold any character.
    fn tell(&self, line: &str);
    fn sudo_password(&self) -> Result<String>;
}

pub struct Session {
    pub destination: Destination,
    /// In place of the user's own.
    pub ssh_config: Option<PathBuf>,
    /// The seconds that cameras get to give verdicts.
    pub wait: u32,
    pub rollback: bool,
    pub dry_run: bool,
    pub replace_config: bool,
}

impl Session {
    pub fn run(&self, upload: Upload, user: &impl User) -> Result<()> {
        let mut ssh = self.connect()?;
        let heard = converse(&mut ssh, upload, user);
        let (status, heard) = (ssh.wait()?, heard?);
        match (heard.failure, status.code()) {
            (Some(failure), _) => bail!(failure),
            (None, Some(0)) if heard.uploaded => Ok(()),
            _ if !heard.uploaded => bail!("ssh gave no shell there; check that `ssh {}` does", self.destination),
            (None, Some(SSH_FAILED) | None) => {
                bail!("the connection was cut; the board keeps whichever release works, so deploy again to be sure")
            }
            (None, Some(_)) => bail!("a command failed there, as shown above; mend that and deploy again"),
        }
    }

    fn connect(&self) -> Result<Child> {
        let wait = self.wait.to_string();
        let flags =
            [("--rollback", self.rollback), ("--dry-run", self.dry_run), ("--replace-config", self.replace_config)];
        let words = ["sh", "-c", include_str!("receive.sh"), "forewarn", &wait];
        let command = shlex::try_join(words.into_iter().chain(flags.iter().filter(|it| it.1).map(|it| it.0)))?;

        let mut ssh = Command::new("ssh");
        if let Some(file) = &self.ssh_config {
            ssh.arg("-F").arg(file);
        }
        // With no terminal the upload passes unchanged, and a cut connection hangs up on nothing.
        ssh.args(["-T", "-o", "ServerAliveInterval=20", "--", &self.destination.0, &command]);
        ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context("cannot run ssh; install an OpenSSH client")
    }
}

struct Heard {
    uploaded: bool,
    failure: Option<String>,
}

/// Writes are left unchecked: when one fails, what the board or `ssh` says next gives the cause.
fn converse(ssh: &mut Child, upload: Upload, user: &impl User) -> Result<Heard> {
    let output = BufReader::new(ssh.stdout.take().expect("it is piped"));
    let mut pending = ssh.stdin.take().map(|input| (input, upload));
    let mut failure = None;
    for line in output.split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        if let Some((input, _)) = pending.as_mut().filter(|_| line == "@password") {
            _ = writeln!(input, "{}", user.sudo_password()?);
        } else if let Some((input, upload)) = pending.take_if(|_| line == "@upload") {
            _ = upload.write(input);
        } else if let Some(reason) = line.strip_prefix("@fail ") {
            failure = Some(reason.into());
        } else if !line.is_empty() {
            user.tell(&line);
        }
    }
    Ok(Heard { uploaded: pending.is_none(), failure })
}
