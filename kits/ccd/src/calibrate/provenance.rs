//! The headers of outputs, which say how they were made.

use super::Calibration;
use super::masters::{keys, subtracts_overscan};
use crate::fits::Header;
use crate::geometry::{Detector, Frame, OURS};
use crate::sky::Wcs;

/// Whether trimming and calibration make a keyword untrue.
fn is_raw_only(key: &str) -> bool {
    ["BIASSEC", "TRIMSEC", "DATASEC", "SATURAT", "COVER", "ROVER", "LTV", "LTM"]
        .iter()
        .any(|it| key.starts_with(it))
}

impl Calibration {
    /// The header of an output: the detector's own, less what trimming made untrue, and how it was calibrated.
    pub(crate) fn describe(&self, frame: &Frame, detector: &Detector, kind: &str) -> Header {
        let mut header = detector.header.clone();
        if header.get(OURS).is_some() {
            return header;
        }
        header.remove(is_raw_only);
        self.sign(frame, &mut header, kind);
        if !detector.name.is_empty() {
            header.set("DETNAME", detector.name.as_str(), "the detector");
        }
        header.set(keys::OVERSCAN, subtracts_overscan(self, detector), "overscan subtracted");
        header.set("XTALKCOR", !detector.crosstalk.is_empty(), "crosstalk removed");
        let linearised = detector.amplifiers.iter().any(|it| it.nonlinearity != [0.0; 2]);
        header.set("NLINCOR", linearised, "non-linearity corrected");
        header.set(keys::BIAS, self.bias.is_some(), "bias subtracted");
        header.set(keys::GAIN, self.gain, "multiplied by the gain");
        if self.gain {
            header.remove(|key| key == "EGAIN" || key.starts_with("GAIN") && key.len() == 5);
            header.set("GAIN", 1.0, "the pixels are in electrons");
            header.set("BUNIT", "electron", "");
        } else if header.text("BUNIT").is_none() {
            header.set("BUNIT", "adu", "");
        }
        header
    }

    /// The header ahead of several detectors.
    pub(crate) fn describe_mosaic(&self, frame: &Frame, kind: &str) -> Header {
        let mut header = frame.header.clone();
        header.remove(|key| is_raw_only(key) || Wcs::owns(key) || key == "DETSEC");
        self.sign(frame, &mut header, kind);
        header
    }

    /// Records who made a file, and from which masters.
    fn sign(&self, frame: &Frame, header: &mut Header, kind: &str) {
        let Calibration { bias, dark, flat, mask, fringe, .. } = self;
        frame.exposure.write(header);
        header.set(OURS, kind, "made by oarsman ccd");
        header.set("OARSVERS", env!("CARGO_PKG_VERSION"), "its version");
        header.set("OARSINST", frame.instrument.as_str(), "where the geometry came from");
        header.set("LONGSTRN", "OGIP 1.0", "long strings go on in CONTINUE cards");
        let named = [
            ("BIASFILE", bias),
            ("DARKFILE", dark),
            ("FLATFILE", flat),
            ("MASKFILE", mask),
            ("FRNGFILE", fringe),
        ];
        for (key, path) in named {
            path.as_ref().inspect(|path| header.set(key, path.as_path(), ""));
        }
    }
}
