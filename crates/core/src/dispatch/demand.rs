//! What the allocator needs to know of jobs and workers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use oarsman_model::site::Site;
use oarsman_model::worker::ToWorker;
use oarsman_model::{JobId, Moment, WorkerId, only};

use super::Dispatcher;
use super::estimating::Ratio;
use super::job::Job;
use super::member::Member;
use crate::sites::plan::{Demand, Supply};

/// A task that is interrupted again and again needs at least so many times as long as it had run.
const MORE_THAN_IT_HAD: f64 = 1.1;
/// The other nodes of an allocation may take so long to follow its first.
const GATHERING: Duration = Duration::from_secs(60);
/// Tasks that have run so long say more about their length than a guess does.
const TELLING_AGE: Duration = Duration::from_secs(3);
/// A worker may have held a task between two looks at it.
const RECENTLY: Duration = Duration::from_secs(2);

/// The workers that one allocation has brought.
pub(crate) struct Attendance {
    pub workers: u32,
    pub is_busy: bool,
    pub is_young: bool,
    /// Of its smallest worker.
    pub memory: Option<u64>,
}

impl Dispatcher {
    pub fn has_jobs(&self) -> bool {
        !self.jobs.is_empty()
    }

    pub fn is_busy(&self) -> bool {
        self.members.values().any(|member| !member.shares.is_empty())
    }

    pub fn attendance(&self) -> BTreeMap<String, Attendance> {
        let has_worked = |it: &Member| it.worked_at >= it.joined_at && self.now - it.worked_at < RECENTLY;
        let attendance = |workers: &BTreeSet<WorkerId>| {
            let members = || workers.iter().map(|worker| &self.members[worker]);
            Attendance {
                workers: workers.len() as u32,
                is_busy: members().any(|it| !it.is_idle() || has_worked(it)),
                is_young: members().any(|it| self.now - it.joined_at < GATHERING),
                memory: members().map(|it| it.capacity.memory).min(),
            }
        };
        self.allocations.iter().map(|(tag, workers)| (tag.clone(), attendance(workers))).collect()
    }

    pub fn workers_of(&self, tag: &str) -> Vec<WorkerId> {
        self.allocations.get(tag).into_iter().flatten().copied().collect()
    }

    pub fn note_site(&mut self, tag: &str, site: &Site) {
        for worker in self.workers_of(tag) {
            self.member_mut(worker).site = Some((site.name.clone(), site.weight));
        }
    }

    pub fn set_outpaced(&mut self, worker: WorkerId, is_outpaced: bool) {
        if std::mem::replace(&mut self.member_mut(worker).is_outpaced, is_outpaced) && !is_outpaced {
            self.stirred.insert(worker);
        }
    }

    pub fn drain_allocation(&mut self, tag: &str) {
        for worker in self.workers_of(tag) {
            if !std::mem::replace(&mut self.member_mut(worker).is_draining, true) {
                self.tell(worker, ToWorker::Drain);
            }
        }
    }

    /// Tasks that have outlasted an allocation are a demand of their own, after the others.
    pub fn demands_of(&self, id: JobId) -> Vec<Demand> {
        let Some(job) = self.jobs.get(&id).filter(|job| job.ready_count() > 0) else { return Vec::new() };
        let mut usual = self.usual_demand(id, job);
        let waiting =
            job.outlasted.iter().filter(|(task, _)| job.ready.contains(**task) || job.picky.contains(**task));
        // One interruption may have come just before the task's end, in an allocation that was not fresh.
        let needs = waiting.map(|(&task, &seconds)| {
            if job.progress.current_attempt(task) > 2 { seconds * MORE_THAN_IT_HAD } else { seconds }
        });
        let needs: Vec<f64> = needs.filter(|&it| it > usual.needs).take(usual.tasks as usize).collect();
        usual.tasks -= needs.len() as u32;
        let long = needs.iter().copied().reduce(f64::min).map(|least| Demand {
            tasks: needs.len() as u32,
            needs: least,
            longest: least,
            seconds: None,
            hint: Some(2.0 * least),
            ..usual.clone()
        });
        [usual].into_iter().chain(long).filter(|demand| demand.tasks > 0).collect()
    }

    fn usual_demand(&self, id: JobId, job: &Job) -> Demand {
        let mean = job
            .ready_seconds()
            .filter(|_| !job.ready.is_empty())
            .map(|work| work / f64::from(job.ready.len()));
        let mut demand =
            Demand::of(&job.spec, job.ready_count(), mean.or(job.task_time.map(|time| time.as_secs_f64())));
        let costliest =
            job.costs().and_then(|ranking| job.seconds_of(ranking.ready_within(f64::INFINITY).next()?));
        demand.longest = costliest.unwrap_or(demand.longest);
        demand.needs = job.time_needed().as_secs_f64();
        demand.slowness = self.slowness_by_site(id, job);
        if demand.seconds.is_none() {
            let running =
                job.progress.held.keys().flat_map(|worker| &self.members[worker].shares[&id].running);
            let age = running.map(|&(_, started)| self.now - started).max();
            demand.hint = age.filter(|&age| age >= TELLING_AGE).map(|age| 2.0 * age.as_secs_f64());
        }
        if let Some(interval) = job.spec.scheduling.start_interval {
            let at_once = demand.seconds.or(demand.hint).unwrap_or(1.0) / interval.as_secs_f64();
            demand.tasks = demand.tasks.min((at_once.ceil() as u32).saturating_sub(job.lanes));
        }
        demand.cap_at(job.cap().unwrap_or(u32::MAX), job.lanes);
        demand.cap_at(job.spec.max_workers.unwrap_or(u32::MAX), job.progress.held.len() as u32);
        demand
    }

    /// A site that has finished no task yet is at least as slow as its running ones show.
    fn slowness_by_site(&self, id: JobId, job: &Job) -> BTreeMap<String, f64> {
        let measured = |rate: &Ratio| Some(rate.get()? / job.seconds_per_cost()?).filter(|it| it.is_normal());
        let mut slowness: BTreeMap<String, f64> =
            job.site_rates.iter().filter_map(|(site, rate)| Some((site.clone(), measured(rate)?))).collect();
        for member in job.progress.held.keys().map(|worker| &self.members[worker]) {
            let Some((site, weight)) =
                member.site.as_ref().filter(|(it, _)| !job.site_rates.contains_key(it))
            else {
                continue;
            };
            let so_far = member.shares[&id].running.iter().filter_map(|&(task, started)| {
                Some((self.now - started).as_secs_f64() / job.seconds_of(task)?)
            });
            for least in so_far.filter(|it| it.is_normal() && *it > weight.max(1.0)) {
                let known = slowness.entry(site.clone()).or_default();
                *known = known.max(least);
            }
        }
        slowness
    }

    /// Ready tasks in a few classes, the most exacting first, and the number of tasks that wait for others.
    pub fn demands(&self) -> (Vec<Demand>, u64) {
        let mut classes = BTreeMap::new();
        for demand in self.jobs.keys().flat_map(|&id| self.demands_of(id)) {
            let key = (
                demand.nodes,
                demand.needs.max(1.0).log2().ceil() as i32,
                demand.footprint.clone(),
                demand.sites.clone(),
                (demand.seconds.is_some(), demand.hint.is_some()),
            );
            let class = classes.entry(key).or_insert_with(|| Demand { tasks: 0, ..demand.clone() });
            let tasks = class.tasks.saturating_add(demand.tasks);
            class.seconds = class
                .seconds
                .zip(demand.seconds)
                .map(|(mean, more)| mean + (more - mean) * f64::from(demand.tasks) / f64::from(tasks));
            (class.tasks, class.longest, class.needs) =
                (tasks, class.longest.max(demand.longest), class.needs.max(demand.needs));
        }
        (
            classes.into_values().rev().collect(),
            self.jobs.values().map(|job| u64::from(job.blocked.len())).sum(),
        )
    }

    pub fn supplies(&self) -> impl Iterator<Item = (WorkerId, Supply)> {
        // One whose link is down has its term to come back.
        let counts = |member: &Member| {
            !member.is_lost && !member.is_draining && !self.is_disabled(member) && !member.is_relay()
        };
        let counted = self.members.iter().filter(move |(_, member)| counts(member));
        counted.map(move |(&worker, member)| {
            let neighbours = member.place.allocation.as_ref().and_then(|tag| self.allocations.get(tag));
            let activity = self.activity_of(member);
            let supply = Supply {
                site: member.site.clone(),
                node: member.capacity.clone(),
                count: 1,
                neighbours: neighbours.map_or(1, |workers| workers.len() as u32),
                free: activity.free,
                from: activity.remainder,
                until: match member.leaves_at {
                    Moment::NEVER => f64::INFINITY,
                    leaves_at => (leaves_at - self.now).as_secs_f64(),
                },
                speed: activity.speed.into(),
                is_needed: false,
                is_outpaced: member.site.is_some(),
            };
            (worker, supply)
        })
    }

    /// Of its running tasks, in seconds. One that is overdue, or of unknown length, is taken to be halfway.
    pub(super) fn mean_remainder(&self, member: &Member) -> f64 {
        let (mut count, mut sum) = (0.0f64, 0.0);
        for (id, share) in member.shares.iter().filter(|_| !member.is_relay()) {
            let job = &self.jobs[id];
            let (site, weight) = member.site.as_ref().map_or(("", 1.0), |(name, weight)| (name, *weight));
            let rate = job.site_rates.get(site).and_then(|rate| rate.get());
            for &(task, started) in &share.running {
                let usual = job.seconds_of(task).or(job.spec.time_request.map(|time| time.as_secs_f64()));
                let whole = rate.map(|rate| rate * job.cost_of(only(task))).or(usual.map(|it| it * weight));
                let age = (self.now - started).as_secs_f64();
                sum += whole.map(|whole| whole - age).filter(|left| *left > 0.0).unwrap_or(age);
                count += 1.0;
            }
        }
        sum / count.max(1.0)
    }
}
