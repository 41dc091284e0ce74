//! Puts a batch into a transaction, and makes sure that the server took its rows as they are.
//!
//! LOAD DATA turns every error into a warning, and stores something else or nothing. So it counts
//! only if the server takes each row without a word. Otherwise it is undone and the batch goes as
//! an INSERT, whose answer is the one that the user gets.

use super::reply::{DUPLICATE_KEY, HARMLESS_WARNINGS, setback};
use super::{ledger, load_data, values};
use crate::intent::Op;
use crate::model::schema::Table;
use crate::server::batch::{Applied, CommitError, Rows};
use crate::server::error::ServerError;
use crate::server::form::{Address, FormWriter};
use crate::server::ledger::{Cause, Setback, Shipment};
use crate::server::wire::{Done, Session};

const UNDO_LOAD_DATA: &str = "ROLLBACK TO SAVEPOINT rowferry";

/// What came of a LOAD DATA that has left its transaction open.
enum Streamed {
    Stored,
    Undone { reason: String },
}

/// Adds rows to a table, in this form or else as VALUES.
pub(super) fn add_rows(
    session: &mut Session,
    form: &dyn FormWriter,
    table: &Table,
    partitions: &[String],
    rows: &Rows,
) -> Result<Applied, Setback> {
    let address = Address {
        table: &table.name,
        label: None,
        overwrites: false,
    };
    let payload = form.write(rows, address);

    let mut applied = Applied::default();
    let mut sql = payload.sql;
    if let Some(lines) = payload.stream {
        match stream(session, &sql, lines, rows.count()).map_err(setback)? {
            Streamed::Stored => return Ok(applied),
            // If the rows prove sound, it is LOAD DATA that this server does not take well.
            Streamed::Undone { reason } => applied.fallback = Some(reason),
        }
        sql = values::statement(table, partitions, rows);
    }

    applied.duplicates = insert(session, &sql, rows)?;
    Ok(applied)
}

pub(super) fn add_receipts(session: &mut Session, shipment: Shipment<'_>) -> Result<(), Setback> {
    for sql in ledger::inserts("INSERT INTO", &shipment.to.table.name, shipment.receipts) {
        let Err(error) = session.execute(&sql) else {
            continue;
        };
        if error.number() != Some(DUPLICATE_KEY) {
            return Err(setback(error));
        }

        let reason = "another process has loaded some of these rows; the same command resumes";
        return Err(Setback::new(
            Cause::Recorded,
            CommitError::Failed(reason.into()),
        ));
    }
    Ok(())
}

/// Runs a statement that writes rows, and takes a warning for a refusal.
pub(super) fn execute(session: &mut Session, sql: &str) -> Result<Done, Setback> {
    let done = session.execute(sql).map_err(setback)?;
    if done.warnings > 0 {
        check_warnings(session)?;
    }
    Ok(done)
}

/// Returns how many rows were left out for their keys.
fn insert(session: &mut Session, sql: &str, rows: &Rows) -> Result<u64, Setback> {
    let stored = execute(session, sql)?.affected;
    let sent = rows.count();

    if rows.op == Op::InsertNew {
        return Ok(sent.saturating_sub(stored));
    }
    if stored != sent {
        return Err(Setback::refused(format!(
            "it stored {stored} of {sent} rows"
        )));
    }
    Ok(0)
}

/// A warning means that the server has stored something other than it was sent.
fn check_warnings(session: &mut Session) -> Result<(), Setback> {
    let warnings = session.query("SHOW WARNINGS").map_err(setback)?;
    for warning in warnings.iter() {
        if !HARMLESS_WARNINGS.contains(&warning.get("Code")) {
            return Err(Setback::refused(warning.get("Message").to_owned()));
        }
    }
    Ok(())
}

fn stream(
    session: &mut Session,
    sql: &str,
    lines: Vec<u8>,
    count: u64,
) -> Result<Streamed, ServerError> {
    session.execute("SAVEPOINT rowferry")?;

    let done = match session.feed(sql, load_data::STREAM, lines) {
        Ok(done) => done,
        Err(error) => {
            // After a deadlock or a lost connection, there is no transaction to go on with.
            if session.execute(UNDO_LOAD_DATA).is_err() {
                return Err(error);
            }
            return Ok(Streamed::Undone {
                reason: format!("LOAD DATA failed: {error}"),
            });
        }
    };
    if done.warnings > 0 || done.affected != count {
        session.execute(UNDO_LOAD_DATA)?;
        return Ok(Streamed::Undone {
            reason: "the server warned of a LOAD DATA".into(),
        });
    }

    // The release fails if the server has ended the transaction meanwhile.
    session.execute("RELEASE SAVEPOINT rowferry")?;
    Ok(Streamed::Stored)
}
