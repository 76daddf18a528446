//! A database of its own on the server of `.ci/services with postgres`.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use oarsman_ledger::{Candidate, Seat, Term};

static MADE: AtomicU32 = AtomicU32::new(1);

pub struct Database {
    sql: PathBuf,
    name: String,
}

impl Database {
    /// None, with a notice past the test harness's capture, if there is no server.
    pub fn new() -> Option<Self> {
        let Some(folder) = std::env::var_os("OARSMAN_TEST_POSTGRES") else {
            let test = std::thread::current();
            let notice =
                format!("SKIPPED {} on PostgreSQL: it needs `.ci/services with postgres`\n", test.name()?);
            std::io::stderr().write_all(notice.as_bytes()).unwrap();
            return None;
        };
        let name = format!("ledger_{}_{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let first = Self { sql: PathBuf::from(folder).join("sql"), name: "postgres".into() };
        first.sql(&format!("CREATE DATABASE {name} OWNER ann"));
        Some(Self { name, ..first })
    }

    pub fn command(&self, statement: &str) -> Command {
        let mut command = Command::new(&self.sql);
        command.args(["5432", &self.name, statement]);
        command
    }

    pub fn sql(&self, statement: &str) -> String {
        let output = self.command(statement).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&output.stdout).trim().into()
    }
}

pub fn wait_for<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(30), "gave up waiting");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Waits for a new head's turn.
pub fn lead(database: &Database) -> (Seat, Term) {
    let address = format!("postgres://ann:hush-hush@127.0.0.1/{}?sslmode=disable", database.name);
    let number = MADE.fetch_add(1, Ordering::Relaxed);
    let us = Candidate { host: "here".into(), port: number as u16, rank: 0, addresses: Vec::new() };
    let mut seat = Seat::new(address.parse().unwrap(), u64::from(number) << 40);
    let term = wait_for(|| {
        let roll = seat.beat(&us).unwrap();
        roll.is_our_turn.then(|| seat.take_over(&roll).ok()?)?
    });
    (seat, term)
}
