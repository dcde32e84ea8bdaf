//! Sound TOML files with a few things changed at random. Each must be refused with its place, or work.
//!
//! `FOREWARN_FUZZ=FIRST..END` names the cases, each of which is its own seed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use std::{fs, io};

use fastrand::Rng;
use forewarn_board::{Encoding, Format, Options, Size};
use forewarn_pipeline::{Bundle, Camera, Event, Pipeline, Reason, Settings, Sink, State};

use crate::config::Config;
use crate::roster::Roster;

const BUNDLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../pipeline/tests/format1");
const VALUES: &str = r#"0 1 -1 2 0.5 -0.0 255 1024 32768 4294967296 9223372036854775807 -9223372036854775808 1e-45 1e38
    1e39 -1e38 nan inf -inf true 1979-05-27 [] [0] [1,1,1] [0.0,nan,1e30] [[]] ["a"] ["a","a","\u0000"] {} {a=1} "" "-" "."
    "\u001b[2J" "é" "0x0" "1x1" "3x3" "32768x32768" "99999999999999999999x1" "1x1+0+0" "0x0+0+0" "2x2+3+3" "1/0" "0/1"
    "1x1+18446744073709551615+0" "100%x100%+99%+0%" "0.001%x1%+0%+0%" "nan%x1%+0+0" "1/4294967295" "4294967295/1"
    "mjpeg" "yuv411" "grey" "stretch" "probabilities" "mqtt://[" "mqtts://a:0" "[::]:0""#;
const MARKS: [char; 22] = [
    '"', '\'', '[', ']', '{', '}', '=', '.', ',', '#', '\\', '\n', '\r', ' ', '-', '+', 'e', 'x', '%', '\0', '\u{a0}',
    '“',
];

fn damaged(text: &str, random: &mut Rng) -> String {
    let values = Vec::from_iter(VALUES.split_whitespace());
    let mut lines = Vec::from_iter(text.lines().filter(|line| !line.is_empty()).map(String::from));
    for _ in 0..random.choice([1, 1, 2, 4]).unwrap() {
        let [at, other] = [(); 2].map(|()| random.usize(..lines.len()));
        let key = |line: &str| line.split('=').next().unwrap_or_default().to_owned();
        let (value, cut) = (random.choice(&values).unwrap(), lines[at].floor_char_boundary(random.usize(..40)));
        match random.u8(..12) {
            0 => lines[at].clear(),
            1 => lines.swap(at, other),
            2 => lines.insert(at, format!("{}= {value}", key(&lines[other]))),
            3 => lines[at].insert(cut, random.choice(MARKS).unwrap()),
            4 => lines[at].truncate(cut),
            5 if random.u8(..20) == 0 => lines[at] = format!("{}= {}", key(&lines[at]), "[{a=".repeat(5000)),
            5 => lines.truncate(at + 1),
            _ => lines[at] = format!("{}= {value}", key(&lines[at])),
        }
    }
    lines.join("\n")
}

/// `is_accepted` panics at whatever is wrong.
fn fuzz(sound: &str, is_accepted: impl Fn(&str) -> bool) {
    assert!(is_accepted(sound));
    let cases = std::env::var("FOREWARN_FUZZ").unwrap_or("0..1000".into());
    let (first, end) = cases.split_once("..").expect("FIRST..END");
    let mut counts = [0; 2];
    for case in first.parse().unwrap()..end.parse().unwrap() {
        let text = damaged(sound, &mut Rng::with_seed(case));
        let outcome = catch_unwind(AssertUnwindSafe(|| is_accepted(&text)));
        counts[usize::from(outcome.unwrap_or_else(|_| panic!("case {case}:\n{text}")))] += 1;
    }
    let [refused, accepted] = counts;
    println!("{accepted} were accepted and {refused} refused");
    assert!(accepted.min(refused) >= (accepted + refused) / 50, "the changes are too mild or too wild");
}

/// Holds verdicts on blank frames to what no file may change.
struct Auditor;

impl Sink for Auditor {
    fn send(&self, event: Event) -> io::Result<()> {
        match event {
            Event::Verdict(verdict) => {
                assert!(!verdict.reliable && verdict.reasons.contains(Reason::Blank));
                let shares = [verdict.confidence, verdict.risk, verdict.disagreement];
                assert!(shares.iter().flatten().all(|share| (0.0..=1.0).contains(share)), "{verdict:?}");
                assert!(verdict.valid_for.is_some_and(|time| time > Duration::ZERO));
            }
            Event::Health(health) => assert!(health.state != State::Crashed, "{}", health.detail),
            Event::Start(_) | Event::Early(_) => {}
        }
        Ok(())
    }
}

fn black_video() -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, [0; 1000]).unwrap();
    file
}

fn settings() -> Settings {
    let mut settings = Settings::new(1);
    settings.frames = Some(2);
    settings
}

#[test]
fn a_damaged_bundle_is_refused_or_judges() {
    let read = |name: &str| fs::read(Path::new(BUNDLE).join(name)).unwrap();
    let files = ["task.onnx", "sensornet.onnx", "modelnet.onnx"].map(|name| (name, &*read(name).leak()));
    let video = black_video();
    let size = Some(Size { width: 8, height: 8 });
    let options = Options { size, format: Some(Encoding::Raw(Format::Rgb)), ..Options::default() };
    fuzz(&String::from_utf8(read("bundle.toml")).unwrap(), |text| {
        let opened = Bundle::from_memory("fuzzed", text, &files, &[]);
        let Ok(bundle) = opened.inspect_err(|error| assert!(error.to_string().starts_with("fuzzed/"))) else {
            return false;
        };
        let camera = Camera::open("black".into(), video.path(), &options, &bundle).unwrap();
        let failures = forewarn_pipeline::run(&bundle, vec![camera], &settings(), &Auditor, &AtomicBool::new(false));
        assert_eq!(failures.unwrap().first, None);
        true
    });
}

/// No output is opened, and whatever the source is said to be, a black video takes its place.
#[test]
fn a_damaged_configuration_is_refused_with_its_line_or_runs() {
    let video = black_video();
    let start = |text: &str| {
        let Config { mut bundle, mut cameras, .. } = Config::parse(Path::new("fuzzed"), text)?;
        bundle.value = BUNDLE.into();
        for camera in &mut cameras {
            (camera.source.value, camera.bundle, camera.options.live) = (video.path().into(), None, false);
        }
        let roster = Roster { bundle: Some(bundle), cameras };
        let opened =
            roster.cameras.iter().zip(roster.judges(&[])?).map(|(camera, judge)| Ok((camera.open(&judge)?, judge)));
        opened.collect::<anyhow::Result<Vec<_>>>()
    };
    let sound =
        include_str!("../tests/commands/first.toml").replace("1280x720", "8x8").replace("640x480+320+120", "4x4+2+2");
    let more = "[outputs.http]\nlisten = 80\nhosts = ['a']\n[outputs.mqtt]\nbroker = 'mqtt://a'\ntopic = 'a'";
    fuzz(&format!("{sound}quota_mib = 1\nbefore_s = 1\n{more}"), |text| match start(text) {
        Ok(cameras) => {
            let (settings, stop) = (settings(), AtomicBool::new(false));
            if !cameras.is_empty() {
                Pipeline::new(cameras, &settings, &Auditor, &stop).unwrap().run(drop).unwrap();
            }
            true
        }
        Err(error) => {
            let message = format!("{error:#}");
            let line = message.strip_prefix("fuzzed: line ").and_then(|rest| rest.split(':').next()?.parse().ok());
            assert!(line.is_some_and(|line| (1..=text.split('\n').count()).contains(&line)), "{message}");
            false
        }
    });
}
