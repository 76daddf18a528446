//! Links over real sockets, on loopback and in temporary folders.

mod credentials;
mod local;
mod messages;
mod tls;

use std::time::Duration;

use oarsman_link::{HeadKeys, Incoming, Link, LinkError, Peer, TlsListener};

async fn listen(keys: &HeadKeys) -> TlsListener {
    TlsListener::bind("127.0.0.1:0", keys).await.unwrap()
}

async fn admit(incoming: std::io::Result<Incoming>) -> Result<(Peer, Link), LinkError> {
    incoming.unwrap().handshake(async |_| Ok(())).await
}

/// Turns a hang into a failure.
async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.expect("it should have finished")
}
