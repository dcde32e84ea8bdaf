//! Runs a part of a model in float.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use forewarn_engine::{Foreign, Layer};
use tract_onnx::data_resolver::FopenDataResolver;
use tract_onnx::pb::{GraphProto, ModelProto, NodeProto, OperatorSetIdProto, TensorProto, ValueInfoProto};
use tract_onnx::prelude::*;
use tract_onnx::tract_core::internal::ensure;
use tract_onnx::tract_core::ops::Cost;
use tract_onnx::{Onnx, pb};

use crate::model::check_elements;
use crate::node::Node;
use crate::{Error, Result, refuse};

static ONNX: LazyLock<Onnx> = LazyLock::new(onnx);

impl From<TractError> for Error {
    fn from(error: TractError) -> Self {
        Self::Model(
            format!("{error:#}").split_whitespace().collect::<Vec<_>>().join(" ").replace(char::is_control, "?"),
        )
    }
}

/// tract takes a model to be well formed, and may panic on one that is not.
fn guarded<T>(work: impl FnOnce() -> TractResult<T>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => Ok(result?),
        Err(_) => refuse!("an operator is malformed"),
    }
}

pub(crate) fn decode(tensor: &TensorProto) -> Result<Tensor> {
    guarded(|| tract_onnx::tensor::load_tensor(&FopenDataResolver, tensor, None))
}

/// A float tensor's name and shape.
type Shaped = (String, Vec<usize>);

/// Nodes cut out of a model.
#[derive(Default)]
pub(crate) struct Part {
    pub nodes: Vec<NodeProto>,
    pub initialisers: Vec<TensorProto>,
    pub inputs: Vec<Shaped>,
    pub outputs: Vec<String>,
}

impl Part {
    /// Works out the type and shape of every tensor.
    pub fn analyse(self, opsets: &[OperatorSetIdProto]) -> Result<TypedModel> {
        if let Some(node) = self.nodes.iter().find(|node| !ONNX.op_register.0.contains_key(&node.op_type)) {
            refuse!("operator {:?}, at {:?}, is not supported", node.op_type, node.label());
        }
        let float = pb::type_proto::Tensor { elem_type: pb::tensor_proto::DataType::Float as i32, shape: None };
        let float = pb::TypeProto { value: Some(pb::type_proto::Value::TensorType(float)), ..Default::default() };
        let port =
            |name: &String| ValueInfoProto { name: name.clone(), r#type: Some(float.clone()), ..Default::default() };
        let graph = GraphProto {
            input: self.inputs.iter().map(|(name, _)| port(name)).collect(),
            output: self.outputs.iter().map(|name| ValueInfoProto { r#type: None, ..port(name) }).collect(),
            node: self.nodes,
            initializer: self.initialisers,
            ..GraphProto::default()
        };
        let proto = ModelProto { graph: Some(graph), opset_import: opsets.into(), ..ModelProto::default() };
        let model = guarded(|| {
            let mut model = ONNX.model_for_proto_model(&proto)?;
            for (index, (_, dims)) in self.inputs.iter().enumerate() {
                model.set_input_fact(index, f32::fact(dims).into())?;
            }
            model.analyse(false)?;
            check_pools(&model)?;
            model.into_typed()
        })?;
        for node in model.nodes() {
            for dims in node.outputs.iter().filter_map(|output| output.fact.shape.as_concrete()) {
                check_elements(&node.name, dims.iter().copied())?;
            }
        }
        Ok(model)
    }

    /// The first output of a part that has no inputs.
    pub fn evaluate(self, opsets: &[OperatorSetIdProto]) -> Result<Tensor> {
        let model = self.analyse(opsets)?;
        guarded(|| Ok(model.into_runnable()?.run(tvec![])?.remove(0).into_tensor()))
    }
}

/// tract would fold a pool of nothing into an arbitrary constant.
fn check_pools(model: &InferenceModel) -> TractResult<()> {
    for node in model.nodes().iter().filter(|node| node.op.name().ends_with("Pool")) {
        for fact in model.node_input_facts(node.id)? {
            let is_empty = fact.shape.as_concrete_finite()?.is_some_and(|dims| dims.contains(&0));
            ensure!(!is_empty, "{:?} pools a tensor that has no elements", node.name);
        }
    }
    Ok(())
}

/// A part as a step of the engine's plan.
pub(crate) struct Island {
    plan: Arc<TypedRunnableModel>,
    input_dims: Vec<Vec<usize>>,
    layer: Layer,
}

impl Island {
    /// Keeps the first output, and those others that are float32 of a fixed shape. Returns their names and shapes.
    pub fn new(part: Part, opsets: &[OperatorSetIdProto], name: &str, reason: String) -> Result<(Self, Vec<Shaped>)> {
        let operators = part.nodes.iter().map(|node| &node.op_type[..]);
        let operators: BTreeSet<_> = operators.filter(|op| !op.ends_with("izeLinear") && *op != "Identity").collect();
        let operation = Vec::from_iter(operators).join(", ");
        let (input_dims, names) = (part.inputs.iter().map(|(_, dims)| dims.clone()).collect(), part.outputs.clone());
        let mut model = part.analyse(opsets)?;

        let (mut outlets, mut outputs) = (Vec::new(), Vec::new());
        for (&outlet, name) in model.outputs.iter().zip(names) {
            let fact = model.outlet_fact(outlet)?;
            match fact.shape.as_concrete() {
                Some(dims) if outputs.is_empty() || fact.datum_type == DatumType::F32 => {
                    outlets.push(outlet);
                    outputs.push((name, dims.to_vec()));
                }
                None if outputs.is_empty() => refuse!("the shape of {name:?} depends on the picture"),
                _ => (),
            }
        }
        model.select_output_outlets(&outlets)?;
        // tract's optimiser fails on some valid graphs, such as int8 requantised to uint8. They still run as they are.
        let optimised = guarded(|| model.clone().into_optimized());
        let (output_shape, macs) = (outputs[0].1.clone(), guarded(|| macs(&model))?);
        let layer =
            Layer { name: name.into(), operation, kernel: "tract".into(), output_shape, macs, fallback: Some(reason) };
        Ok((Self { plan: guarded(|| optimised.unwrap_or(model).into_runnable())?, input_dims, layer }, outputs))
    }
}

fn macs(model: &TypedModel) -> TractResult<u64> {
    let mut total = 0_u64;
    for node in model.nodes() {
        for (cost, count) in node.op.cost(&model.node_input_facts(node.id)?)? {
            if let (Cost::FMA(_), Ok(count)) = (cost, count.to_i64()) {
                total = total.saturating_add(count.unsigned_abs());
            }
        }
    }
    Ok(total)
}

impl Foreign for Island {
    fn layer(&self) -> Layer {
        self.layer.clone()
    }

    fn run(&self, inputs: &[&[f32]], outputs: &mut [Vec<f32>]) -> std::result::Result<(), String> {
        let result = guarded(|| {
            let inputs = self.input_dims.iter().zip(inputs).map(|(dims, values)| Tensor::from_shape(dims, values));
            let results = self.plan.run(inputs.map(|tensor| Ok(tensor?.into())).collect::<TractResult<_>>()?)?;
            for (output, result) in outputs.iter_mut().zip(results) {
                output.copy_from_slice(result.cast_to::<f32>()?.try_as_plain_ram()?.as_slice()?);
            }
            Ok(())
        });
        result.map_err(|error| error.to_string())
    }
}
