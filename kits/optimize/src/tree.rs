//! What the problems have in common: a tree of nodes, and the plain loop that explores it.

use std::time::Instant;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub type Cost = i64;
/// Cities or jobs, counted from 0.
pub type Order = Vec<u32>;

pub trait Frontier<Node> {
    /// Only a solution that costs less is wanted.
    fn cutoff(&self) -> Cost;
    /// The last one is explored first.
    fn push(&mut self, node: Node) -> &mut Node;
    /// For a child that is explored at once, without being pushed.
    fn count_node(&mut self);
    /// The nodes that were pushed last.
    fn newest(&mut self, count: usize) -> &mut [Node];
    fn found(&mut self, cost: Cost, order: Order);
}

pub trait Brancher: 'static {
    const NAME: &str;
    type Problem: Serialize + DeserializeOwned;
    type Node: Serialize + DeserializeOwned;

    fn new(problem: Self::Problem) -> Self;
    fn root(&self) -> Self::Node;
    fn bound(node: &Self::Node) -> Cost;
    fn branch(&mut self, node: Self::Node, frontier: &mut impl Frontier<Self::Node>);
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// Dearer solutions are of no interest.
    pub upper_bound: Option<Cost>,
    pub deadline: Option<Instant>,
}

impl Limits {
    pub(crate) fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    pub(crate) fn cutoff(&self, known: Cost) -> Cost {
        self.upper_bound.map_or(known, |most| known.min(most.saturating_add(1)))
    }
}

/// What is known before the first node.
#[derive(Clone, Debug)]
pub struct Start {
    /// None if the heuristic did not reach the upper bound.
    pub best: Option<(Cost, Order)>,
    pub cutoff: Cost,
}

impl Start {
    pub(crate) fn new(cost: Cost, order: Order, limits: &Limits) -> Self {
        let cutoff = limits.cutoff(cost);
        Self {
            best: (cost == cutoff && limits.upper_bound.is_none_or(|most| cost <= most))
                .then_some((cost, order)),
            cutoff,
        }
    }
}

/// Explores whichever tree suits an instance.
pub trait Explorer {
    type Output;

    fn explore<B: Brancher>(self, problem: B::Problem, start: Start) -> Self::Output;
}

#[derive(Clone, Debug)]
pub struct Solved {
    pub best: Option<(Cost, Order)>,
    pub nodes: u64,
    pub proved: bool,
}

/// On this thread, with no record of progress.
pub struct Plain(pub Limits);

impl Explorer for Plain {
    type Output = Solved;

    fn explore<B: Brancher>(self, problem: B::Problem, start: Start) -> Solved {
        solve(B::new(problem), start, &self.0)
    }
}

struct Stack<Node> {
    nodes: Vec<Node>,
    known: Start,
    count: u64,
}

impl<Node> Frontier<Node> for Stack<Node> {
    fn cutoff(&self) -> Cost {
        self.known.cutoff
    }

    #[inline]
    fn push(&mut self, node: Node) -> &mut Node {
        self.nodes.push_mut(node)
    }

    #[inline]
    fn count_node(&mut self) {
        self.count += 1;
    }

    fn newest(&mut self, count: usize) -> &mut [Node] {
        let first = self.nodes.len() - count;
        &mut self.nodes[first..]
    }

    fn found(&mut self, cost: Cost, order: Order) {
        if cost < self.known.cutoff {
            self.known = Start { best: Some((cost, order)), cutoff: cost };
        }
    }
}

pub fn solve<B: Brancher>(mut brancher: B, start: Start, limits: &Limits) -> Solved {
    let mut stack = Stack { nodes: vec![brancher.root()], known: start, count: 0 };
    let mut turns = 0u64;
    while !(turns % 256 == 255 && limits.is_late())
        && let Some(node) = stack.nodes.pop()
    {
        if B::bound(&node) < stack.cutoff() {
            turns += 1;
            brancher.branch(node, &mut stack);
        }
    }
    Solved { best: stack.known.best, nodes: turns + stack.count, proved: stack.nodes.is_empty() }
}
