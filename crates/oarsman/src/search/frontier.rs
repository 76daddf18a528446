//! The inner loop: a depth-first stack of the user's own nodes.

use oarsman_model::search::{Counts, Incumbent, Subproblem};

use super::{Cost, Goal, Search};

/// The nodes that one runner has still to explore.
pub struct Frontier<S: Search> {
    pub(super) stack: Vec<S::Node>,
    pub(super) cutoff: Cost,
    pub(super) counts: Counts,
    /// Not yet passed on.
    pub(super) found: Option<(Cost, S::Solution)>,
    goal: Goal,
}

impl<S: Search> Frontier<S> {
    pub(super) fn new(goal: Goal, cutoff: Cost) -> Self {
        Self { stack: Vec::new(), cutoff, counts: Counts::default(), found: None, goal }
    }

    /// Only a solution that costs less is wanted. It falls as any runner finds a better one.
    #[inline]
    pub fn cutoff(&self) -> Cost {
        self.cutoff
    }

    /// The last to be pushed is explored first. Changing a large node where it lies spares a copy.
    #[inline]
    pub fn push(&mut self, node: S::Node) -> &mut S::Node {
        self.stack.push_mut(node)
    }

    /// The `count` nodes that were pushed last, for sorting.
    #[inline]
    pub fn newest(&mut self, count: usize) -> &mut [S::Node] {
        let first = self.stack.len().saturating_sub(count);
        &mut self.stack[first..]
    }

    /// For a child that `branch` explores itself, without pushing it.
    #[inline]
    pub fn count_node(&mut self) {
        self.counts.nodes += 1;
    }

    /// `solution` is called only for one that is kept.
    #[inline]
    pub fn found(&mut self, cost: Cost, solution: impl FnOnce() -> S::Solution) {
        if cost >= self.cutoff {
            return;
        }
        if self.goal == Goal::Count {
            self.counts.solutions += 1;
        } else {
            // No bound is below the least cost, so that ends the search everywhere.
            self.cutoff = if self.goal == Goal::FindOne { Cost::MIN } else { cost };
            self.found = Some((cost, solution()));
        }
    }

    /// Until no node is left, or `should_pause` says so after one.
    #[inline]
    pub(super) fn explore(&mut self, search: &mut S, mut should_pause: impl FnMut(&mut Self) -> bool) {
        while let Some(node) = self.stack.pop() {
            if search.bound(&node) < self.cutoff {
                self.counts.nodes += 1;
                search.branch(node, self);
                if should_pause(self) {
                    return;
                }
            }
        }
    }

    pub(super) fn take_found(&mut self) -> postcard::Result<Option<Incumbent>> {
        let cutoff_of = |cost| if self.goal == Goal::FindOne { Cost::MIN } else { cost };
        let encode = |found: (Cost, _)| {
            Ok(Incumbent { cost: cutoff_of(found.0), solution: Some(postcard::to_stdvec(&found)?.into()) })
        };
        self.found.take().map(encode).transpose()
    }

    pub(super) fn prune(&mut self, search: &S) {
        self.stack.retain(|node| search.bound(node) < self.cutoff);
    }

    /// Deals the nodes out like cards from the shallowest on, which gives each hand a like share of the large
    /// subtrees. At least one stays.
    pub(super) fn give_away(&mut self, parts: usize) -> Vec<Vec<S::Node>> {
        let parts = parts.min(self.stack.len().saturating_sub(1));
        let mut hands: Vec<Vec<S::Node>> = std::iter::repeat_with(Vec::new).take(parts + 1).collect();
        for (place, node) in self.stack.drain(..).enumerate() {
            hands[place % (parts + 1)].push(node);
        }
        self.stack.extend(hands.pop().into_iter().flatten());
        hands
    }
}

/// No nodes take no bytes.
pub(super) fn subproblem<S: Search>(search: &S, nodes: &[S::Node]) -> postcard::Result<Subproblem> {
    let bound = nodes.iter().map(|node| search.bound(node)).min();
    let nodes = if nodes.is_empty() { Vec::new() } else { postcard::to_stdvec(nodes)? };
    Ok(Subproblem { bound: bound.unwrap_or(Cost::MAX), nodes })
}
