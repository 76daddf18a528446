//! The commands for many machines.

mod graph;
mod policy;
mod relay;
mod serve;
mod steer;
mod submit;
mod token;
mod wait;
mod worker;

pub use graph::build_job;
pub use policy::Policy;
pub use serve::{Restore, Serve};
pub use steer::{Add, Cancel, Seal};
pub use submit::Submit;
pub use token::Token;
pub use wait::{Fetch, Wait};
pub use worker::Worker;
