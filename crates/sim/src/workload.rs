//! A job to submit, together with what its tasks really do, which the core never sees.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use oarsman_model::client::NewJob;
use oarsman_model::runner::{Function, Program, Setup};
use oarsman_model::search::Outset;
use oarsman_model::template::Template;
use oarsman_model::{
    CostScale, Estimates, Inputs, Intake, JobSpec, Magnitude, Page, Rows, Source, Span, TaskIndex, Work,
};

use crate::search::{NODE_TIME, subproblem_of};
use crate::{StorageId, secs};

#[derive(Clone, Copy, Debug, Default)]
pub struct Task {
    /// On a machine of speed 1.
    pub duration: Duration,
    /// The bytes that it first reads from its job's storage.
    pub reads: u64,
    /// With a smaller grant, it is killed for running out of memory.
    pub memory: u64,
    /// It fails on so many of its first attempts.
    pub failing_attempts: u32,
    /// As a function, it fails by ending its runner, and not by raising an error.
    pub kills_runner: bool,
    /// It takes its worker down instead of finishing.
    pub is_poison: bool,
    /// Full chunks of output, spread over its duration.
    pub chunks: u32,
    /// Only a kill ends it early.
    pub ignores_stop: bool,
}

#[derive(Clone)]
pub struct Workload {
    spec: JobSpec,
    pub(crate) count: u32,
    is_open: bool,
    estimates: Option<Arc<Estimates>>,
    pub(crate) storage: Option<StorageId>,
    pub(crate) sleeps: bool,
    pub(crate) setup_time: Duration,
    /// The nodes of a search.
    pub(crate) search_space: Option<u32>,
    pub(crate) task: Rc<dyn Fn(TaskIndex) -> Task>,
}

/// A job of tasks that each take one CPU for a second, and succeed.
pub fn tasks(count: u32) -> Workload {
    let range = Source::Range { first: 0, step: 1, count, digits: 0 };
    let inputs = Inputs { sources: vec![range], columns: Vec::new() };
    Workload {
        spec: JobSpec::new(Work::Command(Template::shell_lines(None)), inputs, Vec::new()),
        count,
        is_open: false,
        estimates: None,
        storage: None,
        sleeps: false,
        setup_time: Duration::ZERO,
        search_space: None,
        task: Rc::new(|_| Task { duration: secs(1), ..Task::default() }),
    }
}

/// A search that takes one CPU so long.
pub fn search(duration: Duration) -> Workload {
    let mut workload = tasks(1).of_a_function();
    if let Work::Function(function) = &mut workload.spec.work {
        function.search = Some(Box::new(Outset { best: None, bound: 0, counts: Default::default() }));
    }
    Workload { search_space: Some(duration.div_duration_f64(NODE_TIME) as u32), ..workload }
}

impl Workload {
    pub fn lasting(self, duration: Duration) -> Self {
        self.each(move |_, task| task.duration = duration)
    }

    /// Changes what tasks do, by their index.
    pub fn each(mut self, change: impl Fn(TaskIndex, &mut Task) + 'static) -> Self {
        let earlier = self.task;
        self.task = Rc::new(move |index| {
            let mut task = earlier(index);
            change(index, &mut task);
            task
        });
        self
    }

    /// Changes the job's settings.
    pub fn with(mut self, change: impl FnOnce(&mut JobSpec)) -> Self {
        change(&mut self.spec);
        self
    }

    /// Takes more tasks until it is sealed.
    pub fn open(mut self) -> Self {
        if self.spec.function().is_none() {
            self.spec.inputs.sources = vec![Source::List { width: 1 }];
        }
        self.is_open = true;
        self
    }

    /// Its tasks go to runners, in bundles.
    pub fn of_a_function(mut self) -> Self {
        let (label, arguments, is_transient, search) = Default::default();
        let (program, setup) = (Program::Named(Vec::new()), Setup::Inline(Vec::new()));
        self.spec.work = Work::Function(Function { label, program, arguments, setup, is_transient, search });
        self.spec.inputs.sources = vec![Source::Packs];
        self
    }

    /// Where its tasks really read. What the head is told of that is in its settings.
    pub fn reading_from(self, storage: StorageId) -> Self {
        Self { storage: Some(storage), ..self }
    }

    /// Its tasks take time and no CPU.
    pub fn sleeping(self) -> Self {
        Self { sleeps: true, ..self }
    }

    /// Tells the head what each task takes and reads, as they are so far.
    pub fn with_true_costs(self, scale: CostScale) -> Self {
        let all = |of: fn(Task) -> f64| {
            (0..self.count).map(|index| Magnitude::new(of((self.task)(index)))).collect()
        };
        let costs = all(|task| task.duration.as_secs_f64());
        let reads = if self.storage.is_some() { all(|task| task.reads as f64) } else { Vec::new() };
        self.with_estimates(Estimates { costs, scale, reads, memory: Vec::new() })
    }

    pub fn with_estimates(self, estimates: Estimates) -> Self {
        Self { estimates: Some(Arc::new(estimates)), ..self }
    }

    pub fn set_up_in(mut self, time: Duration) -> Self {
        self.spec.setup = Some(b"set up".to_vec());
        self.setup_time = time;
        self
    }

    /// The job's name is the workload's place in its cluster, which [`place_of`] reads back.
    pub(crate) fn as_job(&self, place: usize) -> NewJob {
        let spec = JobSpec { name: Some(place.to_string()), ..self.spec.clone() };
        let is_listed = self.is_open || spec.function().is_some();
        let pages = match self.search_space {
            Some(space) => vec![Page { source: 0, rows: Rows::pack(1, subproblem_of(0..space).nodes) }],
            None if is_listed => pages_of(&spec, self.count),
            None => Vec::new(),
        };
        let intake = if self.is_open { Intake::Open } else { Intake::Sealed };
        NewJob { estimates: self.estimates.clone(), ..NewJob::new(spec, pages, intake) }
    }
}

pub(crate) fn place_of(spec: &JobSpec) -> usize {
    spec.name.as_ref().and_then(|name| name.parse().ok()).expect("every job comes from a workload")
}

/// A task's one value is its index, which shows whether it was started with its own row.
pub(crate) fn rows_of(tasks: Span) -> Rows {
    let mut rows = Rows::new(1);
    tasks.for_each(|task| rows.push_row([&task.to_le_bytes()[..]]));
    rows
}

pub(crate) fn pages_of(spec: &JobSpec, count: u32) -> Vec<Page> {
    let rows =
        |count| if spec.function().is_some() { Rows::pack(count, Vec::new()) } else { rows_of(0..count) };
    let firsts = (0..count).step_by(Rows::MAX_ROWS as usize);
    firsts.map(|first| Page { source: 0, rows: rows(Rows::MAX_ROWS.min(count - first)) }).collect()
}
