//! A site in JSON: what its definition says, and how its head sees it.

use std::collections::BTreeSet;

use oarsman::Result;
use oarsman_model::site::SiteView;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Definition, Definitions};

#[derive(Serialize, ToSchema)]
pub struct SiteLine {
    pub name: String,
    pub via: Option<String>,
    pub ssh: Option<String>,
    pub cpus: Option<u32>,
    pub max_jobs: Option<u32>,
    pub max_seconds: Option<u64>,
    pub state: &'static str,
    /// Allocations.
    pub running: u32,
    pub pending: u32,
    pub queue_wait: Option<f64>,
    /// Why it is asked for nothing at present.
    pub note: Option<String>,
}

impl SiteLine {
    pub fn all(definitions: &Definitions, views: &[SiteView]) -> Result<Vec<Self>> {
        let names: BTreeSet<&String> =
            definitions.site.keys().chain(views.iter().map(|view| &view.name)).collect();
        let view_of = |name| views.iter().find(|view| view.name == name);
        names
            .into_iter()
            .map(|name| Self::new(name, definitions.site.get(name), view_of(name.as_str())))
            .collect()
    }

    fn new(name: &str, definition: Option<&Definition>, view: Option<&SiteView>) -> Result<Self> {
        let site = definition.map(|it| it.resolve(name)).transpose()?;
        let site = site.as_ref();
        let is_paused = view.map_or(site.is_some_and(|it| it.is_paused), |view| view.is_paused);
        Ok(Self {
            name: name.into(),
            via: definition.map(Definition::via_name),
            ssh: site.and_then(|it| it.access.ssh.clone()),
            cpus: site.map(|it| it.cpus),
            max_jobs: site.map(|it| it.max_jobs),
            max_seconds: site.map(|it| it.max_time.as_secs()),
            state: if is_paused { "paused" } else { "active" },
            running: view.map_or(0, |view| view.running),
            pending: view.map_or(0, |view| view.pending),
            queue_wait: view.and_then(|view| view.queue_wait).map(|wait| wait.as_secs_f64()),
            note: view.and_then(|view| view.hindrance.clone()),
        })
    }
}
