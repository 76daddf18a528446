//! What `oarsman hydro process` applies to the lines, and how it grids them.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use oarsman::{Error, Result};
use oarsman_hydro::vessel::Heights;
use oarsman_hydro::{Applied, Cast, Corrections, FOOT, Gridding, Settings, Tide, TideOptions, Vessel, Zone};

use super::number_in;

#[derive(Args)]
pub struct SurveyOptions {
    /// Sound-speed profiles, as CARIS .svp, .asvp or two columns; may be repeated [default: each line's own]
    #[arg(long, value_name = "FILE")]
    svp: Vec<PathBuf>,
    /// Water levels above datum, as CARIS .tid or CSV
    #[arg(long, value_name = "FILE")]
    tide: Option<PathBuf>,
    /// The unit of those levels [default: what the header says, or else m]
    #[arg(long, value_enum, value_name = "UNIT", requires = "tide")]
    tide_unit: Option<Unit>,
    /// By how many hours the tide's clock is ahead of UTC [default: 0]
    #[arg(long, value_name = "HOURS", requires = "tide", allow_negative_numbers = true, value_parser = number_in(-14.0, 14.0))]
    tide_utc_offset: Option<f64>,
    /// Offsets and uncertainties, in TOML [default: each line's own offsets]
    #[arg(long, value_name = "FILE")]
    vessel: Option<PathBuf>,
    /// Take the depths that a Kongsberg sonar worked out, and not its raw ranges
    #[arg(long, conflicts_with = "svp")]
    sonar_depths: bool,
    /// The side of a cell [default: a round number near a fortieth of the depth]
    #[arg(long, value_name = "METRES", value_parser = number_in(0.01, 10_000.0))]
    resolution: Option<f64>,
    /// How soundings become a cell's depth
    #[arg(long, value_enum, default_value_t = Method::Cube)]
    method: Method,
    /// The grid's zone, such as 10N [default: where the lines are]
    #[arg(long, value_name = "ZONE")]
    utm_zone: Option<Zone>,
    /// Also write each line's soundings as CSV
    #[arg(long, alias = "csv")]
    soundings: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Unit {
    M,
    Cm,
    Ft,
}

#[derive(Clone, Copy, ValueEnum)]
enum Method {
    /// Competing hypotheses, which set outliers aside
    Cube,
    /// The mean of the cell's soundings, weighted by their uncertainty
    Mean,
}

impl SurveyOptions {
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.svp.iter().chain(&self.tide).chain(&self.vessel).map(PathBuf::as_path)
    }

    pub fn tide_file(&self) -> Option<&Path> {
        self.tide.as_deref()
    }

    pub fn read_tide(&self) -> Result<Option<Tide>> {
        let unit = self.tide_unit.map(|unit| match unit {
            Unit::M => 1.0,
            Unit::Cm => 0.01,
            Unit::Ft => FOOT,
        });
        let options = TideOptions { unit, utc_offset: self.tide_utc_offset };
        Ok(self.tide.as_ref().map(|path| Tide::read(path, options)).transpose()?)
    }

    pub fn settings(&self) -> Result<Settings> {
        let mut casts = Vec::new();
        for path in &self.svp {
            casts.extend(Cast::read_all(path)?);
        }
        if casts.len() > 1 && casts.iter().any(|cast| cast.time.is_none()) {
            return Err(Error::invalid("there are several profiles, and one does not say when it was taken")
                .with_help("give only one, or give them as .svp or .asvp"));
        }
        let vessel = self.vessel.as_deref().map(Vessel::read).transpose()?.unwrap_or_default();
        if self.sonar_depths && vessel.moves_soundings() {
            return Err(Error::invalid(
                "the vessel file's offsets cannot be applied to the sonar's own depths",
            )
            .with_help("drop --sonar-depths"));
        }
        let datum = match (vessel.heights, &self.tide) {
            (Heights::Waterline, Some(_)) => "the tide's datum",
            (Heights::Waterline, None) => "the water level at the time of each ping",
            (Heights::Altitude, None) => "the zero of the navigation's altitude",
            (Heights::Altitude, Some(_)) => {
                return Err(Error::invalid(
                    "the vessel file takes heights from the altitude, which holds the tide",
                )
                .with_help("drop --tide"));
            }
        };
        let shown = |path: &PathBuf| path.display().to_string();
        let (tide, sonar_depths) = (self.read_tide()?, self.sonar_depths);
        Ok(Settings {
            applied: Applied {
                profiles: self.svp.iter().map(shown).collect(),
                tide: self
                    .tide
                    .as_ref()
                    .map(shown)
                    .zip(tide.as_ref())
                    .map(|(file, tide)| format!("{file}, {tide}")),
                vessel: self.vessel.as_ref().map(shown),
                datum: datum.into(),
            },
            corrections: Corrections {
                casts,
                tide,
                vessel,
                sonar_depths,
                is_zone_stated: self.utm_zone.is_some(),
            },
            gridding: match self.method {
                Method::Cube => Gridding::Cube,
                Method::Mean => Gridding::Mean,
            },
            resolution: self.resolution,
            zone: self.utm_zone,
            writes_csv: self.soundings,
        })
    }
}
