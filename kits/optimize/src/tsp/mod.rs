//! The travelling salesman: the cheapest round trip through all cities, with costs that may depend on the direction.

mod ascent;
mod assignment;
mod distance;
mod fixing;
mod graph;
mod improve;
mod matrix;
mod one_tree;
mod root;
mod search;
mod subtours;
mod tour;
mod tsplib;

use serde::{Deserialize, Serialize};

use crate::Cost;
use crate::text::{InputError, Result};
pub use search::HeldKarp;
pub use subtours::Subtours;

pub const MAX_CITIES: usize = 5000;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Costs {
    cities: usize,
    is_directed: bool,
    /// A row for each origin. The diagonal is 0.
    matrix: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Instance {
    pub costs: Costs,
    /// The costs count units of 10 to the minus this.
    pub decimals: u32,
    /// Where to draw the cities, with y upward.
    pub places: Option<Vec<[f64; 2]>>,
    pub names: Option<Vec<String>>,
}

impl Instance {
    /// Reads a TSPLIB file or a plain matrix. With `decimals`, a matrix's costs are rounded to so many.
    pub fn parse(text: &str, decimals: Option<u32>) -> Result<Self> {
        if tsplib::is_tsplib(text) { tsplib::parse(text) } else { matrix::parse(text, decimals) }
    }
}

impl Costs {
    /// # Panics
    /// If the matrix is not `cities` by `cities`.
    pub fn new(cities: usize, mut matrix: Vec<i32>) -> Self {
        assert_eq!(matrix.len(), cities * cities);
        matrix.iter_mut().step_by(cities + 1).for_each(|diagonal| *diagonal = 0);
        let is_directed =
            (0..cities).any(|a| (0..a).any(|b| matrix[a * cities + b] != matrix[b * cities + a]));
        Self { cities, is_directed, matrix }
    }

    pub fn cities(&self) -> usize {
        self.cities
    }

    pub fn is_directed(&self) -> bool {
        self.is_directed
    }

    #[inline]
    pub fn between(&self, from: usize, to: usize) -> Cost {
        self.matrix[from * self.cities + to].into()
    }

    pub fn of_tour(&self, order: &[u32]) -> Cost {
        legs(order).map(|(from, to)| self.between(from, to)).sum()
    }
}

pub fn legs(order: &[u32]) -> impl Iterator<Item = (usize, usize)> {
    order.iter().zip(order.iter().cycle().skip(1)).map(|(&from, &to)| (from as usize, to as usize))
}

fn checked_cost(line: usize, cost: f64) -> Result<i32> {
    if cost.abs() <= i32::MAX.into() {
        Ok(cost as i32)
    } else {
        Err(InputError::at(line, format!("a cost of {cost:e} would overflow; the most is {}", i32::MAX))
            .with_help("give the costs in a larger unit"))
    }
}

fn checked_cities(line: usize, cities: usize) -> Result<usize> {
    if (1..=MAX_CITIES).contains(&cities) {
        Ok(cities)
    } else {
        Err(InputError::at(line, format!("there must be 1 to {MAX_CITIES} cities, not {cities}")))
    }
}
