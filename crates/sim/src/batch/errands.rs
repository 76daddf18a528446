//! Carries out the head's errands at each site, one at a time and in order, and lets them go wrong.

use std::time::Duration;

use oarsman_core::head::Event;
use oarsman_model::site::{Allocation, BatchState, Errand, Listed, News, Trouble};

use super::{BatchStep, Mishap};
use crate::cluster::Cluster;
use crate::head::HeadStep;
use crate::secs;

/// How long a submission that timed out may take to reach the queue.
const LATEST_ARRIVAL: Duration = secs(20);

impl Cluster {
    pub(crate) fn send_errand(&mut self, site: String, errand: Errand) {
        if let Errand::Submit(allocation) = &errand {
            let tag = &allocation.tag;
            assert!(self.ledger.allocations.contains_key(tag), "allocations: the ledger lacks {tag}");
            assert!(self.batch.tags.insert(tag.clone()), "allocations: {tag} was submitted twice");
        }
        let (now, latency) = (self.now, self.batch.systems[&site].queue.latency.clone());
        let (latency, system) = (self.random.time(latency), self.batch.system(&site));
        system.busy_until = system.busy_until.max(now) + latency;
        let delay = system.busy_until - now;
        self.schedule_batch(delay, BatchStep::Perform { epoch: self.head.epoch, site, errand });
    }

    pub(super) fn perform(&mut self, site: String, errand: Errand) {
        let news = match errand {
            Errand::Submit(allocation) => {
                News::Submitted { tag: allocation.tag.clone(), outcome: self.submit_to(&site, allocation) }
            }
            Errand::List => News::Listed(self.list(&site)),
            Errand::Cancel(ids) => {
                if self.take_mishap(&site, |it| it == Mishap::LostCancellation).is_none() {
                    ids.iter().for_each(|id| self.cancel_batch_job(id.parse().expect("ids are numbers")));
                }
                return;
            }
            Errand::Close { is_wanted: false, .. } => return,
            Errand::Close { tag, .. } => {
                let job = self.batch.jobs.iter().find(|job| job.allocation.tag == tag);
                let has_died = job.is_some_and(|job| job.mishap == Some(Mishap::DeathAtStart));
                News::LastWords { tag, text: if has_died { "module: not found" } else { "" }.into() }
            }
        };
        // A head that is frozen hears it later, still in order.
        let time = self.now.max(self.head.frozen_until);
        self.schedule_for_head(time, HeadStep::Tell(Event::Site(site, news)));
    }

    fn submit_to(&mut self, site: &str, allocation: Box<Allocation>) -> Result<String, Trouble> {
        use Mishap::{LateSubmission, LostSubmission, PermanentRefusal, TemporaryRefusal};
        let hits = |it| matches!(it, LateSubmission | LostSubmission | PermanentRefusal | TemporaryRefusal);
        match self.take_mishap(site, hits) {
            None => Ok(self.accept(site, *allocation).to_string()),
            Some(TemporaryRefusal) => Err(Trouble::Temporary("the controller is busy".into())),
            Some(PermanentRefusal) => Err(Trouble::Permanent("invalid account".into())),
            Some(mishap) => {
                if mishap == LateSubmission {
                    let delay = self.random.up_to(LATEST_ARRIVAL);
                    self.schedule_batch(delay, BatchStep::Arrive(allocation));
                }
                Err(Trouble::Unknown("timed out".into()))
            }
        }
    }

    fn list(&mut self, site: &str) -> Result<Vec<Listed>, Trouble> {
        self.batch.system(site).listings.push(self.now);
        if self.take_mishap(site, |it| it == Mishap::FailedListing).is_some() {
            return Err(Trouble::Unknown("no answer".into()));
        }
        let listed = self.queued_at(site).map(|(id, job)| Listed {
            tag: job.allocation.tag.clone(),
            id: id.to_string(),
            state: match job.started {
                Some(_) => BatchState::Running,
                None if job.mishap == Some(Mishap::Stuck) => BatchState::Stuck("launch failed".into()),
                None => BatchState::Pending("Priority".into()),
            },
        });
        Ok(listed.collect())
    }
}
