//! Removing rows so that no other table changes, and nothing keeps them back.

use postgres::Client;

use super::catalog::{Event, family, is_intercepted};
use super::server::{Fault, Server, query};
use super::{quote, sequences};
use crate::error::{Error, Result};
use crate::schema::{Table, TableName};
use crate::sql::lexer::Syntax;
use crate::sql::script::Template;
use crate::target::{Catalog, Removal, select};

fn listed(tables: &[TableName]) -> String {
    tables.iter().map(TableName::to_string).collect::<Vec<_>>().join(", ")
}

fn check_heirs(server: &Server, tables: &[TableName]) -> Result<()> {
    server.heir(tables)?.map_or(Ok(()), |heir| {
        Err(Error::usage(format!(
            "removing rows of {} would remove those of {heir}, which inherits from it; remove them yourself first",
            listed(tables)
        )))
    })
}

fn check_deleting(server: &Server, tables: &[TableName]) -> Result<()> {
    let sql = format!(
        "SELECT {} OR EXISTS (SELECT 1 FROM pg_rewrite WHERE ev_class IN ({}) AND ev_type = '4')",
        is_intercepted(tables, Event::Delete),
        family(tables)
    );
    match server.query(&sql).map_err(|fault| fault.during("list the triggers"))? == [["t"]] {
        true => Err(Error::usage(format!(
            "a rule or a BEFORE DELETE trigger of {} may keep rows that are deleted; remove them yourself, and load with --only-missing",
            listed(tables)
        ))),
        false => Ok(()),
    }
}

/// Fails if a table outside these references one of them and holds rows. Says whether any does
/// reference them.
pub(super) fn check_emptying(server: &Server, tables: &[TableName]) -> Result<bool> {
    check_heirs(server, tables)?;
    let mut others = server.children(tables)?;
    others.retain(|child| !child.is_among);
    for child in &others {
        if server.holds_rows(&child.name)? != Some(false) {
            return Err(Error::usage(format!(
                "{} cannot be emptied while {}, which references it, holds rows; empty that table first",
                listed(tables),
                child.name
            )));
        }
    }
    if !others.is_empty() {
        check_deleting(server, tables)?;
    }
    Ok(!others.is_empty())
}

/// TRUNCATE refuses a table that is referenced, even by an empty one.
pub(super) fn empty(
    client: &mut Client,
    names: &[TableName],
    is_referenced: bool,
) -> Result<(), Fault> {
    let spelt = names.iter().map(quote::table);
    let sql = if is_referenced {
        let deletes = spelt.enumerate().map(|(at, name)| format!("d{at} AS (DELETE FROM {name})"));
        format!("WITH {} SELECT 1", deletes.collect::<Vec<_>>().join(","))
    } else {
        format!("TRUNCATE {}", spelt.collect::<Vec<_>>().join(","))
    };
    query(client, &sql)?;
    sequences::restart(client, names)
}

/// The statement of a removal that leaves some rows.
pub(super) fn partial(server: &Server, table: &Table, removal: &Removal<'_>) -> Result<String> {
    let (name, own) = (&table.name, std::slice::from_ref(&table.name));
    check_heirs(server, own)?;
    check_deleting(server, own)?;
    for child in server.children(own)? {
        if child.cascades && server.holds_rows(&child.name)? != Some(false) {
            return Err(Error::usage(format!(
                "removing rows of {name} would change {}, whose foreign key cascades; use --on-duplicate update instead",
                child.name
            )));
        }
    }
    Ok(match removal {
        Removal::Statement(sql, params) => {
            Template::parse("--clear", sql, Syntax::Standard, params)?
                .fill(|at| format!(" {} ", quote::string(&params[at])))
        }
        Removal::Paths(column, paths) => format!(
            "DELETE FROM {} WHERE {}",
            quote::table(name),
            select::among_paths(table, *column, paths, &quote::WORDS)
        ),
        Removal::Everything => format!("DELETE FROM {}", quote::table(name)),
    })
}
