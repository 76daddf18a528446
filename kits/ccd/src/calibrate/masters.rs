//! Opens the masters, checks that they suit a frame, and keeps their pixels at hand.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Calibration, Overscan};
use crate::Result;
use crate::error::refuse;
use crate::fits::{FitsFile, Header, Image, Plane};
use crate::geometry::{Detector, Exposure, Frame, OURS, name_images};

/// Plain masters are mapped, and so shared by a machine's processes. Each keeps this much of packed ones.
const MOST_UNPACKED: usize = 2 << 30;

/// Keywords by which a master tells how it was made.
pub(crate) mod keys {
    pub const OVERSCAN: &str = "OSCANCOR";
    pub const BIAS: &str = "BIASCOR";
    pub const GAIN: &str = "GAINCOR";
}

/// Which image of each master a detector needs, and with which factor.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Recipe {
    pub(super) bias: Option<Part>,
    pub(super) dark: Option<Part>,
    pub(super) flat: Option<Part>,
    pub(super) mask: Option<Part>,
    pub(super) fringe: Option<Part>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Part {
    path: PathBuf,
    image: usize,
    factor: f32,
}

pub(crate) struct Masters {
    pub calibration: Calibration,
    open: HashMap<PathBuf, Master>,
    unpacked: usize,
}

struct Master {
    file: FitsFile,
    header: Header,
    exposure: Exposure,
    names: Vec<String>,
    images: Vec<Image>,
    planes: HashMap<usize, Plane>,
    mean: Option<f32>,
}

impl Masters {
    pub fn new(calibration: Calibration) -> Self {
        Self { calibration, open: HashMap::new(), unpacked: 0 }
    }

    /// Finds what would fail every frame.
    pub fn check(&mut self) -> Result<()> {
        let Calibration { bias, dark, flat, mask, fringe, .. } = self.calibration.clone();
        for (role, path) in
            [("bias", bias), ("dark", dark), ("flat", flat), ("mask", mask), ("fringe", fringe)]
        {
            let Some(path) = path else { continue };
            if let Some(kind) = self.master(&path)?.header.text(OURS).filter(|kind| kind != role) {
                refuse!("{} is a {kind} image, but was given as --{role}", path.display());
            }
        }
        Ok(())
    }

    fn master(&mut self, path: &Path) -> Result<&mut Master> {
        let entry = match self.open.entry(path.into()) {
            Entry::Occupied(entry) => return Ok(entry.into_mut()),
            Entry::Vacant(entry) => entry,
        };
        let file = FitsFile::open(path)?;
        let Some((first, _)) = file.science().next() else {
            refuse!("{}: it holds no image", path.display())
        };
        let header = Header::merged([&file.hdus[0].header, first]);
        let mut names = name_images(file.science().map(|(header, _)| header));
        if let ([name], Some(_)) = (&mut names[..], header.get(OURS)) {
            *name = header.text("DETNAME").unwrap_or_default();
        }
        Ok(entry.insert(Master {
            exposure: Exposure::of(&header, self.calibration.camera.instrument_for(&header)),
            images: file.science().map(|(_, image)| image.clone()).collect(),
            planes: HashMap::new(),
            mean: None,
            names,
            header,
            file,
        }))
    }

    pub(super) fn plane(&mut self, part: &Part) -> Result<(Plane, f32)> {
        let has_room = self.unpacked < MOST_UNPACKED;
        let master = self.master(&part.path)?;
        if let Some(plane) = master.planes.get(&part.image) {
            return Ok((plane.clone(), part.factor));
        }
        let Some(image) = master.images.get(part.image) else {
            refuse!("{} was replaced while it was in use", part.path.display());
        };
        let plane = Plane::open(&master.file.contents, image)?;
        let cost = if image.is_tiled { 4 * image.width * image.height } else { 0 };
        if has_room || cost == 0 {
            master.planes.insert(part.image, plane.clone());
            self.unpacked += cost;
        }
        Ok((plane, part.factor))
    }

    /// One for each detector.
    pub fn recipes(&mut self, frame: &Frame) -> Result<Vec<Recipe>> {
        let recipes = frame.detectors.iter().map(|detector| self.recipe(frame, detector));
        recipes.collect::<Result<_>>().map_err(|error| error.about(frame.files.label()))
    }

    fn recipe(&mut self, frame: &Frame, detector: &Detector) -> Result<Recipe> {
        let Calibration { bias, dark, flat, mask, fringe, gain, .. } = self.calibration.clone();
        if gain && detector.amplifiers.iter().any(|it| it.is_live && it.gain.is_none()) {
            refuse!("no gain is known for its amplifiers"; "give gains in a file for --instrument, or drop --gain");
        }
        let corrects = gain || [&bias, &dark, &flat].iter().any(|it| it.is_some());
        if let Some(kind) = detector.header.text(OURS).filter(|_| corrects) {
            refuse!("it is a {kind} image already, and would be calibrated twice"; "give raw frames");
        }
        let mut part =
            |path: Option<PathBuf>, role| path.map(|path| self.part(path, role, frame, detector)).transpose();
        let mut recipe = Recipe {
            bias: part(bias, "bias")?,
            dark: part(dark, "dark")?,
            flat: part(flat, "flat")?,
            mask: part(mask, "mask")?,
            fringe: part(fringe, "fringe template")?,
        };
        if let Some(dark) = &mut recipe.dark {
            let (master, name) = (self.master(&dark.path)?, dark.path.display());
            let (Some(seconds), Some(own @ 1e-9..)) =
                (frame.exposure.dark_seconds, master.exposure.dark_seconds)
            else {
                refuse!("the dark {name} cannot be scaled, since it or the frame has no exposure time"; "set EXPTIME");
            };
            dark.factor = (seconds / own) as f32;
            match &mut recipe.bias {
                _ if master.header.flag(keys::BIAS) != Some(false) => {}
                Some(bias) => bias.factor = 1.0 - dark.factor,
                None if (dark.factor - 1.0).abs() < 0.01 => dark.factor = 1.0,
                None => refuse!(
                    "the dark {name} still holds the bias, so it cannot be scaled from {own} s to {seconds} s";
                    "give --bias too"
                ),
            }
        }
        if let Some(flat) = &mut recipe.flat {
            let master = self.master(&flat.path)?;
            let gains =
                || detector.amplifiers.iter().chain(frame.detectors.iter().map(|it| &it.amplifiers[0]));
            let gains_differ = gains().any(|it| it.gain != detector.amplifiers[0].gain);
            if gains_differ && master.header.flag(keys::GAIN).is_some_and(|made_with| made_with != gain) {
                refuse!(
                    "the flat {} was made {} --gain, so the amplifiers' gains would not cancel",
                    flat.path.display(), if gain { "without" } else { "with" };
                    "give --gain to both `combine` and `reduce`, or to neither"
                );
            }
            flat.factor = if master.header.get(OURS).is_some() { 1.0 } else { 1.0 / master.mean()? };
        }
        Ok(recipe)
    }

    fn part(&mut self, path: PathBuf, role: &str, frame: &Frame, detector: &Detector) -> Result<Part> {
        let subtracts = subtracts_overscan(&self.calibration, detector);
        let (master, name) = (self.master(&path)?, format!("the {role} {}", path.display()));
        let help = "make it with `oarsman ccd combine`, from frames that were taken like this one";
        let (theirs, ours) = (&master.exposure, &frame.exposure);
        if let Some(([a, b], [x, y])) = theirs.binning.zip(ours.binning).filter(|(one, other)| one != other) {
            refuse!("{name} has binning {a} x {b}, but the frame has {x} x {y}"; "{help}");
        }
        let needs_filter = role == "flat" || role.starts_with("fringe");
        if let (true, Some(theirs), Some(ours)) = (needs_filter, &theirs.filter, &ours.filter)
            && theirs != ours
        {
            refuse!("{name} is for filter {theirs}, but the frame has filter {ours}"; "{help}");
        }
        let is_lone = |names: &[String]| matches!(names, [only] if frame.detectors.len() == 1 && (only.is_empty() || detector.name.is_empty()));
        let image = master.names.iter().position(|name| *name == detector.name);
        let Some(image) = image.or(is_lone(&master.names).then_some(0)) else {
            refuse!("{name} has no image for detector `{}`", detector.name; "{help}");
        };
        let (Image { width, height, .. }, [x, y]) = (master.images[image].clone(), detector.size);
        if [width, height] != [x, y] {
            refuse!("{name} has the size {width} x {height}, but the trimmed frame has {x} x {y}"; "{help}");
        }
        let holds_level = role == "bias" || (role == "dark" && master.header.flag(keys::BIAS) == Some(false));
        if holds_level && master.header.flag(keys::OVERSCAN).is_some_and(|subtracted| subtracted != subtracts)
        {
            refuse!("the overscan is subtracted from only one of {name} and the frame"; "give both the same --overscan");
        }
        Ok(Part { path, image, factor: 1.0 })
    }
}

pub(super) fn subtracts_overscan(calibration: &Calibration, detector: &Detector) -> bool {
    calibration.overscan != Overscan::None && detector.amplifiers.iter().any(|it| it.overscan.is_some())
}

impl Master {
    /// Another program's flat may have any level.
    fn mean(&mut self) -> Result<f32> {
        if let Some(mean) = self.mean {
            return Ok(mean);
        }
        let (mut sum, mut count) = (0.0, 0.0);
        for image in &self.images {
            let (plane, mut row) = (Plane::open(&self.file.contents, image)?, vec![0.0; image.width]);
            for y in 0..image.height {
                plane.read(0, y, &mut row);
                for &pixel in row.iter().filter(|pixel| pixel.is_finite()) {
                    (sum, count) = (sum + f64::from(pixel), count + 1.0);
                }
            }
        }
        if sum <= 0.0 {
            refuse!("the flat {} has no light in it", self.file.contents.path.display());
        }
        Ok(*self.mean.insert((sum / count) as f32))
    }
}
