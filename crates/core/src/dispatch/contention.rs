//! Caps a job at the tasks that its storage can feed.
//!
//! A task that has the storage to itself spends some share of its time reading, so the storage feeds the inverse of
//! that share at once: the ideal number of nodes in the contention-reduction policy. A lane more keeps it busy. The
//! bandwidth is what was stated, or what is delivered while tasks are seen to wait.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use oarsman_model::{CostScale, JobId, Moment, TaskResult};

use super::Dispatcher;
use super::estimating::Ratio;
use super::job::Job;

/// A job of unknown times starts with one task, for at most this long, to see what one takes undisturbed.
const LONGEST_PROBE: Duration = Duration::from_secs(10);
/// Tasks that take so many times their undisturbed time show that the storage gives all that it can.
const SATURATION: f64 = 1.5;
/// With each result that shows no such waiting, the storage is trusted with so much more.
const RECOVERY: f64 = 1.05;
/// Rounds to the nearest lane, and adds one.
const SPARE_LANES: f64 = 1.5;
/// How far one quick task pulls the undisturbed time down.
const PULL: f64 = 0.3;
const LEAST_WINDOW: usize = 6;

/// A name that jobs share, or else the one job that reads from it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum StorageKey {
    Named(String),
    Of(JobId),
}

#[derive(Default)]
pub(super) struct StorageState {
    readers: BTreeSet<JobId>,
    /// In bytes a second, as last seen when it was saturated.
    measured: Option<f64>,
    /// When the latest tasks ended, and what they had read.
    deliveries: VecDeque<(Moment, f64)>,
    /// Of tasks' times to their undisturbed times.
    slowdown: Ratio,
}

/// One job's use of its storage.
pub(super) struct Reading {
    key: StorageKey,
    total_bytes: f64,
    /// Undisturbed seconds for each unit of cost, apart from reading at the stated bandwidth.
    quiet_rate: Option<f64>,
    /// CPU seconds for each unit of cost, below which that cannot be.
    cpu_rate: Ratio,
    probes_until: Option<Moment>,
    pub cap: Option<u32>,
}

impl Job {
    /// Where sizes are unknown, each task counts as a byte, and the bandwidth can only be measured.
    fn reads(&self) -> Option<&[oarsman_model::Magnitude]> {
        self.ranking.as_ref().map(|it| &it.estimates.reads[..]).filter(|reads| !reads.is_empty())
    }

    fn stated_bandwidth(&self) -> Option<f64> {
        self.reads()
            .and(self.spec.scheduling.storage.as_ref()?.bandwidth)
            .filter(|&it| it > 0)
            .map(|it| it as f64)
    }

    fn quiet_seconds(&self, cost: f64, bytes: f64) -> Option<f64> {
        let reading = self.reading.as_ref()?;
        let rate = reading.quiet_rate?.max(reading.cpu_rate.get().unwrap_or(0.0));
        Some(rate * cost + self.stated_bandwidth().map_or(0.0, |bandwidth| bytes / bandwidth))
    }

    /// The bytes a second that one undisturbed lane asks for.
    fn appetite(&self) -> Option<f64> {
        let tasks = f64::from(self.progress.total);
        let bytes = self.reads().and(self.reading.as_ref()).map_or(tasks, |reading| reading.total_bytes);
        Some(bytes / self.quiet_seconds(self.costs().map_or(tasks, |it| it.total_cost), bytes)?)
            .filter(|it| it.is_normal())
    }
}

impl Dispatcher {
    pub(super) fn start_reading(&mut self, id: JobId) {
        let job = self.job_mut(id);
        let name = job.reads().and(job.spec.scheduling.storage.as_ref()).map(|storage| storage.name.clone());
        let key = name.map_or(StorageKey::Of(id), StorageKey::Named);
        let total_bytes = job.reads().unwrap_or_default().iter().map(|bytes| bytes.get()).sum();
        let quiet_rate = job.costs().filter(|it| it.estimates.scale == CostScale::Seconds).map(|_| 1.0);
        job.reading = Some(Box::new(Reading {
            key: key.clone(),
            total_bytes,
            quiet_rate,
            cpu_rate: Ratio::default(),
            probes_until: None,
            cap: None,
        }));
        self.storages.entry(key).or_default().readers.insert(id);
        self.review_cap(id);
    }

    pub(super) fn stop_reading(&mut self, id: JobId) {
        let Some(Reading { key, .. }) = self.job_mut(id).reading.take().map(|it| *it) else { return };
        if self
            .storages
            .get_mut(&key)
            .is_some_and(|storage| storage.readers.remove(&id) && storage.readers.is_empty())
        {
            self.storages.remove(&key);
        }
    }

    /// The probe's time counts from the job's first lane.
    pub(super) fn begin_probe(&mut self, id: JobId) {
        let until = self.now + LONGEST_PROBE;
        if let Some(reading) = self
            .job_mut(id)
            .reading
            .as_mut()
            .filter(|it| it.quiet_rate.is_none() && it.probes_until.is_none())
        {
            reading.probes_until = Some(until);
            self.alarms.insert((until, id));
        }
    }

    pub(super) fn learn_storage(&mut self, id: JobId, result: &TaskResult) {
        let Some(job) = self.jobs.get_mut(&id).filter(|job| job.reading.is_some()) else { return };
        let bytes = job.reads().map_or(f64::from(result.count), |reads| {
            reads.get(result.task as usize).map_or(0.0, |it| it.get())
        });
        let (seconds, cost) = (result.usage.wall().as_secs_f64(), job.cost_of(result.tasks()));
        let rate =
            (seconds - job.stated_bandwidth().map_or(0.0, |bandwidth| bytes / bandwidth)).max(0.0) / cost;
        let cpu_seconds = result.usage.cpu_micros as f64 / 1e6 / job.footprint.cpus.as_f64().max(1.0);
        let Some(reading) = &mut job.reading else { return };
        reading.quiet_rate =
            Some(reading.quiet_rate.map_or(rate, |quiet| quiet + (rate - quiet).min(0.0) * PULL));
        reading.cpu_rate.add(cpu_seconds.min(seconds), cost);
        let key = reading.key.clone();
        let quiet = job.quiet_seconds(cost, bytes).unwrap_or(seconds);
        let Some(storage) = self.storages.get_mut(&key) else { return };
        storage.slowdown.add(seconds, quiet);
        storage.deliveries.push_back((self.now, bytes));
        let active: Vec<JobId> =
            storage.readers.iter().copied().filter(|other| self.jobs[other].lanes > 0).collect();
        // Two rounds of all lanes, because tasks that share a storage end in bunches.
        let window =
            (2 * active.iter().map(|other| self.jobs[other].lanes as usize).sum::<usize>()).max(LEAST_WINDOW);
        storage.deliveries.drain(..storage.deliveries.len().saturating_sub(window + 1));
        let span = (self.now - storage.deliveries[0].0).as_secs_f64();
        if storage.slowdown.get().is_some_and(|slowdown| slowdown < SATURATION) {
            storage.measured =
                storage.measured.map(|bandwidth| bandwidth * RECOVERY).filter(|it| it.is_finite());
        } else if span > 0.0 && storage.deliveries.len() > LEAST_WINDOW.min(window / 2) {
            storage.measured =
                Some(storage.deliveries.iter().skip(1).map(|(_, bytes)| bytes).sum::<f64>() / span);
        }
        self.touched.extend(active);
    }

    pub(super) fn review_cap(&mut self, id: JobId) {
        let Some((job, reading)) = self.jobs.get(&id).and_then(|job| Some((job, job.reading.as_ref()?)))
        else {
            return;
        };
        let storage = &self.storages[&reading.key];
        let bandwidth = job.stated_bandwidth().into_iter().chain(storage.measured).reduce(f64::min);
        let cap = match (bandwidth, job.appetite()) {
            _ if reading.quiet_rate.is_none()
                && reading.probes_until.is_none_or(|until| self.now < until) =>
            {
                Some(1)
            }
            (Some(bandwidth), Some(appetite)) => {
                let others = storage
                    .readers
                    .iter()
                    .filter(|&&other| other != id)
                    .map(|other| &self.jobs[other])
                    .filter(|other| other.lanes > 0);
                let (count, taken) = others.fold((1.0, 0.0), |(count, taken), other| {
                    (count + 1.0, taken + f64::from(other.lanes) * other.appetite().unwrap_or(0.0))
                });
                Some(((bandwidth - taken).max(bandwidth / count) / appetite + SPARE_LANES) as u32)
            }
            _ => None,
        };
        if let Some(reading) = &mut self.job_mut(id).reading {
            reading.cap = cap;
        }
    }

    pub(super) fn describe_cap(&self, job: &Job) -> Option<String> {
        let reading = job.reading.as_ref()?;
        let cap = reading.cap.filter(|&cap| job.lanes >= cap)?;
        if reading.quiet_rate.is_none() {
            return Some(
                "its first task runs alone, to measure what one takes while the storage is quiet".into(),
            );
        }
        let rate = |bytes: f64| format!("{:.1} MB/s", bytes / 1e6);
        let bandwidth = match (
            job.stated_bandwidth(),
            self.storages[&reading.key].measured.filter(|_| job.reads().is_some()),
        ) {
            (stated, Some(measured)) if stated.is_none_or(|stated| measured < stated) => {
                format!(" at the measured {}", rate(measured))
            }
            (stated, _) => {
                stated.map(|stated| format!(" at the stated {}", rate(stated))).unwrap_or_default()
            }
        };
        Some(format!("its storage can feed only {cap} at once{bandwidth}"))
    }
}
