//! The ledger protocol: exactly once on a server that has transactions.
//!
//! Receipts are rows of a table, the ledger, and commit together with the rows that they stand for.
//! They go first in their transaction, so a batch that is sent again stops at the ledger's key. A
//! lock keeps other loads out, so the receipts that were read under it stay true.
//!
//! What the protocol needs of a server is in [`LedgerServer`]. No SQL is written here.

mod contract;
mod delivery;
mod locked;
pub(crate) mod rows;
mod setback;
mod table;
mod transaction;

pub(crate) use self::contract::{
    Control, Freshness, Inspection, LedgerServer, Shipment, Started, Via, Void, Work,
};
use self::locked::LockedTables;
#[cfg(any(feature = "postgres", test))]
pub(crate) use self::setback::LOST_LOCK;
pub(crate) use self::setback::{Cause, Setback};
use super::locked::{Locked, ReceiptStore, Reservation};
use crate::model::error::Result;
use crate::model::schema::TableName;
use crate::receipts::history::History;

/// The receipts of one server's tables.
pub(crate) struct Ledger<'a, S>(pub(crate) &'a S);

impl<S: LedgerServer> ReceiptStore for Ledger<'_, S> {
    fn peek(&self, table: &TableName, blank: History) -> Result<History> {
        let stored = self.0.read_ledger(table, &blank, Freshness::AtOnce)?;
        Ok(stored.unwrap_or_default())
    }

    fn lock(&self, claims: Vec<Reservation>) -> Result<Box<dyn Locked + '_>> {
        Ok(Box::new(LockedTables::take(self.0, claims)?))
    }
}
