//! The tasks that a worker holds and has not started: queued, started in turn, or given back.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use oarsman_model::search::{Incumbent, Step};
use oarsman_model::worker::{Companion, FromWorker, Lease};
use oarsman_model::{
    AttemptId, Chunk, JobId, JobSpec, Moment, Outcome, Resources, Rows, Span, TaskIndex, TaskResult, TaskSet,
    only,
};

use super::attempts::REPORT_DELAY;
use super::{Effect, Grant, Launch, SETUP, Worker};

/// Tasks lent in advance that have waited so long are stuck behind a slow one, and go back.
pub(super) const LONGEST_WAIT: Duration = Duration::from_millis(500);

pub(super) struct Job {
    pub spec: Arc<JobSpec>,
    footprint: Resources,
    pub lanes: u32,
    /// Attempts that hold resources.
    pub busy_lanes: u32,
    pub queue: VecDeque<Parcel>,
    pub is_set_up: bool,
    /// The head has asked for the unstarted tasks, and lent none since.
    pub is_recalled: bool,
    /// Of the latest function tasks here.
    pub task_time: Option<Duration>,
    /// Under `--max-failures`, nothing starts until the head has judged the report with this serial.
    pub awaited_report: u64,
    pub news: News,
    /// When a long list of its running tasks is next sent.
    pub next_list: Moment,
    /// Of a search.
    pub best: Option<Incumbent>,
}

#[derive(Default)]
pub(super) struct News {
    pub chunks: Vec<Chunk>,
    pub results: Vec<TaskResult>,
    pub returned: Vec<Span>,
    pub steps: Vec<Step>,
}

/// What is left of a lease.
#[derive(Clone)]
pub(super) struct Parcel {
    pub tasks: Span,
    attempt: u32,
    memory: u64,
    inputs: Arc<Rows>,
    /// The task whose values are in the first row.
    first: TaskIndex,
    arrived: Moment,
    pub companions: Vec<Companion>,
}

impl Job {
    fn new(spec: Arc<JobSpec>, busy_lanes: u32) -> Self {
        Self {
            footprint: spec.footprint(),
            lanes: 0,
            busy_lanes,
            queue: VecDeque::new(),
            is_set_up: spec.setup.is_none() && !spec.staging.is_used(),
            awaited_report: 0,
            is_recalled: false,
            task_time: None,
            news: News::default(),
            next_list: Moment::default(),
            best: None,
            spec,
        }
    }

    /// Whether its lanes will soon have nothing to start.
    pub fn is_running_low(&self, task_time: Duration) -> bool {
        let started_before_report = f64::from(self.lanes) * REPORT_DELAY.div_duration_f64(task_time);
        f64::from(self.queued_tasks()) <= (1.0 + started_before_report).min(self.lanes.into())
    }

    pub fn queued_tasks(&self) -> u32 {
        self.queue.iter().map(|parcel| parcel.tasks.len() as u32).sum()
    }
}

impl Worker {
    pub(super) fn learn(&mut self, id: JobId, spec: Arc<JobSpec>) {
        // Revoked attempts may have outlasted the job's last ending.
        let busy_lanes = self.attempts_of(id, 0..SETUP).filter(|attempt| attempt.holds_resources()).count();
        self.jobs.entry(id).or_insert_with(|| Job::new(spec, busy_lanes as u32));
    }

    pub(super) fn handle_lease(&mut self, lease: Lease, inputs: Arc<Rows>, first: TaskIndex) {
        let Lease { job: id, tasks, attempt, lanes, memory, companions, .. } = lease;
        let Some(job) = self.jobs.get_mut(&id) else { return };
        (job.lanes, job.is_recalled) = (lanes, false);
        job.queue.push_back(Parcel { tasks, attempt, memory, inputs, first, arrived: self.now, companions });
        self.queued.insert(id);
        self.is_due(self.now + LONGEST_WAIT);
        if self.departure.has_begun() {
            self.return_all(id);
        }
    }

    pub(super) fn start_tasks(&mut self) {
        if self.is_congested() || self.is_suspended || self.uplink.has_lapsed {
            return;
        }
        let mut next = self.queued.first().copied();
        while let Some(id) = next {
            next = self.queued.range(id..).nth(1).copied();
            while let Some((launch, parcel)) = self.next_launch(id) {
                self.begin_attempt(&launch, parcel);
                let attempt = launch.attempt;
                self.effects.push_back(Effect::Start(launch));
                self.advise_cutoff(attempt);
            }
        }
    }

    fn next_launch(&mut self, id: JobId) -> Option<(Launch, Parcel)> {
        let job = self.jobs.get(&id)?;
        let Some(parcel) = job.queue.front() else {
            self.queued.remove(&id);
            return None;
        };
        if job.spec.time_request.is_some_and(|needed| self.now + needed > self.departure.stops_at) {
            self.return_all(id);
            return None;
        }
        let mut tasks = only(SETUP);
        if job.is_set_up {
            if job.busy_lanes >= job.lanes {
                return None;
            }
            tasks = parcel.tasks.start
                ..parcel.tasks.end.min(parcel.tasks.start.saturating_add(job.bundle_size()));
            // An earlier attempt of the same task may still be dying here.
            tasks.end =
                self.attempts_of(id, tasks.clone()).next().map_or(tasks.end, |earlier| earlier.id.task);
        }
        if (job.is_set_up && tasks.is_empty())
            || self.attempts.contains_key(&(id, tasks.start))
            || job.awaited_report > self.uplink.tether.committed
        {
            return None;
        }
        let attempt = AttemptId { job: id, task: tasks.start, number: parcel.attempt };
        let mut launch = Launch {
            attempt,
            count: 1,
            spec: job.spec.clone(),
            inputs: None,
            grant: Grant::default(),
            hosts: parcel.companions.iter().map(|it| it.host.clone()).collect(),
        };
        let taken = Parcel { tasks: tasks.clone(), ..parcel.clone() };
        if job.is_set_up {
            launch.grant =
                self.allocator.allocate(Resources { memory: parcel.memory, ..job.footprint.clone() })?;
            (launch.count, launch.inputs) =
                (tasks.len() as u32, Some((parcel.inputs.clone(), (tasks.start - parcel.first) as usize)));
            let job = self.jobs.get_mut(&id)?;
            job.busy_lanes += 1;
            job.queue[0].tasks.start = tasks.end;
            job.queue.pop_front_if(|parcel| parcel.tasks.is_empty());
        }
        Some((launch, taken))
    }

    pub(super) fn handle_setup_result(&mut self, id: JobId, result: TaskResult) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.is_set_up = result.outcome == Outcome::SUCCESS;
        if !job.is_set_up && result.outcome != Outcome::Interrupted {
            self.give_up_setup(id, &result);
        }
    }

    pub(super) fn give_up_setup(&mut self, id: JobId, result: &TaskResult) {
        let stderr = String::from_utf8_lossy(&result.stderr.tail);
        let last_line = stderr.lines().rfind(|line| !line.trim().is_empty());
        let cause =
            format!("{}{}", result.outcome, last_line.map(|line| format!(": {line}")).unwrap_or_default());
        self.send(FromWorker::SetupFailed { job: id, cause });
        self.return_all(id);
    }

    pub(super) fn return_stale_tasks(&mut self) {
        for id in self.queued.clone() {
            let oldest = self.jobs.get(&id).and_then(|job| job.queue.front()).map(|parcel| parcel.arrived);
            if oldest.is_some_and(|oldest| self.is_due(oldest + LONGEST_WAIT)) {
                self.return_surplus(id);
                self.is_due(self.now + LONGEST_WAIT);
            }
        }
    }

    /// Those that wait for the set-up or for a device, and not for a lane, would only be lent again.
    pub(super) fn return_surplus(&mut self, id: JobId) {
        let Some(job) = self.jobs.get(&id) else { return };
        let mut idle_lanes = job.lanes.saturating_sub(job.busy_lanes);
        let mut surplus = TaskSet::default();
        for Parcel { tasks, .. } in &job.queue {
            let kept = idle_lanes.min(tasks.len() as u32);
            idle_lanes -= kept;
            surplus.insert(tasks.start + kept..tasks.end);
        }
        surplus.spans().for_each(|tasks| self.return_tasks(id, tasks));
    }

    pub(super) fn return_all(&mut self, id: JobId) {
        self.return_tasks(id, 0..TaskIndex::MAX);
    }

    /// Gives back those of `tasks` that have not started.
    pub(super) fn return_tasks(&mut self, id: JobId, tasks: Span) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let returned_before = job.news.returned.len();
        for parcel in std::mem::take(&mut job.queue) {
            let Span { start, end } = parcel.tasks;
            let cut = tasks.start.clamp(start, end)..tasks.end.clamp(start, end);
            let kept = [start..cut.start, cut.end..end].into_iter().filter(|tasks| !tasks.is_empty());
            job.queue.extend(kept.map(|tasks| Parcel { tasks, ..parcel.clone() }));
            job.news.returned.extend((!cut.is_empty()).then_some(cut));
        }
        if job.queue.is_empty() {
            self.queued.remove(&id);
        }
        if job.news.returned.len() > returned_before {
            self.report_within(id, Duration::ZERO);
        }
    }

    pub(super) fn return_everything(&mut self) {
        self.queued.clone().into_iter().for_each(|id| self.return_all(id));
    }

    pub(super) fn forget(&mut self, id: JobId) {
        self.revoke_all(id);
        self.jobs.remove(&id);
        self.queued.remove(&id);
        self.effects.push_back(Effect::Forget(id));
    }
}
