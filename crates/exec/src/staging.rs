//! Files that travel with a job. Its tasks share a scratch folder on each worker, as they would the real one.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use oarsman_model::client::SentFile;
use oarsman_model::{BlobId, Chunk, FetchedFile, JobId, OutputPlace, Stream};
use parking_lot::Mutex;

use crate::files::{about, as_path, files_at, is_executable, write_whole};
use crate::{Assignment, Control, Sink};

/// The cache takes at most this part of the room that its disk had.
const CACHE_FRACTION: u64 = 4;
const LARGEST_CACHE: u64 = 16 << 30;
const MOST_FETCHED_FILES: usize = 10_000;

/// Where sent files come from. Both calls wait for as long as the head is away, or until the attempt is stopped.
pub trait FileSource: Send + Sync {
    fn files(&self, job: JobId, path: &[u8], control: &Control) -> io::Result<Vec<SentFile>>;
    fn part(&self, blob: BlobId, offset: u64, control: &Control) -> io::Result<Vec<u8>>;
}

/// A worker's private folder, made when it is first needed.
pub struct Scratch {
    root: PathBuf,
    source: Box<dyn FileSource>,
    cache_limit: OnceLock<Result<u64, String>>,
    cache: Mutex<HashMap<BlobId, Cached>>,
    counter: AtomicU64,
}

struct Cached {
    len: u64,
    last_use: u64,
    is_present: Presence,
}

/// One job's folder in the scratch folder, removed with its last user.
pub(crate) struct Stage {
    job: JobId,
    pub folder: PathBuf,
    /// For each placed file, how many attempts use it.
    placed: Mutex<HashMap<Vec<u8>, (usize, Presence)>>,
}

/// A file that stays in the cache for as long as this lives.
pub(crate) struct Blob {
    pub path: PathBuf,
    _in_use: Presence,
}

/// Whether a file is there yet. Held while it is being written.
type Presence = Arc<Mutex<bool>>;

impl Scratch {
    pub fn new(root: PathBuf, source: Box<dyn FileSource>) -> Self {
        Self {
            root,
            source,
            cache_limit: OnceLock::new(),
            cache: Mutex::default(),
            counter: AtomicU64::new(0),
        }
    }

    pub(crate) fn stage(&self, job: JobId) -> Stage {
        let folder = self.root.join(format!("job-{job}-{}", self.counter.fetch_add(1, Ordering::Relaxed)));
        Stage { job, folder, placed: Mutex::default() }
    }

    /// Returns the size that the cache may have. The folder must be new, or another user could have prepared it.
    fn prepare(&self) -> io::Result<u64> {
        let make = || {
            DirBuilder::new().mode(0o700).create(&self.root)?;
            let disk = rustix::fs::statvfs(&self.root)?;
            Ok((disk.f_bavail * disk.f_frsize / CACHE_FRACTION).min(LARGEST_CACHE))
        };
        let limit =
            self.cache_limit.get_or_init(|| make().map_err(|error| about(&self.root)(error).to_string()));
        limit.clone().map_err(io::Error::other)
    }

    fn cached_path(&self, blob: BlobId) -> PathBuf {
        self.root.join(blake3::Hash::from(blob.0).to_hex().as_str())
    }

    /// Tasks get a copy, so that one which changes its input cannot spoil the cache.
    fn copy(&self, file: &SentFile, to: &Path, control: &Control) -> io::Result<()> {
        let cached = self.obtain(file, control)?;
        write_whole(to, file.executable, |draft| io::copy(&mut File::open(&cached.path)?, draft).map(drop))
            .map(drop)
    }

    /// The job's one sent file of this name, where it lies in the cache.
    pub(crate) fn blob(&self, job: JobId, name: &[u8], control: &Control) -> io::Result<Blob> {
        match &self.source.files(job, name, control)?[..] {
            [file] => self.obtain(file, control),
            _ => Err(io::Error::other(format!("the job has no blob named {}", as_path(name).display()))),
        }
    }

    fn obtain(&self, file: &SentFile, control: &Control) -> io::Result<Blob> {
        let (entry, path) = (self.admit(file)?, self.cached_path(file.blob));
        let mut is_present = entry.lock();
        if !*is_present {
            // It may be a runner's program.
            write_whole(&path, true, |draft| self.download(file, draft, control))?;
            *is_present = true;
        }
        Ok(Blob { path, _in_use: entry.clone() })
    }

    fn admit(&self, file: &SentFile) -> io::Result<Presence> {
        let limit = self.prepare()?;
        let mut cache = self.cache.lock();
        let is_new = !cache.contains_key(&file.blob);
        let entry = cache.entry(file.blob).or_insert_with(|| Cached {
            len: file.len,
            last_use: 0,
            is_present: Arc::default(),
        });
        entry.last_use = self.counter.fetch_add(1, Ordering::Relaxed);
        let is_present = entry.is_present.clone();
        // Small files count as a megabyte, which bounds their number too.
        let weight = |cached: &Cached| cached.len.max(1 << 20);
        let mut size: u64 = if is_new { cache.values().map(weight).sum() } else { 0 };
        if size > limit {
            let idle = cache.iter().filter(|(_, it)| Arc::strong_count(&it.is_present) == 1);
            let mut idle: Vec<(u64, BlobId)> = idle.map(|(&blob, it)| (it.last_use, blob)).collect();
            idle.sort();
            for (_, blob) in idle {
                if size > limit - limit / 4 {
                    size -= cache.remove(&blob).as_ref().map_or(0, weight);
                    drop(fs::remove_file(self.cached_path(blob)));
                }
            }
        }
        Ok(is_present)
    }

    fn download(&self, file: &SentFile, draft: &mut File, control: &Control) -> io::Result<()> {
        let mut digest = blake3::Hasher::new();
        while digest.count() < file.len {
            let part = self.source.part(file.blob, digest.count(), control)?;
            if part.is_empty() {
                break;
            }
            digest.update(&part);
            draft.write_all(&part)?;
        }
        if digest.finalize() != file.blob.0 {
            return Err(io::Error::other(format!(
                "the head's copy of {} is not what was sent",
                as_path(&file.path).display()
            )));
        }
        Ok(())
    }
}

impl Stage {
    /// Puts the files sent for `paths` in place, and adds them to `used`, which goes to [`Self::release`].
    pub fn place(
        &self,
        scratch: &Scratch,
        paths: &[Vec<u8>],
        used: &mut Vec<Vec<u8>>,
        control: &Control,
    ) -> io::Result<()> {
        scratch.prepare()?;
        fs::create_dir_all(&self.folder).map_err(about(&self.folder))?;
        for path in paths {
            for file in scratch.source.files(self.job, path, control)? {
                let path = crate::files::confined(&file.path)?;
                let target = self.folder.join(as_path(&path));
                let entry = {
                    let mut placed = self.placed.lock();
                    let (users, entry) = placed.entry(path.clone()).or_default();
                    *users += 1;
                    entry.clone()
                };
                used.push(path);
                let mut is_there = entry.lock();
                if !*is_there {
                    scratch.copy(&file, &target, control)?;
                    *is_there = true;
                }
            }
        }
        Ok(())
    }

    /// A task's own inputs go when it ends, so that a small disk can serve a large job.
    pub fn release(&self, used: Vec<Vec<u8>>) {
        let mut placed = self.placed.lock();
        for path in used {
            let Some((users, _)) = placed.get_mut(&path) else { continue };
            *users -= 1;
            if *users == 0 {
                placed.remove(&path);
                drop(fs::remove_file(self.folder.join(as_path(&path))));
            }
        }
    }

    /// Removes results, which a later attempt must not find and take for its own.
    pub fn clear(&self, results: &[Vec<u8>]) {
        let placed = self.placed.lock();
        let files = results.iter().flat_map(|path| files_at(&self.folder, path).unwrap_or_default());
        for (path, _) in files.filter(|(path, _)| !placed.contains_key(path)) {
            drop(fs::remove_file(self.folder.join(as_path(&path))));
        }
    }

    /// Sends the content of the results ahead, and lists them.
    pub fn fetch(
        &self,
        results: &[Vec<u8>],
        work: &Assignment,
        sink: &mut dyn Sink,
    ) -> io::Result<Vec<FetchedFile>> {
        let (task, attempt, mut fetched) = (work.attempt.task, work.attempt.number, Vec::new());
        for result in results {
            for (path, metadata) in files_at(&self.folder, result)? {
                if fetched.len() == MOST_FETCHED_FILES {
                    return Err(io::Error::other(format!(
                        "a task can return at most {MOST_FETCHED_FILES} files; pack them"
                    )));
                }
                let mut file = File::open(self.folder.join(as_path(&path))).map_err(about(as_path(&path)))?;
                let mut place = OutputPlace { task, attempt, stream: Stream::file(fetched.len()), offset: 0 };
                loop {
                    if work.control.is_stopped() {
                        return Err(io::ErrorKind::Interrupted.into());
                    }
                    let mut bytes = Vec::with_capacity(Chunk::MAX_BYTES.min(metadata.len() as usize));
                    let read = (&mut file).take(Chunk::MAX_BYTES as u64).read_to_end(&mut bytes)?;
                    // An empty file has an empty chunk, which shows that it has yet to be delivered.
                    if read > 0 || place.offset == 0 {
                        sink.output(Chunk { place, bytes });
                    }
                    place.offset += read as u64;
                    if read < Chunk::MAX_BYTES {
                        break;
                    }
                }
                fetched.push(FetchedFile { path, executable: is_executable(&metadata), len: place.offset });
            }
        }
        Ok(fetched)
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        drop(fs::remove_dir_all(&self.folder));
    }
}
