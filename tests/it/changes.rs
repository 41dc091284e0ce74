//! Scenarios of changes by key, and the steps that they share. Their table is `t`.

mod combined;
mod feeds;
mod keys;
mod narrowing;
mod references;
mod reports;
mod rivals;
mod slips;
mod syncing;
mod tables;
mod writing;

use crate::support::db::Db;
use crate::support::run::Outcome;

const UPSERT: &str = "--on-duplicate update";
const FEED: &str = r#"--delete-when "op = 'D'""#;

/// The rows that a result has as inserted, updated, deleted and unchanged.
type Counts = [u64; 4];

#[track_caller]
fn counts(run: &Outcome) -> Counts {
    let result = run.json();
    ["Inserted", "Updated", "Deleted", "Skipped"].map(|name| {
        let count = result[format!("Number{name}Rows")].as_u64();
        count.unwrap_or_else(|| panic!("{result} has no count of {name} rows"))
    })
}

/// Makes `t` afresh, with the rows of a VALUES list if there is one.
#[track_caller]
fn table(db: &Db, columns: &str, values: &str) {
    db.sql("DROP TABLE IF EXISTS t; DROP TABLE IF EXISTS rowferry_labels");
    db.create("t", columns);
    if !values.is_empty() {
        db.sql(&format!("INSERT INTO t VALUES {values}"));
    }
}

/// Loads with these counts, which `check` must have foretold without a write.
#[track_caller]
fn changes(db: &Db, arguments: &str, wanted: Counts) -> Outcome {
    let before = db.rows("t");
    let check = db.run(&format!("check -t t --json {arguments}"));
    assert_eq!(counts(check.ok()), wanted, "check {arguments}");
    assert_eq!(db.rows("t"), before, "check {arguments}");

    let load = db.run(&format!("load -t t --json {arguments}"));
    assert_eq!(counts(load.ok()), wanted, "load {arguments}");
    load
}

/// The load ends with this status, and leaves the table as it was.
#[track_caller]
fn load_stops(db: &Db, arguments: &str, status: i32) -> Outcome {
    let before = db.rows("t");
    let load = db.run(&format!("load -t t {arguments}"));
    load.exits(status);
    assert_eq!(db.rows("t"), before, "load {arguments}");
    load
}

/// As [`load_stops`], for a stop that `check` must foretell.
#[track_caller]
fn stops(db: &Db, arguments: &str, status: i32) -> Outcome {
    db.run(&format!("check -t t {arguments}")).exits(status);
    load_stops(db, arguments, status)
}

/// From here on, the table `written` gets the `id` of each row of `t` that an UPDATE touches.
fn watch_updates(db: &Db) {
    db.create("written", "id INT");
    let action = "INSERT INTO written VALUES (NEW.id)";
    db.create_trigger("watch", "AFTER UPDATE ON t", action);
}
