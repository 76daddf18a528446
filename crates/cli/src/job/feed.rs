//! Hands out a job's inputs in batches, each with what it makes of the job's intake.

use std::convert::Infallible;
use std::io::IsTerminal;

use oarsman::{Error, Result};
use oarsman_inputs::{InputError, InputOptions, InputReader};
use oarsman_model::{Inputs, Intake, Page, Rows, Source};

const PAGES_AT_ONCE: usize = 8;

pub struct Batch {
    pub pages: Vec<Page>,
    pub intake: Intake,
}

pub struct Feed {
    inputs: Inputs,
    /// None once all is read.
    reader: Option<InputReader>,
    expansion: Option<Expansion>,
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
        Self { inputs, reader, expansion: None, last_intake: Intake::Sealed, is_done: false, is_typed: false }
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
        let lists = self.inputs.sources.iter().map(|source| Rows::new(source.width())).collect();
        let lengths = self.inputs.initial_lengths();
        Self {
            expansion: Some(Expansion { inputs: self.inputs, lists, lengths, next_task: 0, rows_passed: 0 }),
            inputs: whole,
            ..self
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
        let is_stream = self.reader.as_ref().is_some_and(InputReader::is_stream);
        let mut pages = Vec::new();
        let intake = loop {
            let Some(page) = self.next_page()? else {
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
        Ok(Some(Batch { pages, intake }))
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
