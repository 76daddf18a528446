//! Makes up a cluster, its jobs and its faults from a seed, and plays them out.

mod jobs;

use std::time::Duration;

use oarsman_core::head::Mode;
use oarsman_core::worker::Leave;
use oarsman_model::client::{Command, Steering};
use oarsman_model::worker::Vitals;
use oarsman_model::{Amount, Intake, JobId, Resources};

use crate::host::name_of;
use crate::random::Random;
use crate::{Access, Cluster, Direction, Fault, HostId, Machine, Settings, millis, secs};
use jobs::{POLICIES, wild_estimates};

const GIB: u64 = 1 << 30;
const BANDWIDTH: u64 = 10 << 20;
const FAULT_KINDS: u32 = 19;
/// Longer than any fault, with the time that it takes to recover from one.
const SETTLING: Duration = secs(30);

/// Panics if a promise is broken. Returns the cluster at rest, with all of its jobs ended.
pub fn run_random_scenario(seed: u64, is_traced: bool) -> Cluster {
    let mut random = Random::new(seed);
    let settings = Settings {
        seed: random.bits(),
        mode: if random.percent(15) { Mode::Local } else { Mode::Served },
        latency: Duration::from_micros(50)..=millis(random.pick(&[1, 1, 20])),
        commit_time: millis(1)..=millis(random.pick(&[2, 20, 300])),
        lost_replies_percent: random.pick(&[0, 30]),
        is_traced,
        ..Settings::default()
    };
    let mut scenario = Scenario { cluster: Cluster::new(settings), has_relays: random.percent(50), random };
    scenario.cluster.add_storage(scenario.random.pick(&[Access::OneReader, Access::Shared]), BANDWIDTH);
    scenario.add_machines();
    scenario.submit();
    scenario.wreak_havoc();
    scenario.wind_down();
    scenario.cluster
}

struct Scenario {
    cluster: Cluster,
    random: Random,
    has_relays: bool,
}

impl Scenario {
    /// The first machine fits every task, so that each job can end.
    fn add_machines(&mut self) {
        let named = [("licence".to_owned(), Amount::whole(2))].into();
        let largest = Resources { memory: 8 * GIB, gpus: Amount::whole(2), named, ..Resources::cpus(4) };
        if self.cluster.is_local() {
            self.cluster.add_worker(Machine::offering(largest));
            return;
        }
        self.add_machine(largest);
        let others = if self.has_relays { 2 + self.random.below(8) } else { self.random.below(4) };
        (0..others).for_each(|_| self.add_lesser_machine());
        if self.has_relays && self.random.percent(75) {
            self.cluster.set_group_size(self.random.pick(&[2, 2, 3]));
        }
        self.cluster.run_for(secs(self.random.pick(&[0, 0, 3])));
    }

    fn add_lesser_machine(&mut self) {
        let (memory, gpus) = (self.random.pick(&[2, 4, 16]) * GIB, Amount::whole(self.random.number(0..=2)));
        let cpus = Resources::cpus(self.random.number(1..=4));
        self.add_machine(Resources { memory, gpus, ..cpus });
    }

    fn add_machine(&mut self, capacity: Resources) {
        let (random, hosts) = (&mut self.random, &self.cluster.hosts);
        let relays: Vec<HostId> = (0..hosts.len()).filter(|&host| hosts[host].machine.is_relay).collect();
        self.cluster.add_worker(Machine {
            is_relay: self.has_relays && random.percent(15),
            rank: random.pick(&[0, 0, 1]),
            lacks_relay_key: false,
            group: random.percent(10).then(|| "apart".into()),
            via: (!relays.is_empty() && random.percent(20)).then(|| random.pick(&relays)),
            capacity,
            speed: random.pick(&[0.5, 1.0, 1.0, 3.0]),
            idle_timeout: random.percent(10).then(|| random.time(secs(1)..=secs(10))),
            time_limit: random.percent(15).then(|| random.time(secs(5)..=secs(40))),
            restarts_after: Some(random.time(millis(10)..=secs(12))),
            fails_tasks: random.percent(8),
            fails_setups: random.percent(10),
        });
    }

    fn wreak_havoc(&mut self) {
        // A scenario that has only a few kinds of fault has many of each, and so reaches their rare interplay.
        let kinds: Vec<u32> =
            (0..self.random.number(1..=8)).map(|_| self.random.number(0..=FAULT_KINDS - 1)).collect();
        for _ in 0..self.random.number(3..=30) {
            let longest_pause = millis(self.random.pick(&[5, 300, 3000, 3000, 9000]));
            self.cluster.run_for(self.random.up_to(longest_pause));
            if self.random.percent(60) {
                let kind = self.random.pick(&kinds);
                let fault = self.fault(kind);
                self.cluster.inject(fault);
            } else if self.cluster.ledger.unended.is_empty() {
                self.submit();
            } else {
                self.act_as_user();
            }
        }
    }

    fn fault(&mut self, kind: u32) -> Fault {
        let random = &mut self.random;
        let host = random.below(self.cluster.hosts.len());
        let longest = secs(random.pick(&[1, 7, 12, 20]));
        let time = random.time(longest / 3..=longest);
        match kind {
            0 | 1 => {
                Fault::KillHead { down: time / random.pick(&[1, 50]), is_power_loss: random.percent(40) }
            }
            2 => Fault::FillDisk(time),
            3 => Fault::JumpHeadClock(time),
            4 => Fault::JumpWorkerClock(host, time),
            5 => Fault::StopRun(host, time),
            6 => Fault::Suspend(host, time),
            _ if self.cluster.is_local() => self.fault(kind % 7),
            7 => Fault::FreezeHead(time),
            8 => Fault::KillWorker(host),
            9 => Fault::KillMachine(host),
            10 => Fault::FreezeWorker(host, time),
            11 => Fault::Dismiss(host, random.pick(&[Leave::Drain, Leave::Stop, Leave::Kill, Leave::Crash])),
            12 | 13 => Fault::Partition(host, time),
            14 => Fault::Cut(host, random.pick(&Direction::BOTH), time),
            15 => Fault::Delay { host, by_up_to: random.up_to(secs(8)), lasting: time },
            16 => Fault::Depose,
            17 => Fault::RestartBroker(time),
            _ => Fault::ResetLink(host),
        }
    }

    fn act_as_user(&mut self) {
        let Some(job) = self.some_job() else { return };
        let (request, random) = (self.cluster.new_request(), &mut self.random);
        let is_served = !self.cluster.is_local();
        let command = match random.number(0..=19) {
            0 => Command::Cancel { job, tasks: None },
            1 | 2 => {
                let first = random.number(0..=8);
                Command::Cancel { job, tasks: Some(first..first + random.number(1..=10)) }
            }
            3..=5 => Command::Resume { request, job, failed: random.percent(60) },
            6 => self.cluster.addition(job, random.number(1..=6), Intake::Open),
            7 => Command::Remove(job),
            8 => {
                if random.percent(50) {
                    Command::Explain(job)
                } else {
                    Command::Running(job)
                }
            }
            9 if is_served => Command::Steer {
                worker: name_of(random.below(self.cluster.hosts.len())),
                action: random.pick(&[Steering::Drain, Steering::Disable, Steering::Enable]),
            },
            10 if is_served => return self.add_lesser_machine(),
            11 => {
                Command::SetPolicy { job: random.percent(50).then_some(job), policy: random.pick(&POLICIES) }
            }
            12 => Command::Estimate { job, estimates: wild_estimates(random.number(0..=60), random).into() },
            13 | 14 => {
                let tasks = (0..2).map(|_| random.number(0..=40)).collect::<Vec<_>>();
                Command::Withdraw {
                    job,
                    tasks: tasks.into_iter().map(|first| first..first + random.number(1..=20)).collect(),
                    recall: random.percent(70),
                }
            }
            15 => {
                let (cpus_elsewhere, memory_elsewhere) =
                    (random.pick(&[0.0, 0.6, 2.0, 64.0]), random.pick(&[0, 0, 7 * GIB]));
                let host = random.below(self.cluster.hosts.len());
                return self
                    .cluster
                    .set_vitals(host, Vitals { cpus_elsewhere, memory_elsewhere, ..Vitals::default() });
            }
            16 => {
                return self
                    .cluster
                    .set_bandwidth(0, random.pick(&[BANDWIDTH / 4, BANDWIDTH, BANDWIDTH * 10]));
            }
            _ => return self.submit(),
        };
        self.cluster.call(command);
    }

    /// Mostly a recent one.
    fn some_job(&mut self) -> Option<JobId> {
        let jobs: Vec<JobId> = self.cluster.ledger.jobs.keys().rev().take(4).copied().collect();
        (!jobs.is_empty()).then(|| self.random.pick(&jobs))
    }

    fn submit(&mut self) {
        let mut jobs = Vec::new();
        for place in 0..self.random.pick(&[1, 1, 2, 3]) {
            let workload = self.workload();
            let mut job = self.cluster.prepare(workload);
            let parent = self.some_job();
            match self.random.number(0..=9) {
                0 => job.spec.after.extend(parent),
                1 => job.spec.after_each.extend(parent),
                2 | 3 if place > 0 => job.after.push(self.random.number(0..=place - 1)),
                4 | 5 if place > 0 => job.after_each.extend(0..place),
                _ => {}
            }
            jobs.push(job);
        }
        let request = self.cluster.new_request();
        self.cluster.call(Command::Submit { request, jobs });
    }

    /// Once faults stop, every job must end and leave nothing behind.
    fn wind_down(&mut self) {
        let cluster = &mut self.cluster;
        let first = cluster.machine_mut(0);
        (first.idle_timeout, first.fails_setups) = (None, false);
        // A task that outlasts every allocation never ends.
        (0..cluster.hosts.len()).for_each(|host| cluster.machine_mut(host).time_limit = None);
        cluster.run_until(|cluster| cluster.clients.are_answered());
        for worker in cluster.ledger.disabled.clone() {
            cluster.call(Command::Steer { worker, action: Steering::Enable });
        }
        for job in cluster.ledger.unended.clone() {
            let seal = cluster.addition(job, 0, Intake::Sealed);
            cluster.call(seal);
        }
        cluster.run_until_idle();
        cluster.run_for(SETTLING);
        cluster.audit_aftermath();
    }
}
