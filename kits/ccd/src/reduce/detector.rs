//! The step for one detector: calibrates it, writes its pixels, and finds its sources.

use std::path::Path;

use memmap2::{Advice, MmapMut};
use serde::{Deserialize, Serialize};

use super::plan::Plan;
use super::{IMAGE, Reducer};
use crate::Result;
use crate::calibrate::Calibrator;
use crate::error::InFile;
use crate::preview::{Shrinker, Thumbnail};
use crate::sources::{self, Mesh, Source};

/// So many pixels are calibrated before the next stage takes them, which then finds them in the cache.
const STRIP: usize = 4 * 1024;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Findings {
    pub saturated_pixels: usize,
    /// The level and the noise, unless hardly any pixel is good.
    pub sky: Option<[f32; 2]>,
    pub sources: Vec<Source>,
    pub thumbnail: Thumbnail,
}

/// Memory for one detector, which is kept, since fresh pages cost more than calibrating them.
#[derive(Default)]
pub(super) struct Canvas(Option<MmapMut>);

impl Canvas {
    fn pixels(&mut self, count: usize) -> Result<&mut [f32]> {
        let memory = match self.0.take().filter(|memory| memory.len() >= 4 * count) {
            Some(memory) => memory,
            // With small pages, each row of a star would need its own translation. It is only advice.
            None => MmapMut::map_anon(4 * count).inspect(|memory| drop(memory.advise(Advice::HugePage)))?,
        };
        Ok(bytemuck::cast_slice_mut(&mut self.0.insert(memory)[..4 * count]))
    }
}

impl Reducer {
    pub(super) fn reduce_detector(
        &mut self,
        plan: &Plan,
        index: usize,
        fringe_scale: Option<f32>,
        folder: &Path,
    ) -> Result<Findings> {
        let (detector, path) = (&plan.frame.detectors[index], folder.join(IMAGE));
        let [width, height] = detector.size;
        let mut calibrator = Calibrator::new(detector, &plan.recipes[index], &mut self.masters, None)?;
        calibrator.fringe.factor = fringe_scale.unwrap_or(0.0);
        let mut writer = plan.layout.images[index].writer(&path).in_file(&path)?;
        let strip_rows = (STRIP / width).max(1);
        let Some(detection) = &self.settings.detection else {
            let image = self.canvas.pixels(strip_rows * width)?;
            for y in (0..height).step_by(strip_rows) {
                let strip = &mut image[..strip_rows.min(height - y) * width];
                calibrator.rows(y, strip);
                writer.write(y, strip).in_file(&path)?;
            }
            writer.finish().in_file(&path)?;
            return Ok(Findings {
                saturated_pixels: calibrator.readout.saturated.len(),
                ..Findings::default()
            });
        };

        let image = self.canvas.pixels(width * height)?;
        let (mut mesh, mut shrinker) =
            (Mesh::new(detector.size, detection.mesh), Shrinker::new(width, plan.arrangement.factor));
        let mut emit = |y: usize, strip: &[f32]| {
            shrinker.add(strip);
            writer.write(y, strip).in_file(&path)
        };
        for (first, band) in (0..).step_by(detection.mesh).zip(image.chunks_mut(detection.mesh * width)) {
            for (y, strip) in (first..).step_by(strip_rows).zip(band.chunks_mut(strip_rows * width)) {
                calibrator.rows(y, strip);
                if !self.settings.subtract_sky {
                    emit(y, strip)?;
                }
            }
            mesh.add_band(band);
        }
        let (background, mut saturated) = (mesh.finish(), calibrator.readout.saturated);
        saturated.sort_unstable();
        let sources = background.as_ref().map(|it| sources::extract(image, it, &saturated, detection));
        if self.settings.subtract_sky {
            (0..)
                .step_by(strip_rows)
                .zip(image.chunks(strip_rows * width))
                .try_for_each(|(y, strip)| emit(y, strip))?;
        }
        writer.finish().in_file(&path)?;
        Ok(Findings {
            saturated_pixels: saturated.len(),
            sky: background.map(|background| [background.level, background.noise]),
            sources: sources.unwrap_or_default(),
            thumbnail: shrinker.finish(),
        })
    }
}
