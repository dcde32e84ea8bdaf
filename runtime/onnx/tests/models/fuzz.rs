//! Sound models with a few things changed at random. Each must be refused in one line, or run to the right result.
//!
//! `FOREWARN_FUZZ=FIRST..END` names the cases, each of which is its own seed.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use forewarn_onnx::{Cpu, Error, Network};
use prost::Message;
use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::type_proto::Value::TensorType;
use tract_onnx::pb::{AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, tensor_shape_proto};
use tract_onnx::prelude::*;

use crate::exporters::classifier;
use crate::networks::BLOCKS;
use crate::writer::Attribute::*;
use crate::writer::{Name, Writer, picture};

const NUMBERS: [i64; 16] = [0, 0, 1, 1, 2, 2, 3, 4, 9, -1, -2, -5, 1 << 31, 1 << 40, i64::MAX, i64::MIN];
const REALS: [f32; 10] = [0.0, -1.0, 0.3, 2.0, 1e-42, 1e-12, 1e12, f32::MAX, f32::NEG_INFINITY, f32::NAN];
const LISTS: &str = "axes dilations kernel_shape pads perm split strides";
const SCALARS: &str =
    "allowzero axis ceil_mode count_include_pad group keepdims noop_with_empty_axes num_outputs to transA transB";
const OPERATORS: &str = "Add AveragePool BatchNormalization Cast Clip Concat Conv DequantizeLinear Div Dropout Expand \
    Flatten Gather Gemm GlobalAveragePool GlobalMaxPool HardSigmoid Identity LeakyRelu MatMul Max MaxPool Min Mul Pad \
    PRelu QLinearAdd QLinearConv QLinearMatMul QuantizeLinear ReduceMax ReduceMean Relu Reshape Shape Slice Softmax \
    Split Squeeze Sub Sum Transpose Unsqueeze \
    ArgMax ConvTranspose CumSum LRN OneHot Pow Range Resize Tile TopK Trilu Where";

/// The operators that the blocks lack.
fn sundries(w: &mut Writer, x: Name) -> Name {
    let [pads, start, end, axis, order, axes] =
        [&[0, 0, 1, 0, 0, 0, 0, 1][..], &[1], &[4], &[1], &[2, 0, 1], &[2]].map(|values| w.integers(values));
    let padded = w.op("Pad", &[x, pads], &[]);
    let y = w.rounded("MaxPool", &[padded], &[("kernel_shape", Ints(&[2, 2]))]);
    let y = w.op("Slice", &[y, start, end, axis], &[]);
    let y = w.op("Gather", &[y, order], &[("axis", Int(1))]);
    let [low, high] = [-0.5, 1.5].map(|bound| w.scalar(bound));
    let y = w.rounded("Clip", &[y, low, high], &[]);
    let y = w.rounded("ReduceMean", &[y, axes], &[]);
    w.op("Squeeze", &[y, axes], &[])
}

fn sound_models() -> Vec<(Writer, Name)> {
    let blocks = BLOCKS.into_iter().chain([sundries as _]).map(|block| {
        let (mut w, x) = picture(4, 6, 5);
        let y = block(&mut w, x);
        let y = w.round(y);
        (w, y)
    });
    blocks.chain([classifier()]).collect()
}

struct Vandal(Rng);

impl Vandal {
    fn any<'a, T>(&mut self, items: &'a mut [T]) -> Option<&'a mut T> {
        self.0.choice(items)
    }

    fn word(&mut self, words: &str) -> String {
        self.0.choice(Vec::from_iter(words.split_whitespace())).unwrap().into()
    }

    fn number(&mut self) -> i64 {
        self.0.choice(NUMBERS).unwrap()
    }

    fn numbers(&mut self, numbers: &mut Vec<i64>) {
        match (self.0.u8(..5), self.number()) {
            (0, _) => _ = numbers.pop(),
            (1, number) => numbers.push(number),
            (2, number) => numbers.fill(number),
            (3, _) => self.0.shuffle(numbers),
            (_, number) => self.any(numbers).into_iter().for_each(|old| *old = number),
        }
    }

    /// Returns whether the scales are as they were, so that the engine's result must still be near tract's.
    fn damage(&mut self, model: &mut ModelProto) -> Option<bool> {
        let graph = model.graph.as_mut()?;
        let made = graph.node.iter().flat_map(|node| &node.output);
        let names = Vec::from_iter(made.chain(graph.initializer.iter().map(|tensor| &tensor.name)).cloned());
        let name = self.0.choice(names)?;
        // Most nodes only quantise.
        let is_wanted = |node: &&mut NodeProto| !node.op_type.ends_with("izeLinear") || self.0.u8(..4) == 0;
        let nodes = Vec::from_iter(graph.node.iter_mut().filter(is_wanted));
        let node = self.0.choice(nodes)?;
        match self.0.u8(..16) {
            0..4 => return self.attribute(node).map(|()| true),
            4 | 5 => node.op_type = self.word(OPERATORS),
            6 | 7 => *self.any(&mut node.input)? = if self.0.u8(..8) == 0 { String::new() } else { name },
            8 if self.0.bool() => node.input.push(name),
            8 => _ = node.input.pop(),
            9 if self.0.bool() => node.output.push("extra".into()),
            9 => graph.output[0].name = name,
            10 if self.0.bool() => model.opset_import[0].version = self.0.i64(0..25),
            10 => {
                let TensorType(input) = graph.input[0].r#type.as_mut()?.value.as_mut()?;
                let dims = &mut input.shape.as_mut()?.dim;
                self.any(dims)?.value = Some(tensor_shape_proto::dimension::Value::DimValue(self.number()));
                dims.truncate(self.0.usize(..12));
            }
            _ => return self.tensor(&mut graph.initializer),
        }
        Some(false)
    }

    fn attribute(&mut self, node: &mut NodeProto) -> Option<()> {
        let (kind, name) = match self.0.u8(..8) {
            0 | 1 => (AttributeType::Ints, self.word(LISTS)),
            2 | 3 => (AttributeType::Int, self.word(SCALARS)),
            4 => (AttributeType::String, "auto_pad".into()),
            _ => {
                let attribute = self.any(&mut node.attribute)?;
                self.numbers(&mut attribute.ints);
                attribute.i = self.number();
                return Some(());
            }
        };
        let mut ints = (0..self.0.choice([1, 2, 2, 4])?).map(|_| self.0.i64(0..4)).collect();
        if self.0.bool() {
            self.numbers(&mut ints);
        }
        let (i, s) = (self.number(), self.word("SAME_UPPER SAME_LOWER VALID NOTSET same").into());
        let is_padding = |name: &str| name.contains("pad") && name != "count_include_pad";
        node.attribute.retain(|old| old.name != name && !(is_padding(&old.name) && is_padding(&name)));
        node.attribute.push(AttributeProto { name, r#type: kind as i32, i, ints, s, ..Default::default() });
        Some(())
    }

    fn tensor(&mut self, tensors: &mut [TensorProto]) -> Option<bool> {
        let tensor = self.any(tensors)?;
        let elements = tensor.dims.iter().fold(1, |count: i64, &length| count.saturating_mul(length));
        let size = tensor.raw_data.len().checked_div(usize::try_from(elements).ok()?)?;
        let indexes = tensor.data_type == DataType::Int64 as i32;
        match self.0.u8(..6) {
            0 if self.0.bool() => tensor.data_type = self.0.i32(0..14),
            0 => (tensor.dims, tensor.raw_data) = (vec![0], Vec::new()),
            1 | 2 => {
                self.numbers(&mut tensor.dims);
                let elements = tensor.dims.iter().try_fold(size as i64, |count, &length| count.checked_mul(length));
                let bytes = usize::try_from(elements.filter(|bytes| *bytes < 1 << 16)?).ok()?;
                tensor.raw_data = tensor.raw_data.iter().copied().cycle().take(bytes).collect();
            }
            _ => {
                let (number, real) = (self.number().to_le_bytes(), self.0.choice(REALS)?.to_le_bytes());
                let value = if size == 4 { &real[..] } else { number.get(..size).filter(|_| size > 0)? };
                self.0.choice(tensor.raw_data.chunks_exact_mut(size))?.copy_from_slice(value);
                return Some(indexes);
            }
        }
        Some(false)
    }
}

fn run(bytes: &[u8], cpu: Cpu, input: &[f32]) -> Result<(Network, Vec<f32>), Error> {
    let network = Network::for_cpu(bytes, cpu)?;
    let input = Vec::from_iter(input.iter().copied().cycle().take(network.input_shape().iter().product()));
    let output = network.session(1)?.run(&input)?.to_vec();
    Ok((network, output))
}

/// `None` where tract takes no such model.
fn by_tract(model: &ModelProto, shape: &[usize], input: &[f32]) -> Option<Tensor> {
    let run = || {
        let plan = onnx().model_for_proto_model(model)?.into_typed()?.into_runnable()?;
        TractResult::Ok(plan.run(tvec![Tensor::from_shape(shape, input)?.into()])?.remove(0).into_tensor())
    };
    catch_unwind(AssertUnwindSafe(run)).ok()?.ok()
}

/// Printed before the run, which may not come back.
fn describe_changes(sound: &GraphProto, damaged: &GraphProto) {
    for node in damaged.node.iter().filter(|node| !sound.node.contains(node)) {
        let attributes =
            Vec::from_iter(node.attribute.iter().map(|it| (&it.name, it.i, &it.ints, str::from_utf8(&it.s))));
        println!("  {} of {:?}, {attributes:?}", node.op_type, node.input);
    }
    for tensor in damaged.initializer.iter().filter(|tensor| !sound.initializer.contains(tensor)) {
        let bytes = &tensor.raw_data[..tensor.raw_data.len().min(64)];
        println!("  {} of type {} and shape {:?}: {bytes:x?}", tensor.name, tensor.data_type, tensor.dims);
    }
}

/// Whether it ran.
fn try_case(case: u64, models: &[(Writer, Name)]) -> bool {
    let mut vandal = Vandal(Rng::with_seed(case));
    let (w, output) = vandal.0.choice(models).unwrap();
    let mut model = w.model(output);
    let changes = vandal.0.choice([1, 1, 1, 2, 4]).unwrap();
    let rescaled = (0..changes).filter(|_| vandal.damage(&mut model) != Some(true)).count();
    describe_changes(&w.graph, model.graph.as_ref().unwrap());
    let bytes = model.encode_to_vec();
    let (network, ours) = match run(&bytes, Cpu::fastest(), &w.input) {
        Ok(result) => result,
        Err(error) => {
            assert!(!error.to_string().contains(char::is_control), "{error}");
            return false;
        }
    };
    assert_eq!(ours.len(), network.output_shape().iter().product::<usize>());
    let bits = |values: &[f32]| Vec::from_iter(values.iter().map(|value| value.to_bits()));
    assert!(bits(&ours) == bits(&run(&bytes, Cpu::REFERENCE, &w.input).unwrap().1), "the kernels disagree");
    if rescaled == 0
        && let Some(theirs) = by_tract(&model, network.input_shape(), &w.input)
    {
        assert_eq!(network.output_shape(), theirs.shape());
        let theirs = theirs.to_plain_array_view::<f32>().unwrap();
        let steps = ours.iter().zip(theirs).map(|(ours, theirs)| (ours - theirs).abs() / w.step).fold(0.0, f32::max);
        assert!(steps < 12.0, "{steps} steps from tract");
    }
    true
}

#[test]
fn a_damaged_model_is_refused_or_runs_right() {
    let cases = std::env::var("FOREWARN_FUZZ").unwrap_or("0..600".into());
    let (first, end) = cases.split_once("..").expect("FIRST..END");
    let (models, mut counts, mut failed) = (sound_models(), [0; 2], Vec::new());
    for case in first.parse().unwrap()..end.parse().unwrap() {
        println!("case {case}");
        match catch_unwind(AssertUnwindSafe(|| try_case(case, &models))) {
            Ok(ran) => counts[usize::from(ran)] += 1,
            Err(_) => failed.push(case),
        }
    }
    let [refused, ran] = counts;
    println!("{ran} ran and {refused} were refused");
    assert!(failed.is_empty(), "cases {failed:?}");
    assert!(ran.min(refused) >= (ran + refused) / 10, "the changes are too mild or too wild");
}
