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

use forewarn_engine::seal::{Check, Damage, Regions};
pub use forewarn_engine::{Cpu, Layer, self_test};
use forewarn_engine::{Plan, PlanError, RunError};
use prost::Message;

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

impl Error {
    /// What a check found, if that is why an inference failed.
    pub fn damage(&self) -> Option<Damage> {
        if let Self::Run(RunError::Damaged(damage)) = self { Some(*damage) } else { None }
    }
}

type Result<T> = std::result::Result<T, Error>;

macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::Error::Model(format!($($message)*)))
    };
}
use refuse;

/// A loaded model with one float input and one float output. Clones share the weights.
#[derive(Clone)]
pub struct Network {
    plan: Arc<Plan>,
    input_shape: Vec<usize>,
    output_shape: Vec<usize>,
    features: Option<Features>,
    is_quantised: bool,
    ends_in_softmax: bool,
}

/// The plan's second output.
#[derive(Clone, Copy)]
struct Features {
    count: usize,
    /// Neighbouring values that are averaged into one feature.
    pixels: usize,
}

impl Network {
    /// Loads a file, and the side files it names.
    pub fn load(path: &Path) -> Result<Self> {
        Self::new(&Model::new(file::read(path)?.0)?, Cpu::fastest(), None)
    }

    /// Like `load`, with the bytes of a model that needs no side file: the file's own, or a copy with the weights inside.
    pub fn load_self_contained(path: &Path) -> Result<(Self, Vec<u8>)> {
        let (proto, side_files) = file::read(path)?;
        let bytes = match side_files {
            file::SideFiles::Inlined => proto.encode_to_vec(),
            file::SideFiles::None => std::fs::read(path)?,
        };
        Ok((Self::new(&Model::new(proto)?, Cpu::fastest(), None)?, bytes))
    }

    /// Loads a model that has no side file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::for_cpu(bytes, Cpu::fastest())
    }

    /// Like `from_bytes`, with the kernels of another instruction set. The results are the same.
    pub fn for_cpu(bytes: &[u8], cpu: Cpu) -> Result<Self> {
        Self::new(&Model::new(file::decode(bytes, None)?.0)?, cpu, None)
    }

    /// Like `from_bytes`, for sessions that also give the last features, if the model has any: the input of its last
    /// `Gemm` or `MatMul`, or that of its last `Conv` averaged over the pixels.
    pub fn with_features(bytes: &[u8]) -> Result<Self> {
        let model = Model::new(file::decode(bytes, None)?.0)?;
        // Features that are not float32, for one, cannot be passed between two parts of a model.
        Self::new(&model, Cpu::fastest(), model.head()).or_else(|_| Self::new(&model, Cpu::fastest(), None))
    }

    fn new(model: &Model, cpu: Cpu, head: Option<usize>) -> Result<Self> {
        let plan = |whole_in_float| -> Result<_> {
            let (graph, output, tap) = lower::lower(model, whole_in_float, head)?;
            let ports = [output.port].into_iter().chain(tap.as_ref().map(|tap| tap.port));
            Ok((Plan::new(graph, ports.collect(), cpu)?, output.dims, tap))
        };
        let is_quantised = model.nodes.iter().any(|node| node.op_type == "QuantizeLinear");
        let (plan, output_shape, tap) = match plan((!is_quantised).then(|| "the model is not quantised".into())) {
            Err(Error::Plan(error @ PlanError::OutOfRange(..))) => plan(Some(error.to_string())),
            planned => planned,
        }?;
        let features = tap.zip(head).map(|(tap, head)| {
            let cut = if model.nodes[head].op_type == "Conv" { tap.dims.len().min(2) } else { tap.dims.len() };
            Features { count: tap.dims[..cut].iter().product(), pixels: tap.dims[cut..].iter().product() }
        });
        Ok(Self {
            plan: plan.into(),
            input_shape: model.input_dims.clone(),
            output_shape,
            features: features.filter(|features| features.pixels > 0),
            is_quantised,
            ends_in_softmax: model.last_operator() == Some("Softmax"),
        })
    }

    /// The input's shape as the file gives it, with 1 for a symbolic batch size.
    pub fn input_shape(&self) -> &[usize] {
        &self.input_shape
    }

    pub fn output_shape(&self) -> &[usize] {
        &self.output_shape
    }

    /// How many features its sessions give.
    pub fn features(&self) -> usize {
        self.features.map_or(0, |features| features.count)
    }

    /// Whether any of it is.
    pub fn is_quantised(&self) -> bool {
        self.is_quantised
    }

    pub fn ends_in_softmax(&self) -> bool {
        self.ends_in_softmax
    }

    pub fn layers(&self) -> &[Layer] {
        self.plan.layers()
    }

    /// Over how many inferences a check of its constants is best spread. Those of layers in float are never checked.
    pub fn slices(&self) -> usize {
        self.plan.slices()
    }

    /// Checks all its constants, and returns how many bits it has put right. `None` where it is ruined.
    pub fn scrub(&self) -> Option<u32> {
        self.plan.scrub()
    }

    /// Where its constants lie.
    pub fn regions(&self) -> Regions {
        self.plan.regions()
    }

    /// Working memory for one inference at a time, spread over `threads` threads.
    pub fn session(&self, threads: usize) -> Result<Session> {
        Ok(Session { engine: forewarn_engine::Session::new(self.plan.clone(), threads)?, features: self.features })
    }
}

pub struct Session {
    engine: forewarn_engine::Session,
    features: Option<Features>,
}

impl Session {
    /// One inference. `input` is laid out as `input_shape` says.
    pub fn run(&mut self, input: &[f32]) -> Result<&[f32]> {
        Ok(self.engine.run(input, Check::Off)?)
    }

    /// One inference's output, and its last features. There are none unless the network was loaded with them.
    pub fn run_with_features(&mut self, input: &[f32], check: Check) -> Result<(&[f32], Vec<f32>)> {
        self.engine.run(input, check)?;
        let averaged = self.features.map(|Features { pixels, .. }| {
            self.engine.output(1).chunks(pixels).map(|plane| plane.iter().sum::<f32>() / pixels as f32).collect()
        });
        Ok((self.engine.output(0), averaged.unwrap_or_default()))
    }

    /// One inference, which adds each layer's time to its entry of `times`.
    pub fn profile(&mut self, input: &[f32], times: &mut [Duration]) -> Result<()> {
        Ok(self.engine.profile(input, times)?)
    }
}
