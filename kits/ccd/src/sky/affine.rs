//! Linear maps of the plane with a shift, and their least-squares fits.

use crate::grid::Point;

pub(super) type Matrix = [[f64; 2]; 2];

#[derive(Clone, Copy, Debug)]
pub(super) struct Affine {
    pub matrix: Matrix,
    pub shift: Point,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Freedom {
    Shift,
    /// With rotation and scale.
    Similarity,
    Full,
}

pub(super) const IDENTITY: Matrix = [[1.0, 0.0], [0.0, 1.0]];

pub(super) fn times(matrix: Matrix, [x, y]: Point) -> Point {
    matrix.map(|[a, b]| a * x + b * y)
}

pub(super) fn product(left: Matrix, right: Matrix) -> Matrix {
    left.map(|[a, b]| [0, 1].map(|column| a * right[0][column] + b * right[1][column]))
}

pub(super) fn determinant([[a, b], [c, d]]: Matrix) -> f64 {
    a * d - b * c
}

pub(super) fn rotation(radians: f64) -> Matrix {
    let (sin, cos) = radians.sin_cos();
    [[cos, -sin], [sin, cos]]
}

impl Affine {
    pub fn apply(&self, point: Point) -> Point {
        let [x, y] = times(self.matrix, point);
        [x + self.shift[0], y + self.shift[1]]
    }

    /// The map that applies this one, then `next`.
    pub fn then(&self, next: &Self) -> Self {
        Self { matrix: product(next.matrix, self.matrix), shift: next.apply(self.shift) }
    }

    /// Takes the first of each pair near the second. Nothing if the pairs do not determine it.
    pub fn fit(pairs: &[[Point; 2]], freedom: Freedom) -> Option<Self> {
        let mean = |side: usize| {
            [0, 1].map(|axis| pairs.iter().map(|it| it[side][axis]).sum::<f64>() / pairs.len() as f64)
        };
        let means = [mean(0), mean(1)];
        let covariance = |side: usize| -> Matrix {
            let sum = |row: usize, column: usize| {
                pairs
                    .iter()
                    .map(|it| (it[side][row] - means[side][row]) * (it[0][column] - means[0][column]))
                    .sum()
            };
            [0, 1].map(|row| [0, 1].map(|column| sum(row, column)))
        };
        let (own @ [[xx, xy], [_, yy]], cross) = (covariance(0), covariance(1));
        let matrix = match freedom {
            Freedom::Shift => IDENTITY,
            Freedom::Similarity => {
                let [a, b] =
                    [cross[0][0] + cross[1][1], cross[1][0] - cross[0][1]].map(|sum| sum / (xx + yy));
                [[a, -b], [b, a]]
            }
            // Points near a line say little about the direction across it.
            Freedom::Full if determinant(own) < 1e-3 * (xx + yy).powi(2) => return None,
            Freedom::Full => {
                product(cross, [[yy, -xy], [-xy, xx]]).map(|row| row.map(|it| it / determinant(own)))
            }
        };
        let moved = times(matrix, means[0]);
        let shift = [0, 1].map(|axis| means[1][axis] - moved[axis]);
        shift.iter().all(|it| it.is_finite()).then_some(Self { matrix, shift })
    }
}
