//! Finds the shift and the rotation between sources and reference stars, by a vote over their offsets.
//!
//! Lengths are arcseconds in a tangent plane.

use std::f64::consts::PI;

use super::affine::{Affine, Freedom, IDENTITY, determinant, product, rotation, times};
use crate::grid::{Grid, Point, bounds, distance};

/// Ever more of the brightest sources take part, since the catalogue may lack the very brightest.
const DEPTHS: [usize; 4] = [12, 50, 200, 800];
/// A solution is believed if unrelated lists would give as good a one less often than this.
const FALSE_ALARM: f64 = 1e-5;
/// Bounds the time for a frame that has no solution. It counts offsets.
const MOST_WORK: f64 = 4e7;
const MOST_SCALE_ERROR: f64 = 0.05;
/// How crowded it is around a source is judged within so many tolerances.
const NEIGHBOURHOOD: f64 = 10.0;

#[derive(Clone, Copy)]
pub(super) struct Reach {
    pub shift: f64,
    /// In radians, to each side. At π, mirror images are tried too.
    pub angle: f64,
}

pub(super) struct Field<'a> {
    /// The brightest first.
    pub sources: &'a [Point],
    /// The corners of the image.
    pub footprint: [Point; 2],
    pub references: &'a [Point],
    pub grid: &'a Grid,
    /// Whether the references, too, go from bright to faint.
    pub is_ranked: bool,
    /// A true match is no further off than this.
    pub tolerance: f64,
}

/// The brightest of both lists, about the middle of the image.
struct Trial {
    sources: Vec<Point>,
    references: Vec<Point>,
    grid: Grid,
    radius: f64,
    bin: f64,
    tolerance: f64,
    reach: Reach,
}

impl Field<'_> {
    /// The map that takes the sources onto their reference stars.
    pub fn search(&self, reach: Reach) -> Option<Affine> {
        let [low, high] = self.footprint;
        let (middle, radius) = ([0, 1].map(|axis| low[axis].midpoint(high[axis])), distance(low, high) / 2.0);
        let centred = |point: &Point| [point[0] - middle[0], point[1] - middle[1]];
        let mut nearby: Vec<usize> =
            self.grid.within(middle, radius + reach.shift).map(|(star, _)| star).collect();
        nearby.sort_unstable();
        let [from, to] = bounds(nearby.iter().map(|&star| self.references[star]));
        let area = |[low, high]: [Point; 2]| (high[0] - low[0]) * (high[1] - low[1]);
        let areas =
            (area([from, to]).min(PI * (radius + reach.shift).powi(2)) / area(self.footprint)).max(1.0);
        let mut tried = [0, 0];
        DEPTHS.into_iter().find_map(|depth| {
            let stars = if self.is_ranked { (2.0 * depth as f64 * areas) as usize } else { usize::MAX };
            let counts = [depth.min(self.sources.len()), stars.min(nearby.len())];
            if std::mem::replace(&mut tried, counts) == counts || counts.iter().any(|&count| count < 3) {
                return None;
            }
            let references: Vec<_> =
                nearby[..counts[1]].iter().map(|&star| centred(&self.references[star])).collect();
            let trial = Trial {
                sources: self.sources[..counts[0]].iter().map(centred).collect(),
                grid: Grid::new(&references),
                bin: (radius / 100.0).max(reach.shift / 200.0).max(self.tolerance),
                tolerance: self.tolerance,
                references,
                radius,
                reach,
            };
            let moved = |shift| Affine { matrix: IDENTITY, shift };
            Some(moved(centred(&[0.0; 2])).then(&trial.run()?).then(&moved(middle)))
        })
    }
}

impl Trial {
    fn run(&self) -> Option<Affine> {
        let step = self.bin / self.radius;
        let steps = (self.reach.angle / step).round() as i32;
        let flips: &[f64] = if self.reach.angle < PI { &[1.0] } else { &[1.0, -1.0] };
        let partners = self.sources.iter().take(12).map(|&it| self.grid.within(it, self.reach.shift).count());
        let offsets = partners.sum::<usize>() as f64 * (self.sources.len() as f64 / 12.0).max(1.0);
        if offsets * f64::from(2 * steps + 1) * flips.len() as f64 > MOST_WORK {
            return None;
        }
        let mut votes = Vec::new();
        // Cameras mostly sit square to the sky, or as their header says.
        let mut turns: Vec<f64> = (-steps..=steps).map(|turn| f64::from(turn) * step).collect();
        turns.sort_by(|one, other| (2.0 * one).sin().abs().total_cmp(&(2.0 * other).sin().abs()));
        turns.into_iter().flat_map(|turn| flips.iter().map(move |&flip| (turn, flip))).find_map(
            |(turn, flip)| {
                let matrix = product(rotation(turn), [[flip, 0.0], [0.0, 1.0]]);
                self.confirm(Affine { matrix, shift: self.vote(matrix, &mut votes)? })
            },
        )
    }

    /// The most common offset. Each one votes for the four corners of its bin, so that no peak falls between bins.
    fn vote(&self, matrix: [[f64; 2]; 2], votes: &mut Vec<u16>) -> Option<Point> {
        let side = (2.0 * self.reach.shift / self.bin) as usize + 3;
        votes.clear();
        votes.resize(side * side, 0);
        let (mut most, mut winner, per_length) = (2, None, 1.0 / self.bin);
        for source in self.sources.iter().map(|&source| times(matrix, source)) {
            self.grid.within(source, self.reach.shift).for_each(|(star, _)| {
                let offset = [0, 1].map(|axis| self.references[star][axis] - source[axis]);
                let [x, y] = offset.map(|offset| ((offset + self.reach.shift) * per_length) as u32 as usize);
                for corner in [0, 1, side, side + 1].map(|corner| y * side + x + corner) {
                    votes[corner] = votes[corner].saturating_add(1);
                    if votes[corner] > most {
                        (most, winner) = (votes[corner], Some(corner));
                    }
                }
            });
        }
        winner.map(|corner| [corner % side, corner / side].map(|it| it as f64 * self.bin - self.reach.shift))
    }

    /// Refits under a shrinking tolerance, and gives the least likely fit if chance cannot explain it.
    fn confirm(&self, mut map: Affine) -> Option<Affine> {
        let (mut tolerance, mut best) = (2.0 * self.bin, (FALSE_ALARM.ln(), None));
        while tolerance > 0.6 * self.tolerance {
            let moved: Vec<_> = self.sources.iter().map(|&source| map.apply(source)).collect();
            let matches = unique_matches(&moved, &self.grid, tolerance);
            let scale = determinant(map.matrix).abs().sqrt();
            if matches.len() < 3 || (scale - 1.0).abs() > MOST_SCALE_ERROR {
                break;
            }
            let chance = self.log_chance(&moved, map.shift, matches.len(), tolerance);
            let pairs: Vec<_> =
                matches.iter().map(|&(source, star, _)| [moved[source], self.references[star]]).collect();
            map = map.then(&Affine::fit(&pairs, Freedom::Similarity)?);
            if chance < best.0 {
                best = (chance, Some(map));
            }
            tolerance *= 0.7;
        }
        best.1
    }

    /// The logarithm of how often unrelated lists match as well, under any of the maps within reach.
    fn log_chance(&self, moved: &[Point], middle: Point, matches: usize, tolerance: f64) -> f64 {
        let near: usize =
            moved.iter().map(|&it| self.grid.within(it, NEIGHBOURHOOD * tolerance).count()).sum();
        let in_clusters = (near - matches) as f64 / (NEIGHBOURHOOD.powi(2) - 1.0);
        // Both lists may lie on the image alone, which fills only 2/π of its circle.
        let pairs = (moved.len() * self.grid.within(middle, self.radius).count().max(matches)) as f64;
        let expected = in_clusters.max(pairs * (tolerance / self.radius).powi(2) * PI / 2.0);
        if matches as f64 <= expected {
            return 0.0;
        }
        let tail = (1..=matches).map(|count| (expected / count as f64).ln()).sum::<f64>() - expected;
        let ranges = [
            self.reach.shift,
            self.reach.shift,
            2.0 * self.reach.angle * self.radius,
            MOST_SCALE_ERROR * self.radius,
        ];
        tail + ranges.iter().map(|range| (range / tolerance).max(1.0).ln()).sum::<f64>()
    }
}

/// Each source with its nearest star and their distance, unless another source is nearer to that star.
pub(super) fn unique_matches(sources: &[Point], stars: &Grid, tolerance: f64) -> Vec<(usize, usize, f64)> {
    let nearest =
        |(source, &place)| stars.nearest(place, tolerance).map(|(star, distance)| (source, star, distance));
    let mut matches: Vec<_> = sources.iter().enumerate().filter_map(nearest).collect();
    matches.sort_unstable_by_key(|&(_, star, distance)| (star, distance.to_bits()));
    matches.dedup_by_key(|(_, star, _)| *star);
    matches
}
