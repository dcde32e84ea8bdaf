//! Loads ONNX files: what is quantised to 8 bits runs in the engine, and the rest in float through tract.

mod file;
mod lower;
mod model;
mod node;
mod qoperator;
mod tract;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use forewarn_engine::{Cpu, Layer, self_test};
use forewarn_engine::{Plan, PlanError, RunError};
use prost::Message;
use tract_onnx::pb::ModelProto;

pub use crate::file::MAX_BYTES;
use crate::model::Model;

/// Why a model cannot be loaded or run. One line; it does not name the file.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("{0}")]
    Model(String),
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error(transparent)]
    Run(#[from] RunError),
}

type Result<T> = std::result::Result<T, Error>;

macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::Error::Model(format!($($message)*)))
    };
}
use refuse;

/// The bytes of a model that needs no side file: the file's own, or else a copy with the weights inside.
pub fn self_contained(path: &Path) -> Result<Vec<u8>> {
    match file::read(path)? {
        (proto, file::SideFiles::Inlined) => Ok(proto.encode_to_vec()),
        (_, file::SideFiles::None) => Ok(std::fs::read(path)?),
    }
}

/// A loaded model with one float input and one float output. Clones share the weights.
#[derive(Clone)]
pub struct Network {
    plan: Arc<Plan>,
    input_shape: Vec<usize>,
    output_shape: Vec<usize>,
}

impl Network {
    /// Loads a file, and the side files it names.
    pub fn load(path: &Path) -> Result<Self> {
        Self::new(file::read(path)?.0, Cpu::fastest())
    }

    /// Loads a model that has no side file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::for_cpu(bytes, Cpu::fastest())
    }

    /// Like `from_bytes`, with the kernels of another instruction set. The results are the same.
    pub fn for_cpu(bytes: &[u8], cpu: Cpu) -> Result<Self> {
        Self::new(file::decode(bytes, None)?.0, cpu)
    }

    fn new(proto: ModelProto, cpu: Cpu) -> Result<Self> {
        let model = Model::new(proto)?;
        let plan = |whole_in_float| -> Result<_> {
            let (graph, output) = lower::lower(&model, whole_in_float)?;
            Ok((Plan::new(graph, output.port, cpu)?, output.dims))
        };
        let is_quantised = model.nodes.iter().any(|node| node.op_type == "QuantizeLinear");
        let (plan, output_shape) = match plan((!is_quantised).then(|| "the model is not quantised".into())) {
            Err(Error::Plan(error @ PlanError::OutOfRange(..))) => plan(Some(error.to_string())),
            planned => planned,
        }?;
        Ok(Self { plan: plan.into(), input_shape: model.input_dims, output_shape })
    }

    /// The input's shape as the file gives it, with 1 for a symbolic batch size.
    pub fn input_shape(&self) -> &[usize] {
        &self.input_shape
    }

    pub fn output_shape(&self) -> &[usize] {
        &self.output_shape
    }

    pub fn layers(&self) -> &[Layer] {
        self.plan.layers()
    }

    /// Working memory for one inference at a time, spread over `threads` threads.
    pub fn session(&self, threads: usize) -> Result<Session> {
        Ok(Session(forewarn_engine::Session::new(self.plan.clone(), threads)?))
    }
}

pub struct Session(forewarn_engine::Session);

impl Session {
    /// One inference. `input` is laid out as `input_shape` says.
    pub fn run(&mut self, input: &[f32]) -> Result<&[f32]> {
        Ok(self.0.run(input)?)
    }

    /// One inference, which adds each layer's time to its entry of `times`.
    pub fn profile(&mut self, input: &[f32], times: &mut [Duration]) -> Result<()> {
        Ok(self.0.profile(input, times)?)
    }
}
