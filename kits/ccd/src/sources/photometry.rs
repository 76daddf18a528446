//! Measures a source on a small copy of the pixels around it: its windowed centre, its width and its apertures.

use std::ops::Range;

use multiversion::multiversion;

use super::blob::Blob;
use super::mode::{rounded, total};
use super::{MAX_APERTURES, Source, bridged, flags};
use crate::aligned::Aligned;

const LANES: usize = 8;
type Lanes = [f32; LANES];
const FWHM_IN_DEVIATIONS: f32 = 2.354_82;
/// The window ends at so many deviations.
const WINDOW_REACH: f32 = 4.0;
const NARROWEST_WINDOW: f32 = 0.6;
const WIDEST_WINDOW: f32 = 16.0;
/// A window in a blend that moves more pixels than this is drawn by the neighbour.
const BLEND_LEASH: f32 = 1.2;
/// In pixels.
const SETTLED: f32 = 2e-3;

/// A square with zeros outside the image, so that no loop over it needs to mind edges or NaN.
#[derive(Default)]
pub(super) struct Stamp {
    side: usize,
    /// The chunks in a row.
    stride: usize,
    pixels: Aligned<f32>,
    weights: [Vec<f32>; 2],
    /// For each pixel, the sum of those below it.
    sums_before: Aligned<f32>,
    chords: Vec<[(u32, f32); 2]>,
}

impl Stamp {
    pub fn measure(&mut self, blob: &Blob, image: &[f32], size: [usize; 2], radii: &[f32]) -> Source {
        let [major, minor] = blob.axes().map(|axis| axis as f32);
        let deviation = (major * minor).sqrt().clamp(NARROWEST_WINDOW, WIDEST_WINDOW);
        let widest = (1.5 * deviation).clamp(1.2, WIDEST_WINDOW);
        let half = radii.iter().fold(3.0 * widest, |most, radius| radius.max(most)).ceil() as usize + 1;
        let corner = blob.centre.map(|centre| (centre + 0.5) as isize - half as isize);
        let barycentre = [0, 1].map(|axis| (blob.centre[axis] - corner[axis] as f64) as f32);
        let clearance = self.cut(image, size, corner, 2 * half + 1, barycentre);
        let leash = if blob.flags & flags::BLENDED == 0 { widest } else { BLEND_LEASH };
        let settled = self.settle(barycentre, deviation, widest, leash);
        let (centre, deviation) = settled.unwrap_or((barycentre, deviation));
        let mut fluxes = [0.0; MAX_APERTURES];
        fluxes.iter_mut().zip(radii).for_each(|(flux, &radius)| *flux = aperture(self, barycentre, radius));
        let in_image = |place: [f32; 2]| [0, 1].map(|axis| place[axis] + (corner[axis] + 1) as f32);
        Source {
            centre: in_image(centre),
            barycentre: in_image(barycentre),
            fwhm: FWHM_IN_DEVIATIONS * deviation,
            ellipse: [major, minor, blob.angle() as f32],
            peak: blob.peak,
            area: blob.area as u32,
            isophotal_flux: blob.flux,
            fluxes,
            clearance,
            flags: blob.flags,
        }
    }

    /// Gives the distance from `centre` to the nearest bad pixel or edge.
    fn cut(
        &mut self,
        image: &[f32],
        size: [usize; 2],
        corner: [isize; 2],
        side: usize,
        centre: [f32; 2],
    ) -> f32 {
        (self.side, self.stride) = (side, side.div_ceil(LANES));
        self.pixels.set_length(side * self.stride * LANES);
        self.pixels.fill(0.0);
        let (width, pixels) = (self.stride * LANES, &mut *self.pixels);
        let inside =
            |axis: usize| corner[axis].max(0)..(corner[axis] + side as isize).min(size[axis] as isize);
        let (left, count) = (inside(0).start, inside(0).len());
        for y in inside(1) {
            let to = (y - corner[1]) as usize * width + (left - corner[0]) as usize;
            pixels[to..to + count].copy_from_slice(&image[y as usize * size[0] + left as usize..][..count]);
        }
        let to_edge = |axis: usize| {
            let place = centre[axis] + corner[axis] as f32 + 0.5;
            place.min(size[axis] as f32 - place)
        };
        let mut clearance = to_edge(0).min(to_edge(1));
        if !is_all_finite(pixels) {
            let mut before = f32::NAN;
            for at in 0..pixels.len() {
                let value = pixels[at];
                if !value.is_finite() {
                    let offsets = [(at % width) as f32 - centre[0], (at / width) as f32 - centre[1]];
                    clearance = clearance.min((offsets[0].powi(2) + offsets[1].powi(2)).sqrt() - 0.5);
                    pixels[at] = bridged(before, *pixels.get(at + 1).unwrap_or(&f32::NAN));
                }
                before = value;
            }
        }
        self.sums_before.set_length(pixels.len());
        sum_upwards(pixels, width, &mut self.sums_before);
        clearance
    }

    /// Moves and sizes a Gaussian window until it fits the source. Nothing if noise or a neighbour draws it away.
    fn settle(
        &mut self,
        start: [f32; 2],
        mut deviation: f32,
        widest: f32,
        leash: f32,
    ) -> Option<([f32; 2], f32)> {
        let mut centre = start;
        for _ in 0..16 {
            let [flux, x, y, squares] = windowed(self, centre, deviation);
            if !(flux > 0.0 && squares.is_finite()) {
                return None;
            }
            let shift = [x / flux, y / flux];
            // Under the window, a Gaussian's variance is the harmonic sum of its own and the window's.
            let (seen, window) =
                ((squares / flux - shift[0].powi(2) - shift[1].powi(2)) / 2.0, deviation.powi(2));
            let ratio = (seen / (window - seen).max(1e-6)).clamp(0.5, 2.0);
            let before = deviation;
            deviation = (window * ratio).sqrt().clamp(NARROWEST_WINDOW, widest);
            centre = [0, 1].map(|axis| centre[axis] + 2.0 * shift[axis]);
            if (0..2).any(|axis| (centre[axis] - start[axis]).abs() > leash) {
                return None;
            }
            if shift.iter().all(|shift| 2.0 * shift.abs() < SETTLED)
                && (deviation / before - 1.0).abs() < 0.01
            {
                break;
            }
        }
        Some((centre, deviation))
    }

    /// The chunks of a row, and the rows, that come within `reach` of `centre`.
    #[inline(always)]
    fn around(&self, centre: [f32; 2], reach: f32) -> [Range<usize>; 2] {
        let [columns, rows] = centre.map(|at| {
            let end = ((at + reach + 1.0) as usize).min(self.side);
            ((at - reach + 1.0) as usize).min(end)..end
        });
        [columns.start / LANES..columns.end.div_ceil(LANES), rows]
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn is_all_finite(pixels: &[f32]) -> bool {
    pixels.iter().fold(true, |all, pixel| all & pixel.is_finite())
}

#[multiversion(targets("x86_64+avx2"))]
fn sum_upwards(pixels: &[f32], width: usize, sums: &mut [f32]) {
    let (pixels, sums, stride) =
        (pixels.as_chunks::<LANES>().0, sums.as_chunks_mut::<LANES>().0, width / LANES);
    for first in 0..stride {
        let (mut sum, mut at) = ([0.0; LANES], first);
        while at < pixels.len() {
            let chunk = pixels[at];
            sums[at] = sum;
            for lane in 0..LANES {
                sum[lane] += chunk[lane];
            }
            at += stride;
        }
    }
}

#[inline(always)]
fn offsets(chunk: usize, centre: f32) -> Lanes {
    let first = (chunk * LANES) as f32 - centre;
    std::array::from_fn(|lane| first + lane as f32)
}

/// A Gaussian at whole steps. Each value is the last times a ratio, and so is each ratio.
#[inline(always)]
fn gaussian(places: Range<usize>, centre: f32, deviation: f32, out: &mut Vec<f32>) {
    let (offset, rate) = (places.start as f64 - f64::from(centre), -0.5 / f64::from(deviation).powi(2));
    let [mut value, mut ratio, change] =
        [offset * offset, 2.0 * offset + 1.0, 2.0].map(|it| (rate * it).exp());
    out.clear();
    out.extend(places.map(|_| {
        let weight = if value > 1e-9 { value as f32 } else { 0.0 };
        (value, ratio) = (value * ratio, ratio * change);
        weight
    }));
}

/// The weighted sums of 1, x, y and x² + y², about the centre.
#[multiversion(targets("x86_64+avx2"))]
fn windowed(stamp: &mut Stamp, centre: [f32; 2], deviation: f32) -> [f32; 4] {
    let [chunks, rows] = stamp.around(centre, WINDOW_REACH * deviation);
    gaussian(chunks.start * LANES..chunks.end * LANES, centre[0], deviation, &mut stamp.weights[0]);
    gaussian(rows.clone(), centre[1], deviation, &mut stamp.weights[1]);
    let (all, mut sums) = (stamp.pixels.as_chunks::<LANES>().0, [[0.0; LANES]; 4]);
    for (chunk, across) in chunks.zip(stamp.weights[0].as_chunks::<LANES>().0) {
        let ([mut plain, mut by_y, mut by_square], mut y) =
            ([[0.0; LANES]; 3], rows.start as f32 - centre[1]);
        for (row, weight) in rows.clone().zip(&stamp.weights[1]) {
            let pixels = &all[row * stamp.stride + chunk];
            for lane in 0..LANES {
                let weighted = pixels[lane] * weight;
                plain[lane] += weighted;
                by_y[lane] += weighted * y;
                by_square[lane] += weighted * (y * y);
            }
            y += 1.0;
        }
        let x = offsets(chunk, centre[0]);
        for lane in 0..LANES {
            sums[0][lane] += across[lane] * plain[lane];
            sums[1][lane] += across[lane] * plain[lane] * x[lane];
            sums[2][lane] += across[lane] * by_y[lane];
            sums[3][lane] += across[lane] * (plain[lane] * x[lane] * x[lane] + by_square[lane]);
        }
    }
    sums.map(total)
}

/// As in Source Extractor, a pixel on the rim counts by how many of its 5 x 5 parts have their centres inside.
#[multiversion(targets("x86_64+avx2"))]
fn aperture(stamp: &mut Stamp, centre: [f32; 2], radius: f32) -> f32 {
    const PARTS: usize = 5;
    const PART: f32 = 1.0 / PARTS as f32;
    let width = stamp.stride * LANES;
    let columns = (centre[0] - radius + 0.5) as usize..((centre[0] + radius + 1.5) as usize).min(stamp.side);
    // For each column of parts and each end of its chord: where its row starts, and the share that lies before.
    let leftmost = columns.start as f32 - centre[0] - 2.0 * PART;
    let count = (columns.len() * PARTS).next_multiple_of(LANES);
    stamp.chords.resize(count.max(stamp.chords.len()), [(0, 0.0); 2]);
    for (line, chord) in stamp.chords[..count].iter_mut().enumerate() {
        let x = leftmost + line as i32 as f32 * PART;
        let half = (radius * radius - x * x).max(0.0).sqrt();
        for (end, y) in chord.iter_mut().zip([centre[1] - half, centre[1] + half]) {
            let parts = ((y + 0.6) * PARTS as f32).floor();
            let whole = ((parts + 0.5) * PART).floor();
            *end = (rounded(whole * width as f32), (parts - whole * PARTS as f32) * PART);
        }
    }
    let (pixels, mut flux) = (&*stamp.pixels, 0.0);
    let before = &stamp.sums_before[..pixels.len()];
    for (column, chords) in columns.zip(stamp.chords.as_chunks::<PARTS>().0) {
        let mut in_column = 0.0;
        for &[(start, outside), (end, inside)] in chords {
            let (start, end) = (start as usize + column, end as usize + column);
            in_column += (before[end] + pixels[end] * inside) - (before[start] + pixels[start] * outside);
        }
        flux += in_column;
    }
    flux * PART
}
