//! Costs, history, policies, storage, placement and `report`.

mod bad_input;
mod costs;
mod history;
mod limits;
mod placement;
mod report;

use serde_json::Value;

use crate::support::Sandbox;

/// Notes its first value. A task that fails teaches no time, so the costs alone decide the order.
const NOTE: &str = "echo {1} >> order; false";

/// Shell code that waits until the file `go` exists, or the sandbox no longer does.
const AWAIT_GO: &str = "until [ -e go ] || [ ! -d \"$PWD\" ]; do sleep 0.02; done";

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// What tasks have noted since the last call.
fn take_order(sandbox: &Sandbox) -> String {
    let order = words(&sandbox.read("order")).join(" ");
    sandbox.write("order", "");
    order
}

/// The order in which `run` starts tasks on one slot, longest first.
#[track_caller]
fn ljf_order(sandbox: &Sandbox, options: &str, inputs: &str) -> String {
    let finished =
        sandbox.call(&[words("run -j1 --policy ljf"), words(options), vec![NOTE], words(inputs)].concat());
    assert_eq!(finished.code, Some(1), "{finished:?}");
    take_order(sandbox)
}

/// Of the latest job.
fn report(sandbox: &Sandbox) -> Value {
    sandbox.json(&["report", "--json"]).remove(0)
}
