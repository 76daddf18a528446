//! Fits a WCS to each detector: one shift and rotation for the whole frame first, then each detector's own map.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

use super::affine::{Affine, Freedom};
use super::search::{Field, Reach, unique_matches};
use super::{Catalogue, Direction, Tangent, Wcs, declination, right_ascension};
use crate::Result;
use crate::error::refuse;
use crate::geometry::{Detector, Frame, Section};
use crate::grid::{Grid, Point, bounds, distance};
use crate::sources::{Source, flags};
use crate::statistics::median_of;

const ARCSECONDS: f64 = 3600.0;
/// The rotation that is tried before all others are.
const SMALL_ANGLE: f64 = 3.5 * PI / 180.0;
/// How far a detector may be from where its header puts it in the mosaic.
const DETECTOR_REACH: Reach = Reach { shift: 60.0, angle: 0.01 };
const SOURCES_IN_FIT: usize = 1000;
/// A detector with fewer stars or sources cannot confirm the frame's solution, nor speak against it.
const TOO_FEW_TO_TELL: usize = 12;

/// What the call says about where a frame is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pointing {
    /// RA and Dec in degrees, in place of the header's.
    pub centre: Option<Point>,
    /// Arcseconds for a pixel, in place of the header's.
    pub scale: Option<f64>,
    /// How many arcminutes the pointing may be off.
    pub search: f64,
}

impl Default for Pointing {
    fn default() -> Self {
        Self { centre: None, scale: None, search: 20.0 }
    }
}

pub(crate) struct References {
    pub catalogue: Catalogue,
    directions: Vec<Direction>,
}

pub(crate) struct Fit {
    pub wcs: Wcs,
    pub matches: Vec<Match>,
}

pub(crate) struct Match {
    pub source: usize,
    /// In the catalogue.
    pub star: usize,
    pub arcseconds: f32,
}

/// The reference stars around a frame, in arcseconds on its tangent plane.
struct Chart {
    tangent: Tangent,
    stars: Vec<usize>,
    points: Vec<Point>,
    grid: Grid,
    is_ranked: bool,
    tolerance: f64,
}

impl References {
    pub fn new(catalogue: Catalogue) -> Self {
        Self {
            directions: catalogue.places.iter().copied().map(Direction::from_degrees).collect(),
            catalogue,
        }
    }
}

/// The error says why the frame has no solution. A detector that contradicts the frame's has none either.
pub(crate) fn solve(
    frame: &Frame,
    sources: &[&[Source]],
    references: &References,
    pointing: &Pointing,
) -> Result<Vec<Option<Fit>>> {
    let starts = starts(frame, pointing)?;
    let outline =
        || frame.detectors.iter().zip(&starts).flat_map(|(it, wcs)| corners(it).map(|at| wcs.direction(at)));
    let first = Tangent::at(starts[0].direction(corners(&frame.detectors[0])[0]).degrees());
    let [low, high] = bounds(outline().map(|corner| first.project(corner)));
    let tangent = Tangent::at(first.direction([0, 1].map(|axis| low[axis].midpoint(high[axis]))).degrees());
    let least_cosine =
        (distance(low, high) / 2.0 + pointing.search / 60.0 + 0.02).min(60.0).to_radians().cos();
    let is_near = |&star: &usize| references.directions[star].cosine(tangent.centre) > least_cosine;
    let stars: Vec<usize> = (0..references.directions.len()).filter(is_near).collect();
    let [ra, dec] = tangent.centre.degrees();
    if stars.is_empty() {
        refuse!(
            "the catalogue has no star within {}' of the field at RA {ra:.4}, Dec {dec:.4}",
            pointing.search
        );
    }
    let points: Vec<_> = stars
        .iter()
        .map(|&it| tangent.project(references.directions[it]).map(|it| it * ARCSECONDS))
        .collect();
    let (is_ranked, tolerance) = (references.catalogue.is_ranked(), (1.2 * starts[0].scale()).max(1.0));
    let chart = Chart { grid: Grid::new(&points), tangent, stars, points, is_ranked, tolerance };

    let mut brightest: Vec<_> = (starts.iter().zip(sources))
        .flat_map(|(wcs, sources)| sources.iter().take(SOURCES_IN_FIT).map(move |source| (wcs, source)))
        .collect();
    brightest.sort_by(|one, other| other.1.isophotal_flux.total_cmp(&one.1.isophotal_flux));
    let brightest: Vec<_> =
        brightest.iter().take(SOURCES_IN_FIT).map(|(wcs, it)| chart.place(wcs, it)).collect();
    let field = chart.field(&brightest, bounds(outline().map(|corner| chart.project(corner))));
    let mut shifts =
        [0.1, 0.3, 1.0].map(|part| 60.0 * (part * pointing.search).max(pointing.search.min(2.0))).to_vec();
    shifts.dedup();
    let mut reaches = [SMALL_ANGLE, PI]
        .into_iter()
        .flat_map(|angle| shifts.iter().map(move |&shift| Reach { shift, angle }));
    let Some(map) = reaches.find_map(|reach| field.search(reach)) else {
        let (found, stars, scale) =
            (sources.iter().map(|it| it.len()).sum::<usize>(), chart.stars.len(), starts[0].scale());
        refuse!(
            "its {found} sources do not match the {stars} stars around RA {ra:.4}, Dec {dec:.4} at {scale:.3}\" a pixel"
        );
    };
    let is_mosaic = frame.detectors.len() > 1;
    let detectors = frame.detectors.iter().zip(starts).zip(sources);
    Ok(detectors
        .map(|((detector, start), sources)| chart.fit(detector, start, sources, map, is_mosaic))
        .collect())
}

fn corners(detector: &Detector) -> [Point; 4] {
    let [width, height] = detector.size.map(|length| length as f64 + 0.5);
    [[0.5, 0.5], [width, 0.5], [0.5, height], [width, height]]
}

/// From the headers' WCS, or else from the pointing, the scale and DETSEC, with north up as a first guess.
fn starts(frame: &Frame, pointing: &Pointing) -> Result<Vec<Wcs>> {
    let header = &frame.detectors[0].header;
    let stated = [["RA", "DEC"], ["OBJCTRA", "OBJCTDEC"], ["TELRA", "TELDEC"]]
        .into_iter()
        .find_map(|[ra, dec]| Some([right_ascension(&header.text(ra)?)?, declination(&header.text(dec)?)?]));
    let centre = pointing.centre.or(stated);
    let own = |detector: &Detector| Some(Wcs::from_header(&detector.header, centre)?.trimmed(detector.trim));
    let own: Option<Vec<Wcs>> = frame.detectors.iter().map(own).collect();
    let centre =
        centre.or(own.as_ref().map(|own| own[0].direction(corners(&frame.detectors[0])[0]).degrees()));
    if let Some(own) = own.filter(|_| pointing.scale.is_none()) {
        return Ok(own
            .into_iter()
            .map(|wcs| pointing.centre.into_iter().fold(wcs, Wcs::pointed_at))
            .collect());
    }
    let Some(centre) = centre else { refuse!("its header has no WCS and no RA and DEC; give --pointing") };
    let Some(scale) = pointing.scale.or(frame.exposure.pixel_scale) else {
        refuse!("its header has no WCS and no pixel scale; give --scale");
    };
    let (places, binning) = match &frame.detectors[..] {
        [only] => (Some(vec![Section::new([0, 0], only.size)]), None),
        all => (all.iter().map(Detector::in_mosaic).collect(), frame.exposure.binning),
    };
    let Some((whole, places)) = places.and_then(|places| Section::around(places.clone()).zip(Some(places)))
    else {
        refuse!("its detectors have no WCS and no DETSEC to place them in the mosaic");
    };
    let start = |place: &Section| {
        let signs = place.reversed.map(|is_reversed| if is_reversed { -1.0 } else { 1.0 });
        let crpix = [0, 1].map(|axis| {
            let to_middle =
                whole.start[axis] as f64 + (whole.size[axis] - 1) as f64 / 2.0 - place.place(axis, 0) as f64;
            1.0 + signs[axis] * to_middle / f64::from(binning.map_or(1, |it| it[axis].max(1)))
        });
        Wcs::linear(
            centre,
            crpix,
            [[-signs[0] * scale / ARCSECONDS, 0.0], [0.0, signs[1] * scale / ARCSECONDS]],
        )
    };
    Ok(places.iter().map(start).collect())
}

impl Chart {
    fn project(&self, direction: Direction) -> Point {
        self.tangent.project(direction).map(|degrees| degrees * ARCSECONDS)
    }

    fn place(&self, wcs: &Wcs, source: &Source) -> Point {
        self.project(wcs.direction(source.centre.map(f64::from)))
    }

    fn field<'a>(&'a self, sources: &'a [Point], footprint: [Point; 2]) -> Field<'a> {
        let Self { is_ranked, tolerance, .. } = *self;
        Field { sources, footprint, references: &self.points, grid: &self.grid, is_ranked, tolerance }
    }

    fn fit(
        &self,
        detector: &Detector,
        start: Wcs,
        sources: &[Source],
        mut map: Affine,
        is_mosaic: bool,
    ) -> Option<Fit> {
        let is_sound = |source: &&Source| source.flags & (flags::SATURATED | flags::AT_EDGE) == 0;
        let places: Vec<_> =
            sources.iter().filter(is_sound).take(SOURCES_IN_FIT).map(|it| self.place(&start, it)).collect();
        let moved = |map: &Affine| places.iter().map(|&place| map.apply(place)).collect::<Vec<_>>();
        let outline = corners(detector).map(|corner| self.project(start.direction(corner)));
        if is_mosaic {
            let footprint @ [low, high] = bounds(outline.map(|corner| map.apply(corner)));
            let stars =
                self.grid.within([0, 1].map(|it| low[it].midpoint(high[it])), distance(low, high) / 3.0);
            match self.field(&moved(&map), footprint).search(DETECTOR_REACH) {
                Some(own) => map = map.then(&own),
                None if stars.count().min(places.len()) < TOO_FEW_TO_TELL => {}
                None => return None,
            }
        }
        for tolerances in [3.0, 1.5, 1.0] {
            let moved = moved(&map);
            let matches = unique_matches(&moved, &self.grid, tolerances * self.tolerance);
            let limit = 3.0 * f64::from(median_of(matches.iter().map(|it| it.2 as f32)).unwrap_or(0.0));
            let close = matches.iter().filter(|&&(_, _, distance)| distance <= limit);
            let pairs: Vec<_> = close.map(|&(source, star, _)| [moved[source], self.points[star]]).collect();
            let fit = |(least, freedom)| Affine::fit(&pairs, freedom).filter(|_| pairs.len() >= least);
            [(12, Freedom::Full), (4, Freedom::Shift)]
                .into_iter()
                .find_map(fit)
                .inspect(|it| map = map.then(it));
        }
        // The map is carried over to the WCS by a lattice of pixels.
        let lattice = (0..25)
            .map(|it| [it % 5, it / 5])
            .map(|at| [0, 1].map(|it| f64::from(at[it]) / 4.0 * detector.size[it] as f64));
        let target = |pixel| {
            self.tangent.direction(map.apply(self.project(start.direction(pixel))).map(|it| it / ARCSECONDS))
        };
        let lattice: Vec<_> = lattice.map(|pixel| (pixel, target(pixel))).collect();
        let wcs = start.fitted(&lattice)?;
        let places: Vec<_> = sources.iter().map(|source| self.place(&wcs, source)).collect();
        let matches = unique_matches(&places, &self.grid, self.tolerance).into_iter();
        let matches = matches.map(|(source, star, distance)| Match {
            source,
            star: self.stars[star],
            arcseconds: distance as f32,
        });
        Some(Fit { wcs, matches: matches.collect() })
    }
}
