//! Tables that keep one row for each key, or add rows up.

use crate::support::db::{Db, everywhere, real_servers, simulated, warehouses};
use crate::support::{COLUMNS, NOTHING, csv, rows};

fn upsert(db: &Db, arguments: &str) -> crate::support::run::Outcome {
    db.run(&format!("load -t t {arguments} {}", db.upsert_option()))
}

#[test]
fn an_upsert_that_goes_back_to_earlier_values_is_applied() {
    for db in everywhere() {
        db.create_keyed("t", COLUMNS);
        for (text, summary) in [
            (csv(0..20), "loaded 20 rows"),
            (csv(0..20).replace("row 7", "typo"), "loaded 1 row "),
            (csv(0..20), "loaded 1 row "),
            (csv(0..20), "nothing to load"),
        ] {
            db.write("t.csv", text);
            upsert(&db, "t.csv").ok().says(summary);
        }
        assert_eq!(db.rows("t"), rows(0..20));
        db.sql("DELETE FROM t WHERE id = 3");
        upsert(&db, "t.csv").ok();
        assert_eq!(db.rows("t"), rows(0..20));
    }
}

#[test]
fn the_files_of_an_upsert_apply_in_the_order_given_every_time() {
    for db in everywhere() {
        db.create_keyed("t", COLUMNS);
        db.write("a.csv", "id,s\n1,a\n2,a\n");
        db.write("b.csv", "id,s\n2,b\n3,b\n");
        for (files, last) in [
            ("a.csv b.csv", "b"),
            ("a.csv b.csv", "b"),
            ("b.csv a.csv", "a"),
        ]
        .repeat(2)
        {
            upsert(&db, files).ok();
            assert_eq!(db.rows("t"), ["1|a", &format!("2|{last}"), "3|b"]);
        }
    }
}

#[test]
fn rows_whose_key_the_server_makes_are_all_sent_and_only_once() {
    let computed = everywhere().map(|db| {
        let arguments = format!("--columns 'id = {}'", db.random_uuid());
        (db, arguments)
    });
    for (db, arguments) in computed.chain(simulated().skip(1).map(|db| (db, String::new()))) {
        let default = if arguments.is_empty() {
            "DEFAULT (uuid())"
        } else {
            ""
        };
        db.create_keyed(
            "t",
            &format!("id VARCHAR(40) NOT NULL {default}, s VARCHAR(40)"),
        );
        db.write("t.csv", "s\na\nb\nc\n");
        for _ in 0..2 {
            upsert(&db, &format!("t.csv {arguments}")).ok();
            assert_eq!(db.lines_of("SELECT s FROM t"), ["a", "b", "c"]);
        }
    }
}

#[test]
fn rows_with_a_null_in_their_unique_key_are_no_upsert() {
    for db in real_servers() {
        db.create("t", "id INT UNIQUE, s VARCHAR(40)");
        db.write("t.csv", "id,s\n\\N,a\n1,b\n");
        (0..2).for_each(|_| _ = upsert(&db, "t.csv").ok());
        db.write("t.csv", "id,s\n2,old\n2,new\n\\N,c\n");
        upsert(&db, "t.csv").ok().says("2 inserted");
        upsert(&db, "t.csv").ok().says("nothing to load");
        assert_eq!(db.rows("t"), ["1|b", "2|new", "~|a", "~|c"]);
    }
}

#[test]
fn an_upsert_keeps_the_id_of_a_row_that_leaves_it_blank() {
    let db = Db::mysql();
    db.create_keyed("t", "id INT AUTO_INCREMENT, mail VARCHAR(9) UNIQUE, v INT");
    db.sql("INSERT INTO t VALUES (1, 'a', 0), (2, 'b', 0)");
    db.write("t.csv", "id,mail,v\n70,b,2\n,a,1\n");

    // One record gives the primary key, so that is the key unless another is named.
    upsert(&db, "t.csv")
        .exits(1)
        .says("t.csv:2: the server refused this row");
    assert_eq!(db.rows("t"), ["1|a|0", "2|b|0"]);

    for _ in 0..2 {
        upsert(&db, "t.csv --key mail").ok();
    }
    assert_eq!(db.rows("t"), ["1|a|1", "70|b|2"]);
}

#[test]
fn a_clash_on_another_unique_key_is_a_refused_row() {
    for db in real_servers() {
        db.create_keyed("t", "id INT, mail VARCHAR(9) UNIQUE");
        db.write("t.csv", "id,mail\n1,a\n2,a\n");
        upsert(&db, "t.csv")
            .exits(1)
            .says("t.csv:3: the server refused this row");
        assert_eq!(db.rows("t"), NOTHING);
        db.write("t.csv", "id,mail\n2,b\n2,c\n3,d\n");
        upsert(&db, "t.csv").ok();
        assert_eq!(db.rows("t"), ["2|c", "3|d"]);
    }
}

#[test]
fn a_primary_key_alone_makes_no_upsert_on_a_real_server() {
    for db in real_servers() {
        db.create_keyed("t", COLUMNS);
        db.write("a.csv", csv(0..10));
        db.write("b.csv", csv(9..30));
        db.run("load a.csv -t t").ok();
        db.run("load b.csv -t t").exits(4);
        db.run("load b.csv -t t --on-duplicate skip").ok();
        db.sql("DELETE FROM t WHERE id = 0");
        db.run("load a.csv -t t").exits(4);
        assert_eq!(db.rows("t"), rows(1..30));
    }
}

#[test]
fn the_last_row_of_a_key_wins() {
    let text = (0..60).fold("id,s\n".to_owned(), |text, line| {
        text + &format!("{},line {line}\n", line / 2 % 5)
    });
    for size in [1, 3, 1000] {
        for db in everywhere() {
            db.create_keyed("t", COLUMNS);
            db.write("t.csv", &text);
            for _ in 0..2 {
                db.run(&format!(
                    "load t.csv --batch-rows {size} --connections 4 {}",
                    db.upsert_option()
                ))
                .ok();
                assert_eq!(
                    db.rows("t"),
                    [
                        "0|line 51",
                        "1|line 53",
                        "2|line 55",
                        "3|line 57",
                        "4|line 59"
                    ]
                );
            }
        }
    }
}

#[test]
fn an_aggregate_table_sums_every_row_and_replaces_with_the_last() {
    for db in warehouses() {
        db.create_as("t", "id INT, total INT SUM, latest VARCHAR(9) REPLACE, known VARCHAR(9) REPLACE_IF_NOT_NULL", "AGGREGATE KEY(id)");
        db.write(
            "t.csv",
            "id,total,latest,known\n1,1,a,p\n2,5,x,x\n1,2,b,q\n1,4,c,\\N\n",
        );
        db.run("load t.csv").ok();
        assert_eq!(db.rows("t"), ["1|7|c|q", "2|5|x|x"]);
    }
}

#[test]
fn a_sequence_column_keeps_its_own_rule() {
    let db = simulated().next().unwrap();
    db.sql(r#"CREATE TABLE t (id INT, version INT) UNIQUE KEY(id) PROPERTIES ("replication_num"="1", "function_column.sequence_col"="version")"#);
    db.write("t.csv", "id,version\n1,2\n1,9\n1,3\n");
    db.run("load t.csv").ok();
    assert_eq!(db.rows("t"), ["1|9"]);
}

/// A Doris table `t` with these columns after `id` and `s`, and this property for its sequence.
fn sequenced(more_columns: &str, property: &str) -> Db {
    let db = simulated().next().unwrap();
    db.sql(&format!(
        r#"CREATE TABLE t (id INT, s VARCHAR(9){more_columns}) UNIQUE KEY(id) PROPERTIES ("replication_num"="1", {property})"#
    ));
    db
}

const BY_VER: &str = r#""function_column.sequence_col"="ver""#;

#[test]
fn a_row_without_a_sequence_value_is_refused_with_its_line() {
    for (columns, property, name) in [
        (", ver INT", BY_VER, "ver"),
        (", Ver INT DEFAULT '1'", BY_VER, "Ver"),
        (
            "",
            r#""function_column.sequence_type"="int""#,
            "__DORIS_SEQUENCE_COL__",
        ),
    ] {
        let db = sequenced(columns, property);
        let first = format!(r#"{{"id":2,"s":"x","{name}":1}}"#);

        for second in [
            r#"{"id":1}"#.to_owned(),
            format!(r#"{{"id":1,"{name}":null}}"#),
        ] {
            db.write("t.jsonl", format!("{first}\n{second}\n"));
            db.run("load t.jsonl")
                .exits(1)
                .says(&format!("t.jsonl:2: column `{name}`"))
                .says("sequence column");
        }

        db.write("t.csv", "id,s\n1,later\n");
        for command in ["check", "load"] {
            db.run(&format!("{command} t.csv"))
                .exits(1)
                .says(name)
                .says("sequence column");
        }
        assert_eq!(db.rows("t"), NOTHING);
    }
}

#[test]
fn a_sequence_column_that_takes_the_current_time_may_be_left_out_but_not_be_null() {
    let db = sequenced(", ver DATETIME DEFAULT CURRENT_TIMESTAMP", BY_VER);

    db.write("null.csv", "id,s,ver\n1,a,\n");
    db.run("load null.csv -t t")
        .exits(1)
        .says("null.csv:2")
        .says("sequence column");

    db.write("t.jsonl", "{\"id\":1,\"ver\":\"2024-01-01\"}\n{\"id\":2}\n");
    db.run("load t.jsonl").ok();
    assert_eq!(
        db.lines_of("SELECT id FROM t WHERE ver > '2024-01-02 00:00:00'"),
        ["2"]
    );
}

#[test]
fn on_duplicate_skip_keeps_the_rows_that_are_there_and_counts_them() {
    for db in real_servers() {
        db.create_keyed("t", COLUMNS);
        db.sql("INSERT INTO t VALUES (1, 'mine')");
        db.write("t.csv", csv(0..3) + "2,later\n");
        let result = db.run("load t.csv --on-duplicate skip --json").ok().json();
        assert_eq!(
            (&result["NumberLoadedRows"], &result["NumberSkippedRows"]),
            (&2.into(), &2.into())
        );
        assert_eq!(db.rows("t"), ["0|row 0", "1|mine", "2|row 2"]);
    }
}

#[test]
fn on_duplicate_update_leaves_alone_the_columns_that_a_file_lacks() {
    for db in real_servers() {
        db.create_keyed("t", "id INT, a INT, b INT");
        db.sql("INSERT INTO t VALUES (1, 10, 20), (2, 10, 20)");
        db.write("a.csv", "id,a\n1,11\n");
        db.write("b.csv", "id,b\n2,22\n");
        db.run("load a.csv b.csv --table t --on-duplicate update")
            .ok();
        assert_eq!(db.rows("t"), ["1|11|20", "2|10|22"]);
    }
}

#[test]
fn a_key_that_repeats_within_the_input_is_refused_before_anything_is_written() {
    for db in real_servers() {
        db.create_keyed("t", COLUMNS);
        db.write("t.csv", csv(0..30) + "4.0,again\n");
        db.run("load t.csv --batch-rows 5")
            .exits(1)
            .says("t.csv:32: repeats the unique key of t.csv:6")
            .says("--on-duplicate");
        assert_eq!(db.rows("t"), NOTHING);
    }
}
