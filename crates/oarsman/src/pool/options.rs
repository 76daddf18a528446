//! The settings of a job of function tasks.

use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Duration;

use oarsman_model::runner::Function;
use oarsman_model::{Inputs, JobSpec, Repeats, Resources, Source, Work};

use crate::{Directory, Result};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// A named job outlives its program, and [`Pool::resume`](crate::Pool::resume) finds it again. All its inputs
    /// are stored before any task starts.
    pub name: Option<String>,
    /// What each task needs; by default one CPU.
    pub resources: Option<Resources>,
    /// Further attempts after a failure.
    pub retries: u32,
    /// For each task. One that takes longer has its runner ended.
    pub timeout: Option<Duration>,
    /// A cap on tasks at once, across all workers.
    pub max_running: Option<u32>,
    pub priority: i32,
    pub repeats: Repeats,
    /// Where runners run; by default the current folder.
    pub folder: Option<PathBuf>,
    /// Set for the runners, on top of their worker's environment.
    pub env: Vec<(String, String)>,
}

impl Options {
    pub(super) fn spec_for(&self, function: Function) -> Result<JobSpec> {
        let folder = self.folder.as_ref().map_or_else(std::env::current_dir, std::path::absolute)?;
        let inputs = Inputs { sources: vec![Source::Packs], columns: Vec::new() };
        let request = self.resources.clone().unwrap_or(Resources::cpus(1));
        Ok(JobSpec {
            name: self.name.clone(),
            // A job that will be gone in a moment is never the default job of a folder.
            origin: if function.is_transient { Vec::new() } else { Directory::origin()? },
            env: self.env.iter().cloned().map(|(name, value)| (name.into(), value.into())).collect(),
            cpus_stated: request.cpus != Resources::cpus(1).cpus,
            request,
            timeout: self.timeout,
            retries: self.retries,
            max_running: self.max_running,
            priority: self.priority,
            repeats: self.repeats,
            ..JobSpec::new(Work::Function(function), inputs, folder.into_os_string().into_vec())
        })
    }
}
