//! The first step: reads a frame's headers, checks the masters against them, and lays out the output.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::IMAGE;
use crate::Result;
use crate::calibrate::{Masters, Recipe};
use crate::error::InFile;
use crate::fits::{Header, Layout};
use crate::geometry::{Detector, Frame, FrameFiles};
use crate::preview::Arrangement;
use crate::sky::Wcs;

const KIND: &str = "reduced";

#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    /// Its headers are those of the output, as far as they are known.
    pub frame: Frame,
    pub recipes: Vec<Recipe>,
    pub layout: Layout,
    pub arrangement: Arrangement,
}

impl Plan {
    pub fn make(files: &FrameFiles, masters: &mut Masters, folder: &Path) -> Result<Self> {
        let mut frame = Frame::read(files, &masters.calibration.camera)?;
        let recipes = masters.recipes(&frame)?;
        let headers: Vec<_> = frame
            .detectors
            .iter()
            .map(|detector| masters.calibration.describe(&frame, detector, KIND))
            .collect();
        frame.header = masters.calibration.describe_mosaic(&frame, KIND);
        for (detector, mut header) in frame.detectors.iter_mut().zip(headers) {
            header.set("RAWFILE", detector.path.as_path(), "");
            detector.header = header;
        }
        let images: Vec<_> =
            frame.detectors.iter().map(|it| (it.name.as_str(), it.size, &it.header)).collect();
        let layout = Layout::new(&frame.header, &images);
        if !folder.is_dir() {
            std::fs::create_dir(folder).in_file(folder)?;
        }
        layout.create(&folder.join(IMAGE)).in_file(folder)?;
        Ok(Self { arrangement: Arrangement::of(&frame), frame, recipes, layout })
    }
}

/// Keeps the header's own WCS true for the trimmed image, whatever its projection.
pub(super) fn trim_wcs(header: &mut Header, detector: &Detector) {
    if detector.trim.iter().any(|&[factor, _]| factor < 0.0) {
        let mirrored = Wcs::from_header(header, None).map(|wcs| wcs.trimmed(detector.trim));
        header.remove(Wcs::owns);
        mirrored.inspect(|wcs| wcs.write(header));
        return;
    }
    for (axis, [_, offset]) in (1..).zip(detector.trim).filter(|(_, [_, offset])| *offset != 0.0) {
        for letter in std::iter::once(String::new()).chain(('A'..='Z').map(String::from)) {
            let key = format!("CRPIX{axis}{letter}");
            header.number(&key).inspect(|pixel| header.set(&key, pixel + offset, ""));
        }
    }
}
