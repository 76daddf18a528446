//! `oarsman site`.

mod definition;
mod line;
mod preview;

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Subcommand;
use oarsman::{Directory, Error, ErrorKind, Result};
use oarsman_ledger::StateDir;
use oarsman_model::client::Command;
use oarsman_model::site::{Site, TAG_PREFIX};
use oarsman_sites::Gateway;
use serde_json::json;

use crate::text::{self, Listing, or_dash, say};
pub use definition::{Definition, Definitions};
pub use line::SiteLine;
pub use preview::{check_fit, show_plan};

#[derive(Subcommand)]
pub enum SiteAction {
    /// Add a site, or replace the one of that name
    Add {
        #[arg(required_unless_present = "file")]
        name: Option<String>,
        /// Add every [site.NAME] of a TOML file, whose keys are these options
        #[arg(long, value_name = "FILE", conflicts_with_all = ["name", "Definition"])]
        file: Option<PathBuf>,
        #[command(flatten)]
        definition: Box<Definition>,
    },
    /// List the sites, with their allocations if a head is running
    List {
        /// Print a JSON object on a line for each site
        #[arg(long)]
        json: bool,
    },
    /// Try the login, the batch commands, the folder and the program; submits nothing
    Check {
        /// [default: all]
        names: Vec<String>,
        /// Print a JSON object on a line for each check
        #[arg(long)]
        json: bool,
    },
    /// Ask a site for no more allocations; those that it has go on
    Pause { name: String },
    /// Use a paused site again
    Resume { name: String },
    /// Forget a site, and cancel its allocations
    Remove { name: String },
}

impl SiteAction {
    pub fn perform(self, directory: &Directory) -> Result<()> {
        match self {
            Self::List { json } => list(directory, json),
            Self::Check { names, json } => check(directory, &names, json),
            Self::Add { name, file, definition } => {
                let added = match file {
                    Some(file) => Definitions::read(&file)?.site,
                    None => [(name.unwrap_or_default(), *definition)].into(),
                };
                let added = added
                    .into_iter()
                    .map(|(name, definition)| Ok((name.clone(), definition.settled(&name)?)))
                    .collect::<Result<Vec<_>>>()?;
                if added.is_empty() {
                    return Err(Error::invalid("the file has no [site.NAME] table"));
                }
                edit(directory, None, |all| {
                    all.site.extend(added);
                    Ok(())
                })
            }
            Self::Pause { name } => {
                edit(directory, None, |all| all.get(&name).map(|site| site.paused = true))
            }
            Self::Resume { name } => {
                edit(directory, Some(name.clone()), |all| all.get(&name).map(|site| site.paused = false))
            }
            Self::Remove { name } => {
                edit(directory, None, |all| all.get(&name).map(drop).map(|()| drop(all.site.remove(&name))))
            }
        }
    }
}

pub fn edit(
    directory: &Directory,
    resumed: Option<String>,
    change: impl FnOnce(&mut Definitions) -> Result<()>,
) -> Result<()> {
    if directory.is_remote() {
        return Err(Error::invalid("sites are kept in the head's state folder")
            .with_help("change them there, without --connect or a token"));
    }
    let sites = Definitions::edit(directory, change)?;
    match directory.served().with_patience(Duration::ZERO).order(Command::SetSites { sites, resumed }) {
        Err(error) if error.kind == ErrorKind::Unreachable => Ok(()),
        told => told,
    }
}

fn list(directory: &Directory, json: bool) -> Result<()> {
    let definitions =
        if directory.is_remote() { Definitions::default() } else { Definitions::of_head(directory)? };
    let views = match directory.served().with_patience(Duration::ZERO).sites() {
        Err(error) if error.kind == ErrorKind::Unreachable && !directory.is_remote() => Vec::new(),
        views => views?,
    };
    let mut listing =
        Listing::new(json, "NAME\tVIA\tHOST\tCPUS\tMAX JOBS\tMAX TIME\tRUNNING\tPENDING\tQUEUE WAIT\tSTATE")?;
    for line in SiteLine::all(&definitions, &views)? {
        listing.push(&line, |line| {
            vec![
                line.name.clone(),
                or_dash(line.via.as_ref()),
                or_dash(line.ssh.as_ref()),
                or_dash(line.cpus),
                or_dash(line.max_jobs),
                or_dash(line.max_seconds.map(Duration::from_secs).map(text::duration)),
                line.running.to_string(),
                line.pending.to_string(),
                or_dash(line.queue_wait.map(text::seconds)),
                line.note.as_deref().unwrap_or(line.state).into(),
            ]
        })?;
    }
    Ok(listing.finish()?)
}

fn check(directory: &Directory, names: &[String], json: bool) -> Result<()> {
    let sites: Vec<Site> = Definitions::of_head(directory)?.select(names)?;
    if sites.is_empty() {
        say!("there are no sites; add one with `oarsman site add`");
    }
    let folder = directory.state.head().join("sites");
    let (mut out, mut faults) = (std::io::stdout(), 0u32);
    // A tunnel must lead to some port, and this one stands in for a head's.
    let stand_in = std::net::TcpListener::bind("127.0.0.1:0")?;
    for site in sites {
        StateDir::make_private(&folder)?;
        let (tag, program) = (
            format!("{TAG_PREFIX}check{:08x}", oarsman_node::random() as u32),
            oarsman_exec::linux::own_program().into(),
        );
        let mut gateway = Gateway::new(
            site.clone(),
            oarsman_sites::Head {
                tag,
                program,
                folder: folder.clone(),
                port: stand_in.local_addr()?.port(),
                join_text: Arc::new(|_| String::new()),
            },
        );
        for (what, outcome) in gateway.check() {
            let (is_ok, detail) = (outcome.is_ok(), outcome.unwrap_or_else(|trouble| trouble.to_string()));
            faults += u32::from(!is_ok);
            if json {
                text::write_json(
                    &mut out,
                    &json!({ "site": site.name, "check": what, "ok": is_ok, "detail": detail }),
                )?;
            } else {
                writeln!(
                    out,
                    "{} {}: {what}: {}",
                    if is_ok { "ok    " } else { "FAILED" },
                    site.name,
                    detail.lines().map(text::printable).collect::<Vec<_>>().join("\n       ")
                )?;
            }
        }
        gateway.withdraw();
    }
    if faults > 0 { Err(Error::engine(format!("{} failed", text::count(faults, "check")))) } else { Ok(()) }
}
