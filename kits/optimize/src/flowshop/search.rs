//! Branches at whichever end of the schedule leaves fewer children, after Gmys, Mezmaz, Melab and Tuyttens.
//!
//! The tree depends on the cutoff alone, so with a fixed cutoff the count of nodes is exact in any order of visits.

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use super::bounds::{Block, Job, LANES, Pair, Survey, Time, lanes_of};
use super::cells::{Cells, Inline};
use super::greedy::IteratedGreedy;
use super::{Problem, Shop};
use crate::{Brancher, Cost, Frontier, Order};

/// Up to 20 jobs on 12 machines, and on 20.
pub type Narrow = Tree<Inline<68, 12>>;
pub type Wide = Tree<Inline<100, 20>>;
/// Such as 100 jobs on 20 machines.
pub type Medium = Tree<Inline<180, 0>>;
pub type Large = Tree<Vec<u32>>;

const FRONT: usize = 0;
const BACK: usize = 1;
/// The heuristic gets a turn after so many nodes.
const TURN: u64 = 4096;

#[derive(Clone, Serialize, Deserialize)]
pub struct Node<C> {
    /// For each machine a pair of times from which it is free, then for each its pair of rests, then for each job its
    /// place from 1, or 0.
    cells: C,
    bound: u32,
    /// At the front and at the back.
    placed: [u16; 2],
    /// The lanes of its unplaced jobs, as long as the tree's `packing` is this one.
    #[serde(skip)]
    open: u16,
    #[serde(skip)]
    packing: u64,
}

pub struct Tree<C: Cells> {
    shop: Shop,
    jobs: Vec<Job<C::Time>>,
    /// With those that fill the number up.
    machines: usize,
    surveys: Vec<Survey>,
    /// For each number of blocks, a packing of jobs into so many. One serves a whole subtree, so it seldom changes.
    packings: Vec<Vec<Block<C::Time>>>,
    /// Counts the fillings of the packing that has one block, from 1.
    packing: u64,

    greedy: Option<IteratedGreedy>,
    nodes: u64,
    next_turn: u64,
}

impl<const N: usize, const MACHINES: usize> Tree<Inline<N, MACHINES>> {
    pub(super) fn fits(shop: &Shop) -> bool {
        let machines = Inline::<N, MACHINES>::machines(shop.machines);
        shop.machines <= machines
            && 4 * machines + shop.jobs <= N
            && shop.longest_makespan() < i16::MAX as u64
    }
}

impl<C: Cells> Brancher for Tree<C> {
    const NAME: &str = C::NAME;
    type Problem = Problem;
    type Node = Node<C>;

    fn new(Problem { shop, order }: Problem) -> Self {
        Self {
            jobs: shop
                .times
                .chunks(shop.machines)
                .map(|times| Job::new(times, C::machines(shop.machines)))
                .collect(),
            machines: C::machines(shop.machines),
            surveys: vec![Survey::default(); shop.jobs.div_ceil(LANES)],
            packings: (0..=shop.jobs.div_ceil(LANES)).map(|blocks| vec![Block::default(); blocks]).collect(),
            packing: 1,

            greedy: order.map(|order| IteratedGreedy::from_order(&shop, order)),
            nodes: 0,
            next_turn: TURN,
            shop,
        }
    }

    /// No machine can start before the quickest job reaches it, and likewise at the back.
    fn root(&self) -> Node<C> {
        let mut root = Node {
            cells: C::zeroed(4 * self.machines + self.jobs.len()),
            bound: 0,
            placed: [0, 0],
            open: 0,
            packing: 0,
        };
        let (free, rests, _) = parts(&mut root.cells, self.machines);
        let earliest = |machine: usize, end: usize| {
            self.jobs.iter().map(|job| job.heads[machine][end]).min().unwrap_or_default()
        };
        for (machine, mirrored) in (0..self.machines).zip((0..self.machines).rev()) {
            free[machine] = [earliest(machine, FRONT), earliest(machine, BACK)];
            let work =
                self.jobs.iter().fold(C::Time::default(), |work, job| work + job.times[machine][FRONT]);
            rests[machine][FRONT] = work + earliest(mirrored, BACK);
            rests[mirrored][BACK] = work + earliest(machine, FRONT);
            root.bound = root.bound.max((free[machine][FRONT] + rests[machine][FRONT]).into());
        }
        root
    }

    #[inline]
    fn bound(node: &Node<C>) -> Cost {
        node.bound.into()
    }

    #[inline]
    fn branch(&mut self, mut node: Node<C>, frontier: &mut impl Frontier<Node<C>>) {
        self.nodes += 1;
        if self.nodes >= self.next_turn {
            self.let_heuristic_work(&node, frontier);
        }
        if usize::from(node.placed[FRONT] + node.placed[BACK]) == self.jobs.len() {
            self.complete(&node, frontier);
        } else {
            expand(self, &mut node, frontier);
        }
    }
}

#[inline(always)]
fn parts<C: Cells>(cells: &mut C, machines: usize) -> Parts<'_, C::Time> {
    let machines = C::machines(machines);
    let (pairs, places) = cells.as_mut().split_at_mut(4 * machines);
    let (free, rests) = pairs.as_chunks_mut().0.split_at_mut(machines);
    (free, rests, places)
}

type Parts<'a, T> = (&'a mut [Pair<T>], &'a mut [Pair<T>], &'a mut [T]);

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
fn expand<C: Cells, F: Frontier<Node<C>>>(tree: &mut Tree<C>, node: &mut Node<C>, frontier: &mut F) {
    let unplaced = tree.jobs.len() - usize::from(node.placed[FRONT] + node.placed[BACK]);
    let cutoff = Time::of(frontier.cutoff().clamp(0, u32::MAX.into()) as u32);
    let blocks = &mut tree.packings[unplaced.div_ceil(LANES)];
    if node.packing == tree.packing
        && let [block] = &mut blocks[..]
    {
        // The last child takes its parent's place, which spares two copies.
        loop {
            block.open = node.open;
            let (free, rests, _) = parts(&mut node.cells, tree.machines);
            let survey = Time::bound(block, free, rests, cutoff);
            let is_back = survey.merit_of_back() > 0;
            let lanes = survey.survivors(is_back.into());
            let Some(last) = lanes_of(lanes).next() else { return };
            for lane in lanes_of(lanes & (lanes - 1)) {
                frontier.push(node.clone()).place(&tree.jobs, block, is_back.into(), lane);
            }
            node.place(&tree.jobs, block, is_back.into(), last);
            if node.open == 0 {
                frontier.push(node.clone());
                return;
            }
            frontier.count_node();
            tree.nodes += 1;
        }
    }
    let (free, rests, places) = parts(&mut node.cells, tree.machines);
    let is_refilled = repack(blocks, &tree.jobs, places, unplaced);
    tree.packing += u64::from(is_refilled && blocks.len() == 1);
    node.packing = if blocks.len() == 1 { tree.packing } else { 0 };
    let mut merit_of_back = 0;
    for (block, survey) in blocks.iter_mut().zip(&mut tree.surveys) {
        *survey = Time::bound(block, free, rests, cutoff);
        merit_of_back += survey.merit_of_back();
    }
    let (end, mut children) = (usize::from(merit_of_back > 0), 0);
    for (block, survey) in blocks.iter().zip(&tree.surveys) {
        for lane in lanes_of(survey.survivors(end)) {
            frontier.push(node.clone()).place(&tree.jobs, block, end, lane);
            children += 1;
        }
    }
    // Only up here: a subtree of one block is so small that the order of visits matters less than the time to sort.
    frontier.newest(children).sort_unstable_by_key(|child| std::cmp::Reverse(child.bound));
}

impl<C: Cells> Node<C> {
    #[inline(always)]
    fn place(&mut self, jobs: &[Job<C::Time>], block: &Block<C::Time>, end: usize, lane: usize) {
        let job = usize::from(block.jobs[lane]);
        self.placed = [self.placed[FRONT] + 1 - end as u16, self.placed[BACK] + end as u16];
        (self.bound, self.open) = (block.bounds[lane][end].into(), block.open & !(1 << lane));
        let (free, rests, places) = parts(&mut self.cells, jobs[job].times.len());
        let place = std::hint::select_unpredictable(
            end == FRONT,
            self.placed[FRONT],
            jobs.len() as u16 + 1 - self.placed[BACK],
        );
        places[job] = Time::of(place.into());
        Time::place(&jobs[job], end, free, rests);
    }
}

/// Opens the lanes of the unplaced jobs. Returns whether the blocks lacked some, and were filled anew.
#[inline(never)]
fn repack<T: Time>(blocks: &mut [Block<T>], jobs: &[Job<T>], places: &[T], unplaced: usize) -> bool {
    let is_unplaced = |job: usize| places[job] == T::default();
    let mut covered = 0;
    for block in blocks.iter_mut() {
        block.open = block.used
            & (0..LANES).map(|lane| u16::from(is_unplaced(block.jobs[lane].into())) << lane).sum::<u16>();
        covered += block.open.count_ones() as usize;
    }
    if covered < unplaced {
        let mut rest = (0..jobs.len()).filter(|&job| is_unplaced(job));
        blocks.iter_mut().for_each(|block| block.fill(jobs, &mut rest));
    }
    covered < unplaced
}

impl<C: Cells> Tree<C> {
    #[cold]
    fn complete(&mut self, leaf: &Node<C>, frontier: &mut impl Frontier<Node<C>>) {
        let places = &leaf.cells.as_ref()[4 * self.machines..];
        let mut order: Order = (0..self.shop.jobs as u32).collect();
        order.sort_by_key(|&job| places[job as usize]);
        let cost = self.shop.makespan(&order);
        self.greedy.iter_mut().for_each(|greedy| greedy.adopt(cost, &order));
        frontier.found(cost, order);
    }

    /// It gets a good part of the time at first, when a better schedule saves most, and later about a hundredth.
    #[cold]
    fn let_heuristic_work(&mut self, node: &Node<C>, frontier: &mut impl Frontier<Node<C>>) {
        self.next_turn = self.nodes + TURN;
        let Some(greedy) = &mut self.greedy else { return };
        if greedy.rounds == 0 {
            // Runners are at different nodes, and so try different things.
            let seed = node
                .cells
                .as_ref()
                .iter()
                .fold(0u64, |seed, &cell| seed.rotate_left(7) ^ u64::from(cell.into()));
            greedy.random.seed(seed);
        }
        let early_nodes = self.nodes.min(1000 * self.shop.jobs.pow(3) as u64);
        let allowance = (early_nodes + self.nodes / 16) * self.shop.times.len() as u64 / 32;
        while greedy.effort < allowance {
            greedy.improve(&self.shop);
        }
        if greedy.best.0 < frontier.cutoff() {
            frontier.found(greedy.best.0, greedy.best.1.clone());
        }
    }
}
