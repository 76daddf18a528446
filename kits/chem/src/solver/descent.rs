//! The sure way to an equilibrium at a fixed temperature, for cells where Newton's method fails from its guess.
//!
//! For given moles of gas, the element potentials minimise a convex function, within the limits that condensed phases
//! set. Settling one balance at a time always descends it, and swaps keep the basis among the most plentiful species.
//! The gases' mole fractions then add up to less the more gas is assumed, so its amount can be bracketed. Newton's
//! method is tried from each such point, and gives the answer unless there is no gas at all.

use super::basis::{Bases, BasisId, Exit};
use super::chunk::Chunk;
use super::kernels;
use super::newton::TOLERANCE;
use crate::lanes::{Lanes, exp, ln};
use crate::problem::Mode;
use crate::system::System;

const MOST_ROUNDS: usize = 150;
const MOST_SWEEPS: usize = 300;
/// Further than any potential lies from another, penalties included.
const FARTHEST: f64 = 1e7;

pub(super) struct Descent<'a> {
    system: &'a System,
    bases: &'a mut Bases,
    chunk: &'a mut Chunk<1>,
    amounts: &'a [f64],
    id: BasisId,
    /// Of each product. No condensed phase is ever above zero, and those in the basis are at zero.
    ln_activities: Vec<f64>,
    ln_moles: f64,
}

impl<'a> Descent<'a> {
    /// `chunk` holds the cell, and `id` is the simplex method's choice for it.
    pub fn new(
        system: &'a System,
        bases: &'a mut Bases,
        chunk: &'a mut Chunk<1>,
        amounts: &'a [f64],
        id: BasisId,
    ) -> Self {
        chunk.find_constants(&bases[id]);
        let ln_activities = chunk.ln_constants.iter().map(|constant| constant.0[0]).collect();
        let gas: f64 = (0..bases[id].gas_rows).map(|row| bases[id].total(row, amounts)).sum();
        let ln_moles = ln(if gas > 0.0 { gas } else { 1e-3 * amounts.iter().sum::<f64>() });
        Self { system, bases, chunk, amounts, id, ln_activities, ln_moles }
    }

    /// Leaves the answer in the chunk and gives its basis, if it finds one.
    pub fn run(mut self) -> Option<BasisId> {
        let start = self.ln_moles;
        let is_found = [1e-2, 1e-6].into_iter().any(|precision| {
            self.ln_moles = start;
            self.search_moles(precision)
        });
        is_found.then_some(self.id)
    }

    /// The sum of the mole fractions is trusted once the balances are within `precision` of its distance from one.
    fn search_moles(&mut self, precision: f64) -> bool {
        let (mut low, mut high, mut gain) = (f64::NEG_INFINITY, f64::INFINITY, 1.0);
        for _ in 0..MOST_ROUNDS {
            let (mut ln_sum, mut has_tried) = (0.0, false);
            for sweep in 1..=MOST_SWEEPS {
                let residual = self.sweep();
                ln_sum = ln_sum_of(self.ln_activities[..self.system.gas_count].iter().map(|&it| (it, 1.0))).0;
                if ln_sum < TOLERANCE && self.is_all_condensed() {
                    return true;
                }
                let is_settled = residual < (ln_sum.abs() * precision).clamp(0.1 * TOLERANCE, 0.1);
                if (is_settled || sweep % 50 == 0 || (residual < 0.1 && !has_tried)) && self.try_newton() {
                    return true;
                }
                has_tried |= residual < 0.1;
                if is_settled {
                    break;
                }
            }
            *(if ln_sum > 0.0 { &mut low } else { &mut high }) = self.ln_moles;
            if high - low < 0.1 * TOLERANCE {
                break;
            }
            self.ln_moles = match high - low {
                f64::INFINITY => self.ln_moles + (ln_sum * gain).clamp(-20.0, 20.0),
                _ => (low + high) / 2.0,
            };
            gain *= 3.0;
        }
        false
    }

    /// Gives the largest residual that it met.
    fn sweep(&mut self) -> f64 {
        let members = self.bases[self.id].members.clone();
        members.into_iter().map(|member| self.settle(member)).fold(0.0, f64::max)
    }

    /// Moves one member's activity until its balance holds or a phase appears, and then picks the row's member anew.
    fn settle(&mut self, member: usize) -> f64 {
        let (basis, gases) = (&self.bases[self.id], self.system.gas_count);
        let Some(row) = basis.members.iter().position(|&it| it == member) else { return 0.0 };
        let (sides, total) = (basis.balances(self.system).sides(row), basis.total(row, self.amounts));
        let ln_total = ln(total.abs()) - self.ln_moles;
        let balance = |shift: f64| {
            let [held, supplied] =
                [(sides[0], total < 0.0), (sides[1], total > 0.0)].map(|(side, has_total)| {
                    let terms =
                        side.iter().map(|&(gas, it)| (self.ln_activities[gas] + it * shift, it.abs()));
                    let (ln_gases, slope) = ln_sum_of(terms);
                    let ln_side = if has_total {
                        ln_sum_of([(ln_gases, 1.0), (ln_total, 1.0)].into_iter()).0
                    } else {
                        ln_gases
                    };
                    (ln_side, slope * exp(ln_gases - ln_side))
                });
            (if held.0 == supplied.0 { 0.0 } else { held.0 - supplied.0 }, held.1 + supplied.1)
        };
        let (residual, slope) = balance(0.0);
        if member >= gases && residual <= 0.0 {
            return 0.0;
        }
        let direction = -residual.signum();
        let rate = |product: usize| basis.reaction(product)[row] * direction;
        let rising = (gases..self.ln_activities.len()).filter(|&phase| rate(phase) > 0.0);
        let room = rising.map(|phase| (phase, (-self.ln_activities[phase] / rate(phase)).max(0.0)));
        let first_phase = room.min_by(|a, b| a.1.total_cmp(&b.1));
        let limit = first_phase.map_or(FARTHEST, |(_, room)| room);
        let distance = root_up_to(limit, (residual.abs(), slope), |distance| {
            let (residual, slope) = balance(distance * direction);
            (-direction * residual, slope)
        });
        for (product, ln_activity) in self.ln_activities.iter_mut().enumerate() {
            *ln_activity += rate(product) * distance;
        }
        let entering = match first_phase {
            Some((phase, _)) if distance == limit => {
                self.ln_activities[phase] = 0.0;
                Some(phase)
            }
            // A gas keeps its place against one that is only a little more plentiful.
            _ => {
                let rank = |gas: &usize| self.ln_activities[*gas] + f64::from(*gas == member);
                sides.into_iter().flatten().map(|&(gas, _)| gas).max_by(|a, b| rank(a).total_cmp(&rank(b)))
            }
        };
        if let Some(entering) = entering.filter(|&entering| entering != member) {
            self.id = self.bases.follow(self.system, self.id, Exit::Swap { row, entering });
        }
        residual.abs()
    }

    /// With the gases' activities adding up to less than one, condensed members that hold everything are the answer.
    fn is_all_condensed(&mut self) -> bool {
        let basis = &self.bases[self.id];
        self.chunk.find_totals(basis);
        let (of_gases, of_phases) = self.chunk.totals[..basis.members.len()].split_at(basis.gas_rows);
        let has_no_gas =
            of_gases.iter().all(|it| it.0[0] == 0.0) && of_phases.iter().all(|it| it.0[0] >= 0.0);
        if !has_no_gas || self.ln_activities[self.system.gas_count..].iter().any(|&it| it > 100.0 * TOLERANCE)
        {
            return false;
        }
        self.chunk.ln_moles = Lanes::ZERO;
        self.chunk.fractions.fill(Lanes::ZERO);
        for (&member, &total) in basis.members[basis.gas_rows..].iter().zip(of_phases) {
            self.chunk.fractions[member] = total;
        }
        self.chunk.conserves_elements(self.system).has(0)
    }

    fn try_newton(&mut self) -> bool {
        let basis = &self.bases[self.id];
        self.chunk.find_totals(basis);
        self.chunk.ln_moles = Lanes([self.ln_moles]);
        for (potential, &member) in self.chunk.potentials.iter_mut().zip(&basis.members) {
            *potential = Lanes([self.ln_activities[member]]);
        }
        kernels::converge(self.chunk, self.system, basis, Mode::Tp).has(0)
    }
}

/// For terms `weight × e^power`: the logarithm of their sum, and their mean weight. Nothing underflows.
fn ln_sum_of(terms: impl Iterator<Item = (f64, f64)> + Clone) -> (f64, f64) {
    let top = terms.clone().fold(f64::NEG_INFINITY, |top, (power, _)| top.max(power));
    if top == f64::NEG_INFINITY {
        return (top, 0.0);
    }
    let (mut sum, mut weighted) = (0.0, 0.0);
    for (power, weight) in terms.filter(|(power, _)| *power > top - 40.0) {
        let term = weight * exp(power - top);
        (sum, weighted) = (sum + term, weighted + term * weight);
    }
    (top + ln(sum), weighted / sum)
}

/// Roughly where a falling function meets zero, or `limit` if it has not by then. The function gives its value and the
/// size of its slope, and `start` is that pair at zero.
fn root_up_to(limit: f64, start: (f64, f64), function: impl Fn(f64) -> (f64, f64)) -> f64 {
    let (mut low, mut high, mut at, (mut value, mut slope)) = (0.0, f64::INFINITY, 0.0, start);
    let enough = (0.01 * value).clamp(1e-13, 0.01);
    for _ in 0..100 {
        if value.abs() < enough || (value > 0.0 && at == limit) {
            break;
        }
        *(if value > 0.0 { &mut low } else { &mut high }) = at;
        let next = (at + value / slope).min(limit);
        at = if low < next && next < high { next } else { (low + high.min(limit)) / 2.0 };
        (value, slope) = function(at);
    }
    at
}
