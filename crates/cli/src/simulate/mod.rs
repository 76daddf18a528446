//! `oarsman simulate`: reads a scenario file, and shows the simulator's trials.

mod plots;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Args;
use oarsman::{Error, Result};
use oarsman_sim::what_if::{Scenario, Trial};

use crate::text::{self, Listing, say};

const LARGEST_FILE: u64 = 1 << 20;
const HEADER: &str = "WORKERS\tPOLICY\tTIME\tSPEED-UP\tBOUND\tEFFICIENCY\tIMBALANCE\tOF COMPUTING\tSTORAGE BUSY\tWASTED\tFAILED";

#[derive(Args)]
pub struct Simulate {
    /// A TOML file of workers, storage, jobs, failures and policies
    scenario: PathBuf,
    /// Put the SVG plots here, named after the scenario
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    plots: PathBuf,
    /// Draw no plots
    #[arg(long, conflicts_with = "plots")]
    no_plots: bool,
    /// Print a line of JSON for each trial
    #[arg(long)]
    json: bool,
}

impl Simulate {
    pub fn perform(self) -> Result<()> {
        let trials =
            run(&self.scenario).map_err(|cause| Error::invalid(cause).about(self.scenario.display()))?;
        let mut listing = Listing::new(self.json, HEADER)?;
        trials.iter().try_for_each(|trial| listing.push(trial, cells))?;
        listing.finish()?;
        if self.no_plots {
            return Ok(());
        }
        let name = self.scenario.file_stem().unwrap_or_default().display();
        for (subject, svg) in plots::draw(&trials).map_err(Error::engine)? {
            let path = self.plots.join(format!("{name}-{subject}.svg"));
            std::fs::create_dir_all(&self.plots)
                .and_then(|()| std::fs::write(&path, svg))
                .map_err(|error| Error::invalid(error).about(path.display()))?;
            say!("drew {}", path.display());
        }
        Ok(())
    }
}

fn run(path: &Path) -> std::result::Result<Vec<Trial>, String> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_string(&mut text))
        .map_err(|error| error.to_string())?;
    if text.len() as u64 > LARGEST_FILE {
        return Err(format!("a scenario has at most {}", text::bytes(LARGEST_FILE)));
    }
    text.parse::<Scenario>()?.run()
}

fn cells(trial: &Trial) -> Vec<String> {
    let percent = |part: f64| format!("{:.1}%", part * 100.0);
    vec![
        trial.workers.to_string(),
        trial.policy.clone(),
        text::seconds(trial.seconds),
        format!("{:.2}", trial.speed_up),
        format!("{:.2}", trial.bound),
        percent(trial.efficiency),
        percent(trial.imbalance),
        percent(trial.compute_imbalance),
        text::or_dash(trial.storage_busy.map(percent)),
        text::or_dash((trial.wasted_attempts > 0).then(|| text::seconds(trial.wasted_seconds))),
        trial.jobs.iter().map(|job| job.failed).sum::<u32>().to_string(),
    ]
}
