//! Calibrated bundles of random weights, and pictures for them.

use std::fs;
use std::path::{Path, PathBuf};

use forewarn_board::{Fit, PictureFile, list_pictures};
use forewarn_pipeline::{Bundle, Channels, Recipe, calibrate};
use prost::Message;
use tempfile::TempDir;

use crate::writer::Attribute::*;
use crate::writer::{Name, Writer, picture};

const SIDE: usize = 8;
const CLASSES: usize = 5;

pub fn shipped() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../models/bundles")
}

/// It has a layer for each kind of kernel, and each kind of table that one can keep.
pub fn every_kernel() -> Vec<u8> {
    let (mut w, x) = picture(3, SIDE, SIDE);
    let first = w.same(x, 32, 3, 1);
    let clipped = [w.same(first, 32, 3, 1), w.scalar(-0.2), w.scalar(0.3)];
    let clipped = w.rounded("Clip", &clipped, &[]);
    let sum = w.rounded("Add", &[first, clipped], &[]);
    let normed = w.batch_norm(sum);
    let normed = w.round(normed);
    let active = w.rounded("LeakyRelu", &[normed], &[]);
    let spread = w.same(active, 32, 3, 32);
    let curved = w.rounded("HardSwish", &[spread], &[]);
    let product = w.rounded("Mul", &[curved, first], &[]);
    let pooled = w.rounded("AveragePool", &[product], &[("kernel_shape", Ints(&[3, 3])), ("pads", Ints(&[1; 4]))]);
    let grouped = w.same(pooled, 16, 1, 2);
    let mean = w.rounded("GlobalAveragePool", &[grouped], &[]);
    classify(w, mean, &[CLASSES])
}

/// It has so many weights for its work that they are checked in slices.
pub fn fully_connected() -> Vec<u8> {
    let (w, x) = picture(3, SIDE, SIDE);
    classify(w, x, &[1024, 32, CLASSES])
}

fn classify(mut w: Writer, x: Name, widths: &[usize]) -> Vec<u8> {
    let flat = w.op("Flatten", &[x], &[]);
    let last = widths.iter().fold(flat, |x, &width| {
        let weights = w.weights(&[width, w.dims(x)[1]], 0);
        w.rounded("Gemm", &[x, weights], &[("transB", Int(1))])
    });
    w.model(last).encode_to_vec()
}

pub struct Desk(TempDir);

impl Desk {
    /// With pictures of noise.
    pub fn new() -> Self {
        let (desk, mut random) = (Self(TempDir::new().unwrap()), fastrand::Rng::with_seed(1));
        fs::create_dir(desk.path("pictures")).unwrap();
        for index in 0..100 {
            let mut file = format!("P6 {SIDE} {SIDE} 255\n").into_bytes();
            file.extend((0..3 * SIDE * SIDE).map(|_| random.u8(..)));
            fs::write(desk.path(&format!("pictures/{index:03}.ppm")), file).unwrap();
        }
        desk
    }

    /// With this task net and a SensorNet in `bundle`, calibrated with novelty.
    pub fn with_bundle(task: Vec<u8>) -> Self {
        let (desk, (w, x)) = (Self::new(), picture(3, SIDE, SIDE));
        let write = |name: &str, bytes: Vec<u8>| fs::write(desk.path(name), bytes).map(|()| desk.path(name)).unwrap();
        let recipe = Recipe {
            task: write("task.onnx", task),
            sensornet: Some(write("sensornet.onnx", classify(w, x, &[1]))),
            modelnet: None,
            labels: write("labels.txt", b"ant\nbee\ncat\ndog\nelk".into()),
            scores: None,
            fit: Fit::Crop,
            channels: Channels::Rgb,
            mean: [0.33; 3],
            std: [0.33; 3],
        };
        recipe.write(&desk.path("bundle")).unwrap();
        calibrate(&desk.path("bundle"), &[desk.path("pictures")], &[], 0.08, 1).unwrap();
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn open(&self) -> Bundle {
        let bundle = Bundle::open(&self.path("bundle")).unwrap();
        assert!(bundle.float_layers() == 0 && bundle.calibration().unwrap().familiar.is_some());
        bundle
    }

    pub fn pictures(&self, count: usize) -> Vec<PictureFile> {
        list_pictures(&self.path("pictures")).unwrap().into_iter().cycle().take(count).collect()
    }
}
