//! Decides which frames belong in one master.

use std::collections::BTreeMap;

use super::{Kind, Settings};
use crate::error::refuse;
use crate::geometry::Frame;
use crate::{Error, Result};

/// A longer exposure is no bias.
const LONGEST_BIAS: f64 = 1.0;

/// Refuses a frame whose header shows it to be of another kind.
pub(super) fn check_kind(frame: &Frame, kind: Kind) -> Result<()> {
    let (label, wanted, stated) = (frame.files.label(), kind.name(), &frame.exposure.kind);
    let others: &[&str] = match kind {
        Kind::Bias | Kind::Dark => &["flat"],
        Kind::Flat | Kind::Fringe => &["bias", "zero", "dark"],
    };
    if others.iter().any(|other| stated.contains(other)) && !stated.contains(wanted) {
        refuse!("{label}: its IMAGETYP is {stated}, so it is no {wanted} frame");
    }
    match (kind, frame.exposure.seconds) {
        (Kind::Bias, Some(seconds @ LONGEST_BIAS..)) => {
            refuse!("{label}: it was exposed for {seconds} s, so it is no bias frame")
        }
        (Kind::Dark, None | Some(..=0.0)) => {
            refuse!("{label}: it has no exposure time, so it is no dark frame")
        }
        _ => Ok(()),
    }
}

/// All that the frames of one master must share, in words.
fn traits(frame: &Frame, settings: &Settings) -> Vec<String> {
    let exposure = &frame.exposure;
    let [x, y] = exposure.binning.unwrap_or([1, 1]);
    let mut traits = vec![format!("binning {x} x {y}"), format!("{} detectors", frame.detectors.len())];
    for detector in &frame.detectors {
        let has_overscan = detector.amplifiers.iter().any(|amplifier| amplifier.overscan.is_some());
        traits.push(format!("the size {} x {}", detector.size[0], detector.size[1]));
        traits.push(if has_overscan { "an overscan" } else { "no overscan" }.into());
        traits.push(format!("a detector named `{}`", detector.name));
    }
    if settings.kind.is_relative() {
        traits.push(format!("filter {}", exposure.filter.as_deref().unwrap_or("unknown")));
    }
    if settings.kind == Kind::Dark && settings.calibration.bias.is_none() {
        traits.push(format!(
            "{:.0} s of exposure and no --bias to allow scaling",
            exposure.seconds.unwrap_or(0.0)
        ));
    }
    traits
}

/// Keeps the frames that are alike, if they are the majority.
pub(super) fn alike<T>(
    frames: Vec<(Frame, T)>,
    settings: &Settings,
    leave_out: &mut impl FnMut(Error),
) -> Result<Vec<(Frame, T)>> {
    let total = frames.len();
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    frames.into_iter().for_each(|frame| groups.entry(traits(&frame.0, settings)).or_default().push(frame));
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, frames)| frames.len());
    let Some((usual, kept)) = groups.pop() else { return Ok(Vec::new()) };
    for (traits, frames) in groups {
        let Some((own, usual)) = traits.iter().zip(&usual).find(|(own, usual)| own != usual) else {
            continue;
        };
        for (frame, _) in frames {
            let error = Error::new(format!(
                "{} has {own}, but {} has {usual}",
                frame.files.label(),
                kept[0].0.files.label()
            ));
            if 2 * kept.len() <= total {
                return Err(error.with_help("make a master for each set of frames that are alike"));
            }
            leave_out(error);
        }
    }
    Ok(kept)
}
