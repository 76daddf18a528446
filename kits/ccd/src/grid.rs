//! Finds the points near a place.

pub type Point = [f64; 2];

/// Points sorted into square cells, about one to a cell.
pub struct Grid {
    origin: Point,
    cell: f64,
    counts: [usize; 2],
    /// Where each cell's entries start.
    starts: Vec<u32>,
    entries: Vec<(Point, usize)>,
}

/// The lowest and the highest corner.
pub fn bounds(points: impl IntoIterator<Item = Point>) -> [Point; 2] {
    points.into_iter().fold([[f64::MAX; 2], [f64::MIN; 2]], |[low, high], point| {
        [[0, 1].map(|axis| low[axis].min(point[axis])), [0, 1].map(|axis| high[axis].max(point[axis]))]
    })
}

pub fn distance(one: Point, other: Point) -> f64 {
    ((one[0] - other[0]).powi(2) + (one[1] - other[1]).powi(2)).sqrt()
}

impl Grid {
    pub fn new(points: &[Point]) -> Self {
        let [origin, end] = bounds(points.iter().copied());
        let extent = [0, 1].map(|axis| (end[axis] - origin[axis]).clamp(0.0, 1e12));
        let cell = (extent[0].max(extent[1]) / (points.len().max(1) as f64).sqrt()).max(1e-9);
        let counts = extent.map(|extent| (extent / cell) as usize + 1);
        let mut grid =
            Self { origin, cell, counts, starts: vec![0; counts[0] * counts[1] + 1], entries: Vec::new() };
        let cells: Vec<_> =
            points.iter().map(|it| grid.line(1, it[1]) * counts[0] + grid.line(0, it[0])).collect();
        cells.iter().for_each(|&cell| grid.starts[cell] += 1);
        (1..grid.starts.len()).for_each(|cell| grid.starts[cell] += grid.starts[cell - 1]);
        grid.entries.resize(points.len(), Default::default());
        for (index, cell) in cells.into_iter().enumerate() {
            grid.starts[cell] -= 1;
            grid.entries[grid.starts[cell] as usize] = (points[index], index);
        }
        grid
    }

    fn line(&self, axis: usize, place: f64) -> usize {
        (((place - self.origin[axis]) / self.cell) as usize).min(self.counts[axis] - 1)
    }

    /// The index and the distance of each point within `radius`.
    pub fn within(&self, centre: Point, radius: f64) -> impl Iterator<Item = (usize, f64)> {
        let [[left, right], [bottom, top]] =
            [0, 1].map(|axis| [-radius, radius].map(|reach| self.line(axis, centre[axis] + reach)));
        let row = move |y: usize| {
            let starts = &self.starts[y * self.counts[0]..];
            &self.entries[starts[left] as usize..starts[right.max(left) + 1] as usize]
        };
        let measured =
            (bottom..=top).flat_map(row).map(move |&(point, index)| (index, distance(point, centre)));
        measured.filter(move |&(_, distance)| distance <= radius)
    }

    pub fn nearest(&self, centre: Point, radius: f64) -> Option<(usize, f64)> {
        self.within(centre, radius).min_by(|one, other| one.1.total_cmp(&other.1))
    }
}
