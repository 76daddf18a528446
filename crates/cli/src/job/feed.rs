//! Hands out a job's inputs in batches, each with what it makes of the job's intake.

use std::convert::Infallible;
use std::io::IsTerminal;

use std::sync::Arc;

use oarsman::{Client, Error, Result};
use oarsman_inputs::{InputError, InputOptions, InputReader};
use oarsman_model::client::{Command, NewJob};
use oarsman_model::{Estimates, Inputs, Intake, JobId, JobSpec, Page, Rows, Source};

use super::survey::Survey;

const PAGES_AT_ONCE: usize = 8;

pub struct Batch {
    pub pages: Vec<Page>,
    pub intake: Intake,
    /// With the last batch, for all tasks.
    pub estimates: Option<Arc<Estimates>>,
}

pub struct Feed {
    inputs: Inputs,
    /// None once all is read.
    reader: Option<InputReader>,
    expansion: Option<Expansion>,
    /// With a copy of the pages that are handed out, from which it gets each task's values.
    survey: Option<Box<(Survey, Expansion)>>,
    last_intake: Intake,
    is_done: bool,
    is_typed: bool,
}

/// Writes out every combination of several sources. Those after the first are held in memory.
struct Expansion {
    inputs: Inputs,
    lists: Vec<Rows>,
    lengths: Vec<u32>,
    next_task: u32,
    /// The rows of the first source that came before the page which is held.
    rows_passed: u32,
}

impl Feed {
    pub fn open(options: &InputOptions) -> Result<Self> {
        let reader = InputReader::open(options).map_err(invalid)?;
        let is_typed = !options.names_a_source() && std::io::stdin().is_terminal();
        Ok(Self { is_typed, ..Self::new(reader.inputs().clone(), Some(reader)) })
    }

    pub fn single_task() -> Self {
        Self::new(Inputs::default(), None)
    }

    pub fn empty() -> Self {
        Self::new(Inputs { sources: vec![Source::List { width: 1 }], columns: Vec::new() }, None)
    }

    fn new(inputs: Inputs, reader: Option<InputReader>) -> Self {
        Self {
            inputs,
            reader,
            expansion: None,
            survey: None,
            last_intake: Intake::Sealed,
            is_done: false,
            is_typed: false,
        }
    }

    pub fn inputs(&self) -> &Inputs {
        &self.inputs
    }

    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// Whether the inputs come from the terminal.
    pub fn is_typed(&self) -> bool {
        self.is_typed
    }

    /// The same tasks as one list, in which a row has all values of a task.
    pub fn into_whole_rows(self) -> Self {
        if matches!(self.inputs.sources[..], [Source::List { .. }]) {
            return self;
        }
        let list = Source::List { width: self.inputs.width() as u32 };
        let whole = Inputs { sources: vec![list], columns: self.inputs.columns.clone() };
        Self {
            expansion: Some(Expansion::of(self.inputs)),
            survey: self.survey.map(|it| Box::new((it.0, Expansion::of(whole.clone())))),
            inputs: whole,
            ..self
        }
    }

    pub fn add_survey(&mut self, survey: Survey) {
        if Inputs::task_count(&self.inputs.initial_lengths()) > Some(Estimates::MAX_TASKS) {
            return survey.give_up();
        }
        self.survey = Some(Box::new((survey, Expansion::of(self.inputs.clone()))));
    }

    /// `page` is None after the last.
    fn show_survey(&mut self, page: Option<&Page>) {
        let Some((survey, expansion)) = self.survey.as_deref_mut() else { return };
        page.into_iter().for_each(|page| expansion.take(page.clone()));
        while let Some(rows) = expansion.next_rows(page.is_none()) {
            if !(0..rows.len()).all(|row| survey.take(&rows.row(row).collect::<Vec<_>>())) {
                return self.survey.take().into_iter().for_each(|it| it.0.give_up());
            }
        }
    }

    /// The job takes more inputs after these.
    pub fn leaving_open(self) -> Self {
        Self { last_intake: Intake::Open, ..self.into_whole_rows() }
    }

    /// Files stay [`Intake::Loading`] to their end, so that a bad row stops the job before any task starts.
    pub fn next_batch(&mut self) -> Result<Option<Batch>> {
        if self.is_done {
            return Ok(None);
        }
        // The longest task may be the last in a pipe.
        let awaits_survey = self.survey.as_ref().is_some_and(|it| it.0.is_asked_for);
        let is_stream = !awaits_survey && self.reader.as_ref().is_some_and(InputReader::is_stream);
        let mut pages = Vec::new();
        let intake = loop {
            let page = self.next_page()?;
            self.show_survey(page.as_ref());
            let Some(page) = page else {
                self.is_done = true;
                break self.last_intake;
            };
            let makes_tasks_now = is_stream && page.source == 0;
            pages.push(page);
            if makes_tasks_now {
                break Intake::Open;
            } else if pages.len() == PAGES_AT_ONCE {
                break Intake::Loading;
            }
        };
        let estimates = self.survey.take_if(|_| self.is_done).and_then(|it| it.0.finish()).map(Arc::new);
        Ok(Some(Batch { pages, intake, estimates }))
    }

    fn next_page(&mut self) -> Result<Option<Page>> {
        loop {
            if let Some(rows) = self.expansion.as_mut().and_then(|it| it.next_rows(self.reader.is_none())) {
                return Ok(Some(Page { source: 0, rows }));
            }
            let Some(reader) = &mut self.reader else { return Ok(None) };
            match (reader.next_page().map_err(invalid)?, &mut self.expansion) {
                (None, _) => self.reader = None,
                (Some(page), Some(expansion)) => expansion.take(page),
                (page, None) => return Ok(page),
            }
        }
    }
}

impl Expansion {
    fn of(inputs: Inputs) -> Self {
        let lists = inputs.sources.iter().map(|source| Rows::new(source.width())).collect();
        Self { lengths: inputs.initial_lengths(), inputs, lists, next_task: 0, rows_passed: 0 }
    }

    fn take(&mut self, Page { source, rows }: Page) {
        let source = source as usize;
        if source == 0 {
            self.rows_passed = self.lengths[0];
            self.lists[0] = Rows::new(rows.width());
        }
        self.lengths[source] += rows.len() as u32;
        (0..rows.len()).for_each(|row| self.lists[source].push_row(rows.row(row)));
    }

    fn next_rows(&mut self, is_all_read: bool) -> Option<Rows> {
        // The pages of the first source come after all others.
        let is_ready = is_all_read || self.lists.first().is_some_and(|first| !first.is_empty());
        let total = Inputs::task_count(&self.lengths).filter(|_| is_ready)?;
        let mut rows = Rows::new(self.inputs.width());
        while self.next_task < total && !rows.is_full() {
            let Ok(()) =
                self.inputs.push_task(&self.lengths, self.next_task, &mut rows, |source, row, rows| {
                    let row = row - if source == 0 { self.rows_passed } else { 0 };
                    self.lists[source].row(row as usize).for_each(|value| rows.push_value(value));
                    Ok::<_, Infallible>(())
                });
            self.next_task += 1;
        }
        (!rows.is_empty()).then_some(rows)
    }
}

impl Batch {
    /// A job that starts with this batch, which is left empty.
    pub fn start(&mut self, spec: JobSpec) -> NewJob {
        NewJob {
            estimates: self.estimates.take(),
            ..NewJob::new(spec, std::mem::take(&mut self.pages), self.intake)
        }
    }

    pub fn add_to(self, job: JobId, client: &mut Client) -> Result<()> {
        self.estimates
            .into_iter()
            .try_for_each(|estimates| client.order(Command::Estimate { job, estimates }))?;
        client.add(job, self.pages, self.intake)
    }

    /// Whether a job with these inputs and nothing more has no task.
    pub fn ends_without_tasks(&self, inputs: &Inputs) -> bool {
        let mut lengths = inputs.initial_lengths();
        self.pages.iter().for_each(|page| lengths[page.source as usize] = 1);
        self.intake == Intake::Sealed && lengths.contains(&0)
    }
}

fn invalid(InputError { message, help }: InputError) -> Error {
    Error { help, ..Error::invalid(message) }
}
