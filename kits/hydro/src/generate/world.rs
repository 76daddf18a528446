//! The made-up sea and vessel, and what a sonar would measure in them.
//!
//! It shares no ray tracing or beam geometry with the processing. The speed of sound falls linearly with depth, so
//! the ray between two points is one arc with a closed form.

use std::f64::consts::TAU;

use glam::{DQuat, DVec2, DVec3, Vec3Swizzles};

use super::Plan;
use crate::navigation::{Motion, rotation};
use crate::utm::Projection;
use crate::vessel::Mount;

/// The south-west corner of the survey.
pub const ORIGIN: [f64; 2] = [640_000.0, 4_770_000.0];
/// 2024-06-01 10:00 UTC.
pub(super) const START: f64 = 1_717_236_000.0;
pub(super) const PING_PERIOD: f64 = 0.1;
pub(super) const HEAD: Mount = Mount { position: [1.5, -0.75, 2.0], roll: 0.5, pitch: -1.0, yaw: 0.75 };
pub(super) const WATERLINE: f64 = 0.5;
const SPEED: f64 = 2.5;
const LINE_SPACING: f64 = 40.0;
const TURN_SECONDS: f64 = 600.0;
const HALF_SWATH: f64 = 62.0;
const GRADIENT: f64 = -0.6;

/// The depth below datum: a slope with sand waves, a channel and a mound.
pub fn seabed(easting: f64, northing: f64) -> f64 {
    let (x, y) = (easting - ORIGIN[0], northing - ORIGIN[1]);
    let bump = |distance: f64| (1.0 - distance).max(0.0).powi(3);
    let waves = 0.3 * (TAU * (x + 0.4 * y) / 28.0).sin();
    let channel = 3.5 * bump(((y.rem_euclid(400.0) - 130.0 - 35.0 * (x / 70.0).sin()) / 55.0).powi(2));
    let mound =
        3.0 * bump(((x.rem_euclid(500.0) - 310.0).powi(2) + (y.rem_euclid(400.0) - 40.0).powi(2)) / 1600.0);
    22.0 - 3.0 * (x / 260.0).cos() + waves + channel - mound
}

pub(super) fn tide(time: f64) -> f64 {
    1.0 + 1.5 * (TAU * (time - START) / 44_712.0).sin()
}

pub(super) fn sound_speed(depth: f64) -> f64 {
    1510.0 + GRADIENT * depth
}

pub(super) struct Echo {
    /// Starboard of the array's broadside, in radians.
    pub angle: f64,
    pub travel_time: f64,
    /// North and east of the reference point, and down from the surface.
    pub place: DVec3,
}

pub(super) struct Shot {
    pub number: u32,
    pub time: f64,
    pub motion: Motion,
    pub transducer_depth: f64,
    pub echoes: Vec<Echo>,
}

/// One line's passage. The lines run east and west in turn.
pub(super) struct Passage {
    pub start: f64,
    plan: Plan,
    first: DVec2,
    direction: f64,
    projection: Projection,
    random: fastrand::Rng,
}

impl Passage {
    pub fn new(plan: &Plan, line: u32) -> Self {
        let is_back = line % 2 == 1;
        let first =
            DVec2::new(if is_back { SPEED * plan.seconds() } else { 0.0 }, LINE_SPACING * f64::from(line));
        Self {
            start: START + f64::from(line) * (plan.seconds() + TURN_SECONDS).ceil(),
            plan: *plan,
            first: first + DVec2::from(ORIGIN),
            direction: if is_back { -1.0 } else { 1.0 },
            projection: Projection::new(super::zone()),
            random: fastrand::Rng::with_seed(plan.seed ^ u64::from(line) << 32),
        }
    }

    /// How far east and north of the origin it gets.
    pub fn extent(&self) -> [f64; 2] {
        [SPEED * self.plan.seconds(), self.first.y - ORIGIN[1]]
    }

    fn place(&self, time: f64) -> DVec2 {
        self.first + DVec2::X * self.direction * SPEED * (time - self.start)
    }

    /// Longitude and latitude.
    pub fn degrees(&self, time: f64) -> (f64, f64) {
        self.projection.degrees(self.place(time)).expect("the survey lies in its zone")
    }

    pub fn motion(&self, time: f64) -> Motion {
        let swing = |size: f64, period: f64| size * (TAU * (time - START) / period).sin();
        let heading = 180.0 - 90.0 * self.direction + swing(2.0, 19.0);
        Motion { time, roll: swing(4.0, 6.1), pitch: swing(1.5, 4.7), heading, heave: swing(0.25, 5.3) }
    }

    /// The head's place and axes, from where the reference point was `delay` earlier. The vessel moves straight ahead
    /// through the water, and the rest of its track is drift.
    fn head(&self, time: f64, delay: f64) -> (DVec3, DQuat) {
        let Motion { roll, pitch, heading, heave, .. } = self.motion(time + delay);
        let (turn, moved) =
            (rotation(roll, pitch, heading), DVec2::from_angle(heading.to_radians()) * SPEED * delay);
        (turn * HEAD.place() + moved.extend(heave - WATERLINE), turn * HEAD.rotation())
    }

    pub fn shoot(&mut self, number: u32) -> Shot {
        let time = self.start + f64::from(number) * PING_PERIOD;
        let (longitude, latitude) = self.degrees(time);
        let site = self.projection.site(longitude, latitude).expect("the survey lies in its zone");
        let ((origin, axes), motion, level) = (self.head(time, 0.0), self.motion(time), tide(time));
        // The head moves almost evenly while the echoes arrive.
        let knots = [0.02, 0.08].map(|delay| self.head(time, delay));
        let mut depth = 20.0;
        let echoes = (0..self.plan.beams).map(|beam| {
            let across =
                HALF_SWATH * (2.0 * f64::from(beam) / f64::from(self.plan.beams - 1) - 1.0) + motion.roll;
            let (sine, cosine) = across.to_radians().sin_cos();
            let direction = axes * DVec3::new(0.0, sine, cosine);
            let place = land(origin, direction, &mut depth, |offset| {
                let DVec2 { x, y } = site.moved(offset);
                seabed(x, y) + level
            });
            let out = arc(origin, place).0;
            let share = (2.0 * out - 0.02) / 0.06;
            let (back, arrival) = arc(knots[0].0.lerp(knots[1].0, share), place);
            let angle = arrival.dot(knots[0].1.lerp(knots[1].1, share) * DVec3::Y).asin();
            // One echo in 500 comes from a fish.
            let mut stretch = 1.0
                + self.plan.noise * (self.random.f64() - self.random.f64()) * 6f64.sqrt() / (1500.0 * out);
            if self.plan.noise > 0.0 && self.random.u32(..500) == 0 {
                stretch = 0.6 + 0.3 * self.random.f64();
            }
            Echo { angle, travel_time: (out + back) * stretch, place: origin + (place - origin) * stretch }
        });
        Shot { number, time, motion, transducer_depth: origin.z, echoes: echoes.collect() }
    }
}

/// Where a ray meets the bottom, by the secant method from `depth`, which it updates.
fn land(origin: DVec3, direction: DVec3, depth: &mut f64, bottom: impl Fn(DVec2) -> f64) -> DVec3 {
    let top = sound_speed(origin.z);
    let at = |depth: f64| {
        let ratio = sound_speed(depth) / top;
        let cosine = (1.0 - direction.xy().length_squared() * ratio * ratio).sqrt();
        origin.xy() + direction.xy() * (1.0 + ratio) * (depth - origin.z) / (direction.z + cosine)
    };
    let (mut miss, mut slope) = (bottom(at(*depth)) - *depth, 1.0);
    for _ in 0..50 {
        if miss.abs() < 1e-4 {
            break;
        }
        let step = miss / slope;
        *depth += step;
        let earlier = std::mem::replace(&mut miss, bottom(at(*depth)) - *depth);
        slope = ((earlier - miss) / step).clamp(0.3, 3.0);
    }
    at(*depth).extend(*depth)
}

/// The time along the ray between two points, and its direction at the first.
fn arc(from: DVec3, to: DVec3) -> (f64, DVec3) {
    let (chord, top, bottom) = (to - from, sound_speed(from.z), sound_speed(to.z));
    let time = 2.0 / GRADIENT * (GRADIENT * chord.length() / (2.0 * (top * bottom).sqrt())).asinh();
    (time, (chord + DVec3::Z * GRADIENT * chord.length_squared() / (2.0 * top)).normalize())
}
