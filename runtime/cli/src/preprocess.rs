use std::borrow::Cow;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use forewarn_board::{Error, Fit, Frame, Next, Options, PictureFile, Resizer, Size, Source, Target};
use forewarn_pipeline::{Examples, Footage, list_examples};
use serde::Serialize;

use crate::infer::without_batch;
use crate::{load, npy, options};

/// Pictures that a thread resizes at a time.
const BATCH: usize = 64;

#[derive(clap::Args)]
pub struct Args {
    /// A picture or a .y4m recording, a folder of them, or a folder of class folders
    pictures: PathBuf,
    /// The file to write; standard output says which row is which picture
    #[arg(long, value_name = "OUT.npy")]
    output: PathBuf,
    /// Write this bundle's float32 input [default: the built-in bundle's]
    #[arg(long, value_name = "DIR")]
    bundle: Option<PathBuf>,
    /// Write uint8 RGB pixels of this size, channels last, before mean and deviation
    #[arg(long, value_name = "WxH", conflicts_with = "bundle")]
    size: Option<Size>,
    /// How a picture of another shape meets --size [default: crop]
    #[arg(long, value_parser = options::fit(), requires = "size")]
    fit: Option<Fit>,
    /// Write uint8 RGB pixels as --size does, with the bundle's size and fit
    #[arg(long, conflicts_with = "size")]
    pixels: bool,
    /// Of more frames than this, take so many, evenly spread
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    at_most: Option<u32>,
}

#[derive(Serialize)]
struct Row<'a> {
    row: usize,
    file: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    frame: Option<usize>,
    class: Option<&'a str>,
}

impl Args {
    pub fn execute(self) -> Result<()> {
        let examples = list_examples(&self.pictures)?;
        let bundle = self.size.is_none().then(|| load::bundle(self.bundle.as_deref())).transpose()?;
        let target = match (&bundle, self.size) {
            (Some(bundle), _) => bundle.target(),
            (None, size) => {
                Target { size: size.expect("there is one or the other"), fit: self.fit.unwrap_or_default() }
            }
        };
        let chosen = Chosen::new(&examples, target, self.at_most)?;
        let (rows, faults);
        if let Some(task) = bundle.as_ref().filter(|_| !self.pixels).map(|bundle| bundle.task()) {
            let mut output = npy::Writer::new(&self.output, without_batch(task.network().input_shape()))?;
            let mut input = vec![0.0; 3 * target.size.pixels()];
            (rows, faults) = resize_all(&examples, target, chosen, |rgb| {
                task.normalise(rgb, &mut input);
                output.push(&input)
            })?;
            output.finish()?;
        } else {
            let mut output = npy::Writer::new(&self.output, &[target.size.height, target.size.width, 3])?;
            (rows, faults) = resize_all(&examples, target, chosen, |rgb| output.push(rgb))?;
            output.finish()?;
        }

        let mut out = BufWriter::new(io::stdout());
        for row in &rows {
            writeln!(out, "{}", serde_json::to_string(row)?)?;
        }
        out.flush()?;
        ensure!(faults == 0, "{}: {faults} of {} pictures have no row", self.output.display(), rows.len() + faults);
        Ok(())
    }
}

/// Picks `wanted` of `total` frames, evenly spread.
struct Chosen {
    wanted: usize,
    total: usize,
    seen: usize,
}

impl Chosen {
    fn new(examples: &[Examples], target: Target, at_most: Option<u32>) -> Result<Self> {
        let Some(wanted) = at_most else { return Ok(Self { wanted: 1, total: 1, seen: 0 }) };
        let mut total = 0;
        for Examples { footage, .. } in examples {
            total += match footage {
                Footage::Pictures(files) => files.len(),
                Footage::Recording(path) => play(path, target, |_, _| Ok(()))?.0,
            };
        }
        Ok(Self { wanted: wanted as usize, total: total.max(1), seen: 0 })
    }

    fn takes_next(&mut self) -> bool {
        self.seen += 1;
        self.seen * self.wanted / self.total > (self.seen - 1) * self.wanted / self.total
    }
}

/// Hands over each readable frame that is chosen, in order. Returns their rows, and the number of faults.
fn resize_all(
    examples: &[Examples],
    target: Target,
    mut chosen: Chosen,
    mut take: impl FnMut(&[u8]) -> Result<()>,
) -> Result<(Vec<Row<'_>>, usize)> {
    let (mut rows, mut faults) = (Vec::new(), Vec::new());
    for Examples { class, footage } in examples {
        let mut add = |file, frame, rgb: &[u8]| {
            rows.push(Row { row: rows.len(), file, frame, class: class.as_deref() });
            take(rgb)
        };
        match footage {
            Footage::Pictures(files) => {
                let files: Vec<_> = files.iter().filter(|_| chosen.takes_next()).collect();
                for round in files.chunks(BATCH * options::usable_cpus()) {
                    for (file, result) in round.iter().zip(resize_together(round, target)) {
                        match result {
                            Ok(rgb) => add(file.path().to_string_lossy(), None, &rgb)?,
                            Err(error) => faults.push(error),
                        }
                    }
                }
            }
            Footage::Recording(path) => {
                let mut shrink = shrinker(target);
                let (_, fault) = play(path, target, |number, frame| match chosen.takes_next() {
                    true => add(path.to_string_lossy(), Some(number), &shrink(frame)),
                    false => Ok(()),
                })?;
                faults.extend(fault);
            }
        }
    }
    faults.iter().for_each(|fault| log::error!("{fault}"));
    Ok((rows, faults.len()))
}

fn shrinker(Target { size, fit }: Target) -> impl FnMut(Frame<'_>) -> Vec<u8> {
    let mut resizer = Resizer::new(size, fit);
    move |frame| {
        let mut rgb = vec![0; 3 * size.pixels()];
        resizer.resize(frame, &mut rgb);
        rgb
    }
}

/// A thread for each batch.
fn resize_together(files: &[&PictureFile], target: Target) -> Vec<Result<Vec<u8>, Error>> {
    let resize = |batch: &[&PictureFile]| -> Vec<_> {
        let mut shrink = shrinker(target);
        batch.iter().map(|file| Ok(shrink(file.decode()?.frame()))).collect()
    };
    thread::scope(|scope| {
        let threads: Vec<_> = files.chunks(BATCH).map(|batch| scope.spawn(|| resize(batch))).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("resizing does not panic")).collect()
    })
}

/// Hands over a recording's frames with their numbers. Returns how many there were, and what cut it short.
fn play(
    path: &Path,
    target: Target,
    mut take: impl FnMut(usize, Frame<'_>) -> Result<()>,
) -> Result<(usize, Option<Error>)> {
    let (mut source, mut frames) = (Source::open(path, &Options::default(), target)?, 0);
    loop {
        match source.next(Duration::from_secs(1)) {
            Ok(Next::Frame(capture)) => {
                take(frames, capture.frame)?;
                frames += 1;
            }
            Ok(Next::Ended) => return Ok((frames, None)),
            Ok(_) => {}
            Err(fault) => return Ok((frames, Some(fault))),
        }
    }
}
