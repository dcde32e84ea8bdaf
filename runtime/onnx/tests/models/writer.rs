//! Writes ONNX models with seeded weights, calibrating each quantisation on one input as it goes.

use std::collections::HashMap;

use forewarn_onnx::Network;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use prost::Message;
use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::tensor_shape_proto::{Dimension, dimension};
use tract_onnx::pb::*;
use tract_onnx::prelude::*;

/// A tensor's name.
pub type Name = &'static str;

#[derive(Clone, Copy)]
pub enum Attribute<'a> {
    Int(i64),
    Ints(&'a [i64]),
    Float(f32),
    Text(&'a str),
}

pub type Attributes<'a> = &'a [(&'a str, Attribute<'a>)];

pub struct Writer {
    pub graph: GraphProto,
    pub opset: i64,
    /// The type of activations and weights.
    pub kind: DataType,
    pub input: Vec<f32>,
    random: TestRng,
    /// Every tensor for that input, as tract computes it.
    values: HashMap<Name, Tensor>,
    /// The scale of the last quantisation.
    pub step: f32,
}

fn port(name: &str, dims: Option<&[usize]>, kind: DataType) -> ValueInfoProto {
    let dim =
        |&length: &usize| Dimension { value: Some(dimension::Value::DimValue(length as i64)), ..Default::default() };
    let shape = dims.map(|dims| TensorShapeProto { dim: dims.iter().map(dim).collect() });
    let value = Some(type_proto::Value::TensorType(type_proto::Tensor { elem_type: kind as i32, shape }));
    ValueInfoProto { name: name.into(), r#type: Some(TypeProto { value, ..Default::default() }), ..Default::default() }
}

impl Writer {
    pub fn new(seed: u8, dims: &[usize]) -> Self {
        let graph = GraphProto { input: vec![port("input", Some(dims), DataType::Float)], ..Default::default() };
        let random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
        let (opset, kind, values) = (19, DataType::Int8, HashMap::new());
        let mut writer = Self { graph, opset, kind, input: Vec::new(), random, values, step: 0.0 };
        writer.input = writer.noise(dims.iter().product(), -1.0, 2.0);
        writer.values.insert("input", Tensor::from_shape(dims, &writer.input).unwrap());
        writer
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.next_u32() as usize % choices.len()]
    }

    pub fn noise(&mut self, count: usize, low: f32, high: f32) -> Vec<f32> {
        (0..count).map(|_| low + (high - low) * self.random.next_u32() as f32 / u32::MAX as f32).collect()
    }

    pub fn dims(&self, name: Name) -> Vec<usize> {
        self.values[name].shape().into()
    }

    pub fn floats(&self, name: Name) -> Vec<f32> {
        self.values[name].to_plain_array_view::<f32>().unwrap().iter().copied().collect()
    }

    fn fresh_name(&self) -> Name {
        format!("t{}", self.values.len()).leak()
    }

    pub fn constant(&mut self, kind: DataType, dims: &[usize], values: &[f32]) -> Name {
        let tensor =
            Tensor::from_shape(dims, values).unwrap().cast_to_dt(kind.try_into().unwrap()).unwrap().into_owned();
        let (name, dims) = (self.fresh_name(), dims.iter().map(|&length| length as i64).collect());
        let (data_type, raw_data) = (kind as i32, tensor.as_bytes().into());
        self.graph.initializer.push(TensorProto { name: name.into(), dims, data_type, raw_data, ..Default::default() });
        self.values.insert(name, tensor);
        name
    }

    pub fn scalar(&mut self, value: f32) -> Name {
        self.constant(DataType::Float, &[], &[value])
    }

    pub fn integers(&mut self, values: &[i64]) -> Name {
        self.constant(DataType::Int64, &[values.len()], &values.iter().map(|&value| value as f32).collect::<Vec<_>>())
    }

    pub fn random(&mut self, dims: &[usize], low: f32, high: f32) -> Name {
        let values = self.noise(dims.iter().product(), low, high);
        self.constant(DataType::Float, dims, &values)
    }

    pub fn op(&mut self, operator: &str, inputs: &[Name], attributes: Attributes) -> Name {
        self.op_with::<1>(operator, inputs, attributes)[0]
    }

    pub fn op_with<const OUTPUTS: usize>(
        &mut self,
        operator: &str,
        inputs: &[Name],
        attributes: Attributes,
    ) -> [Name; OUTPUTS] {
        let attribute = |&(name, value): &(&str, Attribute)| {
            let blank =
                |kind: AttributeType| AttributeProto { name: name.into(), r#type: kind as i32, ..Default::default() };
            match value {
                Attribute::Int(i) => AttributeProto { i, ..blank(AttributeType::Int) },
                Attribute::Ints(ints) => AttributeProto { ints: ints.into(), ..blank(AttributeType::Ints) },
                Attribute::Float(f) => AttributeProto { f, ..blank(AttributeType::Float) },
                Attribute::Text(text) => AttributeProto { s: text.into(), ..blank(AttributeType::String) },
            }
        };
        let outputs: [Name; OUTPUTS] = std::array::from_fn(|index| &*format!("{}.{index}", self.fresh_name()).leak());
        let node = NodeProto {
            op_type: operator.into(),
            input: inputs.iter().map(|&name| name.into()).collect(),
            output: outputs.map(String::from).into(),
            attribute: attributes.iter().map(attribute).collect(),
            ..Default::default()
        };
        // With constant inputs, tract computes a node while it analyses it.
        let graph = GraphProto {
            node: vec![node.clone()],
            initializer: inputs.iter().map(|&name| stored(name, &self.values[name])).collect(),
            output: outputs.iter().map(|name| ValueInfoProto { name: (*name).into(), ..Default::default() }).collect(),
            ..Default::default()
        };
        let model = onnx().model_for_proto_model(&self.wrap(graph)).unwrap().into_typed().unwrap();
        let results = model.into_runnable().unwrap().run(tvec![]).unwrap();
        self.values.extend(outputs.into_iter().zip(results.into_iter().map(|result| result.into_tensor())));
        self.graph.node.push(node);
        outputs
    }

    /// The scale and zero point that span these values.
    fn range(&self, values: &[f32]) -> (f32, f32) {
        let (low, high) = values.iter().fold((0.0, 1e-3), |(low, high), &value| (value.min(low), value.max(high)));
        let scale = (high - low) / 255.0;
        (scale, (-low / scale).round() - if self.kind == DataType::Int8 { 128.0 } else { 0.0 })
    }

    /// The scale and zero point that span a tensor.
    pub fn calibrate(&mut self, name: Name) -> [Name; 2] {
        let (scale, zero) = self.range(&self.floats(name));
        self.step = scale;
        [self.scalar(scale), self.constant(self.kind, &[], &[zero])]
    }

    pub fn round_to(&mut self, name: Name, [scale, zero]: [Name; 2]) -> Name {
        let codes = self.op("QuantizeLinear", &[name, scale, zero], &[]);
        self.op("DequantizeLinear", &[codes, scale, zero], &[])
    }

    pub fn round(&mut self, name: Name) -> Name {
        let range = self.calibrate(name);
        self.round_to(name, range)
    }

    /// An operator and the quantisation of its result.
    pub fn rounded(&mut self, operator: &str, inputs: &[Name], attributes: Attributes) -> Name {
        let result = self.op(operator, inputs, attributes);
        self.round(result)
    }

    /// Weights over the whole range of their type, with a scale for each index of `axis`.
    pub fn weights(&mut self, dims: &[usize], axis: usize) -> Name {
        let (low, zero) = if self.kind == DataType::Int8 { (-128.9, [0.0; 2]) } else { (0.0, [100.0, 150.0]) };
        let (codes, zeros) =
            (self.noise(dims.iter().product(), low, low + 255.9), self.noise(dims[axis], zero[0], zero[1]));
        let unit = 0.01 / (codes.len() as f32 / dims[axis] as f32).sqrt();
        let scales = self.random(&[dims[axis]], unit, 2.0 * unit);
        let inputs = [self.constant(self.kind, dims, &codes), scales, self.constant(self.kind, &[dims[axis]], &zeros)];
        self.op("DequantizeLinear", &inputs, &[("axis", Attribute::Int(axis as i64))])
    }

    /// Not yet quantised.
    pub fn conv(&mut self, x: Name, outputs: usize, size: [usize; 2], groups: usize, attributes: Attributes) -> Name {
        let weights = self.weights(&[outputs, self.dims(x)[1] / groups, size[0], size[1]], 0);
        let bias = self.random(&[outputs], -0.3, 0.3);
        self.op("Conv", &[x, weights, bias], &[attributes, &[("group", Attribute::Int(groups as i64))]].concat())
    }

    /// A square convolution that keeps the picture's size, quantised.
    pub fn same(&mut self, x: Name, outputs: usize, size: usize, groups: usize) -> Name {
        let result = self.conv(x, outputs, [size; 2], groups, &[("pads", Attribute::Ints(&[size as i64 / 2; 4]))]);
        self.round(result)
    }

    pub fn batch_norm(&mut self, x: Name) -> Name {
        let channels = [self.dims(x)[1]];
        let [gain, bias, mean, variance] =
            [(-1.5, 1.5), (-0.5, 0.5), (-0.5, 0.5), (0.5, 2.0)].map(|(low, high)| self.random(&channels, low, high));
        self.op("BatchNormalization", &[x, gain, bias, mean, variance], &[])
    }

    fn wrap(&self, graph: GraphProto) -> ModelProto {
        let opset_import = vec![OperatorSetIdProto { domain: String::new(), version: self.opset }];
        ModelProto { ir_version: 9, opset_import, graph: Some(graph), ..Default::default() }
    }

    pub fn model(&self, output: Name) -> ModelProto {
        self.wrap(GraphProto { output: vec![port(output, None, DataType::Float)], ..self.graph.clone() })
    }

    pub fn load(&self, output: Name) -> Network {
        Network::from_bytes(&self.model(output).encode_to_vec()).unwrap()
    }

    pub fn run(&self, network: &Network) -> Vec<f32> {
        network.session(1).unwrap().run(&self.input).unwrap().into()
    }

    /// The largest and the root-mean-square distance from tract's result, in steps of the last quantisation.
    pub fn errors(&self, network: &Network, output: Name) -> (f32, f32) {
        assert_eq!(network.output_shape(), self.dims(output));
        let errors: Vec<_> =
            self.run(network).iter().zip(self.floats(output)).map(|(a, b)| (a - b).abs() / self.step).collect();
        let mean_square = errors.iter().map(|error| error * error).sum::<f32>() / errors.len() as f32;
        (errors.iter().copied().fold(0.0, f32::max), mean_square.sqrt())
    }

    /// Asserts that the model is wholly on the int8 path, and nowhere more than `steps` from tract's result.
    #[track_caller]
    pub fn check(&self, output: Name, steps: u8) -> Network {
        let network = self.load(output);
        assert_eq!(fallbacks(&network), [""; 0]);
        let (largest, _) = self.errors(&network, output);
        assert!(largest < f32::from(steps) + 0.01, "{largest} steps off: {:#?}", operations(&network));
        network
    }
}

fn stored(name: Name, tensor: &Tensor) -> TensorProto {
    let tensor = if tensor.datum_type() == DatumType::TDim { &*tensor.cast_to::<i64>().unwrap() } else { tensor };
    let kinds = [DataType::Float, DataType::Int8, DataType::Uint8, DataType::Int32, DataType::Int64];
    let kind = kinds
        .into_iter()
        .find(|&kind| DatumType::try_from(kind).unwrap() == tensor.datum_type().unquantized())
        .unwrap();
    let dims = tensor.shape().iter().map(|&length| length as i64).collect();
    TensorProto {
        name: name.into(),
        dims,
        data_type: kind as i32,
        raw_data: tensor.as_bytes().into(),
        ..Default::default()
    }
}

pub fn operations(network: &Network) -> Vec<&str> {
    network.layers().iter().map(|layer| &layer.operation[..]).collect()
}

/// What runs in float.
pub fn fallbacks(network: &Network) -> Vec<&str> {
    network.layers().iter().filter(|layer| layer.fallback.is_some()).map(|layer| &layer.operation[..]).collect()
}

/// A writer, and its input after quantisation.
pub fn picture(channels: usize, rows: usize, columns: usize) -> (Writer, Name) {
    let mut writer = Writer::new(1, &[1, channels, rows, columns]);
    let input = writer.round("input");
    (writer, input)
}
