use std::fs;

use serde_json::json;

use crate::networks::{GAIN, Net, TASK_ROW};
use crate::support::*;

const RUN: &str = "run --bundle bundle --source good/red";

#[test]
fn a_bad_model_gets_one_line_from_every_command() {
    let desk = Desk::new();
    desk.write("empty.onnx", "");
    desk.write("cut.onnx", &desk.read("task.onnx")[..300]);
    desk.write("text.onnx", "not a model\nat all\n");
    for model in ["missing.onnx", "empty.onnx", "cut.onnx", "text.onnx"] {
        desk.refuses(&BUNDLE.replace("task.onnx", model), &[model]);
        desk.refuses(&format!("{BUNDLE} --modelnet {model}"), &[model]);
        desk.refuses(&format!("inspect {model}"), &[model]);
        desk.refuses(&format!("bench {model}"), &[model]);
        desk.refuses(&format!("infer {model} in.npy --output out.npy"), &[model]);
    }
    assert!(!desk.path("bundle").exists());
}

#[test]
fn networks_must_fit_their_roles() {
    let desk = Desk::new();
    desk.write("grey.onnx", Net::task().with_input([1, 1, 6, 8]).encode());
    desk.write("wide.onnx", Net::task().with_input([1, 3, 2, 8]).encode());
    desk.write("two.txt", "a\nb\n");
    desk.refuses(&BUNDLE.replace("task.onnx", "grey.onnx"), &["grey.onnx", "[1, 1, 6, 8]"]);
    desk.refuses(&format!("{BUNDLE} --modelnet wide.onnx"), &["wide.onnx", "8x2", "4x4"]);
    desk.refuses(&format!("{BUNDLE} --sensornet modelnet.onnx"), &["modelnet.onnx", "one number"]);
    desk.refuses(&BUNDLE.replace("labels.txt", "two.txt"), &["task.onnx", "[1, 3]", "2 labels"]);
}

#[test]
fn mean_and_deviation_are_never_guessed() {
    let desk = Desk::new();
    let with = |options| BUNDLE.replace("--preset unit", options);
    desk.exits(2, &with(""));
    desk.exits(2, &with("--mean 0.5 --std 0.5"));
    desk.refuses(&with("--mean 124,116,104 --std 1,1,1"), &["mean", "255"]);
    desk.refuses(&with("--mean 0,0,0 --std 1,0,1"), &["std"]);
    desk.refuses(&with("--mean 0,nan,0 --std 1,1,1"), &["mean"]);
}

#[test]
fn labels_read_the_same_however_they_were_saved() {
    let desk = Desk::bundled();
    let (clean, text) = (desk.manifest(), "\u{feff}red \r\n\r\ngreen\r\n\tblue\r\n\r\n");
    for saved in [text.into(), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()] {
        desk.write("labels.txt", saved);
        desk.ok(&format!("{BUNDLE} {GUARDS}"));
        assert_eq!(desk.manifest(), clean);
    }
    desk.write("labels.txt", b"rouge\nvert\nbleu fonc\xe9\n");
    desk.refuses(BUNDLE, &["labels.txt", "UTF-8"]);
}

#[test]
fn a_file_outside_a_bundle_is_never_overwritten() {
    let desk = Desk::new();
    desk.write("bundle/task.onnx", "precious");
    desk.refuses(BUNDLE, &["bundle/task.onnx", "overwritten"]);
    assert_eq!(desk.read("bundle/task.onnx"), b"precious");

    desk.write("bundle/bundle.toml", "name = 'mine'");
    desk.refuses(BUNDLE, &["bundle/bundle.toml", "overwritten"]);
    assert_eq!([desk.read("bundle/task.onnx"), desk.read("bundle/bundle.toml")], [&b"precious"[..], b"name = 'mine'"]);
}

#[test]
fn a_damaged_bundle_is_refused() {
    let desk = Desk::calibrated();
    let manifest = desk.manifest();
    let limit = manifest.lines().find(|line| line.starts_with("max_model_uncertainty")).unwrap();
    for (from, to, cause) in [
        ("format = 1", "format = 2", "upgrade"),
        ("min_confidence", "min_confidense", "min_confidense"),
        (limit, "", "max_model_uncertainty"),
        (limit, "max_model_uncertainty = nan", "max_model_uncertainty"),
        (&manifest[manifest.len() - 20..], "", "line"),
        (&manifest, "", "format"),
    ] {
        desk.write("bundle/bundle.toml", manifest.replace(from, to));
        desk.refuses(RUN, &["bundle/bundle.toml", cause]);
    }
    desk.write("bundle/bundle.toml", &manifest);

    let mut flipped = desk.read("bundle/modelnet.onnx");
    flipped[400] ^= 1;
    desk.write("bundle/modelnet.onnx", flipped);
    desk.refuses(RUN, &["bundle/modelnet.onnx", "checksum"]);
    fs::remove_file(desk.path("bundle/sensornet.onnx")).unwrap();
    desk.refuses(RUN, &["bundle/sensornet.onnx"]);
    desk.refuses("run --bundle good --source good/red", &["good", "bundle.toml"]);
}

#[test]
fn a_calibration_holds_only_for_what_it_was_made_with() {
    let desk = Desk::bundled();
    let trust = || {
        let verdict = &desk.judge([Pic::CLEAR])[0];
        json!([verdict["reliable"], verdict["reasons"], verdict["risk"].is_null()])
    };
    assert_eq!(trust(), json!([false, ["uncalibrated"], true]));
    desk.calibrate();
    let (holds, stale) = (json!([true, [], false]), json!([false, ["stale_calibration"], true]));
    assert_eq!(trust(), holds);

    desk.write("other.onnx", Net::reading(TASK_ROW, 3, GAIN + 1.0, false).encode());
    desk.write("other.txt", "green\nred\nblue");
    let same = format!("{BUNDLE} {GUARDS}");
    for changed in [
        same.replace("task.onnx", "other.onnx"),
        same.replace("labels.txt", "other.txt"),
        same.replace("--preset unit", "--mean 0,0,0.01 --std 1,1,1"),
        format!("{same} --fit stretch"),
        format!("{same} --crop 0.875"),
        format!("{same} --channels bgr"),
        BUNDLE.into(),
    ] {
        desk.ok(&changed);
        assert_eq!(trust(), stale, "{changed}");
    }
    desk.ok(&same);
    desk.write("bundle/bundle.toml", format!("\u{feff}{}", desk.manifest().replace('\n', "\r\n")));
    assert_eq!(trust(), holds);
}

#[test]
fn probabilities_are_taken_as_they_are() {
    let desk = Desk::new();
    desk.ok(BUNDLE);
    let picture = Pic { task: [90, 120, 30], ..Pic::CLEAR };
    let from_logits = number(&desk.judge([picture])[0]["confidence"]);
    desk.ok(&format!("{BUNDLE} --scores probabilities"));
    assert_eq!(desk.judge([picture])[0]["reasons"], json!(["uncalibrated", "invalid_output"]));
    desk.write("task.onnx", Net::task().then("Softmax", &["last"]).encode());
    for option in ["--scores probabilities", ""] {
        desk.ok(&format!("{BUNDLE} {option}"));
        assert!((number(&desk.judge([picture])[0]["confidence"]) - from_logits).abs() < 1e-4);
    }
}

#[test]
fn a_bgr_network_gets_blue_first_less_blues_mean() {
    let desk = Desk::new();
    for channels_last in [false, true] {
        desk.write("task.onnx", Net::reading(TASK_ROW, 3, GAIN, channels_last).encode());
        desk.ok(&BUNDLE.replace("--preset unit", "--mean 0,0,0.5 --std 1,1,1 --channels bgr"));
        let verdicts = desk.judge([[50, 0, 250], [50, 0, 150]].map(|task| Pic { task, ..Pic::CLEAR }));
        assert_eq!(column(&verdicts, "label"), json!(["red", "blue"]), "the first output, then the third");
    }
}

#[test]
fn a_crop_keeps_the_centre() {
    let desk = Desk::new();
    desk.ok(&format!("{BUNDLE} --crop 0.5"));
    let (picture, edge) = (Pic { task: [9, 99, 199], ..Pic::CLEAR }.rgb(1), [255; 6]);
    let rows = picture.chunks(12).flat_map(|row| [&edge[..], row, &edge].concat()).collect();
    desk.write("framed.ppm", [b"P6 8 8 255\n".to_vec(), vec![255; 48], rows, vec![255; 48]].concat());
    desk.ok("preprocess framed.ppm --bundle bundle --pixels --output out.npy");
    assert!(desk.read("out.npy").ends_with(&picture));
    desk.refuses(&format!("{BUNDLE} --crop 87.5"), &["87.5", "0.1 to 1"]);
}

#[test]
fn a_float_model_is_told_how_to_get_faster() {
    let (_, said) = Desk::new().exits(0, BUNDLE);
    assert!(said.contains("100% of the arithmetic") && said.contains("forewarn-guard bundle --frames"), "{said}");
}
