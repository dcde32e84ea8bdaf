//! The one place where a node gets its kernel.

use std::ops::Range;

use forewarn_kernels::{
    Binary, Combine, Cpu, Dense, Depthwise, Filter, OutOfRange, Output, Ramp, Reduce, Steps, Table, constant,
};

use super::average::Pools;
use crate::float::{Floats, Import};
use crate::node::{Node, Operation};

pub(crate) enum Kernel {
    Import(Import),
    /// Each input's steps, and the lanes it goes to.
    Copy(Vec<(Steps, Range<usize>)>),
    Ramp(Ramp),
    Table(Box<Table>),
    Binary(Binary),
    Pool(Pools),
    Depthwise(Depthwise),
    Dense(Dense),
}
constant!(
    enum Kernel {
        Import(it),
        Copy(it),
        Ramp(it),
        Table(it),
        Binary(it),
        Pool(it),
        Depthwise(it),
        Dense(it),
    }
);

impl Kernel {
    /// `steps` are those of the node's inputs, and `input` is the size of the first.
    pub fn new(cpu: Cpu, node: &Node, steps: &[Steps], input: [usize; 2]) -> Result<Self, OutOfRange> {
        let (window, rescales) = (node.geometry.window, &node.rescales[..]);
        let binary = |zeros: &[_; 2], combine| Binary::new(cpu, [steps[0], steps[1]], zeros.clone(), combine, rescales);
        Ok(match &node.operation {
            &Operation::Import { port, order } => Self::Import(Import::new(port, order, node.shape(), rescales)),
            Operation::Copy { to } => {
                let lanes = node.inputs.iter().zip(to).map(|(span, &to)| to..to + span.width);
                Self::Copy(steps.iter().copied().zip(lanes).collect())
            }
            Operation::Ramp { second } => {
                let lines: Vec<_> = rescales.iter().zip(second).map(|(&first, &second)| [first, second]).collect();
                Self::Ramp(Ramp::new(cpu, steps[0], &lines)?)
            }
            Operation::Table { entries } => Self::Table(
                Table::new(cpu, steps[0], node.width(), |code| entries[code.abs_diff(i8::MIN) as usize]).into(),
            ),
            Operation::Sum { zeros, weights } => Self::Binary(binary(zeros, Combine::Sum(weights.clone()))?),
            Operation::Product { zeros } => Self::Binary(binary(zeros, Combine::Product)?),
            &Operation::Pool { reduce, counted } => {
                Self::Pool(Pools::new(cpu, steps[0], node, input, reduce, counted)?)
            }
            Operation::Depthwise { weights } => {
                Self::Depthwise(Depthwise::new(cpu, steps[0], window, weights, rescales)?)
            }
            Operation::Dense { inputs, groups, weights } => {
                let filter = Filter { window, inputs, groups: *groups, weights };
                Self::Dense(Dense::new(cpu, steps[0], filter, node.size, rescales)?)
            }
        })
    }

    pub fn as_dense(&self) -> Option<&Dense> {
        if let Self::Dense(dense) = self { Some(dense) } else { None }
    }

    pub fn name(&self, cpu: Cpu) -> String {
        match self {
            Self::Import(_) | Self::Copy(_) => Cpu::REFERENCE.to_string(),
            Self::Table(_) | Self::Binary(_) | Self::Pool(_) => cpu.to_string(),
            Self::Ramp(ramp) => ramp.name(),
            Self::Depthwise(depthwise) => depthwise.name(),
            Self::Dense(dense) => dense.name(),
        }
    }

    /// `input(n)` starts at the window of the first of `rows`.
    pub fn run<'a>(
        &self,
        input: impl Fn(usize) -> &'a [i8],
        floats: Floats,
        rows: Range<usize>,
        output: Output,
        scratch: &mut [i16],
    ) {
        match self {
            Self::Import(import) => import.run(floats.get(import.port), rows, output),
            Self::Copy(parts) => {
                for (index, (steps, lanes)) in parts.iter().enumerate() {
                    let part = Output { data: &mut output.data[lanes.start..], ..output };
                    part.map_bytes(input(index), *steps, lanes.len(), |from, to| to.copy_from_slice(from));
                }
            }
            Self::Ramp(ramp) => ramp.run(input(0), output),
            Self::Table(table) => table.run(input(0), output),
            Self::Binary(binary) => binary.run([input(0), input(1)], output),
            Self::Pool(pools) => pools.run(input(0), rows, output),
            Self::Depthwise(depthwise) => depthwise.run(input(0), output),
            Self::Dense(dense) => dense.run(input(0), output, scratch),
        }
    }
}

/// What a node computes, in a word or two.
pub(super) fn describe(node: &Node) -> String {
    let word = match node.operation {
        Operation::Import { .. } => return "quantise".into(),
        Operation::Copy { .. } => return "copy".into(),
        Operation::Ramp { .. } => return "ramp".into(),
        Operation::Table { .. } => return "table".into(),
        Operation::Sum { .. } => return "add".into(),
        Operation::Product { .. } => return "multiply".into(),
        Operation::Pool { reduce: Reduce::Max, .. } => "max",
        Operation::Pool { reduce: Reduce::Sum, .. } => "average",
        Operation::Depthwise { .. } => "depthwise",
        Operation::Dense { groups: 1, .. } => "dense",
        Operation::Dense { .. } => "grouped",
    };
    match (node.geometry.window.size, node.geometry.window.stride) {
        ([rows, columns], [1, 1]) => format!("{word} {rows}×{columns}"),
        ([rows, columns], [stride, _]) => format!("{word} {rows}×{columns}/{stride}"),
    }
}

/// A node's multiply-accumulates, as the model states them.
pub(super) fn macs(node: &Node) -> u64 {
    let per_pixel = match &node.operation {
        Operation::Depthwise { .. } => node.lanes.len() * node.geometry.window.taps(),
        Operation::Dense { weights, .. } => weights.len(),
        _ => 0,
    };
    per_pixel as u64 * (node.size[0] * node.size[1]) as u64
}
