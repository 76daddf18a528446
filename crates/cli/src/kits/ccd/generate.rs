//! `oarsman ccd generate`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use oarsman::{Directory, Error, Program, Result};
use oarsman_ccd::generate::{Night, Settings, ZERO_POINT};
use oarsman_ccd::jobs::Job;

use super::{count_within, remove_on_interruption};
use crate::kits::placement::Placement;
use crate::text::{self, count, printable, say};

/// As dense as 5,000 stars on a detector of 4096 pixels a side, but never so few that a small one cannot be solved.
const PIXELS_FOR_A_STAR: usize = 3355;
const FEWEST_STARS: usize = 40;

#[derive(Args)]
pub struct Generate {
    /// A new folder for the frames, their catalogue and the instrument file
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Detectors in the mosaic
    #[arg(long, value_name = "N", default_value = "4", value_parser = count_within(1, 256))]
    detectors: usize,
    /// A detector's side, in pixels [default: 1024, or 4096 with --odi]
    #[arg(long, value_name = "N", value_parser = count_within(128, 16384))]
    size: Option<usize>,
    /// Stars on each detector [default: 5000 for each 4096 x 4096 pixels]
    #[arg(long, value_name = "N", value_parser = count_within(0, 1_000_000))]
    stars: Option<usize>,
    /// Dithered frames of the sky
    #[arg(long, value_name = "N", default_value = "2", value_parser = count_within(0, 10_000))]
    frames: usize,
    /// Raw frames each of bias, dark and flat
    #[arg(long, value_name = "N", default_value = "5", value_parser = count_within(0, 10_000))]
    calibrations: usize,
    /// Also write the true masters, free of noise
    #[arg(long)]
    masters: bool,
    /// Put fringes in the sky
    #[arg(long)]
    fringes: bool,
    /// Write ODI's layout: a file for each detector, with 64 cells
    #[arg(long)]
    odi: bool,
    /// The same seed gives the same files
    #[arg(long, value_name = "N", default_value = "1")]
    seed: u64,
    /// Print the files and the true zero point as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    placement: Placement,
}

impl Generate {
    pub fn perform(self, directory: &Directory, program: Program) -> Result<ExitCode> {
        let Self { detectors, frames, calibrations, masters, fringes, odi, seed, .. } = self;
        let size = self.size.unwrap_or(if odi { 4096 } else { 1024 });
        if !size.is_multiple_of(2) {
            return Err(Error::invalid("--size must be even, since a detector has two amplifiers"));
        }
        let stars = self.stars.unwrap_or((size * size / PIXELS_FOR_A_STAR).max(FEWEST_STARS));
        let settings = Settings { detectors, size, stars, frames, calibrations, masters, fringes, odi, seed };
        let night = Night::new(&self.out, &settings)?;
        remove_on_interruption(night.scratch.path())?;
        let files = night.run(&mut Job::start(&self.placement.pool(directory, program)?, &settings)?)?;
        if self.json {
            let mut out = text::stdout();
            text::write_json(&mut out, &serde_json::json!({ "files": files, "zero_point": ZERO_POINT }))?;
            out.flush()?;
        } else {
            let (name, files) = (printable(&self.out.to_string_lossy()), count(files.len() as u64, "file"));
            say!("{name}: {files}; the true zero point is {ZERO_POINT}");
        }
        Ok(ExitCode::SUCCESS)
    }
}
