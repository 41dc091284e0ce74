//! The forms in which rows travel: VALUES everywhere, and one bulk form on each server.

use std::sync::Arc;

use super::batch::Rows;
use crate::check::bounds::ColumnValues;
use crate::model::error::Result;
use crate::model::schema::TableName;

/// Fewer rows do not repay the questions that come before a load in bulk.
pub(crate) const BULK_ROWS: u64 = 1000;

/// Spells rows for one table. A new form of sending is one file with one of these.
pub(crate) trait FormWriter: Send + Sync {
    /// Sends nothing, and may be called from several threads at once.
    fn write(&self, rows: &Rows, address: Address<'_>) -> Payload;
}

/// Where a statement puts its rows.
#[derive(Clone, Copy)]
pub(crate) struct Address<'a> {
    /// The table that the form was made for, or a staging table like it.
    pub(crate) table: &'a TableName,
    /// What the server is to know the statement by, on the servers that take such a thing.
    pub(crate) label: Option<&'a str>,
    /// The rows replace all that the table holds.
    pub(crate) overwrites: bool,
}

pub(crate) struct Payload {
    pub(crate) sql: String,
    /// The data that the statement asks for once it has been sent, as LOAD DATA and COPY do.
    pub(crate) stream: Option<Vec<u8>>,
}

/// All that a load will send, for a server to judge whether its bulk form can carry it.
pub(crate) struct Cargo<'a> {
    /// The columns of every batch.
    pub(crate) columns: &'a [usize],
    pub(crate) values: &'a ColumnValues,
    /// Reads the first rows, as many as a batch in bulk has.
    pub(crate) sample: &'a dyn Fn() -> Result<Rows>,
}

/// A server's answer to a request for a form.
pub(crate) struct Offer {
    pub(crate) writer: Arc<dyn FormWriter>,
    /// Why the writer is that of VALUES, although the bulk form was asked for.
    pub(crate) obstacle: Option<String>,
}
