//! Processes one line, from its bytes to its soundings, and accounts for every ping.

use serde::{Deserialize, Serialize};

use crate::formats::{Log, Recording};
use crate::georeference::{Frame, Georeferencer};
use crate::navigation::{Fix, Navigation};
use crate::ping::{Ping, Unused};
use crate::ray::Tracer;
use crate::summary::{Tally, increase};
use crate::utm::Projection;
use crate::vessel::{Head, Heights};
use crate::{Cast, Cause, Error, Format, Loss, Result, Sounding, Source, Tide, Vessel, Zone, clock};

/// All that is applied to a survey's lines.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Corrections {
    /// Each ping takes the nearest in time. Without any, it takes the last one that its line logged.
    pub casts: Vec<Cast>,
    pub tide: Option<Tide>,
    pub vessel: Vessel,
    /// Take the depths that the sonar worked out, wherever it logged them.
    pub sonar_depths: bool,
    /// The grid's zone was stated, so that positions in metres can be taken to lie in it.
    pub is_zone_stated: bool,
}

pub struct Swath<'a> {
    /// The ping's place among the line's, from 0.
    pub ping: usize,
    pub time: f64,
    pub soundings: &'a [Sounding],
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LineReport {
    pub tally: Tally,
    pub loss: Loss,
    /// Of the first ping that was used.
    pub start: Option<f64>,
    /// The vessel's reference point had to be taken for the waterline.
    pub lacks_waterline: bool,
    pub warnings: Vec<String>,
}

const BY_SONAR: &str = "by the sonar";
const GIVEN_PROFILE: &str = "traced through the given profile";
const OWN_PROFILE: &str = "traced through the line's own profile";
const STRAIGHT: &str = "along straight rays at the surface speed";

/// The zone of the middle one of the positions that a line logs before byte `limit`.
pub fn zone_of(source: impl Source, limit: u64) -> Option<Zone> {
    let (_, log) = Recording::open(source, limit).ok().filter(|(_, log)| !log.is_projected)?;
    middle_fix(&log).map(|fix| Zone::containing(fix.x, fix.y))
}

fn middle_fix(log: &Log) -> Option<&Fix> {
    let valid = log.fixes.iter().chain(&log.ping_fixes).filter(|fix| fix.is_valid(log.is_projected));
    valid.clone().nth(valid.count() / 2)
}

/// Hands each ping's soundings to `take`, in the order of the file.
pub fn process_line(
    source: impl Source,
    zone: Zone,
    corrections: &Corrections,
    mut take: impl FnMut(Swath) -> Result<()>,
) -> Result<LineReport> {
    let (mut recording, log) = Recording::open(source, u64::MAX)?;
    let mut report = LineReport { loss: recording.loss(), ..LineReport::default() };
    report.warnings.extend(report.loss.described());
    if recording.ping_count() == 0 {
        if log.has_ranges {
            return Err(Error::input(
                "it has raw ranges (N) but no depth datagrams (X), which is not supported",
            ));
        }
        report.warnings.push("it holds no bathymetry".into());
        return Ok(report);
    }
    let (has_waterline, damaged) = (log.installation.waterline.is_some(), log.damaged_records);
    let mut solver = Solver::new(recording.format(), log, zone, corrections)?;
    let (mut ping, mut soundings, mut deepest_beyond_cast) = (Ping::default(), Vec::new(), 0.0f64);
    let tally = &mut report.tally;
    for index in 0..recording.ping_count() {
        let decoded = recording.decode(index, &mut ping).map_err(Error::unreadable)?;
        tally.pings += 1;
        if decoded.is_ok() {
            tally.beams += ping.beams.len() as u64;
            tally.beams_flagged += ping.beams.iter().filter(|beam| !beam.is_good).count() as u64;
        }
        let (frame, method) = match decoded.and_then(|()| solver.solve(&ping)) {
            Ok(solved) => solved,
            Err(cause) => {
                increase(&mut tally.pings_unused, &cause.to_string(), 1);
                continue;
            }
        };
        let tide = corrections
            .tide
            .as_ref()
            .map(|tide| tide.at(ping.time).ok_or_else(|| uncovered(tide, ping.time)));
        let tide = tide.transpose()?;
        solver.georeferencer.soundings(&frame, tide, &mut soundings);
        if soundings.is_empty() {
            increase(&mut tally.pings_unused, &Unused::NoBeams.to_string(), 1);
            continue;
        }
        tally.add_ping(&soundings);
        increase(&mut tally.pings_solved, method, 1);
        report.start.get_or_insert(ping.time);
        if let Some(cast_end) = solver.tracer.deepest().filter(|_| method != BY_SONAR) {
            let depth = soundings[soundings.len() / 2].depth + frame.water_level.or(tide).unwrap_or(0.0);
            // Casts seldom touch the bottom.
            if depth > 1.25 * cast_end + 1.0 {
                deepest_beyond_cast = deepest_beyond_cast.max(depth);
            }
        }
        take(Swath { ping: index, time: ping.time, soundings: &soundings })?;
    }

    let (vessel, used) = (&corrections.vessel, |method| tally.pings_solved.contains_key(method));
    let is_traced = used(GIVEN_PROFILE) || used(OWN_PROFILE) || used(STRAIGHT);
    report.lacks_waterline =
        is_traced && !has_waterline && vessel.waterline.is_none() && vessel.heights == Heights::Waterline;
    let warnings = [
        (damaged > 0, format!("{damaged} records of navigation, profiles or settings are damaged")),
        (used(STRAIGHT), "it has no sound-speed profile, so its rays are straight; give one with --svp".into()),
        (
            used(BY_SONAR) && solver.is_overridden,
            "--svp and --vessel could not be applied to pings without raw ranges, which keep the sonar's depths".into(),
        ),
        (
            report.lacks_waterline,
            "it states no waterline, so depths count from the vessel's reference point; give one with --vessel".into(),
        ),
        (
            deepest_beyond_cast > 0.0,
            format!("the profile ends well above the seabed at {deepest_beyond_cast:.0} m; its last speed was used below"),
        ),
    ];
    report.warnings.extend(warnings.into_iter().filter_map(|(holds, warning)| holds.then_some(warning)));
    Ok(report)
}

fn uncovered(tide: &Tide, time: f64) -> Error {
    let message =
        format!("the tide does not cover its ping at {} UTC: {}", clock::shown(time), tide.why_not(time));
    let help = "give a tide for the whole survey, and --tide-utc-offset if its times are local";
    Error { cause: Cause::Tide, ..Error::input(message).with_help(help) }
}

/// Chooses how each ping is solved, and with which cast.
struct Solver<'a> {
    corrections: &'a Corrections,
    georeferencer: Georeferencer<'a>,
    own_casts: Vec<Cast>,
    cast: Option<usize>,
    tracer: Tracer,
    /// The user's profile or offsets make the sonar's own depths wrong.
    is_overridden: bool,
    prefers_sonar: bool,
}

impl<'a> Solver<'a> {
    fn new(format: Format, mut log: Log, zone: Zone, corrections: &'a Corrections) -> Result<Self> {
        let middle = middle_fix(&log).copied();
        if log.is_projected && middle.is_some() && !corrections.is_zone_stated {
            return Err(Error::input("its positions are in metres, and it does not say in which projection")
                .with_help("if they are in UTM on WGS 84, name the zone with --utm-zone"));
        }
        if format == Format::Xtf && log.installation.heads.is_empty() {
            log.installation.heads.push(Head::default());
        }
        let navigation =
            Navigation::new(&log, &corrections.vessel.applied_to(&log.installation), Projection::new(zone));
        if let Some(Fix { x, y, .. }) = middle.filter(|_| !navigation.has_track()) {
            return Err(Error::input(format!("it lies at {y:.3}, {x:.3}, too far from UTM zone {zone}"))
                .with_help("process each survey area on its own"));
        }
        let is_overridden = !corrections.casts.is_empty() || corrections.vessel.moves_soundings();
        // In .kmall, the attitude is logged without the corrections that the sonar has applied to its own depths.
        let is_better = !is_overridden && (format == Format::Kmall || log.casts.is_empty());
        Ok(Self {
            georeferencer: Georeferencer::new(&corrections.vessel, log.installation, navigation),
            own_casts: log.casts,
            cast: None,
            tracer: Tracer::default(),
            prefers_sonar: corrections.sonar_depths || is_better,
            is_overridden,
            corrections,
        })
    }

    fn solve(&mut self, ping: &Ping) -> Result<(Frame, &'static str), Unused> {
        if ping.has_ranges && !(ping.has_depths && self.prefers_sonar) {
            let method = self.choose_cast(ping.time);
            match self.georeferencer.trace(ping, &mut self.tracer) {
                Err(_) if ping.has_depths && !self.is_overridden => {}
                traced => return traced.map(|frame| (frame, method)),
            }
        }
        self.georeferencer.adopt(ping).map(|frame| (frame, BY_SONAR))
    }

    fn choose_cast(&mut self, time: f64) -> &'static str {
        let (given, own) = (&self.corrections.casts, &self.own_casts);
        let apart = |index: usize| given[index].time.map_or(f64::INFINITY, |taken| (taken - time).abs());
        let (casts, index, method) = match (0..given.len()).min_by(|&a, &b| apart(a).total_cmp(&apart(b))) {
            Some(nearest) => (given, nearest, GIVEN_PROFILE),
            None if own.is_empty() => return STRAIGHT,
            None => (own, own.partition_point(|cast| cast.time <= Some(time)).saturating_sub(1), OWN_PROFILE),
        };
        if self.cast.replace(index) != Some(index) {
            self.tracer = Tracer::new(&casts[index]);
        }
        method
    }
}
