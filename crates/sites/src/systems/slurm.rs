//! Slurm, from 20.11 on.

use oarsman_model::site::{Allocation, BatchState, Listed};

use super::{Phrases, System, is_number, mebibytes, minutes, native, rows};
use crate::host::Answer;
use crate::script::{join, quote};

const ENDED: [&str; 9] = [
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
];
/// Parts of the reasons for which a job waits until a person acts.
const HOPELESS: [&str; 9] = [
    "held",
    "perjob",
    "neversatisfied",
    "partitiontimelimit",
    "partitionconfig",
    "badconstraints",
    "invalidqos",
    "notallowed",
    "maxmemperlimit",
];

pub struct Slurm;

/// A line that unsets the variables whose names start with `prefix`, but for those that lead to the cluster.
fn forgetting(prefix: &str) -> String {
    let kept = "/^SLURM_CONF/d; /^SLURM_JWT=/d; /^SLURM_CLUSTERS=/d";
    format!(r"unset $(env | sed -n '{kept}; s/^\({prefix}[A-Z_]*\)=.*/\1/p')")
}

impl System for Slurm {
    fn commands(&self) -> &'static [&'static str] {
        &["sbatch", "squeue", "scancel"]
    }

    fn reserved(&self) -> &'static [&'static str] {
        &[
            "-J",
            "--job-name",
            "-a",
            "--array",
            "-M",
            "--clusters",
            "-W",
            "--wait",
            "--wrap",
            "--requeue",
            "--test-only",
        ]
    }

    fn spans_nodes(&self) -> bool {
        true
    }

    fn on_each_node(&self, allocation: &Allocation, start: &str) -> String {
        // srun answers SIGTERM by killing its tasks, so it is not the process that gets the batch script's.
        format!(
            "trap : TERM INT USR1 USR2\n\
             srun --overlap --nodes {0} --ntasks {0} --ntasks-per-node 1 --cpus-per-task {1} --cpu-bind=none \
             --mpi=none --export=ALL --no-kill --kill-on-bad-exit=0 --wait 0 {start}",
            allocation.nodes, allocation.site.cpus
        )
    }

    fn node_setup(&self, allocation: &Allocation) -> String {
        let (nodes, cpus) = (allocation.nodes, allocation.site.cpus);
        // A task's own srun or mpirun must see the allocation, not the step that the workers are.
        let reset = format!(
            "unset SLURM_CPUS_PER_TASK SLURM_TRES_PER_TASK SLURM_DISTRIBUTION SLURM_MPI_TYPE\n{}\n\
             export SLURM_NTASKS={all} SLURM_NPROCS={all} SLURM_NTASKS_PER_NODE={cpus} \
             SLURM_TASKS_PER_NODE='{cpus}(x{nodes})'\n",
            forgetting("SLURM_CPU_BIND"),
            all = nodes * cpus
        );
        format!("{}export SLURM_OVERLAP=1\n", if nodes > 1 { &reset } else { "" })
    }

    fn submit(&self, allocation: &Allocation) -> String {
        let (site, tag) = (&allocation.site, quote(&allocation.tag));
        // A task for each CPU gives MPI programs their slots.
        let mut request = format!(
            "--nodes {} --ntasks-per-node {} --time {}",
            allocation.nodes,
            site.cpus,
            minutes(allocation)
        );
        if let Some(bytes) = site.memory {
            request += &format!(" --mem {}M", mebibytes(bytes));
        }
        if site.gpus > 0 && !site.access.native.iter().any(|it| it.starts_with("--gpus")) {
            request += &format!(" --gres gpu:{}", site.gpus);
        }
        // Slurm notes in the output why it ended a job, but reads `%` and `\` anywhere in its path as a pattern.
        let log = format!(r"case $PWD in *[%\\]*) log=/dev/null ;; *) log={tag}.log ;; esac");
        // A head that runs in an allocation would pass that one's settings on.
        format!(
            "{}\n{log}\nsbatch {request}{} --parsable --no-requeue --no-kill --job-name {tag} \
             --output $log --open-mode append {tag}.job",
            forgetting("SLURM_"),
            native(site)
        )
    }

    fn id<'a>(&self, line: &'a str) -> Option<&'a str> {
        line.trim_start_matches("Submitted batch job ").split(';').next().filter(|id| is_number(id))
    }

    fn phrases(&self) -> Phrases {
        Phrases {
            unknown: &[
                "zero bytes were transmitted",
                "unexpected message",
                "receive failure",
                "send failure",
            ],
            temporary: &[
                "maxsubmit",
                "grpsubmit",
                "unable to contact slurm controller",
                "in standby mode",
                "nodes are busy",
                "required partition not available",
                "required node not available",
                "i/o error writing script",
            ],
        }
    }

    fn list(&self, _: &str) -> String {
        format!("{}\nsqueue --me --all --states all --format '%i|%T|%r|%j'", forgetting("SQUEUE_"))
    }

    fn jobs(&self, answer: &Answer) -> Option<Vec<Listed>> {
        let jobs = rows(answer, "JOBID|STATE|")?.filter_map(|row| {
            let [id, state, reason, tag] = row.splitn(4, '|').collect::<Vec<_>>()[..] else { return None };
            let is_hopeless = HOPELESS.iter().any(|part| reason.to_lowercase().contains(part));
            let state = match state {
                _ if ENDED.contains(&state) => return None,
                "PENDING" if is_hopeless => BatchState::Stuck(reason.into()),
                "REQUEUE_HOLD" | "RESV_DEL_HOLD" | "SPECIAL_EXIT" => BatchState::Stuck(state.into()),
                "PENDING" | "CONFIGURING" | "REQUEUED" => {
                    BatchState::Pending(if reason == "None" { "" } else { reason }.into())
                }
                _ => BatchState::Running,
            };
            Some(Listed { tag: tag.into(), id: id.into(), state })
        });
        Some(jobs.collect())
    }

    fn cancel(&self, ids: &[String]) -> String {
        format!("{}\nscancel {}", forgetting("SCANCEL_"), join(ids))
    }
}

#[cfg(test)]
mod tests {
    use oarsman_model::site::Via::Slurm;

    use crate::systems::{of, testing::*};

    #[test]
    fn asks_for_what_each_node_offers() {
        let command = of(Slurm).submit(&allocation(Slurm, 2));
        assert!(
            command.contains("--nodes 2 --ntasks-per-node 4 --time 91 --mem 8192M --gres gpu:2 "),
            "{command}"
        );
    }

    #[test]
    fn reads_submissions() {
        assert_eq!(verdict(Slurm, said("Billing: 3\n12;cluster\n")), "12");
        for (words, kind) in [
            ("Invalid partition name specified", "permanent"),
            (
                "QOSMaxWallDurationPerJobLimit\nJob violates accounting/QOS policy (job submit limit, ",
                "permanent",
            ),
            ("AssocMaxSubmitJobLimit\nJob violates accounting/QOS policy (job submit limit, ", "temporary"),
            ("Unable to contact slurm controller (connect failure)", "temporary"),
            ("Socket timed out on send/recv operation", "unknown"),
        ] {
            assert_eq!(verdict(Slurm, failed(1, &format!("sbatch: error: {words}"))), kind, "{words}");
        }
    }

    #[test]
    fn reads_the_queue() {
        let text = "JOBID|STATE|REASON|NAME\n6|FAILED|NonZeroExitCode|a\n7|PENDING|JobHeldUser|b\n\
                    8|PENDING|AssocMaxJobsLimit|c\n9|RUNNING|None|d|e\n";
        let jobs = ["7 b is stuck (JobHeldUser)", "8 c waits (AssocMaxJobsLimit)", "9 d|e runs"];
        assert_eq!(queue(Slurm, said(text)), jobs);
    }
}
