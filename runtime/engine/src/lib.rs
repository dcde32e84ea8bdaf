//! Runs int8 networks: a [`Graph`] of real-valued operations becomes a [`Plan`], which a [`Session`] executes.
//!
//! - The graph folds norms, activations and changes of scale into the kernels around them as it is built, and turns
//!   concatenation, split and shuffle into bookkeeping.
//! - The plan chains kernels so that they work a strip of rows at a time, and gives every tensor its memory.
//! - A session owns that memory, and its threads. It can check each step's constants for flipped bits as it goes.
//!
//! The instruction set picks kernels and nothing else, so results are the same on every machine.

mod float;
mod graph;
mod node;
mod plan;
mod self_test;
mod session;

pub use float::{Foreign, Order, Port};
pub use forewarn_kernels::{Cpu, Window, seal};
pub use graph::{Convolution, Graph, Pooling, Quant, Unsupported, Value};
pub use node::{Geometry, Shape};
pub use plan::{Layer, MAX_MEMORY, Plan, PlanError};
pub use self_test::{WrongAnswer, self_test};
pub use session::{RunError, Session};

/// The most elements that one tensor may have.
pub const MAX_ELEMENTS: usize = 1 << 27;
