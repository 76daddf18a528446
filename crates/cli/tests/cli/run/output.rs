//! Where tasks' output goes, and in what order.

use super::{AWAIT_GO, sh, sorted_lines, status};
use crate::support::{Sandbox, wait_until};

#[test]
fn each_tasks_output_is_one_piece() {
    let sandbox = Sandbox::new();
    let printed = sandbox.ok(&["run", "-j4", "--range", "1..4", "yes {} | head -n 300000"]);
    let mut lines: Vec<&str> = printed.lines().collect();
    assert_eq!(lines.len(), 1_200_000);
    lines.dedup();
    assert_eq!(lines.len(), 4);
}

#[test]
fn keep_order_holds_back_long_and_short_output() {
    let sandbox = Sandbox::new();
    let task = format!("[ {{#}} = 1 ] && {AWAIT_GO}; yes {{#}} | head -n {{}}");
    let command = sandbox.command(&["run", "-kj3", &task, ":::", "1", "1500000", "2"]);
    let mut run = sandbox.start("run", command);
    wait_until("the later tasks are recorded", || status(&sandbox)["succeeded"] == 2);
    assert_eq!(sandbox.read("run.out"), "");
    sandbox.write("go", "");
    assert_eq!(run.exit_code(), Some(0));
    assert!(sandbox.read("run.out") == format!("1\n{}3\n3\n", "2\n".repeat(1_500_000)));
}

#[test]
fn tags_start_every_line_of_both_streams() {
    let finished = sh(&Sandbox::new(), r"oarsman run -qk --tag 'printf 1\\n2; echo {} >&2' ::: a b");
    assert_eq!(finished.stdout, "a\t1\na\t2\nb\t1\nb\t2\n");
    assert_eq!(finished.stderr, "a\ta\nb\tb\n");
}

#[test]
fn line_buffer_prints_whole_lines_while_tasks_run() {
    let sandbox = Sandbox::new();
    let task = format!("printf '%s\\nhalf' {{}}; {AWAIT_GO}; echo ' done'");
    let mut run =
        sandbox.start("run", sandbox.command(&["run", "-j2", "--line-buffer", &task, ":::", "a", "b"]));
    wait_until("both have printed", || sorted_lines(&sandbox.read("run.out")) == ["a", "b"]);
    sandbox.write("go", "");
    assert_eq!(run.exit_code(), Some(0));
    assert_eq!(sorted_lines(&sandbox.read("run.out")), ["a", "b", "half done", "half done"]);
}

#[test]
fn a_path_with_placeholders_makes_a_file_for_each_task() {
    let sandbox = Sandbox::new();
    let call = "oarsman run --stdout 'out/{}' --stderr 'err/{#}' 'echo {}; echo why >&2; [ {} = a ]' ::: a b";
    assert_eq!(sh(&sandbox, call).expect(1, "task 2 (b) failed: exit status 1\n  | why\n"), "");
    assert_eq!(["out/a", "out/b", "err/1"].map(|name| sandbox.read(name)), ["a\n", "b\n", "why\n"]);
}

#[test]
fn one_file_is_emptied_by_run_and_extended_by_resume() {
    let sandbox = Sandbox::new();
    sandbox.write("all", "old\n");
    sh(&sandbox, "oarsman run -k --stdout all 'echo {}; [ {} = a ]' ::: a b").expect(1, "1 failed");
    sandbox.call(&["resume", "--failed"]).expect(1, "1 failed");
    assert_eq!(sandbox.read("all"), "a\nb\nb\n");
}

#[test]
fn names_of_the_standard_streams_keep_what_was_written_there() {
    let sandbox = Sandbox::new();
    let calls = "echo old; oarsman run --stdout /dev/stdout echo ::: a; oarsman run --stdout - echo ::: b
                 oarsman run --stderr /dev/stdout 'echo {} >&2' ::: c";
    sh(&sandbox, &format!("({calls}) > log")).expect(0, "");
    assert_eq!(sandbox.read("log"), "old\na\nb\nc\n");
}

#[test]
fn a_closed_stdout_ends_the_run_quietly() {
    let sandbox = Sandbox::new();
    let finished = sh(&sandbox, "(oarsman run -k --range 1..100000000 echo; echo $? > code) | head -n 2");
    assert_eq!([finished.stdout, finished.stderr, sandbox.read("code")], ["1\n2\n", "", "141\n"]);
    assert_eq!(status(&sandbox)["state"], "interrupted");
}

#[test]
fn a_result_is_not_recorded_unless_its_output_was_written() {
    let sandbox = Sandbox::new();
    sh(&sandbox, "oarsman run echo ::: a > /dev/full").expect(3, "No space left");
    assert_eq!(sandbox.ok(&["resume"]), "a\n");
}
