//! IBM Spectrum LSF, from 10.1 on.

use oarsman_model::site::{Allocation, BatchState, Listed};

use super::{Phrases, System, is_number, mebibytes, minutes, native, rows};
use crate::host::Answer;
use crate::script::{join, quote};

pub struct Lsf;

impl System for Lsf {
    fn commands(&self) -> &'static [&'static str] {
        &["bsub", "bjobs", "bkill"]
    }

    fn reserved(&self) -> &'static [&'static str] {
        &["-J", "-K", "-I", "-Ip", "-Is", "-r", "-Q"]
    }

    fn spans_nodes(&self) -> bool {
        true
    }

    fn on_each_node(&self, _: &Allocation, start: &str) -> String {
        // The variable alternates hosts and their slots.
        format!(
            "trap : TERM INT USR2\n\
             hosts=$(echo \"$LSB_MCPU_HOSTS\" | awk '{{ for (i = 1; i < NF; i += 2) printf \"%s \", $i }}')\n\
             blaunch -z \"$hosts\" {start}"
        )
    }

    fn submit(&self, allocation: &Allocation) -> String {
        let (site, tag) = (&allocation.site, quote(&allocation.tag));
        let mut needs = format!("span[ptile={}]", site.cpus);
        if let Some(bytes) = site.memory {
            // Clusters differ in the default unit, and in whether it counts for a slot or a host.
            needs += &format!(" rusage[mem={}MB/host]", mebibytes(bytes));
        }
        let mut request =
            format!("-n {} -R '{needs}' -W {}", allocation.nodes * site.cpus, minutes(allocation));
        if site.gpus > 0 && !site.access.native.iter().any(|option| option == "-gpu") {
            request += &format!(" -gpu num={}", site.gpus);
        }
        format!("bsub {request}{} -rn -J {tag} -o /dev/null <{tag}.job", native(site))
    }

    fn id<'a>(&self, line: &'a str) -> Option<&'a str> {
        Some(line.split_once("Job <")?.1.split_once("> is submitted")?.0).filter(|id| is_number(id))
    }

    fn phrases(&self) -> Phrases {
        Phrases {
            unknown: &["not responding", "timeout", "failed in an lsf library call", "xdr"],
            temporary: &["pending job threshold", "lsf is down", "cannot connect", "queue has been closed"],
        }
    }

    fn list(&self, _: &str) -> String {
        r#"bjobs -o "jobid stat job_name pend_reason delimiter='|'""#.into()
    }

    fn jobs(&self, answer: &Answer) -> Option<Vec<Listed>> {
        // Versions differ in the status and the stream of this.
        if answer.stdout.lines().chain(answer.stderr.lines()).any(|line| line == "No unfinished job found") {
            return Some(Vec::new());
        }
        let jobs = rows(answer, "JOBID|STAT|")?.filter_map(|row| {
            let [id, state, tag, reason] = row.splitn(4, '|').collect::<Vec<_>>()[..] else { return None };
            let state = match state {
                "DONE" | "EXIT" | "ZOMBI" => return None,
                "PSUSP" => BatchState::Stuck("it was suspended while pending".into()),
                "PEND" | "WAIT" | "PROV" => BatchState::Pending(reason.trim_matches(['-', ';', ' ']).into()),
                _ => BatchState::Running,
            };
            Some(Listed { tag: tag.into(), id: id.into(), state })
        });
        Some(jobs.collect())
    }

    fn cancel(&self, ids: &[String]) -> String {
        format!("bkill {}", join(ids))
    }
}

#[cfg(test)]
mod tests {
    use oarsman_model::site::Via::Lsf;

    use crate::systems::{of, testing::*};

    #[test]
    fn asks_for_slots_by_the_host() {
        assert_eq!(
            of(Lsf).submit(&allocation(Lsf, 2)),
            "bsub -n 8 -R 'span[ptile=4] rusage[mem=8192MB/host]' -W 91 -gpu num=2 -rn -J oars-a-1 \
             -o /dev/null <oars-a-1.job"
        );
    }

    #[test]
    fn reads_submissions() {
        assert_eq!(verdict(Lsf, said("Job <42> is submitted to default queue <normal>.\n")), "42");
        assert_eq!(verdict(Lsf, failed(255, "User <a>: Pending job threshold reached.")), "temporary");
        assert_eq!(verdict(Lsf, failed(255, "x: No such queue. Job not submitted.")), "permanent");
    }

    #[test]
    fn reads_the_queue() {
        let text = "JOBID|STAT|JOB_NAME|PEND_REASON\n1|RUN|a|-\n\
                    2|PEND|b|New job is waiting for scheduling;\n3|EXIT|c|-\n";
        assert_eq!(queue(Lsf, said(text)), ["1 a runs", "2 b waits (New job is waiting for scheduling)"]);
        assert!(queue(Lsf, failed(255, "No unfinished job found")).is_empty());
    }
}
