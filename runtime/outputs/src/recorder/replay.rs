//! A flight recording as a source.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use forewarn_board::{Capture, Error, Next, Picture, Problem, monotonic_now};
use forewarn_pipeline::{Feed, Recorded};
use serde::Deserialize;

use super::{FORMAT, Header, MAX_HELD_BYTES};

/// Holds any picture that the recorder would.
const MAX_LINE_BYTES: u64 = 2 * MAX_HELD_BYTES as u64;
/// Picture files have no time. Set so far apart, none bears on the verdict of the next.
const PICTURE_GAP: Duration = Duration::from_secs(60);

pub struct Replay {
    path: PathBuf,
    file: BufReader<File>,
    line: Vec<u8>,
    line_number: u32,
    /// The hash of the bundle that replays it, until a frame that another judged has been warned of.
    bundle: Option<String>,
    /// The last frame, and whether the board found it frozen.
    last: Option<(Picture, bool)>,
}

/// Later releases may add events and fields.
#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum Line {
    Verdict {
        stream_time_us: Option<u64>,
        reasons: Vec<String>,
        bundle: String,
        picture: String,
    },
    #[serde(other)]
    Other,
}

fn error(path: &Path, cause: io::Error) -> Error {
    Error { path: path.into(), problem: Problem::Io(cause) }
}

impl Replay {
    pub fn is_named_as_one(path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("jsonl")) && path.is_file()
    }

    pub fn open(path: &Path, bundle: &str) -> Result<Self, Error> {
        let file = BufReader::new(File::open(path).map_err(|cause| error(path, cause))?);
        let bundle = Some(bundle.into());
        let mut replay = Self { path: path.into(), file, line: Vec::new(), line_number: 0, bundle, last: None };
        replay.read_header().map_err(|cause| error(path, cause))?;
        Ok(replay)
    }

    fn read_header(&mut self) -> io::Result<()> {
        self.read_line()?;
        match serde_json::from_slice(self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line)) {
            Ok(Header { format: ..=FORMAT, .. }) => Ok(()),
            Ok(Header { version, .. }) => Err(io::Error::other(format!("a newer format; use forewarn {version}"))),
            Err(_) => Err(io::Error::other("not a flight recording; only the recorder's files hold the pictures")),
        }
    }

    fn read_line(&mut self) -> io::Result<bool> {
        self.line.clear();
        self.line_number = self.line_number.saturating_add(1);
        match self.file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line)? as u64 {
            MAX_LINE_BYTES => Err(self.damaged("too long")),
            length => Ok(length > 0),
        }
    }

    /// Its time, or `None` at the end.
    fn read_frame(&mut self) -> io::Result<Option<Duration>> {
        while self.read_line()? {
            match serde_json::from_slice(&self.line) {
                Ok(Line::Verdict { stream_time_us, reasons, bundle, picture }) => {
                    let png = BASE64_STANDARD.decode(picture).map_err(|cause| self.damaged(cause))?;
                    let picture = Picture::from_encoded(&png).map_err(|_| self.damaged("its picture is spoilt"))?;
                    self.last = Some((picture, reasons.iter().any(|reason| reason == "frozen")));
                    if self.bundle.take_if(|ours| *ours != bundle).is_some() {
                        log::warn!("{} was recorded with another bundle, {bundle}", self.path.display());
                    }
                    return Ok(Some(stream_time_us.map_or(PICTURE_GAP * self.line_number, Duration::from_micros)));
                }
                Ok(Line::Other) => {}
                Err(_) if self.line.trim_ascii().is_empty() => {}
                // A power cut leaves the last write short, or with zeros for some of its blocks.
                Err(_) if !self.line.ends_with(b"\n") || self.line.contains(&0) => {
                    log::warn!("{}: it breaks off in line {}", self.path.display(), self.line_number);
                    break;
                }
                Err(_) => return Err(self.damaged("not an event as the recorder writes them")),
            }
        }
        Ok(None)
    }

    fn damaged(&self, cause: impl std::fmt::Display) -> io::Error {
        io::Error::other(format!(
            "line {} is damaged ({cause}); copy the file again, or remove the line",
            self.line_number
        ))
    }
}

impl Feed for Replay {
    fn next(&mut self, _: Duration) -> Result<Next<'_>, Error> {
        let time = self.read_frame().map_err(|cause| error(&self.path, cause))?;
        Ok(time.zip(self.recorded()).map_or(Next::Ended, |(time, Recorded { frame, .. })| {
            Next::Frame(Capture { frame, captured: monotonic_now(), time, dropped: 0 })
        }))
    }

    fn path(&self) -> Option<String> {
        Some(self.path.display().to_string())
    }

    fn recorded(&self) -> Option<Recorded<'_>> {
        self.last.as_ref().map(|(picture, frozen)| Recorded { frame: picture.frame(), frozen: *frozen })
    }
}
