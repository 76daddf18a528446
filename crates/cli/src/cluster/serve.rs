//! `oarsman serve` and `oarsman restore`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::SystemTime;

use clap::Args;
use oarsman::{Directory, Error, Result};
use oarsman_ledger::LedgerError;
use oarsman_node::NodeError;
use oarsman_node::serve::{ServeOptions, restore, serve};

use crate::text::{printable, say};

#[derive(Args)]
pub struct Serve {
    /// Where workers and clients connect; port 0 picks one and keeps it across restarts
    #[arg(long, value_name = "HOST:PORT", default_value = "0.0.0.0:0")]
    listen: String,
    /// The name or address that they should dial [default: this host's own]
    #[arg(long, value_name = "HOST[:PORT]")]
    advertise: Vec<String>,
    /// Keep a live copy of the ledger and output in this folder, on another disk
    #[arg(long, value_name = "PATH")]
    backup: Option<PathBuf>,
    /// A shell line to run when a worker is lost; $OARSMAN_WORKER is its name
    #[arg(long, value_name = "CMD")]
    on_worker_lost: Option<OsString>,
    /// The ledger's owner on another host is dead
    #[arg(long)]
    take_over: bool,
}

#[derive(Args)]
pub struct Restore {
    /// The folder that was given to `serve --backup`
    backup: PathBuf,
    /// Replace a ledger that is sound; it is kept under another name
    #[arg(long)]
    force: bool,
    /// The ledger's owner on another host is dead
    #[arg(long)]
    take_over: bool,
}

impl Serve {
    pub fn perform(self, directory: &Directory) -> Result<()> {
        let Self { listen, advertise, backup, on_worker_lost, take_over } = self;
        let sites = crate::site::Definitions::select(&directory.state, &[])?;
        let log =
            |line: &str| say!("{} {}", humantime::format_rfc3339_seconds(SystemTime::now()), printable(line));
        serve(
            &directory.state,
            ServeOptions { sites, listen, advertise, backup, on_worker_lost, take_over },
            log,
        )
        .map_err(|error| match error {
            NodeError::Ledger { source: LedgerError::Damaged(_), .. } => Error::from(error)
                .with_help("it was left as it is; `oarsman restore BACKUP` brings back a copy"),
            error => error.into(),
        })
    }
}

impl Restore {
    pub fn perform(self, directory: &Directory) -> Result<()> {
        let kept = restore(&directory.state, &self.backup, self.force, self.take_over)?;
        kept.inspect(|kept| say!("the ledger that was there is kept as {}", kept.display()));
        say!("restored; start the head with `oarsman serve --backup {}`", self.backup.display());
        Ok(())
    }
}
