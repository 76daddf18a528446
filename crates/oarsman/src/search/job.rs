//! Starts a search on a pool, and follows it.

use std::marker::PhantomData;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use oarsman_model::search::{Ground, Incumbent, MAX_STEP_BYTES, Outset};
use oarsman_model::{Halt, JobId, Progress, Repeats, Rows, Verdict};

use super::frontier::subproblem;
use super::{Cost, Frontier, Goal, Search, SearchOptions};
use crate::task::runner::guarded;
use crate::{Delivery, Error, ErrorKind, FunctionJob, Options, Pool, Result, Runner};

/// What is durably known of a search.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Standing<Solution> {
    pub best: Option<(Cost, Solution)>,
    /// When minimising, no solution costs less.
    pub bound: Cost,
    /// Those that were branched. Work that a fault made run again counts once.
    pub nodes: u64,
    /// When counting.
    pub solutions: u64,
    /// The whole space is accounted for.
    pub proved: bool,
}

/// Dropping it ends an unnamed search. A named one goes on if it is served, and otherwise waits to be resumed.
pub struct Searching<S: Search> {
    state: State,
    is_resumed: bool,
    search: PhantomData<fn() -> S>,
}

enum State {
    /// Within the head start.
    Ended(Ground),
    Job {
        job: Box<FunctionJob>,
        ending: mpsc::Receiver<Result<()>>,
    },
}

impl Pool {
    /// Explores the whole tree.
    pub fn search<S: Search>(&self, problem: &S::Problem, goal: Goal) -> Result<Standing<S::Solution>> {
        self.search_with::<S>(goal.into(), problem)?.finish()
    }

    /// Starts a search, or goes on with the one that has its name.
    pub fn search_with<S: Search>(
        &self,
        options: SearchOptions<S::Solution>,
        problem: &S::Problem,
    ) -> Result<Searching<S>> {
        let setup = postcard::to_stdvec(&(options.goal, problem)).map_err(unencodable)?;
        let job_options = Options { repeats: Repeats::OneAtATime, timeout: None, ..options.job.clone() };
        let (outset, nodes) = guarded(|| Ok(head_start::<S>(options, &setup)))
            .map_err(|panic| Error::new(ErrorKind::TaskFailed, panic))??;
        let runner = Runner::of_own(S::NAME, setup)?;
        if nodes.is_empty() {
            let ground = Ground { best: outset.best, counts: outset.counts, ..Ground::default() };
            return Ok(Searching { state: State::Ended(ground), is_resumed: false, search: PhantomData });
        }
        if let Some(name) = &job_options.name {
            match self.resume_search(name) {
                Err(error) if error.kind == ErrorKind::NoSuchJob => {}
                resumed => return resumed,
            }
        }
        let mut job = self.open_job(runner, &job_options, Some(outset))?;
        job.seal(vec![Rows::pack(1, nodes)])?;
        Searching::follow(job, false)
    }

    /// Goes on with a named search, in the copy of the program that was stored with it.
    pub fn resume_search<S: Search>(&self, name: &str) -> Result<Searching<S>> {
        let record = self.find(name)?;
        if record.spec.search().is_none() || record.spec.label() != S::NAME {
            return Err(Error::invalid(format!(
                "job `{name}` runs {}, not the search {}",
                record.spec.label(),
                S::NAME
            )));
        }
        if record.progress.total == 0 {
            return Err(Error::new(ErrorKind::NoSuchJob, format!("job `{name}` stopped before it began")));
        }
        let job = self.attach(name, true)?;
        // That process alone decides when the search stops, and may remove it at any moment.
        if matches!(job.id, JobId::Run(_)) && !job.is_embedded() && !record.progress.has_succeeded() {
            return Err(Error::invalid(format!("job {} is running in another process", job.id)));
        }
        Searching::follow(job, true)
    }
}

fn unencodable(error: postcard::Error) -> Error {
    Error::invalid(format!("the search cannot be encoded: {error}"))
}

/// Gives what it found, and the nodes that are left.
fn head_start<S: Search>(options: SearchOptions<S::Solution>, setup: &[u8]) -> Result<(Outset, Vec<u8>)> {
    let (goal, problem): (Goal, _) = postcard::from_bytes(setup).map_err(unencodable)?;
    let mut search =
        S::set_up(problem).map_err(|failure| Error::invalid(format!("the set-up failed: {failure}")))?;
    let mut frontier = Frontier::<S>::new(goal, options.cutoff.unwrap_or(Cost::MAX));
    if let Some((cost, solution)) = options.known.filter(|_| goal != Goal::Count) {
        frontier.found(cost, || solution);
    }
    frontier.push(search.root());
    let ends = Instant::now() + options.head_start;
    if !options.head_start.is_zero() {
        frontier.explore(&mut search, |_| Instant::now() >= ends);
    }
    frontier.prune(&search);
    let limit = options.cutoff.map(|cost| Incumbent { cost, solution: None });
    let best = frontier.take_found().map_err(unencodable)?.or(limit);
    let rest = subproblem(&search, &frontier.stack).map_err(unencodable)?;
    if rest.nodes.len() > MAX_STEP_BYTES {
        return Err(Error::invalid(format!(
            "the unexplored nodes take more than {} MiB",
            MAX_STEP_BYTES >> 20
        )));
    }
    Ok((Outset { best, bound: rest.bound, counts: frontier.counts }, rest.nodes))
}

impl<S: Search> Searching<S> {
    fn follow(job: FunctionJob, is_resumed: bool) -> Result<Self> {
        let (id, mut client, (sender, ending)) =
            (job.id, job.client.clone().with_patience(Duration::MAX), mpsc::channel());
        // A head answers at the job's end or after a second, and a caller may not want to wait so long.
        let watch = move || {
            loop {
                match client.has_ended_soon(id) {
                    Ok(false) if sender.send(Ok(())).is_ok() => {}
                    outcome => return drop(outcome.map_err(|error| sender.send(Err(error)))),
                }
            }
        };
        std::thread::Builder::new().spawn(watch)?;
        Ok(Self { state: State::Job { job: Box::new(job), ending }, is_resumed, search: PhantomData })
    }

    /// None if the search ended within its head start.
    pub fn job(&self) -> Option<JobId> {
        if let State::Job { job, .. } = &self.state { Some(job.id) } else { None }
    }

    pub fn is_resumed(&self) -> bool {
        self.is_resumed
    }

    /// Waits at most so long, and returns whether the search has ended.
    pub fn wait(&mut self, time: Duration) -> Result<bool> {
        let (State::Job { job, ending }, started) = (&self.state, Instant::now()) else { return Ok(true) };
        loop {
            match ending.recv_timeout(time.saturating_sub(started.elapsed())) {
                Ok(news) => job.check().and(news)?,
                Err(cause) => return Ok(cause == RecvTimeoutError::Disconnected),
            }
        }
    }

    pub fn standing(&mut self) -> Result<Standing<S::Solution>> {
        match &mut self.state {
            State::Ended(ground) => standing::<S>(ground, true),
            State::Job { job, .. } => {
                let progress = job.client.job(job.id)?.progress;
                standing::<S>(&progress.search, progress.has_succeeded())
            }
        }
    }

    /// Waits for the end. A search that was cancelled is not `proved`, and one that failed is an error.
    pub fn finish(mut self) -> Result<Standing<S::Solution>> {
        while !self.wait(Duration::from_secs(60))? {}
        let State::Job { job, .. } = &mut self.state else { return self.standing() };
        let progress = job.client.job(job.id)?.progress;
        check_failures(job, &progress)?;
        standing::<S>(&progress.search, progress.has_succeeded())
    }

    /// Ends the work now, also on a cluster. A named search can be resumed.
    pub fn stop(mut self) -> Result<Standing<S::Solution>> {
        if let State::Job { job, .. } = &mut self.state
            && !job.is_embedded()
        {
            job.client.cancel(job.id, None)?;
        }
        self.standing()
    }
}

fn standing<S: Search>(ground: &Ground, proved: bool) -> Result<Standing<S::Solution>> {
    let best =
        ground.best.as_ref().and_then(|best| best.solution.as_ref()).map(|bytes| postcard::from_bytes(bytes));
    let best = best
        .transpose()
        .map_err(|error| Error::engine(format!("the solution cannot be decoded: {error}")))?;
    let bound = ground.bound().into_iter().chain(ground.best.as_ref().map(|best| best.cost)).min();
    Ok(Standing {
        best,
        bound: bound.unwrap_or(Cost::MAX),
        nodes: ground.counts.nodes,
        solutions: ground.counts.solutions,
        proved,
    })
}

fn check_failures(job: &mut FunctionJob, progress: &Progress) -> Result<()> {
    if let Some(halt @ Halt::SetupFailed(_)) = &progress.halt {
        return Err(Error::engine(format!("the search stopped because {halt}")));
    }
    let Some(tasks) = progress.failed.first_span(1) else { return Ok(()) };
    let results =
        job.client.results(job.id, tasks.clone(), true)?.batches.into_iter().flat_map(|(_, results)| results);
    let failure = results.rev().find(|it| it.verdict == Verdict::Failed && it.result.task == tasks.start);
    let cause = failure.map_or_else(|| "it failed".into(), |it| Delivery::cause(&it.result));
    Err(Error::new(ErrorKind::TaskFailed, format!("a subproblem could not be explored: {cause}")))
}

impl<S: Search> Drop for Searching<S> {
    fn drop(&mut self) {
        if let State::Job { job, .. } = &mut self.state {
            job.close();
        }
    }
}
