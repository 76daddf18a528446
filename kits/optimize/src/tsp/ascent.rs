//! Held and Karp's bound: raises the penalties of vertices with too many edges in the 1-tree, and lowers the others.

use super::graph::Graph;
use super::one_tree::OneTree;

#[derive(Clone, Copy)]
pub(super) struct Pace {
    pub steps: usize,
    /// The first step, as a share of the one that would reach the ceiling.
    pub stride: f64,
    /// So many steps without a better value shorten the stride.
    pub patience: usize,
    /// How much of a step is repeated in the next. Whole clusters of cities move only with much of it.
    pub momentum: f64,
}

#[derive(Default)]
pub(super) struct Ascent {
    /// For each free edge, the share of the 1-trees that had it, later ones counting more.
    pub usage: Vec<f32>,
    direction: Vec<f64>,
    best_penalties: Vec<i64>,
}

impl Ascent {
    /// Leaves the best penalties in the graph, and returns their value. It stops above the ceiling, and at a tour.
    /// None if the graph has no 1-tree.
    pub fn climb(&mut self, tree: &mut OneTree, graph: &mut Graph, ceiling: i64, pace: Pace) -> Option<i64> {
        tree.prepare(graph);
        self.usage.clear();
        self.usage.resize(graph.free.len(), 0.0);
        self.direction.clear();
        self.direction.resize(graph.vertices(), 0.0);
        let (mut best, mut stride, mut in_vain, mut votes) = (i64::MIN, pace.stride, 0, 0.0);

        for step in 1..=pace.steps {
            let value = tree.evaluate(graph)?;
            if value > ceiling || tree.is_tour() {
                return Some(value);
            }
            votes += step as f32;
            tree.edges.iter().for_each(|&place| self.usage[place as usize] += step as f32);
            if value > best {
                (best, in_vain) = (value, 0);
                self.best_penalties.clone_from(&graph.penalties);
                stride *= 1.25;
            } else {
                in_vain += 1;
                if in_vain % pace.patience == 0 {
                    stride *= 0.7;
                }
            }
            if stride < 1e-4 {
                break;
            }
            let mut norm = 0;
            for (direction, &excess) in self.direction.iter_mut().zip(&tree.excess) {
                *direction = pace.momentum * *direction + f64::from(excess);
                norm += excess * excess;
            }
            let length = stride * (ceiling + tree.scale - best) as f64 / f64::from(norm);
            for (penalty, direction) in graph.penalties.iter_mut().zip(&self.direction) {
                *penalty = penalty
                    .saturating_add((length * direction) as i64)
                    .clamp(-tree.largest_penalty, tree.largest_penalty);
            }
        }
        self.usage.iter_mut().for_each(|usage| *usage /= votes);
        graph.penalties.clone_from(&self.best_penalties);
        Some(best)
    }
}
