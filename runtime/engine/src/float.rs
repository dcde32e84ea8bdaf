//! Where int8 meets float: a network's input and output, and the parts of it that other code runs.

use std::ops::Range;

use forewarn_kernels::{Output, Rescale, Steps, constant};

use crate::node::Shape;
use crate::plan::Layer;

/// A float tensor of a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port(pub(crate) usize);
constant!(copies: Port);

impl Port {
    /// The network's input.
    pub const INPUT: Self = Self(0);
}

/// How a float tensor is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    ChannelsFirst,
    ChannelsLast,
}

impl Order {
    /// Elements from one channel to the next, and from one pixel to the next.
    fn steps(self, shape: Shape) -> (usize, usize) {
        match self {
            Self::ChannelsFirst => (shape.rows * shape.columns, 1),
            Self::ChannelsLast => (1, shape.channels),
        }
    }
}

/// A part of a network that the engine does not run itself.
pub trait Foreign: Send + Sync {
    fn layer(&self) -> Layer;

    /// Outputs have the lengths that were declared with it.
    fn run(&self, inputs: &[&[f32]], outputs: &mut [Vec<f32>]) -> Result<(), String>;
}

/// The float tensors of a running inference.
#[derive(Clone, Copy)]
pub(crate) struct Floats<'a> {
    pub input: &'a [f32],
    /// By port; the input's place is empty.
    pub ports: &'a [Vec<f32>],
}

impl<'a> Floats<'a> {
    pub fn get(self, port: Port) -> &'a [f32] {
        if port == Port::INPUT { self.input } else { &self.ports[port.0] }
    }
}

/// One channel's [`Rescale`] in single precision.
#[derive(Clone, Copy)]
struct Quantiser {
    scale: f32,
    offset: f32,
    low: f32,
    high: f32,
}
constant!(numbers: Quantiser);

impl Quantiser {
    /// Rounds halves to even, and takes NaN to the lowest value.
    #[inline(always)]
    fn apply(self, value: f32) -> i8 {
        // At this magnitude a float's last bit is worth 1, so adding it rounds and leaves the integer in the low bits.
        const ROUND: f32 = 12_582_912.0;
        let code = value * self.scale + self.offset;
        let code = if code > self.low { code } else { self.low };
        (if code < self.high { code } else { self.high } + ROUND).to_bits() as i8
    }
}

/// Quantises a float tensor.
pub(crate) struct Import {
    pub port: Port,
    order: Order,
    shape: Shape,
    quantisers: Vec<Quantiser>,
}
constant!(Import { quantisers; port, order, shape });

impl Import {
    pub fn new(port: Port, order: Order, shape: Shape, rescales: &[Rescale]) -> Self {
        let single = |&Rescale { scale, offset, low, high }| Quantiser {
            scale: scale as f32,
            offset: offset as f32,
            low: f32::from(low),
            high: f32::from(high),
        };
        Self { port, order, shape, quantisers: rescales[..shape.channels].iter().map(single).collect() }
    }

    pub fn run(&self, values: &[f32], rows: Range<usize>, output: Output) {
        let ((channel_step, pixel_step), columns) = (self.order.steps(self.shape), self.shape.columns);
        for (index, row) in rows.enumerate() {
            let (from, to) = (&values[row * columns * pixel_step..], &mut output.data[index * output.steps.row..]);
            if let (&[r, g, b], 1, 3) = (&self.quantisers[..], pixel_step, output.steps.pixel) {
                let planes = [0, 1, 2].map(|channel| &from[channel * channel_step..][..columns]);
                interleave([r, g, b], planes, to.as_chunks_mut().0);
                continue;
            }
            for (channel, quantiser) in self.quantisers.iter().enumerate() {
                for column in 0..columns {
                    let value = from[channel * channel_step + column * pixel_step];
                    to[column * output.steps.pixel + channel] = quantiser.apply(value);
                }
            }
        }
    }
}

/// Quantises a row of each of three planes, and then interleaves them: as one loop, that does not vectorise on x86-64.
fn interleave(quantisers: [Quantiser; 3], planes: [&[f32]; 3], pixels: &mut [[i8; 3]]) {
    const BATCH: usize = 256;
    let mut codes = [[0; BATCH]; 3];
    for (index, pixels) in pixels[..planes[0].len()].chunks_mut(BATCH).enumerate() {
        for ((codes, plane), quantiser) in codes.iter_mut().zip(planes).zip(quantisers) {
            codes.iter_mut().zip(&plane[index * BATCH..]).for_each(|(code, &value)| *code = quantiser.apply(value));
        }
        for (((pixel, &r), &g), &b) in pixels.iter_mut().zip(&codes[0]).zip(&codes[1]).zip(&codes[2]) {
            *pixel = [r, g, b];
        }
    }
}

/// Dequantises a tensor.
pub(crate) struct Export {
    pub port: Port,
    pub order: Order,
    pub shape: Shape,
    /// Each channel's byte in a pixel, and its scale and zero point.
    pub channels: Vec<(usize, (f32, i8))>,
}
constant!(Export { channels; port, order, shape });

impl Export {
    pub fn run(&self, bytes: &[i8], steps: Steps, values: &mut [f32]) {
        let (channel_step, pixel_step) = self.order.steps(self.shape);
        for pixel in 0..self.shape.rows * self.shape.columns {
            let bytes = &bytes[pixel * steps.pixel..];
            for (channel, &(lane, (scale, zero))) in self.channels.iter().enumerate() {
                values[channel * channel_step + pixel * pixel_step] =
                    f32::from(i16::from(bytes[lane]) - i16::from(zero)) * scale;
            }
        }
    }
}
