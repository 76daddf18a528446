//! The last step: gathers a frame's findings, fits what needs them all, and completes its outputs.

use std::fs::File;
use std::path::Path;

use super::detector::Findings;
use super::plan::{Plan, trim_wcs};
use super::table::{self, Row};
use super::{IMAGE, PREVIEW, Reducer, Summary, zero_point};
use crate::Result;
use crate::error::InFile;
use crate::fits::Header;
use crate::geometry::Frame;
use crate::sky::{self, Fit, Match, References, Wcs};
use crate::statistics::median_of;

impl Reducer {
    pub(super) fn finish(
        &mut self,
        plan: &Plan,
        found: &[Findings],
        fringe_scale: Option<f32>,
        folder: &Path,
    ) -> Result<Summary> {
        if let Some(catalogue) = self.settings.catalogue.take() {
            self.references = Some(References::new(catalogue));
        }
        let (frame, path) = (&plan.frame, folder.join(IMAGE));
        let [sky, noise] =
            [0, 1].map(|part| median_of(found.iter().filter_map(|found| Some(found.sky?[part]))));
        let mut summary = Summary {
            input: frame.files.paths.clone(),
            detectors: found.len(),
            pixels: frame.detectors.iter().map(|detector| detector.size[0] * detector.size[1]).sum(),
            saturated_pixels: found.iter().map(|found| found.saturated_pixels).sum(),
            sky,
            noise,
            fringe_scale,
            ..Summary::default()
        };
        if self.settings.calibration.fringe.is_some() && fringe_scale.is_none() {
            summary
                .warnings
                .push("no fringes were removed: the template has no crests on good pixels".into());
        }
        let file = File::options().write(true).open(&path).in_file(&path)?;
        let (mut results, mut fits) = (Header::default(), Vec::new());
        if let Some(detection) = &self.settings.detection {
            let with_noise = found
                .iter()
                .flat_map(|it| it.sources.iter().map(|source| (source, it.sky.unwrap_or_default()[1])));
            summary.fwhm = zero_point::seeing(with_noise);
            let chosen = zero_point::aperture(&detection.apertures, summary.fwhm);
            let aperture = (chosen, detection.apertures[chosen]);
            let rows = frame.detectors.iter().zip(found).enumerate();
            let rows = rows.flat_map(|(index, (it, found))| {
                Row::all_of(index, it, found, aperture, self.settings.calibration.gain)
            });
            let mut rows: Vec<Row> = rows.collect();
            (summary.sources, summary.aperture) = (Some(rows.len()), Some(aperture.1));
            results.set("DETTHRSH", detection.threshold, "detection threshold, in units of SKYNOISE");
            results.set("SKYSUB", self.settings.subtract_sky, "sky subtracted");
            if let Some(references) = &self.references {
                fits = self.tie_to_sky(references, frame, found, &mut rows, &mut summary, &mut results);
            }
            let unit = frame.detectors[0].header.text("BUNIT").unwrap_or_default();
            let scale = summary.zero_point.zip(frame.exposure.seconds);
            table::write(&file, plan.layout.end, &rows, &detection.apertures, scale, &unit).in_file(&path)?;

            let (level, preview) = (sky.filter(|_| !self.settings.subtract_sky), folder.join(PREVIEW));
            let thumbnails = found.iter().map(|found| &found.thumbnail);
            plan.arrangement
                .draw(thumbnails, level.unwrap_or(0.0), noise.unwrap_or(1.0), &preview)
                .in_file(&preview)?;
            summary.preview = Some(preview);
        }
        summary.write(&mut results);
        self.write_headers(plan, &results, &fits, &file).in_file(&path)?;
        Ok(summary)
    }

    /// Fits the astrometry and the zero point. What fails becomes a warning.
    fn tie_to_sky(
        &self,
        references: &References,
        frame: &Frame,
        found: &[Findings],
        rows: &mut [Row],
        summary: &mut Summary,
        results: &mut Header,
    ) -> Vec<Option<Fit>> {
        results.set("REFCAT", references.catalogue.name.as_str(), "");
        let sources: Vec<_> = found.iter().map(|found| &found.sources[..]).collect();
        let fits = match sky::solve(frame, &sources, references, &self.settings.pointing) {
            Ok(fits) => fits,
            Err(cause) => {
                summary.warnings.push(format!("no astrometric solution: {cause}"));
                return Vec::new();
            }
        };
        let scale = self.settings.band.scale(&references.catalogue, frame.exposure.filter.as_deref());
        let mut rest = &mut *rows;
        for ((detector, sources), fit) in frame.detectors.iter().zip(sources).zip(&fits) {
            let rows = rest.split_off_mut(..sources.len()).unwrap_or_default();
            let Some(Fit { wcs, matches }) = fit else {
                summary.warnings.push(format!("no astrometric solution for detector {}", detector.name));
                continue;
            };
            rows.iter_mut()
                .for_each(|row| row.place = wcs.direction(row.source.centre.map(f64::from)).degrees());
            for &Match { source, star, arcseconds } in matches {
                rows[source].separation = arcseconds;
                scale.iter().for_each(|scale| rows[source].reference = scale.magnitude(star));
            }
        }
        summary.solved = fits.iter().all(Option::is_some);
        summary.matches = Some(fits.iter().flatten().map(|fit| fit.matches.len()).sum());
        summary.residual = median_of(rows.iter().map(|row| row.separation));
        match scale.and_then(|scale| Ok((zero_point::zero_point(rows, frame.exposure.seconds)?, scale))) {
            Ok((estimate, scale)) => {
                (summary.zero_point, summary.zero_point_scatter) =
                    (Some(estimate.value), Some(estimate.spread));
                summary.zero_point_stars = Some(estimate.count);
                results.set("MAGZBAND", scale.description.as_str(), "");
            }
            Err(cause) => summary.warnings.push(format!("no zero point: {cause}")),
        }
        fits
    }

    fn write_headers(&self, plan: &Plan, results: &Header, fits: &[Option<Fit>], file: &File) -> Result<()> {
        // A frame that was reduced before has its old results.
        let renewed = |header: &Header| {
            let mut header = header.clone();
            header.remove(|key| {
                results.get(key).is_some() || key.starts_with("MAGZ") || key.starts_with("ASTR_")
            });
            Header::merged([&header, results])
        };
        if let Some(slot) = &plan.layout.primary {
            slot.write_header(file, &renewed(&plan.frame.header))?;
        }
        for (index, (slot, detector)) in plan.layout.images.iter().zip(&plan.frame.detectors).enumerate() {
            let mut header = renewed(&detector.header);
            if self.references.is_none() {
                trim_wcs(&mut header, detector);
            } else {
                let fit = fits.get(index).and_then(Option::as_ref);
                header.remove(Wcs::owns);
                header.set("ASTR_OK", fit.is_some(), "has an astrometric solution");
                if let Some(Fit { wcs, matches }) = fit {
                    wcs.write(&mut header);
                    let residual = median_of(matches.iter().map(|it| it.arcseconds));
                    header.set("ASTR_N", matches.len(), "sources that match a reference star");
                    header.set("ASTR_RES", residual.unwrap_or(f32::NAN), "[arcsec] their median separation");
                }
            }
            slot.write_header(file, &header)?;
        }
        Ok(file.sync_all()?)
    }
}

impl Summary {
    fn write(&self, header: &mut Header) {
        let numbers = [
            ("SKYLEVEL", self.sky, "median sky of the frame"),
            ("SKYNOISE", self.noise, "its standard deviation"),
            ("FRNGSCAL", self.fringe_scale, "multiple of the fringe template subtracted"),
            ("FWHM", self.fwhm, "[pixel] median width of stars"),
            ("APERTURE", self.aperture, "[pixel] radius for FLUX, MAG and MAGZERO"),
            ("MAGZERO", self.zero_point, "[mag] of one BUNIT a second in the aperture"),
            ("MAGZSIG", self.zero_point_scatter, "[mag] scatter of its stars"),
        ];
        numbers
            .into_iter()
            .for_each(|(key, number, comment)| header.set(key, number.unwrap_or(f32::NAN), comment));
        self.zero_point_stars
            .inspect(|&stars| header.set("MAGZNUM", stars, "stars that gave the zero point"));
        header.set("NSATPIX", self.saturated_pixels, "saturated pixels in the frame");
    }
}
