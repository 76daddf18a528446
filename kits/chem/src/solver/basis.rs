//! Bases: sets of independent products, from which every other species is made by one reaction.
//!
//! With the most plentiful species as the basis, each balance is about one of them and its lesser companions, so traces
//! keep their precision beside major species. A basis is built once and depends only on its members.

use std::cell::OnceCell;
use std::collections::HashMap;

use super::balances::Balances;
use crate::error::{Error, ErrorKind, Result};
use crate::system::{Substance, System};
use crate::thermo::{ELECTRON, symbol};

/// A stoichiometric coefficient below this is rounding.
const LEAST_COEFFICIENT: f64 = 1e-9;
/// A total this much smaller than its terms is rounding too: the reactants were meant to balance exactly.
pub(super) const CANCELLED: f64 = 16.0 * f64::EPSILON;
const MOST_KEPT_COEFFICIENTS: usize = 1 << 17;

pub(super) type BasisId = usize;

pub(super) struct Basis {
    /// The members that can form, gases first. Each has a row.
    pub members: Vec<usize>,
    pub gas_rows: usize,
    /// Members that cannot form. Their rows come next, and then those of directions that no product reaches.
    barred: Vec<usize>,
    /// Which products the reactants' elements leave room for.
    pub can_form: Vec<bool>,
    /// For each product, the moles of each member that make it.
    coefficients: Vec<f64>,
    /// For each row, what a mole of each reactant adds to its total.
    pub shares: Vec<f64>,
    /// For each row, its weights on the elements.
    inverse: Vec<f64>,
    /// For each member's row, the sum of all products' coefficients.
    row_sums: Vec<f64>,
    balances: OnceCell<Balances>,
    exits: Vec<(Exit, BasisId)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Exit {
    Swap {
        row: usize,
        entering: usize,
    },
    /// The row's total is zero and nothing yields its member, so whatever holds some cannot form.
    Bar {
        row: usize,
    },
}

impl Basis {
    /// Of the first independent `candidates`, which are in rising order.
    fn new(system: &System, candidates: impl Iterator<Item = usize>, can_form: Vec<bool>) -> Self {
        let size = system.elements.len();
        let mut inverse: Vec<f64> = (0..size * size).map(|at| f64::from(at % (size + 1) == 0)).collect();
        let mut owners: Vec<Option<usize>> = vec![None; size];
        let mut column = Vec::with_capacity(size);
        for candidate in candidates {
            column.clear();
            column.extend(inverse.chunks(size).map(|row| coefficient(row, &system.products[candidate])));
            let free = (0..size).filter(|&row| owners[row].is_none());
            let Some(pivot) = free.max_by(|&a, &b| column[a].abs().total_cmp(&column[b].abs())) else {
                break;
            };
            if column[pivot] == 0.0 {
                continue;
            }
            owners[pivot] = Some(candidate);
            for element in 0..size {
                let weight = inverse[pivot * size + element] / column[pivot];
                for row in 0..size {
                    let entry = &mut inverse[row * size + element];
                    *entry = if row == pivot { weight } else { cleaned(*entry - column[row] * weight) };
                }
            }
        }
        let mut order: Vec<usize> = (0..size).collect();
        order.sort_by_key(|&row| owners[row].map_or((2, row), |owner| (u8::from(!can_form[owner]), owner)));
        let inverse: Vec<f64> =
            order.iter().flat_map(|row| &inverse[row * size..][..size]).copied().collect();
        let (members, barred): (Vec<usize>, _) =
            order.iter().filter_map(|&row| owners[row]).partition(|&owner| can_form[owner]);

        let rows = members.len();
        let (mut coefficients, mut row_sums) = (vec![0.0; rows * can_form.len()], vec![0.0; rows]);
        for (place, product) in system.products.iter().enumerate().filter(|(place, _)| can_form[*place]) {
            for (row, weights) in inverse.chunks(size).take(rows).enumerate() {
                coefficients[place * rows + row] = coefficient(weights, product);
                row_sums[row] += coefficients[place * rows + row];
            }
        }
        let shares =
            inverse.chunks(size).flat_map(|row| system.reactants.iter().map(|it| coefficient(row, it)));
        Self {
            gas_rows: members.partition_point(|&member| member < system.gas_count),
            shares: shares.collect(),
            members,
            barred,
            can_form,
            coefficients,
            inverse,
            row_sums,
            balances: OnceCell::new(),
            exits: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn reaction(&self, product: usize) -> &[f64] {
        &self.coefficients[product * self.members.len()..][..self.members.len()]
    }

    pub fn balances(&self, system: &System) -> &Balances {
        self.balances.get_or_init(|| Balances::new(self, system.gas_count))
    }

    /// The moles of a row's member, were the reactants turned into the members alone.
    #[inline]
    pub fn total(&self, row: usize, amounts: &[f64]) -> f64 {
        let terms =
            self.shares[row * amounts.len()..].iter().zip(amounts).map(|(share, moles)| share * moles);
        let (sum, size) = terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()));
        if size * CANCELLED > f64::abs(sum) { 0.0 } else { sum }
    }

    fn unbalanced(&self, system: &System, row: usize) -> Error {
        let weights = &self.inverse[row * system.elements.len()..];
        let involved = system.elements.iter().zip(weights).filter(|(_, weight)| **weight != 0.0);
        let names: Vec<&str> =
            involved.map(|(it, _)| if *it == ELECTRON { "charge" } else { symbol(it) }).collect();
        let message = match &names[..] {
            [others @ .., last] if !others.is_empty() => {
                format!(
                    "the products cannot hold the reactants' {} and {last} in these proportions",
                    others.join(", ")
                )
            }
            _ => format!("the products cannot hold the reactants' {}", names.concat()),
        };
        Error::new(ErrorKind::Unbalanced, message).with_help("add products, or list none to allow all")
    }
}

#[inline]
fn coefficient(weights: &[f64], substance: &Substance) -> f64 {
    cleaned(substance.atoms.iter().map(|&(element, count)| weights[element] * count).sum())
}

fn cleaned(coefficient: f64) -> f64 {
    if coefficient.abs() < LEAST_COEFFICIENT { 0.0 } else { coefficient }
}

/// The bases that have been visited, and the ways between them. The first is where every cell starts.
pub(super) struct Bases {
    known: Vec<Basis>,
    ids: HashMap<(Vec<usize>, Vec<bool>), BasisId>,
}

impl Bases {
    pub fn new(system: &System) -> Self {
        let count = system.products.len();
        Self { known: vec![Basis::new(system, 0..count, vec![true; count])], ids: HashMap::new() }
    }

    /// Forgets all once there are many, which ends the use of every id.
    pub fn trim(&mut self, system: &System) {
        if self.known.len() * (self.known[0].coefficients.len() + 100) > MOST_KEPT_COEFFICIENTS {
            *self = Self::new(system);
        }
    }

    #[inline]
    pub fn follow(&mut self, system: &System, from: BasisId, exit: Exit) -> BasisId {
        match self.known[from].exits.iter().find(|(known, _)| *known == exit) {
            Some(&(_, to)) => to,
            None => self.explore(system, from, exit),
        }
    }

    fn explore(&mut self, system: &System, from: BasisId, exit: Exit) -> BasisId {
        let basis = &self.known[from];
        let (mut members, mut can_form) =
            ([&basis.members[..], &basis.barred].concat(), basis.can_form.clone());
        match exit {
            Exit::Swap { row, entering } => members[row] = entering,
            Exit::Bar { row } => can_form
                .iter_mut()
                .enumerate()
                .for_each(|(product, can)| *can &= basis.reaction(product)[row] == 0.0),
        }
        members.sort_unstable();
        let to = *self.ids.entry((members, can_form)).or_insert_with_key(|(members, can_form)| {
            self.known.push(Basis::new(system, members.iter().copied(), can_form.clone()));
            self.known.len() - 1
        });
        self.known[from].exits.push((exit, to));
        to
    }

    /// A basis in which no total is negative, and in which all products that the balances force to zero are barred.
    ///
    /// This is the dual simplex method under Bland's rule. A total of zero counts as if a little of every product had
    /// been taken from the reactants, which is possible just when all of them can form together.
    pub fn feasible(&mut self, system: &System, amounts: &[f64]) -> Result<BasisId> {
        let mut id = 0;
        for _ in 0..10_000 {
            let basis = &self.known[id];
            let mut closed_rows = basis.members.len()..system.elements.len();
            if let Some(row) = closed_rows.find(|&row| basis.total(row, amounts) != 0.0) {
                return Err(basis.unbalanced(system, row));
            }
            let is_short = |&(row, total): &(usize, f64)| {
                total < 0.0 || (total == 0.0 && basis.row_sums[row] > LEAST_COEFFICIENT)
            };
            let mut totals = (0..basis.members.len()).map(|row| (row, basis.total(row, amounts)));
            let Some((row, total)) = totals.find(is_short) else { return Ok(id) };
            let exit = match (0..system.products.len()).find(|&product| basis.reaction(product)[row] < 0.0) {
                Some(entering) => Exit::Swap { row, entering },
                None if total == 0.0 => Exit::Bar { row },
                None => return Err(basis.unbalanced(system, row)),
            };
            id = self.follow(system, id, exit);
        }
        Err(super::not_converged())
    }
}

impl std::ops::Index<BasisId> for Bases {
    type Output = Basis;

    #[inline(always)]
    fn index(&self, id: BasisId) -> &Basis {
        &self.known[id]
    }
}
