//! Runs the allocator's errands at one site.

use std::path::PathBuf;
use std::sync::Arc;

use oarsman_model::site::{Allocation, Errand, Listed, News, Site, Trouble, Via};

use crate::folder::{Folder, Survey};
use crate::host::{Answer, Host};
use crate::script::{self, quote};
use crate::systems::{self, System};
use crate::tunnel::Forwarder;

/// Gives the workers' secret `join.toml`, with these addresses in place of the head's own.
pub type JoinText = Arc<dyn Fn(Option<Vec<String>>) -> String + Send + Sync>;

/// How workers get to a head.
#[derive(Clone)]
pub struct Head {
    /// The tag of each of its allocations starts with this.
    pub tag: String,
    /// This executable.
    pub program: PathBuf,
    /// A private folder, for control sockets and for the files of sites that need no SSH.
    pub folder: PathBuf,
    /// Its TLS port, which a tunnel reaches on 127.0.0.1.
    pub port: u16,
    pub join_text: JoinText,
}

/// A head's way to one site. Dropping it ends its tunnel, and the SSH connection with its last user.
pub struct Gateway {
    site: Site,
    head: Head,
    system: &'static dyn System,
    folder: Folder,
    forwarder: Option<Forwarder>,
    host: Host,
}

impl Gateway {
    /// Touches nothing yet.
    pub fn new(site: Site, head: Head) -> Self {
        let (host, folder) = (Host::new(&site.access, &head.folder), Folder::new(&site, head.clone()));
        Self { system: systems::of(site.via), site, head, folder, forwarder: None, host }
    }

    /// A list holds this head's batch jobs only, but also those of its other sites in the same queue.
    /// Whether a cancellation worked shows in the next list.
    pub fn perform(&mut self, errand: Errand) -> Option<News> {
        match errand {
            Errand::Submit(allocation) => {
                Some(News::Submitted { outcome: self.submit(&allocation), tag: allocation.tag })
            }
            Errand::List => Some(News::Listed(self.restore().and_then(|()| self.list()))),
            Errand::Cancel(ids) => {
                if !ids.is_empty() {
                    let _ = self.batch(&self.system.cancel(&ids));
                }
                None
            }
            Errand::Close { tag, is_wanted } => {
                let text = self.close(&tag);
                is_wanted.then_some(News::LastWords { tag, text })
            }
        }
    }

    /// Tries all that a submission needs, short of submitting. Steps that need a failed one are left out.
    pub fn check(&mut self) -> Vec<(String, Result<String, Trouble>)> {
        let mut steps = Vec::new();
        let mut note = |step: &str, outcome: Result<String, Trouble>| {
            let is_ok = outcome.is_ok();
            steps.push((step.to_owned(), outcome.map(|text| text.trim().to_owned())));
            is_ok
        };
        let login = self.host.run(r#"echo "$(id -un) on $(uname -n)""#);
        if note("login", login.and_then(|answer| answer.or_cannot("log in"))) {
            note("batch commands", self.check_commands());
            let survey = self.folder.survey(&self.host);
            note("folder", survey.as_ref().map(|it| it.paths.shared.clone()).map_err(Trouble::clone));
            if let Ok(survey) = survey {
                if note("program", self.check_program(&survey)) && self.site.access.tunnel {
                    note("tunnel", self.open_tunnel(&survey).map(|it| it.unwrap_or_default().join(", ")));
                }
                // It stays if it is in use.
                let _ = self.host.run(&format!("rmdir {}", self.folder.private()));
            }
        }
        steps
    }

    /// Removes the join file and the logs, when the head is done here for good.
    pub fn withdraw(self) {
        let _ = self.host.run(&format!("rm -rf {}", self.folder.private()));
    }

    fn submit(&mut self, allocation: &Allocation) -> Result<String, Trouble> {
        crate::check_site(&Site { max_nodes: allocation.nodes, ..allocation.site.clone() })
            .map_err(Trouble::Permanent)?;
        self.prepare(allocation).map_err(|trouble| match trouble {
            // Whatever else happened, nothing was submitted.
            Trouble::Unknown(words) => Trouble::Temporary(words),
            known => known,
        })?;
        let script = format!("cd {} || exit\n{}", self.folder.private(), self.system.submit(allocation));
        systems::submitted(self.system, &self.batch(&script)?)
    }

    fn prepare(&mut self, allocation: &Allocation) -> Result<(), Trouble> {
        let survey = self.folder.survey(&self.host)?;
        self.folder.supply_program(&self.host, &survey)?;
        self.lead_workers_here(&survey)?;
        self.host
            .run(&script::writing(allocation, &survey.paths))?
            .or_cannot("write a batch script")
            .map(drop)
    }

    /// Lets running workers find a head that has restarted or lost its connection. Only a host that does not
    /// answer is an error: a list is of use without the rest, whose trouble the next submission reports.
    fn restore(&mut self) -> Result<(), Trouble> {
        if let Some(ssh) = &self.host.ssh {
            ssh.session("")?;
        }
        match self.folder.survey(&self.host).and_then(|survey| self.lead_workers_here(&survey)) {
            Err(trouble @ Trouble::Unknown(_)) => Err(trouble),
            _ => Ok(()),
        }
    }

    fn lead_workers_here(&mut self, survey: &Survey) -> Result<(), Trouble> {
        let addresses = self.open_tunnel(survey)?;
        self.folder.supply_join_file(&self.host, survey, addresses)
    }

    /// The addresses for workers to dial, if they need a tunnel.
    fn open_tunnel(&mut self, survey: &Survey) -> Result<Option<Vec<String>>, Trouble> {
        let Some(ssh) = self.host.ssh.as_ref().filter(|_| self.site.access.tunnel) else { return Ok(None) };
        let port = ssh.reverse(self.head.port)?;
        if self.site.via == Via::Shell {
            return Ok(Some(vec![format!("127.0.0.1:{port}")]));
        }
        let forwarder = match self.forwarder.take().filter(|it| it.leads_to(port)) {
            Some(forwarder) => forwarder,
            None => {
                self.folder.supply_program(&self.host, survey)?;
                let key = &self.folder.private_name;
                Forwarder::start(&self.host, &self.site.access, &survey.paths.program, port, key)?
            }
        };
        Ok(Some(self.forwarder.insert(forwarder).addresses.clone()))
    }

    fn list(&self) -> Result<Vec<Listed>, Trouble> {
        let mut jobs = systems::listed(self.system, &self.batch(&self.system.list(&self.folder.private()))?)?;
        jobs.retain(|job| job.tag.starts_with(&self.head.tag));
        Ok(jobs)
    }

    fn close(&self, tag: &str) -> String {
        let (folder, tag) = (self.folder.private(), quote(tag));
        let script = format!("cd {folder} && {{ tail -c 4000 ./{tag}.log; rm -f ./{tag}.*; }}");
        match self.host.run(&script) {
            Ok(answer) => answer.stdout.trim().into(),
            Err(trouble) => format!("its log cannot be read: {trouble}"),
        }
    }

    fn batch(&self, script: &str) -> Result<Answer, Trouble> {
        self.host.run(&format!("{}{script}", self.host.finding(self.system.commands()[0])))
    }

    fn check_commands(&self) -> Result<String, Trouble> {
        let names = self.system.commands().join(" ");
        let script = format!(
            "for c in {names}; do command -v $c >/dev/null || {{ echo $c is not found; exit 1; }}; done"
        );
        self.batch(&script)?.or_cannot("use the batch system")?;
        self.list().map(|_| names)
    }

    fn check_program(&mut self, survey: &Survey) -> Result<String, Trouble> {
        self.folder.supply_program(&self.host, survey)?;
        let program = &survey.paths.program;
        let answer = self.host.run(&script::on_login_host(&self.site.access, program, "--version"))?;
        Ok(answer.or_cannot(&format!("run {program}"))?.lines().last().unwrap_or_default().into())
    }
}
