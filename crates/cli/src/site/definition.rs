//! A site as users write it, in options or in TOML. The state folder's `sites.toml` has those that were added.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use clap::{Args, ValueEnum};
use oarsman::{Directory, Error, Result};
use oarsman_exec::files::write_whole;
use oarsman_ledger::StateDir;
use oarsman_model::client::Store;
use oarsman_model::site::{Access, Site, Via};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::values;

const DEFAULT_MAX_TIME: &str = "1h";
const DEFAULT_MAX_JOBS: u32 = 4;
const MOST_JOBS: u32 = 10_000;
const MOST_NODES: u32 = 10_000;

#[derive(Clone, Copy, ValueEnum, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum System {
    Slurm,
    Pbs,
    Sge,
    Lsf,
    Htcondor,
    Shell,
}

#[derive(Args, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Definition {
    /// The batch system, or `shell` for a plain host
    #[arg(long, required_unless_present = "file")]
    via: Option<System>,
    /// The login host [default: run the batch system's commands here]
    #[arg(long, value_name = "HOST")]
    ssh: Option<String>,
    /// The command to use in place of `ssh`, such as gsissh
    #[arg(long, value_name = "CMD")]
    ssh_client: Option<String>,
    /// Workers reach the head through the login host
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    tunnel: bool,
    /// CPUs to ask for on each node [default: 1]
    #[arg(long, value_name = "N")]
    cpus: Option<u32>,
    /// Memory to ask for on each node [default: the site's own]
    #[arg(long, value_name = "SIZE")]
    max_mem: Option<String>,
    /// GPUs to ask for on each node
    #[arg(long, value_name = "N")]
    gpus: Option<u32>,
    /// A named resource that each node has
    #[arg(long, value_name = "NAME=N")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resource: Vec<String>,
    /// The longest wall time to ask for [default: 1h]
    #[arg(long, value_name = "TIME")]
    max_time: Option<String>,
    /// Batch jobs at once [default: 4, or 1 on a plain host]
    #[arg(long, value_name = "N")]
    max_jobs: Option<u32>,
    /// Nodes in one batch job [default: 1]
    #[arg(long, value_name = "N")]
    max_nodes: Option<u32>,
    /// Nodes in all batch jobs together [default: no limit]
    #[arg(long, value_name = "N")]
    total_nodes: Option<u32>,
    /// Multiplies the time that work is expected to take here [default: 1]
    #[arg(long, value_name = "W")]
    weight: Option<f64>,
    /// Shell lines to run before the worker, such as `module load gdal`
    #[arg(long, value_name = "CMD")]
    prologue: Option<String>,
    /// A command that the worker runs under, such as `apptainer exec image.sif`
    #[arg(long, value_name = "CMD")]
    wrapper: Option<String>,
    /// A folder that the login host and the nodes share, for the program and logs
    #[arg(long, value_name = "DIR")]
    folder: Option<String>,
    /// The oarsman that is installed there [default: a copy of this one]
    #[arg(long, value_name = "PATH")]
    program: Option<String>,
    /// Grid Engine's parallel environment
    #[arg(long, value_name = "NAME")]
    parallel_environment: Option<String>,
    /// Further options for the batch system's submit command
    #[arg(last = true, value_name = "NATIVE OPTIONS")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    native: Vec<String>,
    #[arg(skip)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Definitions {
    pub site: BTreeMap<String, Definition>,
}

impl Definition {
    pub fn resolve(&self, name: &str) -> Result<Site> {
        self.read(name).map_err(|cause| Error::invalid(format!("site {name}: {cause}")))
    }

    fn read(&self, name: &str) -> Result<Site, String> {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
        if !(1..=64).contains(&name.len()) || !name.chars().all(is_plain) || name.starts_with(['-', '.']) {
            return Err("a name has up to 64 letters, digits, dashes, dots and underscores".into());
        }
        let about = |key: &'static str| move |cause| format!("{key}: {cause}");
        let count = |key: &str, value: Option<u32>, default, most| {
            Some(value.unwrap_or(default))
                .filter(|count| (1..=most).contains(count))
                .ok_or_else(|| format!("{key} must be from 1 to {most}"))
        };
        let words = |key: &str, line: &Option<String>| {
            shlex::split(line.as_deref().unwrap_or_default())
                .ok_or_else(|| format!("{key} has a quote that is never closed"))
        };
        let via = match self.via.ok_or("`via` is missing")? {
            System::Slurm => Via::Slurm,
            System::Pbs => Via::Pbs,
            System::Sge => Via::Sge,
            System::Lsf => Via::Lsf,
            System::Htcondor => Via::Htcondor,
            System::Shell => Via::Shell,
        };
        let Self { ssh, tunnel, prologue, folder, program, parallel_environment, native, .. } = self.clone();
        let (ssh_client, wrapper) =
            (words("ssh-client", &self.ssh_client)?, words("wrapper", &self.wrapper)?);
        // The head may have been started from another folder.
        let folder = folder.map(|it| {
            if ssh.is_some() {
                it
            } else {
                std::path::absolute(&it).map_or(it, |path| path.display().to_string())
            }
        });
        let site = Site {
            name: name.into(),
            via,
            cpus: count("cpus", self.cpus, 1, 10_000)?,
            memory: self.max_mem.as_deref().map(values::memory).transpose().map_err(about("max-mem"))?,
            gpus: self.gpus.unwrap_or(0),
            resources: self
                .resource
                .iter()
                .map(|it| values::named_amount(it))
                .collect::<Result<_, _>>()
                .map_err(about("resource"))?,
            max_time: values::time(self.max_time.as_deref().unwrap_or(DEFAULT_MAX_TIME))
                .map_err(about("max-time"))?,
            max_jobs: count(
                "max-jobs",
                self.max_jobs,
                if via == Via::Shell { 1 } else { DEFAULT_MAX_JOBS },
                MOST_JOBS,
            )?,
            max_nodes: count("max-nodes", self.max_nodes, 1, MOST_NODES)?,
            total_nodes: self.total_nodes,
            weight: Some(self.weight.unwrap_or(1.0))
                .filter(|weight| (0.01..=100.0).contains(weight))
                .ok_or("weight must be from 0.01 to 100")?,
            is_paused: self.paused,
            access: Access {
                ssh,
                ssh_client,
                tunnel,
                prologue,
                wrapper,
                folder,
                program,
                parallel_environment,
                native,
            },
        };
        if site.total_nodes.is_some_and(|total| total < site.max_nodes) {
            return Err("total-nodes must be at least max-nodes".into());
        }
        if site.max_time.as_secs() < 10 {
            return Err("max-time must be at least 10s".into());
        }
        oarsman_sites::check_site(&site).map(|()| site)
    }

    pub fn via_name(&self) -> String {
        self.via
            .and_then(|via| via.to_possible_value())
            .map(|value| value.get_name().into())
            .unwrap_or_default()
    }

    /// A relative folder on this host is stored as what it means now.
    pub fn settled(self, name: &str) -> Result<Self> {
        Ok(Self { folder: self.resolve(name)?.access.folder, ..self })
    }
}

impl Definitions {
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).map_err(Error::invalid);
        text.and_then(|text| toml::from_str(&text).map_err(Error::invalid))
            .map_err(|error| error.about(path.display()))
    }

    pub fn load(state: &StateDir) -> Result<Self> {
        if state.sites_file().exists() { Self::read(&state.sites_file()) } else { Ok(Self::default()) }
    }

    /// Heads that share a ledger keep them there.
    pub fn of_head(directory: &Directory) -> Result<Self> {
        if !directory.has_shared_ledger() {
            return Self::load(&directory.state);
        }
        toml::from_str(&directory.served().site_definitions()?).map_err(Error::engine)
    }

    /// No other edit from this state folder comes between reading and writing.
    pub fn edit(directory: &Directory, change: impl FnOnce(&mut Self) -> Result<()>) -> Result<Vec<Site>> {
        let state = &directory.state;
        StateDir::make_private(state.root())?;
        let lock = std::fs::File::create(state.sites_file().with_extension("lock"))?;
        lock.lock()?;
        let mut definitions = Self::of_head(directory)?;
        change(&mut definitions)?;
        let (sites, text) = (definitions.resolve()?, toml::to_string(&definitions).map_err(Error::engine)?);
        if directory.has_shared_ledger() {
            directory.served().order(Store::Sites { sites: sites.clone(), definitions: text })?;
            return Ok(sites);
        }
        write_whole(&state.sites_file(), false, |draft| {
            draft.write_all(text.as_bytes()).and_then(|()| draft.sync_all())
        })?
        .sync()?;
        Ok(sites)
    }

    pub fn resolve(&self) -> Result<Vec<Site>> {
        self.site.iter().map(|(name, definition)| definition.resolve(name)).collect()
    }

    pub fn get(&mut self, name: &str) -> Result<&mut Definition> {
        let help = match self.site.keys().cloned().collect::<Vec<_>>().join(", ") {
            names if names.is_empty() => "add one with `oarsman site add`".into(),
            names => format!("the sites are {names}"),
        };
        self.site
            .get_mut(name)
            .ok_or_else(|| Error::invalid(format!("there is no site `{name}`")).with_help(help))
    }

    /// All of them, if `names` is empty.
    pub fn select(mut self, names: &[String]) -> Result<Vec<Site>> {
        if names.is_empty() {
            self.resolve()
        } else {
            names.iter().map(|name| self.get(name)?.resolve(name)).collect()
        }
    }
}
