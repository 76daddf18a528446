//! A generated night in a folder of its own, and the kit's commands without an engine.

use std::path::PathBuf;

use oarsman_ccd::combine::{self, Combination, Kind, Method};
use oarsman_ccd::fits::{FitsFile, Plane};
use oarsman_ccd::generate::{self, Night};
use oarsman_ccd::geometry::Instrument;
use oarsman_ccd::reduce::{self, Reduction, Summary};
use oarsman_ccd::sky::{Band, Catalogue};
use oarsman_ccd::sources::Detection;
use oarsman_ccd::steps::Here;
use oarsman_ccd::{Calibration, Result};

pub const SMALL: generate::Settings = generate::Settings {
    detectors: 2,
    size: 512,
    stars: 80,
    frames: 1,
    calibrations: 0,
    masters: true,
    fringes: false,
    odi: false,
    seed: 1,
};

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with_night(settings: generate::Settings) -> Self {
        let folder = Self::empty();
        Night::new(folder.0.path(), &settings).unwrap().run(&mut Here::new(&settings).unwrap()).unwrap();
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn starting_with(&self, start: &str) -> Vec<PathBuf> {
        let entries = self.0.path().read_dir().unwrap().map(Result::unwrap);
        let mut paths: Vec<_> = entries
            .filter(|it| it.file_name().to_string_lossy().starts_with(start))
            .map(|it| it.path())
            .collect();
        paths.sort();
        paths
    }

    /// With those masters that are there, and whose names start so.
    pub fn calibration(&self, start: &str) -> Calibration {
        let existing = |name: &str| Some(self.path(name)).filter(|path| path.exists());
        let [bias, dark, flat] =
            ["bias", "dark", "flat"].map(|kind| existing(&format!("{start}{kind}.fits")));
        let mut calibration = Calibration { bias, dark, flat, ..Calibration::default() };
        calibration.camera.instrument = existing("camera.toml").map(|path| Instrument::load(&path).unwrap());
        calibration
    }

    /// The whole chain, in an aperture that holds all of a star.
    pub fn settings(&self, calibration: Calibration) -> reduce::Settings {
        reduce::Settings {
            calibration,
            detection: Some(Detection { apertures: vec![14.0], ..Detection::default() }),
            catalogue: Some(Catalogue::read(&self.path("stars.csv"), &Band::default()).unwrap()),
            ..reduce::Settings::default()
        }
    }

    /// Writes `KIND.fits`, and gives the causes for which frames were left out.
    pub fn combine(
        &self,
        start: &str,
        kind: Kind,
        method: Method,
        calibration: Calibration,
    ) -> Result<Vec<String>> {
        let (settings, mut left_out) = (combine::Settings { kind, method, calibration }, Vec::new());
        let out = self.path(&format!("{}.fits", kind.name()));
        let combination = Combination::new(&self.starting_with(start), &[], &out, &settings)?;
        combination.run(&mut Here::new(&settings)?, |error| left_out.push(error.message))?;
        Ok(left_out)
    }

    /// The files that start so must be one frame.
    pub fn reduce(&self, start: &str, settings: &reduce::Settings) -> Result<Summary> {
        let reduction =
            Reduction::new(&self.starting_with(start), &[], &self.path("out"), &settings.calibration)?;
        let mut outcomes = Vec::new();
        reduction.run(&mut Here::new(settings)?, |_, outcome| outcomes.push(outcome))?;
        assert_eq!(outcomes.len(), 1);
        outcomes.remove(0)
    }

    /// Those of all detectors.
    pub fn pixels(&self, name: &str) -> Vec<f32> {
        let (file, mut pixels) = (FitsFile::open(&self.path(name)).unwrap(), Vec::new());
        for (_, image) in file.science() {
            let (plane, mut row) = (Plane::open(&file.contents, image).unwrap(), vec![0.0; image.width]);
            for y in 0..image.height {
                plane.read(0, y, &mut row);
                pixels.extend(&row);
            }
        }
        pixels
    }
}

#[track_caller]
pub fn assert_near(value: Option<f32>, expected: f32, tolerance: f32) {
    assert!(
        value.is_some_and(|value| (value - expected).abs() <= tolerance),
        "{value:?} is not {expected} ± {tolerance}"
    );
}
