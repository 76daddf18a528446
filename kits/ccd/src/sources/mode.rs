//! The sky in one cell: the mode and the deviation of its pixels, from a histogram that is clipped until it settles.

use std::ops::Range;

use multiversion::multiversion;

use crate::aligned::Aligned;

const MOST_BINS: usize = 4096;
/// The histogram spans so many deviations to each side.
const SPAN: f32 = 5.0;
/// Source Extractor's choice, 5/4 √(2/π). Whole counts fill few of the bins, so other edges would move the median.
const BINS_PER_PIXEL: f32 = 0.997_355_7;
pub(super) const LANES: usize = 16;

pub(super) struct ModeFinder {
    /// One more, for the pixels outside.
    histogram: Box<[u32; MOST_BINS + 1]>,
    bins: Aligned<u32>,
}

impl ModeFinder {
    pub fn new() -> Self {
        Self { histogram: Box::new([0; MOST_BINS + 1]), bins: Aligned::default() }
    }

    /// Nothing if fewer than `least` pixels are finite. NaN pads `pixels` to a multiple of [`LANES`].
    pub fn level_and_noise(&mut self, pixels: &[f32], least: usize) -> Option<[f32; 2]> {
        let guess = *pixels.iter().find(|pixel| pixel.is_finite())?;
        let (count, mean, deviation) = moments_near(pixels, guess, 1e15);
        if count < least as f32 {
            return None;
        }
        let (count, mean, deviation) = moments_near(pixels, mean, 2.0 * deviation + mean.abs() * 1e-6);
        if count == 0.0 || deviation <= 0.0 {
            return Some([if count == 0.0 { guess } else { mean }, 0.0]);
        }
        let used = ((count * BINS_PER_PIXEL + 1.0) as usize).min(MOST_BINS);
        let (start, step) = (mean - SPAN * deviation, 2.0 * SPAN * deviation / used as f32);
        self.bins.set_length(pixels.len());
        to_bins(pixels, start, 1.0 / step, used as u32, &mut self.bins);
        self.histogram[..=used].fill(0);
        self.bins.iter().for_each(|&bin| self.histogram[(bin as usize).min(MOST_BINS)] += 1);
        let [mode, deviation] = settle(&self.histogram[..used]);
        Some([start + mode * step, deviation * step])
    }
}

/// The count, mean and deviation of the pixels within `reach` of `centre`.
#[multiversion(targets("x86_64+avx2"))]
fn moments_near(pixels: &[f32], centre: f32, reach: f32) -> (f32, f32, f32) {
    let [mut counts, mut sums, mut squares] = [[0f32; LANES]; 3];
    for chunk in pixels.as_chunks::<LANES>().0 {
        for lane in 0..LANES {
            let offset = chunk[lane] - centre;
            let is_near = offset.abs() <= reach;
            let offset = if is_near { offset } else { 0.0 };
            counts[lane] += if is_near { 1.0 } else { 0.0 };
            sums[lane] += offset;
            squares[lane] += offset * offset;
        }
    }
    let [count, sum, square] = [counts, sums, squares].map(total);
    let mean = sum / count.max(1.0);
    (count, centre + mean, (square / count.max(1.0) - mean * mean).max(0.0).sqrt())
}

/// Out of line, or the compiler shapes the loop before it to suit this sum, and loses its vectors.
#[inline(never)]
pub(super) fn total<const N: usize>(lanes: [f32; N]) -> f32 {
    lanes.iter().sum()
}

#[multiversion(targets("x86_64+avx2"))]
fn to_bins(pixels: &[f32], start: f32, per_unit: f32, outside: u32, bins: &mut [u32]) {
    for (bin, pixel) in bins.iter_mut().zip(pixels) {
        *bin = rounded((pixel - start) * per_unit).min(outside);
    }
}

/// The nearest whole number, or a huge one outside 0 to 2²². A cast would saturate, which has no vector form.
#[inline(always)]
pub(super) fn rounded(value: f32) -> u32 {
    // Adding this leaves the number in the low bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    (value + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits())
}

/// The count, and the sums of the bins' offsets from the middle and of their squares.
#[multiversion(targets("x86_64+avx2"))]
fn sums_over(histogram: &[u32], bins: Range<usize>) -> [f64; 3] {
    const WIDTH: usize = 8;
    let first = bins.start as f32 - (histogram.len() / 2) as f32;
    let (chunks, rest) = histogram[bins].as_chunks::<WIDTH>();
    let last: [u32; WIDTH] = std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(0));
    let mut offsets: [f32; WIDTH] = std::array::from_fn(|lane| first + lane as f32);
    let [mut counts, mut sums, mut squares] = [[0f32; WIDTH]; 3];
    for part in [chunks, std::slice::from_ref(&last)] {
        for chunk in part {
            for lane in 0..WIDTH {
                let pixels = chunk[lane] as i32 as f32;
                counts[lane] += pixels;
                sums[lane] += pixels * offsets[lane];
                squares[lane] += pixels * offsets[lane] * offsets[lane];
                offsets[lane] += WIDTH as f32;
            }
        }
    }
    [counts, sums, squares].map(|lanes| total(lanes).into())
}

/// The mode and the deviation, in bins. Each round only adds or removes the bins that its cuts moved over.
fn settle(histogram: &[u32]) -> [f32; 2] {
    const FEW: usize = 12;
    let (bins, middle) = (histogram.len(), histogram.len() / 2);
    let between = |from: usize, to: usize| {
        let range = from.min(to)..from.max(to);
        let add = |sums: [f64; 3], bin: usize| {
            let (pixels, offset) = (f64::from(histogram[bin]), f64::from(bin as i32 - middle as i32));
            [sums[0] + pixels, sums[1] + pixels * offset, sums[2] + pixels * offset * offset]
        };
        let sums = if range.len() <= FEW { range.fold([0.0; 3], add) } else { sums_over(histogram, range) };
        sums.map(|sum| if from <= to { sum } else { -sum })
    };
    let (mut low, mut high, mut median_bin) = (0, bins, middle);
    let lower = between(low, middle);
    let (upper, mut below_median) = (between(middle, high), lower[0]);
    let mut sums = [0, 1, 2].map(|power| lower[power] + upper[power]);
    let (mut mode, mut deviation) = (middle as f64, f64::INFINITY);
    for _ in 0..100 {
        if sums[0] <= 0.0 {
            break;
        }
        let count = sums[0];
        while median_bin > low && 2.0 * below_median >= sums[0] {
            median_bin -= 1;
            below_median -= f64::from(histogram[median_bin]);
        }
        while median_bin + 1 < high && 2.0 * (below_median + f64::from(histogram[median_bin])) < sums[0] {
            below_median += f64::from(histogram[median_bin]);
            median_bin += 1;
        }
        let within = (count / 2.0 - below_median) / f64::from(histogram[median_bin].max(1));
        let median = median_bin as f64 - 0.5 + within;
        let offset = sums[1] / count;
        let (mean, before) = (middle as f64 + offset, deviation);
        deviation = (sums[2] / count - offset * offset).max(0.0).sqrt();
        // Stars skew the distribution. Where they crowd, the median is the safer guess.
        mode = if (mean - median).abs() < 0.3 * deviation { 2.5 * median - 1.5 * mean } else { median };
        if deviation < 0.1 || (deviation / before - 1.0).abs() <= 1e-4 {
            break;
        }
        let new_low = ((median - 3.0 * deviation + 0.5) as usize).min(median_bin);
        let new_high = ((median + 3.0 * deviation + 1.5) as usize).clamp(median_bin + 1, bins);
        let (left, right) = (between(new_low, low), between(high, new_high));
        sums = [0, 1, 2].map(|power| sums[power] + left[power] + right[power]);
        (low, high, below_median) = (new_low, new_high, below_median + left[0]);
    }
    [mode as f32, if deviation.is_finite() { deviation as f32 } else { 0.0 }]
}
