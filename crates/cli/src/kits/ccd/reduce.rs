//! `oarsman ccd reduce`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Args;
use oarsman::{Directory, Error, Program, Result};
use oarsman_ccd::Calibration;
use oarsman_ccd::jobs::Job;
use oarsman_ccd::reduce::{Reduction, Settings, Summary};
use oarsman_ccd::sky::{Band, Catalogue, Pointing, declination, right_ascension};
use oarsman_ccd::sources::{Detection, MAX_APERTURES};

use super::calibration::CalibrationOptions;
use super::{complain, count_within, number_within, remove_on_interruption};
use crate::kits::placement::Placement;
use crate::text::{self, count, printable, say};

#[derive(Args)]
pub struct Reduce {
    /// Raw FITS frames, plain or packed
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The folder for each frame's NAME.fits and NAME.png
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Write only the calibrated pixels: no sky, sources or preview
    #[arg(long, conflicts_with_all = ["catalog", "subtract_sky", "aperture", "threshold", "min_area", "deblend", "mesh"])]
    calibrate_only: bool,
    /// Print a line of JSON for each frame
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    calibration: CalibrationOptions,
    /// Subtract this fringe template, scaled to each frame
    #[arg(long, value_name = "FILE")]
    fringe: Option<PathBuf>,
    /// Subtract the sky from the pixels that are written
    #[arg(long)]
    subtract_sky: bool,
    #[command(flatten)]
    sources: SourceOptions,
    #[command(flatten)]
    sky: SkyOptions,
    #[command(flatten)]
    placement: Placement,
}

#[derive(Args)]
#[command(next_help_heading = "Sources")]
struct SourceOptions {
    /// Detect above so many times the sky's noise, in the smoothed image
    #[arg(long, value_name = "SIGMA", default_value_t = Detection::default().threshold, value_parser = number_within(0.5, 1e6))]
    threshold: f32,
    /// The fewest pixels in a source
    #[arg(long, value_name = "N", default_value_t = Detection::default().min_area, value_parser = count_within(1, 1_000_000))]
    min_area: usize,
    /// The share of a blend's flux that makes a peak a source; 1 splits nothing
    #[arg(long, value_name = "SHARE", default_value_t = Detection::default().contrast, value_parser = number_within(0.0, 1.0))]
    deblend: f32,
    /// The side of the cells in which the sky is measured
    #[arg(long, value_name = "PIXELS", default_value_t = Detection::default().mesh, value_parser = count_within(16, 1024))]
    mesh: usize,
    /// Radii in pixels; FLUX is in the smallest whose diameter is three times the seeing
    #[arg(
        long, value_name = "RADIUS,…", value_delimiter = ',',
        default_values_t = Detection::default().apertures, value_parser = number_within(1.0, 200.0)
    )]
    aperture: Vec<f32>,
}

#[derive(Args)]
#[command(next_help_heading = "Astrometry and zero point")]
struct SkyOptions {
    /// Reference stars, as a CSV or FITS table with ra, dec and magnitudes
    #[arg(long, visible_alias = "catalogue", value_name = "FILE")]
    catalog: Option<PathBuf>,
    /// The rough centre, in degrees or as h:m:s,d:m:s [default: the header's]
    #[arg(long, value_name = "RA,DEC", requires = "catalog", value_parser = pointing)]
    pointing: Option<[f64; 2]>,
    /// The size of a pixel, within 2% [default: the header's]
    #[arg(long, value_name = "ARCSEC", requires = "catalog", value_parser = number_within(0.001, 300.0))]
    scale: Option<f32>,
    /// How far the pointing may be off
    #[arg(long, value_name = "ARCMIN", default_value_t = Pointing::default().search as f32, value_parser = number_within(0.1, 600.0))]
    search: f32,
    /// The column of reference magnitudes [default: the frame's filter]
    #[arg(long, value_name = "COLUMN", requires = "catalog")]
    band: Option<String>,
    /// Add a polynomial in this colour to the band, such as g-r
    #[arg(long, visible_alias = "color", value_name = "BLUE-RED", requires_all = ["band", "terms"], value_parser = colour)]
    colour: Option<[String; 2]>,
    /// Its coefficients, from the constant up
    #[arg(
        long, value_name = "C0,C1,…", value_delimiter = ',', allow_hyphen_values = true,
        requires = "colour", value_parser = number_within(-100.0, 100.0)
    )]
    terms: Vec<f32>,
}

fn pointing(text: &str) -> Result<[f64; 2], &'static str> {
    let place = text.split_once(',').and_then(|(ra, dec)| Some([right_ascension(ra)?, declination(dec)?]));
    place.ok_or("write it as 250.42,36.46 or 16:41:41,+36:27:36")
}

fn colour(text: &str) -> Result<[String; 2], &'static str> {
    text.split_once('-')
        .map(|(blue, red)| [blue, red].map(|band| band.trim().into()))
        .ok_or("write it as g-r")
}

impl Reduce {
    fn settings(&self) -> Result<Settings> {
        let SourceOptions { threshold, min_area, deblend: contrast, mesh, ref aperture } = self.sources;
        if aperture.len() > MAX_APERTURES {
            return Err(Error::invalid(format!("--aperture takes at most {MAX_APERTURES} radii")));
        }
        let (detection, sky) =
            (Detection { threshold, min_area, contrast, mesh, apertures: aperture.clone() }, &self.sky);
        let band = Band { name: sky.band.clone(), colour: sky.colour.clone(), terms: sky.terms.clone() };
        Ok(Settings {
            calibration: Calibration { fringe: self.fringe.clone(), ..self.calibration.resolve()? },
            detection: (!self.calibrate_only).then_some(detection),
            subtract_sky: self.subtract_sky,
            catalogue: sky.catalog.as_ref().map(|path| Catalogue::read(path, &band)).transpose()?,
            pointing: Pointing {
                centre: sky.pointing,
                scale: sky.scale.map(f64::from),
                search: sky.search.into(),
            },
            band,
        })
    }

    pub fn perform(self, directory: &Directory, program: Program) -> Result<ExitCode> {
        let (started, settings) = (Instant::now(), self.settings()?);
        let others: Vec<_> = self.sky.catalog.iter().chain(&self.calibration.instrument).cloned().collect();
        let reduction = Reduction::new(&self.files, &others, &self.out, &settings.calibration)?;
        remove_on_interruption(reduction.scratch.path())?;
        let pool = self.placement.pool(directory, program)?;
        let (mut failed, mut pixels, mut printed) = (0, 0, Ok(()));
        reduction.run(&mut Job::start(&pool, &settings)?, |frame, outcome| {
            match &outcome {
                Ok(summary) => {
                    pixels += summary.pixels;
                    summary
                        .warnings
                        .iter()
                        .for_each(|it| say!("warning: {}", printable(&format!("{}: {it}", frame.label()))));
                }
                Err(error) => {
                    failed += 1;
                    complain(error);
                }
            }
            // The frames are worth more than their summaries, so they go on if nobody reads those.
            if let (Ok(summary), Ok(())) = (outcome, &printed) {
                printed = self.print(&summary);
            }
        })?;
        let (reduced, time) = (count((reduction.frames.len() - failed) as u64, "frame"), started.elapsed());
        let rate = pixels as f64 / 1e6 / time.as_secs_f64();
        say!("{reduced} reduced, {failed} failed, in {} ({rate:.0} MPix/s)", text::duration(time));
        printed?;
        Ok(ExitCode::from(u8::from(failed > 0)))
    }

    fn print(&self, summary: &Summary) -> io::Result<()> {
        let mut out = text::stdout();
        if self.json {
            text::write_json(&mut out, summary)?;
            return out.flush();
        }
        let facts = [
            summary.sky.map(|sky| format!("sky {sky:.1}")),
            summary.sources.map(|sources| count(sources as u64, "source")),
            summary.fwhm.map(|fwhm| format!("FWHM {fwhm:.1} pixels")),
            summary
                .matches
                .zip(summary.residual)
                .map(|(matches, residual)| format!("{matches} matched to {residual:.3}\"")),
            summary.zero_point.map(|zero_point| format!("zero point {zero_point:.3}")),
        ];
        let facts = facts.into_iter().flatten().reduce(|all, fact| format!("{all}, {fact}"));
        writeln!(
            out,
            "{}: {}",
            printable(&summary.output.to_string_lossy()),
            facts.unwrap_or("calibrated".into())
        )?;
        out.flush()
    }
}
