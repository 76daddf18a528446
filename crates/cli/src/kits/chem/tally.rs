//! Counts cells as their answers pass, shows progress, and names those that failed.

use std::io::{IsTerminal, stderr};
use std::process::ExitCode;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use oarsman_chem::field::{Field, Solved};
use oarsman_chem::{Error, ErrorKind};
use serde::Serialize;

use crate::text::say;

/// So many failures are in the JSON, and on a terminal.
const LISTED: usize = 20;

#[derive(Serialize)]
pub struct Tally {
    pub cells: u64,
    pub failed: u64,
    failures: Vec<Failure>,
    #[serde(skip)]
    bar: ProgressBar,
}

#[derive(Serialize)]
struct Failure {
    /// From 1.
    row: u64,
    kind: ErrorKind,
    message: String,
}

impl Tally {
    pub fn new(has_progress: bool) -> Self {
        let bar = if has_progress { ProgressBar::new_spinner() } else { ProgressBar::hidden() };
        let style =
            ProgressStyle::with_template("{human_pos} cells in {elapsed}").expect("the template is sound");
        Self {
            cells: 0,
            failed: 0,
            failures: Vec::new(),
            bar: bar.with_style(style).with_finish(ProgressFinish::AndClear),
        }
    }

    /// `name` words a cell by its number from 1.
    pub fn add(&mut self, field: &Field, solved: &Solved, name: impl Fn(u64) -> String) {
        for (place, Error { kind, message, help }) in &solved.failures {
            let (row, is_listed) = (self.cells + *place as u64 + 1, self.failures.len() < LISTED);
            if is_listed || !stderr().is_terminal() {
                let help = help.as_ref().map(|help| format!(" ({help})")).unwrap_or_default();
                self.bar.suspend(|| say!("{}: {message}{help}", name(row)));
            }
            if is_listed {
                self.failures.push(Failure { row, kind: *kind, message: message.clone() });
            }
        }
        self.failed += solved.failures.len() as u64;
        self.cells += (solved.answers.len() / field.answer_width()) as u64;
        self.bar.set_position(self.cells);
    }

    /// Clears the progress, and gives the time since the start.
    pub fn finish(&self) -> Duration {
        self.bar.finish_and_clear();
        if self.failed > LISTED as u64 && stderr().is_terminal() {
            say!("{} more failed; send stderr to a file to see all", self.failed - LISTED as u64);
        }
        self.bar.elapsed()
    }

    pub fn status(&self) -> ExitCode {
        ExitCode::from(u8::from(self.failed > 0))
    }
}
