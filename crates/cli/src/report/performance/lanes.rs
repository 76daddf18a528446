//! Lays stretches of time on lanes, so that no two on a lane overlap.

use std::collections::BTreeSet;

/// Each lane with the time from which it is free.
#[derive(Default)]
pub struct Lanes(BTreeSet<(u64, usize)>);

impl Lanes {
    /// Stretches that come in the order of their ends get the fewest lanes possible.
    pub fn place(&mut self, start: u64, end: u64) -> usize {
        let tightest = self.0.range(..=(start, usize::MAX)).next_back().copied();
        let lane = tightest.and_then(|it| self.0.take(&it)).map_or(self.count(), |(_, lane)| lane);
        self.0.insert((end, lane));
        lane
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lane_that_has_long_been_free_is_kept_for_a_long_stretch() {
        let mut lanes = Lanes::default();
        let placed = [(0, 1), (0, 4), (4, 5), (1, 9), (3, 9)].map(|(start, end)| lanes.place(start, end));
        assert_eq!(placed, [0, 1, 1, 0, 2]);
    }
}
