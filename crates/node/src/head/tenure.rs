//! By what right a head writes its ledger and renews leases.

use std::time::Duration;

use oarsman_exec::linux::now;
use oarsman_ledger::{Owner, Term};
use oarsman_model::heads::Heads;
use oarsman_model::{LEASE_MARGIN, Moment};
use tokio::sync::watch;

/// A leader may renew a lease for so long after it sent a request that confirmed its epoch. A successor starts
/// later than that request, and its margin covers this.
const CONFIRMATION: Duration = Duration::from_secs(1);
const _: () = assert!(CONFIRMATION.as_millis() < LEASE_MARGIN.as_millis());

pub(crate) enum Tenure {
    /// It has the ledger's folder to itself.
    Owner(Owner),
    /// It leads the heads that share the ledger.
    Leader(Mandate),
}

#[derive(Clone)]
pub(crate) struct Mandate {
    pub term: Term,
    /// When the latest request that confirmed the term was sent.
    pub confirmed: watch::Receiver<Moment>,
    pub heads: watch::Receiver<Heads>,
}

impl Mandate {
    pub fn is_confirmed(&self) -> bool {
        now() < *self.confirmed.borrow() + CONFIRMATION && self.term.ending().is_none()
    }

    /// Returns at once while it is confirmed, and never once the term has ended.
    pub async fn confirmation(&self) {
        if !self.is_confirmed() {
            let mut confirmed = self.confirmed.clone();
            while confirmed.changed().await.is_ok() {
                if self.is_confirmed() {
                    return;
                }
            }
            std::future::pending().await
        }
    }
}
