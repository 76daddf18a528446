//! Passes a run's output on before its results commit, and keeps a bounded part of it for `logs`.
//!
//! Under `--keep-order`, a task that finishes before its turn has all its output stored instead, provisionally,
//! and is printed from the ledger when its turn comes. So it commits at once, and memory does not grow.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;

use oarsman_ledger::{Ledger, LedgerError, PageCache};
use oarsman_model::{
    Captured, Change, Chunk, JobId, JobSpec, Judged, OutputPlace, Span, Stream, TaskIndex, TaskResult,
    TaskSet, Verdict, Write, only,
};

use super::spool::{Piece, Spool};
use crate::head::{Committer, Gate};
use crate::printer::Printer;

/// What one `run` or `resume` keeps: in all, more for failures, and of the start of one stream.
const KEPT: usize = 32 << 20;
const KEPT_OF_FAILURES: usize = 16 << 20;
const KEPT_OF_A_STREAM: u64 = 1 << 20;
/// What is kept only for `logs` must not be what fills the disk.
const PARTS_OF_FREE_SPACE: u64 = 10;
/// Output that waits for its turn goes to the ledger in transactions of about this size.
const STORED_AT_ONCE: usize = 4 << 20;
const BOOKMARK: &str = "bookmark";
const EARLY_TASKS: &str = "tasks to print";

pub(super) struct PassOn {
    job: JobId,
    spec: Arc<JobSpec>,
    lengths: Vec<u32>,
    pages: PageCache,
    printer: Printer,
    spool: Spool,
    ahead: HashMap<(TaskIndex, u32, Stream), Ahead>,
    /// Under `--keep-order`, the tasks whose turn has not come, and those among them that have finished.
    unprinted: TaskSet,
    early: TaskSet,
    total: u32,
    room: usize,
    room_for_failures: usize,
}

/// What came of one stream ahead of its result.
#[derive(Default)]
struct Ahead {
    len: u64,
    /// Not yet printed; each with its offset, and whether the ledger keeps it anyway.
    pieces: Vec<(u64, Piece, bool)>,
}

/// Where a job stands when its run starts.
pub(super) struct Standing {
    pub lengths: Vec<u32>,
    pub total: u32,
    pub to_run: TaskSet,
}

impl PassOn {
    pub fn new(
        job: JobId,
        spec: Arc<JobSpec>,
        standing: Standing,
        ledger: &Ledger,
        free_space: u64,
        mut printer: Printer,
    ) -> Result<Self, LedgerError> {
        let Standing { lengths, total, to_run: mut unprinted } = standing;
        ledger.setting(BOOKMARK)?.into_iter().for_each(|bookmark| printer.resume_at(bookmark));
        let mut early: TaskSet = ledger.setting(EARLY_TASKS)?.unwrap_or_default();
        early.remove_all(&unprinted);
        unprinted.insert_all(&early);
        let affordable = (free_space / PARTS_OF_FREE_SPACE) as usize;
        let (pages, spool, ahead) = Default::default();
        Ok(Self {
            job,
            spec,
            lengths,
            pages,
            printer,
            spool,
            ahead,
            unprinted,
            early,
            total,
            room: KEPT.min(affordable),
            room_for_failures: KEPT_OF_FAILURES.min(affordable),
        })
    }

    fn is_turn_of(&self, task: TaskIndex) -> bool {
        !self.spec.output.keep_order || self.unprinted.first() == Some(task)
    }

    fn tag(&mut self, task: TaskIndex, committer: &Committer) -> io::Result<Vec<u8>> {
        if !self.spec.output.tag {
            return Ok(Vec::new());
        }
        let load = |job, source, row| committer.store().ledger()?.page(job, source, row);
        let rows = self
            .pages
            .rows(self.job, &self.spec.inputs, &self.lengths, only(task), load)
            .map_err(io::Error::other)?;
        Ok(Printer::tag(rows.row(0)))
    }

    /// Returns whether the ledger keeps the chunk.
    fn take_chunk(&mut self, Chunk { place, bytes }: &Chunk, committer: &Committer) -> io::Result<bool> {
        // A worker whose link was cut sends its uncommitted output again.
        if self
            .ahead
            .get(&(place.task, place.attempt, place.stream))
            .is_some_and(|ahead| place.offset < ahead.len)
        {
            return Ok(false);
        }
        let is_kept = place.offset < KEPT_OF_A_STREAM && spend(&mut self.room, bytes.len());
        let key = (place.task, place.attempt, place.stream);
        let mut ahead = self.ahead.remove(&key).unwrap_or_default();
        ahead.len = place.offset + bytes.len() as u64;
        if self.spec.output.line_buffer && self.is_turn_of(place.task) {
            let tag = self.tag(place.task, committer)?;
            self.print_pieces(place.task, place.stream, &tag, &mut ahead)?;
            self.printer.write(place.task, place.stream, &tag, bytes)?;
        } else {
            ahead.pieces.push((place.offset, committer.persist(|| self.spool.put(bytes)), is_kept));
        }
        self.ahead.insert(key, ahead);
        Ok(is_kept)
    }

    fn print_pieces(
        &mut self,
        task: TaskIndex,
        stream: Stream,
        tag: &[u8],
        ahead: &mut Ahead,
    ) -> io::Result<()> {
        ahead
            .pieces
            .drain(..)
            .try_for_each(|(_, piece, _)| self.printer.write(task, stream, tag, &self.spool.take(piece)?))
    }

    fn print(&mut self, result: &TaskResult, committer: &Committer) -> io::Result<()> {
        for (stream, captured) in result.printed().into_iter().filter(|(_, captured)| captured.len > 0) {
            let tag = self.tag(result.task, committer)?;
            let mut ahead = self.ahead.remove(&(result.task, result.attempt, stream)).unwrap_or_default();
            self.print_pieces(result.task, stream, &tag, &mut ahead)?;
            self.printer.write(result.task, stream, &tag, rest_of(captured, ahead.len))?;
            self.printer.end(result.task, stream)?;
        }
        Ok(())
    }

    /// Forgets what is left of an attempt that does not count.
    fn discard(&mut self, result: &TaskResult) -> io::Result<()> {
        for (stream, _) in result.printed() {
            if let Some(ahead) = self.ahead.remove(&(result.task, result.attempt, stream)) {
                ahead.pieces.iter().for_each(|(_, piece, _)| self.spool.release(piece));
                self.printer.end(result.task, stream)?;
            }
        }
        Ok(())
    }

    /// Stores all output of a task that finished early, except an inline end that will be kept anyway.
    fn store_early(
        &mut self,
        result: &TaskResult,
        keeps_tails: bool,
        writes: &mut Vec<Write>,
        committer: &mut Committer,
    ) -> io::Result<()> {
        for (stream, captured) in result.printed() {
            let ahead = self.ahead.remove(&(result.task, result.attempt, stream)).unwrap_or_default();
            let job = self.job;
            let write_at = |offset, bytes| Write::Chunk {
                job,
                chunk: Chunk { place: OutputPlace { offset, ..result.start_of(stream) }, bytes },
                provisional: true,
            };
            let mut batch = Vec::new();
            for (offset, piece, is_kept) in ahead.pieces {
                let bytes = self.spool.take(piece)?;
                batch.extend((!is_kept).then(|| write_at(offset, bytes)));
                if batch.len() * Chunk::MAX_BYTES >= STORED_AT_ONCE {
                    committer.commit(std::mem::take(&mut batch))?;
                }
            }
            writes.extend(batch);
            let rest = rest_of(captured, ahead.len);
            writes.extend((!keeps_tails && !rest.is_empty()).then(|| write_at(ahead.len, rest.into())));
        }
        self.early.insert(only(result.task));
        Ok(())
    }

    /// Prints the first of `tasks` from the ledger, and returns which those were.
    fn print_early(&mut self, tasks: Span, committer: &Committer) -> io::Result<Span> {
        let (job, ledger) = (self.job, || committer.store().ledger());
        let page =
            ledger().and_then(|ledger| ledger.results(job, tasks.clone(), true)).map_err(io::Error::other)?;
        for Judged { result, .. } in page.batches.into_iter().flat_map(|(_, results)| results) {
            for (stream, captured) in result.printed().into_iter().filter(|(_, captured)| captured.len > 0) {
                let tag = self.tag(result.task, committer)?;
                let chunk_at =
                    |place| ledger().and_then(|ledger| ledger.chunk(job, place)).map_err(io::Error::other);
                captured.replay(result.start_of(stream), chunk_at, |bytes| {
                    self.printer.write(result.task, stream, &tag, bytes)
                })?;
                self.printer.end(result.task, stream)?;
            }
        }
        Ok(tasks.start..page.next as TaskIndex)
    }

    /// Returns whether there is room to keep the ends of the result's streams.
    fn keeps_tails(&mut self, Judged { result, verdict }: &Judged) -> bool {
        let bytes = result.stdout.tail.len() + result.stderr.tail.len();
        (*verdict == Verdict::Failed && spend(&mut self.room_for_failures, bytes))
            || spend(&mut self.room, bytes)
    }

    fn note(&mut self, change: &Change) {
        match change {
            Change::Grown { lengths, total, .. } => {
                self.unprinted.insert(self.total..*total);
                (self.lengths, self.total) = (lengths.clone(), *total);
            }
            Change::Cancelled(tasks) | Change::Skipped(tasks) => self.unprinted.remove(tasks.clone()),
            _ => {}
        }
    }

    /// Prints whatever is now in turn, and stores the rest of `finished`.
    fn keep_order(
        &mut self,
        mut finished: BTreeMap<TaskIndex, (&TaskResult, bool)>,
        committer: &mut Committer,
    ) -> io::Result<Vec<Write>> {
        let (mut writes, early_before) = (Vec::new(), self.early.clone());
        while let Some(next) = self.unprinted.first() {
            if let Some((result, _)) = finished.remove(&next) {
                self.print(result, committer)?;
                self.unprinted.remove(only(next));
            } else if let Some(tasks) =
                self.early.first_span(TaskIndex::MAX).filter(|tasks| tasks.start == next)
            {
                let tasks = self.print_early(tasks, committer)?;
                self.unprinted.remove(tasks.clone());
                self.early.remove(tasks.clone());
                writes.push(Write::DiscardProvisional { job: self.job, tasks });
            } else {
                break;
            }
        }
        for (result, keeps_tails) in finished.into_values() {
            self.store_early(result, keeps_tails, &mut writes, committer)?;
        }
        if self.early != early_before {
            self.early.compact();
            writes.push(Ledger::write_setting(EARLY_TASKS, &self.early));
        }
        Ok(writes)
    }
}

impl Gate for PassOn {
    fn pass(&mut self, writes: Vec<Write>, committer: &mut Committer) -> io::Result<Vec<Write>> {
        let mut passed = Vec::with_capacity(writes.len());
        for write in writes {
            match &write {
                Write::Chunk { chunk, .. }
                    if chunk.place.stream != Stream::VALUE && !self.take_chunk(chunk, committer)? =>
                {
                    continue;
                }
                Write::Change { change, .. } => self.note(change),
                _ => {}
            }
            passed.push(write);
        }
        let mut results: Vec<(&mut Judged, bool)> = Vec::new();
        for write in &mut passed {
            if let Write::Change { change: Change::Reported { results: reported, .. }, .. } = write {
                results.extend(reported.iter_mut().map(|judged| (judged, false)));
            }
        }
        let mut finished = BTreeMap::new();
        for (judged, keeps_tails) in &mut results {
            *keeps_tails = self.keeps_tails(judged);
            match judged.verdict {
                Verdict::Again | Verdict::Cancelled => self.discard(&judged.result)?,
                _ if self.spec.output.keep_order => {
                    finished.insert(judged.result.task, (&judged.result, *keeps_tails));
                }
                _ => self.print(&judged.result, committer)?,
            }
        }
        let stored =
            if self.spec.output.keep_order { self.keep_order(finished, committer)? } else { Vec::new() };
        let has_results = !results.is_empty();
        for (Judged { result, .. }, _) in results.into_iter().filter(|(_, keeps_tails)| !keeps_tails) {
            (result.stdout.tail, result.stderr.tail) = Default::default();
        }
        if has_results || !stored.is_empty() { self.printer.sync() } else { self.printer.flush() }?;
        passed.extend(stored);
        let is_first = passed.iter().any(|write| matches!(write, Write::Job { .. }));
        let bookmark = (is_first || has_results).then(|| self.printer.bookmark()).flatten();
        passed.extend(bookmark.map(|bookmark| Ledger::write_setting(BOOKMARK, &bookmark)));
        Ok(passed)
    }
}

/// The part of a stream that did not come in its first `sent` bytes.
fn rest_of(captured: &Captured, sent: u64) -> &[u8] {
    let unsent = captured.len.saturating_sub(sent) as usize;
    &captured.tail[captured.tail.len().saturating_sub(unsent)..]
}

fn spend(room: &mut usize, bytes: usize) -> bool {
    room.checked_sub(bytes).map(|left| *room = left).is_some()
}
