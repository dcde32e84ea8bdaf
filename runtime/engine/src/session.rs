//! A plan's memory and threads, and the loop over its steps.

use std::sync::Arc;
use std::time::{Duration, Instant};

use forewarn_kernels::Team;
use forewarn_kernels::seal::{Check, Damage};

use crate::float::Floats;
use crate::plan::{Chain, Plan, Program, Step, Tensors, Worker};

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("the input has {given} values, but the model takes {expected}")]
    InputLength { given: usize, expected: usize },
    #[error("cannot start its threads: {0}")]
    Threads(std::io::Error),
    #[error("{0}")]
    Foreign(String),
    #[error(transparent)]
    Damaged(#[from] Damage),
}

/// Runs one inference at a time. The engine's own steps allocate nothing.
pub struct Session {
    plan: Arc<Plan>,
    slots: Vec<Vec<i8>>,
    ports: Vec<Vec<f32>>,
    workers: Vec<Worker>,
    team: Team,
}

impl Session {
    pub fn new(plan: Arc<Plan>, threads: usize) -> Result<Self, RunError> {
        let Program { slots, ports, worker: [feeds, scratch], .. } = &*plan.program;
        let worker = |_| Worker { feeds: vec![0; *feeds], scratch: vec![0; *scratch], held: 0..0 };
        Ok(Self {
            slots: slots.iter().map(|&bytes| vec![0; bytes]).collect(),
            ports: [0].iter().chain(&ports[1..]).map(|&length| vec![0.0; length]).collect(),
            workers: (0..threads.max(1)).map(worker).collect(),
            team: Team::new(threads).map_err(RunError::Threads)?,
            plan,
        })
    }

    /// One inference. Returns the plan's first output, unless `check` finds that a constant had changed when it was used.
    pub fn run(&mut self, input: &[f32], check: Check) -> Result<&[f32], RunError> {
        self.execute(input, check, |_| ())?;
        Ok(self.output(0))
    }

    /// One of the plan's outputs, as the last inference left it.
    pub fn output(&self, index: usize) -> &[f32] {
        &self.ports[self.plan.program.outputs[index].0]
    }

    /// One inference, which adds each layer's time to its entry of `times`.
    pub fn profile(&mut self, input: &[f32], times: &mut [Duration]) -> Result<(), RunError> {
        let mut last = Instant::now();
        self.execute(input, Check::Off, |layer| {
            let now = Instant::now();
            times[layer] += now - std::mem::replace(&mut last, now);
        })
    }

    fn execute(&mut self, input: &[f32], check: Check, mut done: impl FnMut(usize)) -> Result<(), RunError> {
        let plan = self.plan.clone();
        plan.program.try_read(check.whole(), |Program { steps, ports, .. }| {
            if input.len() != ports[0] {
                return Err(RunError::InputLength { given: input.len(), expected: ports[0] });
            }
            for (layer, step) in steps.iter().enumerate() {
                step.try_read(check, |step| self.step(step, input))?;
                done(layer);
            }
            Ok(())
        })
    }

    fn step(&mut self, step: &Step, input: &[f32]) -> Result<(), RunError> {
        match step {
            Step::Chain(chain) => match chain.band(self.workers.len()) {
                Some(rows) => self.share(chain, rows, input),
                None => self.run_alone(chain, input),
            },
            Step::Export { from, export } => {
                export.run(&self.slots[from.slot][from.offset..], from.steps, &mut self.ports[export.port.0]);
            }
            Step::Foreign { inputs, outputs, part } => {
                let (ports, results) = self.ports[..outputs.end].split_at_mut(outputs.start);
                let inputs: Vec<_> = inputs.iter().map(|&port| Floats { input, ports }.get(port)).collect();
                part.0.run(&inputs, results).map_err(RunError::Foreign)?;
            }
        }
        Ok(())
    }

    fn run_alone(&mut self, chain: &Chain, input: &[f32]) {
        let (worker, floats, to) = (&mut self.workers[0], Floats { input, ports: &self.ports }, chain.output);
        for rows in chain.strips(0..chain.size[0], worker) {
            chain.prepare(rows.clone(), Tensors { slots: &self.slots, floats }, worker);
            let mut buffer = std::mem::take(&mut self.slots[to.slot]);
            let start = rows.start * to.steps.row;
            chain.finish(rows, Tensors { slots: &self.slots, floats }, worker, &mut buffer[start..]);
            self.slots[to.slot] = buffer;
        }
    }

    /// Gives each worker `band` rows.
    fn share(&mut self, chain: &Chain, band: usize, input: &[f32]) {
        let (height, row_bytes) = (chain.size[0], chain.output.steps.row);
        let mut buffer = std::mem::take(&mut self.slots[chain.output.slot]);
        let tensors = Tensors { slots: &self.slots, floats: Floats { input, ports: &self.ports } };
        let bands = buffer[..height * row_bytes].chunks_mut(band * row_bytes).enumerate();
        self.team.for_each(bands.zip(&mut self.workers), |((index, buffer), worker)| {
            let first = index * band;
            for rows in chain.strips(first..height.min(first + band), worker) {
                chain.prepare(rows.clone(), tensors, worker);
                let start = (rows.start - first) * row_bytes;
                chain.finish(rows, tensors, worker, &mut buffer[start..]);
            }
        });
        self.slots[chain.output.slot] = buffer;
    }
}
