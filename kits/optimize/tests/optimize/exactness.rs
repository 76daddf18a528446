//! Every tree against brute force. The heuristics would find these optima themselves, so their solutions are withheld.

use fastrand::Rng;
use oarsman_optimize::flowshop::Shop;
use oarsman_optimize::tsp::Costs;
use oarsman_optimize::{Brancher, Cost, Explorer, Frontier, Limits, Order, Plain, Start};

/// Takes nodes in any order, and some through their encoded form, as a cluster does.
struct Scrambled {
    random: Rng,
    cutoff: Cost,
}

struct Heap<Node> {
    nodes: Vec<Node>,
    cutoff: Cost,
    best: Option<Order>,
}

impl<Node> Frontier<Node> for Heap<Node> {
    fn cutoff(&self) -> Cost {
        self.cutoff
    }

    fn push(&mut self, node: Node) -> &mut Node {
        self.nodes.push_mut(node)
    }

    fn count_node(&mut self) {}

    fn newest(&mut self, _: usize) -> &mut [Node] {
        &mut []
    }

    fn found(&mut self, cost: Cost, order: Order) {
        if cost < self.cutoff {
            (self.cutoff, self.best) = (cost, Some(order));
        }
    }
}

impl Explorer for Scrambled {
    type Output = (Cost, Option<Order>);

    fn explore<B: Brancher>(mut self, problem: B::Problem, start: Start) -> Self::Output {
        let mut brancher = B::new(problem);
        // A tour's tree may rely on the cutoff that it was prepared with.
        let known = start.best.filter(|_| !B::NAME.starts_with("flowshop") && B::NAME != "tsp-assignment");
        let cutoff = known.as_ref().map_or(self.cutoff, |(cost, _)| *cost);
        let mut heap = Heap { nodes: vec![brancher.root()], cutoff, best: known.map(|(_, order)| order) };
        while !heap.nodes.is_empty() {
            let mut node = heap
                .nodes
                .swap_remove(self.random.usize(heap.nodes.len().saturating_sub(4)..heap.nodes.len()));
            if self.random.bool() {
                node = postcard::from_bytes(&postcard::to_stdvec(&node).unwrap()).unwrap();
            }
            if B::bound(&node) < heap.cutoff {
                brancher.branch(node, &mut heap);
            }
        }
        (heap.cutoff, heap.best)
    }
}

fn scrambled(seed: u64) -> Scrambled {
    Scrambled { random: Rng::with_seed(seed), cutoff: Cost::MAX }
}

fn least_of_all_orders(order: &mut Order, placed: usize, cost: &impl Fn(&[u32]) -> Cost) -> Cost {
    let completions = (placed..order.len()).map(|next| {
        order.swap(placed, next);
        let least = least_of_all_orders(order, placed + 1, cost);
        order.swap(placed, next);
        least
    });
    completions.min().unwrap_or_else(|| cost(order))
}

/// By Bellman's table of subsets, which reaches more cities than trying each order does.
fn cheapest_tour(costs: &Costs) -> Cost {
    let others = costs.cities() - 1;
    let mut cheapest = vec![Cost::MAX / 2; others << others];
    for set in 1..1usize << others {
        for last in (0..others).filter(|last| set >> last & 1 == 1) {
            let before = set ^ 1 << last;
            let ways = (0..others)
                .filter(|other| before >> other & 1 == 1)
                .map(|other| cheapest[before * others + other] + costs.between(other, last));
            cheapest[set * others + last] = ways.min().unwrap_or(costs.between(others, last));
        }
    }
    (0..others)
        .map(|last| cheapest[((1 << others) - 1) * others + last] + costs.between(last, others))
        .min()
        .unwrap_or(0)
}

fn assert_is_permutation(order: &[u32], len: usize) {
    let mut sorted = order.to_vec();
    sorted.sort_unstable();
    assert!(sorted.into_iter().eq(0..len as u32), "{order:?}");
}

fn random_costs(random: &mut Rng, cities: usize) -> Costs {
    let range = random.choice([0..=1, 0..=5, -50..=50, 1..=1000, -i32::MAX..=i32::MAX]).unwrap();
    let mut matrix: Vec<i32> = (0..cities * cities).map(|_| random.i32(range.clone())).collect();
    let (symmetry, forbidden) =
        (random.choice([0.0, 0.9, 1.0, 1.0]).unwrap(), random.choice([0.0, 0.0, 0.6]).unwrap());
    for (from, to) in (0..cities).flat_map(|from| (0..from).map(move |to| (from, to))) {
        if random.f64() < forbidden {
            matrix[to * cities + from] = i32::MAX;
        }
        if random.f64() < symmetry {
            matrix[from * cities + to] = matrix[to * cities + from];
        }
    }
    Costs::new(cities, matrix)
}

#[test]
fn tours_are_the_cheapest() {
    for seed in 0..1200 {
        let mut random = Rng::with_seed(seed);
        let costs = random_costs(&mut random, 1 + seed as usize % 13);
        let optimum = cheapest_tour(&costs);
        // Past its deadline, the preparation leaves a poor tour and no penalties.
        for deadline in [None, Some(std::time::Instant::now())] {
            let (cost, order) = costs.solve(&Limits { deadline, upper_bound: None }, scrambled(seed));
            let order = order.unwrap();
            assert_is_permutation(&order, costs.cities());
            assert_eq!((cost, costs.of_tour(&order)), (optimum, optimum), "seed {seed}");
        }
    }
}

fn random_shop(random: &mut Rng, jobs: usize, machines: usize, longest: u32) -> Shop {
    let mut row = || (0..jobs).map(|_| format!(" {}", random.u32(..=longest))).collect::<String>() + "\n";
    let rows: String = (0..machines).map(|_| row()).collect();
    Shop::parse(&format!("{jobs} {machines} 0 1 1\n{rows}"), None).unwrap()
}

#[test]
fn schedules_are_the_shortest() {
    for seed in 0..210 {
        let mut random = Rng::with_seed(seed);
        let (jobs, machines) =
            (1 + seed as usize % 7, random.choice([1, 2, 5, 12, 13, 20, 21, 40, 50]).unwrap());
        let longest = random.choice([1, 99, 99, 32_000 / (jobs + machines) as u32, 1_000_000]).unwrap();
        let shop = random_shop(&mut random, jobs, machines, longest);
        let optimum = least_of_all_orders(&mut (0..jobs as u32).collect(), 0, &|order| shop.makespan(order));
        let (cost, order) = shop.solve(&Limits::default(), scrambled(seed));
        assert_is_permutation(order.as_ref().unwrap(), jobs);
        assert_eq!((cost, shop.makespan(&order.unwrap())), (optimum, optimum), "seed {seed}");
    }
}

/// Johnson's rule is exact for two machines, however many blocks the jobs take.
#[test]
fn long_schedules_agree_with_johnson() {
    for (seed, jobs) in (0..).zip([16, 17, 20, 33, 100, 170]) {
        let shop = random_shop(&mut Rng::with_seed(seed), jobs, 2, 99);
        let mut order: Order = (0..jobs as u32).collect();
        order.sort_by_key(|&job| match *shop.times(job) {
            [first, second] if first >= second => 1000 - second,
            _ => shop.times(job)[0],
        });
        let optimum = shop.makespan(&order);
        assert_eq!(
            shop.solve(&Limits::default(), Scrambled { cutoff: optimum + 1, ..scrambled(seed) }).0,
            optimum
        );
    }
}

#[test]
fn an_upper_bound_includes_itself() {
    let costs = random_costs(&mut Rng::with_seed(3), 12);
    let optimum = cheapest_tour(&costs);
    for (upper_bound, expected) in
        [(optimum + 1, Some(optimum)), (optimum, Some(optimum)), (optimum - 1, None)]
    {
        let limits = Limits { upper_bound: Some(upper_bound), deadline: None };
        let solved = costs.solve(&limits, Plain(limits));
        assert_eq!((solved.best.map(|(cost, _)| cost), solved.proved), (expected, true));
    }
}
