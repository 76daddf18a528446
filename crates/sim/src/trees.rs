//! The process tree of each attempt: it works in stretches between chunks of output, and obeys signals.

use std::sync::Arc;
use std::time::Duration;

use oarsman_core::worker::{Event, Grant, Launch, SETUP, Signal};
use oarsman_model::{AttemptId, Chunk, JobSpec, Outcome, OutputPlace, Stream, TaskResult, WorkerId};

use crate::bundles::Bundle;
use crate::cluster::{Cluster, Step};
use crate::host::WorkerStep;
use crate::search::{Exploration, nodes_of};
use crate::workload::place_of;
use crate::{Fault, HostId, Task, millis};

/// What a task takes to clean up when it is asked to stop.
const CLEANING_UP: Duration = millis(30);
const LONGEST_REAPING: Duration = Duration::from_micros(200);

/// Counts all starts in a cluster. Output and results carry it, which shows whose they really are.
pub(crate) type RunId = usize;

/// One start of a task or of a set-up, as it really went.
#[derive(Clone, Debug)]
pub struct Run {
    pub attempt: AttemptId,
    pub host: HostId,
    pub worker: WorkerId,
    pub grant: Grant,
    pub started: Duration,
    pub ended: Option<Duration>,
    /// None while it lasts, and if it went down with its worker.
    pub outcome: Option<Outcome>,
    /// The time for which it made progress, as of its last change.
    pub worked: Duration,
    /// The time that it spent on its storage before that, waiting included.
    pub read: Duration,
    pub(crate) chunks: u32,
}

pub(crate) struct Tree {
    pub spec: Arc<JobSpec>,
    task: Task,
    outcome: Outcome,
    stretch: Duration,
    stretch_left: Duration,
    pub working_since: Option<Duration>,
    pub is_paused: bool,
    pub is_stopped: bool,
    is_reading: bool,
    is_writing: bool,
    pub bundle: Option<Bundle>,
    pub exploration: Option<Exploration>,
}

impl Tree {
    pub fn shorten(&mut self, by: Duration) {
        self.stretch_left = self.stretch_left.saturating_sub(by);
    }
}

pub(crate) fn author_of(output: &[u8]) -> RunId {
    RunId::from_le_bytes(*output.first_chunk().expect("all output starts with its run"))
}

pub(crate) fn place_of_chunk(attempt: AttemptId, chunk: u32) -> OutputPlace {
    let offset = u64::from(chunk) * Chunk::MAX_BYTES as u64;
    OutputPlace { task: attempt.task, attempt: attempt.number, stream: Stream::STDOUT, offset }
}

impl Cluster {
    pub(crate) fn start_run(
        &mut self,
        host: HostId,
        Launch { attempt, count, spec, grant, inputs, .. }: Launch,
    ) {
        if let Some((pack, _)) = inputs.filter(|_| spec.search().is_some()) {
            return self.start_exploring(
                host,
                attempt,
                spec,
                grant,
                Exploration::new(nodes_of(pack.packed_bytes())),
            );
        }
        let is_bundle = spec.function().is_some() && attempt.task != SETUP;
        let bundle = is_bundle.then(|| self.begin_bundle(host, attempt.task..attempt.task + count));
        self.start_task(host, attempt, spec, grant, bundle, false);
    }

    fn start_exploring(
        &mut self,
        host: HostId,
        attempt: AttemptId,
        spec: Arc<JobSpec>,
        grant: Grant,
        exploration: Exploration,
    ) {
        let (run, time) = (self.runs.len(), exploration.duration().div_f64(self.hosts[host].machine.speed));
        self.start_task(host, attempt, spec, grant, None, false);
        self.alter(run, |tree| {
            if tree.outcome == Outcome::SUCCESS {
                (tree.stretch_left, tree.exploration) =
                    (Duration::from_micros(time.as_micros() as u64), Some(exploration));
            }
        });
        self.plan_step(run);
    }

    pub(crate) fn start_task(
        &mut self,
        host: HostId,
        attempt: AttemptId,
        spec: Arc<JobSpec>,
        grant: Grant,
        bundle: Option<Bundle>,
        is_paused: bool,
    ) {
        let (workload, machine) = (&self.workloads[place_of(&spec)], &self.hosts[host].machine);
        let (mut task, is_broken) = if attempt.task == SETUP {
            (Task { duration: workload.setup_time, ..Task::default() }, machine.fails_setups)
        } else {
            ((workload.task)(attempt.task), machine.fails_tasks)
        };
        if is_broken {
            task = Task {
                duration: task.duration.min(millis(5)),
                failing_attempts: u32::MAX,
                ..Task::default()
            };
        }
        let outcome = if task.memory > grant.resources.memory {
            Outcome::OutOfMemory
        } else if attempt.number > task.failing_attempts {
            Outcome::SUCCESS
        } else if bundle.is_none() {
            Outcome::Exited(1)
        } else if task.kills_runner {
            Outcome::RunnerExited(1)
        } else {
            Outcome::Raised(String::new())
        };
        task.chunks *= u32::from(bundle.is_none());
        let storage = workload.storage.filter(|_| task.reads > 0);
        let stretch = Duration::from_micros(
            (task.duration.as_micros() as f64 / machine.speed) as u64 / u64::from(task.chunks + 1),
        );
        let Some(process) = &mut self.hosts[host].process else { return };
        let (run, worker) = (self.runs.len(), process.id);
        process.runs.insert(attempt, run);
        let (ended, worked, read, chunks) = Default::default();
        self.runs.push(Run {
            attempt,
            host,
            worker,
            grant,
            started: self.now,
            ended,
            outcome: None,
            worked,
            read,
            chunks,
        });
        let (working_since, is_stopped, is_writing) = Default::default();
        let tree = Tree {
            spec,
            task,
            outcome,
            stretch,
            stretch_left: stretch,
            working_since,
            is_paused,
            is_stopped,
            is_reading: storage.is_some(),
            is_writing,
            bundle,
            exploration: None,
        };
        self.trees.insert(run, tree);
        self.audit_start(run);
        storage.into_iter().for_each(|storage| self.begin_read(storage, run, task.reads));
        self.alter(run, |_| {});
    }

    pub(crate) fn end_reading(&mut self, run: RunId) {
        self.alter(run, |tree| tree.is_reading = false);
    }

    /// Books the work done so far, makes the change, and lets the tree work on if it can.
    pub(crate) fn alter(&mut self, id: RunId, change: impl FnOnce(&mut Tree)) {
        let Some(tree) = self.trees.get_mut(&id) else { return };
        let run = &mut self.runs[id];
        let worked = tree.working_since.take().map_or(Duration::ZERO, |since| self.now - since);
        run.worked += worked;
        tree.stretch_left -= worked;
        if tree.is_reading {
            run.read = run.ended.unwrap_or(self.now) - run.started;
        }
        change(tree);
        if !(tree.is_paused
            || tree.is_reading
            || tree.is_writing
            || run.ended.is_some()
            || self.hosts[run.host].is_asleep)
        {
            tree.working_since = Some(self.now);
            let time = self.now + tree.stretch_left;
            self.schedule(time, Step::Work(id));
            self.audit_progress(id);
        }
    }

    pub(crate) fn set_asleep(&mut self, host: HostId, is_asleep: bool) {
        self.hosts[host].is_asleep = is_asleep;
        self.runs_on(host).into_iter().for_each(|run| self.alter(run, |_| {}));
    }

    pub(crate) fn signal(&mut self, run: RunId, signal: Signal) {
        match signal {
            Signal::Pause | Signal::Resume => {
                self.alter(run, |tree| tree.is_paused = signal == Signal::Pause)
            }
            Signal::Kill => {
                self.exit(run, Outcome::Interrupted);
                self.alter(run, |tree| tree.is_stopped = true);
            }
            Signal::Stop => self.alter(run, |tree| {
                (tree.outcome, tree.is_stopped, tree.is_reading) = (Outcome::Interrupted, true, false);
                if !tree.task.ignores_stop {
                    (tree.task, tree.is_writing, tree.stretch_left) = (Task::default(), false, CLEANING_UP);
                }
            }),
        }
    }

    pub(crate) fn finish_stretch(&mut self, id: RunId) {
        let is_due =
            |tree: &&Tree| tree.working_since.is_some_and(|since| since + tree.stretch_left == self.now);
        let Some(tree) = self.trees.get(&id).filter(is_due) else { return };
        let Run { host, chunks, attempt, .. } = self.runs[id];
        if chunks < tree.task.chunks {
            self.alter(id, |tree| tree.is_writing = true);
            self.hosts[host].process.iter_mut().for_each(|process| process.writers.push_back(id));
            self.schedule_for_worker(host, self.now, WorkerStep::Tell(Event::Tick));
        } else if tree.task.is_poison {
            self.audit.note_poisoning(self.runs[id].worker, attempt);
            let fault =
                if self.random.percent(75) { Fault::KillWorker(host) } else { Fault::KillMachine(host) };
            self.inject(fault);
        } else {
            self.exit(id, tree.outcome.clone());
        }
    }

    pub(crate) fn next_output(&mut self, host: HostId) -> Option<Event> {
        let writers = &mut self.hosts[host].process.as_mut()?.writers;
        let is_writing = |run: &RunId| self.runs[*run].ended.is_none() && self.trees[run].is_writing;
        let id = std::iter::from_fn(|| writers.pop_front()).find(is_writing)?;
        self.alter(id, |tree| (tree.is_writing, tree.stretch_left) = (false, tree.stretch));
        let run = &mut self.runs[id];
        let mut chunk =
            Chunk { place: place_of_chunk(run.attempt, run.chunks), bytes: vec![0; Chunk::MAX_BYTES] };
        chunk.bytes[..size_of::<RunId>()].copy_from_slice(&id.to_le_bytes());
        run.chunks += 1;
        Some(Event::Output(run.attempt.job, chunk))
    }

    fn exit(&mut self, run: RunId, outcome: Outcome) {
        if self.runs[run].ended.is_none() {
            (self.runs[run].ended, self.runs[run].outcome) = (Some(self.now), Some(outcome));
            self.alter(run, |_| {});
            let is_in_runner = self.trees[&run].bundle.is_some();
            let time = if is_in_runner { self.now } else { self.now + self.random.up_to(LONGEST_REAPING) };
            self.schedule_for_worker(
                self.runs[run].host,
                time,
                WorkerStep::Reap { run, has_announced_exit: is_in_runner },
            );
        }
    }

    /// Ends a tree that no worker will reap.
    pub(crate) fn destroy(&mut self, run: RunId) {
        self.runs[run].ended.get_or_insert(self.now);
        self.alter(run, |_| {});
        self.trees.remove(&run);
    }

    pub(crate) fn reap(&mut self, id: RunId, has_announced_exit: bool) {
        let Run { attempt, host, .. } = self.runs[id];
        if !has_announced_exit && self.runs[id].outcome == Some(Outcome::SUCCESS) {
            self.end_exploration(id);
        }
        if !has_announced_exit && self.random.percent(30) {
            let time = self.after_disk_access();
            self.schedule_for_worker(host, time, WorkerStep::Reap { run: id, has_announced_exit: true });
            return self.tell_worker(host, Event::Exited(attempt));
        }
        let mut tree = self.trees.remove(&id).expect("a tree is reaped once");
        if let Some(process) = &mut self.hosts[host].process {
            process.runs.remove(&attempt);
        }
        match tree.bundle.take() {
            Some(bundle) => self.go_on_with(bundle, id, tree),
            None => self.tell_worker(host, Event::Finished(attempt.job, self.result_of(id))),
        }
    }

    pub(crate) fn result_of(&self, id: RunId) -> TaskResult {
        let run = &self.runs[id];
        let outcome = run.outcome.clone().expect("only a tree that has exited is reaped");
        let mut result = TaskResult::bare(run.attempt.task, run.attempt.number, outcome);
        result.usage.wall_micros = (run.ended.unwrap_or(self.now) - run.started).as_micros() as u64;
        let workload = self.ledger.jobs.get(&run.attempt.job).map(|job| &self.workloads[place_of(&job.spec)]);
        if workload.is_some_and(|it| !it.sleeps) {
            result.usage.cpu_micros = run.worked.as_micros() as u64;
        }
        result.usage.peak_kib = run.grant.resources.memory / 1024;
        result.stdout.tail = id.to_le_bytes().into();
        result.stdout.len = place_of_chunk(run.attempt, run.chunks).offset + result.stdout.tail.len() as u64;
        result
    }
}
