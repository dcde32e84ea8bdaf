//! Real bits are flipped in the memory of running pipelines.
//!
//! The product has no way to do that. These tests learn addresses, and write to them.
#![allow(unsafe_code)]

mod bundles;
mod coverage;
mod repair;
mod rig;
mod slices;
mod survey;
#[path = "../../../onnx/tests/models/writer.rs"]
#[expect(dead_code)]
mod writer;
