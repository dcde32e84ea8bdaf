//! The configuration file. Its keys are public: see `docs/configuration.md`.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow};
use forewarn_board::{Encoding, Matrix, Options, Range, Rate, Region, Size};
use forewarn_pipeline::{Overrides, Timing, read_text};
use serde::Deserialize;
use serde::de::{self, Deserializer, Unexpected};
use toml::Spanned;

use crate::roster::{Entry, Given};
use crate::schedule::Schedule;

const MAX_CAMERAS: usize = 64;
const MAX_NAME_BYTES: usize = 64;
pub const HOUR_MS: i64 = 3_600_000;
pub const MAX_SETTLE_MS: i64 = 10_000;

/// Its paths have been made relative to the file's folder, and nothing that they name has been opened.
pub struct Config {
    pub bundle: Given<PathBuf>,
    pub cameras: Vec<Entry>,
    pub schedule: Schedule,
    pub check_memory: bool,
    pub outputs: forewarn_outputs::Config,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TopLevel {
    bundle: Option<Spanned<PathBuf>>,
    threads: Option<Within<1, 256>>,
    cpus: Option<Spanned<Vec<Within<0, { Schedule::LAST_CPU }>>>>,
    nice: Option<Spanned<Within<-20, 19>>>,
    check_memory: Option<bool>,
    #[serde(default)]
    camera: Vec<CameraTable>,
    #[serde(default)]
    outputs: forewarn_outputs::Config,
}

/// The source's options are listed, since `flatten` would lose their lines.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table under [[camera]]")]
struct CameraTable {
    name: Spanned<String>,
    source: Spanned<PathBuf>,
    bundle: Option<Spanned<PathBuf>>,
    size: Option<Size>,
    format: Option<Encoding>,
    fps: Option<Rate>,
    region: Option<Region>,
    matrix: Option<Matrix>,
    range: Option<Range>,
    #[serde(default)]
    live: bool,
    deadline_ms: Option<Within<1, HOUR_MS>>,
    stall_ms: Option<Within<1, HOUR_MS>>,
    settle_ms: Option<Within<0, MAX_SETTLE_MS>>,
    thresholds: Option<Spanned<Overrides>>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(path, &read_text(path)?)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let file = File { path, text };
        let TopLevel { bundle, threads, cpus, nice, check_memory, camera, mut outputs } =
            toml::from_str(text).map_err(|error| file.explain(&error))?;
        let Some(bundle) = bundle else {
            return Err(file.refuse(0, "`bundle` is missing; name the bundle's folder above the first table"));
        };
        let mut cameras: Vec<Entry> = Vec::new();
        for table in camera {
            let (at, entry) = (table.name.span().start, file.entry(table)?);
            entry.check_against(&cameras).map_err(|problem| file.refuse(at, problem))?;
            if cameras.len() == MAX_CAMERAS {
                return Err(file.refuse(at, format_args!("the limit is {MAX_CAMERAS} cameras")));
            }
            cameras.push(entry);
        }
        let schedule = Schedule {
            threads: threads.map(|threads| threads.0 as usize),
            cpus: cpus.map(|cpus| file.given(cpus, |cpus| cpus.iter().map(|cpu| cpu.0 as usize).collect())),
            nice: nice.map(|nice| file.given(nice, |nice| nice.0 as i32)),
        };
        outputs.relative_to(file.folder());
        Ok(Self {
            bundle: file.path_at(bundle)?,
            cameras,
            schedule,
            check_memory: check_memory.unwrap_or(true),
            outputs,
        })
    }
}

struct File<'a> {
    path: &'a Path,
    text: &'a str,
}

impl File<'_> {
    fn entry(&self, table: CameraTable) -> Result<Entry> {
        let CameraTable { name, source, size, format, fps, region, matrix, range, live, .. } = table;
        let is_plain = !name.get_ref().contains(|c: char| c.is_control() || c == '/');
        if !is_plain || name.get_ref().trim().is_empty() || name.get_ref().len() > MAX_NAME_BYTES {
            let rule = format!("`name` must have 1 to {MAX_NAME_BYTES} bytes, and no `/` or control character");
            return Err(self.refuse(name.span().start, rule));
        }
        let usual = Timing::default();
        Ok(Entry {
            name: name.into_inner(),
            source: if source.get_ref() == "-" { self.given(source, |it| it) } else { self.path_at(source)? },
            options: Options { size, format, fps, region, matrix, range, live },
            is_awaited: true,
            bundle: table.bundle.map(|bundle| self.path_at(bundle)).transpose()?,
            timing: Timing {
                deadline: table.deadline_ms.map_or(usual.deadline, Within::millis),
                stall: table.stall_ms.map(Within::millis),
                settle: table.settle_ms.map_or(usual.settle, Within::millis),
            },
            thresholds: table.thresholds.map(|thresholds| self.given(thresholds, |it| it)),
        })
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    fn path_at(&self, path: Spanned<PathBuf>) -> Result<Given<PathBuf>> {
        if path.get_ref().as_os_str().is_empty() {
            return Err(self.refuse(path.span().start, "the path is empty; write `.` for this file's folder"));
        }
        Ok(self.given(path, |path| self.folder().join(path)))
    }

    fn given<T, U>(&self, value: Spanned<T>, convert: impl FnOnce(T) -> U) -> Given<U> {
        Given { place: Some(self.place(value.span().start)), value: convert(value.into_inner()) }
    }

    fn place(&self, offset: usize) -> String {
        let line = 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        format!("{}: line {line}", self.path.display())
    }

    fn refuse(&self, offset: usize, problem: impl Display) -> anyhow::Error {
        anyhow!("{}: {problem}", self.place(offset))
    }

    /// Adds what the parser's message lacks, such as the key of a faulty value.
    fn explain(&self, error: &toml::de::Error) -> anyhow::Error {
        let offset = self.text.floor_char_boundary(error.span().map_or(0, |span| span.start));
        let line_so_far = self.text[..offset].rsplit('\n').next().unwrap_or_default();
        let key = line_so_far.split_once('=').map(|(key, _)| format!("`{}`: ", key.trim())).unwrap_or_default();
        let problem = match error.message().trim() {
            "invalid type: map, expected a sequence" if key.is_empty() => "write [[camera]], with double brackets",
            problem => problem,
        };
        // Text pasted from a page or a word processor has these.
        let mut line = self.text[offset - line_so_far.len()..].chars().take_while(|&c| c != '\n');
        let lookalike = line.find(|&c| !c.is_ascii() && c.is_whitespace() || "“”‘’\u{200b}".contains(c));
        let hint = lookalike.map(|c| format!("; replace {} by a plain space or quote", c.escape_unicode()));
        self.refuse(offset, format_args!("{key}{problem}{}", hint.unwrap_or_default()))
    }
}

struct Within<const LOW: i64, const HIGH: i64>(i64);

impl<const LOW: i64, const HIGH: i64> Within<LOW, HIGH> {
    fn millis(self) -> Duration {
        Duration::from_millis(self.0 as u64)
    }
}

impl<'de, const LOW: i64, const HIGH: i64> Deserialize<'de> for Within<LOW, HIGH> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_i64(Self(LOW))
    }
}

impl<const LOW: i64, const HIGH: i64> de::Visitor<'_> for Within<LOW, HIGH> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a whole number from {LOW} to {HIGH}")
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self, E> {
        let fits = (LOW..=HIGH).contains(&number);
        fits.then_some(Self(number)).ok_or_else(|| E::invalid_value(Unexpected::Signed(number), &self))
    }
}
