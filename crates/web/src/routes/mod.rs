//! The engine's routes, each with the least role that may call it.

mod cluster;
pub(crate) mod jobs;
mod output;
mod tasks;
mod tokens;
mod watch;

use oarsman::model::client::Role::{Admin, Submitter, Viewer};
use utoipa_axum::routes;

use crate::{Routes, Scope, kits};

pub(crate) fn all(scope: Scope) -> Routes {
    let of_any_head = Routes::default()
        .with(Viewer, routes!(tokens::who_am_i))
        .with(Viewer, routes!(jobs::list_jobs))
        .with(Viewer, routes!(jobs::show_job))
        .with(Viewer, routes!(tasks::list_tasks))
        .with(Viewer, routes!(tasks::stream_results))
        .with(Viewer, routes!(output::stream_output))
        .with(Viewer, routes!(cluster::list_workers))
        .with(Viewer, routes!(watch::stream_events))
        .with(Viewer, routes!(watch::show_activity))
        .with(Viewer, routes!(watch::show_metrics))
        .with(Submitter, routes!(jobs::cancel_job));
    if scope == Scope::Run {
        return of_any_head;
    }
    of_any_head
        .with(Submitter, routes!(jobs::submit_job))
        .with(Submitter, routes!(jobs::add_tasks))
        .with(Submitter, routes!(jobs::seal_job))
        .with(Submitter, routes!(jobs::retry_job))
        .with(Admin, routes!(jobs::remove_job))
        .with(Admin, routes!(cluster::steer_worker))
        .with(Admin, routes!(tokens::list_tokens))
        .with(Admin, routes!(tokens::create_token))
        .with(Admin, routes!(tokens::revoke_token))
        .and(kits::routes())
}
