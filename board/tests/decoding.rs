//! Motion JPEG as cameras write it, and fuzzing of every kind of stream. `PROPTEST_CASES` makes a long run of that.

use std::fs;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::time::Duration;

use forewarn_board::{Fit, Next, Options, Picture, Resizer, Size, Source, Target};
use image::codecs::jpeg::JpegEncoder;
use image::{Rgb, RgbImage};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use tempfile::NamedTempFile;

const FRAME_HEADER: u8 = 0xc0;
const TABLES: u8 = 0xc4;
const SCAN: u8 = 0xda;

fn target(side: usize) -> Target {
    Target { size: Size { width: side, height: side }, fit: Fit::Crop }
}

fn mjpeg() -> Options {
    Options { format: "mjpeg".parse().ok(), ..Options::default() }
}

fn scene(width: u32, height: u32) -> RgbImage {
    RgbImage::from_fn(width, height, |x, y| Rgb([x + 40, y + 30 + x * y % 23, 200 - x].map(|level| level as u8)))
}

/// With the standard's Huffman tables.
fn jpeg(picture: &RgbImage) -> Vec<u8> {
    let mut file = Vec::new();
    picture.write_with_encoder(JpegEncoder::new_with_quality(&mut file, 90)).unwrap();
    file
}

/// The start marker, each segment, the scan's data, and the end marker.
fn parts(file: &[u8]) -> Vec<Vec<u8>> {
    let (mut parts, mut rest) = (vec![file[..2].to_vec()], &file[2..]);
    while parts.last().unwrap()[1] != SCAN {
        let segment;
        (segment, rest) = rest.split_at(2 + usize::from(u16::from_be_bytes([rest[2], rest[3]])));
        parts.push(segment.to_vec());
    }
    let (data, end) = rest.split_at(rest.len() - 2);
    [parts, vec![data.to_vec(), end.to_vec()]].concat()
}

/// The network's input for each frame, or why there is none.
fn play(contents: &[u8], options: Options, target: Target) -> Vec<Result<Vec<u8>, String>> {
    let (file, (pipe, mut writer)) = (NamedTempFile::new().unwrap(), io::pipe().unwrap());
    let path = if options.live { format!("/dev/fd/{}", pipe.as_raw_fd()).into() } else { file.path().to_owned() };
    if options.live { writer.write_all(contents) } else { fs::write(&file, contents) }.unwrap();
    drop(writer);
    let (mut seen, mut resizer) = (Vec::new(), Resizer::new(target.size, target.fit));
    let ending = Source::open(&path, &options, target).and_then(|mut source| {
        loop {
            let mut rgb = vec![0; 3 * target.size.pixels()];
            seen.push(match source.next(Duration::MAX)? {
                Next::Frame(capture) => Ok((resizer.resize(capture.frame, &mut rgb), rgb).1),
                Next::Spoilt(error) => Err(error.problem.to_string()),
                _ => return Ok(()),
            });
        }
    });
    seen.extend(ending.err().map(|error| Err(error.problem.to_string())));
    seen
}

#[test]
fn every_scale_of_decoding_shows_the_network_the_same_region() {
    let picture = scene(192, 144);
    let lossless = Picture::from_encoded(&[b"P6 192 144 255\n", picture.as_raw().as_slice()].concat()).unwrap();
    let region = "112x96+72+16".parse().unwrap();
    for side in [8, 16, 32, 64] {
        let mut expected = vec![0; 3 * side * side];
        let layout = lossless.frame().layout().with_region(region).unwrap();
        let frame = forewarn_board::Frame::new(layout, lossless.frame().bytes()).unwrap();
        Resizer::new(target(side).size, Fit::Crop).resize(frame, &mut expected);
        let rgb = play(&jpeg(&picture), Options { region: Some(region), ..mjpeg() }, target(side)).remove(0).unwrap();
        let error: usize = rgb.iter().zip(&expected).map(|(a, b)| usize::from(a.abs_diff(*b))).sum();
        assert!(error < 2 * rgb.len(), "{side}: {error} over {}", rgb.len());
    }
}

#[test]
fn missing_tables_and_padding_change_nothing() {
    let file = jpeg(&scene(48, 40));
    let clean = parts(&file);
    let without_tables: Vec<_> = clean.iter().filter(|part| part[..2] != [0xff, TABLES]).cloned().collect();
    assert!(without_tables.len() < clean.len());
    let mut frames = vec![without_tables.concat(), [&file[..], &[0; 999]].concat(), [&file[..], &[0xff; 9]].concat()];
    // Before every marker but the first.
    for at in (1..clean.len()).filter(|&at| at != clean.len() - 2) {
        for padding in [[0; 7], [0xff; 7]] {
            frames.push([&clean[..at], &[padding.to_vec()], &clean[at..]].concat().concat());
        }
    }
    for side in [4, 40] {
        let expected = play(&file, mjpeg(), target(side)).remove(0);
        assert!(expected.is_ok());
        assert_eq!(play(&frames.concat(), mjpeg(), target(side)), vec![expected; frames.len()]);
    }
}

/// Restart markers make each block stand alone, so a row of blocks can be put together from pictures of one.
#[test]
fn padding_before_a_restart_marker_changes_nothing_and_a_lost_block_is_noticed() {
    let mut block = parts(&jpeg(&scene(8, 8)));
    let (end, data) = (block.pop().unwrap(), block.pop().unwrap());
    block.iter_mut().find(|part| part[1] == FRAME_HEADER).unwrap()[8] = 5 * 8;
    block.insert(1, b"\xff\xdd\0\x04\0\x01".into());
    let row = |restarts: &[u8], padding: &[u8]| {
        let others = restarts.iter().flat_map(|number| [padding, &[0xff, 0xd0 + number], &data].concat());
        [block.concat(), data.clone(), others.collect(), padding.into(), end.clone()].concat()
    };
    for side in [1, 8] {
        let target = Target { fit: Fit::Stretch, ..target(side) };
        let expected = play(&row(&[0, 1, 2, 3], &[]), mjpeg(), target);
        assert!(expected[0].is_ok());
        for padding in [&[0; 1][..], &[0; 40], &[0xff; 3], &[0x5a; 2], &[0x5a; 40]] {
            assert_eq!(play(&row(&[0, 1, 2, 3], padding), mjpeg(), target), expected, "{padding:?}");
        }
        assert!(play(&row(&[0, 2, 3], &[]), mjpeg(), target)[0].is_err());
    }
}

#[test]
fn a_thumbnail_inside_a_frame_does_not_end_it() {
    let (file, thumbnail) = (jpeg(&scene(48, 40)), jpeg(&scene(8, 8)));
    let length = (thumbnail.len() as u16 + 2).to_be_bytes();
    let with_thumbnail = [&file[..2], &[0xff, 0xe5], &length, &thumbnail, &file[2..]].concat();
    assert_eq!(play(&with_thumbnail, mjpeg(), target(8)), play(&file, mjpeg(), target(8)));
}

#[test]
fn a_frame_that_lost_its_end_or_its_middle_is_spoilt_and_not_painted_over() {
    let file = jpeg(&scene(96, 96));
    let (middle, end) = (file.len() / 2, file.len() - 2);
    for side in [4, 16, 96] {
        let good = play(&file, mjpeg(), target(side)).remove(0);
        for bad in [
            file[..middle].to_vec(),
            [&file[..middle], &file[end..]].concat(),
            [&file[..middle], &file[middle + 600..]].concat(),
        ] {
            let seen = play(&[&file[..], &bad, &file].concat(), mjpeg(), target(side));
            assert!(seen.len() == 3 && seen[1].is_err() && seen[0] == good && seen[2] == good, "{side} {}", bad.len());
        }
        let seen = play(&[&file[..], &file[..middle]].concat(), mjpeg(), target(side));
        assert!(seen[0] == good && seen[1].as_ref().unwrap_err().contains("ends in the middle of frame 1"));
    }
    assert!(play(b"no picture", mjpeg(), target(4))[0].as_ref().unwrap_err().contains("no JPEG"));
}

/// Replaces up to so many bytes at a place.
type Edit = (Index, usize, Vec<u8>);

fn edits(words: &'static [&'static [u8]]) -> impl Strategy<Value = Vec<Edit>> {
    let bytes = prop_oneof![any::<u8>().prop_map(|byte| vec![byte]), select(words).prop_map(Vec::from)];
    prop::collection::vec((any::<Index>(), prop_oneof![4 => Just(1), 1 => 0..40usize], bytes), 1..5)
}

fn edited(mut bytes: Vec<u8>, edits: Vec<Edit>) -> Vec<u8> {
    for (place, length, new) in edits {
        let at = place.index(bytes.len() + 1);
        bytes.splice(at..bytes.len().min(at + length), new);
    }
    bytes
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_jpeg_never_costs_the_frame_before_it(
        edits in edits(&[b"", b"\0", b"\x01", b"\x11", b"\x21", b"\x22", b"\x41", b"\xff", b"\xff\xd0", b"\xff\xd8",
            b"\xff\xd9", b"\xff\xdd\0\x04\0\x01", b"\xff\xc2", b"\xc2", b"\xc3", b"\xff\xdc\0\x04\0\x09"]),
        side in select(&[1, 3, 6, 17][..]), keeps_tables: bool,
    ) {
        let file = jpeg(&scene(23, 18));
        let victim = parts(&file).into_iter().filter(|part| keeps_tables || part[..2] != [0xff, TABLES]).flatten();
        let seen = play(&[file.clone(), edited(victim.collect(), edits)].concat(), mjpeg(), target(side));
        prop_assert_eq!(&seen[0], &play(&file, mjpeg(), target(side))[0]);
    }

    #[test]
    fn damaged_yuv4mpeg2_gives_frames_and_then_at_most_one_line(
        edits in edits(&[b"", b"\n", b" ", b"0", b"9999", b"4294967295", b"FRAME\n", b"YUV4MPEG2 ", b" C444 ", b" C411 ",
            b" C444alpha ", b" Cmono ", b" XMATRIX=GBR ", b"%", b"18446744073709551615", b"\xc3\xa9"]),
        live: bool,
    ) {
        let header = b"YUV4MPEG2 W3 H2 F30:1 C422 XROI=2x1+1+1 XCOLORRANGE=FULL\n";
        let bytes = edited([&header[..], &b"FRAME XTIME=12\nabcdefghijklmn".repeat(3)].concat(), edits);
        let seen = play(&bytes, Options { live, ..Options::default() }, target(2));
        let (last, frames) = seen.split_last().unwrap();
        prop_assert!(live || frames.iter().all(Result::is_ok));
        prop_assert!(!last.as_ref().is_err_and(|error| error.contains('\n')));
    }
}
