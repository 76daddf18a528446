//! Signals and `kill -9`, and what `resume` makes of them.

use std::io::Write;
use std::process::Stdio;

use rustix::process::Signal;

use super::{AWAIT_GO, kill, numbers, of_tasks, sorted_lines, status};
use crate::support::{Background, Sandbox, is_alive, wait_until};

/// Six tasks in order, of which the third waits, with a child in a session of its own, while the rest are recorded.
fn start_stuck(sandbox: &Sandbox, options: &[&str]) -> Background {
    let stuck = format!("setsid sleep 60 & echo $PPID > worker; echo $! $$ > pids; {AWAIT_GO}");
    let task = format!("echo {{}} >> ran; if [ {{}} = 3 ] && [ ! -e go ]; then {stuck}; fi; echo {{}}");
    let call = [&["run", "-kj2", "--range", "1..6"], options, &[&task]].concat();
    let run = sandbox.start("run", sandbox.command(&call));
    wait_until("only the third is left", || {
        sandbox.read("pids").ends_with('\n') && status(sandbox)["succeeded"] == 5
    });
    run
}

fn has_processes(sandbox: &Sandbox) -> bool {
    sandbox.read("pids").split(' ').any(is_alive)
}

#[track_caller]
fn resume_runs_only_the_third(sandbox: &Sandbox) {
    assert_eq!(status(sandbox)["state"], "interrupted");
    sandbox.write("ran", "");
    sandbox.write("go", "");
    assert_eq!([sandbox.read("run.out"), sandbox.ok(&["resume"])], ["1\n2\n", "3\n4\n5\n6\n"]);
    assert_eq!(sandbox.read("ran"), "3\n");
}

#[test]
fn a_signal_stops_the_tasks_and_says_how_to_resume() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let sandbox = Sandbox::new();
        let mut run = start_stuck(&sandbox, &[]);
        run.signal(signal);
        assert_eq!(run.exit_code(), Some(code));
        assert!(!has_processes(&sandbox));
        assert_eq!(
            sandbox.read("run.err"),
            "job r1 was interrupted: 5 of 6 tasks succeeded, 1 to do\ngo on with: oarsman resume r1\n"
        );
        resume_runs_only_the_third(&sandbox);
    }
}

#[test]
fn killing_the_head_ends_the_tasks() {
    let sandbox = Sandbox::new();
    drop(start_stuck(&sandbox, &[]));
    wait_until("the tasks are gone", || !has_processes(&sandbox) && !is_alive(&sandbox.read("worker")));
    resume_runs_only_the_third(&sandbox);
}

#[test]
fn killing_the_worker_ends_the_tasks() {
    let sandbox = Sandbox::new();
    let mut run = start_stuck(&sandbox, &[]);
    kill(&sandbox.read("worker"));
    assert_eq!(run.exit_code(), Some(3));
    assert!(!has_processes(&sandbox) && sandbox.read("run.err").contains("oarsman resume r1"));
    resume_runs_only_the_third(&sandbox);
}

#[test]
fn resume_ends_what_outlived_both_processes() {
    let sandbox = Sandbox::new();
    let run = start_stuck(&sandbox, &[]);
    run.signal(Signal::STOP);
    kill(&sandbox.read("worker"));
    drop(run);
    resume_runs_only_the_third(&sandbox);
    assert!(!has_processes(&sandbox));
}

#[test]
fn at_most_once_fails_a_task_whose_fate_is_unknown() {
    let sandbox = Sandbox::new();
    drop(start_stuck(&sandbox, &["--at-most-once"]));
    assert_eq!(sandbox.call(&["resume"]).expect(1, "task 3 (3) failed: fate unknown"), "4\n5\n6\n");
    assert_eq!(sorted_lines(&sandbox.read("ran")), ["1", "2", "3", "4", "5", "6"]);
}

#[test]
fn repeated_kills_lose_no_output_and_rerun_nothing_recorded() {
    let sandbox = Sandbox::new();
    let mut call = vec!["run", "-kj4", "--range", "1..400", "echo {} >> ran; echo {}"];
    let (mut printed, mut recorded) = (String::new(), vec![false; 400]);
    for round in 1.. {
        sandbox.write("ran", "");
        let mut run = sandbox.start("run", sandbox.command(&call));
        wait_until("some tasks have run", || {
            sandbox.read("ran").lines().count() > round * 20 || run.0.try_wait().unwrap().is_some()
        });
        drop(run);
        printed += &sandbox.read("run.out");
        assert!(sandbox.read("ran").lines().all(|task| !recorded[task.parse::<usize>().unwrap() - 1]));
        if status(&sandbox)["state"] == "succeeded" {
            break;
        }
        recorded = of_tasks(&sandbox, "state").iter().map(|state| state == "succeeded").collect();
        // The killed run's worker may still start a task, which would be taken for one of the next round.
        let owner = std::fs::read_link(sandbox.path("state/runs/1/owner")).unwrap();
        let mark = owner.to_str().unwrap().rsplit(' ').next().unwrap().to_owned();
        oarsman_exec::linux::end_marked(&mark);
        call = vec!["resume"];
    }
    let mut seen = std::collections::HashSet::new();
    let first_times: String = printed.split_inclusive('\n').filter(|line| seen.insert(*line)).collect();
    assert_eq!(first_times, numbers(400));
}

#[test]
fn resume_uses_the_stored_inputs() {
    let sandbox = Sandbox::new();
    sandbox.write("list", "a\nb\n");
    sandbox.call(&["run", "--from", "list", "echo {}; [ -e go ]"]).expect(1, "2 failed");
    sandbox.write("list", "new\n");
    sandbox.write("go", "");
    assert_eq!(sorted_lines(&sandbox.ok(&["resume", "--failed"])), ["a", "b"]);
}

#[test]
fn a_stream_that_was_cut_off_says_so() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["run", "echo"]);
    command.stdin(Stdio::piped());
    let mut run = sandbox.start("run", command);
    run.0.stdin.as_mut().unwrap().write_all(b"a\n").unwrap();
    wait_until("the task is recorded", || status(&sandbox)["succeeded"] == 1);
    run.signal(Signal::INT);
    assert_eq!(run.exit_code(), Some(130));
    assert!(sandbox.read("run.err").contains("nothing after input 1"));
    sandbox.call(&["resume"]).expect(1, "nothing after input 1");
}

#[test]
fn one_signal_ends_a_run_whose_output_nobody_reads() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["run", "head -c {} /dev/zero", ":::", "500000"]);
    let mut run = Background(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    std::io::Read::read_exact(run.0.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    run.signal(Signal::TERM);
    assert_eq!(run.exit_code(), Some(143));
    assert_eq!(sandbox.ok(&["resume"]).len(), 500_000);
}
