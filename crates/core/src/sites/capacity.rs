//! What is wanted, what is there and what can be asked for, and how many tasks each of those does by a given time.

use std::collections::BTreeMap;
use std::time::Duration;

use oarsman_model::site::Site;
use oarsman_model::{JobSpec, Resources};

/// A task is planned as taking so many seconds while nothing hints at its length.
const UNKNOWN_TASK: f64 = 600.0;
const LEAST_WEIGHT: f64 = 0.01;

/// Tasks that are ready and alike.
#[derive(Clone, Debug, PartialEq)]
pub struct Demand {
    pub footprint: Resources,
    pub nodes: u32,
    /// The sites that may be asked; any, if empty.
    pub sites: Vec<String>,
    pub tasks: u32,
    /// Of a usual task.
    pub seconds: Option<f64>,
    /// Stands in for that until a task ends, and follows from how long the first ones have run.
    pub hint: Option<f64>,
    /// What the longest is expected to take.
    pub longest: f64,
    /// What a task is known to need. A site that allows less is of no use.
    pub needs: f64,
    /// How many times as long as usual a task takes at the sites where it was measured, and at another of weight 1.
    pub slowness: BTreeMap<String, f64>,
    pub slowness_per_weight: f64,
}

/// Nodes that are there or on their way. Times are in seconds from now.
#[derive(Clone, Debug)]
pub struct Supply {
    /// With its weight.
    pub site: Option<(String, f64)>,
    pub node: Resources,
    pub count: u32,
    /// How many nodes its allocation has.
    pub neighbours: u32,
    /// The part of a node that can be used at once, and when the rest can.
    pub free: Resources,
    pub from: f64,
    pub until: f64,
    /// Counts only for a worker of no site.
    pub speed: f64,
    /// Set if the plan gives it any task.
    pub is_needed: bool,
    /// Stays set if the others would finish all the work before it finished one task.
    pub is_outpaced: bool,
}

/// A site that may be asked for more.
pub struct Offer<'a> {
    pub site: &'a Site,
    pub wait: f64,
    pub jobs_left: u32,
    pub nodes_left: u32,
    /// How many of those may be used for tasks whose length nothing hints at.
    pub guesses_left: u32,
}

/// Alike places for one task at a time.
#[derive(Clone, Copy)]
pub(super) struct Slots {
    pub count: f64,
    from: f64,
    pub seconds: f64,
    most_turns: f64,
}

impl Slots {
    pub fn done_by(&self, end: f64) -> f64 {
        self.count * ((end - self.from) / self.seconds + 1e-9).floor().clamp(0.0, self.most_turns)
    }
}

/// What is left of a wall time after a worker's start and orderly end.
pub fn usable(time: Duration) -> f64 {
    let seconds = time.as_secs_f64();
    seconds - (seconds / 4.0).min(12.0)
}

impl Demand {
    pub fn of(spec: &JobSpec, tasks: u32, seconds: Option<f64>) -> Self {
        let requested = spec.time_request.map(|time| time.as_secs_f64());
        let seconds = seconds.or(requested);
        Self {
            footprint: spec.footprint(),
            nodes: spec.scheduling.nodes.max(1),
            sites: spec.scheduling.sites.clone(),
            tasks,
            seconds,
            hint: None,
            longest: seconds.unwrap_or(0.0),
            needs: requested.unwrap_or(0.0),
            slowness: BTreeMap::new(),
            slowness_per_weight: 1.0,
        }
    }

    /// More slots than a cap allows would idle, so each of those that it leaves is planned as one long task.
    pub fn cap_at(&mut self, cap: u32, running: u32) {
        let room = cap.saturating_sub(running);
        if room < self.tasks {
            let turns = f64::from(self.tasks) / f64::from(cap);
            (self.seconds, self.hint) = (self.seconds.map(|it| it * turns), self.hint.map(|it| it * turns));
            self.tasks = room;
        }
    }

    /// Why this site can never run these tasks.
    pub fn objection(&self, site: &Site) -> Option<String> {
        let (nodes, needs, time) = (self.nodes, self.needs, usable(site.max_time));
        if !self.sites.is_empty() && !self.sites.contains(&site.name) {
            Some("the job does not name it".into())
        } else if let Some(shortfall) = site.node().shortfall(&self.footprint) {
            Some(format!("a task {}", shortfall.replace(", has", ", and a node has")))
        } else if nodes > site.max_nodes {
            Some(format!("a task needs {nodes} nodes, and an allocation has at most {}", site.max_nodes))
        } else {
            (needs > time)
                .then(|| format!("a task needs {needs:.0} s, and an allocation leaves it {time:.0} s"))
        }
    }

    /// Those that are free, and the others.
    pub(super) fn slots_of(&self, supply: &Supply) -> [Slots; 2] {
        let slowness = match &supply.site {
            Some((name, weight)) => self.slowness.get(name).copied().unwrap_or(self.weighted(*weight)),
            None => 1.0 / supply.speed,
        };
        let in_gangs = f64::from(supply.neighbours / self.nodes * self.nodes) / f64::from(supply.neighbours);
        let on = |part| f64::from(supply.count) * in_gangs * self.slots_on(part, &supply.node);
        let (free, all) = (on(&supply.free), on(&supply.node));
        [(free, 0.0), (all - free, supply.from)]
            .map(|(count, from)| self.slots(count, from, supply.until, slowness))
    }

    /// Of one node. A weight may state a preference, so it holds even where tasks have proved faster.
    pub(super) fn slots_at(&self, Offer { site, wait, .. }: &Offer) -> Slots {
        let slowness = self.weighted(site.weight).max(self.slowness.get(&site.name).copied().unwrap_or(0.0));
        let node = site.node();
        self.slots(self.slots_on(&node, &node), *wait, wait + usable(site.max_time), slowness)
    }

    fn weighted(&self, weight: f64) -> f64 {
        self.slowness_per_weight * weight.max(LEAST_WEIGHT)
    }

    /// Relates the sites that were not measured to the most preferred one that was.
    pub(super) fn calibrate<'a>(&mut self, sites: impl Iterator<Item = &'a Site>) {
        let measured =
            sites.filter_map(|it| Some((it.weight.max(LEAST_WEIGHT), *self.slowness.get(&it.name)?)));
        let preferred = measured.min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        self.slowness_per_weight = preferred.map_or(1.0, |(weight, slowness)| slowness / weight);
    }

    /// A task of several nodes takes all of each.
    fn slots_on(&self, part: &Resources, node: &Resources) -> f64 {
        match self.nodes {
            1 => f64::from(part.holds(&self.footprint)),
            nodes => f64::from(part == node && part.fits(&self.footprint)) / f64::from(nodes),
        }
    }

    /// An estimate may be wrong, so a task that would outlast the slot is taken to fill its life.
    fn slots(&self, count: f64, from: f64, until: f64, slowness: f64) -> Slots {
        let (life, usual) =
            (until - from, self.seconds.or(self.hint).unwrap_or(UNKNOWN_TASK.max(self.longest)));
        if life < self.needs.max(1.0) {
            return Slots { count: 0.0, from, seconds: usual * slowness + 1e-9, most_turns: 0.0 };
        }
        let seconds = (usual * slowness).clamp(1e-9, life);
        Slots { count, from, seconds, most_turns: ((life - self.needs.max(seconds)) / seconds).floor() + 1.0 }
    }
}

impl Supply {
    pub fn pending(site: &Site, nodes: u32, from: f64, until: f64) -> Self {
        Self {
            site: Some((site.name.clone(), site.weight)),
            node: site.node(),
            count: nodes,
            neighbours: nodes,
            free: Resources::default(),
            from,
            until,
            speed: 1.0,
            is_needed: false,
            is_outpaced: false,
        }
    }
}

impl<'a> Offer<'a> {
    /// Of a site that has no allocation of ours, and whose queue has not been seen yet.
    pub fn fresh(site: &'a Site) -> Self {
        Self {
            site,
            wait: 0.0,
            jobs_left: site.max_jobs,
            nodes_left: site.total_nodes.unwrap_or(u32::MAX),
            guesses_left: 1,
        }
    }
}
