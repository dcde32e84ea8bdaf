use std::fs;

use serde_json::{Value, json};

use crate::networks::{GAIN, Net};
use crate::support::*;

const RUN: &str = "run --bundle bundle --json";
const RAW: &str = "--size 4x4 --format rgb --fps 10";

fn softmax(colour: [u8; 3]) -> [f64; 3] {
    let weights = colour.map(|byte| (f64::from(GAIN) * f64::from(byte) / 255.0).exp());
    weights.map(|weight| weight / weights.iter().sum::<f64>())
}

fn video(frames: impl IntoIterator<Item = Pic>) -> Vec<u8> {
    frames.into_iter().flat_map(|frame| frame.rgb(1)).collect()
}

#[test]
fn events_carry_the_numbers_that_the_networks_give() {
    let desk = Desk::calibrated();
    let picture = Pic { noise: 51, task: [40, 200, 90], model: [10, 220, 30], serial: 0 };
    desk.picture("one", picture);
    let before = std::time::UNIX_EPOCH.elapsed().unwrap().as_micros() as f64;
    let events = json_lines(&desk.ok(&format!("{RUN} --source one.ppm")));
    assert_eq!(column(&events, "event"), json!(["start", "early", "verdict", "health"]));
    let [start, early, verdict, health] = &events[..] else { unreachable!() };
    assert_eq!((&start["schema"], start["bundle"].as_str().unwrap().len()), (&json!(1), 64));
    assert_eq!(health["state"], "ended");

    let (task, model) = (softmax(picture.task), softmax(picture.model));
    for (value, expected) in [
        (&early["sensor_uncertainty"], 0.2),
        (&verdict["sensor_uncertainty"], 0.2),
        (&verdict["confidence"], task[1]),
        (&verdict["model_uncertainty"], model.iter().map(|p| -p * p.ln()).sum()),
        (&verdict["disagreement"], model[1] - task[1]),
    ] {
        assert!((number(value) - expected).abs() < 1e-5, "{value} is not {expected}");
    }
    assert_eq!(json!([verdict["label"], verdict["frame"], verdict["file"]]), json!(["green", 0, "one.ppm"]));
    assert!(number(&verdict["captured_unix_us"]) > before && verdict["valid_for_ms"].is_null());
    assert!(number(&verdict["captured_monotonic_us"]) < number(&health["monotonic_us"]));
    assert!(number(&early["latency_ms"]) < number(&verdict["latency_ms"]));
}

#[test]
fn each_kind_of_trouble_gets_its_reason() {
    let desk = Desk::calibrated();
    let pictures = [
        Pic::CLEAR,
        Pic { noise: 200, ..Pic::CLEAR },
        Pic { model: [60, 50, 50], ..Pic::CLEAR },
        Pic { model: [1, 250, 1], ..Pic::CLEAR },
        Pic { task: [60, 50, 50], ..Pic::CLEAR },
        Pic::BLANK,
    ];
    desk.pictures("all", pictures);
    let events = json_lines(&desk.ok(&format!("{RUN} --source all")));
    let verdicts = only("verdict", &events);
    let reasons = json!([
        [],
        ["input_degraded"],
        ["unfamiliar"],
        ["contradicted"],
        ["low_confidence", "high_risk"],
        ["blank", "input_degraded"]
    ]);
    assert_eq!(column(&verdicts, "reasons"), reasons);
    assert_eq!(column(&verdicts, "reliable"), json!([true, false, false, false, false, false]));
    assert_eq!(column(&only("early", &events), "warning"), json!([false, true, false, false, false, true]));
    assert!(number(&verdicts[5]["risk"]) > 0.66, "a blank frame's label is a guess");
}

#[test]
fn nothing_is_lost_or_reordered_with_any_thread_count_or_other_sources() {
    let desk = Desk::calibrated();
    let mut random = fastrand::Rng::with_seed(3);
    desk.pictures("many", (0..300).map(|index| Pic::good(index % 3, &mut random)));
    let timeless = |options: &str| {
        let mut events = json_lines(&desk.ok(&format!("{RUN} --source many {options}")));
        events.retain(|event| event["camera"] == "many");
        let mut announced = 0;
        for event in &mut events {
            announced += u64::from(event["event"] == "early");
            assert!(event["event"] != "verdict" || event["frame"].as_u64().unwrap() < announced);
            event.as_object_mut().unwrap().retain(|key, _| !key.ends_with("_us") && key != "latency_ms");
        }
        ["early", "verdict", "health"].map(|kind| only(kind, &events))
    };
    let alone = timeless("--threads 1");
    assert_eq!(column(&alone[1], "frame"), (0..300).collect::<Value>());
    assert_eq!(timeless("--threads 7"), alone);
    assert_eq!(timeless("--threads 2 --source many --source good/red"), alone);
}

#[test]
fn an_unreadable_picture_is_named_and_the_rest_are_judged() {
    let desk = Desk::calibrated();
    desk.pictures("some", [Pic::CLEAR; 3]);
    desk.write("some/0001.ppm", "P6 4 4 255\ncut");
    let (output, error) = desk.exits(1, &format!("{RUN} --source some"));
    let events = json_lines(&output);
    assert_eq!(column(&only("verdict", &events), "frame"), json!([0, 2]));
    assert_eq!(column(&only("health", &events), "state"), json!(["unreadable", "ended"]));
    assert_eq!(only("health", &events)[0]["file"], "some/0001.ppm");
    assert!(error.contains("some/0001.ppm"));
}

#[test]
fn a_crashed_worker_is_reported_and_the_rest_are_judged() {
    let desk = Desk::new();
    desk.write("task.onnx", Net::crashing().encode());
    desk.ok(&format!("{BUNDLE} {GUARDS}"));
    desk.pictures("some", [Pic::CLEAR, Pic { task: [255, 0, 0], ..Pic::CLEAR }, Pic::CLEAR]);
    let events = json_lines(&desk.exits(1, &format!("{RUN} --source some --threads 1")).0);
    assert_eq!(column(&only("verdict", &events), "frame"), json!([0, 2]));
    assert_eq!(column(&only("health", &events), "state"), json!(["crashed", "ended"]));
    assert_eq!(only("health", &events)[0]["frame"], 1);
}

#[test]
fn a_stream_freezes_by_its_own_time_and_a_folder_never_does() {
    let desk = Desk::calibrated();
    let frames = [[Pic::CLEAR; 7].as_slice(), &[Pic::numbered(1), Pic::BLANK, Pic::numbered(2)]].concat();
    desk.write("clip.rgb", video(frames));
    let events = json_lines(&desk.ok(&format!("{RUN} --source clip.rgb {RAW}")));
    let verdicts = only("verdict", &events);
    assert_eq!(column(&verdicts, "reliable"), json!([true, true, true, false, false, false, false, true, false, true]));
    assert_eq!(column(&only("health", &events), "state"), json!(["ok", "frozen", "ok", "blank", "ok", "ended"]));
    assert_eq!(json!([verdicts[5]["stream_time_us"], verdicts[5]["valid_for_ms"]]), json!([500_000, 550.0]));
    assert!(desk.judge([Pic::CLEAR; 40]).iter().all(|verdict| verdict["reliable"] == true));
}

#[test]
fn a_cut_stream_keeps_its_whole_frames() {
    let desk = Desk::bundled();
    let mut run = desk.start(&format!("{RUN} --source -"));
    run.feed(
        &[b"YUV4MPEG2 W4 H4 F30:1 Cmono\n".to_vec(), b"FRAME\n0123456789abcdef".repeat(2), b"FRAME\n01".to_vec()]
            .concat(),
    );
    run.end_input();
    let events: Vec<_> = run.events().collect();
    assert_eq!(column(&only("verdict", &events), "camera"), json!(["stdin", "stdin"]));
    assert_eq!(events.last().unwrap()["state"], "unreadable");
    assert_eq!(run.finish().0, Some(1));
}

#[test]
fn a_source_that_cannot_be_opened_gets_one_line() {
    let desk = Desk::new();
    fs::create_dir(desk.path("empty")).unwrap();
    for source in ["empty", "video9", "labels.txt"] {
        let (output, error) = desk.exits(1, &format!("run --source {source}"));
        assert!(output.is_empty() && error.lines().count() == 1 && error.contains(source), "{error}");
    }
}

#[test]
fn a_closed_pipe_or_ctrl_c_ends_it_quietly() {
    let desk = Desk::calibrated();
    desk.write("long.rgb", video((0..5000).map(Pic::numbered)));
    let start = || {
        let mut run = desk.start(&format!("{RUN} --source long.rgb {RAW}"));
        run.wait_for("event", "verdict");
        run
    };
    let mut closed = start();
    closed.output = None;
    closed.ends_quietly();
    let unread = start();
    unread.interrupt();
    unread.ends_quietly();
}

#[test]
fn text_output_says_the_same_and_keeps_names_as_text() {
    let desk = Desk::calibrated();
    desk.picture("odd/a\x1b[2J\n", Pic::CLEAR);
    desk.picture("odd/b", Pic { noise: 200, ..Pic::CLEAR });
    let expected = "odd/a\\u{1b}[2J\\n.ppm  red 100%  risk 0%  reliable\n\
                    odd/b.ppm  early warning: input degraded\n\
                    odd/b.ppm  red 100%  risk 0%  UNRELIABLE: input degraded\n\
                    odd  ended: the source has ended\n";
    assert_eq!(desk.ok("run --bundle bundle --source odd --threads 1"), expected);
}
