//! Removing rows so that no other table changes, and nothing keeps them back.

use postgres::Client;

use super::catalog::{family, holds_rows};
use super::pool::{Pool, is_true, query};
use super::sequences::OwnedSequences;
use super::triggers::{Event, is_intercepted};
use super::{dependents, quote};
use crate::model::error::{Error, Result};
use crate::model::schema::{Table, TableName};
use crate::model::syntax::Syntax;
use crate::server::error::ServerError;
use crate::server::select;
use crate::sql::script::Template;

/// Before this version, and so on Greenplum 6, a rollback does not undo ALTER SEQUENCE RESTART.
const UNDOABLE_RESTART_VERSION: u32 = 100_000;

/// How tables are emptied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    Truncate,
    /// TRUNCATE refuses a table that is referenced, even by an empty one.
    Delete,
}

fn listed(tables: &[TableName]) -> String {
    let names: Vec<String> = tables.iter().map(TableName::to_string).collect();
    names.join(", ")
}

pub(super) fn check_heirs(pool: &Pool, tables: &[TableName]) -> Result<()> {
    if let Some(heir) = dependents::heir(pool, tables)? {
        return Err(Error::usage(format!(
            "removing rows of {} would remove those of {heir}, which inherits from it; remove them yourself first",
            listed(tables)
        )));
    }
    Ok(())
}

/// Fails if a DELETE may leave rows that it names.
fn check_deleting(pool: &Pool, tables: &[TableName]) -> Result<()> {
    let sql = format!(
        "SELECT {} OR EXISTS (SELECT 1 FROM pg_rewrite WHERE ev_class IN ({}) AND ev_type = '4')",
        is_intercepted(tables, Event::Delete),
        family(tables)
    );
    if is_true(&pool.ask(&sql, "list the triggers")?) {
        return Err(Error::usage(format!(
            "a rule or a BEFORE DELETE trigger of {} may keep rows that are deleted; remove them yourself, and load with --only-missing",
            listed(tables)
        )));
    }
    Ok(())
}

/// Fails if emptying these tables would harm another that inherits from one or references one.
pub(super) fn way_to_empty(pool: &Pool, tables: &[TableName]) -> Result<Way> {
    check_heirs(pool, tables)?;

    let mut outsiders = dependents::children(pool, tables)?;
    outsiders.retain(|child| !child.is_among);
    if outsiders.is_empty() {
        return Ok(Way::Truncate);
    }

    for child in &outsiders {
        if holds_rows(pool, &child.name)? != Some(false) {
            return Err(Error::usage(format!(
                "{} cannot be emptied while {}, which references it, holds rows; empty that table first",
                listed(tables),
                child.name
            )));
        }
    }
    check_deleting(pool, tables)?;
    Ok(Way::Delete)
}

/// The removal of all rows of some tables, which also restarts their ids.
pub(super) struct Emptying<'a> {
    pub(super) pool: &'a Pool,
    pub(super) tables: &'a [TableName],
    pub(super) way: Way,
}

impl Emptying<'_> {
    pub(super) fn run(&self, client: &mut Client) -> Result<(), ServerError> {
        let sequences = OwnedSequences::of(client, self.tables)?;
        query(client, &self.statement())?;
        sequences.restart_private(client)
    }

    /// Does only what a rollback would undo. Returns a warning if that leaves the ids as they were.
    pub(super) fn run_in_transaction(
        &self,
        client: &mut Client,
    ) -> Result<Option<String>, ServerError> {
        if self.pool.version_number >= UNDOABLE_RESTART_VERSION {
            self.run(client)?;
            return Ok(None);
        }

        // This clause is rolled back on every version, but it cannot spare a shared sequence.
        let sequences = OwnedSequences::of(client, self.tables)?;
        if self.way == Way::Truncate && !sequences.has_shared {
            query(client, &format!("{} RESTART IDENTITY", self.statement()))?;
            return Ok(None);
        }

        query(client, &self.statement())?;
        if sequences.private.is_empty() {
            return Ok(None);
        }
        Ok(Some(format!(
            "the ids from {} go on from the old rows', since this server could not undo a restart if the load failed",
            sequences.private.join(", ")
        )))
    }

    fn statement(&self) -> String {
        let names: Vec<String> = self.tables.iter().map(quote::table).collect();
        if self.way == Way::Truncate {
            return format!("TRUNCATE {}", names.join(","));
        }

        // Greenplum skips a WITH clause that nothing reads. It enforces no foreign key, so the
        // order of these statements does not matter there.
        let deletes = names.iter().map(|name| format!("DELETE FROM {name}"));
        if self.pool.is_greenplum() {
            return deletes.collect::<Vec<_>>().join("; ");
        }

        // Within one statement, the keys between the tables are checked only once all are empty.
        let clauses = deletes
            .enumerate()
            .map(|(index, delete)| format!("d{index} AS ({delete})"));
        format!("WITH {} SELECT 1", clauses.collect::<Vec<_>>().join(","))
    }
}

/// Fails if a removal of some of the table's rows may reach further, or less far, than it says.
fn check_partial(pool: &Pool, table: &TableName) -> Result<()> {
    let own = std::slice::from_ref(table);
    check_heirs(pool, own)?;
    check_deleting(pool, own)?;

    for child in dependents::children(pool, own)? {
        if child.cascades && holds_rows(pool, &child.name)? != Some(false) {
            return Err(Error::usage(format!(
                "removing rows of {table} would change {}, whose foreign key cascades; use --on-duplicate update instead",
                child.name
            )));
        }
    }
    Ok(())
}

/// The statement of `--clear`, with its parameters, once it has been found safe to run.
pub(super) fn users_statement(
    pool: &Pool,
    table: &TableName,
    sql: &str,
    params: &[String],
) -> Result<String> {
    check_partial(pool, table)?;
    let template = Template::parse("--clear", sql, Syntax::Standard, params)?;
    Ok(template.fill(|index| format!(" {} ", quote::string(&params[index]))))
}

/// The statement that removes the rows of these files, once it has been found safe to run.
pub(super) fn delete_of_paths(
    pool: &Pool,
    table: &Table,
    column: usize,
    paths: &[String],
) -> Result<String> {
    check_partial(pool, &table.name)?;
    let condition = select::among_paths(table, column, paths, &quote::WORDS);
    Ok(format!(
        "DELETE FROM {} WHERE {condition}",
        quote::table(&table.name)
    ))
}
