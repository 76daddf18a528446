//! The web service and dashboard: REST under `/api/v1`, its OpenAPI description, metrics and webhooks.
//!
//! A [`Service`] listens for the life of its process, and answers for whichever head is attached to it. The program
//! adds [`Routes`] of its own, such as those of its kits.

mod api;
mod dashboard;
mod extract;
pub mod kits;
mod listen;
mod monitor;
mod problem;
mod routes;
mod service;
mod stream;
pub mod webhook;

pub use api::{Caller, Routes};
pub use extract::{Form, Path};
pub use listen::{Certificate, address};
pub use problem::{Outcome, Problem};
pub use routes::jobs::Accepted;
pub use service::{Options, Scope, Service};
