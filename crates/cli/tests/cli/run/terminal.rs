//! The progress bar, on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};

use crate::support::{Background, Sandbox, wait_until};

struct Terminal {
    run: Background,
    keyboard: File,
    written: Arc<Mutex<String>>,
}

impl Terminal {
    fn start(sandbox: &Sandbox, arguments: &[&str]) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let keyboard = File::from(openpt(flags).unwrap());
        unlockpt(&keyboard).unwrap();
        let side = || ioctl_tiocgptpeer(&keyboard, flags).unwrap();
        let mut command = sandbox.command(arguments);
        command.env("TERM", "xterm").stdin(side()).stdout(side()).stderr(side());
        let run = Background(command.spawn().unwrap());
        let written = Arc::<Mutex<String>>::default();
        let (mut display, for_reader) = (keyboard.try_clone().unwrap(), written.clone());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(read @ 1..) = display.read(&mut bytes) {
                *for_reader.lock() += &String::from_utf8_lossy(&bytes[..read]);
            }
        });
        Self { run, keyboard, written }
    }

    /// What a person would see.
    fn screen(&self) -> String {
        let show = |line: &str| {
            line.split('\r').fold(String::new(), |shown, text| match text.split_once("\x1b[K") {
                Some((before, after)) => format!("{before}{after}"),
                None => format!("{text}{}", shown.get(text.len()..).unwrap_or_default()),
            })
        };
        self.written.lock().split('\n').map(show).collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    fn await_text(&self, text: &str) {
        wait_until(&format!("the screen shows {text:?}"), || self.screen().contains(text));
    }
}

#[test]
fn the_bar_stays_below_the_output_and_leaves_no_trace() {
    let sandbox = Sandbox::new();
    let task = "until [ -e {} ]; do sleep 0.02; done; echo {}";
    let mut terminal = Terminal::start(&sandbox, &["run", "-j1", task, ":::", "a", "go"]);
    terminal.await_text("] 0/2");
    sandbox.write("a", "");
    terminal.await_text("a\n[============            ] 1/2");
    terminal.await_text(" left");
    sandbox.write("go", "");
    assert_eq!(terminal.run.exit_code(), Some(0));
    terminal.await_text("succeeded");
    assert!(terminal.screen().starts_with("a\ngo\njob r1: 2 tasks succeeded"), "{}", terminal.screen());
}

#[test]
fn no_bar_overwrites_inputs_that_are_being_typed() {
    let sandbox = Sandbox::new();
    // The task outlasts several redraws.
    let mut terminal = Terminal::start(&sandbox, &["run", "sleep {}; echo slept"]);
    terminal.keyboard.write_all(b"0.5\n").unwrap();
    terminal.await_text("slept");
    terminal.keyboard.write_all(b"\x04").unwrap();
    assert_eq!(terminal.run.exit_code(), Some(0));
    assert!(!terminal.written.lock().contains("/1"));
}

#[test]
fn a_pipe_gets_no_bar() {
    let finished = Sandbox::new().call(&["run", "sleep", ":::", "0.5"]);
    assert!(finished.stderr.starts_with("job r1: 1 task succeeded"), "{finished:?}");
}
