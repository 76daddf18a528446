//! Clients, which repeat a command with the same request id until they hear an answer.

use std::collections::BTreeMap;
use std::time::Duration;

use oarsman_core::head::{Event, LinkId};
use oarsman_model::client::{Answer, Command, NewJob, Reply, Steering, WorkerState};
use oarsman_model::{Intake, JobId, RequestId, Span};

use crate::cluster::{Cluster, Step};
use crate::host::name_of;
use crate::workload::pages_of;
use crate::{HostId, Workload, secs};

const RETRY: Duration = secs(1);

#[derive(Default)]
pub(crate) struct Clients {
    calls_made: usize,
    unanswered: BTreeMap<usize, Command>,
    calls_by_link: BTreeMap<LinkId, usize>,
    /// The last reply to the newest call.
    latest_reply: Option<Reply>,
}

impl Clients {
    pub fn are_answered(&self) -> bool {
        self.unanswered.is_empty()
    }

    pub fn command_on(&self, link: LinkId) -> Option<&Command> {
        self.unanswered.get(self.calls_by_link.get(&link)?)
    }
}

/// Each of these runs the cluster until the head has answered, and panics on a refusal.
impl Cluster {
    pub fn submit(&mut self, workload: Workload) -> JobId {
        let job = self.prepare(workload);
        self.submit_all(vec![job])[0]
    }

    /// For jobs from [`Self::prepare`], which may depend on each other by their places.
    pub fn submit_all(&mut self, jobs: Vec<NewJob>) -> Vec<JobId> {
        let request = self.new_request();
        match self.demand(Command::Submit { request, jobs }) {
            Answer::JobIds(jobs) => jobs,
            other => panic!("a submission was answered with {other:?}"),
        }
    }

    pub fn add(&mut self, job: JobId, count: u32, intake: Intake) {
        let command = self.addition(job, count, intake);
        self.demand(command);
    }

    pub fn cancel(&mut self, job: JobId, tasks: Option<Span>) {
        self.demand(Command::Cancel { job, tasks });
    }

    pub fn resume(&mut self, job: JobId, failed: bool) {
        let request = self.new_request();
        self.demand(Command::Resume { request, job, failed });
    }

    pub fn steer(&mut self, host: HostId, action: Steering) {
        self.demand(Command::Steer { worker: name_of(host), action });
    }

    pub fn explain(&mut self, job: JobId) -> String {
        match self.demand(Command::Explain(job)) {
            Answer::Explanation(lines) => lines.join("\n"),
            other => panic!("`explain` was answered with {other:?}"),
        }
    }

    pub fn worker_state(&mut self, host: HostId) -> Option<WorkerState> {
        match self.demand(Command::Workers) {
            Answer::Workers(views) => {
                views.iter().find(|view| view.name == name_of(host)).map(|view| view.state)
            }
            other => panic!("`workers` was answered with {other:?}"),
        }
    }

    pub fn demand(&mut self, command: Command) -> Answer {
        self.call(command);
        self.run_until(|cluster| cluster.clients.latest_reply.is_some());
        let reply = self.clients.latest_reply.take().expect("the wait ended with a reply");
        reply.unwrap_or_else(|refusal| panic!("the head refused: {refusal}"))
    }
}

impl Cluster {
    /// Makes a job of the workload without submitting it.
    pub fn prepare(&mut self, workload: Workload) -> NewJob {
        let job = workload.as_job(self.workloads.len());
        self.workloads.push(workload);
        job
    }

    pub(crate) fn new_request(&mut self) -> RequestId {
        RequestId(self.random.bits().into())
    }

    pub(crate) fn addition(&mut self, job: JobId, count: u32, intake: Intake) -> Command {
        let pages =
            self.ledger.jobs.get(&job).map(|stored| pages_of(&stored.spec, count)).unwrap_or_default();
        Command::Add { request: self.new_request(), job, pages, intake }
    }

    /// Does not wait for the answer.
    pub(crate) fn call(&mut self, command: Command) {
        self.audit.note_command(&command);
        self.clients.calls_made += 1;
        self.clients.unanswered.insert(self.clients.calls_made, command);
        self.clients.latest_reply = None;
        self.schedule(self.now, Step::Call(self.clients.calls_made));
    }

    pub(crate) fn place_call(&mut self, call: usize) {
        let Some(command) = self.clients.unanswered.get(&call).cloned() else { return };
        self.schedule(self.now + RETRY, Step::Call(call));
        if self.head.is_up() && self.now >= self.head.frozen_until {
            let link = self.network.next_link();
            self.clients.calls_by_link.insert(link, call);
            self.tell_head(Event::Client(link, command));
        }
    }

    pub(crate) fn hear_reply(&mut self, link: LinkId, reply: Reply) {
        let call = self.clients.calls_by_link.remove(&link).expect("a command gets one reply");
        let is_heard = !self.random.percent(self.settings.lost_replies_percent);
        if is_heard && self.clients.unanswered.remove(&call).is_some() && call == self.clients.calls_made {
            self.clients.latest_reply = Some(reply);
        }
    }
}
