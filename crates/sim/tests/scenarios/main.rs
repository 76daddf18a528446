//! One scenario for each thing that the core decides, in virtual time and under the full audit.

mod backups;
mod bundles;
mod capacity;
mod costs;
mod dependencies;
mod explain;
mod failures;
mod leaving;
mod recovery;
mod relays;
mod searches;
mod sharing;
mod storage;
mod support;
mod what_if;
