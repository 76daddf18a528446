//! A head's files at a site: the program, which heads share, and a private folder for all else.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::time::Duration;

use oarsman_model::site::{Site, Trouble};

use crate::Head;
use crate::host::{Host, LIMIT};
use crate::script::quote;

pub const DEFAULT: &str = "~/.local/state/oarsman-sites";
/// In bytes a second. A copy that is slower is given up.
const SLOWEST_COPY: u64 = 100_000;

/// Absolute paths at the site.
pub struct Paths {
    pub shared: String,
    pub private: String,
    pub program: String,
}

impl Paths {
    pub fn join_file(&self) -> String {
        format!("{}/join.toml", self.private)
    }
}

pub struct Survey {
    pub paths: Paths,
    has_program: Cell<bool>,
    has_join_file: bool,
}

pub struct Folder {
    head: Head,
    /// As a shell word.
    shared: String,
    /// Two sites may share a folder, and differ in how their workers reach the head.
    pub private_name: String,
    installed: Option<String>,
    copy_name: Option<String>,
    join_text: Option<String>,
}

impl Folder {
    pub fn new(site: &Site, head: Head) -> Self {
        let shared = match (&site.access.folder, &site.access.ssh) {
            (Some(folder), _) => from_home(folder),
            (None, Some(_)) => from_home(DEFAULT),
            (None, None) => quote(&head.folder.to_string_lossy()),
        };
        let private_name = format!("{}.{}", head.tag, &blake3::hash(site.name.as_bytes()).to_hex()[..8]);
        let installed = site.access.program.clone();
        Self { head, shared, private_name, installed, copy_name: None, join_text: None }
    }

    /// As a shell word.
    pub fn private(&self) -> String {
        format!("{}/{}", self.shared, quote(&self.private_name))
    }

    /// Makes the folders if need be, and sees what they hold.
    pub fn survey(&mut self, host: &Host) -> Result<Survey, Trouble> {
        let (shared, private) = (self.shared.clone(), self.private());
        let program = match &self.installed {
            Some(name) if !name.contains('/') => quote(name),
            Some(path) => from_home(path),
            None => format!("\"$PWD\"/{}", self.copy_name()?),
        };
        let script = format!(
            "umask 077; mkdir -p {private} || exit
            [ -O {private} ] || {{ echo {private} belongs to another user >&2; exit 1; }}
            [ -s {private}/join.toml ] && join=yes
            cd {shared} || exit
            [ -x {program} ] && program=yes
            printf '%s\\n' \"$PWD\" {program} \"$program\" \"$join\""
        );
        let answer = host.run(&format!("join= program=\n{script}"))?.or_cannot("make the site's folder")?;
        let [shared, program, has_program, has_join_file] = answer.lines().collect::<Vec<_>>()[..] else {
            return Err(Trouble::Permanent(format!("the site's folder has an unusable path: {answer}")));
        };
        let private = format!("{shared}/{}", self.private_name);
        Ok(Survey {
            paths: Paths { shared: shared.into(), private, program: program.into() },
            has_program: Cell::new(self.installed.is_some() || has_program == "yes"),
            has_join_file: has_join_file == "yes",
        })
    }

    pub fn supply_program(&self, host: &Host, survey: &Survey) -> Result<(), Trouble> {
        if survey.has_program.get() {
            return Ok(());
        }
        let file = File::open(&self.head.program).map_err(unreadable)?;
        let size = file.metadata().map_err(unreadable)?.len();
        put(host, &survey.paths.program, "755", file, size).inspect(|()| survey.has_program.set(true))
    }

    pub fn supply_join_file(
        &mut self,
        host: &Host,
        survey: &Survey,
        addresses: Option<Vec<String>>,
    ) -> Result<(), Trouble> {
        let text = (self.head.join_text)(addresses);
        if !survey.has_join_file || self.join_text.as_ref() != Some(&text) {
            self.join_text = None;
            put(host, &survey.paths.join_file(), "600", Cursor::new(text.clone()), text.len() as u64)?;
            self.join_text = Some(text);
        }
        Ok(())
    }

    fn copy_name(&mut self) -> Result<&str, Trouble> {
        let name = match self.copy_name.take() {
            Some(name) => name,
            None => {
                let mut hasher = blake3::Hasher::new();
                File::open(&self.head.program)
                    .and_then(|file| hasher.update_reader(file))
                    .map_err(unreadable)?;
                format!("oarsman-{}", &hasher.finalize().to_hex()[..20])
            }
        };
        Ok(self.copy_name.insert(name))
    }
}

/// The file appears whole or not at all. The size is checked since a lost connection looks like the end.
fn put(
    host: &Host,
    path: &str,
    mode: &str,
    data: impl Read + Send + 'static,
    size: u64,
) -> Result<(), Trouble> {
    let script = format!(
        r#"part=$(mktemp {0}.XXXXXX) || exit
        cat >"$part" && [ $(wc -c <"$part") -eq {size} ] && chmod {mode} "$part" && mv -f "$part" {0} && exit
        rm -f "$part"; exit 1"#,
        quote(path)
    );
    let limit = LIMIT + Duration::from_secs(size / SLOWEST_COPY);
    host.run_with(&script, data, limit)?.or_cannot(&format!("write {path}")).map(drop)
}

/// A shell word for a path that, unless absolute, starts at the home folder.
fn from_home(path: &str) -> String {
    match path {
        "~" => "\"$HOME\"".into(),
        _ if path.starts_with('/') => quote(path),
        _ => format!("\"$HOME\"/{}", quote(path.strip_prefix("~/").unwrap_or(path))),
    }
}

fn unreadable(error: io::Error) -> Trouble {
    Trouble::Permanent(format!("cannot read this program to copy it: {error}"))
}
