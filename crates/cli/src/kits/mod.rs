//! The kits' commands, and all that the binary registers for them. Each kit is a cargo feature.

#[allow(dead_code, reason = "an engine-only build has no kit")]
mod placement;

use std::process::ExitCode;

use clap::Subcommand;
use oarsman::{Directory, Estimator, Program, Result, Tasks};

#[derive(Subcommand)]
pub enum Kit {}

impl Kit {
    pub fn perform(self, _directory: &Directory, _program: Program) -> Result<ExitCode> {
        match self {}
    }
}

pub fn tasks() -> Tasks {
    Tasks::in_every_worker()
}

pub const ESTIMATORS: &[Estimator] = &[Estimator::SIZE, Estimator::LINES];
