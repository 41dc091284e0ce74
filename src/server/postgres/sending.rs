//! Puts a batch into a transaction, and makes sure that the server took all of its rows.

use std::io::Write;

use postgres::Client;

use super::pool::query;
use super::reply::setback;
use super::values;
use super::{copy, ledger};
use crate::intent::Op;
use crate::model::options::Form;
use crate::server::batch::{Applied, CommitError};
use crate::server::error::{Kind, ServerError};
use crate::server::form::{Address, Payload};
use crate::server::ledger::{Cause, LOST_LOCK, Setback, Shipment};

const COPY_CHUNK_BYTES: usize = 64 << 10;

pub(super) fn add_receipts(client: &mut Client, shipment: Shipment<'_>) -> Result<(), Setback> {
    if shipment.receipts.is_empty() {
        return Ok(());
    }

    let Err(error) = query(
        client,
        &ledger::insert(&shipment.to.table.name, shipment.receipts),
    ) else {
        return Ok(());
    };
    if error.kind == Kind::Duplicate {
        return Err(Setback::new(
            Cause::Recorded,
            CommitError::Failed(LOST_LOCK.into()),
        ));
    }
    Err(setback(error))
}

/// `version` is the server's `server_version_num`.
pub(super) fn add_rows(
    client: &mut Client,
    shipment: Shipment<'_>,
    version: u32,
) -> Result<Applied, Setback> {
    let table = shipment.to.table;
    let rows = &shipment.batch.rows;

    if rows.op == Op::InsertNew {
        let insert = Payload {
            sql: values::insert(&table.name, table, rows, version),
            stream: None,
        };
        let stored = transmit(client, &insert).map_err(setback)?;
        return Ok(Applied {
            duplicates: rows.count().saturating_sub(stored),
            ..Applied::default()
        });
    }

    let stored = transmit(client, &plain_payload(shipment, version)).map_err(setback)?;
    if stored < rows.count() {
        return Err(Setback::refused(format!(
            "it stored only {stored} of them, as a trigger may"
        )));
    }
    Ok(Applied::default())
}

/// COPY needs no questions beforehand. So unless the user has chosen a form, it also carries the
/// batches of a load that is too small to ask for the bulk form.
fn plain_payload(shipment: Shipment<'_>, version: u32) -> Payload {
    let table = shipment.to.table;
    let batch = shipment.batch;
    if shipment.to.intent.form == Form::Auto {
        return copy::payload(&table.name, table, &batch.rows, version);
    }
    batch.form.write(
        &batch.rows,
        Address {
            table: &table.name,
            label: None,
            overwrites: false,
        },
    )
}

/// Returns how many rows the server stored.
fn transmit(client: &mut Client, payload: &Payload) -> Result<u64, ServerError> {
    let Some(stream) = &payload.stream else {
        return Ok(client.execute(&payload.sql, &[])?);
    };

    let mut writer = client.copy_in(&payload.sql)?;
    for chunk in stream.chunks(COPY_CHUNK_BYTES) {
        // A failed write shows again, with the server's reason, at the end.
        if writer.write_all(chunk).is_err() {
            break;
        }
    }
    Ok(writer.finish()?)
}
