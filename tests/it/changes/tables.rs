//! Changes by key to tables with something unusual about them.

use super::{FEED, UPSERT, changes, counts, load_stops, stops, table};
use crate::support::db::{Db, local_real_servers, real_servers};

#[test]
fn no_name_of_a_table_or_a_column_is_in_the_way() {
    for db in real_servers() {
        for name in ["v", "s", "rowferry_changes", "order by"] {
            let quoted = db.spell(&format!("`{name}`"));
            db.create(&quoted, "`select` INT PRIMARY KEY, `a b` INT, t INT");
            db.sql(&db.spell(&format!(
                "INSERT INTO {quoted} SELECT seq, 0, 7 FROM seq_1_to_130"
            )));

            let records: String = (3..133).map(|id| format!("{id},{id}\n")).collect();
            db.write("t.csv", format!("select,a b\n{records}"));
            let sync = db.run(&format!("load t.csv -t '{name}' --sync --json"));
            assert_eq!(counts(sync.ok()), [2, 128, 2, 0], "{name}");

            let right = format!("SELECT count(*), count(t) FROM {quoted} WHERE `select` = `a b`");
            assert_eq!(db.lines_of(&db.spell(&right)), ["130|128"], "{name}");
        }
    }
}

#[test]
fn an_update_may_move_a_row_to_another_partition() {
    for db in real_servers() {
        let partitions = if db.is_postgres() {
            "; CREATE TABLE p1 PARTITION OF t FOR VALUES IN (1); CREATE TABLE p2 PARTITION OF t FOR VALUES IN (2)"
        } else {
            "(PARTITION p1 VALUES IN (1), PARTITION p2 VALUES IN (2))"
        };
        db.sql(&format!(
            "CREATE TABLE t (id INT, part INT) PARTITION BY LIST (part) {partitions}"
        ));
        db.sql("INSERT INTO t VALUES (1, 1), (2, 2), (3, 1), (4, 2)");

        db.write("t.csv", "id,part\n1,2\n2,3\n4,2\n");
        load_stops(&db, "t.csv --sync --key id", 1).says("t.csv:3");
        db.run("load t.csv --sync --key id --max-rejects 1").ok();
        assert_eq!(db.rows("t"), ["1|2", "2|2", "4|2"]);
    }
}

#[test]
fn an_index_on_a_part_of_the_values_or_the_rows_is_no_key() {
    for db in real_servers() {
        table(&db, "mail VARCHAR(9), v INT", "('abcd', 1)");
        db.sql(if db.is_postgres() {
            "CREATE UNIQUE INDEX ON t (left(mail, 3)); CREATE UNIQUE INDEX ON t (mail) WHERE v > 0"
        } else {
            "CREATE UNIQUE INDEX start ON t (mail(3))"
        });
        db.write("t.csv", "mail,v\nabce,2\n");

        load_stops(&db, &format!("t.csv {UPSERT} --key mail"), 1).says("t.csv:2");
        let unnamed = db.run(&format!("load t.csv {UPSERT}"));
        assert!(matches!(unnamed.status, Some(1 | 2)), "{unnamed:?}");
        assert_eq!(db.rows("t"), ["abcd|1"]);

        changes(&db, "t.csv --sync --key mail", [1, 0, 1, 0]);
        assert_eq!(db.rows("t"), ["abce|2"]);
    }
}

#[test]
fn the_server_numbers_its_next_row_after_those_of_a_sync() {
    for db in real_servers() {
        let id = if db.is_postgres() {
            "GENERATED ALWAYS AS IDENTITY"
        } else {
            "AUTO_INCREMENT"
        };
        table(
            &db,
            &format!("id INT {id} PRIMARY KEY, v INT UNIQUE, w INT"),
            "",
        );
        db.write("t.csv", "id,v,w\n1,1,0\n7,7,0\n");
        changes(&db, "t.csv --sync", [2, 0, 0, 0]);

        db.write("t.csv", "id,v,w\n1,1,1\n7,7,2\n");
        changes(&db, "t.csv --sync --key v", [0, 2, 0, 0]);
        db.write("feed.csv", "op,id,v\nD,7,\nI,7,70\n");
        changes(&db, &format!("feed.csv {FEED}"), [0, 1, 0, 0]);

        db.sql("INSERT INTO t (v) VALUES (0)");
        assert_eq!(db.lines_of("SELECT v FROM t WHERE id > 7"), ["0"]);
    }
}

#[test]
fn a_stored_value_that_no_input_could_give_is_replaced_or_kept() {
    for db in local_real_servers() {
        let odd = if db.is_postgres() {
            "infinity"
        } else {
            "0000-00-00"
        };
        table(
            &db,
            "id INT PRIMARY KEY, day DATE, v INT",
            &format!("(1, '{odd}', 1), (2, '{odd}', 2), (3, '{odd}', 3), (4, '{odd}', 4)"),
        );
        db.write(
            "t.jsonl",
            "{\"id\":1,\"day\":\"2024-03-01\"}\n{\"id\":2,\"v\":20}\n{\"id\":3,\"day\":null}\n",
        );

        changes(&db, "t.jsonl --sync", [0, 3, 1, 0]);
        assert_eq!(
            db.rows("t"),
            ["1|2024-03-01|1", &format!("2|{odd}|20"), "3|~|3"]
        );
    }
}

#[test]
fn a_table_that_cannot_roll_back_is_refused() {
    let db = Db::mysql();
    table(&db, "id INT PRIMARY KEY, v INT", "(1, 1), (2, 2)");
    db.sql("ALTER TABLE t ENGINE = MyISAM");
    db.write("t.csv", "id,v\n1,10\n3,30\n");

    stops(&db, "t.csv --sync", 2).says("InnoDB");
}

#[cfg(feature = "postgres")]
#[test]
fn a_sync_does_not_reach_into_a_table_that_inherits() {
    let db = Db::postgres();
    table(&db, "id INT PRIMARY KEY, v INT", "(1, 1), (2, 2)");
    db.sql("CREATE TABLE heir () INHERITS (t); INSERT INTO heir VALUES (7, 7)");
    db.write("t.csv", "id,v\n1,10\n");

    stops(&db, "t.csv --sync", 2).says("inherits");
}

#[cfg(feature = "postgres")]
#[test]
fn a_trigger_that_keeps_a_row_from_going_is_not_status_0() {
    let db = Db::postgres();
    table(&db, "id INT PRIMARY KEY, v INT", "(1, 1), (2, 2)");
    db.sql(
        "CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
         CREATE TRIGGER keep BEFORE DELETE ON t FOR EACH ROW EXECUTE PROCEDURE keep()",
    );
    db.write("t.csv", "id,v\n1,10\n");

    load_stops(&db, "t.csv --sync", 3).says("trigger");
}

#[cfg(feature = "postgres")]
#[test]
fn a_domain_or_an_enum_is_checked_in_an_update_as_in_an_insert() {
    let db = Db::postgres();
    db.sql("CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN small AS int NOT NULL CHECK (VALUE < 10)");
    table(
        &db,
        "k mood PRIMARY KEY, v small, w INT",
        "('sad', 1, 1), ('glad', 2, 2)",
    );

    db.write("t.csv", "k,v\nsad,5\nglad,50\n");
    load_stops(&db, "t.csv --update-only", 1).says("t.csv:3");
    db.write("t.csv", "k,w\nsad,5\n");
    changes(&db, "t.csv --sync", [0, 1, 1, 0]);
    assert_eq!(db.rows("t"), ["sad|1|5"]);
}

#[test]
fn an_export_that_does_not_fit_in_memory_is_matched_on_disk() {
    const ROWS: u32 = 5000;

    for db in real_servers() {
        table(&db, "k VARCHAR(9) PRIMARY KEY, n INT, pad TEXT", "");
        db.sql(&db.spell(
            "INSERT INTO t SELECT concat('k', seq), seq, repeat('x', 2000) FROM seq_0_to_4999",
        ));

        // The step shares no factor with the count, so each number comes once, and out of order.
        let pad = "x".repeat(2000);
        let mut text = "k,n,pad\n".to_owned();
        for id in (0..ROWS).map(|at| 10 + at * 1237 % ROWS) {
            let n = if id % 100 == 0 { 0 } else { id };
            text += &format!("k{id},{n},{pad}\n");
        }
        db.write("t.csv", text);

        assert_eq!(
            counts(db.run("load t.csv --sync --json").ok()),
            [10, 49, 10, 4941]
        );
        let summary =
            "SELECT count(*), count(CASE WHEN k = concat('k', n) THEN 1 END), max(n) FROM t";
        assert_eq!(db.lines_of(summary), ["5000|4950|5009"]);
    }
}
