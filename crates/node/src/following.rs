//! Keeps workers and clients with whichever head leads.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use oarsman_link::{Credentials, LinkError, Receiver};
use oarsman_model::client::{Answer, Request};
use oarsman_model::heads::Heads;
use oarsman_model::{Down, Up};
use parking_lot::Mutex;

/// How often a caller asks its head which others there are.
pub const BETWEEN_ROLLS: Duration = Duration::from_secs(5);

/// For each credentials file, the addresses that its head last told of. A copied file lacks later standbys.
static LEARNT: Mutex<BTreeMap<PathBuf, Vec<String>>> = Mutex::new(BTreeMap::new());

pub fn remember_heads(file: &Path, heads: &Heads) {
    LEARNT.lock().insert(file.into(), heads.addresses());
}

/// Call it for each dial, because a head that restarts elsewhere writes the file anew.
pub fn load_credentials(file: &Path) -> Result<Credentials, LinkError> {
    let mut credentials = Credentials::load(file)?;
    for address in LEARNT.lock().get(file).into_iter().flatten() {
        if !credentials.addresses.contains(address) {
            credentials.addresses.push(address.clone());
        }
    }
    Ok(credentials)
}

/// Asks over a worker's link which heads there are, for as long as there can be several.
pub(crate) struct RollCall<'a> {
    join_file: Option<&'a Path>,
    ticks: tokio::time::Interval,
}

impl<'a> RollCall<'a> {
    pub fn new(join_file: Option<&'a Path>) -> Self {
        let mut ticks = tokio::time::interval(BETWEEN_ROLLS);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        Self { join_file, ticks }
    }

    /// The next message that is not about that.
    pub async fn recv(
        &mut self,
        send: impl Fn(&Up),
        receiver: &mut Receiver<Down>,
    ) -> Result<Option<Down>, LinkError> {
        while let Some(file) = self.join_file {
            tokio::select! {
                message = receiver.recv() => match message? {
                    Some(Down::Client(Ok(Answer::Heads(heads)))) if heads.epoch > 0 => remember_heads(file, &heads),
                    Some(Down::Client(_)) => self.join_file = None,
                    other => return Ok(other),
                },
                _ = self.ticks.tick() => send(&Up::Client(Request::Heads)),
            }
        }
        receiver.recv().await
    }
}
