//! Where the sensors sit, as a line states it and as a vessel file overrides it.
//! Axes run forward, to starboard and down from the vessel's reference point, in metres; angles are in degrees.

use std::path::Path;

use glam::{DQuat, DVec3};
use serde::{Deserialize, Serialize};

use crate::navigation::rotation;
use crate::uncertainty::Deviations;
use crate::{Error, Result, text};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mount {
    pub position: [f64; 3],
    pub roll: f64,
    pub pitch: f64,
    pub yaw: f64,
}

impl Mount {
    pub(crate) fn place(&self) -> DVec3 {
        self.position.into()
    }

    pub(crate) fn rotation(&self) -> DQuat {
        rotation(self.roll, self.pitch, self.yaw)
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Head {
    pub transmitter: Mount,
    pub receiver: Mount,
}

impl Head {
    pub fn single(mount: Mount) -> Self {
        Self { transmitter: mount, receiver: mount }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Installation {
    pub heads: Vec<Head>,
    /// The point whose position is logged.
    pub antenna: DVec3,
    /// Roll and pitch have been taken out of the positions.
    pub antenna_stays_level: bool,
    /// The point whose heave is logged, and the sensor's alignment.
    pub motion_sensor: Mount,
    pub waterline: Option<f64>,
    /// By how many seconds positions are late.
    pub latency: f64,
}

/// What a patch test finds. It turns every array on top of its mount.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Patch {
    pub roll: f64,
    pub pitch: f64,
    pub yaw: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Heights {
    /// Waterline, heave and tide.
    #[default]
    Waterline,
    /// The altitude in the navigation, as from RTK.
    Altitude,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AttitudeAt {
    /// When each echo arrives, and where the vessel is by then.
    #[default]
    Reception,
    Ping,
}

/// A vessel file. What it leaves out is taken from each line.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Vessel {
    pub waterline: Option<f64>,
    pub antenna: Option<[f64; 3]>,
    pub latency: Option<f64>,
    pub motion_sensor: Option<Mount>,
    pub head: Vec<Mount>,
    /// For heads whose receiver is a separate array.
    pub receiver: Vec<Mount>,
    pub patch: Option<Patch>,
    pub heights: Heights,
    pub attitude_at: AttitudeAt,
    /// A fixed depth in the profile for rays to start from, in place of the transducer's.
    pub ray_start: Option<f64>,
    pub uncertainty: Deviations,
}

impl Vessel {
    pub fn read(path: &Path) -> Result<Self> {
        text::read(path, Self::parse)
    }

    pub fn parse(text: &str) -> Result<Self> {
        let vessel: Self =
            toml::from_str(text).map_err(|error| Error::input(error.to_string().trim_end()))?;
        let mounts = vessel.head.iter().chain(&vessel.receiver).chain(&vessel.motion_sensor);
        let mut numbers = (mounts.flat_map(|it| it.position.into_iter().chain([it.roll, it.pitch, it.yaw])))
            .chain(vessel.antenna.into_iter().flatten())
            .chain(vessel.patch.iter().flat_map(|it| [it.roll, it.pitch, it.yaw]))
            .chain([vessel.waterline, vessel.latency, vessel.ray_start].into_iter().flatten());
        if let Some(number) = numbers.find(|number| !(-360.0..=360.0).contains(number)) {
            return Err(Error::input(format!("{number} is out of range"))
                .with_help("use metres, degrees and seconds"));
        }
        if vessel.receiver.len() > vessel.head.len() {
            return Err(Error::input("a [[receiver]] has no [[head]]")
                .with_help("add a [[head]] for its transmitter"));
        }
        vessel.uncertainty.check()?;
        Ok(vessel)
    }

    /// Whether it moves soundings, so that the sonar's own depths no longer hold.
    pub fn moves_soundings(&self) -> bool {
        let sensors = self.antenna.is_some() || self.motion_sensor.is_some() || !self.head.is_empty();
        let depths =
            self.waterline.is_some() || self.ray_start.is_some() || self.heights == Heights::Altitude;
        sensors || depths || self.patch.is_some()
    }

    pub(crate) fn applied_to(&self, logged: &Installation) -> Installation {
        let head = |(index, &transmitter)| Head {
            transmitter,
            receiver: self.receiver.get::<usize>(index).copied().unwrap_or(transmitter),
        };
        Installation {
            heads: if self.head.is_empty() {
                logged.heads.clone()
            } else {
                self.head.iter().enumerate().map(head).collect()
            },
            antenna: self.antenna.map_or(logged.antenna, DVec3::from),
            antenna_stays_level: logged.antenna_stays_level,
            motion_sensor: self.motion_sensor.unwrap_or(logged.motion_sensor),
            waterline: self.waterline.or(logged.waterline),
            latency: self.latency.unwrap_or(logged.latency),
        }
    }
}
