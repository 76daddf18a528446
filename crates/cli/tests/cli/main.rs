//! Drives the real binary as a user would.

mod cluster;
mod facility;
mod kits;
mod run;
mod scheduling;
mod simulate;
mod sites;
mod support;
