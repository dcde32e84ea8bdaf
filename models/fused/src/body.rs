//! The three stages, the pools between them and the head's average.
//!
//! A group's *tape* holds each stage's channels in turn, standardised, as planes of pixels.

use std::ops::Range;

use crate::band::{LEAK, activation};
use crate::block::Block;
use crate::lanes::Lanes;
use crate::standardise;

const STEM: usize = 16;
const GROWTHS: [usize; 3] = [8, 16, 32];

#[repr(C)]
pub struct Shape {
    blocks: usize,
    /// A multiple of 8.
    side: usize,
    pub groups: usize,
    pub threads: usize,
}

#[derive(Clone, Default)]
struct Stage {
    side: usize,
    growth: usize,
    inputs: usize,
    outputs: usize,
    tape: Range<usize>,
    /// Where its channels' statistics lie.
    channels: Range<usize>,
}

impl Stage {
    fn plane(&self) -> usize {
        self.side * self.side
    }

    /// How many channels each block reads.
    fn blocks(&self) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator + use<> {
        (self.inputs..self.outputs).step_by(self.growth)
    }

    /// For each pixel of the next stage, the four of this one that it averages.
    fn pools(&self) -> impl Iterator<Item = [usize; 4]> + use<> {
        let side = self.side;
        let corners = (0..side).step_by(2).flat_map(move |row| (row * side..(row + 1) * side).step_by(2));
        corners.map(move |corner| [corner, corner + 1, corner + side, corner + side + 1])
    }
}

impl Shape {
    fn stages(&self) -> [Stage; 3] {
        let mut stage = Stage { side: 2 * self.side, outputs: STEM, ..Stage::default() };
        GROWTHS.map(|growth| {
            let (side, inputs, outputs) = (stage.side / 2, stage.outputs, stage.outputs + self.blocks * growth);
            let tape = stage.tape.end..stage.tape.end + outputs * side * side;
            let channels = stage.channels.end..stage.channels.end + outputs;
            stage = Stage { side, growth, inputs, outputs, tape, channels };
            stage.clone()
        })
    }

    pub fn tape(&self) -> usize {
        self.stages()[2].tape.end
    }

    pub fn standardised(&self) -> usize {
        self.stages()[2].channels.end
    }

    pub fn features(&self) -> usize {
        self.stages()[2].outputs
    }

    /// Each block's, then the head's gains and shifts.
    pub fn parameters(&self) -> usize {
        let stage = |stage: &Stage| stage.blocks().map(|inputs| Block::parameters(inputs, stage.growth)).sum::<usize>();
        self.stages().iter().map(stage).sum::<usize>() + 2 * self.features()
    }
}

pub struct Body<'a> {
    stages: [(Stage, Vec<Block>); 3],
    gains: &'a [f32],
    shifts: &'a [f32],
}

impl<'a> Body<'a> {
    pub fn new(shape: &Shape, mut parameters: &'a [f32]) -> Self {
        let stages = shape.stages().map(|stage| {
            let block = |inputs| {
                let own = parameters.split_off(..Block::parameters(inputs, stage.growth));
                Block::new(inputs, stage.growth, own.expect("the shape counts them"))
            };
            (stage.clone(), stage.blocks().map(block).collect())
        });
        let (gains, shifts) = parameters.split_at(shape.features());
        Self { stages, gains, shifts }
    }

    /// The tape starts with the stem's output.
    #[target_feature(enable = "avx512bw,avx512bf16")]
    pub fn forward(&self, tape: &mut [Lanes], statistics: &mut [[f32; 2]], features: &mut [Lanes]) {
        let mut scratch = Vec::new();
        for (stage, blocks) in &self.stages {
            let plane = stage.plane();
            let (x, next) = tape[stage.tape.start..].split_at_mut(stage.tape.len());
            let mut statistics = statistics[stage.channels.clone()].iter_mut();
            let mut standardise = |planes: &mut [Lanes]| {
                planes.chunks_mut(plane).zip(statistics.by_ref()).for_each(|(x, out)| *out = standardise::forward(x));
            };
            standardise(&mut x[..stage.inputs * plane]);
            for (block, inputs) in blocks.iter().zip(stage.blocks()) {
                let (x, y) = x[..(inputs + stage.growth) * plane].split_at_mut(inputs * plane);
                block.forward(stage.side, x, y, &mut scratch);
                standardise(y);
            }
            for (x, pooled) in x.chunks(plane).zip(next.chunks_mut(plane / 4)) {
                for ([a, b, c, d], pooled) in stage.pools().zip(pooled) {
                    *pooled = (x[a] + x[b] + x[c] + x[d]) * Lanes::splat(0.25);
                }
            }
        }
        let last = &self.stages[2].0;
        for (channel, x) in tape[last.tape.clone()].chunks(last.plane()).enumerate() {
            let (gain, shift) = (self.gains[channel], self.shifts[channel]);
            let sum = x.iter().fold(Lanes::ZERO, |sum, &x| sum + activation(x, gain, shift));
            features[channel] = sum * Lanes::splat(1.0 / x.len() as f32);
        }
    }

    /// `gradients` start at zero.
    #[target_feature(enable = "avx512bw,avx512bf16")]
    pub fn backward(&self, tape: &mut [Lanes], statistics: &[[f32; 2]], features: &[Lanes], mut gradients: &mut [f32]) {
        let mut last = |count| gradients.split_off_mut(gradients.len() - count..).expect("the shape counts them");
        let mut flow = self.head_backward(tape, features, last(2 * features.len()));
        let mut scratch = Vec::new();
        for (index, (stage, blocks)) in self.stages.iter().enumerate().rev() {
            let (plane, x, statistics) =
                (stage.plane(), &tape[stage.tape.clone()], &statistics[stage.channels.clone()]);
            if index < 2 {
                flow = unpool(stage, &flow);
            }
            let standardise = |flow: &mut [Lanes], first: usize| {
                for (channel, flow) in (first..).zip(flow.chunks_mut(plane)) {
                    standardise::backward(flow, &x[channel * plane..][..plane], statistics[channel]);
                }
            };
            for (block, inputs) in blocks.iter().zip(stage.blocks()).rev() {
                let (x_flow, y_flow) = flow[..(inputs + stage.growth) * plane].split_at_mut(inputs * plane);
                standardise(y_flow, inputs);
                let gradients = last(Block::parameters(inputs, stage.growth));
                block.backward(stage.side, (x, x_flow), y_flow, gradients, &mut scratch);
            }
            flow.truncate(stage.inputs * plane);
            standardise(&mut flow, 0);
        }
        tape[..flow.len()].copy_from_slice(&flow);
    }

    #[target_feature(enable = "avx512bw,avx512bf16")]
    fn head_backward(&self, tape: &[Lanes], features: &[Lanes], gradients: &mut [f32]) -> Vec<Lanes> {
        let last = &self.stages[2].0;
        let mut flow = Vec::with_capacity(last.tape.len());
        for (channel, x) in tape[last.tape.clone()].chunks(last.plane()).enumerate() {
            let (gain, shift) = (self.gains[channel], self.shifts[channel]);
            let each = features[channel] * Lanes::splat(1.0 / x.len() as f32);
            let (mut gain_sum, mut shift_sum) = (Lanes::ZERO, Lanes::ZERO);
            for &x in x {
                let z = each.leak(activation(x, gain, shift), Lanes::splat(LEAK));
                flow.push(z * Lanes::splat(gain));
                gain_sum += z * x;
                shift_sum += z;
            }
            (gradients[channel], gradients[features.len() + channel]) = (gain_sum.sum(), shift_sum.sum());
        }
        flow
    }
}

/// The gradient of a stage's channels, from that of their pooled forms.
#[target_feature(enable = "avx512bw,avx512bf16")]
fn unpool(stage: &Stage, pooled: &[Lanes]) -> Vec<Lanes> {
    let mut flow = Vec::with_capacity(stage.tape.len());
    for row in pooled.chunks(stage.side / 2) {
        let start = flow.len();
        row.iter().for_each(|&pixel| flow.extend([pixel * Lanes::splat(0.25); 2]));
        flow.extend_from_within(start..);
    }
    flow
}
