//! The uncertainty of a sounding, to first order, and the limits of IHO S-44 (edition 6).

use glam::DVec3;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// From one standard deviation to 95%, in one dimension and in two.
pub(crate) const VERTICAL_95: f64 = 1.96;
pub(crate) const HORIZONTAL_95: f64 = 2.45;
/// How far off the sound speed is taken to be when there is no profile, in m/s.
const UNMEASURED_PROFILE: f64 = 10.0;
const NOMINAL_SPEED: f64 = 1500.0;

/// One standard deviation of each measurement, in metres, degrees, seconds and m/s.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Deviations {
    /// Along each axis.
    pub position: f64,
    pub latency: f64,
    pub roll: f64,
    pub pitch: f64,
    pub heading: f64,
    pub heave: f64,
    pub waterline: f64,
    pub tide: f64,
    pub altitude: f64,
    pub range: f64,
    pub angle: f64,
    /// The width itself, not a deviation.
    pub beam_width: f64,
    pub surface_speed: f64,
    pub profile_speed: f64,
}

impl Default for Deviations {
    fn default() -> Self {
        Self {
            position: 1.0,
            latency: 0.005,
            roll: 0.1,
            pitch: 0.1,
            heading: 0.5,
            heave: 0.05,
            waterline: 0.02,
            tide: 0.05,
            altitude: 0.05,
            range: 0.02,
            angle: 0.05,
            beam_width: 1.0,
            surface_speed: 0.5,
            profile_speed: 1.0,
        }
    }
}

impl Deviations {
    pub(crate) fn check(&self) -> Result<()> {
        let values = toml::Table::try_from(self).map_err(Error::input)?;
        match values.iter().find(|(_, it)| it.as_float().is_none_or(|it| !(0.0..=100.0).contains(&it))) {
            Some((name, _)) => Err(Error::input(format!("uncertainty.{name} must be between 0 and 100"))),
            None => Ok(()),
        }
    }
}

/// The variances that the beams of one ping share.
pub(crate) struct Budget {
    position: f64,
    timing: f64,
    level: f64,
    roll: f64,
    pitch: f64,
    heading: f64,
    range: f64,
    angle: f64,
    footprint: f64,
    surface: f64,
    profile: f64,
}

impl Budget {
    /// `level` is the variance of the transducer's height.
    pub fn new(deviations: &Deviations, level: f64, vessel_speed: f64, has_profile: bool) -> Self {
        let angular = |degrees: f64| degrees.to_radians().powi(2);
        let relative = |speed: f64| (speed / NOMINAL_SPEED).powi(2);
        Self {
            position: deviations.position.powi(2),
            timing: (deviations.latency * vessel_speed).powi(2),
            level,
            roll: angular(deviations.roll),
            pitch: angular(deviations.pitch),
            heading: angular(deviations.heading),
            range: deviations.range.powi(2),
            angle: angular(deviations.angle),
            footprint: (1.0 - (deviations.beam_width / 2.0).to_radians().cos()).powi(2),
            surface: relative(deviations.surface_speed),
            profile: relative(if has_profile { deviations.profile_speed } else { UNMEASURED_PROFILE }),
        }
    }

    /// The vertical variance, and the horizontal one along the worse axis. All three vectors lead to the sounding,
    /// forward, to starboard and down: from the transducer, from the motion sensor and from the antenna.
    #[inline]
    pub fn variances(&self, beam: DVec3, from_sensor: DVec3, from_antenna: DVec3) -> (f64, f64) {
        let (beam, sensor, antenna) = (beam * beam, from_sensor * from_sensor, from_antenna * from_antenna);
        let (out, down) = (beam.x + beam.y, beam.z.max(1e-6));
        let (range, per_down) = (self.range / (out + down), 1.0 / down);
        // A faster profile lengthens a ray and flattens it, which cancels in depth at 45°.
        let refraction = ((down - out).powi(2) * self.profile + out * out * self.surface) * per_down;
        let attitude = sensor.y * self.roll + sensor.x * self.pitch;
        let vertical =
            self.level + down * (range + self.footprint) + beam.y * self.angle + attitude + refraction;
        let stretch = range + 4.0 * self.profile + self.surface;
        let along = self.timing + beam.x * stretch + antenna.z * self.pitch + antenna.y * self.heading;
        let across = beam.y * stretch + down * self.angle + antenna.z * self.roll + antenna.x * self.heading;
        (vertical.max(1e-6), self.position + along.max(across))
    }
}

/// From the strictest down. Orders 1a and 1b differ only in the search for features.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Exclusive,
    Special,
    One,
    Two,
    None,
}

impl Order {
    pub const ALL: [Self; 5] = [Self::Exclusive, Self::Special, Self::One, Self::Two, Self::None];

    pub fn name(self) -> &'static str {
        ["exclusive", "special", "1", "2", "none"][self as usize]
    }

    /// The largest vertical and horizontal variances that it allows.
    #[inline]
    pub fn limits(self, depth: f64) -> (f64, f64) {
        let (fixed, relative, horizontal) = match self {
            Self::Exclusive => (0.15, 0.0075, 1.0),
            Self::Special => (0.25, 0.0075, 2.0),
            Self::One => (0.5, 0.013, 5.0 + 0.05 * depth),
            Self::Two => (1.0, 0.023, 20.0 + 0.1 * depth),
            Self::None => (f64::INFINITY, 0.0, f64::INFINITY),
        };
        let vertical = fixed * fixed + (relative * depth).powi(2);
        (vertical * VERTICAL_95.powi(-2), horizontal * horizontal * HORIZONTAL_95.powi(-2))
    }

    #[inline]
    pub fn met(depth: f64, vertical_variance: f64, horizontal_variance: f64) -> Self {
        let allows = |order: &Self| {
            let (vertical, horizontal) = order.limits(depth);
            vertical_variance <= vertical && horizontal_variance <= horizontal
        };
        Self::ALL.into_iter().find(allows).unwrap_or(Self::None)
    }
}
