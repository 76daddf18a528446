//! `oarsman hydro estimate`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use oarsman::{Directory, Program, Result};
use oarsman_hydro::Method;
use oarsman_hydro::jobs::Estimating;
use serde::Serialize;

use crate::kits::placement::Placement;
use crate::text::{self, Listing, printable, say};
use crate::values;

#[derive(Args)]
pub struct Estimate {
    /// XTF, Kongsberg .all or .kmall files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Read each file to its end, and count
    #[arg(long, conflicts_with_all = ["method", "gaps", "seed"])]
    exact: bool,
    /// How to sample
    #[arg(long, value_enum, default_value_t = Sampling::Adaptive)]
    method: Sampling,
    /// For --method first: the mean of so many gaps between pings
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = values::positive_count)]
    gaps: u32,
    /// Chooses the random places
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Print a JSON object for each file
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    placement: Placement,
}

#[derive(Clone, Copy, ValueEnum)]
enum Sampling {
    /// Until the stated error is small, or about 1% of the file has been read
    Adaptive,
    /// The first pings
    First,
    /// At the start, and after one and two thirds
    Fixed,
    /// At three random places
    Random,
}

#[derive(Serialize)]
struct Row {
    file: String,
    #[serde(flatten)]
    estimate: oarsman_hydro::Estimate,
}

impl Estimate {
    pub fn perform(self, directory: &Directory, program: Program) -> Result<ExitCode> {
        let method = match self.method {
            _ if self.exact => Method::Exact,
            Sampling::Adaptive => Method::Adaptive,
            Sampling::First => Method::FirstPings(self.gaps),
            Sampling::Fixed => Method::FixedPlaces,
            Sampling::Random => Method::RandomPlaces,
        };
        let pool = self.placement.pool(directory, program)?;
        let paths = self.files.clone().into_iter().map(PathBuf::into_os_string);
        let mut listing = Listing::new(self.json, "FILE\tFORMAT\tPINGS\t±95%\tSIZE\tREAD")?;
        let mut failures = 0;
        for (path, result) in self.files.iter().zip(pool.map::<Estimating>(&(method, self.seed), paths)?) {
            let file = path.display().to_string();
            match result? {
                Ok(estimate) => {
                    let none = (estimate.packets == 0).then(|| "no bathymetry was found in it".into());
                    for warning in none.into_iter().chain(estimate.loss.described()) {
                        say!("warning: {}: {warning}", printable(&file));
                    }
                    listing.push(&Row { file, estimate }, Row::cells)?;
                }
                Err(error) => {
                    say!("error: {}: {error}", printable(&file));
                    error.help.inspect(|help| say!("  help: {help}"));
                    failures += 1;
                }
            }
        }
        if failures == self.files.len() {
            return Ok(ExitCode::from(2));
        }
        listing.finish()?;
        Ok(ExitCode::from(u8::from(failures > 0)))
    }
}

impl Row {
    fn cells(&self) -> Vec<String> {
        let oarsman_hydro::Estimate { format, packets, margin, bytes, bytes_read, .. } = &self.estimate;
        let read = format!("{:.2}%", 100.0 * *bytes_read as f64 / *bytes as f64);
        vec![
            self.file.clone(),
            format.clone(),
            packets.to_string(),
            text::or_dash(*margin),
            text::bytes(*bytes),
            read,
        ]
    }
}
