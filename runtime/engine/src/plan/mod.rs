//! A graph made ready to run: fused, with its kernels chosen and its memory planned.

mod average;
mod budget;
mod chain;
mod fusion;
mod kernel;
mod memory;

use std::ops::Range;

use forewarn_kernels::seal::{Regions, Sealed, Unsealed};
use forewarn_kernels::{Cpu, GROUP, OutOfRange, Steps, constant};

pub(crate) use chain::{Chain, Tensors, Worker};
use chain::{Feed, Source, Stage};
use kernel::Kernel;
use memory::{Address, Memory};

use crate::float::{Export, Foreign, Port};
use crate::graph::{Graph, Storage};
use crate::node::{Lane, Node, Operation, Span, Task};

/// The most bytes that a session's tensors may take on one thread.
pub const MAX_MEMORY: usize = 1 << 30;

#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error("{0}: {1}")]
    OutOfRange(String, OutOfRange),
    #[error("it needs {} MiB for its tensors, and the limit is {} MiB", .0 >> 20, MAX_MEMORY >> 20)]
    TooLarge(usize),
}

/// One step of an inference.
#[derive(Clone, Debug)]
pub struct Layer {
    pub name: String,
    /// What it computes, such as `ramp → depthwise 3×3 → dense 1×1`.
    pub operation: String,
    /// The code that computes it.
    pub kernel: String,
    pub output_shape: Vec<usize>,
    pub macs: u64,
    /// Why it runs in float, if it does.
    pub fallback: Option<String>,
}

pub(crate) enum Step {
    Chain(Chain),
    Export { from: Address, export: Export },
    Foreign { inputs: Vec<Port>, outputs: Range<usize>, part: Unsealed<Box<dyn Foreign>> },
}
constant!(enum Step { Chain(chain), Export { from, export }, Foreign { inputs, outputs, part } });

/// All that an inference reads.
pub(crate) struct Program {
    /// Each has a seal of its own, to be checked while the step has it in the cache.
    pub steps: Vec<Sealed<Step>>,
    /// Lengths of what a session allocates.
    pub slots: Vec<usize>,
    pub ports: Vec<usize>,
    pub worker: [usize; 2],
    pub outputs: Vec<Port>,
}
constant!(Program { steps, slots, ports, outputs; worker });

/// Never changes, so any number of sessions can share it.
pub struct Plan {
    pub(crate) program: Sealed<Program>,
    layers: Vec<Layer>,
    slices: usize,
}

impl Plan {
    pub fn new(graph: Graph, outputs: Vec<Port>, cpu: Cpu) -> Result<Self, PlanError> {
        assert!(!outputs.is_empty() && !outputs.contains(&Port::INPUT), "outputs are computed");
        let (mut storage, ports) = graph.into_parts();
        let mut tasks = fusion::fuse(&mut storage, ports.len(), &outputs);
        for task in &mut tasks {
            if let Task::Chain(chain) = task {
                add_copies(&mut storage, chain);
            }
        }
        let uses = tasks.iter().enumerate().flat_map(|(step, task)| lanes_used(&storage, task).map(move |l| (step, l)));
        let mut planner = Planner { cpu, memory: Memory::new(&storage, uses), storage: &storage, cycles: 0 };
        let planned = tasks.into_iter().enumerate().map(|(step, task)| planner.step(step, task));
        let (steps, layers): (Vec<_>, _) = planned.collect::<Result<_, _>>()?;

        let mut worker = [0; 2];
        for step in &steps {
            if let Step::Chain(chain) = step {
                worker = [0, 1].map(|kind| worker[kind].max(chain.worker_lengths()[kind]));
            }
        }
        let slots = planner.memory.slot_sizes();
        let bytes = slots.iter().sum::<usize>() + 4 * ports[1..].iter().sum::<usize>() + worker[0] + 2 * worker[1];
        if bytes > MAX_MEMORY {
            return Err(PlanError::TooLarge(bytes));
        }
        let steps: Vec<_> = steps.into_iter().map(Sealed::new).collect();
        let slices = budget::slices(&steps, planner.cycles);
        Ok(Self { program: Sealed::new(Program { steps, slots, ports, worker, outputs }), layers, slices })
    }

    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// Over how many inferences a check of its constants is best spread.
    pub fn slices(&self) -> usize {
        self.slices
    }

    /// Checks all its constants, and returns how many bits it has put right. `None` where it is ruined.
    pub fn scrub(&self) -> Option<u32> {
        let bits = self.program.scrub()?;
        self.program.steps.iter().try_fold(bits, |bits, step| Some(bits + step.scrub()?))
    }

    pub fn regions(&self) -> Regions {
        Regions::of(&self.program)
    }
}

fn all_of(node: usize) -> Lane {
    Lane { node, index: 0 }
}

/// Only a feed has padding, and no kernel may read the buffer it writes: a copy at either end of a chain sees to both.
fn add_copies(storage: &mut Storage, chain: &mut Vec<usize>) {
    let copy_of = |storage: &Storage, reader: usize, span: Span, lanes| {
        let size = storage.nodes[span.start.node].size;
        Node::new(&storage.nodes[reader].name, Operation::Copy { to: vec![0] }, vec![span], size, lanes)
    };
    let (first, last) = (chain[0], chain[chain.len() - 1]);
    if storage.nodes[first].geometry.is_padded() {
        let span = storage.nodes[first].inputs[0];
        chain.insert(0, storage.nodes.len());
        storage.add(copy_of(storage, first, span, (0..span.width).collect()));
        storage.nodes[first].inputs[0].start = all_of(chain[0]);
    }
    if storage.nodes[last].inputs.iter().any(|span| storage.place(span.start).buffer == storage.places[last].buffer) {
        let (node, moved) = (storage.nodes[last].clone(), storage.nodes.len());
        let (span, lanes) = (Span { start: all_of(moved), width: node.width() }, node.lanes.clone());
        storage.add(node);
        storage.nodes[last] = copy_of(storage, last, span, lanes);
        chain.insert(chain.len() - 1, moved);
    }
}

fn lanes_used(storage: &Storage, task: &Task) -> impl Iterator<Item = Lane> + use<> {
    match task {
        Task::Chain(chain) => {
            let inputs = chain.iter().flat_map(|&node| &storage.nodes[node].inputs).map(|span| span.start);
            inputs.chain(chain.last().copied().map(all_of)).collect()
        }
        Task::Export { from, .. } => vec![from.start],
        Task::Foreign { .. } => Vec::new(),
    }
    .into_iter()
}

struct Planner<'a> {
    cpu: Cpu,
    storage: &'a Storage,
    memory: Memory<'a>,
    /// Of the steps so far.
    cycles: u64,
}

impl Planner<'_> {
    fn step(&mut self, step: usize, task: Task) -> Result<(Step, Layer), PlanError> {
        match task {
            Task::Chain(chain) => self.chain(step, &chain),
            Task::Export { from, export } => {
                let (name, kernel) = (self.storage.nodes[from.start.node].name.clone(), Cpu::REFERENCE.to_string());
                let output_shape = vec![1, export.shape.channels, export.shape.rows, export.shape.columns];
                let layer =
                    Layer { name, operation: "dequantise".into(), kernel, output_shape, macs: 0, fallback: None };
                Ok((Step::Export { from: self.memory.address(step, from.start), export }, layer))
            }
            Task::Foreign { inputs, outputs, part } => {
                let layer = part.layer();
                self.cycles += budget::float_cycles(layer.macs);
                Ok((Step::Foreign { inputs, outputs, part: Unsealed(part) }, layer))
            }
        }
    }

    fn chain(&mut self, step: usize, ids: &[usize]) -> Result<(Step, Layer), PlanError> {
        let stages = (0..ids.len()).map(|at| self.stage(step, ids[at], ids[..at].last().copied()));
        let stages = stages.collect::<Result<Vec<_>, _>>()?;
        let nodes = || ids.iter().map(|&id| &self.storage.nodes[id]);
        let last = ids[ids.len() - 1];
        let shape = self.storage.nodes[last].shape();
        let layer = Layer {
            name: nodes().max_by_key(|node| kernel::macs(node)).map_or_else(String::new, |node| node.name.clone()),
            operation: nodes().map(kernel::describe).collect::<Vec<_>>().join(" → "),
            kernel: stages.iter().map(|stage| stage.kernel.name(self.cpu)).collect::<Vec<_>>().join(" → "),
            output_shape: vec![1, shape.channels, shape.rows, shape.columns],
            macs: nodes().map(kernel::macs).sum(),
            fallback: None,
        };
        // Passing an element through any kernel costs about as much as eight products in a dense one.
        let work = layer.macs + nodes().map(|node| 8 * node.shape().elements() as u64).sum::<u64>();
        self.cycles += nodes().map(budget::cycles).sum::<u64>();
        let output = self.memory.address(step, all_of(last));
        Ok((Step::Chain(Chain::new(self.cpu, stages, output, shape.size(), work)), layer))
    }

    fn stage(&mut self, step: usize, id: usize, before: Option<usize>) -> Result<Stage, PlanError> {
        let node = &self.storage.nodes[id];
        let feed = before.map(|before| feed(&self.storage.nodes[before], node));
        let (sources, steps): (Vec<_>, Vec<_>) = (node.inputs.iter())
            .map(|span| match &feed {
                Some(feed) if before == Some(span.start.node) => (Source::Feed(span.start.index), feed.steps),
                _ => {
                    let mut address = self.memory.address(step, span.start);
                    if self.storage.nodes[span.start.node].size == [1, 1] {
                        address.steps = Steps::default();
                    }
                    (Source::Stored(address), address.steps)
                }
            })
            .unzip();
        let input = node.inputs.first().map_or(node.size, |span| self.storage.nodes[span.start.node].size);
        let kernel = Kernel::new(self.cpu, node, &steps, input);
        let kernel = kernel.map_err(|error| PlanError::OutOfRange(node.name.clone(), error))?;
        Ok(Stage { kernel, window: node.geometry.window, sources, feed })
    }
}

fn feed(writer: &Node, reader: &Node) -> Feed {
    // Only these two can do with less than a group of channels.
    let packed = matches!((&writer.operation, &reader.operation), (Operation::Import { .. }, Operation::Dense { .. }));
    let width = if packed && writer.lanes.len() < GROUP { writer.lanes.len() } else { writer.width() };
    let columns = reader.geometry.padded(writer.size)[1];
    let steps = memory::steps(columns, width);
    let mut pixel = Vec::new();
    if reader.geometry.is_padded() {
        pixel.resize(reader.inputs[0].start.index, 0);
        pixel.extend(&reader.fill);
        pixel.resize(steps.pixel, 0);
    }
    Feed { steps, size: writer.size, padding: reader.geometry.padding, fill: pixel.repeat(columns) }
}
