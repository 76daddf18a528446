-- The tables of ../schema.sql. Text is kept as bytes, since it may hold any character. An entry of an ordered index
-- has at most 2,700 bytes, so names and origins are not in one.
CREATE TABLE jobs (id BIGINT PRIMARY KEY, stage BIGINT, submitted_at BIGINT, origin BYTEA, spec BYTEA);
CREATE INDEX jobs_by_origin ON jobs USING hash (origin);
CREATE INDEX jobs_not_retired ON jobs (id) WHERE stage < 2;

CREATE TABLE journal (serial BIGSERIAL, job BIGINT, bucket BIGINT, at BIGINT, changes BYTEA, PRIMARY KEY (job, serial));
CREATE INDEX journal_by_bucket ON journal (job, bucket, serial);
CREATE TABLE checkpoints (job BIGINT PRIMARY KEY, serial BIGINT, at BIGINT, progress BYTEA);

CREATE TABLE pages (job BIGINT, source BIGINT, first_row BIGINT, rows BYTEA, PRIMARY KEY (job, source, first_row));
CREATE TABLE chunks (
    job BIGINT, task BIGINT, attempt BIGINT, stream BIGINT, start BIGINT, provisional BIGINT, bytes BYTEA,
    PRIMARY KEY (job, task, attempt, stream, start)
);
CREATE TABLE sent_files (job BIGINT, path BYTEA, blob BYTEA, file BYTEA, PRIMARY KEY (job, path));
CREATE TABLE blobs (blob BYTEA, start BIGINT, len BIGINT, bytes BYTEA, PRIMARY KEY (blob, start));

CREATE TABLE requests (serial BIGSERIAL PRIMARY KEY, request BYTEA);
CREATE TABLE workers (id BIGINT PRIMARY KEY, name BYTEA);
CREATE TABLE named (kind BYTEA, name BYTEA, value BYTEA);
CREATE INDEX named_by_name ON named USING hash (name);
CREATE TABLE estimates (job BIGINT PRIMARY KEY, estimates BYTEA);

-- Compressing these would cost the server more than all its other work.
ALTER TABLE journal ALTER changes SET STORAGE EXTERNAL;
ALTER TABLE pages ALTER rows SET STORAGE EXTERNAL;
ALTER TABLE chunks ALTER bytes SET STORAGE EXTERNAL;
ALTER TABLE blobs ALTER bytes SET STORAGE EXTERNAL;

-- One row. `commits` is null for a transaction of another epoch, which thereby fails. `is_behind` says that
-- acknowledged commits may be missing, and `history` on which server that was last checked.
CREATE TABLE term (
    format BIGINT, epoch BIGINT, leader BIGINT, commits BIGINT NOT NULL, is_behind BOOLEAN, history TEXT
);
CREATE TABLE heads (id BIGINT PRIMARY KEY, name BYTEA, description BYTEA, seen TIMESTAMPTZ);
