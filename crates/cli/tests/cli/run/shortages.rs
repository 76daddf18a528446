//! Too few descriptors, and a full disk.

use super::{numbers, sh, skip};
use crate::support::{Finished, Sandbox};

#[test]
fn few_descriptors_slow_a_run_down_and_fail_no_task() {
    for options in ["-j50", "--cpus 0.02"] {
        let sandbox = Sandbox::new();
        let call = format!("ulimit -n 40; oarsman run -k {options} --range 1..100");
        assert_eq!(sh(&sandbox, &format!("{call} echo")).expect(0, ""), numbers(100));
        sh(&sandbox, &format!("{call} --stdout 'o/{{}}' --stderr 'e/{{}}' echo"))
            .expect(0, "100 tasks succeeded");
    }
}

#[test]
fn a_hopeless_limit_is_named() {
    sh(&Sandbox::new(), "ulimit -n 12; oarsman run echo ::: a").expect(3, "the limit on open files is 12");
}

#[test]
fn tasks_get_the_callers_limit() {
    assert_eq!(sh(&Sandbox::new(), "ulimit -Sn 64; oarsman run 'ulimit {}' ::: -n").expect(0, ""), "64\n");
}

/// Runs a script while the state folder is a disk of 2 MiB, which `fill` fills.
fn on_small_disk(script: &str) -> Option<Finished> {
    let sandbox = Sandbox::new();
    let mount = "mkdir -p state && mount -t tmpfs -o size=2m none state";
    if sh(&sandbox, &format!("unshare -rm sh -c '{mount}'")).code != Some(0) {
        skip("a full disk needs a mount namespace");
        return None;
    }
    let tools = "fill() { cat /dev/zero > state/fill 2> /dev/null; }
                 await() { until \"$@\"; do sleep 0.02; done; }";
    sandbox.write("script", format!("{mount}\n{tools}\n{script}"));
    Some(sh(&sandbox, "timeout -s KILL 60 unshare -rm sh script"))
}

#[test]
fn a_full_disk_refuses_a_new_run_and_still_shows_old_ones() {
    let script = "oarsman run echo ::: a; fill; oarsman run echo ::: b; echo $?; oarsman logs; oarsman clean";
    let Some(finished) = on_small_disk(script) else { return };
    assert_eq!(finished.expect(0, "disk is full\nremoved 1 job"), "a\n3\na\n");
}

#[test]
fn a_full_disk_stops_lending_and_recording_until_there_is_room() {
    let script = "
        oarsman run -j1 --range 1..500 'echo {} >> ran; [ {} != 1 ] || until [ -e go ]; do sleep 0.02; done' 2> err &
        await test -s ran; fill; touch go
        await grep -q 'disk is full' err
        await sh -c 'oarsman status --json | grep -q running.:0'
        oarsman status --json | grep -o '\"succeeded\":[0-9]*'; grep -c 500 ran
        rm state/fill; wait $!; echo $?; wc -l < ran";
    let Some(finished) = on_small_disk(script) else { return };
    assert_eq!(finished.expect(0, ""), "\"succeeded\":0\n0\n0\n500\n");
}

#[test]
fn output_kept_for_logs_does_not_fill_the_disk() {
    let script = "oarsman run --range 1..10 'head -c 900000 /dev/zero; : {}' | wc -c";
    let Some(finished) = on_small_disk(script) else { return };
    assert_eq!(finished.expect(0, "10 tasks succeeded"), "9000000\n");
}
