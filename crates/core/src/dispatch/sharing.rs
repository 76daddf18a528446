//! Decides whose turn it is: by priority, then the user and the job that have fewer CPUs, with a turn now and then for
//! whichever job has been passed over longest.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use oarsman_model::{Amount, JobId, Moment, Resources};

use super::Dispatcher;
use super::queue::{Queue, Rank};

/// A job that has had no lane for so long goes first once. That happens once in this time, and in so many leases.
const STARVATION: Duration = Duration::from_secs(60);
const LEASES_PER_FAVOUR: u64 = 10;

pub(super) type UserName = Arc<str>;

#[derive(Default)]
pub(super) struct Sharing {
    users: BTreeMap<UserName, User>,
    turns: u64,
    /// There is something new for workers that had found nothing.
    pub has_grown: bool,
    /// When a job was last favoured, and which.
    favoured: (Moment, Option<JobId>),
    pub leases_since_favour: u64,
}

#[derive(Default)]
struct User {
    queue: Queue,
    cpus: Amount,
}

/// How far a search has come in each user's queue.
pub(super) type Cursor = BTreeMap<UserName, Rank>;

impl Sharing {
    pub fn is_empty(&self) -> bool {
        self.users.values().all(|user| user.queue.is_empty())
    }

    pub fn next_turn(&mut self) -> u64 {
        self.turns += 1;
        self.turns
    }

    /// `accepts` gets a footprint, and the least time that the jobs which have it may request.
    pub fn next(&self, cursor: &mut Cursor, accepts: impl Fn(&Resources, Duration) -> bool) -> Option<JobId> {
        let firsts = self.users.iter().filter_map(|(name, user)| {
            let rank = user.queue.first_after(cursor.get(name).copied(), &accepts)?;
            Some((rank.claim.0, user.cpus, rank, name))
        });
        let (.., rank, name) = firsts.min()?;
        cursor.insert(name.clone(), rank);
        Some(rank.job)
    }

    pub fn count_lanes(&mut self, user: &UserName, cpus: Amount, before: u32, now: u32) {
        if before != now {
            let share = &mut self.users.entry(user.clone()).or_default().cpus;
            *share = share.plus(cpus.times(now)).minus(cpus.times(before));
        }
    }
}

impl Dispatcher {
    pub(super) fn requeue(&mut self, id: JobId) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let rank = job.wants_lanes().then(|| Rank::of(id, job));
        if rank != job.rank {
            if job.rank.is_none() {
                self.sharing.has_grown = true;
                job.last_served = self.now;
                job.reserved_on.clear();
            }
            self.sharing.users.entry(job.user.clone()).or_default().queue.replace(job, rank);
            job.rank = rank;
        }
    }

    /// Whether `rival` has the better claim to a lane that `holder` has.
    pub(super) fn outranks(&self, rival: JobId, holder: JobId) -> bool {
        let claim = |id: JobId| {
            let job = &self.jobs[&id];
            let (precedence, cpus) = Rank::of(id, job).claim;
            (precedence, self.sharing.users.get(&job.user).map(|user| user.cpus), cpus)
        };
        claim(rival) < claim(holder)
    }

    /// Priorities keep their meaning: even a long backlog takes only a tenth of the starts from those above it.
    pub(super) fn favour_the_starved(&mut self) {
        let (since, earlier) = self.sharing.favoured;
        if self.now - since < STARVATION
            || self.sharing.leases_since_favour < LEASES_PER_FAVOUR && self.now - since < STARVATION * 10
        {
            return;
        }
        // One that could not use its turn goes to the back, so that it starves no other.
        if let Some(job) = earlier.and_then(|id| self.jobs.get_mut(&id)).filter(|job| job.is_favoured) {
            (job.is_favoured, job.favoured_at) = (false, self.now);
        }
        let waiting = self.jobs.iter().filter(|(_, job)| job.rank.is_some() && job.lanes == 0);
        let longest = waiting.map(|(&id, job)| (job.last_served.max(job.favoured_at), id)).min();
        let starved = longest.filter(|&(since, _)| self.now - since >= STARVATION).map(|(_, id)| id);
        starved.into_iter().for_each(|id| self.job_mut(id).is_favoured = true);
        self.touched.extend(earlier.into_iter().chain(starved));
        (self.sharing.favoured, self.sharing.leases_since_favour) = ((self.now, starved), 0);
    }
}
