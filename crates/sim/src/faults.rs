//! What can go wrong. A fault that lasts has its duration, and mends by itself.

use std::time::Duration;

use oarsman_core::worker::{Event, Leave};

use crate::cluster::{Cluster, Step};
use crate::head::HeadStep;
use crate::host::WorkerStep;
use crate::{Direction, HostId, millis, secs};

/// What a guardian takes to end the tasks of its dead worker.
const CLEARING: Duration = millis(20);
/// How long it then tries to reach the head.
const MOURNING: Duration = secs(3);
/// A head renews leases for so long after its ledger last confirmed that it leads.
const DEPOSED_TERM: Duration = secs(1);

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// A new head starts after `down`. Power loss closes no link, so workers hear only silence.
    KillHead {
        down: Duration,
        is_power_loss: bool,
    },
    FreezeHead(Duration),
    /// A standby takes over at once. For a second the old head still echoes heartbeats, and then it falls silent.
    Depose,
    /// Every link is reset, and none can be made for so long.
    RestartBroker(Duration),
    JumpHeadClock(Duration),
    FillDisk(Duration),
    /// The guardian ends the tasks and tells the head.
    KillWorker(HostId),
    /// Worker, guardian and tasks vanish without a word.
    KillMachine(HostId),
    /// The worker stands still while its tasks go on.
    FreezeWorker(HostId, Duration),
    /// All on the machine stands still but its clock.
    Suspend(HostId, Duration),
    /// The user stops the run, and later continues it.
    StopRun(HostId, Duration),
    JumpWorkerClock(HostId, Duration),
    /// A signal, or the death of the guardian.
    Dismiss(HostId, Leave),
    Partition(HostId, Duration),
    Cut(HostId, Direction, Duration),
    Delay {
        host: HostId,
        by_up_to: Duration,
        lasting: Duration,
    },
    ResetLink(HostId),
}

impl Cluster {
    /// `kill -9`, and a new head a moment later.
    pub fn restart_head(&mut self) {
        self.inject(Fault::KillHead { down: millis(100), is_power_loss: false });
    }

    /// A worker that is frozen or suspended already is not stilled again.
    pub fn inject(&mut self, fault: Fault) {
        self.trace(format_args!("FAULT {fault:?}"));
        self.audit_fault(fault);
        let now = self.now;
        let extend = |until: &mut Duration, time: Duration| *until = (now + time).max(*until);
        match fault {
            Fault::KillHead { down, is_power_loss } => self.kill_head(down, is_power_loss),
            Fault::Depose => {
                self.network.leave_with_deposed_head(now + DEPOSED_TERM);
                self.kill_head(Duration::ZERO, true);
            }
            Fault::RestartBroker(time) => {
                (0..self.hosts.len()).for_each(|host| self.inject(Fault::Partition(host, time)));
                self.network.links_to(None).into_iter().for_each(|link| self.reset_link(link));
            }
            Fault::FreezeHead(time) => {
                extend(&mut self.head.frozen_until, time);
                self.schedule_for_head(now, HeadStep::Thaw);
            }
            Fault::JumpHeadClock(time) => {
                self.head.process.iter_mut().for_each(|process| process.clock.jump(time));
                self.schedule_for_head(now, HeadStep::Tell(oarsman_core::head::Event::Tick));
            }
            Fault::FillDisk(time) => extend(&mut self.head.disk_full_until, time),
            Fault::KillWorker(host) => {
                if let Some(process) = &self.hosts[host].process {
                    self.schedule(now + CLEARING, Step::Mourn(host, process.id, now + MOURNING));
                }
                self.end_worker(host, Self::drop_link);
            }
            Fault::KillMachine(host) => self.end_worker(host, Self::abandon_link),
            Fault::FreezeWorker(host, time) => {
                if self.freeze(host, time) {
                    self.alert_guardian(host);
                }
            }
            Fault::Suspend(host, time) => {
                if self.freeze(host, time) {
                    self.set_asleep(host, true);
                }
            }
            Fault::StopRun(host, time) => {
                self.schedule_for_worker(host, now, WorkerStep::Tell(Event::Suspended(true)));
                self.schedule_for_worker(host, now + time, WorkerStep::Tell(Event::Suspended(false)));
            }
            Fault::JumpWorkerClock(host, time) => {
                self.hosts[host].process.iter_mut().for_each(|process| process.clock.jump(time));
                self.relay_mut(host).into_iter().for_each(|relay| relay.clock.jump(time));
                self.schedule_for_worker(host, now, WorkerStep::Tell(Event::Tick));
            }
            Fault::Dismiss(host, leave) => {
                self.schedule_for_worker(host, now, WorkerStep::Tell(Event::Leave(leave)))
            }
            Fault::Partition(host, time) => {
                self.hosts[host].cut_until.iter_mut().for_each(|until| extend(until, time))
            }
            Fault::Cut(host, direction, time) => {
                extend(&mut self.hosts[host].cut_until[direction as usize], time)
            }
            Fault::Delay { host, by_up_to, lasting } => self.hosts[host].slowness = (now + lasting, by_up_to),
            Fault::ResetLink(host) => {
                let own = self.hosts[host].process.as_ref().and_then(|process| process.link);
                let of_relay = self.relay(host).and_then(|relay| relay.link);
                own.into_iter().chain(of_relay).for_each(|link| self.reset_link(link));
            }
        }
    }

    fn kill_head(&mut self, down: Duration, is_power_loss: bool) {
        if self.head.process.take().is_none() {
            return;
        }
        self.head.epoch += 1;
        self.head.frozen_until = self.now;
        let end_link = if is_power_loss { Self::abandon_link } else { Self::drop_link };
        self.network.links_to(None).into_iter().for_each(|link| end_link(self, link, Direction::Down));
        if self.is_local() {
            (0..self.hosts.len()).for_each(|host| self.end_worker(host, Self::drop_link));
        }
        self.schedule(self.now + down, Step::StartHead);
    }

    fn freeze(&mut self, host: HostId, time: Duration) -> bool {
        let is_running = self.has_worker(host) && self.now > self.hosts[host].frozen_until;
        if is_running {
            self.hosts[host].frozen_until = self.now + time;
            self.schedule_for_worker(host, self.now + time, WorkerStep::Thaw);
        }
        is_running
    }
}
