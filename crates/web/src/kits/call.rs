//! From a kit's request to a job.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use axum::http::StatusCode;
use oarsman::model::client::{Command, NewJob};
use oarsman::model::template::{self, PathTemplate, Template};
use oarsman::model::{Inputs, Intake, JobId, JobSpec, Resources, Staging, Work};
use oarsman::{Client, Error, Upload};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Quota;
use super::space::{Space, files_in};
use crate::routes::jobs::event;
use crate::{Accepted, Caller, Outcome, Problem};

/// The names in a kit job's folder.
pub const ORDER: &str = "order.json";
pub const OUT: &str = "out";
const IN: &str = "in";
const MOST_KEPT_JOBS: usize = 100;

/// The name of an upload.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(pattern = "^[A-Za-z0-9_][A-Za-z0-9_.+-]{0,127}$")]
pub struct FileName(pub(super) String);

/// What the task of a kit job reads to learn its work. No caller's text is ever part of a command's template.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub arguments: Vec<String>,
    pub output_bytes: u64,
    pub memory: u64,
}

type Check = fn(&Path) -> oarsman::Result<()>;

/// A command line of a kit, in which the caller chooses only values and uploads.
pub struct KitCall {
    name: &'static str,
    arguments: Vec<String>,
    files: BTreeSet<FileName>,
    checks: Vec<(FileName, Check)>,
}

impl TryFrom<String> for FileName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_plain = name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_.+-".contains(letter));
        let fits = is_plain && (1..=128).contains(&name.len()) && !name.starts_with(['.', '+', '-']);
        fits.then_some(Self(name))
            .ok_or("a file's name has up to 128 of A-Z a-z 0-9 _ . + -, and begins with none of . + -")
    }
}

impl FileName {
    pub(super) fn missing(&self) -> Problem {
        Problem::not_found(format!("there is no upload `{}`", self.0))
            .with_help("PUT it to /api/v1/kits/files/NAME")
    }
}

impl KitCall {
    /// `name` is the kit and its command, such as `hydro process`.
    pub fn new(name: &'static str) -> Self {
        let arguments = name.split(' ').map(Into::into).collect();
        Self { name, arguments, files: BTreeSet::new(), checks: Vec::new() }
    }

    pub fn flag(mut self, option: &'static str, is_set: Option<bool>) -> Self {
        self.arguments.extend((is_set == Some(true)).then(|| format!("--{option}")));
        self
    }

    /// Never for an option that takes a path. The value is joined to it, so it cannot become an option itself.
    pub fn value(mut self, option: &'static str, value: Option<impl Display>) -> Self {
        self.arguments.extend(value.map(|value| format!("--{option}={value}")));
        self
    }

    /// `name` is inside the folder that comes back; empty for that folder itself.
    pub fn output(self, option: &'static str, name: &'static str) -> Self {
        self.value(option, Some(format!("{OUT}/{name}").trim_end_matches('/')))
    }

    /// With an empty `option`, they are plain arguments.
    pub fn files(mut self, option: &'static str, names: impl IntoIterator<Item = FileName>) -> Self {
        let prefix = if option.is_empty() { String::new() } else { format!("--{option}=") };
        for name in names {
            self.arguments.push(format!("{prefix}{IN}/{}", name.0));
            self.files.insert(name);
        }
        self
    }

    /// For a file whose content could name other files. The check sees the very copy that the job gets.
    pub fn checking(mut self, name: Option<FileName>, check: Check) -> Self {
        self.checks.extend(name.map(|name| (name, check)));
        self
    }

    /// `vet` refuses a command line that the kit would.
    pub async fn start(self, caller: Caller, vet: fn(&[String]) -> oarsman::Result<()>) -> Outcome<Accepted> {
        let space = Space::of(&caller);
        let call = self.flag("json", Some(true)).value("jobs", Some(space.quota.cpus));
        let (lock, user, head) = (space.lock(&caller).await, caller.name.clone(), caller.head.clone());
        let start = caller.ask(move |client| {
            let _lock = lock;
            vet(&call.arguments)?;
            let folder = call.prepare(&space, client)?;
            // The token itself may submit nothing, so the service does.
            let job =
                submit(&mut Client::from(head), spec(call.name, user, &folder, &space.quota)?, &folder)?;
            event(client, job)
        });
        Ok((StatusCode::CREATED, start.await?))
    }

    /// A folder that gets no job is removed by the next count.
    fn prepare(&self, space: &Space, client: &mut Client) -> Outcome<std::path::PathBuf> {
        let (usage, quota, busy) = (space.usage(client)?, &space.quota, StatusCode::TOO_MANY_REQUESTS);
        if usage.active_jobs >= quota.jobs || usage.kept_jobs >= MOST_KEPT_JOBS {
            let limits =
                format!("a token may have {} active kit jobs, and keep {MOST_KEPT_JOBS}", quota.jobs);
            return Err(Problem::new(busy, limits).with_help("wait for one to end, or delete one"));
        }
        let (uploads, folder) =
            (space.uploads()?, space.folder("jobs")?.join(&oarsman_link::new_token()[..16]));
        fs::create_dir_all(folder.join(IN))?;
        for name in &self.files {
            match fs::hard_link(uploads.join(&name.0), folder.join(IN).join(&name.0)) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Err(name.missing()),
                linked => linked?,
            }
        }
        for (name, check) in &self.checks {
            let hide_folder =
                |error: Error| error.message.replace(&format!("{}/", folder.join(IN).display()), "");
            check(&folder.join(IN).join(&name.0)).map_err(|error| Problem::invalid(hide_folder(error)))?;
        }
        let order = Order {
            arguments: self.arguments.clone(),
            output_bytes: quota.output_bytes(),
            memory: quota.memory,
        };
        fs::write(folder.join(ORDER), serde_json::to_vec(&order).map_err(Error::engine)?)?;
        // The ledger keeps a copy of the inputs, so they count again.
        let needed = files_in(&folder).iter().map(|file| file.bytes).sum::<u64>() + quota.output_bytes();
        if usage.bytes + needed > quota.bytes {
            return Err(
                space.over_quota(busy, &format!("{} bytes are used, the job needs {needed}", usage.bytes))
            );
        }
        Ok(folder)
    }
}

fn spec(name: &str, user: String, folder: &Path, quota: &Quota) -> oarsman::Result<JobSpec> {
    let options = template::Options { shell: None, replace: None, width: 0, columns: &[] };
    // When a worker starts a task, this path is the worker's own program.
    let command = Template::parse(&["/proc/self/exe".into(), "kit-job".into()], &options)?;
    let path = |path: &str| PathTemplate::parse(path.as_bytes(), &options);
    let mut spec =
        JobSpec::new(Work::Command(command), Inputs::default(), folder.as_os_str().as_bytes().into());
    let send = folder.join(IN).read_dir()?.next().map(|_| IN).into_iter().chain([ORDER]);
    spec.staging = Staging {
        send: send.map(path).collect::<Result<_, _>>()?,
        fetch: vec![path(OUT)?],
        head_delivers: true,
    };
    (spec.name, spec.scheduling.user, spec.timeout) = (Some(name.into()), user, Some(quota.time));
    (spec.request, spec.cpus_stated) = (Resources::cpus(quota.cpus), true);
    Ok(spec)
}

fn submit(client: &mut Client, spec: JobSpec, folder: &Path) -> oarsman::Result<JobId> {
    let mut upload = Upload::from_folder(folder);
    [IN, ORDER].into_iter().try_for_each(|path| upload.add(path.as_bytes()))?;
    let job = client.submit(vec![NewJob::new(spec, Vec::new(), Intake::Loading)])?[0];
    let sent = client.upload(job, upload).and_then(|()| client.add(job, Vec::new(), Intake::Sealed));
    sent.inspect_err(|_| drop(client.cancel(job, None).and_then(|()| client.order(Command::Remove(job)))))?;
    Ok(job)
}
