//! A runner in Perl, which knows only the documented protocol.

use std::collections::BTreeMap;
use std::io::Write;

use oarsman::model::Rows;
use oarsman::{Delivery, Runner};

use crate::support::Sandbox;

crate::tests![any_language_can_be_a_runner];

fn any_language_can_be_a_runner(sandbox: &Sandbox) {
    let special = BTreeMap::from([
        (100, ("slow", "#slow")),
        (200, ("fail", "a crab/details")),
        (300, ("exit", "9")),
        (400, ("blob", "soundings")),
        (500, ("nonsense", "broke the protocol")),
        (600, ("too many", "broke the protocol")),
    ]);
    let input = |task| special.get(&task).map_or(format!("{task}\n"), |(input, _)| format!("{input}\n"));
    let runner = Runner {
        label: "perl".into(),
        program: Some("perl".into()),
        arguments: vec!["-e".into(), include_str!("runner.pl").into()],
        setup: "#".into(),
    };
    let mut job = sandbox.pool().open(runner, &sandbox.options()).unwrap();
    job.send_blob(b"chart", b"soundings").unwrap();
    let packs = [0..350, 350..700].map(|tasks| Rows::pack(350, tasks.map(input).collect::<String>().into()));
    job.seal(packs.into()).unwrap();

    let (mut collector, mut outcomes) = (job.collector(), BTreeMap::new());
    while let Some(deliveries) = collector.next(|_, _| {}).unwrap() {
        for delivery in deliveries {
            let (mut text, result) = match &delivery {
                Delivery::Succeeded(result) => (Vec::new(), result),
                Delivery::Failed(result) => ((Delivery::cause(result) + "/").into_bytes(), result),
                Delivery::Cancelled(tasks) => panic!("{tasks:?} were cancelled"),
            };
            collector.value_of(result, |bytes| text.write_all(bytes)).unwrap();
            outcomes.extend(delivery.tasks().zip(String::from_utf8(text).unwrap().lines().map(String::from)));
        }
    }
    job.close();
    assert_eq!(outcomes.len(), 700);
    for (task, outcome) in outcomes {
        match special.get(&task) {
            Some((_, expected)) => assert!(outcome.contains(expected), "task {task}: {outcome}"),
            None => assert_eq!(outcome, format!("#{task}")),
        }
    }
}
