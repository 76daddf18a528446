//! What a task inherits, and what becomes of its children.

use rustix::process::Signal;

use super::{AWAIT_GO, of_tasks, sh, shell};
use crate::support::{Sandbox, is_alive, wait_until};

#[test]
fn tasks_get_their_variables_their_folder_and_no_stdin() {
    let sandbox = Sandbox::new();
    let task = "cat; echo {} $OARSMAN_JOB $OARSMAN_TASK $OARSMAN_ATTEMPT $OARSMAN_SLOT $A $B ${PWD##*/}";
    let call = format!("mkdir in; echo no | A=1 oarsman run -kj1 --env B=2 --cwd in '{task}' ::: x y");
    assert_eq!(sh(&sandbox, &call).expect(0, ""), "x r1 1 1 1 1 2 in\ny r1 2 1 1 1 2 in\n");
}

#[test]
fn a_timeout_ends_the_whole_tree() {
    let sandbox = Sandbox::new();
    let task = "trap '' TERM; setsid sleep {} & echo $! > pid; wait";
    sandbox.call(&["run", "--timeout", "1s", task, ":::", "600"]).expect(1, "timed out");
    assert!(!is_alive(&sandbox.read("pid")));
    assert_eq!(of_tasks(&sandbox, "exit_code"), [serde_json::Value::Null]);
}

#[test]
fn a_background_child_that_holds_the_pipe_is_ended() {
    for start in ["sleep", "setsid sleep"] {
        let sandbox = Sandbox::new();
        let finished = sandbox.call(&["run", &format!("{start} 600 & echo $! > pid; echo {{}}"), ":::", "a"]);
        assert_eq!(finished.expect(0, "ended a background process"), "a\n");
        assert!(!is_alive(&sandbox.read("pid")));
    }
}

#[test]
fn suspending_the_run_pauses_its_tasks() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.start("run", {
        let mut command = sandbox.command(&["run", &format!("echo $$ > {{}}; {AWAIT_GO}"), ":::", "pid"]);
        // The kernel discards a stop for a group that no parent in its session could continue.
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command
    });
    wait_until("the task runs", || sandbox.read("pid").ends_with('\n'));
    let is_stopped =
        |pid: &str| std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") T ");
    run.signal(Signal::TSTP);
    wait_until("the run has stopped", || is_stopped(&run.0.id().to_string()));
    // A shell that is starting a child waits for it in another state, and then the child is the one that stopped.
    let pid = sandbox.read("pid").trim().to_owned();
    let children = || std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    wait_until("the task has stopped", || is_stopped(&pid) || children().split_whitespace().any(is_stopped));
    sandbox.write("go", "");
    run.signal(Signal::CONT);
    assert_eq!(run.exit_code(), Some(0));
}

#[test]
fn signals_that_the_caller_ignores_or_blocks_do_no_harm() {
    let sandbox = Sandbox::new();
    if sh(&sandbox, "env --block-signal true").code != Some(0) {
        return super::skip("this `env` cannot block signals");
    }
    let mut run =
        sandbox.start("run", shell(&sandbox, "exec env --ignore-signal=CHLD oarsman run 'exit {}' ::: 0 7"));
    assert_eq!(run.exit_code(), Some(1));
    assert_eq!(of_tasks(&sandbox, "exit_code"), [0, 7]);

    let call = "exec env --block-signal oarsman run 'touch {}; sleep 600' ::: started";
    let mut run = sandbox.start("run", shell(&sandbox, call));
    wait_until("the task runs", || sandbox.path("started").exists());
    run.signal(Signal::TERM);
    assert_eq!(run.exit_code(), Some(143));
}
