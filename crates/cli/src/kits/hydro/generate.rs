//! `oarsman hydro generate`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, ValueEnum, value_parser};
use oarsman::{Directory, Error, Program, Result};
use oarsman_hydro::generate::{CAST, Plan, Sonar, TIDE, TRUTH, VESSEL};

use crate::kits::placement::Placement;
use crate::text::{self, say};

#[derive(Args)]
pub struct Generate {
    /// A folder for the lines, and for their profile, tide, vessel file and true seabed
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// They lie 40 m apart
    #[arg(long, value_name = "N", default_value_t = Plan::default().lines, value_parser = value_parser!(u32).range(1..=9999))]
    lines: u32,
    /// In each line, four to a metre
    #[arg(long, value_name = "N", default_value_t = Plan::default().pings, value_parser = value_parser!(u32).range(1..=500_000))]
    pings: u32,
    /// In each ping
    #[arg(long, value_name = "N", default_value_t = Plan::default().beams, value_parser = value_parser!(u16).range(8..=1024))]
    beams: u16,
    /// The format: one of four payloads in XTF, or Kongsberg's two
    #[arg(long, value_enum, default_value_t = Payload::R2sonic)]
    format: Payload,
    /// The deviation of ranges. Unless it is 0, one echo in 500 also comes from a fish
    #[arg(long, value_name = "METRES", default_value_t = Plan::default().noise, value_parser = super::number_in(0.0, 1.0))]
    noise: f64,
    /// Chooses the noise
    #[arg(long, value_name = "N", default_value_t = Plan::default().seed)]
    seed: u64,
    #[command(flatten)]
    placement: Placement,
}

#[derive(Clone, Copy, ValueEnum)]
enum Payload {
    R2sonic,
    Reson,
    Qps,
    Xyza,
    All,
    Kmall,
}

impl Generate {
    pub fn perform(self, directory: &Directory, program: Program) -> Result<ExitCode> {
        let Self { folder, lines, pings, beams, noise, seed, .. } = self;
        let sonar = match self.format {
            Payload::R2sonic => Sonar::R2Sonic,
            Payload::Reson => Sonar::Reson,
            Payload::Qps => Sonar::Qps,
            Payload::Xyza => Sonar::Xyza,
            Payload::All => Sonar::All,
            Payload::Kmall => Sonar::Kmall,
        };
        let plan = Plan { sonar, lines, pings, beams, noise, seed };
        let companions = [CAST, TIDE, VESSEL, TRUTH].map(|name| folder.join(name));
        if let Some(path) =
            (0..lines).map(|line| plan.line_path(&folder, line)).chain(companions).find(|it| it.exists())
        {
            return Err(
                Error::invalid(format!("{} exists already", path.display())).with_help("name a new folder")
            );
        }
        std::fs::create_dir_all(&folder).map_err(|error| Error::invalid(error).about(folder.display()))?;
        plan.write_companions(&folder)?;
        let (pool, place) = (self.placement.pool(directory, program)?, folder.clone().into_os_string());
        for written in pool.map::<Plan>(&plan, (0..lines).map(move |line| (place.clone(), line)))? {
            written??;
        }
        let lines = text::count(lines, "line");
        say!("wrote {lines} with {CAST}, {TIDE}, {VESSEL} and {TRUTH} to {}", folder.display());
        Ok(ExitCode::SUCCESS)
    }
}
