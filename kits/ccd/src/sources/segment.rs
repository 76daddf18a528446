//! One pass that subtracts the sky, smooths by 1-2-1 along both axes, and joins the pixels over the threshold.

use multiversion::multiversion;

use super::{Background, bridged};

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
    let [mut filled, mut smoothed] = [vec![0.0; width + 2], vec![0.0; width]];
    let mut rows = [(); 3].map(|()| vec![0.0; width]);
    let mut previous = 0;
    for y in 0..=height {
        rows.rotate_left(1);
        match image.get_mut(y * width..(y + 1) * width) {
            Some(row) => {
                background.subtract_from(y, row);
                smooth_along(row, &mut filled, &mut rows[2]);
            }
            None => rows[2].fill(0.0),
        }
        // An image without noise has no threshold.
        if y > 0 && threshold > 0.0 {
            smooth_across(&rows, &mut smoothed);
            let current = segments.runs.len();
            find_runs(&mut segments, y as u32 - 1, &smoothed, threshold);
            segments.join(previous, current);
            previous = current;
        }
    }
    segments
}

#[multiversion(targets("x86_64+avx2"))]
fn smooth_along(row: &[f32], filled: &mut [f32], out: &mut [f32]) {
    let width = row.len();
    for x in [0, width - 1] {
        filled[x + 1] = if row[x].is_finite() { row[x] } else { 0.0 };
    }
    for (((filled, &left), &pixel), &right) in
        filled[2..].iter_mut().zip(row).zip(&row[1..]).zip(&row[width.min(2)..])
    {
        // Computed for every pixel, since a branch would cost the loop its vectors.
        let substitute = bridged(left, right);
        *filled = std::hint::select_unpredictable(pixel.abs() < f32::INFINITY, pixel, substitute);
    }
    for (((out, left), middle), right) in out.iter_mut().zip(&*filled).zip(&filled[1..]).zip(&filled[2..]) {
        *out = left + 2.0 * middle + right;
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn smooth_across(rows: &[Vec<f32>; 3], out: &mut [f32]) {
    for (((out, below), middle), above) in out.iter_mut().zip(&rows[0]).zip(&rows[1]).zip(&rows[2]) {
        *out = (below + 2.0 * middle + above) * (1.0 / 16.0);
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn find_runs(segments: &mut Segments, y: u32, row: &[f32], threshold: f32) {
    let mut x = 0;
    while x < row.len() {
        let is_empty =
            |chunk: &[f32; SKIPPED_AT_ONCE]| !chunk.iter().fold(false, |any, &it| any | (it > threshold));
        x += SKIPPED_AT_ONCE * row[x..].as_chunks().0.iter().take_while(|chunk| is_empty(chunk)).count();
        let Some(skipped) = row[x..].iter().position(|&value| value > threshold) else { break };
        let start = x + skipped;
        x = start + row[start..].iter().take_while(|&&value| value > threshold).count();
        segments.parents.push(segments.runs.len() as u32);
        segments.runs.push(Run {
            y,
            start: start as u32,
            end: x as u32,
            first_value: segments.values.len() as u32,
        });
        segments.values.extend_from_slice(&row[start..x]);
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
