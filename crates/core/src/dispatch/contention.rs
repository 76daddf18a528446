//! Caps a job at the tasks that its storage can feed.
//!
//! A task that has the storage to itself spends some share of its time reading, so the storage feeds the inverse of
//! that share at once: the ideal number of nodes in the contention-reduction policy. A lane more keeps it busy. The
//! bandwidth is what was stated, or what is delivered while tasks are seen to wait.

use std::collections::BTreeSet;
use std::time::Duration;

use oarsman_model::{CostScale, JobId, Moment, TaskResult};

use super::Dispatcher;
use super::estimating::Ratio;
use super::job::Job;
use super::saturation::{Delivery, Gauge, SATURATION};

/// A job starts with one task, for at most this long, to see what one takes undisturbed. Estimates may be wrong.
const LONGEST_PROBE: Duration = Duration::from_secs(10);
/// Rounds to the nearest lane, and adds one.
const SPARE_LANES: f64 = 1.5;
/// How far one task pulls the undisturbed time toward its own.
const PULL: f64 = 0.3;

/// A name that jobs share, or else the one job that reads from it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum StorageKey {
    Named(String),
    Of(JobId),
}

#[derive(Default)]
pub(super) struct StorageState {
    readers: BTreeSet<JobId>,
    gauge: Gauge,
}

/// One job's use of its storage.
pub(super) struct Reading {
    key: StorageKey,
    total_bytes: f64,
    /// Undisturbed seconds for each unit of cost, apart from reading at the stated bandwidth.
    quiet_rate: Option<f64>,
    /// The same of the latest tasks, disturbed or not.
    recent_rate: Ratio,
    /// When a task last ended beside another.
    crowded_at: Moment,
    /// CPU seconds for each unit of cost, below which that cannot be.
    cpu_rate: Ratio,
    probes_until: Option<Moment>,
    /// The most that it has had under its present cap.
    most_lanes: u32,
    pub cap: Option<u32>,
}

impl Reading {
    fn is_probing(&self, now: Moment) -> bool {
        self.quiet_rate.is_none() && self.probes_until.is_none_or(|until| now < until)
    }
}

impl Job {
    /// The pause after a lane that makes the job wider. Lanes that began together would all read at once, and then
    /// all leave the storage idle.
    pub fn stagger(&mut self) -> Option<Duration> {
        let reading = self.reading.as_mut().filter(|it| self.lanes > it.most_lanes)?;
        reading.most_lanes = self.lanes;
        Some(self.task_time? / reading.cap.filter(|&cap| self.lanes < cap)?)
    }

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

    /// On a storage that delivers what was stated, or `most` if that is less.
    fn quiet_seconds(&self, cost: f64, bytes: f64, most: f64) -> Option<f64> {
        let reading = self.reading.as_ref()?;
        let estimated = self.costs().filter(|it| it.estimates.scale == CostScale::Seconds).map(|_| 1.0);
        let rate = reading.quiet_rate.or(estimated)?.max(reading.cpu_rate.get().unwrap_or(0.0));
        Some(rate * cost + self.stated_bandwidth().map_or(0.0, |stated| bytes / stated.min(most)))
    }

    /// The bytes a second that one undisturbed lane asks for.
    fn appetite(&self, bandwidth: f64) -> Option<f64> {
        let tasks = f64::from(self.progress.total);
        let bytes = self.reads().and(self.reading.as_ref()).map_or(tasks, |reading| reading.total_bytes);
        Some(bytes / self.quiet_seconds(self.costs().map_or(tasks, |it| it.total_cost), bytes, bandwidth)?)
            .filter(|it| it.is_normal())
    }
}

impl Dispatcher {
    pub(super) fn start_reading(&mut self, id: JobId) {
        let job = self.job_mut(id);
        let name = job.reads().and(job.spec.scheduling.storage.as_ref()).map(|storage| storage.name.clone());
        let key = name.map_or(StorageKey::Of(id), StorageKey::Named);
        let total_bytes = job.reads().unwrap_or_default().iter().map(|bytes| bytes.get()).sum();
        let is_under_way = !job.progress.held.is_empty();
        job.reading = Some(Box::new(Reading {
            key: key.clone(),
            total_bytes,
            quiet_rate: None,
            recent_rate: Ratio::default(),
            crowded_at: Moment::default(),
            cpu_rate: Ratio::default(),
            probes_until: None,
            most_lanes: 0,
            cap: None,
        }));
        self.storages.entry(key).or_default().readers.insert(id);
        if is_under_way {
            self.begin_probe(id);
        }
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
            result.tasks().filter_map(|task| reads.get(task as usize)).map(|it| it.get()).sum()
        });
        let (seconds, cost) = (result.usage.wall().as_secs_f64(), job.cost_of(result.tasks()));
        let rate =
            (seconds - job.stated_bandwidth().map_or(0.0, |bandwidth| bytes / bandwidth)).max(0.0) / cost;
        let cpu_seconds = result.usage.cpu_micros as f64 / 1e6 / job.footprint.cpus.as_f64().max(1.0);
        let (lanes, has_costs) = (job.lanes, job.costs().is_some());
        let Some(key) = job.reading.as_ref().map(|it| it.key.clone()) else { return };
        let Some(storage) = self.storages.get_mut(&key) else { return };
        let active: Vec<JobId> =
            storage.readers.iter().copied().filter(|other| self.jobs[other].lanes > 0).collect();
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let Some(reading) = &mut job.reading else { return };
        if lanes > 1 {
            reading.crowded_at = self.now;
        }
        let ran_alone = lanes <= 1 && self.now - reading.crowded_at >= result.usage.wall();
        // A job that comes under this policy while it runs must first thin out.
        if reading.is_probing(self.now) && !ran_alone {
            return;
        }
        reading.recent_rate.add(rate, 1.0);
        let was_undisturbed = ran_alone && active.len() <= 1;
        // Without costs, a quick task may just be a small one, so only a clear drop of the mean counts.
        let rate = reading.recent_rate.get().filter(|_| !has_costs).unwrap_or(rate);
        let quiet = reading.quiet_rate.get_or_insert(rate);
        if was_undisturbed || rate * if has_costs { 1.0 } else { SATURATION } < *quiet {
            *quiet += (rate - *quiet) * PULL;
        }
        reading.cpu_rate.add(cpu_seconds.min(seconds), cost);
        let quiet_seconds = job.quiet_seconds(cost, bytes, f64::INFINITY).unwrap_or(seconds);
        let lanes = active.iter().map(|other| self.jobs[other].lanes).sum();
        storage.gauge.add(self.now, Delivery { bytes, seconds, quiet_seconds, lanes });
        if storage.gauge.is_misled(lanes) {
            storage.gauge = Gauge::default();
            for other in &active {
                self.job_mut(*other).reading.iter_mut().for_each(|it| it.quiet_rate = it.recent_rate.get());
            }
        }
        self.touched.extend(active);
    }

    pub(super) fn review_cap(&mut self, id: JobId) {
        let Some((job, reading)) = self.jobs.get(&id).and_then(|job| Some((job, job.reading.as_ref()?)))
        else {
            return;
        };
        let storage = &self.storages[&reading.key];
        let bandwidth = job.stated_bandwidth().into_iter().chain(storage.gauge.bandwidth).reduce(f64::min);
        let cap = match (bandwidth, bandwidth.and_then(|it| job.appetite(it))) {
            _ if reading.is_probing(self.now) => Some(1),
            (Some(bandwidth), Some(appetite)) => {
                let others = storage
                    .readers
                    .iter()
                    .filter(|&&other| other != id)
                    .map(|other| &self.jobs[other])
                    .filter(|other| other.lanes > 0);
                let (count, taken) = others.fold((1.0, 0.0), |(count, taken), other| {
                    (count + 1.0, taken + f64::from(other.lanes) * other.appetite(bandwidth).unwrap_or(0.0))
                });
                Some(((bandwidth - taken).max(bandwidth / count) / appetite + SPARE_LANES) as u32)
            }
            _ => None,
        };
        if let Some(reading) = &mut self.job_mut(id).reading {
            (reading.cap, reading.most_lanes) = (cap, reading.most_lanes.min(cap.unwrap_or(u32::MAX)));
        }
    }

    pub(super) fn describe_cap(&self, job: &Job) -> Option<String> {
        let reading = job.reading.as_ref()?;
        let cap = reading.cap.filter(|&cap| job.lanes >= cap)?;
        if reading.is_probing(self.now) {
            return Some(
                "its first task runs alone, to measure what one takes while the storage is quiet".into(),
            );
        }
        let rate = |bytes: f64| format!("{:.1} MiB/s", bytes / f64::from(1 << 20));
        let bandwidth = match (
            job.stated_bandwidth(),
            self.storages[&reading.key].gauge.bandwidth.filter(|_| job.reads().is_some()),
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
