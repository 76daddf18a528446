//! Turns the beams of one ping into soundings.
//!
//! The work is done in metres north and east of the position at the ping's time, and down from the water's surface.

use std::f64::consts::FRAC_PI_2;

use glam::{DQuat, DVec2, DVec3, Vec3Swizzles};

use crate::beams::{Array, Batch, Echo};
use crate::navigation::{Navigation, Pose, Position, rotation};
use crate::ping::{Beam, Ping, Sector, Unused};
use crate::profile::SOUND_SPEEDS;
use crate::ray::{Start, Tracer};
use crate::uncertainty::{Budget, Order};
use crate::vessel::{AttitudeAt, Head, Heights, Installation, Vessel};

/// Beyond these, in metres, a beam is taken for damage.
const DEEPEST: f64 = 12_000.0;
const FARTHEST: f64 = 50_000.0;
/// The receiver's place is worked out so many times a second, and interpolated for each beam.
const KNOT_RATE: f64 = 200.0;
const MOST_KNOTS: f64 = 256.0;

#[derive(Clone, Copy, Debug)]
pub struct Sounding {
    /// Its place among the ping's beams.
    pub beam: u32,
    pub easting: f64,
    pub northing: f64,
    /// Positive down.
    pub depth: f64,
    pub vertical_variance: f64,
    pub horizontal_variance: f64,
}

impl Sounding {
    #[inline]
    pub fn order(&self) -> Order {
        Order::met(self.depth, self.vertical_variance, self.horizontal_variance)
    }
}

/// A sector at the moment when it was sent.
struct Pulse {
    array: Array,
    tilt_sine: f64,
    delay: f64,
}

/// How the vessel's reference point lies and moves during a ping.
struct Course {
    shift: DVec3,
    velocity: DVec2,
}

/// What the echoes of a ping need to become soundings.
pub(crate) struct Frame {
    position: Position,
    /// North and east.
    forward: DVec2,
    /// From the motion sensor and from the antenna to the transducer.
    levers: [DVec3; 2],
    /// How high the water's surface is, if the navigation's altitude tells.
    pub water_level: Option<f64>,
    has_profile: bool,
}

pub(crate) struct Georeferencer<'a> {
    vessel: &'a Vessel,
    logged: Installation,
    installation: Installation,
    navigation: Navigation,
    patch: DQuat,
    batch: Box<Batch>,
    echoes: Vec<Echo>,
}

impl Installation {
    /// Of a point on the vessel, below the water's surface.
    #[inline]
    fn depth_of(&self, point: DVec3, pose: &Pose) -> f64 {
        let sensor = self.motion_sensor.place();
        pose.heave + sensor.z - self.waterline.unwrap_or(0.0) + (pose.rotation * (point - sensor)).z
    }
}

impl<'a> Georeferencer<'a> {
    pub fn new(vessel: &'a Vessel, logged: Installation, navigation: Navigation) -> Self {
        let patch = vessel.patch.map_or(DQuat::IDENTITY, |it| rotation(it.roll, it.pitch, it.yaw));
        let installation = vessel.applied_to(&logged);
        Self { vessel, logged, installation, navigation, patch, batch: Box::default(), echoes: Vec::new() }
    }

    fn position(&mut self, ping: &Ping) -> Result<Position, Unused> {
        match &ping.fix {
            Some(fix) => self.navigation.position_of(fix),
            None => self.navigation.position(ping.time),
        }
        .ok_or(Unused::NoPosition)
    }

    /// Takes the places that the sonar worked out.
    pub fn adopt(&mut self, ping: &Ping) -> Result<Frame, Unused> {
        let position = self.position(ping)?;
        if self.vessel.heights == Heights::Altitude {
            return Err(Unused::NoAltitude);
        }
        let forward = DVec2::from_angle(ping.heading);
        let transducer =
            self.logged.heads.get(ping.head).map_or(DVec3::ZERO, |head| head.transmitter.place());
        let levers = [self.logged.motion_sensor.place(), self.logged.antenna].map(|from| transducer - from);
        let origin = forward.rotate(levers[1].xy()).extend(ping.transmitter_depth.unwrap_or(0.0));
        self.echoes.clear();
        self.echoes.extend(good_beams(ping).map(|(index, beam)| Echo {
            beam: index,
            origin,
            path: forward.rotate(beam.place.xy()).extend(beam.place.z) - origin,
        }));
        Ok(Frame { position, forward, levers, water_level: None, has_profile: true })
    }

    /// Works the places out from angles and travel times.
    pub fn trace(&mut self, ping: &Ping, tracer: &mut Tracer) -> Result<Frame, Unused> {
        let position = self.position(ping)?;
        let pose = self.navigation.pose(ping.time).ok_or(Unused::NoAttitude)?;
        let installation = &self.installation;
        let head = *installation.heads.get(ping.head).ok_or(Unused::NoOffsets(ping.head))?;
        let forward = (pose.rotation * DVec3::X).xy().normalize_or(DVec2::X);
        let antenna = match installation.antenna_stays_level {
            true => forward.rotate(installation.antenna.xy()),
            false => (pose.rotation * installation.antenna).xy(),
        };
        // A stated depth also holds what only the sonar knows, such as a pressure sensor's reading.
        let offset = ping.sectors.first().map_or(DVec3::ZERO, |sector| sector.offset);
        let logged = self.logged.heads.get(ping.head).map(|head| head.transmitter);
        let sinkage = ping.transmitter_depth.zip(logged).map_or(0.0, |(stated, mount)| {
            stated - self.logged.depth_of(mount.place() + mount.rotation() * offset, &pose)
        });
        let shift = (-antenna).extend(sinkage);
        let depth_of = |point| installation.depth_of(point, &pose) + sinkage;
        let water_level = match self.vessel.heights {
            Heights::Waterline => None,
            Heights::Altitude if position.altitude.is_finite() => {
                Some(position.altitude + depth_of(installation.antenna))
            }
            Heights::Altitude => return Err(Unused::NoAltitude),
        };
        let transducer = head.transmitter.place();
        let sensor =
            if water_level.is_some() { installation.antenna } else { installation.motion_sensor.place() };
        let levers = [transducer - sensor, transducer - installation.antenna];

        let measured_speed = Some(ping.surface_speed).filter(|speed| SOUND_SPEEDS.contains(speed));
        let start_depth = self.vessel.ray_start.unwrap_or(depth_of(transducer));
        let start = tracer.start(start_depth, measured_speed).ok_or(Unused::NoSoundSpeed)?;
        // Sideways drift is a current, which carries the sound along with the vessel.
        let course = Course { shift, velocity: forward * forward.dot(position.velocity) };
        self.find_echoes(ping, head, &course, tracer, &start)?;
        Ok(Frame { position, forward, levers, water_level, has_profile: tracer.deepest().is_some() })
    }

    /// A point on the vessel and an axis, some time after the ping.
    fn carry(
        &mut self,
        ping: &Ping,
        course: &Course,
        point: DVec3,
        axis: DVec3,
        delay: f64,
    ) -> Result<Array, Unused> {
        let delay = if self.vessel.attitude_at == AttitudeAt::Reception { delay } else { 0.0 };
        let time = if self.navigation.is_coarse { ping.time } else { ping.time + delay };
        let pose = self.navigation.pose(time).ok_or(Unused::NoAttitude)?;
        let level = (pose.rotation * point).xy() + course.velocity * delay;
        let place = level.extend(self.installation.depth_of(point, &pose)) + course.shift;
        Ok(Array { place, axis: pose.rotation * axis })
    }

    fn find_echoes(
        &mut self,
        ping: &Ping,
        head: Head,
        course: &Course,
        tracer: &mut Tracer,
        start: &Start,
    ) -> Result<(), Unused> {
        let [sending, receiving] =
            [head.transmitter, head.receiver].map(|mount| self.patch * mount.rotation());
        let pulses = ping.sectors.iter().map(|&Sector { delay, tilt, offset }| {
            let array = self.carry(
                ping,
                course,
                head.transmitter.place() + sending * offset,
                sending * DVec3::X,
                delay,
            )?;
            Ok(Pulse { array, tilt_sine: tilt.sin(), delay })
        });
        let pulses = pulses.collect::<Result<Vec<_>, Unused>>()?;
        let longest = 2.0 * FARTHEST / start.speed;
        let beams = good_beams(ping).filter_map(|(index, beam)| {
            let is_sound =
                beam.travel_time > 0.0 && beam.travel_time < longest && beam.angle.abs() <= FRAC_PI_2;
            let pulse = pulses.get(usize::from(beam.sector)).filter(|_| is_sound)?;
            Some((index, beam, pulse, pulse.delay + beam.travel_time))
        });
        let (mut first, mut last) = (f64::MAX, f64::MIN);
        for (.., arrival) in beams.clone() {
            (first, last) =
                (if arrival < first { arrival } else { first }, if arrival > last { arrival } else { last });
        }
        if first > last {
            return Err(Unused::NoBeams);
        }
        let spans = ((last - first) * KNOT_RATE).ceil().clamp(1.0, MOST_KNOTS) as u32;
        let span = (last - first).max(1e-6) / f64::from(spans);
        let knot = |knot| {
            self.carry(
                ping,
                course,
                head.receiver.place(),
                receiving * DVec3::Y,
                first + span * f64::from(knot),
            )
        };
        let (knots, per_span) = ((0..=spans).map(knot).collect::<Result<Vec<_>, _>>()?, 1.0 / span);
        self.echoes.clear();
        for (index, beam, pulse, arrival) in beams {
            let place = (arrival - first) * per_span;
            let knot = (place as u32).min(spans - 1);
            let receiver = knots[knot as usize].towards(&knots[knot as usize + 1], place - f64::from(knot));
            if self.batch.push(index, beam, &pulse.array, pulse.tilt_sine, &receiver) {
                self.batch.trace(tracer, start, &mut self.echoes);
            }
        }
        self.batch.trace(tracer, start, &mut self.echoes);
        Ok(())
    }

    /// The soundings of the ping that was last adopted or traced.
    pub fn soundings(&self, frame: &Frame, tide: Option<f64>, soundings: &mut Vec<Sounding>) {
        let deviations = &self.vessel.uncertainty;
        let level_variance = match frame.water_level {
            Some(_) => deviations.altitude.powi(2),
            None => {
                deviations.heave.powi(2)
                    + deviations.waterline.powi(2)
                    + tide.map_or(0.0, |_| deviations.tide.powi(2))
            }
        };
        let budget =
            Budget::new(deviations, level_variance, frame.position.velocity.length(), frame.has_profile);
        let (level, to_vessel) =
            (frame.water_level.or(tide).unwrap_or(0.0), frame.forward * DVec2::new(1.0, -1.0));
        soundings.clear();
        for &Echo { beam, origin, path } in &self.echoes {
            let end = origin + path;
            let depth = end.z - level;
            let path = to_vessel.rotate(path.xy()).extend(path.z);
            let (vertical_variance, horizontal_variance) =
                budget.variances(path, path + frame.levers[0], path + frame.levers[1]);
            let reach = end.xy().length_squared() + vertical_variance + horizontal_variance;
            if depth.abs() < DEEPEST && reach < FARTHEST * FARTHEST {
                let DVec2 { x: easting, y: northing } = frame.position.site.moved(end.xy());
                soundings.push(Sounding {
                    beam,
                    easting,
                    northing,
                    depth,
                    vertical_variance,
                    horizontal_variance,
                });
            }
        }
    }
}

fn good_beams(ping: &Ping) -> impl Iterator<Item = (u32, &Beam)> + Clone {
    (0..).zip(&ping.beams).filter(|(_, beam)| beam.is_good)
}
