//! Inputs and commands that look right, and would leave a wrong table if they were taken at their word.

use super::{FEED, UPSERT, changes, load_stops, stops, table};
use crate::support::db::{Db, real_servers};

const PAIR: &str = "id INT PRIMARY KEY, v VARCHAR(9)";

#[test]
fn a_blank_field_without_a_column_marks_no_delete() {
    for db in real_servers() {
        db.write("t.csv", "id,gone\n1,\n2,NULL\n3,2020-01-01\n4,\\N\n");

        for how in [
            "--delete-when 'gone is not null'",
            r#"--delete-when "gone < '2025-01-01'""#,
            "--sync --where 'gone is null'",
        ] {
            table(&db, "id INT PRIMARY KEY", "(1), (2), (3), (4)");
            changes(&db, &format!("t.csv {how}"), [0, 0, 1, 3]);
            assert_eq!(db.rows("t"), ["1", "2", "4"], "{how}");
        }

        db.write("u.csv", "id,mark\n1,\n2,x\n4,y\n");
        changes(&db, r#"u.csv --sync --where "mark <> 'x'""#, [0, 0, 1, 2]);
        changes(&db, r#"u.csv --delete-when "mark = ''""#, [1, 0, 1, 1]);
        assert_eq!(db.rows("t"), ["2", "4"]);
    }
}

#[test]
fn a_delete_mark_in_another_spelling_is_not_taken_for_a_live_row() {
    let db = Db::mysql();
    table(&db, PAIR, "(1, 'a')");

    for mark in ["d", "\"D \""] {
        db.write("t.csv", format!("op,id,v\n{mark},1,a\n"));
        stops(&db, &format!("t.csv {FEED}"), 1).says("name this spelling too");
    }
    changes(
        &db,
        r#"t.csv --delete-when "op IN ('D', 'D ')""#,
        [0, 0, 1, 0],
    );
}

#[test]
fn a_local_date_without_a_column_is_never_ordered_as_a_text() {
    let db = Db::mysql();
    table(&db, PAIR, "(1, 'a')");

    for date in ["31.12.23", "12/31/23", "31-DEC-23", "12/31/2030"] {
        db.write("t.csv", format!("id,v,at\n1,b,{date}\n"));
        for how in ["--order-by at", r#"--delete-when "at < '2025-01-01'""#] {
            stops(&db, &format!("t.csv {how}"), 1).says("YYYY-MM-DD");
        }
    }
}

#[test]
fn the_order_of_a_field_outlasts_rounding_a_change_of_the_clocks_and_a_new_name() {
    for db in real_servers() {
        let columns = format!(
            "{PAIR}, at {}",
            if db.is_postgres() {
                "TIMESTAMP(0)"
            } else {
                "DATETIME"
            }
        );

        for (newer, older, how) in [
            ("2024-01-01 10:00:00.4", "2024-01-01 10:00:00.1", "--round"),
            (
                "2024-10-27T01:15:00Z",
                "2024-10-27T00:45:00Z",
                "--timezone Europe/Berlin",
            ),
            (
                "2024-10-27T01:45:00Z",
                "2024-10-27T01:15:00Z",
                "--timezone Europe/Berlin",
            ),
            (
                "2024-10-27T02:00:00Z",
                "2024-10-27T01:59:00Z",
                "--timezone Europe/Berlin",
            ),
        ] {
            table(&db, &columns, "");
            db.write("t.csv", format!("id,v,at\n1,new,{newer}\n1,old,{older}\n"));
            db.run(&format!("load t.csv --order-by at {how}")).ok();
            assert_eq!(db.lines_of("SELECT v FROM t"), ["new"], "{newer}");
        }

        table(&db, &format!("{PAIR}, version INT"), "(1, 'new', 5)");
        db.write("t.csv", "id,v,s\n1,old,3\n");
        changes(
            &db,
            "t.csv --columns id,v,s,version=s --order-by s",
            [0, 0, 0, 1],
        );
    }
}

#[test]
fn a_corrected_old_file_of_a_feed_does_not_undo_the_newer_ones() {
    for db in real_servers() {
        table(&db, PAIR, "");
        db.write("feed/1.csv", "op,id,v\nU,1,a\nU,2,typo\nU,3,c\n");
        db.write("feed/2.csv", "op,id,v\nU,1,b\nD,3,\n");
        changes(&db, &format!("feed {FEED}"), [2, 0, 0, 2]);

        db.write("feed/1.csv", "op,id,v\nU,1,a\nU,2,fixed\nU,3,c\n");
        for input in ["feed --assume-loaded", "feed/1.csv"] {
            stops(&db, &format!("{input} {FEED}"), 4).says("corrected copy");
        }
        db.run(&format!("load feed -t t {FEED} --again")).ok();
        assert_eq!(db.rows("t"), ["1|b", "2|fixed"]);
    }
}

#[test]
fn a_feed_may_come_under_the_same_names_each_night() {
    for db in real_servers() {
        table(&db, PAIR, "");

        for night in 1..4 {
            db.write("a.csv", format!("op,id,v\nU,1,a{night}\n"));
            db.write("b.csv", format!("op,id,v\nU,2,b{night}\n"));
            db.run(&format!("load a.csv b.csv -t t {FEED}")).ok();
        }
        for night in 4..7 {
            for name in ["a", "b"] {
                db.write(
                    &format!("{name}.csv"),
                    format!("op,id,v\nU,{night},{name}\n"),
                );
                db.run(&format!("load {name}.csv -t t {FEED}")).ok();
            }
        }
        assert_eq!(db.rows("t"), ["1|a3", "2|b3", "4|b", "5|b", "6|b"]);
    }
}

#[test]
fn a_late_file_takes_its_place_in_the_order_among_those_that_were_applied() {
    for db in real_servers() {
        table(&db, PAIR, "");
        let load = format!("load feed -t t {FEED} --order-by seq --assume-loaded");
        db.write("feed/1.csv", "op,seq,id,v\nU,1,1,a\nU,1,2,a\n");
        db.write("feed/3.csv", "op,seq,id,v\nU,3,1,c\nD,3,2,\n");
        db.run(&load).ok();

        db.write("feed/2.csv", "op,seq,id,v\nU,2,1,b\nU,2,2,b\nU,2,3,b\n");
        db.run(&load).ok();
        assert_eq!(db.rows("t"), ["1|c", "3|b"]);
    }
}

#[test]
fn a_sync_deletes_nothing_for_an_export_that_is_not_finished() {
    let db = Db::mysql();
    table(&db, "id INT PRIMARY KEY", "(1), (2), (3)");
    db.write("export/1.csv", "id\n1\n2\n");
    stops(&db, "export --sync --growing", 2);

    db.write("export/2.csv.tmp", "id\n3\n");
    stops(&db, "export --sync", 4).says("2.csv.tmp");

    std::fs::remove_file(db.path("export/2.csv.tmp")).unwrap();
    db.write("export/2.csv", "");
    stops(&db, "export --sync", 1).says("is empty");
    changes(&db, "export --sync --max-deletes 1", [0, 0, 1, 2]);
}

#[test]
fn a_sync_of_one_part_takes_no_row_from_another_by_a_key_that_is_not_unique() {
    for db in real_servers() {
        table(
            &db,
            "shop INT, sku INT, PRIMARY KEY (shop, sku)",
            "(1, 1), (2, 2)",
        );
        db.write("t.csv", "shop,sku\n1,1\n1,2\n");

        stops(&db, "t.csv --sync --within shop=1 --key sku", 1).says("outside --within");
        changes(&db, "t.csv --sync --within shop=1", [1, 0, 0, 1]);
    }
}

#[test]
fn a_part_that_the_client_cannot_tell_from_the_rest_is_not_synced() {
    let db = Db::mysql();
    table(
        &db,
        "id INT PRIMARY KEY, size ENUM('low', 'mid', 'high'), day DATE",
        "",
    );
    db.sql("SET sql_mode = ''; INSERT INTO t VALUES (1, 'high', '0000-00-00'), (2, 'mid', '2020-01-01')");
    db.write("t.csv", "id,size,day\n2,mid,2020-01-01\n");

    stops(&db, r#"t.csv --sync --within "size <= 'mid'""#, 2).says("with IN");
    stops(&db, r#"t.csv --sync --within "day < '2021-01-01'""#, 1).says("zero date");
    let both = r#"t.csv --sync --within "day < '2021-01-01' AND size = 'mid'""#;
    changes(&db, both, [0, 0, 0, 1]);
}

#[test]
fn a_sync_keeps_the_row_of_a_key_whose_newest_record_is_refused() {
    for db in real_servers() {
        table(&db, "id INT PRIMARY KEY, n INT", "(1, 5)");
        db.write("t.csv", "id,n,seq\n1,1,1\n1,x,2\n");

        changes(
            &db,
            "t.csv --sync --order-by seq --max-rejects 1",
            [0, 0, 0, 1],
        );
    }
}

#[test]
fn rows_may_swap_their_unique_values() {
    for db in real_servers() {
        table(
            &db,
            "id INT PRIMARY KEY, u INT UNIQUE",
            "(1, 1), (2, 2), (3, 3)",
        );
        db.write("t.csv", "id,u\n1,2\n2,3\n3,1\n");
        changes(&db, "t.csv --sync", [0, 3, 0, 0]);
        assert_eq!(db.rows("t"), ["1|2", "2|3", "3|1"]);

        // No row stays without its value if the swap cannot be finished.
        db.write("t.csv", "id,u\n1,3\n2,1\n");
        db.run("load t.csv --update-only --max-rejects 2").ok();
        assert_eq!(db.rows("t"), ["1|2", "2|3", "3|1"]);
    }
}

#[test]
fn a_replacement_shrinks_by_its_repeated_keys_and_refused_rows_too() {
    for db in real_servers() {
        table(
            &db,
            "id INT PRIMARY KEY, n INT CHECK (n > 0)",
            "(1, 1), (2, 1), (3, 1)",
        );
        let load = format!("t.csv {UPSERT} --truncate --max-rejects 2 --max-deletes 0");

        for text in ["id,n\n1,-1\n2,-2\n3,3\n", "id,n\n1,5\n1,6\n1,7\n"] {
            db.write("t.csv", text);
            load_stops(&db, &load, 4).says("from 3 rows to 1");
        }
    }
}

#[test]
fn a_corrected_file_replaces_its_rows_with_an_order_too() {
    for db in real_servers() {
        table(&db, "id INT PRIMARY KEY, version INT, file VARCHAR(50)", "");
        let load = "load t.csv --order-by version --file-column file";

        for text in ["id,version\n3,3\n5,5\n", "id,version\n3,3\n4,4\n"] {
            db.write("t.csv", text);
            db.run(load).ok();
        }
        assert_eq!(db.lines_of("SELECT id FROM t"), ["3", "4"]);
    }
}

#[test]
fn a_label_is_not_used_again_for_other_records() {
    for db in real_servers() {
        table(&db, PAIR, "");
        let load = format!("t.csv {UPSERT} --label monday");
        db.write("t.csv", "id,v\n1,a\n");
        changes(&db, &load, [1, 0, 0, 0]);
        changes(&db, &load, [0, 0, 0, 1]);

        db.write("t.csv", "id,v\n1,b\n");
        stops(&db, &load, 4).says("was used for other records");
        changes(&db, &load.replace("monday", "tuesday"), [0, 1, 0, 0]);
    }
}
