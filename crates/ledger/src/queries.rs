//! Answers clients' queries, each within a bounded size.

use std::collections::BTreeMap;

use oarsman_model::client::{Answer, Query, Refusal, Reply, ResultPage};
use oarsman_model::runner::MAX_PACK_TASKS;
use oarsman_model::{Change, Chunk, JobId, Judged, OutputPlace, Span, TaskIndex, WorkerId};

use crate::Ledger;
use crate::commit::BUCKET;
use crate::database::{Row, values};
use crate::error::Result;
use crate::record::{decode, job_key, job_of, unseal};

const ANSWER_BYTES: usize = 1 << 20;
const JOBS_PER_ANSWER: u32 = 1000;

impl Ledger {
    pub fn answer(&mut self, query: &Query) -> Reply {
        self.try_answer(query).unwrap_or_else(|error| Err(Refusal::Unable(error.to_string())))
    }

    fn try_answer(&mut self, query: &Query) -> Result<Reply> {
        let read_id = |row: &Row| Ok(job_of(row.number(0)?));
        Ok(Ok(match query {
            Query::Job(job) => {
                return Ok(self.job(*job)?.map(|it| Answer::Jobs(vec![it])).ok_or(Refusal::NoSuchJob(*job)));
            }
            Query::Jobs { after } => {
                let sql = "SELECT id FROM jobs WHERE id > ?1 ORDER BY id LIMIT ?2";
                let ids = self.all(sql, values![after.map_or(0, job_key), JOBS_PER_ANSWER], read_id)?;
                Answer::Jobs(self.sound_jobs(ids.into_iter(), &mut Vec::new())?)
            }
            Query::Recent { before, only_unretired, most } => {
                let sql = match only_unretired {
                    true => "SELECT id FROM jobs WHERE stage < 2 AND id < ?1 ORDER BY id DESC LIMIT ?2",
                    false => "SELECT id FROM jobs WHERE id < ?1 ORDER BY id DESC LIMIT ?2",
                };
                let (before, most) = (before.map_or(i64::MAX, job_key), JOBS_PER_ANSWER.min(*most));
                let ids = self.all(sql, values![before, most], read_id)?;
                Answer::Jobs(self.sound_jobs(ids.into_iter(), &mut Vec::new())?)
            }
            Query::Latest { origin } => {
                let id = self.one(
                    "SELECT id FROM jobs WHERE origin = ?1 ORDER BY id DESC LIMIT 1",
                    values![&origin[..]],
                    read_id,
                )?;
                Answer::Jobs(id.map(|id| self.job(id)).transpose()?.flatten().into_iter().collect())
            }
            Query::Inputs { job, tasks } => {
                let Some(record) = self.job(*job)? else { return Ok(Err(Refusal::NoSuchJob(*job))) };
                let tasks = tasks.start..tasks.end.min(record.progress.total);
                let mut pages = std::mem::take(&mut self.pages);
                let load = |job, source, row| self.page(job, source, row);
                let rows = pages.rows(*job, &record.spec.inputs, &record.progress.lengths, tasks, load);
                self.pages = pages;
                Answer::Inputs(rows?)
            }
            Query::Results { job, tasks, with_output } => {
                Answer::Results(self.results(*job, tasks.clone(), *with_output)?)
            }
            Query::Follow { job, after } => {
                return Ok(self.follow(*job, *after)?.map(Answer::Results).ok_or(Refusal::NoSuchJob(*job)));
            }
            Query::Output { job, place } => Answer::Chunk(self.chunk(*job, *place)?),
            Query::SentFiles { job, path } => {
                // '0' is the byte after '/'.
                let sql = "SELECT file FROM sent_files WHERE job = ?1 AND path = ?2
                           UNION ALL SELECT file FROM sent_files WHERE job = ?1 AND path > ?3 AND path < ?4";
                let [inside, beyond] = [b"/", b"0"].map(|end| [path.as_slice(), end].concat());
                Answer::SentFiles(self.all(
                    sql,
                    values![job_key(*job), &path[..], inside, beyond],
                    |row| decode(row, 0, "a sent file"),
                )?)
            }
            Query::BlobLengths(blobs) => {
                let sql = "SELECT start + len FROM blobs WHERE blob = ?1 ORDER BY start DESC LIMIT 1";
                let length = |blob: &oarsman_model::BlobId| {
                    Ok(self.one(sql, values![&blob.0[..]], |row| row.number(0))?.unwrap_or(0))
                };
                Answer::Lengths(blobs.iter().map(length).collect::<Result<_>>()?)
            }
            Query::BlobPart { blob, offset } => {
                let sql = "SELECT bytes FROM blobs WHERE blob = ?1 AND start = ?2";
                let part = self.one(sql, values![&blob.0[..], *offset], |row| {
                    Ok(unseal(row, 0, "a sent file")?.to_vec())
                })?;
                Answer::Bytes(part.unwrap_or_default())
            }
            Query::SiteDefinitions => {
                Answer::Bytes(self.setting(Self::SITE_DEFINITIONS)?.unwrap_or_default())
            }
            Query::Tokens => {
                Answer::Tokens(self.tokens()?.into_iter().map(|token| (token.name, token.role)).collect())
            }
        }))
    }

    /// The first stored chunk of that stream at or after `place`.
    pub fn chunk(&self, job: JobId, place: OutputPlace) -> Result<Option<Chunk>> {
        let sql = "SELECT start, bytes FROM chunks WHERE job = ?1 AND task = ?2 AND attempt = ?3 AND stream = ?4 AND start >= ?5
                   ORDER BY start LIMIT 1";
        self.one(sql, values![job_key(job), place.task, place.attempt, place.stream.0, place.offset], |row| {
            Ok(Chunk {
                place: OutputPlace { offset: row.number(0)?, ..place },
                bytes: unseal(row, 1, "stored output")?.to_vec(),
            })
        })
    }

    /// The last result of each task, in the order of tasks. Those of bundles may overlap; the later attempt counts.
    pub fn results(&self, job: JobId, tasks: Span, with_output: bool) -> Result<ResultPage> {
        let mut latest: BTreeMap<(TaskIndex, TaskIndex), (WorkerId, Judged)> = BTreeMap::new();
        let (mut weight, mut current_bucket, mut next) = (0, 0, tasks.end);
        // A result is filed under its first task.
        let reach =
            if self.spec(job)?.is_some_and(|spec| spec.function().is_some()) { MAX_PACK_TASKS } else { 0 };
        let sql = "SELECT bucket, changes FROM journal WHERE job = ?1 AND bucket >= ?2 AND bucket < ?3 ORDER BY bucket, serial";
        self.scan(
            sql,
            values![job_key(job), tasks.start.saturating_sub(reach) / BUCKET, tasks.end.div_ceil(BUCKET)],
            |row| {
                let bucket: TaskIndex = row.number(0)?;
                if std::mem::replace(&mut current_bucket, bucket) != bucket
                    && weight >= ANSWER_BYTES
                    && bucket * BUCKET > tasks.start
                {
                    next = bucket * BUCKET;
                    return Ok(false);
                }
                for (worker, results) in reports_in(row, 1)? {
                    for mut judged in results.into_iter().filter(|judged| {
                        judged.result.task < tasks.end && judged.result.tasks().end > tasks.start
                    }) {
                        if !with_output {
                            (
                                judged.result.stdout.tail,
                                judged.result.stderr.tail,
                                judged.result.value.tail,
                            ) = Default::default();
                        }
                        weight += judged.result.weight();
                        latest.insert((judged.result.task, judged.result.count), (worker, judged));
                    }
                }
                Ok(true)
            },
        )?;
        let mut batches: Vec<(WorkerId, Vec<Judged>)> = Vec::new();
        latest.into_values().for_each(|(worker, judged)| push_by_worker(&mut batches, worker, judged));
        Ok(ResultPage { batches: self.with_names(batches)?, next: next.into(), is_last: false })
    }

    fn follow(&self, job: JobId, after: u64) -> Result<Option<ResultPage>> {
        let sql = "SELECT stage FROM jobs WHERE id = ?1";
        let Some(has_ended) = self.one(sql, values![job_key(job)], |row| Ok(row.number::<u8>(0)? > 0))?
        else {
            return Ok(None);
        };
        let (mut batches, mut weight, mut next) = (Vec::new(), 0, after);
        let sql = "SELECT serial, changes FROM journal INDEXED BY journal_by_job
                   WHERE job = ?1 AND serial > ?2 AND bucket IS NOT NULL ORDER BY serial";
        self.scan(sql, values![job_key(job), after], |row| {
            next = row.number(0)?;
            for (worker, results) in reports_in(row, 1)? {
                weight += results.iter().map(|judged| judged.result.weight()).sum::<usize>();
                batches.push((worker, results));
            }
            Ok(weight < ANSWER_BYTES)
        })?;
        Ok(Some(ResultPage {
            batches: self.with_names(batches)?,
            next,
            is_last: has_ended && weight < ANSWER_BYTES,
        }))
    }

    fn with_names(&self, batches: Vec<(WorkerId, Vec<Judged>)>) -> Result<Vec<(String, Vec<Judged>)>> {
        batches.into_iter().map(|(worker, results)| Ok((self.worker_name(worker)?, results))).collect()
    }
}

/// By the worker that ran them, which for a relay's report is not the one that held them.
fn reports_in(row: &Row, column: usize) -> Result<Vec<(WorkerId, Vec<Judged>)>> {
    let mut batches: Vec<(WorkerId, Vec<Judged>)> = Vec::new();
    for change in decode::<Vec<Change>>(row, column, "a batch of results")? {
        let Change::Reported { worker: holder, results } = change else { continue };
        results
            .into_iter()
            .for_each(|judged| push_by_worker(&mut batches, judged.result.ran_on.unwrap_or(holder), judged));
    }
    Ok(batches)
}

fn push_by_worker(batches: &mut Vec<(WorkerId, Vec<Judged>)>, worker: WorkerId, judged: Judged) {
    match batches.last_mut() {
        Some((last, results)) if *last == worker => results.push(judged),
        _ => batches.push((worker, vec![judged])),
    }
}
