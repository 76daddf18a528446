//! A resumed run and the output that a killed one wrote but did not record.

use rustix::process::Signal;

use crate::support::{Sandbox, wait_until};

/// Kills a run after its second task, leaves `unrecorded` behind its output, and returns the file after `resume`.
fn resumed_after(unrecorded: &str) -> String {
    let sandbox = Sandbox::new();
    let line = "until [ {} -le 2 ] || [ -e go ]; do sleep 0.05; done; echo line {}";
    let mut run = sandbox.start("run", sandbox.command(&["run", "-k", "-j1", "--range", "1..4", line]));
    wait_until("two tasks are recorded", || {
        sandbox.call(&["status", "--json"]).stdout.contains(r#""succeeded":2"#)
    });
    run.signal(Signal::KILL);
    run.exit_code();
    sandbox.write("run.out", sandbox.read("run.out") + unrecorded);
    sandbox.write("go", "");
    assert!(
        sandbox.program("sh").args(["-c", r#""$OARSMAN" resume -q >> run.out"#]).status().unwrap().success()
    );
    sandbox.read("run.out")
}

#[test]
fn output_that_was_written_but_not_recorded_is_not_repeated() {
    for unrecorded in ["", "line 3\n", "line 3\nli"] {
        assert_eq!(resumed_after(unrecorded), "line 1\nline 2\nline 3\nline 4\n", "{unrecorded:?}");
    }
}

#[test]
fn other_text_stays_and_all_output_follows_it() {
    assert_eq!(resumed_after("line 3\nmine\n"), "line 1\nline 2\nline 3\nmine\nline 3\nline 4\n");
}
