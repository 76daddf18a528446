//! The core's worker under a lock, and the threads that run its attempts.
//!
//! A thread that finishes an attempt tells the core so itself, and takes the next attempt from its answer. So a
//! steady stream of tasks wakes no other thread. What needs the main thread is left for it as a chore.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use oarsman_core::worker::{Effect, Event, Launch, Signal, Worker};
use oarsman_exec::linux::now;
use oarsman_exec::{Assignment, Bundle, Control, Host, JobSite, Sink, Slot};
use oarsman_link::Sender;
use oarsman_model::relay::{Ancestors, RelayKey};
use oarsman_model::search::Finding;
use oarsman_model::worker::FromWorker;
use oarsman_model::{AttemptId, Chunk, JobId, Moment, TaskResult, Up, task_number};
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::Notify;

const STACK: usize = 256 * 1024;
/// So many attempts may be syncing or sending their files while others use their slots.
const MOST_FINISHING: usize = 32;

pub(super) enum Chore {
    Signal(Arc<Control>, Signal),
    Deadline(Moment),
    Reconnect,
    StartRelay(RelayKey, Ancestors),
    /// The job's runners go, and with its site its staged files.
    Discard(JobId, Arc<JobSite>),
    Exit,
}

pub(super) struct Slots {
    pub host: Host,
    mark: String,
    state: Mutex<State>,
    has_work: Condvar,
    has_credit: Condvar,
    /// There is a chore, or a timer that is earlier than the main thread knows.
    pub needs_main: Notify,
}

struct State {
    core: Worker,
    uplink: Option<Sender<Up>>,
    sites: HashMap<JobId, Arc<JobSite>>,
    controls: HashMap<AttemptId, Arc<Control>>,
    to_start: VecDeque<Start>,
    /// Threads that will look at `to_start` before they do anything else.
    available: usize,
    /// How many more may be made. Each holds descriptors, also while its attempt is finishing.
    spare_threads: u64,
    finishing: usize,
    chores: Vec<Chore>,
    main_wakes_at: Moment,
}

struct Start {
    launch: Launch,
    site: Arc<JobSite>,
    control: Arc<Control>,
}

impl Slots {
    pub fn new(core: Worker, host: Host, mark: String) -> Arc<Self> {
        let (sites, controls, to_start, chores) = Default::default();
        let state = State {
            core,
            uplink: None,
            sites,
            controls,
            to_start,
            available: 0,
            spare_threads: oarsman_exec::linux::attempts_within_open_files(),
            finishing: 0,
            chores,
            main_wakes_at: Moment::NEVER,
        };
        let (has_work, has_credit, needs_main) = Default::default();
        Arc::new(Self { host, mark, state: Mutex::new(state), has_work, has_credit, needs_main })
    }

    pub fn handle(self: &Arc<Self>, event: Event) {
        self.step(&mut self.state.lock(), event, 0);
    }

    /// Tells the core of a new link, or that there is none. The old one is returned.
    pub fn set_uplink(self: &Arc<Self>, uplink: Option<Sender<Up>>) -> Option<Sender<Up>> {
        let mut state = self.state.lock();
        let old = state.uplink.take();
        self.step(&mut state, Event::Disconnected, 0);
        state.uplink = uplink;
        if state.uplink.is_some() {
            self.step(&mut state, Event::Connected, 0);
        }
        old
    }

    /// The addresses of the relay to dial; None for the head.
    pub fn parent(&self) -> Option<Vec<String>> {
        self.state.lock().core.parent().map(<[String]>::to_vec)
    }

    pub fn send(&self, message: &Up) {
        self.state.lock().uplink.iter().for_each(|uplink| uplink.send(message));
    }

    /// For the main thread: what it has to do now, and when to tick.
    pub fn take_chores(&self) -> (Vec<Chore>, Moment) {
        let mut state = self.state.lock();
        state.main_wakes_at = state.core.next_wake();
        (std::mem::take(&mut state.chores), state.main_wakes_at)
    }

    /// `taken` is the number of starts that the calling thread will take itself.
    fn step(self: &Arc<Self>, state: &mut State, event: Event, taken: usize) {
        let (was_congested, waiting_before) = (state.core.is_congested(), state.to_start.len());
        state.core.handle(now(), event);
        while let Some(effect) = state.core.poll_effect() {
            self.carry_out(state, effect);
        }
        for _ in waiting_before + taken..state.to_start.len() {
            self.has_work.notify_one();
        }
        // If no thread can be had now, an earlier one takes the start when it is done, or the next event tries again.
        while state.available < state.to_start.len() && state.spare_threads > 0 && self.add_thread() {
            state.spare_threads -= 1;
            state.available += 1;
        }
        if was_congested && !state.core.is_congested() {
            self.has_credit.notify_all();
        }
        if !state.chores.is_empty() || state.core.next_wake() < state.main_wakes_at {
            state.main_wakes_at = state.core.next_wake();
            self.needs_main.notify_one();
        }
    }

    fn carry_out(&self, state: &mut State, effect: Effect) {
        match effect {
            Effect::Send(message) => match (&state.uplink, matches!(message, FromWorker::Heartbeat { .. })) {
                (Some(uplink), true) => uplink.send_urgent(&Up::Worker(message)),
                (Some(uplink), false) => uplink.send(&Up::Worker(message)),
                (None, _) => {}
            },
            Effect::StartRelay(key, ancestors) => state.chores.push(Chore::StartRelay(key, ancestors)),
            Effect::Start(launch) => {
                let AttemptId { job, task, number } = launch.attempt;
                let site = state
                    .sites
                    .entry(job)
                    .or_insert_with(|| Arc::new(JobSite::new(&self.host, job, launch.spec.clone())));
                let control =
                    Arc::new(Control::new(format!("{}/{job}/{}/{number}", self.mark, task_number(task))));
                state.controls.insert(launch.attempt, control.clone());
                state.to_start.push_back(Start { launch, site: site.clone(), control });
            }
            Effect::Signal(attempt, signal) => {
                state.chores.extend(
                    state.controls.get(&attempt).map(|control| Chore::Signal(control.clone(), signal)),
                );
            }
            Effect::Advise(attempt, advice) => {
                state.controls.get(&attempt).into_iter().for_each(|control| control.advisor.advise(advice))
            }
            Effect::Forget(job) => {
                state.chores.extend(state.sites.remove(&job).map(|site| Chore::Discard(job, site)))
            }
            Effect::Deadline(deadline) => state.chores.push(Chore::Deadline(deadline)),
            Effect::Reconnect => state.chores.push(Chore::Reconnect),
            Effect::Exit => state.chores.push(Chore::Exit),
        }
    }

    fn add_thread(self: &Arc<Self>) -> bool {
        let slots = self.clone();
        std::thread::Builder::new()
            .name("slot".into())
            .stack_size(STACK)
            .spawn(move || slots.run_attempts())
            .is_ok()
    }

    fn run_attempts(self: Arc<Self>) {
        let mut slot = Slot::for_this_thread();
        let mut state = self.state.lock();
        loop {
            let Some(Start { launch, site, control }) = state.to_start.pop_front() else {
                self.has_work.wait(&mut state);
                continue;
            };
            state.available -= 1;
            drop(state);
            let Launch { attempt, count, inputs, grant, spec, hosts } = launch;
            let inputs = inputs.as_ref().map(|(rows, row)| (&**rows, *row));
            let tasks = attempt.task..attempt.task.saturating_add(count);
            let work = Assignment {
                attempt,
                values: inputs
                    .filter(|_| spec.function().is_none())
                    .map(|(rows, row)| rows.row(row).collect()),
                bundle: inputs.map(|(pack, row)| Bundle { tasks, pack, first: attempt.task - row as u32 }),
                slot: grant.slot,
                memory: grant.resources.memory,
                gpus: &grant.gpus,
                hosts: &hosts,
                host: &self.host,
                site: &site,
                control: &control,
            };
            let mut news = News { slots: &self, attempt, control: &control, is_finishing: false };
            let result = slot.run(&work, &mut news);
            drop(site);
            state = self.state.lock();
            state.controls.remove(&news.attempt);
            state.finishing -= usize::from(news.is_finishing);
            state.available += 1;
            self.step(&mut state, Event::Finished(attempt.job, result), 1);
        }
    }
}

struct News<'a> {
    slots: &'a Arc<Slots>,
    attempt: AttemptId,
    control: &'a Control,
    is_finishing: bool,
}

impl<'a> News<'a> {
    fn await_credit(&self) -> MutexGuard<'a, State> {
        let mut state = self.slots.state.lock();
        // A killed task has at most a pipe's worth left, and must not wait for a head that may never answer.
        while state.core.is_congested() && !self.control.is_killed() {
            self.slots.has_credit.wait_for(&mut state, Duration::from_millis(200));
        }
        state
    }
}

impl Sink for News<'_> {
    fn output(&mut self, chunk: Chunk) {
        self.slots.step(&mut self.await_credit(), Event::Output(self.attempt.job, chunk), 0);
    }

    fn progressed(&mut self, result: TaskResult) {
        let mut state = self.await_credit();
        let before = self.attempt;
        self.attempt.task = result.tasks().end;
        // A timer that is due still signals the attempt by its old name.
        let control = state.controls.get(&before).cloned();
        state.controls.extend(control.map(|control| (self.attempt, control)));
        self.slots.step(&mut state, Event::Progressed(before.job, result), 0);
        state.controls.remove(&before);
    }

    fn found(&mut self, finding: Finding) {
        self.slots.step(&mut self.await_credit(), Event::Found(self.attempt.job, finding), 0);
    }

    fn narrowed(&mut self, end: u32) {
        self.slots.handle(Event::Narrowed(self.attempt, end));
    }

    fn exited(&mut self) {
        let mut state = self.slots.state.lock();
        if state.finishing < MOST_FINISHING {
            state.finishing += 1;
            self.is_finishing = true;
            self.slots.step(&mut state, Event::Exited(self.attempt), 0);
        }
    }
}
