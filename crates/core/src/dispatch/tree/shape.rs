//! Keeps each group within its size, with as few relays as that takes.

use std::collections::{BTreeMap, BTreeSet};

use oarsman_model::WorkerId;
use oarsman_model::worker::ToWorker;

use super::{PATIENCE, Site};
use crate::dispatch::Dispatcher;

impl Dispatcher {
    /// Returns how many workers found no room.
    pub(super) fn place_surplus(&mut self, site: &mut Site, size: Option<usize>) -> usize {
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

    pub(super) fn grow_tree(&mut self, site: &Site, wanted: usize, hosted: &BTreeMap<WorkerId, WorkerId>) {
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
    pub(super) fn prune_tree(&mut self, site: &Site, size: Option<usize>) {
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
