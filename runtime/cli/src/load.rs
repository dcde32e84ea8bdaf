//! The bundles and networks that commands are given.

use std::path::Path;

use anyhow::{Context, Result};
use forewarn_onnx::Network;
use forewarn_pipeline::Bundle;

macro_rules! built_in {
    ($include:ident, $name:literal) => {
        $include!(concat!("../../../models/bundles/cifar10/", $name))
    };
}

/// The bundle in `folder`, or else the built-in one.
pub fn bundle(folder: Option<&Path>) -> Result<Bundle> {
    folder.map_or_else(|| built_in_bundle(&[]), |folder| Ok(Bundle::open(folder)?))
}

/// It shares its networks with any of the `loaded` bundles that has them.
pub fn built_in_bundle(loaded: &[Bundle]) -> Result<Bundle> {
    static NETWORKS: [(&str, &[u8]); 3] = [
        ("task.onnx", built_in!(include_bytes, "task.onnx")),
        ("sensornet.onnx", built_in!(include_bytes, "sensornet.onnx")),
        ("modelnet.onnx", built_in!(include_bytes, "modelnet.onnx")),
    ];
    Ok(Bundle::from_memory("the built-in bundle", built_in!(include_str, "bundle.toml"), &NETWORKS, loaded)?)
}

pub fn network(path: &Path) -> Result<Network> {
    Network::load(path).with_context(|| path.display().to_string())
}

/// An ONNX file's network or a bundle's, each with its name.
pub fn networks(path: &Path) -> Result<Vec<(String, Network)>> {
    if path.is_dir() {
        let bundle = Bundle::open(path)?;
        Ok(bundle.members().iter().map(|member| (member.role.name().into(), member.network())).collect())
    } else {
        Ok(vec![(path.file_stem().unwrap_or_default().to_string_lossy().into(), network(path)?)])
    }
}
