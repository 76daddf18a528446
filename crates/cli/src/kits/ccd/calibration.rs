//! The options that `combine` and `reduce` share.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use oarsman::Result;
use oarsman_ccd::geometry::{Camera, Instrument};
use oarsman_ccd::{Calibration, Overscan};

use super::number_within;

#[derive(Args)]
#[command(next_help_heading = "Calibration")]
pub struct CalibrationOptions {
    /// Subtract this master bias
    #[arg(long, value_name = "FILE")]
    bias: Option<PathBuf>,
    /// Subtract this master dark, scaled to each exposure
    #[arg(long, value_name = "FILE")]
    dark: Option<PathBuf>,
    /// Divide by this master flat
    #[arg(long, value_name = "FILE")]
    flat: Option<PathBuf>,
    /// Blank the pixels at which this image is not zero
    #[arg(long, value_name = "FILE")]
    mask: Option<PathBuf>,
    /// The camera's geometry: a TOML file, nickel, odi or headers [default: as the headers show]
    #[arg(long, value_name = "FILE|NAME")]
    pub instrument: Option<PathBuf>,
    /// Take files that agree in this keyword as the detectors of one frame
    #[arg(long, value_name = "KEYWORD")]
    group_by: Option<String>,
    /// How to measure each amplifier's level
    #[arg(long, value_name = "HOW", default_value = "median")]
    overscan: OverscanMethod,
    /// Multiply by each amplifier's gain, to give electrons
    #[arg(long)]
    gain: bool,
    /// The raw value at which pixels saturate [default: SATURATE, or else full scale]
    #[arg(long, value_name = "ADU", value_parser = number_within(1.0, 1e12))]
    saturation: Option<f32>,
    /// Blank saturated pixels
    #[arg(long)]
    mask_saturated: bool,
}

#[derive(Clone, ValueEnum)]
enum OverscanMethod {
    /// The median of the whole overscan
    Median,
    /// A median for each row
    Rows,
    /// Only cut the overscan off
    None,
}

impl CalibrationOptions {
    pub fn resolve(&self) -> Result<Calibration> {
        let instrument = self.instrument.as_deref().map(Instrument::load).transpose()?;
        Ok(Calibration {
            camera: Camera { instrument, group_by: self.group_by.as_deref().map(str::to_uppercase) },
            overscan: match self.overscan {
                OverscanMethod::Median => Overscan::Median,
                OverscanMethod::Rows => Overscan::Rows,
                OverscanMethod::None => Overscan::None,
            },
            gain: self.gain,
            saturation: self.saturation,
            mask_saturated: self.mask_saturated,
            bias: self.bias.clone(),
            dark: self.dark.clone(),
            flat: self.flat.clone(),
            mask: self.mask.clone(),
            fringe: None,
        })
    }
}
