//! Ways to change other rows, or other values, than the user meant.

use crate::support::db::{Db, everywhere, local_real_servers, real_servers, user_of};

fn with_family(rule: &str) -> Db {
    let db = Db::mysql();
    db.sql("CREATE TABLE t (id INT PRIMARY KEY)");
    db.sql(&format!(
        "CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES t (id) {rule})"
    ));
    db.sql("INSERT INTO t VALUES (1), (2)");
    db.sql("INSERT INTO child VALUES (2)");
    db
}

#[test]
fn a_clear_at_once_does_not_cascade() {
    for rule in ["ON DELETE CASCADE", "ON DELETE SET NULL"] {
        let db = with_family(rule);
        db.write("t.csv", "id\n1\n2\n");
        db.run("load t.csv --clear 'DELETE FROM t' --no-atomic")
            .exits(1)
            .says("leave out --no-atomic");
        db.run("load t.csv --clear 'DELETE FROM t WHERE id = 1' --no-atomic")
            .ok();
        db.run("load t.csv --clear 'DELETE FROM t'").ok();
        assert_eq!(
            [db.rows("t"), db.rows("child")],
            [vec!["1", "2"], vec!["2"]]
        );
    }
}

#[test]
fn a_clear_must_name_the_table_that_is_loaded() {
    for db in everywhere() {
        db.create("t", "id INT");
        db.create("other", "id INT");
        db.sql("INSERT INTO other VALUES (1)");
        db.write("t.csv", "id\n2\n");
        let elsewhere = "-t elsewhere.other --clear 'DELETE FROM other WHERE id > 0'";
        for how in ["--clear 'DELETE FROM other WHERE id > 0'", elsewhere] {
            db.run(&format!("load t.csv {how}"))
                .exits(2)
                .says("another table");
        }
        let own = db.spell(&format!("DELETE FROM `{}`.t WHERE id > 0", db.namespace()));
        db.run(&format!("load t.csv --clear '{own}'")).ok();
        assert_eq!([db.rows("t"), db.rows("other")], [["2"], ["1"]]);
    }
}

#[test]
fn a_schema_is_judged_before_any_of_it_runs() {
    let db = with_family("");
    db.write("f/t.csv", "id\n1\n");
    let drop = "SET foreign_key_checks=0; DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY);";
    db.write("f/schema.sql", drop);
    db.run("seed f").exits(2).says("which references it");
    db.write(
        "f/schema.sql",
        "DROP TABLE child;\nDELIMITER ;;\nCALL anything;;\n",
    );
    db.run("seed f").exits(1).says("schema.sql:3");
    assert_eq!(
        [db.rows("t"), db.rows("child")],
        [vec!["1", "2"], vec!["2"]]
    );
}

#[test]
fn a_schema_that_changes_rows_needs_consent_outside_a_test_database() {
    for db in local_real_servers() {
        let shop = db.sibling(&format!("shop{}", fastrand::u32(..)));
        shop.create("t", "i INT, j INT");
        shop.sql("INSERT INTO t VALUES (1, 2); CREATE VIEW v AS SELECT * FROM t");
        for schema in [
            "ALTER TABLE t DROP COLUMN j",
            "UPDATE t SET i = 0",
            "RENAME TABLE t TO u; DROP TABLE u",
            "DELETE FROM v",
        ] {
            db.write("f/schema.sql", db.spell(schema));
            db.run(&format!("seed f -D {}", shop.name))
                .exits(2)
                .says("--yes");
        }
        assert_eq!(shop.rows("t"), ["1|2"]);
    }
}

#[test]
fn skipped_lines_are_no_header_that_could_empty_a_table() {
    for db in everywhere() {
        db.create("t", "id INT, s TEXT");
        db.sql("INSERT INTO t VALUES (1, 'a')");
        db.write("t.csv", "ERROR 1045 denied\n");
        for how in ["--skip-lines 1 --no-header", "--skip-lines 3"] {
            db.run(&format!("load t.csv --truncate {how}"))
                .exits(1)
                .says("left as it is");
        }
        assert_eq!(db.rows("t"), ["1|a"]);
    }
}

#[test]
fn an_expression_reads_a_field_as_the_input_means_it() {
    let db = Db::mysql();
    db.sql("CREATE TABLE t (d DATE, n DECIMAL(20,0))");
    db.write("date.csv", "d\n01/02/03\n");
    let load = "load date.csv -t t --date-format %d/%m/%y --columns";
    db.run(&format!("{load} 'n = year(d)'"))
        .exits(1)
        .says("str_to_date");
    db.run(&format!("{load} \"n = year(str_to_date(d, '%d/%m/%y'))\""))
        .ok();
    db.write("marks.csv", "n\n1.250\n");
    db.run("load marks.csv -t t --decimal-mark , --columns 'n = n * 100'")
        .ok();
    db.write("long.csv", "n\n1234567890123456789\n");
    db.run("load long.csv -t t --columns 'n = n + 0'").ok();
    assert_eq!(
        db.rows("t"),
        ["2003-02-01|2003", "~|1234567890123456789", "~|125000"]
    );
}

#[test]
fn a_copy_takes_no_digits_for_bits_and_no_short_spelling_for_a_whole_double() {
    let db = Db::mariadb();
    db.sql("CREATE TABLE t (n BIGINT); CREATE TABLE s (b BIT(8), f DOUBLE)");
    db.sql("INSERT INTO s VALUES (49, POW(2, 60))");
    let copy = |value: &str| {
        db.run(&format!(
            "copy --from {} -t t --no-compare --query 'SELECT {value} n FROM s'",
            db.url
        ))
    };
    copy("MAX(b)").exits(1).says("+ 0");
    copy("f").exits(1).says("1152921504606846976");
    copy("MAX(b) + 0").ok();
    copy("b").ok();
    assert!(db.rows("t").iter().all(|row| row == "49") && !db.rows("t").is_empty());
}

#[test]
fn an_upsert_does_not_overwrite_a_row_that_the_server_has_just_numbered() {
    for db in real_servers() {
        db.create_keyed("t", "id INT AUTO_INCREMENT, s TEXT");
        for text in ["id,s\n,x\n1,y\n", "id,s\n1,y\n,x\n"] {
            db.write("t.csv", text);
            db.run("load t.csv --truncate --on-duplicate update").ok();
            assert_eq!(db.rows("t"), ["1|y", "2|x"]);
        }
    }
}

#[test]
fn a_file_of_one_column_loses_no_closing_comma() {
    for db in everywhere() {
        db.create("t", "name VARCHAR(40)");
        db.write("t.csv", "name\nSmith,\nJones,\n");
        db.run("load t.csv");
        assert!(
            db.rows("t").iter().all(|row| row.ends_with(',')),
            "{:?}",
            db.rows("t")
        );
    }
}

#[test]
fn a_delete_trigger_that_the_account_cannot_list_still_stops_a_replacement() {
    let db = Db::mysql();
    db.sql("CREATE TABLE t (id INT); CREATE TABLE audit (id INT); INSERT INTO t VALUES (1)");
    db.write("t.csv", "id\n2\n");
    let user = user_of(&db.limited_url(&[], "pw")).to_owned();
    db.sql(&format!(
        "GRANT SELECT, INSERT, DELETE, CREATE ON {}.* TO {user}",
        db.name
    ));
    let load = format!("load t.csv --truncate -u {user} -ppw");
    db.run(&load).ok();
    db.sql("CREATE TRIGGER g AFTER DELETE ON t FOR EACH ROW INSERT INTO audit VALUES (OLD.id)");
    db.run(&load).exits(2).says("DELETE trigger");
    assert_eq!([db.rows("t"), db.rows("audit")], [vec!["2"], vec![]]);
}

#[test]
fn a_load_fails_if_undone_rows_have_left_a_trace_in_a_table_without_transactions() {
    for how in ["", "--atomic", "--on-duplicate update"] {
        let db = Db::mariadb();
        db.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT CHECK (n > 0))");
        db.sql("CREATE TABLE trail (id INT) ENGINE=MyISAM");
        db.create_trigger(
            "g",
            "AFTER INSERT ON t",
            "INSERT INTO trail VALUES (NEW.id)",
        );
        db.write("t.csv", "id,n\n1,1\n2,1\n3,-1\n4,1\n");

        db.run(&format!("load t.csv {how}"))
            .exits(1)
            .says("t.csv:4");
        db.run(&format!("load t.csv --max-rejects 1 {how}"))
            .exits(3)
            .says("cannot roll back");

        db.sql("TRUNCATE trail");
        db.write("t.csv", "id,n\n1,1\n2,1\n");
        db.run(&format!("load t.csv {how}")).ok();
        assert_eq!(db.rows("trail"), ["1", "2"]);
    }
}

#[test]
fn a_refused_update_of_many_rows_is_not_taken_for_an_incomplete_rollback() {
    let db = Db::mariadb();
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT CHECK (n > 0))");
    db.sql("INSERT INTO t SELECT seq, 1 FROM seq_1_to_3000");
    let rows: Vec<String> = (2..=3000).map(|id| format!("{id},{id}")).collect();
    db.write("t.csv", format!("id,n\n1,-1\n{}\n", rows.join("\n")));

    db.run("load t.csv --on-duplicate update --max-rejects 1")
        .ok();

    assert_eq!(db.lines_of("SELECT count(*) FROM t WHERE n = id"), ["3000"]);
}

#[test]
fn a_trigger_that_may_rewrite_an_update_is_warned_of() {
    for db in real_servers() {
        db.create_keyed("t", "id INT, n INT");
        db.create_trigger("g", "BEFORE UPDATE ON t", "SET NEW.n = NEW.n * 2");

        db.write("t.csv", "id,n\n1,1\n");
        db.run("load t.csv --sync").ok().never_says("trigger");
        db.write("t.csv", "id,n\n1,2\n");
        db.run("load t.csv --sync")
            .ok()
            .says("BEFORE UPDATE trigger");
    }
}
