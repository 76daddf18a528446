//! Time as the state machines see it, and the terms that heads and workers agree on.

use std::ops::{Add, AddAssign, Sub};
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// A worker pauses its tasks this long after it sent the last heartbeat that a head echoed.
pub const LEASE_TERM: Duration = Duration::from_secs(7);
/// A head waits this much longer than the term, for the pause to take hold and for clocks that drift.
pub const LEASE_MARGIN: Duration = Duration::from_millis(1500);

/// Milliseconds since 1970, for records that people read. No decision rests on it.
pub fn calendar_millis() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

/// The same in microseconds.
pub fn calendar_micros() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

/// A reading of one process's own clock, which never goes back and runs during suspend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(u64);

impl Moment {
    pub const NEVER: Self = Self(u64::MAX);

    pub fn from_micros(micros: u64) -> Self {
        Self(micros)
    }

    pub fn as_micros(self) -> u64 {
        self.0
    }

    /// No earlier than the clock's start.
    pub fn earlier_by(self, time: Duration) -> Self {
        Self(self.0.saturating_sub(time.as_micros().try_into().unwrap_or(u64::MAX)))
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, time: Duration) -> Self {
        Self(self.0.saturating_add(time.as_micros().try_into().unwrap_or(u64::MAX)))
    }
}

impl AddAssign<Duration> for Moment {
    fn add_assign(&mut self, time: Duration) {
        *self = *self + time;
    }
}

impl Sub for Moment {
    type Output = Duration;

    /// Zero when `earlier` is in fact later.
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}
