//! Species data: the built-in table, and users' own files.

mod cards;
mod chemkin;
mod nasa;
mod species;
mod suggest;
mod table;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, Result, quoted};
use crate::files::read_text;
use crate::lanes::Lanes;
pub use species::Species;
pub(crate) use species::{ELECTRON, Element, Powers, symbol};

/// In kPa. All data are brought to this standard pressure as they are read.
pub(crate) const BAR: f64 = 100.0;
const ATMOSPHERE: f64 = 101.325;
const MOST_FILE_BYTES: u64 = 64 << 20;

/// A set of species, in the order of their source.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<Arc<Species>>", into = "Vec<Arc<Species>>")]
pub struct Thermo {
    species: Vec<Arc<Species>>,
    places: HashMap<String, usize>,
    /// A bit for each element of each species, which elements may share. It spares a search most of the species.
    sketches: Vec<u128>,
    is_builtin: bool,
}

impl Thermo {
    /// NASA Glenn's coefficients, parsed on the first call.
    pub fn builtin() -> &'static Arc<Self> {
        static BUILTIN: LazyLock<Arc<Thermo>> = LazyLock::new(|| {
            let species = table::parse(include_str!("../../data/nasa-glenn.tsv"));
            let thermo =
                species.expect("a test reads the built-in table").into_iter().map(Arc::new).collect();
            Arc::new(Thermo { is_builtin: true, ..thermo })
        });
        &BUILTIN
    }

    /// Reads files in turn, and a later one's species replace those of an earlier one. The name `builtin`, or an
    /// empty list, stands for [`Self::builtin`].
    pub fn load(files: &[impl AsRef<Path>], standard_pressure: Option<f64>) -> Result<Arc<Self>> {
        if files.is_empty() {
            return Ok(Self::builtin().clone());
        }
        let mut species = Vec::new();
        for file in files.iter().map(AsRef::as_ref) {
            if file == Path::new("builtin") {
                species.extend_from_slice(&Self::builtin().species);
            } else {
                let thermo = Self::parse(&read_text(file, MOST_FILE_BYTES)?, standard_pressure);
                species.extend(thermo.map_err(|error| error.about(file.display()))?.species);
            }
        }
        Ok(Arc::new(species.into()))
    }

    /// Reads NASA's thermo.inp format, whose standard pressure is 1 bar, or CHEMKIN's, whose is 1 atm.
    /// `standard_pressure`, in kPa, overrides that.
    pub fn parse(text: &str, standard_pressure: Option<f64>) -> Result<Self> {
        if let Some(pressure) = standard_pressure.filter(|it| !it.is_normal() || *it < 0.0) {
            return Err(Error::invalid(format!("a standard pressure must be above zero, not {pressure}")));
        }
        let text = text.replace("\r\n", "\n");
        let cards = cards::of_thermo_section(&text);
        let (mut species, usual_pressure) = if nasa::recognises(&cards) {
            (nasa::parse(&cards)?, BAR)
        } else {
            (chemkin::parse(&cards)?, ATMOSPHERE)
        };
        let entropy_shift = Lanes([standard_pressure.unwrap_or(usual_pressure) / BAR]).ln().0[0];
        for fit in species.iter_mut().filter(|it| it.is_gas).flat_map(|it| &mut it.fits) {
            fit.coefficients[8] += entropy_shift;
        }
        if species.is_empty() {
            return Err(Error::invalid("there are no species in it").with_help(cards::FORMATS));
        }
        Ok(species.into_iter().map(Arc::new).collect())
    }

    pub fn species(&self) -> &[Arc<Species>] {
        &self.species
    }

    pub(crate) fn is_builtin(&self) -> bool {
        self.is_builtin
    }

    /// The species that hold no other elements.
    pub(crate) fn made_of(&self, elements: &[Element]) -> impl Iterator<Item = &Arc<Species>> {
        let others = !sketch(elements.iter().copied());
        let likely = self.species.iter().zip(&self.sketches).filter(move |(_, sketch)| *sketch & others == 0);
        likely.map(|(species, _)| species).filter(|species| species.is_made_of(elements))
    }

    pub fn find(&self, name: &str) -> Option<&Arc<Species>> {
        self.places.get(name).map(|&place| &self.species[place])
    }

    /// As [`Self::find`], with suggestions if there is no such species.
    pub fn get(&self, name: &str) -> Result<&Arc<Species>> {
        self.find(name).ok_or_else(|| {
            let help = match suggest::similar(&self.species, name) {
                similar if similar.is_empty() => "`oarsman chem species` lists the known ones".into(),
                similar => format!("did you mean {}?", similar.join(" or ")),
            };
            Error::new(ErrorKind::UnknownSpecies, format!("there is no species {}", quoted(name)))
                .with_help(help)
        })
    }

    /// In the format of the built-in table.
    pub fn to_table(&self) -> String {
        self.species.iter().map(|species| table::line(species)).collect()
    }
}

fn sketch(elements: impl Iterator<Item = Element>) -> u128 {
    elements.fold(0, |sketch, element| sketch | 1 << (u16::from_be_bytes(element) % 127))
}

impl FromIterator<Arc<Species>> for Thermo {
    fn from_iter<I: IntoIterator<Item = Arc<Species>>>(all: I) -> Self {
        let (mut thermo, all) = (Self::default(), all.into_iter());
        thermo.places.reserve(all.size_hint().0);
        for species in all {
            let place = *thermo.places.entry(species.name.clone()).or_insert(thermo.species.len());
            match thermo.species.get_mut(place) {
                Some(earlier) => *earlier = species,
                None => thermo.species.push(species),
            }
        }
        thermo.sketches = thermo.species.iter().map(|it| sketch(it.formula.iter().map(|it| it.0))).collect();
        thermo
    }
}

impl From<Vec<Arc<Species>>> for Thermo {
    fn from(species: Vec<Arc<Species>>) -> Self {
        species.into_iter().collect()
    }
}

impl From<Thermo> for Vec<Arc<Species>> {
    fn from(thermo: Thermo) -> Self {
        thermo.species
    }
}
