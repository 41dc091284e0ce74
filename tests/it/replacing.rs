//! `--truncate`, `--clear` and `--atomic`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;

use crate::crashes::{kill_at_insert, kill_somewhere};
use crate::faults::place_of_row_25;
use crate::support::db::{Db, every_frontend, everywhere, local, simulated};
use crate::support::frontend::Fault;
use crate::support::proxy::Mishap;
use crate::support::{COLUMNS, NOTHING, csv, rows};

/// A table with the rows 100 and 101, and a file of 45 others.
pub(crate) fn prepare(db: &Db) {
    db.create("t", COLUMNS);
    db.sql("INSERT INTO t (id, s) VALUES (100, 'row 100'), (101, 'row 101')");
    db.write("t.csv", csv(0..45));
}

pub(crate) fn staging_tables(db: &Db) -> Vec<String> {
    db.tables()
        .into_iter()
        .filter(|table| table.contains("staging"))
        .collect()
}

#[test]
fn a_table_is_emptied_only_for_an_input_that_passes_its_checks() {
    for db in everywhere() {
        prepare(&db);
        db.write("bad.csv", csv(0..45) + "x,bad\n");
        db.write("all_bad.csv", "id,s\nx,bad\n");
        for how in [
            "--truncate",
            "--truncate --no-atomic",
            "--clear 'DELETE FROM t WHERE id > 0'",
        ] {
            db.run(&format!("load bad.csv --table t {how}")).exits(1);
            db.run(&format!("load all_bad.csv --table t --max-rejects 1 {how}"))
                .exits(1);
            db.run(&format!(
                "load t.csv {how} --columns 's = no_such_function(s)'"
            ))
            .exits(3);
            assert_eq!(db.rows("t"), rows(100..102), "{how}");
        }
    }
}

#[test]
fn a_table_is_replaced_by_many_batches_one_batch_or_no_rows() {
    for how in ["--truncate", "--truncate --no-atomic"] {
        for db in everywhere() {
            prepare(&db);
            for ids in [0..45, 0..45, 7..9, 0..0] {
                db.write("t.csv", csv(ids.clone()));
                db.run(&format!("load t.csv --batch-rows 10 {how}")).ok();
                db.run("load t.csv").ok();
                assert_eq!(db.rows("t"), rows(ids), "{how}");
            }
            assert_eq!(staging_tables(&db), NOTHING);
        }
    }
}

#[test]
fn clear_takes_its_parameters_as_data() {
    for db in everywhere() {
        prepare(&db);
        db.run(
            r#"load t.csv --clear "DELETE FROM t WHERE s = ? AND s != '?'" --param "x' OR s != '""#,
        )
        .ok();
        assert_eq!(db.rows("t").len(), 47);
        db.run("load t.csv --clear 'DELETE FROM t WHERE id < ?;' --param 101")
            .ok();
        assert_eq!(db.rows("t"), rows((0..45).chain([101])));
        db.run("load t.csv --clear 'DELETE FROM t WHERE id < ?'")
            .exits(2)
            .says("has 1 ? marks");
        db.run("load t.csv --clear 'SELECT 1; SELECT 2'")
            .exits(2)
            .says("exactly one statement");
    }
}

#[test]
fn a_hundred_truncating_loads_from_machines_with_no_journal_each_leave_the_rows() {
    for db in local() {
        prepare(&db);
        if db.is_warehouse() {
            db.frontend().state().hides_labels = true;
        }
        for _ in 0..100 {
            db.lose_journal();
            db.run("load t.csv --truncate --batch-rows 20").ok();
            assert_eq!(db.rows("t"), rows(0..45));
        }
    }
}

#[test]
fn truncate_waits_out_a_batch_that_a_killed_run_left_behind() {
    for fault in [
        Fault::Slow(Duration::from_millis(400)),
        Fault::SlowParse(Duration::from_millis(400)),
    ] {
        for db in every_frontend() {
            prepare(&db);
            let line =
                "load t.csv --batch-rows 10 --connections 1 --truncate --no-atomic --timeout 1";
            kill_at_insert(&db, line, 2, fault.clone());
            db.run(line).ok().says("waiting: a batch of an earlier run");
            db.settle();
            assert_eq!(db.rows("t"), rows(0..45));
        }
    }
}

/// Runs `work` while another connection keeps reading the table, and returns the counts it saw.
pub(crate) fn counts_seen(db: &Db, work: impl FnOnce()) -> Vec<String> {
    let is_done = AtomicBool::new(false);
    struct Finish<'a>(&'a AtomicBool);
    impl Drop for Finish<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let (mut conn, mut seen) = (db.session(), std::collections::BTreeSet::new());
            while !is_done.load(Ordering::Relaxed) {
                seen.extend(
                    conn.select("SELECT COUNT(*) FROM t")
                        .concat()
                        .into_iter()
                        .flatten(),
                );
                std::thread::sleep(Duration::from_micros(300));
            }
            seen
        });
        let finish = Finish(&is_done);
        work();
        drop(finish);
        reader.join().unwrap().into_iter().collect()
    })
}

#[test]
fn readers_see_all_of_an_atomic_load_or_none_wherever_it_is_killed() {
    for (how, rounds, after) in [
        ("--atomic", 25, rows((0..45).chain(100..102))),
        ("--truncate --timeout 1", 6, rows(0..45)),
    ] {
        for db in local() {
            let mut rng = Rng::with_seed(30);
            for round in 0..rounds {
                prepare(&db);
                let line = format!("load t.csv --batch-rows 4 --label round{round} {how}");
                let seen = counts_seen(&db, || {
                    (0..2).for_each(|_| kill_somewhere(&db, &line, 0, &mut rng));
                    db.run(&line).ok();
                });
                assert!(
                    seen.iter()
                        .all(|count| count == "2" || *count == after.len().to_string()),
                    "{how}: {seen:?}"
                );
                assert_eq!(
                    (db.rows("t"), staging_tables(&db)),
                    (after.clone(), vec![]),
                    "{how}"
                );
                db.sql("DROP TABLE t");
            }
        }
    }
}

#[test]
fn an_atomic_load_killed_while_staging_or_publishing_is_finished_by_the_rerun() {
    let briefly = Duration::from_millis(300);
    // The sixth INSERT is the one that publishes.
    for (number, fault) in [
        (2, Fault::Slow(briefly)),
        (5, Fault::Slow(briefly)),
        (5, Fault::SlowParse(briefly)),
        (5, Fault::Abort(briefly, "lost".into())),
    ] {
        for db in every_frontend() {
            prepare(&db);
            db.create("rowferry_staging_of_a_user", COLUMNS);
            kill_at_insert(
                &db,
                "load t.csv --batch-rows 10 --atomic",
                number,
                fault.clone(),
            );
            db.run("load t.csv --batch-rows 7 --atomic").ok();
            db.settle();
            assert_eq!(
                db.rows("t"),
                rows((0..45).chain(100..102)),
                "{number} {fault:?}"
            );
            assert_eq!(staging_tables(&db), ["rowferry_staging_of_a_user"]);
        }
    }
}

#[test]
fn an_atomic_load_that_the_server_refuses_leaves_the_table_as_it_was() {
    for how in [
        "--atomic",
        "--truncate",
        "--clear 'DELETE FROM t WHERE id > 100'",
    ] {
        for db in local() {
            prepare(&db);
            if db.is_warehouse() {
                db.frontend().inject(2, Fault::Filter("unwelcome".into()))
            } else {
                db.sql("ALTER TABLE t ADD CONSTRAINT unwelcome CHECK (id <> 25)")
            }
            db.run(&format!("load t.csv --batch-rows 10 --connections 1 {how}"))
                .exits(1)
                .says(place_of_row_25(&db))
                .says("unwelcome");
            assert_eq!(
                (db.rows("t"), staging_tables(&db)),
                (rows(100..102), vec![])
            );
        }
    }
}

#[test]
fn a_lost_reply_to_an_atomic_commit_doubles_nothing() {
    for (how, wanted) in [
        ("--atomic", rows((0..45).chain(100..102))),
        ("--atomic --truncate", rows(0..45)),
    ] {
        for db in local() {
            prepare(&db);
            let (prefix, nth) = if db.is_warehouse() {
                ("INSERT", 5)
            } else {
                ("COMMIT", 0)
            };
            let proxy = db.proxy_once(prefix, nth, Mishap::CutAfter);
            db.run(&format!(
                "load t.csv --batch-rows 10 {how} --url {}",
                db.url_through(proxy.port())
            ))
            .ok()
            .says("loaded 45 rows");
            assert_eq!(db.rows("t"), wanted);
        }
    }
}

#[test]
fn an_atomic_load_of_one_batch_needs_no_staging_table() {
    for db in simulated() {
        prepare(&db);
        db.write("more.csv", csv(45..50));
        let url = db.limited_url(&["INSERT"], "pw");
        let line = format!("load t.csv more.csv --table t --atomic --no-compare --url {url}");
        db.run(&format!("{line} --batch-rows 10"))
            .exits(3)
            .says("staging table");
        db.run(&line).ok().says("in 1 batch");
        assert_eq!(db.rows("t"), rows((0..50).chain(100..102)));
    }
}

#[test]
fn an_atomic_load_keeps_the_last_row_of_a_key_and_leaves_ids_to_the_target() {
    for db in everywhere() {
        db.create_keyed("t", COLUMNS);
        db.write("t.csv", csv(0..5).replace("row", "old") + &csv(0..5)[5..]);
        db.run(&format!(
            "load t.csv --atomic --batch-rows 3 {}",
            db.upsert_option()
        ))
        .ok();
        assert_eq!(db.rows("t"), rows(0..5));

        db.create_example("regions");
        db.write("regions.csv", "code,name\n1,a\n2,b\n3,c\n");
        for _ in 0..2 {
            db.run("load regions.csv --atomic --batch-rows 2 --again")
                .ok();
        }
        assert_eq!(
            db.lines_of("SELECT code FROM regions"),
            ["1", "1", "2", "2", "3", "3"]
        );
    }
}
