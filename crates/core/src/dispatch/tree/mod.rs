//! The head arranges the tree of relays, one for each site, by promoting workers and moving others below them.
//!
//! The tree grows from the top: a worker goes to the shallowest relay that has room, and when none has, the
//! shallowest worker becomes one. So no relay ever moves.

mod elections;
mod shape;
mod summons;

use std::cmp::Reverse;
use std::collections::BTreeMap;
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
    /// What each relay must show.
    pub proof: [u8; 32],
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
}
