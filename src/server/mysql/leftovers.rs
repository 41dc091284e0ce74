//! What a rollback leaves behind where a trigger has changed a table without transactions.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::model::error::{Error, Result};
use crate::model::schema::TableName;
use crate::server::error::ServerError;
use crate::server::wire::{Pool, Session, quote};

/// The code of the warning that some changed tables could not be rolled back.
const INCOMPLETE_ROLLBACK: &str = "1196";

/// Whether a rollback has been incomplete, and nobody was told yet. Its clones share the answer.
#[derive(Clone, Debug, Default)]
pub(super) struct Leftovers(Arc<AtomicBool>);

impl Leftovers {
    pub(super) fn note(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// The rows that were undone would run their triggers once more, so the command cannot go on.
    pub(super) fn check_none(&self) -> Result<()> {
        if !self.0.swap(false, Ordering::Relaxed) {
            return Ok(());
        }
        Err(Error::server(
            "undo the rows of a failed statement",
            "a trigger has changed a table that cannot roll back, such as a MyISAM one, and those changes stay; correct that table, and make it InnoDB",
        ))
    }
}

/// Runs a ROLLBACK of either kind, and says whether the server has warned that it is incomplete.
pub(super) fn roll_back(session: &mut Session, sql: &str) -> Result<bool, ServerError> {
    if session.execute(sql)?.warnings == 0 {
        return Ok(false);
    }
    let warnings = session.query("SHOW WARNINGS")?;
    Ok(warnings.iter().any(|row| row.at(1) == INCOMPLETE_ROLLBACK))
}

/// Whether the database of this table has both a trigger and a table without transactions. At a
/// savepoint, MariaDB gives the same warning for a mere temporary table.
pub(super) fn are_possible(pool: &Pool, neighbour: &TableName) -> Result<bool> {
    let database = quote::string(neighbour.database());
    let sql = format!(
        "SELECT 1 FROM information_schema.TABLES t JOIN information_schema.ENGINES e ON e.ENGINE = t.ENGINE \
         WHERE t.TABLE_SCHEMA = {database} AND e.TRANSACTIONS = 'NO' \
         AND EXISTS (SELECT 1 FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = {database}) LIMIT 1"
    );
    let rows = pool
        .query(&sql)
        .map_err(|error| error.during("list the triggers"))?;
    Ok(!rows.is_empty())
}
