//! Notices the lines that a sonar has finished. It polls, because sonars write to network shares, which send no events.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use walkdir::WalkDir;

use crate::Format;

/// A file's length and time, which change when it does.
pub fn stamp_of(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = path.metadata().ok().filter(|it| it.is_file())?;
    Some((metadata.len(), metadata.modified().ok()?))
}

struct Sighting {
    stamp: (u64, SystemTime),
    /// By our own clock, since the sonar's may differ.
    since: Instant,
    is_reported: bool,
}

pub struct Watcher {
    folder: PathBuf,
    settle: Duration,
    seen: HashMap<PathBuf, Sighting>,
}

impl Watcher {
    /// A line counts as finished once it has not changed for `settle`.
    pub fn new(folder: &Path, settle: Duration) -> Self {
        Self { folder: folder.into(), settle, seen: HashMap::new() }
    }

    /// The lines that have been finished since the last call. One that changes afterwards is reported again.
    pub fn finished(&mut self, now: Instant) -> Vec<PathBuf> {
        // Copying programs hide a file until it is whole.
        let is_shown =
            |it: &walkdir::DirEntry| it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b".");
        let paths =
            WalkDir::new(&self.folder).into_iter().filter_entry(is_shown).flatten().map(|it| it.into_path());
        let mut finished = Vec::new();
        self.seen.retain(|path, sighting| sighting.is_reported || path.exists());
        for path in paths.filter(|path| Format::is_named_like_a_line(path)) {
            let Some(stamp) = stamp_of(&path) else { continue };
            let fresh = || Sighting { stamp, since: now, is_reported: false };
            let sighting = self.seen.entry(path.clone()).or_insert_with(fresh);
            if sighting.stamp != stamp {
                *sighting = fresh();
            }
            if !sighting.is_reported && now - sighting.since >= self.settle {
                sighting.is_reported = true;
                finished.push(path);
            }
        }
        finished
    }

    /// Whether some line is still being written.
    pub fn is_waiting(&self) -> bool {
        self.seen.values().any(|sighting| !sighting.is_reported)
    }
}
