//! Files of inserts, updates and deletes: their order, and what happens when they come again.

use super::{FEED, UPSERT, changes, load_stops, stops, table};
use crate::support::NOTHING;
use crate::support::db::{Db, real_servers};

const PAIR: &str = "id INT PRIMARY KEY, v VARCHAR(9)";

#[test]
fn each_record_changes_only_what_it_gives() {
    for db in real_servers() {
        table(
            &db,
            "id INT PRIMARY KEY, name VARCHAR(9) NOT NULL, city VARCHAR(9) DEFAULT 'home', own INT",
            "(1, 'a', 'Oslo', 1), (2, 'b', 'Rome', 2), (3, 'c', 'Lima', 3), (5, 'e', 'Bern', 5), (6, 'f', NULL, 6)",
        );
        db.write(
            "t.jsonl",
            r#"{"op": "U", "id": 1, "name": "a2"}
               {"op": "D", "id": 2}
               {"op": "D", "id": 3, "name": "only its key is checked"}
               {"op": "I", "id": 3, "name": "c2"}
               {"op": "I", "id": 4, "name": "d"}
               {"op": "U", "id": 4, "city": "Kyiv"}
               {"op": "U", "id": 5, "city": null}
               {"id": 6}
               {"op": "I", "id": 7, "name": "brief"}
               {"op": "D", "id": 7}
               {"op": "D", "id": 9}"#,
        );

        changes(&db, &format!("t.jsonl {FEED}"), [1, 3, 1, 4]);
        changes(&db, &format!("t.jsonl {FEED}"), [0, 0, 0, 11]);
        assert_eq!(
            db.rows("t"),
            [
                "1|a2|Oslo|1",
                "3|c2|home|~",
                "4|d|Kyiv|~",
                "5|e|~|5",
                "6|f|~|6"
            ]
        );

        // A key that comes back is a new row, which needs the required columns.
        db.write("back.csv", "op,id,city\nD,1,\nI,1,Oslo\n");
        stops(&db, &format!("back.csv {FEED}"), 1).says("back.csv:3");

        db.write("null.csv", "op,id\nD,1\nD,\\N\n");
        stops(&db, &format!("null.csv {FEED}"), 1).says("null.csv:3");
    }
}

#[test]
fn a_row_that_comes_back_gets_the_defaults_that_the_server_works_out() {
    for db in real_servers() {
        table(
            &db,
            "id INT PRIMARY KEY, v VARCHAR(9), born DATETIME DEFAULT CURRENT_TIMESTAMP",
            "(1, 'a', '2001-01-01'), (2, 'b', '2001-01-01')",
        );
        db.write("t.csv", "op,id,v\nD,1,\nI,1,a\nU,2,c\n");

        for _ in 0..2 {
            db.run(&format!("load t.csv {FEED}")).ok();
            assert_eq!(
                db.lines_of("SELECT id, v FROM t WHERE born > '2002-01-01'"),
                ["1|a"]
            );
        }
    }
}

#[test]
fn the_newest_version_of_a_key_wins() {
    for db in real_servers() {
        table(
            &db,
            &format!("{PAIR}, version INT"),
            "(1, 'stored', 10), (2, 'stored', 10), (3, 'stored', 10), (6, 'stored', 10), (7, 'stored', NULL)",
        );
        db.write(
            "t.csv",
            "op,id,v,version\nU,1,late,9\nD,2,,9\nD,3,,11\nU,3,before,10\nU,4,newest,10\nU,4,older,9\n\
             U,5,first,1\nU,5,second,1\nU,6,tie,10\nU,7,any,-5\n",
        );

        changes(
            &db,
            &format!("t.csv {FEED} --order-by version"),
            [2, 2, 1, 2],
        );
        assert_eq!(
            db.lines_of("SELECT id, v FROM t"),
            [
                "1|stored", "2|stored", "4|newest", "5|second", "6|tie", "7|any"
            ]
        );

        db.write("blank.csv", "op,id,v,version\nU,1,x,20\nD,2,,\n");
        stops(&db, &format!("blank.csv {FEED} --order-by version"), 1).says("blank.csv:3");
    }
}

#[test]
fn records_are_ordered_by_several_fields_that_need_not_be_columns() {
    for db in real_servers() {
        table(&db, PAIR, "(1, 'stored')");
        db.write(
            "a.csv",
            "id,v,at,step\n1,last,2024-03-01T10:00:00Z,10\n1,second,2024-03-01T10:00:00Z,9\n",
        );
        db.write(
            "b.csv",
            "id,v,at,step\n1,first,2024-03-01T11:00:00+02:00,99\n",
        );

        changes(
            &db,
            &format!("a.csv b.csv {UPSERT} --order-by at,step"),
            [0, 1, 0, 0],
        );
        assert_eq!(db.rows("t"), ["1|last"]);
    }
}

#[test]
fn where_never_drops_a_delete_for_a_field_that_it_lacks() {
    for db in real_servers() {
        table(
            &db,
            PAIR,
            "(1, 'x'), (2, 'x'), (3, 'x'), (4, 'x'), (5, 'x')",
        );
        let arguments = format!("{FEED} --where \"v = 'x' AND id <> 3\"");

        db.write(
            "t.jsonl",
            r#"{"op": "D", "id": 1}
               {"op": "D", "id": 2, "v": "y"}
               {"op": "D", "id": 3}
               {"op": "U", "id": 4, "v": "y"}"#,
        );
        let load = changes(&db, &format!("t.jsonl {arguments}"), [0, 0, 1, 0]);
        assert_eq!(load.json()["NumberUnselectedRows"], 3);

        // In delimited text, a delete leaves the other fields blank.
        db.write("t.csv", "op,id,v\nD,5,\n");
        changes(&db, &format!("t.csv {arguments}"), [0, 0, 1, 0]);
        assert_eq!(db.rows("t"), ["2|x", "3|x", "4|x"]);
    }
}

#[test]
fn a_field_that_looks_like_a_delete_mark_is_never_ignored() {
    for db in real_servers() {
        table(&db, PAIR, "(1, 'a')");

        for mark in ["op", "__deleted", "_ab_cdc_deleted_at"] {
            db.write("t.csv", format!("id,v,{mark}\n1,b,1\n"));
            db.write("t.jsonl", format!(r#"{{"id":1,"v":"b","{mark}":1}}"#));

            // The field of a condition may be absent, so a slip in its name would pass in silence.
            let misspelt = "--delete-when 'opp = 1'";
            let ignoring = format!("{misspelt} --ignore-unknown");

            for file in ["t.csv", "t.jsonl"] {
                for how in ["--sync", UPSERT, misspelt, &ignoring] {
                    load_stops(&db, &format!("{file} {how}"), 1)
                        .says("--delete-when")
                        .never_says("--ignore-unknown");
                }
            }
        }
        assert_eq!(db.rows("t"), ["1|a"]);

        db.write("t.csv", "id,v,remark\n1,b,1\n");
        changes(&db, "t.csv --sync --ignore-unknown", [0, 1, 0, 0]);
    }
}

#[test]
fn the_field_of_delete_when_may_be_a_column_or_be_absent_from_a_file() {
    for db in real_servers() {
        table(
            &db,
            &format!("{PAIR}, gone INT"),
            "(1, 'a', 0), (2, 'b', 0)",
        );

        db.write("plain.csv", "id,v\n1,c\n");
        db.write("plain.jsonl", r#"{"id":3,"v":"d"}"#);
        changes(&db, &format!("plain.csv plain.jsonl {FEED}"), [1, 1, 0, 0]);

        db.write("t.csv", "id,gone\n1,2\n2,01\n");
        changes(&db, "t.csv --delete-when 'gone = 1'", [0, 1, 1, 0]);
        assert_eq!(db.rows("t"), ["1|c|2", "3|d|~"]);
    }
}

fn write_two_pieces(db: &Db) {
    table(db, PAIR, "");
    db.write("feed/2.csv", "op,id,v\nI,1,one\nI,2,one\n");
    db.write("feed/10.csv", "op,id,v\nD,1,\nU,2,two\n");
}

#[test]
fn an_old_piece_is_replayed_only_on_the_users_word() {
    for db in real_servers() {
        write_two_pieces(&db);
        changes(&db, &format!("feed {FEED}"), [1, 0, 0, 2]);

        stops(&db, &format!("feed/2.csv {FEED}"), 4)
            .says("--again")
            .says("--assume-loaded");
        changes(
            &db,
            &format!("feed/2.csv {FEED} --assume-loaded"),
            [0, 0, 0, 2],
        );
        changes(&db, &format!("feed {FEED}"), [0, 0, 0, 4]);
        assert_eq!(db.rows("t"), ["2|two"]);

        changes(&db, &format!("feed/2.csv {FEED} --again"), [1, 1, 0, 0]);
        stops(&db, &format!("feed/10.csv {FEED}"), 4);
        assert_eq!(db.rows("t"), ["1|one", "2|one"]);
    }
}

#[test]
fn a_second_file_with_the_same_records_is_new() {
    for db in real_servers() {
        write_two_pieces(&db);
        db.run(&format!("load feed -t t {FEED}")).ok();

        db.shell("cp feed/2.csv feed/11.csv").ok();
        changes(&db, &format!("feed {FEED}"), [1, 1, 0, 4]);
        changes(&db, &format!("feed {FEED}"), [0, 0, 0, 6]);
        assert_eq!(db.rows("t"), ["1|one", "2|one"]);
    }
}

#[test]
fn a_piece_has_its_receipt_though_it_changed_nothing_or_left_the_table_empty() {
    for db in real_servers() {
        table(&db, PAIR, "");
        db.write("1.csv", "op,id,v\nD,1,\n");
        db.write("2.csv", "op,id,v\nI,1,a\n");
        db.write("3.csv", "op,id,v\nU,1,b\nD,1,\n");

        changes(&db, &format!("1.csv {FEED}"), [0, 0, 0, 1]);
        changes(&db, &format!("2.csv {FEED}"), [1, 0, 0, 0]);
        stops(&db, &format!("1.csv {FEED}"), 4);

        changes(&db, &format!("3.csv {FEED}"), [0, 0, 1, 0]);
        stops(&db, &format!("2.csv {FEED}"), 4);
        assert_eq!(db.rows("t"), NOTHING);
    }
}

#[test]
fn a_file_that_has_grown_does_not_undo_another_writers_change() {
    for db in real_servers() {
        table(&db, PAIR, "");
        db.write("t.csv", "op,id,v\nI,1,a\n");
        changes(&db, &format!("t.csv {FEED}"), [1, 0, 0, 0]);
        db.write("t.csv", "op,id,v\nI,1,a\nI,2,b\n");
        changes(&db, &format!("t.csv {FEED}"), [1, 0, 0, 1]);

        db.sql("UPDATE t SET v = 'theirs' WHERE id = 1");
        db.write("t.csv", "op,id,v\nI,1,a\nI,2,b\nI,3,c\n");
        stops(&db, &format!("t.csv {FEED}"), 4);
        changes(&db, &format!("t.csv {FEED} --assume-loaded"), [1, 0, 0, 2]);
        assert_eq!(db.rows("t"), ["1|theirs", "2|b", "3|c"]);
    }
}

#[cfg(feature = "archives")]
#[test]
fn the_files_of_a_folder_or_an_archive_apply_in_natural_order() {
    let names = ["day10/1.csv", "day9/10.csv", "day9/9.csv"];
    let texts = [
        "op,id,v\nU,1,third\n",
        "op,id,v\nU,1,second\nU,2,second\n",
        "op,id,v\nU,1,first\nU,2,first\nU,3,first\n",
    ];
    let files: Vec<_> = names.into_iter().zip(texts).collect();

    for db in real_servers() {
        for (name, text) in &files {
            db.write(&format!("feed/{name}"), text);
        }
        db.write("feed.zip", crate::packages::zip(&files));
        db.shell(&format!("tar cf feed.tar -C feed {}", names.join(" ")))
            .ok();

        for input in ["feed", "feed.zip", "feed.tar"] {
            table(&db, PAIR, "");
            changes(&db, &format!("{input} {FEED}"), [3, 0, 0, 0]);
            assert_eq!(db.rows("t"), ["1|third", "2|second", "3|first"], "{input}");
        }

        table(&db, PAIR, "");
        load_stops(&db, &format!("feed/day9/10.csv feed/day9/9.csv {FEED}"), 4)
            .says("as a shell sorts names");
        changes(&db, &format!("feed/day9 {FEED}"), [3, 0, 0, 0]);
        assert_eq!(db.rows("t"), ["1|second", "2|second", "3|first"]);
    }
}

#[test]
fn a_version_is_compared_with_the_stored_one_as_its_type() {
    for db in real_servers() {
        let moment = if db.is_postgres() {
            "timestamptz"
        } else {
            "TIMESTAMP(1) NULL"
        };

        for (ty, stored, older, newer) in [
            ("DECIMAL(9,2)", "-9.5", "-10", "-9.25"),
            ("DOUBLE", "1e-5", "-1e9", "0.0001"),
            (
                "BIGINT",
                "9007199254740993",
                "9007199254740992",
                "9007199254740994",
            ),
            ("DATE", "2024-03-10", "2024/03/09", "2024/11/01"),
            (
                "DATETIME(3)",
                "2024-03-01 10:00:00.5",
                "2024-03-01 10:00:00.05",
                "2024-03-01T10:00:00.501",
            ),
            (
                moment,
                "2024-03-01 10:00:00",
                "2024-03-01T11:00:00+02:00",
                "2024-03-01T09:00:00.5-01:00",
            ),
            ("VARCHAR(20)", "0/0000A000", "0/00009FFF", "1/00000000"),
        ] {
            table(
                &db,
                &format!("{PAIR}, version {ty}"),
                &format!("(1, 'old', '{stored}'), (2, 'old', '{stored}')"),
            );
            db.write(
                "t.csv",
                format!("id,v,version\n1,new,{older}\n2,new,{newer}\n2,late,{older}\n"),
            );

            changes(
                &db,
                &format!("t.csv {UPSERT} --order-by version"),
                [0, 1, 0, 1],
            );
            assert_eq!(
                db.lines_of("SELECT id, v FROM t"),
                ["1|old", "2|new"],
                "{ty}"
            );
        }
    }
}

#[test]
fn a_version_may_be_renamed_or_computed() {
    for db in real_servers() {
        for columns in ["version = ts", "version = ts * 1"] {
            table(
                &db,
                &format!("{PAIR}, version INT"),
                "(1, 'old', 10), (2, 'old', 10), (3, 'old', 10)",
            );
            db.write("t.csv", "op,id,v,ts\nU,1,new,9\nU,2,new,11\nD,3,,9\n");

            let feed = format!("t.csv {FEED} --order-by version --columns '{columns}'");
            changes(&db, &feed, [0, 1, 0, 2]);
            assert_eq!(
                db.rows("t"),
                ["1|old|10", "2|new|11", "3|old|10"],
                "{columns}"
            );
        }
    }
}

#[test]
fn a_piece_is_known_by_its_records_and_not_by_its_name() {
    for db in real_servers() {
        table(&db, PAIR, "");

        // Each night's piece comes under one name.
        db.write("t.csv", "op,id,v\nI,1,a\n");
        changes(&db, &format!("t.csv {FEED}"), [1, 0, 0, 0]);
        db.shell("mv t.csv kept.csv").ok();
        db.write("t.csv", "op,id,v\nU,1,b\n");
        changes(&db, &format!("t.csv {FEED}"), [0, 1, 0, 0]);

        stops(&db, &format!("kept.csv {FEED}"), 4);
        db.shell(&format!("rowferry load - -t t {FEED} < kept.csv"))
            .exits(4);
        db.shell("cp kept.csv t.csv").ok();
        stops(&db, &format!("t.csv {FEED}"), 4);
    }
}

#[test]
fn a_corrected_piece_does_not_undo_the_pieces_after_it() {
    for db in real_servers() {
        table(&db, PAIR, "");
        db.write("feed/1.csv", "op,id,v\nI,1,a\nI,2,typo\n");
        db.write("feed/2.csv", "op,id,v\nD,1,\n");
        db.run(&format!("load feed -t t {FEED}")).ok();

        db.write("feed/1.csv", "op,id,v\nI,1,a\nI,2,b\n");
        stops(&db, &format!("feed {FEED}"), 4);
        changes(&db, &format!("feed {FEED} --again"), [0, 1, 0, 2]);
        assert_eq!(db.rows("t"), ["2|b"]);
    }
}

#[test]
fn a_record_whose_mark_cannot_be_read_is_refused() {
    for db in real_servers() {
        table(&db, PAIR, "(1, 'a'), (2, 'b'), (3, 'c')");
        db.write("t.csv", "id,v,gone\n1,x,1\n2,x,maybe\n");
        stops(&db, "t.csv --delete-when 'gone = 1'", 1).says("t.csv:3");

        db.write(
            "t.jsonl",
            "{\"id\":1,\"gone\":true}\n{\"id\":2,\"gone\":\"true\"}\n{\"id\":3,\"gone\":false}\n",
        );
        changes(&db, "t.jsonl --delete-when 'gone = true'", [0, 0, 2, 1]);
        assert_eq!(db.rows("t"), ["3|c"]);
    }
}
