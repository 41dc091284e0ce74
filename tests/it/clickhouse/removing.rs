//! Removals that outlive their client, or their own reply.

use crate::support::clickhouse::with_profile;
use crate::support::db::Db;
use crate::support::orphan::{Gate, Waiting, kill_when};
use crate::support::proxy::{Mishap, Proxy};
use crate::support::{COLUMNS, csv, rows};

const RELOAD: &str = "load t.csv --only-missing";

fn loaded() -> Db {
    let db = Db::own_clickhouse();
    db.create("t", &format!("{COLUMNS}, path String DEFAULT ''"));
    db.write("t.csv", csv(0..3));
    db.run("load t.csv --file-column path").ok();
    db
}

fn stored(db: &Db) -> Vec<String> {
    db.lines_of("SELECT id, s FROM t")
}

pub(super) fn has_mutation(db: &Db) -> bool {
    let sql = "SELECT 1 FROM system.mutations WHERE database = currentDatabase() AND NOT is_done";
    !db.select(sql).is_empty()
}

#[test]
#[ignore = "needs the engine"]
fn the_next_run_waits_for_the_delete_of_a_killed_one() {
    for removal in [
        "--clear 'DELETE FROM t WHERE 1'",
        "--clear 'ALTER TABLE t DELETE WHERE 1'",
        "--file-column path",
    ] {
        let db = loaded();
        db.sql("SYSTEM STOP MERGES t");
        db.write("t.csv", csv(0..3).replace("row 2", "corrected"));
        kill_when(&db, &format!("load t.csv --no-atomic {removal}"), || {
            has_mutation(&db)
        });

        // The statement is listed for as long as its mutation is held up.
        db.write("t.csv", csv(0..3));
        let waiting = Waiting::start(&db, RELOAD, "a removal of an earlier run");
        db.sql("SYSTEM START MERGES t");
        waiting.finish().ok();
        assert_eq!(stored(&db), rows(0..3), "{removal}");
    }
}

#[test]
#[ignore = "needs the engine"]
fn a_truncate_that_is_on_its_way_is_waited_out_by_an_account_that_cannot_list_it() {
    for killed in ["load f/t.csv --truncate --no-atomic", "seed f"] {
        let (db, gate) = (loaded(), Gate::default());
        db.write("f/t.csv", csv(7..9));

        // The journal goes by the address, so both runs use the proxy.
        let held = gate.clone();
        let proxy = Proxy::start(db.port, move |sql| {
            if sql.contains("TRUNCATE TABLE") {
                held.pass();
            }
            let is_list = sql.contains("system.processes") || sql.contains("system.mutations");
            is_list.then_some(Mishap::Refuse(497))
        });
        let options = format!("--timeout 4s -P {}", proxy.port());
        kill_when(&db, &format!("{killed} {options}"), || gate.is_reached());

        let waiting = Waiting::start(&db, &format!("{RELOAD} {options}"), "a removal");
        gate.open();
        waiting.finish().ok();
        assert_eq!(stored(&db), rows(0..3), "{killed}");
    }
}

#[test]
#[ignore = "needs the engine"]
fn the_next_run_waits_for_a_mutation_whose_statement_has_timed_out() {
    let db = loaded();
    db.sql("SYSTEM STOP MERGES t");
    db.run("load t.csv --no-atomic --clear 'DELETE FROM t WHERE 1' --timeout 2s")
        .exits(3);

    let waiting = Waiting::start(&db, RELOAD, "has not finished");
    db.sql("SYSTEM START MERGES t");
    waiting.finish().ok();
    assert_eq!(stored(&db), rows(0..3));
}

#[test]
#[ignore = "needs the engine"]
fn a_delete_that_answers_early_is_waited_for() {
    let db = loaded();
    db.sql("SYSTEM STOP MERGES t");

    let clear = "ALTER TABLE t DELETE WHERE 1 SETTINGS mutations_sync = 0";
    let line = format!("load t.csv --no-atomic --clear '{clear}'");
    let waiting = Waiting::start(&db, &line, "has not finished");
    db.sql("SYSTEM START MERGES t");
    waiting.finish().ok();
    assert_eq!(stored(&db), rows(0..3));
}

#[test]
#[ignore = "needs the engine"]
fn a_profile_cannot_make_a_delete_answer_early() {
    let db = loaded();
    db.sql("SYSTEM STOP MERGES t");
    let port = with_profile("lightweight_deletes_sync = 0, mutations_sync = 0");
    let proxy = Proxy::start(port.port, |sql| {
        sql.contains("system.mutations")
            .then_some(Mishap::Refuse(497))
    });

    let clear = "--no-atomic --clear 'DELETE FROM t WHERE 1'";
    db.run(&format!(
        "load t.csv {clear} --timeout 2s -P {}",
        proxy.port()
    ))
    .exits(3);
}

#[test]
#[ignore = "needs the engine"]
fn rows_are_not_taken_for_present_while_a_hidden_mutation_may_be_unfinished() {
    let db = loaded();
    db.sql("SYSTEM STOP MERGES t");
    let proxy = Proxy::start(db.port, |sql| {
        sql.contains("system.mutations")
            .then_some(Mishap::Refuse(497))
    });
    let options = format!("--timeout 2s -P {}", proxy.port());
    let clear = format!("load t.csv --no-atomic --clear 'DELETE FROM t WHERE 1' {options}");
    db.run(&clear).exits(3);

    db.run(&format!("{RELOAD} {options}"))
        .exits(4)
        .says("cut off during a DELETE");
    db.sql("SYSTEM START MERGES t");
    db.run(&clear).ok();
    db.run(&format!("{RELOAD} {options}")).ok();
    assert_eq!(stored(&db), rows(0..3));
}

#[test]
#[ignore = "needs the engine"]
fn a_mutation_that_keeps_failing_is_named() {
    let db = loaded();
    db.run("load t.csv --no-atomic --clear 'ALTER TABLE t DELETE WHERE throwIf(id = 1)'")
        .exits(3);

    db.run(&format!("{RELOAD} --timeout 1s"))
        .exits(3)
        .says("KILL MUTATION");
    db.sql("KILL MUTATION WHERE database = currentDatabase() SYNC");
    db.run(RELOAD).ok();
    assert_eq!(stored(&db), rows(0..3));
}

#[test]
#[ignore = "needs the engine"]
fn receipts_prove_nothing_after_a_clear_unless_it_was_refused() {
    let db = Db::own_clickhouse();
    db.sql("CREATE TABLE t (id Int32, n Int32) ENGINE = SummingMergeTree ORDER BY id");
    db.write("t.csv", "id,n\n1,1\n");
    db.write("other.csv", "id,n\n2,2\n");
    db.run("load t.csv").ok();

    db.run("load other.csv -t t --no-atomic --clear 'DELETE FROM t WHERE no_such = 1'")
        .exits(3);
    db.run("load t.csv").ok().says("nothing to load");

    db.run("load other.csv -t t --no-atomic --clear 'DELETE FROM t WHERE id = 1'")
        .ok();
    db.run("load t.csv").exits(4);
    db.run("load other.csv -t t").ok().says("nothing to load");
}
