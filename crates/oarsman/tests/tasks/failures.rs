//! A bad task fails alone, with its cause.

use std::time::Duration;

use oarsman::{ErrorKind, Options};

use crate::support::{Act, Sandbox, Scale};

crate::tests![
    batch_mates_of_a_failure_succeed,
    a_failure_is_retried,
    a_failed_set_up_ends_the_map,
    results_come_before_the_failure_of_the_inputs,
];

fn batch_mates_of_a_failure_succeed(sandbox: &Sandbox) {
    let bad = [
        (1000, Act::Fail, "a crab"),
        (1001, Act::Panic, "panicked: overboard"),
        (1500, Act::Exit, "7"),
        (2000, Act::Kill, "KILL"),
        (2500, Act::Hold, "timed out"),
    ];
    let mut acts: Vec<_> = (0..3000).map(|place| Act::Echo(place.to_string())).collect();
    bad.iter().for_each(|(place, act, _)| acts[*place] = act.clone());
    let results = sandbox.act(&Options { timeout: Some(Duration::from_secs(2)), ..sandbox.options() }, acts);
    assert_eq!(results.len(), 3000);
    for (place, result) in results.into_iter().enumerate() {
        let Some((.., cause)) = bad.iter().find(|it| it.0 == place) else {
            assert_eq!(result, Ok(place.to_string()));
            continue;
        };
        let error = result.unwrap_err();
        assert!(error.starts_with(&format!("task {}: ", place + 1)) && error.contains(cause), "{error}");
    }
}

fn a_failure_is_retried(sandbox: &Sandbox) {
    let results = sandbox.act(&Options { retries: 1, ..sandbox.options() }, vec![Act::Flake, Act::Fail]);
    assert_eq!(results, [Ok(String::new()), Err("task 2: a crab".into())]);
}

fn a_failed_set_up_ends_the_map(sandbox: &Sandbox) {
    let error = sandbox.pool().map::<Scale>(&0, 0..).unwrap().last().unwrap().unwrap_err();
    assert_eq!(error.kind, ErrorKind::Engine);
    assert!(error.message.contains("a factor of zero"), "{error}");
}

fn results_come_before_the_failure_of_the_inputs(sandbox: &Sandbox) {
    for bad in [Act::Unsendable(()), Act::Echo("x".repeat(33 << 20))] {
        let results = sandbox.act(&sandbox.options(), vec![Act::Echo("a".into()), bad, Act::Fail]);
        let [Ok(first), Err(error)] = &results[..] else { panic!("{results:?}") };
        assert!(first == "a" && error.starts_with("input 2 cannot be sent"), "{error}");
    }
}
