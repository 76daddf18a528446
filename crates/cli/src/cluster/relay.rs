//! The options of `oarsman worker` that are about relays.

use std::path::Path;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use oarsman::{Directory, Error, Result};
use oarsman_ledger::StateDir;
use oarsman_link::Credentials;
use oarsman_model::relay::RelayKey;

use super::serve::{Serve, ledger_address};
use crate::text::say;

#[derive(Args)]
#[command(next_help_heading = "Relays")]
pub struct TreeOptions {
    /// Also pass tasks on to other workers; with -j 0, only that
    #[arg(long)]
    pub relay: bool,
    /// Call the relay at this address, in place of the head
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    pub via: Vec<String>,
    /// The highest becomes a relay first, or as a standby the head
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    pub rank: i32,
    /// Share relays only with workers of this group [default: those of its site]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub group: Option<String>,
    /// Where it listens if it is a relay [default: any free port]
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    pub listen: Option<String>,
    /// The name or address that its children should dial [default: this host's own]
    #[arg(long, value_name = "HOST[:PORT]")]
    pub advertise: Vec<String>,
    /// Also stand by as a head on this ledger; a URL with a password belongs in the variable [env: OARSMAN_LEDGER]
    #[arg(long, value_name = "postgres://…", requires = "relay")]
    ledger: Option<String>,
    /// As for `serve`, should it become the head
    #[arg(long, value_name = "N", requires = "relay", value_parser = clap::value_parser!(u16).range(2..))]
    group_size: Option<u16>,
}

fn address(text: &str) -> Result<String, String> {
    if host_of(text) != text { Ok(text.into()) } else { Err("write HOST:PORT, such as login1:7100".into()) }
}

fn host_of(address: &str) -> &str {
    address.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(address, |(host, _)| host)
}

impl TreeOptions {
    pub fn relay_key(&self, join_file: &Path) -> Result<Option<RelayKey>> {
        let path = StateDir::relay_key_beside(join_file);
        self.relay.then(|| std::fs::read_to_string(&path).map(RelayKey)).transpose().map_err(|error| {
            Error::invalid(format!("a relay needs {}: {error}", path.display())).with_help(
                "start the head, and copy that file from its state folder to the folder of join.toml",
            )
        })
    }

    /// Starts a standby head on a thread, if this is a relay that has the ledger.
    pub fn stand_by(&self, directory: &Directory, join_file: &Path) -> Result<bool> {
        if !self.relay || ledger_address(self.ledger.clone())?.is_none() {
            return Ok(false);
        }
        // The ports are the relay's.
        let listen = format!("{}:0", self.listen.as_deref().map_or("0.0.0.0", host_of));
        let advertise = self.advertise.iter().map(|address| host_of(address).into()).collect();
        let (head, directory) = (
            Serve::standby(listen, advertise, self.ledger.clone(), self.rank, self.group_size),
            directory.clone(),
        );
        // Workers that call through a broker must find this head there too.
        let broker =
            directory.broker.clone().or(Credentials::load(join_file).map_err(Error::invalid)?.broker);
        let directory = Directory { broker, ..directory };
        std::thread::Builder::new().name("standby".into()).spawn(move || {
            head.perform(&directory)
                .inspect_err(|error| say!("warning: this relay stands by no longer: {error}"))
        })?;
        Ok(true)
    }
}
