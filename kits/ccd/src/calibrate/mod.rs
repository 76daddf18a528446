//! Turns a detector's raw pixels into calibrated ones, a row at a time, while the row is in the nearest cache.

mod masters;
mod provenance;
mod readout;

use std::path::PathBuf;

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

pub(crate) use masters::{Masters, Recipe};
pub(crate) use readout::{Levels, Readout};

use crate::Result;
use crate::fits::{BigFloat, Plane};
use crate::geometry::{Camera, Detector};

/// A pixel whose flat is lower is dead.
const LEAST_RESPONSE: f32 = 0.1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Overscan {
    /// One number for each amplifier.
    #[default]
    Median,
    /// A median for each row.
    Rows,
    /// It is only cut off.
    None,
}

/// What is done to raw pixels.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Calibration {
    pub camera: Camera,
    pub overscan: Overscan,
    /// Multiplies by each amplifier's gain.
    pub gain: bool,
    /// In raw units, in place of what the header or the instrument says.
    pub saturation: Option<f32>,
    pub mask_saturated: bool,
    pub bias: Option<PathBuf>,
    pub dark: Option<PathBuf>,
    pub flat: Option<PathBuf>,
    /// An image that is not zero at bad pixels.
    pub mask: Option<PathBuf>,
    pub fringe: Option<PathBuf>,
}

impl Calibration {
    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.bias, &self.dark, &self.flat, &self.mask, &self.fringe].into_iter().flatten()
    }
}

/// One master's image for a detector, times a factor.
pub(crate) struct Term {
    plane: Option<Plane>,
    pub factor: f32,
    /// A converted row, or without a plane one that changes nothing.
    spare: Vec<f32>,
}

impl Term {
    fn new(master: Option<(Plane, f32)>, neutral: f32, width: usize) -> Self {
        let (plane, factor) = master.unzip();
        Self {
            plane,
            factor: factor.unwrap_or(1.0),
            spare: vec![f32::from_ne_bytes(neutral.to_be_bytes()); width],
        }
    }

    pub fn row(&mut self, y: usize) -> (&[BigFloat], f32) {
        let row = match &self.plane {
            Some(plane) => plane.big_floats(y, &mut self.spare),
            None => bytemuck::cast_slice(&self.spare),
        };
        (row, self.factor)
    }
}

pub(crate) struct Calibrator<'a> {
    pub readout: Readout<'a>,
    detector: &'a Detector,
    bias: Term,
    dark: Term,
    flat: Term,
    mask: Term,
    /// Does nothing until its factor is set.
    pub fringe: Term,
    gains: bool,
    mask_saturated: bool,
}

impl<'a> Calibrator<'a> {
    /// Measures the overscan, unless its `levels` are known.
    pub fn new(
        detector: &'a Detector,
        recipe: &Recipe,
        masters: &mut Masters,
        levels: Option<Levels>,
    ) -> Result<Self> {
        let mut term = |part: &Option<_>, neutral| {
            Ok::<_, crate::Error>(Term::new(
                part.as_ref().map(|it| masters.plane(it)).transpose()?,
                neutral,
                detector.size[0],
            ))
        };
        Ok(Self {
            bias: term(&recipe.bias, 0.0)?,
            dark: term(&recipe.dark, 0.0)?,
            flat: term(&recipe.flat, 1.0)?,
            mask: term(&recipe.mask, 0.0)?,
            fringe: Term { factor: 0.0, ..term(&recipe.fringe, 0.0)? },
            readout: Readout::open(detector, &masters.calibration, levels)?,
            gains: masters.calibration.gain,
            mask_saturated: masters.calibration.mask_saturated,
            detector,
        })
    }

    /// Fills whole rows from row `first` on. Bad pixels and gaps are NaN.
    pub fn rows(&mut self, first: usize, out: &mut [f32]) {
        let width = self.detector.size[0];
        for (y, row) in (first..).zip(out.chunks_exact_mut(width)) {
            let saturated = self.readout.saturated.len();
            self.readout.row(y, row);
            if [&self.bias, &self.dark, &self.flat].iter().any(|term| term.plane.is_some()) {
                apply_masters(row, self.bias.row(y), self.dark.row(y), self.flat.row(y));
            }
            let amplifiers = self.detector.amplifiers.iter();
            for amplifier in amplifiers.filter(|it| self.gains && it.place.range(1).contains(&y)) {
                let gain = amplifier.gain.unwrap_or(1.0);
                row[amplifier.place.range(0)].iter_mut().for_each(|pixel| *pixel *= gain);
            }
            if self.fringe.factor != 0.0 {
                subtract_fringe(row, self.fringe.row(y));
            }
            if self.mask.plane.is_some() {
                apply_mask(row, self.mask.row(y).0);
            }
            for bad in self.detector.bad.iter().filter(|bad| bad.range(1).contains(&y)) {
                row[bad.range(0)].fill(f32::NAN);
            }
            if self.mask_saturated {
                self.readout.saturated[saturated..]
                    .iter()
                    .for_each(|&at| row[at as usize % width] = f32::NAN);
            }
        }
    }
}

type Scaled<'a> = (&'a [BigFloat], f32);

/// One loop reads all three, which keeps more loads from memory in flight than a loop for each.
#[multiversion(targets("x86_64+avx2"))]
fn apply_masters(row: &mut [f32], bias: Scaled<'_>, dark: Scaled<'_>, flat: Scaled<'_>) {
    let value = |stored: &BigFloat, factor: f32| f32::from_be_bytes(*stored) * factor;
    for (((pixel, offset), current), response) in row.iter_mut().zip(bias.0).zip(dark.0).zip(flat.0) {
        let response = value(response, flat.1);
        let corrected = (*pixel - value(offset, bias.1) - value(current, dark.1)) / response;
        *pixel = if response >= LEAST_RESPONSE { corrected } else { f32::NAN };
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn subtract_fringe(row: &mut [f32], fringe: Scaled<'_>) {
    for (pixel, stored) in row.iter_mut().zip(fringe.0) {
        let amount = f32::from_be_bytes(*stored) * fringe.1;
        *pixel -= if amount.is_finite() { amount } else { 0.0 };
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn apply_mask(row: &mut [f32], mask: &[BigFloat]) {
    for (pixel, stored) in row.iter_mut().zip(mask) {
        *pixel = if f32::from_be_bytes(*stored) == 0.0 { *pixel } else { f32::NAN };
    }
}
