//! Where the vessel was and how it lay, at any time between its sensors' records.

use glam::{DQuat, DVec2, EulerRot};

use crate::formats::Log;
use crate::utm::{Projection, Site};
use crate::vessel::Installation;

/// A line starts between two fixes, so its first and last pings are placed by dead reckoning for so many seconds.
const RECKONING: f64 = 2.0;
const LONGEST_FIX_GAP: f64 = 10.0;
const MOTION_OVERHANG: f64 = 0.1;
const LONGEST_MOTION_GAP: f64 = 1.1;
/// Deep water has few pings.
const LONGEST_PING_GAP: f64 = 60.0;
/// Two fixes further apart than this speed and this noise allow are a jump, not a track.
const FASTEST: f64 = 30.0;
const FIX_NOISE: f64 = 5.0;

/// Longitude and latitude, or easting and northing.
#[derive(Clone, Copy)]
pub(crate) struct Fix {
    pub time: f64,
    pub x: f64,
    pub y: f64,
    /// NaN if unknown.
    pub altitude: f64,
}

impl Fix {
    /// A receiver with no fix reports zeros, or values out of range.
    pub fn is_valid(&self, is_projected: bool) -> bool {
        let (most_x, most_y) = if is_projected { (1e7, 1e7) } else { (360.0, 90.0) };
        self.x.abs() <= most_x && self.y.abs() <= most_y && (self.x, self.y) != (0.0, 0.0)
    }
}

/// Angles are in degrees, with starboard down and bow up; heave is in metres, downward.
#[derive(Clone, Copy)]
pub(crate) struct Motion {
    pub time: f64,
    pub roll: f64,
    pub pitch: f64,
    pub heading: f64,
    pub heave: f64,
}

/// From forward, starboard and down to north, east and down. The angles are in degrees.
pub(crate) fn rotation(roll: f64, pitch: f64, heading: f64) -> DQuat {
    DQuat::from_euler(EulerRot::ZYX, heading.to_radians(), pitch.to_radians(), roll.to_radians())
}

#[derive(Clone, Copy)]
pub(crate) struct Pose {
    pub rotation: DQuat,
    pub heave: f64,
}

#[derive(Clone, Copy)]
pub(crate) struct Position {
    pub site: Site,
    pub altitude: f64,
    /// North and east, in m/s.
    pub velocity: DVec2,
}

/// With its time.
type Sample<T> = (f64, T);

struct Series<T> {
    samples: Vec<Sample<T>>,
    longest_gap: f64,
    overhang: f64,
    /// The sample that the last look-up began with.
    cursor: usize,
}

impl<T> Series<T> {
    fn new(mut samples: Vec<(f64, T)>, longest_gap: f64, overhang: f64) -> Self {
        samples.sort_by(|one, other| one.0.total_cmp(&other.0));
        samples.dedup_by_key(|sample| sample.0);
        Self { samples, longest_gap, overhang, cursor: 0 }
    }

    /// The two samples around a time, or nearest to it, and how far it lies from the first towards the second.
    #[inline]
    fn around(&mut self, time: f64) -> Option<(&Sample<T>, &Sample<T>, f64)> {
        let samples = &self.samples[..];
        if samples.len() < 2 {
            return samples
                .first()
                .filter(|only| (time - only.0).abs() <= self.overhang)
                .map(|it| (it, it, 0.0));
        }
        let holds =
            |index: usize| samples.get(index..index + 2).is_some_and(|it| it[0].0 <= time && time < it[1].0);
        if !holds(self.cursor) {
            let beside =
                if time < samples[self.cursor].0 { self.cursor.saturating_sub(1) } else { self.cursor + 1 };
            self.cursor = if holds(beside) {
                beside
            } else {
                samples.partition_point(|sample| sample.0 <= time).clamp(1, samples.len() - 1) - 1
            };
        }
        let (before, after) = (&samples[self.cursor], &samples[self.cursor + 1]);
        let is_close = (time - before.0).abs().min((time - after.0).abs()) <= self.overhang;
        let is_between = before.0 <= time && time <= after.0 && after.0 - before.0 <= self.longest_gap;
        (is_between || is_close).then(|| (before, after, (time - before.0) / (after.0 - before.0)))
    }
}

pub(crate) struct Navigation {
    projection: Projection,
    is_projected: bool,
    track: Series<(Site, f64)>,
    lone_velocity: Option<DVec2>,
    poses: Series<Pose>,
    /// The attitude is known only once a ping.
    pub is_coarse: bool,
}

impl Navigation {
    pub fn new(log: &Log, installation: &Installation, projection: Projection) -> Self {
        let has_fixes = log.fixes.iter().any(|fix| fix.is_valid(log.is_projected));
        let (fixes, gap) =
            if has_fixes { (&log.fixes, LONGEST_FIX_GAP) } else { (&log.ping_fixes, LONGEST_PING_GAP) };
        let track = fixes.iter().filter_map(|fix| {
            Some((fix.time - installation.latency, (site(&projection, log.is_projected, fix)?, fix.altitude)))
        });
        let is_coarse = log.motions.is_empty();
        let alignment = installation.motion_sensor.rotation().inverse();
        let mut compass = separate_compass(log);
        let poses = if is_coarse { &log.ping_motions } else { &log.motions }.iter().filter_map(|it| {
            let heading = compass.as_mut().map_or(Some(it.heading), |compass| compass.heading(it.time))?;
            let rotation = rotation(it.roll, it.pitch, heading) * alignment;
            let is_plausible = rotation.is_finite() && it.heave.abs() < 100.0;
            is_plausible.then_some((it.time, Pose { rotation, heave: it.heave }))
        });
        let motion_gap = if is_coarse { LONGEST_PING_GAP } else { LONGEST_MOTION_GAP };
        Self {
            track: Series::new(track.collect(), gap, RECKONING),
            poses: Series::new(poses.collect(), motion_gap, MOTION_OVERHANG),
            lone_velocity: log.lone_velocity,
            is_projected: log.is_projected,
            projection,
            is_coarse,
        }
    }

    pub fn has_track(&self) -> bool {
        !self.track.samples.is_empty()
    }

    pub fn position_of(&self, fix: &Fix) -> Option<Position> {
        let site = site(&self.projection, self.is_projected, fix)?;
        Some(Position { site, altitude: fix.altitude, velocity: DVec2::ZERO })
    }

    pub fn position(&mut self, time: f64) -> Option<Position> {
        let (&(start, (from, low)), &(end, (to, high)), share) = self.track.around(time)?;
        let step = from.offset_of(to.place - from.place);
        let velocity = if end > start {
            step / (end - start)
        } else {
            self.lone_velocity.or(((time - start).abs() < 0.02).then_some(DVec2::ZERO))?
        };
        let is_track = step.length() <= FASTEST * (end - start) + FIX_NOISE;
        // Far beyond two close fixes, their noise would be taken for speed.
        let is_steady = (0.0..=1.0).contains(&share) || velocity.length() <= FASTEST;
        let site = Site { place: from.moved(velocity * (time - start)), ..from };
        let altitude = low + (high - low) * share.clamp(0.0, 1.0);
        (is_track && is_steady).then_some(Position { site, altitude, velocity })
    }

    #[inline]
    pub fn pose(&mut self, time: f64) -> Option<Pose> {
        let ((_, from), (_, to), share) = self.poses.around(time)?;
        // Further beyond the records, their noise would grow too much.
        let share = Some(share).filter(|share| (-2.5..=3.5).contains(share))?;
        let heave = from.heave + (to.heave - from.heave) * share;
        Some(Pose { rotation: from.rotation.lerp(to.rotation, share), heave })
    }
}

/// A motion sensor without a compass logs a heading of zero.
fn separate_compass(log: &Log) -> Option<Series<f64>> {
    let mut headings = log.headings.clone();
    if headings.is_empty() {
        headings.extend(log.ping_motions.iter().map(|motion| (motion.time, motion.heading)));
    }
    let is_needed = !log.motions.is_empty() && log.motions.iter().all(|motion| motion.heading == 0.0);
    (is_needed && !headings.is_empty()).then(|| Series::new(headings, LONGEST_PING_GAP, RECKONING))
}

impl Series<f64> {
    /// Turns the shorter way.
    fn heading(&mut self, time: f64) -> Option<f64> {
        let ((_, from), (_, to), share) = self.around(time)?;
        Some(from + ((to - from + 180.0).rem_euclid(360.0) - 180.0) * share.clamp(0.0, 1.0))
    }
}

fn site(projection: &Projection, is_projected: bool, fix: &Fix) -> Option<Site> {
    let (x, y) = Some((fix.x, fix.y)).filter(|_| fix.is_valid(is_projected))?;
    let (longitude, latitude) = if is_projected { projection.degrees(DVec2::new(x, y))? } else { (x, y) };
    projection.site(longitude, latitude)
}
