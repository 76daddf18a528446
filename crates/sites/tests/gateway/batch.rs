//! Allocations on each kind of site.

use oarsman_model::site::{BatchState, Errand, Trouble, Via};

use crate::rig::{Rig, list, until};

macro_rules! lives {
    ($($name:ident: $via:ident, $services:expr;)*) => {$(
        #[test]
        fn $name() {
            let Some(rig) = Rig::new(Via::$via, &$services) else { return };
            assert_eq!(rig.live_a_life().len(), 1);
        }
    )*};
}

lives! {
    an_allocation_lives_on_this_host: Shell, [];
    an_allocation_lives_on_another_host: Shell, ["sshd"];
    an_allocation_lives_in_slurm: Slurm, ["slurm"];
    an_allocation_lives_in_slurm_over_ssh: Slurm, ["slurm", "sshd"];
    an_allocation_lives_in_grid_engine: Sge, ["sge"];
    an_allocation_lives_in_grid_engine_over_ssh: Sge, ["sge", "sshd"];
    an_allocation_lives_in_htcondor: Htcondor, ["htcondor"];
}

#[test]
fn each_slurm_node_gets_a_worker_whose_tasks_can_use_all_cpus() {
    let Some(mut rig) = Rig::new(Via::Slurm, &["slurm", "sshd"]) else { return };
    rig.site.max_nodes = 3;
    rig.site.access.prologue = Some("export TASK='echo $SLURMD_NODENAME $(srun echo rank | wc -l)'".into());
    let mut ends: Vec<_> =
        rig.live_a_life().iter().map(|notes| notes.lines().last().unwrap().to_owned()).collect();
    ends.sort();
    assert_eq!(ends, ["n1 6", "n2 6", "n3 6"]);
}

#[test]
fn a_failed_prologue_leaves_its_words() {
    let Some(mut rig) = Rig::new(Via::Shell, &[]) else { return };
    rig.site.access.prologue = Some("echo no such module >&2; false".into());
    let mut gateway = rig.gateway();
    rig.submit(&mut gateway).unwrap();
    let words = rig.last_words(&mut gateway);
    assert!(words.ends_with("no such module\nthe prologue failed with status 1"), "{words}");
}

#[test]
fn a_refusal_for_good_comes_in_the_schedulers_words() {
    for (via, service, native, words) in [
        (Via::Slurm, "slurm", ["-p", "no such"], "Invalid partition name"),
        (Via::Sge, "sge", ["-q", "nosuch"], "unknown queue"),
        (Via::Htcondor, "htcondor", ["-append", "rank = ("], "Parse error"),
    ] {
        let Some(mut rig) = Rig::new(via, &[service]) else { continue };
        rig.site.access.native = native.map(String::from).into();
        let outcome = rig.submit(&mut rig.gateway());
        assert!(matches!(&outcome, Err(Trouble::Permanent(said)) if said.contains(words)), "{outcome:?}");
    }
}

#[test]
fn a_held_job_is_stuck() {
    for (via, service, hold) in
        [(Via::Slurm, "slurm", "--hold"), (Via::Sge, "sge", "-h"), (Via::Htcondor, "htcondor", "hold=true")]
    {
        let Some(mut rig) = Rig::new(via, &[service]) else { continue };
        rig.site.access.native = vec![hold.into()];
        let mut gateway = rig.gateway();
        let id = rig.submit(&mut gateway).unwrap();
        let jobs = list(&mut gateway);
        assert!(matches!(jobs[0].state, BatchState::Stuck(_)), "{jobs:?}");
        gateway.perform(Errand::Cancel(vec![id]));
        until("the queue is empty", || list(&mut gateway).is_empty().then_some(()));
    }
}

#[test]
fn htcondor_ends_an_allocation_on_time() {
    let Some(mut rig) = Rig::new(Via::Htcondor, &["htcondor"]) else { return };
    rig.site.max_time = std::time::Duration::from_secs(6);
    let mut gateway = rig.gateway();
    rig.submit(&mut gateway).unwrap();
    assert!(rig.last_words(&mut gateway).contains("left in good order"));
}
