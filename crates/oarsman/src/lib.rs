//! Runs very many tasks on whatever machines there are, and loses none of them.
//!
//! Define a [`Task`], register it first thing in `main`, and map it over a [`Pool`]:
//!
//! ```standalone_crate
#![doc = include_str!("../examples/primes.rs")]
//! ```
//!
//! A [`Search`] explores a tree in the same way.
//!
//! The same code runs on a served cluster with [`Pool::connect`]. Below that, [`FunctionJob`] drives runners in any
//! language, a [`Client`] submits jobs of any kind and reads their state, and a [`Directory`] finds a job's head.

mod client;
mod directory;
mod error;
mod estimator;
mod form;
pub mod lines;
mod pool;
mod search;
mod task;

pub use client::{Client, JobState, Status, TaskView, Upload};
pub use directory::Directory;
pub use error::{Error, ErrorKind, Result};
pub use estimator::Estimator;
pub use form::{BuildJob, JobForm, Setting, request_of};
pub use oarsman_link::Broker;
pub use oarsman_model as model;
pub use oarsman_node::{Activity, HeadHandle};
pub use pool::{Collector, Delivery, FunctionJob, Options, Pool, Runner};
pub use search::{Cost, Frontier, Goal, Search, SearchOptions, Searching, Standing};
pub use task::{Failure, Program, Results, Task, Tasks, Unordered};
