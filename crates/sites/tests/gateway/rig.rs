//! A head and a site whose program is a script that notes what happens to it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use oarsman_model::site::{Access, Allocation, BatchState, Errand, Listed, News, Site, Trouble, Via};
use oarsman_sites::{Gateway, Head};
use tempfile::TempDir;

/// Text that some shell or scheduler would like to interpret.
pub const AWKWARD: &str = "it's \"$HOME\" `id` %j *;!é";

const STAND_IN: &str = r#"#!/bin/sh
case $1 in
--version) echo stand-in 1; exit ;;
forward) shift; exec FORWARDER "$@" ;;
esac
trap 'sleep 1; echo left in good order >&2; exit' TERM INT USR1 USR2
printf '%s\n' "$@" "$FROM_PROLOGUE" "$FROM_WRAPPER" "$(cat "$3")" >NOTES/.$$
[ -z "$TASK" ] || eval "$TASK" >>NOTES/.$$
mv NOTES/.$$ NOTES/$$
for _ in $(seq 120); do sleep 1 & wait $!; done
"#;

pub struct Rig {
    pub site: Site,
    pub head: Head,
    pub folder: TempDir,
}

pub fn variable(name: &str) -> String {
    std::env::var(format!("OARSMAN_TEST_{name}")).unwrap_or_default()
}

pub fn until<T>(what: &str, mut find: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = find() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(45), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

impl Rig {
    /// Over SSH if `sshd` is among the services. `None`, with a notice, if one of them is not running.
    pub fn new(via: Via, services: &[&str]) -> Option<Self> {
        if !services.iter().all(|name| variable("SERVICES").split(',').any(|running| running == *name)) {
            // `eprintln!` would be captured.
            let notice = format!("skipped: this needs `.ci/services with {}`\n", services.join(","));
            std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).unwrap();
            return None;
        }
        let parent = std::env::var_os("OARSMAN_TEST_FOLDER").map_or_else(std::env::temp_dir, PathBuf::from);
        let folder = tempfile::Builder::new().prefix("rig").tempdir_in(parent).unwrap();
        let (program, notes) = (folder.path().join("program"), folder.path().join("notes"));
        let forwarder = std::env::current_exe().unwrap().parent().unwrap().with_file_name("examples/forward");
        let text = STAND_IN.replace("NOTES", notes.to_str().unwrap());
        fs::write(&program, text.replace("FORWARDER", forwarder.to_str().unwrap())).unwrap();
        fs::create_dir(notes).unwrap();
        let mut access =
            Access { folder: Some(format!("{}/{AWKWARD}", folder.path().display())), ..Access::default() };
        if services.contains(&"sshd") {
            (access.ssh, access.ssh_client) = (Some(variable("SSH_HOST")), vec![variable("SSH_CLIENT")]);
        }
        let site = Site {
            name: AWKWARD.into(),
            via,
            cpus: 2,
            memory: Some(64 << 20),
            gpus: 0,
            resources: [("licence".into(), "0.5".parse().unwrap())].into(),
            max_time: Duration::from_secs(300),
            max_jobs: 1,
            max_nodes: 1,
            total_nodes: None,
            weight: 1.0,
            is_paused: false,
            access,
        };
        let head = Head {
            tag: format!("oars-{}", folder.path().file_name()?.to_str()?.to_lowercase()),
            program,
            folder: folder.path().into(),
            port: 1,
            join_text: Arc::new(|addresses| format!("secret {}", addresses.unwrap_or_default().join(" "))),
        };
        Some(Self { site, head, folder })
    }

    /// Has the process id of its SSH connection noted in `master`.
    pub fn noting_its_connection(mut self) -> Self {
        let client = r#"case "$*" in *ControlMaster=yes*) echo $$ >"$0" ;; esac; exec "$@""#;
        let note = self.folder.path().join("master").display().to_string();
        self.site.access.ssh_client.splice(..0, ["sh".into(), "-c".into(), client.into(), note]);
        self
    }

    pub fn master(&self) -> i32 {
        fs::read_to_string(self.folder.path().join("master")).unwrap().trim().parse().unwrap()
    }

    pub fn gateway(&self) -> Gateway {
        Gateway::new(self.site.clone(), self.head.clone())
    }

    pub fn tag(&self) -> String {
        format!("{}-1", self.head.tag)
    }

    pub fn submit(&self, gateway: &mut Gateway) -> Result<String, Trouble> {
        let Site { max_nodes: nodes, max_time: time, .. } = self.site;
        let allocation = Allocation { tag: self.tag(), site: self.site.clone(), nodes, time };
        match gateway.perform(Errand::Submit(allocation.into())) {
            Some(News::Submitted { outcome, .. }) => outcome,
            other => panic!("{other:?}"),
        }
    }

    /// What each worker noted, once all have started.
    pub fn workers(&self) -> Vec<String> {
        until("the workers start", || {
            let files = fs::read_dir(self.folder.path().join("notes")).unwrap().map(Result::unwrap);
            let whole = files.filter(|file| !file.file_name().to_string_lossy().starts_with('.'));
            let notes: Vec<_> = whole.map(|file| fs::read_to_string(file.path()).unwrap()).collect();
            (notes.len() == self.site.max_nodes as usize).then_some(notes)
        })
    }

    pub fn join_file(&self) -> PathBuf {
        let entries = fs::read_dir(self.site.access.folder.as_ref().unwrap()).unwrap();
        entries.map(|entry| entry.unwrap().path()).find(|path| path.is_dir()).unwrap().join("join.toml")
    }

    pub fn last_words(&self, gateway: &mut Gateway) -> String {
        until("the queue is empty", || list(gateway).is_empty().then_some(()));
        match gateway.perform(Errand::Close { tag: self.tag(), is_wanted: true }) {
            Some(News::LastWords { text, .. }) => text,
            other => panic!("{other:?}"),
        }
    }

    /// Checks the site, then follows an allocation from submission through a head's restart to its removal.
    /// Returns what its workers noted.
    pub fn live_a_life(mut self) -> Vec<String> {
        let prologue = self.site.access.prologue.take().unwrap_or_default();
        self.site.access.prologue = Some(format!("{prologue}\nexport FROM_PROLOGUE='a b'"));
        self.site.access.wrapper = vec!["env".into(), format!("FROM_WRAPPER={AWKWARD}")];
        let mut gateway = self.gateway();
        let steps = gateway.check();
        assert!(steps.iter().all(|(_, outcome)| outcome.is_ok()), "{steps:?}");
        assert_eq!(steps[3], ("program".into(), Ok("stand-in 1".into())));

        let id = self.submit(&mut gateway).unwrap();
        let (workers, join_file) = (self.workers(), self.join_file());
        for notes in &workers {
            let (start, rest) = notes.split_once("\n--time-limit\n").unwrap();
            let options = format!("--allocation {} -j 2 --mem 64M --resource licence=0.5", self.tag());
            assert_eq!(
                start,
                format!("worker\n--join\n{}\n{}", join_file.display(), options.replace(' ', "\n"))
            );
            let (seconds, rest) = rest.split_once("s\n").unwrap();
            assert!((250..=300).contains(&seconds.parse().unwrap()), "{notes}");
            assert!(rest.starts_with(&format!("--idle-timeout\n5m\na b\n{AWKWARD}\nsecret")), "{notes}");
        }
        assert_eq!(join_file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

        drop(gateway);
        fs::remove_file(&join_file).unwrap();
        let mut gateway = self.gateway();
        let running = [Listed { tag: self.tag(), id: id.clone(), state: BatchState::Running }];
        until("it is listed as running", || (list(&mut gateway) == running).then_some(()));
        assert!(join_file.exists());

        gateway.perform(Errand::Cancel(vec![id]));
        let words = self.last_words(&mut gateway);
        assert_eq!(words.matches("left in good order").count(), workers.len(), "{words}");
        let private = join_file.parent().unwrap();
        assert_eq!(fs::read_dir(private).unwrap().count(), 1);
        gateway.withdraw();
        assert!(!private.exists());
        workers
    }
}

pub fn list(gateway: &mut Gateway) -> Vec<Listed> {
    match gateway.perform(Errand::List) {
        Some(News::Listed(Ok(jobs))) => jobs,
        other => panic!("{other:?}"),
    }
}
