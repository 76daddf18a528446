//! `site`, and jobs whose workers come from sites. Most need `.ci/services`.

mod batch;
mod definitions;
mod faults;
mod rig;
