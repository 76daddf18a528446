//! The steps of a reduction, and what a process keeps between them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::detector::Canvas;
use super::plan::Plan;
use super::{Settings, Summary, fringe};
use crate::calibrate::{Calibrator, Masters};
use crate::geometry::FrameFiles;
use crate::sky::References;
use crate::steps::Work;
use crate::{Result, scratch};

const PLAN: &str = "plan";

pub struct Reducer {
    pub(super) settings: Settings,
    pub(super) masters: Masters,
    /// Made from the settings' catalogue when a frame first needs it.
    pub(super) references: Option<References>,
    pub(super) canvas: Canvas,
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    /// The frame's own, for its notes and its growing outputs.
    pub(super) folder: PathBuf,
    pub(super) action: Action,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Action {
    Plan(FrameFiles),
    Sample(usize),
    Reduce { detector: usize, fringe_scale: Option<f32> },
    Finish { fringe_scale: Option<f32> },
}

#[derive(Serialize, Deserialize)]
pub enum Outcome {
    Planned { detectors: usize, has_fringes: bool },
    Sampled(Vec<f32>),
    Reduced,
    Finished(Box<Summary>),
}

impl Work for Reducer {
    const NAME: &str = "ccd reduce";
    type Settings = Settings;
    type Step = Step;
    type Outcome = Outcome;

    fn new(settings: Settings) -> Self {
        Self {
            masters: Masters::new(settings.calibration.clone()),
            settings,
            references: None,
            canvas: Canvas::default(),
        }
    }

    fn perform(&mut self, Step { folder, action }: Step) -> Result<Outcome> {
        let plan = || scratch::load::<Plan>(&folder.join(PLAN));
        let note = |detector: usize| folder.join(detector.to_string());
        Ok(match action {
            Action::Plan(files) => {
                let plan = Plan::make(&files, &mut self.masters, &folder)?;
                let (detectors, has_fringes) =
                    (plan.recipes.len(), self.settings.calibration.fringe.is_some());
                if detectors == 1 && !has_fringes {
                    // There is nothing to share out or to wait for.
                    let found = self.reduce_detector(&plan, 0, None, &folder)?;
                    return Ok(Outcome::Finished(self.finish(&plan, &[found], None, &folder)?.into()));
                }
                scratch::store(&folder.join(PLAN), &plan)?;
                Outcome::Planned { detectors, has_fringes }
            }
            Action::Sample(index) => {
                let plan = plan()?;
                let detector = &plan.frame.detectors[index];
                let calibrator = Calibrator::new(detector, &plan.recipes[index], &mut self.masters, None)?;
                Outcome::Sampled(fringe::ratios(calibrator, detector.size))
            }
            Action::Reduce { detector, fringe_scale } => {
                scratch::store(
                    &note(detector),
                    &self.reduce_detector(&plan()?, detector, fringe_scale, &folder)?,
                )?;
                Outcome::Reduced
            }
            Action::Finish { fringe_scale } => {
                let plan = plan()?;
                let found =
                    (0..plan.recipes.len()).map(|it| scratch::load(&note(it))).collect::<Result<Vec<_>>>()?;
                Outcome::Finished(self.finish(&plan, &found, fringe_scale, &folder)?.into())
            }
        })
    }
}
