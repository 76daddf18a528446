//! Branches on the assignment's shortest cycle, after Carpaneto and Toth: one of its arcs must go.
//!
//! A node costs a hundredth of one of [`super::HeldKarp`], which wins only where its bound is much better.

use serde::{Deserialize, Serialize};

use super::Costs;
use super::assignment::{Arcs, Assignment, NOBODY};
use crate::{Brancher, Cost, Frontier};

#[derive(Serialize, Deserialize)]
pub struct Problem {
    pub(super) costs: Costs,
    pub(super) root: Assignment,
}

#[derive(Serialize, Deserialize)]
pub struct Node {
    bound: Cost,
    used: Vec<[u16; 2]>,
    banned: Vec<[u16; 2]>,
    /// A runner that gets the node from another works it out again.
    #[serde(skip)]
    assignment: Option<Box<Assignment>>,
}

pub struct Subtours {
    problem: Problem,
    arcs: Arcs,
    is_settled: Vec<bool>,
}

impl Brancher for Subtours {
    const NAME: &str = "tsp-assignment";
    type Problem = Problem;
    type Node = Node;

    fn new(problem: Problem) -> Self {
        let cities = problem.costs.cities;
        Self { problem, arcs: Arcs::new(cities), is_settled: vec![false; cities] }
    }

    fn root(&self) -> Node {
        Node { bound: self.problem.root.bound(), used: Vec::new(), banned: Vec::new(), assignment: None }
    }

    fn bound(node: &Node) -> Cost {
        node.bound
    }

    fn branch(&mut self, mut node: Node, frontier: &mut impl Frontier<Node>) {
        self.is_settled.fill(false);
        node.used.iter().for_each(|&[_, to]| self.is_settled[usize::from(to)] = true);
        self.arcs.open.clear();
        self.arcs.open.extend((0..self.is_settled.len()).filter(|&to| !self.is_settled[to]));
        node.banned.iter().for_each(|&arc| self.ban(arc, true));
        if let Some(assignment) = node.assignment.take().or_else(|| self.reassign(&node)) {
            self.break_cycle(&mut node, &assignment, frontier);
        }
        node.banned.iter().for_each(|&arc| self.ban(arc, false));
    }
}

impl Subtours {
    fn ban(&mut self, [from, to]: [u16; 2], is_banned: bool) {
        self.arcs.is_banned[usize::from(from) * self.is_settled.len() + usize::from(to)] = is_banned;
    }

    fn reassign(&mut self, node: &Node) -> Option<Box<Assignment>> {
        let (mut assignment, cities) = (Box::new(self.problem.root.clone()), self.is_settled.len());
        for from in 0..cities {
            let to = assignment.successors[from];
            if self.is_settled[to] || self.arcs.is_banned[from * cities + to] {
                assignment.release(from);
            }
        }
        for [from, to] in node.used.iter().map(|arc| arc.map(usize::from)) {
            if assignment.successors[from] != NOBODY {
                assignment.release(from);
            }
            (assignment.successors[from], assignment.predecessors[to]) = (to, from);
        }
        for from in 0..cities {
            if assignment.successors[from] == NOBODY {
                let path =
                    assignment.shortest_path(&self.problem.costs, &mut self.arcs, from, NOBODY, Cost::MAX)?;
                assignment.augment(&self.arcs, from, path);
            }
        }
        Some(assignment)
    }

    fn break_cycle(&mut self, node: &mut Node, assignment: &Assignment, frontier: &mut impl Frontier<Node>) {
        let (cities, mut children) = (self.is_settled.len(), 0);
        if assignment.cycle(0).count() == cities {
            return frontier.found(node.bound, assignment.cycle(0).map(|city| city as u32).collect());
        }
        let (mut is_seen, mut fewest) = (vec![false; cities], (usize::MAX, 0));
        for first in 0..cities {
            if !is_seen[first] {
                let cycle = assignment.cycle(first).inspect(|&city| is_seen[city] = true);
                fewest = fewest.min((cycle.filter(|&city| !self.is_settled[city]).count(), first));
            }
        }
        for from in assignment.cycle(fewest.1) {
            let to = assignment.successors[from];
            if self.is_settled[to] {
                continue;
            }
            let (arc, slack) = ([from as u16, to as u16], frontier.cutoff().saturating_sub(node.bound));
            self.ban(arc, true);
            if let Some(path) = assignment.shortest_path(&self.problem.costs, &mut self.arcs, from, to, slack)
            {
                let mut repaired = Box::new(assignment.clone());
                repaired.release(from);
                repaired.augment(&self.arcs, from, path);
                let banned = [&node.banned[..], &[arc]].concat();
                frontier.push(Node {
                    bound: node.bound + path.0,
                    used: node.used.clone(),
                    banned,
                    assignment: Some(repaired),
                });
                children += 1;
            }
            self.ban(arc, false);
            // The later children keep this arc, so that no tour is in two of them.
            node.used.push(arc);
            self.arcs.open.retain(|&other| other != to);
        }
        frontier.newest(children).sort_unstable_by_key(|child| std::cmp::Reverse(child.bound));
    }
}
