//! Finds the amplifiers in an image, and their places on the detector.

use serde::{Deserialize, Serialize};

use super::{Instrument, Section};
use crate::Result;
use crate::error::refuse;
use crate::fits::{Header, Image};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Amplifier {
    pub image: Image,
    pub data: Section,
    pub overscan: Option<Section>,
    /// Where the data go on the detector, pixel by pixel in the order of both sections.
    pub place: Section,
    pub gain: Option<f32>,
    pub nonlinearity: [f32; 2],
    /// In raw units.
    pub saturation: Option<f32>,
    /// A dead or guiding cell gives no pixels.
    pub is_live: bool,
}

impl Amplifier {
    /// One that gives a whole image as it is.
    pub(crate) fn ideal(image: Image) -> Self {
        let whole = Section::new([0, 0], [image.width, image.height]);
        let (overscan, gain, nonlinearity, saturation) = Default::default();
        Self { image, data: whole, place: whole, overscan, gain, nonlinearity, saturation, is_live: true }
    }

    /// `letter` ends the keywords of one amplifier among several in an image.
    pub(super) fn new(
        header: &Header,
        image: &Image,
        instrument: &Instrument,
        data: Section,
        overscan: Option<Section>,
        letter: &str,
    ) -> Result<Self> {
        let size = [image.width, image.height];
        data.check_within(size, "the data section")?;
        overscan.iter().try_for_each(|overscan| overscan.check_within(size, "the overscan section"))?;
        let positive =
            |key: &str| header.number(key).map(|number| number as f32).filter(|&number| number > 0.0);
        let gain = match &instrument.keys.gain {
            Some(key) => positive(&format!("{key}{letter}")),
            // Where both are given, GAIN is a setting of the camera.
            None => positive("EGAIN").or_else(|| positive(&format!("GAIN{letter}"))),
        };
        let stated = positive(&format!("SATURAT{letter}")).or_else(|| positive("SATURATE"));
        Ok(Self {
            image: image.clone(),
            data,
            overscan,
            place: Section::new(data.start, data.size),
            gain,
            nonlinearity: instrument.nonlinearity.unwrap_or_default(),
            saturation: instrument.saturation.into_iter().chain(stated).chain(image.full_scale()).next(),
            is_live: true,
        })
    }

    /// Those of one image, side by side.
    pub(super) fn all_in(header: &Header, image: &Image, instrument: &Instrument) -> Result<Vec<Self>> {
        let letters = ('A'..='Z').map(String::from).chain(std::iter::repeat(String::new()));
        let mut amplifiers = Vec::new();
        for (sections, letter) in instrument.amplifiers.iter().zip(letters.clone()) {
            let letter = if instrument.amplifiers.len() > 1 { &letter } else { "" };
            let amplifier = Self::new(header, image, instrument, sections.data, sections.overscan, letter)?;
            let place =
                sections.place.unwrap_or(Section { reversed: sections.data.reversed, ..amplifier.place });
            if place.size != sections.data.size {
                refuse!("the data {} and their place {place} differ in size", sections.data);
            }
            amplifiers.push(Self { place, ..amplifier });
        }
        for letter in letters.take(if amplifiers.is_empty() { 26 } else { 0 }) {
            let Some(data) = Section::from_header(header, &format!("DATASEC{letter}"))? else { break };
            let overscan = Section::from_header(header, &format!("BIASSEC{letter}"))?;
            amplifiers
                .push(Self { place: data, ..Self::new(header, image, instrument, data, overscan, &letter)? });
        }
        if amplifiers.is_empty() {
            let (data, overscan) = sections(header, image, instrument)?;
            amplifiers.push(Self::new(header, image, instrument, data, overscan, "")?);
        }
        if instrument.amplifiers.iter().all(|sections| sections.place.is_none()) {
            close_gaps(&mut amplifiers);
        }
        Ok(amplifiers)
    }

    /// Joins the images of one detector by their CCDSEC or DETSEC, unless those do not tile it.
    pub(super) fn joined(images: &[(&Header, Vec<Self>)]) -> Option<Vec<Self>> {
        ["CCDSEC", "DETSEC"].into_iter().find_map(|key| {
            let mut joined: Vec<Self> = Vec::new();
            for (header, amplifiers) in images {
                let ([amplifier], unbinned) = (&amplifiers[..], Section::from_header(header, key).ok()??)
                else {
                    return None;
                };
                let size = amplifier.data.size;
                let start =
                    [0, 1].map(|axis| unbinned.start[axis] / (unbinned.size[axis] / size[axis]).max(1));
                let place = Section { start, size, reversed: unbinned.reversed };
                if joined.iter().any(|other| other.place.overlaps(&place)) {
                    return None;
                }
                joined.push(Self { place, ..amplifier.clone() });
            }
            close_gaps(&mut joined);
            Some(joined)
        })
    }
}

/// The data and the overscan of an image with one amplifier.
fn sections(header: &Header, image: &Image, instrument: &Instrument) -> Result<(Section, Option<Section>)> {
    let size = [image.width, image.height];
    let stated = |key: &str| {
        let section = Section::from_header(header, key)?;
        section.iter().try_for_each(|section| section.check_within(size, key)).map(|()| section)
    };
    let data = stated("TRIMSEC")?.map_or_else(|| stated("DATASEC"), |data| Ok(Some(data)))?;
    let counted = || {
        let columns = header.count(instrument.keys.overscan_columns.as_ref()?).filter(|&count| count > 0)?;
        let start = data.map_or(image.width.checked_sub(columns), |data| Some(data.range(0).end))?;
        Some(Section::new([start, 0], [columns.min(image.width), image.height])).filter(|it| it.fits(size))
    };
    let overscan = stated("BIASSEC")?.or_else(counted);
    let beside = |overscan: Section| {
        let axis = usize::from(overscan.size[0] * size[1] > overscan.size[1] * size[0]);
        let (before, end) = (overscan.start[axis], overscan.range(axis).end);
        let mut data = Section::new([0, 0], size);
        (data.start[axis], data.size[axis]) =
            if before >= size[axis] - end { (0, before) } else { (end, size[axis] - end) };
        Some(data).filter(|data| data.size[axis] > 0)
    };
    Ok((data.or_else(|| overscan.and_then(beside)).unwrap_or(Section::new([0, 0], size)), overscan))
}

/// Moves places together, over the columns and rows that none of them has.
fn close_gaps(amplifiers: &mut [Amplifier]) {
    for axis in 0..2 {
        let mut places: Vec<_> = amplifiers.iter_mut().map(|amplifier| &mut amplifier.place).collect();
        places.sort_by_key(|place| place.start[axis]);
        let (mut end, mut skipped) = (0, 0);
        for place in places {
            skipped += place.start[axis].saturating_sub(end);
            end = end.max(place.range(axis).end);
            place.start[axis] -= skipped;
        }
    }
}
