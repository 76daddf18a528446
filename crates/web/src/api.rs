//! Puts routes together. The role that a route is added with both guards it and is written in its description.
//!
//! Only the `Authorization` header counts, and no cookie: a browser never sends it for another site's page.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use oarsman::model::client::Role;
use oarsman::{Client, HeadHandle};
use utoipa::OpenApi;
use utoipa::openapi::path::Operation;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};
use utoipa_axum::routes;

use crate::{Outcome, Problem, Service, dashboard};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

#[derive(OpenApi)]
#[openapi(
    info(title = "oarsman", description = "Each operation names the least role that its token needs."),
    components(schemas(Problem))
)]
struct Description;

#[derive(Default)]
pub struct Routes(Vec<(Role, UtoipaMethodRouter)>);

/// Somebody whose token has the role that the route needs.
#[derive(Clone)]
pub struct Caller {
    pub name: String,
    pub role: Role,
    pub service: Arc<Service>,
    /// None for the owner's link.
    pub(crate) token: Option<String>,
    pub(crate) head: HeadHandle,
}

impl Routes {
    /// `route` is made by `utoipa_axum::routes!`, of one handler.
    pub fn with(mut self, least: Role, route: UtoipaMethodRouter) -> Self {
        self.0.push((least, route));
        self
    }

    pub fn and(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }
}

pub(crate) fn router(service: &Arc<Service>, routes: Routes) -> Router {
    let (schemas, paths, handler) = routes!(health);
    let mut api = OpenApiRouter::with_openapi(Description::openapi());
    api = api.routes((schemas, paths, handler.layer(Extension(service.clone()))));
    for (least, (schemas, mut paths, handler)) in routes.0 {
        let items = paths.paths.values_mut();
        let operations =
            items.flat_map(|item| [&mut item.get, &mut item.post, &mut item.put, &mut item.delete]);
        operations.flatten().for_each(|operation| describe_guard(operation, least));
        let service = service.clone();
        let guard = from_fn(move |mut request: Request, next: Next| {
            let caller = Caller::admit(&service, request.headers(), least);
            async move {
                request.extensions_mut().insert(caller?);
                Outcome::Ok(next.run(request).await)
            }
        });
        api = api.routes((schemas, paths, handler.route_layer(guard)));
    }
    let (router, mut description) = api.split_for_parts();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", bearer);
    let description = Bytes::from(description.to_json().expect("it has only text for keys"));
    let description = ([(header::CONTENT_TYPE, "application/json")], description);
    router
        .route("/openapi.json", get(description))
        .merge(dashboard::files())
        .fallback(async || Problem::not_found("there is no such route").with_help("/openapi.json lists them"))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route has no such method")
        })
        .layer(map_response(harden))
        .with_state(())
}

fn describe_guard(operation: &mut Operation, least: Role) {
    operation.security = Some(vec![SecurityRequirement::new("token", [least.to_string()])]);
    operation.tags = None;
    for (status, meaning) in
        [("4XX", "The request is wrong, or not allowed"), ("503", "No head can answer now")]
    {
        let problem = Content::new(Some(Ref::from_schema_name("Problem")));
        let response = ResponseBuilder::new().description(meaning).content("application/json", problem);
        operation.responses.responses.insert(status.into(), response.build().into());
    }
}

async fn harden(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Whether this head leads. It needs no token
#[utoipa::path(get, path = "/health", responses(
    (status = 200, description = "It leads", body = String),
    (status = 503, description = "It stands by, and says which head leads", body = Problem),
))]
async fn health(Extension(service): Extension<Arc<Service>>) -> Outcome<impl IntoResponse> {
    match service.head()?.is_confirmed() {
        true => Ok("ok\n"),
        false => {
            Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "this head cannot confirm that it still leads"))
        }
    }
}

impl Caller {
    fn admit(service: &Arc<Service>, headers: &HeaderMap, least: Role) -> Outcome<Self> {
        let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let Some((_, token)) = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
            return Err(Problem::new(StatusCode::UNAUTHORIZED, "this needs a token")
                .with_help("send `Authorization: Bearer TOKEN`; `oarsman token create` makes one"));
        };
        let (token, head) = (token.trim(), service.head()?);
        let (name, role, token) = match head.holder_of(token) {
            Some((name, role)) => (name, role, Some(token.into())),
            None if blake3::hash(token.as_bytes()) == service.key_digest => {
                ("owner".into(), Role::Admin, None)
            }
            None => return Err(unknown_token()),
        };
        if role < least {
            let cause = format!("this needs the {least} role, and the token has {role}");
            return Err(Problem::new(StatusCode::FORBIDDEN, cause));
        }
        Ok(Self { name, role, service: service.clone(), token, head })
    }

    /// For what goes on after the request began.
    pub(crate) fn check(&self) -> Outcome<()> {
        if self.head.is_closed() {
            return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the head has stopped"));
        }
        match &self.token {
            Some(token) if self.head.holder_of(token).is_none() => Err(unknown_token()),
            _ => Ok(()),
        }
    }

    /// Runs `work` on a thread that may block. The head checks each of the client's requests against the token.
    pub async fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Client) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let mut client = Client::on_behalf(self.head.clone(), self.token.clone());
        tokio::task::spawn_blocking(move || work(&mut client)).await.map_err(oarsman::Error::engine)?
    }

    /// As [`Self::ask`], for work that takes a CPU for long. Such calls share half of the CPUs.
    pub async fn ask_in_turn<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Client) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let turn = self.service.heavy_work.clone().acquire_owned().await;
        self.ask(move |client| {
            let _turn = turn;
            work(client)
        })
        .await
    }
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Outcome<Self> {
        parts.extensions.remove().ok_or_else(unknown_token)
    }
}

fn unknown_token() -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, "this token is unknown or has been revoked")
}
