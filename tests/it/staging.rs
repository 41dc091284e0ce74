//! A load through a staging table gives the same table as a plain load, or is refused first.

use crate::privileges::account;
use crate::replacing::staging_tables;
use crate::support::db::{Db, every_frontend, simulated};
use crate::support::frontend::{Fault, Personality};
use crate::support::{COLUMNS, NOTHING, csv, rows};

const STAGED: [&str; 3] = [
    "--truncate --batch-rows 2",
    "--atomic --batch-rows 2",
    "--clear 'DELETE FROM t WHERE id < 9'",
];

/// Holds each way of staging to a plain load into a table of the same definition.
fn assert_like_a_plain_load(db: &Db, columns: &str, clauses: &str, file: &str) {
    db.create_as("plain", columns, clauses);
    db.write("t.csv", file);
    db.run("load t.csv -t plain --batch-rows 2").ok();

    for how in STAGED {
        db.create_as("t", columns, clauses);
        // An empty table needs no staging table to be replaced safely.
        if !how.starts_with("--atomic") {
            let header = file.lines().next().unwrap();
            let eights = vec!["8"; header.split(',').count()].join(",");
            db.sql(&format!("INSERT INTO t ({header}) VALUES ({eights})"));
        }
        db.run(&format!("load t.csv {how}")).ok();
        assert_eq!(db.rows("t"), db.rows("plain"), "{columns} {how}");
        assert_eq!(staging_tables(db), NOTHING);
        db.sql("DROP TABLE t");
    }
}

#[test]
fn a_summed_default_counts_once_for_each_row() {
    for db in every_frontend() {
        let columns = "id INT, pv BIGINT SUM DEFAULT \"1\", top INT MAX DEFAULT \"3\"";
        assert_like_a_plain_load(&db, columns, "AGGREGATE KEY(id)", "id\n1\n1\n1\n2\n1\n");
        assert_eq!(db.rows("plain"), ["1|4|3", "2|1|3"]);
    }
}

#[test]
fn every_key_model_keeps_its_defaults_and_generated_columns() {
    let file = "id,a\n1,1\n2,2\n1,3\n3,4\n2,5\n";
    let columns = "id INT NOT NULL, a INT, s VARCHAR(9) DEFAULT \"x\", b INT AS (a + 1)";
    for (personality, model) in [
        (Personality::Doris, "DUPLICATE KEY(id)"),
        (Personality::Doris, "UNIQUE KEY(id)"),
        (Personality::StarRocks, "DUPLICATE KEY(id)"),
        (Personality::StarRocks, "PRIMARY KEY(id)"),
    ] {
        assert_like_a_plain_load(&Db::simulate(personality), columns, model, file);
    }
}

#[test]
fn a_column_that_is_generated_from_a_sum_is_refused_before_the_old_rows_go() {
    let db = Db::simulate(Personality::Doris);
    db.create_as(
        "t",
        "id INT, n INT SUM, next INT REPLACE AS (n + 1)",
        "AGGREGATE KEY(id)",
    );
    db.sql("INSERT INTO t (id, n) VALUES (7, 7)");
    db.write("t.csv", "id,n\n1,1\n1,1\n1,1\n");

    db.run("load t.csv --truncate --batch-rows 2")
        .exits(3)
        .says("`next`")
        .says("--no-atomic");
    assert_eq!(
        (db.rows("t"), staging_tables(&db)),
        (vec!["7|7|8".to_owned()], vec![])
    );
}

#[test]
fn quotes_in_a_comment_or_a_default_do_not_hinder_staging() {
    let file = "id\n1\n2\n3\n";
    for (columns, clauses) in [
        (
            "id INT, s VARCHAR(9)",
            "DUPLICATE KEY(id) COMMENT \"Bob's orders\"",
        ),
        (
            "id INT, s VARCHAR(9) DEFAULT '5\" nail' COMMENT \"Bob's\"",
            "DUPLICATE KEY(id)",
        ),
        (
            "id INT, s VARCHAR(9) DEFAULT 'C:\\\\new'",
            "DUPLICATE KEY(id)",
        ),
    ] {
        for db in simulated() {
            assert_like_a_plain_load(&db, columns, clauses, file);
        }
    }
}

#[test]
fn a_row_outside_the_named_partitions_is_refused_before_the_old_rows_go() {
    let partitions = "PARTITION p1 VALUES LESS THAN (100), PARTITION p2 VALUES LESS THAN (200)";
    for db in every_frontend() {
        db.create_as(
            "t",
            COLUMNS,
            &format!("DUPLICATE KEY(id) PARTITION BY RANGE(id) ({partitions})"),
        );
        db.sql("INSERT INTO t (id, s) VALUES (1, 'row 1')");
        db.write("t.csv", csv(150..153));
        let line = "load t.csv --clear 'DELETE FROM t WHERE id < 1000' --partitions";

        db.run(&format!("{line} p1")).exits(1);
        assert_eq!((db.rows("t"), staging_tables(&db)), (rows(1..2), vec![]));
        db.run(&format!("{line} p2")).ok();
        assert_eq!(db.rows("t"), rows(150..153));
    }
}

#[test]
fn a_row_that_is_dropped_on_its_way_from_staging_is_noticed_in_a_keyed_table() {
    for db in every_frontend() {
        db.create_keyed("t", COLUMNS);
        db.write("t.csv", csv(0..3));
        db.frontend().inject(2, Fault::DropRow);
        db.run("load t.csv --truncate --batch-rows 2")
            .exits(1)
            .says("stored 2 of its 3 rows");
    }
}

#[test]
fn the_one_partition_of_a_plain_table_may_be_named() {
    for db in simulated() {
        db.create("t", COLUMNS);
        db.write("t.csv", csv(0..5));
        db.run("load t.csv --atomic --batch-rows 2 --partitions t")
            .ok();
        assert_eq!(db.rows("t"), rows(0..5));
    }
}

#[test]
fn an_account_of_starrocks_makes_no_table_that_it_could_not_drop() {
    let db = Db::simulate(Personality::StarRocks);
    db.create("t", COLUMNS);
    db.sql("INSERT INTO t (id, s) VALUES (100, 'row 100')");
    db.write("t.csv", csv(0..5));
    let url = account(&db, "SELECT INSERT; CREATE");
    db.sql("CREATE ROLE readers");
    db.sql(&format!(
        "GRANT SELECT ON ALL TABLES IN DATABASE {} TO ROLE readers",
        db.name
    ));
    db.sql(&format!("GRANT readers TO USER {}", &url[8..17]));
    db.sql(&format!("SET DEFAULT ROLE ALL TO {}", &url[8..17]));

    for command in [
        "load t.csv --truncate --batch-rows 2",
        "load t.csv --clear 'DELETE FROM t WHERE id > 0'",
        "load t.csv -t made --create",
        "doctor",
    ] {
        db.run(&format!("{command} --url {url}")).exits(3);
        assert_eq!(db.tables(), ["t"], "{command}");
    }

    db.sql(&format!(
        "GRANT INSERT, DROP ON ALL TABLES IN DATABASE {} TO ROLE readers",
        db.name
    ));
    db.run(&format!("load t.csv --truncate --batch-rows 2 --url {url}"))
        .ok();
    assert_eq!(
        (db.tables(), db.rows("t")),
        (vec!["t".to_owned()], rows(0..5))
    );
}
