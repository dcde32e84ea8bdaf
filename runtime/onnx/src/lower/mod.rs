//! Walks a model's nodes in order, and gives each to the engine if it can take it.
//!
//! A node that it cannot take is only noted. When its result is quantised again, or is the model's output, everything
//! since the last quantised tensors is cut out for tract, so it costs no other node its speed.

mod channels;
mod constants;
mod elementwise;
mod islands;
mod quantisation;
mod view;
mod windows;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use forewarn_engine::{Graph, Order, Port, Unsupported, Value};
use tract_onnx::pb::{NodeProto, TensorProto};
use tract_onnx::prelude::Tensor;

use crate::model::Model;
use crate::node::Node;
use crate::{Error, Result};
use quantisation::Codes;

/// Why a node was not lowered.
enum Miss {
    /// tract will run it.
    Unsupported(&'static str),
    /// The model cannot run at all.
    Fatal(Error),
}

impl From<Unsupported> for Miss {
    fn from(Unsupported(reason): Unsupported) -> Self {
        Self::Unsupported(reason)
    }
}

impl<E: Into<Error>> From<E> for Miss {
    fn from(error: E) -> Self {
        Self::Fatal(error.into())
    }
}

type Lowered<T> = std::result::Result<T, Miss>;

const UNUSUAL: Miss = Miss::Unsupported("the int8 path does not cover this form of it");

fn require(condition: bool) -> Lowered<()> {
    if condition { Ok(()) } else { Err(UNUSUAL) }
}

const NO_PADDING: [[usize; 2]; 2] = [[0; 2]; 2];

/// An ONNX tensor that the engine computes.
#[derive(Clone)]
struct Tracked {
    value: Value,
    /// The value's elements in this order, cut into these axes, are the ONNX tensor.
    order: Order,
    dims: Vec<usize>,
    /// Where the ONNX tensor holds integers: how they stand for the value.
    codes: Option<Codes>,
    /// Whether the model itself has rounded it, so that tract loses nothing by starting from it.
    is_rounded: bool,
    /// Zeros around the value that `dims` counts, and that its reader must add.
    padding: [[usize; 2]; 2],
}

impl Tracked {
    /// Whether its elements can change places without their scales having to follow.
    fn is_real_or_of_one_scale(&self) -> bool {
        self.codes.as_ref().is_none_or(|codes| codes.quants.len() == 1)
    }

    /// A new float tensor of the same shape.
    fn with(&self, value: Value) -> Self {
        Self { value, codes: None, is_rounded: false, ..self.clone() }
    }
}

/// A tensor in float.
#[derive(Clone)]
pub(crate) struct Float {
    pub port: Port,
    pub dims: Vec<usize>,
}

struct Lowering<'a> {
    model: &'a Model,
    graph: Graph,
    tracked: HashMap<&'a str, Tracked>,
    floats: HashMap<String, Float>,
    /// Results of nodes that do not depend on the picture, and those of them that were asked for.
    constant: HashSet<&'a str>,
    evaluated: HashMap<String, Rc<Tensor>>,
    /// The shapes of tracked tensors, which make their `Shape` nodes constant.
    shapes: HashMap<&'a str, TensorProto>,
    /// Why each node that stays in float does, unless it is merely downstream of another.
    reasons: HashMap<usize, String>,
}

/// The engine's graph, its output, and the first input of node `tapped` if that is computed from the picture.
/// Given a reason to, it leaves the whole model to tract.
pub(crate) fn lower(
    model: &Model,
    whole_in_float: Option<String>,
    tapped: Option<usize>,
) -> Result<(Graph, Float, Option<Float>)> {
    let input = Float { port: Port::INPUT, dims: model.input_dims.clone() };
    let mut lowering = Lowering {
        model,
        graph: Graph::new(input.dims.iter().product()),
        tracked: HashMap::new(),
        floats: HashMap::from([(model.input.clone(), input.clone())]),
        constant: HashSet::new(),
        evaluated: HashMap::new(),
        shapes: HashMap::new(),
        reasons: whole_in_float
            .iter()
            .flat_map(|reason| (0..model.nodes.len()).map(|index| (index, reason.clone())))
            .collect(),
    };
    lowering.graph.name(&model.input);
    if let (None, Ok(tracked)) = (&whole_in_float, lowering.import(&input, 0)) {
        lowering.tracked.insert(&model.input, tracked);
    }
    let mut tap = None;
    for (index, node) in model.nodes.iter().enumerate() {
        if tapped == Some(index) {
            tap = node.operand(0).map_or(Ok(None), |name| lowering.tap(name))?;
        }
        if !lowering.note_constant(node)? && whole_in_float.is_none() {
            lowering.visit(index, node)?;
        }
    }
    let output = lowering.float(&model.output)?;
    Ok((lowering.graph, output, tap))
}

impl<'a> Lowering<'a> {
    fn visit(&mut self, index: usize, node: &'a NodeProto) -> Result<()> {
        let is_known = |name: &&str| self.tracked.contains_key(name) || self.is_constant(name);
        if node.op_type != "QuantizeLinear" && !node.reads().iter().all(is_known) {
            return Ok(());
        }
        self.graph.name(node.label());
        let reason = match self.operator(index, node) {
            Ok(results) if node.output.iter().skip(results.len()).all(String::is_empty) => {
                self.tracked.extend(node.output.iter().map(String::as_str).zip(results));
                return Ok(());
            }
            Ok(_) => "the int8 path gives only its first output",
            Err(Miss::Unsupported(reason)) => reason,
            Err(Miss::Fatal(error)) => return Err(error),
        };
        self.reasons.insert(index, format!("{} {}: {reason}", node.op_type, node.label()));
        Ok(())
    }

    fn operator(&mut self, index: usize, node: &NodeProto) -> Lowered<Vec<Tracked>> {
        require(matches!(&node.domain[..], "" | "ai.onnx") || node.op_type.ends_with("izeLinear"))?;
        Ok(vec![match &node.op_type[..] {
            "QuantizeLinear" => self.quantise(index, node),
            "DequantizeLinear" => self.dequantise(node),
            "Cast" => self.cast(node),
            "Identity" | "Dropout" => self.any(node, 0),
            "Conv" => self.convolution(node),
            "Gemm" | "MatMul" => self.fully_connected(node),
            "MaxPool" | "AveragePool" => self.pool(node),
            "GlobalAveragePool" | "GlobalMaxPool" | "ReduceMean" | "ReduceMax" => self.reduce(node),
            "Pad" => self.pad(node),
            "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" => self.reshape(node),
            "Expand" => self.expand(node),
            "Transpose" => self.transpose(node),
            "Concat" => self.concat(node),
            "Split" => return self.split(node),
            "Slice" => self.slice(node),
            "Gather" => self.gather(node),
            "Add" | "Sum" | "Sub" | "Mul" | "Div" | "Min" | "Max" | "PRelu" => self.binary(node),
            "BatchNormalization" => self.batch_norm(node),
            "Clip" => self.clip(node),
            _ => self.activation(node),
        }?])
    }

    /// An input in whatever state.
    fn any(&self, node: &NodeProto, index: usize) -> Lowered<Tracked> {
        node.operand(index).and_then(|name| self.tracked.get(name)).cloned().ok_or(UNUSUAL)
    }

    /// An input whose elements are to be moved or picked: integers of one scale will do.
    fn movable(&self, node: &NodeProto, index: usize) -> Lowered<Tracked> {
        let input = self.any(node, index)?;
        require(input.padding == NO_PADDING && input.is_real_or_of_one_scale())?;
        Ok(input)
    }

    /// An input to compute with.
    fn real(&self, node: &NodeProto, index: usize) -> Lowered<Tracked> {
        Some(self.movable(node, index)?).filter(|input| input.codes.is_none()).ok_or(UNUSUAL)
    }
}
