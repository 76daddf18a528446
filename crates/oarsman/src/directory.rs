//! Finds jobs: those of `oarsman run` in the state folder, and those of the served head.

use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Duration;

use oarsman_exec::files::about;
use oarsman_ledger::{Claim, Owner, StateDir};
use oarsman_model::{JobId, JobRecord};

use crate::client::Route;
use crate::{Broker, Client, Error, ErrorKind, Result, Status};

const LONGEST_START: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Directory {
    pub state: StateDir,
    /// A client's credentials file, for a head that does not share the state folder.
    pub connect: Option<PathBuf>,
    /// Used in place of the identity in the credentials.
    pub token: Option<String>,
    /// Used in place of the broker or the addresses in the credentials.
    pub broker: Option<Broker>,
}

impl Directory {
    /// From `OARSMAN_DIR`, `OARSMAN_CONNECT`, `OARSMAN_TOKEN` and `OARSMAN_BROKER`.
    pub fn from_env() -> Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        Ok(Self {
            state: StateDir::from_env().map_err(Error::invalid)?,
            connect: variable("OARSMAN_CONNECT").map(Into::into),
            token: variable("OARSMAN_TOKEN").map(|token| token.to_string_lossy().trim().into()),
            broker: Broker::from_variable("OARSMAN_BROKER").map_err(Error::invalid)?,
        })
    }

    /// Where this process counts as starting jobs from. Each task is a place of its own, so that a job inside a
    /// task never becomes the default job of the folder.
    pub fn origin() -> Result<Vec<u8>> {
        let mut origin = std::env::current_dir()
            .map_err(|error| Error::invalid(format!("the current folder: {error}")))?
            .into_os_string();
        if let Some((job, task)) = std::env::var_os("OARSMAN_JOB").zip(std::env::var_os("OARSMAN_TASK")) {
            origin.extend(["//".into(), job, ":".into(), task]);
        }
        Ok(origin.into_vec())
    }

    pub fn credentials_file(&self) -> PathBuf {
        self.connect.clone().unwrap_or_else(|| self.state.client_file())
    }

    /// Whether the served head may have other files than this process sees.
    pub fn is_remote(&self) -> bool {
        // The credentials may have been copied into a state folder that has no head.
        self.connect.is_some()
            || self.token.is_some()
            || (!self.state.head().exists() && self.state.client_file().exists())
    }

    /// Whether the state folder's heads have their ledger in PostgreSQL.
    pub fn has_shared_ledger(&self) -> bool {
        self.state.postgres_mark().exists()
    }

    pub fn has_served_head(&self) -> bool {
        self.is_remote() || self.has_shared_ledger() || StateDir::ledger_in(&self.state.head()).exists()
    }

    pub fn served(&self) -> Client {
        Client::new(if self.is_remote() || self.has_shared_ledger() {
            Route::Network { credentials: self.credentials_file(), token: self.token.clone() }
        } else {
            Route::Folder { folder: self.state.head(), credentials: Some(self.credentials_file()) }
        })
        .through(self.broker.clone())
    }

    pub fn client_of(&self, job: JobId) -> Client {
        match job {
            JobId::Run(_) => {
                Client::new(Route::Folder { folder: self.state.folder_of(job), credentials: None })
            }
            JobId::Served(_) => self.served(),
        }
    }

    /// The job that was started last from here.
    pub fn latest(&self) -> Result<JobId> {
        let origin = Self::origin()?;
        let run = self.runs()?.into_iter().rfind(|&job| self.state.run_has_origin(job, &origin));
        let served = if self.has_served_head() {
            self.served().with_patience(Duration::ZERO).latest(&origin)
        } else {
            Ok(None)
        };
        match (run, served) {
            (Some(run), Ok(Some(served))) => {
                Ok(if self.state.run_started_at(run) > served.submitted_at { run } else { served.id })
            }
            (None, Ok(Some(served))) => Ok(served.id),
            (Some(run), Ok(None)) => Ok(run),
            (Some(run), Err(error)) => Err(error
                .about("the latest job is not known")
                .with_help(format!("name the job; the last run here is {run}"))),
            (None, Err(error)) => Err(error),
            (None, Ok(None)) => Err(Error::invalid("no job was started from this folder")
                .with_help("name one; `oarsman jobs` lists them")),
        }
    }

    /// Oldest first.
    pub fn runs(&self) -> Result<Vec<JobId>> {
        Ok(self.state.runs().map_err(about(self.state.root()))?)
    }

    /// Visits the runs, then the served jobs. A ledger that cannot be read is visited as its error.
    pub fn visit_jobs(&self, mut visit: impl FnMut(Result<Status>) -> Result<()>) -> Result<()> {
        for job in self.runs()?.into_iter().filter(|&job| self.state.is_published(job)) {
            match self.client_of(job).status(job) {
                Err(error) if error.kind == ErrorKind::NoSuchJob => {}
                status => visit(status.map_err(|error| error.about(format!("job {job}"))))?,
            }
        }
        if !self.has_served_head() {
            return Ok(());
        }
        let (mut client, mut after) = (self.served().with_patience(Duration::ZERO), None);
        loop {
            let records = match client.jobs_after(after) {
                Ok(records) if records.is_empty() => return Ok(()),
                Ok(records) => records,
                Err(error) => return visit(Err(error)),
            };
            after = records.last().map(|record| record.id);
            records.into_iter().try_for_each(|record| visit(client.status_of(record)))?;
        }
    }

    /// Deletes what is left of runs that were killed before they had stored a job.
    pub fn sweep(&self) -> Result<()> {
        for job in self.runs()? {
            let is_empty = if self.state.is_published(job) {
                self.client_of(job).job(job).is_err_and(|error| error.kind == ErrorKind::NoSuchJob)
            } else {
                // A run that is starting looks the same until it has taken its lock.
                let changed = self.state.folder_of(job).metadata().and_then(|it| it.modified());
                changed.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > LONGEST_START))
            };
            if is_empty {
                drop(self.remove_run(job));
            }
        }
        Ok(())
    }

    /// The newest function job of this name, among the served jobs or else among the runs.
    pub(crate) fn named(&self, name: &str, is_served: bool) -> Result<Option<JobRecord>> {
        let has_name = |record: &JobRecord| {
            record.spec.name.as_deref() == Some(name) && record.spec.function().is_some()
        };
        if !is_served {
            for job in self.runs()?.into_iter().rev() {
                match self.client_of(job).job(job) {
                    Ok(record) if has_name(&record) => return Ok(Some(record)),
                    // A run that cannot be read must not stand in the way of all others.
                    _ => {}
                }
            }
            return Ok(None);
        }
        let (mut client, mut after, mut newest) = (self.served(), None, None);
        loop {
            let records = client.jobs_after(after)?;
            let Some(last) = records.last() else { return Ok(newest) };
            after = Some(last.id);
            newest = records.into_iter().rfind(has_name).or(newest);
        }
    }

    /// Deletes a run's record, unless a process owns it.
    pub fn remove_run(&self, job: JobId) -> Result<()> {
        let folder = self.state.folder_of(job);
        if !folder.exists() {
            return Err(oarsman_model::client::Refusal::NoSuchJob(job).into());
        }
        match Owner::claim_briefly(&folder).map_err(about(&folder))? {
            Claim::Owned(owner) => Ok(self.state.remove_run(job, owner).map_err(about(&folder))?),
            Claim::Busy => Err(Error::invalid(format!("job {job} is running"))),
            Claim::Elsewhere { host, .. } => {
                Err(Error::invalid(format!("job {job} belongs to a process on the host {host}")))
            }
        }
    }
}
