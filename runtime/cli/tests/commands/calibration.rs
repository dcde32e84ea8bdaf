use std::fs;

use serde_json::json;

use crate::networks::Net;
use crate::support::*;

#[test]
fn the_false_alarm_rate_holds_on_other_pictures() {
    let desk = Desk::bundled();
    desk.good_pictures("good", 600, 1);
    let mut random = fastrand::Rng::with_seed(2);
    let others: Vec<_> = (0..600).map(|index| Pic::good(index % 3, &mut random)).collect();
    for (option, expected) in [("", 30..=60), ("--false-alarms 0.3", 150..=210)] {
        desk.ok(&format!("calibrate bundle --data good {option}"));
        let alarms = desk.judge(others.clone()).iter().filter(|verdict| verdict["reliable"] == false).count();
        assert!(expected.contains(&alarms), "{alarms} alarms with `{option}`");
    }
}

#[test]
fn a_classifier_alone_earns_its_verdicts_from_loose_pictures() {
    let desk = Desk::new();
    desk.ok(BUNDLE);
    desk.good_pictures("good", 300, 1);
    desk.ok("calibrate bundle --data good/red");
    let verdicts =
        desk.judge([[200, 10, 10], [90, 60, 0]].map(|task| Pic { task, noise: 50, model: [170, 10, 10], serial: 0 }));
    assert_eq!(column(&verdicts, "reasons"), json!([[], ["novel", "low_confidence"]]));
    for absent in ["risk", "sensor_uncertainty", "model_uncertainty"] {
        assert_eq!(column(&verdicts, absent), json!([null, null]));
    }
}

#[test]
fn a_sure_label_on_a_strange_scene_is_novel() {
    let desk = Desk::new();
    desk.ok(BUNDLE);
    desk.good_pictures("good", 300, 1);
    assert!(desk.ok("calibrate bundle --data good").contains("novelty"));
    let usual = Pic { noise: 50, task: [200, 10, 10], model: [170, 10, 10], serial: 0 };
    let verdicts = desk.judge([usual, Pic { serial: 255, ..usual }]);
    assert!(verdicts[0]["reliable"] == true && verdicts[1]["reasons"].as_array().unwrap().contains(&json!("novel")));

    // The test network's features are its input. The fourth row is at right angles to all that was seen.
    let seen = [50.0, 200.0, 10.0, 10.0, 170.0, 10.0, 10.0].map(|value: f64| value * value).iter().sum::<f64>();
    let expected = 1.0 - (seen / (seen + 255.0 * 255.0)).sqrt();
    assert!((number(&verdicts[1]["novelty"]) - expected).abs() < 0.01, "{}, not {expected}", verdicts[1]);
    assert_eq!(column(&verdicts, "novelty"), json!([0.000378051, 0.27450418]), "the same bits on every architecture");

    let manifest = desk.manifest();
    desk.write("bundle/bundle.toml", manifest.replace("max_novelty", "# max_novelty"));
    desk.refuses("inspect bundle", &["bundle.toml", "max_novelty"]);
    desk.write("bundle/bundle.toml", manifest);
    desk.ok(&format!("{BUNDLE} {GUARDS}"));
    desk.calibrate();
    assert_eq!(column(&desk.judge([usual]), "novelty"), json!([null]));
}

/// A recording at ten frames a second, in which each scene flickers for so many frames.
fn recording(scenes: &[Pic], frames: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut bytes = b"YUV4MPEG2 W4 H4 F10:1 C444 XCOLORRANGE=FULL\n".to_vec();
    for scene in scenes.iter().flat_map(|scene| std::iter::repeat_n(scene, frames)) {
        let rgb = scene.rgb(1);
        bytes.extend(b"FRAME\n");
        for (zero, weights) in
            [(0.0, [0.299, 0.587, 0.114]), (128.0, [-0.169, -0.331, 0.5]), (128.0, [0.5, -0.419, -0.081])]
        {
            let mix =
                |pixel: &[u8]| pixel.iter().zip(weights).map(|(&value, weight)| f32::from(value) * weight).sum::<f32>();
            bytes.extend(rgb.chunks(3).map(|pixel| (zero + mix(pixel) + 4.0 * random.f32()) as u8));
        }
    }
    bytes
}

#[test]
fn a_recording_is_held_out_in_whole_stretches() {
    let desk = Desk::new();
    desk.ok(BUNDLE);
    let scene = |serial, red| Pic { noise: 50, task: [red, 10, 10], model: [170, 10, 10], serial };
    desk.write("drive.y4m", recording(&[0, 50, 100, 150, 200].map(|serial| scene(serial, 200)), 120));
    desk.ok("calibrate bundle --data drive.y4m");
    let between = &desk.judge([scene(125, 210)])[0];
    assert_eq!(between["reliable"], true, "novelty is bounded by how scenes differ, not neighbours: {between}");

    // Only its last fifth is less sure, and no limit that was set without it lets it pass.
    desk.write("drive.y4m", recording(&[200, 200, 200, 200, 120].map(|red| scene(0, red)), 120));
    let (report, warnings) = desk.exits(0, "calibrate bundle --data drive.y4m");
    assert!(report.contains("to 100.0% by fifths), 8.0% as fitted"), "{report}");
    assert!(warnings.contains("too little data"), "{warnings}");
}

#[test]
fn short_recordings_count_by_their_length_and_a_cut_one_up_to_the_cut() {
    let desk = Desk::bundled();
    let half_a_minute = recording(&[Pic { task: [200, 10, 10], model: [200, 10, 10], ..Pic::CLEAR }], 300);
    desk.write("takes/1.y4m", &half_a_minute);
    desk.refuses("calibrate bundle --data takes", &["takes", "60 good pictures", "counts as two"]);
    desk.write("2.Y4M", &half_a_minute[..half_a_minute.len() - 5]);
    let (report, warnings) = desk.exits(0, "calibrate bundle --data takes --data 2.Y4M");
    assert!(report.contains("299 pictures") && warnings.contains("2.Y4M"), "{report}{warnings}");

    let rows = json_lines(&desk.ok("preprocess takes --bundle bundle --pixels --at-most 3 --output out.npy"));
    assert_eq!(column(&rows, "frame"), json!([99, 199, 299]));
}

#[test]
fn further_folders_move_the_risk_and_not_the_other_thresholds() {
    let desk = Desk::calibrated();
    let thresholds = || {
        let start = &json_lines(&desk.ok("run --bundle bundle --source good/red --frames 1 --json"))[0];
        ["min_confidence", "max_sensor_uncertainty", "max_model_uncertainty"]
            .map(|key| number(&start["thresholds"][key]))
    };
    let odd = Pic { task: [110, 10, 10], model: [20, 10, 10], ..Pic::CLEAR };
    let risks = || desk.judge([Pic::CLEAR, odd]).iter().map(|verdict| number(&verdict["risk"])).collect::<Vec<_>>();
    let before = thresholds();
    assert!(risks()[1] < 0.1);

    desk.pictures("hard/Unknown", [odd; 150]);
    desk.pictures("hard/RED", [odd; 50]);
    desk.ok("calibrate bundle --data good --risk-data hard");
    assert_eq!(thresholds(), before);
    let risks = risks();
    assert!(risks[0] < 0.01 && (risks[1] - 0.75).abs() < 0.03, "{risks:?}");
    assert!(desk.manifest().contains("name = \"hard\"\npictures = 200\nunknown = 150\nwrong = 150\n"));
}

#[test]
fn features_that_point_at_no_class_raise_the_risk_of_the_same_scores() {
    let desk = Desk::calibrated();
    // No network reads the serial, but it is among the task net's features.
    let usual = Pic { task: [200, 10, 10], model: [170, 10, 10], serial: 0, ..Pic::CLEAR };
    let busy = Pic { serial: 255, ..usual };
    desk.pictures("hard/unknown", [busy; 300]);
    desk.pictures("hard/red", [usual; 300]);
    desk.ok("calibrate bundle --data good --risk-data hard");
    let verdicts = desk.judge([usual, busy]);
    for key in ["confidence", "model_uncertainty", "disagreement"] {
        assert_eq!(verdicts[0][key], verdicts[1][key]);
    }
    assert!(number(&verdicts[0]["risk"]) < 0.3 && number(&verdicts[1]["risk"]) > 0.6, "{verdicts:?}");

    desk.write("bundle/bundle.toml", desk.manifest().replace("least_strength", "# least_strength"));
    desk.refuses("inspect bundle", &["bundle.toml", "least_strength"]);
}

#[test]
fn a_risk_that_reads_features_is_refused_for_a_network_without_them_until_it_is_calibrated() {
    let desk = Desk::new();
    desk.write("task.onnx", Net::featureless().encode());
    desk.ok(&format!("{BUNDLE} {GUARDS}"));
    desk.calibrate();
    let edited = desk.manifest().replace("alignment = 0.0", "alignment = 1.0");
    desk.write("bundle/bundle.toml", edited);
    desk.refuses("inspect bundle", &["task.onnx", "alignment"]);
    desk.calibrate();
    desk.ok("inspect bundle");
}

#[test]
fn unfit_data_is_refused_and_leaves_the_bundle_as_it_was() {
    let desk = Desk::calibrated();
    let before = desk.manifest();
    let refuses = |options: &str, words: &[&str]| desk.refuses(&format!("calibrate bundle --data {options}"), words);
    desk.pictures("blank", [Pic::BLANK; 100]);
    desk.pictures("swapped/green", [Pic::CLEAR; 90]);
    desk.pictures("swapped/red", [Pic::CLEAR; 30]);
    desk.pictures("odd/purple", [Pic::CLEAR]);
    fs::create_dir(desk.path("empty")).unwrap();
    refuses("missing", &["missing"]);
    refuses("empty", &["empty", "no pictures"]);
    desk.write("drive.mp4", "a compressed video");
    refuses("drive.mp4", &["drive.mp4", "ffmpeg"]);
    refuses("good/red", &["40", "at least 100"]);
    refuses("good --false-alarms 0.01", &["120", "at least 500"]);
    refuses("blank", &["not blank"]);
    refuses("swapped", &["only 30 of 120", "order of the labels"]);
    refuses("odd", &["odd/purple", "no label"]);
    refuses("good --risk-data blank", &["blank", "class folders"]);
    desk.write("good/red/broken.png", "no picture");
    refuses("good", &["good/red/broken.png"]);
    desk.picture("odd/stray", Pic::CLEAR);
    refuses("odd", &["odd/stray.ppm"]);
    assert_eq!(desk.manifest(), before);
    assert_eq!(fs::read_dir(desk.path("bundle")).unwrap().count(), 4);

    fs::remove_file(desk.path("good/red/broken.png")).unwrap();
    desk.picture("good/stray", Pic::CLEAR);
    assert!(desk.exits(0, "calibrate bundle --data good").1.contains("good/stray.ppm: left out"));
    assert_eq!(desk.manifest(), before);
}

#[test]
fn a_class_whose_pictures_all_lie_deeper_is_not_left_out_in_silence() {
    let desk = Desk::bundled();
    desk.pictures("shots/red", [Pic::CLEAR]);
    desk.pictures("shots/green/monday", [Pic::CLEAR]);
    desk.write("shots/__MACOSX/red/._0.ppm", "");
    let (_, warnings) = desk.exits(0, "preprocess shots --output out.npy");
    assert!(warnings.contains("shots/green/monday: left out") && !warnings.contains("MACOSX"), "{warnings}");
}

#[test]
fn an_output_that_is_not_finite_is_never_reliable() {
    let desk = Desk::new();
    desk.write("task.onnx", Net::task().then("Log", &["last"]).encode());
    desk.write("modelnet.onnx", Net::modelnet().then("Log", &["last"]).encode());
    desk.ok(&format!("{BUNDLE} {GUARDS}"));
    desk.calibrate();
    let verdicts =
        desk.judge([Pic::CLEAR, Pic { task: [250, 0, 1], ..Pic::CLEAR }, Pic { model: [250, 0, 1], ..Pic::CLEAR }]);
    assert_eq!(column(&verdicts, "reasons"), json!([[], ["invalid_output"], ["invalid_output"]]));
    assert_eq!(column(&verdicts, "label"), json!(["red", null, null]));
}
