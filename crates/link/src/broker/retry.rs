//! When to try a broker again, and what to say meanwhile.

use std::time::{Duration, Instant};

use super::{BrokerError, random};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// Well within a lease's term, so that a broker that is back soon costs no task.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A wrong password takes a person to mend, and each try is a line in the broker's log.
const LONGEST_AFTER_REFUSAL: Duration = Duration::from_secs(30);
/// A connection that fails sooner, as for want of a permission, belongs to the same outage.
const SOUND_AFTER: Duration = Duration::from_secs(3);

/// A run of failures.
#[derive(Default)]
pub struct Trouble {
    failures: u32,
    last: Option<BrokerError>,
    told: Vec<BrokerError>,
}

impl Trouble {
    /// Returns whether it is news. An outage is told once, and again only for a new cause.
    pub fn note(&mut self, error: &BrokerError) -> bool {
        self.failures += 1;
        self.last = Some(error.clone());
        let is_news = !self.told.contains(error) && self.told.len() < 8;
        self.told.extend(is_news.then(|| error.clone()));
        is_news
    }

    /// Doubles with each failure, and varies so that workers do not all come back in one instant.
    pub fn pause(&self) -> Duration {
        let is_refused = self.last.as_ref().is_some_and(|error| error.is_about_login);
        let longest = if is_refused { LONGEST_AFTER_REFUSAL } else { LONGEST_PAUSE };
        let pause = (SHORTEST_PAUSE * (1 << self.failures.min(10))).min(longest);
        pause.mul_f32(0.5 + f32::from(random() as u8) / 512.0)
    }

    pub fn forget_if_sound_since(&mut self, opened: Instant) {
        if opened.elapsed() > SOUND_AFTER {
            *self = Self::default();
        }
    }

    pub(super) fn last(&self) -> Option<&BrokerError> {
        self.last.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_is_told_once_and_the_pauses_grow() {
        let (mut trouble, down) = (Trouble::default(), BrokerError::new("down"));
        assert!(trouble.note(&down));
        assert!(trouble.pause() <= 2 * SHORTEST_PAUSE);
        assert!((0..100).all(|_| !trouble.note(&down)));
        assert!((LONGEST_PAUSE / 2..=LONGEST_PAUSE).contains(&trouble.pause()));
        assert!(trouble.note(&BrokerError { message: "refused".into(), is_about_login: true }));
        assert!(trouble.pause() > LONGEST_PAUSE);
    }
}
