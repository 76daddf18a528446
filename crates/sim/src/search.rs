//! Plays a search's runner. The space is a row of nodes, each a solution with its own cost, and a subproblem is a stretch
//! of it. Steps count the nodes and sum their numbers, so a node that is lost or counted twice shows.

use std::ops::Range;
use std::time::Duration;

use oarsman_core::worker::Event;
use oarsman_model::search::{Advice, Cost, Counts, Finding, Incumbent, Step, Subproblem};
use oarsman_model::{JobId, Progress};

use crate::cluster::Cluster;
use crate::host::WorkerStep;
use crate::millis;
use crate::random::Random;
use crate::trees::RunId;
use crate::workload::place_of;

/// On a machine of speed 1.
pub(crate) const NODE_TIME: Duration = millis(1);
const BETWEEN_STEPS: Duration = millis(250);

pub(crate) struct Exploration {
    nodes: Range<u32>,
    /// The part of its run's work that its steps have accounted for.
    reported: Duration,
    serial: u64,
    cutoff: Cost,
}

pub(crate) fn subproblem_of(nodes: Range<u32>) -> Subproblem {
    Subproblem { bound: 0, nodes: [nodes.start, nodes.end].map(u32::to_le_bytes).concat() }
}

pub(crate) fn nodes_of(bytes: &[u8]) -> Range<u32> {
    match *bytes.as_chunks().0 {
        [start, end] => u32::from_le_bytes(start)..u32::from_le_bytes(end),
        _ => 0..0,
    }
}

fn cost_of(node: u32) -> Cost {
    (Random::new(node.into()).bits() >> 1) as Cost
}

fn counts_of(nodes: Range<u32>) -> Counts {
    Counts { nodes: nodes.len() as u64, solutions: nodes.map(u64::from).sum() }
}

impl Exploration {
    pub fn new(nodes: Range<u32>) -> Self {
        Self { nodes, reported: Duration::ZERO, serial: 0, cutoff: Cost::MAX }
    }

    pub fn duration(&self) -> Duration {
        NODE_TIME * self.nodes.len() as u32
    }
}

impl Cluster {
    pub(crate) fn advise(&mut self, run: RunId, advice: Advice) {
        let Some(exploration) = self.trees.get_mut(&run).and_then(|tree| tree.exploration.as_mut()) else {
            return;
        };
        match advice {
            Advice::Cutoff(cutoff) => exploration.cutoff = exploration.cutoff.min(cutoff),
            Advice::Split(parts) => self.schedule_for_worker(
                self.runs[run].host,
                self.now + NODE_TIME,
                WorkerStep::Explore { run, parts },
            ),
        }
    }

    pub(crate) fn plan_step(&mut self, run: RunId) {
        self.schedule_for_worker(
            self.runs[run].host,
            self.now + BETWEEN_STEPS,
            WorkerStep::Explore { run, parts: 0 },
        );
    }

    /// For a run that is under way. Its last node is left for its end.
    pub(crate) fn explore(&mut self, run: RunId, parts: u32) {
        if self.runs[run].ended.is_some() {
            return;
        }
        if parts == 0 {
            self.plan_step(run);
        }
        self.alter(run, |_| {});
        let Some(tree) = self.trees.get_mut(&run).filter(|it| it.working_since.is_some() && !it.is_stopped)
        else {
            return;
        };
        let Some(exploration) = tree.exploration.as_mut().filter(|it| it.nodes.len() > 1) else { return };
        let node_time = NODE_TIME.div_f64(self.hosts[self.runs[run].host].machine.speed);
        let Range { start, end } = exploration.nodes;
        let done = ((self.runs[run].worked - exploration.reported).div_duration_f64(node_time) as u32)
            .min(end - start - 1);
        exploration.reported += node_time * done;
        let parts = parts.min(end - start - done - 1);
        let size = (end - start - done) / (parts + 1);
        exploration.nodes = start + done..end - parts * size;
        let findings = self.findings(
            run,
            start..start + done,
            (0..parts).map(|part| end - (part + 1) * size..end - part * size).collect(),
        );
        self.alter(run, |tree| {
            tree.shorten(Duration::from_micros((node_time * parts * size).as_micros() as u64))
        });
        self.tell_findings(run, findings);
    }

    /// For a run that has succeeded, before its result.
    pub(crate) fn end_exploration(&mut self, run: RunId) {
        if let Some(exploration) = self.trees.get_mut(&run).and_then(|tree| tree.exploration.as_mut()) {
            let rest = std::mem::take(&mut exploration.nodes);
            let findings = self.findings(run, rest, Vec::new());
            self.tell_findings(run, findings);
        }
    }

    fn findings(&mut self, run: RunId, explored: Range<u32>, parts: Vec<Range<u32>>) -> Vec<Finding> {
        let Some(it) = self.trees.get_mut(&run).and_then(|tree| tree.exploration.as_mut()) else {
            return Vec::new();
        };
        let found = explored.clone().map(cost_of).min().filter(|&cost| cost < it.cutoff);
        (it.cutoff, it.serial) = (found.unwrap_or(it.cutoff), it.serial + 1);
        let step = Step {
            task: self.runs[run].attempt.task,
            attempt: self.runs[run].attempt.number,
            serial: it.serial - 1,
            counts: counts_of(explored),
            remainder: (!it.nodes.is_empty()).then(|| subproblem_of(it.nodes.clone())),
            parts: parts.into_iter().map(subproblem_of).collect(),
        };
        let solution =
            found.map(|cost| Finding::Solution(Incumbent { cost, solution: Some(Default::default()) }));
        solution.into_iter().chain([Finding::Step(step)]).collect()
    }

    fn tell_findings(&mut self, run: RunId, findings: Vec<Finding>) {
        let (host, job) = (self.runs[run].host, self.runs[run].attempt.job);
        findings.into_iter().for_each(|finding| self.tell_worker(host, Event::Found(job, finding)));
    }

    /// What has been counted and what is open make up the space, and no counted node beats the recorded solution.
    pub(crate) fn check_search(&self, job: JobId, progress: &Progress) {
        let Some(space) = self.workloads[place_of(&self.ledger.jobs[&job].spec)].search_space else { return };
        let mut is_open = vec![false; space as usize];
        for (task, open) in &progress.search.open {
            assert_ne!(
                progress.state_of(*task),
                oarsman_model::TaskState::Succeeded,
                "search: job {job} dropped {open:?}"
            );
            for node in nodes_of(&open.subproblem.nodes) {
                assert!(
                    !std::mem::replace(&mut is_open[node as usize], true),
                    "search: job {job} has node {node} twice"
                );
            }
        }
        let explored = || (0..space).filter(|&node| !is_open[node as usize]);
        let counts = Counts { nodes: explored().count() as u64, solutions: explored().map(u64::from).sum() };
        assert_eq!(progress.search.counts, counts, "search: job {job} has lost nodes, or counted some twice");
        let best = progress.search.best.as_ref().map_or(Cost::MAX, |best| best.cost);
        assert!(explored().all(|node| best <= cost_of(node)), "search: job {job} has lost a solution");
    }
}
