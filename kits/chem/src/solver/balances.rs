//! The sums over gases that Newton's method needs in one basis, as lists of only the terms that are not zero.

use super::basis::Basis;
use crate::lanes::Lanes;

/// A gas and its weight.
pub(super) type Terms = [(usize, f64)];

pub(super) struct Balances {
    terms: Vec<(usize, f64)>,
    /// Where each list starts: two for each row's sides, and then two for each slope.
    starts: Vec<usize>,
    rows: usize,
    gas_rows: usize,
}

impl Balances {
    pub fn new(basis: &Basis, gas_count: usize) -> Self {
        let (rows, gas_rows) = (basis.members.len(), basis.gas_rows);
        let mut starts = Vec::with_capacity(2 * (rows + gas_rows * gas_rows) + 1);
        starts.push(0);
        // Each term is written and then kept or not, because a branch here could not be predicted.
        let (mut terms, mut end) = (vec![(0, 0.0); rows * gas_count + 1], 0);
        for (row, sign) in (0..rows).flat_map(|row| [(row, 1.0), (row, -1.0)]) {
            for gas in 0..gas_count {
                terms[end] = (gas, basis.reaction(gas)[row]);
                end += usize::from(terms[end].1 * sign > 0.0);
            }
            starts.push(end);
        }
        terms.resize(end * (1 + gas_rows) + 1, (0, 0.0));
        for (row, column) in (0..gas_rows).flat_map(|row| (0..gas_rows).map(move |column| (row, column))) {
            for side in [2 * row, 2 * row + 1] {
                for term in starts[side]..starts[side + 1] {
                    let (gas, coefficient) = terms[term];
                    terms[end] = (gas, coefficient * basis.reaction(gas)[column]);
                    end += usize::from(terms[end].1 != 0.0);
                }
                starts.push(end);
            }
        }
        terms.truncate(end);
        Self { terms, starts, rows, gas_rows }
    }

    /// The gases that hold some of a row's member, and those that yield it, with their coefficients.
    #[inline(always)]
    pub fn sides(&self, row: usize) -> [&Terms; 2] {
        let starts = &self.starts[2 * row..][..3];
        [&self.terms[starts[0]..starts[1]], &self.terms[starts[1]..starts[2]]]
    }

    /// The derivatives of a row's sides by the logarithm of a gaseous member.
    #[inline(always)]
    pub fn slopes(&self, row: usize, column: usize) -> [&Terms; 2] {
        self.sides(self.rows + row * self.gas_rows + column)
    }
}

#[inline(always)]
pub(super) fn weigh<const L: usize>(terms: &Terms, values: &[Lanes<L>]) -> Lanes<L> {
    // Two sums, so that an addition need not wait for the one before.
    let (mut even, mut odd, (pairs, last)) = (Lanes::ZERO, Lanes::ZERO, terms.as_chunks());
    for &[first, second] in pairs {
        even += values[first.0] * first.1;
        odd += values[second.0] * second.1;
    }
    if let &[(gas, weight)] = last {
        even += values[gas] * weight;
    }
    even + odd
}
