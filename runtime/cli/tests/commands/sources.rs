//! What a source shows, its options, and `forewarn record`.

use std::fs;
use std::io::Read;

use forewarn_board::PictureFile;
use serde_json::{Value, json};

use crate::support::*;

const RAW: &str = "--source clip.rgb --size 8x8 --format rgb --fps 10";

fn desk_with_clip(frames: usize) -> (Desk, Vec<Pic>) {
    let (desk, mut random) = (Desk::bundled(), fastrand::Rng::with_seed(5));
    let pictures: Vec<_> = (0..frames).map(|index| Pic::good(index % 3, &mut random)).collect();
    desk.write("clip.rgb", pictures.iter().flat_map(|picture| picture.rgb(2)).collect::<Vec<_>>());
    (desk, pictures)
}

fn judged(desk: &Desk, source: &str, keys: &[&str]) -> Value {
    let verdicts = only("verdict", &json_lines(&desk.ok(&format!("run --bundle bundle --json {source}"))));
    keys.iter().map(|key| column(&verdicts, key)).collect()
}

#[test]
fn a_recording_is_judged_as_its_source_was() {
    let (desk, _) = desk_with_clip(5);
    let keys = ["label", "confidence", "sensor_uncertainty", "model_uncertainty"];
    let source = format!("{RAW} --region 6x6+1+2");
    let expected = judged(&desk, &source, &keys);
    assert_ne!(expected, judged(&desk, RAW, &keys));
    for out in ["whole.y4m", "small.y4m --resized", "whole", "small --resized"] {
        desk.ok(&format!("record --bundle bundle {source} --out {out}"));
        assert_eq!(judged(&desk, &format!("--source {}", out.split(' ').next().unwrap()), &keys), expected, "{out}");
    }
}

#[test]
fn resized_frames_are_not_cropped_again() {
    let (desk, _) = desk_with_clip(5);
    desk.ok(&format!("{BUNDLE} {GUARDS} --crop 0.7"));
    let keys = ["confidence", "sensor_uncertainty"];
    for out in ["small.y4m", "small"] {
        desk.ok(&format!("record --bundle bundle {RAW} --resized --out {out}"));
        assert_eq!(judged(&desk, &format!("--source {out}"), &keys), judged(&desk, RAW, &keys), "{out}");
    }
}

#[test]
fn resized_pictures_are_what_the_network_gets() {
    let (desk, pictures) = desk_with_clip(5);
    desk.ok(&format!("record --bundle bundle {RAW} --resized --frames 2 --out seen"));
    assert_eq!(fs::read_dir(desk.path("seen")).unwrap().count(), 2);
    let second = PictureFile::new(desk.path("seen/000001.png")).decode().unwrap();
    assert_eq!(second.frame().bytes(), pictures[1].rgb(1));
}

#[test]
fn frames_that_are_picked_keep_their_times() {
    let (desk, _) = desk_with_clip(30);
    desk.ok(&format!("record --bundle bundle {RAW} --every 0.25 --seconds 1 --out some.y4m"));
    assert_eq!(judged(&desk, "--source some.y4m", &["stream_time_us"]), json!([[0, 300_000, 500_000, 800_000]]));
}

#[test]
fn a_piped_stream_keeps_its_rate_and_when_cut_its_whole_frames() {
    let desk = Desk::bundled();
    let mut record = desk.start("record --bundle bundle --source - --out cut.y4m");
    record.feed(b"YUV4MPEG2 W2 H1 F7:2 Cmono\nFRAME\nabFRAME\ncdFRAME\ne");
    record.end_input();
    assert_eq!(record.finish().0, Some(1));
    let expected = "YUV4MPEG2 W2 H1 F7:2 Cmono XCOLORRANGE=FULL\nFRAME XTIME=0\nabFRAME XTIME=285714\ncd";
    assert_eq!(String::from_utf8(desk.read("cut.y4m")).unwrap(), expected);
}

#[test]
fn a_player_that_has_stopped_reading_cannot_prevent_a_stop() {
    let desk = Desk::bundled();
    desk.write("large.rgb", Pic::CLEAR.rgb(200));
    let mut record = desk.start("record --bundle bundle --source large.rgb --size 800x800 --format rgb --out -");
    record.output.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    record.interrupt();
    assert_eq!(record.finish().0, Some(0));
}

#[test]
fn nothing_is_overwritten_and_no_empty_file_is_left() {
    let (desk, _) = desk_with_clip(1);
    desk.write("old.y4m", "precious");
    desk.pictures("old", [Pic::CLEAR]);
    desk.write("empty.rgb", "");
    let record = format!("record --bundle bundle {RAW} --out");
    desk.refuses(&format!("{record} old.y4m"), &["old.y4m", "exists already"]);
    desk.refuses(&format!("{record} old"), &["old", "holds pictures"]);
    desk.refuses(&format!("{record} new.mp4"), &["new.mp4", ".y4m"]);
    desk.refuses(&format!("{} new.y4m", record.replace("clip", "empty")), &["empty.rgb", "is empty"]);
    assert!(desk.read("old.y4m") == b"precious" && !desk.path("new.y4m").exists());
}

#[test]
fn options_that_do_not_fit_their_source_are_refused() {
    let (desk, _) = desk_with_clip(1);
    desk.refuses(&format!("run --bundle bundle {RAW} --region 8x8+1+0"), &["clip.rgb", "8x8+1+0", "frame of 8x8"]);
    for usage in ["--size 8x8", "--format rgb", "--region 8x8", "--fps 0"] {
        desk.exits(2, &format!("run --bundle bundle --source clip.rgb {usage}"));
    }
}

/// Whether each of these RGB frames of 64×64 pixels has the reason.
fn have(reason: &str, frames: &[Vec<u8>]) -> Vec<bool> {
    let desk = Desk::bundled();
    desk.write("clip.rgb", frames.concat());
    let reasons = judged(&desk, "--source clip.rgb --size 64x64 --format rgb --fps 30", &["reasons"]);
    reasons[0].as_array().unwrap().iter().map(|all| all.as_array().unwrap().contains(&json!(reason))).collect()
}

#[test]
fn a_still_scene_from_a_live_sensor_is_not_frozen_and_a_cycle_of_its_buffers_is() {
    // The noise is too faint to change the network's input.
    let noisy = |serial: usize| {
        let mut rgb = Pic::CLEAR.rgb(16);
        rgb.iter_mut().step_by(97).take(serial).for_each(|level| *level ^= 1);
        rgb
    };
    let frames: Vec<_> = (0..60).chain([57, 58, 59, 57]).chain([60]).map(noisy).collect();
    assert_eq!(have("frozen", &frames), [&[false; 60][..], &[true; 4], &[false]].concat());
}

#[test]
fn black_white_and_any_other_flat_colour_are_blank() {
    let mut frames = [[0; 3], [255; 3], [0, 135, 0], [200, 30, 170]].map(|colour| colour.repeat(64 * 64)).to_vec();
    frames.push(Pic::CLEAR.rgb(16));
    assert_eq!(have("blank", &frames), [true, true, true, true, false]);
}
