//! Finds the values of tasks in the stored pages of a job's inputs.

use std::collections::VecDeque;
use std::sync::Arc;

use oarsman_model::{Inputs, JobId, Rows, Span, TaskIndex};

use crate::Ledger;
use crate::database::values;
use crate::error::{LedgerError, Result};
use crate::record::{decode, job_key};

const CACHED_PAGES: usize = 12;
const CACHED_PACKS: usize = 4;

/// The pages that were read last. Pages never change, so it needs no ledger while they suffice.
#[derive(Default)]
pub struct PageCache(VecDeque<CachedPage>);

pub struct CachedPage {
    job: JobId,
    source: usize,
    first_row: u32,
    rows: Arc<Rows>,
}

impl CachedPage {
    fn has(&self, job: JobId, source: usize, row: u32) -> bool {
        (self.job, self.source) == (job, source)
            && row.checked_sub(self.first_row).is_some_and(|row| (row as usize) < self.rows.len())
    }
}

impl PageCache {
    /// A row for each of the first of `tasks`, as many as fit in one message. `load` is [`Ledger::page`].
    pub fn rows(
        &mut self,
        job: JobId,
        inputs: &Inputs,
        lengths: &[u32],
        mut tasks: Span,
        mut load: impl FnMut(JobId, usize, u32) -> Result<CachedPage>,
    ) -> Result<Rows> {
        let mut rows = Rows::new(inputs.width());
        while !rows.is_full()
            && let Some(task) = tasks.next()
        {
            inputs.push_task(lengths, task, &mut rows, |source, row, rows| -> Result<()> {
                let page =
                    self.page(job, source, row, CACHED_PAGES.max(2 * inputs.sources.len()), &mut load)?;
                page.rows.row((row - page.first_row) as usize).for_each(|value| rows.push_value(value));
                Ok(())
            })?;
        }
        Ok(rows)
    }

    /// Spares reading a pack that has just come.
    pub fn keep_pack(&mut self, job: JobId, first_row: u32, rows: Arc<Rows>) {
        self.0.push_front(CachedPage { job, source: 0, first_row, rows });
        self.0.truncate(CACHED_PACKS);
    }

    /// The pack that holds a function task, and the task that it starts with.
    pub fn pack(
        &mut self,
        job: JobId,
        task: TaskIndex,
        load: impl FnMut(JobId, usize, u32) -> Result<CachedPage>,
    ) -> Result<(Arc<Rows>, TaskIndex)> {
        self.page(job, 0, task, CACHED_PACKS, load).map(|page| (page.rows.clone(), page.first_row))
    }

    fn page(
        &mut self,
        job: JobId,
        source: usize,
        row: u32,
        room: usize,
        mut load: impl FnMut(JobId, usize, u32) -> Result<CachedPage>,
    ) -> Result<&CachedPage> {
        if let Some(place) = self.0.iter().position(|page| page.has(job, source, row)) {
            return Ok(&self.0[place]);
        }
        self.0.push_front(load(job, source, row)?);
        self.0.truncate(room);
        Ok(&self.0[0])
    }
}

impl Ledger {
    /// The page that holds this row.
    pub fn page(&self, job: JobId, source: usize, row: u32) -> Result<CachedPage> {
        let sql = "SELECT first_row, rows FROM pages WHERE job = ?1 AND source = ?2 AND first_row <= ?3 ORDER BY first_row DESC LIMIT 1";
        let page = self.one(sql, values![job_key(job), source as u64, row], |stored| {
            Ok(CachedPage {
                job,
                source,
                first_row: stored.number(0)?,
                rows: decode(stored, 1, "a page of inputs")?,
            })
        })?;
        page.filter(|page| page.has(job, source, row))
            .ok_or_else(|| LedgerError::Damaged("a page of inputs is missing".into()))
    }
}
