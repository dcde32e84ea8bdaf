//! A network as real-valued operations, fused as they are added.
//!
//! A value is an integer source and a function that makes it real. Elementwise operations only change the function.
//! A kernel is emitted when a sum meets its quantisation, or when something needs a function's results as int8 codes.
//! So between two kernels the engine rounds once, however often the model asks for it, but it keeps every clip.

mod elementwise;
mod function;
mod operators;
mod storage;

use std::rc::Rc;

use forewarn_kernels::Rescale;

pub use function::Quant;
use function::Ramp;
pub use operators::{Convolution, Pooling};
pub(crate) use storage::Storage;

use crate::MAX_ELEMENTS;
use crate::float::{Export, Foreign, Order, Port};
use crate::node::{Lane, Node, Operation, Shape, Task, by_lane};

/// Why the int8 path does not cover an operation. The graph stays usable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unsupported(pub &'static str);

type Result<T> = std::result::Result<T, Unsupported>;

/// The graph keeps a record for each channel of each value.
const MAX_CHANNELS: usize = 1 << 16;

const NOT_QUANTISED: Unsupported = Unsupported("its input is not quantised");
const MISMATCH: Unsupported = Unsupported("its operands' shapes do not match");

/// A real-valued tensor of one picture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value(usize);

/// Vectors are by channel.
#[derive(Clone)]
enum Form {
    /// Functions of the sums of a node that still lacks its scales.
    Sums(Rc<Node>, Vec<Ramp>),
    /// Functions of stored codes.
    Codes(Rc<[Lane]>, Vec<Ramp>),
    /// Any one function of stored codes: its result for each, from -128 up.
    Curve(Rc<[Lane]>, Vec<f64>),
}

struct Entry {
    shape: Shape,
    form: Form,
    /// The codes to round to, should a kernel need this value stored.
    quants: Option<Rc<[Quant]>>,
    stored: Option<Stored>,
    /// What quantising it has given: a model may do that once for each reader.
    quantised: Vec<(Rc<[Quant]>, Value)>,
}

/// A value as int8 codes in memory.
#[derive(Clone)]
struct Stored {
    channels: Rc<[Lane]>,
    quants: Rc<[Quant]>,
}

pub struct Graph {
    entries: Vec<Entry>,
    storage: Storage,
    /// Elements of each port.
    ports: Vec<usize>,
    name: String,
}

impl Graph {
    /// A network whose input has this many elements.
    pub fn new(input: usize) -> Self {
        Self { entries: Vec::new(), storage: Storage::default(), ports: vec![input], name: String::new() }
    }

    /// Names the operations that follow, for reports.
    pub fn name(&mut self, name: &str) {
        name.clone_into(&mut self.name);
    }

    pub fn shape(&self, value: Value) -> Shape {
        self.entries[value.0].shape
    }

    pub fn import(&mut self, port: Port, shape: Shape, order: Order) -> Result<Value> {
        if shape.elements() != self.ports[port.0] {
            return Err(MISMATCH);
        }
        check_size(shape)?;
        let lanes = (0..shape.channels).collect();
        let node = Node::new(&self.name, Operation::Import { port, order }, Vec::new(), shape.size(), lanes);
        self.push_sums(node, vec![Ramp::line(1.0, 0.0); shape.channels], None)
    }

    pub fn export(&mut self, value: Value, order: Order) -> Result<Port> {
        let (Stored { channels, quants }, shape) = (self.store(value)?, self.shape(value));
        let (view, port) = (self.storage.view(&self.name, &channels), Port(self.ports.len()));
        let channels = view.lanes.iter().zip(&*quants).map(|(&lane, quant)| (lane, (quant.scale as f32, quant.zero)));
        let export = Export { port, order, shape, channels: channels.collect() };
        self.storage.tasks.push(Task::Export { from: view.span, export });
        self.ports.push(shape.elements());
        Ok(port)
    }

    /// Has `part` compute float tensors of these lengths.
    pub fn foreign(&mut self, inputs: Vec<Port>, lengths: &[usize], part: Box<dyn Foreign>) -> Vec<Port> {
        let outputs = self.ports.len()..self.ports.len() + lengths.len();
        self.ports.extend(lengths);
        self.storage.tasks.push(Task::Foreign { inputs, outputs: outputs.clone(), part });
        outputs.map(Port).collect()
    }

    /// Clips to the range of `quants`, one for all channels or one for each, and rounds to them if it has to.
    pub fn quantise(&mut self, value: Value, quants: &[Quant]) -> Result<Value> {
        let quants: Rc<[Quant]> = self.per_channel(value, quants)?.into();
        if !quants.iter().all(|quant| quant.scale.is_normal() && quant.scale > 0.0) {
            return Err(Unsupported("a scale is not a positive number"));
        }
        let Entry { shape, form, quantised, .. } = &self.entries[value.0];
        if let Some(&(_, known)) = quantised.iter().find(|(known, _)| *known == quants) {
            return Ok(known);
        }
        let result = match (*shape, form.clone()) {
            (shape, Form::Sums(node, ramps)) => {
                let stored = self.emit_sums(&node, &ramps, quants.clone());
                self.push_stored(shape, stored)
            }
            (_, form) => {
                let ranges: Vec<_> = match form {
                    Form::Codes(_, ramps) => {
                        ramps.iter().zip(&*quants).map(|(ramp, &quant)| ramp.range_in(quant)).collect()
                    }
                    _ => quants.iter().map(|quant| quant.range()).collect(),
                };
                let clipped = self.clip_channels(value, &ranges)?;
                self.entries[clipped.0].quants = Some(quants.clone());
                clipped
            }
        };
        self.entries[value.0].quantised.push((quants, result));
        Ok(result)
    }

    /// Its nodes and its ports' lengths. The values, which take more memory than the weights may, are freed.
    pub(crate) fn into_parts(self) -> (Storage, Vec<usize>) {
        (self.storage, self.ports)
    }

    fn per_channel<T: Clone>(&self, value: Value, given: &[T]) -> Result<Vec<T>> {
        match (given, self.shape(value).channels) {
            ([one], channels) => Ok(vec![one.clone(); channels]),
            (each, channels) if each.len() == channels => Ok(each.to_vec()),
            _ => Err(MISMATCH),
        }
    }

    fn push(&mut self, shape: Shape, form: Form, quants: Option<Rc<[Quant]>>) -> Value {
        self.entries.push(Entry { shape, form, quants, stored: None, quantised: Vec::new() });
        Value(self.entries.len() - 1)
    }

    fn push_sums(&mut self, node: Node, ramps: Vec<Ramp>, quants: Option<Rc<[Quant]>>) -> Result<Value> {
        check_size(node.shape())?;
        Ok(self.push(node.shape(), Form::Sums(node.into(), ramps), quants))
    }

    fn push_stored(&mut self, shape: Shape, Stored { channels, quants }: Stored) -> Value {
        let ramps = quants.iter().copied().map(Ramp::dequantise).collect();
        self.push(shape, Form::Codes(channels, ramps), Some(quants))
    }

    /// The value as codes: the ones it is a function of if they will do, or else new ones.
    fn store(&mut self, value: Value) -> Result<Stored> {
        if let Entry { form: Form::Codes(channels, ramps), stored: None, .. } = &self.entries[value.0]
            && let Some(quants) = ramps.iter().map(Ramp::as_quant).collect()
        {
            return Ok(Stored { channels: channels.clone(), quants });
        }
        self.round(value)
    }

    /// The value as codes of one scale, which is what a sum across channels needs.
    fn store_evenly(&mut self, value: Value) -> Result<Stored> {
        let is_even = |stored: &Stored| stored.quants.iter().all(|quant| quant.scale == stored.quants[0].scale);
        let stored = Some(self.store(value)?).filter(is_even).map_or_else(|| self.round(value), Ok)?;
        Some(stored).filter(is_even).ok_or(Unsupported("its input has a scale for each channel"))
    }

    /// Emits the kernel that rounds the value to its own codes, once.
    fn round(&mut self, value: Value) -> Result<Stored> {
        let Entry { shape, form, quants, stored, .. } = &self.entries[value.0];
        if let Some(stored) = stored {
            return Ok(stored.clone());
        }
        // One function of codes has a known range, so it can do without the model's word on that.
        let spanning = || Some(vec![Quant::spanning(&self.as_curve(value)?.1)?; shape.channels].into());
        let (size, quants) = (shape.size(), quants.clone().or_else(spanning).ok_or(NOT_QUANTISED)?);
        let stored = match form.clone() {
            Form::Sums(node, ramps) => self.emit_sums(&node, &ramps, quants),
            Form::Codes(channels, ramps) => {
                let view = self.storage.view(&self.name, &channels);
                let second = rescales(&view.lanes, &ramps, &quants, 1);
                let node = Node::new(&self.name, Operation::Ramp { second }, vec![view.span], size, view.lanes);
                self.emit_sums(&node, &ramps, quants)
            }
            Form::Curve(channels, results) => {
                let view = self.storage.view(&self.name, &channels);
                let entries = results.iter().map(|&result| quants[0].code(result)).collect();
                let node = Node::new(&self.name, Operation::Table { entries }, vec![view.span], size, view.lanes);
                Stored { channels: self.storage.add(node).into(), quants: vec![quants[0]; channels.len()].into() }
            }
        };
        self.entries[value.0].stored = Some(stored.clone());
        Ok(stored)
    }

    fn emit_sums(&mut self, node: &Node, ramps: &[Ramp], quants: Rc<[Quant]>) -> Stored {
        let node = Node { rescales: rescales(&node.lanes, ramps, &quants, 0), ..node.clone() };
        Stored { channels: self.storage.add(node).into(), quants }
    }
}

/// One line of each channel's ramp, by lane.
fn rescales(lanes: &[usize], ramps: &[Ramp], quants: &[Quant], line: usize) -> Vec<Rescale> {
    by_lane(lanes, Rescale::UNUSED, ramps.iter().zip(quants).map(|(ramp, &quant)| ramp.rescales(quant)[line]))
}

fn check_size(shape: Shape) -> Result<()> {
    match shape.elements() {
        1..=MAX_ELEMENTS if shape.channels <= MAX_CHANNELS => Ok(()),
        _ => Err(Unsupported("a tensor is empty or too large")),
    }
}
