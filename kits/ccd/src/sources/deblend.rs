//! Splits a segment between its peaks. The level sinks pixel by pixel, and where two islands meet, the lower stays
//! a source of its own if it holds enough flux above that saddle.

use super::segment::{Pixel, root};

const NONE: u32 = u32::MAX;
/// The fewest pixels that a peak needs above its saddle.
const LEAST_AREA: u32 = 3;

pub(super) struct Deblender {
    threshold: f32,
    /// How far a peak must rise over its saddle, not to be noise.
    prominence: f32,
    contrast: f32,
    /// For the segment's box with a rim: the smoothed values, and each pixel's peak. Both are blank between uses.
    values: Vec<f32>,
    basins: Vec<u32>,
}

/// The peaks of a segment, the highest first.
#[derive(Default)]
struct Peaks {
    heights: Vec<f32>,
    /// Sets of the peaks that have met, and the area and the sum of each set.
    islands: Vec<u32>,
    contents: Vec<(u32, f64)>,
    /// Sets of the peaks that are one source.
    sources: Vec<u32>,
}

impl Deblender {
    pub fn new(threshold: f32, noise: f32, contrast: f32) -> Self {
        Self { threshold, prominence: noise, contrast, values: Vec::new(), basins: Vec::new() }
    }

    /// Gives each source's pixels, and whether it has siblings.
    pub fn split(&mut self, pixels: &mut [Pixel], mut take: impl FnMut(&mut [Pixel], bool)) {
        let (left, right) =
            pixels.iter().fold((NONE, 0), |(left, right), it| (it.x.min(left), it.x.max(right)));
        let (bottom, top) = (pixels[0].y, pixels[pixels.len() - 1].y);
        let stride = (right - left + 3) as usize;
        let place = |pixel: &Pixel| (pixel.y - bottom + 1) as usize * stride + (pixel.x - left + 1) as usize;
        let around = |at: usize| {
            let (below, above) = (at - stride, at + stride);
            [at - 1, at + 1, below, above, below - 1, below + 1, above - 1, above + 1]
        };
        let room = stride * (top - bottom + 3) as usize;
        if room > self.values.len() {
            self.values.resize(room, 0.0);
            self.basins.resize(room, NONE);
        }
        pixels.iter().for_each(|pixel| self.values[place(pixel)] = pixel.smoothed);
        let is_peak = |pixel: &&Pixel| {
            pixel.smoothed > self.threshold + self.prominence
                && around(place(pixel)).iter().all(|&near| self.values[near] <= pixel.smoothed)
        };
        if self.contrast >= 1.0 || pixels.iter().filter(is_peak).nth(1).is_none() {
            pixels.iter().for_each(|pixel| self.values[place(pixel)] = 0.0);
            return take(pixels, false);
        }

        let least_flux =
            f64::from(self.contrast) * pixels.iter().map(|it| f64::from(it.smoothed)).sum::<f64>();
        let mut peaks = Peaks::default();
        pixels.sort_unstable_by(|one, other| other.smoothed.total_cmp(&one.smoothed));
        for pixel in pixels.iter() {
            let flooded = around(place(pixel)).into_iter().filter(|&near| self.basins[near] != NONE);
            let uphill =
                flooded.clone().max_by(|&one, &other| self.values[one].total_cmp(&self.values[other]));
            let basin = uphill.map_or_else(|| peaks.add(pixel.smoothed), |near| self.basins[near]);
            for other in flooded.map(|near| self.basins[near]).filter(|&other| other != basin) {
                peaks.meet([basin, other], pixel.smoothed, self.prominence, least_flux);
            }
            let (area, sum) = &mut peaks.contents[root(&mut peaks.islands, basin as usize)];
            (*area, *sum) = (*area + 1, *sum + f64::from(pixel.smoothed));
            self.basins[place(pixel)] = basin;
        }
        for pixel in pixels.iter() {
            let basin = &mut self.basins[place(pixel)];
            *basin = root(&mut peaks.sources, *basin as usize) as u32;
        }
        pixels.sort_unstable_by_key(|pixel| self.basins[place(pixel)]);
        let whole = pixels.len();
        for part in pixels.chunk_by_mut(|one, other| self.basins[place(one)] == self.basins[place(other)]) {
            take(part, part.len() < whole);
        }
        pixels.iter().for_each(|pixel| (self.values[place(pixel)], self.basins[place(pixel)]) = (0.0, NONE));
    }
}

impl Peaks {
    fn add(&mut self, height: f32) -> u32 {
        let peak = self.heights.len() as u32;
        self.heights.push(height);
        self.islands.push(peak);
        self.contents.push((0, 0.0));
        self.sources.push(peak);
        peak
    }

    fn meet(&mut self, basins: [u32; 2], saddle: f32, prominence: f32, least_flux: f64) {
        let [one, other] = basins.map(|basin| root(&mut self.islands, basin as usize));
        if one == other {
            return;
        }
        let (higher, lower, neighbour) =
            if one < other { (one, other, basins[0]) } else { (other, one, basins[1]) };
        let (area, sum) = self.contents[lower];
        let flux = sum - f64::from(area) * f64::from(saddle);
        if area < LEAST_AREA || flux < least_flux || self.heights[lower] - saddle < prominence {
            self.sources[lower] = neighbour;
        }
        self.islands[lower] = higher as u32;
        self.contents[higher] = (self.contents[higher].0 + area, self.contents[higher].1 + sum);
    }
}
