//! Dense and grouped convolution at any window, fully connected layers included.

use crate::constant;
use crate::cpu::{Cpu, Isa};
use crate::filter::{Filter, magnitude};
use crate::layout::{Output, Scan, Steps};
use crate::rescale::{Fixed, OutOfRange, Rescale};
use crate::seal::Constant;

/// One way to compute a convolution, with the weights in the form it wants.
pub(crate) trait Method: Constant + Send + Sync {
    fn name(&self) -> String;

    fn weight_bytes(&self) -> usize;

    /// Elements of working memory that `run` needs.
    fn scratch(&self) -> usize {
        0
    }

    /// Outputs of any other number of rows waste work.
    fn row_multiple(&self) -> usize {
        1
    }

    /// # Safety
    /// `input` and `output` have passed the checks of `scan` and `fixed`, and the CPU has the method's instructions.
    unsafe fn run(&self, scan: &Scan, fixed: &Fixed, input: &[i8], output: Output, scratch: &mut [i16]);
}

pub struct Dense {
    scan: Scan,
    /// Bytes read of each input pixel.
    reach: usize,
    fixed: Fixed,
    method: Box<dyn Method>,
}
constant!(Dense { fixed, method; scan, reach });

impl Dense {
    /// For an output `size` rows high and columns wide. `rescales` has the filter's outputs, filled up to whole groups.
    pub fn new(
        cpu: Cpu,
        steps: Steps,
        filter: Filter,
        size: [usize; 2],
        rescales: &[Rescale],
    ) -> Result<Self, OutOfRange> {
        let outputs = filter.outputs();
        assert!(filter.weights.len() == outputs * filter.depth(), "each output has all its weights");
        assert!(outputs.is_multiple_of(filter.groups) && filter.inputs.len().is_multiple_of(filter.groups));
        assert_eq!(rescales.len(), outputs.next_multiple_of(crate::GROUP), "each output has its scale");
        let fixed = Fixed::new(rescales, |output| magnitude(filter.weights_of(output)))?;
        let scan = Scan { window: filter.window, steps };
        let reach = filter.inputs.iter().max().map_or(0, |last| last + 1);
        let method: Box<dyn Method> = match (cpu.0, size) {
            (Isa::Portable, _) => Box::new(Reference::new(&filter, &scan)),
            #[cfg(target_arch = "aarch64")]
            (Isa::Neon(core), size) => match crate::neon::Winograd::new(&filter, size) {
                Some(winograd) => Box::new(winograd),
                None => Box::new(crate::neon::Direct::new(core, &filter, &scan)),
            },
            #[cfg(target_arch = "x86_64")]
            (Isa::Avx2, _) => Box::new(crate::x86::Direct::<crate::x86::Avx2>::new(&filter, &scan)),
            #[cfg(target_arch = "x86_64")]
            (Isa::Avx512, _) => Box::new(crate::x86::Direct::<crate::x86::Avx512>::new(&filter, &scan)),
        };
        Ok(Self { scan, reach, fixed, method })
    }

    pub fn name(&self) -> String {
        self.method.name()
    }

    /// Bytes of weights that every call reads.
    pub fn weight_bytes(&self) -> usize {
        self.method.weight_bytes()
    }

    /// Elements of working memory that `run` needs.
    pub fn scratch(&self) -> usize {
        self.method.scratch()
    }

    /// Outputs of any other number of rows waste work.
    pub fn row_multiple(&self) -> usize {
        self.method.row_multiple()
    }

    pub fn run(&self, input: &[i8], output: Output, scratch: &mut [i16]) {
        output.check(self.fixed.channels);
        self.scan.check(input, self.reach, &output);
        // SAFETY: just checked, and `new` chose the method by a `Cpu`.
        unsafe { self.method.run(&self.scan, &self.fixed, input, output, scratch) }
    }
}

/// Pixels that a direct method multiplies at once.
pub(crate) const TILE: usize = 6;

/// Neighbouring output pixels, across rows: all weights are read once for each batch.
pub(crate) struct Batch {
    pixels: [(*const i8, *mut i8); Self::CAPACITY],
    row: usize,
    column: usize,
}

impl Batch {
    pub const CAPACITY: usize = 12 * TILE;

    pub fn new() -> Self {
        Self { pixels: [(std::ptr::null(), std::ptr::null_mut()); Self::CAPACITY], row: 0, column: 0 }
    }

    /// The next pixels' windows in the input and places in the output.
    #[inline(always)]
    pub fn next(&mut self, input: &[i8], strides: Steps, output: &mut Output) -> Option<&mut [(*const i8, *mut i8)]> {
        let (from, to) = (input.as_ptr(), output.data.as_mut_ptr());
        let mut count = 0;
        while self.row < output.rows && count < Self::CAPACITY {
            let mut from = from.wrapping_add(strides.at(self.row, self.column));
            let mut to = to.wrapping_add(output.steps.at(self.row, self.column));
            let more = (output.columns - self.column).min(Self::CAPACITY - count);
            for pixel in &mut self.pixels[count..][..more] {
                *pixel = (from, to);
                (from, to) = (from.wrapping_add(strides.pixel), to.wrapping_add(output.steps.pixel));
            }
            (count, self.column) = (count + more, self.column + more);
            if self.column == output.columns {
                (self.row, self.column) = (self.row + 1, 0);
            }
        }
        Some(&mut self.pixels[..count]).filter(|pixels| !pixels.is_empty())
    }
}

/// Runs `$body` on each tile of a batch, with `$tile` an array whose length the compiler knows.
macro_rules! for_each_tile {
    ($pixels:expr, |$tile:ident| $body:expr) => {{
        let (whole, rest) = $pixels.as_chunks::<{ $crate::dense::TILE }>();
        for $tile in whole {
            $body;
        }
        for_each_tile!(@rest rest, $tile, $body, 1 2 3 4 5);
    }};
    (@rest $rest:ident, $tile:ident, $body:expr, $($count:literal)*) => {$(
        if let Some($tile) = $rest.as_array::<$count>() {
            $body;
        }
    )*};
}
pub(crate) use for_each_tile;

/// Each output's weights beside the offsets of their inputs.
struct Reference {
    terms: Vec<Vec<(usize, i16)>>,
}
constant!(Reference { terms });

impl Reference {
    fn new(filter: &Filter, scan: &Scan) -> Self {
        let terms = |output| filter.offsets_of(output, scan).into_iter().zip(filter.weights_of(output).iter().copied());
        Self { terms: (0..filter.outputs()).map(|output| terms(output).collect()).collect() }
    }
}

impl Method for Reference {
    fn name(&self) -> String {
        Cpu::REFERENCE.to_string()
    }

    fn weight_bytes(&self) -> usize {
        self.terms.iter().map(|terms| size_of_val(&terms[..])).sum()
    }

    unsafe fn run(&self, scan: &Scan, fixed: &Fixed, input: &[i8], mut output: Output, _: &mut [i16]) {
        output.fill(fixed.channels, |row, column, channel| {
            let window = &input[scan.strides().at(row, column)..];
            let terms = self.terms.get(channel).into_iter().flatten();
            fixed.apply(channel, terms.map(|&(at, weight)| i32::from(window[at]) * i32::from(weight)).sum())
        });
    }
}
