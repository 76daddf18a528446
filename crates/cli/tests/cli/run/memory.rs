//! Memory grows neither with the inputs nor with the output.

use super::{AWAIT_GO, shell};
use crate::support::{Sandbox, wait_until};

/// The larger peak of the run's two processes, in MiB, once a task has done `work`.
fn peak_after(sandbox: &Sandbox, options: &str, work: &str) -> u64 {
    let task = format!(": {{}}; {work}; echo $PPID > worker; {AWAIT_GO}");
    let run =
        sandbox.start("run", shell(sandbox, &format!("exec oarsman run -j1 {options} '{task}' > /dev/null")));
    wait_until("the work is done", || sandbox.read("worker").ends_with('\n'));
    let peak_kib = |pid: String| {
        let status = std::fs::read_to_string(format!("/proc/{}/status", pid.trim())).unwrap();
        status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).unwrap().parse::<u64>().unwrap()
    };
    peak_kib(run.0.id().to_string()).max(peak_kib(sandbox.read("worker"))) / 1024
}

/// Over a run of one small task, which is mostly the program's own code.
fn growth_by(sandbox: &Sandbox, options: &str, work: &str) -> u64 {
    peak_after(sandbox, options, work).saturating_sub(peak_after(&Sandbox::new(), "--range 1..1", "true"))
}

#[test]
fn a_range_is_never_written_out() {
    let growth = growth_by(&Sandbox::new(), "--range 1..100000000", "true");
    assert!(growth < 8, "{growth} MiB");
}

#[test]
fn a_million_lines_are_not_held() {
    let sandbox = Sandbox::new();
    sandbox.write("list", "data/some/folder/with/one/of/many/files.fits\n".repeat(1_000_000));
    let growth = growth_by(&sandbox, "--from list", "true");
    assert!(growth < 20, "{growth} MiB");
}

#[test]
fn long_output_is_not_held() {
    let growth = growth_by(&Sandbox::new(), "--range 1..1", "head -c 150000000 /dev/zero");
    assert!(growth < 44, "{growth} MiB");
}
