//! Direct convolution: a few input bytes are broadcast, and each lane takes their dot product with its own weights.

use std::arch::asm;
use std::arch::x86_64::*;
use std::marker::PhantomData;
use std::ops::Range;

use super::vector::madd_onto_256;
use super::{Avx2, Avx512};
use crate::GROUP;
use crate::constant;
use crate::dense::{Batch, Method, TILE, for_each_tile};
use crate::filter::Filter;
use crate::layout::{Output, Scan};
use crate::rescale::Fixed;
use crate::simd::{Simd, each, operations};

pub(crate) trait Dot: Simd + Send + Sync {
    const NAME: &str;
    /// Input bytes in one dot product.
    const DEPTH: usize;
    /// The most vectors of outputs whose sums fit the registers.
    const VECTORS: usize;
    /// What `broadcast` adds to each input byte.
    const INPUT_OFFSET: i32;

    unsafe fn broadcast(from: *const i8, offset: usize) -> Self::Sums;
    unsafe fn load_weights(from: *const i8) -> Self::Sums;
    unsafe fn dot(sums: Self::Sums, inputs: Self::Sums, weights: Self::Sums) -> Self::Sums;
    /// Stores the first group of channels only.
    unsafe fn store_group(to: *mut i8, bytes: Self::Bytes);
    /// `Direct::multiply`, compiled for this instruction set.
    unsafe fn multiply_tile(direct: &Direct<Self>, tile: &Tile, fixed: &Fixed, pixels: &[(*const i8, *mut i8)]);
}

/// In 16 bits: AVX2's 8-bit multiply saturates.
impl Dot for Avx2 {
    const NAME: &str = "avx2";
    const DEPTH: usize = 2;
    const VECTORS: usize = 2;
    const INPUT_OFFSET: i32 = 0;

    operations! {
        broadcast(from: *const i8, offset: usize) -> __m256i = _mm256_cvtepi8_epi16(_mm_set1_epi16(from.add(offset).cast::<i16>().read_unaligned()));
        load_weights(from: *const i8) -> __m256i = _mm256_cvtepi8_epi16(_mm_loadu_si128(from.cast()));
        dot(sums: __m256i, inputs: __m256i, weights: __m256i) -> __m256i =
            madd_onto_256(sums, inputs, weights);
        store_group(to: *mut i8, bytes: __m256i) -> () = Self::store(to, bytes);
    }

    #[target_feature(enable = "avx2")]
    unsafe fn multiply_tile(direct: &Direct<Self>, tile: &Tile, fixed: &Fixed, pixels: &[(*const i8, *mut i8)]) {
        unsafe { direct.multiply(tile, fixed, pixels) }
    }
}

/// VNNI wants unsigned inputs. In assembly, because the compiler makes three instructions of this one.
#[inline]
#[target_feature(enable = "avx512f")]
unsafe fn broadcast_unsigned(from: *const i8, offset: usize) -> __m512i {
    let signs = _mm512_set1_epi8(i8::MIN);
    let result;
    unsafe {
        asm!(
            "vpxord {}, {}, dword ptr [{} + {}]{{1to16}}",
            lateout(zmm_reg) result, in(zmm_reg) signs, in(reg) from, in(reg) offset,
            options(pure, readonly, nostack, preserves_flags),
        );
    }
    result
}

impl Dot for Avx512 {
    const NAME: &str = "avx512";
    const DEPTH: usize = 4;
    const VECTORS: usize = 4;
    const INPUT_OFFSET: i32 = 128;

    operations! {
        broadcast(from: *const i8, offset: usize) -> __m512i =
            broadcast_unsigned(from, offset);
        load_weights(from: *const i8) -> __m512i = _mm512_loadu_epi8(from);
        dot(sums: __m512i, inputs: __m512i, weights: __m512i) -> __m512i = _mm512_dpbusd_epi32(sums, inputs, weights);
        store_group(to: *mut i8, bytes: __m512i) -> () = _mm_storeu_si64(to.cast(), _mm512_cvtsepi32_epi8(bytes));
    }

    #[target_feature(enable = "avx512bw,avx512vl,avx512vnni")]
    unsafe fn multiply_tile(direct: &Direct<Self>, tile: &Tile, fixed: &Fixed, pixels: &[(*const i8, *mut i8)]) {
        unsafe { direct.multiply(tile, fixed, pixels) }
    }
}

/// Whole vectors of outputs.
pub(crate) struct Tile {
    outputs: Range<usize>,
    /// Each block's offset in the window.
    offsets: Vec<u32>,
    /// `[block][output][depth]`, from `start` on, where they are aligned to a cache line.
    weights: Vec<i8>,
    start: usize,
}
constant!(Tile { outputs, offsets, weights; start });

pub(crate) struct Direct<S> {
    tiles: Vec<Tile>,
    /// For each output, what takes the inputs' offset out of its sum again.
    corrections: Vec<i32>,
    simd: PhantomData<S>,
}
constant!(Direct<S> { tiles, corrections; simd });

impl<S: Dot> Direct<S> {
    pub fn new(filter: &Filter, scan: &Scan) -> Self {
        let outputs = filter.outputs().next_multiple_of(S::LANES);
        // A tile multiplies the inputs of all groups it touches, so it is no wider than a group needs.
        let width = (outputs / filter.groups).max(1).next_multiple_of(S::LANES).min(S::VECTORS * S::LANES);
        let ranges = (0..outputs).step_by(width).map(|first| first..outputs.min(first + width));
        let tiles = ranges.clone().zip(filter.blocks(scan, ranges, S::DEPTH)).map(|(outputs, blocks)| {
            let mut weights = Vec::<i8>::with_capacity(blocks.len() * outputs.len() * S::DEPTH + 63);
            let start = weights.as_ptr().align_offset(64);
            weights.resize(start, 0);
            blocks.iter().for_each(|block| weights.extend(&block.weights));
            let offsets = blocks.iter().map(|block| block.offset.try_into().expect("a window spans less than 4 GiB"));
            Tile { outputs, offsets: offsets.collect(), weights, start }
        });
        let total = |output| filter.weights_of(output).iter().map(|&weight| i32::from(weight)).sum::<i32>();
        let corrections = (0..outputs).map(|output| -S::INPUT_OFFSET * total(output)).collect();
        Self { tiles: tiles.collect(), corrections, simd: PhantomData }
    }

    #[inline(always)]
    unsafe fn multiply(&self, tile: &Tile, fixed: &Fixed, pixels: &[(*const i8, *mut i8)]) {
        unsafe {
            match tile.outputs.len() / S::LANES {
                4 if S::VECTORS >= 4 => for_each_tile!(pixels, |pixels| self.sums::<_, 4>(tile, fixed, pixels)),
                3 if S::VECTORS >= 3 => for_each_tile!(pixels, |pixels| self.sums::<_, 3>(tile, fixed, pixels)),
                2 => for_each_tile!(pixels, |pixels| self.sums::<_, 2>(tile, fixed, pixels)),
                _ => for_each_tile!(pixels, |pixels| self.sums::<_, 1>(tile, fixed, pixels)),
            }
        }
    }

    #[inline(always)]
    unsafe fn sums<const PIXELS: usize, const VECTORS: usize>(
        &self,
        tile: &Tile,
        fixed: &Fixed,
        pixels: &[(*const i8, *mut i8); PIXELS],
    ) {
        let channels = each!(VECTORS, |v| tile.outputs.start + v * S::LANES);
        let mut weights = tile.weights[tile.start..].as_ptr();
        unsafe {
            let mut sums = each!(VECTORS, |v| [S::load_sums(self.corrections.as_ptr().add(channels[v])); PIXELS]);
            for &offset in &tile.offsets {
                let block = each!(VECTORS, |v| S::load_weights(weights.add(v * S::LANES * S::DEPTH)));
                for (p, (window, _)) in pixels.iter().enumerate() {
                    let inputs = S::broadcast(*window, offset as usize);
                    for v in 0..VECTORS {
                        sums[v][p] = S::dot(sums[v][p], inputs, block[v]);
                    }
                }
                weights = weights.add(VECTORS * S::LANES * S::DEPTH);
            }
            for (channel, sums) in channels.into_iter().zip(sums) {
                for (&(_, place), bytes) in pixels.iter().zip(fixed.load::<S>(channel).finish(sums)) {
                    match channel + GROUP == fixed.channels {
                        true => S::store_group(place.add(channel), bytes),
                        false => S::store(place.add(channel), bytes),
                    }
                }
            }
        }
    }
}

impl<S: Dot> Method for Direct<S> {
    fn name(&self) -> String {
        format!("{} {TILE}×{}", S::NAME, self.tiles[0].outputs.len())
    }

    fn weight_bytes(&self) -> usize {
        self.tiles.iter().map(|tile| tile.weights.len()).sum()
    }

    unsafe fn run(&self, scan: &Scan, fixed: &Fixed, input: &[i8], mut output: Output, _: &mut [i16]) {
        let mut batch = Batch::new();
        while let Some(pixels) = batch.next(input, scan.strides(), &mut output) {
            for tile in &self.tiles {
                unsafe { S::multiply_tile(self, tile, fixed, pixels) };
            }
        }
    }
}
