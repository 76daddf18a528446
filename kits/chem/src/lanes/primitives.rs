//! The few operations that all arithmetic on lanes is made of, each as a plain expression and as its AVX2 instruction.
//!
//! Left to itself, the compiler fills its vectors so badly here that the solver can take twice as long.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use super::Lanes;

/// The lanes of a wide chunk. On x86-64, only code under [`vectorised`] may compute with so many.
pub(crate) const WIDE: usize = if cfg!(target_arch = "x86_64") { 16 } else { 4 };

pub(crate) fn has_wide_lanes() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2");
    #[cfg(not(target_arch = "x86_64"))]
    true
}

/// Runs `work`, which must be inlined whole, with the instructions that `L` lanes need.
#[inline(always)]
pub(crate) fn vectorised<const L: usize, R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if L == WIDE {
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        assert!(has_wide_lanes());
        // SAFETY: the processor has AVX2.
        return unsafe { with_avx2(work) };
    }
    work()
}

macro_rules! primitives {
    ($($name:ident($a:ident, $b:ident) = $plain:expr, $avx2:expr;)*) => {$(
        #[inline(always)]
        pub(super) fn $name<const L: usize>(a: Lanes<L>, b: Lanes<L>) -> Lanes<L> {
            #[cfg(target_arch = "x86_64")]
            if L == WIDE {
                // SAFETY: wide lanes are used only under `vectorised`, which has found AVX2, and they are the size of
                // four vectors.
                return unsafe {
                    let [a, b]: [[__m256d; 4]; 2] = [std::mem::transmute_copy(&a), std::mem::transmute_copy(&b)];
                    std::mem::transmute_copy(&[
                        { let ($a, $b) = (a[0], b[0]); $avx2 },
                        { let ($a, $b) = (a[1], b[1]); $avx2 },
                        { let ($a, $b) = (a[2], b[2]); $avx2 },
                        { let ($a, $b) = (a[3], b[3]); $avx2 },
                    ])
                };
            }
            let mut lanes = a;
            for (lane, $b) in lanes.0.iter_mut().zip(b.0) {
                let $a = *lane;
                *lane = $plain;
            }
            lanes
        }
    )*};
}

primitives! {
    add(a, b) = a + b, _mm256_add_pd(a, b);
    sub(a, b) = a - b, _mm256_sub_pd(a, b);
    mul(a, b) = a * b, _mm256_mul_pd(a, b);
    div(a, b) = a / b, _mm256_div_pd(a, b);
    max(a, b) = if a > b { a } else { b }, _mm256_max_pd(a, b);
    min(a, b) = if a < b { a } else { b }, _mm256_min_pd(a, b);
    above(a, b) = f64::from_bits(if a > b { u64::MAX } else { 0 }), _mm256_cmp_pd::<_CMP_GT_OQ>(a, b);
    and(a, b) = f64::from_bits(a.to_bits() & b.to_bits()), _mm256_and_pd(a, b);
    and_not(a, b) = f64::from_bits(a.to_bits() & !b.to_bits()), _mm256_andnot_pd(b, a);
    or(a, b) = f64::from_bits(a.to_bits() | b.to_bits()), _mm256_or_pd(a, b);
    add_bits(a, b) = f64::from_bits(a.to_bits().wrapping_add(b.to_bits())),
        _mm256_castsi256_pd(_mm256_add_epi64(_mm256_castpd_si256(a), _mm256_castpd_si256(b)));
    into_exponent(a, _b) = f64::from_bits(a.to_bits() << 52),
        _mm256_castsi256_pd(_mm256_slli_epi64::<52>(_mm256_castpd_si256(a)));
    from_exponent(a, _b) = f64::from_bits(a.to_bits() >> 52),
        _mm256_castsi256_pd(_mm256_srli_epi64::<52>(_mm256_castpd_si256(a)));
}
