//! A model's graph, checked and indexed.

use std::collections::{BTreeSet, HashMap};

use forewarn_engine::MAX_ELEMENTS;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::tensor_shape_proto::dimension::Value::DimValue;
use tract_onnx::pb::type_proto::Value::TensorType;
use tract_onnx::pb::{ModelProto, NodeProto, OperatorSetIdProto, TensorProto, ValueInfoProto};

use crate::node::{Node, node};
use crate::{Result, qoperator, refuse};

const MAX_NODES: usize = 50_000;
/// For a window's taps, and for any one stride or padding. tract's arithmetic on them is not checked.
const MAX_WINDOW: i64 = 1 << 20;
/// tract reads one number from some of their inputs, without looking whether there is one.
const READ_A_SCALAR: [&str; 14] = [
    "Clip",
    "CumSum",
    "DFT",
    "DequantizeLinear",
    "Dropout",
    "If",
    "NonMaxSuppression",
    "OneHot",
    "Pad",
    "QuantizeLinear",
    "Range",
    "STFT",
    "TopK",
    "Trilu",
];

pub(crate) struct Model {
    /// In QDQ form, each after those it reads from.
    pub nodes: Vec<NodeProto>,
    /// The node that makes each tensor.
    pub makers: HashMap<String, usize>,
    pub initialisers: HashMap<String, TensorProto>,
    pub opsets: Vec<OperatorSetIdProto>,
    pub input: String,
    pub input_dims: Vec<usize>,
    /// Made by a node.
    pub output: String,
}

impl Model {
    pub fn new(proto: ModelProto) -> Result<Self> {
        let Some(graph) = proto.graph else { refuse!("it is not an ONNX model: it has no graph") };
        if graph.node.len() > MAX_NODES {
            refuse!("it has {} operators, and the limit is {MAX_NODES}", graph.node.len());
        }
        let initialisers: HashMap<_, _> = graph.initializer.into_iter().map(|t| (t.name.clone(), t)).collect();
        let inputs: Vec<_> = graph.input.iter().filter(|input| !initialisers.contains_key(&input.name)).collect();
        let ([input], [output]) = (&inputs[..], &graph.output[..]) else {
            refuse!("it has {} inputs and {} outputs; export it with one of each", inputs.len(), graph.output.len());
        };
        let mut model = Self {
            nodes: Vec::new(),
            makers: HashMap::new(),
            initialisers,
            opsets: proto.opset_import,
            input: input.name.clone(),
            input_dims: input_dims(input)?,
            output: format!("{}:output", output.name),
        };
        let last = node("Identity", &[&output.name], &model.output);
        graph.node.into_iter().flat_map(qoperator::expand).chain([last]).try_for_each(|node| model.add(node))?;
        Ok(model)
    }

    fn add(&mut self, mut node: NodeProto) -> Result<()> {
        let exists =
            |name: &str| name == self.input || self.makers.contains_key(name) || self.initialisers.contains_key(name);
        if let Some(name) = (0..node.input.len()).filter_map(|index| node.operand(index)).find(|name| !exists(name)) {
            refuse!("{} {:?} reads {name:?}, which nothing before it makes", node.op_type.escape_debug(), node.label());
        }
        if node.output.is_empty() || node.output.iter().any(|name| !name.is_empty() && exists(name)) {
            refuse!(
                "{} {:?} makes nothing, or something that exists already",
                node.op_type.escape_debug(),
                node.label()
            );
        }
        if let Some(flaw) = self.flaw_of(&node) {
            refuse!("{} {:?} has {flaw}", node.op_type.escape_debug(), node.label());
        }
        // ONNX allows only one of the two. Given both, the engine and tract would each follow another.
        if !matches!(node.text("auto_pad"), None | Some(b"" | b"NOTSET")) {
            node.attribute.retain(|attribute| attribute.name != "pads");
        }
        if let ("Constant", [value]) = (&node.op_type[..], &mut node.attribute[..])
            && let Some(tensor) = value.t.take()
        {
            self.initialisers.insert(node.output[0].clone(), TensorProto { name: node.output[0].clone(), ..tensor });
            return Ok(());
        }
        self.makers.extend(node.output.iter().map(|name| (name.clone(), self.nodes.len())));
        self.nodes.push(node);
        Ok(())
    }

    /// What would crash or hang tract, or has no defined result.
    fn flaw_of(&self, node: &NodeProto) -> Option<&'static str> {
        let lengths = |name| node.find(name).into_iter().flat_map(|attribute| attribute.ints.iter().copied());
        let mut window = ["kernel_shape", "strides", "dilations"].into_iter().flat_map(lengths);
        let dilations = lengths("dilations").chain(std::iter::repeat(1));
        let spans = lengths("kernel_shape").zip(dilations).map(|(taps, step)| (taps - 1) * step + 1);
        let is_source = node.op_type == "Constant" || node.op_type.starts_with("Random");
        let is_empty = |name| self.initialisers.get(name).is_some_and(|tensor| tensor.dims.contains(&0));
        if !is_source && node.input.iter().all(String::is_empty) {
            Some("no input")
        } else if window.any(|length| !(1..=MAX_WINDOW).contains(&length))
            || lengths("kernel_shape").fold(1, i64::saturating_mul) > MAX_WINDOW
            || lengths("pads").any(|length| !(-MAX_WINDOW..=MAX_WINDOW).contains(&length))
        {
            Some("an empty window, or a window or padding of more than 2²⁰")
        } else if lengths("perm").count() != BTreeSet::from_iter(lengths("perm")).len() {
            Some("an axis twice in its `perm`")
        } else if node.op_type == "MaxPool" && lengths("pads").zip(spans.cycle()).any(|(pad, span)| pad >= span) {
            Some("a window that lies wholly in its padding")
        } else {
            (READ_A_SCALAR.contains(&&node.op_type[..]) && node.input.iter().any(is_empty)).then_some("an empty input")
        }
    }

    /// The last node that applies weights. Stored calibrations depend on which it is.
    pub fn head(&self) -> Option<usize> {
        let &last = self.makers.get(self.maker(&self.output)?.operand(0)?)?;
        self.nodes[..=last].iter().rposition(|node| matches!(&node.op_type[..], "Conv" | "Gemm" | "MatMul"))
    }

    /// The operator that computes the output, past those that only round or reshape it.
    pub fn last_operator(&self) -> Option<&str> {
        let passes_on = ["Identity", "QuantizeLinear", "DequantizeLinear", "Cast", "Reshape", "Flatten", "Squeeze"];
        let backwards = std::iter::successors(self.maker(&self.output), |node| self.maker(node.operand(0)?));
        backwards.map(|node| &node.op_type[..]).find(|operator| !passes_on.contains(operator))
    }

    pub fn maker(&self, name: &str) -> Option<&NodeProto> {
        self.makers.get(name).map(|&index| &self.nodes[index])
    }
}

fn input_dims(input: &ValueInfoProto) -> Result<Vec<usize>> {
    let name = &input.name;
    let tensor = input.r#type.as_ref().and_then(|kind| kind.value.as_ref()).map(|TensorType(tensor)| tensor);
    let Some(shape) = tensor.filter(|tensor| tensor.elem_type == DataType::Float as i32).and_then(|t| t.shape.as_ref())
    else {
        refuse!("its input {name:?} is not a float32 tensor of known shape; export it so");
    };
    let dims = shape.dim.iter().enumerate().map(|(axis, dim)| match dim.value {
        Some(DimValue(length @ 1..)) => Ok(length as usize),
        _ if axis == 0 => Ok(1),
        _ => refuse!("axis {axis} of its input {name:?} has no fixed length; export it at the size you will use"),
    });
    let dims = dims.collect::<Result<Vec<_>>>()?;
    check_elements(name, dims.iter().copied())?;
    Ok(dims)
}

pub(crate) fn check_elements(name: &str, dims: impl IntoIterator<Item = usize>) -> Result<usize> {
    match dims.into_iter().fold(1, usize::saturating_mul) {
        elements @ ..=MAX_ELEMENTS => Ok(elements),
        elements => refuse!("tensor {name:?} has {elements} elements, and the limit is {MAX_ELEMENTS}"),
    }
}
