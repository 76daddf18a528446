//! Tokens.

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Caller, Form, Outcome, Path, Problem, Scope};

const LONGEST_NAME: usize = 100;

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Holder {
    name: String,
    #[schema(pattern = "^(viewer|kits|submitter|admin)$")]
    role: String,
}

#[derive(Serialize, ToSchema)]
pub struct NewToken {
    name: String,
    role: String,
    /// It cannot be shown again.
    token: String,
}

#[derive(Serialize, ToSchema)]
pub struct Session {
    name: String,
    role: String,
    host: String,
    /// Whether this is the service of one `oarsman run`.
    run: bool,
}

/// Whose token this is
#[utoipa::path(get, path = "/api/v1/me", responses((status = 200, body = Session)))]
pub async fn who_am_i(Caller { name, role, service, .. }: Caller) -> Json<Session> {
    let (host, run) = (service.options.host.clone(), service.options.scope == Scope::Run);
    Json(Session { name, role: role.to_string(), host, run })
}

/// The names and roles of tokens
#[utoipa::path(get, path = "/api/v1/tokens", responses((status = 200, body = Vec<Holder>)))]
pub async fn list_tokens(caller: Caller) -> Outcome<Json<Vec<Holder>>> {
    let tokens = caller.ask(|client| Ok(client.tokens()?)).await?;
    Ok(Json(tokens.into_iter().map(|(name, role)| Holder { name, role: role.to_string() }).collect()))
}

/// Make a token; the head keeps only its digest
#[utoipa::path(post, path = "/api/v1/tokens", request_body = Holder, responses((status = 201, body = NewToken)))]
pub async fn create_token(
    caller: Caller,
    Form(Holder { name, role }): Form<Holder>,
) -> Outcome<(StatusCode, Json<NewToken>)> {
    let allowed = role.parse().map_err(Problem::invalid)?;
    // No URL could name a token called `..` to revoke it.
    if name.trim_matches('.').is_empty() || name.len() > LONGEST_NAME || name.contains(char::is_control) {
        return Err(Problem::invalid(format!(
            "a token's name is up to {LONGEST_NAME} bytes of printable text"
        )));
    }
    let made =
        caller.ask(move |client| Ok(NewToken { token: client.create_token(&name, allowed)?, name, role }));
    Ok((StatusCode::CREATED, Json(made.await?)))
}

/// End a token's use at once, and its open streams
#[utoipa::path(delete, path = "/api/v1/tokens/{name}", params(("name" = String, Path)), responses((status = 204)))]
pub async fn revoke_token(caller: Caller, Path(name): Path<String>) -> Outcome<StatusCode> {
    caller.ask(move |client| Ok(client.revoke_token(&name)?)).await?;
    Ok(StatusCode::NO_CONTENT)
}
