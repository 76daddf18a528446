//! One scenario for each thing that the core decides, in virtual time and under the full audit.

mod dependencies;
mod explain;
mod failures;
mod leaving;
mod recovery;
mod sharing;
mod support;
