//! One network in the forms that exporters give it.

use forewarn_onnx::Network;
use prost::Message;
use tract_onnx::pb::tensor_proto::{DataLocation, DataType};
use tract_onnx::pb::tensor_shape_proto::dimension::Value::DimParam;
use tract_onnx::pb::type_proto::Value::TensorType;
use tract_onnx::pb::{AttributeProto, ModelProto, NodeProto, StringStringEntryProto};

use crate::networks::inverted_residual;
use crate::writer::Attribute::*;
use crate::writer::{Name, Writer, fallbacks, picture};

pub fn classifier() -> (Writer, Name) {
    let (mut w, x) = picture(3, 8, 8);
    let y = w.same(x, 8, 3, 1);
    let y = inverted_residual(&mut w, y);
    let y = w.rounded("GlobalAveragePool", &[y], &[]);
    let (flat, weights) = (w.op("Flatten", &[y], &[]), w.weights(&[4, 8], 0));
    let logits = w.rounded("Gemm", &[flat, weights], &[("transB", Int(1))]);
    (w, logits)
}

/// Makes the model's first axis, or another, symbolic.
pub fn unfix(model: &mut ModelProto, axis: usize) {
    let input = model.graph.as_mut().unwrap().input[0].r#type.as_mut().unwrap();
    let Some(TensorType(tensor)) = &mut input.value else { unreachable!() };
    tensor.shape.as_mut().unwrap().dim[axis].value = Some(DimParam("n".into()));
}

/// Moves the model's weights out, and returns the side file's bytes.
pub fn move_weights(model: &mut ModelProto, location: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    for tensor in &mut model.graph.as_mut().unwrap().initializer {
        let entries = [("location", location.into()), ("offset", bytes.len().to_string())];
        tensor.external_data = entries.map(|(key, value)| StringStringEntryProto { key: key.into(), value }).into();
        tensor.data_location = Some(DataLocation::External as i32);
        bytes.append(&mut tensor.raw_data);
    }
    bytes
}

#[test]
fn a_symbolic_batch_is_one() {
    let (w, logits) = classifier();
    let mut model = w.model(logits);
    unfix(&mut model, 0);
    let network = Network::from_bytes(&model.encode_to_vec()).unwrap();
    assert_eq!(network.input_shape(), [1, 3, 8, 8]);
    assert_eq!(w.run(&network), w.run(&w.check(logits, 3)));
}

#[test]
fn weights_in_a_side_file() {
    let ((w, logits), folder) = (classifier(), tempfile::tempdir().unwrap());
    let (mut model, path) = (w.model(logits), folder.path().join("model.onnx"));
    std::fs::write(folder.path().join("weights"), move_weights(&mut model, "weights")).unwrap();
    std::fs::write(&path, model.encode_to_vec()).unwrap();
    for network in [Network::load(&path), Network::from_bytes(&Network::load_self_contained(&path).unwrap().1)] {
        assert_eq!(w.run(&network.unwrap()), w.run(&w.load(logits)));
    }
}

#[test]
fn channels_last_in_and_out() {
    for quantise_first in [false, true] {
        let mut w = Writer::new(1, &[1, 6, 7, 3]);
        let mean = w.random(&[3], 0.4, 0.5);
        let centred = w.op("Sub", &["input", mean], &[]);
        let x = if quantise_first { w.round(centred) } else { centred };
        let x = w.op("Transpose", &[x], &[("perm", Ints(&[0, 3, 1, 2]))]);
        let x = if quantise_first { x } else { w.round(x) };
        let y = w.same(x, 5, 3, 1);
        let y = w.op("Transpose", &[y], &[("perm", Ints(&[0, 2, 3, 1]))]);
        w.check(y, 1);
    }
}

#[test]
fn opset_11_gives_lists_as_attributes() {
    let (mut w, x) = picture(6, 4, 4);
    w.opset = 11;
    let [_, part] = w.op_with("Split", &[x], &[("axis", Int(1)), ("split", Ints(&[2, 4]))]);
    let mean = w.rounded("ReduceMean", &[part], &[("axes", Ints(&[2, 3]))]);
    let squeezed = w.op("Squeeze", &[mean], &[("axes", Ints(&[2, 3]))]);
    let y = w.op("Unsqueeze", &[squeezed], &[("axes", Ints(&[0]))]);
    w.check(y, 1);
}

#[test]
fn automatic_padding_overrules_explicit_in_int8_and_in_float() {
    for is_quantised in [true, false] {
        let mut w = Writer::new(1, &[1, 2, 5, 5]);
        let x = if is_quantised { w.round("input") } else { "input" };
        let y = w.op("MaxPool", &[x], &[("kernel_shape", Ints(&[3, 3])), ("auto_pad", Text("SAME_UPPER"))]);
        let attributes = &mut w.graph.node.last_mut().unwrap().attribute;
        attributes.push(AttributeProto { name: "pads".into(), ints: vec![0; 4], ..attributes[0].clone() });
        assert_eq!(w.load(y).output_shape(), [1, 2, 5, 5]);
    }
}

/// PyTorch casts each tensor of codes, and may store weights in float before their quantisation.
#[test]
fn pytorch_habits() {
    let mut w = Writer::new(1, &[1, 3, 5, 5]);
    w.kind = DataType::Uint8;
    let [scale, zero] = w.calibrate("input");
    let codes = w.op("QuantizeLinear", &["input", scale, zero], &[]);
    let codes = w.op("Cast", &[codes], &[("to", Int(DataType::Uint8 as i64))]);
    let codes = w.op("MaxPool", &[codes], &[("kernel_shape", Ints(&[2, 2]))]);
    let x = w.op("DequantizeLinear", &[codes, scale, zero], &[]);
    let weights = w.random(&[4, 3, 3, 3], -1.0, 0.6);
    let weights = w.round(weights);
    let y = w.op("Conv", &[x, weights], &[]);
    let y = w.batch_norm(y);
    let y = w.rounded("Relu", &[y], &[]);
    w.check(y, 1);
}

#[test]
fn qoperator_gives_the_bits_of_qdq() {
    let mut w = Writer::new(1, &[1, 4, 6, 6]);
    let (x_range, weights) = (w.calibrate("input"), w.weights(&[4, 4, 1, 1], 0));
    let filter = w.graph.node[0].input.clone();
    let x = w.round_to("input", x_range);
    let first = w.graph.node[1].clone();
    let (unit, bias) = (w.op("Mul", &[x_range[0], filter[1].clone().leak()], &[]), [-900.0, 0.0, 70.0, 4000.0]);
    let bias = w.constant(DataType::Int32, &[4], &bias);
    let real_bias = w.op("DequantizeLinear", &[bias, unit], &[("axis", Int(0))]);
    let y = w.op("Conv", &[x, weights, real_bias], &[]);
    let y_range = w.calibrate(y);
    let y = w.round_to(y, y_range);
    let sum = w.op("Add", &[x, y], &[]);
    let sum_range = w.calibrate(sum);
    let sum = w.round_to(sum, sum_range);
    let expected = w.run(&w.check(sum, 1));

    let node = |operator: &str, inputs: &[&[&str]], output: &str| NodeProto {
        op_type: operator.into(),
        input: inputs.concat().into_iter().map(String::from).collect(),
        output: vec![output.into()],
        ..Default::default()
    };
    let (codes, filter) = (&first.output[0][..], filter.iter().map(String::as_str).collect::<Vec<_>>());
    w.graph.node = vec![
        first.clone(),
        node("QLinearConv", &[&[codes], &x_range, &filter, &y_range, &[bias]], "y"),
        node("QLinearAdd", &[&[codes], &x_range, &["y"], &y_range, &sum_range], "sum"),
        node("DequantizeLinear", &[&["sum"], &sum_range], "output"),
    ];
    let network = w.load("output");
    assert_eq!((fallbacks(&network).len(), w.run(&network)), (0, expected));
}
