//! One of several heads on a ledger in PostgreSQL: it stands by, leads when it is elected, and stands by again.

use std::fs::File;

use oarsman_exec::files::about;
use oarsman_exec::linux::host_name;
use oarsman_ledger::{Address, Candidate, StateDir};
use oarsman_link::HeadKeys;
use oarsman_model::heads::{HeadState, Heads};

use super::election::{Election, Log, News};
use super::identity::Identity;
use super::{ServeOptions, Signals, lead};
use crate::head::{Mandate, Tenure};
use crate::listening::listen;
use crate::{NodeError, own_folder};

struct Standby<'a> {
    state: &'a StateDir,
    /// Once it has a port, `listen` names that.
    options: ServeOptions,
    name: String,
    election: Election,
    signals: Signals,
    log: Log,
    port: Option<u16>,
}

pub(super) fn serve(
    state: &StateDir,
    address: Address,
    options: ServeOptions,
    signals: Signals,
    log: Log,
) -> Result<(), NodeError> {
    let (folder, mark) = (state.head(), state.postgres_mark());
    if StateDir::ledger_in(&folder).exists() && !mark.exists() {
        own_folder(&folder, "", options.take_over)?;
        log(&format!("warning: the jobs in {} are not served", StateDir::ledger_in(&folder).display()));
    }
    File::create(&mark).map_err(about(&mark))?;
    let (name, election) = (address.to_string(), Election::start(address, log.clone())?);
    let mut head = Standby { state, options, name, election, signals, log, port: None };
    // Each part has a runtime of its own, whose end closes its port and all its links.
    while let Some(mandate) = crate::runtime()?.block_on(head.stand_by())? {
        let term = mandate.term.clone();
        let outcome = head.lead(mandate);
        match term.ending().filter(|_| !head.signals.has_come) {
            Some(cause) if cause != super::STOPPED => {
                (head.log)(&format!("warning: no longer leading: {cause}"))
            }
            _ => return outcome,
        }
    }
    Ok(())
}

impl Standby<'_> {
    /// Keeps the port, and hangs up on all who call. None on a signal.
    async fn stand_by(&mut self) -> Result<Option<Mandate>, NodeError> {
        let unused_keys = HeadKeys::generate();
        let mut listener = None;
        if self.port.is_some() {
            listener = Some(listen(&self.options.listen, None, &[], &unused_keys).await?.0);
        }
        let mut told = None;
        self.election.heads.mark_changed();
        loop {
            let Election { news, heads, secrets } = &mut self.election;
            tokio::select! {
                biased;
                () = self.signals.next() => return Ok(None),
                Some(news) = news.recv() => match news {
                    News::Elected(mandate) => return Ok(Some(mandate)),
                    News::Fatal(error) => return Err(NodeError::in_ledger(self.name.as_ref())(error)),
                    News::Reached(heads, enrolment) => {
                        let ServeOptions { listen: wanted, advertise, rank, .. } = &self.options;
                        let (bound, addresses) =
                            listen(wanted, former_port(wanted, &heads), advertise, &unused_keys).await?;
                        let port = bound.local_addr().port();
                        drop(enrolment.send(Candidate { host: host_name(), port, rank: *rank, addresses }));
                        (self.options.listen, self.port) = (bound.local_addr().to_string(), Some(port));
                        listener = Some(bound);
                    }
                },
                Ok(()) = heads.changed() => {}
                Ok(()) = secrets.changed() => {}
                Some(_) = async { Some(listener.as_ref()?.accept().await) } => continue,
            }
            let heads = self.election.heads.borrow().clone();
            // Until another head leads, the files would promise more than there is.
            let Some(leader) =
                heads.leader().filter(|it| (&it.host, Some(it.port)) != (&host_name(), self.port))
            else {
                continue;
            };
            publish(self.state, &self.options, &self.election, &self.log);
            if told.replace(heads.epoch) != Some(heads.epoch) {
                let ServeOptions { listen, rank, .. } = &self.options;
                (self.log)(&format!("standing by on {listen} with rank {rank}; {} leads", leader.name()));
            }
        }
    }

    fn lead(&mut self, mandate: Mandate) -> Result<(), NodeError> {
        let Self { state, options, name, election, signals, log, .. } = self;
        let term = mandate.term.clone();
        log(&format!("leading in epoch {} with rank {}", term.epoch(), options.rank));
        if term.is_behind() {
            log("warning: the database may lack commits that were acknowledged; going on as from a backup");
        }
        let ledger = term.open_ledger().map_err(NodeError::in_ledger(name.as_ref()))?;
        let until = async {
            loop {
                tokio::select! {
                    () = signals.next() => return,
                    _ = term.ended() => return,
                    Ok(()) = election.heads.changed() => {}
                    Ok(()) = election.secrets.changed() => {}
                }
                publish(state, options, election, log);
            }
        };
        lead(state, options, ledger, name.as_ref(), Tenure::Leader(mandate), until, log)
    }
}

/// With port 0, a head takes the place of one that was on this host, where copied files look for it.
fn former_port(listen: &str, heads: &Heads) -> Option<String> {
    let former = heads.all.iter().find(|head| head.state == HeadState::Gone && head.host == host_name());
    listen.strip_suffix(":0").zip(former).map(|(host, head)| format!("{host}:{}", head.port))
}

fn publish(state: &StateDir, options: &ServeOptions, election: &Election, log: &Log) {
    let (secrets, heads) = (election.secrets.borrow().clone(), election.heads.borrow().clone());
    (options.on_roll)(&heads);
    if let Some(secrets) = secrets
        && let Err(error) = Identity::new(secrets, heads.addresses(), options.broker.clone()).publish(state)
    {
        log(&format!("warning: {error}"));
    }
}
