//! `oarsman ccd combine`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use oarsman::{Directory, Program, Result};
use oarsman_ccd::combine::{Combination, Kind, Method, Settings};
use oarsman_ccd::jobs::Job;

use super::calibration::CalibrationOptions;
use super::{complain, remove_on_interruption};
use crate::kits::placement::Placement;
use crate::text::{self, count, printable, say};

#[derive(Args)]
pub struct Combine {
    /// Raw FITS frames, plain or packed
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What the frames are; a fringe template is made from dithered frames of the night sky
    #[arg(long, value_parser = one_of([Kind::Bias, Kind::Dark, Kind::Flat, Kind::Fringe], Kind::name))]
    kind: Kind,
    /// The master to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Each pixel's median, or its mean after clipping at 3 sigma
    #[arg(long, default_value = "median", value_parser = one_of([Method::Median, Method::Clipped], Method::name))]
    method: Method,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    calibration: CalibrationOptions,
    #[command(flatten)]
    placement: Placement,
}

fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    all: [T; N],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.map(name))
        .try_map(move |word| all.into_iter().find(|&it| name(it) == word).ok_or(word))
}

impl Combine {
    pub fn perform(self, directory: &Directory, program: Program) -> Result<ExitCode> {
        let settings =
            Settings { kind: self.kind, method: self.method, calibration: self.calibration.resolve()? };
        let combination =
            Combination::new(&self.files, self.calibration.instrument.as_slice(), &self.out, &settings)?;
        remove_on_interruption(combination.scratch.path())?;
        let pool = self.placement.pool(directory, program)?;
        let summary = combination.run(&mut Job::start(&pool, &settings)?, |error| complain(&error))?;
        if self.json {
            let mut out = text::stdout();
            text::write_json(&mut out, &summary)?;
            out.flush()?;
        } else {
            let (name, frames) =
                (printable(&self.out.to_string_lossy()), count(summary.frames as u64, "frame"));
            let left_out =
                if summary.left_out > 0 { format!("; {} left out", summary.left_out) } else { String::new() };
            say!("{name}: a master {} from {frames}{left_out}", summary.kind);
        }
        Ok(ExitCode::from(u8::from(summary.left_out > 0)))
    }
}
