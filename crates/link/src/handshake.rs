//! The two greetings that open a link: the caller's token, if it has one, and the head's verdict.
//!
//! Each is `MAGIC`, the wire version (`u32`, little-endian) and one small frame. The first two must never
//! change, so that any two releases can tell each other their versions.

use std::fmt;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::connection::Stream;
use crate::wire::{self, HEADER};
use crate::{LinkError, WIRE_VERSION};

const MAGIC: [u8; 8] = *b"oarsman\n";
const MAX_GREETING: usize = 2 << 10;
pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

type Verdict = Result<(), String>;

/// Who is at the other end of an accepted link.
#[derive(Clone, PartialEq, Eq)]
pub enum Peer {
    /// The same user, over a local socket.
    Owner,
    /// It showed the workers' certificate.
    Worker,
    /// Anyone else. The token is only a claim, which the head has to check.
    Client { token: String },
}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Owner => "Owner",
            Self::Worker => "Worker",
            Self::Client { .. } => "Client { .. }",
        })
    }
}

/// The caller's side.
pub(crate) async fn introduce(stream: &mut impl Stream, token: Option<&str>) -> Result<(), LinkError> {
    write_greeting(stream, &token).await?;
    read_greeting::<Verdict>(stream).await?.map_err(LinkError::Refused)
}

/// The head's side. `identify` joins the caller's token with what the transport knows of it.
pub(crate) async fn answer(
    stream: &mut impl Stream,
    identify: impl FnOnce(Option<String>) -> Result<Peer, String>,
    admit: impl AsyncFnOnce(&Peer) -> Verdict,
) -> Result<Peer, LinkError> {
    let outcome = async {
        let peer = identify(read_greeting(stream).await?).map_err(LinkError::Refused)?;
        admit(&peer).await.map_err(LinkError::Refused)?;
        Ok(peer)
    }
    .await;
    match &outcome {
        Ok(_) => write_greeting(stream, &Verdict::Ok(())).await?,
        // Why we refuse matters more than whether the caller stayed to hear it.
        Err(error) => _ = write_greeting(stream, &Verdict::Err(reason(error))).await,
    }
    outcome
}

pub(crate) async fn in_time<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, LinkError>>,
) -> Result<T, LinkError> {
    tokio::time::timeout(limit, work).await.unwrap_or(Err(LinkError::TimedOut))
}

/// The words for the caller, cut to fit a greeting.
fn reason(error: &LinkError) -> String {
    let mut reason = match error {
        LinkError::Refused(reason) => reason.clone(),
        other => other.to_string(),
    };
    reason.truncate(reason.floor_char_boundary(MAX_GREETING / 2));
    reason
}

async fn write_greeting(stream: &mut impl Stream, body: &impl Serialize) -> Result<(), LinkError> {
    let frame = wire::encode_frame(body, MAX_GREETING)?;
    stream.write_all(&[&MAGIC[..], &WIRE_VERSION.to_le_bytes(), &frame].concat()).await?;
    Ok(stream.flush().await?)
}

/// Reads no byte too many, because the link's first messages may follow.
async fn read_greeting<T: DeserializeOwned>(stream: &mut impl Stream) -> Result<T, LinkError> {
    let mut magic = [0; MAGIC.len()];
    stream.read_exact(&mut magic).await?;
    if magic != MAGIC {
        return Err(LinkError::garbage(format!("it began with \"{}\"", magic.escape_ascii())));
    }
    let theirs = stream.read_u32_le().await?;
    if theirs != WIRE_VERSION {
        return Err(LinkError::Version { ours: WIRE_VERSION, theirs });
    }
    let mut header = [0; HEADER];
    stream.read_exact(&mut header).await?;
    let mut body = vec![0; wire::parse_frame_header(header, MAX_GREETING)?];
    stream.read_exact(&mut body).await?;
    wire::decode(&body)
}
