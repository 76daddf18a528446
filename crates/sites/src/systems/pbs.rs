//! PBS Professional and OpenPBS.

use oarsman_model::site::{Allocation, BatchState, Listed};

use super::{Phrases, System, is_number, mebibytes, native};
use crate::host::Answer;
use crate::script::{join, quote};

pub struct Pbs;

impl System for Pbs {
    fn commands(&self) -> &'static [&'static str] {
        &["qsub", "qselect", "qstat", "qdel"]
    }

    fn reserved(&self) -> &'static [&'static str] {
        &["-N", "-J", "-I", "-r", "-z", "--"]
    }

    fn spans_nodes(&self) -> bool {
        true
    }

    fn on_each_node(&self, _: &Allocation, start: &str) -> String {
        // pbsdsh counts the lines of the node file, which names a host once for each MPI slot.
        format!(
            "trap '' TERM\n\
             for first in $(awk '!seen[$0]++ {{ print NR - 1 }}' \"$PBS_NODEFILE\"); do\n    \
             pbsdsh -n \"$first\" -- {start} &\ndone\nwait"
        )
    }

    fn submit(&self, allocation: &Allocation) -> String {
        let (site, tag) = (&allocation.site, quote(&allocation.tag));
        let mut request = format!("select={}:ncpus={1}:mpiprocs={1}", allocation.nodes, site.cpus);
        if let Some(bytes) = site.memory {
            request += &format!(":mem={}mb", mebibytes(bytes));
        }
        if site.gpus > 0 {
            request += &format!(":ngpus={}", site.gpus);
        }
        if allocation.nodes > 1 {
            request += " -l place=scatter";
        }
        let seconds = allocation.time.as_secs();
        let time = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
        format!(
            "qsub -l {request} -l walltime={time} -m n{} -r n -N {tag} \
             -S /bin/sh -j oe -o /dev/null {tag}.job",
            native(site)
        )
    }

    fn id<'a>(&self, line: &'a str) -> Option<&'a str> {
        (line.split('.').next().is_some_and(is_number) && !line.contains(' ')).then_some(line)
    }

    fn phrases(&self) -> Phrases {
        Phrases {
            unknown: &["end of file", "premature end of message", "protocol error"],
            temporary: &[
                "would exceed",
                "maximum number of jobs",
                "cannot connect to server",
                "invalid credential",
                "queue is not enabled",
            ],
        }
    }

    fn list(&self, _: &str) -> String {
        // `qstat -u` cuts names short, and `qstat -f` alone describes everybody's jobs. With no jobs qselect
        // is silent, so the server's status stands for its answer.
        r#"ids=$(qselect -u "$(id -un)") || exit
if [ -n "$ids" ]; then set -f; qstat -f $ids; else qstat -B; fi"#
            .into()
    }

    fn jobs(&self, answer: &Answer) -> Option<Vec<Listed>> {
        // Long values go on after a tab.
        let text = format!("\n{}", answer.stdout.replace("\n\t", ""));
        let has_ended = |line: &str| line.contains("Job has finished") || line.contains("Unknown Job Id");
        let is_whole = match answer.status {
            0 => text.contains("\nJob Id: ") || text.contains("\nServer "),
            35 | 153 => !answer.stderr.is_empty() && answer.stderr.lines().all(has_ended),
            _ => false,
        };
        let jobs = text.split("\nJob Id: ").skip(1).filter_map(|job| {
            let field =
                |name| job.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(" = "));
            let comment = field("comment");
            let state = match field("job_state")? {
                "F" | "X" | "C" => return None,
                "H" => BatchState::Stuck(comment.unwrap_or("it is held").into()),
                "Q" if comment.is_some_and(|it| it.starts_with("Can Never Run")) => {
                    BatchState::Stuck(comment?.into())
                }
                "Q" | "W" | "T" | "M" => BatchState::Pending(comment.unwrap_or_default().into()),
                _ => BatchState::Running,
            };
            Some(Listed { tag: field("Job_Name")?.into(), id: job.lines().next()?.trim().into(), state })
        });
        is_whole.then(|| jobs.collect())
    }

    fn cancel(&self, ids: &[String]) -> String {
        format!("qdel {}", join(ids))
    }
}

#[cfg(test)]
mod tests {
    use oarsman_model::site::Via::Pbs;

    use crate::host::Answer;
    use crate::systems::{of, testing::*};

    #[test]
    fn asks_for_a_chunk_on_each_node() {
        assert_eq!(
            of(Pbs).submit(&allocation(Pbs, 2)),
            "qsub -l select=2:ncpus=4:mpiprocs=4:mem=8192mb:ngpus=2 -l place=scatter -l walltime=01:30:30 \
             -m n -r n -N oars-a-1 -S /bin/sh -j oe -o /dev/null oars-a-1.job"
        );
    }

    #[test]
    fn reads_submissions() {
        assert_eq!(verdict(Pbs, said("53.server\n")), "53.server");
        assert_eq!(
            verdict(Pbs, failed(38, "qsub: would exceed queue generic's per-user limit")),
            "temporary"
        );
        assert_eq!(verdict(Pbs, failed(170, "qsub: Unknown queue")), "permanent");
    }

    #[test]
    fn reads_the_queue_though_a_job_ends_meanwhile() {
        let text = "Job Id: 1.s\n    Job_Name = a\n    job_state = R\n\n\
                    Job Id: 2.s\n    Job_Name = b\n    job_state = Q\n    \
                    comment = Not Running: Insuff\n\ticient\n\n\
                    Job Id: 3.s\n    Job_Name = c\n    job_state = H\n";
        let jobs = ["1.s a runs", "2.s b waits (Not Running: Insufficient)", "3.s c is stuck (it is held)"];
        assert_eq!(queue(Pbs, said(text)), jobs);
        let ended =
            failed(35, "qstat: 4.s Job has finished, use -x or -H to obtain historical job information");
        assert_eq!(queue(Pbs, Answer { stdout: text.into(), ..ended }), jobs);
        assert!(
            queue(Pbs, said("Server             Max   Tot   Que\n---- --- --- ---\ns 0 0 0\n")).is_empty()
        );
    }
}
