//! Chooses a frame's aperture, and compares the magnitudes in it with the catalogue's.

use super::table::Row;
use crate::Result;
use crate::error::refuse;
use crate::sources::Source;
use crate::statistics::{Estimate, median_of};

/// Of a star and its reference together, in magnitudes.
const LARGEST_ERROR: f32 = 0.05;
/// An aperture with more than so many times a star's isophotal flux holds the light of its neighbours.
const MOST_EXCESS: f32 = 1.5;
/// With fewer precise stars than this, all are used.
const ENOUGH_STARS: usize = 5;
const FEWEST_STARS: usize = 3;
const MAGNITUDES_PER_LOG: f32 = 2.5 / std::f32::consts::LN_10;
/// Hot pixels and cosmic rays are narrower than this many pixels.
const NARROWEST_STAR: f32 = 1.5;

/// The median width of bright, lone stars.
pub(super) fn seeing<'a>(sources: impl Iterator<Item = (&'a Source, f32)> + Clone) -> Option<f32> {
    [20.0, 5.0].into_iter().find_map(|height| {
        let stars = sources
            .clone()
            .filter(|(it, noise)| it.flags == 0 && it.peak > height * noise && it.fwhm > NARROWEST_STAR);
        median_of(stars.map(|(source, _)| source.fwhm))
    })
}

/// The smallest that is three times as wide as the seeing, or else the largest.
pub(super) fn aperture(radii: &[f32], fwhm: Option<f32>) -> usize {
    let by_radius = |one: &usize, other: &usize| radii[*one].total_cmp(&radii[*other]);
    let wide = (0..radii.len()).filter(|&index| 2.0 * radii[index] >= 3.0 * fwhm.unwrap_or(0.0));
    wide.min_by(by_radius).or((0..radii.len()).max_by(by_radius)).unwrap_or(0)
}

/// The error says why there is none.
pub(super) fn zero_point(rows: &[Row], seconds: Option<f64>) -> Result<Estimate> {
    let Some(seconds @ 1e-9..) = seconds else { refuse!("its header has no exposure time") };
    let usable = rows.iter().filter(|row| row.flags == 0 && row.flux > 0.0 && row.reference.0.is_finite());
    let is_precise = |row: &&Row| {
        row.magnitude_error().hypot(row.reference.1) < LARGEST_ERROR
            && row.flux < MOST_EXCESS * row.source.isophotal_flux
    };
    let has_enough = usable.clone().filter(is_precise).count() >= ENOUGH_STARS;
    let offsets = usable
        .filter(|row| !has_enough || is_precise(row))
        .map(|row| row.reference.0 - row.magnitude(seconds));
    match Estimate::of(offsets) {
        Some(estimate) if estimate.count >= FEWEST_STARS => Ok(estimate),
        _ => refuse!("fewer than {FEWEST_STARS} unflagged sources have a reference magnitude"),
    }
}

impl Row<'_> {
    /// For a zero point of 0.
    pub fn magnitude(&self, seconds: f64) -> f32 {
        if self.flux > 0.0 { -MAGNITUDES_PER_LOG * (self.flux / seconds as f32).ln() } else { f32::NAN }
    }

    pub fn magnitude_error(&self) -> f32 {
        if self.flux > 0.0 { MAGNITUDES_PER_LOG * self.flux_error / self.flux } else { f32::NAN }
    }
}
