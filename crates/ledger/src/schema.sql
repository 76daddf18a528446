-- stage: 0 under way, 1 ended with its hook still to run, 2 retired.
CREATE TABLE jobs (id INTEGER PRIMARY KEY, stage INTEGER, submitted_at INTEGER, origin BLOB, spec BLOB);
CREATE INDEX jobs_by_origin ON jobs (origin);
CREATE INDEX jobs_not_retired ON jobs (id) WHERE stage < 2;

-- A row holds changes to one job. Results are kept for good, in rows whose tasks share a bucket; other rows
-- have no bucket, and go once a checkpoint covers them.
CREATE TABLE journal (serial INTEGER PRIMARY KEY, job INTEGER, bucket INTEGER, at INTEGER, changes BLOB);
CREATE INDEX journal_by_job ON journal (job);
CREATE INDEX journal_by_bucket ON journal (job, bucket);
CREATE TABLE checkpoints (job INTEGER PRIMARY KEY, serial INTEGER, at INTEGER, progress BLOB);

CREATE TABLE pages (job INTEGER, source INTEGER, first_row INTEGER, rows BLOB, UNIQUE (job, source, first_row));
CREATE TABLE chunks (
    job INTEGER, task INTEGER, attempt INTEGER, stream INTEGER, start INTEGER, provisional INTEGER, bytes BLOB,
    UNIQUE (job, task, attempt, stream, start)
);
CREATE TABLE sent_files (job INTEGER, path BLOB, blob BLOB, file BLOB, PRIMARY KEY (job, path)) WITHOUT ROWID;
CREATE TABLE blobs (blob BLOB, start INTEGER, len INTEGER, bytes BLOB, UNIQUE (blob, start));

CREATE TABLE requests (serial INTEGER PRIMARY KEY, request BLOB);
CREATE TABLE workers (id INTEGER PRIMARY KEY, name TEXT);
-- kind: 'setting', 'token', 'allocation' or 'disabled'.
CREATE TABLE named (kind TEXT, name TEXT, value BLOB, PRIMARY KEY (kind, name)) WITHOUT ROWID;
CREATE TABLE estimates (job INTEGER PRIMARY KEY, estimates BLOB);
