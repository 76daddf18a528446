//! Grids soundings, one square tile at a time.
//!
//! Cells are numbered from the map's origin, columns eastward and rows southward, with a node at the centre of each.
//! So what a cell holds does not depend on the tile that it falls in.

mod cube;
pub(crate) mod layout;
mod mean;

use serde::{Deserialize, Serialize};

use self::cube::Node;
use self::mean::Mean;
use crate::uncertainty::VERTICAL_95;
use crate::{Order, Sounding};

/// Cells along each side.
pub const TILE: usize = 128;
/// No sounding acts on a node further than so many cells away.
const REACH: f64 = 10.0;
/// CUBE's factor from a horizontal deviation to its 99% bound.
const HORIZONTAL_99: f64 = 2.95;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Gridding {
    #[default]
    Cube,
    Mean,
}

impl Gridding {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cube => "CUBE",
            Self::Mean => "weighted mean",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell {
    pub depth: f32,
    /// The 95% bound of the estimate, if its soundings' errors were independent.
    pub confidence: f32,
    /// The 95% bound of its soundings about it.
    pub spread: f32,
    pub soundings: u32,
    pub hypotheses: u32,
}

enum Nodes {
    Cube(Vec<Node>),
    Mean(Vec<Mean>),
}

pub struct Tile {
    /// The column and row of its north-west cell.
    corner: [f64; 2],
    resolution: f64,
    nodes: Nodes,
}

impl Tile {
    pub fn new(gridding: Gridding, resolution: f64, corner: [i64; 2]) -> Self {
        let nodes = match gridding {
            Gridding::Cube => Nodes::Cube(vec![Node::default(); TILE * TILE]),
            Gridding::Mean => Nodes::Mean(vec![Mean::default(); TILE * TILE]),
        };
        Self { corner: corner.map(|cell| cell as f64), resolution, nodes }
    }

    /// CUBE's result depends on their order.
    pub fn add(&mut self, soundings: impl Iterator<Item = Sounding>) {
        let (per_metre, [west, north]) = (1.0 / self.resolution, self.corner);
        let placed =
            soundings.map(|it| ([it.easting * per_metre - west, -it.northing * per_metre - north], it));
        let within = |place: &[f64; 2], margin: f64| {
            place.iter().all(|it| (-margin..TILE as f64 + margin).contains(it))
        };
        match &mut self.nodes {
            Nodes::Cube(nodes) => {
                for (place, sounding) in placed.filter(|(place, _)| within(place, REACH)) {
                    propagate(nodes, place, &sounding, per_metre);
                }
            }
            Nodes::Mean(nodes) => {
                for ([x, y], sounding) in placed.filter(|(place, _)| within(place, 0.0)) {
                    nodes[y as usize * TILE + x as usize].add(sounding.depth, sounding.vertical_variance);
                }
            }
        }
    }

    /// Row by row, from the north-west.
    pub fn finish(self) -> Vec<Option<Cell>> {
        match self.nodes {
            Nodes::Cube(nodes) => nodes.into_iter().map(Node::finish).collect(),
            Nodes::Mean(nodes) => nodes.into_iter().map(Mean::finish).collect(),
        }
    }
}

/// Gives a sounding to the nodes around it, with a variance that grows with the distance. Lengths are in cells.
#[inline]
fn propagate(nodes: &mut [Node], [x, y]: [f64; 2], sounding: &Sounding, per_metre: f64) {
    let deviation = sounding.horizontal_variance.sqrt() * per_metre;
    let headroom = (Order::One.limits(sounding.depth).0 / sounding.vertical_variance).max(2.0);
    let influence =
        ((headroom - 1.0).sqrt() - HORIZONTAL_99 * deviation).min(HORIZONTAL_99 * deviation).max(1.0);
    // At least to the corners of its own cell, or a coarse grid would ignore most soundings.
    let capture = ((0.05 * sounding.depth.abs()).max(0.5) * per_metre).max(0.7072);
    let radius = influence.min(capture).min(REACH);
    // The offset makes truncation round down.
    let span = |centre: f64| {
        let node_after = |edge: f64| ((edge + 32.5) as i32 - 32).clamp(0, TILE as i32) as usize;
        node_after(centre - radius)..node_after(centre + radius)
    };
    let columns = span(x);
    for row in span(y) {
        let down = (row as f64 + 0.5 - y).powi(2);
        for column in columns.clone() {
            let squared = down + (column as f64 + 0.5 - x).powi(2);
            if squared < radius * radius {
                let dilution = 1.0 + (squared.sqrt() + VERTICAL_95 * deviation).powi(2);
                nodes[row * TILE + column]
                    .add(sounding.depth as f32, (sounding.vertical_variance * dilution) as f32);
            }
        }
    }
}
