//! `oarsman optimize`: the best tour or schedule, with a proof.

mod answer;
mod exploring;
pub mod http;
mod picture;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{Args, Subcommand};
use oarsman::{Directory, Error, Program, Result};
use oarsman_optimize::flowshop::Shop;
use oarsman_optimize::tsp::Instance;
use oarsman_optimize::{Cost, InputError, Limits, read_text};

use super::placement::Placement;
use crate::values;
use answer::{Subject, Unit};
use exploring::OnPlacement;

#[derive(Subcommand)]
pub enum Optimize {
    /// Find the cheapest round trip through all cities
    Tsp {
        /// A TSPLIB file, or a square matrix of costs with a row for each origin
        file: PathBuf,
        /// Round a matrix's costs to so many decimals [default: keep all]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=9))]
        decimals: Option<u32>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Find the order of jobs that passes all machines soonest
    Flowshop {
        /// In Taillard's format
        file: PathBuf,
        /// Which of the file's instances, from 1
        #[arg(long, value_name = "N")]
        instance: Option<usize>,
        #[command(flatten)]
        settings: Settings,
    },
}

#[derive(Args)]
pub struct Settings {
    /// Stop after so long with the best so far; the same command then goes on from there
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    time_limit: Option<Duration>,
    /// Look only for solutions that cost at most this
    #[arg(long, value_name = "COST", value_parser = cost, allow_negative_numbers = true)]
    upper_bound: Option<f64>,
    /// Discard what an earlier search of this instance has left
    #[arg(long)]
    fresh: bool,
    /// Write the solution: a tour in TSPLIB's format, or a schedule as CSV
    #[arg(short, long, visible_alias = "solution", value_name = "FILE")]
    out: Option<PathBuf>,
    /// Draw the solution
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Print the answer as a JSON object
    #[arg(long)]
    json: bool,
    /// No progress and no notes
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    placement: Placement,
}

fn cost(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|cost: &f64| cost.is_finite()).ok_or("write a number")
}

impl Optimize {
    pub fn perform(self, directory: &Directory, program: Program) -> Result<ExitCode> {
        let started = Instant::now();
        let (Self::Tsp { file, settings, .. } | Self::Flowshop { file, settings, .. }) = &self;
        answer::check_outputs(file, settings)?;
        let subject = self.read(file).map_err(|error| {
            Error { help: error.help.clone(), ..Error::invalid(error) }.about(file.display())
        })?;
        let unit = Unit(if let Subject::Tour(instance) = &subject { instance.decimals } else { 0 });
        let limits = Limits {
            upper_bound: settings.upper_bound.map(|cost| unit.count(cost)),
            deadline: settings.time_limit.map(|limit| started + limit),
        };
        let name = job_name(file, &subject, limits.upper_bound);
        let explorer = OnPlacement { directory, program, settings, limits, unit, started, name };
        let explored = match &subject {
            Subject::Tour(instance) => instance.costs.solve(&limits, explorer),
            Subject::Schedule(shop) => shop.solve(&limits, explorer),
        }?;
        answer::give(&subject, &explored, settings, unit, started.elapsed())?;
        explored.conclude(directory, settings)
    }

    fn read(&self, file: &Path) -> Result<Subject, InputError> {
        let text = read_text(if file == "-" { "/dev/stdin".as_ref() } else { file })?;
        match *self {
            Self::Tsp { decimals, .. } => Instance::parse(&text, decimals).map(Subject::Tour),
            Self::Flowshop { instance, .. } => Shop::parse(&text, instance).map(Subject::Schedule),
        }
    }
}

/// The same question gets the same name, which is how a second call finds the first one's work.
fn job_name(file: &Path, subject: &Subject, upper_bound: Option<Cost>) -> String {
    let mut hasher = DefaultHasher::new();
    (env!("CARGO_PKG_VERSION"), upper_bound).hash(&mut hasher);
    match subject {
        Subject::Tour(instance) => instance.costs.hash(&mut hasher),
        Subject::Schedule(shop) => shop.hash(&mut hasher),
    }
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let stem: String = stem.chars().filter(char::is_ascii_alphanumeric).take(20).collect();
    format!("{stem}-{:016x}", hasher.finish())
}
