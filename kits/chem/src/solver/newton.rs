//! Newton's method in one basis, and the check of its answer.
//!
//! The unknowns are the logarithms of the gaseous members' mole fractions, of the moles of gas, and under `Hp` of the
//! temperature. Every other gas follows from its reaction, so it is in equilibrium by construction. A balance is written
//! as ln(one side / the other side) = 0, which is nearly linear over hundreds of orders of magnitude.

use super::balances::{Balances, weigh};
use super::basis::Basis;
use super::chunk::{Chunk, combine};
use crate::lanes::{Lanes, Mask};
use crate::problem::Mode;
use crate::system::System;
use crate::thermo::Powers;

pub(super) const TOLERANCE: f64 = 1e-10;
const MOST_STEPS: usize = 25;
/// Added to both sides of a balance, which thus holds once all its species have underflowed.
const FLOOR: f64 = 1e-290;
/// A smaller pivot means that the basis would lose traces to rounding.
const LEAST_PIVOT: f64 = 1e-4;
/// The temperature waits until the balances are this close.
const CLOSE: f64 = 2.0;
/// The guess for a member that the reactants leave no room for.
const LN_TRACE: f64 = -5.0;

impl<const L: usize> Chunk<L> {
    /// Starts from the members alone.
    #[inline(always)]
    pub fn guess(&mut self, system: &System, basis: &Basis, mode: Mode) {
        self.find_totals(basis);
        let mut moles = Lanes::ZERO;
        for &total in &self.totals[..basis.gas_rows] {
            moles += total;
        }
        self.ln_moles = moles.ln();
        for (potential, &total) in self.potentials.iter_mut().zip(&self.totals[..basis.gas_rows]) {
            *potential = total.above(Lanes::ZERO).choose((total / moles).ln(), Lanes::all(LN_TRACE));
        }
        if mode == Mode::Hp {
            self.guess_temperature(system, basis);
        }
    }

    #[inline(always)]
    fn guess_temperature(&mut self, system: &System, basis: &Basis) {
        // Above this, dissociation takes up most of any further heat.
        const DISSOCIATING: f64 = 2000.0;
        let mut temperature = Lanes::all(DISSOCIATING);
        for _ in 0..2 {
            let (powers, mut enthalpy, mut capacity) = (Powers::at(temperature), Lanes::ZERO, Lanes::ZERO);
            for (&member, &moles) in basis.members.iter().zip(&self.totals) {
                let species = &system.products[member].species;
                enthalpy += species.property(&powers, &powers.enthalpy) * moles;
                capacity += species.property(&powers, &powers.heat_capacity) * moles;
            }
            temperature =
                (temperature + (self.enthalpy - enthalpy * temperature) / capacity).clamp(300.0, 1e4);
        }
        self.temperature = temperature - (temperature - DISSOCIATING).at_least(Lanes::ZERO) * 0.6;
    }

    /// Gives the lanes that meet all conditions of equilibrium. A lane stands still once it has converged.
    #[inline(always)]
    pub fn converge(&mut self, system: &System, basis: &Basis, mode: Mode) -> Mask<L> {
        let (balances, rows) = (basis.balances(system), basis.gas_rows);
        let size = rows + if mode == Mode::Hp { 2 } else { 1 };
        let (mut is_done, mut is_well_posed) = (Mask::NONE, Mask::NONE);
        let mut powers = Powers::at(self.temperature);
        for step in 0..=MOST_STEPS {
            if step == 0 || mode == Mode::Hp {
                self.find_gibbs(system, &powers);
                self.find_constants(basis);
            }
            let sum = self.find_residuals(system, basis, balances, size);
            let mut is_close = Mask::ALL;
            if mode == Mode::Hp {
                for equation in self.matrix.chunks(size + 1).take(rows + 1) {
                    is_close = is_close & equation[size].abs().below(CLOSE);
                }
                self.find_energy_equation(system, basis, &powers);
            }
            is_done = is_well_posed;
            for equation in self.matrix.chunks(size + 1).take(size) {
                is_done = is_done & equation[size].abs().below(TOLERANCE);
            }
            if is_done.has_all() || step == MOST_STEPS {
                break;
            }
            self.find_slopes(balances, rows, size);
            if mode == Mode::Hp {
                self.find_temperature_slopes(basis, balances, sum, is_close);
            }
            is_well_posed = is_done | eliminate(&mut self.matrix, size, rows);
            self.advance(system, rows, size, is_done);
            if mode == Mode::Hp {
                powers = Powers::at(self.temperature);
            }
        }
        is_done & self.settle_phases(system, basis) & self.conserves_elements(system)
    }

    /// Gives the sum of the gases' mole fractions.
    #[inline(always)]
    fn find_residuals(
        &mut self,
        system: &System,
        basis: &Basis,
        balances: &Balances,
        size: usize,
    ) -> Lanes<L> {
        let mut sum = Lanes::ZERO;
        for gas in 0..system.gas_count {
            self.fractions[gas] = self.ln_activity(basis, gas);
        }
        for fraction in &mut self.fractions[..system.gas_count] {
            *fraction = fraction.exp();
        }
        for &fraction in &self.fractions[..system.gas_count] {
            sum += fraction;
        }
        let per_mole = (-self.ln_moles).exp();
        for row in 0..basis.members.len() {
            let ([holders, yielders], total) = (balances.sides(row), self.totals[row] * per_mole);
            let (held, yielded) = (weigh(holders, &self.fractions), weigh(yielders, &self.fractions));
            let net = held + yielded;
            let held = held + (-total).at_least(Lanes::ZERO) + FLOOR;
            let supplied = total.at_least(Lanes::ZERO) - yielded + FLOOR;
            self.sums[row] = [held, supplied];
            if row < basis.gas_rows {
                let equation = &mut self.matrix[row * (size + 1)..][..=size];
                equation[basis.gas_rows] = total / total.below(0.0).choose(held, supplied);
                equation[size] = (held / supplied).clamp(1e-300, 1e300).ln();
                self.matrix[basis.gas_rows * (size + 1) + row] = net / sum;
            }
        }
        let equation = &mut self.matrix[basis.gas_rows * (size + 1)..][..=size];
        (equation[basis.gas_rows], equation[size]) = (Lanes::ZERO, sum.ln());
        sum
    }

    /// The derivatives of the balances by the members' logarithms.
    #[inline(always)]
    fn find_slopes(&mut self, balances: &Balances, rows: usize, size: usize) {
        for row in 0..rows {
            let inverses = [Lanes::all(1.0) / self.sums[row][0], Lanes::all(1.0) / self.sums[row][1]];
            for column in 0..rows {
                let [holders, yielders] = balances.slopes(row, column);
                let held = weigh(holders, &self.fractions) + if column == row { FLOOR } else { 0.0 };
                self.matrix[row * (size + 1) + column] =
                    held * inverses[0] + weigh(yielders, &self.fractions) * inverses[1];
            }
        }
    }

    /// The products' enthalpy less the reactants', over their heat capacity. Leaves each gas's mole fraction times its
    /// heat of formation from the basis in `by_gas`.
    #[inline(always)]
    fn find_energy_equation(&mut self, system: &System, basis: &Basis, powers: &Powers<L>) {
        self.find_enthalpies(system, powers);
        let (rows, per_mole) = (basis.gas_rows, (-self.ln_moles).exp());
        let (mut excess, mut capacity) = (-self.enthalpy / self.temperature * per_mole, Lanes::ZERO);
        for (row, &member) in basis.members.iter().enumerate() {
            self.by_row[row] = -self.enthalpies[member];
            excess += self.enthalpies[member] * self.totals[row] * per_mole;
            let (species, [held, supplied]) = (&system.products[member].species, self.sums[row]);
            capacity += species.property(powers, &powers.heat_capacity) * (supplied - held);
        }
        let (mut heat, mut scale) = (Lanes::ZERO, Lanes::ZERO);
        for (gas, product) in system.products[..system.gas_count].iter().enumerate() {
            let formation = combine(self.enthalpies[gas], basis.reaction(gas), &self.by_row);
            self.by_gas[gas] = self.fractions[gas] * formation;
            heat += self.by_gas[gas];
            scale += self.by_gas[gas] * formation
                + self.fractions[gas] * product.species.property(powers, &powers.heat_capacity);
        }
        let (inverse, size) = (Lanes::all(1.0) / (capacity + scale), rows + 2);
        let equation = &mut self.matrix[(rows + 1) * (size + 1)..][..=size];
        equation[rows] = heat * inverse;
        equation[rows + 1] = inverse;
        equation[size] = (excess + heat) * inverse;
    }

    /// The last column and the rest of the last row. Lanes that are not close keep their temperature.
    #[inline(always)]
    fn find_temperature_slopes(
        &mut self,
        basis: &Basis,
        balances: &Balances,
        sum: Lanes<L>,
        is_close: Mask<L>,
    ) {
        let (rows, width) = (basis.gas_rows, basis.gas_rows + 3);
        let (others, energy) = self.matrix.split_at_mut((rows + 1) * width);
        let inverse = energy[rows + 1];
        for row in 0..rows {
            let [holders, yielders] = balances.sides(row);
            let (held, yielded) = (weigh(holders, &self.by_gas), weigh(yielders, &self.by_gas));
            others[row * width + rows + 1] = held / self.sums[row][0] + yielded / self.sums[row][1];
            energy[row] = (held + yielded) * inverse;
        }
        others[rows * width + rows + 1] = energy[rows] / (inverse * sum);
        for entry in &mut energy[..width] {
            *entry = is_close.choose(*entry, Lanes::ZERO);
        }
        energy[rows + 1] = Lanes::all(1.0);
    }

    #[inline(always)]
    fn advance(&mut self, system: &System, rows: usize, size: usize, is_done: Mask<L>) {
        let step = |row: usize| self.matrix[row * (size + 1) + size];
        let mut excess = step(rows).abs() * 0.5;
        if size > rows + 1 {
            excess = excess.at_least(step(rows + 1).abs() * 2.5);
        }
        let share = Lanes::all(1.0) / excess.at_least(Lanes::all(1.0));
        for (row, potential) in self.potentials[..rows].iter_mut().enumerate() {
            *potential =
                is_done.choose(*potential, (*potential - step(row) * share).at_most(Lanes::all(1.0)));
        }
        self.ln_moles = is_done.choose(self.ln_moles, self.ln_moles - step(rows) * share);
        if size > rows + 1 {
            let next =
                (self.temperature * (-step(rows + 1) * share).exp()).clamp(system.span.0, system.span.1);
            self.temperature = is_done.choose(self.temperature, next);
        }
    }

    /// Gives each condensed member what the gases leave of its total. Holds where none of them is negative, and no
    /// absent phase is more stable than its elements are in the mixture.
    #[inline(always)]
    fn settle_phases(&mut self, system: &System, basis: &Basis) -> Mask<L> {
        let mut is_settled = Mask::ALL;
        for phase in system.gas_count..system.products.len() {
            self.fractions[phase] = Lanes::ZERO;
            is_settled = is_settled & self.ln_activity(basis, phase).below(100.0 * TOLERANCE);
        }
        for row in basis.gas_rows..basis.members.len() {
            let (member, [held, supplied]) = (basis.members[row], self.sums[row]);
            is_settled = is_settled & supplied.above(held * (1.0 - 10.0 * TOLERANCE));
            self.fractions[member] = (supplied - held).at_least(Lanes::ZERO);
        }
        is_settled
    }
}

/// Gauss-Jordan elimination, which leaves the solution in the last column. Near the answer the first `balances` rows are
/// a scaled positive definite matrix and need no pivoting. Gives the lanes where their pivots were sound.
#[inline(always)]
fn eliminate<const L: usize>(matrix: &mut [Lanes<L>], size: usize, balances: usize) -> Mask<L> {
    let (width, mut is_sound) = (size + 1, Mask::ALL);
    for pivot in 0..size {
        let (above, rest) = matrix[..size * width].split_at_mut(pivot * width);
        let (equation, below) = rest.split_at_mut(width);
        if pivot < balances {
            is_sound = is_sound & equation[pivot].above(Lanes::all(LEAST_PIVOT));
        } else if !below.is_empty() {
            // While a phase boils, the moles of gas follow from the enthalpy and not from the sum of the fractions.
            let is_better = below[pivot].abs().above(equation[pivot].abs());
            for (upper, lower) in equation[pivot..].iter_mut().zip(&mut below[pivot..]) {
                (*upper, *lower) = (is_better.choose(*lower, *upper), is_better.choose(*upper, *lower));
            }
        }
        let inverse = Lanes::all(1.0) / equation[pivot];
        for entry in &mut equation[pivot + 1..] {
            *entry = *entry * inverse;
        }
        for others in [above, below] {
            for other in others.chunks_exact_mut(width) {
                let factor = other[pivot];
                for (entry, &value) in other[pivot + 1..].iter_mut().zip(&equation[pivot + 1..]) {
                    *entry -= value * factor;
                }
            }
        }
    }
    is_sound
}
