//! One node of CUBE (Calder and Mayer, 2003), with the constants of NOAA's bathycube.
//!
//! A node keeps competing hypotheses of its depth, each a scalar Kalman filter. Soundings wait in a short sorted
//! queue and leave it median first, so that outliers come late.

use super::Cell;
use crate::uncertainty::VERTICAL_95;

const QUEUE: usize = 11;
const OUTLIER_QUOTIENT: f32 = 30.0;
/// 99% of a normal distribution lies within so many deviations.
const DEVIATIONS_99: f32 = 2.56;
/// The shift, in deviations, that the monitor tests for.
const SHIFT: f32 = 4.0;
/// ln(0.135), the least Bayes factor at which a hypothesis takes a sounding.
const LEAST_EVIDENCE: f32 = -2.002_480_5;
const LONGEST_DOUBT: u8 = 5;
/// Bounds the time that pure noise takes. Beyond it, a new hypothesis replaces the weakest.
const MOST_HYPOTHESES: usize = 64;

#[derive(Clone, Copy, Default)]
struct Reading {
    depth: f32,
    variance: f32,
}

#[derive(Clone, Copy)]
struct Hypothesis {
    depth: f64,
    variance: f32,
    soundings: u32,
    /// The sum of its soundings' squared distances from it.
    scatter: f32,
    /// The logarithm of the running Bayes factor, and for how many soundings it has been against.
    evidence: f32,
    doubt: u8,
}

impl Hypothesis {
    fn new(Reading { depth, variance }: Reading) -> Self {
        Self { depth: depth.into(), variance, soundings: 1, scatter: 0.0, evidence: 0.0, doubt: 0 }
    }

    /// In variances.
    #[inline]
    fn squared_error(&self, reading: Reading) -> f32 {
        (reading.depth - self.depth as f32).powi(2) / (self.variance + reading.variance)
    }

    /// Takes the reading, unless it or the last few are too far off.
    #[inline]
    fn absorb(&mut self, reading: Reading, squared_error: f32) -> bool {
        self.doubt = if self.evidence < 0.0 { self.doubt + 1 } else { 1 };
        self.evidence = SHIFT * (0.5 * SHIFT - squared_error.sqrt()) + self.evidence.min(0.0);
        if self.evidence < LEAST_EVIDENCE || self.doubt > LONGEST_DOUBT {
            (self.evidence, self.doubt) = (0.0, 0);
            return false;
        }
        let gain = self.variance / (self.variance + reading.variance);
        let innovation = f64::from(reading.depth) - self.depth;
        self.depth += f64::from(gain) * innovation;
        self.scatter += (innovation * innovation) as f32 * (1.0 - gain);
        self.variance = gain * reading.variance;
        self.soundings += 1;
        true
    }
}

#[derive(Clone, Default)]
pub(super) struct Node {
    /// From the shallowest down.
    queue: [Reading; QUEUE],
    queued: usize,
    hypotheses: Vec<Hypothesis>,
}

impl Node {
    #[inline]
    pub fn add(&mut self, depth: f32, variance: f32) {
        let reading = Reading { depth, variance };
        if self.queued < QUEUE {
            let place = self.queue[..self.queued].iter().filter(|it| it.depth < depth).count();
            self.queue.copy_within(place..self.queued, place + 1);
            self.queue[place] = reading;
            self.queued += 1;
            return;
        }
        // The median leaves a hole, which moves to where the new reading belongs.
        let (mut hole, median) = (QUEUE / 2, self.queue[QUEUE / 2]);
        while hole + 1 < QUEUE && self.queue[hole + 1].depth <= depth {
            self.queue[hole] = self.queue[hole + 1];
            hole += 1;
        }
        while hole > 0 && self.queue[hole - 1].depth > depth {
            self.queue[hole] = self.queue[hole - 1];
            hole -= 1;
        }
        self.queue[hole] = reading;
        let [shallowest, .., deepest] = self.queue;
        if deepest.depth - shallowest.depth
            >= DEVIATIONS_99 * (deepest.variance.sqrt() + shallowest.variance.sqrt())
        {
            self.drop_outliers();
        }
        self.update(median);
    }

    #[inline]
    fn update(&mut self, reading: Reading) {
        let errors = self.hypotheses.iter_mut().map(|it| (it.squared_error(reading), it));
        let nearest = errors.reduce(|best, other| if other.0 < best.0 { other } else { best });
        if nearest.is_some_and(|(error, nearest)| nearest.absorb(reading, error)) {
            return;
        }
        if self.hypotheses.len() < MOST_HYPOTHESES {
            self.hypotheses.push(Hypothesis::new(reading));
        } else if let Some(weakest) = self.hypotheses.iter_mut().min_by_key(|it| it.soundings) {
            *weakest = Hypothesis::new(reading);
        }
    }

    /// Tests each queued reading against the spread of the others.
    fn drop_outliers(&mut self) {
        if self.queued < 3 {
            return;
        }
        let (queue, others) = (self.queue, (self.queued - 1) as f32);
        let queue = &queue[..self.queued];
        let mean = queue.iter().map(|it| it.depth - queue[0].depth).sum::<f32>() / self.queued as f32;
        let square = |it: &Reading| (it.depth - queue[0].depth - mean).powi(2);
        let spread = queue.iter().map(square).sum::<f32>() * others / (others * others - 1.0);
        self.queued = 0;
        for reading in queue {
            let rest = spread - square(reading) / (others - 1.0);
            self.queue[self.queued] = *reading;
            self.queued += usize::from(rest <= 0.0 || square(reading) < OUTLIER_QUOTIENT * rest);
        }
    }

    /// Empties the queue from its middle outward, and chooses the hypothesis with the most soundings.
    pub fn finish(mut self) -> Option<Cell> {
        self.drop_outliers();
        let (middle, is_even) = (self.queued.checked_sub(1)? / 2, self.queued.is_multiple_of(2));
        for turn in 0..self.queued {
            let step = turn.div_ceil(2);
            self.update(self.queue[if (turn % 2 == 1) == is_even { middle + step } else { middle - step }]);
        }
        let best = self.hypotheses.iter().rev().max_by_key(|it| it.soundings)?;
        Some(Cell {
            depth: best.depth as f32,
            confidence: VERTICAL_95 as f32 * best.variance.sqrt(),
            spread: VERTICAL_95 as f32 * (best.scatter / (best.soundings - 1).max(1) as f32).sqrt(),
            soundings: best.soundings,
            hypotheses: self.hypotheses.len() as u32,
        })
    }
}
