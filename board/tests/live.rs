//! Pipes that are declared live, and their producers. No test needs anything to happen in time.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use forewarn_board::{Fit, Next, Options, Size, Source, Target, monotonic_now};
use tempfile::TempDir;

const TARGET: Target = Target { size: Size { width: 2, height: 2 }, fit: Fit::Crop };
const LONG: Duration = Duration::from_secs(60);
const MOMENT: Duration = Duration::from_millis(10);
/// So slow that no reader is ever a whole period behind, however loaded the machine.
const HEADER: &str = "YUV4MPEG2 W4 H4 F1:1000 Cmono\n";

struct Fifo {
    path: PathBuf,
    _folder: TempDir,
}

impl Fifo {
    fn missing() -> Self {
        let folder = TempDir::new().unwrap();
        Self { path: folder.path().join("camera"), _folder: folder }
    }

    fn new() -> Self {
        let fifo = Self::missing();
        fifo.make();
        fifo
    }

    fn make(&self) {
        rustix::fs::mkfifoat(rustix::fs::CWD, &self.path, rustix::fs::Mode::RWXU).unwrap();
    }

    fn source(&self, options: Options) -> Source {
        Source::open_or_wait(&self.path, &Options { live: true, ..options }, TARGET).unwrap()
    }

    /// It needs no reader to be there.
    fn producer(&self, first: &str) -> Producer {
        let mut producer = Producer(File::options().read(true).write(true).open(&self.path).unwrap());
        producer.send(first);
        producer
    }
}

struct Producer(File);

impl Producer {
    fn send(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).unwrap();
    }
}

fn raw(fps: &str) -> Options {
    Options { size: "4x1".parse().ok(), format: "grey".parse().ok(), fps: fps.parse().ok(), ..Options::default() }
}

fn frame(letter: char) -> String {
    format!("FRAME\n{}", String::from(letter).repeat(16))
}

fn news(source: &mut Source, timeout: Duration) -> String {
    match source.next(timeout).unwrap() {
        Next::Frame(capture) => String::from_utf8_lossy(capture.frame.bytes()).into(),
        Next::TimedOut => "timed out".into(),
        Next::Spoilt(_) => "spoilt".into(),
        Next::Lost(error) => format!("lost: {}", error.problem),
        Next::Picture(_) | Next::Ended => "ended".into(),
    }
}

/// The frames that the pipe holds.
fn frames(source: &mut Source) -> Vec<String> {
    let all = std::iter::repeat_with(|| news(source, MOMENT)).take_while(|news| news != "timed out");
    all.filter(|news| news != "spoilt").collect()
}

#[test]
fn a_producer_that_restarts_anywhere_is_picked_up_from_its_next_header() {
    let (old, new) = (format!("{HEADER}{}{}", frame('a'), frame('b')), format!("{HEADER}{}{}", frame('c'), frame('d')));
    for (cut, closes) in (0..=old.len()).flat_map(|cut| [(cut, false), (cut, true)]) {
        let fifo = Fifo::new();
        let mut source = fifo.source(Options::default());
        let mut producer = fifo.producer(&old[..cut]);
        let mut seen = Vec::new();
        if closes {
            drop(producer);
            seen = frames(&mut source);
            producer = fifo.producer("");
        }
        producer.send(&new);
        seen.extend(frames(&mut source));
        seen.retain(|news| !news.starts_with("lost"));
        let whole = cut.saturating_sub(HEADER.len()) / frame('a').len();
        let expected: Vec<_> = ["a", "b"][..whole].iter().chain(&["c", "d"]).map(|it| it.repeat(16)).collect();
        assert_eq!(seen, expected, "cut at {cut}, closes: {closes}");
    }
}

#[test]
fn a_new_producer_may_send_another_size() {
    let fifo = Fifo::new();
    let mut source = fifo.source(Options::default());
    let _producer = fifo.producer(&format!("{HEADER}FRAME\naaYUV4MPEG2 W3 H1 F1:1000 Cmono\nFRAME\nbbb"));
    assert_eq!(frames(&mut source), ["bbb"]);
}

#[test]
fn a_live_stream_goes_on_after_damage() {
    let fifo = Fifo::new();
    let mut source = fifo.source(Options::default());
    let _producer = fifo.producer(&format!("{HEADER}{}junk\nmore{}", frame('a'), frame('b')));
    assert_eq!([0; 3].map(|_| news(&mut source, LONG)), ["a".repeat(16), "spoilt".into(), "b".repeat(16)]);
}

#[test]
fn a_fifo_outlasts_its_writers_and_half_a_raw_frame_goes_with_one() {
    let fifo = Fifo::new();
    let mut source = fifo.source(raw("100"));
    fifo.producer("aa");
    assert_eq!(news(&mut source, LONG), "spoilt");
    assert!(news(&mut source, LONG).starts_with("lost: the program that wrote to it has gone"));
    let _producer = fifo.producer("bbbb");
    assert_eq!(news(&mut source, LONG), "bbbb");
}

#[test]
fn a_fifo_is_awaited_and_followed_when_it_is_made_anew() {
    let fifo = Fifo::missing();
    assert!(Source::open(&fifo.path, &Options { live: true, ..raw("1") }, TARGET).is_err());
    assert!(Source::open_or_wait(&fifo.path, &raw("1"), TARGET).is_err(), "a replay is not awaited");
    let mut source = fifo.source(raw("0.001"));
    assert!(news(&mut source, LONG).starts_with("lost: No such file"));
    for bytes in ["aaaa", "bbbb"] {
        fifo.make();
        let _producer = fifo.producer(bytes);
        assert_eq!(news(&mut source, LONG), bytes);
        fs::remove_file(&fifo.path).unwrap();
    }
}

#[test]
fn a_file_in_a_fifos_place_gives_a_service_no_frame() {
    let fifo = Fifo::missing();
    fs::write(&fifo.path, "aaaa").unwrap();
    let mut source = fifo.source(raw("0.001"));
    assert!(news(&mut source, LONG).starts_with("lost: it is not a FIFO"));
    assert!(Source::absence(&fifo.path, &Options { live: true, ..raw("1") }).is_some());
    fs::remove_file(&fifo.path).unwrap();
    fifo.make();
    let _producer = fifo.producer("bbbb");
    assert_eq!(news(&mut source, LONG), "bbbb");
}

#[test]
fn a_missing_replay_in_shared_memory_is_not_taken_for_a_camera() {
    assert!(Source::open_or_wait("/dev/shm/no-such-folder/clip.y4m".as_ref(), &Options::default(), TARGET).is_err());
}

#[test]
fn raw_frames_are_found_again_when_the_producer_changes_behind_an_open_pipe() {
    for (pieces, expected) in [
        (["aa", "aa", "bbbb", "cccc", "dddd"], "aaaa bbbb cccc dddd"),
        (["aa", "bbbb", "cccc", "dddd", "eeee"], "cccc dddd eeee"),
    ] {
        let fifo = Fifo::new();
        let (mut source, mut producer) = (fifo.source(raw("1000")), fifo.producer(""));
        let mut seen = Vec::new();
        for piece in pieces {
            producer.send(piece);
            seen.extend(frames(&mut source));
            thread::sleep(MOMENT);
        }
        assert_eq!(seen.join(" "), expected);
    }
}

#[test]
fn after_a_period_away_the_newest_frame_wins() {
    let fifo = Fifo::new();
    let (mut source, mut producer) = (fifo.source(raw("1")), fifo.producer("aaaa"));
    assert_eq!(news(&mut source, LONG), "aaaa");
    producer.send("bbbbccccdddd");
    thread::sleep(Duration::from_secs(1));
    let Ok(Next::Frame(capture)) = source.next(LONG) else { panic!("no frame") };
    assert_eq!((capture.frame.bytes(), capture.dropped, capture.time), (&b"dddd"[..], 2, Duration::from_secs(3)));
}

#[test]
fn so_it_does_after_a_period_behind_though_no_frame_took_that_long() {
    let fifo = Fifo::new();
    let (mut source, mut producer) = (fifo.source(raw("1")), fifo.producer("aaaa"));
    assert_eq!(news(&mut source, LONG), "aaaa");
    producer.send("bbbbccccddddeeee");
    let slowly = |_| {
        thread::sleep(Duration::from_millis(600));
        news(&mut source, LONG)
    };
    assert!((0..2).map(slowly).any(|frame| frame == "eeee"));
}

#[test]
fn a_frame_is_as_old_as_its_first_bytes() {
    let mut jpeg = Vec::new();
    image::RgbImage::new(8, 8).write_with_encoder(image::codecs::jpeg::JpegEncoder::new(&mut jpeg)).unwrap();
    let mjpeg = Options { format: "mjpeg".parse().ok(), size: None, ..raw("0.001") };
    let y4m = format!("{HEADER}{}", frame('a')).into_bytes();
    for (options, bytes) in [(mjpeg, jpeg), (Options::default(), y4m), (raw("0.001"), vec![0; 4])] {
        let fifo = Fifo::new();
        let (mut source, Producer(mut pipe)) = (fifo.source(options), fifo.producer(""));
        assert_eq!(news(&mut source, MOMENT), "timed out");
        let (before, (most, rest)) = (monotonic_now(), bytes.split_at(bytes.len() - 3));
        pipe.write_all(most).unwrap();
        assert_eq!(news(&mut source, MOMENT), "timed out");
        let between = monotonic_now();
        pipe.write_all(rest).unwrap();
        let Ok(Next::Frame(capture)) = source.next(LONG) else { panic!("no frame") };
        assert!((before..between).contains(&capture.captured));
    }
}

#[test]
fn frames_that_waited_before_the_start_are_as_old_as_they_can_be() {
    let fifo = Fifo::new();
    let mut producer = fifo.producer(&format!("{HEADER}{}{}", frame('a'), frame('b')));
    let written = monotonic_now();
    thread::sleep(5 * MOMENT);
    let mut source = fifo.source(Options::default());
    let captured = |source: &mut Source| match source.next(LONG) {
        Ok(Next::Frame(capture)) => capture.captured,
        _ => panic!("no frame"),
    };
    assert!(captured(&mut source) <= written && captured(&mut source) <= written);
    assert_eq!(news(&mut source, MOMENT), "timed out");
    let written = monotonic_now();
    producer.send(&frame('c'));
    assert!(captured(&mut source) >= written);
}
