//! YUV4MPEG2 and raw video, from files and pipes.

use std::fs::{self, File};
use std::io::Write;
use std::time::Duration;

use forewarn_board::{
    Colour, Error, Fit, Format, Frame, Kind, Layout, Matrix, Next, Options, Problem, Range, Recording, Resizer, Size,
    Source, Target,
};
use tempfile::{NamedTempFile, tempdir};

const HEADER: &[u8] = b"YUV4MPEG2 W3 H2 F30000:1001 Ip A1:1 Cmono\n";

const TARGET: Target = Target { size: Size { width: 32, height: 32 }, fit: Fit::Crop };

fn options() -> Options {
    Options::default()
}

fn open(contents: &[u8], options: &Options) -> Result<Source, Error> {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, contents).unwrap();
    Source::open(file.path(), options, TARGET)
}

/// The frames of a file with their times, and what ended it if not its end.
fn play(contents: &[u8], options: &Options) -> (Vec<(Vec<u8>, Duration)>, Option<Problem>) {
    let mut frames = Vec::new();
    let ending = open(contents, options).and_then(|mut source| {
        while let Next::Frame(capture) = source.next(Duration::ZERO)? {
            frames.push((capture.frame.bytes().to_vec(), capture.time));
        }
        Ok(())
    });
    (frames, ending.err().map(|error| error.problem))
}

#[test]
fn frames_come_in_order_on_the_streams_own_time() {
    let (frames, problem) = play(&[HEADER, b"FRAME\nabcdefFRAME Ip\n\n\n\n\n\n\nFRAME\nFRAME\n"].concat(), &options());
    let expected = [(b"abcdef", 0), (b"\n\n\n\n\n\n", 33_366_666), (b"FRAME\n", 66_733_333)];
    assert_eq!(frames, expected.map(|(bytes, nanos)| (bytes.to_vec(), Duration::from_nanos(nanos))));
    assert!(problem.is_none());
}

#[test]
fn every_eight_bit_layout_is_known() {
    for (tags, bytes, range) in [
        ("", 15 + 2 * 6, Range::Limited),
        ("C420jpeg XYSCSS=420JPEG XCOLORRANGE=FULL", 15 + 2 * 6, Range::Full),
        ("C420mpeg2 F0:0", 15 + 2 * 6, Range::Limited),
        ("C420paldv\r", 15 + 2 * 6, Range::Limited),
        ("C411", 15 + 2 * 6, Range::Limited),
        ("C422", 15 + 2 * 9, Range::Limited),
        ("C444", 45, Range::Limited),
        ("C444alpha", 60, Range::Limited),
        ("Cmono", 15, Range::Full),
        ("XCOLORRANGE=LIMITED Cmono", 15, Range::Limited),
    ] {
        let source = open(format!("YUV4MPEG2 W5 H3 {tags}\n").as_bytes(), &options()).unwrap();
        let layout = source.layout().unwrap();
        assert_eq!((layout.bytes(), layout.colour().range), (bytes, range), "{tags}");
        assert_eq!((source.kind(), source.period()), (Kind::Stream, Some(Duration::from_millis(40))));
    }
}

#[test]
fn a_stream_cut_anywhere_keeps_its_whole_frames() {
    let body = b"FRAME\nabcdef".repeat(3);
    for length in 1..=body.len() {
        let (frames, problem) = play(&[HEADER, &body[..length]].concat(), &options());
        assert_eq!(frames.len(), length / 12);
        match problem {
            None => assert_eq!(length % 12, 0),
            Some(problem) => assert!(matches!(problem, Problem::Cut(n) if n == length as u64 / 12 && length % 12 > 0)),
        }
    }
}

#[test]
fn bad_streams_are_told_apart() {
    for (contents, message) in [
        (&b""[..], "empty"),
        (HEADER, "empty"),
        (&[0; 10_000], "neither a picture nor"),
        (b"YUV4MPEG2 W4 H4 C420p10\n", "`C420p10`"),
        (b"YUV4MPEG2 W-4 H4\n", "`W-4`"),
        (b"YUV4MPEG2 H4\n", "0x4"),
        (b"YUV4MPEG2 W4000000000 H4000000000\n", "pixels a side"),
        (&[HEADER, b"FRAME\nabcdefgFRAME\nabcdefg"].concat(), "frame 1 does not start with FRAME"),
        (&[HEADER, &[7; 10_000]].concat(), "frame 0 does not start with FRAME"),
    ] {
        let problem = play(contents, &options()).1.unwrap().to_string();
        assert!(problem.contains(message), "{problem}");
    }
}

#[test]
fn raw_frames_take_their_size_and_rate_from_the_caller() {
    let options =
        Options { size: "2x1".parse().ok(), format: "yuyv".parse().ok(), fps: "10".parse().ok(), ..options() };
    let (frames, problem) = play(b"abcdefghij", &options);
    assert_eq!(frames, [(b"abcd".to_vec(), Duration::ZERO), (b"efgh".to_vec(), Duration::from_millis(100))]);
    assert!(matches!(problem, Some(Problem::Cut(2))));
}

#[test]
fn a_pipe_that_stalls_after_every_byte_loses_nothing() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("pipe");
    rustix::fs::mkfifoat(rustix::fs::CWD, &path, rustix::fs::Mode::RWXU).unwrap();
    let mut source = Source::open(&path, &options(), TARGET).unwrap();
    assert!(matches!(source.next(Duration::from_millis(1)), Ok(Next::TimedOut)), "no writer yet is not the end");

    let mut writer = File::options().write(true).open(&path).unwrap();
    let mut frames = Vec::new();
    for byte in [HEADER, b"FRAME\nabcdefFRAME\nghijkl"].concat() {
        writer.write_all(&[byte]).unwrap();
        match source.next(Duration::ZERO).unwrap() {
            Next::Frame(capture) => frames.push(capture.frame.bytes().to_vec()),
            next => assert!(matches!(next, Next::TimedOut)),
        }
    }
    drop(writer);
    assert_eq!(frames, [b"abcdef", b"ghijkl"]);
    assert!(matches!(source.next(Duration::MAX), Ok(Next::Ended)));
}

/// Users have such files, so they must mean the same in every release.
#[test]
fn a_recordings_fields_are_read() {
    let red = |header: &str, planes: [u8; 3]| {
        let header = format!("YUV4MPEG2 W2 H1 F30:1 C444 {header} XROI=1x1+1+0\nFRAME XTIME=1500\n");
        let mut source = open(&[header.as_bytes(), &planes.map(|it| [0, it]).concat()].concat(), &options()).unwrap();
        let Ok(Next::Frame(capture)) = source.next(Duration::ZERO) else { panic!("no frame") };
        let mut rgb = [0; 3];
        Resizer::new(Size { width: 1, height: 1 }, Fit::Stretch).resize(capture.frame, &mut rgb);
        assert!(rgb[0] > 253 && rgb[1] < 2 && rgb[2] < 2 && capture.time.as_micros() == 1500, "{header}: {rgb:?}");
    };
    red("XMATRIX=BT709", [63, 102, 240]);
    red("XMATRIX=BT2020", [74, 97, 240]);
    red("XCOLORRANGE=FULL XMATRIX=GBR", [0, 0, 255]);
}

#[test]
fn a_recordings_header_is_short_enough_for_ffmpeg() {
    let layout = Layout::new(Format::Nv12, "3840x2160".parse().unwrap()).unwrap();
    let colour = Colour { matrix: Matrix::Bt2020, range: Range::Full };
    let layout = layout.with_colour(colour).with_region("1920x1080+1000+1000".parse().unwrap()).unwrap();
    let (mut file, bytes) = (Vec::new(), vec![0; layout.bytes()]);
    let mut recording = Recording::new(&mut file, layout, "30000/1001".parse().unwrap());
    recording.push(Frame::new(layout, &bytes).unwrap(), Duration::ZERO).unwrap();
    assert!(file[..96].contains(&b'\n'));
}

#[test]
fn what_is_missing_or_no_camera_is_named_in_one_line() {
    let message = |path: &str| Source::open(path.as_ref(), &options(), TARGET).err().unwrap().to_string();
    assert!(message("/dev/null").starts_with("/dev/null: not a video capture device"));
    assert!(message("/nowhere/a\n\x1b[2J").starts_with(r"/nowhere/a\n\u{1b}[2J: No such file"));
}
