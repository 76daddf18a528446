//! Branches on an edge that the 1-trees cannot agree about, after trying a few to see which raises the bound most.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::Costs;
use super::ascent::{Ascent, Pace};
use super::fixing::fix_edges;
use super::graph::{Edge, Graph};
use super::improve::Improver;
use super::one_tree::OneTree;
use crate::{Brancher, Cost, Frontier, Order};

/// Nodes keep their own edges only while a stack of them, about one for each vertex, stays below so many.
const MOST_STACKED_EDGES: usize = 10_000_000;
const KICKS_AT_ONCE: usize = 200;
const EDGES_TRIED: usize = 4;
const AT_A_NODE: Pace = Pace { steps: 30, stride: 1.0, momentum: 0.85, patience: 3 };
const IN_A_TRIAL: Pace = Pace { steps: 12, stride: 0.5, patience: 2, ..AT_A_NODE };
const FROM_THE_ROOT: Pace = Pace { steps: 150, stride: 0.5, momentum: 0.9, patience: 6 };

#[derive(Serialize, Deserialize)]
pub struct Problem {
    pub(super) costs: Costs,
    pub(super) penalties: Vec<i64>,
    pub(super) bound: Cost,
    pub(super) order: Order,
    pub(super) cutoff: Cost,
}

#[derive(Serialize, Deserialize)]
pub struct Node {
    bound: Cost,
    /// Whether each edge is used. These alone say what the subproblem is.
    decisions: Vec<(Edge, bool)>,
    /// What has followed from them, which a runner that gets the node from another works out again.
    #[serde(skip)]
    graph: Option<Rc<Graph>>,
}

pub struct HeldKarp {
    problem: Problem,
    tree: OneTree,
    ascent: Ascent,
    /// From the first node on: the edges that can be in a better tour, and the heuristic.
    opened: Option<(Option<Graph>, Improver)>,
}

/// A subproblem whose bound has been raised.
struct Bounded {
    graph: Graph,
    value: i64,
}

impl Brancher for HeldKarp {
    const NAME: &str = "tsp-held-karp";
    type Problem = Problem;
    type Node = Node;

    fn new(problem: Problem) -> Self {
        Self { tree: OneTree::new(&problem.costs), ascent: Ascent::default(), opened: None, problem }
    }

    fn root(&self) -> Node {
        Node { bound: self.problem.bound, decisions: Vec::new(), graph: None }
    }

    fn bound(node: &Node) -> Cost {
        node.bound
    }

    fn branch(&mut self, node: Node, frontier: &mut impl Frontier<Node>) {
        if self.opened.is_none() {
            self.open(&node);
        }
        if self.let_heuristic_work(frontier) {
            frontier.push(node);
            return;
        }
        let Some((graph, pace)) = self.graph_of(&node) else { return };
        let Some(parent) = self.tighten(graph, pace, frontier) else { return };
        let bound = node.bound.max(self.tree.bound(parent.value));
        let Some((edge, mut children)) = self.choose_edge(parent, frontier) else { return };
        children.sort_by_key(|(_, child)| std::cmp::Reverse(child.value));
        for (is_used, Bounded { graph, value }) in children {
            let decisions = node.decisions.iter().copied().chain([(edge, is_used)]).collect();
            let graph = (graph.free.len() * graph.vertices() <= MOST_STACKED_EDGES).then(|| Rc::new(graph));
            frontier.push(Node { bound: bound.max(self.tree.bound(value)), decisions, graph });
        }
    }
}

impl HeldKarp {
    fn open(&mut self, first: &Node) {
        let Problem { costs, penalties, order, cutoff, .. } = &self.problem;
        let mut whole = Graph::new(costs, costs.all_edges(), penalties.clone());
        let mut improver = costs.guided_improver(&mut self.tree, &whole, order.clone());
        // Runners begin at different nodes, and so try different kicks.
        let seeds = first.decisions.iter().map(|&(edge, is_used)| u64::from(edge.b) + u64::from(is_used));
        improver.random.seed(seeds.fold(2, |seed, part| seed.rotate_left(9) ^ part));
        let value = self.tree.evaluate(&whole);
        let is_open =
            value.is_some_and(|value| fix_edges(&self.tree, &mut whole, self.tree.ceiling(*cutoff) - value));
        whole.free.shrink_to_fit();
        self.opened = Some((is_open.then_some(whole), improver));
    }

    /// It gets a small part of the time, or most where a proof is out of reach. Returns whether it wants more.
    fn let_heuristic_work(&mut self, frontier: &mut impl Frontier<Node>) -> bool {
        let (costs, Some((_, improver))) = (&self.problem.costs, &mut self.opened) else { return false };
        let early_effort = self.tree.effort.min(2000 * costs.matrix.len() as u64);
        let allowance = (early_effort + self.tree.effort / 8) as f64
            * (costs.cities as f64 / 200.0).powi(2).clamp(0.2, 32.0);
        let is_owed = |improver: &Improver| (improver.effort as f64) < allowance;
        for _ in 0..KICKS_AT_ONCE {
            if is_owed(improver) {
                improver.kick(costs);
                improver.effort += 1;
            }
        }
        if improver.best.0 < frontier.cutoff() {
            frontier.found(improver.best.0, improver.best.1.clone());
        }
        is_owed(improver)
    }

    fn graph_of(&self, node: &Node) -> Option<(Graph, Pace)> {
        if let Some(graph) = &node.graph {
            return Some((Graph::clone(graph), AT_A_NODE));
        }
        let mut graph = self.opened.as_ref()?.0.clone()?;
        let is_possible =
            node.decisions.iter().all(|&(edge, is_used)| graph.decide(edge, is_used)) && graph.propagate();
        is_possible.then_some((graph, FROM_THE_ROOT))
    }

    /// None if no better tour is left in the graph.
    fn climb(&mut self, mut graph: Graph, pace: Pace, frontier: &mut impl Frontier<Node>) -> Option<Bounded> {
        let ceiling = self.tree.ceiling(frontier.cutoff());
        let value =
            self.ascent.climb(&mut self.tree, &mut graph, ceiling, pace).filter(|&value| value <= ceiling)?;
        if !self.tree.is_tour() {
            return Some(Bounded { graph, value });
        }
        let chosen = self.tree.edges.iter().map(|&place| graph.free[place as usize]);
        let order = self.problem.costs.order_along(chosen.chain(graph.forced.iter().copied()));
        let cost = self.problem.costs.of_tour(&order);
        self.opened.iter_mut().for_each(|(_, improver)| improver.adopt(cost, &order));
        frontier.found(cost, order);
        None
    }

    /// Climbs and decides edges in turns, while that pays. It ends with a climb, whose usage of edges is thus current.
    fn tighten(&mut self, graph: Graph, pace: Pace, frontier: &mut impl Frontier<Node>) -> Option<Bounded> {
        let mut bounded = self.climb(graph, Pace { steps: 1, ..pace }, frontier)?;
        loop {
            let Bounded { mut graph, value } = bounded;
            let slack = self.tree.ceiling(frontier.cutoff()) - self.tree.evaluate(&graph)?;
            if !fix_edges(&self.tree, &mut graph, slack) {
                return None;
            }
            bounded = self.climb(graph, pace, frontier)?;
            if ((bounded.value - value) as f64) <= 0.1 * slack as f64 {
                return Some(bounded);
            }
        }
    }

    /// The edge to branch on, and those of its two subproblems that are still open.
    fn choose_edge(
        &mut self,
        parent: Bounded,
        frontier: &mut impl Frontier<Node>,
    ) -> Option<(Edge, Vec<(bool, Bounded)>)> {
        let doubt = |usage: f32| (usage * (1.0 - usage) * 1e6) as i64;
        let mut doubtful: Vec<(i64, Edge)> = self
            .ascent
            .usage
            .iter()
            .zip(&parent.graph.free)
            .filter(|(usage, _)| **usage > 0.0)
            .map(|(&usage, &edge)| (-doubt(usage), edge))
            .collect();
        doubtful.sort_unstable();
        let slack = (self.tree.ceiling(frontier.cutoff()) - parent.value) as f64;
        let mut best = (f64::MIN, None);
        for &(_, edge) in doubtful.iter().take(EDGES_TRIED) {
            let mut children = Vec::new();
            for is_used in [true, false] {
                let mut graph = parent.graph.clone();
                if graph.decide(edge, is_used) && graph.propagate() {
                    children.extend(self.climb(graph, IN_A_TRIAL, frontier).map(|child| (is_used, child)));
                }
            }
            if children.len() < 2 {
                return Some((edge, children));
            }
            let score = children
                .iter()
                .map(|(_, child)| (child.value - parent.value).max(0) as f64 + 0.02 * slack)
                .product();
            if score > best.0 {
                best = (score, Some((edge, children)));
            }
        }
        best.1
    }
}
