//! MySQL's foreign keys, as far as they bear on emptying and refilling tables.

use crate::error::{Error, Result};
use crate::schema::{ForeignKey, TableName};
use crate::target::Catalog;
use crate::target::wire::{Server, quote};

/// Fails if emptying `table` would orphan, or cascade to, rows outside the tables in `emptied`.
pub(super) fn check_unreferenced(
    server: &Server,
    table: &TableName,
    emptied: &[TableName],
) -> Result<()> {
    let sql = format!(
        "SELECT DISTINCT CONSTRAINT_SCHEMA, TABLE_NAME FROM information_schema.REFERENTIAL_CONSTRAINTS \
             WHERE UNIQUE_CONSTRAINT_SCHEMA = {} AND REFERENCED_TABLE_NAME = {}",
        quote::string(table.database()),
        quote::string(&table.table),
    );
    let children = server
        .query(&sql)
        .map_err(|fault| fault.during(&format!("find the tables that reference {table}")))?;
    for child in children.iter().map(|row| TableName::qualified(row.at(0), row.at(1))) {
        if child != *table && !emptied.contains(&child) && server.holds_rows(&child)? != Some(false)
        {
            return Err(Error::usage(format!(
                "{table} cannot be emptied while {child}, which references it, holds rows; empty that table first"
            )));
        }
    }
    Ok(())
}

/// Fails if a row that was loaded without foreign key checks has no parent.
pub(super) fn check_parents(server: &Server, table: &TableName, key: &ForeignKey) -> Result<()> {
    let parent = &key.parent;
    let pairs = key.columns.iter().zip(&key.parent_columns);
    let (given, equal): (Vec<_>, Vec<_>) = pairs
        .map(|(own, theirs)| {
            (
                format!("c.{} IS NOT NULL", quote::name(own)),
                format!("p.{} = c.{}", quote::name(theirs), quote::name(own)),
            )
        })
        .unzip();
    let sql = format!(
        "SELECT CONCAT_WS(', ', {}) FROM {} c WHERE {} AND NOT EXISTS (SELECT 1 FROM {} p WHERE {}) LIMIT 1",
        quote::names(&key.columns),
        quote::table(table),
        given.join(" AND "),
        quote::table(parent),
        equal.join(" AND "),
    );
    let orphans = server
        .query(&sql)
        .map_err(|fault| fault.during(&format!("check the foreign keys of {table}")))?;
    match orphans.is_empty() {
        true => Ok(()),
        false => Err(Error::input(
            table.to_string(),
            format!("{} = {} matches no row of {parent}", key.columns.join(", "), orphans.first(0)),
        )),
    }
}
