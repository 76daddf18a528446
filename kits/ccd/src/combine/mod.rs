//! `ccd combine`. Frames are surveyed, each detector's levels are measured, and bands of rows are stacked apart, so
//! that memory does not grow with the number or the size of the frames.

mod combiner;
mod selection;
mod stack;

use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use combiner::Combiner;
use combiner::{Layer, Outcome, Step};

use crate::calibrate::{Masters, Recipe};
use crate::error::{InFile, refuse};
use crate::fits::{Header, Layout};
use crate::geometry::{Frame, FrameFiles};
use crate::sky::Wcs;
use crate::statistics::median_of;
use crate::steps::Crew;
use crate::{Calibration, Error, Result, Scratch, scratch};

pub const MAX_FRAMES: usize = 5000;
/// A step stacks about so many input pixels.
const BAND: usize = 24 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Bias,
    Dark,
    Flat,
    Fringe,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Method {
    Median,
    /// The mean of the values that survive clipping.
    Clipped,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub kind: Kind,
    pub method: Method,
    pub calibration: Calibration,
}

#[derive(Debug, Serialize)]
pub struct Summary {
    pub output: PathBuf,
    pub kind: &'static str,
    pub method: &'static str,
    pub frames: usize,
    pub left_out: usize,
    pub detectors: usize,
}

/// Frames, and a place for their master.
pub struct Combination {
    pub scratch: Scratch,
    frames: Vec<FrameFiles>,
    settings: Settings,
    out: PathBuf,
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["bias", "dark", "flat", "fringe"][self as usize]
    }

    /// Whether each frame is divided by its level.
    fn is_relative(self) -> bool {
        matches!(self, Self::Flat | Self::Fringe)
    }
}

impl Method {
    pub fn name(self) -> &'static str {
        ["median", "clipped"][self as usize]
    }
}

impl Combination {
    pub fn new(paths: &[PathBuf], other_inputs: &[PathBuf], out: &Path, settings: &Settings) -> Result<Self> {
        let Settings { kind, calibration, .. } = settings;
        let stages = [("bias", &calibration.bias), ("dark", &calibration.dark), ("flat", &calibration.flat)];
        if let Some((option, _)) = stages.iter().skip(*kind as usize).find(|(_, master)| master.is_some()) {
            refuse!("--{option} does not apply to a master {}", kind.name(); "the order is bias, dark, flat, fringe");
        }
        if calibration.gain && !kind.is_relative() {
            refuse!("--gain does not apply to a master {}", kind.name(); "give it for the flat, and to `reduce`");
        }
        Masters::new(calibration.clone()).check()?;
        let frames = FrameFiles::group(paths, &calibration.camera);
        if frames.len() > MAX_FRAMES {
            refuse!("{} frames are given, and the most is {MAX_FRAMES}", frames.len());
        }
        let scratch = Scratch::within(out.parent().unwrap_or(out))?;
        scratch::protect(paths.iter().chain(other_inputs).chain(calibration.files()), [out.into()])?;
        Ok(Self { scratch, frames, settings: settings.clone(), out: out.into() })
    }

    /// A frame that is damaged or unlike most others goes to `leave_out`.
    pub fn run(&self, crew: &mut impl Crew<Combiner>, mut leave_out: impl FnMut(Error)) -> Result<Summary> {
        let Settings { kind, method, .. } = self.settings;
        let mut surveyed = Vec::new();
        for outcome in crew.map(self.frames.iter().cloned().map(Step::Survey))? {
            match outcome {
                Ok(Outcome::Surveyed(survey)) => surveyed.push(*survey),
                outcome => outcome.err().into_iter().for_each(&mut leave_out),
            }
        }
        let surveyed = selection::alike(surveyed, &self.settings, &mut leave_out)?;
        let (frames, mut layers): (Vec<_>, Vec<_>) =
            self.prepare(crew, surveyed, &mut leave_out)?.into_iter().unzip();
        let Some(model) = frames.iter().max_by(|one, other| seconds(one).total_cmp(&seconds(other))) else {
            refuse!("no frame is left to make {} from", self.out.display());
        };
        for (frame, layers) in frames.iter().zip(&mut layers).filter(|_| kind == Kind::Dark) {
            layers.iter_mut().for_each(|layer| layer.divisor = (seconds(frame) / seconds(model)) as f32);
        }

        let path = self.scratch.path().join("master");
        let (primary, headers) = self.headers(model, &frames);
        let images: Vec<_> = model
            .detectors
            .iter()
            .zip(&headers)
            .map(|(it, header)| (it.name.as_str(), it.size, header))
            .collect();
        let layout = Layout::new(&primary, &images);
        layout.create(&path).in_file(&self.out)?;
        let mut bands = Vec::new();
        for (index, (detector, slot)) in model.detectors.iter().zip(&layout.images).enumerate() {
            let stack = self.scratch.path().join(format!("stack-{index}"));
            scratch::store(&stack, &layers.iter().map(|layers| &layers[index]).collect::<Vec<_>>())?;
            let [width, height] = detector.size;
            let count = (BAND / (frames.len() * width)).max(1);
            let band = |first: usize| Step::Stack {
                stack: stack.clone(),
                rows: first..height.min(first + count),
                master: path.clone(),
                slot: slot.clone(),
            };
            bands.extend((0..height).step_by(count).map(band));
        }
        crew.map(bands)?.into_iter().try_for_each(|outcome| outcome.map(drop))?;

        let file = File::options().write(true).open(&path).in_file(&path)?;
        let mut units = layout.primary.iter().zip([&primary]).chain(layout.images.iter().zip(&headers));
        units.try_for_each(|(slot, header)| slot.write_header(&file, header)).in_file(&self.out)?;
        file.sync_all().in_file(&self.out)?;
        scratch::publish(&path, &self.out)?;
        Ok(Summary {
            output: self.out.clone(),
            kind: kind.name(),
            method: method.name(),
            frames: frames.len(),
            left_out: self.frames.len() - frames.len(),
            detectors: model.detectors.len(),
        })
    }

    /// Gives each frame that can be used, with a layer for each detector.
    fn prepare(
        &self,
        crew: &mut impl Crew<Combiner>,
        surveyed: Vec<(Frame, Vec<Recipe>)>,
        leave_out: &mut impl FnMut(Error),
    ) -> Result<Vec<(Frame, Vec<Layer>)>> {
        let parts = surveyed.iter().flat_map(|(frame, recipes)| frame.detectors.iter().zip(recipes));
        let steps = parts.enumerate().map(|(index, (detector, recipe))| Step::Prepare {
            layer: Layer::new(detector, recipe).into(),
            spill: self.scratch.path().join(format!("layer-{index}")),
        });
        let (mut outcomes, mut prepared) = (crew.map(steps)?.into_iter(), Vec::new());
        for (frame, recipes) in surveyed {
            let own: Vec<_> = outcomes.by_ref().take(recipes.len()).collect();
            let layers = own.into_iter().filter_map(|outcome| match outcome {
                Ok(Outcome::Prepared(layer)) => Some(Ok(*layer)),
                outcome => outcome.err().map(Err),
            });
            let levelled = |mut layers: Vec<Layer>| {
                // One level for the whole frame keeps the detectors' responses relative to each other.
                let Some(level @ 1e-20..) = median_of(layers.iter().map(|layer| layer.divisor)) else {
                    refuse!("{}: it has no light above its bias and dark", frame.files.label());
                };
                layers
                    .iter_mut()
                    .filter(|_| self.settings.kind == Kind::Flat)
                    .for_each(|it| it.divisor = level);
                Ok(layers)
            };
            match layers.collect::<Result<_>>().and_then(levelled) {
                Ok(layers) => prepared.push((frame, layers)),
                Err(error) => leave_out(error),
            }
        }
        Ok(prepared)
    }

    /// The primary one of a mosaic, and each detector's.
    fn headers(&self, model: &Frame, frames: &[Frame]) -> (Header, Vec<Header>) {
        let Settings { kind, method, calibration } = &self.settings;
        let mut primary = calibration.describe_mosaic(model, kind.name());
        let mut headers: Vec<_> =
            model.detectors.iter().map(|it| calibration.describe(model, it, kind.name())).collect();
        for header in headers.iter_mut().chain([&mut primary]) {
            header.remove(|key| Wcs::owns(key) || key.starts_with("IMCMB"));
            header.set("IMAGETYP", kind.name(), "");
            header.set("NCOMBINE", frames.len(), "frames in this master");
            header.set("COMBINE", method.name(), "how they were combined");
        }
        let first = if let [only] = &mut headers[..] { only } else { &mut primary };
        for (number, frame) in (1..1000).zip(frames) {
            first.set(&format!("IMCMB{number:03}"), frame.files.name.as_str(), "");
        }
        (primary, headers)
    }
}

fn seconds(frame: &Frame) -> f64 {
    frame.exposure.dark_seconds.unwrap_or(0.0)
}
