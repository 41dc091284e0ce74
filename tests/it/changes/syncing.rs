//! `--sync`, and the limits on what a load may delete.

use super::{FEED, changes, load_stops, stops, table};
use crate::support::db::{Db, real_servers};
use crate::support::{COLUMNS, NOTHING, csv, rows};

fn filled(db: &Db, count: u32) {
    table(db, &format!("{COLUMNS}, PRIMARY KEY (id)"), "");
    db.write("t.csv", csv(0..count));
    db.run("load t.csv --sync").ok();
}

#[test]
fn a_sync_makes_the_table_like_the_export_whatever_the_receipts_say() {
    for db in real_servers() {
        table(
            &db,
            "id INT PRIMARY KEY, s VARCHAR(9), own VARCHAR(9) DEFAULT 'new'",
            "(1, 'a', 'kept'), (2, 'b', 'kept'), (3, 'c', 'kept')",
        );
        db.write("t.csv", "id,s\n2,b\n3,\\N\n4,d\n");
        let wanted = ["2|b|kept", "3|~|kept", "4|d|new"];

        changes(&db, "t.csv --sync", [1, 1, 1, 1]);
        changes(&db, "t.csv --sync", [0, 0, 0, 3]);
        assert_eq!(db.rows("t"), wanted);

        db.sql("UPDATE t SET s = 'B' WHERE id = 2; UPDATE t SET id = 9 WHERE id = 4");
        changes(&db, "t.csv --sync", [1, 1, 1, 1]);
        assert_eq!(db.rows("t"), wanted);
    }
}

#[test]
fn an_export_that_looks_cut_short_changes_nothing() {
    for db in real_servers() {
        // Eleven rows are a fifth of 55, and more than a fifth of 54.
        filled(&db, 55);
        db.write("t.csv", csv(0..44));
        changes(&db, "t.csv --sync", [0, 0, 11, 44]);

        filled(&db, 54);
        db.write("t.csv", csv(0..43).replace("row 5", "five"));
        stops(&db, "t.csv --sync", 4)
            .says("11 of 54 rows")
            .says("= 43")
            .says("--max-deletes");

        // Ten rows may go from a table of any size, but not for an export without a record.
        filled(&db, 11);
        db.write("t.csv", csv(0..1));
        changes(&db, "t.csv --sync", [0, 0, 10, 1]);

        for (name, text) in [("t.csv", "id,s\n"), ("t.json", "[]"), ("t.jsonl", "")] {
            db.write(name, text);
            stops(&db, &format!("{name} --sync"), 4).says("no record");
        }
        changes(&db, "t.csv --sync --max-deletes 1", [0, 0, 1, 0]);
        changes(&db, "t.csv --sync", [0, 0, 0, 0]);
        assert_eq!(db.rows("t"), NOTHING);
    }
}

#[test]
fn max_deletes_is_a_number_or_a_share_for_every_way_to_lose_rows() {
    let deletes: String = (12..20).map(|id| format!("D,{id}\n")).collect();
    for db in real_servers() {
        for how in [
            "short.csv --sync",
            &format!("feed.csv {FEED}"),
            "short.csv --truncate",
            "short.csv --clear 'DELETE FROM t'",
        ] {
            db.write("short.csv", csv(0..12));
            db.write("feed.csv", format!("op,id\n{deletes}D,99\n"));

            for (too_few, enough) in [("7", "8"), ("39%", "40%")] {
                filled(&db, 20);
                load_stops(&db, &format!("{how} --max-deletes {too_few}"), 4).says("--max-deletes");
                db.run(&format!("load -t t {how} --max-deletes {enough}"))
                    .ok();
                assert_eq!(db.rows("t"), rows(0..12), "{how}");
            }
        }
    }
}

#[test]
fn a_refused_record_keeps_its_stored_row() {
    for db in real_servers() {
        let reset = || {
            table(
                &db,
                "id INT PRIMARY KEY, n INT CHECK (n >= 0)",
                "(1, 1), (2, 2), (3, 3)",
            );
        };

        for (records, refused) in [
            ("2,many", 1),
            ("2,-1", 1),
            ("2,20\n2,21", 2),
            ("2,2\n2,2", 2),
            ("2,20\n2,many", 2),
        ] {
            reset();
            db.write("t.csv", format!("id,n\n1,10\n{records}\n"));
            load_stops(&db, "t.csv --sync", 1);

            let result = db.run("load t.csv --sync --max-rejects 2 --json");
            assert_eq!(
                result.ok().json()["NumberFilteredRows"],
                refused,
                "{records}"
            );
            assert_eq!(db.rows("t"), ["1|10", "2|2"], "{records}");
        }

        // With a field too many or too few, any of them may be the key.
        for record in ["2x,2", "9,2,2", "2"] {
            reset();
            db.write("t.csv", format!("id,n\n1,10\n3,3\n{record}\n"));
            stops(&db, "t.csv --sync --max-rejects 1", 4).says("t.csv:4");
        }
        db.write("t.jsonl", "{\"id\":1,\"n\":10}\n{\"id\":2,\n{\"id\":3}\n");
        let run = db.run("load t.jsonl --sync --max-rejects 1");
        assert!(matches!(run.status, Some(1 | 4)), "{run:?}");
        assert_eq!(db.rows("t"), ["1|1", "2|2", "3|3"]);
    }
}

#[test]
fn order_by_decides_between_the_records_of_a_key_in_an_export() {
    for db in real_servers() {
        table(
            &db,
            "id INT PRIMARY KEY, s VARCHAR(9)",
            "(1, 'old'), (2, 'old')",
        );
        db.write("t.csv", "id,s,seen\n1,last,10\n1,first,9\n");

        changes(&db, "t.csv --sync --order-by seen", [0, 1, 1, 0]);
        assert_eq!(db.rows("t"), ["1|last"]);
    }
}

#[test]
fn a_sync_stays_within_its_part_of_the_table() {
    const NORTH: &str = r#"--sync --within "shop = 'north' AND id < 100""#;

    for db in real_servers() {
        table(
            &db,
            "id INT PRIMARY KEY, shop VARCHAR(9)",
            "(1, 'north'), (2, 'north'), (3, 'south'), (4, NULL), (5, 'NORTH'), (100, 'north')",
        );

        for record in ["6,south", "6,\\N", "101,north", "2,south"] {
            db.write("t.csv", format!("id,shop\n1,north\n{record}\n"));
            stops(&db, &format!("t.csv {NORTH}"), 1).says("t.csv:3");
        }

        // Text is compared exactly, as for `--where`, also where the server would not.
        db.write("t.csv", "id,shop\n1,north\n3,north\n6,north\n");
        changes(&db, &format!("t.csv {NORTH}"), [1, 1, 1, 1]);
        assert_eq!(
            db.rows("t"),
            [
                "100|north",
                "1|north",
                "3|north",
                "4|~",
                "5|NORTH",
                "6|north"
            ]
        );

        // A share is one of the rows in reach.
        db.write("t.csv", "id,shop\n1,north\n");
        stops(&db, &format!("t.csv {NORTH} --max-deletes 50%"), 4).says("2 of 3 rows");
        stops(&db, "t.csv --sync --within 'town = 1'", 2).says("town");
    }
}

#[test]
fn a_record_that_where_drops_is_absent() {
    for db in real_servers() {
        filled(&db, 4);
        let load = changes(&db, "t.csv --sync --where 'id <> 2'", [0, 0, 1, 3]);
        assert_eq!(load.json()["NumberUnselectedRows"], 1);
        assert_eq!(db.rows("t"), rows([0, 1, 3]));

        stops(&db, "t.csv --sync --where 'id > 99'", 4).says("--max-deletes");
    }
}

#[test]
fn several_files_are_one_export() {
    for db in real_servers() {
        filled(&db, 6);
        db.write("parts/a.csv", csv(0..2));
        db.write("parts/b.jsonl", "{\"id\":4}\n{\"id\":7,\"s\":\"row 7\"}\n");
        db.write("parts/c.csv", "id,s\n");

        changes(&db, "parts --sync", [1, 0, 3, 3]);
        assert_eq!(db.rows("t"), rows([0, 1, 4, 7]));

        db.write("parts/c.csv", csv(1..2));
        stops(&db, "parts --sync", 1).says("c.csv:2");
    }
}

#[test]
fn a_late_refusal_undoes_the_whole_sync_unless_it_may_go_in_batches() {
    for db in real_servers() {
        filled(&db, 30);
        db.sql("ALTER TABLE t ADD CHECK (s <> 'new 28')");
        db.write("t.csv", csv(2..33).replace("row", "new"));
        load_stops(&db, "t.csv --sync --batch-rows 5", 1).says("t.csv:28: the server refused");

        db.run("load t.csv --sync --batch-rows 5 --no-atomic")
            .exits(1)
            .says("t.csv:28: the server refused");
        db.write("t.csv", csv(2..33).replace("row", "newer"));
        db.run("load t.csv --sync --batch-rows 5 --no-atomic").ok();
        db.run("verify t.csv --sync").ok();
        assert_eq!(
            db.lines_of("SELECT count(*) FROM t WHERE s LIKE 'newer%'"),
            ["31"]
        );
    }
}

#[test]
fn within_judges_the_row_and_not_only_what_the_record_gives() {
    const NORTH: &str = r#"--sync --within "shop = 'north'""#;

    for db in real_servers() {
        table(
            &db,
            "id INT PRIMARY KEY, shop VARCHAR(9), v INT",
            "(1, 'north', 1), (2, 'north', 2), (3, 'south', 3)",
        );

        for outsider in [3, 4] {
            db.write("t.csv", format!("id,v\n1,10\n{outsider},30\n"));
            stops(&db, &format!("t.csv {NORTH}"), 1).says("t.csv:3");
        }

        changes(
            &db,
            &format!("t.csv {NORTH} --columns \"shop = 'north'\""),
            [1, 1, 1, 0],
        );
        assert_eq!(db.rows("t"), ["1|north|10", "3|south|3", "4|north|30"]);
    }
}

#[test]
fn within_compares_each_column_as_its_type() {
    for db in real_servers() {
        let moment = if db.is_postgres() {
            "timestamptz"
        } else {
            "TIMESTAMP NULL"
        };
        db.write("t.csv", "id\n");

        for (condition, left) in [
            ("price > 9.5", ["1", "3"]),
            ("day >= '2024-03-10'", ["1", "3"]),
            ("at < '2024-03-01 10:30:00'", ["2", "3"]),
            ("price IS NULL", ["1", "2"]),
            ("NOT (price IN (10, 11))", ["2", "3"]),
            ("code LIKE 'a_'", ["2", "3"]),
            ("code = 'ab' OR id > 3", ["2", "3"]),
            ("ratio = 0.1", ["2", "3"]),
        ] {
            table(
                &db,
                &format!("id INT PRIMARY KEY, price DECIMAL(5,2), day DATE, at {moment}, code CHAR(4), ratio FLOAT"),
                "(1, 9.50, '2024-03-09', '2024-03-01 10:00:00', 'ab', 0.1), (2, 10, '2024-03-10', '2024-03-01 11:00:00', 'Ab', 0.2),
                 (3, NULL, NULL, NULL, NULL, NULL)",
            );
            db.run(&format!(
                "load t.csv --sync --max-deletes 9 --within \"{condition}\""
            ))
            .ok();
            assert_eq!(db.lines_of("SELECT id FROM t"), left, "{condition}");
        }
    }
}

#[test]
fn the_refused_records_of_a_sync_go_to_the_rejects_file_in_their_order() {
    for db in real_servers() {
        table(&db, "id INT PRIMARY KEY, n INT CHECK (n >= 0)", "(1, 1)");
        db.write("t.csv", "id,n\n9,1\n4,-1\n1,1\n3,many\n9,2\n");

        db.run("load t.csv --sync --max-rejects 4 --rejects bad.csv")
            .ok();
        let rejects = std::fs::read_to_string(db.path("bad.csv")).unwrap();
        assert_eq!(rejects, "id,n\n9,1\n4,-1\n3,many\n9,2\n");
    }
}

#[test]
fn a_plain_load_after_a_sync_doubles_no_row() {
    for db in real_servers() {
        table(&db, COLUMNS, "");
        db.write("t.csv", csv(0..5));
        changes(&db, "t.csv --sync --key id", [5, 0, 0, 0]);

        let plain = db.run("load t.csv");
        assert!(matches!(plain.status, Some(0 | 4)), "{plain:?}");
        assert_eq!(db.rows("t"), rows(0..5));

        // Nor does the sync's receipt vouch for a row that a later sync has deleted.
        db.write("less.csv", csv(0..4));
        changes(&db, "less.csv --sync --key id", [0, 0, 1, 4]);
        load_stops(&db, "t.csv", 4);
    }
}
