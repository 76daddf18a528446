//! True time, which is a `Duration` since the simulation began, and the clocks that processes read instead.

use std::time::Duration;

use oarsman_model::Moment;

use crate::random::Random;

const MILLION: u128 = 1_000_000;
const WORST_DRIFT_PPM: u32 = 500;

pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// One process's clock, with its timer.
pub(crate) struct Clock {
    started: Duration,
    origin: Moment,
    micros_per_second: u128,
    /// Ticks that were scheduled for any other time are void.
    pub tick_at: Option<Duration>,
}

impl Clock {
    pub fn new(now: Duration, random: &mut Random) -> Self {
        let origin =
            Moment::default() + if random.percent(50) { random.up_to(secs(1 << 20)) } else { secs(0) };
        let micros_per_second =
            MILLION + u128::from(random.number(0..=2 * WORST_DRIFT_PPM)) - u128::from(WORST_DRIFT_PPM);
        Self { started: now, origin, micros_per_second, tick_at: None }
    }

    pub fn read(&self, now: Duration) -> Moment {
        let micros = (now - self.started).as_micros() * self.micros_per_second / MILLION;
        self.origin + Duration::from_micros(micros as u64)
    }

    /// The true time at which this clock first shows `moment`.
    pub fn time_of(&self, moment: Moment) -> Duration {
        let micros = ((moment - self.origin).as_micros() * MILLION).div_ceil(self.micros_per_second);
        self.started + Duration::from_micros(micros as u64)
    }

    pub fn jump(&mut self, time: Duration) {
        self.origin += time;
    }

    /// The time of a tick to schedule, unless one is due soon enough already.
    pub fn set_timer(&mut self, now: Duration, wake: Moment) -> Option<Duration> {
        let time = (wake != Moment::NEVER).then(|| self.time_of(wake).max(now))?;
        self.tick_at.is_none_or(|set| time < set).then(|| *self.tick_at.insert(time))
    }

    pub fn take_tick(&mut self, now: Duration) -> bool {
        self.tick_at.take_if(|&mut set| set <= now).is_some()
    }
}
