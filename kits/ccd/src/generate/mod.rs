//! Makes the raw frames of a night with a made-up mosaic camera, whose stars and defects are known.

mod camera;
mod files;
mod scene;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use files::Generator;
use files::Step;
pub use scene::{FRINGE, SKY, ZERO_POINT};

use crate::error::{InFile, refuse};
use crate::steps::Crew;
use crate::{Result, Scratch, scratch};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub detectors: usize,
    /// The side of a detector.
    pub size: usize,
    /// On each detector.
    pub stars: usize,
    pub frames: usize,
    /// So many raw frames each of bias, dark and flat.
    pub calibrations: usize,
    /// Also writes the masters that endless calibration frames would give.
    pub masters: bool,
    pub fringes: bool,
    /// A file for each detector, with 64 cells, in place of an extension with two amplifiers.
    pub odi: bool,
    pub seed: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Shot {
    Bias,
    Dark,
    Flat,
    Sky,
}

pub struct Night {
    pub scratch: Scratch,
    settings: Settings,
    out: PathBuf,
}

impl Night {
    pub fn new(out: &Path, settings: &Settings) -> Result<Self> {
        if out.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            refuse!("{} is not empty, and real frames there could be overwritten", out.display(); "give a new folder");
        }
        if settings.odi && (settings.detectors > 30 || ![2048, 4096].contains(&settings.size)) {
            refuse!("ODI has up to 30 detectors, of 4096 pixels a side or 2048 if binned"; "give such a --size");
        }
        Ok(Self { scratch: Scratch::within(out)?, settings: settings.clone(), out: out.into() })
    }

    /// Gives the files.
    pub fn run(&self, crew: &mut impl Crew<Generator>) -> Result<Vec<PathBuf>> {
        let Settings { detectors, frames, calibrations, masters, odi, .. } = self.settings;
        let mut steps = vec![("stars.csv".to_owned(), Step::Catalogue)];
        steps.extend((!odi).then(|| ("camera.toml".into(), Step::Instrument)));
        for (shot, name) in
            [(Shot::Sky, "sky"), (Shot::Bias, "bias"), (Shot::Dark, "dark"), (Shot::Flat, "flat")]
        {
            for number in 1..=if shot == Shot::Sky { frames } else { calibrations } {
                let id = format!("{name}-{number}");
                let raw = |detectors| Step::Raw { shot, number, id: id.clone(), detectors };
                if odi {
                    steps.extend(
                        (0..detectors).map(|it| (format!("{id}.{:02}.fits", it + 1), raw(it..it + 1))),
                    );
                } else {
                    steps.push((format!("{id}.fits"), raw(0..detectors)));
                }
            }
            if masters && shot != Shot::Sky {
                steps.push((format!("true-{name}.fits"), Step::Master(shot, name.into())));
            }
        }
        let names: Vec<_> = steps.iter().map(|(name, _)| name.clone()).collect();
        let outcomes =
            crew.map(steps.into_iter().map(|(name, step)| (self.scratch.path().join(name), step)))?;
        outcomes.into_iter().collect::<Result<()>>().in_file(&self.out)?;
        let publish = |name: &String| {
            let path = self.out.join(name);
            scratch::publish(&self.scratch.path().join(name), &path).map(|()| path)
        };
        names.iter().map(publish).collect()
    }
}
