//! The heads that share a ledger, of which one leads.

use serde::{Deserialize, Serialize};

/// Empty for a head that has its ledger to itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heads {
    /// Counts takeovers.
    pub epoch: u64,
    /// The leader, then the standbys in the order of succession, then those that are gone.
    pub all: Vec<HeadView>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeadView {
    pub host: String,
    pub port: u16,
    pub rank: i32,
    pub state: HeadState,
    pub addresses: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum HeadState {
    Leading,
    Standby,
    Gone,
}

impl Heads {
    /// What workers and clients should dial, the likeliest first.
    pub fn addresses(&self) -> Vec<String> {
        let mut seen = std::collections::HashSet::new();
        self.all.iter().flat_map(|head| &head.addresses).filter(|it| seen.insert(*it)).cloned().collect()
    }

    pub fn leader(&self) -> Option<&HeadView> {
        self.all.first().filter(|head| head.state == HeadState::Leading)
    }
}

impl HeadView {
    pub fn name(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}

impl HeadState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Leading => "leading",
            Self::Standby => "standby",
            Self::Gone => "gone",
        }
    }
}
