//! One value for each of sixteen pictures.

use std::arch::x86_64::*;
use std::mem::transmute;
use std::ops::{Add, AddAssign, Mul, Sub};

pub const LANES: usize = 16;

/// Sixteen floats, or sixteen pairs of bfloat16. The crate's entry points require the instructions used here.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Lanes(__m512);

/// Two bfloat16.
#[derive(Clone, Copy)]
pub struct Pair(u32);

impl Pair {
    pub fn new(first: f32, second: f32) -> Self {
        let round = |value: f32| value.to_bits().wrapping_add(0x8000) >> 16;
        Self(round(first) | round(second) << 16)
    }
}

impl Lanes {
    pub const ZERO: Self = unsafe { transmute([0f32; LANES]) };

    #[inline(always)]
    pub fn splat(value: f32) -> Self {
        Self(unsafe { _mm512_set1_ps(value) })
    }

    #[inline(always)]
    pub fn splat_pair(pair: Pair) -> Self {
        Self::splat(f32::from_bits(pair.0))
    }

    #[inline(always)]
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(unsafe { _mm512_fmadd_ps(self.0, factor.0, term.0) })
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        Self(unsafe { _mm512_max_ps(self.0, other.0) })
    }

    /// Multiplied by `factor` in the lanes where `sign` is not positive.
    #[inline(always)]
    pub fn leak(self, sign: Self, factor: Self) -> Self {
        unsafe { Self(_mm512_mask_mul_ps(self.0, _mm512_cmple_ps_mask(sign.0, Self::ZERO.0), self.0, factor.0)) }
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        unsafe { _mm512_reduce_add_ps(self.0) }
    }

    /// The sum of each of sixteen vectors, for a third of what `sum` would take.
    #[inline(always)]
    pub fn sums(mut vectors: [Self; LANES]) -> [f32; LANES] {
        unsafe {
            let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
            let odd = _mm512_add_epi32(even, _mm512_set1_epi32(1));
            for count in [8, 4, 2, 1] {
                for index in 0..count {
                    let (a, b) = (vectors[2 * index].0, vectors[2 * index + 1].0);
                    vectors[index] = Self(_mm512_permutex2var_ps(a, even, b)) + Self(_mm512_permutex2var_ps(a, odd, b));
                }
            }
            transmute::<Self, [f32; LANES]>(vectors[0])
        }
    }

    /// Both as bfloat16, in an order that suits only a sum over all lanes.
    #[inline(always)]
    pub fn pack(self, other: Self) -> Self {
        unsafe { transmute::<__m512bh, Self>(_mm512_cvtne2ps_pbh(other.0, self.0)) }
    }

    /// Both as bfloat16, each picture's two in its own lane.
    #[inline(always)]
    pub fn pair(self, other: Self) -> Self {
        const ORDER: [u16; 32] = {
            let (mut order, mut index) = ([0; 32], 0);
            while index < 32 {
                order[index] = (index / 2 + index % 2 * LANES) as u16;
                index += 1;
            }
            order
        };
        unsafe {
            let (order, packed) = (transmute::<[u16; 32], __m512i>(ORDER), _mm512_castps_si512(self.pack(other).0));
            Self(_mm512_castsi512_ps(_mm512_permutexvar_epi16(order, packed)))
        }
    }

    /// Adds to each lane the products of its pairs in `a` and `b`.
    #[inline(always)]
    pub fn dot(self, a: Self, b: Self) -> Self {
        unsafe { Self(_mm512_dpbf16_ps(self.0, transmute::<Self, __m512bh>(a), transmute::<Self, __m512bh>(b))) }
    }
}

/// Starts to fetch what is at `place`, which may be anywhere.
#[inline(always)]
pub fn prefetch(place: *const Lanes) {
    unsafe { _mm_prefetch::<_MM_HINT_T1>(place.cast()) }
}

macro_rules! operator {
    ($trait:ident, $method:ident, $intrinsic:ident) => {
        impl $trait for Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(unsafe { $intrinsic(self.0, other.0) })
            }
        }
    };
}
operator!(Add, add, _mm512_add_ps);
operator!(Sub, sub, _mm512_sub_ps);
operator!(Mul, mul, _mm512_mul_ps);

impl AddAssign for Lanes {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}
