//! Changes to rows that other rows depend on: foreign keys, unique values, and whole databases.

use fastrand::Rng;

use super::{FEED, UPSERT, changes, counts, load_stops, table, watch_updates};
use crate::support::db::{Db, local_real_servers, real_servers};

#[test]
fn a_delete_never_reaches_the_rows_that_reference_it() {
    for db in real_servers() {
        for action in ["CASCADE", "SET NULL", "RESTRICT"] {
            db.sql("DROP TABLE IF EXISTS child");
            table(&db, "id INT PRIMARY KEY, v INT", "(1, 1), (2, 2), (3, 3)");
            db.create(
                "child",
                &format!("parent INT, FOREIGN KEY (parent) REFERENCES t (id) ON DELETE {action}"),
            );
            db.sql("INSERT INTO child VALUES (3)");

            db.write("t.csv", "id,v\n1,10\n");
            load_stops(&db, "t.csv --sync --max-rejects 5", 4).says("child");
            db.write("feed.csv", "op,id,v\nU,1,10\nD,3,\n");
            load_stops(&db, &format!("feed.csv {FEED}"), 4).says("child");

            // A key that is deleted and given again is never gone.
            db.write("feed.csv", "op,id,v\nD,2,\nD,3,\nI,3,30\n");
            changes(&db, &format!("feed.csv {FEED}"), [0, 1, 1, 0]);
            assert_eq!(db.rows("t"), ["1|1", "3|30"]);
            assert_eq!(db.rows("child"), ["3"], "{action}");
        }
    }
}

#[test]
fn a_row_that_comes_back_with_a_new_id_takes_no_other_rows_with_the_old_one() {
    for db in real_servers() {
        table(
            &db,
            "id INT AUTO_INCREMENT PRIMARY KEY, sku VARCHAR(9) UNIQUE",
            "(50, 'A')",
        );
        db.create(
            "child",
            "parent INT, FOREIGN KEY (parent) REFERENCES t (id) ON DELETE CASCADE",
        );
        db.sql("INSERT INTO child VALUES (50)");

        db.write("t.csv", "op,sku\nD,A\nI,A\n");
        load_stops(&db, &format!("t.csv {FEED}"), 4).says("child");
        assert_eq!(db.rows("child"), ["50"]);
    }
}

#[test]
fn a_table_that_references_itself_takes_its_changes_in_any_order() {
    for db in real_servers() {
        for action in ["", "ON DELETE CASCADE"] {
            table(
                &db,
                &format!(
                    "id INT PRIMARY KEY, boss INT, FOREIGN KEY (boss) REFERENCES t (id) {action}"
                ),
                "(1, NULL), (2, 1), (3, 2), (4, 3), (5, 2)",
            );

            db.write("t.csv", "id,boss\n1,\n3,2\n4,3\n5,2\n");
            load_stops(&db, "t.csv --sync", 4);

            // 2 goes with those below it, but 5 moves to a new boss, whose own boss comes later.
            db.write("t.csv", "id,boss\n1,\n5,6\n6,7\n7,8\n8,1\n");
            changes(&db, "t.csv --sync", [3, 1, 3, 1]);
            assert_eq!(
                db.rows("t"),
                ["1|~", "5|6", "6|7", "7|8", "8|1"],
                "{action}"
            );

            db.write("t.csv", "id,boss\n9,10\n10,9999\n11,1\n");
            db.run(&format!("load t.csv {UPSERT} --max-rejects 2"))
                .ok()
                .says("t.csv:2: the server refused")
                .says("t.csv:3: the server refused");
            assert_eq!(db.lines_of("SELECT id FROM t WHERE id > 8"), ["11"]);
        }
    }
}

#[test]
fn a_row_that_references_only_itself_can_go() {
    for db in real_servers() {
        table(
            &db,
            "id INT PRIMARY KEY, boss INT, FOREIGN KEY (boss) REFERENCES t (id)",
            "(1, 1), (2, 2), (3, 2)",
        );
        db.write("t.csv", "id,boss\n1,1\n4,4\n");

        changes(&db, "t.csv --sync", [1, 0, 2, 1]);
        assert_eq!(db.rows("t"), ["1|1", "4|4"]);
    }
}

#[test]
fn rows_that_reference_only_each_other_can_go_together() {
    for db in real_servers() {
        table(
            &db,
            "id INT PRIMARY KEY, pal INT, FOREIGN KEY (pal) REFERENCES t (id)",
            "(1, NULL), (2, NULL), (3, 2)",
        );
        db.sql("UPDATE t SET pal = 3 WHERE id = 2");

        db.write("t.csv", "id\n1\n3\n");
        load_stops(&db, "t.csv --sync", 4);
        db.write("t.csv", "id\n1\n");
        changes(&db, "t.csv --sync", [0, 0, 2, 1]);
        assert_eq!(db.rows("t"), ["1|~"]);
    }
}

#[test]
fn a_unique_value_can_pass_to_another_row() {
    for db in real_servers() {
        table(
            &db,
            "id INT PRIMARY KEY, mail VARCHAR(9) UNIQUE",
            "(1, 'a'), (2, 'b'), (3, 'c'), (4, 'd'), (5, 'e')",
        );

        // From a deleted row to a new one, and along a chain of updates that ends at a deleted row.
        db.write("t.csv", "id,mail\n0,a\n2,c\n3,d\n4,e\n6,b\n");
        changes(&db, "t.csv --sync", [2, 3, 2, 0]);
        assert_eq!(db.rows("t"), ["0|a", "2|c", "3|d", "4|e", "6|b"]);

        db.write("feed.csv", "op,id,mail\nD,0,\nI,7,a\n");
        changes(&db, &format!("feed.csv {FEED}"), [1, 0, 1, 0]);

        // Neither of two rows that swap their values can go first, if neither may be NULL meanwhile.
        table(
            &db,
            "id INT PRIMARY KEY, mail VARCHAR(9) NOT NULL UNIQUE",
            "(2, 'c'), (3, 'd')",
        );
        db.write("swap.csv", "id,mail\n2,d\n3,c\n");
        load_stops(&db, "swap.csv --update-only", 1).says("swap.csv:2");
    }
}

#[test]
fn an_update_of_a_referenced_value_is_the_servers_to_refuse() {
    for db in real_servers() {
        table(
            &db,
            "id INT PRIMARY KEY, code VARCHAR(9) UNIQUE",
            "(1, 'a'), (2, 'b')",
        );
        db.create(
            "child",
            "code VARCHAR(9), FOREIGN KEY (code) REFERENCES t (code)",
        );
        db.sql("INSERT INTO child VALUES ('b')");

        db.write("t.csv", "id,code\n1,x\n2,y\n");
        load_stops(&db, "t.csv --sync", 1).says("t.csv:3: the server refused");
    }
}

#[cfg(feature = "postgres")]
#[test]
fn deferred_constraints_allow_what_holds_at_the_end_and_name_what_does_not() {
    let db = Db::postgres();
    table(
        &db,
        "id INT PRIMARY KEY, place INT UNIQUE DEFERRABLE INITIALLY DEFERRED, pal INT REFERENCES t DEFERRABLE INITIALLY DEFERRED",
        "(1, 1, 2), (2, 2, 1), (3, 3, 4), (4, 4, 3)",
    );

    db.write("t.csv", "id,place,pal\n1,2,2\n2,1,5\n5,3,6\n6,4,5\n");
    changes(&db, "t.csv --sync --batch-rows 1", [2, 2, 2, 0]);
    assert_eq!(db.rows("t"), ["1|2|2", "2|1|5", "5|3|6", "6|4|5"]);

    db.write("bad.csv", "id,place,pal\n1,20,2\n2,1,99\n");
    load_stops(&db, "bad.csv --update-only", 1).says("bad.csv:3");
    db.run("load bad.csv -t t --update-only --max-rejects 1")
        .ok();
    assert_eq!(db.rows("t"), ["1|20|2", "2|1|5", "5|3|6", "6|4|5"]);

    db.write("gone.csv", "op,id\nD,2\n");
    load_stops(&db, &format!("gone.csv {FEED}"), 4);
}

/// Runs the statements in a source on MariaDB and in the target, in MySQL's words.
fn source_like(db: &Db, schema: &str) -> Db {
    let source = Db::mysql();
    source.sql(schema);
    db.sql(&db.spell(schema));
    source
}

#[track_caller]
fn assert_in_step(db: &Db, source: &Db, tables: &[&str]) {
    for table in tables {
        assert_eq!(db.rows(table), source.rows(table), "{table}");
    }
}

#[test]
fn a_copy_keeps_a_database_in_step() {
    for db in real_servers() {
        let source = source_like(
            &db,
            "CREATE TABLE z (id INT PRIMARY KEY, code VARCHAR(9) UNIQUE);
             CREATE TABLE t (id INT PRIMARY KEY, z INT, v INT CHECK (v < 99), FOREIGN KEY (z) REFERENCES z (id) ON DELETE CASCADE);
             CREATE TABLE a (id INT PRIMARY KEY, t INT, FOREIGN KEY (t) REFERENCES t (id))",
        );
        let copy = format!("copy --from {} --tables '*' --sync --json", source.url);
        let tables = ["a", "t", "z"];

        source.sql(
            "INSERT INTO z VALUES (1, 'a'), (2, 'b'); INSERT INTO t VALUES (10, 1, 0), (20, 2, 0), (21, 2, 0);
             INSERT INTO a VALUES (100, 20), (101, 10)",
        );
        assert_eq!(counts(db.run(&copy).ok()), [7, 0, 0, 0]);
        watch_updates(&db);

        source.sql(
            "INSERT INTO z VALUES (3, 'c'); UPDATE t SET z = 3 WHERE id = 21; DELETE FROM a WHERE id = 100;
             DELETE FROM z WHERE id = 2",
        );
        assert_eq!(counts(db.run(&copy).ok()), [1, 1, 3, 3]);
        assert_eq!(counts(db.run(&copy).ok()), [0, 0, 0, 5]);
        assert_in_step(&db, &source, &tables);
        assert_eq!(db.rows("written"), ["21"]);

        // A stop for one table leaves all of them as they were.
        let before = tables.map(|table| db.rows(table));
        source.sql("UPDATE z SET code = 'new' WHERE id = 1; DELETE FROM a");
        db.run(&copy).exits(4).says("no record");

        source.sql("INSERT INTO a VALUES (102, 21)");
        db.sql("ALTER TABLE a ADD CHECK (id <> 102)");
        db.run(&copy).exits(1).says("the server refused");
        assert_eq!(tables.map(|table| db.rows(table)), before);
    }
}

#[test]
fn a_copy_keeps_tables_in_step_that_reference_each_other() {
    for db in real_servers() {
        let source = source_like(
            &db,
            "CREATE TABLE team (id INT PRIMARY KEY, head INT);
             CREATE TABLE person (id INT PRIMARY KEY, team INT, FOREIGN KEY (team) REFERENCES team (id));
             ALTER TABLE team ADD CONSTRAINT led FOREIGN KEY (head) REFERENCES person (id)",
        );
        if db.is_postgres() {
            db.sql("ALTER TABLE team ALTER CONSTRAINT led DEFERRABLE");
        }
        let copy = format!("copy --from {} --tables '*' --sync --json", source.url);
        let unchecked = |sql: &str| source.sql(&format!("SET foreign_key_checks = 0; {sql}"));

        unchecked(
            "INSERT INTO team VALUES (1, 10), (2, 20); INSERT INTO person VALUES (10, 1), (20, 2)",
        );
        assert_eq!(counts(db.run(&copy).ok()), [4, 0, 0, 0]);

        unchecked(
            "UPDATE team SET id = 3, head = 30 WHERE id = 2; UPDATE person SET id = 30, team = 3 WHERE id = 20",
        );
        assert_eq!(counts(db.run(&copy).ok()), [2, 0, 2, 2]);
        assert_in_step(&db, &source, &["team", "person"]);

        // A reference that leads nowhere in the source must not reach the target.
        let before = db.rows("person");
        unchecked("DELETE FROM person WHERE id = 30");
        let run = db.run(&copy);
        assert!(matches!(run.status, Some(1 | 4)), "{run:?}");
        assert_eq!(db.rows("person"), before);
    }
}

#[test]
fn a_copy_is_not_status_0_if_a_trigger_has_put_a_table_out_of_step() {
    for db in real_servers() {
        let source = source_like(
            &db,
            "CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE trail (id INT PRIMARY KEY)",
        );
        for server in [&db, &source] {
            server.sql("INSERT INTO trail VALUES (0)");
        }
        db.create_trigger(
            "log",
            "AFTER INSERT ON t",
            "INSERT INTO trail VALUES (NEW.id)",
        );
        source.sql("INSERT INTO t VALUES (1)");

        let run = db.run(&format!("copy --from {} --tables '*' --sync", source.url));
        if run.status == Some(0) {
            assert_in_step(&db, &source, &["t", "trail"]);
        } else {
            run.says("trigger");
            assert_eq!((db.rows("t").len(), db.rows("trail").len()), (0, 1));
        }
    }
}

#[test]
fn a_child_that_goes_with_its_parent_can_give_its_place_to_a_new_one() {
    for db in real_servers() {
        let source = source_like(
            &db,
            "CREATE TABLE t (id INT PRIMARY KEY, code VARCHAR(9) UNIQUE);
             CREATE TABLE c (id INT PRIMARY KEY, t INT, FOREIGN KEY (t) REFERENCES t (id))",
        );
        db.sql("INSERT INTO t VALUES (1, 'a'); INSERT INTO c VALUES (10, 1)");
        source.sql("INSERT INTO t VALUES (2, 'a'); INSERT INTO c VALUES (11, 2)");

        let copy = format!("copy --from {} --tables '*' --sync --json", source.url);
        assert_eq!(counts(db.run(&copy).ok()), [2, 0, 2, 0]);
        assert_in_step(&db, &source, &["t", "c"]);
    }
}

#[test]
fn a_reference_by_several_columns_or_from_another_database_holds_a_row_too() {
    for db in real_servers() {
        table(
            &db,
            "id INT PRIMARY KEY, a INT, b INT, UNIQUE (a, b)",
            "(1, 1, 1), (2, 1, 2), (3, 2, NULL)",
        );
        let (other, own) = (format!("{}_other", db.name), db.namespace());
        db.sql(&format!(
            "CREATE SCHEMA {other};
             CREATE TABLE {other}.t (b INT, a INT, FOREIGN KEY (a, b) REFERENCES {own}.t (a, b) ON DELETE CASCADE);
             INSERT INTO {other}.t VALUES (2, 1), (NULL, 2)"
        ));

        db.write("t.csv", "id\n1\n");
        load_stops(&db, "t.csv --sync", 4).says(&other);
        db.write("t.csv", "id\n2\n");
        changes(&db, "t.csv --sync", [0, 0, 2, 1]);
        assert_eq!(db.rows(&format!("{other}.t")), ["2|1", "~|2"]);

        db.sql(&format!("DROP TABLE {other}.t; DROP SCHEMA {other}"));
    }
}

#[test]
fn a_reference_from_a_table_that_the_account_cannot_see_is_not_deleted() {
    for db in local_real_servers() {
        table(&db, "id INT PRIMARY KEY", "(1), (2)");
        db.create(
            "child",
            "parent INT, FOREIGN KEY (parent) REFERENCES t (id) ON DELETE CASCADE",
        );
        db.sql("INSERT INTO child VALUES (2)");
        let url = db.limited_url(&["SELECT", "INSERT", "UPDATE", "DELETE"], "pw");
        db.grant_ledger(&url);

        db.write("t.csv", "id\n1\n");
        let sync = db.run(&format!("load t.csv --sync --url {url}"));
        assert_eq!(db.rows("child"), ["2"], "{sync:?}");
        assert_eq!(db.rows("t"), ["1", "2"]);
        assert_ne!(sync.status, Some(0));
    }
}

/// Replaces the source's rows with random ones whose references all hold.
fn shuffle_company(source: &Db, rng: &mut Rng) {
    let mut some_ids = || {
        let mut ids: Vec<u32> = (1..9).collect();
        rng.shuffle(&mut ids);
        ids.truncate(rng.usize(1..8));
        ids
    };
    let (teams, people, tasks) = (some_ids(), some_ids(), some_ids());
    let mut one_of = |ids: &[u32]| match ids.get(rng.usize(..=ids.len())) {
        Some(id) => id.to_string(),
        None => "NULL".to_owned(),
    };

    let mut sql =
        "SET foreign_key_checks = 0; DELETE FROM task; DELETE FROM person; DELETE FROM team;"
            .to_owned();
    for id in &teams {
        sql += &format!("INSERT INTO team VALUES ({id}, {});", one_of(&people));
    }
    for id in &people {
        sql += &format!("INSERT INTO person VALUES ({id}, {});", one_of(&teams));
    }
    for (place, id) in tasks.iter().enumerate() {
        let (owner, parent) = (one_of(&people), one_of(&tasks[..place]));
        sql += &format!("INSERT INTO task VALUES ({id}, {owner}, {parent});");
    }
    source.sql(&sql);
}

#[test]
fn a_copy_finds_a_way_from_any_sound_state_to_any_other() {
    for db in real_servers() {
        let source = source_like(
            &db,
            "CREATE TABLE team (id INT PRIMARY KEY, head INT);
             CREATE TABLE person (id INT PRIMARY KEY, team INT, FOREIGN KEY (team) REFERENCES team (id) ON DELETE CASCADE);
             ALTER TABLE team ADD CONSTRAINT led FOREIGN KEY (head) REFERENCES person (id);
             CREATE TABLE task (id INT PRIMARY KEY, owner INT, parent INT,
                 FOREIGN KEY (owner) REFERENCES person (id) ON DELETE SET NULL,
                 FOREIGN KEY (parent) REFERENCES task (id) ON DELETE CASCADE)",
        );
        if db.is_postgres() {
            db.sql("ALTER TABLE team ALTER CONSTRAINT led DEFERRABLE");
        }

        let mut rng = Rng::with_seed(1);
        for turn in 0..25 {
            println!("turn {turn}");
            shuffle_company(&source, &mut rng);
            db.run(&format!("copy --from {} --tables '*' --sync", source.url))
                .ok();
            assert_in_step(&db, &source, &["team", "person", "task"]);
        }
    }
}

#[test]
fn a_row_of_a_ring_whose_delete_is_refused_keeps_its_reference() {
    for db in real_servers() {
        table(
            &db,
            "id INT PRIMARY KEY, pal INT, FOREIGN KEY (pal) REFERENCES t (id)",
            "(1, 1), (2, 2)",
        );
        db.create("gone", "id INT CHECK (id <> 1)");
        db.create_trigger(
            "log",
            "AFTER DELETE ON t",
            "INSERT INTO gone VALUES (OLD.id)",
        );

        db.write("t.csv", "op,id\nD,1\nD,2\n");
        db.run(&format!("load t.csv {FEED} --max-rejects 1"))
            .ok()
            .says("t.csv:2: the server refused");
        assert_eq!(db.rows("t"), ["1|1"]);
        assert_eq!(db.rows("gone"), ["2"]);
    }
}

#[test]
fn a_row_that_an_update_cascades_to_ends_as_the_input_says() {
    for db in real_servers() {
        let source = source_like(
            &db,
            "CREATE TABLE t (id INT PRIMARY KEY, code VARCHAR(9) UNIQUE);
             CREATE TABLE c (id INT PRIMARY KEY, code VARCHAR(9), FOREIGN KEY (code) REFERENCES t (code) ON UPDATE CASCADE)",
        );
        db.sql("INSERT INTO t VALUES (1, 'x'); INSERT INTO c VALUES (1, 'x')");
        source.sql("INSERT INTO t VALUES (1, 'z'), (3, 'x'); INSERT INTO c VALUES (1, 'x')");

        let copy = format!("copy --from {} --tables '*' --sync --json", source.url);
        assert_eq!(counts(db.run(&copy).ok()), [1, 1, 0, 1]);
        assert_in_step(&db, &source, &["t", "c"]);
    }
}

#[test]
fn a_copy_stops_if_the_column_of_since_is_stored_otherwise_than_the_source_has_it() {
    let db = Db::mysql();
    let source = source_like(&db, "CREATE TABLE t (id INT PRIMARY KEY, turn INT)");
    db.sql("INSERT INTO t VALUES (1, 1)");
    source.sql("INSERT INTO t VALUES (1, 2)");
    let copy = format!(
        "copy --from {} --tables t --since turn {UPSERT}",
        source.url
    );

    let query = format!(
        "copy --from {} --query 'SELECT * FROM t' -t t --since turn",
        source.url
    );
    let computing = db.run(&format!("{query} --columns 'turn = turn * 10'"));
    computing.exits(2).says("--columns changes `turn`");

    db.sql("CREATE TRIGGER stamp BEFORE UPDATE ON t FOR EACH ROW SET NEW.turn = 99");
    db.run(&copy).exits(2).says("would miss rows");
    assert_eq!(db.rows("t"), ["1|1"]);
}
