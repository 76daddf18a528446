//! A state folder with or without a cluster, and the tasks that the tests run.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use oarsman::{Directory, Failure, Options, Pool, Program, Task};
use oarsman_ledger::StateDir;
use oarsman_node::serve::{ServeOptions, serve};
use oarsman_node::worker::{Cluster, WorkerOptions, run_served};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

const ROLE: &str = "TEST_ROLE";

pub struct Scale(u64);

impl Task for Scale {
    const NAME: &str = "scale";
    type Setup = u64;
    type Input = u64;
    type Output = u64;

    fn set_up(factor: u64) -> Result<Self, Failure> {
        if factor == 0 { Err("a factor of zero".into()) } else { Ok(Self(factor)) }
    }

    fn run(&mut self, input: u64) -> Result<u64, Failure> {
        Ok(self.0 * input)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Act {
    Echo(String),
    /// Adds a line to `notes`.
    Note(u32),
    Fail,
    /// Fails unless there is a file `go`.
    NeedGo,
    /// Makes the file `held`, and waits for `go`.
    Hold,
    /// Fails the first time.
    Flake,
    Panic,
    Exit,
    Kill,
    Unsendable(#[serde(serialize_with = "refuse")] ()),
}

fn refuse<S: serde::Serializer>(_: &(), _: S) -> Result<S::Ok, S::Error> {
    Err(serde::ser::Error::custom("no"))
}

/// Its set-up is what `Echo` puts in front.
pub struct Fussy(String);

impl Task for Fussy {
    const NAME: &str = "fussy";
    type Setup = String;
    type Input = Act;
    type Output = String;

    fn set_up(prefix: String) -> Result<Self, Failure> {
        std::panic::set_hook(Box::new(|_| {}));
        Ok(Self(prefix))
    }

    fn run(&mut self, act: Act) -> Result<String, Failure> {
        match act {
            Act::Echo(text) => return Ok(self.0.clone() + &text),
            Act::Note(number) => {
                let mut notes = std::fs::File::options().create(true).append(true).open("notes")?;
                notes.write_all(format!("{number}\n").as_bytes())?
            }
            Act::NeedGo => drop(std::fs::read("go")?),
            Act::Hold => {
                std::fs::write("held", "")?;
                until(|| Path::new("go").exists());
            }
            Act::Flake if std::fs::File::create_new("flaked").is_err() => {}
            Act::Panic => panic!("overboard"),
            Act::Exit => std::process::exit(7),
            Act::Kill => drop(Command::new("sh").args(["-c", "kill -9 $PPID"]).status()),
            Act::Fail | Act::Flake | Act::Unsendable(()) => return Err("a crab".into()),
        }
        Ok(String::new())
    }
}

#[track_caller]
pub fn until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(40), "the condition never held");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// In a process that [`Sandbox::start`] started, it never returns.
pub fn play_role(program: Program) {
    let Ok(role) = std::env::var(ROLE) else { return };
    let state = StateDir::from_env().unwrap();
    match role.as_str() {
        "head" => {
            let options = ServeOptions {
                broker: None,
                on_lead: Box::new(|_| Ok(())),
                on_roll: Box::new(|_| {}),
                post_ending: |_, _, _| Ok(()),
                group_size: None,
                sites: Vec::new(),
                listen: "127.0.0.1:0".into(),
                advertise: Vec::new(),
                backup: None,
                on_worker_lost: None,
                take_over: false,
                ledger: None,
                rank: 0,
            };
            serve(&state, options, |_| {}).unwrap()
        }
        "worker" => {
            let (join_file, scratch) = (state.join_file(), std::env::current_dir().unwrap());
            let (broker, via, relay_key, listen, advertise) = Default::default();
            let cluster = Cluster { join_file, broker, scratch, via, relay_key, listen, advertise };
            run_served(WorkerOptions::detect(Some(2)).unwrap(), cluster, false).unwrap()
        }
        _ => {
            let is_served = state.join_file().exists();
            crate::named::caller(
                if is_served { Pool::connect(program) } else { Pool::local(program, Some(2)) }.unwrap(),
            )
        }
    }
    std::process::exit(0)
}

/// Killed when dropped.
pub struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}

pub struct Sandbox {
    program: Program,
    cluster: Vec<Process>,
    folder: TempDir,
}

impl Sandbox {
    pub fn new(program: Program, is_served: bool) -> Self {
        let mut sandbox = Self { program, cluster: Vec::new(), folder: TempDir::new().unwrap() };
        if is_served {
            let head = sandbox.start("head");
            until(|| sandbox.directory().state.join_file().exists());
            sandbox.cluster = vec![sandbox.start("worker"), head];
        }
        sandbox
    }

    pub fn start(&self, role: &str) -> Process {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.env(ROLE, role).env("OARSMAN_DIR", self.path("state")).env_remove("OARSMAN_CONNECT");
        Process(command.current_dir(self.path("")).spawn().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn directory(&self) -> Directory {
        Directory {
            state: StateDir::at(&self.path("state")).unwrap(),
            connect: None,
            token: None,
            broker: None,
        }
    }

    pub fn pool(&self) -> Pool {
        match self.cluster.is_empty() {
            true => Pool::local_in(self.program, self.directory(), Some(2)).unwrap(),
            false => Pool::connect_in(self.program, self.directory()).unwrap(),
        }
    }

    pub fn options(&self) -> Options {
        Options { folder: Some(self.path("")), ..Options::default() }
    }

    /// Each result as its value, or its error's text.
    pub fn act(&self, options: &Options, acts: Vec<Act>) -> Vec<Result<String, String>> {
        texts(self.pool().map_with::<Fussy>(options, &String::new(), acts).unwrap())
    }

    #[track_caller]
    pub fn assert_no_state(&self) {
        if self.cluster.is_empty() {
            assert_eq!(std::fs::read_dir(self.path("state")).unwrap().count(), 0);
        } else {
            self.directory().visit_jobs(|_| panic!("a job is left")).unwrap();
        }
    }
}

pub fn texts(results: impl Iterator<Item = oarsman::Result<String>>) -> Vec<Result<String, String>> {
    results.map(|result| result.map_err(|error| error.message)).collect()
}
