//! Carries a request to whoever can answer it: a head in this process, on this host or on another, or the bare ledger.

use std::path::{Path, PathBuf};

use oarsman_exec::files::about;
use oarsman_ledger::{Claim, Ledger, Owner, StateDir};
use oarsman_link::{Credentials, Link, LinkError};
use oarsman_model::Up;
use oarsman_model::client::{Reply, Request};
use oarsman_node::{Connection, HeadHandle, NodeError};
use tokio::runtime::Runtime;

use crate::{Error, ErrorKind, Result};

#[derive(Clone)]
pub(crate) enum Route {
    InProcess(HeadHandle),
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
    /// Before the runtime, which it needs when it is dropped.
    connection: Option<Connection>,
    runtime: Option<Runtime>,
}

impl Carrier {
    pub fn new(route: Route) -> Self {
        Self { route, connection: None, runtime: None }
    }

    /// Whether the last answer came from a living head.
    pub fn has_head(&self) -> bool {
        self.connection.is_some() || matches!(self.route, Route::InProcess(_))
    }

    pub fn deliver(&mut self, request: &Request) -> Result<Delivery> {
        if let Route::InProcess(head) = &self.route {
            return Ok(Delivery::Answered(head.ask(request.clone())));
        }
        let runtime = self.runtime.take().map_or_else(oarsman_node::runtime, Ok)?;
        let delivery = runtime.block_on(self.deliver_over_link(request));
        self.runtime = Some(runtime);
        delivery
    }

    async fn deliver_over_link(&mut self, request: &Request) -> Result<Delivery> {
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
                            Connection::new(dial(credentials, None).await?)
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
                Connection::new(dial(credentials, token.clone()).await?)
            }
            (None, Route::InProcess(_)) => unreachable!("it needs no link"),
        };
        let Ok(reply) = connection.ask(&Up::Client(request.clone())).await else { return Ok(Delivery::Busy) };
        self.connection = Some(connection);
        Ok(Delivery::Answered(reply))
    }
}

fn answer_from_ledger(folder: &Path, _owner: &Owner, request: &Request) -> Result<Delivery> {
    let Request::Query(query) = request else { return Ok(Delivery::NoHead) };
    let path = StateDir::ledger_in(folder);
    Ok(Delivery::Answered(Ledger::open(&path).map_err(NodeError::in_ledger(&path))?.answer(query)))
}

/// Reads the file each time, because a head that restarts elsewhere writes it anew.
async fn dial(path: &Path, token: Option<String>) -> Result<Link> {
    let credentials = Credentials::load(path).map_err(Error::invalid)?;
    let credentials = token.into_iter().fold(credentials, Credentials::with_token);
    oarsman_link::connect(&credentials).await.map_err(link_error)
}

fn link_error(error: LinkError) -> Error {
    Error::new(if error.is_refusal() { ErrorKind::Engine } else { ErrorKind::Unreachable }, error)
}
