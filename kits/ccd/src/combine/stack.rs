//! Combines rows pixel by pixel. A sorting network has no branches, so it sorts many pixels' values side by side.

use multiversion::multiversion;

use super::Method;
use crate::statistics::clipped;

const LANES: usize = 64;
type Lanes = [f32; LANES];

pub(super) struct Stacker {
    method: Method,
    /// For each frame.
    divisors: Vec<f32>,
    network: Vec<[u16; 2]>,
    /// For each frame, and after sorting for each rank.
    values: Vec<Lanes>,
    column: Vec<f32>,
}

impl Stacker {
    pub fn new(divisors: Vec<f32>, method: Method) -> Self {
        let count = divisors.len();
        Self {
            method,
            divisors,
            network: network(count),
            values: vec![[0.0; LANES]; count],
            column: Vec::new(),
        }
    }

    /// Null pixels take no part. Where all are null, so is the result.
    pub fn combine(&mut self, rows: &[Vec<f32>], out: &mut [f32]) {
        for (start, out) in (0..).step_by(LANES).zip(out.chunks_mut(LANES)) {
            let counts = gather(rows, start, &self.divisors, &mut self.values);
            sort(&self.network, &mut self.values);
            let values = &self.values;
            let median =
                |lane: usize, count: usize| 0.5 * (values[(count - 1) / 2][lane] + values[count / 2][lane]);
            if self.method == Method::Median && counts == [rows.len() as u32; LANES] {
                out.iter_mut().zip(0..LANES).for_each(|(out, lane)| *out = median(lane, rows.len()));
                continue;
            }
            for (lane, (out, count)) in out.iter_mut().zip(counts).enumerate() {
                *out = match self.method {
                    _ if count == 0 => f32::NAN,
                    Method::Median => median(lane, count as usize),
                    Method::Clipped => {
                        self.column.clear();
                        self.column.extend(values[..count as usize].iter().map(|rank| rank[lane]));
                        let kept = clipped(&self.column);
                        (kept.iter().map(|&value| f64::from(value)).sum::<f64>() / kept.len() as f64) as f32
                    }
                };
            }
        }
    }
}

/// Counts each lane's values. Null ones become infinite, and so sort last.
#[multiversion(targets("x86_64+avx2"))]
fn gather(rows: &[Vec<f32>], start: usize, divisors: &[f32], values: &mut [Lanes]) -> [u32; LANES] {
    let mut counts = [0; LANES];
    for ((row, divisor), lanes) in rows.iter().zip(divisors).zip(values) {
        for ((lane, count), pixel) in lanes.iter_mut().zip(&mut counts).zip(&row[start..]) {
            let value = pixel / divisor;
            *lane = if value.is_finite() { value } else { f32::INFINITY };
            *count += u32::from(value.is_finite());
        }
    }
    counts
}

#[multiversion(targets("x86_64+avx2"))]
fn sort(network: &[[u16; 2]], values: &mut [Lanes]) {
    for &[low, high] in network {
        let (before, after) = values.split_at_mut(high.into());
        for (low, high) in before[usize::from(low)].iter_mut().zip(&mut after[0]) {
            (*low, *high) =
                (if *low < *high { *low } else { *high }, if *low > *high { *low } else { *high });
        }
    }
}

/// Batcher's merge exchange, for any count.
fn network(count: usize) -> Vec<[u16; 2]> {
    let top = count.next_power_of_two() / 2;
    let mut pairs = Vec::new();
    for bit in std::iter::successors(Some(top), |bit| Some(bit / 2)).take_while(|&bit| bit > 0) {
        let (mut span, mut wanted, mut gap) = (top, 0, bit);
        loop {
            pairs.extend(
                (0..count - gap)
                    .filter(|low| low & bit == wanted)
                    .map(|low| [low as u16, (low + gap) as u16]),
            );
            if span == bit {
                break;
            }
            (gap, span, wanted) = (span - bit, span / 2, bit);
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::statistics::median_of;

    #[test]
    fn the_median_is_that_of_the_finite_values_for_any_count() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in (1..40).chain([100, 257]) {
            let mut pixel = |x| if x >= LANES && random.u8(..4) == 0 { f32::NAN } else { random.f32() };
            let rows: Vec<Vec<f32>> = (0..count).map(|_| (0..150).map(&mut pixel).collect()).collect();
            let mut out = vec![0.0; 150];
            Stacker::new(vec![1.0; count], Method::Median).combine(&rows, &mut out);
            for (x, value) in out.into_iter().enumerate() {
                assert_eq!(Some(value).filter(|it| !it.is_nan()), median_of(rows.iter().map(|row| row[x])));
            }
        }
    }
}
