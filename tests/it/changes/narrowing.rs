//! A batch of a plain load that the server refuses is narrowed to the rows at fault.

use std::fs::read_to_string;

use super::{load_stops, table};
use crate::faults::{ADD_PARTITION, partitioned};
use crate::support::db::{Db, local, real_servers, simulated};
use crate::support::{COLUMNS, csv, rows, sorted};

/// The rows that the server refuses. They are on the lines 9, 27 and 28.
const UNWELCOME: [u32; 3] = [7, 25, 26];

fn prepare(db: &Db) {
    let check = "CONSTRAINT unwelcome CHECK (id NOT IN (7, 25, 26))";
    table(db, &format!("{COLUMNS}, {check}"), "");
    db.write("t.csv", csv(0..45));
}

fn welcome_rows() -> Vec<String> {
    rows((0..45).filter(|id| !UNWELCOME.contains(id)))
}

#[test]
fn the_rows_at_fault_count_against_max_rejects_in_every_kind_of_load() {
    for db in real_servers() {
        for how in [
            "--batch-rows 10",
            "--batch-rows 10 --connections 3 --send bulk",
            "--batch-rows 10 --atomic",
            "--truncate",
            "--clear 'DELETE FROM t'",
            "--again",
        ] {
            println!("{how}");
            prepare(&db);
            let load = format!("load t.csv {how} --rejects bad.csv --json");

            let result = db
                .run(&format!("{load} --max-rejects 3"))
                .ok()
                .says("t.csv:9: the server refused this row")
                .says("t.csv:27: the server refused this row")
                .says("t.csv:28: the server refused this row")
                .json();
            assert_eq!(result["NumberLoadedRows"], 42);
            assert_eq!(result["NumberFilteredRows"], 3);
            assert_eq!(db.rows("t"), welcome_rows());

            let rejects = read_to_string(db.path("bad.csv")).unwrap();
            assert_eq!(rejects, "id,s\n7,row 7\n25,row 25\n26,row 26\n");
            let reasons = read_to_string(db.path("bad.csv.reasons.jsonl")).unwrap();
            assert_eq!(
                reasons
                    .lines()
                    .filter(|it| it.contains("unwelcome"))
                    .count(),
                3
            );
        }
    }
}

#[test]
fn one_refusal_too_many_stops_the_load_and_a_higher_limit_resumes_it() {
    for db in real_servers() {
        prepare(&db);
        db.sql("INSERT INTO t VALUES (99, 'old')");
        db.write("t.csv", csv(0..45) + "many,refused by the check\n");

        for how in ["--atomic", "--truncate", "--clear 'DELETE FROM t'"] {
            load_stops(
                &db,
                &format!("t.csv --batch-rows 10 --max-rejects 3 {how}"),
                1,
            );
        }
        db.run("load t.csv --batch-rows 10 --max-rejects 3")
            .exits(1);
        db.run("load t.csv --batch-rows 10 --max-reject-ratio 0.08")
            .exits(1);

        db.run("load t.csv --batch-rows 7 --max-rejects 4")
            .ok()
            .says("4 refused");
        db.sql("DELETE FROM t WHERE id = 99");
        assert_eq!(db.rows("t"), welcome_rows());
    }
}

#[test]
fn a_rerun_knows_the_refused_rows_and_only_missing_loads_them_once_it_can() {
    for db in real_servers() {
        prepare(&db);
        db.run("load t.csv --batch-rows 10 --max-rejects 3").ok();

        // The record of the refusals is on the server.
        db.lose_journal();
        db.run("load t.csv --max-rejects 3 --rejects bad.csv")
            .ok()
            .says("nothing to load")
            .says("3 refused");
        assert_eq!(
            read_to_string(db.path("bad.csv")).unwrap().lines().count(),
            4
        );
        load_stops(&db, "t.csv", 1);

        db.write("t.csv", csv(0..47));
        db.run("load t.csv --max-rejects 3")
            .ok()
            .says("loaded 2 rows");

        db.sql("ALTER TABLE t DROP CONSTRAINT unwelcome");
        db.run("load t.csv --only-missing")
            .ok()
            .says("loaded 3 rows");
        db.run("load t.csv").ok().says("nothing to load");
        assert_eq!(db.rows("t"), rows(0..47));
    }
}

#[test]
fn again_loads_the_welcome_rows_once_more_and_the_rejects_file_loads_the_others() {
    for db in real_servers() {
        prepare(&db);
        db.run("load t.csv --max-rejects 3").ok();
        db.run("load t.csv --max-rejects 3 --again --rejects bad.csv")
            .ok();
        let twice = [welcome_rows(), welcome_rows()].concat();
        assert_eq!(db.rows("t"), sorted(twice.clone()));

        db.sql("ALTER TABLE t DROP CONSTRAINT unwelcome");
        db.run("load bad.csv -t t").ok();
        assert_eq!(db.rows("t"), sorted([twice, rows(UNWELCOME)].concat()));
    }
}

#[test]
fn a_missing_parent_or_a_taken_unique_value_is_a_refused_row() {
    for db in real_servers() {
        db.create("parent", "id INT PRIMARY KEY");
        db.sql("INSERT INTO parent VALUES (1)");
        table(
            &db,
            "id INT, mail VARCHAR(9) UNIQUE, parent INT, FOREIGN KEY (parent) REFERENCES parent (id)",
            "(0, 'taken', 1)",
        );

        db.write("a.csv", "id,mail,parent\n1,a,1\n2,b,2\n");
        db.write(
            "b.jsonl",
            "{\"id\":3,\"mail\":\"taken\"}\n{\"id\":4,\"mail\":\"d\"}\n",
        );
        for _ in 0..2 {
            db.run("load a.csv b.jsonl -t t --max-rejects 2")
                .ok()
                .says("a.csv:3")
                .says("b.jsonl:1");
            assert_eq!(db.lines_of("SELECT id FROM t"), ["0", "1", "4"]);
        }
    }
}

#[test]
fn a_row_without_a_partition_is_refused_alone() {
    for db in local() {
        partitioned(&db);
        db.write("t.csv", csv(0..45).replace("25,row 25", "125,row 125"));

        for _ in 0..2 {
            db.run("load t.csv --batch-rows 10 --max-rejects 1")
                .ok()
                .says("t.csv:27")
                .says("1 refused");
            assert_eq!(db.rows("t"), rows((0..25).chain(26..45)));
        }

        db.sql(ADD_PARTITION.on(&db));
        db.run("load t.csv --only-missing")
            .ok()
            .says("loaded 1 row");
        assert_eq!(db.rows("t"), rows((0..25).chain(26..45).chain([125])));
    }
}

#[test]
fn the_record_of_refused_rows_outlasts_a_compaction_of_the_journal() {
    for db in simulated() {
        partitioned(&db);
        db.write("t.csv", csv(0..9).replace("5,row 5", "125,row 125"));
        db.run("load t.csv --max-rejects 1").ok();

        // A journal is compacted once it has a hundred batches.
        let many: String = (0..110).map(|at| format!("99,copy {at}\n")).collect();
        db.write("many.csv", format!("id,s\n{many}"));
        db.run("load many.csv -t t --batch-rows 1").ok();
        db.run("load many.csv -t t").ok();
        let journal = read_to_string(db.path(&db.journal_of_t())).unwrap();
        assert!(journal.lines().count() < 50, "{journal}");

        db.run("load t.csv --max-rejects 1")
            .ok()
            .says("nothing to load")
            .says("t.csv:7");
        assert_eq!(db.rows("t").len(), 8 + 110);
    }
}
