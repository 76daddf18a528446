//! Carries a request to whoever can answer it: a head in this process, on this host or on another, or the bare ledger.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use oarsman_exec::files::about;
use oarsman_ledger::{Claim, Ledger, Owner, StateDir};
use oarsman_link::{Broker, Credentials, Link, LinkError};
use oarsman_model::Up;
use oarsman_model::client::{Answer, Reply, Request};
use oarsman_model::heads::Heads;
use oarsman_node::following::{BETWEEN_ROLLS, load_credentials, remember_heads};
use oarsman_node::{Connection, HeadHandle, NodeError};
use tokio::runtime::Runtime;

use crate::{Error, ErrorKind, Result};

/// Longer than a head holds back an empty answer.
const SUSPICIOUS_SILENCE: Duration = Duration::from_millis(1500);

#[derive(Clone)]
pub(crate) enum Route {
    InProcess(HeadHandle),
    /// With the checks that a link gets. Without a token, for the owner.
    OnBehalf {
        head: HeadHandle,
        token: Option<String>,
    },
    /// The owner of this ledger's folder. One on another host is reached with the credentials, if there are any.
    Folder {
        folder: PathBuf,
        credentials: Option<PathBuf>,
    },
    Network {
        credentials: PathBuf,
        token: Option<String>,
    },
}

pub(super) enum Delivery {
    Answered(Reply),
    /// No process owns the ledger, and the request needs one.
    NoHead,
    /// Its owner is starting or ending, or another reader has it for a moment.
    Busy,
}

pub(super) struct Carrier {
    pub route: Route,
    pub broker: Option<Broker>,
    /// Before the runtime, which it needs when it is dropped.
    connection: Option<Connection>,
    runtime: Option<Runtime>,
    /// What the connection last said of the heads, and when.
    roll: Option<(Heads, Instant)>,
}

impl Carrier {
    pub fn new(route: Route) -> Self {
        Self { route, broker: None, connection: None, runtime: None, roll: None }
    }

    /// Whether the last answer came from a living head.
    pub fn has_head(&self) -> bool {
        self.connection.is_some() || matches!(self.route, Route::InProcess(_) | Route::OnBehalf { .. })
    }

    pub fn deliver(&mut self, request: &Request) -> Result<Delivery> {
        if let Route::InProcess(head) = &self.route {
            return Ok(Delivery::Answered(head.ask(request.clone())));
        }
        if let Route::OnBehalf { head, token } = &self.route {
            return Ok(Delivery::Answered(head.ask_for(token.clone(), request.clone())));
        }
        let runtime = self.runtime.take().map_or_else(oarsman_node::runtime, Ok)?;
        let delivery = runtime.block_on(self.deliver_over_link(request));
        self.runtime = Some(runtime);
        delivery
    }

    async fn deliver_over_link(&mut self, request: &Request) -> Result<Delivery> {
        self.roll.take_if(|_| self.connection.is_none());
        let mut connection = match (self.connection.take(), &self.route) {
            (Some(connection), _) => connection,
            (None, Route::Folder { folder, credentials }) => {
                match oarsman_link::connect_local(folder).await {
                    Ok(link) => Connection::new(link),
                    Err(error) if error.is_refusal() => return Err(link_error(error)),
                    Err(_) if !StateDir::ledger_in(folder).exists() => return Ok(Delivery::NoHead),
                    Err(cause) => match (Owner::claim_briefly(folder).map_err(about(folder))?, credentials) {
                        (Claim::Owned(owner), _) => return answer_from_ledger(folder, &owner, request),
                        (Claim::Busy, _) if matches!(cause, LinkError::TimedOut) => {
                            return Err(Error::engine(format!(
                                "the process that owns {} does not answer; is it suspended?",
                                folder.display()
                            )));
                        }
                        (Claim::Busy, _) => return Ok(Delivery::Busy),
                        (Claim::Elsewhere { .. }, Some(credentials)) => {
                            Connection::new(dial(credentials, None, &self.broker).await?)
                        }
                        (Claim::Elsewhere { host, pid }, None) => {
                            return Err(
                                NodeError::OwnedElsewhere { folder: folder.clone(), host, pid }.into()
                            );
                        }
                    },
                }
            }
            (None, Route::Network { credentials, token }) => {
                Connection::new(dial(credentials, token.clone(), &self.broker).await?)
            }
            (None, Route::InProcess(_) | Route::OnBehalf { .. }) => unreachable!("it needs no link"),
        };
        let Self { route, roll, broker, .. } = self;
        let epoch = roll.as_ref().map(|(heads, _)| heads.epoch);
        let ask = async |connection: &mut Connection, request, epoch| {
            tokio::select! { reply = connection.ask(&request) => reply.ok(), () = overtaken(route, broker, epoch) => None }
        };
        if let Route::Network { credentials, .. } = &*route
            && roll.as_ref().is_none_or(|(heads, asked)| heads.epoch > 0 && asked.elapsed() > BETWEEN_ROLLS)
        {
            match ask(&mut connection, Up::Client(Request::Heads), epoch).await {
                Some(Ok(Answer::Heads(heads))) => {
                    remember_heads(credentials, &roll.insert((heads, Instant::now())).0)
                }
                Some(_) => {}
                None => return Ok(Delivery::Busy),
            }
        }
        let epoch = roll.as_ref().map(|(heads, _)| heads.epoch);
        let Some(reply) = ask(&mut connection, Up::Client(request.clone()), epoch).await else {
            return Ok(Delivery::Busy);
        };
        self.connection = Some(connection);
        Ok(Delivery::Answered(reply))
    }
}

/// Returns when a head leads that is not the one of `epoch`, which may be frozen and keep its links open.
async fn overtaken(route: &Route, broker: &Option<Broker>, epoch: Option<u64>) {
    let Route::Network { credentials, token } = route else { return std::future::pending().await };
    // A head of epoch 0 has no standbys.
    if epoch == Some(0) {
        return std::future::pending().await;
    }
    tokio::time::sleep(SUSPICIOUS_SILENCE).await;
    loop {
        if let Ok(link) = dial(credentials, token.clone(), broker).await
            && let Ok(Ok(Ok(Answer::Heads(heads)))) = tokio::time::timeout(
                SUSPICIOUS_SILENCE,
                Connection::new(link).ask(&Up::Client(Request::Heads)),
            )
            .await
            && Some(heads.epoch) != epoch
        {
            return;
        }
        tokio::time::sleep(SUSPICIOUS_SILENCE / 2).await;
    }
}

fn answer_from_ledger(folder: &Path, _owner: &Owner, request: &Request) -> Result<Delivery> {
    let Request::Query(query) = request else { return Ok(Delivery::NoHead) };
    let path = StateDir::ledger_in(folder);
    Ok(Delivery::Answered(Ledger::open(&path).map_err(NodeError::in_ledger(&path))?.answer(query)))
}

async fn dial(path: &Path, token: Option<String>, broker: &Option<Broker>) -> Result<Link> {
    let credentials = load_credentials(path).map_err(Error::invalid)?.through(broker.clone());
    let credentials = token.into_iter().fold(credentials, Credentials::with_token);
    oarsman_link::connect(&credentials).await.map_err(link_error)
}

fn link_error(error: LinkError) -> Error {
    // A worker waits for its password to be mended; whoever started a client is there to hear of it.
    let is_final = error.is_refusal() || matches!(&error, LinkError::Broker(error) if error.is_about_login);
    Error::new(if is_final { ErrorKind::Engine } else { ErrorKind::Unreachable }, error)
}
