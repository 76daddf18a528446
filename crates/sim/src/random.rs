//! Seeded choices. SplitMix64 is spelt out here, so that no update of a library changes what a seed means.

use std::ops::RangeInclusive;
use std::time::Duration;

pub(crate) struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ (bits >> 31)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.bits() % bound as u64) as usize
    }

    pub fn number(&mut self, range: RangeInclusive<u32>) -> u32 {
        range.start() + self.below((range.end() - range.start()) as usize + 1) as u32
    }

    pub fn percent(&mut self, chance: u32) -> bool {
        self.number(0..=99) < chance
    }

    pub fn time(&mut self, range: RangeInclusive<Duration>) -> Duration {
        let spread = (*range.end() - *range.start()).as_micros() as u64;
        *range.start() + Duration::from_micros(self.bits() % (spread + 1))
    }

    pub fn up_to(&mut self, longest: Duration) -> Duration {
        self.time(Duration::ZERO..=longest)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}
