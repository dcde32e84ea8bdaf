//! Winograd's F(4×4, 3×3) in integers: a quarter of the multiplies, and still exact.
//!
//! With its fractions cleared the algorithm gives 576 times the true sum. Everything on the way may wrap, being
//! linear modulo 2³²: 9 has an inverse there, and what is left is the sum times 64, which `new` proves to fit.

use std::arch::aarch64::*;
use std::arch::asm;
use std::array::from_fn;
use std::mem::MaybeUninit;

use super::Neon;
use crate::GROUP;
use crate::constant;
use crate::dense::Method;
use crate::filter::{Filter, magnitude};
use crate::layout::{Output, Scan, Window};
use crate::rescale::Fixed;
use crate::simd::Simd;

/// Points of a transformed tile: 6 by 6.
const POINTS: usize = 36;
/// Outputs multiplied at once.
const OUTPUTS: usize = 16;
/// Tiles that share one reading of the weights.
const BATCH: usize = 28;
const INVERSE_OF_9: i32 = 0x38E3_8E39;

/// A cache line of weights: those of two inputs.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Line([[i16; OUTPUTS]; 2]);

pub(crate) struct Winograd {
    /// Input bytes per pixel, in whole groups.
    depth: usize,
    /// `[outputs][point][input]`, and a line to spare.
    weights: Vec<Line>,
}
constant!(Winograd { weights; depth });
constant!(numbers: Line);

impl Winograd {
    /// `None` where it would not be exact, or slower than the direct method.
    pub fn new(filter: &Filter, [rows, columns]: [usize; 2]) -> Option<Self> {
        let depth = (filter.inputs.iter().max()? + 1).next_multiple_of(GROUP);
        let outputs = filter.outputs();
        let plain = filter.window == Window { size: [3, 3], ..Window::POINT } && filter.groups == 1;
        let pays = filter.inputs.len() >= 32 && 3 * depth <= 4 * filter.inputs.len() && outputs >= 32;
        if !plain || !pays || rows.min(columns) < 7 {
            return None;
        }
        let mut weights = vec![Line::default(); outputs.div_ceil(OUTPUTS) * POINTS * depth / 2 + 1];
        for output in 0..outputs {
            if magnitude(filter.weights_of(output)) >= 1 << 25 {
                return None;
            }
            for (taps, input) in filter.weights_of(output).as_chunks::<9>().0.iter().zip(filter.inputs) {
                let rows = from_fn::<_, 3, _>(|row| spread(from_fn(|column| taps[3 * row + column].into())));
                for column in 0..6 {
                    for (row, value) in spread(rows.map(|row| row[column])).into_iter().enumerate() {
                        let at = (output / OUTPUTS * POINTS + 6 * row + column) * depth + input;
                        let weight = &mut weights[at / 2].0[at % 2][output % OUTPUTS];
                        *weight = (i32::from(*weight) + value).try_into().ok()?;
                    }
                }
            }
        }
        Some(Self { depth, weights })
    }

    /// Writes each point of the tile at `corner`, `step` elements apart.
    unsafe fn transform(
        &self,
        scan: &Scan,
        input: &[i8],
        size: [usize; 2],
        corner: [usize; 2],
        to: *mut i16,
        step: usize,
    ) {
        // Pixels beyond the input feed only outputs that are dropped, so any pixel can stand in for them.
        let rows: [_; 6] = from_fn(|row| (corner[0] + row).min(size[0] + 1) * scan.steps.row);
        let columns: [_; 6] = from_fn(|column| (corner[1] + column).min(size[1] + 1) * scan.steps.pixel);
        for channel in (0..self.depth).step_by(GROUP) {
            unsafe {
                let load = |at: usize| vmovl_s8(vld1_s8(input.as_ptr().add(at + channel)));
                let mut across = [MaybeUninit::<[int16x8_t; 6]>::uninit(); 6];
                for (across, row) in across.iter_mut().zip(rows) {
                    across.write(mix(from_fn(|column| load(row + columns[column]))));
                }
                for column in 0..6 {
                    let down = mix(from_fn(|row| across[row].assume_init_ref()[column]));
                    for (row, point) in down.into_iter().enumerate() {
                        vst1q_s16(to.add((6 * row + column) * step + channel), point);
                    }
                }
            }
        }
    }
}

/// The filter's transform along one axis, times 24, but times 6 in the last point so that it fits 16 bits.
fn spread([a, b, c]: [i32; 3]) -> [i32; 6] {
    [6 * a, -4 * (a + b + c), -4 * (a - b + c), a + 2 * b + 4 * c, a - 2 * b + 4 * c, 6 * c]
}

/// The input's transform along one axis. It grows values tenfold at most, so two of them stay within 16 bits.
#[inline(always)]
unsafe fn mix([a, b, c, d, e, f]: [int16x8_t; 6]) -> [int16x8_t; 6] {
    unsafe {
        let (add, sub, times4) = (vaddq_s16, vsubq_s16, vshlq_n_s16::<2>);
        let (even, odd) = (sub(e, times4(c)), sub(d, times4(b)));
        let (near, far) = (sub(e, c), sub(d, b));
        let (first, last) = (add(times4(sub(a, c)), near), sub(sub(f, d), times4(far)));
        [first, add(even, odd), sub(even, odd), add(near, add(far, far)), sub(near, add(far, far)), last]
    }
}

/// The output's transform along one axis, with the last point's missing factor of 4.
#[inline(always)]
unsafe fn gather([a, b, c, d, e, f]: [int32x4_t; 6]) -> [int32x4_t; 4] {
    unsafe {
        let (add, sub, times4) = (vaddq_s32, vsubq_s32, vshlq_n_s32::<2>);
        let (sum, difference, far_sum, far_difference) = (add(b, c), sub(b, c), add(d, e), sub(d, e));
        let twice = add(far_difference, far_difference);
        [
            add(add(a, sum), far_sum),
            add(difference, twice),
            add(sum, times4(far_sum)),
            add(difference, times4(add(twice, f))),
        ]
    }
}

type Products = [int32x4_t; OUTPUTS / 4];

/// One point's products for `TILES` tiles, whose `depth` transformed inputs follow each other at `inputs`.
/// It reads one step past both the weights and the inputs.
#[inline(always)]
unsafe fn multiply<const TILES: usize>(weights: *const Line, inputs: *const i16, depth: usize) -> [Products; TILES] {
    let inputs = |tile: usize| inputs.wrapping_add(tile * depth);
    unsafe {
        let mut sums = [[vdupq_n_s32(0); OUTPUTS / 4]; 4];
        asm!(
            include_str!("winograd.s"),
            tiles = const TILES,
            weights = inout(reg) weights => _,
            offset = inout(reg) 0_usize => _,
            end = in(reg) 2 * depth,
            inputs0 = in(reg) inputs(0),
            inputs1 = in(reg) inputs(1),
            inputs2 = in(reg) inputs(2),
            inputs3 = in(reg) inputs(3),
            inout("v16") sums[0][0], inout("v17") sums[0][1], inout("v18") sums[0][2], inout("v19") sums[0][3],
            inout("v20") sums[1][0], inout("v21") sums[1][1], inout("v22") sums[1][2], inout("v23") sums[1][3],
            inout("v24") sums[2][0], inout("v25") sums[2][1], inout("v26") sums[2][2], inout("v27") sums[2][3],
            inout("v28") sums[3][0], inout("v29") sums[3][1], inout("v30") sums[3][2], inout("v31") sums[3][3],
            out("v0") _, out("v1") _, out("v2") _, out("v3") _, out("v4") _, out("v5") _, out("v6") _, out("v7") _,
            out("v8") _, out("v9") _, out("v10") _, out("v11") _, out("v12") _, out("v13") _, out("v14") _, out("v15") _,
            options(nostack, readonly),
        );
        from_fn(|tile| sums[tile])
    }
}

/// Turns one tile's products into the group of outputs at `channel`, for those of its 16 pixels that exist.
unsafe fn finish(
    products: &[Products; POINTS],
    fixed: &Fixed,
    channel: usize,
    corner: [usize; 2],
    output: &mut Output,
) {
    unsafe {
        let rescale = fixed.load::<Neon>(channel);
        let mut down = [[MaybeUninit::<[int32x4_t; 4]>::uninit(); 6]; 2];
        for (half, down) in down.iter_mut().enumerate() {
            for (column, down) in down.iter_mut().enumerate() {
                down.write(gather(from_fn(|row| products[6 * row + column][channel % OUTPUTS / 4 + half])));
            }
        }
        for row in 0..4.min(output.rows - corner[0]) {
            let half = |half: usize| {
                let across = gather(from_fn(|column| down[half][column].assume_init_ref()[row]));
                across.map(|sum| vshrq_n_s32::<6>(vmulq_n_s32(sum, INVERSE_OF_9)))
            };
            let (low, high) = (half(0), half(1));
            let pixels = rescale.finish::<4>(from_fn(|column| [low[column], high[column]]));
            for (column, bytes) in (corner[1]..output.columns).zip(pixels) {
                Neon::store(output.data.as_mut_ptr().add(output.steps.at(corner[0] + row, column) + channel), bytes);
            }
        }
    }
}

impl Method for Winograd {
    fn name(&self) -> String {
        "neon Winograd 4×4".into()
    }

    fn weight_bytes(&self) -> usize {
        size_of_val(&self.weights[..])
    }

    /// A batch's transformed inputs with a group to spare, and its products with room to align them.
    fn scratch(&self) -> usize {
        BATCH * POINTS * (2 * OUTPUTS + self.depth) + 2 * GROUP
    }

    fn row_multiple(&self) -> usize {
        4
    }

    unsafe fn run(&self, scan: &Scan, fixed: &Fixed, input: &[i8], mut output: Output, scratch: &mut [i16]) {
        let (transformed, products) = scratch[..self.scratch()].split_at_mut(BATCH * POINTS * self.depth + GROUP);
        let products = &mut unsafe { products.align_to_mut::<[Products; POINTS]>() }.1[..BATCH];
        let (size, across) = ([output.rows, output.columns], output.columns.div_ceil(4));
        let tiles = output.rows.div_ceil(4) * across;
        for first in (0..tiles).step_by(BATCH) {
            let count = BATCH.min(tiles - first);
            let corner = |tile: usize| [(first + tile) / across * 4, (first + tile) % across * 4];
            let (step, transformed) = (count * self.depth, transformed.as_mut_ptr());
            for tile in 0..count {
                unsafe { self.transform(scan, input, size, corner(tile), transformed.add(tile * self.depth), step) };
            }
            for index in 0..fixed.channels.div_ceil(OUTPUTS) {
                for point in 0..POINTS {
                    let weights = self.weights[(index * POINTS + point) * self.depth / 2..].as_ptr();
                    let inputs = |tile: usize| transformed.wrapping_add(point * step + tile * self.depth);
                    let (fours, rest) = products[..count].as_chunks_mut::<4>();
                    for (four, tiles) in fours.iter_mut().enumerate() {
                        for (tile, sums) in
                            tiles.iter_mut().zip(unsafe { multiply::<4>(weights, inputs(4 * four), self.depth) })
                        {
                            tile[point] = sums;
                        }
                    }
                    for (tile, products) in (count - count % 4..).zip(rest) {
                        [products[point]] = unsafe { multiply::<1>(weights, inputs(tile), self.depth) };
                    }
                }
                for (tile, products) in products[..count].iter().enumerate() {
                    for channel in (index * OUTPUTS..fixed.channels.min((index + 1) * OUTPUTS)).step_by(GROUP) {
                        unsafe { finish(products, fixed, channel, corner(tile), &mut output) };
                    }
                }
            }
        }
    }
}
