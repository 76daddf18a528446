//! Generated lines in memory, and the reference data.

use std::io::Write;
use std::path::PathBuf;

use oarsman_hydro::generate::{self, Plan, Sonar};
use oarsman_hydro::{
    Cast, Corrections, LineReport, Result, Sounding, Tide, TideOptions, Vessel, Zone, process_line,
};

pub const SONARS: [Sonar; 6] =
    [Sonar::R2Sonic, Sonar::Reson, Sonar::Qps, Sonar::Xyza, Sonar::All, Sonar::Kmall];

/// None, with a message past the harness's capture, if there is no reference data.
pub fn reference_folder() -> Option<PathBuf> {
    let folder = std::env::var_os("OARSMAN_REFERENCE_DATA").map(|data| PathBuf::from(data).join("hydro"));
    if folder.is_none() {
        std::io::stderr().write_all(b"skipped: OARSMAN_REFERENCE_DATA is not set\n").unwrap();
    }
    folder
}

pub fn small_plan(sonar: Sonar) -> Plan {
    Plan { sonar, lines: 1, pings: 40, beams: 32, noise: 0.0, seed: 1 }
}

pub fn line_of(plan: &Plan) -> Vec<u8> {
    let mut bytes = Vec::new();
    plan.line(0, &mut bytes).unwrap();
    bytes
}

pub fn corrections_of(plan: &Plan) -> Corrections {
    let [cast, tide, vessel, _] = plan.companions().map(|(_, text)| text);
    Corrections {
        casts: Cast::parse_all(&cast).unwrap(),
        tide: Some(Tide::parse(&tide, TideOptions::default()).unwrap()),
        vessel: Vessel::parse(&vessel).unwrap(),
        ..Corrections::default()
    }
}

pub struct Processed {
    pub report: LineReport,
    /// With the index and time of their pings.
    pub soundings: Vec<(usize, f64, Sounding)>,
}

pub fn process_in(zone: Zone, line: &[u8], corrections: &Corrections) -> Result<Processed> {
    let mut soundings = Vec::new();
    let report = process_line(line, zone, corrections, |swath| {
        soundings.extend(swath.soundings.iter().map(|&sounding| (swath.ping, swath.time, sounding)));
        Ok(())
    })?;
    Ok(Processed { report, soundings })
}

pub fn process(line: &[u8], corrections: &Corrections) -> Processed {
    process_in(generate::zone(), line, corrections).unwrap()
}

impl Processed {
    /// How far the worst sounding is from the generated seabed.
    pub fn worst_miss(&self) -> f64 {
        largest(self.soundings.iter().map(|(.., it)| it.depth - generate::seabed(it.easting, it.northing)))
    }
}

/// The offsets of an XTF line's packets of one type.
pub fn xtf_packets(line: &[u8], kind: u8) -> Vec<usize> {
    let next = |&at: &usize| Some(at + u32::from_le_bytes(*line.get(at + 10..)?.first_chunk()?) as usize);
    std::iter::successors(Some(1024), next).filter(|&at| line.get(at + 2) == Some(&kind)).collect()
}

pub fn largest(errors: impl IntoIterator<Item = f64>) -> f64 {
    errors.into_iter().map(f64::abs).max_by(f64::total_cmp).unwrap()
}

pub fn mean_and_deviation(values: &[f64]) -> (f64, f64) {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    (mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64).sqrt())
}

pub fn rms(errors: impl IntoIterator<Item = f64>) -> f64 {
    let (mean, deviation) = mean_and_deviation(&errors.into_iter().collect::<Vec<_>>());
    mean.hypot(deviation)
}

pub fn normal(random: &mut fastrand::Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}
