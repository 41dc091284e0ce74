//! Stream Load's spellings for deletes, partial updates and sequence columns, through `run`.

use rowferry::Dialect;
use serde_json::{Value, json};

use crate::sources::job;
use crate::support::db::{Db, local};
use crate::support::frontend::Personality;
use crate::support::run::Outcome;

const COLUMNS: &str = "id INT NOT NULL, s VARCHAR(20), n INT DEFAULT '7'";
const BEFORE: [&str; 2] = ["1|a|10", "2|b|20"];

/// Runs a job with these keys over this data, which has commas unless it is JSON.
fn run(db: &Db, mut keys: Value, data: &str) -> Outcome {
    if data.starts_with('{') {
        keys["format"] = "json".into();
    } else {
        keys["column_separator"] = ",".into();
    }
    if db.is_postgres() {
        keys["url"] = "http://127.0.0.1:8030/api/public/t/_stream_load".into();
    }

    job(db, keys);
    db.write("data.txt", data);
    db.run(&format!("run job --url {}", db.url))
}

fn refill(db: &Db) {
    db.sql("DROP TABLE IF EXISTS t");
    db.create_keyed("t", COLUMNS);
    db.lose_journal();
    db.sql("INSERT INTO t VALUES (1, 'a', 10), (2, 'b', 20)");
}

/// Each case is a job's keys, its data, and the rows that it leaves of [`BEFORE`].
fn assert_cases(dbs: impl Iterator<Item = Db>, cases: &[(Value, &str, &[&str])]) {
    for db in dbs {
        for (number, (keys, data, wanted)) in cases.iter().enumerate() {
            refill(&db);
            let mut keys = keys.clone();
            keys["label"] = format!("case_{number}").into();

            for _ in 0..2 {
                run(&db, keys.clone(), data).ok();
                assert_eq!(db.rows("t"), *wanted, "{keys} on {}", db.flavour());
            }
        }
    }
}

#[test]
fn a_merge_deletes_and_replaces_whole_rows_in_each_of_doris_spellings() {
    let merged: &[&str] = &["2|new|7", "3|c|7"];
    let csv = "1,x,1\n2,new,0\n3,c,0\n";
    let json = r#"{"id":1,"__DORIS_DELETE_SIGN__":1} {"id":2,"s":"new","__DORIS_DELETE_SIGN__":"0"} {"id":3,"s":"c"}"#;
    let hidden = json!({"hidden_columns": "__DORIS_DELETE_SIGN__"});

    assert_cases(
        local(),
        &[
            (
                json!({"columns": "id,s,gone", "merge_type": "merge", "delete": "gone = 1"}),
                csv,
                merged,
            ),
            (
                json!({"columns": "id,s,__DORIS_DELETE_SIGN__"}),
                csv,
                merged,
            ),
            (
                json!({"columns": "id, s, gone, `__DORIS_DELETE_SIGN__` = gone IN (1, 2)"}),
                csv,
                merged,
            ),
            (hidden.clone(), json, merged),
            (hidden, "1,x,0,true\n2,new,7,false\n3,c,7,0\n", merged),
            (
                json!({"columns": "id", "merge_type": "DELETE"}),
                "1\n9\n",
                &["2|b|20"],
            ),
        ],
    );
}

#[test]
fn the_flag_of_starrocks_is_a_field_a_key_or_a_constant() {
    let merged: &[&str] = &["2|new|7"];
    let csv = "1,x,1\n2,new,0\n";

    assert_cases(
        local().filter(|db| db.dialect != Dialect::Doris),
        &[
            (json!({"columns": "id,s,__op"}), csv, merged),
            (json!({"columns": "id,s,kind,__op=kind"}), csv, merged),
            (json!({}), r#"{"id":1,"__op":1} {"id":2,"s":"new"}"#, merged),
            (json!({"columns": "__op='delete'"}), "1,x,0\n", &["2|b|20"]),
            (
                json!({"columns": "id,s,__op='upsert'", "partial_update": true}),
                "1,x\n",
                &["1|x|10", "2|b|20"],
            ),
        ],
    );
}

#[test]
fn a_column_with_the_name_of_a_flag_deletes_nothing() {
    let db = Db::mariadb();
    db.create_keyed("t", "id INT NOT NULL, __op INT");

    run(&db, json!({}), r#"{"id":1,"__op":1}"#).ok();
    run(&db, json!({"columns": "id,__op"}), "2,1\n").ok();
    assert_eq!(db.rows("t"), ["1|1", "2|1"]);
}

#[test]
fn a_partial_update_sets_the_named_columns_or_those_that_a_record_has() {
    let updated: &[&str] = &["1|x|10", "2|b|20", "3|c|7"];
    let sparse = r#"{"id":1,"s":"x"} {"id":2,"n":0}"#;

    assert_cases(
        local(),
        &[
            (
                json!({"columns": "id,s", "partial_columns": true}),
                "1,x\n3,c\n",
                updated,
            ),
            (
                json!({"columns": "id,s", "partial_update": true, "strict_mode": true}),
                "1,x\n3,c\n",
                updated,
            ),
            (
                json!({"columns": "id,s", "unique_key_update_mode": "UPDATE_FIXED_COLUMNS"}),
                sparse,
                &["1|x|10", "2|~|20"],
            ),
            (json!({"partial_update": true}), sparse, &["1|x|7", "2|~|0"]),
            (
                json!({"unique_key_update_mode": "update_flexible_columns"}),
                r#"{"id":1,"s":"x"} {"id":1,"n":0} {"id":2,"__DORIS_DELETE_SIGN__":1}"#,
                &["1|x|0"],
            ),
            (
                json!({"columns": "id,s", "partial_columns": true, "merge_type": "MERGE", "delete": "s = 'a, b'  OR s = 'd'"}),
                "1,x\n2,d\n",
                &["1|x|10"],
            ),
        ],
    );
}

#[test]
fn a_new_key_of_a_strict_partial_update_is_inserted_only_if_the_job_says_so() {
    let db = Db::mariadb();
    for (behaviour, ratio, status, wanted) in [
        ("append", 0.5, 0, &["1|x|10", "2|b|20", "3|c|7"][..]),
        ("error", 0.5, 1, &BEFORE),
        ("", 0.0, 1, &BEFORE),
        ("", 0.5, 2, &BEFORE),
    ] {
        refill(&db);
        let keys = json!({"columns": "id,s", "partial_columns": true, "strict_mode": true,
            "max_filter_ratio": ratio, "partial_update_new_key_behavior": behaviour});

        run(&db, keys, "1,x\n3,c\n").exits(status);
        assert_eq!(db.rows("t"), wanted, "{behaviour}");
    }
}

#[test]
fn a_partial_update_that_needs_a_default_which_only_the_server_knows_is_refused() {
    let db = Db::mariadb();
    db.create_keyed("t", "id INT NOT NULL, n INT, at DATETIME DEFAULT now()");
    db.sql("INSERT INTO t VALUES (1, 10, '2001-01-01')");

    let keys = json!({"columns": "id,at", "partial_columns": true});
    run(&db, keys, r#"{"id":1}"#)
        .exits(1)
        .says("only for a new row");
    assert_eq!(db.lines_of("SELECT n, year(at) FROM t"), ["10|2001"]);
}

#[test]
fn the_greatest_value_of_a_sequence_column_or_a_merge_condition_wins() {
    let data = "1,9\n2,30\n2,20\n";
    assert_cases(
        local(),
        &[
            (
                json!({"columns": "id,n", "function_column.sequence_col": "n"}),
                data,
                &["1|a|10", "2|~|30"],
            ),
            (
                json!({"columns": "id,n", "merge_condition": "N", "partial_update": true}),
                data,
                &["1|a|10", "2|b|30"],
            ),
        ],
    );
}

#[test]
fn a_whole_row_keeps_its_id_and_a_delete_needs_its_condition_to_be_true() {
    let db = Db::mariadb();
    db.create(
        "t",
        "id INT AUTO_INCREMENT PRIMARY KEY, code INT UNIQUE, n INT",
    );
    db.sql("INSERT INTO t VALUES (1, 5, 1), (2, 6, 1), (3, 7, 1)");

    run(&db, json!({"columns": "code,n,__op"}), "5,9,0\n").ok();
    let keys = json!({"columns": "id,n", "merge_type": "DELETE", "where": "n > 1"});
    run(&db, keys, "2,\\N\n3,2\n").ok();
    assert_eq!(db.rows("t"), ["1|5|9", "2|6|1"]);
}

#[test]
fn sparse_records_meet_a_sequence_column_in_the_order_of_the_input() {
    let db = Db::simulate(Personality::Doris);
    db.sql(
        r#"CREATE TABLE t (id INT, a INT, b INT, at INT) UNIQUE KEY(id) DISTRIBUTED BY HASH(id) BUCKETS 1
           PROPERTIES ("replication_num" = "1", "enable_unique_key_merge_on_write" = "true",
                       "function_column.sequence_col" = "at")"#,
    );
    db.sql("INSERT INTO t VALUES (1, 0, 0, 10), (2, 0, 0, 10)");

    let records = [
        json!({"id": 1, "a": 1, "at": 20}),
        json!({"id": 1, "b": 1, "at": 12}),
        json!({"id": 2, "a": 1, "at": 70}),
        json!({"id": 2, "a": 2}),
    ];
    db.write("t.jsonl", records.map(|it| format!("{it}\n")).concat());
    db.run("load t.jsonl --update-only").ok();
    assert_eq!(db.rows("t"), ["1|1|0|20", "2|2|0|70"]);

    // A second application of these would leave `a` at 5.
    let records = [
        json!({"id": 1, "a": 5}),
        json!({"id": 1, "a": 6, "at": 30}),
        json!({"id": 1, "b": 7, "at": 40}),
    ];
    db.write("t.jsonl", records.map(|it| format!("{it}\n")).concat());
    let load = db.run("load t.jsonl --update-only");
    load.exits(1).says("t.jsonl:3").says("no sequence value");
}

#[test]
fn the_sequence_field_fills_the_hidden_column_of_doris() {
    let db = Db::simulate(Personality::Doris);
    db.sql(
        r#"CREATE TABLE t (id INT, s VARCHAR(9)) UNIQUE KEY(id) DISTRIBUTED BY HASH(id) BUCKETS 1
           PROPERTIES ("replication_num" = "1", "function_column.sequence_type" = "int")"#,
    );

    let mut keys = json!({"columns": "id,s,at", "function_column.sequence_col": "at"});
    run(&db, keys.clone(), "1,late,5\n1,early,4\n2,b,5\n3,c,5\n").ok();

    let unordered = json!({"columns": "id", "merge_type": "DELETE"});
    run(&db, unordered, "1\n")
        .exits(2)
        .says("needs `function_column.sequence_col`");

    keys["merge_type"] = "DELETE".into();
    run(&db, keys, "2,,4\n3,,6\n").ok();
    assert_eq!(db.lines_of("SELECT id, s FROM t"), ["1|late", "2|b"]);
}

#[test]
fn what_has_no_exact_meaning_is_refused_with_the_reason() {
    let db = Db::simulate(Personality::Doris);
    refill(&db);

    for (keys, complaint) in [
        (json!({"merge_type": "MERGE"}), "needs a condition"),
        (json!({"delete": "id = 1"}), "needs the `merge_type` MERGE"),
        (json!({"merge_type": "UPSERT"}), "APPEND, DELETE or MERGE"),
        (
            json!({"merge_type": "MERGE", "delete": "abs(id) = 1"}),
            "cannot evaluate",
        ),
        (
            json!({"merge_type": "DELETE", "columns": "id,s,__DORIS_DELETE_SIGN__"}),
            "in two ways",
        ),
        (
            json!({"merge_type": "DELETE", "merge_condition": "n"}),
            "does not go with deletes",
        ),
        (json!({"columns": "id,s,__op"}), "Doris passes over it"),
        (
            json!({"columns": "id,s,at", "function_column.sequence_col": "at"}),
            "is not a column",
        ),
        (
            json!({"unique_key_update_mode": "UPDATE_FLEXIBLE_COLUMNS"}),
            "needs JSON",
        ),
        (
            json!({"columns": "n = 1", "hidden_columns": "__DORIS_DELETE_SIGN__"}),
            "name every field",
        ),
    ] {
        run(&db, keys, "1,x,1\n").exits(2).says(complaint);
    }
    assert_eq!(db.rows("t"), BEFORE);
}

#[test]
fn a_partial_update_of_doris_needs_its_columns() {
    let db = Db::mariadb();
    refill(&db);

    for keys in [
        json!({"partial_columns": true}),
        json!({"unique_key_update_mode": "UPDATE_FIXED_COLUMNS"}),
    ] {
        run(&db, keys, r#"{"id":1,"n":9}"#)
            .exits(2)
            .says("needs `columns`");
    }
    assert_eq!(db.rows("t"), BEFORE);
}

#[test]
fn a_delete_flag_that_nothing_reads_is_explained_in_the_words_of_a_job() {
    let db = Db::mariadb();
    refill(&db);

    run(&db, json!({}), r#"{"id":1,"__DORIS_DELETE_SIGN__":1}"#)
        .exits(1)
        .says("`merge_type` MERGE");
    assert_eq!(db.rows("t"), BEFORE);
}
