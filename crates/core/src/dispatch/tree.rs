//! The head arranges the tree of relays, one for each site, by promoting workers and moving others below them.
//!
//! The tree grows from the top: a worker goes to the shallowest relay that has room, and when none has, the
//! shallowest worker becomes one. So no relay ever moves.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use oarsman_model::relay::{Path, RelayKey};
use oarsman_model::worker::ToWorker;
use oarsman_model::{Moment, WorkerId};

use super::Dispatcher;
use super::member::Member;

/// By then a newcomer's site is known, and a relay that it has left is seen to be dead or alive.
const SETTLING: Duration = Duration::from_millis(400);
/// The workers of a frozen relay notice it at different times.
const GATHERING: Duration = Duration::from_millis(1500);
/// For a move or a promotion to take effect. The wait after a failure starts at this, and doubles.
const PATIENCE: Duration = Duration::from_secs(4);

#[derive(Clone, Debug, Default)]
pub struct Arrangement {
    /// The most children of one site for the head or a relay. Without it, only relays that users start have any.
    pub group_size: Option<usize>,
    pub key: RelayKey,
}

/// None is the head.
type Parent = Option<WorkerId>;

/// What the head has in mind for one member.
#[derive(Default)]
pub(super) struct Plan {
    arrived: Moment,
    heading: Option<(Parent, Moment)>,
    /// It lost this relay, and has had no other since.
    orphan_of: Option<WorkerId>,
    /// It goes below the relay of this worker, once there is one.
    follows: Option<WorkerId>,
    promoted_until: Moment,
    failures: u32,
    rests_until: Moment,
    /// The head is ending this relay.
    is_retired: bool,
}

impl Plan {
    pub fn is_moving(&self, now: Moment) -> bool {
        self.heading.is_some_and(|(_, until)| now < until)
    }

    fn fail(&mut self, now: Moment) {
        self.rests_until = now + PATIENCE * (1 << self.failures.min(7));
        self.failures += 1;
    }
}

/// One site's tree as it will be when all moves are made.
#[derive(Default)]
struct Site {
    children: BTreeMap<Parent, Vec<WorkerId>>,
    /// Relays that have been asked for and are not there yet.
    promotions: usize,
}

impl Site {
    fn count(&self, parent: Parent) -> usize {
        self.children.get(&parent).map_or(0, Vec::len)
    }
}

impl Dispatcher {
    /// Call it before the member's path is changed.
    pub(super) fn note_arrival(&mut self, worker: WorkerId, path: &Path) {
        let Some(before) = self.members.get(&worker).map(|member| member.path.last().copied()) else {
            return;
        };
        let former = before.filter(|relay| self.members.get(relay).is_none_or(|it| !it.plan.is_retired));
        let (now, plan) = (self.now, &mut self.member_mut(worker).plan);
        plan.arrived = now;
        match plan.heading.take() {
            Some((parent, _)) if parent == path.last().copied() => plan.failures = 0,
            Some(_) => plan.fail(now),
            None => plan.orphan_of = former.filter(|relay| !path.contains(relay)).or(plan.orphan_of),
        }
    }

    pub(super) fn arrange(&mut self) {
        let Some(size) = self.arrangement.as_ref().map(|it| it.group_size) else { return };
        // Most sweeps find a large tree as they left it.
        if std::mem::take(&mut self.has_new_members) || self.jobs.values().any(|job| job.needs_the_head()) {
            self.arranges_until = self.now + 2 * PATIENCE;
        }
        if (size.is_none() && self.relays.is_empty() && !self.has_had_relays)
            || self.now > self.arranges_until
        {
            return;
        }
        // A worker that moved now would wait for its welcome until the ledger can be written.
        if !self.is_lending() {
            return self.has_new_members = true;
        }
        self.has_had_relays = true;
        let summoned = self.summon();
        let serving = self.relays.iter().filter(|relay| self.serves(**relay));
        let hosted: BTreeMap<WorkerId, WorkerId> =
            serving.filter_map(|&relay| Some((self.members[&relay].role()?.host, relay))).collect();
        for worker in self.members.keys().copied().collect::<Vec<_>>() {
            self.keep_with_relay(worker, &hosted, &summoned);
        }
        let mut sites: BTreeMap<Option<String>, Site> = BTreeMap::new();
        for (&id, member) in self.members.iter().filter(|(_, it)| self.is_reachable(it) && !it.is_draining) {
            if summoned.contains(&id) || member.is_relay() && !self.serves(id) {
                continue;
            }
            let site = sites.entry(self.site_of(member)).or_default();
            let heading = member.plan.heading.filter(|_| member.plan.is_moving(self.now));
            let parent = heading.map_or(member.path.last().copied(), |(parent, _)| parent);
            site.children.entry(parent).or_default().push(id);
            site.children.entry(Some(id).filter(|_| member.is_relay())).or_default();
            site.promotions +=
                usize::from(self.now < member.plan.promoted_until && !hosted.contains_key(&id));
        }
        let rests = self.members.values().map(|member| member.plan.rests_until + PATIENCE);
        self.arranges_until = rests.fold(self.arranges_until, Moment::max);
        for mut site in sites.into_values() {
            self.hold_elections(&mut site, size);
            let unplaced = self.place_surplus(&mut site, size);
            match size.filter(|_| unplaced > 0) {
                Some(size) => self.grow_tree(&site, unplaced.div_ceil(size - 1), &hosted),
                None => self.prune_tree(&site, size),
            }
        }
    }

    fn site_of(&self, member: &Member) -> Option<String> {
        let host = member.role().and_then(|role| self.members.get(&role.host)).unwrap_or(member);
        host.place.group.clone().or_else(|| host.site.as_ref().map(|(name, _)| name.clone()))
    }

    /// Whether it is a relay that can take more children.
    fn serves(&self, relay: WorkerId) -> bool {
        let is_sound = |it: &Member| self.is_reachable(it) && !it.is_draining && !it.is_dead;
        let Some(member) = self.members.get(&relay).filter(|member| member.has_been_seated()) else {
            return false;
        };
        is_sound(member) && member.path.iter().all(|above| self.members.get(above).is_some_and(is_sound))
    }

    fn is_movable(&self, member: &Member) -> bool {
        !member.is_relay()
            && !member.profile.keeps_place
            && !member.plan.is_moving(self.now)
            && self.now >= member.plan.rests_until
            && self.is_reachable(member)
    }

    /// Whether it is free to go anywhere.
    fn is_unattached(&self, worker: WorkerId) -> bool {
        let member = &self.members[&worker];
        self.is_movable(member) && member.plan.follows.is_none() && member.plan.orphan_of.is_none()
    }

    fn has_settled(&self, worker: WorkerId) -> bool {
        let member = &self.members[&worker];
        self.now >= member.plan.arrived.max(member.joined_at) + SETTLING
    }

    /// Lower goes first.
    fn seniority(&self, worker: WorkerId) -> impl Ord + use<> {
        let member = &self.members[&worker];
        // By the minute, since clocks blur it.
        let stays = member.time_left(self.now).map_or(u64::MAX, |left| left.as_secs() / 60);
        (Reverse((member.profile.rank, stays)), member.name.clone())
    }

    fn move_below(&mut self, worker: WorkerId, parent: Parent) {
        let path = parent.iter().flat_map(|relay| self.members[relay].path.iter().chain([relay])).copied();
        let Some(ancestors) = self.ancestors_along(&path.collect::<Path>()) else { return };
        self.tell(worker, ToWorker::Move(ancestors));
        self.member_mut(worker).plan.heading = Some((parent, self.now + PATIENCE));
        self.has_new_members = true;
    }

    fn promote(&mut self, worker: WorkerId) {
        let key = self.arrangement.iter().map(|it| it.key.clone()).next().unwrap_or_default();
        self.tell(worker, ToWorker::Promote(key));
        let (now, plan) = (self.now, &mut self.member_mut(worker).plan);
        (plan.promoted_until, plan.follows) = (now + PATIENCE, Some(worker));
        self.has_new_members = true;
    }

    /// Brings up the workers that jobs of `--nodes` or `--max-workers` need, and returns all that must stay.
    fn summon(&mut self) -> BTreeSet<WorkerId> {
        let mut summoned = BTreeSet::new();
        for (&id, job) in self.jobs.iter().filter(|(_, job)| job.needs_the_head() && !job.is_closed) {
            let holders = job.progress.held.keys().copied();
            summoned.extend(holders.clone().flat_map(|it| &self.members[&it].companions).map(|it| it.worker));
            let suits = |worker: &WorkerId| {
                let member = &self.members[worker];
                !member.is_relay()
                    && self.activity_of(member).state.takes_work()
                    && (member.path.is_empty() || self.now >= member.plan.rests_until)
                    && member.fits(&job.footprint)
                    && self.now + job.time_needed() <= member.leaves_at
                    && job.health.setup_failure(*worker).is_none()
                    && job.held_by(*worker) == 0
            };
            let nodes = job.spec.scheduling.nodes as usize;
            if job.ready_count() > 0 && nodes > 1 {
                summoned.extend(
                    self.allocations.values().filter(|it| it.len() >= nodes).flatten().copied().filter(suits),
                );
            } else if job.ready_count() > 0 {
                let at = |is_child| self.members.iter().filter(move |(_, it)| it.path.is_empty() == is_child);
                let others = at(true).chain(at(false)).map(|(&worker, _)| worker).filter(suits);
                let others = others.filter(|&worker| self.pick(id, worker, 1).is_some());
                let wanted = (job.spec.max_workers.unwrap_or(0) as usize).saturating_sub(holders.len());
                summoned.extend(others.take(wanted));
            }
            summoned.extend(holders);
        }
        for &worker in &summoned {
            if self.members.get(&worker).is_some_and(|it| !it.path.is_empty() && !it.plan.is_moving(self.now))
            {
                self.move_below(worker, None);
            }
        }
        summoned
    }

    /// Sends a worker to the relay that it runs, has elected, or has only lost its link to.
    fn keep_with_relay(
        &mut self,
        worker: WorkerId,
        hosted: &BTreeMap<WorkerId, WorkerId>,
        summoned: &BTreeSet<WorkerId>,
    ) {
        let (now, member) = (self.now, &self.members[&worker]);
        let Plan { follows, orphan_of, arrived, .. } = member.plan;
        let former = orphan_of.filter(|&relay| now >= arrived + SETTLING && self.serves(relay));
        let wanted = hosted.get(&worker).or(follows.and_then(|host| hosted.get(&host))).copied().or(former);
        let is_coming = |host| self.members.get(&host).is_some_and(|it| now < it.plan.promoted_until);
        let Some(relay) = wanted else {
            if follows.is_some_and(|host| !is_coming(host)) {
                let plan = &mut self.member_mut(worker).plan;
                if plan.follows.take() == Some(worker) {
                    plan.fail(now);
                }
            }
            return;
        };
        if member.path.last() != Some(&relay) && self.is_movable(member) && !summoned.contains(&worker) {
            self.move_below(worker, Some(relay));
        }
        let plan = &mut self.member_mut(worker).plan;
        (plan.follows, plan.orphan_of) = (hosted.contains_key(&worker).then_some(worker), None);
    }

    /// The bully rule: of the workers that have lost a relay, the highest-ranked takes its place.
    fn hold_elections(&mut self, site: &mut Site, size: Option<usize>) {
        for children in site.children.values() {
            let mut orphans: BTreeMap<WorkerId, Vec<WorkerId>> = BTreeMap::new();
            for &child in children {
                let former = self.members[&child].plan.orphan_of;
                former.into_iter().for_each(|relay| orphans.entry(relay).or_default().push(child));
            }
            let mut others = children.len() - orphans.values().map(Vec::len).sum::<usize>();
            for (relay, mut group) in orphans {
                let latest = group.iter().map(|it| self.members[it].plan.arrived).max().unwrap_or_default();
                let is_whole =
                    self.members.values().all(|it| it.path.last() != Some(&relay) || it.is_relay());
                if self.now < latest + if is_whole { SETTLING } else { GATHERING } {
                    continue;
                }
                group.iter().for_each(|&worker| self.member_mut(worker).plan.orphan_of = None);
                group.retain(|&worker| self.is_unattached(worker));
                group.sort_by_cached_key(|&worker| self.seniority(worker));
                if group.len() > 1 && size.is_none_or(|size| children.len() > size && others < size) {
                    self.promote(group[0]);
                    group.iter().for_each(|&worker| self.member_mut(worker).plan.follows = Some(group[0]));
                    (others, site.promotions) = (others + 1, site.promotions + 1);
                }
            }
        }
    }

    /// Returns how many workers found no room.
    fn place_surplus(&mut self, site: &mut Site, size: Option<usize>) -> usize {
        let is_undecided = |child: &WorkerId| {
            let plan = &self.members[child].plan;
            plan.orphan_of.is_some() || plan.follows.is_some_and(|host| host != *child)
        };
        let mut surplus = Vec::new();
        for (parent, children) in &site.children {
            let most = size.unwrap_or(if parent.is_none() { 0 } else { usize::MAX });
            let excess = children.iter().filter(|child| !is_undecided(child)).count().saturating_sub(most);
            if excess > 0 {
                let mut free: Vec<WorkerId> =
                    children.iter().copied().filter(|&it| self.is_unattached(it)).collect();
                free.sort_by_cached_key(|&worker| self.seniority(worker));
                surplus.extend(free.into_iter().rev().take(excess).filter(|&it| self.has_settled(it)));
            }
        }
        let most = size.unwrap_or(usize::MAX);
        let depth = |relay: WorkerId| if size.is_some() { self.members[&relay].path.len() } else { 0 };
        let relays = site.children.keys().flatten().copied().filter(|&relay| self.serves(relay));
        let mut roomy: BTreeSet<_> = relays.map(|it| (depth(it), site.count(Some(it)), it)).collect();
        roomy.retain(|&(_, count, _)| count < most);
        while !surplus.is_empty()
            && let Some((depth, count, relay)) = roomy.pop_first()
        {
            let worker = surplus.pop().expect("it is not empty");
            self.move_below(worker, Some(relay));
            site.children.entry(Some(relay)).or_default().push(worker);
            roomy.extend((count + 1 < most).then_some((depth, count + 1, relay)));
        }
        surplus.len()
    }

    fn grow_tree(&mut self, site: &Site, wanted: usize, hosted: &BTreeMap<WorkerId, WorkerId>) {
        let size = self.arrangement.as_ref().and_then(|it| it.group_size).unwrap_or(usize::MAX);
        let mut candidates = Vec::new();
        for children in site.children.values() {
            let is_relay = |it: &&WorkerId| {
                self.members[it].is_relay()
                    || self.members[it].plan.follows == Some(**it) && !hosted.contains_key(it)
            };
            let mut free: Vec<WorkerId> =
                children.iter().copied().filter(|&it| self.is_unattached(it)).collect();
            free.sort_by_cached_key(|&worker| self.seniority(worker));
            candidates
                .extend(free.into_iter().take(size.saturating_sub(children.iter().filter(is_relay).count())));
        }
        candidates.sort_by_cached_key(|&worker| (self.members[&worker].path.len(), self.seniority(worker)));
        let shallowest = candidates.first().map(|worker| self.members[worker].path.len());
        candidates.retain(|worker| Some(self.members[worker].path.len()) == shallowest);
        candidates.truncate(wanted.saturating_sub(site.promotions));
        candidates.retain(|&worker| self.has_settled(worker));
        candidates.into_iter().for_each(|worker| self.promote(worker));
    }

    /// Ends one elected relay that is not needed.
    fn prune_tree(&mut self, site: &Site, size: Option<usize>) {
        let is_elected = |relay: &WorkerId| self.members[relay].role().is_some_and(|role| role.is_elected);
        let relays = || site.children.keys().flatten().copied().filter(|&relay| self.serves(relay));
        let has_idle_own = relays().any(|relay| !is_elected(&relay) && site.count(Some(relay)) <= 1);
        let is_needless = |&relay: &WorkerId| {
            let (member, children) = (&self.members[&relay], &site.children[&Some(relay)]);
            let siblings = site.count(member.path.last().copied()).saturating_sub(1);
            self.now > member.joined_at + PATIENCE
                && children.iter().all(|child| !self.members[child].is_relay())
                && (children.len() <= 1
                    || size.map_or(has_idle_own, |size| siblings + children.len() <= size))
        };
        let needless = relays().filter(is_elected).find(is_needless);
        if let Some(relay) = needless.filter(|_| site.promotions == 0) {
            self.tell(relay, ToWorker::Drain);
            let member = self.member_mut(relay);
            (member.is_draining, member.plan.is_retired) = (true, true);
            self.has_new_members = true;
        }
    }
}
