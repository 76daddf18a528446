//! Maps that succeed.

use std::sync::mpsc;

use crate::support::{Act, Fussy, Sandbox, Scale};

crate::tests![
    results_keep_the_order_of_the_inputs,
    unordered_results_pass_a_slow_task,
    dropping_an_endless_map_leaves_nothing,
    an_input_does_not_wait_for_the_next,
    set_ups_and_values_may_be_large,
];

fn results_keep_the_order_of_the_inputs(sandbox: &Sandbox) {
    let pool = sandbox.pool();
    for count in [0, 1, 100_000] {
        let results = pool.map::<Scale>(&3, 0..count).unwrap();
        assert!(results.map(Result::unwrap).eq((0..count).map(|input| 3 * input)));
    }
}

fn unordered_results_pass_a_slow_task(sandbox: &Sandbox) {
    let acts = [Act::Hold].into_iter().chain((1..200).map(|place| Act::Echo(place.to_string())));
    let results = sandbox.pool().map_with::<Fussy>(&sandbox.options(), &String::new(), acts);
    let mut results = results.unwrap().unordered().map(|(place, result)| (place, result.unwrap()));
    let mut early: Vec<_> = results.by_ref().take(199).collect();
    early.sort();
    assert!(early.into_iter().eq((1..200).map(|place| (place, place.to_string()))));
    std::fs::write(sandbox.path("go"), "").unwrap();
    assert_eq!(results.collect::<Vec<_>>(), [(0, String::new())]);
}

fn dropping_an_endless_map_leaves_nothing(sandbox: &Sandbox) {
    let results = sandbox.pool().map::<Scale>(&1, 0..).unwrap();
    assert!(results.take(1000).map(Result::unwrap).eq(0..1000));
    sandbox.assert_no_state();
}

fn an_input_does_not_wait_for_the_next(sandbox: &Sandbox) {
    let (inputs, queue) = mpsc::channel();
    let mut results = sandbox.pool().map::<Scale>(&2, queue).unwrap();
    for input in 0..5 {
        inputs.send(input).unwrap();
        assert_eq!(results.next().unwrap().unwrap(), 2 * input);
    }
    drop(inputs);
    assert!(results.next().is_none());
}

fn set_ups_and_values_may_be_large(sandbox: &Sandbox) {
    let (prefix, text) = ("p".repeat(3 << 20), "t".repeat(2 << 20));
    let results = sandbox.pool().map::<Fussy>(&prefix, vec![Act::Echo(text.clone()); 3]).unwrap();
    assert!(results.map(Result::unwrap).eq(vec![prefix + &text; 3]));
}
