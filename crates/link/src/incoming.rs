//! A connection that a listener accepted, and how its transport tells who is calling.

use std::io;

use tokio::net::UnixStream;
use tokio_rustls::TlsAcceptor;

use crate::handshake::{self, HANDSHAKE_TIMEOUT, in_time};
use crate::tls::Metered;
use crate::{Link, LinkError, Peer, local, tls};

/// Not yet authenticated. Run each handshake in a task of its own, so that a slow one delays nobody.
pub struct Incoming(pub(crate) Accepted);

pub(crate) enum Accepted {
    Local(UnixStream),
    Tls { stream: io::Result<Metered>, from: String, acceptor: TlsAcceptor },
}

impl Incoming {
    /// Where the connection comes from, for logs.
    pub fn origin(&self) -> String {
        match &self.0 {
            Accepted::Local(stream) => match stream.peer_cred().ok().and_then(|peer| peer.pid()) {
                Some(pid) => format!("local process {pid}"),
                None => "a local process".into(),
            },
            Accepted::Tls { from, .. } => from.clone(),
        }
    }

    /// Finds out who calls and lets `admit` decide; the reason of a refusal reaches the caller.
    /// All of it, `admit` included, has ten seconds.
    pub async fn handshake(
        self,
        admit: impl AsyncFnOnce(&Peer) -> Result<(), String>,
    ) -> Result<(Peer, Link), LinkError> {
        in_time(HANDSHAKE_TIMEOUT, async {
            match self.0 {
                Accepted::Local(mut stream) => {
                    let owner = local::require_same_user(stream.peer_cred()?.uid()).map(|()| Peer::Owner);
                    let peer = handshake::answer(&mut stream, |_| owner, admit).await?;
                    Ok((peer, Link::new(stream)))
                }
                Accepted::Tls { stream, acceptor, .. } => {
                    let mut stream = acceptor.accept(stream?).await?;
                    // Only the workers' certificate passes the verifier as a caller's.
                    let is_worker = stream.get_ref().1.peer_certificates().is_some();
                    let identify = |token| match token {
                        _ if is_worker => Ok(Peer::Worker),
                        Some(token) => Ok(Peer::Client { token }),
                        None => Err("neither a key nor a token was shown".into()),
                    };
                    let peer = handshake::answer(&mut stream, identify, admit).await?;
                    Ok((peer, tls::into_link(stream.into())))
                }
            }
        })
        .await
    }
}
