//! A job to submit, together with what its tasks really do, which the core never sees.

use std::rc::Rc;
use std::time::Duration;

use oarsman_model::client::NewJob;
use oarsman_model::template::Template;
use oarsman_model::{Inputs, Intake, JobSpec, Page, Rows, Source, Span, TaskIndex, Work};

use crate::secs;

#[derive(Clone, Copy, Debug, Default)]
pub struct Task {
    /// On a machine of speed 1.
    pub duration: Duration,
    /// With a smaller grant, it is killed for running out of memory.
    pub memory: u64,
    /// It fails on so many of its first attempts.
    pub failing_attempts: u32,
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
    count: u32,
    is_open: bool,
    pub(crate) setup_time: Duration,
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
        setup_time: Duration::ZERO,
        task: Rc::new(|_| Task { duration: secs(1), ..Task::default() }),
    }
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
        self.spec.inputs.sources = vec![Source::List { width: 1 }];
        self.is_open = true;
        self
    }

    pub fn set_up_in(mut self, time: Duration) -> Self {
        self.spec.setup = Some(b"set up".to_vec());
        self.setup_time = time;
        self
    }

    /// The job's name is the workload's place in its cluster, which [`place_of`] reads back.
    pub(crate) fn as_job(&self, place: usize) -> NewJob {
        let spec = JobSpec { name: Some(place.to_string()), ..self.spec.clone() };
        if self.is_open {
            NewJob::new(spec, vec![page_of(0..self.count)], Intake::Open)
        } else {
            NewJob::new(spec, Vec::new(), Intake::Sealed)
        }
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

pub(crate) fn page_of(tasks: Span) -> Page {
    Page { source: 0, rows: rows_of(tasks) }
}
