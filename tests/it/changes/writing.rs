//! What reaches the server: every value exactly, no row that stays as it is, and few reads.

use serde_json::{Map, Value, json};

use super::{FEED, UPSERT, changes, counts, load_stops, table, watch_updates};
use crate::support::db::{Db, local_real_servers, real_servers, user_of};
use crate::support::servers::{Daemon, eventually};

/// Each type with two values that are hard to carry, or to tell from each other.
fn typed_values(db: &Db) -> Vec<(&'static str, Value, Value)> {
    #[rustfmt::skip]
    let mut types = vec![
        ("BOOLEAN", json!(true), json!(false)),
        ("BIGINT", json!(i64::MIN), json!(i64::MAX)),
        ("DECIMAL(38,10)", json!("1234567890123456789012345678.0123456789"), json!("-0.0000000001")),
        ("DOUBLE", json!(0.1), json!(1.797_693_134_862_315_7e308)),
        ("FLOAT", json!(1.234_567_8), json!(1.234_567_9)),
        ("CHAR(5)", json!("ab"), json!("AB")),
        ("VARCHAR(40)", json!("tab\t line\n \\N \\ 'q' \"d\" {,} 🦀"), json!("NULL")),
        ("TEXT", json!(""), json!(" ")),
        ("BLOB", json!("00ff5c0a09"), json!("27")),
        ("DATE", json!("1000-01-01"), json!("9999-12-31")),
        ("DATETIME(6)", json!("2024-03-10 02:30:00.000001"), json!("2024-03-10 02:30:00")),
        ("TIME(3)", json!("00:00:00"), json!("23:59:59.999")),
        ("JSON", json!({"a": [1, "\\\"\n"]}), json!([])),
        ("UUID", json!("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"), json!("00000000-0000-0000-0000-000000000000")),
    ];

    #[rustfmt::skip]
    types.extend(if db.is_postgres() {
        vec![
            ("timestamptz", json!("2024-03-01T10:00:00+02:00"), json!("2024-03-01T10:00:00Z")),
            ("jsonb", json!({"b": 1, "a": 0.5}), json!({"b": 1, "a": null})),
            ("int[]", json!([1, null]), json!([])),
            ("text[]", json!(["a,b", "\"", "NULL"]), json!([null])),
            ("inet", json!("10.0.0.1"), json!("::1")),
            
            ("numeric", json!("1.5"), json!("1e-30")),
            
        ]
    } else {
        vec![
            ("TIMESTAMP(3) NULL", json!("2024-03-01T10:00:00+02:00"), json!("2024-03-01T10:00:00Z")),
            ("BIGINT UNSIGNED", json!(u64::MAX), json!(0)),
            ("ENUM('2', '1', 'x')", json!("1"), json!("2")),
            ("SET('a', 'b')", json!("a,b"), json!("b")),
            ("BIT(9)", json!(257), json!(1)),
            ("YEAR", json!(1901), json!(2155)),
            ("BINARY(2)", json!("0000"), json!("ff20")),
            ("VARCHAR(9) CHARACTER SET latin1", json!("é"), json!("e")),
            ("INET6", json!("::1"), json!("2001:db8::1")),
        ]
    });

    if db.dialect == rowferry::Dialect::MySql {
        types.retain(|(name, ..)| !["UUID", "INET6"].contains(name));
    }
    types
}

/// Writes `t.jsonl`. With each turn, a row passes from one value to the other, to NULL, and back.
fn write_turn(db: &Db, rows: u64, turn: u64) {
    let types = typed_values(db);

    let mut text = String::new();
    for id in 0..rows {
        let mut record = Map::from_iter([("id".to_owned(), json!(id))]);
        for (index, (_, first, second)) in types.iter().enumerate() {
            let value = match (id + turn) % 3 {
                0 => first,
                1 => second,
                _ => &Value::Null,
            };
            record.insert(format!("c{index}"), value.clone());
        }
        text += &format!("{}\n", Value::Object(record));
    }
    db.write("t.jsonl", text);
}

/// An update must store what a plain load stores, which the tests of values vouch for.
fn updates_every_type(db: &Db, rows: u64, options: &str) {
    let types = typed_values(db).into_iter().enumerate();
    let columns: String = types.map(|(at, it)| format!(", c{at} {}", it.0)).collect();
    let columns = format!("id INT PRIMARY KEY{columns}");
    table(db, &columns, "");
    db.sql("DROP TABLE IF EXISTS plain");
    db.create("plain", &columns);

    write_turn(db, rows, 0);
    db.run("load t.jsonl --binary hex").ok();
    write_turn(db, rows, 1);
    db.run("load t.jsonl -t plain --binary hex").ok();

    let sync = format!("load t.jsonl --binary hex --sync --json {options}");
    assert_eq!(counts(db.run(&sync).ok()), [0, rows, 0, 0]);

    // MariaDB prints a FLOAT with too few digits.
    let select = |table| db.lines_of(&format!("SELECT {table}.*, c4 + 0e0 FROM {table}"));
    for (updated, plain) in select("t").iter().zip(select("plain")) {
        assert_eq!(*updated, plain, "{rows} rows {options}");
    }
    assert_eq!(counts(db.run(&sync).ok()), [0, 0, 0, rows]);
}

#[test]
fn an_update_of_few_or_many_rows_carries_every_type() {
    for db in real_servers() {
        for (rows, options) in [(3, ""), (150, "--send values"), (1100, "")] {
            updates_every_type(&db, rows, options);
        }
    }
}

#[test]
fn a_change_of_any_one_value_is_noticed() {
    for db in real_servers() {
        let types = typed_values(&db);
        let columns = types.iter().enumerate();
        let columns: String = columns
            .map(|(at, it)| format!(", c{at} {}", it.0))
            .collect();
        table(&db, &format!("id INT PRIMARY KEY{columns}"), "");

        // Each row has a value in one column.
        let mut texts = [String::new(), String::new()];
        for (id, (_, first, second)) in types.iter().enumerate() {
            for (text, value) in texts.iter_mut().zip([first, second]) {
                *text += &format!("{{\"id\":{id},\"c{id}\":{value}}}\n");
            }
        }

        let rows = types.len() as u64;
        let turns = [[rows, 0, 0, 0], [0, rows, 0, 0], [0, rows, 0, 0]];
        for (text, wanted) in texts.iter().cycle().zip(turns) {
            db.write("t.jsonl", text);
            changes(&db, &format!("t.jsonl --binary hex {UPSERT}"), wanted);
            db.run(&format!("verify t.jsonl --binary hex {UPSERT}"))
                .ok();
        }
    }
}

#[test]
fn an_account_that_may_not_make_temporary_tables_changes_many_rows() {
    for db in local_real_servers() {
        table(&db, "id INT PRIMARY KEY, v INT", "");
        db.sql(&db.spell("INSERT INTO t SELECT seq, 0 FROM seq_1_to_2400"));

        let url = db.limited_url(&["SELECT", "INSERT", "UPDATE", "DELETE"], "pw");
        db.grant_ledger(&url);
        if db.is_postgres() {
            let (database, user) = (&db.name, user_of(&url));
            db.sql(&format!(
                "REVOKE TEMPORARY ON DATABASE {database} FROM PUBLIC, {user}"
            ));
        }

        let records: String = (1201..2411).map(|id| format!("{id},{id}\n")).collect();
        db.write("t.csv", format!("id,v\n{records}"));
        let sync = format!("t.csv --sync --max-deletes 50% --url {url}");
        changes(&db, &sync, [10, 1200, 1200, 0]);
        assert_eq!(
            db.lines_of("SELECT count(*), min(id) FROM t WHERE v = id"),
            ["1210|1201"]
        );
        assert_eq!(db.lines_of("SELECT count(*) FROM t"), ["1210"]);
    }
}

#[test]
fn many_rows_are_changed_by_a_text_key_without_an_index() {
    for db in real_servers() {
        table(&db, "k TEXT, part INT, v INT", "");
        db.sql(&db.spell(
            "INSERT INTO t SELECT concat(repeat('k', 300), seq), seq % 2, 0 FROM seq_1_to_1400",
        ));

        let start = "k".repeat(300);
        let records = (201..1401).map(|id| format!("{start}{id},{},{id}\n", id % 2));
        db.write(
            "t.csv",
            format!("k,part,v\n{}", records.collect::<String>()),
        );
        changes(&db, "t.csv --sync --key k,part", [0, 1200, 200, 0]);

        let right = "SELECT count(*) FROM t WHERE k = concat(repeat('k', 300), v)";
        assert_eq!(db.lines_of(right), ["1200"]);
        assert_eq!(db.lines_of("SELECT count(*) FROM t"), ["1200"]);
    }
}

#[test]
fn records_may_give_any_choice_of_columns() {
    const COLUMNS: u32 = 7;
    const CHOICES: u32 = 1 << COLUMNS;

    for db in real_servers() {
        let columns: String = (0..COLUMNS)
            .map(|at| format!(", c{at} INT DEFAULT 0"))
            .collect();
        table(&db, &format!("id INT PRIMARY KEY{columns}"), "");
        db.sql(&db.spell("INSERT INTO t (id) SELECT seq FROM seq_0_to_127"));

        // Each record gives the columns of the bits of its id.
        let mut text = String::new();
        for id in 0..CHOICES {
            let given = (0..COLUMNS).filter(|at| id >> at & 1 == 1);
            let members: String = given.map(|at| format!(",\"c{at}\":{}", 1 << at)).collect();
            text += &format!("{{\"id\":{id}{members}}}\n");
        }
        db.write("t.jsonl", text);

        changes(&db, "t.jsonl --update-only", [0, 127, 0, 1]);
        let right = "SELECT count(*) FROM t WHERE id = c0 + c1 + c2 + c3 + c4 + c5 + c6";
        assert_eq!(db.lines_of(right), ["128"]);
    }
}

#[test]
fn a_row_that_would_not_change_is_not_written() {
    for db in real_servers() {
        let document = if db.is_postgres() { "jsonb" } else { "JSON" };
        table(
            &db,
            &format!(
                "id INT PRIMARY KEY, price DECIMAL(6,2), day DATE, doc {document}, code VARCHAR(9), twice INT AS (id * 2)"
            ),
            "",
        );
        let load = r#"t.jsonl --sync --columns "code = upper(concat(code, '!'))""#;
        let record = |id: u32, price: &str, number: &str, code: &str| {
            format!(
                r#"{{"id":{id},"price":{price},"day":"2024-03-01","doc":{{"z":{number},"a":["x"]}},"code":"{code}"}}"#
            ) + "\n"
        };

        let first = (1..6).map(|id| record(id, "1.5", "9007199254740992", "a"));
        db.write("t.jsonl", first.collect::<String>());
        changes(&db, load, [5, 0, 0, 0]);
        watch_updates(&db);

        let second = [
            record(1, "1.5", "9007199254740992", "a"),
            record(2, "1.500", "9007199254740992", "A"),
            record(3, "1.51", "9007199254740992", "a"),
            record(4, "1.5", "9007199254740993", "a"),
            record(5, "1.5", "9007199254740992", "b"),
        ];
        db.write("t.jsonl", second.concat());
        changes(&db, load, [0, 3, 0, 2]);
        changes(&db, load, [0, 0, 0, 5]);

        assert_eq!(db.rows("written"), ["3", "4", "5"]);
        assert_eq!(
            db.lines_of("SELECT code, twice FROM t WHERE id > 3"),
            ["A!|8", "B!|10"]
        );
    }
}

#[test]
fn a_computed_column_keeps_its_value_if_the_record_lacks_its_field() {
    for db in real_servers() {
        table(
            &db,
            "id INT PRIMARY KEY, code VARCHAR(9), v INT",
            "(1, 'A', 1), (2, 'B', 2), (3, 'C', 3)",
        );
        db.write(
            "t.jsonl",
            "{\"id\":1,\"code\":\"x\"}\n{\"id\":2,\"v\":20}\n{\"id\":3,\"code\":null}\n",
        );

        changes(
            &db,
            "t.jsonl --update-only --columns 'code = upper(code)'",
            [0, 3, 0, 0],
        );
        assert_eq!(db.rows("t"), ["1|X|1", "2|B|20", "3|~|3"]);

        // A new row has no value to keep, and gets the result that a plain load would give it.
        db.write("t.jsonl", "{\"id\":2}\n{\"id\":4}\n");
        let filling = r#"t.jsonl --on-duplicate update --columns "code = coalesce(code, 'none')""#;
        changes(&db, filling, [1, 0, 0, 1]);
        assert_eq!(db.rows("t"), ["1|X|1", "2|B|20", "3|~|3", "4|none|~"]);

        db.write("t.jsonl", "{\"id\":2,\"code\":\"x\"}\n");
        let joining = "t.jsonl --update-only --columns 'code = concat(code, v)'";
        load_stops(&db, joining, 1).says("lacks some of them");
    }
}

#[cfg(feature = "postgres")]
#[test]
fn a_type_that_only_the_server_reads_is_updated_through_a_computed_column() {
    let db = Db::postgres();
    table(
        &db,
        "id INT PRIMARY KEY, span interval",
        "(1, '1 day'), (2, '1 day'), (3, '2 days')",
    );
    db.write("t.csv", "id,span\n1,1 day\n2,24 hours\n");

    db.run(r#"load t.csv --sync --columns 'span = "interval"(span)'"#)
        .ok();
    assert_eq!(db.rows("t"), ["1|1 day", "2|24:00:00"]);
}

#[test]
fn a_key_may_be_computed_by_the_server() {
    for db in real_servers() {
        table(
            &db,
            "k VARCHAR(9) PRIMARY KEY, v INT",
            "('A-1', 1), ('A-2', 2), ('B-1', 3)",
        );
        db.write("t.csv", "shop,number,v\na,1,1\nb,1,30\nc,1,4\n");

        let columns = r#"--columns "k = concat(upper(shop), '-', number)""#;
        changes(&db, &format!("t.csv --sync {columns}"), [1, 1, 1, 1]);
        assert_eq!(db.rows("t"), ["A-1|1", "B-1|30", "C-1|4"]);
    }
}

#[test]
fn a_time_of_last_change_moves_only_for_rows_that_change() {
    let db = Db::mysql();
    table(
        &db,
        "id INT PRIMARY KEY, v INT, changed DATETIME DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP",
        "(1, 1, '2001-01-01'), (2, 2, '2001-01-01'), (3, 3, '2001-01-01')",
    );

    db.write(
        "t.jsonl",
        "{\"id\":1,\"v\":1}\n{\"id\":2,\"v\":20}\n{\"id\":3,\"v\":30,\"changed\":\"2001-01-01\"}\n",
    );
    changes(&db, "t.jsonl --sync", [0, 2, 0, 1]);
    assert_eq!(
        db.lines_of("SELECT id FROM t WHERE changed > '2002-01-01'"),
        ["2"]
    );
}

/// How many rows of `t` the server has read, once every other session has ended.
fn rows_read(db: &Db) -> u64 {
    let (others, counter) = if db.is_postgres() {
        (
            "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()",
            "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 't'",
        )
    } else {
        (
            "SELECT id FROM information_schema.processlist WHERE db = database() AND id <> connection_id()",
            "SELECT coalesce(sum(rows_read), 0) FROM information_schema.table_statistics WHERE table_schema = database() AND table_name = 't'",
        )
    };

    eventually("the other sessions have ended", || {
        db.select(others).is_empty()
    });
    db.lines_of(counter)[0].parse().unwrap()
}

#[test]
fn a_feed_of_scattered_keys_reads_those_keys_and_not_the_table() {
    const KEYS: u64 = 120;

    let counting = Daemon::mariadb("--userstat --innodb-flush-log-at-trx-commit=0");
    let mariadb = Db::on(counting.port, rowferry::Dialect::MariaDb, None);
    let postgres = cfg!(feature = "postgres").then(Db::own_postgres);

    for db in [mariadb].into_iter().chain(postgres) {
        table(&db, "id INT PRIMARY KEY, v INT", "");
        db.sql(&db.spell("INSERT INTO t SELECT seq, 0 FROM seq_1_to_100000"));
        db.sql(if db.is_postgres() {
            "ANALYZE t"
        } else {
            "ANALYZE TABLE t"
        });

        let record = |at| {
            format!(
                "{},{},1\n",
                if at % 10 == 0 { "D" } else { "U" },
                1 + at * 811
            )
        };
        db.write(
            "t.csv",
            format!("op,id,v\n{}", (0..KEYS).map(record).collect::<String>()),
        );

        let before = rows_read(&db);
        let load = db.run(&format!("load t.csv {FEED} --json"));
        assert_eq!(counts(load.ok()), [0, 108, 12, 0]);

        // Each key is read to compare it and to change it.
        let read = rows_read(&db) - before;
        assert!((KEYS..5 * KEYS).contains(&read), "{read} rows were read");
    }
}
