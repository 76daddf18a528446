//! `oarsman hydro process`, once or as lines arrive.

use std::collections::HashSet;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use oarsman::{Directory, Error, Pool, Program, Result};
use oarsman_hydro::{Summary, Survey, Watcher, jobs, stamp_of};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::account;
use super::options::SurveyOptions;
use crate::kits::placement::Placement;
use crate::text::{self, say};
use crate::values;

const POLLS_PER_SETTLING: u32 = 10;

#[derive(Args)]
pub struct Process {
    /// XTF, Kongsberg .all or .kmall files
    #[arg(required_unless_present = "watch", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The folder for depth.tif, depth.png and summary.json
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    options: SurveyOptions,
    /// Process the lines in and below this folder as they are finished, and update the grid after each
    #[arg(long, value_name = "DIR", conflicts_with = "files")]
    watch: Option<PathBuf>,
    /// A watched line is finished when it has not changed for so long
    #[arg(long, value_name = "TIME", default_value = "5s", requires = "watch", value_parser = values::time)]
    settle: Duration,
    /// Stop watching when no line has come for so long [default: go on until Ctrl-C]
    #[arg(long, value_name = "TIME", requires = "watch", value_parser = values::time)]
    idle_timeout: Option<Duration>,
    /// Print the summary as JSON; with --watch, a line for each update
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    placement: Placement,
}

impl Process {
    pub fn perform(self, directory: &Directory, program: Program) -> Result<ExitCode> {
        let settings = self.options.settings()?;
        if let Some(folder) = self.watch.as_ref().filter(|folder| !folder.is_dir()) {
            return Err(Error::invalid(format!(
                "{} is not a folder, so it cannot be watched",
                folder.display()
            )));
        }
        let inputs: Vec<_> = self.files.iter().map(PathBuf::as_path).chain(self.options.files()).collect();
        let mut survey = Survey::begin(&self.out, settings, &inputs)?;
        let pool = self.placement.pool(directory, program)?;
        clean_up_on_signal(survey.scratch().into())?;
        let summary = match &self.watch {
            Some(folder) => self.follow(folder, &mut survey, &pool)?,
            None => self.update(&mut survey, &pool, &distinct(&self.files))?.0,
        };
        if summary.grid.is_none() {
            return Err(Error::invalid("no line gave any soundings, so there is no grid"));
        }
        Ok(ExitCode::from(u8::from(summary.lines.iter().any(|line| line.error.is_some()))))
    }

    /// Adds lines, brings the outputs up to date and reports. It also gives the lines that wait for their tide.
    fn update(&self, survey: &mut Survey, pool: &Pool, lines: &[PathBuf]) -> Result<(Summary, Vec<PathBuf>)> {
        let style =
            ProgressStyle::with_template("{msg} {pos}/{len} {wide_bar} {eta}").map_err(Error::engine)?;
        let bar = ProgressBar::new(lines.len() as u64).with_style(style).with_message("lines");
        let uncovered = jobs::add_lines(survey, pool, lines, self.watch.is_some(), |line| {
            bar.suspend(|| account::say_troubles(line));
            bar.inc(1);
        })?;
        bar.reset();
        bar.set_message("tiles");
        jobs::update_grid(survey, pool, |done, total| {
            bar.set_length(total);
            bar.set_position(done);
        })?;
        bar.finish_and_clear();
        let (summary, mut out) = (survey.publish()?, text::stdout());
        match (self.json, &self.watch) {
            (true, _) => text::write_json(&mut out, &summary)?,
            (false, Some(_)) => account::write_brief(&mut out, &summary)?,
            (false, None) => account::write(&mut out, &summary, &self.out)?,
        }
        out.flush()?;
        Ok((summary, uncovered))
    }

    fn follow(&self, folder: &Path, survey: &mut Survey, pool: &Pool) -> Result<Summary> {
        say!("watching {} for .xtf, .all and .kmall files", folder.display());
        let (mut watcher, mut busy_at) = (Watcher::new(folder, self.settle), Instant::now());
        let (mut summary, mut uncovered, mut tide_stamp) = (survey.publish()?, Vec::new(), None);
        while self.idle_timeout.is_none_or(|timeout| busy_at.elapsed() < timeout) {
            std::thread::sleep(self.settle / POLLS_PER_SETTLING);
            let mut lines = watcher.finished(Instant::now());
            // A gauge adds to its file, which may be caught half written.
            let stamp = self.options.tide_file().and_then(stamp_of);
            if std::mem::replace(&mut tide_stamp, stamp) != stamp {
                match self.options.read_tide() {
                    Ok(tide) => survey.settings.corrections.tide = tide,
                    Err(error) => say!("warning: {error}; the earlier readings stay in use"),
                }
                lines.append(&mut uncovered);
            }
            if !lines.is_empty() {
                uncovered.retain(|line| !lines.contains(line));
                let waiting;
                (summary, waiting) = self.update(survey, pool, &distinct(&lines))?;
                if !waiting.is_empty() {
                    say!(
                        "waiting for the tide file to cover {}",
                        text::count(waiting.len() as u64, "more line")
                    );
                }
                uncovered.extend(waiting);
            }
            if !lines.is_empty() || watcher.is_waiting() {
                busy_at = Instant::now();
            }
        }
        Ok(summary)
    }
}

/// A line that is named twice would count twice in every node.
fn distinct(files: &[PathBuf]) -> Vec<PathBuf> {
    let mut seen = HashSet::new();
    let identity = |file: &PathBuf| file.metadata().map(|it| (it.dev(), it.ino())).map_err(|_| file.clone());
    files.iter().filter(|file| seen.insert(identity(file))).cloned().collect()
}

/// The scratch folder may be as large as the survey. The pool's guardian ends the tasks.
fn clean_up_on_signal(scratch: PathBuf) -> Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    std::thread::spawn(move || {
        let signal = signals.forever().next().unwrap_or(SIGINT);
        // A task that is still running may add a file meanwhile.
        while std::fs::remove_dir_all(&scratch)
            .is_err_and(|it| it.kind() == std::io::ErrorKind::DirectoryNotEmpty)
        {}
        std::process::exit(128 + signal)
    });
    Ok(())
}
