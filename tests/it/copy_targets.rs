//! That a copy reaches the table that the user means, and leaves it with the source's rows.

use crate::support::db::Db;
use crate::support::run::Outcome;

/// A source and a target of each real kind, both with this schema.
fn pairs(schema: &str) -> [(Db, Db); 2] {
    [Db::mariadb, Db::own_postgres].map(|open| pair(open, schema))
}

fn pair(open: fn() -> Db, schema: &str) -> (Db, Db) {
    let (source, db) = (open(), open());
    source.sql(schema);
    db.sql(schema);
    (source, db)
}

fn copy(source: &Db, db: &Db, more: &str) -> Outcome {
    db.run(&format!("copy --from {} {more}", source.url))
}

const TWO_SCHEMAS: &str =
    "CREATE SCHEMA s; CREATE TABLE s.t (id INT PRIMARY KEY); CREATE TABLE t (id INT PRIMARY KEY)";

#[test]
fn a_table_that_is_named_with_its_schema_goes_to_that_schema() {
    for how in ["", "--sync", "--truncate", "--since id"] {
        let (source, db) = pair(Db::own_postgres, TWO_SCHEMAS);
        source.sql("INSERT INTO s.t VALUES (1); INSERT INTO t VALUES (7), (8)");
        db.sql("INSERT INTO t VALUES (7)");

        copy(&source, &db, &format!("--tables s.t {how}")).ok();
        assert_eq!(db.lines_of("SELECT id FROM s.t"), ["1"]);
        assert_eq!(db.rows("t"), ["7"]);

        db.sql("DELETE FROM s.t; DELETE FROM t");
        copy(&source, &db, &format!("--tables 's.t,*' {how}")).ok();
        assert_eq!(db.lines_of("SELECT id FROM s.t"), ["1"]);
        assert_eq!(db.rows("t"), ["7", "8"]);
    }
}

#[test]
fn a_copy_stops_if_the_search_path_makes_its_table_unclear() {
    let (source, db) = pair(Db::own_postgres, TWO_SCHEMAS);
    source.sql("INSERT INTO t VALUES (1)");
    db.sql(&format!("ALTER DATABASE {} SET search_path = s", db.name));

    copy(&source, &db, "--tables public.t --sync")
        .exits(2)
        .says("could go to");
    copy(&source, &db, "--tables t --sync").ok();

    assert_eq!(db.lines_of("SELECT id FROM s.t"), ["1"]);
    assert_eq!(db.lines_of("SELECT count(*) FROM public.t"), ["0"]);
}

#[test]
fn a_table_of_another_database_of_mysql_goes_to_that_of_the_target() {
    let (source, db) = pair(Db::mariadb, "CREATE TABLE t (id INT PRIMARY KEY)");
    source.sql("INSERT INTO t VALUES (1)");

    copy(&source, &db, &format!("--tables {}.t --sync", source.name)).ok();

    assert_eq!(db.rows("t"), ["1"]);
}

#[test]
fn a_table_whose_policy_binds_the_account_is_copied_only_by_a_query() {
    let (source, db) = pair(
        Db::own_postgres,
        "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)",
    );
    source.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (id = 1)");
    let url = source.limited_url(&["SELECT"], "pw");

    db.run(&format!("copy --from {url} --tables t --sync"))
        .exits(2)
        .says("row-level security");
    copy(&source, &db, "--tables t --sync").ok();
    assert_eq!(db.rows("t"), ["1", "2"]);

    db.run(&format!(
        "copy --from {url} --query 'SELECT * FROM t' -t t --sync"
    ))
    .ok();
    assert_eq!(db.rows("t"), ["1"]);
}

const ORDERS: &str = "CREATE TABLE o (id INT PRIMARY KEY, total INT, at INT);
    CREATE TABLE line (id INT PRIMARY KEY, o INT, amount INT, at INT, FOREIGN KEY (o) REFERENCES o (id))";
const ROWS: &str = "INSERT INTO o VALUES (1, 0, 1), (2, 0, 2); INSERT INTO line VALUES (1, 1, 10, 1), (2, 2, 5, 2)";

fn keep_totals(db: &Db) {
    let action = "UPDATE o SET total = total + NEW.amount WHERE id = NEW.o";
    db.create_trigger("g", "AFTER INSERT ON line", action);
}

#[test]
fn a_total_that_a_trigger_keeps_is_not_counted_twice() {
    for how in [
        "",
        "--truncate",
        "--on-duplicate update",
        "--on-duplicate update --since at",
        "--sync",
    ] {
        for (source, db) in pairs(ORDERS) {
            keep_totals(&source);
            keep_totals(&db);
            source.sql(ROWS);

            for _ in 0..2 {
                copy(&source, &db, &format!("--tables o,line {how}"))
                    .ok()
                    .never_says("trigger");
                assert_eq!(db.rows("o"), ["1|10|1", "2|5|2"], "{how}");
                assert_eq!(db.rows("line"), source.rows("line"));
            }
        }
    }
}

#[test]
fn a_copy_that_may_not_restore_a_parent_stops_before_it_writes() {
    let (source, db) = pair(Db::own_postgres, ORDERS);
    keep_totals(&db);
    source.sql(ROWS);

    copy(&source, &db, "--tables o,line --on-duplicate skip")
        .exits(2)
        .says("use --sync");

    assert_eq!(db.lines_of("SELECT count(*) FROM o"), ["0"]);
}

#[test]
fn since_stops_where_a_trigger_could_stamp_a_row_that_is_not_overwritten() {
    for (source, db) in pairs(ORDERS) {
        let stamp = "UPDATE o SET at = 99 WHERE id = NEW.o";
        db.create_trigger("g", "AFTER INSERT ON line", stamp);
        source.sql(ROWS);

        copy(
            &source,
            &db,
            "--tables o,line --since at --on-duplicate update",
        )
        .exits(2)
        .says("no such trigger");
        source.create_trigger("g", "AFTER INSERT ON line", stamp);
        copy(&source, &db, "--tables o,line --since at")
            .exits(2)
            .says("--on-duplicate update");

        assert_eq!(db.lines_of("SELECT count(*) FROM o"), ["0"]);
    }
}

#[test]
fn since_needs_the_source_to_fill_its_column() {
    for (source, db) in pairs("CREATE TABLE t (id INT PRIMARY KEY, at INT DEFAULT 99, n INT)") {
        source.sql("INSERT INTO t VALUES (1, 1, 1)");

        let query = "--query 'SELECT id, at, n FROM t' -t t --since at";
        copy(
            &source,
            &db,
            &format!("{query} --columns 'id, n' --ignore-unknown"),
        )
        .exits(2)
        .says("does not fill");
        copy(&source, &db, &format!("{query} --columns 'id, at, n'")).ok();

        assert_eq!(db.rows("t"), ["1|1|1"]);
    }
}
