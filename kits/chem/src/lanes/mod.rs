//! A number for each of several cells, computed with vector instructions.
//!
//! Lanes never mix, and everything is made of plain IEEE operations without fused multiplies. So a cell's bits depend
//! neither on its neighbours, nor on the number of lanes, nor on the processor or its C library.

mod primitives;

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};
use std::ops::{Add, AddAssign, BitAnd, BitOr, Div, Mul, Neg, Sub, SubAssign};

pub(crate) use primitives::{WIDE, has_wide_lanes, vectorised};

/// ln 2 in two parts, of which the first has few enough bits to be multiplied by an exponent exactly.
const LN_2: (f64, f64) = (0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10);
/// Adding this leaves a small number's nearest integer in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;
/// Below these powers `exp` gives zero; above them it stops growing, so that sums and products stay finite.
const POWERS: (f64, f64) = (-700.0, 300.0);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Lanes<const L: usize>(pub [f64; L]);

/// All ones in the lanes where something holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mask<const L: usize>(Lanes<L>);

impl<const L: usize> Lanes<L> {
    pub const ZERO: Self = Self([0.0; L]);

    #[inline(always)]
    pub fn all(value: f64) -> Self {
        Self([value; L])
    }

    #[inline(always)]
    fn bits(bits: u64) -> Self {
        Self::all(f64::from_bits(bits))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        primitives::and_not(self, Self::all(-0.0))
    }

    /// `floor` where a lane is NaN.
    #[inline(always)]
    pub fn at_least(self, floor: Self) -> Self {
        primitives::max(self, floor)
    }

    /// `ceiling` where a lane is NaN.
    #[inline(always)]
    pub fn at_most(self, ceiling: Self) -> Self {
        primitives::min(self, ceiling)
    }

    #[inline(always)]
    pub fn clamp(self, low: f64, high: f64) -> Self {
        self.at_least(Self::all(low)).at_most(Self::all(high))
    }

    /// False where either is NaN.
    #[inline(always)]
    pub fn above(self, other: Self) -> Mask<L> {
        Mask(primitives::above(self, other))
    }

    /// False where a lane is NaN.
    #[inline(always)]
    pub fn below(self, limit: f64) -> Mask<L> {
        Self::all(limit).above(self)
    }

    /// Within 1e-14.
    #[inline(always)]
    pub fn exp(self) -> Self {
        let power = self.clamp(POWERS.0, POWERS.1);
        let rounded = power * LOG2_E + ROUNDER;
        let twos = rounded - ROUNDER;
        let r = power - twos * LN_2.0 - twos * LN_2.1;
        // Taylor's series, in pairs of terms, which shortens the chain of dependent operations.
        let (r2, one) = (r * r, Self::all(1.0));
        let r4 = r2 * r2;
        let low = one + r + r2 * (r * (1.0 / 6.0) + 0.5);
        let middle = r * (1.0 / 120.0) + 1.0 / 24.0 + r2 * (r * (1.0 / 5040.0) + 1.0 / 720.0);
        let high =
            r * (1.0 / 362_880.0) + 1.0 / 40_320.0 + r2 * (r * (1.0 / 39_916_800.0) + 1.0 / 3_628_800.0);
        let scale = primitives::into_exponent(primitives::add_bits(rounded, Self::bits(1023)), Self::ZERO);
        primitives::and_not((low + r4 * (middle + r4 * high)) * scale, self.below(POWERS.0).0)
    }

    /// For normal positive numbers. Zero gives about -709, and infinity or NaN about 710.
    #[inline(always)]
    pub fn ln(self) -> Self {
        const MANTISSA: u64 = (1 << 52) - 1;
        const LOWEST: u64 = FRAC_1_SQRT_2.to_bits();
        let shifted = primitives::add_bits(self, Self::bits(1f64.to_bits() - LOWEST));
        let exponent = primitives::from_exponent(shifted, Self::ZERO);
        let twos = primitives::or(exponent, Self::all(ROUNDER)) - (ROUNDER + 1023.0);
        let mantissa =
            primitives::add_bits(primitives::and(shifted, Self::bits(MANTISSA)), Self::bits(LOWEST));
        // ln m = 2 artanh s
        let s = (mantissa - 1.0) / (mantissa + 1.0);
        let s2 = s * s;
        let s4 = s2 * s2;
        let even = (((s4 * (2.0 / 17.0) + 2.0 / 13.0) * s4 + 2.0 / 9.0) * s4 + 2.0 / 5.0) * s4 + 2.0;
        let odd = (((s4 * (2.0 / 19.0) + 2.0 / 15.0) * s4 + 2.0 / 11.0) * s4 + 2.0 / 7.0) * s4 + 2.0 / 3.0;
        twos * LN_2.0 + (s * (even + s2 * odd) + twos * LN_2.1)
    }
}

pub(crate) fn exp(power: f64) -> f64 {
    Lanes([power]).exp().0[0]
}

pub(crate) fn ln(number: f64) -> f64 {
    Lanes([number]).ln().0[0]
}

impl<const L: usize> Mask<L> {
    pub const ALL: Self = Self(Lanes([f64::from_bits(u64::MAX); L]));
    pub const NONE: Self = Self(Lanes::ZERO);

    #[inline(always)]
    pub fn choose(self, yes: Lanes<L>, no: Lanes<L>) -> Lanes<L> {
        primitives::or(primitives::and(yes, self.0), primitives::and_not(no, self.0))
    }

    #[inline(always)]
    pub fn has(self, lane: usize) -> bool {
        self.0.0[lane].to_bits() != 0
    }

    #[inline(always)]
    pub fn has_all(self) -> bool {
        // Through memory, or the compiler takes apart all the vectors that the mask was made from.
        std::hint::black_box(&self).0.0.iter().all(|lane| lane.to_bits() != 0)
    }
}

macro_rules! arithmetic {
    ($($name:ident $method:ident),*) => {$(
        impl<const L: usize> $name for Lanes<L> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                primitives::$method(self, other)
            }
        }

        impl<const L: usize> $name<f64> for Lanes<L> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                primitives::$method(self, Self::all(other))
            }
        }
    )*};
}
arithmetic!(Add add, Sub sub, Mul mul, Div div);

impl<const L: usize> Neg for Lanes<L> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self * -1.0
    }
}

impl<const L: usize> AddAssign for Lanes<L> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl<const L: usize> SubAssign for Lanes<L> {
    #[inline(always)]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl<const L: usize> BitAnd for Mask<L> {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(primitives::and(self.0, other.0))
    }
}

impl<const L: usize> BitOr for Mask<L> {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(primitives::or(self.0, other.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_and_ln_agree_with_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let power = (random.f64() - 0.7) * 10f64.powi(random.i32(-12..=3));
            assert!((exp(power) / power.exp() - 1.0).abs() < 1e-14, "{power}");
            let number = power.exp();
            assert!((ln(number) - number.ln()).abs() <= 1e-15 * number.ln().abs(), "{number}");
        }
        assert_eq!([exp(0.0), exp(-800.0), ln(1.0)], [1.0, 0.0, 0.0]);
    }
}
