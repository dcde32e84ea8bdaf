//! Pooling whose windows at the edges may count fewer pixels than those inside.

use std::ops::Range;

use forewarn_kernels::{Cpu, OutOfRange, Output, Pool, Reduce, Rescale, Steps, constant};

use crate::node::Node;

pub(crate) struct Pools {
    /// In order of the number of pixels counted.
    kernels: Vec<(usize, Pool)>,
    /// For each axis, the runs of outputs whose windows count equally many taps along it.
    runs: [Vec<(Range<usize>, usize)>; 2],
    strides: Steps,
}
constant!(Pools { kernels, runs; strides });

fn find(kernels: &[(usize, Pool)], count: usize) -> Result<usize, usize> {
    kernels.binary_search_by_key(&count, |(count, _)| *count)
}

impl Pools {
    /// The node's scales are those of a whole window. `input` is the size before padding.
    pub fn new(
        cpu: Cpu,
        steps: Steps,
        node: &Node,
        input: [usize; 2],
        reduce: Reduce,
        counted: [[usize; 2]; 2],
    ) -> Result<Self, OutOfRange> {
        let (window, padding) = (node.geometry.window, node.geometry.padding);
        let runs = [0, 1].map(|axis| {
            let inside =
                padding[axis][0].saturating_sub(counted[axis][0])..padding[axis][0] + input[axis] + counted[axis][1];
            let mut runs: Vec<(Range<usize>, usize)> = Vec::new();
            for output in 0..node.size[axis] {
                let taps = (0..window.size[axis]).map(|tap| output * window.stride[axis] + tap * window.dilation[axis]);
                match (taps.filter(|at| inside.contains(at)).count().max(1), runs.last_mut()) {
                    (count, Some((run, same))) if count == *same => run.end += 1,
                    (count, _) => runs.push((output..output + 1, count)),
                }
            }
            runs
        });
        let (mut kernels, taps) = (Vec::new(), window.taps() as f64);
        for count in runs[0].iter().flat_map(|(_, rows)| runs[1].iter().map(move |(_, columns)| rows * columns)) {
            // Padding is real zero, so a short window's sum only needs stretching about that of all zeros.
            let stretch = taps / count as f64;
            let stretched = node.rescales.iter().zip(&node.fill).map(|(whole, &zero)| Rescale {
                scale: whole.scale * stretch,
                offset: whole.offset + whole.scale * taps * f64::from(zero) * (1.0 - stretch),
                ..*whole
            });
            if let Err(place) = find(&kernels, count) {
                kernels.insert(place, (count, Pool::new(cpu, steps, window, reduce, &stretched.collect::<Vec<_>>())?));
            }
        }
        Ok(Self { kernels, runs, strides: window.strides(steps) })
    }

    pub fn run(&self, input: &[i8], rows: Range<usize>, output: Output) {
        for (run, down) in &self.runs[0] {
            let run = run.start.max(rows.start)..run.end.min(rows.end);
            for (columns, across) in self.runs[1].iter().filter(|_| !run.is_empty()) {
                let (row, column) = (run.start - rows.start, columns.start);
                let data = &mut output.data[output.steps.at(row, column)..];
                let part = Output { data, steps: output.steps, rows: run.len(), columns: columns.len() };
                let index = find(&self.kernels, down * across).expect("every count has its kernel");
                self.kernels[index].1.run(&input[self.strides.at(row, column)..], part);
            }
        }
    }
}
