//! What relays add to the talk of workers and their parents. To its parent, a relay is one large worker.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::client::WorkerState;
use crate::worker::{Claim, Hello, Place, Vitals};
use crate::{Blame, JobId, JobSpec, Moment, Resources, Span, TaskIndex, WorkerId};

/// The relays between a parent and one of its descendants, from the top down.
pub type Path = Vec<WorkerId>;

/// The addresses of each relay above a worker, from the top down. The head is above them all.
pub type Ancestors = Vec<Vec<String>>;

/// What the head goes by when it arranges the tree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// The highest becomes a relay first.
    pub rank: i32,
    /// It came through the relay that its user named, and may reach no other.
    pub keeps_place: bool,
    pub relay: Option<RelayRole>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RelayRole {
    /// The worker in whose process it runs.
    pub host: WorkerId,
    pub addresses: Vec<String>,
    /// The head chose it, and may end it.
    pub is_elected: bool,
    /// The digest of its key, without which the workers' key would be enough to be given children.
    pub proof: [u8; 32],
}

/// The certificate and key that a relay shows its children.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RelayKey(pub String);

impl std::fmt::Debug for RelayKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("RelayKey(..)")
    }
}

/// What a relay has to offer, and all who are below it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub capacity: Resources,
    /// A task can run if it fits one of these.
    pub shapes: Vec<Resources>,
    /// Of the worker that stays longest.
    pub time_left: Option<Duration>,
    pub roster: Vec<Listed>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listed {
    pub worker: WorkerId,
    pub name: String,
    pub place: Place,
    pub profile: Profile,
    /// When it sent its newest hello, on its own clock.
    pub greeted: Moment,
    /// Below the relay that lists it.
    pub path: Path,
    pub capacity: Resources,
    pub time_left: Option<Duration>,
    pub vitals: Vitals,
    pub activity: Activity,
}

/// What only a worker's own parent knows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    pub state: WorkerState,
    pub running: u32,
    pub speed: f32,
    pub free: Resources,
    /// The mean seconds that its running tasks have to go.
    pub remainder: f64,
}

/// The head's answer to a hello that came through relays, or from a worker that was below one.
///
/// It goes down to the worker's new parent and to its old one, and each relay on the way moves the worker's attempts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seat {
    /// With only the claims that it may keep.
    pub hello: Hello,
    pub revoked: Vec<Claim>,
    /// From the head to the worker.
    pub path: Path,
    pub ancestors: Ancestors,
    /// The jobs that it knows and that go on.
    pub specs: Vec<(JobId, Arc<JobSpec>)>,
    /// A relay gave up one of the attempts before this reached it, so the worker has to ask again.
    pub is_void: bool,
}

/// A relay's part of a report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Relayed {
    pub lost: Vec<Loss>,
    /// Tasks that it has not lent on.
    pub waiting: u32,
    /// Whose the running tasks are: so many for each worker, in their order.
    pub running_on: Vec<(WorkerId, u32)>,
}

/// Attempts that were lost with a worker below a relay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    pub tasks: Span,
    pub attempt: u32,
    pub blame: Blame,
    pub ran: Vec<(TaskIndex, Duration)>,
}

/// What became of earlier attempts, by which a relay chooses a worker as the head would.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Past {
    pub losses: u32,
    pub strikes: u32,
    pub failed_on: Option<WorkerId>,
}
