//! The allocator's reasoning, in words.

use oarsman_model::site::SiteView;
use oarsman_model::{JobId, Moment};

use super::Allocator;
use super::plan::{Demand, plan};
use super::roster::Phase;
use crate::dispatch::Dispatcher;

impl Allocator {
    pub(super) fn objections(&self, now: Moment, demand: &Demand) -> Vec<String> {
        let named =
            self.rosters.iter().filter(|(name, _)| demand.sites.is_empty() || demand.sites.contains(name));
        let lines = named.filter_map(|(name, roster)| {
            let unfit =
                demand.objection(&roster.as_found).map(|objection| format!("cannot run it: {objection}"));
            unfit.or_else(|| roster.hindrance(now)).map(|reason| format!("site {name} {reason}"))
        });
        let unknown = demand.sites.iter().filter(|name| !self.rosters.contains_key(*name));
        lines.chain(unknown.map(|name| format!("there is no site {name}"))).collect()
    }

    pub fn explain(&self, now: Moment, job: JobId, dispatcher: &Dispatcher) -> Vec<String> {
        let Some(mut demand) =
            dispatcher.demands_of(job).into_iter().next().filter(|_| !self.rosters.is_empty())
        else {
            return Vec::new();
        };
        let mut lines = self.objections(now, &demand);
        for (name, roster) in
            self.rosters.iter().filter(|(_, roster)| demand.objection(&roster.as_found).is_none())
        {
            let SiteView { pending, running, .. } = roster.view(now);
            let reason = roster.allocations.values().find_map(|it| match &it.phase {
                Phase::Pending(reason) if !reason.is_empty() => Some(format!(" ({reason})")),
                Phase::Unknown => Some(" (one is being looked for in the queue)".into()),
                _ => None,
            });
            let (most, wait) = (roster.site.max_jobs, roster.expected_wait(now));
            lines.push(format!("site {name}: {running} running and {pending} pending{} of at most {most}; a queue wait of {wait:.0} s is expected", reason.unwrap_or_default()));
        }
        if self.is_hopeless(&demand) {
            return lines;
        }
        demand.calibrate(self.rosters.values().map(|roster| &roster.site));
        let mut supplies = self.stock(now, dispatcher, &dispatcher.attendance()).supplies;
        lines.push(match (plan(&demand, &mut supplies, &mut self.offers(now)).seconds, demand.seconds) {
            (Some(end), Some(each)) => format!("at {each:.3} s a task, the ready ones should be done in {end:.0} s"),
            (None, Some(_)) => "the work outlasts all that the sites allow at once, so allocations are renewed as they end".into(),
            (_, None) => "no task has ended yet, so sites are asked for more as the first ones wait and run; --time-request or --cost would tell".into(),
        });
        lines
    }
}
