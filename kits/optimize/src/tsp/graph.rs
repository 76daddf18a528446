//! The edges that a subproblem's tours must use and may use, and what follows from that by counting.
//!
//! Directed costs get two vertices for each city, its entrance and its exit, with a forced edge between them.

use serde::{Deserialize, Serialize};

use super::Costs;
use crate::Order;

/// `a` is the lower vertex.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Edge {
    pub a: u16,
    pub b: u16,
    pub cost: i32,
}

#[derive(Clone)]
pub(super) struct Graph {
    pub free: Vec<Edge>,
    pub forced: Vec<Edge>,
    /// How many more edges each vertex needs.
    pub needs: Vec<u8>,
    /// For each end of a forced path, the other.
    far_ends: Vec<u16>,
    /// Held and Karp's, in units of the scaled costs.
    pub penalties: Vec<i64>,
}

impl Edge {
    #[inline]
    pub fn ends(self) -> [usize; 2] {
        [self.a.into(), self.b.into()]
    }
}

impl Costs {
    pub(super) fn vertices(&self) -> usize {
        self.cities << usize::from(self.is_directed)
    }

    pub(super) fn exit(&self, city: usize) -> usize {
        self.vertices() - self.cities + city
    }

    pub(super) fn edge(&self, from: usize, to: usize) -> Edge {
        let exit = self.exit(from);
        Edge { a: exit.min(to) as u16, b: exit.max(to) as u16, cost: self.between(from, to) as i32 }
    }

    pub(super) fn all_edges(&self) -> Vec<Edge> {
        let targets =
            |from| (0..if self.is_directed { self.cities } else { from }).filter(move |&to| to != from);
        (0..self.cities).flat_map(|from| targets(from).map(move |to| self.edge(from, to))).collect()
    }

    /// The cities along edges that make a tour.
    pub(super) fn order_along(&self, edges: impl Iterator<Item = Edge>) -> Order {
        let mut neighbours = vec![Vec::new(); self.vertices()];
        for [a, b] in edges.map(Edge::ends) {
            neighbours[a].push(b);
            neighbours[b].push(a);
        }
        let second = if self.is_directed { self.exit(0) } else { neighbours[0][0] };
        let walk = std::iter::successors(Some((0, second)), |&(last, here)| {
            Some((here, neighbours[here][0] ^ neighbours[here][1] ^ last))
        });
        walk.map(|(vertex, _)| vertex)
            .filter(|&vertex| vertex < self.cities)
            .take(self.cities)
            .map(|city| city as u32)
            .collect()
    }
}

impl Graph {
    pub fn new(costs: &Costs, free: Vec<Edge>, penalties: Vec<i64>) -> Self {
        let vertices = costs.vertices();
        let far_ends = (0..vertices as u16).collect();
        let mut graph = Self { free, forced: Vec::new(), needs: vec![2; vertices], far_ends, penalties };
        if costs.is_directed {
            (0..costs.cities).for_each(|city| _ = graph.force(costs.edge(city, city)));
        }
        graph
    }

    pub fn vertices(&self) -> usize {
        self.needs.len()
    }

    #[inline]
    fn allows(&self, edge: Edge) -> bool {
        let [a, b] = edge.ends();
        self.needs[a] > 0
            && self.needs[b] > 0
            && (self.far_ends[a] != edge.b || self.forced.len() + 1 == self.vertices())
    }

    /// For an edge that is no longer among the free. Returns whether a tour can have it.
    pub fn force(&mut self, edge: Edge) -> bool {
        let is_allowed = self.allows(edge);
        if is_allowed {
            let [first, last] = edge.ends().map(|vertex| self.far_ends[vertex]);
            (self.far_ends[usize::from(first)], self.far_ends[usize::from(last)]) = (last, first);
            edge.ends().into_iter().for_each(|vertex| self.needs[vertex] -= 1);
            self.forced.push(edge);
        }
        is_allowed
    }

    /// Returns whether a tour may be left. The edge may have been forced or removed before.
    pub fn decide(&mut self, edge: Edge, is_used: bool) -> bool {
        match self.free.iter().position(|&other| other == edge) {
            Some(place) => {
                self.free.remove(place);
                !is_used || self.force(edge)
            }
            None => self.forced.contains(&edge) == is_used,
        }
    }

    /// Removes the edges that no tour can have, and forces those without an alternative. Returns whether a tour may be left.
    pub fn propagate(&mut self) -> bool {
        let mut offers = vec![0u16; self.vertices()];
        loop {
            offers.fill(0);
            let mut free = std::mem::take(&mut self.free);
            free.retain(|&edge| self.allows(edge));
            free.iter().flat_map(|edge| edge.ends()).for_each(|vertex| offers[vertex] += 1);
            if offers.iter().zip(&self.needs).any(|(&offers, &needs)| offers < needs.into()) {
                return false;
            }
            let has_no_choice = |vertex: usize| offers[vertex] == u16::from(self.needs[vertex]);
            let needed: Vec<Edge> =
                free.extract_if(.., |edge| edge.ends().into_iter().any(has_no_choice)).collect();
            self.free = free;
            if needed.is_empty() {
                return true;
            }
            if !needed.into_iter().all(|edge| self.force(edge)) {
                return false;
            }
        }
    }
}
