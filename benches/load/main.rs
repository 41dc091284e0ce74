//! Measures rowferry and its peers: `cargo bench --bench load [-- speed|postgres|seed|frontend|memory|changes]`.

mod changes;
mod measure;
mod merges;
mod orders;
// The benchmark borrows the tests' servers, and needs few of their helpers.
#[allow(dead_code, unused_imports)]
#[path = "../../tests/it/support/mod.rs"]
mod support;

use std::path::Path;

use measure::{Cost, best_of, measure, ratio};
use rowferry::Dialect;
use support::db::Db;
use support::frontend::Personality;
use support::servers::Daemon;

const ROWS: u64 = 1_000_000;
const ROUNDS: usize = 5;
const JDBC_DRIVER: &str = "/usr/share/java/mariadb-java-client.jar";

fn main() {
    let arguments: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    let parts: [(&str, fn()); 6] = [
        ("speed", speed),
        ("postgres", postgres),
        ("seed", seed),
        ("frontend", frontend),
        ("memory", memory),
        ("changes", changes::changes),
    ];
    for (name, part) in parts {
        if arguments.is_empty() || arguments.iter().any(|wanted| wanted == name) {
            part();
        }
    }
}

fn empty_table(db: &Db) {
    db.sql("DROP TABLE IF EXISTS orders, rowferry_labels");
    db.create("orders", &format!("{}, PRIMARY KEY (id)", orders::COLUMNS));
}

/// Loads into an empty table, and makes sure that the rows arrived.
fn load(db: &Db, script: &str, rows: u64) -> Cost {
    empty_table(db);
    let cost = measure(db, script);
    assert_eq!(
        db.lines_of("SELECT COUNT(*) FROM orders"),
        [rows.to_string()],
        "{script}"
    );
    cost
}

fn login(db: &Db) -> String {
    format!(
        "--no-defaults -h127.0.0.1 -P{} -uroot --default-character-set=utf8mb4",
        db.port
    )
}

fn speed() {
    let server = Daemon::mariadb("--innodb-buffer-pool-size=1G");
    let db = Db::on(server.port, Dialect::MariaDb, None);
    orders::write(&db.path("orders.csv"), ROWS);
    orders::write(&db.path("orders.jsonl"), ROWS);
    orders::write(&db.path("small.csv"), 100);

    let (name, login) = (&db.name, login(&db));
    let switch = |state| format!("mariadb {login} -e 'SET GLOBAL local_infile={state}'");
    let import = format!(
        r#"mariadb-import {login} --local --ignore-lines=1 --fields-terminated-by=, --fields-optionally-enclosed-by='"' {name} orders.csv"#
    );
    let mut clients = vec![
        ("mariadb-import --local", import),
        ("rowferry load, CSV", "rowferry load orders.csv".to_owned()),
        (
            "the same, local_infile off",
            format!("{} && rowferry load orders.csv && {}", switch(0), switch(1)),
        ),
        (
            "rowferry load, JSON Lines",
            "rowferry load orders.jsonl".to_owned(),
        ),
    ];
    let source = support::repository("benches/load/JdbcLoop.java");
    let compiled = db
        .in_shell(&format!("javac -d . '{source}'"))
        .output()
        .unwrap();
    if compiled.status.success() && Path::new(JDBC_DRIVER).exists() {
        let url = format!(
            "jdbc:mariadb://127.0.0.1:{}/{name}?user=root&rewriteBatchedStatements=true",
            db.port
        );
        clients.push((
            "JDBC loop",
            format!("java -cp .:{JDBC_DRIVER} JdbcLoop '{url}' orders.csv"),
        ));
    } else {
        println!("The JDBC loop is left out: it needs default-jdk-headless and libmariadb-java.");
    }
    println!("\n{ROWS} rows into InnoDB, best of {ROUNDS}");
    let loads = best_of(ROUNDS, &clients, |script| load(&db, script, ROWS));
    ratio(
        "time against mariadb-import",
        loads[1].seconds,
        loads[0].seconds,
    );
    ratio(
        "the same, local_infile off",
        loads[2].seconds,
        loads[0].seconds,
    );

    println!("\nReading {ROWS} rows, best of {}", 2 * ROUNDS);
    load(&db, "rowferry load orders.csv", ROWS);
    let readers = [
        ("rowferry check, CSV", "rowferry check orders.csv"),
        (
            "the same on one core",
            "taskset -c 0 rowferry check orders.csv",
        ),
        ("rowferry check, JSON Lines", "rowferry check orders.jsonl"),
        ("rerun with nothing to load", "rowferry load orders.csv"),
    ];
    let reads = best_of(2 * ROUNDS, &readers, |script| measure(&db, script));
    ratio("check against one core", reads[0].seconds, reads[1].seconds);
    ratio(
        "rerun against mariadb-import",
        reads[3].seconds,
        loads[0].seconds,
    );

    println!("\n100 rows into InnoDB, best of {ROUNDS}");
    best_of(
        ROUNDS,
        &[("rowferry load", "rowferry load small.csv --table orders")],
        |script| load(&db, script, 100),
    );
}

fn postgres() {
    let server = Daemon::postgres_with("true", "-c shared_buffers=1GB");
    let db = Db::on(server.port, Dialect::PostgreSql, None);
    orders::write(&db.path("orders.csv"), ROWS);
    let copy = format!(
        r#"psql -q {} -c "\copy orders FROM orders.csv CSV HEADER NULL '\N'""#,
        db.url
    );
    let clients = [
        (r"psql \copy", copy),
        ("rowferry load", "rowferry load orders.csv".to_owned()),
    ];
    println!("\n{ROWS} rows into PostgreSQL, best of {ROUNDS}");
    let loads = best_of(ROUNDS, &clients, |script| load(&db, script, ROWS));
    ratio(r"time against \copy", loads[1].seconds, loads[0].seconds);
}

/// Each table has ids that the server gives, and references the one before.
fn seed() {
    let server = Daemon::mariadb("");
    let (db, mut schema) = (Db::on(server.port, Dialect::MariaDb, None), String::new());
    for table in 0..20_u32 {
        let parent = table
            .checked_sub(1)
            .map(|it| format!(", FOREIGN KEY (parent) REFERENCES t{it} (id)"));
        let parent = parent.unwrap_or_default();
        schema += &format!(
            "CREATE TABLE t{table} (id INT AUTO_INCREMENT PRIMARY KEY, parent INT, name VARCHAR(40), at DATETIME{parent});\n"
        );
        let rows: String = (1..=100)
            .map(|id| format!("{id},{id},row {id},2024-03-01 09:30:00\n"))
            .collect();
        db.write(
            &format!("fixtures/t{table}.csv"),
            format!("id,parent,name,at\n{rows}"),
        );
    }
    db.write("fixtures/schema.sql", schema);
    println!(
        "\nTwenty tables of 100 rows, after a test has added a row; best of {}",
        4 * ROUNDS
    );
    best_of(
        4 * ROUNDS,
        &[("rowferry seed", "rowferry seed fixtures")],
        |script| {
            let cost = measure(&db, script);
            assert_eq!(db.lines_of("SELECT COUNT(*) FROM t19"), ["100"]);
            db.sql("INSERT INTO t19 (parent) VALUES (1)");
            cost
        },
    );
}

/// A simulator's time says nothing of a real cluster's, but the tokens are the same.
fn frontend() {
    for personality in [Personality::Doris, Personality::StarRocks] {
        println!("\n{ROWS} rows into a simulated {personality:?}");
        best_of(
            1,
            &[("packed rows", "auto"), ("VALUES", "values")],
            |form| {
                let db = Db::simulate(personality);
                db.create("orders", orders::COLUMNS);
                orders::write(&db.path("orders.csv"), ROWS);
                db.frontend().state().tokens = 0;
                let cost = measure(&db, &format!("rowferry load orders.csv --send {form}"));
                let tokens = db.frontend().state().tokens as f64;
                let batches = db.frontend().state().inserts.len();
                assert_eq!(
                    db.lines_of("SELECT COUNT(*) FROM orders"),
                    [ROWS.to_string()]
                );
                println!(
                    "  {form}: {batches} batches, {:.2} tokens for 100 rows",
                    tokens * 100.0 / ROWS as f64
                );
                cost
            },
        );
    }
}

fn memory() {
    let server = Daemon::mariadb("--innodb-buffer-pool-size=1G");
    let db = Db::on(server.port, Dialect::MariaDb, None);
    let formats = ["csv", "csv.gz", "jsonl", "json", "log", "parquet", "orc"];
    for rows in [ROWS, 10 * ROWS] {
        println!("\n{rows} rows into InnoDB");
        let cases: Vec<(&str, &str)> = formats
            .iter()
            .map(|format| (*format, *format))
            .chain([("standard input", "stdin")])
            .collect();
        best_of(1, &cases, |format| {
            let (file, script) = match *format {
                "stdin" => (
                    "orders.csv".to_owned(),
                    "cat orders.csv | rowferry load - --table orders".to_owned(),
                ),
                "log" => (
                    "orders.log".to_owned(),
                    format!("rowferry load orders.log --grok '{}'", orders::GROK),
                ),
                _ => (
                    format!("orders.{format}"),
                    format!("rowferry load orders.{format} --table orders"),
                ),
            };
            orders::write(&db.path(&file), rows);
            let cost = load(&db, &script, rows);
            std::fs::remove_file(db.path(&file)).unwrap();
            cost
        });
    }
}
