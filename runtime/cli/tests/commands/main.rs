//! The binary, used as its users use it.

mod bundling;
mod calibration;
mod demo;
mod live;
mod networks;
mod outputs;
mod recorder;
mod replay;
mod support;
mod tools;
