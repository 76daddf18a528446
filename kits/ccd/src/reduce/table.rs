//! The catalogue of a frame's sources.

use std::f32::consts::PI;
use std::fs::File;

use super::detector::Findings;
use crate::Result;
use crate::fits::{Column, Value, write_table};
use crate::geometry::Detector;
use crate::sources::{Source, flags};
use crate::statistics::median_of;

pub(super) struct Row<'a> {
    /// From 1, as its extension is numbered.
    detector: usize,
    pub source: &'a Source,
    /// Within the frame's aperture.
    pub flux: f32,
    pub flux_error: f32,
    pub flags: u16,
    /// These are NaN where they are not known.
    pub place: [f64; 2],
    pub separation: f32,
    /// The magnitude and its error.
    pub reference: (f32, f32),
}

impl<'a> Row<'a> {
    /// `aperture` is the index and the radius.
    pub fn all_of(
        index: usize,
        detector: &Detector,
        found: &'a Findings,
        aperture: (usize, f32),
        is_in_electrons: bool,
    ) -> impl Iterator<Item = Self> {
        let sky_variance = PI * (aperture.1 * found.sky.unwrap_or_default()[1]).powi(2);
        let gain = median_of(detector.amplifiers.iter().filter_map(|amplifier| amplifier.gain));
        let gain = if is_in_electrons { 1.0 } else { gain.unwrap_or(f32::INFINITY) };
        found.sources.iter().map(move |source| Self {
            detector: index + 1,
            source,
            flux: source.fluxes[aperture.0],
            flux_error: (sky_variance + source.fluxes[aperture.0].max(0.0) / gain).sqrt(),
            flags: source.flags | if source.clearance < aperture.1 { flags::APERTURE_INCOMPLETE } else { 0 },
            place: [f64::NAN; 2],
            separation: f32::NAN,
            reference: (f32::NAN, f32::NAN),
        })
    }
}

fn column<'a, 'r, const BYTES: usize>(
    (name, unit, comment): (&'static str, &'a str, &'static str),
    kind: char,
    bytes: impl Fn(&Row<'r>) -> [u8; BYTES] + 'a,
) -> Column<'a, Row<'r>> {
    Column {
        name,
        unit,
        comment,
        form: (1, kind),
        cell: Box::new(move |row, out| out.extend_from_slice(&bytes(row))),
    }
}

/// `scale` is the zero point and the exposure time, and `unit` that of the pixels.
pub(super) fn write(
    file: &File,
    offset: usize,
    rows: &[Row],
    radii: &[f32],
    scale: Option<(f32, f64)>,
    unit: &str,
) -> Result<()> {
    let float = |label, value: fn(&Row) -> f32| column(label, 'E', move |row| value(row).to_be_bytes());
    let magnitude =
        move |row: &Row| scale.map_or(f32::NAN, |(zero_point, seconds)| zero_point + row.magnitude(seconds));
    let columns = [
        column(("DETECTOR", "", "the number of its image, from 1"), 'I', |row| {
            (row.detector as i16).to_be_bytes()
        }),
        float(("X", "pixel", "windowed centre, from 1"), |row| row.source.centre[0]),
        float(("Y", "pixel", ""), |row| row.source.centre[1]),
        column(("RA", "deg", "NaN without a fitted WCS"), 'D', |row| row.place[0].to_be_bytes()),
        column(("DEC", "deg", ""), 'D', |row| row.place[1].to_be_bytes()),
        float(("FLUX", unit, "within the radius APERTURE"), |row| row.flux),
        float(("FLUX_ERR", unit, ""), |row| row.flux_error),
        column(("MAG", "mag", "NaN without a zero point"), 'E', move |row| magnitude(row).to_be_bytes()),
        float(("MAG_ERR", "mag", ""), |row| row.magnitude_error()),
        column(("FLAGS", "", "2 blend, 4 saturated, 8 edge, 16 cut aperture"), 'I', |row| {
            row.flags.to_be_bytes()
        }),
        float(("FWHM", "pixel", ""), |row| row.source.fwhm),
        float(("PEAK", unit, "above the sky"), |row| row.source.peak),
        Column {
            name: "FLUX_APER",
            unit,
            comment: "within the radii APER1, APER2 and so on",
            form: (radii.len(), 'E'),
            cell: Box::new(|row: &Row, out| {
                row.source.fluxes[..radii.len()].iter().for_each(|it| out.extend(it.to_be_bytes()))
            }),
        },
        float(("X_ISO", "pixel", "barycentre of the pixels over the threshold"), |row| {
            row.source.barycentre[0]
        }),
        float(("Y_ISO", "pixel", ""), |row| row.source.barycentre[1]),
        float(("FLUX_ISO", unit, ""), |row| row.source.isophotal_flux),
        column(("AREA", "", "their number"), 'J', |row| row.source.area.to_be_bytes()),
        float(("A", "pixel", "their deviation along the major axis"), |row| row.source.ellipse[0]),
        float(("B", "pixel", ""), |row| row.source.ellipse[1]),
        float(("THETA", "deg", "the major axis, from x toward y"), |row| row.source.ellipse[2]),
        float(("REF_SEP", "arcsec", "to the matched reference star"), |row| row.separation),
        float(("REF_MAG", "mag", "its magnitude in the frame's filter"), |row| row.reference.0),
    ];
    let radii =
        (1..).zip(radii).map(|(number, &radius)| (format!("APER{number}"), radius.into(), "[pixel] radius"));
    let cards: Vec<_> = [("EXTNAME".into(), Value::from("SOURCES"), "")].into_iter().chain(radii).collect();
    write_table(file, offset, &cards, &columns, rows)
}
