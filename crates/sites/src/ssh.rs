//! One OpenSSH connection for each host, which all its commands and tunnels share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Weak};
use std::time::Duration;

use oarsman_model::site::Trouble;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::host::last_lines;
use crate::process::Process;

const LOGIN_LIMIT: Duration = Duration::from_secs(45);
const CONTROL_LIMIT: Duration = Duration::from_secs(15);
/// Runs its arguments until stdin closes, which it does however this process ends.
const LIFELINE: &str = r#"exec 3<&0; { read -r _ <&3; kill 0; } & exec "$@" </dev/null 3<&-"#;
/// Trying again would not help, and may get the account locked.
const REFUSALS: [&str; 6] = [
    "Permission denied",
    "Host key verification failed",
    "Too many authentication failures",
    "Bad configuration option",
    "Bad owner or permissions",
    "exec: ",
];

pub struct Connection {
    client: Vec<String>,
    host: String,
    folder: PathBuf,
    master: Mutex<Option<Master>>,
}

struct Master {
    owner: Owner,
    /// For a port here, the one on the host's loopback that leads to it.
    reversed: BTreeMap<u16, u16>,
}

enum Owner {
    Us {
        process: Process,
        folder: TempDir,
    },
    /// The user's own `ControlMaster`, the only way into a host that asks for a second factor.
    User {
        identity: String,
    },
}

impl Owner {
    fn socket(&self) -> Option<PathBuf> {
        match self {
            Self::Us { folder, .. } => Some(folder.path().join("s")),
            Self::User { .. } => None,
        }
    }
}

impl Connection {
    /// Logs in only when first used.
    pub fn shared(client: &[String], host: &str, folder: &Path) -> Arc<Self> {
        static ALL: Mutex<Vec<Weak<Connection>>> = Mutex::new(Vec::new());
        let client = if client.is_empty() { vec!["ssh".into()] } else { client.to_vec() };
        let mut all = ALL.lock();
        all.retain(|known| known.strong_count() > 0);
        let known = all
            .iter()
            .filter_map(Weak::upgrade)
            .find(|it| it.client == client && it.host == host && it.folder == folder);
        known.unwrap_or_else(|| {
            let new =
                Arc::new(Self { client, host: host.into(), folder: folder.into(), master: None.into() });
            all.push(Arc::downgrade(&new));
            new
        })
    }

    /// A command that hands `line` to the user's shell on the host.
    pub fn session(&self, line: &str) -> Result<Command, Trouble> {
        self.with_master(|master| {
            let options = ["-T", "-x", "-oControlMaster=no", "-oClearAllForwardings=yes"];
            let mut command = self.command(&[], master.owner.socket(), &options);
            command.arg(line);
            Ok(command)
        })
    }

    /// The port on the host's loopback that leads to `port` on ours.
    pub fn reverse(&self, port: u16) -> Result<u16, Trouble> {
        self.with_master(|master| {
            if let Some(&known) = master.reversed.get(&port) {
                return Ok(known);
            }
            let request = self.control(master.owner.socket(), &["-O", "forward", "-R", &route(port)])?;
            let given =
                request.stdout().lines().find_map(|line| line.trim().parse().ok()).ok_or_else(|| {
                    Trouble::Temporary(format!(
                        "{} opens no tunnel: {}",
                        self.host,
                        last_lines(&request.stderr())
                    ))
                })?;
            master.reversed.insert(port, given);
            Ok(given)
        })
    }

    fn with_master<T>(&self, act: impl FnOnce(&mut Master) -> Result<T, Trouble>) -> Result<T, Trouble> {
        let mut slot = self.master.lock();
        let master = match slot.take().filter(|master| self.is_alive(&master.owner)) {
            Some(master) => master,
            None => Master { owner: self.log_in()?, reversed: BTreeMap::new() },
        };
        act(slot.insert(master))
    }

    fn is_alive(&self, owner: &Owner) -> bool {
        match owner {
            Owner::Us { process, .. } => !process.has_ended() && owner.socket().is_some_and(|it| it.exists()),
            Owner::User { identity } => self.users_master().as_ref() == Some(identity),
        }
    }

    fn users_master(&self) -> Option<String> {
        let answer = self.control(None, &["-O", "check"]).ok()?.stderr();
        answer.lines().find(|line| line.starts_with("Master running")).map(String::from)
    }

    fn log_in(&self) -> Result<Owner, Trouble> {
        if let Some(identity) = self.users_master() {
            return Ok(Owner::User { identity });
        }
        // A socket's path holds about 100 bytes, of which ssh takes some, and ssh expands `%` and `$` in it.
        let suits = self.folder.to_str().is_some_and(|it| it.len() < 64 && !it.contains(['%', '$']));
        let make = |parent: &Path| {
            let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
            tempfile::Builder::new().prefix("ssh-").permissions(private).tempdir_in(parent)
        };
        let preferred = suits.then(|| make(&self.folder).ok()).flatten();
        let folder = preferred.map_or_else(|| make(Path::new("/tmp")), Ok).map_err(local_trouble)?;
        let socket = folder.path().join("s");
        let options = [
            "-N",
            "-oControlMaster=yes",
            "-oControlPersist=no",
            "-oClearAllForwardings=yes",
            "-oServerAliveInterval=15",
            "-oServerAliveCountMax=3",
        ];
        let command = self.command(&["/bin/sh", "-c", LIFELINE, "sh"], Some(socket.clone()), &options);
        let process = Process::start(command).map_err(local_trouble)?;
        if process.wait_for(LOGIN_LIMIT, || socket.exists().then_some(())).is_some() {
            return Ok(Owner::Us { process, folder });
        }
        let words = last_lines(&process.stderr());
        let cause = if words.is_empty() { "it does not answer" } else { &words };
        let message = format!("cannot log in to {}: {cause}", self.host);
        let is_refused = REFUSALS.iter().any(|refusal| words.contains(refusal));
        Err(if is_refused { Trouble::Permanent(message) } else { Trouble::Temporary(message) })
    }

    fn control(&self, socket: Option<PathBuf>, request: &[&str]) -> Result<Process, Trouble> {
        // The forwardings in the user's configuration would be requested along with ours.
        let unconfigured: &[&str] = if socket.is_some() { &["-F", "/dev/null"] } else { &[] };
        let command = self.command(&[], socket, &[unconfigured, request].concat());
        let process = Process::start(command).map_err(local_trouble)?;
        process.wait(CONTROL_LIMIT);
        Ok(process)
    }

    fn command(&self, under: &[&str], socket: Option<PathBuf>, options: &[&str]) -> Command {
        let words: Vec<&str> = under.iter().copied().chain(self.client.iter().map(String::as_str)).collect();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).args(["-oBatchMode=yes", "-oRemoteCommand=none"]).args(options);
        if let Some(socket) = socket {
            command.arg("-S").arg(socket);
        }
        // The client for a jump host does not inherit `BatchMode`.
        command.env("SSH_ASKPASS", "false").env("SSH_ASKPASS_REQUIRE", "force");
        command.arg("--").arg(&self.host);
        command
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(Master { owner: Owner::User { .. }, reversed }) = self.master.get_mut().take() {
            for port in reversed.into_keys() {
                let _ = self.control(None, &["-O", "cancel", "-R", &route(port)]);
            }
        }
    }
}

fn route(port: u16) -> String {
    format!("127.0.0.1:0:127.0.0.1:{port}")
}

fn local_trouble(error: std::io::Error) -> Trouble {
    Trouble::Temporary(format!("cannot run the SSH client: {error}"))
}
