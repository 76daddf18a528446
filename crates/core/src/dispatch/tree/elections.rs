//! What becomes of workers that have lost their relay.

use std::collections::{BTreeMap, BTreeSet};

use oarsman_model::WorkerId;

use super::{GATHERING, Plan, SETTLING, Site};
use crate::dispatch::Dispatcher;

impl Dispatcher {
    /// Sends a worker to the relay that it runs, has elected, or has only lost its link to.
    pub(super) fn keep_with_relay(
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
    pub(super) fn hold_elections(&mut self, site: &mut Site, size: Option<usize>) {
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
}
