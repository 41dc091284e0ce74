//! Changes by key on Doris and StarRocks: the statements that carry them, what each version
//! refuses, and what a failure leaves behind.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rowferry::Dialect;

use crate::replacing::staging_tables;
use crate::support::db::{Db, other_versions, simulated};
use crate::support::frontend::{Fault, Personality};
use crate::support::orphan::{Waiting, kill_when};
use crate::support::proxy::{Mishap, Proxy};
use crate::support::{NOTHING, sorted};

const UNTIL_ENDED: Duration = Duration::from_secs(3600);
const COLUMNS: &str = "id INT NOT NULL, s VARCHAR(20), n INT NOT NULL DEFAULT \"7\"";
const BEFORE: [&str; 4] = ["1|a|1", "2|b|2", "3|c|3", "4|d|4"];

/// It changes 1, keeps 2, lacks 3 and 4, and adds 5 and 6.
const EXPORT: &str = "id,s,n\n1,new,1\n2,b,2\n5,e,5\n6,f,6\n";
const EXPORTED: [&str; 4] = ["1|new|1", "2|b|2", "5|e|5", "6|f|6"];
/// The same without the column `n`, so that its update is partial.
const NARROW_EXPORT: &str = "id,s\n1,new\n2,b\n5,e\n6,f\n";
const NARROW_EXPORTED: [&str; 4] = ["1|new|1", "2|b|2", "5|e|7", "6|f|7"];

fn every_version() -> impl Iterator<Item = Db> {
    simulated().chain(other_versions())
}

fn versions<const N: usize>(personalities: [Personality; N]) -> impl Iterator<Item = Db> {
    personalities.into_iter().map(Db::simulate)
}

fn every_doris() -> impl Iterator<Item = Db> {
    versions([
        Personality::Doris,
        Personality::OldDoris,
        Personality::CloudDoris,
    ])
}

fn with_partial_updates() -> impl Iterator<Item = Db> {
    every_doris().chain(versions([
        Personality::StarRocks,
        Personality::SharedStarRocks,
    ]))
}

fn fill(db: &Db) {
    db.sql("INSERT INTO t (id,s,n) VALUES (1,'a',1),(2,'b',2),(3,'c',3),(4,'d',4)");
}

fn filled(db: Db, file: &str) -> Db {
    db.create_keyed("t", COLUMNS);
    fill(&db);
    db.write("t.csv", file);
    db
}

fn create_with(db: &Db, columns: &str, key: &str, sorting: &str, property: &str) {
    db.sql(&format!(
        "CREATE TABLE t ({columns}) {key} DISTRIBUTED BY HASH(id) BUCKETS 1 {sorting} \
         PROPERTIES(\"replication_num\"=\"1\"{property})"
    ));
}

/// Runs a load, and returns those of its statements that write or that bound a transaction.
fn writes_of(db: &Db, line: &str) -> Vec<String> {
    let sent = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&sent);
    let proxy = db.proxy(move |sql| {
        let verbs = ["INSERT", "DELETE", "BEGIN", "COMMIT", "CREATE"];
        if verbs.iter().any(|verb| sql.starts_with(verb)) {
            seen.lock().unwrap().push(sql.to_owned());
        }
        None
    });

    run_through(db, &proxy, line);
    sent.lock().unwrap().clone()
}

fn run_through(db: &Db, proxy: &Proxy, line: &str) {
    db.run(&format!("{line} --url {}", db.url_through(proxy.port())))
        .ok();
}

fn verbs(statements: &[String]) -> Vec<&str> {
    statements
        .iter()
        .map(|sql| sql.split(' ').next().unwrap())
        .collect()
}

#[test]
fn a_sync_gives_the_export_in_every_form_and_size() {
    for how in [
        "",
        "--send bulk",
        "--batch-rows 1",
        "--batch-rows 1 --send values",
        "--batch-rows 1 --no-atomic",
    ] {
        for db in every_version() {
            let db = filled(db, EXPORT);
            db.run(&format!("load t.csv --sync {how}")).ok();
            assert_eq!(db.rows("t"), EXPORTED, "{how}");
            assert_eq!(staging_tables(&db), NOTHING);
        }
    }
}

#[test]
fn a_sync_of_some_columns_keeps_the_others() {
    for how in [
        "",
        "--batch-rows 1",
        "--batch-rows 1 --send values",
        "--no-atomic",
    ] {
        for db in with_partial_updates() {
            let db = filled(db, NARROW_EXPORT);
            db.run(&format!("load t.csv --sync {how}")).ok();
            assert_eq!(db.rows("t"), NARROW_EXPORTED, "{how}");
        }
    }
}

#[test]
fn an_update_of_some_columns_keeps_the_others() {
    for how in [
        "",
        "--send bulk",
        "--batch-rows 1",
        "--batch-rows 1 --send values",
    ] {
        for db in with_partial_updates() {
            let db = filled(db, "id,s\n1,x\n3,\\N\n");
            db.run(&format!("load t.csv --update-only {how}")).ok();
            assert_eq!(db.rows("t"), ["1|x|1", "2|b|2", "3|~|3", "4|d|4"], "{how}");
        }
    }
}

#[test]
fn many_changes_go_packed_under_a_label_of_the_table() {
    let file = |ids: std::ops::Range<u32>, text: &str| -> String {
        let lines: String = ids.map(|id| format!("{id},{text},1\n")).collect();
        format!("id,s,n\n{lines}")
    };
    for db in every_version() {
        db.create_keyed("t", COLUMNS);
        db.write("t.csv", file(0..2200, "old"));
        let plain = writes_of(&db, "load t.csv").remove(0);
        let tag = plain
            .split('`')
            .find(|it| it.starts_with("rf1_"))
            .unwrap()
            .split('_')
            .nth(1)
            .unwrap();

        db.write("t.csv", file(1100..3300, "new"));
        let sent = writes_of(&db, "load t.csv --sync --max-deletes 50%");
        assert_eq!(
            db.rows("t"),
            sorted((1100..3300).map(|id| format!("{id}|new|1")))
        );

        assert!(
            sent[0].contains(&format!("WITH LABEL `rf1_{tag}_")),
            "{:.200}",
            sent[0]
        );
        assert!(
            sent[0].contains(") SELECT CAST(f[1] AS INT)"),
            "{:.200}",
            sent[0]
        );
        if db.dialect == Dialect::Doris {
            assert_eq!(verbs(&sent), ["INSERT"]);
        } else {
            // Version 2.5 gets its keys as literals, which take two statements here.
            let is_packed = sent[1].contains("USING (SELECT CAST(f[1] AS INT)");
            let deletes = vec!["DELETE"; if is_packed { 1 } else { 2 }];
            assert_eq!(verbs(&sent[1..]), deletes);
        }
    }
}

#[test]
fn the_same_change_is_applied_again_when_it_is_needed_again() {
    for db in every_version() {
        let db = filled(db, EXPORT);
        db.run("load t.csv --sync").ok();
        assert_eq!(writes_of(&db, "load t.csv --sync"), NOTHING);

        db.sql("DELETE FROM t WHERE id > 4");
        fill(&db);
        db.run("load t.csv --sync").ok();
        assert_eq!(db.rows("t"), EXPORTED);
    }
}

#[test]
fn doris_takes_several_statements_as_one_transaction_with_no_other_privilege() {
    let db = filled(Db::simulate(Personality::Doris), NARROW_EXPORT);
    let sent = writes_of(&db, "load t.csv --sync");
    assert_eq!(verbs(&sent), ["BEGIN", "INSERT", "INSERT", "COMMIT"]);

    db.write("t.csv", "id,s\n1,newer\n2,b\n7,g\n");
    let url = db.limited_url(&["SELECT", "INSERT"], "pw");
    db.run(&format!("load t.csv --sync --atomic --url {url}"))
        .ok();
    assert_eq!(db.rows("t"), ["1|newer|1", "2|b|2", "7|g|7"]);
}

#[test]
fn a_failure_of_any_statement_leaves_a_table_of_doris_as_it_was() {
    let whole = every_doris().map(|db| filled(db, EXPORT));
    let narrow = versions([Personality::Doris]).map(|db| filled(db, NARROW_EXPORT));
    for db in whole.chain(narrow) {
        for form in ["bulk", "values"] {
            let line = format!("load t.csv --sync --batch-rows 1 --send {form}");
            for number in 0.. {
                db.frontend().script(move |seen, _| {
                    (seen >= number).then(|| Fault::Refuse("exceeds quota".into()))
                });
                if db.command(&line).output().unwrap().status.success() {
                    assert!(number > 2, "only {number} statements were sent");
                    break;
                }
                assert_eq!(
                    (db.rows("t"), staging_tables(&db)),
                    (sorted(BEFORE), vec![]),
                    "{form} {number}"
                );
            }

            db.frontend().script(|_, _| None);
            db.sql("TRUNCATE TABLE t");
            fill(&db);
        }
    }
}

#[test]
fn starrocks_writes_before_it_deletes_and_the_same_command_finishes() {
    for db in versions([Personality::StarRocks, Personality::OldStarRocks]) {
        let db = filled(db, EXPORT);
        db.run("load t.csv --sync --atomic")
            .exits(2)
            .says("drop --atomic");
        db.run("check t.csv --sync").ok().says("deletes last");
        assert_eq!(db.rows("t"), BEFORE);

        db.frontend()
            .inject_change(0, Fault::Refuse("exceeds quota".into()));
        db.run("load t.csv --sync").exits(3).says("exceeds quota");
        assert_eq!(
            db.rows("t"),
            ["1|new|1", "2|b|2", "3|c|3", "4|d|4", "5|e|5", "6|f|6"]
        );

        db.run("load t.csv --sync").ok().never_says("deletes last");
        assert_eq!(db.rows("t"), EXPORTED);
    }
}

#[test]
fn starrocks_takes_deletes_alone_as_one_step() {
    let db = filled(Db::simulate(Personality::StarRocks), "id,s,n\n1,a,1\n");
    let sent = writes_of(&db, "load t.csv --sync --atomic --batch-rows 2");
    assert_eq!(verbs(&sent), ["CREATE", "INSERT", "INSERT", "DELETE"]);
    assert_eq!(
        (db.rows("t"), staging_tables(&db)),
        (sorted(["1|a|1"]), vec![])
    );
}

#[test]
fn a_doris_without_transactions_says_when_it_needs_several_steps() {
    for db in versions([Personality::OldDoris, Personality::CloudDoris]) {
        let db = filled(db, NARROW_EXPORT);
        db.run("load t.csv --sync --atomic")
            .exits(2)
            .says("drop --atomic");
        assert_eq!(db.rows("t"), BEFORE);

        db.run("load t.csv --sync").ok().says("deletes last");
        assert_eq!(db.rows("t"), NARROW_EXPORTED);
    }
}

#[test]
fn an_update_that_would_reset_other_columns_is_refused_before_any_write() {
    let on_read = ",\"enable_unique_key_merge_on_write\"=\"false\"";
    for (personality, key, property, reason) in [
        (
            Personality::Doris,
            "UNIQUE KEY(id)",
            on_read,
            "merge-on-write",
        ),
        (
            Personality::OldDoris,
            "UNIQUE KEY(id)",
            on_read,
            "merge-on-write",
        ),
        (
            Personality::Doris,
            "UNIQUE KEY(id) CLUSTER BY(n)",
            "",
            "CLUSTER BY",
        ),
        (Personality::StarRocks, "UNIQUE KEY(id)", "", "primary-key"),
        (
            Personality::OldStarRocks,
            "PRIMARY KEY(id)",
            "",
            "before 3.3",
        ),
    ] {
        let db = Db::simulate(personality);
        create_with(&db, COLUMNS, key, "", property);
        fill(&db);

        db.write("t.csv", NARROW_EXPORT);
        for command in ["check", "load"] {
            db.run(&format!("{command} t.csv --sync"))
                .exits(2)
                .says(reason)
                .says("`n`");
        }
        assert_eq!(db.rows("t"), BEFORE);

        db.write("t.csv", EXPORT);
        db.run("load t.csv --sync").ok();
        assert_eq!(db.rows("t"), EXPORTED);
    }
}

#[test]
fn the_plan_of_doris_overrules_the_definition() {
    let db = filled(Db::simulate(Personality::Doris), NARROW_EXPORT);
    let proxy = db.proxy(|sql| {
        let is_setting = sql == "SET enable_unique_key_partial_update=true";
        is_setting.then_some(Mishap::Rewrite("true", "false"))
    });
    let url = db.url_through(proxy.port());
    db.run(&format!("load t.csv --sync --url {url}"))
        .exits(2)
        .says("whole rows");

    let name = (db.name.clone(), "t".to_owned());
    db.frontend()
        .state()
        .tables
        .get_mut(&name)
        .unwrap()
        .has_synchronous_view = true;
    db.run("load t.csv --sync")
        .exits(2)
        .says("materialized view");
    assert_eq!(db.rows("t"), BEFORE);
}

#[test]
fn an_update_keeps_computed_defaults_sort_keys_and_the_inputs_of_generated_columns() {
    let columns = "id INT NOT NULL, s VARCHAR(9), n INT, m INT, at DATETIME DEFAULT CURRENT_TIMESTAMP, \
        kept INT, g INT AS (n + 1)";
    for (personality, key, sorting) in [
        (Personality::Doris, "UNIQUE KEY(id)", ""),
        (Personality::StarRocks, "PRIMARY KEY(id)", "ORDER BY(m)"),
    ] {
        let db = Db::simulate(personality);
        create_with(&db, columns, key, sorting, "");
        db.sql("INSERT INTO t VALUES (1,'a',1,2,'2020-01-01 00:00:00',3)");

        db.write("t.csv", "id,s\n1,new\n");
        db.run("load t.csv --update-only").ok();
        assert_eq!(db.rows("t"), ["1|new|1|2|2020-01-01 00:00:00|3|2"]);
    }
}

#[test]
fn a_delete_needs_no_value_for_a_required_column_of_any_type() {
    let columns = "id INT NOT NULL, b BOOLEAN NOT NULL, x DECIMAL(5,2) NOT NULL, d DATE NOT NULL, \
        at DATETIME NOT NULL, s VARCHAR(9) NOT NULL, j JSON NOT NULL, a ARRAY<INT> NOT NULL";
    for how in ["", "--batch-rows 1"] {
        for db in every_version() {
            db.create_keyed("t", columns);
            let rest = "true,1.5,'2024-01-01','2024-01-01 01:00:00','x','{}',[1]";
            db.sql(&format!(
                "INSERT INTO t VALUES (1,{rest}),(2,{rest}),(3,{rest})"
            ));

            db.write("t.csv", "id,op\n1,d\n3,d\n");
            db.run(&format!("load t.csv --delete-when \"op = 'd'\" {how}"))
                .ok();
            assert_eq!(db.lines_of("SELECT id FROM t"), ["2"]);
        }
    }
}

#[test]
fn keys_of_several_columns_are_deleted_by_all_of_their_parts() {
    let columns = "id INT NOT NULL, s VARCHAR(9) NOT NULL, n INT";
    for how in ["values", "bulk"] {
        for db in every_version() {
            let model = if db.dialect == Dialect::Doris {
                "UNIQUE"
            } else {
                "PRIMARY"
            };
            db.create_as("t", columns, &format!("{model} KEY(id, s)"));
            db.sql("INSERT INTO t VALUES (1,'a',1),(1,'it''s',2),(2,'a',3),(2,'it''s',4)");

            db.write("t.csv", "id,s,n\n1,a,1\n2,it's,4\n");
            db.run(&format!("load t.csv --sync --send {how}")).ok();
            assert_eq!(db.rows("t"), ["1|a|1", "2|it's|4"]);
        }
    }

    let db = Db::simulate(Personality::StarRocks);
    db.create_as("t", columns, "UNIQUE KEY(id, s)");
    db.sql("INSERT INTO t VALUES (1,'a',1),(1,'b',2)");
    db.write("t.csv", "id,s,n\n1,a,9\n");
    db.run("load t.csv --sync")
        .exits(2)
        .says("primary-key table");
    assert_eq!(db.rows("t"), ["1|a|1", "1|b|2"]);
}

#[test]
fn new_rows_get_the_targets_own_ids_and_times_beside_deletes() {
    let columns = "id INT NOT NULL, s VARCHAR(9), serial BIGINT NOT NULL AUTO_INCREMENT, \
        at DATETIME DEFAULT CURRENT_TIMESTAMP";
    for how in ["", "--batch-rows 1", "--batch-rows 1 --send values"] {
        for db in simulated() {
            db.create_keyed("t", columns);
            db.sql("INSERT INTO t (id,s) VALUES (1,'a'),(2,'b')");

            db.write("t.csv", "id,s\n1,a\n3,c\n4,d\n");
            db.run(&format!("load t.csv --sync {how}")).ok();
            assert_eq!(
                db.lines_of("SELECT id FROM t WHERE at IS NOT NULL"),
                ["1", "3", "4"]
            );

            let mut serials = db.lines_of("SELECT serial FROM t");
            serials.dedup();
            assert_eq!(serials.len(), 3, "{how}");
        }
    }
}

#[test]
fn a_delete_wins_against_the_sequence_column() {
    let property = ",\"function_column.sequence_col\"=\"n\"";
    for how in ["", "--batch-rows 1", "--batch-rows 1 --send values"] {
        for db in every_doris() {
            create_with(&db, COLUMNS, "UNIQUE KEY(id)", "", property);
            fill(&db);

            db.write("t.csv", "id,s,n,op\n1,x,9,u\n2,x,1,u\n3,x,2,d\n4,x,9,d\n");
            db.run(&format!("load t.csv --delete-when \"op = 'd'\" {how}"))
                .ok();
            assert_eq!(db.rows("t"), ["1|x|9", "2|b|2", "3|c|3"]);

            db.write("export.csv", "id,s,n\n1,x,9\n");
            db.run(&format!("load export.csv -t t --sync {how}")).ok();
            assert_eq!(db.rows("t"), ["1|x|9"]);
        }
    }
}

#[test]
fn a_hidden_sequence_column_orders_updates_and_deletes() {
    for db in every_doris() {
        let property = ",\"function_column.sequence_type\"=\"int\"";
        create_with(
            &db,
            "id INT NOT NULL, s VARCHAR(9)",
            "UNIQUE KEY(id)",
            "",
            property,
        );
        db.sql("INSERT INTO t (id,s,__DORIS_SEQUENCE_COL__) VALUES (1,'a',5),(2,'b',5),(3,'c',5)");

        db.write(
            "t.csv",
            "id,s,__DORIS_SEQUENCE_COL__,op\n1,x,6,u\n2,x,4,u\n3,x,6,d\n",
        );
        db.run("load t.csv --delete-when \"op = 'd'\"").ok();
        assert_eq!(db.rows("t"), ["1|x", "2|b"]);
    }
}

#[test]
fn a_row_that_loses_to_its_own_tombstone_is_no_success() {
    let db = Db::simulate(Personality::Doris);
    create_with(
        &db,
        COLUMNS,
        "UNIQUE KEY(id)",
        "",
        ",\"function_column.sequence_col\"=\"n\"",
    );
    fill(&db);
    db.sql("DELETE FROM t WHERE id = 4");

    db.write("t.csv", "id,s,n\n4,older,1\n");
    let output = db
        .command("load t.csv --on-duplicate update")
        .output()
        .unwrap();
    assert!(!output.status.success(), "{output:?}");
    assert_eq!(db.rows("t"), BEFORE[..3]);
}

#[test]
fn starrocks_shows_a_missing_privilege_to_delete_before_it_writes() {
    let db = filled(Db::simulate(Personality::StarRocks), EXPORT);
    let url = db.limited_url(&["SELECT", "INSERT"], "pw");
    db.run(&format!("load t.csv --sync --url {url}"))
        .exits(3)
        .says("DELETE");
    assert_eq!(db.rows("t"), BEFORE);
}

#[test]
fn a_load_after_a_partial_update_replaces_whole_rows() {
    let db = Db::simulate(Personality::Doris);
    db.create_keyed(
        "t",
        "id INT NOT NULL, s VARCHAR(9), at DATETIME DEFAULT CURRENT_TIMESTAMP",
    );
    db.sql("INSERT INTO t VALUES (1,'a','2020-01-01 00:00:00')");
    db.write("first.csv", "id,s\n1,b\n");
    db.write("second.csv", "id,s\n1,c\n");

    // One loader keeps its connections, and a packed load leaves the column with the time out.
    let loader = db.loader();
    let mut options = db.options();
    options.send = rowferry::Form::Bulk;
    options.update_only = true;
    loader
        .load(
            "t",
            &[rowferry::Input::file(db.path("first.csv")).unwrap()],
            &options,
        )
        .unwrap();
    assert_eq!(db.rows("t"), ["1|b|2020-01-01 00:00:00"]);

    options.update_only = false;
    loader
        .load(
            "t",
            &[rowferry::Input::file(db.path("second.csv")).unwrap()],
            &options,
        )
        .unwrap();
    assert_eq!(
        db.lines_of("SELECT s FROM t WHERE at > '2021-01-01 00:00:00'"),
        ["c"]
    );
}

#[test]
fn a_lost_statement_or_reply_ends_with_the_right_table() {
    for mishap in [Mishap::CutBefore, Mishap::CutAfter] {
        for (personality, verb) in [
            (Personality::Doris, "INSERT"),
            (Personality::Doris, "COMMIT"),
            (Personality::OldDoris, "INSERT"),
            (Personality::StarRocks, "INSERT"),
            (Personality::StarRocks, "DELETE"),
        ] {
            let db = filled(Db::simulate(personality), NARROW_EXPORT);
            run_through(&db, &db.proxy_once(verb, 0, mishap), "load t.csv --sync");
            assert_eq!(db.rows("t"), NARROW_EXPORTED, "{verb} {mishap:?}");
        }
    }
}

#[test]
fn a_run_waits_for_the_change_of_a_killed_one_and_then_undoes_it() {
    for fault in [Fault::Slow(UNTIL_ENDED), Fault::SlowParse(UNTIL_ENDED)] {
        for keeps_journal in [true, false] {
            for db in simulated() {
                let db = filled(db, "id,s,n\n1,stale,1\n");
                db.frontend().inject(0, fault.clone());
                kill_when(&db, "load t.csv --on-duplicate update", || {
                    db.frontend().delayed() == 1
                });
                if !keeps_journal {
                    db.lose_journal();
                }

                // Against the table as it is now, this file has nothing to write.
                db.write("t.csv", "id,s,n\n1,a,1\n");
                let rerun = Waiting::start(&db, "load t.csv --on-duplicate update", "still");
                db.frontend().end_delays();
                rerun.finish().ok();
                assert_eq!(db.rows("t"), BEFORE, "{fault:?}");
            }
        }
    }
}

#[test]
fn a_change_that_no_list_shows_yet_is_waited_out() {
    for db in simulated() {
        let db = filled(db, "id,s,n\n1,stale,1\n");
        db.frontend().state().hides_labels = true;
        db.frontend().inject(0, Fault::SlowParse(UNTIL_ENDED));
        let line = "load t.csv --on-duplicate update --timeout 4s";
        kill_when(&db, line, || db.frontend().delayed() == 1);

        db.write("t.csv", "id,s,n\n1,a,1\n");
        let rerun = Waiting::start(&db, line, "may still reach the server");
        db.frontend().end_delays();
        rerun.finish().ok();
        assert_eq!(db.rows("t"), BEFORE);
    }
}

#[test]
fn a_run_waits_for_the_delete_of_a_killed_one_and_then_restores_its_rows() {
    let db = filled(Db::simulate(Personality::StarRocks), "id,s,n\n1,a,1\n");
    db.frontend().inject_change(0, Fault::Slow(UNTIL_ENDED));
    kill_when(&db, "load t.csv --sync --send bulk", || {
        db.frontend().delayed() == 1
    });

    db.write("t.csv", "id,s,n\n1,a,1\n2,b,2\n3,c,3\n4,d,4\n");
    let rerun = Waiting::start(&db, "load t.csv --sync", "may still be changing");
    db.frontend().end_delays();
    rerun.finish().ok();
    assert_eq!(db.rows("t"), BEFORE);
}

/// Leaves a change that is committed and cannot be read, and a file that would undo it.
fn with_unpublished_change(db: Db) -> Db {
    let db = filled(db, "id,s,n\n1,stale,1\n");
    db.frontend().inject(0, Fault::SlowPublish(UNTIL_ENDED));
    db.run("load t.csv --on-duplicate update --timeout 1s")
        .exits(3);

    db.write("t.csv", "id,s,n\n1,a,1\n");
    db
}

#[test]
fn a_run_waits_until_an_earlier_change_can_be_read() {
    for db in simulated().map(with_unpublished_change) {
        let rerun = Waiting::start(&db, "load t.csv --on-duplicate update", "read yet");
        db.frontend().state().publish_all();
        rerun.finish().ok();
        assert_eq!(db.rows("t"), BEFORE);
    }
}

#[test]
fn no_version_calls_a_table_right_while_an_earlier_change_cannot_be_read() {
    for db in other_versions().map(with_unpublished_change) {
        db.run("load t.csv --on-duplicate update --timeout 1s")
            .exits(3)
            .says("cannot be read yet");
    }
}
