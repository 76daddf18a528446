//! Announces how each job stands whenever it changes. An ending is announced at least once, across restarts too.

use std::collections::BTreeSet;

use oarsman::lines::Event;
use oarsman::{Client, Error, ErrorKind, JobState, Result};
use oarsman_link::Desk;
use oarsman_model::JobId;
use oarsman_node::HeadHandle;

use super::{Setback, to_json};

/// Submissions get their turn in between.
const AT_ONCE: usize = 256;

pub struct Events {
    head: HeadHandle,
    has_caught_up: bool,
    /// With these announced, so is every change before `due_until`.
    due: BTreeSet<JobId>,
    due_until: Option<u64>,
    has_ending_to_note: bool,
}

impl Events {
    pub fn new(head: HeadHandle) -> Self {
        Self { head, has_caught_up: false, due: BTreeSet::new(), due_until: None, has_ending_to_note: false }
    }

    /// Finds what the head before this one may have left unsaid.
    pub fn catch_up(&mut self, client: &mut Client) -> Result<()> {
        if self.has_caught_up {
            return Ok(());
        }
        let (since, mut after) = (self.head.follow_changes()?, None);
        while let records @ [.., last] = &client.jobs_after(after)?[..] {
            after = Some(last.id);
            self.due.extend(records.iter().filter(|job| job.changed_at >= since).map(|job| job.id));
        }
        self.has_caught_up = true;
        Ok(())
    }

    pub fn are_behind(&self) -> bool {
        !self.due.is_empty()
    }

    pub(super) fn announce(&mut self, client: &mut Client, desk: &mut Desk) -> Result<(), Setback> {
        self.catch_up(client)?;
        if self.due.is_empty() {
            let (jobs, until) = self.head.changed_jobs().map_err(Error::from)?;
            (self.due, self.due_until) = (jobs, Some(until));
        }
        let jobs: Vec<JobId> = self.due.iter().take(AT_ONCE).copied().collect();
        for &job in &jobs {
            let status = match client.status(job) {
                Err(error) if error.kind == ErrorKind::NoSuchJob => continue,
                status => status?,
            };
            // The unnamed jobs of pools are their programs' own business.
            if !status.record.spec.is_transient() {
                desk.announce(
                    &format!("job.{job}.{}", status.state_name()),
                    &to_json(&Event::from(&status)),
                )?;
                self.has_ending_to_note |= status.state == JobState::Ended;
            }
        }
        desk.confirm()?;
        jobs.iter().for_each(|job| _ = self.due.remove(job));
        if let Some(until) = self.due_until.filter(|_| self.due.is_empty() && self.has_ending_to_note) {
            self.head.note_followed_until(until).map_err(Error::from)?;
            self.has_ending_to_note = false;
        }
        Ok(())
    }
}
