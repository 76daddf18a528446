//! What the head may tell others: only what is durable. And what must be left of a job once it has ended.

use oarsman_core::head::{Effect, LinkId};
use oarsman_model::client::{Answer, Command};
use oarsman_model::worker::ToWorker;
use oarsman_model::{JobId, TaskIndex, TaskState};

use crate::cluster::Cluster;

impl Cluster {
    pub(crate) fn audit_head_effect(&mut self, effect: &Effect) {
        if !self.settings.is_audited {
            return;
        }
        match effect {
            Effect::Commit(_, writes) => {
                self.note_backups(writes);
                writes.iter().for_each(|write| self.check_freshness(write));
            }
            Effect::Reply(link, Ok(Answer::Tasks(withdrawn))) => {
                if let Some(&Command::Withdraw { job, .. }) = self.clients.command_on(*link) {
                    withdrawn.iter().cloned().flatten().for_each(|task| self.check_withdrawn(job, task));
                }
            }
            Effect::Reply(link, Ok(_)) => {
                if let Some(command) = self.clients.command_on(*link) {
                    assert!(self.is_durable(command), "durable: {command:?} was acknowledged too soon");
                }
            }
            Effect::Send(link, message) => self.audit_message(*link, message),
            Effect::Lend { lease, .. } => {
                let stored = self.ledger.jobs.get(&lease.job).map_or(0, |stored| stored.progress.total);
                assert!(lease.tasks.end <= stored, "durable: the inputs of {lease:?} are not stored");
            }
            Effect::JobEnded { job, .. } => {
                let has_ended = !self.ledger.unended.contains(job) || self.audit.resumed.contains(job);
                assert!(has_ended, "durable: the end of job {job} was announced too soon");
            }
            Effect::Load(_) => self.audit.loads += 1,
            _ => {}
        }
    }

    pub(crate) fn audit_message(&mut self, link: LinkId, message: &ToWorker) {
        if let ToWorker::Committed { serial } = message
            && self.settings.is_audited
        {
            self.check_committed(link, *serial);
        }
    }

    fn check_withdrawn(&mut self, job: JobId, task: TaskIndex) {
        if !self.audit.resumed.contains(&job) {
            let story = self.audit.story(job, task);
            assert!(story.cancelled_at.is_some(), "durable: task {task} of job {job} was withdrawn too soon");
            // A local lease need not be durable.
            let run = story.last_run.filter(|&run| !(self.is_local() && self.may_be_lost(run)));
            assert_eq!(run, None, "withdrawals: task {task} of job {job} had started");
        }
    }

    fn is_durable(&self, command: &Command) -> bool {
        match command {
            Command::Submit { request, .. }
            | Command::Add { request, .. }
            | Command::Resume { request, .. } => self.audit.stored_requests.contains(request),
            Command::Cancel { job, tasks } if !self.audit.resumed.contains(job) => {
                self.ledger.jobs.get(job).is_none_or(|stored| match tasks {
                    // Later tasks may have been added since.
                    Some(tasks) => !stored.progress.unfinished.contains(tasks.start),
                    None => stored.progress.unfinished.is_empty() && !stored.progress.takes_inputs(),
                })
            }
            Command::Remove(job) => !self.ledger.jobs.contains_key(job),
            _ => true,
        }
    }

    /// The worker now forgets these results, so each must be durable unless its task was given up.
    fn check_committed(&mut self, link: LinkId, serial: u64) {
        let Some(process) = self.network.host_of(link).and_then(|host| self.hosts[host].process.as_ref())
        else {
            return;
        };
        let Some(reports) = self.audit.reported.get_mut(&process.id).filter(|_| process.link == Some(link))
        else {
            return;
        };
        let later = reports.split_off(&(serial + 1));
        for run in std::mem::replace(reports, later).into_values().flatten() {
            let is_safe =
                self.audit.recorded.contains(&run) || self.may_be_lost(run) || self.may_lose_race(run);
            assert!(is_safe, "durable: the result of {:?} was acknowledged and not stored", self.runs[run]);
        }
    }

    /// For a cluster that has been idle and free of faults for a while.
    pub(crate) fn audit_aftermath(&mut self) {
        for process in self.hosts.iter().filter_map(|host| host.process.as_ref()) {
            let kept = self.audit.known_jobs.iter().find(|(worker, _)| *worker == process.id);
            assert_eq!(kept, None, "memory: a worker keeps a job that has ended");
        }
        for (&job, stored) in &self.ledger.jobs {
            assert!(stored.is_retired, "liveness: the hook of job {job} never ran");
            for task in 0..stored.progress.total {
                let is_success = stored.progress.state_of(task) == TaskState::Succeeded;
                assert_eq!(
                    is_success,
                    self.audit.has_succeeded(job, task),
                    "one result: task {task} of job {job}"
                );
            }
        }
        for job in self.ledger.jobs.keys().copied().collect::<Vec<JobId>>() {
            let loads = self.audit.loads;
            self.explain(job);
            assert!(self.audit.loads > loads, "memory: the head keeps job {job}, which has ended");
        }
    }
}
