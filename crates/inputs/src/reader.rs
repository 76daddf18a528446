//! Opens the sources that the options name, and hands out their pages in the order that a job needs.

use std::path::Path;

use oarsman_model::{Inputs, Page};

use crate::arguments::Arguments;
use crate::error::{InputError, Result};
use crate::file::{Content, Opener};
use crate::list::{List, ListFormat};
use crate::options::InputOptions;
use crate::part::Part;
use crate::range::Range;
use crate::source::SourceReader;
use crate::table::Table;

/// Reads a job's inputs in constant memory.
pub struct InputReader {
    inputs: Inputs,
    sources: Vec<SourceReader>,
    sources_done: usize,
}

impl InputReader {
    /// Opens every file, checks the ranges and reads a table's header, for which it may have to wait.
    pub fn open(options: &InputOptions) -> Result<Self> {
        options.check()?;
        let mut opener = Opener::default();
        let mut sources = Vec::new();
        let mut columns = Vec::new();
        if let Some(path) = &options.table {
            let table = Table::open(opener.open(path, Content::Text)?, options)?;
            columns = table.columns().to_vec();
            sources.push(SourceReader::new(Box::new(table)));
        }
        add_lists_and_ranges(&mut sources, &mut opener, options)?;
        let inputs = Inputs { sources: sources.iter().map(SourceReader::shape).collect(), columns };
        let reader = Self { inputs, sources, sources_done: 0 };
        reader.check_task_count()?;
        Ok(reader)
    }

    /// The sources in order: the table, `--from`, `--range`, then the groups.
    pub fn inputs(&self) -> &Inputs {
        &self.inputs
    }

    /// Whether the first source is a pipe, socket or terminal, whose rows are handed out as they arrive.
    pub fn is_stream(&self) -> bool {
        self.sources.first().is_some_and(SourceReader::is_stream)
    }

    /// The next page, which is never empty. Those of the first source come last, because a task's
    /// number depends on the lengths of all the others.
    pub fn next_page(&mut self) -> Result<Option<Page>> {
        while self.sources_done < self.sources.len() {
            let source = (self.sources_done + 1) % self.sources.len();
            let rows = self.sources[source].next_rows(source == 0)?;
            if !rows.is_empty() {
                self.check_task_count()?;
                return Ok(Some(Page { source: source as u32, rows }));
            }
            self.sources_done += 1;
        }
        Ok(None)
    }

    fn check_task_count(&self) -> Result<()> {
        let length = |source: &SourceReader| u32::try_from(source.length_so_far()).ok();
        let lengths: Option<Vec<u32>> = self.sources.iter().map(length).collect();
        if lengths.is_some_and(|lengths| Inputs::task_count(&lengths).is_some()) {
            return Ok(());
        }
        let names = self.sources.iter().map(SourceReader::name).collect::<Vec<_>>().join(" with ");
        let limit = Inputs::MAX_TASKS;
        Err(InputError::new(format!("{names} makes more than {limit} tasks, the most that a job has"))
            .with_help("split the job, or pair sources with :::+ or ::::+ to take them side by side"))
    }
}

fn add_lists_and_ranges(
    sources: &mut Vec<SourceReader>,
    opener: &mut Opener,
    options: &InputOptions,
) -> Result<()> {
    let format = ListFormat { null: options.null, commands: options.commands.is_some() };
    let mut list = |path: &Path| List::open(opener, path, format);
    if !options.names_a_source() {
        add(sources, list(Path::new("-"))?, false)?;
    }
    for path in options.commands.iter().chain(&options.from) {
        add(sources, list(path)?, false)?;
    }
    for text in &options.ranges {
        add(sources, Range::parse(text)?, false)?;
    }
    for group in options.parse_groups()? {
        if group.marker.names_files {
            for path in group.words {
                add(sources, list(Path::new(path))?, group.marker.pairs)?;
            }
        } else {
            add(sources, Arguments::new(group.words)?, group.marker.pairs)?;
        }
    }
    Ok(())
}

fn add(sources: &mut Vec<SourceReader>, part: impl Part + 'static, pairs: bool) -> Result<()> {
    if !pairs {
        sources.push(SourceReader::new(Box::new(part)));
        return Ok(());
    }
    let before = sources.last_mut().ok_or_else(|| {
        InputError::new(format!("there is no source before {} to pair it with", part.name()))
            .with_help("drop the + from the first group; to pair with stdin, put `:::: -` before it")
    })?;
    before.pair_with(Box::new(part))
}
