//! Runs a search where the user wants it, shows how it stands, and stops it at the time limit or at a signal.

use std::collections::VecDeque;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use oarsman::{Directory, ErrorKind, Goal, Program, Result, SearchOptions, Searching, Standing};
use oarsman_model::JobId;
use oarsman_optimize::jobs::OnPool;
use oarsman_optimize::{Brancher, Explorer, Limits, Order, Start};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::Settings;
use super::answer::{Unit, gap};
use crate::run::Screen;
use crate::text::{self, say};

/// About what it takes to start a job and end it.
const HEAD_START: Duration = Duration::from_millis(80);
/// An instance that takes longer to prepare has nodes too slow for a head start.
const QUICK_PREPARATION: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(20);
const BETWEEN_DRAWINGS: Duration = Duration::from_millis(500);
/// Without a terminal.
const BETWEEN_LINES: Duration = Duration::from_secs(10);
/// Runners that have worked for hours report only every ten seconds.
const RATE_WINDOW: Duration = Duration::from_secs(30);

pub struct OnPlacement<'a> {
    pub directory: &'a Directory,
    pub program: Program,
    pub settings: &'a Settings,
    pub limits: Limits,
    pub unit: Unit,
    pub started: Instant,
    pub name: String,
}

pub struct Explored {
    pub standing: Standing<Order>,
    pub job: Option<JobId>,
    pub is_interrupted: bool,
}

impl Explorer for OnPlacement<'_> {
    type Output = Result<Explored>;

    fn explore<B: Brancher>(self, problem: B::Problem, start: Start) -> Result<Explored> {
        let (pool, name) = (
            self.settings.placement.pool(self.directory, self.program)?,
            format!("{}-{}", self.name, B::NAME),
        );
        if self.settings.fresh {
            pool.delete(&name)
                .or_else(|error| if error.kind == ErrorKind::NoSuchJob { Ok(()) } else { Err(error) })?;
        }
        let mut options = SearchOptions::from(Goal::Minimize);
        (options.cutoff, options.known) = (start.best.is_none().then_some(start.cutoff), start.best);
        let is_quick = !self.settings.placement.cluster && self.started.elapsed() < QUICK_PREPARATION;
        options.head_start = if is_quick { HEAD_START.min(self.time_left()) } else { Duration::ZERO };
        options.job.name = Some(name);
        // Workers need no file of the caller's.
        options.job.folder = Some("/".into());
        let is_interrupted = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            // The second one ends the process, should the head not answer.
            signal_hook::flag::register_conditional_shutdown(signal, 130, is_interrupted.clone())?;
            signal_hook::flag::register(signal, is_interrupted.clone())?;
        }
        let mut search = match pool.search_with::<OnPool<B>>(options.clone(), &problem) {
            // Another call is at work on the same instance, and has the name.
            Err(error) if error.kind == ErrorKind::Invalid && !self.settings.placement.cluster => {
                say!("{error}, so this search cannot be resumed");
                options.job.name = None;
                pool.search_with(options.clone(), &problem)
            }
            started => started,
        }?;
        drop(problem);
        let job = search.job().filter(|_| options.job.name.is_some());
        if let Some(job) = job.filter(|_| search.is_resumed() && !self.settings.quiet) {
            say!("going on with job {job}; --fresh starts anew");
        }
        let has_ended = self.watch(&mut search, &is_interrupted)?;
        let standing = if has_ended { search.finish() } else { search.stop() }?;
        Ok(Explored {
            is_interrupted: is_interrupted.load(Ordering::Relaxed) && !standing.proved,
            standing,
            job,
        })
    }
}

impl OnPlacement<'_> {
    fn time_left(&self) -> Duration {
        self.limits
            .deadline
            .map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()))
    }

    /// Returns whether the search has ended.
    fn watch<B: Brancher>(
        &self,
        search: &mut Searching<OnPool<B>>,
        is_interrupted: &AtomicBool,
    ) -> Result<bool> {
        let screen = Screen::with_bar(true, self.settings.quiet);
        let pause = if screen.has_bar() { BETWEEN_DRAWINGS } else { BETWEEN_LINES };
        let (mut next_look, mut samples) =
            (Instant::now() + if screen.has_bar() { TICK } else { pause }, VecDeque::new());
        while !search.wait(TICK.min(self.time_left()))? {
            if is_interrupted.load(Ordering::Relaxed) || self.time_left().is_zero() {
                return Ok(false);
            }
            let now = Instant::now();
            // The head may be away, which holds up neither the search nor this.
            if !self.settings.quiet
                && (now >= next_look || samples.is_empty())
                && let Ok(standing) = search.standing()
            {
                samples.push_back((now, standing.nodes));
                samples.pop_front_if(|(at, _)| now - *at > RATE_WINDOW);
                let line = self.describe(&standing, samples[0]);
                if screen.has_bar() {
                    screen.draw_line(&line);
                } else if now >= next_look {
                    say!("{line}");
                }
                // A look costs the head more as the cluster grows.
                next_look = now + pause.max(20 * now.elapsed());
            }
        }
        Ok(true)
    }

    fn describe(&self, standing: &Standing<Order>, (since, nodes_then): (Instant, u64)) -> String {
        let best = text::or_dash(standing.best.as_ref().map(|(cost, _)| self.unit.text(*cost)));
        let gap = text::or_dash(gap(standing).map(|gap| format!("{:.2}%", 100.0 * gap)));
        let rate = standing.nodes.saturating_sub(nodes_then) as f64 / since.elapsed().as_secs_f64();
        format!(
            "best {best}  bound {}  gap {gap}  {} nodes  {} nodes/s  {}",
            self.unit.text(standing.bound),
            magnitude(standing.nodes as f64),
            magnitude(rate),
            text::duration(self.started.elapsed()),
        )
    }
}

fn magnitude(number: f64) -> String {
    let prefix =
        [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|&(least, _)| number >= least);
    prefix.map_or_else(|| format!("{number:.0}"), |(unit, letter)| format!("{:.1}{letter}", number / unit))
}

impl Explored {
    /// Once the answer is out. A served job stays on record until it is cleaned.
    pub fn conclude(self, directory: &Directory, settings: &Settings) -> Result<ExitCode> {
        match self.job {
            // Another call may be reading it still, and then removes it.
            Some(job @ JobId::Run(_)) if self.standing.proved => drop(directory.remove_run(job)),
            Some(job) if !self.standing.proved && !settings.quiet => {
                say!("job {job} has stopped; the same command goes on with it")
            }
            _ => {}
        }
        Ok(if self.is_interrupted { ExitCode::from(130) } else { ExitCode::SUCCESS })
    }
}
