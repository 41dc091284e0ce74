//! Changes by key, beside a staging table with a merge that is written by hand.

use std::cell::Cell;
use std::fs::File;
use std::io::{BufWriter, Write};

use fastrand::Rng;
use rowferry::Dialect;

use crate::measure::{Cost, best_of, measure, ratio};
use crate::merges;
use crate::orders::{self, NAMES, Order};
use crate::support::db::Db;
use crate::support::servers::{Daemon, eventually};
use crate::{ROWS, empty_table, login};

const ROUNDS: usize = 3;

const AMOUNT: usize = 2;
const STATUS: usize = 7;

/// How the input differs from the table.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Input {
    /// An export in which one row in a hundred has changed.
    FewRows,
    /// An export in which two columns of each row have changed.
    EveryRow,
    /// An export in which each key has the values of another row.
    EveryColumn,
    /// Only the changed rows, which are one in fifty, in no order.
    Feed,
}

impl Input {
    fn title(self) -> &'static str {
        match self {
            Self::FewRows => "a sync with 1% of the rows changed",
            Self::EveryRow => "a sync with every row changed in two columns",
            Self::EveryColumn => "a sync with every row changed in every column",
            Self::Feed => "a feed of scattered keys",
        }
    }

    /// How many rows are deleted. As many are inserted, and three times as many are updated.
    fn deletes(self, rows: u64) -> u64 {
        match self {
            Self::FewRows => rows / 500,
            Self::Feed => rows / 250,
            Self::EveryRow | Self::EveryColumn => 0,
        }
    }

    fn command(self) -> &'static str {
        if self == Self::Feed {
            r#"rowferry load input.csv --table orders --delete-when "op = 'D'""#
        } else {
            "rowferry load input.csv --table orders --sync"
        }
    }
}

pub(crate) fn changes() {
    let mariadb = Daemon::mariadb("--innodb-buffer-pool-size=1G");
    let db = Db::on(mariadb.port, Dialect::MariaDb, None);
    compare_with_merges(&db);

    {
        let postgres = Daemon::postgres_with("true", "-c shared_buffers=1GB");
        compare_with_merges(&Db::on(postgres.port, Dialect::PostgreSql, None));
    }

    let rows = 10 * ROWS;
    println!("\n{rows} rows in InnoDB, {}", Input::FewRows.title());
    db.sql("DROP TABLE original");
    fill(&db, rows);
    write_files(&db, Input::FewRows, rows);
    best_of(1, &[("rowferry", Input::FewRows.command())], |script| {
        let cost = measure(&db, script);
        check_table(&db, script);
        cost
    });
}

fn compare_with_merges(db: &Db) {
    fill(db, ROWS);
    db.sql("CREATE TABLE original AS SELECT * FROM orders");

    for input in [
        Input::FewRows,
        Input::Feed,
        Input::EveryRow,
        Input::EveryColumn,
    ] {
        println!(
            "\n{ROWS} rows in {}, {}, best of {ROUNDS}",
            db.dialect,
            input.title()
        );
        write_files(db, input, ROWS);

        db.write("merge.sql", merges::fastest(db, input));
        let clients = [
            ("rowferry", input.command().to_owned()),
            ("a staging table", format!("{} <merge.sql", sql_client(db))),
        ];

        let most_read = Cell::new(0);
        let costs = best_of(ROUNDS, &clients, |script| {
            let (cost, read) = change_table(db, script);
            if script == input.command() {
                most_read.set(most_read.get().max(read));
            }
            cost
        });

        ratio(
            "time against the staging table",
            costs[0].seconds,
            costs[1].seconds,
        );
        println!("  the server read {} rows for rowferry", most_read.get());
    }
}

/// The command that runs the SQL on its standard input, and prints rows with tabs between the cells.
fn sql_client(db: &Db) -> String {
    if db.is_postgres() {
        format!("psql -XqAt -F '\t' -v ON_ERROR_STOP=1 {}", db.url)
    } else {
        format!(
            "mariadb {} --local-infile --quick -BN {}",
            login(db),
            db.name
        )
    }
}

fn fill(db: &Db, rows: u64) {
    empty_table(db);
    orders::write(&db.path("orders.csv"), rows);
    db.run("load orders.csv").ok();
}

/// Runs the script on the original rows. Returns its cost, and how many rows the server has read.
fn change_table(db: &Db, script: &str) -> (Cost, u64) {
    empty_table(db);
    db.sql("INSERT INTO orders SELECT * FROM original ORDER BY id");

    // What is left to do for those rows must not fall into the measured time.
    if db.is_postgres() {
        db.sql("VACUUM ANALYZE orders");
        db.sql("CHECKPOINT");
    } else {
        db.sql("ANALYZE TABLE orders");
        db.sql("FLUSH TABLES orders FOR EXPORT");
    }

    let read_before = rows_read(db);
    let cost = measure(db, script);
    let read = rows_read(db) - read_before;

    check_table(db, script);
    (cost, read)
}

/// By the server's own counters. MariaDB's include the rows of the small tables of receipts.
fn rows_read(db: &Db) -> u64 {
    let counter = if db.is_postgres() {
        // A session reports its counts when it ends.
        let others = "SELECT COUNT(*) FROM pg_stat_activity WHERE backend_type = 'client backend' AND datname = current_database() AND pid <> pg_backend_pid()";
        eventually("the client's sessions end", || db.lines_of(others) == ["0"]);
        "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'orders'"
    } else {
        "SELECT variable_value FROM information_schema.global_status WHERE variable_name = 'ROWS_READ'"
    };
    db.lines_of(counter)[0].parse().unwrap()
}

/// Fails unless every value of the table is the expected one.
fn check_table(db: &Db, script: &str) {
    let list = NAMES
        .join(",")
        .replace("paid", "CASE WHEN paid THEN 1 ELSE 0 END");
    let select = format!("SELECT {list} FROM orders ORDER BY id");

    let comparison = format!("echo '{select}' | {} | cmp - expected.tsv", sql_client(db));
    let status = db.in_shell(&comparison).output().unwrap().status;
    assert!(status.success(), "a wrong table after {script}");
}

/// Writes `input.csv`, and `expected.tsv` with the rows that it must leave.
fn write_files(db: &Db, input: Input, rows: u64) {
    let mut export = csv::Writer::from_path(db.path("input.csv")).unwrap();
    let mut expected = BufWriter::new(File::create(db.path("expected.tsv")).unwrap());
    let mut feed = Vec::new();

    let mut header = NAMES.to_vec();
    if input == Input::Feed {
        header.push("op");
    }
    export.write_record(header).unwrap();

    let mut rng = Rng::with_seed(2);
    let deletes = input.deletes(rows);
    let mut ops = vec![""; usize::try_from(rows).unwrap()];
    for (number, op) in (0..4 * deletes).zip(&mut ops) {
        *op = if number < deletes { "D" } else { "U" };
    }
    rng.shuffle(&mut ops);

    let mut next_orders = orders::orders(rows + 1).skip(1);
    for (place, mut order) in orders::orders(rows + deletes).enumerate() {
        let op = ops.get(place).copied().unwrap_or("I");
        if input == Input::EveryColumn {
            order[1..].clone_from_slice(&next_orders.next().unwrap()[1..]);
        } else if input == Input::EveryRow || op == "U" {
            refund(&mut order);
        }

        if op != "D" {
            writeln!(expected, "{}", order.join("\t")).unwrap();
        }
        if input != Input::Feed && op != "D" {
            export.write_record(&order).unwrap();
        } else if input == Input::Feed && !op.is_empty() {
            feed.push([&order[..], &[op.to_owned()]].concat());
        }
    }

    rng.shuffle(&mut feed);
    for record in feed {
        export.write_record(record).unwrap();
    }
}

fn refund(order: &mut Order) {
    order[AMOUNT] = "0.00".into();
    order[STATUS] = "refunded".into();
}
