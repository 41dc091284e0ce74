//! Changes by key in a ReplacingMergeTree.

use crate::support::db::Db;
use crate::support::orphan::{Gate, Waiting, kill_when};
use crate::support::proxy::{Mishap, Proxy};

const PLAIN: &str = "ReplacingMergeTree ORDER BY id";
const VERSIONED: &str = "ReplacingMergeTree(ver) ORDER BY id";
const MARKED: &str = "ReplacingMergeTree(ver, gone) ORDER BY id";

const SYNC: &str = "load t.csv --sync";
const SYNCED: [&str; 3] = ["1|a|10|5", "2|new|20|5", "4|d|7|5"];

/// A table of three rows, and an export that keeps one, changes one, lacks one and adds one.
fn table(engine: &str) -> Db {
    let db = Db::own_clickhouse();
    db.sql(&format!(
        "CREATE TABLE t (id Int32, s String, own Int32 DEFAULT 7, ver UInt32 DEFAULT 5, gone UInt8 DEFAULT 0) \
         ENGINE = {engine} SETTINGS non_replicated_deduplication_window = 100"
    ));
    db.sql("INSERT INTO t (id, s, own) VALUES (1, 'a', 10), (2, 'b', 20), (3, 'c', 30)");
    db.write("t.csv", "id,s\n1,a\n2,new\n4,d\n");
    db
}

fn stored(db: &Db) -> Vec<String> {
    db.lines_of("SELECT id, s, own, ver FROM t")
}

fn counts(db: &Db, line: &str) -> [u64; 3] {
    let result = db.run(&format!("{line} --json")).ok().json();
    ["Inserted", "Updated", "Deleted"].map(|what| {
        let count = &result[format!("Number{what}Rows")];
        count.as_u64().unwrap()
    })
}

/// Whether the statement can add rows. A rehearsal cannot.
fn is_insert(sql: &str) -> bool {
    sql.starts_with("INSERT") && !sql.ends_with("WHERE 0")
}

#[test]
#[ignore = "needs the engine"]
fn a_sync_changes_only_what_differs_however_often_the_same_rows_are_needed() {
    for engine in [PLAIN, VERSIONED, MARKED] {
        let db = table(engine);
        let before = stored(&db);
        assert_eq!(counts(&db, "check t.csv --sync"), [1, 1, 1], "{engine}");
        assert_eq!(stored(&db), before);

        db.run(&format!("{SYNC} --verbose"))
            .ok()
            .says("several steps");
        assert_eq!(stored(&db), SYNCED, "{engine}");
        assert_eq!(counts(&db, SYNC), [0, 0, 0], "{engine}");

        db.sql("DELETE FROM t WHERE id = 4");
        db.sql("INSERT INTO t (id, s, own) VALUES (2, 'other', 20), (3, 'back', 0)");
        assert_eq!(counts(&db, SYNC), [1, 1, 1], "{engine}");
        assert_eq!(stored(&db), SYNCED, "{engine}");
    }
}

#[test]
#[ignore = "needs the engine"]
fn a_record_that_is_older_than_the_stored_row_is_passed_over() {
    for engine in [VERSIONED, MARKED] {
        let db = table(engine);
        db.write(
            "t.csv",
            "id,s,ver,op\n1,old,4,u\n2,,4,d\n3,,6,d\n4,late,9,u\n4,early,8,u\n",
        );

        let feed = "load t.csv --delete-when \"op = 'd'\"";
        assert_eq!(counts(&db, feed), [1, 0, 1], "{engine}");
        assert_eq!(stored(&db), ["1|a|10|5", "2|b|20|5", "4|late|7|9"]);
    }
}

#[test]
#[ignore = "needs the engine"]
fn a_version_that_the_server_gives_need_not_be_in_the_input() {
    for version in ["DEFAULT now64(6)", "MATERIALIZED now64(6)"] {
        let db = Db::own_clickhouse();
        db.sql(&format!(
            "CREATE TABLE t (id Int32, s String, ver DateTime64(6) {version}) ENGINE = {VERSIONED}"
        ));
        db.write("t.csv", "id,s\n1,a\n2,b\n");
        db.run("load t.csv").ok();

        db.write("t.csv", "id,s\n2,new\n3,c\n");
        assert_eq!(counts(&db, SYNC), [1, 1, 1], "{version}");
        assert_eq!(db.lines_of("SELECT id, s FROM t"), ["2|new", "3|c"]);
    }
}

#[test]
#[ignore = "needs the engine"]
fn a_mark_of_deletion_is_written_with_the_whole_row_and_a_view_sees_it() {
    let db = table(MARKED);
    db.create("seen", "id Int32, s String, gone UInt8");
    db.sql("CREATE MATERIALIZED VIEW v TO seen AS SELECT id, s, gone FROM t");

    db.run(SYNC).ok();
    assert_eq!(db.rows("seen"), ["2|new|0", "3|c|1", "4|d|0"]);
}

#[test]
#[ignore = "needs the engine"]
fn records_with_a_mark_of_deletion_load_plainly_or_as_deletes_and_never_as_updates() {
    let marks = "id,s,ver,gone\n1,,6,1\n2,new,6,0\n";
    for options in ["--no-compare", "--delete-when 'gone = 1'"] {
        let db = table(MARKED);
        db.write("t.csv", marks);
        db.run("load t.csv --on-duplicate update")
            .exits(2)
            .says("--delete-when 'gone = 1'");

        for _ in 0..2 {
            db.run(&format!("load t.csv {options}")).ok();
            assert_eq!(db.lines_of("SELECT id, s FROM t"), ["2|new", "3|c"]);
        }
    }
}

#[test]
#[ignore = "needs the engine"]
fn a_row_that_a_newer_mark_would_hide_is_refused_before_any_write() {
    let db = table(MARKED);
    db.sql("INSERT INTO t VALUES (4, '', 0, 6, 1)");
    let before = stored(&db);

    db.run(SYNC).exits(2).says("the key (4) as deleted");
    assert_eq!(stored(&db), before);

    db.write("t.csv", "id,s,ver\n4,d,6\n");
    assert_eq!(counts(&db, "load t.csv --on-duplicate update"), [1, 0, 0]);
}

#[test]
#[ignore = "needs the engine"]
fn keys_and_values_of_every_type_are_found_and_kept() {
    let db = Db::own_clickhouse();
    let uuid = "00000000-0000-0000-0000-00000000000";
    let (one_uuid, other_uuid) = (format!("{uuid}1"), format!("{uuid}2"));
    for (ty, one, other) in [
        ("String", r"a\'b", "A"),
        ("LowCardinality(Nullable(String))", "a", "b"),
        ("FixedString(2)", "ab", "ac"),
        ("UInt64", "18446744073709551615", "18446744073709551614"),
        ("Int256", "-18446744073709551617", "-18446744073709551616"),
        (
            "Decimal(30,2)",
            "12345678901234567.01",
            "12345678901234567.02",
        ),
        ("Float64", "945.2706955539223", "945.2706955539225"),
        ("Nullable(Float32)", "0.1", "0.2"),
        ("Bool", "true", "false"),
        ("Date32", "1950-01-01", "2024-01-01"),
        (
            "DateTime('America/New_York')",
            "2024-11-03T01:30:00-04:00",
            "2024-11-03T01:30:00-05:00",
        ),
        (
            "DateTime64(9,'Asia/Tokyo')",
            "1960-01-01 00:00:00.000000001",
            "1960-01-01 00:00:00.000000002",
        ),
        ("Enum8('a' = 1, 'b' = 2)", "a", "b"),
        ("UUID", &one_uuid, &other_uuid),
        ("IPv4", "10.0.0.1", "10.0.0.2"),
        ("IPv6", "::1", "::2"),
    ] {
        // A key of one column is spelt in another way than a key of several.
        for key in ["k", "(n, k)"] {
            db.sql(&format!(
                "CREATE OR REPLACE TABLE t (n Int8, k {ty}, v {ty}, own {ty}) \
                 ENGINE = ReplacingMergeTree ORDER BY {key} SETTINGS allow_nullable_key = 1"
            ));
            let rows = format!("1,{one},{one},{one}\n1,{other},{one},{one}\n");
            db.write("t.csv", format!("n,k,v,own\n{rows}"));
            db.run("load t.csv").ok();

            db.write("t.csv", format!("n,k,v\n1,{one},{other}\n"));
            assert_eq!(counts(&db, SYNC), [0, 1, 1], "{ty}");

            db.write("t.csv", format!("n,k,v,own\n1,{one},{other},{one}\n"));
            db.run("verify t.csv").ok();
            assert_eq!(db.lines_of("SELECT count() FROM t"), ["1"], "{ty}");
        }
    }
}

#[test]
#[ignore = "needs the engine"]
fn an_update_gives_nested_and_computed_values_and_keeps_those_that_no_file_could_give() {
    let db = Db::own_clickhouse();
    db.sql(&format!(
        "CREATE TABLE t (id Int32, m Map(String, Array(UInt8)), f Array(Nullable(Float64)), n Int8, own Tuple(Int8, String), \
         twice Int32 MATERIALIZED n * 2) ENGINE = {PLAIN}"
    ));
    db.sql("INSERT INTO t VALUES (1, {}, [], 0, (1, 'x'))");
    db.write(
        "t.jsonl",
        r#"{"id":1,"m":{"k":[1,255]},"f":[0.1,null],"a":-3}"#,
    );

    db.run("load t.jsonl --update-only --columns 'id, m, f, a, n = abs(a + 0)'")
        .ok();
    assert_eq!(
        db.lines_of("SELECT *, twice FROM t"),
        ["1|{'k':[1,255]}|[0.1,NULL]|3|(1,'x')|6"]
    );
}

#[test]
#[ignore = "needs the engine"]
fn a_partial_update_that_asks_for_a_computed_default_resets_no_other_column() {
    let db = table(PLAIN);
    db.sql("ALTER TABLE t ADD COLUMN at DateTime DEFAULT now()");
    let keys = serde_json::json!({"format": "json", "columns": "id,s,at", "partial_columns": true});
    crate::sources::job(&db, keys);
    let line = format!("run job --url {}", db.url);

    db.write("data.txt", r#"{"id":1,"s":"x"}"#);
    db.run(&line);
    assert_eq!(db.lines_of("SELECT own FROM t"), ["10", "20", "30"]);

    db.write("data.txt", r#"{"id":1,"s":"x","at":"2024-01-01 00:00:00"}"#);
    db.run(&line).ok();
    assert_eq!(stored(&db)[0], "1|x|10|5");
}

#[test]
#[ignore = "needs the engine"]
fn a_sync_deletes_many_keys_with_times_and_those_with_null() {
    let db = Db::own_clickhouse();
    db.sql(
        "CREATE TABLE t (id Nullable(Int32), at DateTime('UTC')) ENGINE = ReplacingMergeTree ORDER BY (id, at) \
         SETTINGS allow_nullable_key = 1",
    );
    db.sql("INSERT INTO t SELECT nullIf(number, 7), number FROM numbers(30000)");
    db.write("t.csv", "id,at\n0,1970-01-01 00:00:00\n");

    db.run(&format!("{SYNC} --max-deletes 100%")).ok();
    assert_eq!(db.lines_of("SELECT id FROM t"), ["0"]);
}

#[test]
#[ignore = "needs the engine"]
fn what_cannot_be_exact_is_refused_before_any_write() {
    for (engine, preparation, complaint) in [
        ("MergeTree ORDER BY id", "SELECT 1", "key"),
        (
            "ReplacingMergeTree PARTITION BY own ORDER BY id",
            "SELECT 1",
            "partitioned by no others",
        ),
        (
            PLAIN,
            "ALTER TABLE t ADD COLUMN raw String EPHEMERAL",
            "must also give `own`",
        ),
        (
            PLAIN,
            "CREATE MATERIALIZED VIEW v ENGINE = Log AS SELECT id FROM t",
            "materialized view",
        ),
        (
            PLAIN,
            "CREATE ROW POLICY p ON t USING id < 3 TO ALL",
            "policy",
        ),
    ] {
        let db = table(engine);
        db.sql(preparation);
        db.run(SYNC).exits(2).says(complaint);

        db.sql("DROP ROW POLICY IF EXISTS p ON t");
        assert_eq!(stored(&db), ["1|a|10|5", "2|b|20|5", "3|c|30|5"]);
    }
}

#[test]
#[ignore = "needs the engine"]
fn an_account_that_could_not_finish_the_deletes_writes_nothing() {
    for (statement, mishap, complaint) in [
        ("CHECK GRANT", Mishap::AnswerLines("0"), "ALTER DELETE"),
        ("system.mutations", Mishap::Refuse(497), "system.mutations"),
    ] {
        let db = table(PLAIN);
        let before = stored(&db);
        let proxy = Proxy::start(db.port, move |sql| {
            sql.contains(statement).then_some(mishap)
        });

        db.run(&format!("{SYNC} -P {}", proxy.port()))
            .exits(3)
            .says(complaint);
        assert_eq!(stored(&db), before);
    }
}

#[test]
#[ignore = "needs the engine"]
fn no_row_is_deleted_if_the_server_refuses_a_new_one() {
    let db = table(PLAIN);
    db.sql("ALTER TABLE t ADD CONSTRAINT small CHECK id < 4");

    db.run(SYNC).exits(1).says("small");
    assert_eq!(db.lines_of("SELECT id FROM t"), ["1", "2", "3"]);
}

#[test]
#[ignore = "needs the engine"]
fn a_lost_statement_or_reply_gives_a_view_each_change_once() {
    for (lost, mishap) in [(0, Mishap::CutBefore), (1, Mishap::CutAfter)] {
        let db = table(MARKED);
        db.create("seen", "id Int32");
        db.sql("CREATE MATERIALIZED VIEW v TO seen AS SELECT id FROM t");
        let inserts = std::sync::Mutex::new(0..);
        let proxy = Proxy::start(db.port, move |sql| {
            (is_insert(sql) && inserts.lock().unwrap().next() == Some(lost)).then_some(mishap)
        });

        let line = format!("{SYNC} -P {}", proxy.port());
        assert_eq!(counts(&db, &line), [1, 1, 1]);
        assert_eq!(stored(&db), SYNCED);
        assert_eq!(db.rows("seen"), ["2", "3", "4"]);
    }
}

#[test]
#[ignore = "needs the engine"]
fn the_next_run_waits_for_the_insert_of_a_killed_one() {
    let (db, gate) = (table(PLAIN), Gate::default());
    let held = gate.clone();
    let proxy = Proxy::start(db.port, move |sql| {
        if is_insert(sql) {
            held.pass();
        }
        sql.contains("system.processes")
            .then_some(Mishap::Refuse(497))
    });
    let line = format!("{SYNC} --timeout 4s -P {}", proxy.port());
    kill_when(&db, &line, || gate.is_reached());

    db.write("t.csv", "id,s\n1,a\n2,b\n3,c\n");
    let waiting = Waiting::start(&db, &line, "a batch of an earlier run");
    gate.open();
    waiting.finish().ok();
    assert_eq!(db.lines_of("SELECT id FROM t"), ["1", "2", "3"]);
}

#[test]
#[ignore = "needs the engine"]
fn the_next_run_waits_for_the_delete_of_a_killed_one() {
    let db = table(PLAIN);
    db.sql("SYSTEM STOP MERGES t");
    kill_when(&db, SYNC, || super::removing::has_mutation(&db));

    db.write("t.csv", "id,s\n3,c\n");
    let waiting = Waiting::start(&db, SYNC, "a removal of an earlier run");
    db.sql("SYSTEM START MERGES t");
    waiting.finish().ok();
    assert_eq!(stored(&db), ["3|c|7|5"]);
}

#[test]
#[ignore = "needs the engine"]
fn a_row_that_breaks_a_constraint_is_refused_by_its_own_line() {
    for options in ["", "--on-duplicate update"] {
        let db = Db::own_clickhouse();
        db.sql(&format!(
            "CREATE TABLE t (id Int32, n Int32, CONSTRAINT positive CHECK n > 0) ENGINE = {PLAIN}"
        ));
        db.create("seen", "id Int32");
        db.sql("CREATE MATERIALIZED VIEW v TO seen AS SELECT id FROM t");
        db.write("t.csv", "id,n\n1,1\n2,0\n3,3\n4,-1\n");

        db.run(&format!("load t.csv {options}"))
            .exits(1)
            .says("t.csv:3")
            .says("t.csv:5")
            .says("`positive` is violated");
        for _ in 0..2 {
            db.run(&format!("load t.csv --max-rejects 2 {options}"))
                .ok();
            assert_eq!(db.rows("t"), ["1|1", "3|3"]);
            assert_eq!(db.rows("seen"), ["1", "3"]);
        }
    }
}
