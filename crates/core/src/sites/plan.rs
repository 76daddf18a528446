//! Decides which allocations to ask for: the earliest time by which the ready work can be done is found by bisection,
//! and the sites that yield most by then are asked for what present and pending workers leave undone.

use std::time::Duration;

use oarsman_model::Resources;

pub use super::capacity::{Demand, Offer, Supply};
use super::capacity::{Slots, usable};

/// No allocation is asked for to do fewer seconds of work, unless nothing else can do it.
const LEAST_USE: f64 = 30.0;
/// More allocations must bring the end at least so much nearer.
const LEAST_GAIN: f64 = 0.97;
/// An allocation is asked for so many times the time that it should need, and at least so many seconds.
const TIME_MARGIN: f64 = 2.0;
const LEAST_TIME: f64 = 600.0;
const NEVER: f64 = 1e9;

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub site: String,
    pub nodes: u32,
    pub time: Duration,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub requests: Vec<Request>,
    /// When the work should be done, if its length is known and anything can do it.
    pub seconds: Option<f64>,
    /// Nothing that is there, on its way or on offer can run a single task.
    pub is_unserved: bool,
}

/// Uses up `supplies` and `offers`, so that the next demand is planned on what is left.
pub fn plan(demand: &Demand, supplies: &mut Vec<Supply>, offers: &mut [Offer]) -> Plan {
    let tasks = f64::from(demand.tasks);
    let fitting = offers.iter_mut().filter(|it| {
        it.jobs_left > 0 && it.nodes_left >= demand.nodes && demand.objection(it.site).is_none()
    });
    let mut fitting: Vec<(Slots, &mut Offer)> = fitting.map(|it| (demand.slots_at(it), it)).collect();
    let present: Vec<Slots> =
        supplies.iter().flat_map(|it| demand.slots_of(it)).filter(|it| it.count > 0.0).collect();
    let offered = fitting.iter().map(|&(slots, ref offer)| {
        let mut all = slots;
        all.count *=
            f64::from(offer.jobs_left.saturating_mul(most_nodes(demand, offer)).min(offer.nodes_left));
        all
    });
    let all: Vec<Slots> = present.iter().copied().chain(offered).collect();

    let without_more = earliest(tasks, &present).unwrap_or(f64::INFINITY);
    let soonest_useful = fitting.iter().map(|(_, it)| it.wait + LEAST_USE.min(usable(it.site.max_time)));
    let most = done_by(&all, NEVER);
    let with_more = earliest(tasks.min(most), &all).unwrap_or(NEVER);
    let with_more = with_more.max(soonest_useful.reduce(f64::min).unwrap_or(0.0));
    let wants_more = with_more < without_more * LEAST_GAIN;
    let end = if wants_more { with_more } else { without_more };
    let mut missing = assign(demand, supplies, end, without_more);

    let seconds = demand.seconds.filter(|_| most >= tasks).map(|_| end);
    let mut plan = Plan { requests: Vec::new(), seconds, is_unserved: most < 1.0 - 1e-6 };
    let turns = |slots: &Slots| slots.done_by(end) / slots.count;
    fitting.retain(|(slots, _)| wants_more && slots.done_by(end) > 0.0);
    fitting.sort_by(|(a, of_a), (b, of_b)| {
        turns(b).total_cmp(&turns(a)).then((of_a.wait + a.seconds).total_cmp(&(of_b.wait + b.seconds)))
    });
    let is_guess = demand.seconds.or(demand.hint).is_none();
    for (slots, offer) in fitting {
        let (per_node, time) = (slots.done_by(end), wall_time(demand, offer, end));
        while missing > 0.0
            && offer.jobs_left > 0
            && offer.nodes_left >= demand.nodes
            && (!is_guess || offer.guesses_left > 0)
        {
            // Single nodes start sooner, so an allocation has more only when too few jobs are allowed.
            let nodes = ((missing / per_node).min(offer.nodes_left.into()) / f64::from(offer.jobs_left))
                .ceil() as u32;
            let nodes = nodes.clamp(1, most_nodes(demand, offer)).next_multiple_of(demand.nodes);
            missing -= per_node * f64::from(nodes);
            offer.nodes_left -= nodes;
            (offer.jobs_left, offer.guesses_left) =
                (offer.jobs_left - 1, offer.guesses_left.saturating_sub(1));
            plan.requests.push(Request { site: offer.site.name.clone(), nodes, time });
            supplies.push(Supply::pending(offer.site, nodes, end, offer.wait + usable(time)));
        }
    }
    plan
}

fn done_by(slots: &[Slots], end: f64) -> f64 {
    // The shares that nodes have in a task of several may add up to a hair less than one.
    slots.iter().map(|it| it.done_by(end)).sum::<f64>() + 1e-7
}

fn earliest(tasks: f64, slots: &[Slots]) -> Option<f64> {
    if done_by(slots, NEVER) < tasks {
        return None;
    }
    // In ratios, since the end may be a moment or a year away.
    let (mut early, mut late) = (1e-3, NEVER);
    for _ in 0..20 {
        let middle = f64::sqrt(early * late);
        *if done_by(slots, middle) >= tasks { &mut late } else { &mut early } = middle;
    }
    Some(late)
}

/// Gives the tasks to the supplies, the last first, and returns how many those leave undone by `end`.
fn assign(demand: &Demand, supplies: &mut [Supply], end: f64, end_without_more: f64) -> f64 {
    let mut missing = f64::from(demand.tasks);
    for supply in supplies.iter_mut().rev() {
        let slots = demand.slots_of(supply);
        supply.is_outpaced &= demand.seconds.is_some() && slots[0].seconds > end_without_more;
        if missing > 0.0 && slots.iter().any(|it| it.done_by(end) > 0.0) {
            missing -= done_by(&slots, end);
            (supply.is_needed, supply.free, supply.from) = (true, Resources::default(), supply.from.max(end));
        }
    }
    missing
}

fn most_nodes(demand: &Demand, offer: &Offer) -> u32 {
    offer.site.max_nodes.min(offer.nodes_left) / demand.nodes * demand.nodes
}

fn wall_time(demand: &Demand, offer: &Offer, end: f64) -> Duration {
    if demand.seconds.is_none() {
        return offer.site.max_time;
    }
    let needed = (end - offer.wait).max(demand.longest).max(demand.needs);
    let minutes = ((TIME_MARGIN * needed).clamp(LEAST_TIME, NEVER) / 60.0).ceil() as u64;
    offer.site.max_time.min(Duration::from_secs(60 * (minutes + 1)))
}
