//! What earlier runs learnt about tasks' times and memory. It is only a hint, so every error here is ignored.
//!
//! Each command in each folder has a file of entries sorted by the digest of a task's values. A writer replaces the
//! whole file, and of two that race, one wins.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use oarsman_exec::files::write_whole;
use oarsman_ledger::StateDir;
use oarsman_model::client::{Answer, Query};
use oarsman_model::{JobId, JobSpec, Magnitude, Outcome, Progress, Rows, TaskIndex};
use serde::{Deserialize, Serialize};

use crate::HeadHandle;

/// Together they bound the store at about 100 MB.
const MOST_FILES: usize = 64;
const MOST_ENTRIES: usize = 100_000;
/// A job with no task this long gains nothing from order.
const WORTH_REMEMBERING: Duration = Duration::from_millis(100);
const LARGEST_JOB: u32 = 1_000_000;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Entry {
    pub seconds: Magnitude,
    /// In bytes. After an out-of-memory kill, twice what it had reached.
    pub memory: Magnitude,
}

#[derive(Default, Serialize, Deserialize)]
pub struct History(Vec<(u64, Entry)>);

impl History {
    /// None if the command has not run from this folder.
    pub fn load(state: &StateDir, spec: &JobSpec) -> Option<Self> {
        postcard::from_bytes(&fs::read(file_of(state, spec)?).ok()?).ok()
    }

    pub fn get<'a>(&self, values: impl Iterator<Item = &'a [u8]>) -> Option<Entry> {
        let key = digest(values);
        self.0.binary_search_by_key(&key, |(key, _)| *key).ok().map(|place| self.0[place].1)
    }

    pub fn is_worth_recording(spec: &JobSpec, progress: &Progress) -> bool {
        let is_long = Duration::from_micros(progress.spent.longest_micros) >= WORTH_REMEMBERING;
        spec.template().is_some()
            && progress.total <= LARGEST_JOB
            && ((is_long && progress.total > 1) || !progress.memory_kills.is_empty())
    }

    /// Adds a job's results. For threads outside the runtime.
    pub fn record(state: &StateDir, head: &HeadHandle, job: JobId) -> Option<()> {
        let Ok(Answer::Jobs(mut jobs)) = head.ask(Query::Job(job).into()) else { return None };
        let record = jobs.pop().filter(|record| Self::is_worth_recording(&record.spec, &record.progress))?;
        let mut entries: BTreeMap<u64, Entry> =
            Self::load(state, &record.spec).unwrap_or_default().0.into_iter().collect();
        let mut next = 0;
        while next < record.progress.total {
            let tasks = next..record.progress.total.min(next + Rows::MAX_ROWS);
            let Ok(Answer::Inputs(inputs)) = head.ask(Query::Inputs { job, tasks }.into()) else {
                return None;
            };
            let tasks = next..next + inputs.len() as TaskIndex;
            let Ok(Answer::Results(page)) =
                head.ask(Query::Results { job, tasks, with_output: false }.into())
            else {
                return None;
            };
            for result in page.batches.iter().flat_map(|(_, results)| results).map(|judged| &judged.result) {
                let (seconds, peak) = (
                    Magnitude::new(result.usage.wall().as_secs_f64()),
                    result.usage.peak_kib as f64 * 1024.0,
                );
                let key = digest(inputs.row((result.task - next) as usize));
                match result.outcome {
                    Outcome::Exited(0) | Outcome::TimedOut => {
                        _ = entries.insert(key, Entry { seconds, memory: Magnitude::new(peak) })
                    }
                    Outcome::OutOfMemory => {
                        entries.entry(key).or_default().memory = Magnitude::new(2.0 * peak)
                    }
                    _ => {}
                }
            }
            next = Some(page.next as TaskIndex).filter(|&after| after > next)?;
            if entries.len() > MOST_ENTRIES {
                entries = longest(entries);
            }
        }
        let (file, bytes) =
            (file_of(state, &record.spec)?, postcard::to_stdvec(&Self(entries.into_iter().collect())).ok()?);
        write_whole(&file, false, |draft| draft.write_all(&bytes)).ok()?;
        let mut files: Vec<_> = fs::read_dir(state.history())
            .ok()?
            .filter_map(|it| Some((it.as_ref().ok()?.metadata().ok()?.modified().ok()?, it.ok()?.path())))
            .collect();
        files.sort();
        files.iter().rev().skip(MOST_FILES).for_each(|(_, path)| drop(fs::remove_file(path)));
        Some(())
    }
}

/// Leaves room, so that it is not needed again at once.
fn longest(entries: BTreeMap<u64, Entry>) -> BTreeMap<u64, Entry> {
    let mut entries: Vec<_> = entries.into_iter().collect();
    entries.sort_by_key(|(_, entry)| std::cmp::Reverse(entry.seconds));
    entries.into_iter().take(MOST_ENTRIES * 3 / 4).collect()
}

fn file_of(state: &StateDir, spec: &JobSpec) -> Option<PathBuf> {
    let identity =
        postcard::to_stdvec(&(spec.template()?, &spec.folder, &spec.env, spec.request.cpus)).ok()?;
    Some(state.history().join(&blake3::hash(&identity).to_hex()[..32]))
}

fn digest<'a>(values: impl Iterator<Item = &'a [u8]>) -> u64 {
    let mut digest = blake3::Hasher::new();
    values.for_each(|value| _ = digest.update(value).update(b"\0"));
    u64::from_le_bytes(digest.finalize().as_bytes().as_chunks().0[0])
}
