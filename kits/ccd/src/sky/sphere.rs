//! Directions on the sky, and the gnomonic projection.

use crate::grid::Point;

/// A unit vector.
#[derive(Clone, Copy, Debug)]
pub struct Direction([f64; 3]);

/// A plane that touches the sphere. Its coordinates are degrees to the east and to the north.
#[derive(Clone, Copy, Debug)]
pub struct Tangent {
    pub centre: Direction,
    east: Direction,
    north: Direction,
}

impl Direction {
    pub fn from_degrees([ra, dec]: Point) -> Self {
        let ((sin_ra, cos_ra), (sin_dec, cos_dec)) = (ra.to_radians().sin_cos(), dec.to_radians().sin_cos());
        Self([cos_dec * cos_ra, cos_dec * sin_ra, sin_dec])
    }

    pub fn degrees(self) -> Point {
        let [x, y, z] = self.0;
        [y.atan2(x).to_degrees().rem_euclid(360.0), z.atan2((x * x + y * y).sqrt()).to_degrees()]
    }

    pub fn cosine(self, other: Self) -> f64 {
        (0..3).map(|axis| self.0[axis] * other.0[axis]).sum()
    }
}

impl Tangent {
    pub fn at([ra, dec]: Point) -> Self {
        let [centre, east, north] =
            [[ra, dec], [ra + 90.0, 0.0], [ra, dec + 90.0]].map(Direction::from_degrees);
        Self { centre, east, north }
    }

    pub fn project(&self, direction: Direction) -> Point {
        let depth = direction.cosine(self.centre);
        [self.east, self.north].map(|axis| (direction.cosine(axis) / depth).to_degrees())
    }

    pub fn direction(&self, point: Point) -> Direction {
        let [east, north] = point.map(f64::to_radians);
        let length = (1.0 + east * east + north * north).sqrt();
        Direction(
            [0, 1, 2]
                .map(|it| (self.centre.0[it] + east * self.east.0[it] + north * self.north.0[it]) / length),
        )
    }
}

/// Degrees from a number of degrees, or from hours, minutes and seconds.
pub fn right_ascension(text: &str) -> Option<f64> {
    angle(text, 15.0).filter(|degrees| degrees.abs() <= 360.0)
}

/// Degrees from a number of degrees, or from degrees, minutes and seconds.
pub fn declination(text: &str) -> Option<f64> {
    angle(text, 1.0).filter(|degrees| degrees.abs() <= 90.0)
}

/// Also with a decimal comma or a typeset minus.
pub(super) fn number(text: &str) -> Option<f64> {
    text.parse().or_else(|_| text.trim().replace(',', ".").replace('−', "-").parse()).ok()
}

fn angle(text: &str, degrees_in_unit: f64) -> Option<f64> {
    if let Some(degrees) = number(text) {
        return Some(degrees);
    }
    let parts = text.split(|letter: char| letter.is_whitespace() || ":hdms°'\"′″".contains(letter));
    let parts: Vec<f64> = parts.filter(|part| !part.is_empty()).map(number).collect::<Option<_>>()?;
    let (&whole, fractions) = parts.split_first()?;
    let is_sexagesimal =
        (1..=2).contains(&fractions.len()) && fractions.iter().all(|part| (0.0..=60.0).contains(part));
    let size = whole.abs() + fractions.iter().zip([60.0, 3600.0]).map(|(part, per)| part / per).sum::<f64>();
    (is_sexagesimal && whole.fract() == 0.0).then_some(size.copysign(whole) * degrees_in_unit)
}
