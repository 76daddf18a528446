//! The allocator: gets workers from sites for the work that is ready, and gives them up when none is.

mod capacity;
mod explain;
pub mod plan;
mod roster;

use std::collections::BTreeMap;
use std::time::Duration;

use oarsman_model::site::{Allocation, News, Site, SiteView};
use oarsman_model::{Moment, WorkerId};

use crate::dispatch::{Attendance, Dispatcher, Outbox};
use crate::head::Effect;
use capacity::usable;
use plan::{Demand, Offer, Supply, plan};
use roster::{Phase, Roster};

const REVIEW: Duration = Duration::from_millis(250);
/// Planning looks at every job, so it is done less often.
const PLANNING: Duration = Duration::from_secs(1);
/// An allocation that has been of no use for so long is given up.
const UNNEEDED: Duration = Duration::from_secs(10);
/// For tasks of unknown length, a site gets one allocation more each time that this has passed.
const BOLDER: Duration = Duration::from_secs(30);

/// What makes this head's allocations its own.
#[derive(Debug)]
pub struct Enlistment {
    /// Starts each tag, also those of earlier heads whose workers can join this one.
    pub tag: String,
    /// Differs between such heads.
    pub session: u32,
    /// As the ledger has them.
    pub allocations: Vec<Allocation>,
}

#[derive(Default)]
pub(crate) struct Allocator {
    own_tags: Option<(String, u32)>,
    requested: u64,
    rosters: BTreeMap<String, Roster>,
    next_review: Moment,
    next_plan: Moment,
    guessing_since: Option<Moment>,
    stranded: Option<String>,
}

struct Context<'a> {
    now: Moment,
    outbox: &'a mut Outbox,
    attended: &'a BTreeMap<String, Attendance>,
}

/// All that is there or on its way, as the planner sees it.
struct Stock {
    /// Those of `awaited`, then those of `workers`.
    supplies: Vec<Supply>,
    /// By site and tag, the latest to start first.
    awaited: Vec<(String, String)>,
    workers: Vec<WorkerId>,
}

impl Context<'_> {
    fn warn(&mut self, text: String) {
        self.outbox.push(Effect::Warning(text));
    }
}

impl Allocator {
    /// Workers have a lease's term to come back, and are not asked for anew meanwhile: their allocations count as pending.
    pub fn enlist(
        &mut self,
        now: Moment,
        Enlistment { tag, session, allocations }: Enlistment,
        sites: Vec<Site>,
    ) {
        for allocation in allocations {
            let (name, is_ours) = (allocation.tag.clone(), allocation.tag.starts_with(&tag));
            let roster = self
                .rosters
                .entry(allocation.site.name.clone())
                .or_insert_with(|| Roster::new(allocation.site.clone(), now));
            roster.track(allocation, true, now);
            roster.allocations.entry(name).and_modify(|tracked| tracked.is_unwanted = !is_ours);
        }
        self.own_tags = Some((tag, session));
        self.set_sites(now, sites, None);
    }

    /// The allocations of a site that is left out are cancelled.
    pub fn set_sites(&mut self, now: Moment, sites: Vec<Site>, resumed: Option<&str>) {
        self.rosters.values_mut().for_each(|roster| roster.is_removed = true);
        for site in sites {
            let roster =
                self.rosters.entry(site.name.clone()).or_insert_with(|| Roster::new(site.clone(), now));
            let is_changed = roster.site != site || resumed == Some(&site.name);
            (roster.site, roster.is_removed) = (site, false);
            if is_changed {
                roster.start_afresh();
            }
        }
        (self.next_review, self.next_plan) = (now, now);
    }

    pub fn views(&self, now: Moment) -> Vec<SiteView> {
        self.rosters.values().map(|roster| roster.view(now)).collect()
    }

    pub fn next_wake(&self) -> Moment {
        if self.rosters.is_empty() { Moment::NEVER } else { self.next_review }
    }

    pub fn handle_news(&mut self, now: Moment, site: &str, mut news: News, dispatcher: &mut Dispatcher) {
        if let News::Listed(Ok(listing)) = &mut news {
            // Two sites may share a queue, as its partitions do.
            listing.retain(|it| {
                self.rosters
                    .iter()
                    .all(|(name, other)| name == site || !other.allocations.contains_key(&it.tag))
            });
        }
        let (Some(roster), Some((own_tags, _))) = (self.rosters.get_mut(site), &self.own_tags) else {
            return;
        };
        let attended = &dispatcher.attendance();
        let context = &mut Context { now, outbox: &mut dispatcher.outbox, attended };
        match news {
            News::Submitted { tag, outcome } => roster.handle_submission(&tag, outcome, context),
            News::Listed(listing) => roster.handle_listing(listing, own_tags, context),
            News::LastWords { tag, text } => roster.handle_last_words(&tag, &text, context),
        }
    }

    /// A worker may come and go between two reviews.
    pub fn note_arrival(&mut self, tag: &str) {
        if self
            .rosters
            .values()
            .any(|roster| roster.allocations.get(tag).is_some_and(|it| !it.has_had_worker))
        {
            self.next_review = Moment::default();
        }
    }

    pub fn review(&mut self, now: Moment, dispatcher: &mut Dispatcher) {
        if now < self.next_wake() {
            return;
        }
        self.next_review = now + REVIEW;
        let attended = &dispatcher.attendance();
        if now >= self.next_plan && self.own_tags.is_some() {
            self.plan(now, dispatcher, attended);
        }
        let context = &mut Context { now, outbox: &mut dispatcher.outbox, attended };
        self.rosters.values_mut().for_each(|roster| roster.review(context));
        for (name, _) in
            self.rosters.extract_if(.., |_, roster| roster.is_removed && roster.allocations.is_empty())
        {
            context.outbox.push(Effect::SiteLeft(name));
        }
    }

    fn offers(&self, now: Moment) -> Vec<Offer<'_>> {
        let guesses =
            1 + self.guessing_since.map_or(0, |since| (now - since).as_secs() / BOLDER.as_secs()) as u32;
        let open = self.rosters.values().filter(|roster| roster.hindrance(now).is_none());
        let offers = open.map(|roster| Offer {
            site: &roster.as_found,
            wait: roster.expected_wait(now),
            nodes_left: roster
                .site
                .total_nodes
                .unwrap_or(u32::MAX)
                .saturating_sub(roster.allocations.values().map(|it| it.allocation.nodes).sum()),
            jobs_left: roster.site.max_jobs.saturating_sub(roster.allocations.len() as u32),
            guesses_left: guesses
                .saturating_sub(roster.allocations.values().filter(|it| !it.is_unwanted).count() as u32),
        });
        offers.collect()
    }

    fn stock(&self, now: Moment, dispatcher: &Dispatcher, attended: &BTreeMap<String, Attendance>) -> Stock {
        let (mut awaited, mut gathering) = (Vec::new(), BTreeMap::new());
        for (name, roster) in &self.rosters {
            let (expected_wait, longest_wait) = (roster.expected_wait(now), roster.longest_wait(now));
            for (tag, tracked) in roster.allocations.iter().filter(|(_, it)| it.is_awaited(attended)) {
                let Allocation { site, nodes, time, .. } = &tracked.allocation;
                let waited = (now - tracked.requested_at).as_secs_f64();
                // The longer a queue has stood still, the longer it is likely to.
                let from =
                    if tracked.is_pending() { (expected_wait - waited).max(longest_wait / 2.0) } else { 0.0 };
                let site = if site.memory.is_none() { &roster.as_found } else { site };
                let absent = nodes - attended.get(tag).map_or(0, |it| it.workers);
                let supply = Supply {
                    neighbours: *nodes,
                    ..Supply::pending(site, absent, from, from + usable(*time))
                };
                awaited.push((tracked.requested_at, (name.clone(), tag.clone()), supply));
                gathering.extend(dispatcher.workers_of(tag).into_iter().map(|worker| (worker, *nodes)));
            }
        }
        awaited.sort_by(|(at_a, _, a), (at_b, _, b)| b.from.total_cmp(&a.from).then(at_b.cmp(at_a)));
        let (awaited, mut supplies): (_, Vec<_>) =
            awaited.into_iter().map(|(_, key, supply)| (key, supply)).unzip();
        let mut workers = Vec::new();
        for (worker, mut supply) in dispatcher.supplies() {
            supply.neighbours = gathering.get(&worker).copied().unwrap_or(supply.neighbours);
            supplies.push(supply);
            workers.push(worker);
        }
        Stock { supplies, awaited, workers }
    }

    fn plan(&mut self, now: Moment, dispatcher: &mut Dispatcher, attended: &BTreeMap<String, Attendance>) {
        // The first job should not have to wait for the next planning.
        self.next_plan = now + if dispatcher.has_jobs() { PLANNING } else { Duration::ZERO };
        for roster in self.rosters.values() {
            roster.allocations.keys().for_each(|tag| dispatcher.note_site(tag, &roster.site));
        }
        let (mut demands, blocked) = dispatcher.demands();
        demands.iter_mut().for_each(|it| it.calibrate(self.rosters.values().map(|roster| &roster.site)));
        let is_guessing = demands.iter().any(|demand| demand.seconds.is_none());
        self.guessing_since = is_guessing.then(|| self.guessing_since.unwrap_or(now));

        let Stock { mut supplies, awaited, workers } = self.stock(now, dispatcher, attended);
        let mut offers = self.offers(now);
        let plans: Vec<_> = demands.iter().map(|demand| plan(demand, &mut supplies, &mut offers)).collect();
        for ((site, tag), _) in awaited.iter().zip(&supplies).filter(|(_, supply)| supply.is_needed) {
            let tracked = self.rosters.get_mut(site).and_then(|roster| roster.allocations.get_mut(tag));
            tracked.into_iter().for_each(|it| it.needed_at = now);
        }
        for (&worker, supply) in workers.iter().zip(&supplies[awaited.len()..]) {
            dispatcher.set_outpaced(worker, supply.is_outpaced && !demands.is_empty());
        }
        self.report_stranding(now, &demands, supplies.iter().any(|it| it.is_needed), dispatcher);
        // Only the first, which is sure to get the place that it frees.
        if let Some((demand, plan)) = demands.iter().zip(&plans).find(|(demand, _)| !self.is_hopeless(demand))
            && plan.is_unserved
        {
            self.make_room(now, demand);
        }
        self.release(now, &demands, blocked, dispatcher, attended);

        let Some((own_tags, session)) = &self.own_tags else { return };
        for request in plans.into_iter().flat_map(|plan| plan.requests) {
            self.requested += 1;
            let Some(roster) = self.rosters.get_mut(&request.site) else { continue };
            let tag = format!("{own_tags}-{session:x}-{}", self.requested);
            let allocation =
                Allocation { tag, site: roster.site.clone(), nodes: request.nodes, time: request.time };
            roster.submit(allocation, &mut Context { now, outbox: &mut dispatcher.outbox, attended });
        }
    }

    fn report_stranding(
        &mut self,
        now: Moment,
        demands: &[Demand],
        is_served: bool,
        dispatcher: &mut Dispatcher,
    ) {
        let is_stranded = !is_served
            && !dispatcher.is_busy()
            && self.rosters.values().all(|it| it.allocations.is_empty())
            && demands.iter().all(|demand| self.is_hopeless(demand));
        let stranded = demands.first().filter(|_| is_stranded).map(|it| self.objections(now, it).join("; "));
        if stranded != self.stranded {
            dispatcher.outbox.push_all(stranded.clone().map(Effect::Stranded));
            self.stranded = stranded;
        }
    }

    /// Lets one allocation run out, where all that are allowed are too small or too short for these tasks.
    fn make_room(&mut self, now: Moment, demand: &Demand) {
        let suits =
            |it: &&mut Roster| it.hindrance(now).is_none() && demand.objection(&it.as_found).is_none();
        let held: Vec<_> =
            self.rosters.values_mut().filter(suits).flat_map(|it| it.allocations.values_mut()).collect();
        if held.iter().all(|it| !it.is_drained && !it.is_unwanted)
            && let Some(oldest) = held.into_iter().filter(|it| it.has_worked).min_by_key(|it| it.requested_at)
        {
            oldest.is_drained = true;
        }
    }

    /// Places in a queue are kept for as many tasks as wait for others. Idle nodes are not, since they cost money.
    fn release(
        &mut self,
        now: Moment,
        demands: &[Demand],
        mut blocked: u64,
        dispatcher: &mut Dispatcher,
        attended: &BTreeMap<String, Attendance>,
    ) {
        for roster in self.rosters.values_mut() {
            let mut was_in_vain = false;
            for (tag, tracked) in roster.allocations.iter_mut().filter(|(_, it)| !it.is_unwanted) {
                let is_needed = match attended.get(tag) {
                    Some(attendance) => attendance.is_busy,
                    None => !tracked.is_pending() || tracked.phase == Phase::Unknown || blocked > 0,
                };
                let Allocation { nodes, site, .. } = &tracked.allocation;
                blocked = blocked.saturating_sub(u64::from(*nodes) * u64::from(site.cpus));
                if is_needed {
                    tracked.needed_at = now;
                } else if now - tracked.needed_at >= UNNEEDED && !tracked.is_drained {
                    // Workers that leave end their allocation by themselves.
                    (tracked.is_drained, tracked.is_unwanted) = (true, !attended.contains_key(tag));
                    was_in_vain |= tracked.has_had_worker && !tracked.has_worked;
                }
                if tracked.is_drained {
                    dispatcher.drain_allocation(tag);
                }
            }
            if was_in_vain
                && !dispatcher.is_busy()
                && demands.iter().any(|it| it.objection(&roster.as_found).is_none())
            {
                let cause = "its workers could take none of the ready tasks; they may have less time, memory or nodes than the site states";
                roster.fail(cause.into(), &mut Context { now, outbox: &mut dispatcher.outbox, attended });
            }
        }
    }

    fn is_hopeless(&self, demand: &Demand) -> bool {
        self.rosters.values().all(|roster| roster.is_paused() || demand.objection(&roster.as_found).is_some())
    }
}
