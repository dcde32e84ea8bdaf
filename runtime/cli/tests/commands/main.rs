//! The binary, used as its users use it.

mod bundling;
mod calibration;
mod configuration;
mod daemon;
mod demo;
mod live;
mod memory;
mod networks;
mod outputs;
mod recorder;
mod replay;
mod sources;
mod support;
mod tools;
