//! The sky as a smooth surface: a level for each cell of a mesh, a median over 3 x 3 cells, and a bicubic spline.

use multiversion::multiversion;

use super::mode::{LANES, ModeFinder};
use crate::aligned::Aligned;
use crate::statistics::median_of;

/// In a large image, a large cell is measured in every second row. That adds about 2% to a faint star's error.
const LARGE_IMAGE: usize = 1 << 23;
const LARGE_CELL: usize = 64;

/// Takes an image a band at a time.
pub struct Mesh {
    size: [usize; 2],
    cell: usize,
    /// The level and the noise of each cell that has enough good pixels.
    cells: Vec<Option<[f32; 2]>>,
    finder: ModeFinder,
    pixels: Aligned<f32>,
}

pub struct Background {
    pub size: [usize; 2],
    /// The medians over the cells.
    pub level: f32,
    pub noise: f32,
    cell: usize,
    /// For each row of cells: through its levels, and through their bends along the columns.
    splines: Vec<[Spline; 2]>,
    /// For each column of pixels, how far it is past the knot before it.
    fractions: Vec<f32>,
}

impl Mesh {
    pub fn new(size: [usize; 2], cell: usize) -> Self {
        Self { size, cell, cells: Vec::new(), finder: ModeFinder::new(), pixels: Aligned::default() }
    }

    /// The next row of cells.
    pub fn add_band(&mut self, band: &[f32]) {
        let width = self.size[0];
        let step = if width * self.size[1] > LARGE_IMAGE && self.cell >= LARGE_CELL { 2 } else { 1 };
        for left in (0..width).step_by(self.cell) {
            let across = self.cell.min(width - left);
            let area = across * (band.len() / width).div_ceil(step);
            self.pixels.set_length(area.next_multiple_of(LANES));
            let (pixels, padding) = self.pixels.split_at_mut(area);
            for (row, copy) in pixels.chunks_exact_mut(across).enumerate() {
                copy.copy_from_slice(&band[row * step * width + left..][..across]);
            }
            padding.fill(f32::NAN);
            self.cells.push(self.finder.level_and_noise(&self.pixels, area.div_ceil(2)));
        }
    }

    /// Nothing if no cell had enough good pixels.
    pub fn finish(mut self) -> Option<Background> {
        let [columns, rows] = self.size.map(|length| length.div_ceil(self.cell));
        fill_from_neighbours(&mut self.cells, columns);
        let cells = self.cells.into_iter().collect::<Option<Vec<_>>>()?;
        let filtered = |x: usize, y: usize, part: usize| {
            // At an edge the window narrows on both sides, so that a gradient does not bias it.
            let around =
                |at: usize, count: usize| if at > 0 && at + 1 < count { at - 1..at + 2 } else { at..at + 1 };
            let window = around(y, rows).flat_map(|y| around(x, columns).map(move |x| y * columns + x));
            median_of(window.map(|cell| cells[cell][part])).unwrap_or(0.0)
        };
        let map = |part| (0..columns).map(|x| (0..rows).map(|y| filtered(x, y, part)).collect()).collect();
        let [levels, noises]: [Vec<Vec<f32>>; 2] = [0, 1].map(map);
        let level = median_of(levels.iter().flatten().copied())?;
        let upright: Vec<_> = levels.into_iter().map(Spline::through).collect();
        let across = |y: usize| {
            let (levels, bends) = upright.iter().map(|column| (column.values[y], column.bends[y])).unzip();
            [levels, bends].map(Spline::through)
        };
        Some(Background {
            size: self.size,
            level,
            noise: median_of(noises.into_iter().flatten().filter(|&noise| noise > 0.0)).unwrap_or(0.0),
            cell: self.cell,
            splines: (0..rows).map(across).collect(),
            fractions: (0..self.size[0]).map(|x| locate(x, self.cell, columns).1).collect(),
        })
    }
}

/// Each empty cell takes the values of the nearest full one.
fn fill_from_neighbours(cells: &mut [Option<[f32; 2]>], columns: usize) {
    let mut full: std::collections::VecDeque<_> =
        (0..cells.len()).filter(|&at| cells[at].is_some()).collect();
    while let Some(at) = full.pop_front() {
        let sideways = [(at % columns > 0).then(|| at - 1), (at % columns + 1 < columns).then_some(at + 1)];
        for next in sideways.into_iter().chain([at.checked_sub(columns), Some(at + columns)]).flatten() {
            if cells.get(next).is_some_and(Option::is_none) {
                cells[next] = cells[at];
                full.push_back(next);
            }
        }
    }
}

/// The knot before a pixel and how far past it the pixel is, in cells. The outer pieces reach to the edges.
fn locate(pixel: usize, cell: usize, knots: usize) -> (usize, f32) {
    let knot = (pixel.saturating_sub(cell / 2) / cell).min(knots.saturating_sub(2));
    (knot, (pixel as f32 + 0.5) / cell as f32 - 0.5 - knot as f32)
}

impl Background {
    pub fn subtract_from(&self, y: usize, row: &mut [f32]) {
        let (knot, fraction) = locate(y, self.cell, self.size[1].div_ceil(self.cell));
        // A spline is linear in its values, so a row's own follows from those around it.
        let ([low, near], [high, far]) =
            (&self.splines[knot], &self.splines[(knot + 1).min(self.splines.len() - 1)]);
        let between = |[low, high, near, far]: [&[f32]; 4]| {
            let knots = low.iter().zip(high).zip(near).zip(far);
            knots
                .map(|(((&low, &high), &near), &far)| cubic(piece([low, high], [near, far]), fraction))
                .collect()
        };
        let across = Spline {
            values: between([&low.values, &high.values, &near.values, &far.values]),
            bends: between([&low.bends, &high.bends, &near.bends, &far.bends]),
        };
        subtract_spline(row, &across, &self.fractions, self.cell);
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn subtract_spline(row: &mut [f32], spline: &Spline, fractions: &[f32], cell: usize) {
    let (pieces, mut start) = (spline.values.len().max(2) - 1, 0);
    for knot in 0..pieces {
        let end = if knot + 1 == pieces { row.len() } else { (knot + 1) * cell + cell / 2 };
        let piece = spline.piece(knot);
        row[start..end]
            .iter_mut()
            .zip(&fractions[start..end])
            .for_each(|(pixel, &at)| *pixel -= cubic(piece, at));
        start = end;
    }
}

#[inline(always)]
fn cubic([a, b, c, d]: [f32; 4], at: f32) -> f32 {
    a + at * (b + at * (c + at * d))
}

/// A natural cubic spline, with knots one apart.
struct Spline {
    values: Vec<f32>,
    /// A sixth of the second derivatives.
    bends: Vec<f32>,
}

impl Spline {
    fn through(values: Vec<f32>) -> Self {
        let count = values.len();
        let (mut bends, mut factors) = (vec![0.0; count], vec![0f32; count]);
        for at in 1..count - 1 {
            factors[at] = 1.0 / (4.0 - factors[at - 1]);
            bends[at] = (values[at + 1] - 2.0 * values[at] + values[at - 1] - bends[at - 1]) * factors[at];
        }
        (1..count - 1).rev().for_each(|at| bends[at] -= factors[at] * bends[at + 1]);
        Self { values, bends }
    }

    /// The coefficients from `knot` to the next.
    #[inline(always)]
    fn piece(&self, knot: usize) -> [f32; 4] {
        let next = (knot + 1).min(self.values.len() - 1);
        piece([self.values[knot], self.values[next]], [self.bends[knot], self.bends[next]])
    }
}

#[inline(always)]
fn piece([low, high]: [f32; 2], [near, far]: [f32; 2]) -> [f32; 4] {
    [low, high - low - 2.0 * near - far, 3.0 * near, far - near]
}
