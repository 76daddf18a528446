//! `oarsman heads`.

use clap::Args;
use oarsman::{Directory, Result};
use serde_json::json;

use crate::text::{Listing, say};

#[derive(Args)]
pub struct Heads {
    /// Print a JSON object on a line for each head
    #[arg(long)]
    json: bool,
}

impl Heads {
    pub fn perform(self, directory: &Directory) -> Result<()> {
        let heads = directory.served().heads()?;
        if heads.all.is_empty() {
            say!("the head has its ledger to itself; standbys need `oarsman serve --ledger postgres://…`");
            return Ok(());
        }
        let mut listing = Listing::new(self.json, "NAME\tSTATE\tRANK\tADDRESSES")?;
        for head in &heads.all {
            let (name, state) = (head.name(), head.state.name());
            let line = json!({
                "name": name, "state": state, "rank": head.rank, "epoch": heads.epoch, "addresses": head.addresses,
            });
            listing
                .push(&line, |_| vec![name, state.into(), head.rank.to_string(), head.addresses.join(" ")])?;
        }
        Ok(listing.finish()?)
    }
}
