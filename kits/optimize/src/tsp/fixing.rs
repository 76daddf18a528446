//! What it would cost the 1-tree to take an edge in, or to do without one. Where that is too much, the edge is decided.

use super::graph::{Edge, Graph};
use super::one_tree::{OneTree, find};

const ROOT: u16 = u16::MAX;

/// For each free edge, how much the 1-tree that was last evaluated would gain by having it: Helsgaun's α.
pub(super) fn surcharges(tree: &OneTree, graph: &Graph) -> Vec<i64> {
    let weight = |edge| tree.weight(graph, edge);
    let (at_zero, spanning) = tree.edges.split_at(graph.needs[0].into());
    let mut spanning: Vec<(i64, Edge)> =
        spanning.iter().map(|&place| graph.free[place as usize]).map(|edge| (weight(edge), edge)).collect();
    spanning.sort_unstable_by_key(|&(weight, _)| weight);
    // Joined by size in order of weight, the forest is shallow, and weights rise toward its root.
    let mut joins = vec![(i64::MAX, ROOT); tree.component_count];
    let mut sizes = vec![1; tree.component_count];
    let components = |edge: Edge| edge.ends().map(|vertex| usize::from(tree.components[vertex]));
    for (weight, edge) in spanning {
        let mut roots = components(edge);
        for root in &mut roots {
            while joins[*root].1 != ROOT {
                *root = joins[*root].1.into();
            }
        }
        roots.sort_by_key(|&root| sizes[root]);
        joins[roots[0]] = (weight, roots[1] as u16);
        sizes[roots[1]] += sizes[roots[0]];
    }
    let dearest_at_zero = at_zero.last().map(|&place| weight(graph.free[place as usize]));
    let surcharge = |&edge: &Edge| {
        let mut replaced = dearest_at_zero.filter(|_| edge.a == 0);
        let [mut a, mut b] = components(edge);
        while edge.a != 0 && a != b {
            if joins[a].0 > joins[b].0 || joins[a].1 == ROOT {
                (a, b) = (b, a);
            }
            replaced = replaced.max(Some(joins[a].0));
            a = joins[a].1.into();
        }
        replaced.map_or(i64::MAX, |replaced| (weight(edge) - replaced).max(0))
    };
    graph.free.iter().map(surcharge).collect()
}

/// Decides every edge whose other choice would raise the last 1-tree by more than `slack`. Returns whether a tour may
/// be left.
pub(super) fn fix_edges(tree: &OneTree, graph: &mut Graph, slack: i64) -> bool {
    let mut is_kept: Vec<bool> =
        surcharges(tree, graph).into_iter().map(|surcharge| surcharge <= slack).collect();
    tree.edges.iter().for_each(|&place| is_kept[place as usize] = false);
    let spare = graph.free.iter().zip(&is_kept).filter(|(edge, is_kept)| **is_kept && edge.a != 0);
    let spare: Vec<(i64, Edge)> = spare.map(|(&edge, _)| (tree.weight(graph, edge), edge)).collect();
    let mut needed = Vec::new();
    for (place, replacement) in replacements(tree, graph, spare) {
        if replacement.saturating_sub(tree.weight(graph, graph.free[place])) > slack {
            needed.push(graph.free[place]);
        } else {
            is_kept[place] = true;
        }
    }
    tree.edges[..graph.needs[0].into()].iter().for_each(|&place| is_kept[place as usize] = true);
    let mut is_kept = is_kept.into_iter();
    graph.free.retain(|_| is_kept.next() == Some(true));
    needed.into_iter().all(|edge| graph.force(edge)) && graph.propagate()
}

/// The place of each edge of the spanning tree, with the weight of the cheapest spare edge that joins its two sides.
fn replacements(tree: &OneTree, graph: &Graph, mut spare: Vec<(i64, Edge)>) -> Vec<(usize, i64)> {
    let count = tree.component_count;
    let components = |edge: Edge| edge.ends().map(|vertex| usize::from(tree.components[vertex]));
    // Peeling leaves off roots the tree: the last neighbour of a leaf is what remains of the xor of all.
    let (mut degrees, mut parents, mut places) = (vec![0; count], vec![0; count], vec![0; count]);
    for place in tree.edges[graph.needs[0].into()..].iter().map(|&place| place as usize) {
        let [a, b] = components(graph.free[place]);
        for (here, there) in [(a, b), (b, a)] {
            degrees[here] += 1;
            parents[here] ^= there;
            places[here] ^= place;
        }
    }
    let (mut turns, mut peeled) = (vec![usize::MAX; count], Vec::with_capacity(count));
    for mut leaf in 0..count {
        while degrees[leaf] == 1 {
            let parent = parents[leaf];
            (degrees[leaf], turns[leaf]) = (0, peeled.len());
            peeled.push((places[leaf], i64::MAX));
            degrees[parent] -= 1;
            parents[parent] ^= leaf;
            places[parent] ^= places[leaf];
            leaf = parent;
        }
    }
    spare.sort_unstable_by_key(|&(weight, _)| weight);
    // Each component leads to its first ancestor whose edge has no replacement yet.
    let mut open: Vec<u16> = (0..count as u16).collect();
    for (weight, edge) in spare {
        let [mut a, mut b] = components(edge).map(|component| find(&mut open, component));
        while a != b {
            if turns[a] > turns[b] {
                (a, b) = (b, a);
            }
            peeled[turns[a]].1 = weight;
            open[a] = parents[a] as u16;
            a = find(&mut open, a);
        }
    }
    peeled
}
