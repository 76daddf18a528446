//! HTCondor, in a pool whose machines share the site's folder.

use oarsman_model::site::{Allocation, BatchState, Listed};

use super::{Phrases, System, is_number, mebibytes, native, xml};
use crate::host::Answer;
use crate::script::{join, quote};

pub struct Htcondor;

impl System for Htcondor {
    fn commands(&self) -> &'static [&'static str] {
        &["condor_submit", "condor_q", "condor_rm"]
    }

    fn reserved(&self) -> &'static [&'static str] {
        &["-batch-name", "batch_name", "-queue", "-name", "-remote", "-pool", "-interactive", "-dry-run"]
    }

    fn submit(&self, allocation: &Allocation) -> String {
        let Allocation { tag, site, time, .. } = allocation;
        let mut request = format!("request_cpus = {}\n", site.cpus);
        if let Some(bytes) = site.memory {
            request += &format!("request_memory = {}\n", mebibytes(bytes));
        }
        if site.gpus > 0 {
            request += &format!("request_gpus = {}\n", site.gpus);
        }
        // HTCondor has no wall time, and starts an evicted job again unless it is removed.
        let description = format!(
            "executable = {tag}.job\nbatch_name = {tag}\n{request}\
             should_transfer_files = NO\ntransfer_executable = false\n\
             getenv = PATH, HOME, USER, LANG\nnotification = never\njob_max_vacate_time = 60\n\
             requirements = NumJobStarts =?= undefined || NumJobStarts == 0\n\
             periodic_remove = (JobStatus == 2 && time() - EnteredCurrentStatus > {}) || \
             (JobStatus == 1 && NumJobStarts > 0)\nqueue\n",
            time.as_secs()
        );
        format!("printf %s {} | condor_submit -terse{}", quote(&description), native(site))
    }

    fn id<'a>(&self, line: &'a str) -> Option<&'a str> {
        line.split_once(".0 - ").map(|(cluster, _)| cluster).filter(|id| is_number(id))
    }

    fn phrases(&self) -> Phrases {
        Phrases {
            unknown: &["failed to read", "socket closed"],
            temporary: &["max_jobs_", "failed to connect", "can't find address"],
        }
    }

    fn list(&self, _: &str) -> String {
        // Of its formats for programs, only XML prints something when there are no jobs.
        r#"condor_q "$(id -un)" -xml -attributes ClusterId,JobStatus,JobBatchName,HoldReason"#.into()
    }

    fn jobs(&self, answer: &Answer) -> Option<Vec<Listed>> {
        let document = xml(answer, "classads")?;
        let jobs = document.root_element().children().filter_map(|job| {
            let field = |name| {
                job.children().find(|it| it.attribute("n") == Some(name))?.first_element_child()?.text()
            };
            let state = match field("JobStatus")? {
                "1" => BatchState::Pending(String::new()),
                "4" => return None,
                "5" => BatchState::Stuck(field("HoldReason").unwrap_or("it is held").into()),
                // A removed job is listed until its processes have ended.
                _ => BatchState::Running,
            };
            Some(Listed { tag: field("JobBatchName")?.into(), id: field("ClusterId")?.into(), state })
        });
        Some(jobs.collect())
    }

    fn cancel(&self, ids: &[String]) -> String {
        format!("condor_rm {}", join(ids))
    }
}

#[cfg(test)]
mod tests {
    use oarsman_model::site::Via::Htcondor;

    use crate::systems::{of, testing::*};

    #[test]
    fn asks_for_resources_and_a_time_limit() {
        let command = of(Htcondor).submit(&allocation(Htcondor, 1));
        assert!(command.contains("request_cpus = 4\nrequest_memory = 8192\nrequest_gpus = 2\n"), "{command}");
        assert!(command.contains("EnteredCurrentStatus > 5430"), "{command}");
    }

    #[test]
    fn reads_submissions() {
        assert_eq!(verdict(Htcondor, said("4.0 - 4.0\n")), "4");
        let full = "Number of submitted jobs would exceed MAX_JOBS_PER_OWNER";
        assert_eq!(verdict(Htcondor, failed(1, full)), "temporary");
        assert_eq!(verdict(Htcondor, failed(1, "ERROR: Parse error in expression")), "permanent");
    }

    #[test]
    fn reads_the_queue() {
        let text = r#"<?xml version="1.0"?><!DOCTYPE classads SYSTEM "classads.dtd"><classads>
            <c><a n="ClusterId"><i>1</i></a><a n="JobStatus"><i>2</i></a></c>
            <c><a n="ClusterId"><i>4</i></a><a n="JobStatus"><i>5</i></a><a n="JobBatchName"><s>a</s></a>
               <a n="HoldReason"><s>at user&apos;s request</s></a></c></classads>"#;
        assert_eq!(queue(Htcondor, said(text)), ["4 a is stuck (at user's request)"]);
    }
}
