//! `oarsman token`.

use std::io::Write;
use std::path::PathBuf;

use clap::Subcommand;
use clap::builder::NonEmptyStringValueParser;
use oarsman::{Directory, Error, Result};
use oarsman_exec::files::about;
use oarsman_link::Credentials;
use oarsman_model::client::Role;
use serde_json::json;

use crate::text::Listing;

#[derive(Subcommand)]
pub enum Token {
    /// Make a token and print it; it cannot be shown again
    Create {
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        name: String,
        /// viewer reads; submitter also runs commands as the workers' user; admin also manages
        #[arg(long, value_name = "viewer|kits|submitter|admin")]
        role: Role,
        /// Also write a file with the token and the head's address, for --connect
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// List the names and roles of tokens
    List {
        /// Print a JSON object on a line for each token
        #[arg(long)]
        json: bool,
    },
    /// End a token's use at once
    Revoke { name: String },
}

impl Token {
    pub fn perform(self, directory: &Directory) -> Result<()> {
        let mut client = directory.served();
        match self {
            Self::Create { name, role, out } => {
                let token = client.create_token(&name, role)?;
                writeln!(std::io::stdout(), "{token}")?;
                let Some(out) = out else { return Ok(()) };
                let credentials = Credentials::load(&directory.credentials_file()).map_err(Error::engine)?;
                credentials.with_token(token).save(&out).map_err(|error| Error::invalid(about(&out)(error)))
            }
            Self::List { json } => {
                let tokens = client.tokens()?;
                let mut listing = Listing::new(json, "NAME\tROLE")?;
                for (name, role) in tokens {
                    listing.push(&json!({ "name": name, "role": role.to_string() }), |_| {
                        vec![name.clone(), role.to_string()]
                    })?;
                }
                Ok(listing.finish()?)
            }
            Self::Revoke { name } => client.revoke_token(&name),
        }
    }
}
