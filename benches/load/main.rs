//! Measures rowferry and its peers: `cargo bench --bench load [-- speed|frontend|memory]`.

mod measure;
mod orders;
// The benchmark borrows the tests' servers, and needs few of their helpers.
#[allow(dead_code)]
#[path = "../../tests/it/support/mod.rs"]
mod support;

use std::path::Path;
use std::time::Duration;

use measure::{Cost, best_of, measure, ratio};
use rowferry::Dialect;
use support::db::Db;
use support::frontend::Personality;
use support::servers::Daemon;

const ROWS: u64 = 1_000_000;
const ROUNDS: usize = 5;
const JDBC_DRIVER: &str = "/usr/share/java/mariadb-java-client.jar";

fn main() {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if let [mode, path] = &arguments[..]
        && mode == "count"
    {
        return count_records(path);
    }
    let parts: [(&str, fn()); 3] = [("speed", speed), ("frontend", frontend), ("memory", memory)];
    for (name, part) in parts {
        if arguments.is_empty() || arguments.iter().any(|wanted| wanted == name) {
            part();
        }
    }
}

/// The floor for any reader of CSV. It runs as a process of its own, as rowferry does.
fn count_records(path: &str) {
    let (mut reader, mut record) = (csv::Reader::from_path(path).unwrap(), csv::ByteRecord::new());
    println!(
        "{}",
        std::iter::from_fn(|| reader.read_byte_record(&mut record).unwrap().then_some(())).count()
    );
}

fn empty_table(db: &Db) {
    db.sql("DROP TABLE IF EXISTS orders, rowferry_labels");
    db.sql(&format!("CREATE TABLE orders ({}, PRIMARY KEY (id))", orders::COLUMNS));
}

/// Loads into an empty table, and makes sure that the rows arrived.
fn load(db: &Db, script: &str, rows: u64) -> Cost {
    empty_table(db);
    let cost = measure(db, script);
    assert_eq!(db.lines_of("SELECT COUNT(*) FROM orders"), [rows.to_string()], "{script}");
    cost
}

fn speed() {
    let server = Daemon::mariadb("--innodb-buffer-pool-size=1G");
    let db = Db::on(server.port, Dialect::MariaDb, None);
    orders::write(&db.path("orders.csv"), ROWS);
    orders::write(&db.path("orders.jsonl"), ROWS);
    orders::write(&db.path("small.csv"), 100);
    orders::write_inserts([&db.path("a.sql"), &db.path("b.sql")], ROWS);

    let login =
        format!("--no-defaults -h127.0.0.1 -P{} -uroot --default-character-set=utf8mb4", db.port);
    let (name, source) = (&db.name, support::repository("benches/load/JdbcLoop.java"));
    let mut clients = vec![
        ("rowferry load, CSV", "rowferry load orders.csv".to_owned()),
        ("rowferry load, JSON Lines", "rowferry load orders.jsonl".to_owned()),
        (
            "mariadb-import --local",
            format!(
                r#"mariadb-import {login} --local --ignore-lines=1 --fields-terminated-by=, --fields-optionally-enclosed-by='"' {name} orders.csv"#
            ),
        ),
        (
            "INSERTs, two mariadb clients",
            format!("mariadb {login} {name} <a.sql & mariadb {login} {name} <b.sql && wait $!"),
        ),
    ];
    let compiled = db.in_shell(&format!("javac -d . '{source}'")).output().unwrap();
    if compiled.status.success() && Path::new(JDBC_DRIVER).exists() {
        let url = format!(
            "jdbc:mariadb://127.0.0.1:{}/{name}?user=root&rewriteBatchedStatements=true",
            db.port
        );
        clients
            .push(("JDBC loop", format!("java -cp .:{JDBC_DRIVER} JdbcLoop '{url}' orders.csv")));
    } else {
        println!("The JDBC loop is left out: it needs default-jdk-headless and libmariadb-java.");
    }
    println!("\n{ROWS} rows into InnoDB, best of {ROUNDS}");
    let loads = best_of(ROUNDS, &clients, |script| load(&db, script, ROWS));
    ratio("time against mariadb-import", loads[0].seconds, loads[2].seconds);
    if let Some(jdbc) = loads.get(4) {
        ratio("speed against the JDBC loop", jdbc.seconds, loads[0].seconds);
    }

    println!("\nReading {ROWS} rows, best of {}", 2 * ROUNDS);
    load(&db, "rowferry load orders.csv", ROWS);
    let this = std::env::current_exe().unwrap();
    let readers = [
        ("bare count of CSV records", format!("'{}' count orders.csv", this.display())),
        ("rowferry check, CSV", "rowferry check orders.csv".to_owned()),
        ("rowferry check, JSON Lines", "rowferry check orders.jsonl".to_owned()),
        ("rerun with nothing to load", "rowferry load orders.csv".to_owned()),
    ];
    let reads = best_of(2 * ROUNDS, &readers, |script| measure(&db, script));
    ratio("CPU of check against the count", reads[1].cpu, reads[0].cpu);
    ratio("CPU of JSON Lines against CSV", reads[2].cpu, reads[1].cpu);
    ratio("time of the rerun against check", reads[3].seconds, reads[1].seconds);

    println!("\n100 rows into InnoDB, best of {ROUNDS}");
    best_of(
        ROUNDS,
        &[("rowferry load", "rowferry load small.csv --table orders".to_owned())],
        |script| load(&db, script, 100),
    );
}

fn frontend() {
    const ROWS: u64 = 200_000;
    for (personality, is_keyed) in [Personality::Doris, Personality::StarRocks]
        .into_iter()
        .flat_map(|kind| [(kind, false), (kind, true)])
    {
        let keys = if is_keyed { "one row for each key" } else { "duplicate keys" };
        println!(
            "\n{ROWS} rows into a simulated {personality:?} at 20 ms a statement and 0.12 ms a row, {keys}"
        );
        let settings =
            [("1 connection", "--connections 1".to_owned()), ("4 connections", String::new())];
        let costs = best_of(1, &settings, |setting| {
            let db = Db::simulate(personality);
            if is_keyed {
                db.create_keyed("orders", orders::COLUMNS)
            } else {
                db.create("orders", orders::COLUMNS)
            }
            db.frontend().slow_down(Duration::from_millis(20), Duration::from_micros(120));
            orders::write(&db.path("orders.csv"), ROWS);
            let cost = measure(&db, &format!("rowferry load orders.csv {setting}"));
            assert_eq!(db.lines_of("SELECT COUNT(*) FROM orders"), [ROWS.to_string()]);
            cost
        });
        ratio("speed of 4 against 1", costs[0].seconds, costs[1].seconds);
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
