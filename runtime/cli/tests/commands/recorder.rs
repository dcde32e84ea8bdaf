//! The flight recorder, and the replay of what it kept.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

const FIRST: &str = "flight/000001-clip.flight.jsonl";

/// Twenty seconds at ten frames a second, blank in these frames. Returns the verdicts.
fn fly(desk: &Desk, blank: &[usize]) -> Vec<Value> {
    let mut random = fastrand::Rng::with_seed(3);
    let mut picture = |serial| {
        let shade = random.u8(230..);
        if blank.contains(&serial) { Pic::BLANK } else { Pic { task: [shade, 1, 1], ..Pic::numbered(serial) } }
    };
    desk.write("clip", (0..200).flat_map(|serial| picture(serial).rgb(3)).collect::<Vec<_>>());
    let run = "run --bundle bundle --source clip --size 12x12 --format rgb --fps 10 --json --flight-recorder flight";
    only("verdict", &json_lines(&desk.ok(run)))
}

fn replay(desk: &Desk, path: &str) -> (Vec<Value>, String) {
    let (output, log) = desk.exits(0, &format!("run --bundle bundle --json --source {path}"));
    (only("verdict", &json_lines(&output)), log)
}

#[track_caller]
fn assert_same(replayed: &[Value], flown: &[Value]) {
    for key in ["stream_time_us", "label", "confidence", "sensor_uncertainty", "model_uncertainty", "risk", "reasons"] {
        assert_eq!(column(replayed, key), column(flown, key), "{key}");
    }
}

#[test]
fn the_seconds_around_each_warning_replay_to_the_same_verdicts() {
    let desk = Desk::calibrated();
    let flown = fly(&desk, &[50, 190]);
    let last_warning = flown[..100].iter().rposition(|verdict| verdict["reliable"] == false).unwrap();
    assert_eq!(fs::read_dir(desk.path("flight")).unwrap().count(), 2);
    // The `health` event comes first, at the time of the frame before.
    for (path, frames) in [(FIRST, 19..last_warning + 31), ("flight/000002-clip.flight.jsonl", 159..200)] {
        let (replayed, log) = replay(&desk, path);
        assert_same(&replayed, &flown[frames.clone()]);
        assert!(complaints(&log).is_empty(), "{log}");
        let recorded = json_lines(&fs::read_to_string(desk.path(path)).unwrap());
        assert_eq!(column(&only("verdict", &recorded), "frame"), Value::from_iter(frames));
        assert_eq!(only("health", &recorded)[0]["state"], "blank");
    }
}

#[test]
fn a_power_cut_costs_only_the_last_lines_and_other_damage_is_an_error() {
    let desk = Desk::calibrated();
    let flown = fly(&desk, &[50]);
    let whole = String::from_utf8(desk.read(FIRST)).unwrap();
    let (in_frame_10, _) = whole.match_indices("\"picture\"").nth(10).unwrap();
    for tail in ["", "\0\0\0\0", "\0\0\0\0\"}\n"] {
        desk.write("cut.jsonl", [&whole[..in_frame_10], tail].concat());
        let (replayed, log) = replay(&desk, "cut.jsonl");
        assert_same(&replayed, &flown[19..29]);
        assert!(log.contains("breaks off"), "{log}");
    }
    let mut flipped = whole.into_bytes();
    let in_pixels = &mut flipped[in_frame_10 + 100];
    *in_pixels = if *in_pixels == b'A' { b'B' } else { b'A' };
    desk.write("flipped.jsonl", flipped);
    desk.refuses("run --bundle bundle --source flipped.jsonl", &["flipped.jsonl", "line", "damaged"]);
    desk.write("events.jsonl", "{\"event\":\"start\"}\n");
    desk.refuses("run --bundle bundle --source events.jsonl", &["events.jsonl", "not a flight recording"]);
}

#[test]
fn a_recording_of_format_1_still_replays() {
    let desk = Desk::bundled();
    desk.write("old.jsonl", include_bytes!("format1.flight.jsonl"));
    let (replayed, log) = replay(&desk, "old.jsonl");
    assert_eq!(column(&replayed, "stream_time_us"), json!([4_900_000, 5_000_000]));
    assert_eq!(json!([replayed[0]["label"], replayed[1]["reasons"][1]]), json!(["red", "blank"]));
    assert!(log.contains("another bundle"), "{log}");
}

#[test]
fn recorded_pictures_keep_their_own_verdicts() {
    let desk = Desk::calibrated();
    desk.pictures("shots", [Pic::BLANK, Pic::BLANK, Pic::BLANK, Pic::CLEAR, Pic::CLEAR]);
    desk.write("long.toml", "bundle = 'bundle'\noutputs.recorder = { folder = 'flight', before_s = 60, after_s = 60 }");
    desk.ok("run --bundle bundle --source shots --config long.toml");
    let (replayed, _) = replay(&desk, "flight/000001-shots.flight.jsonl");
    assert_eq!(column(&replayed, "reliable"), json!([false, false, false, true, true]));
}

#[test]
fn a_replay_is_not_cropped_a_second_time() {
    let desk = Desk::bundled();
    let cropping = desk.manifest().replace("fit = \"crop\"", "fit = { centre = 0.7 }");
    assert_ne!(cropping, desk.manifest());
    desk.write("bundle/bundle.toml", cropping);
    let flown = fly(&desk, &[0]);
    assert_same(&replay(&desk, FIRST).0[..30], &flown[..30]);
}
