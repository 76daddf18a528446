//! Ordered, authenticated streams of messages between oarsman's processes.
//!
//! A [`Link`] comes from a socket pair, from the owner's local socket ([`LocalListener`],
//! [`connect_local`]), from TLS ([`TlsListener`], [`connect`]) or from TLS through a [`Broker`]
//! ([`BrokerListener`], [`connect`]). Whatever carries it, it splits into a [`Sender`] and a [`Receiver`].
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use oarsman_link::Link;
//!
//! let (here, there) = std::os::unix::net::UnixStream::pair()?;
//! let (sender, _) = Link::pair(here)?.split::<u32, ()>();
//! let (_, mut receiver) = Link::pair(there)?.split::<(), u32>();
//! sender.send(&7);
//! drop(sender);
//! assert_eq!(receiver.recv().await?, Some(7));
//! assert_eq!(receiver.recv().await?, None);
//! # Ok(())
//! # }
//! ```

mod broker;
mod connection;
mod credentials;
mod dial;
mod error;
mod handshake;
mod incoming;
mod keys;
mod link;
mod listener;
mod local;
mod outbox;
mod receiver;
mod sender;
mod tls;
mod token;
mod wire;

pub use broker::{Broker, BrokerError, BrokerListener, Desk, Letter, Trouble};
pub use credentials::{Credentials, save_secret};
pub use dial::{connect, connect_relay};
pub use error::LinkError;
pub use handshake::Peer;
pub use incoming::Incoming;
pub use keys::HeadKeys;
pub use link::Link;
pub use listener::TlsListener;
pub use local::{LocalListener, connect_local};
pub use receiver::Receiver;
pub use sender::Sender;
pub use tls::provider as tls_provider;
pub use token::{new_token, token_digest};
pub use wire::{MAX_FRAME, WIRE_VERSION};
