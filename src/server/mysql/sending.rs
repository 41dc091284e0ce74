//! Puts a batch into a transaction, and makes sure that the server took its rows as they are.
//!
//! LOAD DATA turns every error into a warning, and stores something else or nothing. So it counts
//! only if the server takes each row without a word. Otherwise it is undone and the batch goes as
//! an INSERT, whose answer is the one that the user gets.

use super::reply::{DUPLICATE_KEY, HARMLESS_WARNINGS, setback};
use super::{ledger, load_data, values};
use crate::intent::Op;
use crate::server::batch::{Applied, CommitError, Rows};
use crate::server::error::ServerError;
use crate::server::form::Address;
use crate::server::ledger::{Cause, Setback, Shipment};
use crate::server::wire::Session;

const UNDO_LOAD_DATA: &str = "ROLLBACK TO SAVEPOINT rowferry";

/// What came of a LOAD DATA that has left its transaction open.
enum Streamed {
    Stored,
    Undone { reason: String },
}

/// `rows` are those of the batch, with any ids that the client has given them.
pub(super) fn send(
    session: &mut Session,
    shipment: Shipment<'_>,
    rows: &Rows,
) -> Result<Applied, Setback> {
    add_receipts(session, shipment)?;

    let address = Address {
        table: &shipment.to.table.name,
        label: None,
        overwrites: false,
    };
    let payload = shipment.batch.form.write(rows, address);
    let Some(lines) = payload.stream else {
        let duplicates = insert(session, &payload.sql, rows)?;
        return Ok(Applied {
            duplicates,
            fallback: None,
        });
    };

    match stream(session, &payload.sql, lines, rows.count()).map_err(setback)? {
        Streamed::Stored => Ok(Applied::default()),
        Streamed::Undone { reason } => {
            let duplicates = insert(session, &values::statement(shipment.to, rows), rows)?;
            // The rows were sound, so it is LOAD DATA that this server does not take well.
            Ok(Applied {
                duplicates,
                fallback: Some(reason),
            })
        }
    }
}

fn add_receipts(session: &mut Session, shipment: Shipment<'_>) -> Result<(), Setback> {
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

/// Returns how many rows were left out for their keys.
fn insert(session: &mut Session, sql: &str, rows: &Rows) -> Result<u64, Setback> {
    let done = session.execute(sql).map_err(setback)?;
    if done.warnings > 0 {
        check_warnings(session)?;
    }

    let sent = rows.count();
    match rows.op {
        Op::Insert if done.affected != sent => Err(Setback::refused(format!(
            "it stored {} of {sent} rows",
            done.affected
        ))),
        Op::InsertNew => Ok(sent.saturating_sub(done.affected)),
        _ => Ok(0),
    }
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
