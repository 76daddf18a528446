//! What only a ledger that heads share must do.

mod support;

use oarsman_ledger::{Ledger, LedgerError};
use support::{Database, lead, wait_for};

fn write(ledger: &mut Ledger, value: u32) -> Result<(), LedgerError> {
    ledger.commit(&[Ledger::write_setting("value", &value)], 0)
}

#[test]
fn a_deposed_leader_commits_nothing() {
    let Some(database) = Database::new() else { return };
    let (_seat, term) = lead(&database);
    let mut old = term.open_ledger().unwrap();
    write(&mut old, 1).unwrap();
    // Its connections stay open, and it hears of nothing.
    database.sql("UPDATE oarsman.term SET epoch = epoch + 1");
    assert!(matches!(write(&mut old, 2), Err(LedgerError::Deposed(_))));
    database.sql("UPDATE oarsman.heads SET seen = now() - interval '1 minute'");
    assert_eq!(lead(&database).1.open_ledger().unwrap().setting("value").unwrap(), Some(1u32));
}

#[test]
fn a_leader_that_is_stuck_in_a_transaction_does_not_block_its_successor() {
    let Some(database) = Database::new() else { return };
    let (_seat, term) = lead(&database);
    let mut old = term.open_ledger().unwrap();
    database.sql(
        "CREATE FUNCTION public.hang() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(50); RETURN NULL; END';
         CREATE TRIGGER hang AFTER INSERT ON oarsman.named EXECUTE FUNCTION public.hang()",
    );
    let stuck = std::thread::spawn(move || write(&mut old, 1));
    let sleepers =
        "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()";
    wait_for(|| database.sql(sleepers).pop());
    let (_seat, term) = lead(&database);
    assert!(matches!(stuck.join().unwrap(), Err(LedgerError::Deposed(_))));
    assert_eq!(term.open_ledger().unwrap().setting::<u32>("value").unwrap(), None);
}

#[test]
fn commits_are_stored_once_however_their_connections_end() {
    let Some(database) = Database::new() else { return };
    let (_seat, term) = lead(&database);
    let mut ledger = term.open_ledger().unwrap();
    let cut = "DO 'BEGIN FOR i IN 1..60 LOOP
        PERFORM pg_stat_clear_snapshot(), pg_sleep(0.01 + random() / 20);
        PERFORM pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND usename = ''ann'';
        END LOOP; END'";
    let mut cutter = database.command(cut).spawn().unwrap();
    let mut count = 0;
    while cutter.try_wait().unwrap().is_none() {
        let request = oarsman_model::RequestId(count);
        ledger.commit(&[oarsman_model::Write::Request { request, jobs: Vec::new() }], 0).unwrap();
        count += 1;
    }
    assert!(cutter.wait().unwrap().success());
    let stored: Vec<u128> = ledger.recover().unwrap().requests.iter().map(|(request, _)| request.0).collect();
    assert_eq!(stored, Vec::from_iter(stored[0]..count));
    assert_eq!(database.sql("SELECT commits FROM oarsman.term"), count.to_string());
}
