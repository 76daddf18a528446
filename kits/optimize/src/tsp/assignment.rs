//! The assignment bound: each city gets a successor, though they may form several cycles. Patching those gives a tour.

use std::hint::select_unpredictable;

use serde::{Deserialize, Serialize};

use super::Costs;
use crate::{Cost, Limits, Order};

pub(super) const NOBODY: usize = usize::MAX;

/// No arc costs less than the shares of its origin and its target together, so their sum bounds every tour.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Assignment {
    pub origin_shares: Vec<Cost>,
    pub target_shares: Vec<Cost>,
    pub successors: Vec<usize>,
    pub predecessors: Vec<usize>,
}

/// The arcs that a subproblem may use, and room for finding shortest paths along them.
pub(super) struct Arcs {
    cities: usize,
    pub is_banned: Vec<bool>,
    /// The targets whose predecessor may change.
    pub open: Vec<usize>,
    /// Each target with its distance, and the origin that it was reached from.
    paths: Vec<(Cost, usize, usize)>,
}

impl Arcs {
    pub fn new(cities: usize) -> Self {
        let is_banned = (0..cities * cities).map(|arc| arc % (cities + 1) == 0).collect();
        Self { cities, is_banned, open: (0..cities).collect(), paths: Vec::new() }
    }
}

impl Assignment {
    /// Past the deadline the shares are still valid, but some cities have no successor.
    pub fn solve(costs: &Costs, limits: &Limits) -> Self {
        let (cities, mut arcs) = (costs.cities, Arcs::new(costs.cities));
        let cheapest_into =
            |to| (0..cities).filter(|&from| from != to).map(|from| costs.between(from, to)).min();
        let mut assignment = Self {
            origin_shares: vec![0; cities],
            target_shares: (0..cities).filter_map(cheapest_into).collect(),
            successors: vec![NOBODY; cities],
            predecessors: vec![NOBODY; cities],
        };
        for city in (0..cities).take_while(|_| !limits.is_late()) {
            if let Some(path) = assignment.shortest_path(costs, &mut arcs, city, NOBODY, Cost::MAX) {
                assignment.augment(&arcs, city, path);
            }
        }
        assignment
    }

    pub fn release(&mut self, from: usize) {
        let to = std::mem::replace(&mut self.successors[from], NOBODY);
        self.predecessors[to] = NOBODY;
    }

    /// Dijkstra's search for the cheapest way to give `start` a successor, where `freed` and those without a
    /// predecessor are to be had. Gives what it adds to the bound, if that is below `limit`, and a place for
    /// [`Self::augment`].
    pub fn shortest_path(
        &self,
        costs: &Costs,
        arcs: &mut Arcs,
        start: usize,
        freed: usize,
        limit: Cost,
    ) -> Option<(Cost, usize)> {
        arcs.paths.clear();
        arcs.paths.extend(arcs.open.iter().map(|&to| (Cost::MAX, to, NOBODY)));
        let (mut from, mut distance, cities) = (start, 0, arcs.cities);
        for reached in 0..arcs.paths.len() {
            let (row, bans) =
                (&costs.matrix[from * cities..][..cities], &arcs.is_banned[from * cities..][..cities]);
            let (base, shares) = (distance - self.origin_shares[from], &self.target_shares[..cities]);
            let mut nearest = (Cost::MAX, 0);
            for (place, (known, to, through)) in arcs.paths[reached..].iter_mut().enumerate() {
                let onward = base + Cost::from(row[*to]) - shares[*to];
                let is_shorter = (onward < *known) & !bans[*to];
                *through = select_unpredictable(is_shorter, from, *through);
                *known = select_unpredictable(is_shorter, onward, *known);
                nearest = select_unpredictable(*known < nearest.0, (*known, place), nearest);
            }
            distance = Some(nearest.0).filter(|&distance| distance < limit)?;
            let is_end = |to: usize| to == freed || self.predecessors[to] == NOBODY;
            // Among many equal costs, preferring a target that ends the search saves most of it.
            let ends_it =
                || arcs.paths[reached..].iter().position(|&(known, to, _)| known == distance && is_end(to));
            let place = (freed == NOBODY).then(ends_it).flatten().unwrap_or(nearest.1);
            arcs.paths.swap(reached, reached + place);
            if is_end(arcs.paths[reached].1) {
                return Some((distance, reached));
            }
            from = self.predecessors[arcs.paths[reached].1];
        }
        None
    }

    /// Follows the latest shortest path, once `start` has no successor.
    pub fn augment(&mut self, arcs: &Arcs, start: usize, (distance, last): (Cost, usize)) {
        self.origin_shares[start] += distance;
        for &(known, to, _) in &arcs.paths[..last] {
            self.origin_shares[self.predecessors[to]] += distance - known;
            self.target_shares[to] -= distance - known;
        }
        let mut next = arcs.paths[last].1;
        for &(_, to, through) in arcs.paths[..=last].iter().rev() {
            if to == next {
                self.predecessors[to] = through;
                next = std::mem::replace(&mut self.successors[through], to);
            }
        }
    }

    /// The cities of the cycle that has this one.
    pub fn cycle(&self, first: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(first), move |&city| {
            Some(self.successors[city]).filter(|&next| next != first)
        })
    }

    pub fn bound(&self) -> Cost {
        self.origin_shares.iter().chain(&self.target_shares).sum()
    }

    /// Karp's rule: joins another cycle to that of city 0 by the cheapest exchange of two successors, until one is left.
    pub fn patched(&self, costs: &Costs, limits: &Limits) -> Option<Order> {
        let mut next = (!self.successors.contains(&NOBODY)).then(|| self.successors.clone())?;
        while !limits.is_late() {
            let cycle: Vec<usize> =
                std::iter::successors(Some(0), |&city| Some(next[city]).filter(|&city| city != 0)).collect();
            let mut is_outside = vec![true; costs.cities];
            cycle.iter().for_each(|&city| is_outside[city] = false);
            let pairs = (0..costs.cities)
                .filter(|&city| is_outside[city])
                .flat_map(|b| cycle.iter().map(move |&a| (a, b)));
            let change = |a: usize, b: usize| costs.between(a, next[b]) - costs.between(a, next[a]);
            match pairs.min_by_key(|&(a, b)| change(a, b) + change(b, a)) {
                Some((a, b)) => next.swap(a, b),
                None => return Some(cycle.into_iter().map(|city| city as u32).collect()),
            }
        }
        None
    }
}
