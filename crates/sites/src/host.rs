//! Runs shell scripts on a site's login host, and tells a whole answer from anything less.

use std::io::{self, Cursor, Read, Write};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use oarsman_model::site::{Access, Trouble};

use crate::process::Process;
use crate::script::join;
use crate::ssh::Connection;

pub const LIMIT: Duration = Duration::from_secs(60);
/// For the host's own time limit to act before ours.
const GRACE: Duration = Duration::from_secs(5);
/// Takes a script from stdin and leaves the rest there. The login shell sees only this fixed text, which
/// sh, csh and fish all quote alike.
const READER: &str = r#"read -r n; eval "$(dd bs=1 count="$n" 2>/dev/null)""#;
const BEGIN: &str = "oarsman-answer-begins";
const END: &str = "oarsman-answer-ends";

/// Of a script that ran to its end, without what login scripts printed.
#[derive(Debug, Default, PartialEq)]
pub struct Answer {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Answer {
    /// What it said, for a person.
    pub fn words(&self) -> String {
        let words = last_lines(&format!("{}\n{}", self.stdout, self.stderr));
        if words.is_empty() { format!("it printed nothing, and exited with {}", self.status) } else { words }
    }

    /// Its output, if it succeeded.
    pub fn or_cannot(self, action: &str) -> Result<String, Trouble> {
        if self.status == 0 {
            return Ok(self.stdout);
        }
        let message = format!("cannot {action}: {}", self.words());
        let may_pass =
            ["No space left", "quota exceeded", "Stale file"].iter().any(|it| message.contains(it));
        Err(if may_pass { Trouble::Temporary(message) } else { Trouble::Permanent(message) })
    }
}

pub struct Host {
    pub ssh: Option<Arc<Connection>>,
}

impl Host {
    pub fn new(access: &Access, folder: &Path) -> Self {
        Self { ssh: access.ssh.as_ref().map(|host| Connection::shared(&access.ssh_client, host, folder)) }
    }

    pub fn run(&self, script: &str) -> Result<Answer, Trouble> {
        self.run_with(script, io::empty(), LIMIT)
    }

    pub fn run_with(
        &self,
        script: &str,
        input: impl Read + Send + 'static,
        limit: Duration,
    ) -> Result<Answer, Trouble> {
        // Ending the SSH client would leave a blocked submission to succeed at any later time.
        let limited = format!(
            r#"command -v timeout >/dev/null && exec timeout -s KILL {} /bin/sh -c "$0"; eval "$0""#,
            limit.as_secs()
        );
        let mut process = self.shell(&[&limited, READER])?;
        let start = Instant::now();
        let framed = format!(
            "echo {BEGIN}; echo {BEGIN} >&2\n(\n{script}\n)\nprintf '\\n{END} %s\\n' $?; echo {END} >&2"
        );
        process.feed(Cursor::new(packet(&framed)).chain(input));
        process.wait(limit + GRACE);
        let stderr = process.stderr();
        unframe(&process.stdout(), &stderr).ok_or_else(|| {
            let cause = match start.elapsed() + Duration::from_millis(100) >= limit {
                true => format!("no answer within {} s", limit.as_secs()),
                false => "the command was cut off".into(),
            };
            let words = last_lines(within_frame(&stderr));
            Trouble::Unknown(if words.is_empty() { cause } else { format!("{cause}: {words}") })
        })
    }

    /// Starts a script that is to run until its stdin closes.
    pub fn start(&self, script: &str) -> Result<Process, Trouble> {
        let mut process = self.shell(&[READER])?;
        // A failure shows as the process's end, with better words.
        let _ = process.stdin().map(|stdin| stdin.write_all(packet(script).as_bytes()));
        Ok(process)
    }

    fn shell(&self, arguments: &[&str]) -> Result<Process, Trouble> {
        let command = match &self.ssh {
            Some(ssh) => ssh.session(&format!("exec /bin/sh -c '{}'", arguments.join("' '")))?,
            None => {
                let mut command = Command::new("/bin/sh");
                command.arg("-c").args(arguments);
                command
            }
        };
        Process::start(command).map_err(|error| Trouble::Temporary(format!("cannot run a shell: {error}")))
    }

    /// A line that takes on a login's environment if `program` is not found without. Many clusters set up
    /// their batch system in profiles, which a command over SSH does not read.
    pub fn finding(&self, program: &str) -> String {
        if self.ssh.is_none() {
            return String::new();
        }
        let login = join(["bash", "-lc", "/bin/sh -c 'export -p' >&3"]);
        format!("command -v {program} >/dev/null || eval \"$({login} 3>&1 >/dev/null 2>&1 </dev/null)\"\n")
    }
}

/// The braces make a script that arrives in part a syntax error, so that none of it runs.
fn packet(script: &str) -> String {
    let whole = format!("{{\n{script}\n}}");
    format!("{}\n{whole}", whole.len())
}

fn unframe(stdout: &str, stderr: &str) -> Option<Answer> {
    let (_, rest) = stdout.split_once(&format!("{BEGIN}\n"))?;
    let (stdout, end) = rest.rsplit_once(&format!("\n{END} "))?;
    let status = end.split_once('\n')?.0.parse().ok()?;
    Some(Answer { status, stdout: stdout.into(), stderr: within_frame(stderr).into() })
}

fn within_frame(text: &str) -> &str {
    let text = text.split_once(BEGIN).map_or(text, |(_, rest)| rest);
    text.rsplit_once(END).map_or(text, |(start, _)| start).trim()
}

pub fn last_lines(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    lines[lines.len().saturating_sub(6)..].join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    const HERE: Host = Host { ssh: None };

    #[test]
    fn a_script_gets_its_input_and_gives_its_status() {
        let answer = HERE.run_with("cat; echo é >&2; exit 3", &b"data"[..], LIMIT);
        assert_eq!(answer, Ok(Answer { status: 3, stdout: "data".into(), stderr: "é".into() }));
    }

    #[test]
    fn a_script_that_blocks_is_unknown_with_what_it_said() {
        let answer = HERE.run_with("echo retrying >&2; sleep 60", io::empty(), Duration::from_secs(2));
        assert_eq!(answer, Err(Trouble::Unknown("no answer within 2 s: retrying".into())));
    }

    #[test]
    fn a_script_that_is_cut_off_is_unknown() {
        assert!(matches!(HERE.run("echo half; kill -9 $$"), Err(Trouble::Unknown(_))));
    }

    #[test]
    fn half_a_script_does_not_run() {
        let mut process = HERE.shell(&[READER]).unwrap();
        process.feed(Cursor::new(packet("echo one\necho two")).take(18));
        process.wait(LIMIT);
        assert_eq!(process.stdout(), "");
    }

    #[test]
    fn the_noise_of_logins_is_left_out() {
        let answer =
            unframe(&format!("Hello{BEGIN}\n7\n\n{END} 0\nBye"), &format!("stty\n{BEGIN}\n{END}\nBye"));
        assert_eq!(answer, Some(Answer { stdout: "7\n".into(), ..Answer::default() }));
    }
}
