//! Inputs reach tasks unchanged, and a wrong call runs nothing.

use std::io::Write;
use std::process::Stdio;

use super::{sh, status};
use crate::support::{Sandbox, wait_until};

#[test]
fn every_source_makes_its_tasks() {
    let sandbox = Sandbox::new();
    sandbox.write("list", "\u{feff}a\r\n\r\nb c\r\n");
    sandbox.write("table", "\u{feff}Trials;\r\n\r\nname;rate\r\nx;0,5\r\n;\r\ny;2\r\n");
    sandbox.write("todo", "echo one\n# no\necho two | tr t T\n");
    for (call, printed) in [
        ("echo ::: a b ::: 1 2", "a 1\na 2\nb 1\nb 2\n"),
        ("echo ::: a b :::+ 1 2", "a 1\nb 2\n"),
        ("echo :::: list", "a\nb c\n"),
        ("--from list echo {#} {}", "1 a\n2 b c\n"),
        ("echo < list", "a\nb c\n"),
        ("--range 1..12:5 echo", "1\n6\n11\n"),
        ("--table table echo {rate} {name}", "0,5 x\n2 y\n"),
        ("--commands todo", "one\nTwo\n"),
        ("echo {.} {/} {//} {/.} ::: d/a.txt", "d/a a.txt d a\n"),
        ("-I @ echo @ {} ::: a", "a {}\n"),
    ] {
        assert_eq!(sh(&sandbox, &format!("oarsman run -k {call}")).expect(0, "succeeded"), printed, "{call}");
    }
}

#[test]
fn any_bytes_reach_the_task_and_run_nothing() {
    let sandbox = Sandbox::new();
    let values = b"a b\0'q\"\0$(touch ran)\0`touch ran`\0x\ny\0-n\0\xff\xfe\0\0*\0";
    sandbox.write("values", values);
    for command in [r"printf '%s\0' {}", r#""printf '%s\0' '{}' | cat""#] {
        sh(&sandbox, &format!("oarsman run -0k {command} < values > got")).expect(0, "9 tasks succeeded");
        assert_eq!(std::fs::read(sandbox.path("got")).unwrap(), values, "{command}");
    }
    assert!(!sandbox.path("ran").exists());
    assert!(sandbox.ok(&["tasks", ":7"]).ends_with("'\\xff\\xfe'\n"));
}

#[test]
fn a_wrong_call_names_its_cause_and_leaves_no_job() {
    let sandbox = Sandbox::new();
    sandbox.write("table", "name,rate\na,1\n");
    for (call, cause) in [
        ("", "there is no command"),
        ("no-such-program ::: a", "no-such-program: command not found"),
        ("./table ::: a", "not executable"),
        ("--from nowhere touch", "cannot read nowhere"),
        ("--table table touch {rat}", "did you mean {rate}?"),
        ("--range 5..1 touch", "reversed"),
        ("--mem 4 touch ::: a", "needs a unit"),
        ("--mem 900T touch ::: a", "can never run"),
        ("--cpus 9999 touch ::: a", "can never run"),
        ("--resource licence=1 touch ::: a", "--offer licence=N"),
        ("--cwd nowhere touch ::: a", "there is no folder"),
        ("--stdout . touch ::: a", "cannot write"),
        ("touch {} '>' b ::: a", "quote the whole command"),
        ("touch {2} ::: a", "asks for value 2"),
    ] {
        sh(&sandbox, &format!("oarsman run {call}")).expect(2, cause);
    }
    assert!(!sandbox.path("a").exists());
    assert_eq!(sandbox.ok(&["jobs", "--json"]), "");
}

#[test]
fn a_bad_row_at_the_end_of_a_long_file_runs_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("table", format!("a,b\n{}1,2,3\n", "ran,1\n".repeat(50_000)));
    sh(&sandbox, "oarsman run --max-failures 1 --table table 'touch {a}; false'").expect(2, "line 50002");
    assert!(!sandbox.path("ran").exists());
    assert_eq!(sandbox.ok(&["jobs", "--json"]), "");
}

#[test]
fn a_bad_row_in_a_stream_ends_the_input_there() {
    let sandbox = Sandbox::new();
    let rows = "(printf 'a,b\\nran,1\\n'; until [ -e ran ]; do sleep 0.02; done; echo 1,2,3)";
    sh(&sandbox, &format!("{rows} | oarsman run --table - touch {{a}}")).expect(2, "line 3");
    assert_eq!(status(&sandbox)["state"], "incomplete");
}

#[test]
fn no_inputs_is_said() {
    assert_eq!(Sandbox::new().call(&["run", "echo"]).expect(0, "there are no inputs"), "");
}

#[test]
fn tasks_start_while_stdin_is_still_open() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["run", "echo"]);
    command.stdin(Stdio::piped());
    let mut run = sandbox.start("run", command);
    let mut stdin = run.0.stdin.take().unwrap();
    stdin.write_all(b"a\n").unwrap();
    wait_until("the first task has printed", || sandbox.read("run.out") == "a\n");
    stdin.write_all(b"b").unwrap();
    drop(stdin);
    assert_eq!((run.exit_code(), sandbox.read("run.out").as_str()), (Some(0), "a\nb\n"));
}

#[test]
fn a_dry_run_prints_commands_and_stores_nothing() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.ok(&["run", "--dry-run", "touch", ":::", "a b"]), "touch 'a b'\n");
    assert!(!sandbox.path("a b").exists() && !sandbox.path("state").exists());
}
