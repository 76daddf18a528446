//! What a source's pixels over the threshold say about it.

use std::f64::consts::PI;

use super::flags;
use super::segment::Pixel;
use crate::grid::{Grid, Point};

/// A neighbour's wings are heeded up to so many times its major axis.
const WING_REACH: f64 = 20.0;

pub(super) struct Blob {
    /// From 0.
    pub centre: Point,
    /// The second moments: xx, yy and xy.
    moments: [f64; 3],
    pub area: usize,
    pub flux: f32,
    pub peak: f32,
    pub flags: u16,
    /// The highest threshold at which it would still have been found.
    ceiling: f32,
}

impl Blob {
    pub fn of(
        pixels: &mut [Pixel],
        image: &[f32],
        size: [usize; 2],
        saturated: &[u32],
        min_area: usize,
    ) -> Self {
        let origin = [pixels[0].x, pixels[0].y].map(f64::from);
        let (mut sums, mut flux, mut peak, mut flags) = ([0.0; 6], 0.0, f32::MIN, 0);
        for pixel in pixels.iter() {
            let (x, y) = (f64::from(pixel.x) - origin[0], f64::from(pixel.y) - origin[1]);
            let terms = [1.0, x, y, x * x, y * y, x * y];
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += f64::from(pixel.smoothed) * term);
            let (x, y) = (pixel.x as usize, pixel.y as usize);
            let (at, value) = (y * size[0] + x, image[y * size[0] + x]);
            if value.is_finite() {
                flux += value;
                peak = value.max(peak);
            } else if saturated.binary_search(&(at as u32)).is_ok() {
                flags |= flags::SATURATED;
            }
            if x == 0 || y == 0 || x + 1 == size[0] || y + 1 == size[1] {
                flags |= flags::AT_EDGE;
            }
        }
        // The flat reorders pixels by a few percent, so a saturated one need not be the highest.
        let is_saturated = |pixel: &Pixel| {
            let at = pixel.y as usize * size[0] + pixel.x as usize;
            image[at] >= 0.8 * peak && saturated.binary_search(&(at as u32)).is_ok()
        };
        if !saturated.is_empty() && pixels.iter().any(is_saturated) {
            flags |= flags::SATURATED;
        }
        let [_, x, y, xx, yy, xy] = sums.map(|sum| sum / sums[0]);
        let mut moments = [xx - x * x, yy - y * y, xy - x * y];
        // A line of pixels is as wide as one of them.
        if moments[0] * moments[1] - moments[2].powi(2) < 1.0 / 144.0 {
            moments = [moments[0] + 1.0 / 12.0, moments[1] + 1.0 / 12.0, moments[2]];
        }
        let rank = min_area.clamp(1, pixels.len()) - 1;
        let ceiling = pixels
            .select_nth_unstable_by(rank, |one, other| other.smoothed.total_cmp(&one.smoothed))
            .1
            .smoothed;
        Self {
            centre: [origin[0] + x, origin[1] + y],
            moments,
            area: pixels.len(),
            flux,
            peak,
            flags,
            ceiling,
        }
    }

    /// The deviations along the major and minor axes.
    pub fn axes(&self) -> [f64; 2] {
        let [xx, yy, xy] = self.moments;
        let difference = (((xx - yy) / 2.0).powi(2) + xy * xy).sqrt();
        [difference, -difference].map(|difference| ((xx + yy) / 2.0 + difference).max(1e-6).sqrt())
    }

    /// The major axis's angle from the x axis, in degrees.
    pub fn angle(&self) -> f64 {
        let [xx, yy, xy] = self.moments;
        (2.0 * xy).atan2(xx - yy).to_degrees() / 2.0
    }

    /// The light of its wings at a place, if they fall as the inverse square and meet the threshold at its outline.
    fn wing_at(&self, place: Point, threshold: f64) -> f64 {
        let ([xx, yy, xy], [major, minor]) = (self.moments, self.axes());
        let (x, y, unit_area) = (place[0] - self.centre[0], place[1] - self.centre[1], PI * major * minor);
        let squared_radius = (yy * x * x + xx * y * y - 2.0 * xy * x * y) / (major * minor).powi(2);
        let height = f64::from(self.flux) / (2.0 * unit_area);
        let steepness = (height / threshold - 1.0) * unit_area / self.area as f64;
        if steepness > 0.0 { height / (1.0 + steepness * squared_radius) } else { 0.0 }
    }
}

/// Drops the blobs that only a brighter neighbour's wings lift over the threshold, and those of bad pixels alone.
pub(super) fn drop_spurious(blobs: &mut Vec<Blob>, threshold: f32) {
    let grid = Grid::new(&blobs.iter().map(|blob| blob.centre).collect::<Vec<_>>());
    let mut is_real: Vec<_> = blobs.iter().map(|blob| blob.peak > f32::MIN).collect();
    for bright in blobs.iter() {
        for (index, _) in grid.within(bright.centre, WING_REACH * bright.axes()[0]) {
            let faint = &blobs[index];
            let margin = f64::from(faint.ceiling - threshold);
            is_real[index] &=
                faint.flux >= bright.flux || bright.wing_at(faint.centre, threshold.into()) <= margin;
        }
    }
    let mut is_real = is_real.into_iter();
    blobs.retain(|_| is_real.next() == Some(true));
}
