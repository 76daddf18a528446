//! Fixtures for the tests of each system, and what must hold for all.

use std::time::Duration;

use oarsman_model::site::{Allocation, BatchState, Site, Trouble, Via};

use super::{listed, of, submitted};
use crate::host::Answer;

pub fn allocation(via: Via, nodes: u32) -> Allocation {
    let time = Duration::from_secs(5430);
    let site = Site {
        name: "site".into(),
        via,
        cpus: 4,
        memory: Some(8 << 30),
        gpus: 2,
        resources: Default::default(),
        max_time: time,
        max_jobs: 1,
        max_nodes: nodes,
        total_nodes: None,
        weight: 1.0,
        is_paused: false,
        access: Default::default(),
    };
    Allocation { tag: "oars-a-1".into(), site, nodes, time }
}

pub fn said(stdout: &str) -> Answer {
    Answer { stdout: stdout.into(), ..Answer::default() }
}

pub fn failed(status: i32, stderr: &str) -> Answer {
    Answer { status, stderr: stderr.into(), ..Answer::default() }
}

/// The id that a submission gave, or the kind of its trouble.
pub fn verdict(via: Via, answer: Answer) -> String {
    submitted(of(via), &answer).unwrap_or_else(|trouble| match trouble {
        Trouble::Unknown(_) => "unknown".into(),
        Trouble::Temporary(_) => "temporary".into(),
        Trouble::Permanent(_) => "permanent".into(),
    })
}

pub fn queue(via: Via, answer: Answer) -> Vec<String> {
    let jobs = listed(of(via), &answer).unwrap().into_iter();
    jobs.map(|job| match job.state {
        BatchState::Running => format!("{} {} runs", job.id, job.tag),
        BatchState::Pending(why) => format!("{} {} waits ({why})", job.id, job.tag),
        BatchState::Stuck(why) => format!("{} {} is stuck ({why})", job.id, job.tag),
    })
    .collect()
}

#[test]
fn silence_and_nonsense_are_unknown_everywhere() {
    for via in [Via::Slurm, Via::Pbs, Via::Sge, Via::Lsf, Via::Htcondor, Via::Shell] {
        for answer in [said(""), said("Welcome!\n"), failed(1, ""), failed(137, "Killed")] {
            assert!(matches!(listed(of(via), &answer), Err(Trouble::Unknown(_))), "{via:?} {answer:?}");
            assert_eq!(verdict(via, answer), "unknown", "{via:?}");
        }
    }
}
