//! Direct convolution that keeps its sums in 16 bits for as long as the weights prove that safe.
//!
//! A tile is six pixels by eight outputs. A block is 16 input bytes, taken in four steps. In each step a pair of
//! 16-bit lanes belongs to one output and gains two products apiece; between steps the input's byte pairs change places,
//! so that after four every output has met every pair. Nothing is broadcast, and nothing is left to add across lanes.

use std::arch::aarch64::*;
use std::arch::asm;
use std::array::from_fn;
use std::ops::Range;

use super::Neon;
use super::squeeze::Squeeze;
use crate::GROUP;
use crate::constant;
use crate::cpu::Core;
use crate::dense::{Batch, Method, TILE, for_each_tile};
use crate::filter::{Block, Filter};
use crate::layout::{Output, Scan};
use crate::rescale::Fixed;
use crate::simd::Simd;

const DEPTH: usize = 16;

/// In step `s`, place `p` of an input vector's halves holds byte pair `p ^ TURNS[s]`.
const TURNS: [usize; 4] = [0, 1, 3, 2];

/// A lane's sum fits 16 bits for any input while its weights' magnitudes add up to no more than this.
const RUN_BUDGET: u32 = 255;

/// What `direct.s` reads before each block.
#[derive(Clone, Copy)]
#[repr(C)]
struct Header {
    offset: u32,
    /// Bit `s` is set where the 16-bit sums must be widened before step `s`.
    widen: u32,
}
constant!(copies: Header);

/// `[step][four outputs][low or high half][place][byte of the pair]`.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Weights([[i8; 32]; 4]);

/// The weights of one group of outputs.
struct Group {
    blocks: Range<usize>,
    /// Whether its runs start only where blocks do, which leaves the core fewer branches to guess.
    whole_blocks: bool,
}
constant!(Group { blocks; whole_blocks });
constant!(numbers: Weights);

pub(crate) struct Direct {
    core: Core,
    squeeze: Option<Squeeze>,
    /// Both have a block to spare, since loads run ahead.
    headers: Vec<Header>,
    weights: Vec<Weights>,
    groups: Vec<Group>,
}
constant!(Direct { squeeze, headers, weights, groups; core });

/// For each 16-bit lane, the magnitudes of its weights added up.
type Cost = [u32; 16];

fn add(a: Cost, b: Cost) -> Cost {
    from_fn(|lane| a[lane] + b[lane])
}

fn fits(cost: Cost) -> bool {
    cost.iter().all(|&total| total <= RUN_BUDGET)
}

impl Weights {
    fn new(block: &Block) -> Self {
        Self(TURNS.map(|turn| {
            from_fn(|index| {
                let (four, half, place, byte) = (index / 16, index / 8 % 2, index / 2 % 4, index % 2);
                block.weights[(4 * four + place) * DEPTH + 8 * half + 2 * (place ^ turn) + byte]
            })
        }))
    }

    /// By step.
    fn costs(&self) -> [Cost; 4] {
        let half = |step: &[i8; 32], half: usize| {
            from_fn(|lane| step[lane / 8 * 16 + 8 * half + lane % 8].unsigned_abs().into())
        };
        self.0.each_ref().map(|step| add(half(step, 0), half(step, 1)))
    }
}

impl Direct {
    pub fn new(core: Core, filter: &Filter, scan: &Scan) -> Self {
        let squeeze = Squeeze::new(filter, scan);
        let (filter, scan) = &squeeze.as_ref().map_or((*filter, *scan), |squeeze| squeeze.filter(filter));
        let mut direct = Self { core, squeeze: None, headers: Vec::new(), weights: Vec::new(), groups: Vec::new() };
        let tiles = (0..filter.outputs()).step_by(GROUP).map(|first| first..first + GROUP);
        filter.blocks(scan, tiles, DEPTH).for_each(|blocks| direct.add_group(&blocks));
        direct.headers.push(Header { offset: 0, widen: 0 });
        direct.weights.push(Weights([[0; 32]; 4]));
        direct.weights.shrink_to_fit();
        Self { squeeze, ..direct }
    }

    fn add_group(&mut self, blocks: &[Block]) {
        let first = self.weights.len();
        self.weights.extend(blocks.iter().map(Weights::new));
        let mut costs: Vec<_> = self.weights[first..].iter().map(Weights::costs).collect();
        let totals: Vec<_> = costs.iter().map(|steps| steps.iter().copied().fold([0; 16], add)).collect();
        let whole_blocks = totals.iter().copied().all(fits);
        if whole_blocks {
            costs = totals.into_iter().map(|total| [total, [0; 16], [0; 16], [0; 16]]).collect();
        }
        let mut run = [0; 16];
        for (block, steps) in blocks.iter().zip(costs) {
            let mut header =
                Header { offset: block.offset.try_into().expect("a window spans less than 4 GiB"), widen: 0 };
            for (step, cost) in steps.into_iter().enumerate() {
                run = add(run, cost);
                if !fits(run) {
                    (run, header.widen) = (cost, header.widen | 1 << step);
                }
            }
            self.headers.push(header);
        }
        self.groups.push(Group { blocks: first..self.weights.len(), whole_blocks });
    }
}

impl Method for Direct {
    fn name(&self) -> String {
        let runs =
            self.groups.len() + self.headers.iter().map(|header| header.widen.count_ones() as usize).sum::<usize>();
        let loads = if self.core == Core::InOrder { " with split loads" } else { "" };
        format!("neon {TILE}×{GROUP}{loads}, runs of {:.1}", (8 * self.headers.len()) as f64 / runs as f64)
    }

    fn weight_bytes(&self) -> usize {
        size_of_val(&self.weights[..])
    }

    fn scratch(&self) -> usize {
        self.squeeze.as_ref().map_or(0, |squeeze| Batch::CAPACITY * squeeze.bytes / 2)
    }

    unsafe fn run(&self, scan: &Scan, fixed: &Fixed, input: &[i8], mut output: Output, scratch: &mut [i16]) {
        let mut batch = Batch::new();
        while let Some(pixels) = batch.next(input, scan.strides(), &mut output) {
            if let Some(squeeze) = &self.squeeze {
                unsafe { squeeze.apply(pixels, scratch) };
            }
            for (index, Group { blocks, whole_blocks }) in self.groups.iter().enumerate() {
                let tiles = match (self.core, whole_blocks) {
                    (Core::InOrder, true) => tiles::<true, true>,
                    (Core::InOrder, false) => tiles::<true, false>,
                    (Core::OutOfOrder, true) => tiles::<false, true>,
                    (Core::OutOfOrder, false) => tiles::<false, false>,
                };
                unsafe {
                    tiles(
                        pixels,
                        &self.headers[blocks.start..=blocks.end],
                        &self.weights[blocks.start..],
                        fixed,
                        index * GROUP,
                    )
                };
            }
        }
    }
}

/// `headers` and `weights` start at a group's first block; `headers` ends with the one after its last.
unsafe fn tiles<const IN_ORDER: bool, const WHOLE_BLOCKS: bool>(
    pixels: &[(*const i8, *mut i8)],
    headers: &[Header],
    weights: &[Weights],
    fixed: &Fixed,
    channel: usize,
) {
    for_each_tile!(pixels, |pixels| unsafe {
        tile::<_, IN_ORDER, WHOLE_BLOCKS>(pixels, headers, weights, fixed, channel)
    });
}

#[inline(always)]
unsafe fn tile<const PIXELS: usize, const IN_ORDER: bool, const WHOLE_BLOCKS: bool>(
    pixels: &[(*const i8, *mut i8); PIXELS],
    headers: &[Header],
    weights: &[Weights],
    fixed: &Fixed,
    channel: usize,
) {
    let window = |pixel: usize| pixels[pixel.min(PIXELS - 1)].0;
    unsafe {
        let mut sums = [[vdupq_n_s32(0); 2]; TILE];
        asm!(
            include_str!("direct.s"),
            pixels = const PIXELS,
            split = const (IN_ORDER && PIXELS == TILE) as u8,
            whole_blocks = const WHOLE_BLOCKS as u8,
            upper = out(reg) _,
            header = inout(reg) headers.as_ptr() => _,
            end = in(reg) headers.as_ptr().add(headers.len() - 1),
            weights = inout(reg) weights.as_ptr() => _,
            offset = out(reg) _,
            widen = out(reg) _,
            window0 = in(reg) window(0), out("v8") sums[0][0], out("v9") sums[0][1],
            window1 = in(reg) window(1), out("v10") sums[1][0], out("v11") sums[1][1],
            window2 = in(reg) window(2), out("v12") sums[2][0], out("v13") sums[2][1],
            window3 = in(reg) window(3), out("v14") sums[3][0], out("v15") sums[3][1],
            window4 = in(reg) window(4), out("v16") sums[4][0], out("v17") sums[4][1],
            window5 = in(reg) window(5), out("v18") sums[5][0], out("v19") sums[5][1],
            out("x8") _, out("x9") _, out("x10") _, out("x11") _, out("x12") _, out("x13") _, out("x14") _, out("x15") _,
            out("v0") _, out("v1") _, out("v2") _, out("v3") _, out("v4") _, out("v5") _, out("v6") _, out("v7") _,
            out("v20") _, out("v21") _, out("v22") _, out("v23") _, out("v24") _, out("v25") _,
            out("v26") _, out("v27") _, out("v28") _, out("v29") _, out("v30") _, out("v31") _,
            options(nostack, readonly),
        );
        let bytes = fixed.load::<Neon>(channel).finish::<PIXELS>(from_fn(|pixel| sums[pixel]));
        for (&(_, place), bytes) in pixels.iter().zip(bytes) {
            Neon::store(place.add(channel), bytes);
        }
    }
}
