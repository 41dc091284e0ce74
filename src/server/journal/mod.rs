//! The protocol for servers without transactions, which cannot store a receipt with its rows.
//!
//! Each table has a journal on this machine. Whatever changes the table is in the journal before it
//! is sent, and stays in doubt there until its end is known. A run first settles what earlier runs
//! have left in doubt. [`server`] says what the protocol asks of a server.

mod aliases;
mod compaction;
mod courier;
pub(crate) mod delivery;
mod doubts;
pub(crate) mod file;
mod locked;
pub(crate) mod server;
mod staging;
pub(crate) mod staging_table;
mod store;
mod table;
mod unlabelled;

pub(crate) use self::doubts::{PARSE_SECONDS, SWEEP_SECONDS, is_recent};
pub(crate) use self::store::JournalStore;
pub(crate) use self::table::{Journal, Patience};
use crate::model::error::Error;
use crate::model::schema::TableName;

/// Seconds since 1970.
pub(crate) fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// The error of a run that has waited for as long as it may.
pub(crate) fn still_waiting(table: &TableName, reason: &str) -> Error {
    let reason = format!("{reason}; the same command resumes");
    Error::server(format!("go on with {table}"), reason)
}
