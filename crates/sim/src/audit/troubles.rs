//! Which faults each host has met, and so what may be excused.

use std::time::Duration;

use oarsman_model::LEASE_TERM;

use crate::cluster::Cluster;
use crate::trees::RunId;
use crate::{Fault, HostId, secs};

/// A worker may take this long to notice a dead link and make a new one. Faults closer together are one outage.
const RECOVERY: Duration = secs(5);

/// However long a relay is away, its workers have found another parent by then.
const LEAVING_A_RELAY: Duration = secs(4);

#[derive(Default)]
pub(crate) struct Troubles {
    outage: Option<(Duration, Duration)>,
    /// The end of the last outage that lasted a term.
    long_outage_until: Option<Duration>,
    /// Until when the worker could not measure how long its tasks had worked.
    pub(super) unsure_of_time_until: Option<Duration>,
    is_congested: bool,
}

impl Troubles {
    pub fn note_congestion(&mut self, now: Duration, is_congested: bool) {
        if std::mem::replace(&mut self.is_congested, is_congested) || is_congested {
            self.unsure_of_time_until = self.unsure_of_time_until.max(Some(now));
        }
    }

    fn note_outage(&mut self, from: Duration, until: Duration) {
        let (from, until) = match self.outage {
            Some((began, ended)) if from <= ended + RECOVERY => (began.min(from), ended.max(until)),
            _ => (from, until),
        };
        self.outage = Some((from, until));
        if until - from >= LEASE_TERM {
            self.long_outage_until = Some(until);
        }
    }
}

impl Cluster {
    pub(crate) fn audit_fault(&mut self, fault: Fault) {
        let now = self.now;
        if let Fault::KillMachine(host) = fault
            && self.has_relay(host)
        {
            self.note_relay_trouble(LEAVING_A_RELAY);
        }
        let (host, outage) = match fault {
            Fault::RestartBroker(_) => return,
            Fault::Depose => {
                self.audit.head_troubled_until = self.audit.head_troubled_until.max(now + secs(1));
                return;
            }
            Fault::KillHead { down: time, .. } | Fault::FreezeHead(time) | Fault::FillDisk(time) => {
                self.audit.head_troubled_until = self.audit.head_troubled_until.max(now + time);
                return;
            }
            Fault::FreezeWorker(host, time) | Fault::Suspend(host, time) => {
                let unsure_until = &mut self.hosts[host].troubles.unsure_of_time_until;
                *unsure_until = (*unsure_until).max(Some(now + time));
                (host, time)
            }
            Fault::JumpWorkerClock(host, _) => {
                let unsure_until = &mut self.hosts[host].troubles.unsure_of_time_until;
                *unsure_until = (*unsure_until).max(Some(now));
                (host, Duration::ZERO)
            }
            Fault::Partition(host, time) | Fault::Cut(host, _, time) => (host, time),
            Fault::Delay { host, by_up_to, lasting } => (host, lasting + by_up_to),
            Fault::ResetLink(host) => (host, Duration::ZERO),
            Fault::JumpHeadClock(_) => return self.note_head_is_back(),
            Fault::KillWorker(_) | Fault::KillMachine(_) | Fault::StopRun(..) | Fault::Dismiss(..) => return,
        };
        self.hosts[host].troubles.note_outage(now, now + outage);
        if self.has_relay(host) {
            self.note_relay_trouble(outage.min(LEAVING_A_RELAY));
        }
    }

    /// Any worker may be below the relay, or on its way there.
    pub(crate) fn note_relay_trouble(&mut self, time: Duration) {
        self.hosts.iter_mut().for_each(|host| host.troubles.note_outage(self.now, self.now + time));
    }

    /// However long a head was away, that is no outage by itself. It only lengthens one that is near.
    pub(crate) fn note_head_is_back(&mut self) {
        self.hosts.iter_mut().for_each(|host| host.troubles.note_outage(self.now, self.now));
    }

    /// Whether the head may have given this run up: its worker is gone, or was out of reach for a term.
    pub(super) fn may_be_lost(&self, run: RunId) -> bool {
        let (run, host) = (&self.runs[run], &self.hosts[self.runs[run].host]);
        host.process.as_ref().is_none_or(|process| process.id != run.worker)
            || host.troubles.long_outage_until.is_some_and(|until| run.started <= until + RECOVERY)
    }

    /// The time from which nothing has kept the head's word from this host.
    pub(super) fn in_touch_since(&self, host: HostId) -> Duration {
        let outage_until = self.hosts[host].troubles.outage.map_or(Duration::ZERO, |(_, until)| until);
        outage_until.max(self.audit.head_troubled_until) + RECOVERY
    }
}
