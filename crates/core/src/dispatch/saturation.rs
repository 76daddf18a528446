//! Measures a storage's bandwidth: it is what was delivered while tasks were seen to wait.

use std::collections::VecDeque;
use std::ops::Range;

use oarsman_model::Moment;

use super::estimating::Ratio;

/// Tasks that take so many times their undisturbed time show that the storage gives all that it can.
pub(super) const SATURATION: f64 = 1.5;
/// With each result that shows no such waiting, the storage is trusted with so much more.
const RECOVERY: f64 = 1.05;
const LEAST_WINDOW: usize = 6;
/// Enough results to judge a cut by, and so few that the storage is still much the same.
const RESULTS_AFTER_CUT: Range<u32> = 10..64;

#[derive(Default)]
pub(super) struct Gauge {
    /// In bytes a second, as last seen when it was saturated.
    pub bandwidth: Option<f64>,
    /// When the latest tasks ended, and what they had read.
    deliveries: VecDeque<(Moment, f64)>,
    /// Of tasks' times to their undisturbed times.
    slowdown: Ratio,
    seconds_per_byte: Ratio,
    peak: Peak,
}

/// The most lanes of the present spell of saturation.
#[derive(Default)]
struct Peak {
    lanes: u32,
    seconds_per_byte: f64,
    /// When there were last more than half as many.
    at: Moment,
    bandwidth: Option<f64>,
    /// Of the tasks that started since.
    results_since: u32,
    seconds_per_byte_since: Ratio,
}

pub(super) struct Delivery {
    pub bytes: f64,
    pub seconds: f64,
    pub quiet_seconds: f64,
    /// Of all jobs that read from the storage.
    pub lanes: u32,
}

impl Gauge {
    pub fn add(&mut self, now: Moment, Delivery { bytes, seconds, quiet_seconds, lanes }: Delivery) {
        self.slowdown.add(seconds, quiet_seconds);
        self.seconds_per_byte.add(seconds, bytes);
        self.deliveries.push_back((now, bytes));
        // Two rounds of all lanes, because tasks that share a storage end in bunches.
        let window = (2 * lanes as usize).max(LEAST_WINDOW);
        self.deliveries.drain(..self.deliveries.len().saturating_sub(window + 1));
        if self.slowdown.get().is_none_or(|slowdown| slowdown < SATURATION) {
            self.bandwidth = self.bandwidth.map(|it| it * RECOVERY).filter(|it| it.is_finite());
            self.peak = Peak::default();
            return;
        }
        let span = (now - self.deliveries[0].0).as_secs_f64();
        if span > 0.0 && self.deliveries.len() > LEAST_WINDOW.min(window / 2) {
            self.bandwidth = Some(self.deliveries.iter().skip(1).map(|(_, bytes)| bytes).sum::<f64>() / span);
        }
        let peak = &mut self.peak;
        peak.lanes = peak.lanes.max(lanes);
        if lanes > peak.lanes / 2 {
            *peak = Peak {
                lanes: peak.lanes,
                seconds_per_byte: peak.seconds_per_byte.max(self.seconds_per_byte.get().unwrap_or(0.0)),
                at: now,
                bandwidth: self.bandwidth,
                ..Peak::default()
            };
        } else if (now - peak.at).as_secs_f64() > seconds {
            peak.results_since = peak.results_since.saturating_add(1);
            peak.seconds_per_byte_since.add(seconds, bytes);
        }
    }

    /// Whether fewer lanes got less done and made tasks no quicker, so that it is not the storage that they wait for.
    pub fn is_misled(&self, lanes: u32) -> bool {
        let peak = &self.peak;
        // Halfway between no change, and one in proportion to the lanes.
        let part = (1.0 + f64::from(lanes) / f64::from(peak.lanes)) / 2.0;
        RESULTS_AFTER_CUT.contains(&peak.results_since)
            && peak.seconds_per_byte_since.get() > Some(peak.seconds_per_byte * part)
            && self.bandwidth < peak.bandwidth.map(|before| before * part)
    }
}
