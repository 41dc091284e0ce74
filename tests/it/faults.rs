//! Connections and servers that fail while the loader keeps running.

use std::sync::Mutex;
use std::time::Duration;

use mysql::prelude::Queryable;
use rowferry::Dialect;

use crate::support::db::{
    ByServer, Db, every_frontend, local, other_versions, real_servers, simulated,
    with_named_partitions,
};
use crate::support::frontend::{Fault, Personality};
use crate::support::proxy::{Mishap, carries_rows};
use crate::support::servers::free_port;
use crate::support::{COLUMNS, NOTHING, csv, rows};

const SERIAL: &str = "load t.csv --batch-rows 10 --connections 1";

fn prepare(db: &Db) {
    db.create("t", COLUMNS);
    db.write("t.csv", csv(0..45));
}

/// How a refusal of the row 25 is told. A fault that is injected into a simulated frontend befalls a
/// whole statement once, so no row can be found to blame.
pub(crate) fn place_of_row_25(db: &Db) -> &'static str {
    if db.is_warehouse() {
        "t.csv:22-31: the server refused"
    } else {
        "t.csv:27: the server refused this row"
    }
}

/// The statements whose loss matters: those that carry rows, and those that commit them.
fn writes(db: &Db) -> &'static [(&'static str, usize)] {
    if db.is_mysql() && db.form == "bulk" {
        &[
            ("INSERT", 1),
            ("LOAD DATA", 1),
            ("RELEASE", 2),
            ("COMMIT", 1),
            ("COMMIT", 4),
        ]
    } else if db.is_postgres() {
        &[("INSERT", 1), ("COPY", 1), ("COMMIT", 1), ("COMMIT", 4)]
    } else if db.is_mysql() {
        &[("INSERT", 2), ("INSERT", 3), ("COMMIT", 1), ("COMMIT", 4)]
    } else {
        &[("INSERT", 1), ("INSERT", 4)]
    }
}

fn survives(mishap: Mishap, arguments: &str) {
    for db in local().chain(other_versions()) {
        for (index, (prefix, nth)) in writes(&db).iter().enumerate() {
            prepare(&db);
            let proxy = db.proxy_once(prefix, *nth, mishap);
            let run = db.run(&format!(
                "{SERIAL} --label try{index} --json --url {} {arguments}",
                db.url_through(proxy.port())
            ));
            assert_eq!(
                run.ok().json()["NumberLoadedRows"],
                45,
                "{mishap:?} at {prefix} {nth}"
            );
            assert_eq!(db.rows("t"), rows(0..45), "{mishap:?} at {prefix} {nth}");
            db.sql("DROP TABLE t");
        }
    }
}

#[test]
fn a_connection_cut_before_a_statement_is_survived() {
    survives(Mishap::CutBefore, "");
}

#[test]
fn a_connection_cut_halfway_through_a_statement_is_survived() {
    survives(Mishap::CutHalfway, "");
}

#[test]
fn a_connection_cut_after_the_commit_is_survived() {
    survives(Mishap::CutAfter, "");
}

#[test]
fn an_error_in_place_of_a_commits_reply_doubles_nothing() {
    survives(Mishap::ErrorInstead, "");
}

#[test]
fn a_reply_after_the_timeout_is_not_taken_for_the_next_statements() {
    for db in local() {
        prepare(&db);
        let (prefix, nth) = if db.is_warehouse() {
            ("INSERT", 1)
        } else {
            ("COMMIT", 1)
        };
        let proxy = db.proxy_once(prefix, nth, Mishap::DelayReply(Duration::from_millis(2300)));
        // The batch after the late one fails. A late OK read in its place would hide that.
        if db.is_warehouse() {
            db.frontend().script(|_, label| {
                label
                    .contains("_k_a_a_")
                    .then(|| Fault::Filter("row 25 is unwelcome".into()))
            });
        } else {
            db.sql("ALTER TABLE t ADD CHECK (id <> 25)");
        }
        db.run(&format!(
            "{SERIAL} --timeout 1 --url {}",
            db.url_through(proxy.port())
        ))
        .exits(1)
        .says(place_of_row_25(&db));
        assert_eq!(db.rows("t"), rows(0..20));
    }
}

#[test]
fn errors_that_follow_a_commit_double_nothing() {
    let messages = [
        "Unknown error",
        "forward to master FE 127.0.0.1 : failed, cause: Read timed out",
        "transaction commit successfully, BUT data did not become visible within insert_visible_timeout_ms and will be visible later.",
        "transaction [7] does not exist",
    ];
    for message in messages {
        for db in every_frontend() {
            prepare(&db);
            db.frontend()
                .inject(2, Fault::ErrorAfterCommit(message.into()));
            db.run(SERIAL).ok().says("loaded 45 rows");
            assert_eq!(db.rows("t"), rows(0..45), "{message}");
        }
    }
}

#[test]
fn a_lost_reply_is_settled_by_the_rows_where_the_server_says_nothing_of_labels() {
    for db in every_frontend() {
        prepare(&db);
        db.frontend().state().hides_labels = true;
        db.frontend()
            .inject(2, Fault::ErrorAfterCommit("Unknown error".into()));
        db.run(SERIAL).ok().says("loaded 45 rows");
        assert_eq!(db.rows("t"), rows(0..45));
    }
}

#[test]
fn a_held_label_that_nothing_explains_stops_the_load() {
    let db = Db::simulate(Personality::OldDoris);
    prepare(&db);
    db.frontend().state().hides_labels = true;
    db.frontend()
        .inject(2, Fault::ErrorAfterCommit("Unknown error".into()));
    let line = format!(
        "{SERIAL} --timeout 1 --url {}",
        db.limited_url(&["INSERT"], "pw")
    );
    db.run(&line)
        .exits(3)
        .says("has not said how a batch ended");
    db.run(&line).exits(4).says("t.csv:22-31 was sent");
    db.run(&format!("{line} --assume-loaded")).ok();
    assert_eq!(db.rows("t"), rows(0..45));
}

#[test]
fn an_error_that_keeps_coming_and_is_not_recognised_ends_in_status_3_and_resumes() {
    for db in every_frontend() {
        prepare(&db);
        db.frontend().script(|number, _| {
            (number >= 2).then(|| Fault::Abort(Duration::ZERO, "the disk is on fire".into()))
        });
        db.run(SERIAL)
            .exits(3)
            .says("cannot commit t.csv:22-31: the disk is on fire")
            .says("20 rows committed");
        db.frontend().script(|_, _| None);
        db.run("load t.csv").ok().says("loaded 25 rows");
        assert_eq!(db.rows("t"), rows(0..45));
    }
}

#[test]
fn status_0_waits_until_a_committed_batch_can_be_read() {
    for (db, is_limited) in every_frontend()
        .map(|db| (db, false))
        .chain(simulated().map(|db| (db, true)))
    {
        prepare(&db);
        db.frontend()
            .inject(4, Fault::SlowPublish(Duration::from_millis(600)));
        let url = if is_limited {
            db.limited_url(&["INSERT"], "pw")
        } else {
            db.url.clone()
        };
        db.run(&format!("{SERIAL} --url {url}"))
            .ok()
            .says("committed but cannot be read yet")
            .says("loaded 45 rows");
        assert_eq!(db.rows("t"), rows(0..45));
    }
}

#[test]
fn a_batch_that_is_not_readable_yet_is_not_taken_for_absent_by_a_rerun() {
    for db in every_frontend() {
        prepare(&db);
        db.frontend()
            .inject(0, Fault::SlowPublish(Duration::from_secs(3)));
        db.run("load t.csv --timeout 1")
            .exits(3)
            .says("cannot be read yet");
        db.run("load t.csv").ok();
        assert_eq!(db.rows("t"), rows(0..45));
        assert_eq!(db.frontend().state().transactions.len(), 1);
    }
}

pub(crate) fn partitioned(db: &Db) {
    if db.is_warehouse() {
        let model =
            "DUPLICATE KEY(id) PARTITION BY RANGE(id) (PARTITION p1 VALUES LESS THAN ('100'))";
        return db.create_as("t", COLUMNS, model);
    }

    let first = if db.is_postgres() {
        "; CREATE TABLE p1 PARTITION OF t FOR VALUES FROM (0) TO (100)"
    } else {
        "(PARTITION p1 VALUES LESS THAN (100))"
    };
    db.sql(&format!(
        "CREATE TABLE t ({COLUMNS}) PARTITION BY RANGE (id) {first}"
    ));
}

pub(crate) const ADD_PARTITION: ByServer<&str> = ByServer {
    mysql: "ALTER TABLE t ADD PARTITION (PARTITION p2 VALUES LESS THAN (200))",
    postgres: "CREATE TABLE p2 PARTITION OF t FOR VALUES FROM (100) TO (200)",
    doris: "ALTER TABLE t ADD PARTITION p2 VALUES LESS THAN ('200')",
    starrocks: "ALTER TABLE t ADD PARTITION p2 VALUES LESS THAN ('200')",
};

const NO_PARTITION: ByServer<&str> = ByServer {
    mysql: "no partition for",
    postgres: "no partition of",
    doris: "no partition for",
    starrocks: "out of partition ranges",
};

#[test]
fn a_refused_row_is_named_with_the_servers_reason_and_loads_once_the_cause_is_fixed() {
    for fixes_file in [false, true] {
        for db in local().chain(other_versions()) {
            partitioned(&db);
            db.write("t.csv", csv(0..45).replace("25,row 25", "125,row 125"));
            db.run(SERIAL)
                .exits(1)
                .says("t.csv:27: the server refused this row")
                .says(NO_PARTITION.on(&db))
                .never_says("http://");
            assert_eq!(db.rows("t"), rows(0..20));
            if fixes_file {
                db.write("t.csv", csv(0..45));
            } else {
                db.sql(ADD_PARTITION.on(&db));
            }
            db.run("load t.csv --batch-rows 4")
                .ok()
                .says("loaded 25 rows");
            assert_eq!(
                db.rows("t"),
                rows((0..45).map(|id| if id == 25 && !fixes_file { 125 } else { id }))
            );
        }
    }
}

#[test]
fn a_duplicate_key_names_its_line_and_loads_once_it_is_removed() {
    for db in real_servers() {
        db.create_keyed("t", COLUMNS);
        db.sql("INSERT INTO t VALUES (25, 'in the way')");
        db.write("t.csv", csv(0..45));
        db.run("load t.csv --batch-rows 10")
            .exits(1)
            .says("t.csv:27: the server refused this row")
            .says(db.wording().duplicate_key)
            .says("--on-duplicate");
        db.sql("DELETE FROM t WHERE id = 25");
        db.run("load t.csv").ok();
        assert_eq!(db.rows("t"), rows(0..45));
    }
}

#[test]
fn partitions_limit_where_rows_may_go() {
    for db in with_named_partitions() {
        partitioned(&db);
        db.write("t.csv", csv(0..5));
        db.run("load t.csv --partitions nope").exits(3).says("nope");
        db.run("load t.csv --partitions p1").ok();
        assert_eq!(db.rows("t"), rows(0..5));
    }
}

#[test]
fn group_commit_and_lenient_inserts_are_turned_off_for_the_session() {
    let db = Db::simulate(Personality::Doris);
    prepare(&db);
    let lenient = [
        ("group_commit", "async_mode"),
        ("enable_insert_strict", "0"),
    ];
    db.frontend()
        .state()
        .globals
        .extend(lenient.map(|(name, value)| (name.into(), value.into())));
    let proxy = db.proxy_once("INSERT", 1, Mishap::CutAfter);
    db.frontend().script(|_, label| {
        label
            .contains("_u_a_a_")
            .then(|| Fault::Filter("unwelcome".into()))
    });
    db.run(&format!("{SERIAL} --url {}", db.url_through(proxy.port())))
        .exits(1)
        .says("unwelcome");
    assert_eq!(db.rows("t"), rows(0..30));
}

#[test]
fn a_short_count_is_reported_by_every_run_and_never_resent() {
    for db in simulated() {
        prepare(&db);
        db.frontend().inject(1, Fault::DropRow);
        // The simulator unpacks rows in reverse.
        let kept = |end| rows((0..end).filter(|id| *id != if db.form == "bulk" { 10 } else { 19 }));
        for _ in 0..2 {
            db.run(SERIAL)
                .exits(1)
                .says("t.csv:12-21")
                .says("stored 9 of its 10 rows");
            assert_eq!(db.rows("t"), kept(20));
        }
        db.run(&format!("{SERIAL} --assume-loaded")).ok();
        assert_eq!(db.rows("t"), kept(45));
    }
}

#[test]
fn a_busy_server_is_waited_for() {
    let busy = [
        Fault::Abort(Duration::ZERO, "[E-235]failed to init rowset builder. version count: 2001, exceed limit: 2000".into()),
        Fault::Abort(Duration::ZERO, "Failed to load data into tablet 1, because of too many versions, current/limit: 1001/1000".into()),
        Fault::Refuse("fail to begin transaction. current running txns on db 10001 is 1000, larger than limit 1000".into()),
        Fault::Abort(Duration::ZERO, "[MEM_LIMIT_EXCEEDED]PreCatch error code:11".into()),
        Fault::Abort(Duration::ZERO, "Mem usage has exceed the limit of single query".into()),
    ];
    for db in every_frontend() {
        prepare(&db);
        let busy = busy.clone();
        db.frontend()
            .script(move |number, _| busy.get(number.wrapping_sub(1)).cloned());
        db.run(SERIAL).ok().says("waiting: [E-235]");
        assert_eq!(db.rows("t"), rows(0..45));
    }
}

#[test]
fn a_server_that_stays_busy_is_given_up_on() {
    for db in simulated() {
        prepare(&db);
        db.frontend()
            .script(|_, _| Some(Fault::Refuse("too many versions".into())));
        db.run("load t.csv --timeout 1")
            .exits(3)
            .says("gave up after 1 s: too many versions");
        assert_eq!(db.rows("t"), NOTHING);
    }
}

#[test]
fn the_next_host_takes_over_from_one_that_is_down_or_goes_down() {
    for db in local() {
        prepare(&db);
        let inserts = Mutex::new(0);
        let failing = db.proxy(move |sql| {
            let mut inserts = inserts.lock().unwrap();
            *inserts += u32::from(sql.starts_with("INSERT"));
            (*inserts >= 3).then_some(Mishap::CutAfter)
        });
        let hosts = [free_port(), failing.port(), db.port].map(|port| format!("127.0.0.1:{port}"));
        let url = db
            .url
            .replace(&format!("127.0.0.1:{}", db.port), &hosts.join(","));
        db.run(&format!("{SERIAL} --url {url}"))
            .ok()
            .says("loaded 45 rows");
        assert_eq!(db.rows("t"), rows(0..45));
    }
}

#[test]
fn a_quoted_label_error_is_not_taken_for_a_commit() {
    for db in every_frontend() {
        prepare(&db);
        let is_doris = db.dialect == Dialect::Doris;
        db.frontend().script(move |number, label| {
            let cell = format!(
                "Label [{label}] has already been used{}",
                if is_doris {
                    ", relate to txn [1], status [VISIBLE]."
                } else {
                    "."
                }
            );
            (number == 1).then(|| {
                Fault::Refuse(if is_doris {
                    format!("{cell} can't cast to BIGINT in strict mode.")
                } else {
                    format!("Invalid number format: {cell}")
                })
            })
        });
        db.run(SERIAL)
            .exits(1)
            .says("t.csv:12-21: the server refused");
        assert_eq!(db.rows("t"), rows(0..10));
        db.run(SERIAL).ok();
        assert_eq!(db.rows("t"), rows(0..45));
    }
}

#[test]
fn a_table_emptied_during_the_load_is_not_status_0() {
    for statement in ["TRUNCATE TABLE t", "DELETE FROM t WHERE id < 1000"] {
        for db in local() {
            prepare(&db);
            let (other, starts) = (Mutex::new(db.session()), Mutex::new(0..));
            let opener = if db.is_warehouse() { "INSERT" } else { "BEGIN" };
            let proxy = db.proxy(move |sql| {
                if sql.starts_with(opener) && starts.lock().unwrap().next() == Some(2) {
                    other.lock().unwrap().run(statement);
                }
                None
            });
            let line = format!("{SERIAL} --url {}", db.url_through(proxy.port()));
            db.run(&line)
                .exits(3)
                .says("emptied or replaced while it was being loaded");
            db.run(&line).exits(4);
            assert_eq!(db.rows("t"), rows(20..45));
        }
    }
}

#[test]
fn an_account_that_cannot_look_does_not_double_the_rows_after_a_truncation_midway() {
    for db in simulated() {
        prepare(&db);
        let other = Mutex::new(db.connection());
        db.frontend().script(move |number, _| {
            (number == 2)
                .then(|| {
                    other
                        .lock()
                        .unwrap()
                        .query_drop("TRUNCATE TABLE t")
                        .unwrap()
                })
                .and(None)
        });
        let line = format!("{SERIAL} --url {}", db.limited_url(&["INSERT"], "pw"));
        db.run(&line).exits(3);
        db.run(&line).exits(4);
        assert_eq!(db.rows("t"), rows(20..45));
        db.frontend().script(|_, _| None);
    }
}

#[test]
fn a_file_that_changes_between_the_passes_stops_the_load() {
    for db in local() {
        prepare(&db);
        let (path, last_before_sending) = (
            db.path("t.csv"),
            if db.is_warehouse() {
                "SHOW PARTITIONS"
            } else {
                "-- The receipts"
            },
        );
        let proxy = db.proxy(move |sql| {
            sql.starts_with(last_before_sending)
                .then(|| std::fs::write(&path, csv(0..45).replace("row 25", "row 52")).unwrap())
                .and(None)
        });
        db.run(&format!("{SERIAL} --url {}", db.url_through(proxy.port())))
            .exits(1)
            .says("changed while it was being loaded");
        assert_eq!(db.rows("t"), rows(0..20));
    }
}

#[test]
fn a_server_that_stalls_for_good_ends_in_status_3() {
    // PostgreSQL's driver has no deadline for a reply, so only the server enforces --timeout there.
    for db in local().filter(|db| !db.is_postgres()) {
        prepare(&db);
        let batches = Mutex::new(0..);
        let proxy = db.proxy(move |sql| {
            (carries_rows(sql) && batches.lock().unwrap().next() >= Some(2))
                .then_some(Mishap::DelayReply(Duration::from_secs(600)))
        });
        if db.is_warehouse() {
            db.frontend().script(|number, _| {
                (number >= 2).then_some(Fault::SlowParse(Duration::from_secs(600)))
            });
        }
        db.run(&format!(
            "{SERIAL} --timeout 1 --url {}",
            db.url_through(proxy.port())
        ))
        .exits(3)
        .says("cannot commit t.csv:22-31")
        .says("no reply in time");
        assert_eq!(db.rows("t"), rows(0..20));
    }
}
