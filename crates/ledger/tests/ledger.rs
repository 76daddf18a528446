//! A ledger gives back what was committed, and has one owner.

mod support;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use oarsman_ledger::{Claim, FORMAT_VERSION, Ledger, LedgerError, Owner};
use oarsman_model::client::{Answer, Query, Role, SentFile};
use oarsman_model::template::Template;
use oarsman_model::{
    BlobId, Change, Chunk, Inputs, Intake, JobId, JobSpec, Judged, Outcome, OutputPlace, Progress, Stream,
    TaskResult, Verdict, Work, WorkerId, Write,
};
use support::{Database, lead};
use tempfile::TempDir;

const JOB: JobId = JobId::Served(1);

fn submission(job: JobId) -> [Write; 2] {
    let spec = JobSpec::new(Work::Command(Template::shell_lines(None)), Inputs::default(), b"/".into());
    let change = Change::Grown { added_bytes: 0, lengths: Vec::new(), total: 3, intake: Intake::Sealed };
    [Write::Job { job, spec: Arc::new(spec) }, Write::Change { job, change }]
}

fn report(task: u32, code: i32) -> Write {
    let verdict = if code == 0 { Verdict::Succeeded } else { Verdict::Failed };
    let results = vec![Judged { result: TaskResult::bare(task, 1, Outcome::Exited(code)), verdict }];
    Write::Change { job: JOB, change: Change::Reported { worker: WorkerId(1), results } }
}

/// With a job of three tasks, of which the first has succeeded.
fn begun(mut ledger: Ledger) -> Ledger {
    ledger.commit(&submission(JOB), 10).unwrap();
    ledger.commit(&[report(0, 0)], 20).unwrap();
    ledger
}

fn ledger() -> (TempDir, PathBuf, Ledger) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ledger.db");
    let ledger = begun(Ledger::create(&path).unwrap());
    (folder, path, ledger)
}

/// `test` gets a ledger, and a way to close it and open it again after an SQL statement.
fn on_both(test: impl Fn(Ledger, &dyn Fn(Ledger, &str) -> Ledger)) {
    let (_folder, path, ledger) = ledger();
    test(ledger, &|ledger, sql| {
        drop(ledger);
        tamper(&path, sql);
        Ledger::open(&path).unwrap()
    });
    let Some(database) = Database::new() else { return };
    let open = || lead(&database).1.open_ledger().unwrap();
    test(begun(open()), &|ledger, sql| {
        drop(ledger);
        database.sql(&format!("SET search_path = oarsman; {sql}"));
        open()
    });
}

fn progress(ledger: &Ledger) -> Progress {
    ledger.job(JOB).unwrap().unwrap().progress
}

fn states(ledger: &Ledger) -> [&'static str; 3] {
    [0, 1, 2].map(|task| progress(ledger).state_of(task).name())
}

fn tamper(path: &Path, sql: &str) {
    rusqlite::Connection::open(path).unwrap().execute_batch(sql).unwrap();
}

#[test]
fn a_reopened_ledger_has_what_was_committed() {
    on_both(|ledger, reopen| {
        let ledger = reopen(ledger, "");
        let contents = ledger.recover().unwrap();
        assert_eq!((contents.jobs[0].submitted_at, contents.jobs[0].changed_at), (10, 20));
        assert_eq!(contents.next_job, Some(JOB.next()));
        assert_eq!(states(&ledger), ["succeeded", "waiting", "waiting"]);
    });
}

#[test]
fn the_files_of_a_ledger_that_was_never_closed_have_every_commit() {
    let (folder, path, _still_open) = ledger();
    let copy = folder.path().join("copy.db");
    for (from, to) in Ledger::files(&path).iter().zip(Ledger::files(&copy)) {
        fs::copy(from, to).unwrap();
    }
    assert_eq!(states(&Ledger::open(&copy).unwrap()), ["succeeded", "waiting", "waiting"]);
}

#[test]
fn only_changes_after_a_checkpoint_are_replayed() {
    on_both(|mut ledger, reopen| {
        let checkpoint =
            Write::Checkpoint { job: JOB, progress: Box::new(progress(&ledger)), retired: false };
        ledger.commit(&[checkpoint, report(1, 7)], 30).unwrap();
        let ledger = reopen(ledger, "");
        assert_eq!(states(&ledger), ["succeeded", "failed", "waiting"]);
        assert_eq!(progress(&ledger).spent.attempts, 2);
        let results = &ledger.results(JOB, 0..3, false).unwrap().batches[0].1;
        assert_eq!(
            results.iter().map(|it| it.result.outcome.exit_code()).collect::<Vec<_>>(),
            [Some(0), Some(7)]
        );
    });
}

#[test]
fn a_damaged_job_is_set_aside_and_the_rest_opens() {
    on_both(|mut ledger, reopen| {
        ledger.commit(&submission(JOB.next()), 30).unwrap();
        let ledger =
            reopen(ledger, "UPDATE journal SET changes = substr(changes, 2) WHERE bucket IS NOT NULL");
        let contents = ledger.recover().unwrap();
        assert_eq!(contents.jobs.iter().map(|job| job.id).collect::<Vec<_>>(), [JOB.next()]);
        assert_eq!(contents.damaged, [(JOB, "a journal entry fails its checksum".into())]);
    });
}

#[test]
fn a_long_journal_is_followed_in_order_and_whole() {
    on_both(|mut ledger, _| {
        let codes = 1..1500;
        ledger.commit(&Vec::from_iter(codes.clone().map(|code| report(1, code))), 30).unwrap();
        let (mut seen, mut after) = (Vec::new(), 0);
        while let Ok(Answer::Results(page)) = ledger.answer(&Query::Follow { job: JOB, after })
            && !page.batches.is_empty()
        {
            seen.extend(
                page.batches.iter().map(|(_, results)| results[0].result.outcome.exit_code().unwrap()),
            );
            after = page.next;
        }
        assert_eq!(seen, Vec::from_iter(0..codes.end));
    });
}

#[test]
fn any_name_is_kept_and_replaced() {
    on_both(|mut ledger, _| {
        let name: String = (0..20_000).filter_map(char::from_u32).collect();
        let token = |role| Write::Token { name: name.clone(), role, digest: [0; 32] };
        let worker = Write::Worker { worker: WorkerId(u64::MAX), name: name.clone() };
        ledger.commit(&[token(Role::Admin), token(Role::Viewer), worker], 30).unwrap();
        assert_eq!(ledger.answer(&Query::Tokens), Ok(Answer::Tokens(vec![(name, Role::Viewer)])));
    });
}

#[test]
fn a_removed_job_takes_its_output_and_files_along_but_not_its_id() {
    on_both(|mut ledger, reopen| {
        let (blob, place) =
            (BlobId([7; 32]), OutputPlace { task: 0, attempt: 1, stream: Stream(0), offset: 0 });
        let chunk = Chunk { place, bytes: b"output".into() };
        let file = SentFile { path: b"in/a".into(), blob, len: 4, executable: false };
        let writes = [
            Write::Chunk { job: JOB, chunk: chunk.clone(), provisional: false },
            Write::DiscardProvisional { job: JOB, tasks: 0..3 },
            Write::BlobPart { blob, offset: 0, bytes: b"sent".into() },
            Write::SentFiles { job: JOB, files: vec![file.clone()] },
        ];
        // Each may come again.
        ledger.commit(&[writes.clone(), writes].concat(), 30).unwrap();
        let answers = |ledger: &mut Ledger| {
            let files = Query::SentFiles { job: JOB, path: b"in".into() };
            [Query::Output { job: JOB, place }, Query::BlobLengths(vec![blob]), files]
                .map(|it| ledger.answer(&it).unwrap())
        };
        assert_eq!(
            answers(&mut ledger),
            [Answer::Chunk(Some(chunk)), Answer::Lengths(vec![4]), Answer::SentFiles(vec![file])]
        );
        ledger.commit(&[Write::Remove(JOB)], 40).unwrap();
        let mut ledger = reopen(ledger, "");
        assert_eq!(
            answers(&mut ledger),
            [Answer::Chunk(None), Answer::Lengths(vec![0]), Answer::SentFiles(vec![])]
        );
        assert_eq!((ledger.job(JOB).unwrap(), ledger.next_job().unwrap()), (None, Some(JOB.next())));
    });
}

#[test]
fn a_damaged_file_is_reported_and_never_overwritten() {
    let (_folder, path, ledger) = ledger();
    drop(ledger);
    let whole = fs::read(&path).unwrap();
    for content in [&[][..], &[7; 5000], &whole[..whole.len() / 2]] {
        fs::write(&path, content).unwrap();
        assert!(matches!(Ledger::open_or_create(&path), Err(LedgerError::Damaged(_))));
        assert!(Ledger::create(&path).is_err());
        assert!(fs::read(&path).unwrap() == content);
    }
}

#[test]
fn another_format_is_refused_by_its_number() {
    let (_folder, path, ledger) = ledger();
    drop(ledger);
    tamper(&path, &format!("PRAGMA user_version = {}", FORMAT_VERSION + 1));
    assert!(matches!(Ledger::open(&path), Err(LedgerError::Version(found)) if found == FORMAT_VERSION + 1));
}

#[test]
fn a_folder_has_one_owner_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let claim = || Owner::claim_for_work(folder.path(), "mark", true, |_| panic!("nobody died")).unwrap();
    let first = claim();
    assert!(matches!(first, Claim::Owned(_)));
    assert!(matches!([claim(), Owner::claim_briefly(folder.path()).unwrap()], [Claim::Busy, Claim::Busy]));
    drop(first);
    assert!(matches!(claim(), Claim::Owned(_)));
}

#[test]
fn an_owner_on_another_host_is_replaced_only_when_told() {
    let folder = tempfile::tempdir().unwrap();
    let record = folder.path().join("owner");
    let claim_elsewhere = || std::os::unix::fs::symlink("elsewhere 0 7 theirs", &record).unwrap();
    claim_elsewhere();
    let claim = |take_over| Owner::claim_for_work(folder.path(), "ours", take_over, |_| {}).unwrap();
    assert!(matches!(claim(false), Claim::Elsewhere { host, pid } if host == "elsewhere" && pid == "7"));
    let Claim::Owned(owner) = claim(true) else { panic!("it was not taken over") };
    assert!(owner.still_owns());

    fs::remove_file(&record).unwrap();
    claim_elsewhere();
    assert!(!owner.still_owns());
    drop(owner);
    assert!(record.is_symlink());
}
