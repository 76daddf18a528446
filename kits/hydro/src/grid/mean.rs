//! The mean of the soundings in a cell, each weighted by the inverse of its variance.

use super::Cell;
use crate::uncertainty::VERTICAL_95;

#[derive(Clone, Default)]
pub(super) struct Mean {
    weight: f64,
    depth: f64,
    scatter: f64,
    soundings: u32,
}

impl Mean {
    #[inline]
    pub fn add(&mut self, depth: f64, variance: f64) {
        let (weight, error) = (1.0 / variance, depth - self.depth);
        self.weight += weight;
        self.depth += error * weight / self.weight;
        self.scatter += weight * error * (depth - self.depth);
        self.soundings += 1;
    }

    pub fn finish(self) -> Option<Cell> {
        (self.soundings > 0).then(|| Cell {
            depth: self.depth as f32,
            confidence: (VERTICAL_95 / self.weight.sqrt()) as f32,
            spread: (VERTICAL_95 * (self.scatter.max(0.0) / self.weight).sqrt()) as f32,
            soundings: self.soundings,
            hypotheses: 1,
        })
    }
}
