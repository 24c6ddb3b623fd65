//! What a poll costs, counted in SQLite's instructions and the store's writes.

use super::{
    mac::date,
    rig::{ANN, MINUTE, Rig},
};

/// Edited messages of the last minutes, in one chat, so that no filter makes them cheap.
fn fill(rig: &Rig, rows: i64) {
    let now = date(rig.mac.now());
    rig.mac.says(ANN, "history").arrives();
    rig.mac.sql(&format!(
        "PRAGMA journal_mode = OFF; PRAGMA foreign_keys = OFF; PRAGMA cache_size = -200000; BEGIN;
         WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
         INSERT INTO message (guid, service, date, date_edited)
           SELECT 1000000 + i, 'iMessage', {now} - 1000000 + i, {now} FROM n;
         INSERT INTO chat_message_join (chat_id, message_id) SELECT 1, ROWID FROM message WHERE ROWID > 1;
         COMMIT; PRAGMA journal_mode = WAL;"
    ));
}

/// The instructions of a poll that finds one new row, and looks for edits.
async fn cost_of_a_poll(schema: &str, rows: i64) -> u64 {
    let rig = &mut Rig::new(schema).await;
    fill(rig, rows);
    rig.start().await;
    rig.mac.says(ANN, "hello").arrives();
    assert_eq!((rig.turns().await, rig.mac.bodies()), (1, vec!["pong".into()]));
    rig.poll().await;
    let before = rig.channel().cost();
    assert!(before.steps < 1_000_000, "enrolling, answering and confirming passed over a table: {before:?}");

    let log = || std::fs::metadata(rig.mac.path("store.db-wal")).unwrap().modified().unwrap();
    let written = log();
    for _ in 0..10 {
        rig.pass(MINUTE);
        rig.poll().await;
    }
    let after = rig.channel().cost();
    assert!(after.steps - before.steps <= 10 * (after.polls - before.polls + 1), "{before:?} {after:?}");
    assert_eq!(log(), written, "an idle poll wrote to the store");

    // Two polls can see one change, as it is committed and as its writer leaves. So the least counts.
    let mut least = u64::MAX;
    for _ in 0..10 {
        let before = rig.channel().cost().steps;
        rig.mac.says(ANN, "").with("associated_message_type", 2000).arrives();
        rig.poll().await;
        least = least.min(rig.channel().cost().steps - before);
    }
    rig.stop().await;
    least
}

pub(super) async fn costs_the_same_with(rows: i64, schema: &str) {
    let (small, large) = (cost_of_a_poll(schema, 1000).await, cost_of_a_poll(schema, rows).await);
    assert!(small > 500 && large <= small + small / 20, "{small} instructions grew to {large}");
}

#[tokio::test]
async fn a_poll_costs_no_more_in_a_database_of_a_million_rows_and_an_idle_one_writes_nothing() {
    costs_the_same_with(1_000_000, super::mac::SCHEMA).await;
}
