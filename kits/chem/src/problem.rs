//! What a user asks for, and how it is spelled.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, quoted};

/// What is held fixed beside the pressure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// The temperature.
    #[default]
    Tp,
    /// The enthalpy, which is that of the reactants at the given temperature.
    Hp,
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim() {
            text if text.eq_ignore_ascii_case("tp") => Ok(Self::Tp),
            text if text.eq_ignore_ascii_case("hp") => Ok(Self::Hp),
            text => Err(Error::invalid(format!("the mode is tp or hp, not {}", quoted(text)))),
        }
    }
}

/// The species that may form.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Products {
    /// All that the reactants' elements allow. That includes ions only if a reactant is one.
    #[default]
    All,
    AllWithIons,
    /// Names with blanks, or commas, between them.
    Listed(String),
}

impl Products {
    /// An empty list means all.
    pub fn new(list: &str, with_ions: bool) -> Self {
        match list.trim() {
            "" if with_ions => Self::AllWithIons,
            "" => Self::All,
            list => Self::Listed(list.into()),
        }
    }
}

/// All that cells must share to be solved together. Each has its own temperature, pressure and amounts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Problem {
    pub mode: Mode,
    pub reactants: Vec<String>,
    pub products: Products,
}

/// Names and moles, parsed from text such as `1:CH4,2:O2,7.52:N2`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reactants {
    pub names: Vec<String>,
    pub moles: Vec<f64>,
}

impl FromStr for Reactants {
    type Err = Error;

    /// Names may hold commas, so a comma parts reactants only before an amount and its colon.
    fn from_str(text: &str) -> Result<Self> {
        let malformed = |cause: String| {
            Error::invalid(cause).with_help("write reactants as MOLES:NAME, as in 1:CH4,2:O2,7.52:N2")
        };
        let mut parts = text.split(':').map(str::trim);
        let (mut amount, mut reactants) = (parts.next().unwrap_or_default(), Self::default());
        let mut parts = parts.peekable();
        if parts.peek().is_none() {
            return match amount {
                "" => Err(malformed("there are no reactants".into())),
                name if name.contains(' ') => Err(malformed(format!("{} has no amounts", quoted(name)))),
                name => Ok(Self { names: vec![name.into()], moles: vec![1.0] }),
            };
        }
        while let Some(part) = parts.next() {
            let moles =
                amount.parse().map_err(|_| malformed(format!("{} is not an amount", quoted(amount))))?;
            let name;
            (name, amount) = match parts.peek() {
                Some(_) => part.rsplit_once(is_separator).unwrap_or(("", "")),
                None => (part, ""),
            };
            match name.trim_matches(is_separator) {
                "" => return Err(malformed(format!("cannot tell the reactants in {}", quoted(text)))),
                name => reactants.names.push(name.into()),
            }
            reactants.moles.push(moles);
        }
        Ok(reactants)
    }
}

pub(crate) fn is_separator(letter: char) -> bool {
    letter == ',' || letter == ';' || letter.is_whitespace()
}

/// One equilibrium to find.
#[derive(Clone, Debug)]
pub struct Request {
    pub mode: Mode,
    /// In K. Under [`Mode::Hp`], that of the reactants.
    pub temperature: f64,
    /// In kPa.
    pub pressure: f64,
    pub reactants: Reactants,
    pub products: Products,
}

impl Request {
    pub fn problem(&self) -> Problem {
        Problem { mode: self.mode, reactants: self.reactants.names.clone(), products: self.products.clone() }
    }
}

/// As JSON, `mole_fractions` is an object.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Equilibrium {
    /// In K.
    pub temperature: f64,
    /// In kPa.
    pub pressure: f64,
    /// Of every product, as a share of all moles, condensed ones included.
    #[serde(serialize_with = "as_map")]
    pub mole_fractions: Vec<(String, f64)>,
}

impl Equilibrium {
    /// Zero for a species that is not a product.
    pub fn mole_fraction(&self, name: &str) -> f64 {
        self.mole_fractions.iter().find(|(known, _)| known == name).map_or(0.0, |&(_, fraction)| fraction)
    }
}

fn as_map<S: serde::Serializer>(pairs: &[(String, f64)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, value)| (name, value)))
}
