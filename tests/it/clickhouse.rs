//! ClickHouse, on its real engine. `tests/clickhouse.sh` installs that, and runs these.

mod changes;
mod login;
mod reading;
mod removing;

use crate::crashes::kill_rounds;
use crate::formats::{load, refused};
use crate::support::db::Db;
use crate::support::proxy::{Mishap, Proxy};
use crate::support::{COLUMNS, csv, repository, rows};

fn one(db: &Db, ty: &str, text: &str) -> Result<String, String> {
    let file = format!("id,v\n1,\"{}\"\n", text.replace('"', "\"\""));
    load(db, &format!("id Int32, v {ty}"), "t.csv", file, "--verify")
        .map(|rows| rows[0][2..].to_owned())
}

#[test]
#[ignore = "needs the engine"]
fn every_type_keeps_its_edge_values() {
    let db = Db::clickhouse();
    let json = db.run("doctor --json").json();
    let checks = json["Checks"].as_array().unwrap();
    assert!(
        checks.len() > 15 && checks.iter().all(|it| it["Verdict"] == "holds"),
        "{json:#}"
    );
    assert!(db.tables().is_empty());
    for (ty, text, wanted) in [
        ("LowCardinality(Nullable(String))", r"a\b'c", r"a\b'c"),
        (
            "DateTime('Asia/Tokyo')",
            "2024-03-01 09:00",
            "2024-03-01 09:00:00",
        ),
        (
            "DateTime64(3,'UTC')",
            "2024-03-01T09:00:00.5+08:00",
            "2024-03-01 01:00:00.500",
        ),
        (
            "Array(Nullable(Decimal(38,2)))",
            "[123456789012345678901234567890.12,null]",
            "[123456789012345678901234567890.12,NULL]",
        ),
        (
            "Array(Array(Float64))",
            "[[945.2706955539223],[]]",
            "[[945.2706955539223],[]]",
        ),
        ("Map(String,Array(UInt8))", "{k:[1,255]}", "{'k':[1,255]}"),
        (
            "Map(Date,Float32)",
            r#"{"2024-03-01":0.1}"#,
            "{'2024-03-01':0.1}",
        ),
        (
            "Array(DateTime('UTC'))",
            r#"["2024-03-01T09:00:00+08:00"]"#,
            "['2024-03-01 01:00:00']",
        ),
    ] {
        assert_eq!(one(&db, ty, text).as_deref(), Ok(wanted), "{ty}");
    }
}

#[test]
#[ignore = "needs the engine"]
fn what_the_server_would_change_is_refused() {
    let db = Db::clickhouse();
    for (ty, text, complaint) in [
        ("UInt8", "300", "out of range"),
        (
            "UInt128",
            "340282366920938463463374607431768211456",
            "out of range",
        ),
        ("Int32", "", "NOT NULL"),
        ("Date", "1969-12-31", "out of range"),
        ("Date32", "2300-01-01", "out of range"),
        ("DateTime", "1950-01-01 00:00:00", "out of range"),
        ("DateTime64(9)", "2263-01-01 00:00:00", "out of range"),
        ("DateTime64(9)", "2024-01-01 00:00:00.1234567881", "--round"),
        (
            "DateTime('America/New_York')",
            "2024-03-10 02:30:00",
            "skipped",
        ),
        ("Decimal(5,2)", "1.005", "decimal places"),
        ("FixedString(3)", "a", "pad it"),
        ("Enum8('a' = 1)", "1", "not one of"),
        ("Array(Int32)", "[null]", "holds a NULL"),
        ("Array(Array(Nullable(Int8)))", "[null]", "holds a NULL"),
        ("Map(Date,Int8)", r#"{"1960-01-01":1}"#, "out of range"),
        ("Tuple(Int8,Int8)", "[1,2]", "compute the column"),
    ] {
        refused(one(&db, ty, text).map(|row| vec![row]), &[complaint]);
    }
    refused(
        load(
            &db,
            "n UInt8",
            "t.csv",
            "a\n150\n",
            "--columns 'a, n = a * 2'",
        ),
        &["t.csv:2: the server refused this row"],
    );
}

#[test]
#[ignore = "needs the engine"]
fn digits_beyond_the_nanosecond_are_rounded_to_the_nearest_one() {
    let text = "t\n2024-01-01 00:00:00.1234567881\n2024-01-01 00:00:01.1234567895\n2024-01-01 00:00:02.9999999999\n";
    assert_eq!(
        load(
            &Db::clickhouse(),
            "t DateTime64(9)",
            "t.csv",
            text,
            "--round"
        )
        .unwrap(),
        [
            "2024-01-01 00:00:00.123456788",
            "2024-01-01 00:00:01.123456790",
            "2024-01-01 00:00:03.000000000"
        ]
    );
}

#[test]
#[ignore = "needs the engine"]
fn a_missing_key_gets_its_columns_default() {
    let columns = "id Int32, n Int8 DEFAULT 7, s String DEFAULT 'it''s', k Int32 DEFAULT id + 1, m Int32 MATERIALIZED id";
    let text = "{\"id\":1}\n{\"id\":2,\"n\":0,\"s\":\"\",\"k\":0}";
    assert_eq!(
        load(&Db::clickhouse(), columns, "t.jsonl", text, "").unwrap(),
        ["1|7|it's|2", "2|0||0"]
    );
}

#[test]
#[ignore = "needs the engine"]
fn the_access_log_is_there_once_after_two_loads() {
    let db = Db::clickhouse();
    db.create_example("access_log");
    let pattern = r#"%{IP:client} \S+ \S+ \[%{HTTPDATE:seen_at}\] "%{WORD:method} %{NOTSPACE:url}[^"]*" %{INT:status} %{INT:size}"#;
    let (log, load) = (
        repository("examples/data/access.log"),
        "load --table access_log --grok",
    );
    db.run(&format!("{load} '{pattern}' {log}")).ok();
    db.run(&format!("{load} '{pattern}' {log}"))
        .ok()
        .says("nothing to load");
    let lines = std::fs::read_to_string(log).unwrap().lines().count();
    assert_eq!(
        db.lines_of("SELECT count(), uniqExact(seen_at), min(seen_at) FROM access_log"),
        [format!("{lines}|{lines}|2018-10-25 19:09:32")]
    );
}

#[test]
#[ignore = "needs the engine"]
fn a_batch_in_doubt_is_completed_from_whatever_part_of_it_was_stored() {
    for settings in ["", "SETTINGS non_replicated_deduplication_window = 100"] {
        let db = Db::own_clickhouse();
        db.sql(&format!("CREATE TABLE t ({COLUMNS}) ENGINE = MergeTree PARTITION BY id % 2 ORDER BY id {settings}"));
        db.write("t.csv", csv(0..9));
        let (inserts, name, port) = (
            std::sync::atomic::AtomicU32::new(0),
            db.name.clone(),
            db.port,
        );
        let proxy = Proxy::start(db.port, move |sql| {
            let number = sql
                .starts_with("INSERT")
                .then(|| inserts.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
            // While the client is waiting, one partition of the lost batch goes.
            if sql.contains("system.processes")
                && inserts.load(std::sync::atomic::Ordering::Relaxed) == 1
            {
                let mut admin =
                    mysql::Conn::new(crate::support::servers::connect_options(port, Some(&name)))
                        .unwrap();
                mysql::prelude::Queryable::query_drop(&mut admin, "ALTER TABLE t DROP PARTITION 1")
                    .unwrap();
            }
            match number {
                Some(0) => Some(Mishap::CutAfter),
                Some(2) => Some(Mishap::CutBefore),
                _ => None,
            }
        });
        db.run(&format!(
            "load t.csv --batch-rows 3 --connections 1 --url {}",
            db.url_through(proxy.port())
        ))
        .ok();
        assert_eq!(db.rows("t"), rows(0..9));
        db.sql("DELETE FROM t WHERE id < 3");
        db.run("load t.csv --batch-rows 3 --only-missing").ok();
        assert_eq!(db.rows("t"), rows(0..9));
    }
}

#[test]
#[ignore = "needs the engine"]
fn killed_loads_finish_with_each_row_once() {
    kill_rounds(
        &Db::clickhouse(),
        15,
        |rng| format!("--batch-rows {}", rng.u8(3..9)),
        |_| (),
    );
}

#[test]
#[ignore = "needs the engine"]
fn an_engine_that_merges_rows_is_keyed_or_unreadable() {
    let db = Db::clickhouse();
    db.sql("CREATE TABLE t (id Int32, n Int32) ENGINE = ReplacingMergeTree ORDER BY id");
    db.sql("CREATE TABLE sums (id Int32, n Int32) ENGINE = SummingMergeTree ORDER BY id");
    db.sql("CREATE TABLE lost (id Int32, n Int32) ENGINE = Null");
    for text in ["1,1\n1,2\n2,2\n", "1,3\n", "1,1\n1,2\n2,2\n"] {
        db.write("t.csv", format!("id,n\n{text}"));
        db.run("load t.csv --verify").ok();
    }
    (0..2).for_each(|_| _ = db.run("load t.csv -t sums").ok());
    assert_eq!(
        [db.rows("t FINAL"), db.rows("sums FINAL")],
        [["1|2", "2|2"], ["1|3", "2|2"]]
    );
    db.run("verify t.csv -t sums").exits(2).says("aggregates");
    db.run("load t.csv -t lost")
        .exits(2)
        .says("MergeTree family");
}

#[test]
#[ignore = "needs the engine"]
fn tables_are_made_seeded_and_copied_into_and_other_options_are_refused_by_name() {
    let (db, source) = (Db::clickhouse(), Db::mariadb());
    db.write("f/t.csv", "id,Unit Price,at\n1,2.50,2024-03-01 09:00:00\n");
    (0..2).for_each(|_| _ = db.run("seed f --create").ok());
    db.write("t.csv", "id,city\n2,Bath\n");
    for option in [
        "--atomic",
        "--truncate",
        "--partitions p",
        "--on-duplicate skip",
    ] {
        db.run(&format!("load t.csv --ignore-unknown {option}"))
            .exits(2)
            .says(option.split(' ').next().unwrap());
    }
    db.run("load t.csv --add-columns").ok();
    assert_eq!(db.rows("t"), ["1|2.5|2024-03-01 09:00:00|~", "2|~|~|Bath"]);
    db.run("load t.csv --no-atomic --clear 'DELETE FROM t WHERE id > ?' --param 0")
        .ok();
    assert_eq!(db.rows("t"), ["2|~|~|Bath"]);
    source.sql(
        "CREATE TABLE c (at DATETIME NOT NULL); INSERT c VALUES ('2024-03-01'), ('2024-03-02')",
    );
    for _ in 0..2 {
        db.run(&format!(
            "copy --from {} --tables c --create --since at",
            source.url
        ))
        .ok();
        assert_eq!(db.rows("c"), source.rows("c"));
        source.sql("INSERT c VALUES ('2024-03-02')");
    }
}

#[test]
#[ignore = "needs the engine"]
fn since_loses_no_row_to_a_columns_own_zone() {
    let (db, source) = (Db::clickhouse(), Db::mariadb());
    db.sql("CREATE TABLE t (at DateTime('America/Los_Angeles')) ENGINE = MergeTree ORDER BY at");
    source.sql("CREATE TABLE t (at DATETIME NOT NULL)");
    for hour in [10, 11] {
        source.sql(&format!("INSERT t VALUES ('2024-01-01 {hour}:00')"));
        db.run(&format!("copy --from {} --tables t --since at", source.url))
            .ok();
        assert_eq!(db.rows("t"), source.rows("t"));
    }
}

#[test]
#[ignore = "needs the engine"]
fn no_row_is_lost_to_a_key_that_is_not_the_whole_truth() {
    let db = Db::clickhouse();
    let create = |name, rest| {
        db.sql(&format!(
            "CREATE TABLE {name} (id Int32, d Date, at DateTime DEFAULT now()) ENGINE = {rest}"
        ))
    };
    create("parted", "ReplacingMergeTree PARTITION BY d ORDER BY id");
    create("clocked", "ReplacingMergeTree ORDER BY at");
    create("aging", "MergeTree ORDER BY id TTL d + INTERVAL 1 DAY");
    db.write("t.csv", "id,d\n1,2024-01-01\n1,2024-02-01\n");
    db.run("load t.csv -t parted").ok();
    assert_eq!(
        db.lines_of("SELECT sum(rows) FROM system.parts WHERE database = currentDatabase()"),
        ["2"]
    );
    db.run("load t.csv -t clocked")
        .exits(1)
        .says("give the key's time");
    db.run("load t.csv -t aging").says("has a TTL");
}

#[test]
#[ignore = "needs the engine"]
fn a_materialized_view_never_gets_a_row_twice() {
    let db = Db::clickhouse();
    db.create("t", COLUMNS);
    db.create("seen", "id Int64");
    db.sql("CREATE MATERIALIZED VIEW outer_view TO seen AS SELECT id FROM t");
    db.sql("CREATE MATERIALIZED VIEW inner_view ENGINE = SummingMergeTree ORDER BY id AS SELECT id, 1 AS n FROM seen");
    db.write("f/t.csv", csv(0..2));
    (0..2).for_each(|_| _ = db.run("seed f").ok());
    db.run("load f/t.csv --truncate --no-atomic")
        .exits(2)
        .says("materialized view");
    assert_eq!(
        [db.rows("t"), db.rows("seen")],
        [rows(0..2), vec!["0".into(), "1".into()]]
    );
    assert_eq!(db.lines_of("SELECT sum(n) FROM inner_view"), ["2"]);
}

#[test]
#[ignore = "needs the engine"]
fn a_batch_may_touch_any_number_of_partitions() {
    let db = Db::clickhouse();
    db.sql(&format!(
        "CREATE TABLE t ({COLUMNS}) ENGINE = MergeTree PARTITION BY id ORDER BY id"
    ));
    db.write("t.csv", csv(0..150));

    db.run("load t.csv").ok();
    assert_eq!(db.rows("t"), rows(0..150));
}

#[test]
#[ignore = "needs the engine"]
fn smaller_batches_load_where_the_limit_on_partitions_cannot_be_lifted() {
    let db = Db::own_clickhouse();
    db.sql(&format!(
        "CREATE TABLE t ({COLUMNS}) ENGINE = MergeTree PARTITION BY id ORDER BY id"
    ));
    db.write("t.csv", csv(0..150));
    let proxy = Proxy::start(db.port, |sql| {
        sql.contains("max_partitions_per_insert_block")
            .then_some(Mishap::Refuse(452))
    });

    db.run(&format!("load t.csv -P {}", proxy.port()))
        .exits(1)
        .says("Too many partitions");
    db.run(&format!("load t.csv --batch-rows 50 -P {}", proxy.port()))
        .ok();
    assert_eq!(db.rows("t"), rows(0..150));
}

#[test]
#[ignore = "needs the engine"]
fn floats_among_nulls_keep_every_bit_and_are_all_spelt_alike() {
    let doubles = [
        "0",
        "-0",
        "5e-324",
        "945.2706955539223",
        "1.7976931348623157e308",
        "-Infinity",
    ];
    let singles = ["0", "-0", "1e-45", "0.1", "3.4028235e38", "Infinity"];
    for (width, values) in [(64, doubles), (32, singles)] {
        let db = Db::own_clickhouse();
        db.create(
            "t",
            &format!("id Int32, v Nullable(Float{width}), a Array(Nullable(Float{width}))"),
        );

        let mut file = "id,v,a\n0,,\"[null,null]\"\n".to_owned();
        let mut wanted = vec!["0|~|[NULL,NULL]".to_owned()];
        for (id, value) in (1..).zip(values.into_iter().chain(["NaN"])) {
            let bits = if width == 32 {
                value.parse::<f32>().unwrap().to_bits().into()
            } else {
                value.parse::<f64>().unwrap().to_bits()
            };
            file += &format!("{id},{value},\"[null,\"\"{value}\"\"]\"\n");
            wanted.push(format!("{id}|{bits}|[NULL,{bits}]"));
        }
        db.write("t.csv", file);

        db.run("load t.csv --verify").ok();
        let bits = format!("reinterpretAsUInt{width}");
        let select = format!("SELECT id, {bits}(v), arrayMap(x -> {bits}(x), a) FROM t");
        assert_eq!(db.lines_of(&select), wanted);

        // A bare NULL among them would make the server parse each row by itself, and slowly.
        let printed = db.run("check t.csv --print-sql");
        assert!(printed.ok().stdout.contains("VALUES") && !printed.stdout.contains("NULL"));
    }
}
