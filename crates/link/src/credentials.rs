//! The contents of `join.toml` and `client.toml`: where a head is, how to know it, and what to show it.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use tokio_rustls::TlsConnector;

use crate::keys::CertifiedKey;
use crate::{Broker, LinkError, tls};

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credentials {
    /// Each is `host:port`; the likeliest comes first.
    pub addresses: Vec<String>,
    pub(crate) ca: String,
    /// With one, the head is called through it alone.
    pub broker: Option<Broker>,
    #[serde(flatten)]
    pub(crate) identity: Identity,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Identity {
    Worker(CertifiedKey),
    Token(String),
}

impl Credentials {
    pub fn load(path: &Path) -> Result<Self, LinkError> {
        let text = fs::read_to_string(path)
            .map_err(|cause| LinkError::UnreadableCredentials { path: path.into(), cause })?;
        // The error's full text would quote a line of the file, which may be the secret.
        toml::from_str(&text)
            .map_err(|error| LinkError::damaged_key(format!("{}: {}", path.display(), error.message())))
    }

    pub fn save(&self, path: &Path) -> io::Result<()> {
        save_secret(path, &self.to_text())
    }

    /// It holds the secret.
    pub fn to_text(&self) -> String {
        toml::to_string(self).expect("credentials are all text")
    }

    pub fn is_worker(&self) -> bool {
        matches!(self.identity, Identity::Worker(_))
    }

    /// A client's credentials for the same head. A worker's key is left behind.
    pub fn with_token(self, token: String) -> Self {
        Self { identity: Identity::Token(token), ..self }
    }

    /// These are then dialled directly, and no broker.
    pub fn with_addresses(self, addresses: Vec<String>) -> Self {
        Self { addresses, broker: None, ..self }
    }

    /// A broker that is given takes the place of their own.
    pub fn through(self, broker: Option<Broker>) -> Self {
        Self { broker: broker.or(self.broker), ..self }
    }

    pub(crate) fn token(&self) -> Option<&str> {
        match &self.identity {
            Identity::Worker(_) => None,
            Identity::Token(token) => Some(token),
        }
    }

    pub(crate) fn connector(&self) -> Result<TlsConnector, LinkError> {
        match &self.identity {
            Identity::Worker(key) => tls::connector(&self.ca, Some(key)),
            Identity::Token(_) => tls::connector(&self.ca, None),
        }
    }
}

/// Replaces the file atomically and durably with one that only this user can read.
pub fn save_secret(path: &Path, text: &str) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    // A temporary file has mode 0600 from the start.
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    File::open(folder)?.sync_all()
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials")
            .field("addresses", &self.addresses)
            .field("is_worker", &self.is_worker())
            .finish_non_exhaustive()
    }
}
