//! Estimates each task's cost, reads and memory as its input passes by.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use oarsman::{Error, Result};
use oarsman_exec::files::as_path;
use oarsman_ledger::StateDir;
use oarsman_model::{CostScale, Estimates, JobSpec, Magnitude, PolicyName, Scheduling, Storage};
use oarsman_node::history::History;

use super::figure::Figure;
use crate::text::{self, say};
use crate::values;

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
    #[arg(long, value_name = "SOURCE", allow_negative_numbers = true)]
    cost: Option<String>,
    /// The time that one unit of cost takes, such as 9.7ms [default: measured]
    #[arg(long, value_name = "TIME", value_parser = values::time, requires = "cost")]
    cost_unit: Option<Duration>,
    /// Name the storage that tasks read from, with its bandwidth if you know it: san, or san=67M/s
    #[arg(long, value_name = "NAME[=RATE]", value_parser = values::storage)]
    storage: Option<Storage>,
    /// What each task reads from it: size, col:NAME or a size such as 2G [default: size]
    #[arg(long, value_name = "SOURCE", allow_negative_numbers = true)]
    reads: Option<String>,
    /// Start at most so many tasks: 10/s, 30/m or 5/h
    #[arg(long, value_name = "N/TIME", value_parser = values::interval, allow_negative_numbers = true)]
    rate: Option<Duration>,
    /// Get workers from this site; see `oarsman site` [default: under `submit`, any]
    #[arg(long, value_name = "NAME")]
    pub site: Vec<String>,
    /// Give each task so many whole nodes of one allocation, listed in $OARSMAN_HOSTFILE
    #[arg(long, value_name = "N", value_parser = values::positive_count)]
    nodes: Option<u32>,
}

pub struct Survey {
    folder: PathBuf,
    cost: Option<Figure>,
    reads: Option<Figure>,
    states_bandwidth: bool,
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
            sites: self.site.clone(),
            nodes: self.nodes.unwrap_or(0),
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
                let figure = Figure::cost(source, &spec.inputs, self.cost_unit)?;
                let is_time = self.cost_unit.is_some() || figure.is_fixed();
                (Some(figure), if is_time { CostScale::Seconds } else { CostScale::Relative })
            }
        };
        if self.cost_unit.is_some() && cost.as_ref().is_none_or(Figure::is_fixed) {
            return Err(Error::invalid("--cost-unit is for costs that come from a column or an estimator"));
        }
        let reads = self
            .reads
            .as_deref()
            .or((self.storage.is_some() || self.policy == PolicyName::Cr).then_some("size"));
        let reads = reads.map(|source| Figure::reads(source, &spec.inputs)).transpose()?;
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
            reads,
            states_bandwidth: self.storage.as_ref().is_some_and(|storage| storage.bandwidth.is_some()),
            history,
            is_asked_for,
            count: 0,
            estimates: Estimates { scale, ..Estimates::default() },
        }))
    }
}

impl Survey {
    /// Returns false once the job is too large to have estimates.
    pub fn take(&mut self, values: &[&[u8]]) -> bool {
        let remembered =
            self.history.as_ref().map(|history| history.get(values.iter().copied()).unwrap_or_default());
        [&mut self.cost, &mut self.reads].into_iter().flatten().for_each(|it| it.take(values, &self.folder));
        let estimates = &mut self.estimates;
        estimates.costs.extend(remembered.filter(|_| self.cost.is_none()).map(|entry| entry.seconds));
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
        } else if let Some(cost) = self.cost {
            if cost.has_times() {
                estimates.scale = CostScale::Seconds;
            }
            estimates.costs = cost.finish();
            if let Some(first) = estimates.costs.iter().position(|&it| it == Magnitude::UNKNOWN) {
                say!(
                    "warning: --cost gives no cost above zero for {} of {}, first for task {}; those count as usual ones",
                    unknown(&estimates.costs),
                    text::count(count as u64, "task"),
                    first + 1
                );
            }
        } else if let Some(usual) = Magnitude::median(&estimates.costs) {
            let is_near = |cost: &&mut Magnitude| (1.0 / NOISE..=NOISE).contains(&(cost.get() / usual.get()));
            estimates.costs.iter_mut().filter(is_near).for_each(|cost| *cost = usual);
        }
        estimates.reads = self.reads.map(Figure::finish).unwrap_or_default();
        if count > 0 && self.states_bandwidth && unknown(&estimates.reads) == count {
            say!(
                "warning: nothing tells how much tasks read, so the stated bandwidth is not used; say it with --reads"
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
