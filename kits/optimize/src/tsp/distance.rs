//! TSPLIB's distances between coordinates, rounded as its published optima require.

pub(super) type Point = [f64; 3];

#[derive(Clone, Copy)]
pub(super) struct Metric {
    pub name: &'static str,
    pub dimensions: usize,
    /// A whole number.
    pub distance: fn(Point, Point) -> f64,
}

const fn metric(name: &'static str, dimensions: usize, distance: fn(Point, Point) -> f64) -> Metric {
    Metric { name, dimensions, distance }
}

pub(super) const METRICS: [Metric; 9] = [
    metric("EUC_2D", 2, euclidean),
    metric("EUC_3D", 3, euclidean),
    metric("CEIL_2D", 2, |a, b| squared(a, b).sqrt().ceil()),
    metric("MAN_2D", 2, manhattan),
    metric("MAN_3D", 3, manhattan),
    metric("MAX_2D", 2, maximum),
    metric("MAX_3D", 3, maximum),
    metric("ATT", 2, |a, b| (squared(a, b) / 10.0).sqrt().ceil()),
    metric("GEO", 2, geographical),
];

fn offsets(a: Point, b: Point) -> impl Iterator<Item = f64> {
    (0..3).map(move |axis| (a[axis] - b[axis]).abs())
}

fn squared(a: Point, b: Point) -> f64 {
    offsets(a, b).map(|offset| offset * offset).sum()
}

fn nearest(distance: f64) -> f64 {
    (distance + 0.5).floor()
}

fn euclidean(a: Point, b: Point) -> f64 {
    nearest(squared(a, b).sqrt())
}

fn manhattan(a: Point, b: Point) -> f64 {
    nearest(offsets(a, b).sum())
}

fn maximum(a: Point, b: Point) -> f64 {
    nearest(offsets(a, b).fold(0.0, f64::max))
}

/// Latitude and longitude are written as degrees.minutes.
fn geographical(a: Point, b: Point) -> f64 {
    #[expect(
        clippy::approx_constant,
        reason = "the format defines it so, and a better one changes distances"
    )]
    const PI: f64 = 3.141592;
    const EARTH_RADIUS: f64 = 6378.388;
    let [a, b] =
        [a, b].map(|point| point.map(|angle| PI * (angle.trunc() + 5.0 * angle.fract() / 3.0) / 180.0));
    let (across, along, mirrored) = ((a[1] - b[1]).cos(), (a[0] - b[0]).cos(), (a[0] + b[0]).cos());
    let cosine = 0.5 * ((1.0 + across) * along - (1.0 - across) * mirrored);
    (EARTH_RADIUS * cosine.clamp(-1.0, 1.0).acos() + 1.0).trunc()
}
