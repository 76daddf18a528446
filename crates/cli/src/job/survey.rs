//! Estimates each task's cost, reads and memory as its input passes by.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use oarsman::{Error, Estimator, Result};
use oarsman_exec::files::as_path;
use oarsman_ledger::StateDir;
use oarsman_model::{CostScale, Estimates, Inputs, JobSpec, Magnitude, PolicyName, Scheduling, Storage};
use oarsman_node::history::History;

use crate::text::{self, say};
use crate::values;

/// Kits add theirs here.
const ESTIMATORS: [Estimator; 2] = [Estimator::SIZE, Estimator::LINES];
const SAMPLE_SIZE: usize = 32;
/// Remembered times this near the usual one differ by chance, and keep their input order.
const NOISE: f64 = 1.25;
/// A remembered peak is set aside with a margin, if it is large enough to matter.
const MEMORY_MARGIN: f64 = 1.2;
const NOTABLE_MEMORY: f64 = 256e6;

#[derive(Args, Clone)]
#[command(next_help_heading = "Scheduling")]
pub struct SchedulingOptions {
    /// auto, fcfs (input order), ljf (longest first) or cr (ljf, capped at what the storage can feed)
    #[arg(long, value_name = "POLICY", default_value = "auto")]
    policy: PolicyName,
    /// What a task's time goes by: size, lines, col:NAME, sample, a time such as 2h, or none [default: earlier runs]
    #[arg(long, value_name = "SOURCE")]
    cost: Option<String>,
    /// The time that one unit of cost takes, such as 9.7ms [default: measured]
    #[arg(long, value_name = "TIME", value_parser = values::time, requires = "cost")]
    cost_unit: Option<Duration>,
    /// Name the storage that tasks read from, with its bandwidth if you know it: san, or san=67M/s
    #[arg(long, value_name = "NAME[=RATE]", value_parser = values::storage)]
    storage: Option<Storage>,
    /// What each task reads from it: size, col:NAME or a size such as 2G [default: size]
    #[arg(long, value_name = "SOURCE")]
    reads: Option<String>,
    /// Start at most so many tasks: 10/s, 30/m or 5/h
    #[arg(long, value_name = "N/TIME", value_parser = values::interval)]
    rate: Option<Duration>,
}

/// Where one figure for each task comes from.
enum Figure {
    Estimator(Estimator),
    Column(usize),
    Fixed(f64),
}

pub struct Survey {
    folder: PathBuf,
    cost: Option<Figure>,
    cost_unit: f64,
    reads: Option<Figure>,
    history: Option<History>,
    /// Whether the user asked for it, so that tasks should wait for it.
    pub is_asked_for: bool,
    count: usize,
    estimates: Estimates,
}

impl SchedulingOptions {
    pub fn scheduling(&self) -> Scheduling {
        Scheduling {
            policy: self.policy,
            storage: self.storage.clone(),
            start_interval: self.rate,
            user: String::new(),
        }
    }

    pub fn columns(&self) -> impl Iterator<Item = String> {
        [&self.cost, &self.reads]
            .into_iter()
            .flatten()
            .filter_map(|source| source.strip_prefix("col:"))
            .map(String::from)
    }

    /// None if there is nothing to learn about the tasks.
    pub fn survey(&self, spec: &JobSpec, state: &StateDir) -> Result<Option<Survey>> {
        let (cost, scale) = match self.cost.as_deref() {
            None | Some("none") => (None, CostScale::Seconds),
            Some("sample") => (None, CostScale::Sample),
            Some(source) => {
                let figure = Figure::parse("--cost", source, &spec.inputs, |text| {
                    values::time(text).map(|time| time.as_secs_f64())
                })?;
                let is_time = self.cost_unit.is_some() || matches!(figure, Figure::Fixed(_));
                (Some(figure), if is_time { CostScale::Seconds } else { CostScale::Relative })
            }
        };
        let reads = self
            .reads
            .as_deref()
            .or((self.storage.is_some() || self.policy == PolicyName::Cr).then_some("size"));
        let reads = reads
            .map(|source| {
                Figure::parse("--reads", source, &spec.inputs, |text| {
                    values::memory(text).map(|it| it as f64)
                })
            })
            .transpose()?;
        let is_asked_for = cost.is_some() || reads.is_some() || scale == CostScale::Sample;
        let history = self
            .cost
            .as_deref()
            .is_none_or(|source| source != "none")
            .then(|| History::load(state, spec))
            .flatten();
        Ok((is_asked_for || history.is_some()).then(|| Survey {
            folder: as_path(&spec.folder).into(),
            cost,
            cost_unit: self.cost_unit.map_or(1.0, |unit| unit.as_secs_f64()),
            reads,
            history,
            is_asked_for,
            count: 0,
            estimates: Estimates { scale, ..Estimates::default() },
        }))
    }
}

impl Figure {
    fn parse(
        option: &str,
        source: &str,
        inputs: &Inputs,
        fixed: impl Fn(&str) -> Result<f64, String>,
    ) -> Result<Self> {
        if let Some(name) = source.strip_prefix("col:") {
            let by_position = name
                .parse::<usize>()
                .ok()
                .filter(|position| (1..=inputs.width()).contains(position))
                .map(|position| position - 1);
            let help = match &inputs.columns[..] {
                [] => format!(
                    "without --table, name a value by its position, from col:1 to col:{}",
                    inputs.width()
                ),
                columns => format!("the columns are {}", columns.join(", ")),
            };
            let column = inputs.columns.iter().position(|column| column == name).or(by_position);
            return column.map(Self::Column).ok_or_else(|| {
                Error::invalid(format!("{option}: there is no column `{name}`")).with_help(help)
            });
        }
        let estimator =
            ESTIMATORS.into_iter().find(|estimator| estimator.name == source).map(Self::Estimator);
        estimator.or_else(|| fixed(source).ok().map(Self::Fixed)).ok_or_else(|| {
            let names = ESTIMATORS.map(|estimator| estimator.name).join(", ");
            Error::invalid(format!("{option}: there is no estimator `{source}`"))
                .with_help(format!("write {names}, col:NAME, or one figure with its unit"))
        })
    }

    /// Zero if it cannot be told.
    fn of(&self, values: &[&[u8]], folder: &std::path::Path) -> f64 {
        match self {
            Self::Fixed(figure) => *figure,
            Self::Column(column) => number(String::from_utf8_lossy(values[*column]).trim()).unwrap_or(0.0),
            Self::Estimator(estimator) => {
                let paths =
                    values.iter().filter(|value| !value.is_empty()).map(|value| folder.join(as_path(value)));
                paths.filter_map(|path| (estimator.cost_of)(&path)).sum()
            }
        }
    }
}

/// A number, a time in seconds, or a size in bytes. A comma is decimal unless three digits follow it.
fn number(text: &str) -> Option<f64> {
    let is_decimal_comma = text.rsplit_once(',').is_some_and(|(before, after)| {
        !after.contains('.') && (after.len() != 3 || before == "0" || before.contains('.'))
    });
    let plain =
        if is_decimal_comma { text.replace('.', "").replace(',', ".") } else { text.replace(',', "") };
    let as_size = || values::memory(&plain).ok().map(|bytes| bytes as f64);
    let as_time = || values::time(&plain).ok().map(|time| time.as_secs_f64());
    // A capital M is megabytes, and a small one minutes.
    plain.parse().ok().or_else(|| if plain.ends_with('M') { as_size() } else { as_time().or_else(as_size) })
}

impl Survey {
    /// Returns false once the job is too large to have estimates.
    pub fn take(&mut self, values: &[&[u8]]) -> bool {
        let remembered =
            self.history.as_ref().map(|history| history.get(values.iter().copied()).unwrap_or_default());
        let cost =
            self.cost.as_ref().map(|cost| Magnitude::new(cost.of(values, &self.folder) * self.cost_unit));
        let estimates = &mut self.estimates;
        estimates.costs.extend(cost.or(remembered.map(|entry| entry.seconds)));
        estimates
            .reads
            .extend(self.reads.as_ref().map(|reads| Magnitude::new(reads.of(values, &self.folder))));
        let memory = remembered.map(|entry| entry.memory.get() * MEMORY_MARGIN);
        estimates
            .memory
            .extend(memory.map(|bytes| Magnitude::new(if bytes >= NOTABLE_MEMORY { bytes } else { 0.0 })));
        self.count += 1;
        self.count < Estimates::MAX_TASKS as usize
    }

    pub fn give_up(self) {
        if self.is_asked_for {
            say!(
                "warning: a job of over {} tasks has no estimates, and runs in input order",
                Estimates::MAX_TASKS
            );
        }
    }

    pub fn finish(mut self) -> Option<Estimates> {
        let (estimates, count) = (&mut self.estimates, self.count);
        let unknown = |list: &[Magnitude]| list.iter().filter(|&&it| it == Magnitude::UNKNOWN).count();
        if estimates.scale == CostScale::Sample {
            estimates.costs = vec![Magnitude::UNKNOWN; count];
            let size = SAMPLE_SIZE.min(count.div_ceil(3));
            (0..size).for_each(|place| {
                estimates.costs[place * (count - 1) / (size - 1).max(1)] = Magnitude::new(1.0)
            });
        } else if self.cost.is_some()
            && let missing @ 1.. = unknown(&estimates.costs)
        {
            say!(
                "warning: --cost gives no cost above zero for {missing} of {}; those count as usual ones",
                text::count(count as u64, "task")
            );
        } else if self.cost.is_none()
            && let Some(usual) = Magnitude::median(&estimates.costs)
        {
            let is_near = |cost: &&mut Magnitude| (1.0 / NOISE..=NOISE).contains(&(cost.get() / usual.get()));
            estimates.costs.iter_mut().filter(is_near).for_each(|cost| *cost = usual);
        }
        if count > 0 && self.reads.is_some() && unknown(&estimates.reads) == count {
            say!(
                "warning: the inputs name no files, so a stated bandwidth is of no use; --reads says what tasks read"
            );
        }
        for list in [&mut estimates.costs, &mut estimates.reads, &mut estimates.memory] {
            if unknown(list) == list.len() {
                *list = Vec::new();
            }
        }
        [&estimates.costs, &estimates.reads, &estimates.memory]
            .iter()
            .any(|list| !list.is_empty())
            .then_some(self.estimates)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_read_as_people_write_it() {
        let cells = [
            "0.5", "0,5", "0,125", "1,500", "1,500.5", "1.500,5", "2e3", "90s", "2m", "1:00:00", "2M",
            "1 KB", "n/a",
        ];
        let expected =
            [0.5, 0.5, 0.125, 1500.0, 1500.5, 1500.5, 2000.0, 90.0, 120.0, 3600.0, 2097152.0, 1024.0, -1.0];
        assert_eq!(cells.map(|cell| number(cell).unwrap_or(-1.0)), expected);
    }
}
