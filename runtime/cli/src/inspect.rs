use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use forewarn_onnx::{Layer, Network};
use forewarn_outputs::printable;
use forewarn_pipeline::{Bundle, Reason};
use tabwriter::TabWriter;

use crate::load;

#[derive(clap::Args)]
pub struct Args {
    /// An ONNX file, or a bundle's folder
    #[arg(value_name = "MODEL.onnx|BUNDLE")]
    model: PathBuf,
}

impl Args {
    pub fn execute(self) -> Result<()> {
        let mut out = TabWriter::new(io::stdout());
        if self.model.is_dir() {
            let bundle = Bundle::open(&self.model)?;
            describe_bundle(&mut out, &bundle)?;
            for member in bundle.members() {
                writeln!(out)?;
                describe_network(&mut out, member.role.name(), &member.network())?;
            }
        } else {
            describe_network(&mut out, &self.model.to_string_lossy(), &load::network(&self.model)?)?;
        }
        Ok(out.flush()?)
    }
}

fn describe_bundle(out: &mut impl Write, bundle: &Bundle) -> io::Result<()> {
    let (steps, labels) = (bundle.preprocessing(), bundle.labels());
    let [fit, channels] = [format!("{:?}", steps.fit), format!("{:?}", steps.channels)].map(|name| name.to_lowercase());
    let more = if labels.len() > 10 { ", …" } else { "" };
    writeln!(out, "bundle\t{}", bundle.hash())?;
    writeln!(out, "labels\t{}: {}{more}", labels.len(), printable(&labels[..labels.len().min(10)].join(", ")))?;
    writeln!(out, "input\t{fit} to {}, {channels}, mean {:?}, std {:?}", steps.size(), steps.mean, steps.std)?;
    let pace = match bundle.slices() {
        1 => "whole, before each verdict".into(),
        slices => format!("in slices, over {slices} frames"),
    };
    match bundle.float_layers() {
        0 => writeln!(out, "memory check\t{pace}"),
        layers => writeln!(out, "memory check\t{pace}, but NOT the layers in float ({layers})"),
    }?;
    match bundle.calibration() {
        Ok(calibration) => {
            let pictures: usize = calibration.mix.iter().map(|part| part.pictures).sum();
            let risk = if calibration.risk.is_some() { "with" } else { "without" };
            let rate = calibration.false_alarms;
            writeln!(out, "calibration\ton {pictures} pictures, for a false-alarm rate of {rate}, {risk} risk")
        }
        Err(Reason::Uncalibrated) => writeln!(out, "calibration\tnone"),
        Err(_) => writeln!(out, "calibration\tstale: the bundle has changed since"),
    }
}

fn describe_network(out: &mut impl Write, name: &str, network: &Network) -> io::Result<()> {
    let layers = network.layers();
    let macs: u64 = layers.iter().map(|layer| layer.macs).sum();
    let (input, output) = (network.input_shape(), network.output_shape());
    writeln!(out, "{}: {input:?} → {output:?}, {macs} MACs", printable(name))?;
    writeln!(out, "{LAYER_HEADINGS}")?;
    for layer in layers {
        let why = layer.fallback.as_ref().map(|why| format!("\tin float: {}", printable(why)));
        writeln!(out, "{}{}", layer_cells(layer), why.unwrap_or_default())?;
    }
    match layers.iter().filter(|layer| layer.fallback.is_some()).count() {
        0 => writeln!(out, "Every layer is on the int8 path."),
        floats => writeln!(out, "Layers that fall back to float: {floats} of {}.", layers.len()),
    }
}

pub const LAYER_HEADINGS: &str = "layer\toperation\tkernel\toutput\t       MACs";

pub fn layer_cells(Layer { name, operation, kernel, output_shape, macs, .. }: &Layer) -> String {
    format!("{}\t{}\t{kernel}\t{output_shape:?}\t{macs:>11}", printable(name), printable(operation))
}
