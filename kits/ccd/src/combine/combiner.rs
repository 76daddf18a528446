//! The steps of combining.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::stack::Stacker;
use super::{Kind, Settings, selection};
use crate::calibrate::{Calibrator, Levels, Masters, Recipe};
use crate::error::InFile;
use crate::fits::{Contents, Header, Image, ImageWriter, Slot};
use crate::geometry::{Amplifier, Detector, Frame, FrameFiles};
use crate::statistics::median_of;
use crate::steps::Work;
use crate::{Result, scratch};

/// A frame's level is the median of all its pixels, or of about so many in evenly spaced rows.
const LEVEL_SAMPLE: usize = 1 << 21;
const WRITTEN_AT_ONCE: usize = 32 * 1024;

pub struct Combiner {
    settings: Settings,
    masters: Masters,
}

/// One detector of one frame.
#[derive(Serialize, Deserialize)]
pub struct Layer {
    detector: Detector,
    recipe: Recipe,
    overscan: Option<Levels>,
    /// Whether the detector is a plain copy that is calibrated already.
    is_spilt: bool,
    pub(super) divisor: f32,
}

#[derive(Serialize, Deserialize)]
pub enum Step {
    Survey(FrameFiles),
    Prepare { layer: Box<Layer>, spill: PathBuf },
    Stack { stack: PathBuf, rows: Range<usize>, master: PathBuf, slot: Slot },
}

#[allow(private_interfaces, reason = "only this crate looks inside")]
#[derive(Serialize, Deserialize)]
pub enum Outcome {
    Surveyed(Box<(Frame, Vec<Recipe>)>),
    Prepared(Box<Layer>),
    Stacked,
}

impl Layer {
    pub(super) fn new(detector: &Detector, recipe: &Recipe) -> Self {
        let detector = Detector { header: Header::default(), ..detector.clone() };
        Self { detector, recipe: recipe.clone(), overscan: None, is_spilt: false, divisor: 1.0 }
    }
}

impl Work for Combiner {
    const NAME: &str = "ccd combine";
    type Settings = Settings;
    type Step = Step;
    type Outcome = Outcome;

    fn new(settings: Settings) -> Self {
        Self { masters: Masters::new(settings.calibration.clone()), settings }
    }

    fn perform(&mut self, step: Step) -> Result<Outcome> {
        Ok(match step {
            Step::Survey(files) => {
                let frame = Frame::read(&files, &self.settings.calibration.camera)?;
                selection::check_kind(&frame, self.settings.kind)?;
                let recipes = self.masters.recipes(&frame)?;
                Outcome::Surveyed((frame, recipes).into())
            }
            Step::Prepare { layer, spill } => Outcome::Prepared(self.prepare(*layer, &spill)?.into()),
            Step::Stack { stack, rows, master, slot } => {
                self.stack(scratch::load(&stack)?, rows, slot.writer(&master).in_file(&master)?)?;
                Outcome::Stacked
            }
        })
    }
}

impl Combiner {
    /// Measures a layer's overscan and level. A packed one is spilt, or each band would unpack all of it.
    fn prepare(&mut self, layer: Layer, spill: &Path) -> Result<Layer> {
        let (detector, [width, height]) = (&layer.detector, layer.detector.size);
        let is_packed = detector.amplifiers.iter().any(|it| it.image.is_tiled)
            || Contents::open(&detector.path)?.is_unpacked();
        let mut calibrator = Calibrator::new(detector, &layer.recipe, &mut self.masters, None)?;
        let mut divisor = 1.0;
        if self.settings.kind.is_relative() {
            let rows = (0..height).step_by((width * height).div_ceil(LEVEL_SAMPLE));
            let mut sample = vec![0.0; rows.len() * width];
            rows.zip(sample.chunks_mut(width)).for_each(|(y, row)| calibrator.rows(y, row));
            divisor = median_of(sample).filter(|&level| level > 0.0).unwrap_or(f32::NAN);
        }
        if !is_packed {
            return Ok(Layer { overscan: Some(calibrator.readout.levels), divisor, ..layer });
        }
        let (mut writer, mut row) =
            (ImageWriter::new(File::create(spill).in_file(spill)?, 0, width), vec![0.0; width]);
        for y in 0..height {
            calibrator.rows(y, &mut row);
            writer.write(y, &row).in_file(spill)?;
        }
        writer.flush().in_file(spill)?;
        let amplifier = Amplifier::ideal(Image::floats(width, height, 0));
        let detector = Detector::new(detector.name.clone(), spill, vec![amplifier], Header::default());
        Ok(Layer { detector, recipe: Recipe::default(), overscan: None, is_spilt: true, divisor })
    }

    fn stack(&mut self, layers: Vec<Layer>, rows: Range<usize>, mut writer: ImageWriter) -> Result<()> {
        let (mut calibrators, mut no_masters) = (Vec::new(), Masters::new(Default::default()));
        for layer in &layers {
            let masters = if layer.is_spilt { &mut no_masters } else { &mut self.masters };
            calibrators.push(Calibrator::new(
                &layer.detector,
                &layer.recipe,
                masters,
                layer.overscan.clone(),
            )?);
        }
        let width = layers[0].detector.size[0];
        let mut stacker =
            Stacker::new(layers.iter().map(|layer| layer.divisor).collect(), self.settings.method);
        let (mut inputs, mut strip) = (vec![vec![0.0; width]; layers.len()], Vec::new());
        for first in rows.clone().step_by(WRITTEN_AT_ONCE.div_ceil(width)) {
            strip.resize(WRITTEN_AT_ONCE.div_ceil(width).min(rows.end - first) * width, 0.0);
            for (y, out) in (first..).zip(strip.chunks_mut(width)) {
                calibrators.iter_mut().zip(&mut inputs).for_each(|(calibrator, row)| calibrator.rows(y, row));
                stacker.combine(&inputs, out);
            }
            if self.settings.kind == Kind::Fringe {
                strip.iter_mut().for_each(|pixel| *pixel -= 1.0);
            }
            writer.write(first, &strip)?;
        }
        writer.finish()
    }
}
