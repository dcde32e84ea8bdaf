use serde_json::{Value, json};

use crate::support::*;

const CHECK: &str = "check --config forewarn.toml";

/// Users have such files, so every later release must accept this one.
const EVERY_KEY: &str = include_str!("first.toml");

fn of(camera: &str, events: &[Value]) -> Vec<Value> {
    only("verdict", events).into_iter().filter(|event| event["camera"] == camera).collect()
}

#[test]
fn each_camera_has_its_name_bundle_and_thresholds() {
    let desk = Desk::calibrated();
    desk.write("labels.txt", "rot\ngrün\nblau");
    desk.ok(&BUNDLE.replace("--out bundle", "--out etc/german"));
    desk.pictures("seen", [Pic::CLEAR, Pic { noise: 51, ..Pic::CLEAR }, Pic { noise: 110, ..Pic::CLEAR }]);
    let text = "bundle = '../bundle'\n\
        [[camera]]\nname = 'plain'\nsource = '../seen'\n\
        [[camera]]\nname = 'strict'\nsource = '../seen'\nthresholds = { max_sensor_uncertainty = 0.1 }\n\
        [[camera]]\nname = 'Rück'\nsource = '../seen'\nbundle = 'german'\n";
    desk.write("etc/forewarn.toml", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    let events = json_lines(&desk.ok("run --config etc/forewarn.toml --json"));
    let [plain, strict, own] = ["plain", "strict", "Rück"].map(|camera| of(camera, &events));
    assert_eq!([&plain, &own].map(|verdicts| &verdicts[0]["label"]), ["red", "rot"]);
    assert_eq!(column(&plain, "reliable"), json!([true, true, false]));
    assert_eq!(column(&strict, "reliable"), json!([true, false, false]));
    assert_eq!(column(&strict, "risk"), column(&plain, "risk"));

    let start = &events[0];
    assert_eq!(start["cameras"], json!(["plain", "strict", "Rück"]));
    assert_eq!(start["bundles"]["strict"]["thresholds"]["max_sensor_uncertainty"], 0.1);
    assert_eq!([&start["bundle"], &start["bundles"]["Rück"]["bundle"]], [&plain[0]["bundle"], &own[0]["bundle"]]);
    assert_ne!(plain[0]["bundle"], own[0]["bundle"]);

    let overruled = json_lines(&desk.ok("run --config etc/forewarn.toml --json --source seen --bundle etc/german"));
    assert_eq!((&overruled[0]["cameras"], &of("seen", &overruled)[0]["label"]), (&json!(["seen"]), &json!("rot")));
}

#[test]
fn mistakes_are_refused_with_their_line() {
    let desk = Desk::calibrated();
    let file =
        |top: &str, camera: &str| format!("bundle = 'bundle'\n{top}\n[[camera]]\nname = 'a'\nsource = '-'\n{camera}");
    let second = |name: &str, source: &str| file("", &format!("[[camera]]\nname = '{name}'\nsource = '{source}'"));
    for (text, line, cause) in [
        (file("thread = 2", ""), 2, "unknown field `thread`"),
        (file("threads = 0", ""), 2, "`threads`: invalid value: integer `0`, expected a whole number from 1 to 256"),
        (file("nice = '5'", ""), 2, "from -20 to 19"),
        (file("cpus = []", ""), 2, "`cpus` is empty"),
        (file("cpus = [1023]", ""), 2, "may not use [1023]"),
        (file("bundle = 'again'", ""), 2, "duplicate key"),
        (file("", "Size = '4x4'"), 6, "unknown field `Size`"),
        (file("", "size = '4 by 4'"), 6, "`size`"),
        (file("", "deadline_ms = 0.5"), 6, "whole number"),
        (file("", "live\u{a0}= true"), 6, "replace \\u{a0} by a plain space"),
        (file("", "format = “rgb”"), 6, "replace \\u{201c}"),
        (file("", "live = yes"), 6, "`live`"),
        (file("", "bundle = 'nowhere'"), 6, "nowhere: not a folder with a bundle.toml"),
        (file("", "bundle = ''"), 6, "empty"),
        (file("", "thresholds = { max_risk = 0.9 }"), 6, "`max_risk` must be"),
        (file("", "thresholds.min_confidence = nan"), 6, "`min_confidence` must be"),
        (file("", "[camera.thresholds]\nconfidence = 0.9"), 7, "unknown field `confidence`"),
        (file("", "[outputs.http]\nlisten = 'board'"), 7, "`listen`"),
        (file("", "[[camera]]\nname = 'b'"), 6, "missing field `source`"),
        (second("a", "good"), 7, "two cameras are named `a`"),
        (second("b", "-"), 7, "standard input can be only one source"),
        (second("../b", "good"), 7, "`name` must have"),
        (second("b", "drive.y4m"), 8, "drive.y4m: No such file"),
        (file("", "").replace("[[camera]]", "[camera]"), 3, "double brackets"),
        (file("", "bundle = 'bundle'").replacen("bundle", "#", 1), 1, "`bundle` is missing"),
    ] {
        desk.write("forewarn.toml", text);
        for command in [CHECK, "run --config forewarn.toml"] {
            desk.refuses(command, &[&format!("forewarn.toml: line {line}: "), cause]);
        }
    }
    desk.write("forewarn.toml", "bundle = 'bundle'");
    desk.refuses(CHECK, &["no camera"]);
    desk.refuses("check --config good", &["good: not a regular file"]);
}

#[test]
fn check_takes_every_key_opens_no_camera_and_creates_nothing() {
    let desk = Desk::calibrated();
    let cpu = allowed_cpus("self").split([',', '-']).next().unwrap().to_owned();
    desk.write("forewarn.toml", EVERY_KEY.replace("cpus = [0]", &format!("cpus = [{cpu}]")));
    let files = || desk.path("").read_dir().unwrap().count();
    let before = files();
    let (report, log) = desk.exits(0, CHECK);
    assert!(report.contains("known answers") && report.ends_with("forewarn.toml: ok\n"), "{report}");
    assert!(log.contains("frames.fifo") && log.contains("will wait for it"), "{log}");
    assert_eq!(files(), before);
    desk.write("frames.fifo", "old frames");
    assert!(desk.exits(0, CHECK).1.contains("not a FIFO"));

    desk.write("bundle/task.onnx", "damaged");
    desk.refuses(CHECK, &["task.onnx", "checksum"]);
}
