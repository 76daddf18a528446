//! How a caller finds the head behind a broker, and how the head takes calls.

use std::time::Duration;

use ring::digest::{SHA256, digest};
use tokio::sync::{mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;

use super::stream::Pipes;
use super::switchboard::{Arrivals, Health, Switchboard};
use super::{Broker, BrokerError, Trouble, runtime};
use crate::dial::introduce;
use crate::handshake::HANDSHAKE_TIMEOUT;
use crate::incoming::Accepted;
use crate::keys::HEAD_NAME;
use crate::tls::{self, Metered};
use crate::{Credentials, HeadKeys, Incoming, Link, LinkError};

/// A frozen head takes calls and answers none, so they are repeated until its successor listens.
const CALL_AGAIN: Duration = Duration::from_millis(500);
const CALLS: u32 = 6;
const ANSWERS_AT_ONCE: usize = 16;
const BACKLOG: usize = 4096;

/// What a head listens under. Heads that share a broker differ in their CA.
fn name_of(ca: &str) -> String {
    let [a, b, c, d, e, f, g, h, ..] = *digest(&SHA256, ca.as_bytes()).as_ref() else { unreachable!() };
    format!("oarsman.head.{:016x}", u64::from_be_bytes([a, b, c, d, e, f, g, h]))
}

fn metered(Pipes { reader, writer }: Pipes) -> Metered {
    tls::meter(Box::new(reader), Box::new(writer))
}

/// Anyone with an account may answer, so every answer is tried, and one with the wrong key counts as none.
pub(crate) async fn call(broker: &Broker, credentials: &Credentials) -> Result<Link, LinkError> {
    let (connector, name) = (credentials.connector()?, name_of(&credentials.ca));
    let switchboard = Switchboard::of(broker).await?;
    let mut health = switchboard.health.subscribe();
    let (mut handshakes, mut remark) = (JoinSet::new(), String::new());
    let mut overdue = std::pin::pin!(sleep(HANDSHAKE_TIMEOUT));
    'calls: for _ in 0..CALLS {
        let (arrivals, mut answers) = mpsc::channel(ANSWERS_AT_ONCE);
        if let Health::Blocked(error) | Health::Lost(error) = health.borrow_and_update().clone() {
            return Err(error.into());
        }
        switchboard.call(&name, arrivals);
        let mut again = std::pin::pin!(sleep(CALL_AGAIN));
        loop {
            tokio::select! {
                biased;
                _ = health.changed() => break,
                () = &mut overdue => break 'calls,
                Some(finished) = handshakes.join_next() => match finished.map_err(std::io::Error::from)? {
                    // These come from inside the session, and so from our own head.
                    outcome @ (Ok(_) | Err(LinkError::Refused(_) | LinkError::Version { .. })) => return outcome,
                    Err(LinkError::WrongKey) => remark = "; one that answered has another key".into(),
                    Err(_) => {}
                },
                answer = answers.recv() => {
                    let Some(pipes) = answer else { break 'calls };
                    let token = credentials.token().map(str::to_owned);
                    handshakes.spawn(introduce(HEAD_NAME, metered(pipes), connector.clone(), token));
                }
                () = &mut again, if handshakes.is_empty() => break,
            }
        }
    }
    Err(BrokerError::new(format!("no head with these credentials answers at the broker {broker}{remark}"))
        .into())
}

/// Takes calls until it is dropped, and connects again whenever the broker is lost.
pub struct BrokerListener {
    arrivals: mpsc::Receiver<Pipes>,
    acceptor: TlsAcceptor,
    has_tried: watch::Receiver<bool>,
    task: AbortHandle,
}

impl BrokerListener {
    /// `tell` hears each time that calls can come in, and once of each cause why they cannot.
    pub fn start(
        broker: Broker,
        keys: &HeadKeys,
        tell: impl Fn(Result<(), &BrokerError>) + Send + Sync + 'static,
    ) -> Result<Self, LinkError> {
        let (acceptor, name) = (tls::acceptor(&keys.ca, &keys.head)?, name_of(&keys.ca));
        let ((callers, arrivals), (tried, has_tried)) = (mpsc::channel(BACKLOG), watch::channel(false));
        let task = runtime()?.spawn(async move {
            let mut trouble = Trouble::default();
            loop {
                let error = listen(&broker, &name, &callers, |health| {
                    trouble = Trouble::default();
                    tell(health);
                    tried.send_replace(true);
                });
                let error = error.await;
                if trouble.note(&error) {
                    tell(Err(&error));
                }
                tried.send_replace(true);
                // The switchboard spaces out the tries.
                sleep(CALL_AGAIN / 4).await;
            }
        });
        Ok(Self { arrivals, acceptor, has_tried, task: task.abort_handle() })
    }

    /// Waits until the first try has succeeded or failed.
    pub async fn tried(&mut self) {
        _ = self.has_tried.wait_for(|&has_tried| has_tried).await;
    }

    /// Safe to cancel.
    pub async fn accept(&mut self) -> Option<Incoming> {
        let (stream, from) = (Ok(metered(self.arrivals.recv().await?)), "a caller through the broker".into());
        Some(Incoming(Accepted::Tls { stream, from, acceptor: self.acceptor.clone() }))
    }
}

impl Drop for BrokerListener {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Returns when the broker is lost.
async fn listen(
    broker: &Broker,
    name: &str,
    callers: &Arrivals,
    mut tell: impl FnMut(Result<(), &BrokerError>),
) -> BrokerError {
    let listening = async {
        let switchboard = Switchboard::of(broker).await?;
        switchboard.listen(name, callers.clone()).await.map(|()| switchboard)
    };
    let switchboard = match listening.await {
        Ok(switchboard) => switchboard,
        Err(error) => return error,
    };
    let mut health = switchboard.health.subscribe();
    loop {
        match health.borrow_and_update().clone() {
            Health::Sound => tell(Ok(())),
            Health::Blocked(error) => tell(Err(&error)),
            Health::Lost(error) => return error,
        }
        _ = health.changed().await;
    }
}
