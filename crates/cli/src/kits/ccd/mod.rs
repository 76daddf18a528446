//! `oarsman ccd`: masters, reduction, and made-up frames to try them on.

mod calibration;
mod combine;
mod generate;
pub mod http;
mod reduce;

use std::path::Path;
use std::process::ExitCode;

use clap::Subcommand;
use oarsman::{Directory, Program, Result};
use oarsman_exec::linux::is_ignored;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::text::{printable, say};

#[derive(Subcommand)]
pub enum Ccd {
    /// Make a master bias, dark or flat, or a fringe template
    Combine(Box<combine::Combine>),
    /// Calibrate frames, find their sources, and fit their astrometry and zero point
    Reduce(Box<reduce::Reduce>),
    /// Make raw frames of a mosaic camera, with known stars and defects
    Generate(generate::Generate),
}

impl Ccd {
    pub fn perform(self, directory: &Directory, program: Program) -> Result<ExitCode> {
        match self {
            Self::Combine(combine) => combine.perform(directory, program),
            Self::Reduce(reduce) => reduce.perform(directory, program),
            Self::Generate(generate) => generate.perform(directory, program),
        }
    }
}

/// Tells of a frame that failed, while the others go on.
fn complain(error: &oarsman_ccd::Error) {
    say!("error: {}", printable(&error.message));
    error.help.as_ref().inspect(|help| say!("  help: {}", printable(help)));
}

/// Unfinished outputs are as large as finished ones, so an interruption must not leave them behind.
fn remove_on_interruption(scratch: &Path) -> Result<()> {
    let heeded =
        [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| signal == SIGINT || !is_ignored(signal));
    let (mut signals, scratch) = (signal_hook::iterator::Signals::new(heeded)?, scratch.to_owned());
    std::thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            // A step may add a file while the folder is emptied.
            _ = (0..3).any(|_| std::fs::remove_dir_all(&scratch).is_ok());
            std::process::exit(128 + signal);
        }
    });
    Ok(())
}

fn number_within(least: f32, most: f32) -> impl Fn(&str) -> Result<f32, String> + Clone {
    move |text| {
        let number = text.parse().ok().filter(|number| (least..=most).contains(number));
        number.ok_or_else(|| format!("give a number from {least} to {most}"))
    }
}

fn count_within(least: u64, most: u64) -> clap::builder::RangedU64ValueParser<usize> {
    clap::builder::RangedU64ValueParser::new().range(least..=most)
}
