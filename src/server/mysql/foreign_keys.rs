//! MySQL's foreign keys, as far as they bear on emptying and refilling tables.

use super::reading::Link;
use crate::model::dialect::Dialect;
use crate::model::error::{Error, Result};
use crate::model::schema::{ForeignKey, Reference, Table, TableName};
use crate::server::batch::Destination;
use crate::server::error::ServerError;
use crate::server::wire::{Pool, Row, Session, quote};

/// Whether the server checks foreign keys, and lets them cascade.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Checks {
    On,
    Off,
}

impl Checks {
    /// Those under which a table's new rows go in.
    pub(super) fn for_rows(to: Destination<'_>) -> Self {
        if to.defers_foreign_keys {
            Self::Off
        } else {
            Self::On
        }
    }

    pub(super) fn setting(self) -> &'static str {
        match self {
            Self::On => "SET foreign_key_checks=1",
            Self::Off => "SET foreign_key_checks=0",
        }
    }
}

/// The references that the account can see, to `table` and to any other that these names spell.
pub(super) fn references(
    pool: &Pool,
    table: &TableName,
    names: &[String],
) -> Result<Vec<Reference>> {
    let sql = format!(
        "SELECT TABLE_SCHEMA, TABLE_NAME, CONSTRAINT_NAME, COLUMN_NAME, REFERENCED_TABLE_SCHEMA, \
         REFERENCED_TABLE_NAME, REFERENCED_COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE \
         WHERE REFERENCED_TABLE_SCHEMA IN ({}) AND REFERENCED_TABLE_NAME IN ({}) \
         ORDER BY 1, 2, 3, ORDINAL_POSITION",
        string_list(names, table.database()),
        string_list(names, &table.table),
    );
    let rows = pool.query(&sql);
    let rows =
        rows.map_err(|error| error.during(&format!("find the tables that reference {table}")))?;

    let parts: Vec<KeyPart<'_>> = rows.iter().map(KeyPart::read).collect();
    let keys = parts.chunk_by(|a, b| a.child == b.child && a.constraint == b.constraint);
    Ok(keys.map(reference).collect())
}

fn string_list(names: &[String], last: &str) -> String {
    let all = names.iter().map(String::as_str).chain([last]);
    all.map(quote::string).collect::<Vec<_>>().join(",")
}

/// One column of a foreign key.
struct KeyPart<'a> {
    child: TableName,
    constraint: &'a str,
    column: &'a str,
    parent: TableName,
    parent_column: &'a str,
}

impl<'a> KeyPart<'a> {
    fn read(row: Row<'a>) -> Self {
        Self {
            child: TableName::qualified(row.at(0), row.at(1)),
            constraint: row.at(2),
            column: row.at(3),
            parent: TableName::qualified(row.at(4), row.at(5)),
            parent_column: row.at(6),
        }
    }
}

fn reference(parts: &[KeyPart<'_>]) -> Reference {
    let key = ForeignKey {
        columns: parts.iter().map(|part| part.column.to_owned()).collect(),
        parent: parts[0].parent.clone(),
        parent_columns: parts
            .iter()
            .map(|part| part.parent_column.to_owned())
            .collect(),
    };
    Reference {
        child: parts[0].child.clone(),
        key,
    }
}

/// A server says that a table is missing only to an account that could have read it.
fn sees_all_of(pool: &Pool, database: &str) -> bool {
    let absent = TableName::qualified(database, "rowferry_no_such_table");
    let answer = pool.query(&format!("SELECT 1 FROM {}", quote::table(&absent)));
    answer.is_err_and(|error| error.is_missing())
}

pub(super) fn sees_every_database(pool: &Pool) -> bool {
    sees_all_of(pool, "rowferry_no_such_database")
}

/// Whether a DELETE opens more tables than its own. A server opens every table that a trigger could
/// change, and MariaDB also those that a cascade could, whether or not the account can see them.
pub(super) fn delete_reaches_further(pool: &Pool, table: &TableName) -> Result<bool, ServerError> {
    pool.retrying(|session| explain_opens_others(session, table))
}

fn explain_opens_others(session: &mut Session, table: &TableName) -> Result<bool, ServerError> {
    let explain = format!("EXPLAIN DELETE FROM {}", quote::table(table));

    // The first use of a table also opens those of its statistics, so only the second one counts.
    let after_first = tables_opened_after(session, &explain)?;
    let after_idling = tables_opened_after(session, "DO 0")?;
    let after_second = tables_opened_after(session, &explain)?;

    // Asking for the count may open tables too.
    let by_asking = after_idling.saturating_sub(after_first);
    Ok(after_second > after_idling + by_asking + 1)
}

/// Runs a statement, and says how often the session has opened a table so far.
fn tables_opened_after(session: &mut Session, sql: &str) -> Result<u64, ServerError> {
    session.query(sql)?;
    let counts = session.query(
        "SHOW SESSION STATUS WHERE Variable_name IN ('Table_open_cache_hits', 'Table_open_cache_misses')",
    )?;
    Ok(counts
        .iter()
        .filter_map(|row| row.at(1).parse::<u64>().ok())
        .sum())
}

fn unseen(table: &TableName) -> Error {
    Error::server(
        format!("replace the rows of {table} safely"),
        "a table that this account cannot see may depend on them. Grant it SELECT on every table \
         that may reference this one (ON *.* settles it), or pass --no-atomic with --truncate",
    )
}

/// A DELETE may leave the foreign keys to the server only if none of them cascades. Otherwise it
/// must run unchecked, and [`first_orphan`] decides. That needs every reference to be in `seen`,
/// so this fails where the account's view is too narrow to trust.
pub(super) fn checks_for_deleting(
    pool: &Pool,
    table: &Table,
    seen: &[Reference],
) -> Result<Checks> {
    let name = &table.name;
    if sees_every_database(pool) || pool.holds_rows(name)? == Some(false) {
        return Ok(if seen.is_empty() {
            Checks::On
        } else {
            Checks::Off
        });
    }

    if seen.is_empty() && pool.dialect() == Dialect::MariaDb {
        return match delete_reaches_further(pool, name) {
            Ok(true) => Err(unseen(name)),
            Err(error) if !error.is_denied() => Err(error.during(&format!("clear {name}"))),
            Ok(false) | Err(_) => Ok(Checks::On),
        };
    }

    let has_nothing_to_reference = seen.is_empty() && table.keys.is_empty();
    if has_nothing_to_reference || sees_all_of(pool, name.database()) {
        return Ok(Checks::Off);
    }
    Err(unseen(name))
}

/// TRUNCATE must run unchecked on any table that another references. So this fails if it would
/// orphan rows outside the tables in `emptied`.
pub(super) fn checks_for_truncating(
    pool: &Pool,
    tables: &[TableName],
    emptied: &[TableName],
) -> Result<Checks> {
    let Some((first, rest)) = tables.split_first() else {
        return Ok(Checks::On);
    };
    let other_names: Vec<String> = rest.iter().map(|name| name.table.clone()).collect();
    let all = references(pool, first, &other_names)?;

    let mut checks = Checks::On;
    for table in tables {
        let from_others = all
            .iter()
            .filter(|it| it.key.parent == *table && it.child != *table);
        let children: Vec<&TableName> = from_others.map(|reference| &reference.child).collect();
        if !children.is_empty() {
            check_no_orphans_are_left(pool, table, &children, emptied)?;
            checks = Checks::Off;
        }
    }
    Ok(checks)
}

fn check_no_orphans_are_left(
    pool: &Pool,
    table: &TableName,
    children: &[&TableName],
    emptied: &[TableName],
) -> Result<()> {
    for child in children {
        if !emptied.contains(child) && pool.holds_rows(child)? != Some(false) {
            return Err(Error::usage(format!(
                "{table} cannot be emptied while {child}, which references it, holds rows; empty that table first"
            )));
        }
    }

    let database = table.database();
    if sees_all_of(pool, database) || pool.holds_rows(table)? == Some(false) {
        return Ok(());
    }
    Err(Error::server(
        format!("empty {table}"),
        format!(
            "other tables reference it, and this account may not see them all; grant it SELECT ON {database}.*"
        ),
    ))
}

/// Fails if a row of the table has no parent.
pub(super) fn check_parents(mut link: Link<'_>, table: &Table) -> Result<()> {
    let name = &table.name;
    for key in &table.foreign_keys {
        let orphan = link.run(|session| first_orphan(session, name, key));
        let orphan =
            orphan.map_err(|error| error.during(&format!("check the foreign keys of {name}")))?;
        if let Some(orphan) = orphan {
            return Err(Error::input(
                name.to_string(),
                format!("{orphan} matches no row of {}", key.parent),
            ));
        }
    }
    Ok(())
}

/// The first key of `child` that matches no row of its parent, in words.
pub(super) fn first_orphan(
    session: &mut Session,
    child: &TableName,
    key: &ForeignKey,
) -> Result<Option<String>, ServerError> {
    let mut is_given = Vec::new();
    let mut is_equal = Vec::new();
    for (column, parent_column) in key.columns.iter().zip(&key.parent_columns) {
        let column = quote::name(column);
        is_given.push(format!("c.{column} IS NOT NULL"));
        is_equal.push(format!("p.{} = c.{column}", quote::name(parent_column)));
    }

    let sql = format!(
        "SELECT CONCAT_WS(', ', {}) FROM {} c WHERE {} AND NOT EXISTS (SELECT 1 FROM {} p WHERE {}) LIMIT 1",
        quote::names(&key.columns),
        quote::table(child),
        is_given.join(" AND "),
        quote::table(&key.parent),
        is_equal.join(" AND "),
    );
    let orphans = session.query(&sql)?;
    if orphans.is_empty() {
        return Ok(None);
    }
    Ok(Some(format!(
        "{} = {}",
        key.columns.join(", "),
        orphans.first(0)
    )))
}
