//! The kits' commands, and all that the binary registers for them. Each kit is a cargo feature.

#[cfg(feature = "ccd")]
mod ccd;
#[cfg(feature = "chem")]
mod chem;
#[cfg(feature = "hydro")]
mod hydro;
#[cfg(feature = "optimize")]
mod optimize;
#[allow(dead_code, reason = "an engine-only build has no kit")]
mod placement;

use std::process::ExitCode;

use clap::Subcommand;
use oarsman::{Directory, Estimator, Program, Result, Tasks};

#[derive(Subcommand)]
pub enum Kit {
    /// Reduce astronomical CCD frames and mosaics
    #[cfg(feature = "ccd")]
    #[command(subcommand)]
    Ccd(ccd::Ccd),
    /// Chemical equilibrium, for one mixture or millions of cells
    #[cfg(feature = "chem")]
    #[command(subcommand)]
    Chem(chem::Chem),
    /// Multibeam sonar: from raw lines to a depth grid
    #[cfg(feature = "hydro")]
    #[command(subcommand)]
    Hydro(hydro::Hydro),
    /// Prove the best tour or schedule by branch and bound
    #[cfg(feature = "optimize")]
    #[command(subcommand)]
    Optimize(optimize::Optimize),
}

impl Kit {
    pub fn perform(self, _directory: &Directory, _program: Program) -> Result<ExitCode> {
        match self {
            #[cfg(feature = "ccd")]
            Self::Ccd(ccd) => ccd.perform(_directory, _program),
            #[cfg(feature = "chem")]
            Self::Chem(chem) => chem.perform(_directory, _program),
            #[cfg(feature = "hydro")]
            Self::Hydro(hydro) => hydro.perform(_directory, _program),
            #[cfg(feature = "optimize")]
            Self::Optimize(optimize) => optimize.perform(_directory, _program),
        }
    }
}

pub fn tasks() -> Tasks {
    let tasks = Tasks::in_every_worker();
    #[cfg(feature = "ccd")]
    let tasks = oarsman_ccd::jobs::register(tasks);
    #[cfg(feature = "chem")]
    let tasks = oarsman_chem::jobs::register(tasks);
    #[cfg(feature = "hydro")]
    let tasks = oarsman_hydro::jobs::register(tasks);
    #[cfg(feature = "optimize")]
    let tasks = oarsman_optimize::jobs::register(tasks);
    tasks
}

pub const ESTIMATORS: &[Estimator] = &[
    Estimator::SIZE,
    Estimator::LINES,
    #[cfg(feature = "hydro")]
    oarsman_hydro::jobs::PINGS,
];

pub fn routes() -> oarsman_web::Routes {
    let routes = oarsman_web::Routes::default();
    #[cfg(feature = "chem")]
    let routes = routes.and(chem::http::routes());
    #[cfg(feature = "hydro")]
    let routes = routes.and(hydro::http::routes());
    #[cfg(feature = "ccd")]
    let routes = routes.and(ccd::http::routes());
    #[cfg(feature = "optimize")]
    let routes = routes.and(optimize::http::routes());
    routes
}

/// Refuses a kit's command line that came over HTTP, before it becomes a job.
#[allow(dead_code, reason = "an engine-only build has no kit")]
fn vet(arguments: &[String]) -> Result<()> {
    let parser = Kit::augment_subcommands(clap::Command::new("kit")).no_binary_name(true);
    parser.try_get_matches_from(arguments).map(drop).map_err(|error| {
        let text = error.to_string();
        let cause =
            text.lines().take_while(|line| !line.is_empty()).map(str::trim).collect::<Vec<_>>().join(" ");
        oarsman::Error::invalid(cause.trim_start_matches("error: ").replace("'--", "'"))
    })
}
