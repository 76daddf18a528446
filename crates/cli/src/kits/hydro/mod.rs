//! `oarsman hydro`: from raw sonar lines to a depth grid.

mod account;
mod estimate;
mod generate;
pub mod http;
mod options;
mod process;

use std::process::ExitCode;

use clap::Subcommand;
use oarsman::{Directory, Program, Result};

#[derive(Subcommand)]
pub enum Hydro {
    /// Tell how many pings each sonar file holds, from a small sample of it
    Estimate(estimate::Estimate),
    /// Turn XTF, .all and .kmall lines into a depth grid
    Process(Box<process::Process>),
    /// Make up a survey of a known seabed
    Generate(generate::Generate),
}

impl Hydro {
    pub fn perform(self, directory: &Directory, program: Program) -> Result<ExitCode> {
        match self {
            Self::Estimate(estimate) => estimate.perform(directory, program),
            Self::Process(process) => process.perform(directory, program),
            Self::Generate(generate) => generate.perform(directory, program),
        }
    }
}

fn number_in(least: f64, most: f64) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let number = text.parse().ok().filter(|number| (least..=most).contains(number));
        number.ok_or_else(|| format!("write a number from {least} to {most}"))
    }
}
