//! One ping of one head, whatever format it came in.

use glam::DVec3;

use crate::navigation::Fix;

#[derive(Default)]
pub(crate) struct Ping {
    pub time: f64,
    pub head: usize,
    /// At the transducer, in m/s.
    pub surface_speed: f64,

    /// Below the water's surface, with heave, if the sonar states it.
    pub transmitter_depth: Option<f64>,
    /// The beams have their angles and travel times.
    pub has_ranges: bool,
    /// The beams have the places that the sonar worked out, from `heading` and the position at `time`.
    pub has_depths: bool,
    /// In radians.
    pub heading: f64,
    /// Replaces the line's navigation.
    pub fix: Option<Fix>,
    pub sectors: Vec<Sector>,
    pub beams: Vec<Beam>,
}

impl Ping {
    pub fn clear(&mut self) {
        self.sectors.clear();
        self.beams.clear();
        let (sectors, beams) = (std::mem::take(&mut self.sectors), std::mem::take(&mut self.beams));
        *self = Self { sectors, beams, ..Self::default() };
    }
}

/// One transmitted pulse.
#[derive(Clone, Copy)]
pub(crate) struct Sector {
    /// Seconds after the ping's time.
    pub delay: f64,
    /// In radians, forward of the array's broadside.
    pub tilt: f64,
    /// From the transmitter's mount, along its axes.
    pub offset: DVec3,
}

impl Sector {
    pub fn tilted(tilt: f64) -> Self {
        Self { delay: 0.0, tilt, offset: DVec3::ZERO }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Beam {
    /// False if the sonar found no bottom or rejected it.
    pub is_good: bool,
    pub sector: u16,
    /// There and back, in seconds.
    pub travel_time: f64,
    /// In radians, to starboard of the receiver's broadside.
    pub angle: f64,
    /// Forward, starboard and depth below the water's surface.
    pub place: DVec3,
}

impl Beam {
    pub fn ranged(travel_time: f64, angle: f64) -> Self {
        Self { is_good: travel_time > 0.0, travel_time, angle, ..Self::default() }
    }

    pub fn solved(place: DVec3, is_good: bool) -> Self {
        Self { is_good, place, ..Self::default() }
    }
}

/// Why a ping gave no soundings.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Unused {
    #[error("damaged")]
    Damaged,
    #[error("unsupported payload: {0}")]
    Unsupported(String),
    #[error("no position at that time")]
    NoPosition,
    #[error("no attitude at that time")]
    NoAttitude,
    #[error("no altitude in the navigation")]
    NoAltitude,
    #[error("no offsets for head {}; give them with --vessel", .0 + 1)]
    NoOffsets(usize),
    #[error("no sound speed; give a profile with --svp")]
    NoSoundSpeed,
    #[error("no usable beam")]
    NoBeams,
}
