//! Turns writes into rows.

use std::collections::BTreeMap;

use oarsman_model::client::REMEMBERED_REQUESTS;
use oarsman_model::{Change, JobId, Judged, OutputPlace, TaskIndex, Write};
use rusqlite::params;

use crate::Ledger;
use crate::error::Result;
use crate::record::{encode, job_key, seal};

/// The results in one row are of tasks that are less than this apart, so that a task's rows are found by index.
pub(crate) const BUCKET: TaskIndex = 256;

impl Ledger {
    /// Stores all of `writes` or none, durably. `at` is the calendar time that they are stamped with.
    pub fn commit(&mut self, writes: &[Write], at: u64) -> Result<()> {
        let transaction = self.connection.unchecked_transaction()?;
        let share_a_row =
            |a: &Write, b: &Write| minor_change(a).zip(minor_change(b)).is_some_and(|(a, b)| a.0 == b.0);
        for run in writes.chunk_by(share_a_row) {
            let changes: Vec<&Change> =
                run.iter().filter_map(minor_change).map(|(_, change)| change).collect();
            match minor_change(&run[0]) {
                Some((job, _)) => self.append(job, None, at, &changes)?,
                None => self.store(&run[0], at)?,
            }
        }
        // Room that a trim frees is soon used again, and is kept.
        if writes.iter().any(|write| matches!(write, Write::Remove(_) | Write::DiscardProvisional { .. })) {
            self.scan("PRAGMA incremental_vacuum", [], |_| Ok(true))?;
        }
        Ok(transaction.commit()?)
    }

    fn append(&self, job: JobId, bucket: Option<TaskIndex>, at: u64, changes: &[&Change]) -> Result<()> {
        if changes.iter().any(|change| matches!(change, Change::Reopened { .. })) {
            self.execute("UPDATE jobs SET stage = 0 WHERE id = ?", [job_key(job)])?;
        }
        let sql = "INSERT INTO journal (job, bucket, at, changes) VALUES (?, ?, ?, ?)";
        self.execute(sql, params![job_key(job), bucket, at, encode(&changes)])
    }

    fn store(&self, write: &Write, at: u64) -> Result<()> {
        match write {
            Write::Job { job, spec } => self.execute(
                "INSERT INTO jobs VALUES (?, 0, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET spec = excluded.spec",
                params![job_key(*job), at, spec.origin, encode(spec)],
            ),
            Write::Page { job, first_row, page } => self.execute(
                "INSERT OR REPLACE INTO pages VALUES (?, ?, ?, ?)",
                params![job_key(*job), page.source, first_row, encode(&page.rows)],
            ),
            Write::Change { job, change: Change::Reported { worker, results } } => {
                let mut buckets: BTreeMap<TaskIndex, Vec<Judged>> = BTreeMap::new();
                results
                    .iter()
                    .for_each(|it| buckets.entry(it.result.task / BUCKET).or_default().push(it.clone()));
                buckets.into_iter().try_for_each(|(bucket, results)| {
                    self.append(*job, Some(bucket), at, &[&Change::Reported { worker: *worker, results }])
                })
            }
            Write::Change { job, change } => self.append(*job, None, at, &[change]),
            Write::Checkpoint { job, progress, retired } => {
                let job = job_key(*job);
                // The newest row stays, so that SQLite never gives its serial to a row that must be replayed.
                let sql = "SELECT coalesce(max(serial), 0) FROM journal WHERE job = ?";
                let serial = self.first(sql, [job], |row| Ok(row.get::<_, i64>(0)?))?;
                let sql = "INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?, ?)";
                self.execute(sql, params![job, serial, at, encode(progress)])?;
                let sql = "DELETE FROM journal INDEXED BY journal_by_bucket WHERE job = ? AND bucket IS NULL AND serial < ?";
                self.execute(sql, params![job, serial])?;
                let stage = u8::from(progress.has_ended()) + u8::from(*retired);
                self.execute("UPDATE jobs SET stage = ?1 WHERE id = ?2 AND stage != ?1", params![stage, job])
            }
            Write::Retire(job) => {
                self.execute("UPDATE jobs SET stage = 2 WHERE id = ? AND stage = 1", [job_key(*job)])
            }
            Write::Estimates { job, estimates } => self.execute(
                "INSERT OR REPLACE INTO estimates VALUES (?, ?)",
                params![job_key(*job), encode(estimates)],
            ),
            Write::Policy(policy) => self.store(&Self::write_setting(Self::POLICY, policy), at),
            Write::Allocation { tag, allocation } => {
                self.set_named("allocation", tag, allocation.as_ref().map(encode))
            }
            Write::Remove(job) => self.remove(*job),
            Write::Trim { job, before } => self.trim(*job, *before),
            Write::Chunk { job, chunk, provisional } => {
                let OutputPlace { task, attempt, stream, offset } = chunk.place;
                self.execute(
                    "INSERT OR REPLACE INTO chunks VALUES (?, ?, ?, ?, ?, ?, ?)",
                    params![
                        job_key(*job),
                        task,
                        attempt,
                        stream.0,
                        offset,
                        provisional,
                        seal(chunk.bytes.clone())
                    ],
                )
            }
            Write::DiscardProvisional { job, tasks } => self.execute(
                "DELETE FROM chunks WHERE job = ? AND task >= ? AND task < ? AND provisional",
                params![job_key(*job), tasks.start, tasks.end],
            ),
            Write::Request { request, jobs } => {
                self.execute("INSERT INTO requests (request) VALUES (?)", [encode(&(request, jobs))])?;
                self.execute(
                    "DELETE FROM requests WHERE serial <= last_insert_rowid() - ?",
                    [REMEMBERED_REQUESTS],
                )
            }
            Write::Worker { worker, name } => self.execute(
                "INSERT OR REPLACE INTO workers VALUES (?, ?)",
                params![worker.0.cast_signed(), name],
            ),
            Write::Disabled { name, disabled } => {
                self.set_named("disabled", name, disabled.then(|| encode(&())))
            }
            Write::Token { name, role, digest } => {
                self.set_named("token", name, Some(encode(&(role, digest))))
            }
            Write::RevokeToken(name) => self.set_named("token", name, None),
            Write::Setting { key, value } => self.set_named("setting", key, Some(seal(value.clone()))),
            Write::BlobPart { blob, offset, bytes } => self.execute(
                "INSERT OR REPLACE INTO blobs VALUES (?, ?, ?, ?)",
                params![blob.0, offset, bytes.len(), seal(bytes.clone())],
            ),
            Write::SentFiles { job, files } => files.iter().try_for_each(|file| {
                let sql = "INSERT OR REPLACE INTO sent_files VALUES (?, ?, ?, ?)";
                self.execute(sql, params![job_key(*job), file.path, file.blob.0, encode(file)])
            }),
        }
    }

    /// A write that makes a setting hold `value`.
    pub fn write_setting(key: &'static str, value: &impl serde::Serialize) -> Write {
        Write::Setting { key, value: postcard::to_stdvec(value).expect("settings all have a postcard form") }
    }

    fn set_named(&self, kind: &str, name: &str, value: Option<Vec<u8>>) -> Result<()> {
        match value {
            Some(value) => {
                self.execute("INSERT OR REPLACE INTO named VALUES (?, ?, ?)", params![kind, name, value])
            }
            None => self.execute("DELETE FROM named WHERE kind = ? AND name = ?", [kind, name]),
        }
    }

    fn trim(&self, job: JobId, before: TaskIndex) -> Result<()> {
        if !self.spec(job)?.is_some_and(|spec| spec.is_transient()) {
            return Ok(());
        }
        let key = job_key(job);
        // Results that no checkpoint covers are still needed to open the job.
        let sql = "DELETE FROM journal INDEXED BY journal_by_bucket
                   WHERE job = ?1 AND bucket < ?2 AND serial < (SELECT serial FROM checkpoints WHERE job = ?1)";
        self.execute(sql, params![key, before / BUCKET])?;
        let sql = "DELETE FROM pages WHERE job = ?1 AND source = 0
                   AND first_row < (SELECT max(first_row) FROM pages WHERE job = ?1 AND source = 0 AND first_row <= ?2)";
        self.execute(sql, params![key, before])?;
        self.execute("DELETE FROM chunks WHERE job = ? AND task < ?", params![key, before])
    }

    fn remove(&self, job: JobId) -> Result<()> {
        // The id of the newest job would otherwise be given again after a restart.
        let next_job = self.next_job()?.unwrap_or(job.next());
        self.store(&Self::write_setting(Self::NEXT_JOB, &next_job), 0)?;
        [
            "DELETE FROM blobs WHERE blob IN
                (SELECT blob FROM sent_files WHERE job = ?1 EXCEPT SELECT blob FROM sent_files WHERE job != ?1)",
            "DELETE FROM sent_files WHERE job = ?",
            "DELETE FROM chunks WHERE job = ?",
            "DELETE FROM pages WHERE job = ?",
"DELETE FROM estimates WHERE job = ?",
            "DELETE FROM journal WHERE job = ?",
            "DELETE FROM checkpoints WHERE job = ?",
            "DELETE FROM jobs WHERE id = ?",
        ]
        .into_iter()
        .try_for_each(|sql| self.execute(sql, [job_key(job)]))
    }
}

/// A change that carries no results.
fn minor_change(write: &Write) -> Option<(JobId, &Change)> {
    match write {
        Write::Change { job, change } if !matches!(change, Change::Reported { .. }) => Some((*job, change)),
        _ => None,
    }
}
