//! The vertical pass, and the only one over the frame. It adds rows byte by byte, whatever the bytes mean.

use std::array;
use std::ops::Range;

use forewarn_kernels::constant;

use super::BAND;
use super::taps::{Axis, Taps};
use crate::frame::Layout;

/// The most that the weights of a column add up to, so that a sum of bytes fits 16 bits.
const MAX_TOTAL: u16 = 1 << 8;

/// For one plane.
pub(super) struct Down {
    stride: usize,
    /// The bytes of each row that some channel needs.
    span: Range<usize>,
    taps: Vec<Taps>,
}
constant!(Down { span, taps; stride });

/// What a [`Down`] makes of a band.
pub(super) struct Sums {
    /// For each row of the band, a sum for each byte of the span.
    rows: [Vec<u16>; BAND],
    /// For each byte of a whole row, the band's sums side by side.
    pub columns: Vec<[u16; BAND]>,
    /// What the weights behind each of those sums add up to.
    pub totals: [u32; BAND],
}

impl Down {
    pub fn new(layout: &Layout, plane: usize, span: Range<usize>, window: &Range<usize>, outputs: usize) -> Self {
        let pixels_per_sample = layout.format().planes()[plane].cell_height;
        let axis = Axis { window: window.clone(), outputs, samples: layout.rows(plane), pixels_per_sample };
        // Whole blocks, aligned wherever the rows are.
        let span = span.start / BLOCK * BLOCK..span.end.next_multiple_of(BLOCK).min(layout.row_bytes(plane));
        Self { stride: layout.stride(plane), taps: axis.taps(MAX_TOTAL), span }
    }

    pub fn sums(&self, row_bytes: usize) -> Sums {
        let rows = array::from_fn(|_| vec![0; self.span.len()]);
        Sums { rows, columns: vec![[0; BAND]; row_bytes], totals: [1; BAND] }
    }

    pub fn add_band(&self, bytes: &[u8], band: usize, Sums { rows, columns, totals }: &mut Sums) {
        let taps = &self.taps[band * BAND..];
        for ((taps, sums), total) in taps.iter().zip(&mut *rows).zip(totals) {
            *total = taps.total();
            for (group, weights) in taps.weights.chunks(GROUP).enumerate() {
                let add = if group == 0 { adders::<true>() } else { adders::<false>() }[weights.len() - 1];
                add(sums, &bytes[self.span.start + (taps.first + group * GROUP) * self.stride..], self.stride, weights);
            }
        }
        // The last band may be short of rows. Nothing of an earlier frame may stay in their place.
        rows.iter_mut().skip(taps.len()).for_each(|sums| sums.fill(0));
        let [a, b, c, d] = rows;
        interleave(columns[self.span.clone()].as_flattened_mut(), a, b, c, d);
    }
}

/// Apart, the compiler knows that the slices do not overlap.
#[inline(never)]
fn interleave(columns: &mut [u16], a: &[u16], b: &[u16], c: &[u16], d: &[u16]) {
    for (column, (((&a, &b), &c), &d)) in columns.chunks_exact_mut(BAND).zip(a.iter().zip(b).zip(c).zip(d)) {
        (column[0], column[1], column[2], column[3]) = (a, b, c, d);
    }
}

/// Bytes of a row that are taken together: a cache line, and enough to keep an in-order core from waiting on its loads.
const BLOCK: usize = 64;

/// Taking several rows at once spares most loads and stores of the sums.
const GROUP: usize = 4;
type AddRows = fn(&mut [u16], &[u8], usize, &[u16]);

/// For one row, two rows and so on. The `FIRST` group overwrites the sums.
const fn adders<const FIRST: bool>() -> [AddRows; GROUP] {
    [add_rows::<1, FIRST>, add_rows::<2, FIRST>, add_rows::<3, FIRST>, add_rows::<4, FIRST>]
}

fn add_rows<const ROWS: usize, const FIRST: bool>(sums: &mut [u16], bytes: &[u8], stride: usize, weights: &[u16]) {
    // No weight exceeds 128, and saying so selects the multiply that widens bytes by itself.
    let weights: [u8; ROWS] = array::from_fn(|row| weights[row] as u8);
    let (blocks, rest) = sums.as_chunks_mut::<BLOCK>();
    add_blocks(blocks, bytes, stride, weights, FIRST);
    add_blocks(rest.as_chunks_mut::<1>().0, &bytes[blocks.len() * BLOCK..], stride, weights, FIRST);
}

#[inline(always)]
fn add_blocks<const ROWS: usize, const N: usize>(
    blocks: &mut [[u16; N]],
    bytes: &[u8],
    stride: usize,
    weights: [u8; ROWS],
    first: bool,
) {
    let rows: [_; ROWS] = array::from_fn(|row| &bytes[row * stride..].as_chunks::<N>().0[..blocks.len()]);
    for (x, block) in blocks.iter_mut().enumerate() {
        let mut sums = if first { [0; N] } else { *block };
        for row in 0..ROWS {
            for (sum, byte) in sums.iter_mut().zip(rows[row][x]) {
                *sum += u16::from(byte) * u16::from(weights[row]);
            }
        }
        *block = sums;
    }
}
