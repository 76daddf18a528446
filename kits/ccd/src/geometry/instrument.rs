//! Instrument files, which say what a camera's headers do not.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::Section;
use super::cells::Cells;
use crate::error::InFile;
use crate::fits::Header;
use crate::{Error, Result};

static SHIPPED: LazyLock<[Instrument; 3]> = LazyLock::new(|| {
    [
        "name = 'headers'",
        include_str!("../../instruments/nickel.toml"),
        include_str!("../../instruments/odi.toml"),
    ]
    .map(|text| toml::from_str(text).expect("the shipped instrument files are valid"))
});

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Instrument {
    pub name: String,
    /// Text that each of these keywords must contain, for a shipped instrument to be chosen.
    recognise: BTreeMap<String, String>,
    /// Arcseconds for an unbinned pixel.
    pub(super) pixel_scale: Option<f64>,
    pub(super) saturation: Option<f32>,
    /// The terms in v² and v³ that are added to a value v above the overscan.
    pub(crate) nonlinearity: Option<[f32; 2]>,
    /// Row i holds the share of each other amplifier's signal that shows in amplifier i.
    pub(super) crosstalk: Vec<Vec<f64>>,
    pub(super) bad: Vec<Section>,
    pub(super) keys: Keys,
    pub(super) cells: Option<Cells>,
    pub(super) amplifiers: Vec<Sections>,
    pub(super) detectors: BTreeMap<String, DetectorFacts>,
}

/// Header keywords, where they are not the usual ones.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Keys {
    pub frame: Option<String>,
    pub detector: Option<String>,
    pub exposure: Option<String>,
    pub filter: Option<String>,
    pub gain: Option<String>,
    pub binning: Option<[String; 2]>,
    /// Counts the overscan columns that follow the data.
    pub overscan_columns: Option<String>,
}

/// One of the amplifiers in each image.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Sections {
    pub data: Section,
    pub overscan: Option<Section>,
    pub place: Option<Section>,
}

/// The lists have an entry for each amplifier.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct DetectorFacts {
    pub gain: Vec<f32>,
    pub nonlinearity: Vec<[f32; 2]>,
    pub crosstalk: Vec<Vec<f64>>,
    pub bad: Vec<Section>,
    /// Numbers that replace the header's, such as those of a WCS.
    pub cards: BTreeMap<String, f64>,
}

impl Instrument {
    /// A shipped one by its name, or a file.
    pub fn load(name: &Path) -> Result<Self> {
        if let Some(shipped) = SHIPPED.iter().find(|it| name.as_os_str().eq_ignore_ascii_case(&it.name)) {
            return Ok(shipped.clone());
        }
        let help = "give a TOML file, or one of nickel, odi and headers";
        let file =
            std::fs::File::open(name).map_err(|error| Error::new(error).with_help(help)).in_file(name)?;
        let text = std::io::read_to_string(encoding_rs_io::DecodeReaderBytes::new(file)).in_file(name)?;
        let mut instrument: Self = toml::from_str(&text).map_err(Error::new).in_file(name)?;
        if instrument.name.is_empty() {
            instrument.name = name.file_stem().unwrap_or_default().to_string_lossy().into();
        }
        Ok(instrument)
    }

    /// The one that leaves everything to the headers.
    pub(super) fn plain() -> &'static Self {
        &SHIPPED[0]
    }

    fn recognises(&self, header: &Header) -> bool {
        let has = |(key, part): (&String, &String)| {
            header.text(key).is_some_and(|text| text.to_lowercase().contains(&part.to_lowercase()))
        };
        !self.recognise.is_empty() && self.recognise.iter().all(has)
    }
}

/// What the call says about the camera.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Camera {
    pub instrument: Option<Instrument>,
    /// Files with one value for this keyword are the detectors of one frame.
    pub group_by: Option<String>,
}

impl Camera {
    pub(crate) fn instrument_for(&self, header: &Header) -> &Instrument {
        let shipped = || SHIPPED.iter().find(|it| it.recognises(header)).unwrap_or(Instrument::plain());
        self.instrument.as_ref().unwrap_or_else(|| shipped())
    }
}
