//! Good schedules: the insertion rule of Nawaz, Enscore and Ham, then the iterated greedy of Ruiz and Stützle.

use std::cmp::Reverse;

use fastrand::Rng;

use super::Shop;
use crate::{Cost, Order};

const JOBS_REMOVED: usize = 4;
/// As a share of the mean time of an operation.
const TEMPERATURE: f64 = 0.04;
/// One round moves no more jobs, so that it stays short in a large shop.
const MOST_MOVES: usize = 200;

pub(super) struct IteratedGreedy {
    pub best: (Cost, Order),
    pub effort: u64,
    pub rounds: usize,
    pub random: Rng,
    current: (Cost, Order),
    /// For each gap in the order and each machine, the time before it and the time after it.
    heads: Vec<u32>,
    tails: Vec<u32>,
}

impl IteratedGreedy {
    pub fn from_order(shop: &Shop, order: Order) -> Self {
        let best = (shop.makespan(&order), order);
        let table = vec![0; (shop.jobs + 1) * shop.machines];
        Self {
            current: best.clone(),
            best,
            effort: 0,
            rounds: 0,
            random: Rng::with_seed(1),
            heads: table.clone(),
            tails: table,
        }
    }

    pub fn from_scratch(shop: &Shop) -> Self {
        let mut longest_first: Order = (0..shop.jobs as u32).collect();
        longest_first.sort_by_cached_key(|&job| Reverse(shop.times(job).iter().sum::<u32>()));
        let (mut greedy, mut order) = (Self::from_order(shop, Vec::new()), Vec::new());
        longest_first.into_iter().for_each(|job| _ = greedy.insert(shop, &mut order, job));
        Self::from_order(shop, order)
    }

    pub fn adopt(&mut self, cost: Cost, order: &Order) {
        self.best = (cost, order.clone());
        self.current = self.best.clone();
    }

    /// Takes a few jobs out and puts them back, then moves single jobs while that helps.
    pub fn improve(&mut self, shop: &Shop) {
        self.rounds += 1;
        let (mut cost, mut order) = self.current.clone();
        let removed: Order = (0..JOBS_REMOVED.min(shop.jobs))
            .map(|_| order.remove(self.random.usize(..order.len())))
            .collect();
        for job in removed {
            cost = self.insert(shop, &mut order, job);
        }
        let mut turns = order.clone();
        self.random.shuffle(&mut turns);
        let mut in_vain = 0;
        for &job in turns.iter().cycle().take(MOST_MOVES) {
            order.retain(|&other| other != job);
            let moved = self.insert(shop, &mut order, job);
            in_vain = if moved < cost { 0 } else { in_vain + 1 };
            cost = moved;
            if in_vain == shop.jobs {
                break;
            }
        }
        let mean_time = shop.times.iter().sum::<u32>() as f64 / shop.times.len() as f64;
        if cost < self.best.0 {
            self.adopt(cost, &order);
        } else if (cost - self.current.0) as f64 <= -TEMPERATURE * mean_time * self.random.f64().ln() {
            self.current = (cost, order);
        }
    }

    /// Puts the job where the makespan is least, and returns that. Taillard's tables price all gaps in one pass.
    fn insert(&mut self, shop: &Shop, order: &mut Order, job: u32) -> Cost {
        let (machines, len) = (shop.machines, order.len());
        self.effort += (2 * (len + 4) * machines) as u64;
        self.tails[len * machines..][..machines].fill(0);
        for place in 0..len {
            let (before, after) = self.heads[place * machines..].split_at_mut(machines);
            pass(after.iter_mut().zip(&*before).zip(shop.times(order[place])));
            let mirrored = len - 1 - place;
            let (before, after) = self.tails[mirrored * machines..].split_at_mut(machines);
            pass(before.iter_mut().zip(&after[..machines]).zip(shop.times(order[mirrored])).rev());
        }
        let gaps = self.heads.chunks_exact(machines).zip(self.tails.chunks_exact(machines)).take(len + 1);
        let priced = gaps.enumerate().map(|(place, (heads, tails))| {
            let (mut time, mut makespan, mut slack) = (0, 0, 0u64);
            for ((&head, &tail), &duration) in heads.iter().zip(tails).zip(shop.times(job)) {
                time = head.max(time) + duration;
                makespan = makespan.max(time + tail);
                slack += u64::from(time + tail);
            }
            // Ties are many, and the gap that delays the other machines least does best.
            (makespan, slack, place)
        });
        let (makespan, _, place) = priced.min().unwrap_or_default();
        order.insert(place, job);
        makespan.into()
    }
}

#[inline]
fn pass<'a>(machines: impl Iterator<Item = ((&'a mut u32, &'a u32), &'a u32)>) {
    let mut time = 0;
    for ((end, &free), &duration) in machines {
        time = free.max(time) + duration;
        *end = time;
    }
}
