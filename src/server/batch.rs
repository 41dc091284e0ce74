//! What is sent to a server, and what comes of it.

use std::ops::Range;
use std::sync::Arc;

use super::form::FormWriter;
use crate::encode::{Cell, Cells};
use crate::intent::{Intent, Op};
use crate::model::error::Error;
use crate::model::schema::{Table, TableName};
use crate::receipts::label::Label;

/// One table, as one command writes to it.
#[derive(Clone, Copy)]
pub(crate) struct Destination<'a> {
    pub(crate) table: &'a Table,
    pub(crate) intent: &'a Intent,
    /// Rows go in without their foreign keys being checked. `check_parents` does that later.
    pub(crate) defers_foreign_keys: bool,
}

/// The rows of one statement.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rows {
    pub(crate) op: Op,
    /// The table's columns that each row has a cell for.
    pub(crate) columns: Vec<usize>,
    /// The rows, end to end.
    pub(crate) cells: Cells,
}

impl Rows {
    /// How many rows there are.
    pub(crate) fn len(&self) -> usize {
        self.cells
            .len()
            .checked_div(self.columns.len())
            .unwrap_or(0)
    }

    pub(crate) fn count(&self) -> u64 {
        self.len() as u64
    }

    /// The cells of the row with this index.
    pub(crate) fn row(&self, index: usize) -> impl Iterator<Item = Cell<'_>> {
        let width = self.columns.len();
        (index * width..(index + 1) * width).map(|at| self.cells.get(at))
    }

    /// A copy of the rows with these indexes.
    pub(crate) fn slice(&self, indexes: Range<usize>) -> Self {
        let mut cells = Cells::default();
        for cell in indexes.flat_map(|index| self.row(index)) {
            cells.push(cell);
        }

        Self {
            op: self.op,
            columns: self.columns.clone(),
            cells,
        }
    }
}

/// The receipts that commit as one, under one label.
#[derive(Clone, Debug, Default)]
pub(crate) struct Commit {
    pub(crate) label: String,
    pub(crate) receipts: Vec<Label>,
}

/// Rows with their receipts, ready to be sent.
#[derive(Clone)]
pub(crate) struct Batch {
    pub(crate) commit: Commit,
    pub(crate) rows: Rows,
    pub(crate) form: Arc<dyn FormWriter>,
    /// The files and lines of the rows, for messages.
    pub(crate) lines: String,
    /// No other batch goes in the same transaction.
    pub(crate) is_only: bool,
}

impl Batch {
    /// Rows without receipts, which are of use only within a transaction.
    pub(crate) fn of(rows: Rows, form: Arc<dyn FormWriter>) -> Self {
        Self {
            commit: Commit::default(),
            rows,
            form,
            lines: String::new(),
            is_only: false,
        }
    }
}

/// Rows that are to leave a table.
#[derive(Clone, Copy)]
pub(crate) enum Removal<'a> {
    /// References from the tables of `together` do not count, since those are being emptied too.
    Everything { together: &'a [TableName] },
    /// The user's statement, with a value for each `?`.
    Statement { sql: &'a str, params: &'a [String] },
    /// The rows that have one of these paths in this column.
    Paths { column: usize, paths: &'a [String] },
}

/// What the server did with the rows that it took.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Applied {
    /// The rows that it left out for their keys.
    pub(crate) duplicates: u64,
    /// The stored rows that an update has found, or that a delete has removed. A delete passes over
    /// those that other rows reference.
    pub(crate) matched: u64,
    /// Why the rows went as VALUES although their form was the bulk one. Later batches should too.
    pub(crate) fallback: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// The server said so.
    Committed(Applied),
    /// The reply was lost, and the label has turned out to be committed.
    Inferred,
    /// The plan no longer holds: the label was used or is held, or the lock was lost.
    Unsettled {
        /// A try of this run may be the one that has the label, so its rows may count as loaded.
        may_be_ours: bool,
    },
}

/// Why rows were not committed. The caller adds which rows those are.
#[derive(Debug)]
pub(crate) enum CommitError {
    /// The server's reason for refusing the data.
    Refused(String),
    /// The server has committed only some of the rows.
    Short {
        sent: u64,
        stored: u64,
    },
    /// The transaction is over, and a new one may fare better. If this was its commit, that may have
    /// gone through, but cannot do so any more.
    Passing(String),
    Failed(String),
    /// A failure that is not about these rows.
    Error(Error),
}

impl From<Error> for CommitError {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl CommitError {
    /// `place` is the file and lines of the rows.
    pub(crate) fn at(self, place: String) -> Error {
        match self {
            Self::Refused(reason) => Error::Refused { place, reason },
            Self::Short { sent, stored } => Error::Short {
                place,
                sent,
                stored,
            },
            Self::Passing(reason) | Self::Failed(reason) => {
                Error::server(format!("commit {place}"), reason)
            }
            Self::Error(error) => error,
        }
    }
}
