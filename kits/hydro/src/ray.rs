//! Traces rays through layers in which the speed of sound changes linearly, so that each path is an arc.
//!
//! A cast may have thousands of layers. So a ray crosses only its first and last layers by the equations, and the
//! rest in one step, through a table of time and distance over Snell's constant.

use glam::DVec2;
use multiversion::multiversion;

use crate::Cast;

/// So many rays are traced together, in loops that compile to vector instructions.
pub const LANES: usize = 32;
pub type Lanes = [f64; LANES];

/// The table's columns, evenly spaced in Snell's constant.
const COLUMNS: usize = 1024;
const MOST_ROWS: usize = 2048;
/// The sine of 80°. Interpolation is good to 3 parts in a million up to there, and flatter rays cross each layer.
const FLATTEST: f64 = 0.985;

/// Where the rays of one ping begin.
#[derive(Clone, Copy)]
pub struct Start {
    depth: f64,
    pub speed: f64,
    /// The first point of the cast below it.
    next: usize,
}

/// The time and the distance from the top of the cast down to one of its points.
struct Row {
    fastest: f64,
    columns: Box<[DVec2; COLUMNS]>,
}

#[derive(Default)]
pub struct Tracer {
    /// Depth and speed. With none, rays are straight.
    points: Vec<(f64, f64)>,
    /// Below each point.
    gradients: Vec<f64>,
    /// Two to this power is the number of layers between two rows.
    thinning: u32,
    /// From Snell's constant to a column.
    scale: f64,
    /// Made when the first ray needs them.
    rows: Vec<Row>,
    /// Where the last ray ended, which is near where the next one will.
    last_row: usize,
}

/// Rays on their way, each at the top of a layer.
#[derive(Default)]
struct Rays {
    /// Snell's constant: the sine of the angle from the vertical, over the speed.
    slowness: Lanes,
    depth: Lanes,
    speed: Lanes,
    gradient: Lanes,
    distance: Lanes,
    time_left: Lanes,
}

impl Tracer {
    pub fn new(cast: &Cast) -> Self {
        let points = cast.points().to_vec();
        Self {
            gradients: points.windows(2).map(|it| gradient(it[0], it[1])).chain([0.0]).collect(),
            thinning: points.len().div_ceil(MOST_ROWS).next_power_of_two().ilog2(),
            scale: points[0].1 * (COLUMNS - 1) as f64,
            rows: vec![Row { fastest: points[0].1, columns: Box::new([DVec2::ZERO; COLUMNS]) }],
            last_row: 0,
            points,
        }
    }

    pub fn deepest(&self) -> Option<f64> {
        self.points.last().map(|point| point.0)
    }

    /// The speed measured at the transducer takes the place of the cast's there. None if neither is known.
    pub fn start(&self, depth: f64, measured_speed: Option<f64>) -> Option<Start> {
        let next = self.points.partition_point(|point| point.0 <= depth);
        let above = next.saturating_sub(1);
        let in_cast = |&(top, speed): &(f64, f64)| speed + self.gradients[above] * (depth - top).max(0.0);
        Some(Start { depth, speed: measured_speed.or(self.points.get(above).map(in_cast))?, next })
    }

    /// How far out and how far down the first `count` rays get in their times, from the sines of their angles from
    /// the vertical. NaN for one that turns upward. Below the cast, the speed stays as it was last.
    pub fn trace(&mut self, start: &Start, sines: &Lanes, times: &Lanes, count: usize) -> [Lanes; 2] {
        let (top, per_speed) = ((start.depth, start.speed), 1.0 / start.speed);
        let mut rays =
            Rays { slowness: sines.map(|sine| sine * per_speed), time_left: *times, ..Rays::default() };
        (rays.depth, rays.speed) = ([start.depth; LANES], [start.speed; LANES]);
        if let Some(&bottom) = self.points.get(start.next) {
            rays.gradient = [gradient(top, bottom); LANES];
            let [times, distances] = crossings(&rays.slowness, top, bottom);
            for lane in 0..count.min(LANES) {
                if rays.pass(lane, DVec2::new(times[lane], distances[lane])) {
                    let point = self.descend(&mut rays, lane, start.next);
                    ((rays.depth[lane], rays.speed[lane]), rays.gradient[lane]) =
                        (self.points[point], self.gradients[point]);
                }
            }
        }
        finish(&rays, start.depth)
    }

    /// Takes a ray from a point of the cast to the last one that it reaches.
    #[inline]
    fn descend(&mut self, rays: &mut Rays, lane: usize, mut point: usize) -> usize {
        let mut has_jumped = false;
        loop {
            if !has_jumped && point.trailing_zeros() >= self.thinning {
                let (row, is_last) = self.jump(rays, lane, point >> self.thinning);
                (point, has_jumped) = (row << self.thinning, true);
                if is_last && self.thinning == 0 {
                    return point;
                }
            }
            match self.points.get(point + 1) {
                Some(&below) if rays.pass(lane, crossing(rays.slowness[lane], self.points[point], below)) => {
                    point += 1
                }
                _ => return point,
            }
        }
    }

    /// Takes a ray from one row to the deepest that it can, and tells whether its time runs out before the next.
    #[inline]
    fn jump(&mut self, rays: &mut Rays, lane: usize, first: usize) -> (usize, bool) {
        let slowness = rays.slowness[lane];
        if !self.is_tabled(first, slowness) {
            return (first, false);
        }
        let place = slowness * self.scale;
        let column = (place as i32).clamp(1, COLUMNS as i32 - 3) - 1;
        let weights = cubic_weights(place - f64::from(column));
        let at = |row: &Row| {
            let [a, b, c, d] =
                std::array::from_fn(|node| row.columns[column as usize + node] * weights[node]);
            (a + b) + (c + d)
        };
        let origin = at(&self.rows[first]);
        let step_to = |row: &Row| at(row) - origin;
        let is_reached = |step: DVec2| step.x < rays.time_left[lane];
        let mut row = self.last_row.max(first);
        let mut step = step_to(&self.rows[row]);
        while row > first && !(self.rows[row].fastest * slowness <= FLATTEST && is_reached(step)) {
            row -= 1;
            step = step_to(&self.rows[row]);
        }
        let is_last = loop {
            if !self.is_tabled(row + 1, slowness) {
                break false;
            }
            match step_to(&self.rows[row + 1]) {
                further if is_reached(further) => (row, step) = (row + 1, further),
                _ => break true,
            }
        };
        self.last_row = row;
        rays.pass(lane, step);
        (row, is_last)
    }

    #[inline]
    fn is_tabled(&mut self, row: usize, slowness: f64) -> bool {
        while row >= self.rows.len() && self.rows.len() << self.thinning < self.points.len() {
            self.add_row();
        }
        self.rows.get(row).is_some_and(|row| row.fastest * slowness <= FLATTEST)
    }

    #[cold]
    fn add_row(&mut self) {
        let last = self.rows.len() - 1;
        let mut row = Row { fastest: self.rows[last].fastest, columns: self.rows[last].columns.clone() };
        for layer in self.points[last << self.thinning..=(last + 1) << self.thinning].windows(2) {
            row.fastest = row.fastest.max(layer[1].1);
            for (first, sums) in (0..).step_by(LANES).zip(row.columns.chunks_exact_mut(LANES)) {
                let slowness = std::array::from_fn(|lane| f64::from(first + lane as i32) / self.scale);
                let [times, distances] = crossings(&slowness, layer[0], layer[1]);
                (0..LANES).for_each(|lane| sums[lane] += DVec2::new(times[lane], distances[lane]));
            }
        }
        self.rows.push(row);
    }
}

impl Rays {
    /// Takes a step of time and distance, if the ray has the time. That is NaN for a layer in which it turns.
    #[inline]
    fn pass(&mut self, lane: usize, step: DVec2) -> bool {
        let passes = step.x < self.time_left[lane];
        if passes {
            self.time_left[lane] -= step.x;
            self.distance[lane] += step.y;
        }
        passes
    }
}

fn gradient(top: (f64, f64), bottom: (f64, f64)) -> f64 {
    (bottom.1 - top.1) / (bottom.0 - top.0)
}

#[inline(always)]
fn cosine_at(slowness: f64, speed: f64) -> f64 {
    (1.0 - (slowness * speed).powi(2)).sqrt()
}

/// The series in `square` whose terms have these divisors.
#[inline(always)]
pub(crate) fn series<const N: usize>(square: f64, divisors: [f64; N]) -> f64 {
    (0..N - 1).rev().fold(1.0 / divisors[N - 1], |sum, term| sum * square + 1.0 / divisors[term])
}

/// The time and distance that a layer takes. The usual equations divide by the gradient and by Snell's constant;
/// these are the same, rearranged to need neither.
#[inline(always)]
fn crossing(slowness: f64, (top, top_speed): (f64, f64), (bottom, speed): (f64, f64)) -> DVec2 {
    let (top_cosine, cosine) = (cosine_at(slowness, top_speed), cosine_at(slowness, speed));
    let per_speed = 1.0 / (speed * top_cosine + top_speed * cosine);
    // atanh(x) / x, where x stays below 0.25 in any sea.
    let curving = series(((speed - top_speed) * per_speed).powi(2), [1.0, 3.0, 5.0, 7.0, 9.0, 11.0]);
    (bottom - top)
        * DVec2::new(2.0 * per_speed * curving, slowness * (top_speed + speed) / (top_cosine + cosine))
}

#[multiversion(targets("x86_64+avx2"))]
fn crossings(slowness: &Lanes, top: (f64, f64), bottom: (f64, f64)) -> [Lanes; 2] {
    let [mut times, mut distances] = [[0.0; LANES]; 2];
    for lane in 0..LANES {
        (times[lane], distances[lane]) = crossing(slowness[lane], top, bottom).into();
    }
    [times, distances]
}

/// Follows each arc until its time runs out.
#[multiversion(targets("x86_64+avx2"))]
fn finish(rays: &Rays, start_depth: f64) -> [Lanes; 2] {
    let [mut out, mut down] = [[0.0; LANES]; 2];
    for lane in 0..LANES {
        let (slowness, speed, time) = (rays.slowness[lane], rays.speed[lane], rays.time_left[lane]);
        let (cosine, bend) = (cosine_at(slowness, speed), rays.gradient[lane] * time);
        // sinh(bend) / bend and (cosh(bend) - 1) / bend, which stay exact as the gradient goes to zero.
        let odd = series(bend * bend, [1.0, 6.0, 120.0, 5040.0, 362_880.0]);
        let even = bend * series(bend * bend, [2.0, 24.0, 720.0, 40_320.0, 3_628_800.0]);
        let (sinh, cosh) = (odd * bend, 1.0 + even * bend);
        let is_descending = (cosine * cosh > sinh) & (bend.abs() < 1.0);
        let length = if is_descending { speed * time } else { f64::NAN } / (cosh - cosine * sinh);
        out[lane] = rays.distance[lane] + length * slowness * speed * odd;
        down[lane] = rays.depth[lane] - start_depth + length * (cosine * odd - even);
    }
    [out, down]
}

/// Lagrange's, for nodes at 0, 1, 2 and 3.
#[inline]
fn cubic_weights(at: f64) -> [f64; 4] {
    let (lower, upper) = (at * (at - 1.0), (at - 2.0) * (at - 3.0));
    [
        (1.0 - at) * upper * (1.0 / 6.0),
        at * upper * 0.5,
        (3.0 - at) * lower * 0.5,
        (at - 2.0) * lower * (1.0 / 6.0),
    ]
}
