//! `ccd reduce`. A frame is planned, its detectors are reduced apart, and a last step gathers what they found.
//! With a fringe template, the detectors first measure its scale.

mod detector;
mod finish;
mod fringe;
mod plan;
mod reducer;
mod table;
mod zero_point;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use reducer::Reducer;
use reducer::{Action, Outcome, Step};

use crate::calibrate::Masters;
use crate::error::refuse;
use crate::geometry::FrameFiles;
use crate::sky::{Band, Catalogue, Pointing};
use crate::sources::Detection;
use crate::statistics::Estimate;
use crate::steps::Crew;
use crate::{Calibration, Error, Result, Scratch, scratch};

const IMAGE: &str = "image";
const PREVIEW: &str = "preview";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    pub calibration: Calibration,
    /// Without it, frames are only calibrated.
    pub detection: Option<Detection>,
    pub subtract_sky: bool,
    pub catalogue: Option<Catalogue>,
    pub pointing: Pointing,
    pub band: Band,
}

/// What was found in a frame. Levels are in the units of its pixels.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub input: Vec<PathBuf>,
    pub output: PathBuf,
    pub preview: Option<PathBuf>,
    pub detectors: usize,
    pub pixels: usize,
    pub saturated_pixels: usize,
    pub sky: Option<f32>,
    pub noise: Option<f32>,
    pub fringe_scale: Option<f32>,
    pub sources: Option<usize>,
    /// In pixels.
    pub fwhm: Option<f32>,
    pub aperture: Option<f32>,
    /// Whether every detector has a fitted WCS.
    pub solved: bool,
    pub matches: Option<usize>,
    /// The median, in arcseconds.
    pub residual: Option<f32>,
    /// The magnitude that gives one unit a second within the aperture.
    pub zero_point: Option<f32>,
    pub zero_point_scatter: Option<f32>,
    pub zero_point_stars: Option<usize>,
    /// What was asked for and could not be done.
    pub warnings: Vec<String>,
}

/// Frames, and a folder for their outputs.
pub struct Reduction {
    pub frames: Vec<FrameFiles>,
    pub scratch: Scratch,
    out: PathBuf,
}

/// A frame whose steps are under way.
#[derive(Default)]
struct Progress {
    detectors: usize,
    open: usize,
    fringe_ratios: Vec<f32>,
    fringe_scale: Option<f32>,
    failure: Option<Error>,
}

impl Reduction {
    /// Refuses what would fail every frame or harm a file. `other_inputs` are never overwritten either.
    pub fn new(
        paths: &[PathBuf],
        other_inputs: &[PathBuf],
        out: &Path,
        calibration: &Calibration,
    ) -> Result<Self> {
        Masters::new(calibration.clone()).check()?;
        let frames = FrameFiles::group(paths, &calibration.camera);
        let mut names = HashMap::new();
        for frame in &frames {
            if let Some(other) = names.insert(&frame.name, frame) {
                refuse!(
                    "{} and {} would both be written to {}.fits", other.label(), frame.label(), frame.name;
                    "reduce them into separate folders, or rename one"
                );
            }
        }
        // Only once the folder is there does a path such as `new/../raw` lead anywhere.
        let scratch = Scratch::within(out)?;
        let outputs = frames.iter().flat_map(|frame| outputs(out, frame));
        scratch::protect(paths.iter().chain(other_inputs).chain(calibration.files()), outputs)?;
        Ok(Self { frames, scratch, out: out.into() })
    }

    /// Reports each frame as it ends. One that fails leaves no output, and the others go on.
    pub fn run(
        &self,
        crew: &mut impl Crew<Reducer>,
        mut report: impl FnMut(&FrameFiles, Result<Summary>),
    ) -> Result<()> {
        let (mut waiting, mut running) = (0..self.frames.len(), HashMap::<usize, Progress>::new());
        loop {
            while crew.has_room()
                && let Some(frame) = waiting.next()
            {
                running.insert(frame, Progress { open: 1, ..Progress::default() });
                crew.send(
                    frame,
                    Step { folder: self.folder(frame), action: Action::Plan(self.frames[frame].clone()) },
                );
            }
            let Some((frame, outcome)) = crew.receive()? else { return Ok(()) };
            let progress = running.entry(frame).or_default();
            let ending = match outcome {
                Ok(Outcome::Finished(summary)) => self.publish(frame, *summary),
                outcome => match progress.after(outcome) {
                    Ok(actions) => {
                        actions
                            .into_iter()
                            .for_each(|action| crew.send(frame, Step { folder: self.folder(frame), action }));
                        continue;
                    }
                    Err(error) => Err(error),
                },
            };
            running.remove(&frame);
            drop(std::fs::remove_dir_all(self.folder(frame)));
            report(&self.frames[frame], ending);
        }
    }

    fn folder(&self, frame: usize) -> PathBuf {
        self.scratch.path().join(frame.to_string())
    }

    fn publish(&self, frame: usize, mut summary: Summary) -> Result<Summary> {
        let [image, preview] = outputs(&self.out, &self.frames[frame]);
        if summary.preview.is_some() {
            scratch::publish(&self.folder(frame).join(PREVIEW), &preview)?;
            summary.preview = Some(preview);
        }
        scratch::publish(&self.folder(frame).join(IMAGE), &image)?;
        Ok(Summary { output: image, ..summary })
    }
}

fn outputs(out: &Path, frame: &FrameFiles) -> [PathBuf; 2] {
    ["fits", "png"].map(|end| out.join(format!("{}.{end}", frame.name)))
}

impl Progress {
    /// What is to be done now that a step has ended. A failure waits for the frame's other steps.
    fn after(&mut self, outcome: Result<Outcome>) -> Result<Vec<Action>> {
        self.open -= 1;
        match &outcome {
            Ok(Outcome::Planned { detectors, .. }) => self.detectors = *detectors,
            Ok(Outcome::Sampled(ratios)) => self.fringe_ratios.extend(ratios),
            Err(error) => _ = self.failure.get_or_insert_with(|| error.clone()),
            Ok(_) => {}
        }
        if self.open > 0 {
            return Ok(Vec::new());
        }
        let all = 0..self.detectors;
        let actions: Vec<_> = match self.failure.take().map_or(outcome, Err)? {
            Outcome::Planned { has_fringes: true, .. } => all.map(Action::Sample).collect(),
            Outcome::Planned { .. } | Outcome::Sampled(_) => {
                self.fringe_scale = Estimate::of(self.fringe_ratios.drain(..)).map(|scale| scale.value);
                all.map(|detector| Action::Reduce { detector, fringe_scale: self.fringe_scale }).collect()
            }
            Outcome::Reduced | Outcome::Finished(_) => {
                vec![Action::Finish { fringe_scale: self.fringe_scale }]
            }
        };
        self.open = actions.len();
        Ok(actions)
    }
}
