//! Changes by key together with the other options of a load.

use super::{FEED, UPSERT, changes, load_stops, stops, table};
use crate::support::db::{Db, real_servers};

const COLUMNS: &str = "id INT PRIMARY KEY, v INT CHECK (v >= 0), own INT";
const STORED: &str = "(1, 1, 7), (2, 2, 8), (3, 3, 9)";

#[test]
fn an_upsert_after_a_removal_keeps_nothing_of_the_removed_rows() {
    for db in real_servers() {
        db.write("t.csv", "id,v\n1,1\n3,5\n3,30\n");
        db.write("bad.csv", "id,v\n1,10\n3,-1\n");

        for (how, wanted) in [
            ("--truncate", ["1|1|~", "3|30|~"]),
            ("--clear 'DELETE FROM t WHERE id < 3'", ["1|1|~", "3|30|9"]),
        ] {
            table(&db, COLUMNS, STORED);
            load_stops(&db, &format!("bad.csv {UPSERT} {how}"), 1).says("bad.csv:3");

            for _ in 0..2 {
                db.run(&format!("load t.csv {UPSERT} {how}")).ok();
                assert_eq!(db.rows("t"), wanted, "{how}");
            }
        }
    }
}

#[test]
fn an_atomic_upsert_is_all_or_nothing() {
    for db in real_servers() {
        table(&db, COLUMNS, STORED);
        db.write("t.csv", "id,v\n1,10\n4,40\n5,50\n3,-1\n");
        let upsert = format!("t.csv {UPSERT} --atomic --batch-rows 1");
        load_stops(&db, &upsert, 1).says("t.csv:5");

        db.run(&format!("load {upsert} --max-rejects 1")).ok();
        assert_eq!(
            db.rows("t"),
            ["1|10|7", "2|2|8", "3|3|9", "4|40|~", "5|50|~"]
        );
    }
}

#[test]
fn an_upsert_of_a_corrected_file_replaces_that_files_rows() {
    for db in real_servers() {
        table(&db, "id INT PRIMARY KEY, v INT, file VARCHAR(200)", "");
        let upsert = |name: &str| {
            db.run(&format!("load {name} -t t {UPSERT} --file-column file"))
                .ok();
            db.lines_of("SELECT id, v, right(file, 5) FROM t")
        };

        db.write("a.csv", "id,v\n0,1\n1,1\n2,1\n3,1\n");
        db.write("b.csv", "id,v\n3,2\n4,2\n");
        upsert("a.csv");
        assert_eq!(
            upsert("b.csv"),
            [
                "0|1|a.csv",
                "1|1|a.csv",
                "2|1|a.csv",
                "3|2|b.csv",
                "4|2|b.csv"
            ]
        );

        db.write("a.csv", "id,v\n0,1\n1,5\n");
        for _ in 0..2 {
            assert_eq!(
                upsert("a.csv"),
                ["0|1|a.csv", "1|5|a.csv", "3|2|b.csv", "4|2|b.csv"]
            );
        }
    }
}

#[test]
fn a_table_is_created_with_the_key_of_the_changes() {
    for db in real_servers() {
        db.write("t.csv", "op,id,v\nI,1,a\nI,2,b\nU,1,c\nD,2,\n");
        db.run(&format!("load t.csv --create {FEED}"))
            .exits(2)
            .says("--key");
        assert!(!db.tables().contains(&"t".to_owned()));

        let feed = format!("t.csv --create --key id {FEED}");
        db.run(&format!("check {feed}")).ok().says("1 inserted");
        db.run(&format!("load {feed}")).ok().says("1 inserted");

        // The field of the condition may be data, so it gets a column too.
        assert_eq!(db.rows("t"), ["U|1|c"]);

        // The table's own key now serves.
        db.write("all.csv", "id,v\n1,d\n3,e\n");
        changes(&db, "all.csv --sync --create", [1, 1, 0, 0]);
    }
}

#[test]
fn an_added_column_is_filled_in_the_rows_that_are_there() {
    for db in real_servers() {
        table(&db, COLUMNS, STORED);
        db.write("t.csv", "op,id,extra\nU,1,x\nU,2,\\N\nD,3,\n");

        changes(&db, &format!("t.csv {FEED} --add-columns"), [0, 1, 1, 1]);
        assert_eq!(db.rows("t"), ["1|1|7|x", "2|2|8|~"]);
    }
}

#[test]
fn an_upsert_inserts_each_record_without_a_key_once() {
    for db in real_servers() {
        table(&db, "code INT UNIQUE, v INT", "(1, 1), (NULL, 0)");
        let upsert = format!("load t.jsonl {UPSERT}");
        let mut text = "{\"v\":5}\n{\"code\":1,\"v\":10}\n{\"code\":null,\"v\":5}\n".to_owned();
        db.write("t.jsonl", &text);
        stops(&db, "t.jsonl --update-only", 1)
            .says("t.jsonl:1")
            .says("t.jsonl:3");

        db.run(&upsert).ok().says("2 inserted, 1 updated");
        db.sql("UPDATE t SET v = 11 WHERE code = 1");
        db.run(&upsert).ok().says("0 inserted, 1 updated");
        assert_eq!(db.rows("t"), ["1|10", "~|0", "~|5", "~|5"]);

        text += "{\"v\":6}\n";
        db.write("t.jsonl", &text);
        db.run(&upsert).ok().says("1 inserted, 0 updated");
        assert_eq!(db.rows("t"), ["1|10", "~|0", "~|5", "~|5", "~|6"]);
    }
}

#[test]
fn an_export_may_come_from_a_pipe_or_a_query() {
    for db in real_servers() {
        table(&db, COLUMNS, STORED);
        db.shell("printf 'id,v\\n1,1\\n2,20\\n' | rowferry load - -t t --sync --verify")
            .ok();
        assert_eq!(db.rows("t"), ["1|1|7", "2|20|8"]);

        let query = "SELECT 2 AS id, 21 AS v UNION SELECT 4, 40";
        db.run(&format!(
            "copy --from {} --query '{query}' -t t --sync",
            db.url
        ))
        .ok();
        assert_eq!(db.rows("t"), ["2|21|8", "4|40|~"]);
    }
}

#[test]
fn options_that_contradict_each_other_are_refused() {
    let db = Db::mysql();
    table(&db, COLUMNS, STORED);
    db.write("t.csv", "id,v\n1,10\n");

    for (options, complaint) in [
        ("--sync --truncate", "--truncate"),
        ("--update-only --clear 'DELETE FROM t'", "--clear"),
        ("--sync --on-duplicate skip", "skip"),
        ("--within 'id > 0'", "--sync"),
        ("--max-deletes 1", "--max-deletes"),
        ("--sync --max-deletes 101%", "--max-deletes"),
        ("--sync --max-deletes some", "--max-deletes"),
        ("--delete-when 'op ='", "--delete-when"),
    ] {
        load_stops(&db, &format!("t.csv {options}"), 2).says(complaint);
    }
    stops(&db, "t.csv --sync --order-by nothing", 1).says("nothing");
}
