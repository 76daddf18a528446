//! What the allocator would make of a job, told before anything is submitted.

use oarsman::{Error, Result};
use oarsman_core::sites::plan::{Demand, Offer, plan};
use oarsman_model::site::{Allocation, Site, TAG_PREFIX};
use oarsman_model::{CostScale, Estimates, JobSpec, Magnitude};

use crate::text::{self, say};

/// Refuses a job that none of the sites can ever run.
pub fn check_fit(spec: &JobSpec, sites: &[Site]) -> Result<()> {
    let demand = Demand::of(spec, 1, None);
    let objection = |site: &Site| {
        demand
            .objection(site)
            .or_else(|| site.is_paused.then(|| "it is paused".into()))
            .map(|it| format!("{}: {it}", site.name))
    };
    match sites.iter().map(objection).collect::<Option<Vec<_>>>() {
        Some(objections) => {
            Err(Error::invalid(format!("no site can run these tasks ({})", objections.join("; "))))
        }
        None => Ok(()),
    }
}

/// For `--dry-run`, on stderr, as if the queues were empty and no worker there.
pub fn show_plan(spec: &JobSpec, tasks: u32, estimates: Option<&Estimates>, sites: &[Site]) -> Result<()> {
    check_fit(spec, sites)?;
    let costs = estimates.filter(|it| it.scale == CostScale::Seconds).map_or(&[][..], |it| &it.costs);
    let known: Vec<f64> =
        costs.iter().filter(|&&cost| cost != Magnitude::UNKNOWN).map(|cost| cost.get()).collect();
    let mut demand =
        Demand::of(spec, tasks, (!known.is_empty()).then(|| known.iter().sum::<f64>() / known.len() as f64));
    demand.longest = known.iter().copied().fold(demand.longest, f64::max);
    demand.cap_at(spec.max_running.unwrap_or(u32::MAX), 0);
    let mut offers: Vec<Offer> = sites.iter().filter(|site| !site.is_paused).map(Offer::fresh).collect();
    let plan = plan(&demand, &mut Vec::new(), &mut offers);
    match (plan.seconds, demand.seconds) {
        (Some(seconds), _) => say!(
            "{} should take {} after the queue waits, with:",
            text::count(tasks, "task"),
            text::seconds(seconds)
        ),
        (None, Some(_)) => say!("{} outlast the first allocations, which are:", text::count(tasks, "task")),
        (None, None) => say!(
            "{} of unknown length start with these allocations, and get more as they need them:",
            text::count(tasks, "task")
        ),
    }
    for alike in plan.requests.chunk_by(|a, b| a == b) {
        let (request, count) = (&alike[0], text::count(alike.len() as u64, "allocation"));
        let Some(site) = sites.iter().find(|site| site.name == request.site) else { continue };
        say!(
            "\n{}: {count} of {} with {} for {}\n",
            site.name,
            text::count(request.nodes, "node"),
            text::count(site.cpus, "CPU"),
            text::duration(request.time)
        );
        say!(
            "{}",
            oarsman_sites::preview(&Allocation {
                tag: format!("{TAG_PREFIX}example"),
                site: site.clone(),
                nodes: request.nodes,
                time: request.time
            })
        );
    }
    Ok(())
}
