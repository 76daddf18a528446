//! Where a kit's tasks run.

use clap::Args;
use oarsman::{Directory, Pool, Program, Result};

use crate::values;

#[derive(Args)]
#[command(next_help_heading = "Where to run")]
pub struct Placement {
    /// Run so many tasks at once [default: one for each CPU]
    #[arg(short, long, value_name = "N", value_parser = values::positive_count)]
    pub jobs: Option<u32>,
    /// Run on the served cluster
    #[arg(long)]
    pub cluster: bool,
}

impl Placement {
    pub fn pool(&self, directory: &Directory, program: Program) -> Result<Pool> {
        if self.cluster {
            Ok(Pool::connect_in(program, directory.clone())?.running_at_most(self.jobs))
        } else {
            Pool::local_in(program, directory.clone(), self.jobs)
        }
    }
}
