//! Blocks of mobile classifiers, alone and strung together at random.

use forewarn_onnx::{Cpu, Network};
use prost::Message;

use crate::writer::Attribute::*;
use crate::writer::{Name, Writer, fallbacks, operations, picture};

type Block = fn(&mut Writer, Name) -> Name;

pub const BLOCKS: [Block; 8] =
    [dense_block, inverted_residual, residual, squeeze_and_excite, shuffle, shuffle_unit, ghost, shrink];

fn concat(w: &mut Writer, parts: &[Name]) -> Name {
    w.rounded("Concat", parts, &[("axis", Int(1))])
}

fn dense_block(w: &mut Writer, x: Name) -> Name {
    let (normed, channels) = (w.batch_norm(x), w.dims(x)[1]);
    let normed = w.round(normed);
    let active = w.rounded("LeakyRelu", &[normed], &[]);
    let spread = w.same(active, channels, 3, channels);
    let grown = w.same(spread, 8, 1, 1);
    concat(w, &[x, grown])
}

pub fn inverted_residual(w: &mut Writer, x: Name) -> Name {
    let (channels, size) = (w.dims(x)[1], w.pick(&[3, 5]));
    let wide = w.same(x, 3 * channels, 1, 1);
    let wide = w.rounded("HardSwish", &[wide], &[]);
    let spread = w.same(wide, 3 * channels, size, 3 * channels);
    let narrow = w.same(spread, channels, 1, 1);
    w.rounded("Add", &[x, narrow], &[])
}

fn residual(w: &mut Writer, x: Name) -> Name {
    let inner = w.conv(x, 32, [3, 3], 1, &[("pads", Ints(&[1; 4]))]);
    let inner = w.rounded("Relu", &[inner], &[]);
    let inner = w.same(inner, 32, 3, 1);
    let outer = w.same(inner, w.dims(x)[1], 1, 1);
    w.rounded("Add", &[outer, x], &[])
}

fn squeeze_and_excite(w: &mut Writer, x: Name) -> Name {
    let mean = w.rounded("GlobalAveragePool", &[x], &[]);
    let excited = w.same(mean, w.dims(x)[1], 1, 1);
    let gate = w.rounded("HardSigmoid", &[excited], &[]);
    w.rounded("Mul", &[gate, x], &[])
}

/// The shape is computed, as PyTorch's exporter does it for a symbolic batch size.
fn shuffle(w: &mut Writer, x: Name) -> Name {
    let (shape, [_, _, rows, columns]) = (w.op("Shape", &[x], &[]), w.dims(x).try_into().unwrap());
    let grouped = w.integers(&[0, 2, -1, rows as i64, columns as i64]);
    let grouped = w.op("Reshape", &[x, grouped], &[]);
    let swapped = w.op("Transpose", &[grouped], &[("perm", Ints(&[0, 2, 1, 3, 4]))]);
    w.op("Reshape", &[swapped, shape], &[])
}

fn shuffle_unit(w: &mut Writer, x: Name) -> Name {
    let [kept, changed] = w.op_with("Split", &[x], &[("axis", Int(1)), ("num_outputs", Int(2))]);
    let changed = w.same(changed, w.dims(kept)[1], 1, 1);
    let both = concat(w, &[kept, changed]);
    shuffle(w, both)
}

/// Its second convolution reads the buffer that it writes to.
fn ghost(w: &mut Writer, x: Name) -> Name {
    let first = w.same(x, 10, 1, 1);
    let (size, groups) = w.pick(&[(3, 10), (1, 1)]);
    let second = w.same(first, 10, size, groups);
    concat(w, &[second, first])
}

fn shrink(w: &mut Writer, x: Name) -> Name {
    let halve = [("kernel_shape", Ints(&[3, 3])), ("strides", Ints(&[2, 2])), ("pads", Ints(&[1; 4]))];
    let channels = w.dims(x)[1];
    let y = match w.pick(&["MaxPool", "AveragePool", "Conv"]) {
        "Conv" => w.conv(x, channels, [3, 3], channels, &halve),
        pool => w.op(pool, &[x], &halve),
    };
    w.round(y)
}

#[test]
fn random_networks_match_tract_and_give_the_same_bits_everywhere() {
    for seed in 0..32 {
        // The larger pictures need several strips, and are worth a second thread.
        let [rows, columns] = [[45, 38], [7, 9], [16, 16], [1, 5]][usize::from(seed) % 4];
        let mut w = Writer::new(seed, &[1, 3, rows, columns]);
        let (input, channels) = (w.round("input"), w.pick(&[6, 16, 20]));
        let mut y = w.same(input, channels, 3, 1);
        for _ in 0..4 {
            y = w.pick(&BLOCKS)(&mut w, y);
        }
        y = w.round(y);
        let network = w.load(y);
        assert_eq!(fallbacks(&network), [""; 0], "seed {seed}");
        let (largest, typical) = w.errors(&network, y);
        assert!(largest < 12.0 && typical < 2.5, "seed {seed}: {largest} and {typical} steps off");

        let (bytes, expected) = (w.model(y).encode_to_vec(), w.run(&network));
        for (cpu, threads) in
            Cpu::available().map(|cpu| (cpu, 1)).chain([2, 3].map(|threads| (Cpu::fastest(), threads)))
        {
            let mut session = Network::for_cpu(&bytes, cpu).unwrap().session(threads).unwrap();
            session.run(&vec![1.5; w.input.len()]).unwrap();
            assert!(session.run(&w.input).unwrap() == expected, "seed {seed}: {cpu} on {threads} threads");
        }
    }
}

#[test]
fn a_dense_block_is_one_step_and_its_concatenation_none() {
    let (mut w, x) = picture(3, 8, 8);
    let mut y = w.same(x, 16, 3, 1);
    for _ in 0..2 {
        y = dense_block(&mut w, y);
    }
    let y = w.rounded("GlobalAveragePool", &[y], &[]);
    let block = "ramp → depthwise 3×3 → dense 1×1";
    assert_eq!(operations(&w.check(y, 2)), ["quantise → dense 3×3", block, block, "average 8×8", "dequantise"]);
}

#[test]
fn a_shuffle_moves_nothing() {
    let (mut w, x) = picture(3, 8, 8);
    let y = w.same(x, 16, 1, 1);
    let y = shuffle(&mut w, y);
    let y = w.same(y, 16, 3, 16);
    assert_eq!(operations(&w.check(y, 2)), ["quantise → dense 1×1 → depthwise 3×3", "dequantise"]);
}
