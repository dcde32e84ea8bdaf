//! A classifier's last features, beside its output.

use forewarn_kernels::seal::Check;
use forewarn_onnx::Network;
use prost::Message;

use crate::writer::Attribute::*;
use crate::writer::{Name, Writer, fallbacks, picture};

/// Asserts that asking for the features leaves the output as it was, and that they are near `expected`.
#[track_caller]
fn check(w: &Writer, output: Name, expected: &[f32], tolerance: f32) -> Network {
    let network = Network::with_features(&w.model(output).encode_to_vec()).unwrap();
    let mut session = network.session(1).unwrap();
    let (scores, features) = session.run_with_features(&w.input, Check::Off).unwrap();
    assert!(scores.iter().zip(w.run(&w.load(output))).all(|(a, b)| (a - b).abs() < 1e-5));
    assert_eq!([network.features(), features.len()], [expected.len(); 2]);
    assert!(features.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance), "{features:?}, not {expected:?}");
    network
}

#[test]
fn they_are_what_the_last_linear_layer_reads() {
    let (mut w, x) = picture(3, 6, 6);
    let y = w.same(x, 24, 3, 1);
    let y = w.rounded("GlobalAveragePool", &[y], &[]);
    let (step, flat, weights) = (w.step, w.op("Flatten", &[y], &[]), w.weights(&[4, 24], 0));
    let logits = w.rounded("Gemm", &[flat, weights], &[("transB", Int(1))]);
    assert_eq!(fallbacks(&check(&w, logits, &w.floats(flat), 3.0 * step)), [""; 0]);
    assert_eq!((w.load(logits).features(), w.load(logits).ends_in_softmax()), (0, false));

    let probabilities = w.rounded("Softmax", &[logits], &[]);
    assert!(check(&w, probabilities, &w.floats(flat), 3.0 * step).ends_in_softmax());
}

#[test]
fn a_last_convolutions_input_is_averaged() {
    let (mut w, x) = picture(3, 4, 5);
    let last = w.same(x, 12, 3, 1);
    let (step, y) = (w.step, w.same(last, 4, 1, 1));
    let logits = w.rounded("GlobalAveragePool", &[y], &[]);
    let means: Vec<_> = w.floats(last).chunks(20).map(|plane| plane.iter().sum::<f32>() / 20.0).collect();
    assert_eq!(fallbacks(&check(&w, logits, &means, step)), [""; 0]);
}

#[test]
fn a_float_model_gives_them_without_running_twice() {
    let mut w = Writer::new(1, &[1, 3, 3, 3]);
    let (filters, weights) = (w.random(&[10, 3, 3, 3], -1.0, 1.0), w.random(&[10, 4], -1.0, 1.0));
    let y = w.op("Conv", &["input", filters], &[]);
    let flat = w.op("Flatten", &[y], &[]);
    let logits = w.op("MatMul", &[flat, weights], &[]);
    let network = check(&w, logits, &w.floats(flat), 1e-4);
    assert_eq!(network.layers().iter().map(|layer| layer.macs).collect::<Vec<_>>(), [270, 40]);
    check(&w, y, &[], 0.0);
}
