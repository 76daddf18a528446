//! The work before the first branch: a tour, penalties that give a good bound, and a better tour guided by those.

use super::ascent::{Ascent, Pace};
use super::assignment::Assignment;
use super::fixing::surcharges;
use super::graph::{Edge, Graph};
use super::improve::{Improver, Prices};
use super::one_tree::OneTree;
use super::search::{HeldKarp, Problem};
use super::subtours::{self, Subtours};
use super::{Costs, legs};
use crate::{Cost, Explorer, Limits, Order, Start};

/// With fewer, trying every order is quicker.
const FEWEST_TO_SEARCH: usize = 8;
const NEAREST: usize = 8;
const CANDIDATES: usize = 5;
const MOST_ROUNDS: usize = 12;
/// The search goes by assignments unless their gap is so many times that of the 1-trees.
const WIDEST_GAP_RATIO: Cost = 6;

impl Costs {
    pub fn solve<E: Explorer>(&self, limits: &Limits, explorer: E) -> E::Output {
        let assignment =
            (self.is_directed && self.cities >= FEWEST_TO_SEARCH).then(|| Assignment::solve(self, limits));
        let (bound, penalties, order) = if self.cities < FEWEST_TO_SEARCH {
            let (cost, order) = self.best_completion(&mut (0..self.cities as u32).collect(), 1);
            (cost, Vec::new(), order)
        } else {
            self.open(assignment.as_ref(), limits)
        };
        let start = Start::new(self.of_tour(&order), order.clone(), limits);
        let is_good_enough = |root: &Assignment| {
            let gap = |bound: Cost| start.cutoff.saturating_sub(bound);
            gap(root.bound()) / WIDEST_GAP_RATIO < gap(bound) && !limits.is_late()
        };
        match assignment.filter(is_good_enough) {
            Some(root) => {
                explorer.explore::<Subtours>(subtours::Problem { costs: self.clone(), root }, start)
            }
            None => explorer.explore::<HeldKarp>(
                Problem { costs: self.clone(), penalties, bound, order, cutoff: start.cutoff },
                start,
            ),
        }
    }

    fn best_completion(&self, order: &mut Order, placed: usize) -> (Cost, Order) {
        let completions = (placed..self.cities).map(|next| {
            order.swap(placed, next);
            let best = self.best_completion(order, placed + 1);
            order.swap(placed, next);
            best
        });
        completions.min().unwrap_or_else(|| (self.of_tour(order), order.clone()))
    }

    /// A bound, its penalties and a tour.
    fn open(&self, assignment: Option<&Assignment>, limits: &Limits) -> (Cost, Vec<i64>, Order) {
        let mut tree = OneTree::new(self);
        let (mut penalties, mut order) = (vec![0; self.cities], None);
        if let Some(assignment) = assignment {
            order = assignment.patched(self, limits);
            if let Some(order) = order.take_if(|order| self.of_tour(order) == assignment.bound()) {
                return (assignment.bound(), Vec::new(), order);
            }
            // With these, the first 1-tree is worth at least the assignment.
            let shares = assignment.target_shares.iter().chain(&assignment.origin_shares);
            penalties = shares
                .map(|share| (-share * tree.scale).clamp(-tree.largest_penalty, tree.largest_penalty))
                .collect();
        }
        let mut whole = Graph::new(self, self.all_edges(), penalties);
        let nearest = self.best_edges(&whole, NEAREST, |_, weight| weight, &tree);
        let mut improver =
            self.improver(&tree, &whole, &nearest, order.unwrap_or_else(|| self.nearest_neighbours()));
        self.kick(&mut improver, self.cities / 2, Cost::MIN, limits);
        let mut core: Vec<Edge> = nearest.concat();
        core.extend(legs(&improver.best.1).map(|(from, to)| self.edge(from, to)));
        let bound = self.raise_bound(&mut tree, &mut whole, core, improver.best.0, limits);
        let mut order = improver.best.1;
        if bound < limits.cutoff(self.of_tour(&order)) && !limits.is_late() {
            let mut improver = self.guided_improver(&mut tree, &whole, order);
            self.kick(&mut improver, 2 * self.cities, bound, limits);
            order = improver.best.1;
        }
        (bound, whole.penalties, order)
    }

    fn kick(&self, improver: &mut Improver, kicks: usize, bound: Cost, limits: &Limits) {
        for _ in 0..kicks {
            if improver.best.0 > bound && !limits.is_late() {
                improver.kick(self);
            }
        }
    }

    /// Climbs on a few edges, which is fast, and adds those that the 1-tree of all edges turns out to want.
    fn raise_bound(
        &self,
        tree: &mut OneTree,
        whole: &mut Graph,
        core: Vec<Edge>,
        known: Cost,
        limits: &Limits,
    ) -> Cost {
        let mut core = Graph::new(self, core, whole.penalties.clone());
        let (mut ascent, mut best, mut climbed) = (Ascent::default(), (i64::MIN, Vec::new()), None);
        tree.prepare(whole);
        for round in 0..=MOST_ROUNDS {
            let Some(value) = tree.evaluate(whole) else { break };
            let has_settled =
                climbed == Some(value) && value.saturating_sub(best.0) < (tree.ceiling(known) - value) / 20;
            if value > best.0 {
                best = (value, whole.penalties.clone());
            }
            if has_settled || round == MOST_ROUNDS || best.0 > tree.ceiling(known) || limits.is_late() {
                break;
            }
            core.free.extend(tree.edges.iter().map(|&place| whole.free[place as usize]));
            if climbed != Some(value) {
                core.free.extend(self.likeliest_edges(tree, whole).concat());
            }
            core.free.sort_unstable();
            core.free.dedup();
            let pace = Pace { steps: (3 * self.cities).min(1000), stride: 0.1, momentum: 0.95, patience: 10 };
            climbed = ascent.climb(tree, &mut core, tree.ceiling(known), pace);
            whole.penalties.clone_from(&core.penalties);
        }
        whole.penalties = best.1;
        tree.bound(best.0)
    }

    /// One that tries the edges which the graph's 1-tree would most readily take.
    pub(super) fn guided_improver(&self, tree: &mut OneTree, whole: &Graph, order: Order) -> Improver {
        tree.prepare(whole);
        tree.evaluate(whole);
        self.improver(tree, whole, &self.likeliest_edges(tree, whole), order)
    }

    fn likeliest_edges(&self, tree: &OneTree, whole: &Graph) -> Vec<Vec<Edge>> {
        let surcharges = surcharges(tree, whole);
        self.best_edges(
            whole,
            CANDIDATES + 2 * usize::from(self.is_directed),
            |place, weight| (surcharges[place], weight),
            tree,
        )
    }

    /// For each vertex, those with the lowest keys. `key` gets an edge's place and weight.
    fn best_edges<K: Ord + Copy>(
        &self,
        graph: &Graph,
        count: usize,
        key: impl Fn(usize, i64) -> K,
        tree: &OneTree,
    ) -> Vec<Vec<Edge>> {
        let mut lists: Vec<Vec<((K, u16), Edge)>> = vec![Vec::new(); graph.vertices()];
        for (place, &edge) in graph.free.iter().enumerate() {
            // Ties must not all go to the same few vertices.
            let key =
                (key(place, tree.weight(graph, edge)), (edge.a ^ edge.b.rotate_left(5)).wrapping_mul(40503));
            for vertex in edge.ends() {
                let list = &mut lists[vertex];
                if list.get(count - 1).is_none_or(|&(last, _)| key < last) {
                    list.insert(list.partition_point(|&(other, _)| other < key), (key, edge));
                    list.truncate(count);
                }
            }
        }
        lists.into_iter().map(|list| list.into_iter().map(|(_, edge)| edge).collect()).collect()
    }

    fn improver(&self, tree: &OneTree, graph: &Graph, edges: &[Vec<Edge>], order: Order) -> Improver {
        let (entering, leaving) =
            (graph.penalties[..self.cities].into(), graph.penalties[self.exit(0)..].into());
        let targets =
            |exit: usize| edges[exit].iter().map(|edge| usize::from(edge.a ^ edge.b) ^ exit).collect();
        let candidates = (self.exit(0)..self.vertices()).map(targets).collect();
        Improver::new(self, Prices { scale: tree.scale, leaving, entering }, candidates, order)
    }

    fn nearest_neighbours(&self) -> Order {
        let mut order: Order = (0..self.cities as u32).collect();
        for place in 1..self.cities {
            let here = order[place - 1] as usize;
            let nearest = (place..self.cities).min_by_key(|&other| self.between(here, order[other] as usize));
            order.swap(place, nearest.unwrap_or(place));
        }
        order
    }
}
