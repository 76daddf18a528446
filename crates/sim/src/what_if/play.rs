//! Plays a scenario out on one pool of machines, under one policy.

use std::collections::BTreeMap;
use std::time::Duration;

use oarsman_model::PolicyName;
use oarsman_model::client::{Command, NewJob};

use super::Scenario;
use super::checks::TOO_LARGE;
use super::file::{Failure, Victim};
use crate::workload::place_of;
use crate::{Cluster, Fault, Machine, Settings, StorageId, millis, secs};

/// The workers have joined by then, and the scenario's own time begins.
pub(super) const START: Duration = millis(100);
/// With no task running for so long, beyond any wait that the file asks for, none ever will.
const PATIENCE: Duration = secs(600);

/// What happens at one time.
#[derive(Default)]
struct Moment<'a> {
    jobs: Vec<NewJob>,
    bandwidths: Vec<(StorageId, u64)>,
    failures: Vec<&'a Failure>,
}

impl Scenario {
    pub(super) fn play(
        &self,
        pool: &[Machine],
        policy: PolicyName,
        steps_left: &mut u64,
    ) -> Result<Cluster, String> {
        let mut cluster =
            Cluster::new(Settings { seed: self.file.seed, is_audited: false, ..Settings::default() });
        for machine in pool {
            cluster.add_worker(machine.clone());
        }
        let mut plan = self.prepare(&mut cluster, policy);
        let (mut jobs_to_come, mut last_active) = (self.work.len(), START);
        let patience = PATIENCE + self.longest_wait();
        while jobs_to_come > 0 || !cluster.clients.are_answered() || !cluster.ledger.unended.is_empty() {
            *steps_left = steps_left.checked_sub(1).ok_or(TOO_LARGE)?;
            let next = plan.first_key_value().map(|(&at, _)| START + at);
            let until = next
                .filter(|_| jobs_to_come > 0)
                .unwrap_or(next.unwrap_or(Duration::MAX).min(last_active + patience));
            if cluster.step_before(until) {
                if !cluster.trees.is_empty() {
                    last_active = cluster.now;
                }
            } else if !cluster.trees.is_empty() && next != Some(until) {
                last_active = until;
            } else if let Some((_, moment)) = plan.pop_first().filter(|_| next == Some(until)) {
                (cluster.now, last_active) = (until, until);
                jobs_to_come -= moment.jobs.len();
                moment.happen(&mut cluster);
            } else {
                return Err(self.explain_stall(&mut cluster));
            }
        }
        Ok(cluster)
    }

    fn prepare(&self, cluster: &mut Cluster, policy: PolicyName) -> BTreeMap<Duration, Moment<'_>> {
        let mut plan: BTreeMap<Duration, Moment> = BTreeMap::new();
        for storage in &self.file.storages {
            let id = cluster.add_storage(storage.access, storage.bandwidth.0);
            for change in &storage.changes {
                plan.entry(change.at.0).or_default().bandwidths.push((id, change.bandwidth.0));
            }
        }
        for (job, work) in self.file.jobs.iter().zip(&self.work) {
            let workload = work.workload.clone().with(|spec| spec.scheduling.policy = policy);
            plan.entry(job.at.0).or_default().jobs.push(cluster.prepare(workload));
        }
        for failure in &self.file.failures {
            plan.entry(failure.at.0).or_default().failures.push(failure);
        }
        plan
    }

    fn longest_wait(&self) -> Duration {
        let outages = self.file.failures.iter().filter_map(|failure| failure.lasting);
        let replacements = self.file.workers.iter().filter_map(|group| group.replaced_after);
        outages.chain(replacements).map(|time| time.0).max().unwrap_or_default()
    }

    fn explain_stall(&self, cluster: &mut Cluster) -> String {
        let Some(&job) = cluster.ledger.unended.first() else { return "the jobs never start".into() };
        let name = &self.file.jobs[place_of(&cluster.ledger.jobs[&job].spec)].name;
        if (0..cluster.hosts.len()).any(|host| cluster.has_worker(host)) {
            format!("job `{name}` never ends: {}", cluster.explain(job))
        } else {
            format!("job `{name}` never ends, because no worker is left; see `lasting` and `replaced-after`")
        }
    }
}

impl Moment<'_> {
    fn happen(self, cluster: &mut Cluster) {
        self.bandwidths
            .into_iter()
            .for_each(|(storage, bandwidth)| cluster.set_bandwidth(storage, bandwidth));
        self.failures.into_iter().for_each(|failure| strike(cluster, failure));
        if !self.jobs.is_empty() {
            let request = cluster.new_request();
            cluster.call(Command::Submit { request, jobs: self.jobs });
        }
    }
}

/// A worker that is not in this trial's pool is spared.
fn strike(cluster: &mut Cluster, failure: &Failure) {
    let (host, lasting) = (failure.worker.map_or(0, |number| number - 1), failure.lasting.map(|time| time.0));
    let Some(usual) = cluster.hosts.get(host).map(|it| it.machine.restarts_after) else { return };
    cluster.machine_mut(host).restarts_after = lasting.or(usual);
    cluster.inject(match failure.of {
        Victim::Worker => Fault::KillWorker(host),
        Victim::Machine => Fault::KillMachine(host),
        Victim::Link => Fault::Partition(host, lasting.unwrap_or_default()),
        Victim::Head => Fault::KillHead { down: lasting.unwrap_or_default(), is_power_loss: false },
    });
    cluster.machine_mut(host).restarts_after = usual;
}
