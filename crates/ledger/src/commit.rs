//! Turns writes into rows.

use std::collections::BTreeMap;

use oarsman_model::client::REMEMBERED_REQUESTS;
use oarsman_model::site::Site;
use oarsman_model::{Change, JobId, Judged, OutputPlace, TaskIndex, Write};

use crate::Ledger;
use crate::database::{Database, values};
use crate::error::Result;
use crate::record::{encode, job_key, seal};

/// The results in one row are of tasks that are less than this apart, so that a task's rows are found by index.
pub(crate) const BUCKET: TaskIndex = 256;
/// The ids that a restored head leaves out, since jobs that its ledger has missed may have had them.
const SKIPPED_IDS: u32 = 1000;

impl Ledger {
    /// Stores all of `writes` or none, durably. `at` is the calendar time that they are stamped with.
    pub fn commit(&mut self, writes: &[Write], at: u64) -> Result<()> {
        self.transaction(|| self.store_all(writes, at))
    }

    /// For a ledger that may lack commits which were acknowledged.
    pub fn mark_restored(&mut self, at: u64) -> Result<()> {
        let next = match self.next_job()? {
            Some(JobId::Served(next)) => next,
            _ => 1,
        };
        let next = JobId::Served(next + SKIPPED_IDS);
        self.transaction(|| {
            if let Database::Postgres(_) = self.database {
                // A client that follows a job may be past the last serial that is left.
                let sql = "SELECT setval('journal_serial_seq', nextval('journal_serial_seq') + 4294967296)";
                self.execute(sql, values![])?;
            }
            self.store(&Self::write_setting(Self::RESTORED, &true), at)?;
            self.store(&Self::write_setting(Self::NEXT_JOB, &next), at)
        })
    }

    fn store_all(&self, writes: &[Write], at: u64) -> Result<()> {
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
            self.pragma("PRAGMA incremental_vacuum")?;
        }
        Ok(())
    }

    fn append(&self, job: JobId, bucket: Option<TaskIndex>, at: u64, changes: &[&Change]) -> Result<()> {
        if changes.iter().any(|change| matches!(change, Change::Reopened { .. })) {
            self.execute("UPDATE jobs SET stage = 0 WHERE id = ?1", values![job_key(job)])?;
        }
        let sql = "INSERT INTO journal (job, bucket, at, changes) VALUES (?1, ?2, ?3, ?4)";
        self.execute(sql, values![job_key(job), bucket, at, encode(&changes)])
    }

    fn store(&self, write: &Write, at: u64) -> Result<()> {
        match write {
            Write::Job { job, spec } => self.execute(
                "INSERT INTO jobs VALUES (?1, 0, ?2, ?3, ?4) ON CONFLICT (id) DO UPDATE SET spec = excluded.spec",
                values![job_key(*job), at, &spec.origin[..], encode(spec)],
            ),
            Write::Page { job, first_row, page } => self.execute(
                "INSERT INTO pages VALUES (?1, ?2, ?3, ?4) ON CONFLICT (job, source, first_row)
                 DO UPDATE SET rows = excluded.rows",
                values![job_key(*job), page.source, *first_row, encode(&page.rows)],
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
                let sql = "INSERT INTO checkpoints
                           VALUES (?1, (SELECT coalesce(max(serial), 0) FROM journal WHERE job = ?1), ?2, ?3)
                           ON CONFLICT (job) DO UPDATE SET serial = excluded.serial, at = excluded.at, progress = excluded.progress";
                self.execute(sql, values![job, at, encode(progress)])?;
                let sql = "DELETE FROM journal INDEXED BY journal_by_bucket WHERE job = ?1 AND bucket IS NULL
                           AND serial < (SELECT serial FROM checkpoints WHERE job = ?1)";
                self.execute(sql, values![job])?;
                let stage = u8::from(progress.has_ended()) + u8::from(*retired);
                self.execute("UPDATE jobs SET stage = ?1 WHERE id = ?2 AND stage != ?1", values![stage, job])
            }
            Write::Retire(job) => {
                self.execute("UPDATE jobs SET stage = 2 WHERE id = ?1 AND stage = 1", values![job_key(*job)])
            }
            Write::Estimates { job, estimates } => self.execute(
                "INSERT INTO estimates VALUES (?1, ?2) ON CONFLICT (job)
                 DO UPDATE SET estimates = excluded.estimates",
                values![job_key(*job), encode(estimates)],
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
                    "INSERT INTO chunks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (job, task, attempt, stream, start)
                     DO UPDATE SET provisional = excluded.provisional, bytes = excluded.bytes",
                    values![
                        job_key(*job),
                        task,
                        attempt,
                        stream.0,
                        offset,
                        *provisional,
                        seal(chunk.bytes.clone())
                    ],
                )
            }
            Write::DiscardProvisional { job, tasks } => self.execute(
                "DELETE FROM chunks WHERE job = ?1 AND task >= ?2 AND task < ?3 AND provisional = 1",
                values![job_key(*job), tasks.start, tasks.end],
            ),
            Write::Request { request, jobs } => {
                self.execute("INSERT INTO requests (request) VALUES (?1)", values![encode(&(request, jobs))])?;
                self.execute(
                    "DELETE FROM requests WHERE serial <= (SELECT max(serial) FROM requests) - ?1",
                    values![REMEMBERED_REQUESTS as u64],
                )
            }
            Write::Worker { worker, name } => self.execute(
                "INSERT INTO workers VALUES (?1, ?2) ON CONFLICT (id)
                 DO UPDATE SET name = excluded.name",
                values![worker.0.cast_signed(), name.as_str()],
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
                "INSERT INTO blobs VALUES (?1, ?2, ?3, ?4) ON CONFLICT (blob, start)
                 DO UPDATE SET len = excluded.len, bytes = excluded.bytes",
                values![&blob.0[..], *offset, bytes.len() as u64, seal(bytes.clone())],
            ),
            Write::SentFiles { job, files } => files.iter().try_for_each(|file| {
                let sql = "INSERT INTO sent_files VALUES (?1, ?2, ?3, ?4) ON CONFLICT (job, path)
                           DO UPDATE SET blob = excluded.blob, file = excluded.file";
                self.execute(sql, values![job_key(*job), &file.path[..], &file.blob.0[..], encode(file)])
            }),
        }
    }

    /// A write that makes a setting hold `value`.
    pub fn write_setting(key: &'static str, value: &impl serde::Serialize) -> Write {
        Write::Setting { key, value: postcard::to_stdvec(value).expect("settings all have a postcard form") }
    }

    pub fn write_sites(sites: &[Site], definitions: &str) -> [Write; 2] {
        [Self::write_setting(Self::SITES, &sites), Self::write_setting(Self::SITE_DEFINITIONS, &definitions)]
    }

    fn set_named(&self, kind: &str, name: &str, value: Option<Vec<u8>>) -> Result<()> {
        // PostgreSQL has no key on these, since a name may be too long for its indexes.
        self.execute("DELETE FROM named WHERE kind = ?1 AND name = ?2", values![kind, name])?;
        let sql = "INSERT INTO named VALUES (?1, ?2, ?3)";
        value.map_or(Ok(()), |value| self.execute(sql, values![kind, name, value]))
    }

    fn trim(&self, job: JobId, before: TaskIndex) -> Result<()> {
        if !self.spec(job)?.is_some_and(|spec| spec.is_transient()) {
            return Ok(());
        }
        let key = job_key(job);
        // Results that no checkpoint covers are still needed to open the job.
        let sql = "DELETE FROM journal INDEXED BY journal_by_bucket
                   WHERE job = ?1 AND bucket < ?2 AND serial < (SELECT serial FROM checkpoints WHERE job = ?1)";
        self.execute(sql, values![key, before / BUCKET])?;
        let sql = "DELETE FROM pages WHERE job = ?1 AND source = 0
                   AND first_row < (SELECT max(first_row) FROM pages WHERE job = ?1 AND source = 0 AND first_row <= ?2)";
        self.execute(sql, values![key, before])?;
        self.execute("DELETE FROM chunks WHERE job = ?1 AND task < ?2", values![key, before])
    }

    fn remove(&self, job: JobId) -> Result<()> {
        // The id of the newest job would otherwise be given again after a restart.
        let next_job = self.next_job()?.into_iter().fold(job.next(), Ord::max);
        self.store(&Self::write_setting(Self::NEXT_JOB, &next_job), 0)?;
        [
            "DELETE FROM blobs WHERE blob IN
                (SELECT blob FROM sent_files WHERE job = ?1 EXCEPT SELECT blob FROM sent_files WHERE job != ?1)",
            "DELETE FROM sent_files WHERE job = ?1",
            "DELETE FROM chunks WHERE job = ?1",
            "DELETE FROM pages WHERE job = ?1",
            "DELETE FROM estimates WHERE job = ?1",
            "DELETE FROM journal WHERE job = ?1",
            "DELETE FROM checkpoints WHERE job = ?1",
            "DELETE FROM jobs WHERE id = ?1",
        ]
        .into_iter()
        .try_for_each(|sql| self.execute(sql, values![job_key(job)]))
    }
}

/// A change that carries no results.
fn minor_change(write: &Write) -> Option<(JobId, &Change)> {
    match write {
        Write::Change { job, change } if !matches!(change, Change::Reported { .. }) => Some((*job, change)),
        _ => None,
    }
}
