//! Sites in a sandbox. Tests share the queues, so each knows its batch jobs by their folder.

use std::io::Write;

use serde_json::Value;

use crate::cluster::harness::Cluster;
use crate::support::{Background, wait_until};

/// Notes its number and its site in `starts`, and lasts until the file `go` is there.
pub const HELD: &str = "echo {} $PLACE >> starts; until [ -e go ]; do sleep 0.2; done";

fn variable(name: &str) -> String {
    std::env::var(format!("OARSMAN_TEST_{name}")).unwrap_or_default()
}

/// `None`, with a notice past the test harness's capture, if one of the services is not running.
pub fn needing(services: &str) -> Option<Cluster> {
    if services.split(',').all(|name| variable("SERVICES").split(',').any(|running| running == name)) {
        return Some(Cluster::without_head());
    }
    let test = std::thread::current();
    let notice = format!("SKIPPED {}: it needs `.ci/services with {services}`\n", test.name().unwrap());
    std::io::stderr().write_all(notice.as_bytes()).unwrap();
    None
}

/// The options that lead to the login host.
pub fn login() -> String {
    format!("--ssh {} --ssh-client {}", variable("SSH_HOST"), variable("SSH_CLIENT"))
}

pub fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

impl Cluster {
    /// Its tasks find its name in `$PLACE`.
    pub fn add_site(&self, name: &str, options: &str) {
        let (folder, wrapper) = (self.path(name), format!("env PLACE={name}"));
        let start = ["site", "add", name, "--folder", folder.to_str().unwrap(), "--wrapper", &wrapper];
        self.ok(&[&start[..], &words(options)].concat());
    }

    pub fn site(&self, name: &str) -> Value {
        self.json(&["site", "list", "--json"]).into_iter().find(|it| it["name"] == name).unwrap_or_default()
    }

    /// Writes to `run.out` and `run.err`.
    pub fn start_run(&self, options: &str, task: &str) -> Background {
        let arguments = [&words("run --listen 127.0.0.1:0")[..], &words(options), &[task]].concat();
        self.start("run", self.command(&arguments))
    }

    #[track_caller]
    pub fn assert_ends(&self, mut run: Background, code: i32) {
        assert_eq!(run.exit_code(), Some(code), "{}", self.read("run.err"));
    }

    pub fn starts_at(&self, site: &str) -> usize {
        self.lines("starts").iter().filter(|line| line.split(' ').nth(1) == Some(site)).count()
    }

    #[track_caller]
    pub fn await_starts(&self, site: &str, count: usize) {
        wait_until(&format!("{count} tasks have started at {site}"), || self.starts_at(site) >= count);
    }

    pub fn output_of(&self, line: &str) -> String {
        let output = self.shell(line).output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// The ids of the site's batch jobs, as the batch system itself lists them.
    pub fn queue(&self, via: &str, site: &str) -> Vec<String> {
        let listing = self.output_of(match via {
            "slurm" => "squeue -h -o '%i %Z'",
            "htcondor" => "condor_q -af ClusterId Iwd",
            _ => "qstat -j '*' 2>&1 | awk '/^job_number/ { id = $2 } /^sge_o_workdir/ { print id, $2 }'",
        });
        let folder = format!(" {}/", self.path(site).display());
        listing.lines().filter_map(|line| Some(line.split_once(&folder)?.0.into())).collect()
    }
}
