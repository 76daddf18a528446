//! Counts task times in bins that end at 1, 2 and 5 times a power of ten.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

#[derive(Default)]
pub struct Histogram(BTreeMap<u32, u64>);

#[derive(Serialize, ToSchema)]
pub struct Bin {
    pub from_seconds: f64,
    pub below_seconds: f64,
    pub tasks: u64,
}

/// In nanoseconds.
fn start_of(bin: u32) -> u128 {
    bin.checked_sub(1).map_or(0, |bin| [1, 2, 5][bin as usize % 3] * 10u128.pow(bin / 3))
}

impl Histogram {
    /// Tasks that were timed together each count with their mean.
    pub fn add(&mut self, micros: u64, tasks: u32) {
        let nanos = u128::from(micros) * 1000 / u128::from(tasks.max(1));
        let decade = nanos.checked_ilog10().unwrap_or(0);
        let bin = (3 * decade..=3 * decade + 3).rfind(|&bin| start_of(bin) <= nanos).unwrap_or(0);
        *self.0.entry(bin).or_default() += u64::from(tasks);
    }

    /// From the first that has tasks to the last.
    pub fn bins(&self) -> Vec<Bin> {
        let used = self.0.keys().next().zip(self.0.keys().next_back());
        let bin = |bin| Bin {
            from_seconds: start_of(bin) as f64 / 1e9,
            below_seconds: start_of(bin + 1) as f64 / 1e9,
            tasks: self.0.get(&bin).copied().unwrap_or(0),
        };
        used.into_iter().flat_map(|(&first, &last)| first..=last).map(bin).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bin_includes_its_start_and_a_bundle_counts_by_its_mean() {
        let mut histogram = Histogram::default();
        for (micros, tasks) in [(500_000, 1), (999_999, 1), (40_000_000, 10)] {
            histogram.add(micros, tasks);
        }
        let bins: Vec<_> =
            histogram.bins().iter().map(|it| (it.from_seconds, it.below_seconds, it.tasks)).collect();
        assert_eq!(bins, [(0.5, 1.0, 2), (1.0, 2.0, 0), (2.0, 5.0, 10)]);
    }
}
