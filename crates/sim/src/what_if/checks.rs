//! Refuses a scenario that makes no sense, or that would take too long to simulate.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::RangeInclusive;

use super::Scenario;
use super::file::{Failure, File, Job, Victim, Workers};
use super::values::MOST_WORKERS;
use crate::{Machine, secs};

/// For all trials together: a few minutes of real time.
pub(super) const MOST_STEPS: u64 = 200_000_000;
pub(super) const TOO_LARGE: &str =
    "the scenario is too large to simulate; try fewer workers, policies or tasks, or shorter times";
/// Low estimates. Heartbeats make a worker cost steps even while nothing happens.
const STEPS_PER_WORKER_SECOND: f64 = 3.0;
const STEPS_PER_TASK: f64 = 2.0;
const MOST_TASKS: u64 = 1_000_000;
const MOST_TRIALS: usize = 200;
const MOST_TABLES: usize = 100;
const MOST_CPUS: u32 = 1024;

fn require(holds: bool, complaint: impl Display) -> Result<(), String> {
    if holds { Ok(()) } else { Err(complaint.to_string()) }
}

fn within<T: PartialOrd + Display>(what: &str, value: T, range: RangeInclusive<T>) -> Result<(), String> {
    require(
        range.contains(&value),
        format_args!("{what} must be from {} to {}, not {value}", range.start(), range.end()),
    )
}

fn check_names<'a>(table: &str, mut names: impl Iterator<Item = &'a String>) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    names.try_for_each(|name| {
        require(seen.insert(name), format_args!("more than one {table} is named `{name}`"))
    })
}

impl File {
    pub fn check(&self) -> Result<(), String> {
        within("the number of [[workers]] tables", self.workers.len(), 1..=MOST_TABLES)?;
        within("the number of [[job]] tables", self.jobs.len(), 1..=MOST_TABLES)?;
        within("the number of [[storage]] tables", self.storages.len(), 0..=MOST_TABLES)?;
        within(
            "the number of trials (policies times worker counts)",
            self.policies.len() * self.pool_count(),
            1..=MOST_TRIALS,
        )?;
        within(
            "the number of tasks in all jobs",
            self.jobs.iter().map(|job| u64::from(job.tasks)).sum(),
            1..=MOST_TASKS,
        )?;
        check_names("job", self.jobs.iter().map(|job| &job.name))?;
        check_names("storage", self.storages.iter().map(|storage| &storage.name))?;
        for (number, group) in (1..).zip(&self.workers) {
            self.check_workers(group).map_err(|cause| format!("[[workers]] {number}: {cause}"))?;
        }
        let sizes = (0..self.pool_count()).map(|pool| self.workers.iter().map(|it| it.count_in(pool)).sum());
        sizes.clone().try_for_each(|size| within("the number of workers", size, 1..=MOST_WORKERS))?;
        for job in &self.jobs {
            self.check_job(job).map_err(|cause| format!("job `{}`: {cause}", job.name))?;
        }
        let most_workers = sizes.max().unwrap_or(0);
        (1..).zip(&self.failures).try_for_each(|(number, failure)| {
            check_failure(failure, most_workers).map_err(|cause| format!("[[failure]] {number}: {cause}"))
        })
    }

    fn check_workers(&self, group: &Workers) -> Result<(), String> {
        within("`cpus`", group.cpus, 1..=MOST_CPUS)?;
        within("`speed`", group.speed, 0.001..=1000.0)?;
        require(
            group.time_limit.is_none_or(|limit| limit.0 >= secs(10)),
            "`time-limit` must be at least 10s",
        )?;
        require(
            [1, self.pool_count()].contains(&group.count.0.len()),
            "all lists in `count` must be of one length",
        )
    }

    fn check_job(&self, job: &Job) -> Result<(), String> {
        within("`tasks`", job.tasks.into(), 1..=MOST_TASKS)?;
        within("`cpus`", job.cpus, 1..=MOST_CPUS)?;
        within("`spread`", job.spread, 0.0..=3.0)?;
        require(job.max_running != Some(0), "`max-running` must be more than 0")?;
        require(job.time.is_some() != job.total_time.is_some(), "give either `time` or `total-time`")?;
        require(job.reads.and(job.total_reads).is_none(), "give either `reads` or `total-reads`")?;
        let reads = job.reads.or(job.total_reads).is_some();
        require(reads == job.storage.is_some(), "`storage` goes together with `reads` or `total-reads`")?;
        let name = job.storage.as_deref().unwrap_or_default();
        require(
            !reads || self.storage_of(job).is_some(),
            format_args!("there is no [[storage]] named `{name}`"),
        )
    }
}

fn check_failure(failure: &Failure, most_workers: usize) -> Result<(), String> {
    match (failure.of, failure.worker) {
        (Victim::Head, None) => Ok(()),
        (Victim::Head, Some(_)) => Err("a failure of the head has no `worker`".into()),
        (_, None) => Err("say which `worker` it strikes, counting from 1".into()),
        (_, Some(worker)) => within("`worker`", worker, 1..=most_workers),
    }?;
    let must_end = matches!(failure.of, Victim::Head | Victim::Link);
    require(!must_end || failure.lasting.is_some(), "say how long it lasts, as in lasting = \"30s\"")
}

impl Scenario {
    pub(super) fn check_size(&self) -> Result<(), String> {
        let mut steps = 0.0;
        for pool in self.file.pools() {
            for (job, work) in self.file.jobs.iter().zip(&self.work) {
                let fits = |it: &Machine| {
                    it.capacity.cpus.as_f64() >= job.cpus.into()
                        && it.time_limit.is_none_or(|limit| work.longest / it.speed < limit.as_secs_f64())
                };
                require(
                    pool.iter().any(fits),
                    format_args!(
                        "job `{}`: no worker has the CPUs ({}) and the wall time ({:.0} s) for its longest task",
                        job.name, job.cpus, work.longest
                    ),
                )?;
                steps += STEPS_PER_TASK * f64::from(job.tasks);
            }
            steps += STEPS_PER_WORKER_SECOND * (pool.len() + 1) as f64 * self.least_seconds(&pool);
        }
        require(steps * self.file.policies.len() as f64 <= MOST_STEPS as f64, TOO_LARGE)
    }
}
