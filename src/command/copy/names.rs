//! Which table of the target a table of the source goes to.

use crate::model::dialect::Dialect;
use crate::model::error::{Error, Result};
use crate::model::schema::TableName;
use crate::server::Server;

/// `is_spelt_out` says whether the user has named the original with its schema.
///
/// A URL chooses a database, so a table goes to the target's. But a schema of PostgreSQL lies within
/// a database, and so belongs to the table's name.
pub(super) fn on_target(
    original: &TableName,
    is_spelt_out: bool,
    source: &dyn Server,
    target: &dyn Server,
) -> Result<TableName> {
    let bare = TableName::bare(&original.table);
    let has_schemas = |server: &dyn Server| server.features().dialect == Dialect::PostgreSql;
    if !has_schemas(source) || !has_schemas(target) {
        return target.qualify(&bare);
    }

    let usual_schema = &target.features().database;
    if is_spelt_out {
        let namesake = target.qualify(original)?;

        // A search path that differs from the source's may be meant to say where the copy goes.
        let is_redirected = usual_schema.is_some() && *usual_schema != source.features().database;
        if is_redirected && *usual_schema != namesake.database {
            let found = target.qualify(&bare)?;
            if found != namesake {
                return Err(unclear(original, &found));
            }
        }
        return Ok(namesake);
    }

    // The search path may lead on to the copy of another table of the source.
    let found = target.qualify(&bare)?;
    if found != *original
        && found.database != *usual_schema
        && source.describe(&found)?.name().is_some()
    {
        return Err(unclear(original, &found));
    }
    Ok(found)
}

fn unclear(original: &TableName, found: &TableName) -> Error {
    Error::usage(format!(
        "the source's {original} could go to {original} or, by the target's search path, to {found}; copy it with --query, and name its table with --table"
    ))
}
