//! Good tours: Lin and Kernighan's search in chains of 3-opt moves, restarted by double-bridge kicks.
//!
//! With directed costs only the move that swaps two paths is used, since it reverses none.

use std::collections::VecDeque;

use fastrand::Rng;

use super::Costs;
use super::tour::Tour;
use crate::{Cost, Order};

const LONGEST_CHAIN: usize = 5;
const KICK_WALK: usize = 12;

/// Costs with a price for leaving and for entering each city. All tours change alike, but good edges stand out.
#[derive(Clone)]
pub(super) struct Prices {
    pub scale: i64,
    pub leaving: Vec<i64>,
    pub entering: Vec<i64>,
}

pub(super) struct Improver {
    pub best: (Cost, Order),
    pub random: Rng,
    /// In moves considered.
    pub effort: u64,
    prices: Prices,
    /// For each city, where it is worth going next, and at what price.
    candidates: Vec<Vec<(usize, i64)>>,
    tour: Tour,
    cost: Cost,
    kicks_in_vain: usize,
    queue: VecDeque<usize>,
    is_queued: Vec<bool>,
}

/// Removes the edges 1–2, 3–4 and 5–6, and adds 2–3, 4–5 and 6–1. City 1 is the chain's anchor.
#[derive(Clone, Copy)]
struct Move {
    kind: Kind,
    cities: [usize; 5],
    /// Before the edge 6–1 is paid for.
    gain: i64,
}

#[derive(Clone, Copy)]
enum Kind {
    Reverse,
    ReverseTwice,
    Swap,
    SwapAndReverse,
}

impl Improver {
    /// Needs at least eight cities.
    pub fn new(costs: &Costs, prices: Prices, candidates: Vec<Vec<usize>>, order: Order) -> Self {
        let mut improver = Self {
            best: (costs.of_tour(&order), order.clone()),
            random: Rng::with_seed(1),
            effort: 0,
            prices,
            candidates: Vec::new(),
            cost: costs.of_tour(&order),
            tour: Tour::new(order),
            kicks_in_vain: 0,
            queue: (0..costs.cities).collect(),
            is_queued: vec![true; costs.cities],
        };
        let priced = |(from, cities): (usize, Vec<usize>)| {
            cities.into_iter().map(|to| (to, improver.price(costs, from, to))).collect()
        };
        improver.candidates = candidates.into_iter().enumerate().map(priced).collect();
        improver.descend(costs);
        improver.note_best();
        improver
    }

    #[inline]
    fn price(&self, costs: &Costs, from: usize, to: usize) -> i64 {
        costs.between(from, to) * self.prices.scale + self.prices.leaving[from] + self.prices.entering[to]
    }

    pub fn adopt(&mut self, cost: Cost, order: &Order) {
        (self.best, self.tour, self.cost) = ((cost, order.clone()), Tour::new(order.clone()), cost);
    }

    pub fn kick(&mut self, costs: &Costs) {
        self.kicks_in_vain += 1;
        let is_stuck = self.kicks_in_vain > costs.cities;
        if is_stuck && self.cost > self.best.0 && self.random.u8(..4) == 0 {
            (self.tour, self.cost) = (Tour::new(self.best.1.clone()), self.best.0);
        }
        let before = self.cost;
        self.tour.keep();
        (0..if is_stuck { 8 } else { 1 }).for_each(|_| self.double_bridge(costs));
        self.descend(costs);
        if self.cost < before || is_stuck {
            self.kicks_in_vain = 0;
            self.note_best();
        } else if self.cost > before {
            self.tour.undo_to(0);
            self.cost = before;
        }
    }

    fn note_best(&mut self) {
        if self.cost < self.best.0 {
            self.best = (self.cost, self.tour.order());
        }
    }

    /// Cuts the tour after four cities that are near each other, and joins the paths in the opposite order.
    fn double_bridge(&mut self, costs: &Costs) {
        let mut cuts = [self.random.usize(..costs.cities); 4];
        for place in 1..4 {
            let mut city = cuts[place - 1];
            for _ in 0..KICK_WALK {
                city = self.random.choice(&self.candidates[city]).map_or(city, |&(next, _)| next);
            }
            while cuts[..place].contains(&city) {
                city = self.random.usize(..costs.cities);
            }
            cuts[place] = city;
        }
        let first = cuts[0];
        cuts.sort_by_key(|&city| self.tour.steps(first, city, true));
        let after = cuts.map(|city| self.tour.beside(city, true));
        self.tour.reverse(after[0], cuts[3]);
        for place in 0..4 {
            self.cost +=
                costs.between(cuts[place], after[(place + 2) % 4]) - costs.between(cuts[place], after[place]);
            if place > 0 {
                self.tour.reverse(cuts[place], after[place - 1]);
            }
        }
        cuts.into_iter().chain(after).for_each(|city| self.wake(city));
    }

    fn wake(&mut self, city: usize) {
        if !std::mem::replace(&mut self.is_queued[city], true) {
            self.queue.push_back(city);
        }
    }

    fn descend(&mut self, costs: &Costs) {
        while let Some(city) = self.queue.pop_front() {
            self.is_queued[city] = false;
            _ = self.chain(costs, city, true) || (!costs.is_directed && self.chain(costs, city, false));
        }
    }

    /// Makes the most promising move again and again, until the tour is better or hope is gone.
    fn chain(&mut self, costs: &Costs, mut loose: usize, forward: bool) -> bool {
        let (anchor, changes) = (self.tour.beside(loose, forward), self.tour.changes());
        let mut gain = self.price(costs, loose, anchor);
        let mut made = [[usize::MAX; 5]; LONGEST_CHAIN];
        for depth in 0..LONGEST_CHAIN {
            let Some(step) = self.best_move(costs, anchor, loose, gain, &made[..depth]) else { break };
            let [t2, t3, t4, t5, t6] = step.cities;
            (made[depth], gain, loose) = (step.cities, step.gain, t6);
            let saved = gain - self.price(costs, loose, anchor);
            if saved <= 0 && depth + 1 == LONGEST_CHAIN {
                break;
            }
            let exchanges: &[_] = match step.kind {
                Kind::Reverse => &[(t2, anchor, t3)],
                Kind::ReverseTwice => &[(t2, anchor, t3), (t4, anchor, t5)],
                Kind::Swap => &[(t2, anchor, t6), (t2, t6, t3), (t6, t4, anchor)],
                Kind::SwapAndReverse => &[(t2, anchor, t5), (t2, t5, t3)],
            };
            exchanges.iter().for_each(|&(a, b, c)| self.tour.exchange(a, b, c));
            if saved > 0 {
                self.cost -= saved / self.prices.scale;
                made[..=depth].as_flattened().iter().chain([&anchor]).for_each(|&city| self.wake(city));
                return true;
            }
        }
        self.tour.undo_to(changes);
        false
    }

    /// The first move that improves the tour, or else the one with the largest gain that removes no edge just added.
    fn best_move(
        &mut self,
        costs: &Costs,
        t1: usize,
        t2: usize,
        gain: i64,
        made: &[[usize; 5]],
    ) -> Option<Move> {
        let tour = &self.tour;
        let forward = tour.beside(t2, true) == t1;
        let is_new = |a, b| {
            made.iter()
                .any(|it| [(it[0], it[1]), (it[1], it[0]), (it[2], it[3]), (it[3], it[2])].contains(&(a, b)))
        };
        let mut best: Option<Move> = None;
        for &(t3, added) in self.candidates[t2].iter().filter(|&&(t3, added)| added < gain && t3 != t1) {
            let reach = tour.steps(t1, t3, forward);
            for is_swap in [true, false].into_iter().take(if costs.is_directed { 1 } else { 2 }) {
                let t4 = tour.beside(t3, forward != is_swap);
                if t4 == t2 {
                    continue;
                }
                let gain = gain - added + self.price(costs, t4, t3);
                if !is_swap && gain > self.price(costs, t4, t1) {
                    return Some(Move { kind: Kind::Reverse, cities: [t2, t3, t4, t4, t4], gain });
                }
                self.effort += self.candidates[t4].len() as u64;
                for &(t5, added) in
                    self.candidates[t4].iter().filter(|&&(t5, added)| added < gain && t5 != t3 && t5 != t1)
                {
                    let is_beyond = tour.steps(t1, t5, forward) > reach;
                    let endings: &[_] = match (is_swap, is_beyond) {
                        (true, false) => &[],
                        (true, true) if costs.is_directed || t5 == t2 => &[(Kind::Swap, false)],
                        (true, true) => &[(Kind::Swap, false), (Kind::SwapAndReverse, true)],
                        (false, _) => &[(Kind::ReverseTwice, !is_beyond)],
                    };
                    for &(kind, onward) in endings {
                        let t6 = tour.beside(t5, forward == onward);
                        let step = Move {
                            kind,
                            cities: [t2, t3, t4, t5, t6],
                            gain: gain - added + self.price(costs, t6, t5),
                        };
                        if t6 != t4 && step.gain > self.price(costs, t6, t1) {
                            return Some(step);
                        }
                        if t6 != t4
                            && best.is_none_or(|best| step.gain > best.gain)
                            && !is_new(t5, t6)
                            && !is_new(t3, t4)
                        {
                            best = Some(step);
                        }
                    }
                }
            }
        }
        best
    }
}
