//! Reading a table's rows on MySQL and MariaDB.

use crate::model::error::Result;
use crate::model::record::Sink;
use crate::model::schema::{Column, Table, Type};
use crate::receipts::evidence::{Access, Look};
use crate::server::error::ServerError;
use crate::server::reader::Select;
use crate::server::select;
use crate::server::wire::{Pool, Session, quote, scan};

/// Where a statement runs that is safe to repeat.
pub(super) enum Link<'a> {
    /// On any connection, and again while its error may pass.
    Pool(&'a Pool),
    /// Once, on a transaction's connection, so that it sees what that has done.
    Transaction(&'a mut Session),
}

impl Link<'_> {
    pub(super) fn run<T>(
        &mut self,
        mut work: impl FnMut(&mut Session) -> Result<T, ServerError>,
    ) -> Result<T, ServerError> {
        match self {
            Self::Pool(pool) => pool.retrying(work),
            Self::Transaction(session) => work(session),
        }
    }
}

/// `is_rewritten` says whether a trigger may change rows. It is asked only if the table can be read.
pub(super) fn look(
    mut link: Link<'_>,
    table: &Table,
    is_rewritten: impl FnOnce() -> bool,
) -> Result<Look> {
    let sql = format!("SELECT 1 FROM {} LIMIT 1", quote::table(&table.name));
    let rows = match link.run(|session| session.query(&sql)) {
        Ok(rows) => rows,
        Err(error) if error.is_denied() => {
            return Ok(Look {
                access: Access::Denied,
                is_empty: None,
                partitions: None,
            });
        }
        Err(error) => return Err(error.during(&format!("look for rows in {}", table.name))),
    };

    let access = if is_rewritten() {
        Access::Rewritten
    } else {
        Access::Readable
    };
    Ok(Look {
        access,
        is_empty: Some(rows.is_empty()),
        partitions: None,
    })
}

pub(super) fn read(
    mut link: Link<'_>,
    table: &Table,
    select: Select<'_>,
    sink: &mut Sink<'_>,
) -> Result<()> {
    let sql = statement(table, select);
    let action = match select {
        Select::Rows { .. } => "read the rows of",
        Select::Count(_) => "count the rows of",
        Select::Greatest(_) => "find the newest row of",
    };

    let scanned = link.run(|session| scan::scan(session, &sql, sink));
    scanned
        .map_err(|error| error.during(&format!("{action} {}", table.name)))?
        .into_result()
}

fn statement(table: &Table, select: Select<'_>) -> String {
    match select {
        Select::Rows {
            columns,
            forms,
            bounds,
        } => {
            let mut list: Vec<String> = columns
                .iter()
                .map(|index| printed(&table.columns[*index]))
                .collect();
            list.extend(select::key_forms(table, forms, &quote::WORDS));
            select::statement(&list.join(","), table, bounds, &quote::WORDS)
        }
        Select::Count(bounds) => select::statement("COUNT(*)", table, bounds, &quote::WORDS),
        Select::Greatest(column) => {
            let name = quote::name(&table.columns[column].name);
            format!("SELECT MAX({name}) FROM {}", quote::table(&table.name))
        }
    }
}

/// The expression that gives a column's exact value. By itself, a FLOAT is printed to six digits,
/// and a BIT as its bytes.
fn printed(column: &Column) -> String {
    let name = quote::name(&column.name);
    match column.ty {
        Type::Float {
            single: true,
            digits: None,
            ..
        } => format!("{name}*1e0"),
        Type::Integer { .. } if column.declared.starts_with("bit") => format!("{name}+0"),
        _ => name,
    }
}
