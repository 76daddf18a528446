//! Which of a catalogue's magnitudes stand for a frame's filter.

use serde::{Deserialize, Serialize};

use super::Catalogue;
use crate::Result;
use crate::error::refuse;

const BANDS: [&str; 18] =
    ["u", "g", "r", "i", "z", "y", "U", "B", "V", "R", "I", "J", "H", "K", "Ks", "G", "BP", "RP"];
/// The name of a magnitude column that serves any filter.
const ANY: &str = "mag";
/// Lupton's (2005) transformations from SDSS to Johnson-Cousins: the band, the colour, and its terms.
const FROM_SDSS: [(&str, &str, [&str; 2], [f32; 2]); 4] = [
    ("B", "g", ["g", "r"], [0.2271, 0.3130]),
    ("V", "g", ["g", "r"], [-0.0038, -0.5784]),
    ("R", "r", ["g", "r"], [-0.0971, -0.1837]),
    ("I", "r", ["r", "i"], [-0.3820, -1.2444]),
];

/// The reference magnitude is the band's, plus a polynomial in the colour.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Band {
    /// By default it follows from the filter.
    pub name: Option<String>,
    pub colour: Option<[String; 2]>,
    /// From the constant up.
    pub terms: Vec<f32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Magnitudes {
    pub name: String,
    pub values: Vec<f32>,
    /// May be empty.
    pub errors: Vec<f32>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Role {
    Magnitude(String),
    Error(String),
}

/// Gives each star's magnitude in one filter.
pub(crate) struct Scale<'a> {
    pub description: String,
    band: &'a Magnitudes,
    colour: Option<[&'a Magnitudes; 2]>,
    terms: Vec<f32>,
}

/// Drops what a name has around its band, as `Vmag`, `mag_g` and `phot_g_mean_mag` do.
fn band_in(name: &str) -> &str {
    let band = without(name, &["phot_", "mag_"], &["_mean_mag", "MeanPSFMag", "_mag", "mag", "_m"]);
    if band.is_empty() || band.eq_ignore_ascii_case(ANY) || name.eq_ignore_ascii_case("magnitude") {
        ANY
    } else {
        band
    }
}

/// Less the first of `starts` and the first of `ends` that it has, in any case.
fn without<'a>(name: &'a str, starts: &[&str], ends: &[&str]) -> &'a str {
    let is = |part: &str, wanted: &str| part.eq_ignore_ascii_case(wanted);
    let name = starts
        .iter()
        .find_map(|it| name.split_at_checked(it.len()).filter(|(start, _)| is(start, it)))
        .map_or(name, |it| it.1);
    let end =
        |it: &&str| name.split_at_checked(name.len().checked_sub(it.len())?).filter(|(_, end)| is(end, it));
    ends.iter().find_map(end).map_or(name, |(rest, _)| rest)
}

/// The columns that hold magnitudes or their errors.
pub(super) fn roles(names: &[String], asked: &Band) -> Vec<(usize, Role)> {
    let has = |band: &str| names.iter().any(|name| band_in(name).eq_ignore_ascii_case(band));
    // Case tells r from R and g from G, unless the set is plainly Sloan's and was only written in capitals.
    let is_sloan =
        ["g", "r", "i", "z"].into_iter().all(has) && !names.iter().any(|name| band_in(name) == "g");
    let band_of = |name: &str| {
        let band = band_in(name);
        if name.to_lowercase().starts_with("phot_") {
            return Some(band.to_uppercase());
        }
        let mut known = BANDS.into_iter().chain([ANY]);
        let exact = known.clone().find(|&known| known == band && !is_sloan);
        let known = exact.or_else(|| known.find(|known| known.eq_ignore_ascii_case(band)));
        known.or(asked.names().any(|it| band_in(it) == band).then_some(band)).map(String::from)
    };
    let role = |name: &String| match without(name, &["e_", "err_"], &["_error", "error", "_err", "err"]) {
        rest if rest == name => band_of(name).map(Role::Magnitude),
        rest => band_of(rest).map(Role::Error),
    };
    let is_flux =
        |name: &str| name.to_lowercase().starts_with("phot_") && !name.to_lowercase().contains("_mean_mag");
    names
        .iter()
        .enumerate()
        .filter(|(_, name)| !is_flux(name))
        .filter_map(|(place, name)| Some((place, role(name)?)))
        .collect()
}

impl Band {
    fn names(&self) -> impl Iterator<Item = &String> {
        self.name.iter().chain(self.colour.iter().flatten())
    }

    pub(super) fn check(&self, catalogue: &Catalogue) -> Result<()> {
        match self.names().find(|name| catalogue.asked(name).is_none()) {
            Some(name) => {
                refuse!("the catalogue has no magnitudes `{name}`"; "it has {}", catalogue.band_names())
            }
            None => Ok(()),
        }
    }

    /// The error says why there is none.
    pub(crate) fn scale<'a>(&self, catalogue: &'a Catalogue, filter: Option<&str>) -> Result<Scale<'a>> {
        let scale = |band: &str,
                     colour: Option<[&str; 2]>,
                     terms: &[f32],
                     find: &dyn Fn(&str) -> Option<&'a Magnitudes>| {
            let colour = colour.map_or(Some(None), |[blue, red]| Some(Some([find(blue)?, find(red)?])))?;
            let band = find(band)?;
            let mut description = band.name.clone();
            if let Some([blue, red]) = colour {
                description += &format!(" + polynomial {terms:?} of {}-{}", blue.name, red.name);
            }
            Some(Scale { description, band, colour, terms: terms.into() })
        };
        let exact = |name: &str| catalogue.bands.iter().find(|band| band.name == name);
        let by_filter = || {
            let words = filter.unwrap_or_default().split(|letter: char| !letter.is_alphanumeric());
            let band = words.rev().find_map(|word| BANDS.into_iter().find(|&band| band == word))?;
            let converted = FROM_SDSS.iter().find(|(to, ..)| *to == band);
            scale(band, None, &[], &exact).or_else(|| {
                converted.and_then(|(_, from, colour, terms)| scale(from, Some(*colour), terms, &exact))
            })
        };
        let colour = self.colour.as_ref().map(|[blue, red]| [blue.as_str(), red.as_str()]);
        let found = match &self.name {
            Some(name) => scale(name, colour, &self.terms, &|name| catalogue.asked(name)),
            None => by_filter().or_else(|| scale(ANY, None, &[], &exact)),
        };
        let Some(found) = found else {
            let (bands, filter) = (catalogue.band_names(), filter.unwrap_or("unknown"));
            refuse!("its filter is {filter}, and the catalogue has {bands}; give --band");
        };
        Ok(found)
    }
}

impl Catalogue {
    /// By the column's name or the band's.
    fn asked(&self, name: &str) -> Option<&Magnitudes> {
        let name = band_in(name);
        let exact = self.bands.iter().find(|band| band.name == name);
        exact.or_else(|| self.bands.iter().find(|band| band.name.eq_ignore_ascii_case(name)))
    }

    fn band_names(&self) -> String {
        let names: Vec<_> = self.bands.iter().map(|band| band.name.as_str()).collect();
        if names.is_empty() { "no magnitudes".into() } else { names.join(", ") }
    }
}

impl Scale<'_> {
    /// NaN if the star lacks one, and its error.
    pub fn magnitude(&self, star: usize) -> (f32, f32) {
        let colour = self.colour.map_or(0.0, |[blue, red]| blue.values[star] - red.values[star]);
        let correction = self.terms.iter().rev().fold(0.0, |sum, term| sum * colour + term);
        (self.band.values[star] + correction, self.band.errors.get(star).copied().unwrap_or(0.0))
    }
}
