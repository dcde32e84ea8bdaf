//! Networks whose answers are known. Each looks at one row of a 4×4 picture.

use prost::Message;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::tensor_shape_proto::{Dimension, dimension};
use tract_onnx::pb::*;

/// A logit is this times a channel's value on the 0 to 1 scale.
pub const GAIN: f32 = 8.0;

pub const SENSOR_ROW: usize = 0;
pub const TASK_ROW: usize = 1;
pub const MODEL_ROW: usize = 2;

pub struct Net {
    input: [i64; 4],
    outputs: usize,
    nodes: Vec<NodeProto>,
    constants: Vec<TensorProto>,
}

impl Net {
    /// Output `c` is `gain` times the mean of channel `c` along `row`.
    pub fn reading(row: usize, outputs: usize, gain: f32, channels_last: bool) -> Self {
        let weight = |index: usize| {
            let (at, output) = (index / outputs, index % outputs);
            let (channel, y) = if channels_last { (at % 3, at / 12) } else { (at / 16, at / 4 % 4) };
            if (channel, y) == (output, row) { gain / 4.0 } else { 0.0 }
        };
        let weights = floats("weights", &[48, outputs as i64], (0..48 * outputs).map(weight).collect());
        let input = if channels_last { [1, 4, 4, 3] } else { [1, 3, 4, 4] };
        Self { input, outputs, nodes: Vec::new(), constants: vec![weights] }
            .then("Flatten", &["last"])
            .then("MatMul", &["last", "weights"])
    }

    pub fn task() -> Self {
        Self::reading(TASK_ROW, 3, GAIN, false)
    }

    /// The task net with one more layer, whose three inputs are too few to count as features.
    pub fn featureless() -> Self {
        let mut net = Self::task();
        net.constants.push(floats("identity", &[3, 3], vec![1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0]));
        net.then("MatMul", &["last", "identity"])
    }

    pub fn sensornet() -> Self {
        Self::reading(SENSOR_ROW, 1, 1.0, false)
    }

    pub fn modelnet() -> Self {
        Self::reading(MODEL_ROW, 3, GAIN, true)
    }

    /// A task net that looks its logits up in a table which is too short for a channel of 255.
    pub fn crashing() -> Self {
        let mut net = Self::reading(TASK_ROW, 3, GAIN + 0.1, false).then("Cast", &["last"]);
        let (kind, i) = (attribute_proto::AttributeType::Int as i32, DataType::Int64 as i64);
        net.nodes[2].attribute.push(AttributeProto { name: "to".into(), r#type: kind, i, ..Default::default() });
        net.constants.push(floats("table", &[8], (0..8u8).map(f32::from).collect()));
        net.then("Gather", &["table", "last"])
    }

    /// Appends an operator. `last` stands for the value so far.
    pub fn then(mut self, operator: &str, inputs: &[&str]) -> Self {
        let index = self.nodes.len();
        self.nodes.push(NodeProto {
            name: format!("{operator}{index}"),
            op_type: operator.into(),
            input: inputs.iter().map(|name| name.replace("last", &format!("v{index}"))).collect(),
            output: vec![format!("v{}", index + 1)],
            ..Default::default()
        });
        self
    }

    pub fn with_input(self, input: [i64; 4]) -> Self {
        Self { input, ..self }
    }

    pub fn encode(self) -> Vec<u8> {
        let graph = GraphProto {
            name: "test".into(),
            input: vec![value("v0", &self.input)],
            output: vec![value(&format!("v{}", self.nodes.len()), &[1, self.outputs as i64])],
            node: self.nodes,
            initializer: self.constants,
            ..Default::default()
        };
        let opset_import = vec![OperatorSetIdProto { domain: String::new(), version: 17 }];
        ModelProto { ir_version: 8, opset_import, graph: Some(graph), ..Default::default() }.encode_to_vec()
    }
}

fn floats(name: &str, dims: &[i64], float_data: Vec<f32>) -> TensorProto {
    let data_type = DataType::Float as i32;
    TensorProto { name: name.into(), dims: dims.into(), data_type, float_data, ..Default::default() }
}

fn value(name: &str, shape: &[i64]) -> ValueInfoProto {
    let length = |&length| Dimension { value: Some(dimension::Value::DimValue(length)), ..Default::default() };
    let shape = Some(TensorShapeProto { dim: shape.iter().map(length).collect() });
    let tensor = type_proto::Value::TensorType(type_proto::Tensor { elem_type: DataType::Float as i32, shape });
    let kind = TypeProto { value: Some(tensor), ..Default::default() };
    ValueInfoProto { name: name.into(), r#type: Some(kind), ..Default::default() }
}
