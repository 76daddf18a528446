//! UTM on WGS 84.

use std::fmt;
use std::str::FromStr;

use glam::DVec2;
use proj4rs::Proj;
use proj4rs::transform::transform;
use serde::{Deserialize, Serialize};

const SEMI_MAJOR_AXIS: f64 = 6_378_137.0;
const ECCENTRICITY_SQUARED: f64 = 6.694_379_990_14e-3;
/// From the central meridian, or across the equator, in metres. That is at least two zones beyond its edge.
const FARTHEST: f64 = 1_700_000.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Zone {
    number: u8,
    is_south: bool,
}

impl Zone {
    pub fn containing(longitude: f64, latitude: f64) -> Self {
        Self {
            number: ((longitude + 180.0).rem_euclid(360.0) / 6.0).min(59.0) as u8 + 1,
            is_south: latitude < 0.0,
        }
    }

    /// Easting and northing. None for a place too far from the zone.
    pub fn project(self, longitude: f64, latitude: f64) -> Option<[f64; 2]> {
        Projection::new(self).site(longitude, latitude).map(|site| site.place.into())
    }

    pub fn epsg(self) -> u16 {
        u16::from(self.number) + if self.is_south { 32_700 } else { 32_600 }
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", self.number, if self.is_south { 'S' } else { 'N' })
    }
}

impl FromStr for Zone {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = text.strip_suffix(['N', 'n', 'S', 's']).and_then(|number| number.parse().ok());
        let number = number.filter(|number| (1..=60).contains(number));
        let number = number.ok_or("write a zone from 1 to 60 and its hemisphere, as in 10N or 55S")?;
        Ok(Self { number, is_south: text.ends_with(['S', 's']) })
    }
}

/// A place on the map, with the map's turn and scale there.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    /// Easting and northing.
    pub place: DVec2,
    /// One metre towards true north, on the map.
    pub north: DVec2,
}

impl Site {
    /// Where an offset of so many metres north and east leads.
    #[inline]
    pub fn moved(&self, offset: DVec2) -> DVec2 {
        self.place + offset.x * self.north - offset.y * self.north.perp()
    }

    /// North and east, for a step on the map.
    pub fn offset_of(&self, step: DVec2) -> DVec2 {
        DVec2::new(step.dot(self.north), -step.dot(self.north.perp())) / self.north.length_squared()
    }
}

pub(crate) struct Projection {
    globe: Proj,
    map: Proj,
}

impl Projection {
    pub fn new(zone: Zone) -> Self {
        let map = format!("utm +zone={}{}", zone.number, if zone.is_south { " +south" } else { "" });
        let [globe, map] = ["latlong", &map].map(|name| {
            Proj::from_proj_string(&format!("+proj={name} +ellps=WGS84"))
                .expect("every zone has a projection")
        });
        Self { globe, map }
    }

    /// None for a place too far from the zone.
    pub fn site(&self, longitude: f64, latitude: f64) -> Option<Site> {
        const STEP: f64 = 1e-6;
        let project = |latitude: f64| {
            let mut point = (longitude.to_radians(), latitude, 0.0);
            transform(&self.globe, &self.map, &mut point).ok().map(|()| DVec2::new(point.0, point.1))
        };
        let latitude = latitude.to_radians();
        let curvature = 1.0 - ECCENTRICITY_SQUARED * latitude.sin().powi(2);
        let radius = SEMI_MAJOR_AXIS * (1.0 - ECCENTRICITY_SQUARED) / (curvature * curvature.sqrt());
        let place = project(latitude)?;
        let north = (project(latitude + STEP)? - place) / (radius * STEP);
        // On the far side of the globe, north points down the map.
        let is_near =
            (place.x - 500_000.0).abs() < FARTHEST && (-FARTHEST..1e7 + FARTHEST).contains(&place.y);
        (is_near && north.y > 0.0).then_some(Site { place, north })
    }

    /// Longitude and latitude.
    pub fn degrees(&self, place: DVec2) -> Option<(f64, f64)> {
        let mut point = (place.x, place.y, 0.0);
        transform(&self.map, &self.globe, &mut point)
            .ok()
            .map(|()| (point.0.to_degrees(), point.1.to_degrees()))
    }
}
