//! EffCNet's training passes between its stem and its linear layer, for CPUs with AVX-512 BF16.
//!
//! PyTorch takes a dozen trips through memory for each dense block, and this takes one each way. A vector's lanes are
//! sixteen pictures, so every loop reads like scalar code. Such a *group* has batch-norm statistics of its own, and
//! shares nothing with the others. `fused.py` is the caller, and describes the arrays.

#![cfg(target_arch = "x86_64")]

mod band;
mod block;
mod body;
mod lanes;
mod standardise;

use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::thread;

use body::{Body, Shape};
use lanes::Lanes;

/// How many floats `forward` keeps for each picture.
#[unsafe(no_mangle)]
pub extern "C" fn tape_length(shape: &Shape) -> usize {
    shape.tape()
}

/// # Safety
/// The CPU has AVX-512 BF16, and the arrays are as long as `shape` says, aligned to 64 bytes, and apart.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn forward(
    shape: &Shape,
    parameters: *const f32,
    tapes: *mut Lanes,
    statistics: *mut [f32; 2],
    features: *mut Lanes,
) {
    unsafe {
        let body = Body::new(shape, from_raw_parts(parameters, shape.parameters()));
        let outputs = rows(shape, statistics, shape.standardised()).zip(rows(shape, features, shape.features()));
        in_parallel(shape, rows(shape, tapes, shape.tape()).zip(outputs), |(tape, (statistics, features))| {
            body.forward(tape, statistics, features)
        });
    }
}

/// Replaces the start of each tape with the gradient of the input, and spoils the rest.
///
/// # Safety
/// As for [`forward`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn backward(
    shape: &Shape,
    parameters: *const f32,
    tapes: *mut Lanes,
    statistics: *mut [f32; 2],
    feature_gradients: *mut Lanes,
    gradients: *mut f32,
) {
    unsafe {
        let body = Body::new(shape, from_raw_parts(parameters, shape.parameters()));
        let kept = rows(shape, tapes, shape.tape()).zip(rows(shape, statistics, shape.standardised()));
        let flow = rows(shape, feature_gradients, shape.features()).zip(rows(shape, gradients, shape.parameters()));
        in_parallel(shape, kept.zip(flow), |((tape, statistics), (features, gradients))| {
            body.backward(tape, statistics, features, gradients)
        });
    }
}

/// One row for each group.
unsafe fn rows<'a, T: 'a>(shape: &Shape, array: *mut T, length: usize) -> impl Iterator<Item = &'a mut [T]> {
    unsafe { from_raw_parts_mut(array, shape.groups * length) }.chunks_mut(length)
}

fn in_parallel<T: Send>(shape: &Shape, mut groups: impl Iterator<Item = T>, work: impl Fn(T) + Sync) {
    let mut share = || groups.by_ref().take(shape.groups.div_ceil(shape.threads)).collect::<Vec<_>>();
    thread::scope(|scope| {
        for _ in 1..shape.threads {
            let theirs = share();
            scope.spawn(|| theirs.into_iter().for_each(&work));
        }
        share().into_iter().for_each(&work);
    });
}
