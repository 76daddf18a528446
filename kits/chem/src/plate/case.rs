//! A case file.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::files::read_text;
use crate::problem::{Mode, Problem, Products, Reactants};

const MOST_CELLS: usize = 50_000_000;
/// Across the flow. The work for a cell grows with this count.
const MOST_CELLS_ACROSS: usize = 2000;
const MOST_STEPS: u32 = 1_000_000;

/// What a file leaves out is as in the flow of carbon dioxide, but for its products.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    pub reactants: String,
    #[serde(default)]
    pub products: String,
    pub ions: bool,
    pub thermo: Vec<PathBuf>,
    #[serde(rename = "pressure_kPa")]
    pub pressure: f64,
    #[serde(rename = "ambient_K")]
    pub ambient: f64,
    #[serde(rename = "plate_K")]
    pub plate: f64,
    #[serde(rename = "velocity_m_s")]
    pub velocity: f64,
    #[serde(rename = "diffusivity_m2_s")]
    pub diffusivity: f64,
    #[serde(rename = "length_m")]
    pub length: f64,
    #[serde(rename = "height_m")]
    pub height: f64,
    /// Only for three dimensions.
    #[serde(rename = "width_m")]
    pub width: f64,
    /// Along the flow, up from the plate, and in three dimensions from side to side.
    pub cells: Vec<usize>,
    /// None for the steady state.
    pub time: Option<Time>,
}

/// From a gas that is all at the ambient temperature.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Time {
    pub steps: u32,
    /// The composition is solved after so many steps, and after the last.
    pub every: u32,
    /// By default, all steps together last one and a half passages of the gas.
    #[serde(rename = "step_s")]
    pub step: Option<f64>,
}

impl Default for Case {
    fn default() -> Self {
        Self {
            reactants: "1:CO2".into(),
            products: "CO2 CO O2".into(),
            ions: false,
            thermo: Vec::new(),
            pressure: 101.325,
            ambient: 300.0,
            plate: 6000.0,
            velocity: 0.049212,
            diffusivity: 2.2e-5,
            length: 0.5222,
            height: 0.1,
            width: 0.2,
            cells: vec![400, 200],
            time: None,
        }
    }
}

impl Default for Time {
    fn default() -> Self {
        Self { steps: 100, every: 10, step: None }
    }
}

impl Case {
    /// Its `thermo` files are found from its own folder.
    pub fn read(path: &Path) -> Result<Self> {
        let mut case =
            Self::parse(&read_text(path, 1 << 20)?).map_err(|error| error.about(path.display()))?;
        for file in case.thermo.iter_mut().filter(|file| *file != Path::new("builtin")) {
            *file = path.parent().unwrap_or(path).join(&*file);
        }
        Ok(case)
    }

    pub fn parse(text: &str) -> Result<Self> {
        toml::from_str(text).map_err(|error| Error::invalid(error.to_string().trim_end()))
    }

    pub fn check(&self) -> Result<()> {
        let step = self.time.and_then(|time| time.step).unwrap_or(1.0);
        let numbers = [
            ("velocity_m_s", self.velocity),
            ("diffusivity_m2_s", self.diffusivity),
            ("length_m", self.length),
            ("height_m", self.height),
            ("width_m", self.width),
            ("step_s", step),
        ];
        if let Some((key, value)) = numbers.iter().find(|(_, value)| !(1e-12..=1e12).contains(value)) {
            return Err(Error::invalid(format!("{key} must be 1e-12 to 1e12, not {value:?}")));
        }
        if self.plate == self.ambient {
            return Err(Error::invalid("plate_K and ambient_K are the same, so there is no boundary layer"));
        }
        if !(2..=3).contains(&self.cells.len()) || self.cells.iter().any(|&count| count < 2) {
            return Err(Error::invalid("the cells must be two or three counts, each at least 2"));
        }
        let count = self.cells.iter().fold(1, |count: usize, &more| count.saturating_mul(more));
        if count > MOST_CELLS || self.cells[1..].iter().any(|&count| count > MOST_CELLS_ACROSS) {
            return Err(Error::invalid(format!(
                "a grid has at most {MOST_CELLS} cells, and {MOST_CELLS_ACROSS} in each direction across the flow"
            )));
        }
        match self.time {
            Some(Time { steps, every, .. }) if every == 0 || !(1..=MOST_STEPS).contains(&steps) => {
                Err(Error::invalid(format!("`steps` must be 1 to {MOST_STEPS}, and `every` at least 1")))
            }
            _ => Ok(()),
        }
    }

    /// With the moles of its reactants.
    pub fn problem(&self) -> Result<(Problem, Vec<f64>)> {
        let Reactants { names, moles } = self.reactants.parse()?;
        Ok((
            Problem { mode: Mode::Tp, reactants: names, products: Products::new(&self.products, self.ions) },
            moles,
        ))
    }

    /// In seconds.
    pub fn step(&self, time: Time) -> f64 {
        time.step.unwrap_or(1.5 * self.length / self.velocity / f64::from(time.steps))
    }

    /// The cells in each direction. Two dimensions are one cell deep.
    pub fn counts(&self) -> [usize; 3] {
        [0, 1, 2].map(|axis| self.cells.get(axis).copied().unwrap_or(1))
    }

    /// A cell's size in each direction, in metres.
    pub fn spacing(&self) -> [f64; 3] {
        let [x, y, z] = self.counts();
        [self.length / x as f64, self.height / y as f64, self.width / z as f64]
    }

    /// The temperature at which the share `theta` of the way from the ambient one to the plate's is made.
    pub fn temperature(&self, theta: f64) -> f64 {
        self.ambient + theta * (self.plate - self.ambient)
    }
}
