//! Links through an AMQP broker, for peers that can reach nothing else.
//!
//! The broker is trusted with nothing. It carries the same TLS session as a TCP connection would, in numbered
//! messages between two exclusive queues, one for each process. Nothing is redelivered: whatever goes wrong ends the
//! link, and the peers reconcile as after any other.
//!
//! All of it runs on one thread for the whole process, since a client's own runtime stands still between its calls.

mod address;
mod calls;
mod desk;
mod line;
mod message;
mod retry;
mod stream;
mod switchboard;

use std::sync::LazyLock;

use ring::rand::{SystemRandom, generate};
use tokio::runtime::{Builder, Runtime};

pub use address::Broker;
pub use calls::BrokerListener;
pub(crate) use calls::call;
pub use desk::{Desk, Letter};
pub use retry::Trouble;

/// Never holds a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct BrokerError {
    message: String,
    /// The broker did not accept the user or password.
    pub is_about_login: bool,
}

impl BrokerError {
    fn new(message: impl ToString) -> Self {
        Self { message: message.to_string(), is_about_login: false }
    }
}

fn runtime() -> Result<&'static Runtime, BrokerError> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        Builder::new_multi_thread().worker_threads(1).thread_name("broker").enable_all().build()
    });
    RUNTIME
        .as_ref()
        .map_err(|error| BrokerError::new(format!("cannot start a thread for the broker: {error}")))
}

/// Whoever knows the number of a link can break it, so these must not be guessable.
fn random() -> u64 {
    u64::from_le_bytes(
        generate(&SystemRandom::new()).expect("the operating system gives random bytes").expose(),
    )
}
