//! How a job stands: what the ledger has, and what its head says is running.

use std::time::Duration;

use oarsman_model::client::{Answer, Command, RunningTask};
use oarsman_model::{Intake, JobId, JobRecord, calendar_millis};

use crate::{Client, Result};

#[derive(Clone, Debug)]
pub struct Status {
    pub record: JobRecord,
    pub state: JobState,
    /// In the order of tasks.
    pub running: Vec<RunningTask>,
    /// From the costs and the times so far, with the slots that it has now.
    pub time_left: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobState {
    Waiting,
    Running,
    /// It has not ended, and no process owns it.
    Interrupted,
    Ended,
}

impl Status {
    pub fn state_name(&self) -> &'static str {
        match self.state {
            JobState::Waiting if self.record.progress.intake == Intake::Open && self.waiting() == 0 => "open",
            JobState::Waiting => "waiting",
            JobState::Running => "running",
            JobState::Interrupted => "interrupted",
            JobState::Ended => self.record.progress.ending(),
        }
    }

    pub fn waiting(&self) -> u32 {
        self.record.progress.unfinished.len() - self.running.len() as u32
    }

    /// From its submission until now, or until it stopped.
    pub fn elapsed(&self) -> Duration {
        let is_live = matches!(self.state, JobState::Waiting | JobState::Running);
        let until = if is_live { calendar_millis() } else { self.record.changed_at };
        Duration::from_millis(until.saturating_sub(self.record.submitted_at))
    }
}

impl Client {
    pub fn status(&mut self, job: JobId) -> Result<Status> {
        let record = self.job(job)?;
        self.status_of(record)
    }

    pub fn status_of(&mut self, record: JobRecord) -> Result<Status> {
        let progress = &record.progress;
        if progress.has_ended() {
            return Ok(Status { record, state: JobState::Ended, running: Vec::new(), time_left: None });
        }
        let Some(Answer::Running { tasks: mut running, time_left }) =
            self.try_ask(&Command::Running(record.id).into(), Duration::ZERO)?
        else {
            // Its owner may have finished it a moment ago.
            let record = self.job(record.id)?;
            let state = if record.progress.has_ended() { JobState::Ended } else { JobState::Interrupted };
            return Ok(Status { record, state, running: Vec::new(), time_left: None });
        };
        running.retain(|it| progress.unfinished.contains(it.task));
        running.sort_by_key(|it| it.task);
        let is_running =
            !running.is_empty() || !progress.held.is_empty() || matches!(record.id, JobId::Run(_));
        Ok(Status {
            record,
            state: if is_running { JobState::Running } else { JobState::Waiting },
            running,
            time_left,
        })
    }
}
