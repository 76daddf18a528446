//! The crate as its callers use it.

mod groups;
mod lists;
mod streams;
mod support;
mod tables;
