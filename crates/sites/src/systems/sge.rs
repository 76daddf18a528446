//! Grid Engine and its descendants.

use oarsman_model::site::{Allocation, BatchState, Listed, Site};

use super::{Phrases, System, is_number, mebibytes, native, xml};
use crate::host::Answer;
use crate::script::{join, quote};

pub struct Sge;

impl System for Sge {
    fn commands(&self) -> &'static [&'static str] {
        &["qsub", "qstat", "qdel"]
    }

    fn reserved(&self) -> &'static [&'static str] {
        &["-N", "-t", "-r", "-b", "-sync", "-verify"]
    }

    fn check(&self, site: &Site) -> Result<(), String> {
        if site.gpus > 0 && site.access.native.is_empty() {
            return Err(
                "each Grid Engine has its own name for GPUs; ask for them too, as in `-- -l gpu=1`".into()
            );
        }
        Ok(())
    }

    fn submit(&self, allocation: &Allocation) -> String {
        let (site, tag) = (&allocation.site, quote(&allocation.tag));
        let mut request = format!("-l h_rt={}", allocation.time.as_secs());
        if let Some(bytes) = site.memory {
            // It counts for each slot. `h_vmem` would cap address space, of which threads reserve far more
            // than they use.
            request += &format!(" -l mem_free={}M", mebibytes(bytes).div_ceil(site.cpus.max(1).into()));
        }
        if site.cpus > 1 && !site.access.native.iter().any(|option| option == "-pe") {
            let environment = site.access.parallel_environment.as_deref().unwrap_or("smp");
            request += &format!(" -pe {} {}", quote(environment), site.cpus);
        }
        // Without -notify, qdel and the time limit kill with no warning.
        format!(
            "qsub {request}{} -terse -notify -r n -b n -N {tag} -S /bin/sh -j y -o /dev/null {tag}.job",
            native(site)
        )
    }

    fn id<'a>(&self, line: &'a str) -> Option<&'a str> {
        is_number(line).then_some(line)
    }

    fn phrases(&self) -> Phrases {
        Phrases {
            unknown: &["failed receiving gdi request", "got read error", "timeout"],
            temporary: &[
                "jobs are allowed",
                "unable to contact qmaster",
                "unable to send message to qmaster",
            ],
        }
    }

    fn list(&self, _: &str) -> String {
        r#"qstat -xml -s prs -u "$(id -un)""#.into()
    }

    fn jobs(&self, answer: &Answer) -> Option<Vec<Listed>> {
        let document = xml(answer, "job_info")?;
        let jobs = document.descendants().filter(|node| node.has_tag_name("job_list")).map(|job| {
            let field = |name| job.children().find(|node| node.has_tag_name(name))?.text();
            let id = field("JB_job_number")?;
            let state = match field("state")? {
                state if state.contains('E') => {
                    BatchState::Stuck(format!("it is in state {state}; `qstat -j {id}` says why"))
                }
                state if state.contains('h') && state.contains('q') => BatchState::Stuck("it is held".into()),
                state if state.contains('q') => BatchState::Pending(String::new()),
                _ => BatchState::Running,
            };
            Some(Listed { tag: field("JB_name")?.into(), id: id.into(), state })
        });
        jobs.collect()
    }

    fn cancel(&self, ids: &[String]) -> String {
        format!("qdel {}", join(ids))
    }
}

#[cfg(test)]
mod tests {
    use oarsman_model::site::Via::Sge;

    use crate::systems::{of, testing::*};

    #[test]
    fn asks_for_memory_by_the_slot() {
        let command = of(Sge).submit(&allocation(Sge, 1));
        assert!(command.starts_with("qsub -l h_rt=5430 -l mem_free=2048M -pe smp 4 "), "{command}");
    }

    #[test]
    fn reads_submissions() {
        assert_eq!(verdict(Sge, said("3\n")), "3");
        let full = "job rejected: only 3 jobs are allowed per user (current job count: 3)";
        assert_eq!(verdict(Sge, failed(25, full)), "temporary");
        assert_eq!(
            verdict(Sge, failed(1, "Job was rejected because job requests unknown queue")),
            "permanent"
        );
    }

    #[test]
    fn reads_the_queue() {
        let job = |id, state| {
            format!(
                "<job_list><JB_job_number>{id}</JB_job_number><JB_name>a</JB_name>\
                 <state>{state}</state></job_list>"
            )
        };
        let (running, waiting) = (job(1, "r"), job(2, "qw") + &job(3, "Eqw"));
        let text = format!(
            "<?xml version='1.0'?>\n<job_info><queue_info>{running}</queue_info>\
             <job_info>{waiting}</job_info></job_info>"
        );
        let jobs = ["1 a runs", "2 a waits ()", "3 a is stuck (it is in state Eqw; `qstat -j 3` says why)"];
        assert_eq!(queue(Sge, said(&text)), jobs);
        assert_eq!(of(Sge).jobs(&said(text.strip_suffix("</job_info>").unwrap())), None);
    }
}
