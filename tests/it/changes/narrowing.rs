//! A batch of a plain load that the server refuses is narrowed to the rows at fault.

use std::fs::read_to_string;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{load_stops, table};
use crate::faults::{ADD_PARTITION, partitioned};
use crate::support::db::{Db, local, local_real_servers, real_servers, simulated};
use crate::support::proxy::{Mishap, has_statement};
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

#[test]
fn a_connection_that_is_cut_at_any_write_loses_and_doubles_nothing() {
    for db in local_real_servers() {
        for (how, mishap) in [
            ("", Mishap::CutAfter),
            ("--atomic", Mishap::CutAfter),
            ("", Mishap::CutBefore),
        ] {
            // The last turn is the first whose statement never comes.
            for victim in 0.. {
                prepare(&db);
                db.write("t.csv", csv(5..9));

                let writes = Arc::new(AtomicUsize::new(0));
                let seen = Arc::clone(&writes);
                let proxy = db.proxy(move |sql| {
                    let is_write = has_statement(sql, &["INSERT", "COPY", "COMMIT"]);
                    (is_write && seen.fetch_add(1, Ordering::Relaxed) == victim).then_some(mishap)
                });

                let load =
                    format!("load t.csv --batch-rows 2 --connections 1 --max-rejects 1 {how}");
                let url = db.url_through(proxy.port());
                let first = db.run(&format!("{load} --url {url}"));
                assert!(
                    matches!(first.status, Some(0 | 3)),
                    "{mishap:?} at {victim}: {first:?}"
                );

                db.run(&load).ok().says("t.csv:4");
                assert_eq!(
                    db.rows("t"),
                    rows([5, 6, 8]),
                    "{how} {mishap:?} at {victim}"
                );

                if writes.load(Ordering::Relaxed) <= victim {
                    break;
                }
            }
        }
    }
}

#[test]
fn a_file_whose_refused_row_was_corrected_loads_only_that_row() {
    for db in real_servers() {
        prepare(&db);
        db.write("t.csv", csv(0..10));
        db.run("load t.csv --batch-rows 4 --max-rejects 1").ok();

        db.write("t.csv", csv(0..10).replace("7,row 7", "77,row 77"));
        if db.run("load t.csv").status == Some(4) {
            db.run("load t.csv --only-missing").ok();
        }
        db.run("load t.csv").ok().says("nothing to load");
        assert_eq!(db.rows("t"), rows((0..7).chain([8, 9, 77])));
    }
}

#[test]
fn a_table_that_was_emptied_forgets_its_refusals() {
    for db in real_servers() {
        for (emptying, how) in [("DELETE FROM t", ""), ("SELECT 1", "--truncate")] {
            prepare(&db);
            db.run("load t.csv --max-rejects 3").ok();

            db.sql(&format!(
                "ALTER TABLE t DROP CONSTRAINT unwelcome; {emptying}"
            ));
            db.run(&format!("load t.csv --max-rejects 3 {how}")).ok();
            assert_eq!(db.rows("t"), rows(0..45), "{emptying} {how}");
            db.run("load t.csv").ok().says("nothing to load");
        }
    }
}

#[test]
fn narrowing_leaves_no_trace_of_its_trials() {
    for db in real_servers() {
        prepare(&db);
        db.create("trail", "id INT");
        db.create_trigger(
            "log",
            "AFTER INSERT ON t",
            "INSERT INTO trail VALUES (NEW.id)",
        );

        db.run("load t.csv --batch-rows 10 --max-rejects 3 --verify")
            .ok();
        assert_eq!(db.rows("trail"), db.lines_of("SELECT id FROM t"));
        assert_eq!(db.rows("t"), welcome_rows());
    }
}

#[test]
fn of_two_rows_that_only_the_server_takes_for_one_the_first_is_kept() {
    for db in real_servers() {
        table(&db, "id INT, mail VARCHAR(9)", "");
        db.sql(if db.is_postgres() {
            "CREATE UNIQUE INDEX ON t (lower(mail))"
        } else {
            "CREATE UNIQUE INDEX mail ON t (mail)"
        });
        db.write("t.csv", "id,mail\n1,a\n2,b\n3,B\n4,c\n5,A\n");

        for _ in 0..2 {
            db.run("load t.csv --batch-rows 3 --connections 1 --max-rejects 2")
                .ok()
                .says("2 refused");
            assert_eq!(db.rows("t"), ["1|a", "2|b", "4|c"]);
        }
    }
}

#[test]
fn a_row_whose_parent_comes_later_in_its_file_is_loaded_or_refused() {
    for db in real_servers() {
        table(
            &db,
            "id INT PRIMARY KEY, boss INT, FOREIGN KEY (boss) REFERENCES t (id)",
            "",
        );
        db.write("t.csv", "id,boss\n1,4\n2,99\n3,1\n4,\n");

        let load = db.run("load t.csv --batch-rows 2 --max-rejects 4");
        load.ok().says("t.csv:3");
        if db.rows("t") != ["1|4", "3|1", "4|~"] {
            load.says("t.csv:2").says("t.csv:4");
            assert_eq!(db.rows("t"), ["4|~"]);
        }
    }
}

#[cfg(feature = "postgres")]
#[test]
fn a_constraint_that_waits_for_the_commit_is_narrowed_too() {
    let db = Db::postgres();
    db.sql("CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1), (3)");
    db.write("t.csv", "id\n1\n2\n3\n");

    for how in ["", "--atomic"] {
        table(
            &db,
            "id INT REFERENCES parent DEFERRABLE INITIALLY DEFERRED",
            "",
        );
        db.run(&format!("load t.csv --max-rejects 1 {how}"))
            .ok()
            .says("t.csv:3");
        assert_eq!(db.rows("t"), ["1", "3"]);
    }
}

#[test]
fn a_new_key_without_a_partition_is_refused_alone_on_a_warehouse() {
    for db in simulated() {
        let key = if db.dialect == rowferry::Dialect::Doris {
            "UNIQUE"
        } else {
            "PRIMARY"
        };
        let model =
            format!("{key} KEY(id) PARTITION BY RANGE(id) (PARTITION p1 VALUES LESS THAN ('100'))");
        db.create_as("t", COLUMNS, &model);
        db.sql("INSERT INTO t VALUES (0, 'gone'), (1, 'old')");
        db.write("t.csv", csv(1..4) + "125,row 125\n");

        load_stops(&db, "t.csv --sync", 1).says("t.csv:5");
        db.run("load t.csv --sync --max-rejects 1")
            .ok()
            .says("t.csv:5");
        assert_eq!(db.rows("t"), rows(1..4));
    }
}
