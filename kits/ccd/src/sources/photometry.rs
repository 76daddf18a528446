//! Measures a source on a small copy of the pixels around it: its windowed centre, its width and its apertures.

use std::ops::Range;

use multiversion::multiversion;

use super::blob::Blob;
use super::mode::total;
use super::{MAX_APERTURES, Source, bridged, flags};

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
    chunks: Vec<Lanes>,
    weights: [Vec<f32>; 2],
    /// For each pixel, the sum of those to its left.
    sums_before: Vec<f32>,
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
        self.chunks.clear();
        self.chunks.resize(side * self.stride, [0.0; LANES]);
        let (width, pixels) = (self.stride * LANES, self.chunks.as_flattened_mut());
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
        self.sums_before.resize(pixels.len(), 0.0);
        for (row, sums) in pixels.chunks(width).zip(self.sums_before.chunks_mut(width)) {
            row[..side].iter().zip(sums).fold(0.0, |sum, (pixel, before)| {
                *before = sum;
                sum + pixel
            });
        }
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
    let mut sums = [[0.0; LANES]; 4];
    for (chunk, across) in chunks.zip(stamp.weights[0].as_chunks::<LANES>().0) {
        let ([mut plain, mut by_y, mut by_square], mut y) =
            ([[0.0; LANES]; 3], rows.start as f32 - centre[1]);
        for (row, weight) in rows.clone().zip(&stamp.weights[1]) {
            let pixels = &stamp.chunks[row * stamp.stride + chunk];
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
fn aperture(stamp: &Stamp, centre: [f32; 2], radius: f32) -> f32 {
    const PARTS: u32 = 5;
    let ([_, rows], width) = (stamp.around(centre, radius + 0.5), stamp.stride * LANES);
    let (pixels, mut flux) = (stamp.chunks.as_flattened(), 0.0);
    for row in rows {
        // How many parts of the row lie before each end of the circle's chords.
        let heights: Lanes =
            std::array::from_fn(|part| row as f32 - centre[1] + (part as f32 - 2.0) / PARTS as f32);
        let halves = heights.map(|y| (radius * radius - y * y).max(0.0).sqrt());
        let [starts, ends] =
            [-1.0, 1.0].map(|side: f32| halves.map(|half| (centre[0] + side * half + 0.6) * PARTS as f32));
        let (pixels, before) = (&pixels[row * width..][..width], &stamp.sums_before[row * width..][..width]);
        let up_to = |parts: f32| {
            let (whole, rest) = ((parts as u32 / PARTS) as usize, parts as u32 % PARTS);
            before[whole] + pixels[whole] * (rest as f32 * (1.0 / PARTS as f32))
        };
        flux += (0..PARTS as usize).map(|part| up_to(ends[part]) - up_to(starts[part])).sum::<f32>();
    }
    flux / PARTS as f32
}
