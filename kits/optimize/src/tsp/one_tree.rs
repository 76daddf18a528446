//! The cheapest 1-tree: a spanning tree of all vertices but 0, and two edges at 0. Every tour is one.
//!
//! Borůvka's method needs no sorting and few branches. All sums are whole numbers, so bounds are exact.

use super::Costs;
use super::graph::{Edge, Graph};
use crate::Cost;

const FINEST_SCALE: u32 = 16;

/// An edge between two components.
#[derive(Clone, Copy, Default)]
struct Link {
    /// Its weight, and below that its place among the free edges.
    key: i64,
    a: u32,
    b: u32,
}

#[derive(Default)]
pub(super) struct OneTree {
    /// What costs are multiplied by, so that penalties can be fractions of them.
    pub scale: i64,
    pub largest_penalty: i64,
    /// The places of its free edges. Those at vertex 0 come first, the cheaper before the dearer.
    pub edges: Vec<u32>,
    /// For each vertex, its degree less 2.
    pub excess: Vec<i32>,
    /// In edges looked at.
    pub effort: u64,
    /// What forced edges join, vertex 0 aside.
    pub components: Vec<u16>,
    pub component_count: usize,
    place_bits: u32,
    forced_cost: Cost,
    links: Vec<Link>,
    cheapest: Vec<i64>,
    parents: Vec<u16>,
    labels: Vec<u16>,
    /// The component of each of `components`, as they merge.
    merged: Vec<u16>,
}

impl OneTree {
    pub fn new(costs: &Costs) -> Self {
        let bits = |number: u64| u64::BITS - number.leading_zeros();
        let place_bits = bits(costs.matrix.len() as u64);
        let cost_bits = bits(costs.matrix.iter().map(|cost| cost.unsigned_abs().into()).max().unwrap_or(0));
        // A weight is a cost and two penalties, each of which may be eight times the largest cost.
        let weight_bits = 58 - place_bits;
        let scale_bits = weight_bits.saturating_sub(cost_bits).min(FINEST_SCALE);
        Self {
            scale: 1 << scale_bits,
            largest_penalty: 8 << (cost_bits + scale_bits),
            place_bits,
            ..Self::default()
        }
    }

    #[inline]
    pub fn weight(&self, graph: &Graph, edge: Edge) -> i64 {
        i64::from(edge.cost) * self.scale
            + graph.penalties[usize::from(edge.a)]
            + graph.penalties[usize::from(edge.b)]
    }

    /// The least cost of a tour, if no 1-tree has less than this value.
    pub fn bound(&self, value: i64) -> Cost {
        (value + self.scale - 1).div_euclid(self.scale)
    }

    /// Above this value, no tour costs less than the cutoff.
    pub fn ceiling(&self, cutoff: Cost) -> i64 {
        cutoff.saturating_sub(1).saturating_mul(self.scale)
    }

    pub fn is_tour(&self) -> bool {
        self.excess.iter().all(|&excess| excess == 0)
    }

    /// Must follow each change of the graph's forced edges.
    pub fn prepare(&mut self, graph: &Graph) {
        self.forced_cost = graph.forced.iter().map(|edge| Cost::from(edge.cost)).sum();
        self.parents.clear();
        self.parents.extend(0..graph.vertices() as u16);
        for edge in graph.forced.iter().filter(|edge| edge.a != 0) {
            let [a, b] = edge.ends().map(|vertex| find(&mut self.parents, vertex));
            self.parents[a] = b as u16;
        }
        // Vertex 0 is in no component.
        self.parents[0] = 1;
        self.component_count = self.label_roots();
        self.components.clone_from(&self.labels);
    }

    /// Numbers the trees of `parents`, and returns how many there are.
    fn label_roots(&mut self) -> usize {
        self.labels.resize(self.parents.len(), 0);
        let mut count = 0;
        for (place, (label, &parent)) in self.labels.iter_mut().zip(&self.parents).enumerate() {
            *label = count;
            count += u16::from(usize::from(parent) == place);
        }
        for place in 0..self.parents.len() {
            self.labels[place] = self.labels[find(&mut self.parents, place)];
        }
        count.into()
    }

    /// Its value under the graph's penalties, or None if the graph has no 1-tree.
    pub fn evaluate(&mut self, graph: &Graph) -> Option<i64> {
        self.effort += (graph.free.len() + graph.vertices()) as u64;
        let place_mask = (1 << self.place_bits) - 1;
        let mut links = std::mem::take(&mut self.links);
        links.resize(links.len().max(graph.free.len()), Link::default());
        let (len, at_zero) = link(
            &graph.free,
            &graph.penalties,
            &self.components,
            self.scale << self.place_bits,
            self.place_bits,
            &mut links,
        );
        let at_zero = &at_zero[..graph.needs[0].into()];
        self.edges.clear();
        self.edges.extend(at_zero.iter().map(|key| (key & place_mask) as u32));
        let is_connected = self.span(graph, &mut links[..len]);
        self.links = links;
        if !is_connected || at_zero.contains(&i64::MAX) {
            return None;
        }
        self.excess.clear();
        self.excess.extend(graph.needs.iter().map(|&needs| -i32::from(needs)));
        let mut cost = self.forced_cost;
        for edge in self.edges.iter().map(|&place| graph.free[place as usize]) {
            cost += Cost::from(edge.cost);
            edge.ends().into_iter().for_each(|vertex| self.excess[vertex] += 1);
        }
        let penalties =
            self.excess.iter().zip(&graph.penalties).map(|(&excess, penalty)| i64::from(excess) * penalty);
        Some(cost * self.scale + penalties.sum::<i64>())
    }

    fn span(&mut self, graph: &Graph, mut links: &mut [Link]) -> bool {
        let (mut count, place_mask) = (self.component_count, (1 << self.place_bits) - 1);
        self.merged.clear();
        self.merged.extend(0..count as u16);
        while count > 1 {
            self.cheapest.clear();
            self.cheapest.resize(count, i64::MAX);
            find_cheapest(links, &mut self.cheapest);
            self.parents.resize(count, 0);
            let mut len = self.edges.len();
            self.edges.resize(len + count, 0);
            for (component, &key) in self.cheapest.iter().enumerate() {
                if key == i64::MAX {
                    return false;
                }
                let place = (key & place_mask) as usize;
                let [a, b] = graph.free[place]
                    .ends()
                    .map(|vertex| usize::from(self.merged[usize::from(self.components[vertex])]));
                let other = a ^ b ^ component;
                // Of two that chose each other, one stays a root and the other takes the edge.
                let is_root = (self.cheapest[other] == key) & (component < other);
                self.parents[component] = std::hint::select_unpredictable(is_root, component, other) as u16;
                self.edges[len] = place as u32;
                len += usize::from(!is_root);
            }
            self.edges.truncate(len);
            count = self.label_roots();
            self.merged.iter_mut().for_each(|component| *component = self.labels[usize::from(*component)]);
            let kept = if count > 1 { relabel(links, &self.labels) } else { 0 };
            links = &mut links[..kept];
        }
        true
    }
}

/// Returns how many links it made, and the two least keys at vertex 0.
#[inline(never)]
fn link(
    edges: &[Edge],
    penalties: &[i64],
    components: &[u16],
    cost_unit: i64,
    place_bits: u32,
    links: &mut [Link],
) -> (usize, [i64; 2]) {
    let (mut len, mut at_zero, components) = (0, [i64::MAX; 2], &components[..penalties.len()]);
    for (place, edge) in (0..).zip(edges) {
        let [a, b] = edge.ends();
        let key = i64::from(edge.cost) * cost_unit + ((penalties[a] + penalties[b]) << place_bits) + place;
        if a == 0 {
            at_zero = [at_zero[0].min(key), at_zero[1].min(at_zero[0].max(key))];
        } else {
            let (a, b) = (components[a].into(), components[b].into());
            links[len] = Link { key, a, b };
            len += usize::from(a != b);
        }
    }
    (len, at_zero)
}

#[inline(never)]
fn find_cheapest(links: &[Link], cheapest: &mut [i64]) {
    for &Link { key, a, b } in links {
        for end in [a, b] {
            let least = &mut cheapest[end as usize];
            *least = std::hint::select_unpredictable(key < *least, key, *least);
        }
    }
}

/// Moves the links that still join two components to the front, and returns their number.
#[inline(never)]
fn relabel(links: &mut [Link], labels: &[u16]) -> usize {
    let mut kept = 0;
    for place in 0..links.len() {
        let Link { key, a, b } = links[place];
        let (a, b) = (labels[a as usize].into(), labels[b as usize].into());
        links[kept] = Link { key, a, b };
        kept += usize::from(a != b);
    }
    kept
}

/// The root of a tree of parents. It shortens the path that it walks.
#[inline]
pub(super) fn find(parents: &mut [u16], start: usize) -> usize {
    let up = |parents: &[u16], place: usize| usize::from(parents[place]);
    // Three steps are nearly always enough, and taking them blindly spares a branch that is hard to predict.
    let mut root = up(parents, up(parents, up(parents, start)));
    while up(parents, root) != root {
        parents[root] = parents[up(parents, root)];
        root = up(parents, root);
    }
    parents[start] = root as u16;
    root
}
