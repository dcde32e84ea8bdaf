//! Small models, written as exporters write them, against tract running the same files in float.

mod allocation;
mod exporters;
mod fallback;
mod features;
mod fuzz;
mod networks;
mod operators;
mod refusals;
mod writer;
