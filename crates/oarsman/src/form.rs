//! A job as other programs write it, in JSON.

use std::collections::BTreeMap;
use std::fmt;

use oarsman_model::client::{Answer, Command, NewJob};
use oarsman_model::{JobId, RequestId};
use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use utoipa::openapi::{ArrayBuilder, Object, OneOfBuilder, Ref, RefOr, Schema, Type};
use utoipa::{PartialSchema, ToSchema};

use crate::{Client, Error, ErrorKind, Result};

/// Above this a float has lost digits of the whole number that was written.
const LARGEST_EXACT: f64 = (1_u64 << 53) as f64;

/// Checks a form and makes the job. The `oarsman` program supplies it, from the parser of its own options.
pub type BuildJob = fn(&JobForm) -> Result<NewJob>;

/// The fields mean what the options of `oarsman submit` do. Those that would read a file or run a command on the
/// head's own machine are left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobForm {
    /// A line for the shell, or a list of a program and its arguments.
    pub command: Setting,
    /// A task for each value; with a list of lists, for every combination. With no `range` either, one task.
    pub inputs: Option<Setting>,
    pub range: Option<Setting>,
    pub name: Option<String>,
    pub cwd: Option<String>,
    pub env: Option<BTreeMap<String, Setting>>,
    pub shell: Option<String>,
    pub replace: Option<String>,
    pub setup: Option<String>,
    pub stdout: Option<String>,
    pub stderr: Option<String>,
    pub jobs: Option<u32>,
    pub max_workers: Option<u32>,
    pub retries: Option<u32>,
    pub max_failures: Option<u32>,
    pub timeout: Option<Setting>,
    pub idempotent: Option<bool>,
    pub at_most_once: Option<bool>,
    pub cpus: Option<Setting>,
    pub mem: Option<Setting>,
    pub gpus: Option<Setting>,
    pub resource: Option<BTreeMap<String, Setting>>,
    pub time_request: Option<Setting>,
    pub nodes: Option<u32>,
    pub site: Option<Setting>,
    pub priority: Option<i32>,
    pub policy: Option<String>,
    pub rate: Option<String>,
    pub after: Option<Setting>,
    pub after_each: Option<Setting>,
    /// It takes more inputs until it is sealed.
    pub open: Option<bool>,
    /// A URL to which the head posts the job's status when it ends.
    pub webhook: Option<String>,
}

/// Text, a number, or a list of those.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Setting {
    Text(String),
    List(Vec<Setting>),
}

impl JobForm {
    pub const MAX_BYTES: usize = 8 << 20;

    pub fn from_json(json: &[u8]) -> Result<Self> {
        if json.len() > Self::MAX_BYTES {
            return Err(Error::invalid(format!("a job has at most {} MiB of JSON", Self::MAX_BYTES >> 20))
                .with_help("use `range`, or split the inputs among several jobs"));
        }
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        // Serde would also fill the fields from a list, by their order.
        if !json.trim_ascii_start().starts_with(b"{") {
            return Err(Error::invalid("a job is a JSON object in UTF-8")
                .with_help(r#"for example {"command": "gzip {}", "inputs": ["a.csv", "b.csv"]}"#));
        }
        let mut reader = serde_json::Deserializer::from_slice(json);
        let form =
            serde_path_to_error::deserialize(&mut reader).map_err(|error| match error.inner().is_data() {
                true => Error::invalid(error),
                false => Error::invalid(error.inner()).about("it is not valid JSON"),
            })?;
        reader.end().map_err(|error| Error::invalid(error).about("a message holds one job"))?;
        Ok(form)
    }

    /// Makes one job however often `user` sends this form with this `id`. Also returns whether it was there before.
    pub fn submit_once(
        &self,
        client: &mut Client,
        build: BuildJob,
        user: &str,
        id: &str,
    ) -> Result<(JobId, bool)> {
        // With the form in it, two programs that both count from 1 do not lose each other's jobs.
        let mut request = request_of(&(user, id, self));
        // A head forgets requests after a while, but finds a job by its origin for as long as it keeps the job.
        let origin = format!("form:{:032x}", request.0).into_bytes();
        if let Some(earlier) = client.latest(&origin)? {
            return Ok((earlier.id, true));
        }
        let mut job = build(self).map_err(|error| Error { kind: ErrorKind::Invalid, ..error })?;
        (job.spec.origin, job.spec.scheduling.user) = (origin, user.into());
        loop {
            let made = match client.ask(Command::Submit { request, jobs: vec![job.clone()] }.into())? {
                Answer::JobIds(jobs) if jobs.len() == 1 => jobs[0],
                _ => return Err(Error::engine("the head's answer does not fit the question")),
            };
            match client.job(made) {
                // The head remembers the request, but its job was removed.
                Err(error) if error.kind == ErrorKind::NoSuchJob => {
                    request = request_of(&(user, id, self, made.to_string()))
                }
                found => return found.map(|_| (made, false)),
            }
        }
    }
}

/// The same content gives the same id, by which a head knows a repeat.
pub fn request_of(content: &impl Serialize) -> RequestId {
    let digest = blake3::hash(&serde_json::to_vec(content).expect("it has only text for keys"));
    RequestId(u128::from_le_bytes(*digest.as_bytes().first_chunk().expect("a digest has 32 bytes")))
}

impl ToSchema for Setting {}

impl PartialSchema for Setting {
    fn schema() -> RefOr<Schema> {
        let list = ArrayBuilder::new().items(Ref::from_schema_name("Setting"));
        let plain =
            OneOfBuilder::new().item(Object::with_type(Type::String)).item(Object::with_type(Type::Number));
        plain.item(list).into()
    }
}

impl<'de> Deserialize<'de> for Setting {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SettingVisitor)
    }
}

struct SettingVisitor;

impl<'de> Visitor<'de> for SettingVisitor {
    type Value = Setting;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number or a list")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Setting, E> {
        Ok(Setting::Text(text.into()))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Setting, E> {
        Ok(Setting::Text(number.to_string()))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Setting, E> {
        Ok(Setting::Text(number.to_string()))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Setting, E> {
        if number.abs() > LARGEST_EXACT {
            return Err(E::custom("a number so large may lose digits; put it in quotes"));
        }
        Ok(Setting::Text(format!("{number:?}")))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Setting, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Setting::List)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const JOB: &str = r#"{"command": ["sim", "{1}"], "inputs": [[18446744073709551615, -2], [0.30000000000000004, "é"]],
        "env": {"A": 1}, "retries": 2, "name": null}"#;

    #[test]
    fn numbers_keep_their_digits() {
        let form = JobForm::from_json(format!("\u{feff}{JOB}\r\n").as_bytes()).unwrap();
        let inputs = serde_json::to_string(&form.inputs).unwrap();
        assert_eq!(inputs, r#"[["18446744073709551615","-2"],["0.30000000000000004","é"]]"#);
    }

    #[test]
    fn an_error_names_the_field_and_the_cause() {
        for (json, cause) in [
            (r#"{"command": "a", "retries": -1}"#, "retries: invalid value"),
            (r#"{"command": "a", "inputs": [1, {}]}"#, "inputs[1]: invalid type: map"),
            (r#"{"command": "a", "inputs": [18446744073709551616]}"#, "put it in quotes"),
            (r#"{"command": "a", "on_done": "b"}"#, "unknown field `on_done`"),
            (r#"{"command": "a", "command": "b"}"#, "duplicate field"),
            (r#"{"command": "a"} {"command": "b"}"#, "one job"),
            (r#"{"command": "a""#, "not valid JSON"),
            (r#"["a"]"#, "a JSON object"),
            ("{}", "missing field `command`"),
            (&format!(r#"{{"command": {}"#, "[".repeat(100_000)), "recursion limit"),
            (&" ".repeat(JobForm::MAX_BYTES + 1), "at most 8 MiB"),
        ] {
            let message = JobForm::from_json(json.as_bytes()).unwrap_err().message;
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn whatever_damage_is_accepted_means_the_same_when_written_again() {
        for (place, &byte) in
            (0..JOB.len()).flat_map(|place| b"\0\"[]{}:,-9e\\\xff".iter().map(move |it| (place, it)))
        {
            let mut json = JOB.as_bytes().to_vec();
            json[place] = byte;
            if let Ok(form) = JobForm::from_json(&json) {
                assert_eq!(JobForm::from_json(&serde_json::to_vec(&form).unwrap()).unwrap(), form);
            }
        }
    }
}
