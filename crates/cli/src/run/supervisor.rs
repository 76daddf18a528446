//! The main thread of a run: it hears from the head, the inputs and the user's signals, and decides when to stop.

use std::process::ExitCode;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use libc::{SIGHUP, SIGINT, SIGTERM, SIGTSTP};
use oarsman::{Client, Error, ErrorKind, Result};
use oarsman_exec::linux::{is_ignored, unblock_signals};
use oarsman_model::client::NewJob;
use oarsman_model::{Intake, JobId, JobSpec, Progress};
use oarsman_node::Notice;
use oarsman_node::history::History;
use oarsman_node::local::{LocalRun, RunLedger, RunOptions};
use oarsman_node::printer::Printer;
use oarsman_node::worker::Order;

use super::Screen;
use crate::job::Feed;
use crate::report::summary;
use crate::text::say;

const REDRAW: Duration = Duration::from_millis(200);
/// So long a full disk may take to have room again.
const LONGEST_STALL: Duration = Duration::from_secs(30);
/// After a signal, so long the last results may wait for a reader of the output, such as a pager.
const LAST_OUTPUT: Duration = Duration::from_secs(2);
/// A stream is read no further ahead of the tasks, so that an endless one fills no disk.
const READ_AHEAD: u32 = 2_000_000;

pub struct Plan {
    pub state: oarsman_ledger::StateDir,
    pub ledger: RunLedger,
    pub spec: Arc<JobSpec>,
    pub progress: Progress,
    pub worker: oarsman_node::local::Workforce,
    pub screen: Screen,
    pub printer: Printer,
    pub opening: Opening,
    pub dashboard: Option<Arc<oarsman_web::Service>>,
}

pub enum Opening {
    Submit(Box<NewJob>, Box<Feed>),
    Resume { failed: bool, cut_off: bool },
}

enum Event {
    Notice(Notice),
    Signal(i32),
    /// The job is as its opening makes it, so an ending from now on is its last.
    Opened,
    /// The tasks that were read before it still run.
    StreamFailed(Error),
    OpeningFailed(Error),
    /// All that the worker reported is durable.
    Settled,
}

struct Supervisor {
    job: JobId,
    run: LocalRun,
    client: Client,
    screen: Screen,
    events: mpsc::Sender<Event>,
    is_open: bool,
    has_worker: bool,
    signal: Option<i32>,
    /// Since when the worker is gone and a signal has come.
    leaving_since: Option<Instant>,
    stalled: Option<(Instant, String)>,
    input_failure: Option<Error>,
    failure: Option<Error>,
}

pub fn supervise(
    Plan { state, ledger, spec, progress, worker, screen, printer, opening, dashboard }: Plan,
) -> Result<ExitCode> {
    let (started, job) = (Instant::now(), ledger.job);
    let (events, inbox) = mpsc::channel();
    let [for_head, for_signals, for_inputs] = std::array::from_fn(|_| events.clone());
    let heeded = [SIGINT, SIGTERM, SIGHUP, SIGTSTP]
        .into_iter()
        .filter(|&signal| signal == SIGINT || !is_ignored(signal));
    let mut signals = signal_hook::iterator::Signals::new(heeded)?;
    let notify = Arc::new(move |notice| drop(for_head.send(Event::Notice(notice))));
    let run = LocalRun::start(ledger, RunOptions { spec, progress, worker, printer, notify })?;
    dashboard.iter().try_for_each(|service| service.attach(run.head.clone()))?;
    let mut client = Client::from(run.head.clone());
    let mut supervisor = Supervisor {
        client: client.clone(),
        job,
        run,
        screen,
        events,
        is_open: false,
        has_worker: true,
        signal: None,
        leaving_since: None,
        stalled: None,
        input_failure: None,
        failure: None,
    };
    std::thread::Builder::new().spawn(move || {
        unblock_signals();
        signals.forever().try_for_each(|signal| for_signals.send(Event::Signal(signal))).is_ok()
    })?;
    std::thread::Builder::new().spawn(move || {
        if let Err(error) = open(&mut client, job, opening, &for_inputs) {
            drop(for_inputs.send(Event::OpeningFailed(error)));
        }
    })?;
    let mut next_draw = started + REDRAW;
    loop {
        if inbox
            .recv_timeout(next_draw.saturating_duration_since(Instant::now()))
            .is_ok_and(|event| supervisor.heed(event))
        {
            break;
        }
        if Instant::now() >= next_draw {
            next_draw = Instant::now() + REDRAW;
            if supervisor.tick() {
                break;
            }
        }
    }
    History::record(&state, &supervisor.run.head, job);
    supervisor.conclude(started.elapsed())
}

/// Runs on a thread of its own, since both inputs and commits may take for ever.
fn open(client: &mut Client, job: JobId, opening: Opening, events: &mpsc::Sender<Event>) -> Result<()> {
    let feed = match opening {
        Opening::Submit(new_job, feed) => client.submit(vec![*new_job]).map(|_| Some(feed))?,
        Opening::Resume { failed, cut_off } => {
            client.resume(job, failed)?;
            cut_off.then(|| client.add(job, Vec::new(), Intake::CutOff)).transpose().map(|_| None)?
        }
    };
    drop(events.send(Event::Opened));
    let Some(Err(error)) = feed.map(|mut feed| add_inputs(client, job, &mut feed)) else { return Ok(()) };
    // Cutting off a job that is still loading would start the tasks before a file's bad row.
    if client.job(job)?.progress.intake == Intake::Loading {
        return Err(error);
    }
    drop(events.send(Event::StreamFailed(error)));
    drop(client.add(job, Vec::new(), Intake::CutOff));
    Ok(())
}

fn add_inputs(client: &mut Client, job: JobId, feed: &mut Feed) -> Result<()> {
    while let Some(batch) = feed.next_batch()? {
        let intake = batch.intake;
        match batch.add_to(job, client) {
            Err(_) if !client.job(job)?.progress.takes_inputs() => break,
            added => added?,
        }
        while intake == Intake::Open && client.job(job)?.progress.unfinished.len() > READ_AHEAD {
            std::thread::sleep(REDRAW);
        }
    }
    Ok(())
}

impl Supervisor {
    /// Returns whether the run is over.
    fn heed(&mut self, event: Event) -> bool {
        match event {
            Event::Opened => {
                self.is_open = true;
                self.leave_if_ended();
            }
            Event::Notice(Notice::JobEnded { .. }) => self.leave_if_ended(),
            Event::StreamFailed(error) => self.input_failure = Some(error),
            Event::OpeningFailed(error) => self.fail(error),
            Event::Notice(Notice::Fatal(error)) => self.fail(error.into()),
            Event::Notice(Notice::Stranded(reason)) if self.signal.is_none() => {
                self.fail(Error::engine(crate::text::printable(&reason)))
            }
            Event::Notice(Notice::Warning(warning)) => self.screen.say(&format!("warning: {warning}")),
            Event::Notice(Notice::Stalled(cause)) => {
                cause.iter().for_each(|cause| {
                    self.screen
                        .say(&format!("warning: {cause}; trying again for {} s", LONGEST_STALL.as_secs()))
                });
                self.stalled = cause.map(|cause| (Instant::now(), cause));
            }
            Event::Notice(Notice::WorkerEnded { crashed }) => {
                self.has_worker = false;
                if crashed && self.signal.is_none() && self.failure.is_none() {
                    self.input_failure = Some(Error::engine("the process that runs the tasks was killed"));
                }
                let (head, events) = (self.run.head.clone(), self.events.clone());
                let settle = move || drop(head.settle().map(|()| events.send(Event::Settled).is_ok()));
                return self.failure.is_some() || std::thread::Builder::new().spawn(settle).is_err();
            }
            Event::Notice(Notice::Info(_) | Notice::Stranded(_) | Notice::WorkerLost(_)) => {}
            Event::Signal(SIGTSTP) => {
                self.screen.clear();
                self.run.worker.suspend();
                drop(signal_hook::low_level::emulate_default_handler(SIGTSTP));
                self.run.worker.order(Order::Continue);
                self.screen.restart_rate();
            }
            Event::Signal(signal) => {
                self.screen.hold_bar();
                let is_repeated = self.signal.replace(signal).is_some();
                self.run.worker.order(if is_repeated { Order::Kill } else { Order::Stop });
                return is_repeated && !self.has_worker;
            }
            Event::Settled => return true,
        }
        self.failure.is_some() && !self.has_worker
    }

    fn leave_if_ended(&mut self) {
        if self.is_open && self.client.job(self.job).is_ok_and(|record| record.progress.has_ended()) {
            self.run.worker.order(Order::Drain);
        }
    }

    /// Nothing more can be recorded, so the tasks stop.
    fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
        self.run.worker.order(Order::Stop);
    }

    /// Returns whether the run is over.
    fn tick(&mut self) -> bool {
        let is_hopeless =
            |(since, _): &mut (Instant, String)| since.elapsed() > LONGEST_STALL || self.signal.is_some();
        if let Some((_, cause)) = self.stalled.take_if(is_hopeless) {
            self.fail(Error::engine(cause));
        }
        if self.screen.has_bar()
            && self.signal.is_none()
            && let Ok(status) = self.client.status(self.job)
        {
            self.screen.draw(&status);
        }
        if self.signal.is_some() && !self.has_worker {
            return self.leaving_since.get_or_insert_with(Instant::now).elapsed() > LAST_OUTPUT
                || self.failure.is_some();
        }
        self.failure.is_some() && !self.has_worker
    }

    fn conclude(mut self, elapsed: Duration) -> Result<ExitCode> {
        self.screen.clear();
        let job = self.job;
        let failure = self.failure.take().or(self.input_failure.take());
        let has_ended = self.client.job(job).is_ok_and(|record| record.progress.has_ended());
        let outcome = match failure {
            Some(error) if error.kind == ErrorKind::Engine && self.is_open => {
                Err(error.with_help(format!("go on with `oarsman resume {job}`")))
            }
            Some(error) => Err(error),
            None if has_ended => {
                summary::conclude(&mut self.client, job, Some(elapsed), self.screen.is_quiet)
            }
            None => {
                // A batch system's signal may reach the worker alone.
                let signal = self.signal.unwrap_or(SIGTERM);
                if let Ok(record) = self.client.job(job) {
                    // The terminal has echoed `^C` there.
                    let start = if self.screen.has_bar() { "\r" } else { "" };
                    say!("{start}{}", summary::interruption(job, &record.progress));
                }
                Ok(ExitCode::from(128 + signal as u8))
            }
        };
        self.run.close();
        outcome
    }
}
