//! What all tasks of one job share on one worker: folder, environment and the places of their programs.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use oarsman_model::{Amount, JobId, JobSpec};
use parking_lot::Mutex;
use rustix::fs::{Access, access};

use crate::Runners;
use crate::files::as_path;
use crate::linux::{MARK_VARIABLE, MemoryKills};
use crate::staging::{Scratch, Stage};

const THREAD_VARIABLES: [&str; 7] = [
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "JULIA_NUM_THREADS",
];
/// Set anew for each attempt.
const ATTEMPT_VARIABLES: [&str; 5] =
    ["OARSMAN_TASK", "OARSMAN_ATTEMPT", "OARSMAN_SLOT", "OARSMAN_MEM", MARK_VARIABLE];
const DEFAULT_PATH: &[u8] = b"/usr/local/bin:/usr/bin:/bin";
const CACHED_PROGRAMS: usize = 256;

/// What all tasks of one worker share.
pub struct Host {
    pub name: String,
    /// The variable that selects GPUs, and the names that it knows them by.
    pub(crate) gpu_variable: String,
    pub(crate) gpus: Vec<String>,
    /// The threads that a task should use when its job does not say.
    pub default_threads: u32,
    pub memory_kills: MemoryKills,
    pub scratch: Scratch,
    pub runners: Runners,
    pub(crate) null: File,
}

impl Host {
    pub fn new(
        name: String,
        gpu_variable: String,
        gpus: Vec<String>,
        default_threads: u32,
        slots: u32,
        scratch: Scratch,
    ) -> io::Result<Self> {
        Ok(Self {
            name,
            gpu_variable,
            gpus,
            default_threads,
            memory_kills: MemoryKills::watch(),
            scratch,
            runners: Runners::for_slots(slots),
            null: File::open("/dev/null")?,
        })
    }
}

pub struct JobSite {
    pub(crate) spec: Arc<JobSpec>,
    pub(crate) folder: PathBuf,
    pub(crate) folder_text: CString,
    pub(crate) environment: Vec<CString>,
    pub(crate) stage: Option<Stage>,
    pub(crate) has_had_runner: AtomicBool,
    search_path: Option<Vec<u8>>,
    programs: Mutex<HashMap<Vec<u8>, CString>>,
}

impl JobSite {
    pub fn new(host: &Host, job: JobId, spec: Arc<JobSpec>) -> Self {
        let stage = spec.staging.is_used().then(|| host.scratch.stage(job));
        let folder =
            stage.as_ref().map_or_else(|| as_path(&spec.folder).into(), |stage| stage.folder.clone());
        let mut variables: BTreeMap<Vec<u8>, Vec<u8>> =
            std::env::vars_os().map(|(name, value)| (name.into_vec(), value.into_vec())).collect();
        let threads = if spec.cpus_stated { spec.request.cpus.rounded_up() } else { host.default_threads };
        for name in THREAD_VARIABLES {
            if spec.cpus_stated || !variables.contains_key(name.as_bytes()) {
                variables.insert(name.into(), threads.to_string().into());
            }
        }
        variables.insert("PWD".into(), folder.as_os_str().as_bytes().into());
        variables.extend(spec.env.iter().cloned());
        variables.insert("OARSMAN_JOB".into(), job.to_string().into());
        variables.insert("OARSMAN_WORKER".into(), host.name.clone().into());
        variables.insert("OARSMAN_CPUS".into(), spec.request.cpus.to_string().into());
        let gpu_variable = (spec.request.gpus > Amount::ZERO).then_some(host.gpu_variable.as_str());
        ATTEMPT_VARIABLES
            .into_iter()
            .chain(gpu_variable)
            .for_each(|name| drop(variables.remove(name.as_bytes())));
        let entries =
            variables.iter().filter_map(|(name, value)| CString::new([name, &b"="[..], value].concat()).ok());
        Self {
            environment: entries.collect(),
            search_path: variables.remove(&b"PATH"[..]),
            folder_text: CString::new(folder.as_os_str().as_bytes()).unwrap_or_default(),
            programs: Mutex::default(),
            has_had_runner: AtomicBool::new(false),
            spec,
            folder,
            stage,
        }
    }

    /// Remembers what it finds, as a shell does.
    pub(crate) fn program(&self, name: &[u8]) -> Option<CString> {
        if name.contains(&b'/') {
            return CString::new(name).ok();
        }
        let programs = || self.programs.lock();
        if let Some(known) = programs().get(name) {
            return Some(known.clone());
        }
        let found = find_program(name, self.search_path.as_deref(), &self.folder)?;
        let found = CString::new(found.into_os_string().into_vec()).ok()?;
        if programs().len() < CACHED_PROGRAMS {
            programs().insert(name.into(), found.clone());
        }
        Some(found)
    }

    /// Returns whether it was remembered.
    pub(crate) fn forget_program(&self, name: &[u8]) -> bool {
        self.programs.lock().remove(name).is_some()
    }
}

/// The executable file that a task in `folder` would run under this name.
pub fn find_program(name: &[u8], search_path: Option<&[u8]>, folder: &Path) -> Option<PathBuf> {
    let search_path = if name.contains(&b'/') { b"" } else { search_path.unwrap_or(DEFAULT_PATH) };
    let candidates = std::env::split_paths(OsStr::from_bytes(search_path));
    candidates
        .map(|place| folder.join(place).join(as_path(name)))
        .find(|it| it.is_file() && access(it, Access::EXEC_OK).is_ok())
}
