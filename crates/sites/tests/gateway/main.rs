//! Gateways against the real systems, which `.ci/services` starts.

mod batch;
mod rig;
mod ssh;
