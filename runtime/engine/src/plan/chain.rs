//! Runs a chain of kernels a strip of rows at a time.

use std::ops::Range;

use forewarn_kernels::{Cpu, Output, SLACK, Steps, Window, constant};

use super::kernel::Kernel;
use super::memory::Address;
use crate::float::Floats;

/// Less work than this is over before another thread could take a share of it.
const MIN_SHARED_WORK: u64 = 100_000;

pub(super) enum Source {
    Stored(Address),
    /// The stage's feed, from this byte of each pixel on.
    Feed(usize),
}
constant!(
    enum Source {
        Stored(address),
        Feed(offset),
    }
);

/// The rows of the stage before that a stage is reading, with their padding.
pub(super) struct Feed {
    pub steps: Steps,
    /// Rows and columns, without the padding.
    pub size: [usize; 2],
    pub padding: [[usize; 2]; 2],
    /// A row of padding.
    pub fill: Vec<i8>,
}
constant!(Feed { fill; steps, size, padding });

pub(super) struct Stage {
    pub kernel: Kernel,
    pub window: Window,
    pub sources: Vec<Source>,
    /// The first stage has none.
    pub feed: Option<Feed>,
}
constant!(Stage { kernel, sources, feed; window });

impl Stage {
    /// The most bytes that its feed holds while it computes `rows` rows.
    fn feed_bytes(&self, rows: usize) -> usize {
        self.feed.as_ref().map_or(0, |feed| self.window.span(0, rows) * feed.steps.row + SLACK)
    }

    fn run(&self, rows: Range<usize>, feed: &[i8], tensors: Tensors, output: Output, scratch: &mut [i16]) {
        let input = |index: usize| match self.sources[index] {
            Source::Feed(offset) => &feed[offset..],
            Source::Stored(Address { slot, offset, steps }) => {
                &tensors.slots[slot][rows.start * self.window.stride[0] * steps.row + offset..]
            }
        };
        self.kernel.run(input, tensors.floats, rows.clone(), output, scratch);
    }
}

/// What a chain may read.
#[derive(Clone, Copy)]
pub(crate) struct Tensors<'a> {
    pub slots: &'a [Vec<i8>],
    pub floats: Floats<'a>,
}

/// One thread's working memory.
pub(crate) struct Worker {
    /// The feeds of a chain, from its last stage's to its second's.
    pub feeds: Vec<i8>,
    pub scratch: Vec<i16>,
    /// The padded rows that the feed of the chain's window holds. No other stage reads a row twice.
    pub held: Range<usize>,
}

pub(crate) struct Chain {
    stages: Vec<Stage>,
    /// Each stage's share of a worker's feeds.
    feed_bytes: Vec<usize>,
    pub output: Address,
    pub size: [usize; 2],
    strip: usize,
    row_multiple: usize,
    /// Whether threads can each compute some rows.
    is_shareable: bool,
}
constant!(Chain { stages, feed_bytes; output, size, strip, row_multiple, is_shareable });

impl Chain {
    pub(super) fn new(cpu: Cpu, stages: Vec<Stage>, output: Address, size: [usize; 2], work: u64) -> Self {
        let dense = || stages.iter().filter_map(|stage| stage.kernel.as_dense());
        let row_multiple = dense().map(|dense| dense.row_multiple()).max().unwrap_or(1);
        let feed_bytes = |mut rows: usize| {
            let mut bytes = vec![0; stages.len()];
            for (stage, bytes) in stages.iter().zip(&mut bytes).rev() {
                (*bytes, rows) = (stage.feed_bytes(rows), stage.window.span(0, rows));
            }
            bytes
        };
        // Every strip reads all the weights again.
        let budget = cpu.cache_bytes().max(dense().map(|dense| dense.weight_bytes()).sum());
        let tallest = (1..=size[0]).take_while(|&rows| feed_bytes(rows).iter().sum::<usize>() <= budget).count();
        let strip =
            size[0].div_ceil(size[0].div_ceil(tallest.max(1))).next_multiple_of(row_multiple.max(2)).min(size[0]);
        let mut sources = stages.iter().flat_map(|stage| &stage.sources);
        let reads_output = sources.any(|source| matches!(source, Source::Stored(from) if from.slot == output.slot));
        let is_shareable = !reads_output && work >= MIN_SHARED_WORK;
        Self { feed_bytes: feed_bytes(strip), stages, output, size, strip, row_multiple, is_shareable }
    }

    /// The lengths of a [`Worker`]'s feeds and scratch.
    pub fn worker_lengths(&self) -> [usize; 2] {
        let scratch = self.stages.iter().filter_map(|stage| stage.kernel.as_dense()).map(|dense| dense.scratch());
        [self.feed_bytes.iter().sum(), scratch.max().unwrap_or(0)]
    }

    /// The rows that each of `threads` threads computes, if it is worth sharing.
    pub fn band(&self, threads: usize) -> Option<usize> {
        let rows = self.size[0].div_ceil(threads).next_multiple_of(self.row_multiple);
        (self.is_shareable && rows < self.size[0]).then_some(rows)
    }

    /// Cuts `rows` into the strips that `worker` is then to compute in order.
    pub fn strips(&self, rows: Range<usize>, worker: &mut Worker) -> impl Iterator<Item = Range<usize>> + use<> {
        worker.held = 0..0;
        let strip = self.strip;
        rows.clone().step_by(strip).map(move |first| first..rows.end.min(first + strip))
    }

    /// Runs all stages but the last. They may read the buffer that the chain writes to.
    pub fn prepare(&self, rows: Range<usize>, tensors: Tensors, worker: &mut Worker) {
        let Worker { feeds, scratch, held } = worker;
        self.feed(self.stages.len() - 1, rows, tensors, feeds, held, scratch);
    }

    /// Runs the last stage. `buffer` starts at the first of `rows`.
    pub fn finish(&self, rows: Range<usize>, tensors: Tensors, worker: &mut Worker, buffer: &mut [i8]) {
        let Address { offset, steps, .. } = self.output;
        let output = Output { data: &mut buffer[offset..], steps, rows: rows.len(), columns: self.size[1] };
        self.stages[self.stages.len() - 1].run(rows, &worker.feeds, tensors, output, &mut worker.scratch);
    }

    /// Puts what stage `index` needs for `rows` at the start of `feeds`.
    fn feed(
        &self,
        index: usize,
        rows: Range<usize>,
        tensors: Tensors,
        feeds: &mut [i8],
        held: &mut Range<usize>,
        scratch: &mut [i16],
    ) {
        let Stage { window, feed: Some(feed), .. } = &self.stages[index] else { return };
        let (buffer, earlier) = feeds.split_at_mut(self.feed_bytes[index]);
        let Feed { steps, size, padding: [[top, _], [left, _]], .. } = *feed;
        let first = rows.start * window.stride[0];
        let mut missing = first..first + window.span(0, rows.len());
        if window.size[0] > 1 {
            let before = std::mem::replace(held, missing.clone());
            if before.contains(&first) {
                buffer.copy_within((first - before.start) * steps.row..before.len() * steps.row, 0);
                missing.start = before.end;
            }
        }
        let real = missing.start.max(top)..missing.end.min(top + size[0]);
        if !feed.fill.is_empty() {
            let inside = left * steps.pixel..(left + size[1]) * steps.pixel;
            for (row, bytes) in (first..missing.end).zip(buffer.chunks_exact_mut(steps.row)).skip(missing.start - first)
            {
                let kept = if real.contains(&row) { inside.clone() } else { 0..0 };
                bytes[..kept.start].copy_from_slice(&feed.fill[..kept.start]);
                bytes[kept.end..].copy_from_slice(&feed.fill[kept.end..]);
            }
        }
        if !real.is_empty() {
            let rows = real.start - top..real.end - top;
            self.feed(index - 1, rows.clone(), tensors, earlier, held, scratch);
            let data = &mut buffer[steps.at(real.start - first, left)..];
            let output = Output { data, steps, rows: rows.len(), columns: size[1] };
            self.stages[index - 1].run(rows, earlier, tensors, output, scratch);
        }
    }
}
