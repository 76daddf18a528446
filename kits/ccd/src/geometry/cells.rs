//! Detectors that are a grid of cells, each with an extension and an amplifier of its own.

use serde::{Deserialize, Serialize};

use super::{Amplifier, Instrument, Section};
use crate::Result;
use crate::error::refuse;
use crate::fits::FitsFile;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Cells {
    grid: [u8; 2],
    /// The name of a cell's extension, with `{x}` and `{y}`. Cell (0, 0) is at the top left.
    extension: String,
    /// Its value has a letter for each cell, row by row.
    mode_key: Option<String>,
    science_mode: Option<char>,
    /// The first that fits the cells is taken.
    layouts: Vec<CellLayout>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CellLayout {
    pub binning: u32,
    data: Section,
    overscan: Section,
    pitch: [f32; 2],
    pub size: [usize; 2],
}

impl Cells {
    pub fn amplifiers(
        &self,
        file: &FitsFile,
        instrument: &Instrument,
    ) -> Result<(Vec<Amplifier>, &CellLayout)> {
        let [columns, rows] = self.grid;
        let units: Vec<_> =
            file.science().map(|unit| (unit.0.text("EXTNAME").unwrap_or_default(), unit)).collect();
        let size = units.first().map_or([0, 0], |(_, (_, image))| [image.width, image.height]);
        let Some(layout) = self.layouts.iter().find(|it| it.data.fits(size) && it.overscan.fits(size)) else {
            refuse!(
                "its cells of {} x {} pixels fit no layout of instrument {}",
                size[0],
                size[1],
                instrument.name
            );
        };
        let modes = self.mode_key.as_ref().and_then(|key| file.hdus[0].header.text(key)).unwrap_or_default();
        let mut modes = modes.chars();
        let mut amplifiers = Vec::new();
        for (x, y) in (0..rows).flat_map(|y| (0..columns).map(move |x| (x, y))) {
            let name = self.extension.replace("{x}", &x.to_string()).replace("{y}", &y.to_string());
            let Some((_, (header, image))) =
                units.iter().find(|(other, _)| other.eq_ignore_ascii_case(&name))
            else {
                refuse!("the file is truncated: it has no extension for cell {name}"; "copy or download it again");
            };
            let start = [f32::from(x) * layout.pitch[0], f32::from(rows - 1 - y) * layout.pitch[1]];
            let start = start.map(|start| start.ceil() as u32 as usize);
            let amplifier =
                Amplifier::new(header, image, instrument, layout.data, Some(layout.overscan), "")?;
            amplifiers.push(Amplifier {
                place: Section::new(start, layout.data.size),
                is_live: modes.next().zip(self.science_mode).is_none_or(|(mode, science)| mode == science),
                ..amplifier
            });
        }
        Ok((amplifiers, layout))
    }
}
