//! Where beams end: each lies on a cone about the transmitter and on one about the receiver.

use glam::{DVec3, Vec3Swizzles};
use multiversion::multiversion;

use crate::ping::Beam;
use crate::ray::{LANES, Lanes, Start, Tracer, series};

/// An array at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Array {
    pub place: DVec3,
    /// Along its length.
    pub axis: DVec3,
}

impl Array {
    #[inline]
    pub fn towards(&self, other: &Self, share: f64) -> Self {
        Self { place: self.place.lerp(other.place, share), axis: self.axis.lerp(other.axis, share) }
    }
}

/// A beam's end, seen from between the arrays.
#[derive(Clone, Copy)]
pub(crate) struct Echo {
    pub beam: u32,
    pub origin: DVec3,
    pub path: DVec3,
}

#[derive(Default)]
struct Vectors([Lanes; 3]);

impl Vectors {
    #[inline(always)]
    fn get(&self, lane: usize) -> DVec3 {
        DVec3::new(self.0[0][lane], self.0[1][lane], self.0[2][lane])
    }

    #[inline(always)]
    fn set(&mut self, lane: usize, vector: DVec3) {
        (self.0[0][lane], self.0[1][lane], self.0[2][lane]) = vector.into();
    }
}

/// Beams that wait to be traced together.
#[derive(Default)]
pub(crate) struct Batch {
    count: usize,
    beam: [u32; LANES],
    /// Half-way between the arrays, and from the transmitter to the receiver.
    origin: Vectors,
    baseline: Vectors,
    along: Vectors,
    across: Vectors,
    tilt_sine: Lanes,
    angle: Lanes,
    travel_time: Lanes,
    /// What aiming finds: where a straight ray would end, how far out that is, and its sine and time.
    path: Vectors,
    out: Lanes,
    sine: Lanes,
    time: Lanes,
}

impl Batch {
    /// Tells whether the batch is now full.
    #[inline]
    pub fn push(
        &mut self,
        index: u32,
        beam: &Beam,
        transmitter: &Array,
        tilt_sine: f64,
        receiver: &Array,
    ) -> bool {
        let lane = self.count % LANES;
        (self.beam[lane], self.tilt_sine[lane]) = (index, tilt_sine);
        (self.angle[lane], self.travel_time[lane]) = (beam.angle, beam.travel_time);
        self.origin.set(lane, transmitter.place.midpoint(receiver.place));
        self.baseline.set(lane, receiver.place - transmitter.place);
        self.along.set(lane, transmitter.axis);
        self.across.set(lane, receiver.axis);
        self.count += 1;
        self.count == LANES
    }

    /// Empties the batch. Rays that leave or turn upward give no echo, nor do cones that do not meet.
    pub fn trace(&mut self, tracer: &mut Tracer, start: &Start, echoes: &mut Vec<Echo>) {
        let count = std::mem::take(&mut self.count).min(LANES);
        aim(self, start.speed);
        let [out, down] = tracer.trace(start, &self.sine, &self.time, count);
        for lane in (0..count).filter(|&lane| self.path.get(lane).z > 0.0 && down[lane] > 0.0) {
            let path =
                (self.path.get(lane).xy() * (out[lane] / self.out[lane].max(1e-12))).extend(down[lane]);
            echoes.push(Echo { beam: self.beam[lane], origin: self.origin.get(lane), path });
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn aim(batch: &mut Batch, speed: f64) {
    let per_speed = 1.0 / speed;
    for lane in 0..LANES {
        let (angle, baseline) = (batch.angle[lane], batch.baseline.get(lane));
        let sine = angle
            * series(-angle * angle, [1.0, 6.0, 120.0, 5040.0, 362_880.0, 39_916_800.0, 6_227_020_800.0]);
        let cones = [(batch.along.get(lane), batch.tilt_sine[lane]), (batch.across.get(lane), sine)];
        let path = intersect(cones, baseline, batch.travel_time[lane] * speed) - baseline * 0.5;
        batch.path.set(lane, path);
        batch.out[lane] = path.xy().length();
        batch.sine[lane] = batch.out[lane] / path.length();
        batch.time[lane] = path.length() * per_speed;
    }
}

/// The point below, seen from the transmitter, that lies on both cones, and whose distances from the two arrays add
/// up to `round_trip`. A cone is an axis and a sine. In shallow water the `baseline` between the arrays matters.
#[inline(always)]
fn intersect([(along, tilt), (across, angle)]: [(DVec3, f64); 2], baseline: DVec3, round_trip: f64) -> DVec3 {
    // In a frame with x along the transmitter and y in the plane of both arrays, x and y are linear in the range.
    let skew = along.dot(across);
    let per_norm = 1.0 / (1.0 - skew * skew).sqrt();
    let sideways = (across - skew * along) * per_norm;
    let normal = along.cross(sideways);
    let down = normal * 1f64.copysign(normal.z);
    let base = DVec3::new(baseline.dot(along), baseline.dot(sideways), baseline.dot(down));
    let y_fixed = (angle * round_trip + baseline.dot(across)) * per_norm;
    let y_rate = -(angle + skew * tilt) * per_norm;
    // The sum of the two legs makes the range linear in z, which leaves a quadratic.
    let per_leg = 1.0 / (round_trip - tilt * base.x - y_rate * base.y);
    let range_fixed = (0.5 * (round_trip * round_trip - base.length_squared()) + y_fixed * base.y) * per_leg;
    let range_rate = base.z * per_leg;
    let spare = 1.0 - tilt * tilt - y_rate * y_rate;
    let square = 1.0 - spare * range_rate * range_rate;
    let half_linear = range_rate * (spare * range_fixed - y_fixed * y_rate);
    let constant = range_fixed * (spare * range_fixed - 2.0 * y_fixed * y_rate) - y_fixed * y_fixed;
    let z = (half_linear + (half_linear * half_linear + square * constant).sqrt()) / square;
    let range = range_fixed + range_rate * z;
    along * (tilt * range) + sideways * (y_fixed + y_rate * range) + down * z
}
