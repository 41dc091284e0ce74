//! Servers that differ from the recorded ones: older releases, MySQL's relatives, and outages.

use std::time::Duration;

use crate::support::db::{Db, simulated};
use crate::support::frontend::Personality;
use crate::support::proxy::{Mishap, Proxy};
use crate::support::{COLUMNS, csv, rows};

fn prepared(db: Db) -> Db {
    db.create("t", COLUMNS);
    db.write("t.csv", csv(0..5));
    db
}

#[test]
fn a_release_that_is_too_old_is_named() {
    for (personality, comment, words) in [
        (Personality::OldDoris, "Doris version doris-1.2.8-rc01", "needs 2.0 or later"),
        (Personality::StarRocks, "StarRocks version 2.4.5", "needs 2.5 or later"),
    ] {
        let db = prepared(Db::simulate(personality));
        db.frontend().state().globals.insert("version_comment".into(), comment.into());
        db.run("load t.csv").exits(3).says(words);
    }
}

#[test]
fn starrocks_without_strict_casts_loads_and_keeps_no_fraction_in_silence() {
    let db = prepared(Db::simulate(Personality::StarRocks));
    let refuses = |sql: &str| sql.contains("ALLOW_THROW_EXCEPTION").then_some(Mishap::Refuse(1064));
    let proxy = Proxy::start(db.port, refuses);
    let url = db.url_through(proxy.port());
    db.run(&format!("load t.csv --url {url}")).ok();
    assert_eq!(db.rows("t"), rows(0..5));
    db.create("times", "id INT, at DATETIME");
    db.write("times.csv", "id,at\n1,2024-01-01 00:00:00.5\n");
    db.run(&format!("load times.csv --url {url}")).exits(1).says("--round");
}

#[test]
fn a_relative_of_mysql_that_lacks_a_lock_loads_once_and_says_so() {
    for (statement, code, words) in [
        ("GET_LOCK", 1105, "only one load"),
        ("GET_LOCK", 1235, "only one load"),
        ("LOCK IN SHARE MODE", 1235, "no shared locks"),
    ] {
        let db = prepared(Db::mariadb());
        let proxy = Proxy::start(db.port, move |sql| {
            sql.contains(statement).then_some(Mishap::Refuse(code))
        });
        let load = format!("load t.csv --url {}", db.url_through(proxy.port()));
        db.run(&load).ok();
        db.run(&load).ok().says("nothing to load").says(words);
        assert_eq!(db.rows("t"), rows(0..5));
    }
}

#[test]
fn a_load_outlasts_a_dead_backend_or_says_that_it_is_one() {
    for db in simulated().map(prepared) {
        db.frontend().state().backends_down = true;
        db.run("load t.csv --timeout 1s").exits(3).says("ackend");
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(Duration::from_millis(500));
                db.frontend().state().backends_down = false;
            });
            db.run("load t.csv").ok();
        });
        assert_eq!(db.rows("t"), rows(0..5));
    }
}

#[test]
fn doris_may_deny_a_select_by_its_columns() {
    let db = prepared(Db::simulate(Personality::Doris));
    db.frontend().state().denies_by_column = true;
    let load = format!("load t.csv --url {}", db.limited_url(&["INSERT"], "pw"));
    db.run(&load).ok();
    db.run(&load).ok().says("nothing to load");
    assert_eq!(db.rows("t"), rows(0..5));
}

#[test]
fn a_job_may_use_the_keys_that_people_write() {
    let db = prepared(Db::simulate(Personality::Doris));
    db.write("names.csv", "a,b\n\"1\",\"row 1\"\n");
    let job = serde_json::json!({
        "url": format!("http://127.0.0.1:8030/api/{}/t/_stream_load", db.name),
        "query_port": db.port.to_string(), "user": "root", "file_path": "names.csv",
        "format": "csv_with_names", "column_separator": ",", "trim_double_quotes": "true",
        "exec_mem_limit": "1000",
    });
    db.write("job.json", job.to_string());
    db.run("run job.json").ok();
    assert_eq!(db.rows("t"), rows(1..2));

    // Those quotes protect no delimiter, and a header is not cut inside one that does.
    db.write("names.csv", "a,b\n\"2\",\"x,y\"\n");
    db.run("run job.json").exits(1);
    db.write("job.json", job.to_string().replace("trim_double_quotes\":\"true", "enclose\":\"'"));
    db.write("names.csv", "'a\n3',b\n4,x\n");
    db.run("run job.json").exits(1).says("inside a quoted field");
    assert_eq!(db.rows("t"), rows(1..2));
}
