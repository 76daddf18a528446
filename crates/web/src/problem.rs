//! How every refusal looks.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use oarsman::{Error, ErrorKind};
use serde::Serialize;
use utoipa::ToSchema;

pub type Outcome<T> = Result<T, Problem>;

#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    #[serde(skip)]
    status: StatusCode,
    /// The thing and the cause.
    error: String,
    /// The next step.
    help: Option<String>,
}

impl Problem {
    pub fn new(status: StatusCode, error: impl ToString) -> Self {
        Self { status, error: error.to_string(), help: None }
    }

    pub fn invalid(error: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
    }

    pub fn not_found(error: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, error)
    }

    pub fn with_help(self, help: impl ToString) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }
}

impl From<Error> for Problem {
    fn from(Error { kind, message, help }: Error) -> Self {
        match kind {
            ErrorKind::NoSuchJob => Self::not_found(message).with_help("/api/v1/jobs lists them"),
            ErrorKind::Invalid | ErrorKind::TaskFailed => Self { help, ..Self::invalid(message) },
            _ => Self { help, ..Self::new(StatusCode::SERVICE_UNAVAILABLE, message) },
        }
    }
}

impl From<std::io::Error> for Problem {
    fn from(error: std::io::Error) -> Self {
        Error::from(error).into()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(&self)).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
