//! What makes a restarted or restored head the same one: its keys, its port and its owner's token. All are in the ledger.

use std::io;
use std::path::Path;

use oarsman_exec::files::about;
use oarsman_ledger::{Ledger, LedgerError, Seat, StateDir};
use oarsman_link::{Broker, HeadKeys, TlsListener, new_token, token_digest};
use oarsman_model::client::Role;
use oarsman_model::{Write, calendar_millis};
use tokio::runtime::Runtime;

use super::ServeOptions;
use crate::NodeError;
use crate::head::Tenure;
use crate::listening::listen;

const KEYS: &str = "keys";
const PORT: &str = "port";
const OWNER_TOKEN: &str = "owner's token";
/// Tells a backup of this ledger from one of another.
pub(super) const LEDGER_ID: &str = "ledger id";

#[derive(Clone, PartialEq)]
pub(super) struct Secrets {
    keys: HeadKeys,
    owner_token: String,
}

pub(super) struct Identity {
    pub keys: HeadKeys,
    owner_token: String,
    addresses: Vec<String>,
    broker: Option<Broker>,
}

impl Secrets {
    pub fn look_up(seat: &mut Seat) -> Result<Option<Self>, LedgerError> {
        let found = seat.setting(KEYS)?.zip(seat.setting(OWNER_TOKEN)?);
        Ok(found.map(|(keys, owner_token)| Self { keys, owner_token }))
    }
}

impl Identity {
    pub fn new(
        Secrets { keys, owner_token }: Secrets,
        addresses: Vec<String>,
        broker: Option<Broker>,
    ) -> Self {
        Self { keys, owner_token, addresses, broker }
    }

    pub fn establish(
        ledger: &mut Ledger,
        path: &Path,
        tenure: &Tenure,
        options: &ServeOptions,
        runtime: &Runtime,
    ) -> Result<(Self, TlsListener), NodeError> {
        let in_ledger = NodeError::in_ledger(path);
        let mut writes = Vec::new();
        let (keys, owner_token) = secrets(ledger, &mut writes).map_err(&in_ledger)?;
        let last_port: Option<u16> = ledger.setting(PORT).map_err(&in_ledger)?;
        let as_before =
            options.listen.strip_suffix(":0").zip(last_port).map(|(host, port)| format!("{host}:{port}"));
        let (listener, mut addresses) =
            runtime.block_on(listen(&options.listen, as_before, &options.advertise, &keys))?;
        let port = listener.local_addr().port();
        match tenure {
            Tenure::Leader(mandate) => addresses = mandate.heads.borrow().addresses(),
            Tenure::Owner(_) => {
                writes.extend((last_port != Some(port)).then(|| Ledger::write_setting(PORT, &port)))
            }
        }
        ledger.commit(&writes, calendar_millis()).map_err(&in_ledger)?;
        Ok((Self { keys, broker: options.broker.clone(), owner_token, addresses }, listener))
    }

    pub fn workers(&self) -> oarsman_link::Credentials {
        self.keys.worker_credentials(self.addresses.clone()).through(self.broker.clone())
    }

    pub fn relay_key(&self) -> String {
        self.keys.relay_key()
    }

    /// `join.toml` comes last: whoever waits for it then finds all else ready.
    pub fn publish(self, state: &StateDir) -> io::Result<()> {
        let (key, path) = (self.relay_key(), StateDir::relay_key_beside(&state.join_file()));
        if std::fs::read_to_string(&path).ok().as_ref() != Some(&key) {
            oarsman_link::save_secret(&path, &key).map_err(about(&path))?;
        }
        let client = self.keys.client_credentials(self.addresses.clone(), self.owner_token.clone());
        let files =
            [(client.through(self.broker.clone()), state.client_file()), (self.workers(), state.join_file())];
        files.into_iter().try_for_each(|(credentials, path)| {
            // On a full disk the head must still start, and the file of its last start is usually right.
            let is_current = || {
                oarsman_link::Credentials::load(&path).is_ok_and(|old| old.addresses == credentials.addresses)
            };
            credentials
                .save(&path)
                .or_else(|error| if is_current() { Ok(()) } else { Err(about(&path)(error)) })
        })
    }
}

/// Makes what the ledger lacks. An owner's token that was revoked is replaced.
fn secrets(ledger: &Ledger, writes: &mut Vec<Write>) -> Result<(HeadKeys, String), LedgerError> {
    let keys = ledger.setting(KEYS)?.unwrap_or_else(|| {
        let keys = HeadKeys::generate();
        writes
            .extend([Ledger::write_setting(KEYS, &keys), Ledger::write_setting(LEDGER_ID, &crate::random())]);
        keys
    });
    let tokens = ledger.tokens()?;
    let is_valid = |token: &String| tokens.iter().any(|known| known.digest == token_digest(token));
    let owner_token = ledger.setting(OWNER_TOKEN)?.filter(is_valid).unwrap_or_else(|| {
        let token = new_token();
        writes.push(Write::Token {
            name: super::OWNER.into(),
            role: Role::Admin,
            digest: token_digest(&token),
        });
        writes.push(Ledger::write_setting(OWNER_TOKEN, &token));
        token
    });
    Ok((keys, owner_token))
}
