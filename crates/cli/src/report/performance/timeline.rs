//! Writes attempts in Chrome's Trace Event Format: a process for each worker, and a thread for each of its lanes.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use oarsman_exec::files::about;
use oarsman_model::task_number;
use serde_json::json;

use super::attempts::{Attempt, Fate};
use super::figures::Place;

pub struct Timeline {
    out: BufWriter<File>,
    path: PathBuf,
    /// In microseconds since 1970.
    origin: u64,
    separator: &'static str,
}

impl Timeline {
    pub fn create(path: &Path, origin: u64) -> io::Result<Self> {
        let mut out = BufWriter::new(File::create(path).map_err(about(path))?);
        out.write_all(br#"{"traceEvents":["#)?;
        Ok(Self { out, path: path.into(), origin, separator: "" })
    }

    pub fn add(&mut self, attempt: &Attempt, place: &Place) -> io::Result<()> {
        // Perfetto takes a thread's id to be unique across processes, and 0 for the kernel's idle task.
        let pid = place.worker + 1;
        let tid = pid * 100_000 + place.lane + 1;
        if place.is_new {
            let worker = (place.lane == 0).then(|| ("process_name", attempt.worker.to_string()));
            for (kind, name) in
                worker.into_iter().chain([("thread_name", format!("lane {}", place.lane + 1))])
            {
                self.write(
                    json!({ "ph": "M", "pid": pid, "tid": tid, "name": kind, "args": { "name": name } }),
                )?;
            }
        }
        let first = task_number(attempt.task);
        let tasks = match attempt.count {
            ..=1 => format!("task {first}"),
            count => format!("tasks {first}..{}", first + u64::from(count - 1)),
        };
        let (fate, number) = (attempt.fate.name(), attempt.number);
        let name = if attempt.fate == Fate::Succeeded { tasks } else { format!("{tasks} ({fate})") };
        // Perfetto drops what begins before zero, as it may on a worker whose clock is behind.
        let [start, end] = [attempt.start, attempt.end].map(|time| time.saturating_sub(self.origin));
        self.write(format_args!(
            r#"{{"ph":"X","pid":{pid},"tid":{tid},"ts":{start},"dur":{},"name":"{name}","cat":"{fate}","args":{{"attempt":{number}}}}}"#,
            end - start
        ))
    }

    fn write(&mut self, event: impl std::fmt::Display) -> io::Result<()> {
        write!(self.out, "{}\n{event}", std::mem::replace(&mut self.separator, ","))
            .map_err(about(&self.path))
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.out.write_all(b"\n]}\n").and_then(|()| self.out.flush()).map_err(about(&self.path))
    }
}
