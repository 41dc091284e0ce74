//! Reading a table's rows.

use crate::check::bounds::Bounds;
use crate::model::error::{Error, Result};
use crate::model::record::Sink;
use crate::model::schema::Table;
use crate::receipts::evidence::Look;

/// A server reads what is committed. A transaction also reads what it has done itself.
pub(crate) trait TableReader: Sync {
    /// Says whether the table holds rows, and how far a read of it can be trusted.
    fn look(&self, table: &Table) -> Result<Look>;

    /// Pushes the result's rows into the sink, each value as its text or its bytes. The read ends
    /// early, and without an error, if the sink has had enough. No row is pushed twice.
    fn read(&self, table: &Table, select: Select<'_>, sink: &mut Sink<'_>)
    -> Result<(), ReadError>;
}

#[derive(Clone, Copy)]
pub(crate) enum Select<'a> {
    /// These columns of the rows within the bounds.
    Rows {
        columns: &'a [usize],
        /// The key forms of these columns follow. Only a column that has one may be listed.
        forms: &'a [usize],
        bounds: &'a Bounds,
    },
    /// One row, with the number of rows within the bounds.
    Count(&'a Bounds),
    /// At most one row, with this column's greatest value as the session prints it.
    Greatest(usize),
}

#[derive(Debug)]
pub(crate) enum ReadError {
    /// A rule of the server forbids this read, as for its size.
    Blocked(Error),
    Failed(Error),
}

impl From<Error> for ReadError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Blocked(error) | ReadError::Failed(error) => error,
        }
    }
}

/// The text of the one value that a select gives. `None` if it is NULL, or if there is no row.
pub(crate) fn value_of(
    reader: &dyn TableReader,
    table: &Table,
    select: Select<'_>,
) -> Result<Option<String>, ReadError> {
    let mut value = String::new();
    reader.read(table, select, &mut |record| {
        record.field(0).text.clone_into(&mut value);
        Ok(())
    })?;
    Ok(Some(value).filter(|text| !text.is_empty()))
}

pub(crate) fn count(
    reader: &dyn TableReader,
    table: &Table,
    bounds: &Bounds,
) -> Result<u64, ReadError> {
    let text = value_of(reader, table, Select::Count(bounds))?;
    Ok(text.and_then(|digits| digits.parse().ok()).unwrap_or(0))
}
