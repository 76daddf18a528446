//! The thermal boundary layer: how far from the plate theta falls to 0.01.

use super::Case;

const EDGE: f64 = 0.01;
/// Twice the root of erfc(z) = 0.01.
const SLUG_FACTOR: f64 = 3.642_772_735_436_9;

pub struct BoundaryLayer {
    /// The distance from the inlet of each cell's downstream face, and the thickness there, in metres.
    pub points: Vec<(f64, f64)>,
}

impl BoundaryLayer {
    /// In the plane halfway between the sides.
    pub fn new(case: &Case, theta: &[f64]) -> Self {
        let ([along, up, deep], spacing) = (case.counts(), case.spacing());
        let plane = &theta[deep / 2 * along * up..];
        let thickness = |place: usize| {
            let centres =
                (0..up).map(|level| ((level as f64 + 0.5) * spacing[1], plane[level * along + place]));
            let mut below = (0.0, 1.0);
            for (height, theta) in centres.chain([(case.height, 0.0)]) {
                if theta < EDGE {
                    return below.0 + (height - below.0) * (below.1 - EDGE) / (below.1 - theta);
                }
                below = (height, theta);
            }
            case.height
        };
        Self { points: (0..along).map(|place| ((place + 1) as f64 * spacing[0], thickness(place))).collect() }
    }

    /// At the outlet.
    pub fn thickness(&self) -> f64 {
        self.points.last().map_or(0.0, |point| point.1)
    }

    /// The thickness in an unbounded flow without conduction along it, where theta is erfc(y / 2 sqrt(a t)) and t is how
    /// long the gas at `distance` has been heated. `seconds` is infinite for the steady state.
    pub fn exact(case: &Case, distance: f64, seconds: f64) -> f64 {
        SLUG_FACTOR * (case.diffusivity * seconds.min(distance / case.velocity)).sqrt()
    }
}
