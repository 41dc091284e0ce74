//! `copy` gives the whole, exact result, or an error.

use crate::reruns::loaded;
use crate::support::db::{Db, every_frontend, simulated};
use crate::support::run::Outcome;
use crate::support::servers::Daemon;
use crate::support::{COLUMNS, NOTHING, rows};

fn copy(source: &Db, db: &Db, query: &str, more: &str) -> Outcome {
    db.run(&format!("copy --from {} --query \"{query}\" -t copied {more}", source.url))
}

#[test]
fn a_global_limit_on_the_source_cuts_nothing() {
    let (server, db) = (Daemon::mariadb(""), Db::mariadb());
    db.create("copied", COLUMNS);
    let own = std::iter::once(Db::on(server.port, rowferry::Dialect::MariaDb, None));
    for source in own.chain(simulated()) {
        loaded(&source, 30);
        match source.is_mysql() {
            true => source.sql("SET GLOBAL sql_select_limit = 7"),
            false => drop(
                source.frontend().state().globals.insert("sql_select_limit".into(), "7".into()),
            ),
        }
        copy(&source, &db, "SELECT * FROM t", "--truncate").ok();
        assert_eq!(db.rows("copied"), rows(0..30));
    }
}

#[test]
fn a_warning_of_the_source_stops_the_copy() {
    let db = Db::mariadb();
    db.create("copied", "s LONGTEXT");
    for query in [
        "SELECT CAST('12x' AS SIGNED) s",
        "SELECT GROUP_CONCAT(REPEAT('x', 999)) s FROM seq_1_to_2000",
    ] {
        copy(&db, &db, query, "").exits(1).says("the source warned");
    }
    assert_eq!(db.rows("copied"), NOTHING);
}

#[test]
fn a_timestamp_keeps_its_instant_between_servers_in_their_systems_zones() {
    let servers = ["EST5EDT", "CST-8"].map(Daemon::mariadb_in_system_zone);
    let [source, db] = [0, 1].map(|at| Db::on(servers[at].port, rowferry::Dialect::MariaDb, None));
    source.sql("CREATE TABLE t (at TIMESTAMP); INSERT INTO t VALUES (FROM_UNIXTIME(1709294400))");
    db.create("copied", "at TIMESTAMP");
    copy(&source, &db, "SELECT * FROM t", "").exits(2).says("--timezone UTC");
    copy(&source, &db, "SELECT * FROM t", "--timezone UTC").ok();
    assert_eq!(db.lines_of("SELECT UNIX_TIMESTAMP(at) FROM copied"), ["1709294400"]);
}

#[test]
fn what_doris_does_not_print_exactly_is_not_copied_unasked() {
    let db = Db::mariadb();
    db.create("copied", "x DOUBLE, doc JSON, tags JSON");
    for (source, inexact) in every_frontend().step_by(2).zip(["x", "doc"]) {
        source.create("t", "id INT, x DOUBLE, doc JSON, tags ARRAY<STRING>");
        source.sql("INSERT INTO t (id, x, doc, tags) VALUES (1, 0.5, '[0.5]', ['a'])");
        copy(&source, &db, &format!("SELECT {inexact} FROM t"), "").exits(1).says("--round");
        copy(&source, &db, "SELECT tags FROM t", "").exits(1).says("CAST(... AS JSON)");
        copy(&source, &db, "SELECT x, doc, CAST(tags AS JSON) FROM t", "--round --truncate").ok();
        assert_eq!(db.rows("copied"), [r#"0.5|[0.5]|["a"]"#]);
    }
}

#[test]
fn a_bitmap_is_not_copied_as_null() {
    for db in simulated() {
        for table in ["t", "copied"] {
            db.create_as(table, "id INT, seen BITMAP BITMAP_UNION", "AGGREGATE KEY(id)");
        }
        db.sql("INSERT INTO t (id, seen) VALUES (1, to_bitmap(5))");
        copy(&db, &db, "SELECT * FROM t", "").exits(1).says("does not print values for `seen`");
    }
}
