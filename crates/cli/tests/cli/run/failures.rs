//! Tasks that fail: their causes, retries, and the closing summary.

use super::{of_tasks, sh, status};
use crate::support::Sandbox;

#[test]
fn the_summary_gives_input_cause_last_lines_and_the_way_to_retry() {
    let sandbox = Sandbox::new();
    let finished = sh(&sandbox, "oarsman run -k 'seq 5 >&2; [ {} = ok ] || kill -{} $$' ::: ok USR1");
    finished.expect(1, "task 2 (USR1) failed: killed by signal 10 (SIGUSR1)\n  | 3\n  | 4\n  | 5\n");
    finished.expect(1, "job r1: 1 of 2 tasks succeeded, 1 failed");
    finished.expect(1, "oarsman resume r1 --failed\n");
    assert_eq!(of_tasks(&sandbox, "exit_code"), [0, 138]);
}

#[test]
fn only_the_last_attempt_is_printed() {
    let sandbox = Sandbox::new();
    let call = "oarsman run -k --retries 2 'echo $OARSMAN_ATTEMPT; [ $OARSMAN_ATTEMPT = {} ]' ::: 1 2 9";
    assert_eq!(sh(&sandbox, call).expect(1, "task 3 (9) failed after 3 attempts"), "1\n2\n3\n");
    assert_eq!(of_tasks(&sandbox, "attempts"), [1, 2, 3]);
}

#[test]
fn failures_run_again_only_when_asked() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "A");
    assert_eq!(sh(&sandbox, "oarsman run cat ::: a b").expect(1, "1 failed"), "A");
    sandbox.write("b", "B");
    assert_eq!(sandbox.call(&["resume"]).expect(1, "1 failed"), "");
    assert_eq!(sandbox.ok(&["resume", "--failed"]), "B");
    assert_eq!(sandbox.ok(&["resume", "--failed"]), "");
}

#[test]
fn max_failures_leaves_the_rest_for_resume() {
    let sandbox = Sandbox::new();
    sh(&sandbox, "oarsman run -j1 --max-failures 1 'exit {}' ::: 1 0 0").expect(1, "--max-failures");
    assert_eq!(of_tasks(&sandbox, "state"), ["failed", "cancelled", "cancelled"]);
    sandbox.call(&["resume"]).expect(1, "2 of 3 tasks succeeded");
}

#[test]
fn max_failures_on_a_stream_says_that_input_is_missing() {
    let sandbox = Sandbox::new();
    sh(&sandbox, "yes | oarsman run --max-failures 1 false").expect(1, "its input was cut off");
    assert_eq!(status(&sandbox)["state"], "failed");
}

#[test]
fn a_failed_setup_runs_no_task() {
    let finished = sh(&Sandbox::new(), "oarsman run --setup 'echo why >&2; exit 3' echo ::: a");
    assert_eq!(finished.expect(1, "exit status 3: why"), "");
}
