//! `oarsman site` over HTTP.

use axum::Json;
use axum::http::StatusCode;
use oarsman::Result;
use oarsman_model::client::Role::{Admin, Viewer};
use oarsman_web::{Caller, Form, Outcome, Path, Routes};
use utoipa_axum::routes;

use crate::site::{self, Definition, Definitions, SiteLine};

pub fn routes() -> Routes {
    Routes::default()
        .with(Viewer, routes!(list_sites))
        .with(Admin, routes!(put_site))
        .with(Admin, routes!(pause_site))
        .with(Admin, routes!(resume_site))
        .with(Admin, routes!(remove_site))
}

/// Sites and their allocations; only an admin sees how they are defined
#[utoipa::path(get, path = "/api/v1/sites", responses((status = 200, body = Vec<SiteLine>)))]
async fn list_sites(caller: Caller) -> Outcome<Json<Vec<SiteLine>>> {
    let directory = (caller.role == Admin).then(|| caller.service.options.directory.clone());
    let list = caller.ask(move |client| {
        let definitions = directory.as_ref().map(Definitions::of_head).transpose()?.unwrap_or_default();
        Ok(SiteLine::all(&definitions, &client.sites()?)?)
    });
    list.await.map(Json)
}

/// Add a site, or replace the one of that name
#[utoipa::path(put, path = "/api/v1/sites/{name}", params(("name" = String, Path)), request_body = Definition, responses((status = 204)))]
async fn put_site(
    caller: Caller,
    Path(name): Path<String>,
    Form(site): Form<Definition>,
) -> Outcome<StatusCode> {
    let site = site.settled(&name)?;
    let add = move |all: &mut Definitions| {
        all.site.insert(name, site);
        Ok(())
    };
    edit(caller, None, add).await
}

/// Ask a site for no more allocations
#[utoipa::path(post, path = "/api/v1/sites/{name}/pause", params(("name" = String, Path)), responses((status = 204)))]
async fn pause_site(caller: Caller, Path(name): Path<String>) -> Outcome<StatusCode> {
    edit(caller, None, move |all| all.get(&name).map(|site| site.paused = true)).await
}

/// Use a paused site again
#[utoipa::path(post, path = "/api/v1/sites/{name}/resume", params(("name" = String, Path)), responses((status = 204)))]
async fn resume_site(caller: Caller, Path(name): Path<String>) -> Outcome<StatusCode> {
    edit(caller, Some(name.clone()), move |all| all.get(&name).map(|site| site.paused = false)).await
}

/// Forget a site, and cancel its allocations
#[utoipa::path(delete, path = "/api/v1/sites/{name}", params(("name" = String, Path)), responses((status = 204)))]
async fn remove_site(caller: Caller, Path(name): Path<String>) -> Outcome<StatusCode> {
    edit(caller, None, move |all| all.get(&name).map(drop).map(|()| drop(all.site.remove(&name)))).await
}

async fn edit(
    caller: Caller,
    resumed: Option<String>,
    change: impl FnOnce(&mut Definitions) -> Result<()> + Send + 'static,
) -> Outcome<StatusCode> {
    let directory = caller.service.options.directory.clone();
    caller.ask(move |_| Ok(site::edit(&directory, resumed, change)?)).await?;
    Ok(StatusCode::NO_CONTENT)
}
