//! Jobs that outlive their program.

use oarsman::{ErrorKind, Options, Pool};

use crate::support::{Act, Fussy, Sandbox, Scale, texts, until};

crate::tests![
    a_killed_program_repeats_no_recorded_task,
    failures_run_again_on_request,
    a_job_whose_inputs_fail_frees_its_name,
];

fn named(options: Options) -> Options {
    Options { name: Some("job".into()), ..options }
}

/// The program that is killed.
pub fn caller(pool: Pool) {
    let acts = vec![Act::Note(1), Act::Note(2), Act::Hold];
    for (place, _) in
        pool.map_with::<Fussy>(&named(Options::default()), &String::new(), acts).unwrap().enumerate()
    {
        std::fs::write(format!("result{place}"), "").unwrap();
    }
}

fn a_killed_program_repeats_no_recorded_task(sandbox: &Sandbox) {
    let caller = sandbox.start("caller");
    until(|| sandbox.path("held").exists() && sandbox.path("result1").exists());
    drop(caller);
    std::fs::write(sandbox.path("go"), "").unwrap();
    assert_eq!(texts(sandbox.pool().resume::<Fussy>("job", false).unwrap()), vec![Ok(String::new()); 3]);
    assert_eq!(std::fs::read_to_string(sandbox.path("notes")).unwrap().lines().count(), 2);
}

fn failures_run_again_on_request(sandbox: &Sandbox) {
    let (pool, options) = (sandbox.pool(), named(sandbox.options()));
    let first = sandbox.act(&options, vec![Act::Echo("a".into()), Act::NeedGo]);
    assert!(first[0].is_ok() && first[1].is_err());
    std::fs::write(sandbox.path("go"), "").unwrap();
    assert_eq!(texts(pool.resume::<Fussy>("job", false).unwrap()), first);
    assert!(pool.resume::<Scale>("job", true).err().unwrap().message.contains("runs fussy, not scale"));
    assert_eq!(texts(pool.resume::<Fussy>("job", false).unwrap()), first);
    assert_eq!(texts(pool.resume::<Fussy>("job", true).unwrap()), [Ok("a".into()), Ok(String::new())]);
    assert_eq!(pool.map_with::<Scale>(&options, &1, 0..1).err().unwrap().kind, ErrorKind::Invalid);
    pool.delete("job").unwrap();
    assert_eq!(pool.resume::<Fussy>("job", false).err().unwrap().kind, ErrorKind::NoSuchJob);
}

fn a_job_whose_inputs_fail_frees_its_name(sandbox: &Sandbox) {
    let options = named(sandbox.options());
    let acts = (0..5000).map(Act::Note).chain([Act::Unsendable(())]);
    assert!(sandbox.pool().map_with::<Fussy>(&options, &String::new(), acts).is_err());
    assert_eq!(sandbox.act(&options, vec![Act::Echo("a".into())]), [Ok("a".into())]);
    assert!(!sandbox.path("notes").exists());
}
