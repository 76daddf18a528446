//! One pass that subtracts the sky, smooths by 1-2-1 along both axes, and joins the pixels over the threshold.

use multiversion::multiversion;

use super::{Background, bridged};
use crate::aligned::Aligned;

const SKIPPED_AT_ONCE: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Pixel {
    pub x: u32,
    pub y: u32,
    pub smoothed: f32,
}

/// Neighbours in a row that are all over the threshold.
struct Run {
    y: u32,
    start: u32,
    end: u32,
    first_value: u32,
}

#[derive(Default)]
pub(super) struct Segments {
    runs: Vec<Run>,
    values: Vec<f32>,
    /// For each run, an earlier one of its segment, or itself.
    parents: Vec<u32>,
}

pub(super) fn scan(image: &mut [f32], background: &Background, threshold: f32) -> Segments {
    let [width, height] = background.size;
    let mut segments = Segments::default();
    // The sums down the columns lie between zeros, and start on a cache line.
    const MARGIN: usize = 16;
    let (blank, mut columns, mut previous) = (vec![0.0; width], Aligned::zeros(MARGIN + width + 1), 0);
    background.subtract_from(0, &mut image[..width]);
    for y in 0..height {
        if let Some(row) = image.get_mut((y + 1) * width..(y + 2) * width) {
            background.subtract_from(y + 1, row);
        }
        // An image without noise has no threshold.
        if threshold > 0.0 {
            let row = |y: usize| if y < height { &image[y * width..][..width] } else { &blank[..] };
            sum_columns([row(y.wrapping_sub(1)), row(y), row(y + 1)], &mut columns[MARGIN..][..width]);
            let current = segments.runs.len();
            find_runs(&mut segments, y as u32, &columns[MARGIN - 1..], threshold);
            segments.join(previous, current);
            previous = current;
        }
    }
    segments
}

#[inline(always)]
fn weighted(before: f32, middle: f32, after: f32) -> f32 {
    before + after + (middle + middle)
}

#[multiversion(targets("x86_64+avx2"))]
fn sum_columns(rows: [&[f32]; 3], out: &mut [f32]) {
    const BLOCK: usize = 128;
    for (first, out) in (0..).step_by(BLOCK).zip(out.chunks_mut(BLOCK)) {
        let (below, middle, above) = (&rows[0][first..], &rows[1][first..], &rows[2][first..]);
        let mut bad = 0u32;
        for (((out, &below), &middle), &above) in out.iter_mut().zip(below).zip(middle).zip(above) {
            *out = weighted(below, middle, above);
            bad += u32::from(!out.is_finite());
        }
        if bad > 0 {
            mend_columns(rows, first, out, bad as usize);
        }
    }
}

/// Sums the `count` columns with bad pixels anew. `out` starts at column `first`.
fn mend_columns(rows: [&[f32]; 3], first: usize, out: &mut [f32], count: usize) {
    for (x, out) in (first..).zip(out).filter(|(_, sum)| !sum.is_finite()).take(count) {
        let filled = |row: &[f32]| {
            let near = |x: usize| row.get(x).copied().unwrap_or(f32::NAN);
            if row[x].is_finite() { row[x] } else { bridged(near(x.wrapping_sub(1)), near(x + 1)) }
        };
        *out = weighted(filled(rows[0]), filled(rows[1]), filled(rows[2]));
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn find_runs(segments: &mut Segments, y: u32, columns: &[f32], threshold: f32) {
    let (width, mut x) = (columns.len() - 2, 0);
    let smoothed = |x: usize| weighted(columns[x], columns[x + 1], columns[x + 2]) * (1.0 / 16.0);
    while x < width {
        while let Some(near) = columns[x..].first_chunk::<{ SKIPPED_AT_ONCE + 2 }>() {
            // No weighted mean exceeds its highest value.
            let mut is_over = (near[0] > 4.0 * threshold) | (near[SKIPPED_AT_ONCE + 1] > 4.0 * threshold);
            for &sum in &near[1..=SKIPPED_AT_ONCE] {
                is_over |= sum > 4.0 * threshold;
            }
            if is_over {
                break;
            }
            x += SKIPPED_AT_ONCE;
        }
        let end = width.min(x + SKIPPED_AT_ONCE);
        let Some(start) = (x..end).find(|&x| smoothed(x) > threshold) else {
            x = end;
            continue;
        };
        let first_value = segments.values.len();
        segments.values.extend((start..width).map(smoothed).take_while(|&value| value > threshold));
        x = start + segments.values.len() - first_value;
        segments.parents.push(segments.runs.len() as u32);
        segments.runs.push(Run { y, start: start as u32, end: x as u32, first_value: first_value as u32 });
    }
}

/// Follows `parents` to the member that stands for a set, and shortens the way.
pub(super) fn root(parents: &mut [u32], mut member: usize) -> usize {
    while parents[member] as usize != member {
        parents[member] = parents[parents[member] as usize];
        member = parents[member] as usize;
    }
    member
}

impl Segments {
    /// Joins the runs from `current` on with those of the row before, which start at `previous`. Corners connect.
    fn join(&mut self, previous: usize, current: usize) {
        let (mut below, mut above) = (previous, current);
        while below < current && above < self.runs.len() {
            let (one, other) = (&self.runs[below], &self.runs[above]);
            if one.start <= other.end && other.start <= one.end {
                let roots = [below, above].map(|run| root(&mut self.parents, run));
                self.parents[roots[0].max(roots[1])] = roots[0].min(roots[1]) as u32;
            }
            if one.end < other.end { below += 1 } else { above += 1 }
        }
    }

    /// Gives the pixels of each segment that has at least `min_area`.
    pub fn for_each(mut self, min_area: usize, mut take: impl FnMut(&mut [Pixel])) {
        const END: u32 = u32::MAX;
        let mut next = vec![END; self.runs.len()];
        for run in (0..self.runs.len()).rev() {
            let first = root(&mut self.parents, run);
            if first != run {
                next[run] = std::mem::replace(&mut next[first], run as u32);
            }
        }
        let mut pixels = Vec::new();
        for first in (0..self.runs.len()).filter(|&run| self.parents[run] as usize == run) {
            pixels.clear();
            for run in std::iter::successors(Some(first as u32), |&run| {
                Some(next[run as usize]).filter(|&it| it != END)
            }) {
                let Run { y, start, end, first_value } = self.runs[run as usize];
                let values = &self.values[first_value as usize..];
                pixels.extend((start..end).zip(values).map(|(x, &smoothed)| Pixel { x, y, smoothed }));
            }
            if pixels.len() >= min_area {
                take(&mut pixels);
            }
        }
    }
}
