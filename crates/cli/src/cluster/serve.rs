//! `oarsman serve` and `oarsman restore`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::SystemTime;

use clap::Args;
use oarsman::{Directory, Error, Result};
use oarsman_ledger::{Address, LedgerError};
use oarsman_model::heads::Heads;
use oarsman_node::serve::{ServeOptions, restore, serve};
use oarsman_node::{HeadHandle, NodeError};

use crate::text::{printable, say};
use crate::web::WebOptions;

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
    /// Let other programs submit and follow jobs in JSON, on this RabbitMQ virtual host [env: OARSMAN_GATEWAY]
    #[arg(long, value_name = "URL")]
    gateway: Option<String>,
    /// The ledger's owner on another host is dead
    #[arg(long)]
    take_over: bool,
    /// Keep the ledger in PostgreSQL, where further heads can stand by; a URL with a password belongs in the
    /// variable [env: OARSMAN_LEDGER]
    #[arg(long, value_name = "postgres://…")]
    ledger: Option<String>,
    /// When the leading head is lost, the standby of the highest rank takes over [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    rank: Option<i32>,
    /// Make relays of workers, so that no parent has more than so many children of one site
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(2..))]
    group_size: Option<u16>,
    #[command(flatten)]
    web: WebOptions,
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
    /// For a relay that has the ledger.
    pub fn standby(
        listen: String,
        advertise: Vec<String>,
        ledger: Option<String>,
        rank: i32,
        group_size: Option<u16>,
    ) -> Self {
        Self {
            listen,
            advertise,
            backup: None,
            on_worker_lost: None,
            take_over: false,
            ledger,
            rank: Some(rank),
            gateway: None,
            web: WebOptions::default(),
            group_size,
        }
    }

    pub fn perform(self, directory: &Directory) -> Result<()> {
        let Self {
            listen,
            advertise,
            backup,
            on_worker_lost,
            take_over,
            ledger,
            rank,
            group_size,
            gateway,
            web,
        } = self;
        let broker = directory.broker.clone();
        let gateway = crate::gateway::chosen(gateway, broker.as_ref())?;
        let group_size = group_size.map(usize::from);
        let ledger = ledger_address(ledger)?;
        if ledger.is_some() && backup.is_some() {
            return Err(Error::invalid("--backup copies a ledger file, and this ledger is in PostgreSQL")
                .with_help("give the database a synchronous standby instead"));
        }
        if ledger.is_none() && rank.is_some() {
            return Err(Error::invalid("--rank is for heads that share a ledger in PostgreSQL")
                .with_help("name it with --ledger or OARSMAN_LEDGER"));
        }
        let (rank, is_shared) = (rank.unwrap_or_default(), ledger.is_some());
        let sites = crate::site::Definitions::load(&directory.state)?.resolve()?;
        let log =
            |line: &str| say!("{} {}", humantime::format_rfc3339_seconds(SystemTime::now()), printable(line));
        let service = web.start(directory)?;
        service.iter().flat_map(|service| service.greeting()).for_each(|line| log(&line));
        let for_roll = service.clone();
        let on_roll = Box::new(move |heads: &Heads| for_roll.iter().for_each(|it| it.note_heads(heads)));
        let on_lead = Box::new(move |head: HeadHandle| {
            service.iter().try_for_each(|service| service.attach(head.clone()))?;
            gateway.clone().map_or(Ok(()), |at| crate::gateway::open(at, head))
        });
        serve(
            &directory.state,
            ServeOptions {
                sites,
                listen,
                advertise,
                backup,
                on_worker_lost,
                take_over,
                ledger,
                rank,
                group_size,
                broker,
                on_lead,
                on_roll,
                post_ending: oarsman_web::webhook::post_ending,
            },
            log,
        )
        .map_err(|error| match error {
            NodeError::Ledger { source: LedgerError::Damaged(_), .. } if !is_shared => Error::from(error)
                .with_help("it was left as it is; `oarsman restore BACKUP` brings back a copy"),
            error => error.into(),
        })
    }
}

/// From `--ledger`, or else from `OARSMAN_LEDGER`.
pub fn ledger_address(option: Option<String>) -> Result<Option<Address>> {
    let source = if option.is_some() { "--ledger" } else { "OARSMAN_LEDGER" };
    let variable =
        || Some(std::env::var_os(source)?.to_string_lossy().into_owned()).filter(|it| !it.is_empty());
    option.or_else(variable).map(|url| url.parse()).transpose().map_err(|cause| {
        Error::invalid(format!("{source} cannot be used: {cause}"))
            .with_help("its form is postgres://USER:PASSWORD@HOST:PORT,HOST:PORT/DATABASE?sslmode=MODE")
    })
}

impl Restore {
    pub fn perform(self, directory: &Directory) -> Result<()> {
        let kept = restore(&directory.state, &self.backup, self.force, self.take_over)?;
        kept.inspect(|kept| say!("the ledger that was there is kept as {}", kept.display()));
        say!("restored; start the head with `oarsman serve --backup {}`", self.backup.display());
        Ok(())
    }
}
