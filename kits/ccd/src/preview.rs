//! A small grey picture of a frame, with the first row at the bottom.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use crate::aligned::Aligned;
use crate::geometry::{Frame, Section};
use crate::{Error, Result};

const LONGEST_SIDE: usize = 1024;
/// From this side on, a block's mean is taken over every second row.
const LARGE_BLOCK: usize = 8;
/// The grey scale runs from so far below the sky to so far above, in units of the noise.
const RANGE: [f32; 2] = [-2.0, 400.0];

/// Where the detectors are in the picture.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Arrangement {
    /// So many pixels along each axis become one.
    pub factor: usize,
    places: Vec<Section>,
}

/// The means of a detector's blocks.
#[derive(Default, Serialize, Deserialize)]
pub struct Thumbnail {
    means: Vec<f32>,
}

pub struct Shrinker {
    factor: usize,
    rows: usize,
    /// For each column, over the rows since the last line of the thumbnail.
    sums: Aligned<f32>,
    counts: Aligned<f32>,
    thumbnail: Thumbnail,
}

impl Arrangement {
    /// By DETSEC if that sets all detectors apart, or else in rows.
    pub fn of(frame: &Frame) -> Self {
        let detectors = &frame.detectors;
        let stated = || {
            let mut places: Vec<Section> = Vec::new();
            let origin = Section::around(detectors.iter().filter_map(|detector| detector.in_mosaic()))?.start;
            for detector in detectors {
                let (section, binning) = (detector.in_mosaic()?, frame.exposure.binning.unwrap_or([1, 1]));
                let start =
                    [0, 1].map(|axis| (section.start[axis] - origin[axis]) / binning[axis].max(1) as usize);
                if places.iter().any(|other| other.start == start) {
                    return None;
                }
                places.push(Section { start, size: detector.size, ..section });
            }
            Some(places)
        };
        let in_rows = || {
            let columns = (detectors.len() as f64).sqrt().ceil() as usize;
            let pitch =
                [0, 1].map(|axis| detectors.iter().map(|it| it.size[axis] * 33 / 32).max().unwrap_or(0));
            let start = |index: usize| [index % columns * pitch[0], index / columns * pitch[1]];
            detectors.iter().enumerate().map(|(index, it)| Section::new(start(index), it.size)).collect()
        };
        let mut places = stated().unwrap_or_else(in_rows);
        let [width, height] = Section::around(places.iter().copied()).map_or([1, 1], |whole| whole.size);
        let factor = width.max(height).div_ceil(LONGEST_SIDE);
        for place in &mut places {
            (place.start, place.size) =
                (place.start.map(|it| it / factor), place.size.map(|it| it.div_ceil(factor)));
        }
        Self { factor, places }
    }

    pub fn draw<'a>(
        &self,
        thumbnails: impl Iterator<Item = &'a Thumbnail>,
        sky: f32,
        noise: f32,
        path: &Path,
    ) -> Result<()> {
        const STEPS: usize = 8192;
        let [width, height] = Section::around(self.places.iter().copied()).map_or([1, 1], |whole| whole.size);
        // Means of blocks are less noisy, but the sky is never that flat.
        let noise = (noise / (self.factor as f32).sqrt()).max(f32::MIN_POSITIVE);
        let (span, mut picture) = (RANGE[1] - RANGE[0], vec![0; width * height]);
        let stretch = |step: usize| (step as f32 / STEPS as f32 * span / 4.0).asinh();
        let greys: Vec<u8> = (0..=STEPS).map(|step| (255.0 * stretch(step) / stretch(STEPS)) as u8).collect();
        let grey = |mean: f32| {
            greys[((((mean - sky) / noise - RANGE[0]) / span * STEPS as f32) as usize).min(STEPS)]
        };
        for (place, thumbnail) in self.places.iter().zip(thumbnails) {
            for (y, line) in thumbnail.means.chunks(place.size[0]).enumerate() {
                let row = &mut picture[(height - 1 - place.place(1, y)) * width..];
                line.iter().enumerate().for_each(|(x, &mean)| row[place.place(0, x)] = grey(mean));
            }
        }
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, width as u32, height as u32);
        encoder.set_compression(png::Compression::Fast);
        encoder
            .write_header()
            .and_then(|mut writer| writer.write_image_data(&picture))
            .map_err(Error::new)?;
        let mut file = File::create(path)?;
        file.write_all(&bytes)?;
        Ok(file.sync_all()?)
    }
}

impl Shrinker {
    pub fn new(width: usize, factor: usize) -> Self {
        Self {
            factor,
            rows: 0,
            sums: Aligned::zeros(width),
            counts: Aligned::zeros(width),
            thumbnail: Thumbnail::default(),
        }
    }

    pub fn add(&mut self, rows: &[f32]) {
        for row in rows.chunks_exact(self.sums.len()) {
            if self.factor < LARGE_BLOCK || self.rows.is_multiple_of(2) {
                accumulate(row, &mut self.sums, &mut self.counts);
            }
            self.rows += 1;
            if self.rows == self.factor {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let blocks = self.sums.chunks(self.factor).zip(self.counts.chunks(self.factor));
        self.thumbnail
            .means
            .extend(blocks.map(|(sums, counts)| sums.iter().sum::<f32>() / counts.iter().sum::<f32>()));
        self.sums.fill(0.0);
        self.counts.fill(0.0);
        self.rows = 0;
    }

    pub fn finish(mut self) -> Thumbnail {
        if self.rows > 0 {
            self.end_line();
        }
        self.thumbnail
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn accumulate(row: &[f32], sums: &mut [f32], counts: &mut [f32]) {
    for ((pixel, sum), count) in row.iter().zip(sums).zip(counts) {
        *sum += if pixel.is_finite() { *pixel } else { 0.0 };
        *count += if pixel.is_finite() { 1.0 } else { 0.0 };
    }
}
