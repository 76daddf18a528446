//! `oarsman worker`.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use oarsman::{Directory, Error, Result};
use oarsman_model::Amount;
use oarsman_model::client::{Command, Steering};
use oarsman_node::worker::{Cluster, run_served};

use super::relay::TreeOptions;
use crate::{machine, values};

const BATCH_JOB_IDS: [&str; 3] = ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"];
const RAM_DISK: &str = "/dev/shm";

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Worker {
    #[command(subcommand)]
    steering: Option<Steer>,
    /// CPUs to offer [default: those granted to this process, less what other programs use]
    #[arg(short = 'j', long, visible_alias = "cpus", value_name = "N")]
    jobs: Option<u32>,
    /// [default: the host's name]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// The batch job that it is part of, whose workers can share a task of several nodes [default: from the batch system]
    #[arg(long, value_name = "TAG")]
    allocation: Option<String>,
    /// A copy of the head's join.toml [default: the one in the state folder]
    #[arg(long, value_name = "FILE")]
    join: Option<PathBuf>,
    /// Memory to offer [default: that granted to this process]
    #[arg(long, value_name = "SIZE", value_parser = values::memory)]
    mem: Option<u64>,
    /// GPUs to offer [default: those that are visible]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(..=1024))]
    gpus: Option<u16>,
    /// A named resource to offer
    #[arg(long, value_name = "NAME=N", value_parser = values::named_amount)]
    resource: Vec<(String, Amount)>,
    /// Leave after so long without a task
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    idle_timeout: Option<Duration>,
    /// Start only what fits in this time, and be gone by its end
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    time_limit: Option<Duration>,
    /// Where sent files are kept [default: $TMPDIR]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    /// Keep sent files in memory, under /dev/shm
    #[arg(long, conflicts_with = "scratch")]
    ram_disk: bool,
    #[command(flatten)]
    tree: TreeOptions,
}

#[derive(Subcommand)]
enum Steer {
    /// Let a worker finish its tasks and leave
    Drain { name: String },
    /// Give no more tasks to workers of this name, even after they restart
    Disable { name: String },
    /// Give tasks again to a worker that was disabled or set aside
    Enable { name: String },
}

impl Worker {
    pub fn perform(self, directory: &Directory) -> Result<()> {
        let (worker, action) = match self.steering {
            None => return self.work(directory),
            Some(Steer::Drain { name }) => (name, Steering::Drain),
            Some(Steer::Disable { name }) => (name, Steering::Disable),
            Some(Steer::Enable { name }) => (name, Steering::Enable),
        };
        directory.served().order(Command::Steer { worker, action })
    }

    fn work(self, directory: &Directory) -> Result<()> {
        if self.jobs == Some(0) && !self.tree.relay {
            return Err(Error::invalid("with -j 0 a worker would do nothing")
                .with_help("add --relay, or offer a CPU"));
        }
        let mut options = machine::worker_options(self.jobs.map(|slots| slots.max(1)), &self.resource)?;
        if self.jobs == Some(0) {
            options.capacity.cpus = Amount::ZERO;
        }
        (options.rank, options.group) = (self.tree.rank, self.tree.group.clone());
        let in_allocation = self.allocation.as_ref().map(|tag| format!("{}.{tag}", options.name));
        options.name = self.name.or(in_allocation).unwrap_or(options.name);
        options.allocation = self.allocation.or_else(|| {
            BATCH_JOB_IDS.into_iter().find_map(|name| Some(format!("{name}={}", std::env::var(name).ok()?)))
        });
        options.capacity.memory = self.mem.unwrap_or(options.capacity.memory);
        if let Some(count) = self.gpus.map(usize::from) {
            if options.gpus.is_empty() {
                options.gpus = (0..count).map(|device| device.to_string()).collect();
            } else if count > options.gpus.len() {
                return Err(Error::invalid(format!(
                    "--gpus {count}: only {} are visible",
                    options.gpus.len()
                )));
            }
            options.gpus.truncate(count);
            options.capacity.gpus = Amount::whole(count as u32);
        }
        options.yielding.cpus = if self.jobs.is_none() { options.capacity.cpus } else { Amount::ZERO };
        options.yielding.memory =
            if self.mem.is_none() && self.jobs.is_none() { options.capacity.memory } else { 0 };
        (options.idle_timeout, options.time_limit) = (self.idle_timeout, self.time_limit);
        let scratch = std::path::absolute(if self.ram_disk {
            RAM_DISK.into()
        } else {
            self.scratch.unwrap_or_else(std::env::temp_dir)
        })?;
        if !scratch.is_dir() {
            return Err(Error::invalid(format!("there is no folder {} for sent files", scratch.display()))
                .with_help("name one with --scratch"));
        }
        // The file in the state folder may be yet to come, but one that was named should be there.
        if let Some(missing) = self.join.as_ref().filter(|file| !file.exists()) {
            return Err(Error::invalid(format!("there is no file {}", missing.display()))
                .with_help("copy join.toml from the head's state folder"));
        }
        let join_file = self.join.unwrap_or_else(|| directory.state.join_file());
        let relay_key = self.tree.relay_key(&join_file)?;
        let is_standby = self.tree.stand_by(directory, &join_file)?;
        let TreeOptions { via, listen, advertise, .. } = self.tree;
        Ok(run_served(
            options,
            Cluster {
                join_file,
                broker: directory.broker.clone(),
                scratch,
                via,
                relay_key,
                listen,
                advertise,
            },
            is_standby,
        )?)
    }
}
