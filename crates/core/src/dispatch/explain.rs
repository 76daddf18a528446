//! Shows the dispatcher's state to people: what runs, what each worker does, and why a task waits.

use std::collections::{BTreeMap, BTreeSet};

use oarsman_model::client::{RunningTask, WorkerView};
use oarsman_model::relay::Activity;
use oarsman_model::{Intake, JobId, WorkerId};

use super::Dispatcher;
use super::member::Member;
use crate::head::Mode;

/// How many names a line of explanation lists.
const NAMES_SHOWN: usize = 4;
const BUSY: &str = "is busy with";
/// A link that is cut looks open, but several heartbeats are missing by then.
const NOTABLE_SILENCE_SECS: u64 = 3;

impl Dispatcher {
    pub fn running_tasks(&self, id: JobId) -> Vec<RunningTask> {
        let Some(job) = self.jobs.get(&id) else { return Vec::new() };
        let mut running = Vec::new();
        for (&holder, held) in &job.progress.held {
            let share = &self.members[&holder].shares[&id];
            let workers =
                share.runners(holder).into_iter().flat_map(|(worker, count)| (0..count).map(move |_| worker));
            let tasks = share.running.iter().zip(workers).filter(|((task, _), _)| held.contains(*task));
            running.extend(tasks.map(|(&(task, started), worker)| RunningTask {
                task,
                attempt: job.progress.current_attempt(task),
                worker: self.members.get(&worker).unwrap_or(&self.members[&holder]).name.clone(),
                time: self.now - started,
            }));
        }
        running.sort_by_key(|running| running.task);
        running
    }

    /// A relay has no line of its own: it shows in that of the worker which runs it.
    pub fn worker_views(&self) -> Vec<WorkerView> {
        let relays = self.relays.iter().map(|relay| &self.members[relay]).filter(|it| self.is_reachable(it));
        let hosted: BTreeMap<WorkerId, &Member> =
            relays.filter_map(|it| Some((it.role()?.host, it))).collect();
        let workers = self.members.iter().filter(|(_, member)| !member.is_relay());
        let mut views: Vec<WorkerView> = workers
            .map(|(worker, member)| match hosted.get(worker) {
                Some(relay) => {
                    WorkerView { parent: self.parent_name(relay), is_relay: true, ..self.view_of(member) }
                }
                None => self.view_of(member),
            })
            .collect();
        views.sort_by(|a, b| a.name.cmp(&b.name));
        views.extend(self.departed.iter().cloned());
        views
    }

    fn parent_name(&self, member: &Member) -> Option<String> {
        Some(self.members.get(member.path.last()?)?.name.clone())
    }

    pub(super) fn view_of(&self, member: &Member) -> WorkerView {
        let Activity { state, running, speed, .. } = self.activity_of(member);
        WorkerView {
            name: member.name.clone(),
            state,
            capacity: member.capacity.clone(),
            running,
            time_left: member.time_left(self.now),
            vitals: member.vitals,
            allocation: member.place.allocation.clone(),
            speed,
            parent: self.parent_name(member),
            is_relay: false,
        }
    }

    pub fn explain(&self, id: JobId) -> Vec<String> {
        let job = &self.jobs[&id];
        if job.progress.has_ended() {
            let cause = job.progress.halt.as_ref().map(|halt| format!(": {halt}")).unwrap_or_default();
            return vec![format!("job {id} has ended as {}{cause}", job.progress.ending())];
        }
        let mut lines = Vec::new();
        for (worker, held) in &job.progress.held {
            let member = &self.members[worker];
            let silence = (self.now - member.heard).as_secs();
            let note =
                if member.link.is_none() || (self.mode != Mode::Local && silence >= NOTABLE_SILENCE_SECS) {
                    format!(", which has been silent for {silence} s")
                } else {
                    String::new()
                };
            lines.push(format!("{} lent to {}{note}", tasks(held.len()), title(member)));
        }
        if !job.blocked.is_empty() {
            let unfinished = |parent: &&JobId| self.jobs.get(parent).is_some_and(|parent| !parent.is_closed);
            let parents = job.family.awaited.iter().chain(job.spec.after_each.iter().filter(unfinished));
            lines.push(format!(
                "{} blocked by job {}",
                tasks(job.blocked.len()),
                list(parents.map(JobId::to_string))
            ));
        }
        if job.ready_count() > 0 {
            let order = if job.policy.puts_longest_first() && job.costs().is_some() {
                "longest first"
            } else {
                "in input order"
            };
            lines.push(format!(
                "{} ready, each asking for {}, to go {order} ({})",
                tasks(job.ready_count()),
                job.spec.request,
                job.policy.name()
            ));
            lines.extend(self.why_ready_tasks_wait(id).into_iter().map(|reason| format!("  {reason}")));
        }
        lines.extend(job.shadows.keys().map(|(task, worker)| {
            format!("task {} was slow on {}, and has a second attempt", task + 1, self.members[worker].name)
        }));
        let idle = self.members.values().filter(|member| member.shares.is_empty() && self.takes_work(member));
        let idle = list(idle.map(title));
        if job.ready_count() == 0 && !idle.is_empty() {
            lines.push(format!("{idle}: idle, since the job has no task ready"));
        }
        if job.progress.intake == Intake::Loading {
            lines.push(
                "its inputs or files are still arriving; if `submit` was interrupted, cancel it".into(),
            );
        } else if job.progress.takes_inputs() {
            lines.push("the job is open: it ends only after it is sealed".into());
        }
        lines
    }

    fn why_ready_tasks_wait(&self, id: JobId) -> Vec<String> {
        let job = &self.jobs[&id];
        let general = [
            (self.outbox.is_stalled(self.now), "nothing is lent while the ledger cannot be written"),
            (
                self.now < self.lends_from,
                "after a restore, nothing is lent until earlier leases have run out",
            ),
            (self.members.is_empty(), "no worker is connected; start one with `oarsman worker`"),
            (
                job.is_throttled && job.spec.scheduling.start_interval.is_some(),
                "the job starts tasks as often as its --rate allows",
            ),
            (job.is_throttled, "the job spaces its starts, so that its tasks take turns at the storage"),
            (!job.is_below_max_running(), "the job runs as many tasks at once as its -j allows"),
        ];
        if let Some((_, reason)) = general.into_iter().find(|(applies, _)| *applies) {
            return vec![reason.into()];
        }
        if let Some(reason) = self.describe_cap(job) {
            return vec![reason];
        }
        let mut names_by_reason: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (&worker, member) in self.members.iter().filter(|(_, member)| member.path.is_empty()) {
            names_by_reason.entry(self.why_not_on(id, worker)).or_default().insert(title(member));
        }
        if names_by_reason.keys().filter(|reason| reason.starts_with(BUSY)).count() > NAMES_SHOWN {
            let busy = names_by_reason.extract_if(.., |reason, _| reason.starts_with(BUSY));
            let names = busy.flat_map(|(_, names)| names).collect();
            names_by_reason.insert(format!("{BUSY} various jobs"), names);
        }
        names_by_reason
            .into_iter()
            .map(|(reason, names)| format!("{}: {reason}", list(names.into_iter())))
            .collect()
    }

    fn why_not_on(&self, id: JobId, worker: WorkerId) -> String {
        let (job, member) = (&self.jobs[&id], &self.members[&worker]);
        if !self.takes_work(member) {
            format!("is {}", self.view_of(member).state.name())
        } else if member.shapes().is_empty() {
            "has no worker that takes tasks".into()
        } else if let Some(shortfall) =
            member.shapes()[0].shortfall(&job.footprint).filter(|_| !member.fits(&job.footprint))
        {
            format!("can never fit a task, which {}", shortfall.replace(", has", "; it has"))
        } else if let Some(objection) = self.objection(id, worker) {
            job.health.setup_failure(worker).map_or(objection.into(), |cause| format!("{objection}: {cause}"))
        } else if !member.free(&self.jobs).fits(&job.footprint) {
            format!("{BUSY} job {}", list(member.shares.keys().map(JobId::to_string)))
        } else if !member.spare(&self.jobs).fits(&job.footprint) {
            "leaves its free room to other programs on its machine".into()
        } else if !job.ready.is_empty() && self.next_ready(id, worker).is_none() {
            "has too little wall time or memory for the tasks that are next".into()
        } else if job.ready.is_empty() {
            "does not suit the retries that wait: they need another worker, more memory, or to run apart"
                .into()
        } else {
            "keeps its room free for a bigger task that is ahead in the queue".into()
        }
    }
}

fn title(member: &Member) -> String {
    if member.is_relay() { format!("the relay on {}", member.name) } else { member.name.clone() }
}

fn tasks(count: u32) -> String {
    if count == 1 { "1 task is".into() } else { format!("{count} tasks are") }
}

fn list(mut names: impl Iterator<Item = String>) -> String {
    let shown = names.by_ref().take(NAMES_SHOWN).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
