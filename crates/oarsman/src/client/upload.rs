//! Stores a job's files on the head, each content once.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use oarsman_exec::files::{about, as_path, confined, files_at, is_executable};
use oarsman_model::client::{BlobPart, Query, SentFile, Store};
use oarsman_model::{BlobId, JobId};

use super::ask;
use crate::{Client, Error, Result};

const PART: u64 = 1 << 20;
const BYTES_AT_ONCE: usize = 8 << 20;
const FILES_AT_ONCE: usize = 2000;

/// Files that have been read for their digests, and wait to be sent.
pub struct Upload {
    folder: PathBuf,
    paths: HashSet<Vec<u8>>,
    files: Vec<SentFile>,
}

impl Upload {
    pub fn from_folder(folder: &Path) -> Self {
        Self { folder: folder.into(), paths: HashSet::new(), files: Vec::new() }
    }

    /// Adds a file, or all files below a folder.
    pub fn add(&mut self, path: &[u8]) -> Result<()> {
        let cannot_send = |error| Error::invalid(format!("cannot send {error}"));
        let path = confined(path).map_err(|error| {
            Error::invalid(error).with_help("--send takes paths below the job's folder; see --cwd")
        })?;
        if !self.paths.insert(path.clone()) {
            return Ok(());
        }
        for (path, metadata) in files_at(&self.folder, &path).map_err(cannot_send)? {
            let mut digest = blake3::Hasher::new();
            let read = File::open(self.folder.join(as_path(&path)))
                .and_then(|file| digest.update_reader(file).map(drop));
            read.map_err(about(as_path(&path))).map_err(cannot_send)?;
            let (blob, len) = (BlobId(digest.finalize().into()), digest.count());
            self.files.push(SentFile { path, blob, len, executable: is_executable(&metadata) });
        }
        Ok(())
    }
}

impl Client {
    /// Do it before the tasks that need the files are added.
    pub fn upload(&mut self, job: JobId, upload: Upload) -> Result<()> {
        let open = |file: &SentFile| File::open(upload.folder.join(as_path(&file.path)));
        upload.files.chunks(FILES_AT_ONCE).try_for_each(|files| self.store_files(job, files, open))
    }

    /// Stores bytes that the job's runners can ask for by name.
    pub fn upload_blob(&mut self, job: JobId, name: &[u8], bytes: &[u8]) -> Result<()> {
        let file = SentFile {
            path: name.into(),
            blob: BlobId(blake3::hash(bytes).into()),
            len: bytes.len() as u64,
            executable: false,
        };
        self.store_files(job, &[file], |_| Ok(bytes))
    }

    fn store_files<R: Read>(
        &mut self,
        job: JobId,
        files: &[SentFile],
        open: impl Fn(&SentFile) -> io::Result<R>,
    ) -> Result<()> {
        // Named first, so that removing another job cannot take away content that was found stored.
        self.order(Store::Files { job, parts: Vec::new(), files: files.into() })?;
        let stored = ask!(self, Query::BlobLengths(files.iter().map(|file| file.blob).collect()), Lengths);
        let (mut sent, mut parts, mut weight) = (HashSet::new(), Vec::new(), 0);
        for (file, _) in
            files.iter().zip(stored).filter(|(file, stored)| *stored < file.len && sent.insert(file.blob))
        {
            let in_file = about(as_path(&file.path));
            let (mut content, mut digest) = (open(file).map_err(&in_file)?, blake3::Hasher::new());
            while digest.count() < file.len {
                let offset = digest.count();
                let mut bytes = vec![0; PART.min(file.len - offset) as usize];
                content.read_exact(&mut bytes).map_err(&in_file)?;
                digest.update(&bytes);
                // Content counts as stored once its last part is, so a wrong one never does.
                if digest.count() == file.len && digest.finalize() != file.blob.0 {
                    return Err(in_file(io::Error::other("it changed while it was being sent")).into());
                }
                weight += bytes.len();
                parts.push(BlobPart { blob: file.blob, offset, bytes });
                if weight >= BYTES_AT_ONCE {
                    self.order(Store::Files { job, parts: std::mem::take(&mut parts), files: Vec::new() })?;
                    weight = 0;
                }
            }
        }
        if parts.is_empty() { Ok(()) } else { self.order(Store::Files { job, parts, files: Vec::new() }) }
    }
}
