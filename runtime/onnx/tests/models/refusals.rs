//! A bad model gets one line that names the cause.

use forewarn_onnx::Network;
use prost::Message;
use tract_onnx::pb::GraphProto;

use crate::exporters::{classifier, move_weights, unfix};
use crate::writer::Attribute::*;
use crate::writer::{Writer, picture};

#[track_caller]
fn assert_refused(network: Result<Network, forewarn_onnx::Error>, cause: &str) {
    let message = network.err().expect("the model is refused").to_string();
    assert!(message.contains(cause) && !message.contains('\n'), "{message}");
}

fn edited(edit: impl FnOnce(&mut GraphProto)) -> Result<Network, forewarn_onnx::Error> {
    let (w, logits) = classifier();
    let mut model = w.model(logits);
    edit(model.graph.as_mut().unwrap());
    Network::from_bytes(&model.encode_to_vec())
}

#[test]
fn files_that_are_no_model() {
    let (w, logits) = classifier();
    let bytes = w.model(logits).encode_to_vec();
    assert_refused(Network::from_bytes(b""), "empty");
    assert_refused(Network::from_bytes(b"<!DOCTYPE html>"), "not an ONNX model");
    for length in 1..bytes.len() {
        assert_refused(Network::from_bytes(&bytes[..length]), "cut short");
    }
    assert_refused(Network::load("/".as_ref()), "not a file");
}

#[test]
fn graphs_that_make_no_sense() {
    assert_refused(edited(|graph| graph.node.reverse()), "which nothing before it makes");
    assert_refused(edited(|graph| graph.output.clear()), "0 outputs");
    assert_refused(edited(|graph| graph.initializer[0].raw_data.push(0)), "has 5 bytes, but its shape needs 4");
    assert_refused(edited(|graph| graph.node[3].op_type = "Wobble".into()), "operator \"Wobble\"");

    let (w, logits) = classifier();
    let mut model = w.model(logits);
    unfix(&mut model, 2);
    assert_refused(Network::from_bytes(&model.encode_to_vec()), "axis 2 of its input \"input\" has no fixed length");
}

#[test]
fn an_input_of_another_length() {
    let (w, logits) = classifier();
    let error = w.load(logits).session(1).unwrap().run(&[0.0; 5]).unwrap_err();
    assert_eq!(error.to_string(), "the input has 5 values, but the model takes 192");
}

/// Each of these would take terabytes.
#[test]
fn sizes_past_the_limits() {
    assert_refused(edited(|graph| graph.initializer[0].dims = vec![1 << 40]), "the limit is 1024 MiB");
    let pad = |graph: &mut GraphProto| {
        let mut attributes = graph.node.iter_mut().flat_map(|node| &mut node.attribute);
        attributes.find(|attribute| attribute.name == "pads").unwrap().ints = vec![1 << 20; 4];
    };
    assert_refused(edited(pad), "elements, and the limit is");

    let mut w = Writer::new(1, &[1, 1]);
    let shape = w.integers(&[1, 1]);
    let one = w.scalar(1.0);
    let filled = w.op("Expand", &[one, shape], &[]);
    let y = w.op("Add", &["input", filled], &[]);
    w.graph.initializer[0].raw_data = [(1_i64 << 20).to_le_bytes(); 2].concat();
    assert_refused(Network::from_bytes(&w.model(y).encode_to_vec()), "elements, and the limit is");
}

/// Each of these made tract crash, hang, take all memory or make up a result.
#[test]
fn what_tract_does_not_check() {
    for (name, lengths) in [("pads", &[i64::MAX; 4][..]), ("kernel_shape", &[3, i64::MAX]), ("strides", &[1, 1 << 40])]
    {
        let (mut w, x) = picture(2, 4, 4);
        let y = w.op(
            "MaxPool",
            &[x],
            &[("kernel_shape", Ints(&[1, 1])), ("pads", Ints(&[0; 4])), ("strides", Ints(&[1, 1]))],
        );
        w.graph.node[2].attribute.iter_mut().find(|attribute| attribute.name == name).unwrap().ints = lengths.into();
        assert_refused(Network::from_bytes(&w.model(y).encode_to_vec()), "of more than");
    }
    let changed = |edit: fn(&mut GraphProto)| {
        let mut w = Writer::new(1, &[1, 2, 4, 4]);
        let (turned, pads) = (w.op("Transpose", &["input"], &[("perm", Ints(&[0, 1, 3, 2]))]), w.integers(&[0; 8]));
        let padded = w.op("Pad", &[turned, pads], &[]);
        let y = w.op("MaxPool", &[padded], &[("pads", Ints(&[1; 4])), ("kernel_shape", Ints(&[2, 2]))]);
        edit(&mut w.graph);
        Network::from_bytes(&w.model(y).encode_to_vec())
    };
    assert_refused(changed(|graph| graph.node[0].attribute[0].ints[2] = 1), "an axis twice");
    assert_refused(changed(|graph| graph.node[2].attribute[0].ints[2] = 2), "wholly in its padding");
    let crop_all = |graph: &mut GraphProto| graph.initializer[0].raw_data[56..].copy_from_slice(&(-4i64).to_le_bytes());
    assert_refused(changed(crop_all), "has no elements");

    let mut w = Writer::new(1, &[1, 4]);
    let (ratio, empty) = (w.scalar(0.5), w.integers(&[]));
    let y = w.op("Dropout", &["input", ratio], &[]);
    w.graph.node[0].input.push(empty.into());
    assert_refused(Network::from_bytes(&w.model(y).encode_to_vec()), "an empty input");
}

#[test]
fn side_files_stay_inside_the_models_folder() {
    let ((w, logits), root) = (classifier(), tempfile::tempdir().unwrap());
    let (folder, outside) = (root.path().join("model"), root.path().join("weights"));
    std::fs::create_dir(&folder).unwrap();
    std::os::unix::fs::symlink(&outside, folder.join("link")).unwrap();
    std::fs::write(folder.join("short"), [0; 9]).unwrap();
    let inside = "must be a file inside the model's folder";
    let cases = [("../weights", inside), (outside.to_str().unwrap(), inside), ("link", inside)];
    for (location, cause) in cases.into_iter().chain([("absent", "No such file"), ("short", "cut short")]) {
        let mut model = w.model(logits);
        std::fs::write(&outside, move_weights(&mut model, location)).unwrap();
        std::fs::write(folder.join("model.onnx"), model.encode_to_vec()).unwrap();
        assert_refused(Network::load(&folder.join("model.onnx")), cause);
    }
}
