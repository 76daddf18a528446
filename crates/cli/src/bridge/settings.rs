//! A job's settings as Python gives them.

use std::collections::BTreeMap;

use oarsman::{Error, FunctionJob, Options, Pool, Result, Runner};
use oarsman_model::{Amount, Repeats, Resources};
use serde::Deserialize;

use crate::values;

/// Quantities come as text, and are read as on the command line.
#[derive(Deserialize)]
pub struct Settings {
    label: String,
    command: Vec<String>,
    name: Option<String>,
    cwd: Option<String>,
    env: BTreeMap<String, String>,
    max_running: Option<u32>,
    cpus: Option<String>,
    memory: Option<String>,
    gpus: Option<String>,
    resources: Vec<String>,
    retries: u32,
    timeout: Option<String>,
    priority: i32,
    idempotent: bool,
    at_most_once: bool,
}

fn read<T>(
    name: &str,
    text: &Option<String>,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>> {
    text.as_deref()
        .map(|text| parse(text).map_err(|cause| Error::invalid(format!("{name}={text}: {cause}"))))
        .transpose()
}

impl Settings {
    pub fn open(self, pool: &Pool, setup: &[u8]) -> Result<FunctionJob> {
        let resources = Resources {
            cpus: read("cpus", &self.cpus, values::positive_amount)?.unwrap_or(Amount::ONE),
            memory: read("memory", &self.memory, values::memory)?.unwrap_or(0),
            gpus: read("gpus", &self.gpus, str::parse)?.unwrap_or_default(),
            named: self
                .resources
                .iter()
                .map(|text| values::named_amount(text).map_err(Error::invalid))
                .collect::<Result<_>>()?,
        };
        let options = Options {
            name: self.name,
            resources: Some(resources),
            retries: self.retries,
            timeout: read("timeout", &self.timeout, values::time)?,
            max_running: self.max_running,
            priority: self.priority,
            repeats: Repeats::chosen(self.idempotent, self.at_most_once),
            folder: self.cwd.map(Into::into),
            env: self.env.into_iter().collect(),
        };
        let mut command = self.command.into_iter().map(String::into_bytes);
        pool.open(
            Runner {
                label: self.label,
                program: command.next(),
                arguments: command.collect(),
                setup: setup.into(),
            },
            &options,
        )
    }
}
