//! What a scenario file says.

use serde::Deserialize;

use super::values::{Bandwidth, Counts, Policy, Size, Time};
use crate::{Access, Machine, StorageId};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    #[serde(default)]
    pub seed: u64,
    #[serde(default = "only_auto")]
    pub policies: Vec<Policy>,
    #[serde(default)]
    pub workers: Vec<Workers>,
    #[serde(default, rename = "storage")]
    pub storages: Vec<Storage>,
    #[serde(default, rename = "job")]
    pub jobs: Vec<Job>,
    #[serde(default, rename = "failure")]
    pub failures: Vec<Failure>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Workers {
    pub count: Counts,
    #[serde(default = "one")]
    pub cpus: u32,
    #[serde(default = "one")]
    pub speed: f64,
    pub time_limit: Option<Time>,
    pub replaced_after: Option<Time>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Storage {
    pub name: String,
    pub bandwidth: Bandwidth,
    #[serde(default)]
    pub access: Access,
    /// The head is not told the bandwidth.
    #[serde(default)]
    pub measured: bool,
    #[serde(default)]
    pub changes: Vec<BandwidthChange>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BandwidthChange {
    pub at: Time,
    pub bandwidth: Bandwidth,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Job {
    pub name: String,
    pub tasks: u32,
    pub time: Option<Time>,
    pub total_time: Option<Time>,
    pub reads: Option<Size>,
    pub total_reads: Option<Size>,
    pub storage: Option<String>,
    #[serde(default)]
    pub spread: f64,
    #[serde(default)]
    pub costs: Costs,
    #[serde(default)]
    pub at: Time,
    #[serde(default = "one")]
    pub cpus: u32,
    #[serde(default)]
    pub priority: i32,
    #[serde(default)]
    pub user: String,
    #[serde(default)]
    pub idempotent: bool,
    pub max_running: Option<u32>,
}

/// What the head is told of each task's time.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Costs {
    Unknown,
    #[default]
    Relative,
    Seconds,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Failure {
    pub at: Time,
    pub of: Victim,
    /// Counts from 1.
    pub worker: Option<usize>,
    pub lasting: Option<Time>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Victim {
    Worker,
    Machine,
    Link,
    Head,
}

fn one<T: From<u8>>() -> T {
    1.into()
}

fn only_auto() -> Vec<Policy> {
    vec![Policy::default()]
}

impl File {
    pub fn pool_count(&self) -> usize {
        self.workers.iter().map(|group| group.count.0.len()).max().unwrap_or(0)
    }

    /// The machines of each trial: the first count of every group, then the second, and so on.
    pub fn pools(&self) -> impl Iterator<Item = Vec<Machine>> {
        (0..self.pool_count()).map(|place| {
            self.workers.iter().flat_map(|group| vec![group.machine(); group.count_in(place)]).collect()
        })
    }

    pub fn storage_of(&self, job: &Job) -> Option<StorageId> {
        self.storages.iter().position(|storage| Some(&storage.name) == job.storage.as_ref())
    }
}

impl Workers {
    pub fn count_in(&self, pool: usize) -> usize {
        self.count.0[pool % self.count.0.len()]
    }

    fn machine(&self) -> Machine {
        let [time_limit, restarts_after] =
            [self.time_limit, self.replaced_after].map(|time| time.map(|it| it.0));
        Machine { speed: self.speed, time_limit, restarts_after, ..Machine::with_cpus(self.cpus) }
    }
}
