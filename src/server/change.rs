//! A table's changes by key, as a server gets them.

use std::collections::HashMap;
use std::sync::Mutex;

use super::batch::{CommitError, Rows};
use super::lock;
use crate::intent::Op;
use crate::model::error::Result;
use crate::model::features::Caps;
use crate::model::schema::{Reference, TableName};

/// Rows that one statement could carry, were it not for its size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Group {
    pub(crate) op: Op,
    /// As [`Rows::columns`].
    pub(crate) columns: Vec<usize>,
    pub(crate) rows: u64,
}

/// Takes the rows of one statement.
pub(crate) type RowsSink<'s> = dyn FnMut(Rows) -> Result<(), CommitError> + 's;

/// All that must be written to give a table its end state.
///
/// On a server without transactions no key is in it twice, so its groups may go in any order. There
/// an insert lists every column that can be written, and may also stand for a stored row that is
/// replaced whole.
pub(crate) trait ChangeSet: Sync {
    /// None of them is without rows.
    fn groups(&self) -> &[Group];

    /// Pushes the rows of the group with this index into the sink, in statements that keep to these
    /// limits and to `--batch-rows`. Every call with the same limits gives the same statements.
    fn read(&self, group: usize, caps: Caps, sink: &mut RowsSink<'_>) -> Result<(), CommitError>;
}

/// How far a server without transactions has come with a change set.
#[derive(Clone, Debug, Default)]
pub(crate) struct Changed {
    /// The transactions that have committed.
    pub(crate) commits: u64,
    /// Readers see every change. Otherwise a statement is in doubt in the journal, and the table
    /// must be compared again once that is settled.
    pub(crate) is_complete: bool,
    /// What the user should know, such as why the rows went in a slower form.
    pub(crate) notes: Vec<String>,
}

/// The foreign keys that reference a command's tables, each read when it is first needed.
#[derive(Default)]
pub(super) struct KnownReferences(Mutex<HashMap<TableName, Vec<Reference>>>);

impl KnownReferences {
    pub(super) fn of(
        &self,
        table: &TableName,
        read: impl FnOnce() -> Result<Vec<Reference>>,
    ) -> Result<Vec<Reference>> {
        let mut known = lock(&self.0);
        if !known.contains_key(table) {
            known.insert(table.clone(), read()?);
        }
        Ok(known[table].clone())
    }
}
