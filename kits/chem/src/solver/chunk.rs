//! The state of `L` cells that are solved side by side.

use super::basis::{Basis, CANCELLED};
use crate::lanes::{Lanes, Mask};
use crate::system::System;
use crate::thermo::{BAR, Powers};

/// Added to G/RT of a phase outside its range. It then forms only if nothing else can hold its elements.
const PENALTY: f64 = 1e5;

pub(super) struct Chunk<const L: usize> {
    pub temperature: Lanes<L>,
    ln_pressure: Lanes<L>,
    /// Of the reactants, as H/R in mol K.
    pub enthalpy: Lanes<L>,
    pub amounts: Vec<Lanes<L>>,

    /// Of the gas.
    pub ln_moles: Lanes<L>,
    /// For each row: its total, and the logarithm of its member's activity.
    pub totals: Vec<Lanes<L>>,
    pub potentials: Vec<Lanes<L>>,

    /// For each product: G/RT at the pressure, H/RT, and the logarithm of its constant of formation from the basis.
    gibbs: Vec<Lanes<L>>,
    pub enthalpies: Vec<Lanes<L>>,
    pub ln_constants: Vec<Lanes<L>>,
    /// Moles of each product for a mole of gas.
    pub fractions: Vec<Lanes<L>>,

    /// Newton's equations, a row after another, each with its residual last.
    pub matrix: Vec<Lanes<L>>,
    /// For each row, the sums of its two sides.
    pub sums: Vec<[Lanes<L>; 2]>,
    /// Scratch: a number for each row or element, and one for each gas.
    pub by_row: Vec<Lanes<L>>,
    pub by_gas: Vec<Lanes<L>>,
}

impl<const L: usize> Chunk<L> {
    pub fn new(system: &System) -> Self {
        let zeros = |count: usize| vec![Lanes::ZERO; count];
        let (rows, products) = (system.elements.len(), system.products.len());
        Self {
            temperature: Lanes::ZERO,
            ln_pressure: Lanes::ZERO,
            enthalpy: Lanes::ZERO,
            amounts: zeros(system.reactants.len()),
            ln_moles: Lanes::ZERO,
            totals: zeros(rows),
            potentials: zeros(rows),
            gibbs: zeros(products),
            enthalpies: zeros(products),
            ln_constants: zeros(products),
            fractions: zeros(products),
            matrix: zeros((rows + 2) * (rows + 3)),
            sums: vec![[Lanes::ZERO; 2]; rows],
            by_row: zeros(rows),
            by_gas: zeros(system.gas_count),
        }
    }

    #[inline(always)]
    pub fn load(&mut self, cells: &[&[f64]; L]) {
        let mut pressure = Lanes::ZERO;
        for (lane, cell) in cells.iter().enumerate() {
            (self.temperature.0[lane], pressure.0[lane]) = (cell[0], cell[1]);
            for (amount, &moles) in self.amounts.iter_mut().zip(&cell[2..]) {
                amount.0[lane] = moles;
            }
        }
        self.ln_pressure = (pressure / BAR).ln();
    }

    /// While the temperature is still that of the reactants.
    #[inline(always)]
    pub fn find_enthalpy(&mut self, system: &System) {
        let (powers, mut sum) = (Powers::at(self.temperature), Lanes::ZERO);
        for (reactant, &moles) in system.reactants.iter().zip(&self.amounts) {
            sum += reactant.species.enthalpy_at(&powers) * moles;
        }
        self.enthalpy = sum * self.temperature;
    }

    /// As [`Basis::total`].
    #[inline(always)]
    pub fn find_totals(&mut self, basis: &Basis) {
        for (total, shares) in self.totals.iter_mut().zip(basis.shares.chunks(self.amounts.len())) {
            let (mut sum, mut size) = (Lanes::ZERO, Lanes::ZERO);
            for (&moles, &share) in self.amounts.iter().zip(shares) {
                sum += moles * share;
                size += (moles * share).abs();
            }
            *total = (size * CANCELLED).above(sum.abs()).choose(Lanes::ZERO, sum);
        }
    }

    #[inline(always)]
    pub fn find_gibbs(&mut self, system: &System, powers: &Powers<L>) {
        for (product, gibbs) in system.products.iter().zip(&mut self.gibbs) {
            let standard = product.species.property(powers, &powers.gibbs);
            *gibbs = if product.species.is_gas {
                standard + self.ln_pressure
            } else {
                let (low, high) = product.candidacy;
                let is_outside = self.temperature.below(low) | self.temperature.above(Lanes::all(high));
                is_outside.choose(standard + PENALTY, standard)
            };
        }
    }

    #[inline(always)]
    pub fn find_enthalpies(&mut self, system: &System, powers: &Powers<L>) {
        for (product, enthalpy) in system.products.iter().zip(&mut self.enthalpies) {
            *enthalpy = product.species.property(powers, &powers.enthalpy);
        }
    }

    #[inline(always)]
    pub fn find_constants(&mut self, basis: &Basis) {
        for (gibbs, &member) in self.by_row.iter_mut().zip(&basis.members) {
            *gibbs = self.gibbs[member];
        }
        for (product, (constant, &gibbs)) in self.ln_constants.iter_mut().zip(&self.gibbs).enumerate() {
            *constant = match basis.can_form[product] {
                true => combine(-gibbs, basis.reaction(product), &self.by_row),
                false => Lanes::all(f64::NEG_INFINITY),
            };
        }
        for &member in &basis.members {
            self.ln_constants[member] = Lanes::ZERO;
        }
    }

    /// The logarithm of a gas's mole fraction, or of a condensed phase's activity.
    #[inline(always)]
    pub fn ln_activity(&self, basis: &Basis, product: usize) -> Lanes<L> {
        combine(self.ln_constants[product], &basis.reaction(product)[..basis.gas_rows], &self.potentials)
    }

    /// Whether `fractions` hold the reactants' elements, each judged against its own total. It uses no basis.
    #[inline(always)]
    pub fn conserves_elements(&mut self, system: &System) -> Mask<L> {
        let moles = self.ln_moles.exp();
        self.sums.fill([Lanes::ZERO; 2]);
        for (substances, amounts, scale) in
            [(&system.products, &self.fractions, moles), (&system.reactants, &self.amounts, Lanes::all(-1.0))]
        {
            for (substance, &amount) in substances.iter().zip(amounts) {
                for &(element, count) in &substance.atoms {
                    let ([excess, size], atoms) = (&mut self.sums[element], amount * scale * count);
                    *excess += atoms;
                    *size += atoms.abs();
                }
            }
        }
        let mut is_conserved = Mask::ALL;
        for &[excess, size] in &self.sums {
            is_conserved = is_conserved & (size * 1e-8 + moles * 1e-270).above(excess.abs());
        }
        is_conserved
    }
}

#[inline(always)]
pub(super) fn combine<const L: usize>(mut sum: Lanes<L>, weights: &[f64], values: &[Lanes<L>]) -> Lanes<L> {
    for (&weight, &value) in weights.iter().zip(values) {
        sum += value * weight;
    }
    sum
}
