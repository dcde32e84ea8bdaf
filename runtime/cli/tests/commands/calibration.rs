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
    let verdicts = desk.judge([Pic::CLEAR, Pic { task: [90, 60, 0], ..Pic::CLEAR }]);
    assert_eq!(column(&verdicts, "reasons"), json!([[], ["low_confidence"]]));
    for absent in ["risk", "sensor_uncertainty", "model_uncertainty"] {
        assert_eq!(column(&verdicts, absent), json!([null, null]));
    }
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
    refuses("good/red", &["40", "at least 100"]);
    refuses("good --false-alarms 0.01", &["120", "at least 500"]);
    refuses("blank", &["not blank"]);
    refuses("swapped", &["only 30 of 120", "order of the labels"]);
    refuses("odd", &["odd/purple", "no label"]);
    refuses("good --risk-data blank", &["blank", "class folders"]);
    desk.write("good/red/broken.png", "no picture");
    refuses("good", &["good/red/broken.png"]);
    desk.picture("good/stray", Pic::CLEAR);
    refuses("good", &["good/stray.ppm"]);
    assert_eq!(desk.manifest(), before);
    assert_eq!(fs::read_dir(desk.path("bundle")).unwrap().count(), 4);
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
