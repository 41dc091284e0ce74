//! Finding and listing PostgreSQL's tables. A schema stands where other servers have a database.

use std::path::Path;

use super::pool::{Pool, is_true, query};
use super::quote;
use crate::model::error::{Error, Result};
use crate::model::schema::TableName;
use crate::server::error::{Kind, ServerError};

/// What a query selects from to have each relation as `c`, with its schema as `n`.
pub(super) const RELATIONS: &str = "pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace";
/// The state of a table's second primary key, among other wrong definitions.
const INVALID_DEFINITION: &str = "42P16";
/// From this version, a table can have row-level security.
const ROW_SECURITY_VERSION: u32 = 90_500;

/// An expression for the table's id in the catalog.
pub(super) fn oid(table: &TableName) -> String {
    format!("{}::regclass", quote::string(&quote::table(table)))
}

/// A query for the ids of these tables, with their partitions and heirs at any depth.
pub(super) fn family(tables: &[TableName]) -> String {
    let all = tables.iter().map(oid).collect::<Vec<_>>().join(",");
    format!(
        "WITH RECURSIVE f(t) AS (SELECT oid FROM pg_class WHERE oid IN ({all}) UNION SELECT inhrelid FROM pg_inherits, f WHERE inhparent = t) \
         SELECT t FROM f"
    )
}

/// Whatever has a name among the tables of a schema.
pub(super) struct Relation {
    /// In the server's own spelling.
    pub(super) name: TableName,
    pub(super) kind: RelationKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RelationKind {
    Table,
    View,
    Other,
}

/// A test for a name as it is, or in lower case, as SQL would take it without quotes.
fn is_either_spelling(name: &str) -> String {
    format!(
        "IN ({}, {})",
        quote::string(name),
        quote::string(&name.to_ascii_lowercase())
    )
}

/// The exact spelling wins over that in lower case.
pub(super) fn find(pool: &Pool, name: &TableName) -> Result<Option<Relation>> {
    let is_in_schema = match &name.database {
        Some(schema) => format!("n.nspname::text {}", is_either_spelling(schema)),
        None => "pg_table_is_visible(c.oid)".into(),
    };
    let sql = format!(
        "SELECT n.nspname, c.relname, c.relkind FROM {RELATIONS} WHERE c.relname::text {} AND {is_in_schema} \
         ORDER BY c.relname::text <> {}, n.nspname::text <> {}",
        is_either_spelling(&name.table),
        quote::string(&name.table),
        quote::string(name.database()),
    );

    let rows = pool.ask(&sql, &format!("look for {name}"))?;
    let Some(row) = rows.first() else {
        return Ok(None);
    };
    let kind = match row[2].as_str() {
        // An ordinary table, or a partitioned one.
        "r" | "p" => RelationKind::Table,
        "v" | "m" => RelationKind::View,
        _ => RelationKind::Other,
    };
    Ok(Some(Relation {
        name: TableName::qualified(&row[0], &row[1]),
        kind,
    }))
}

pub(super) fn qualify(pool: &Pool, name: &TableName) -> Result<TableName> {
    if let Some(found) = find(pool, name)? {
        return Ok(found.name);
    }

    match name.database.as_ref().or(pool.schema.as_ref()) {
        Some(schema) => Ok(TableName::qualified(schema, &name.table)),
        None => Err(Error::usage(format!(
            "no schema is chosen for table {name}; write SCHEMA.{name}"
        ))),
    }
}

fn names(pool: &Pool, sql: &str) -> Result<Vec<String>> {
    Ok(pool.ask(sql, "read the catalog")?.concat())
}

pub(super) fn schemas(pool: &Pool) -> Result<Vec<String>> {
    names(
        pool,
        "SELECT nspname FROM pg_namespace WHERE nspname <> 'pg_catalog'",
    )
}

pub(super) fn has_schema(pool: &Pool, schema: &str) -> Result<bool> {
    let sql = format!(
        "SELECT nspname FROM pg_namespace WHERE nspname::text {}",
        is_either_spelling(schema)
    );
    Ok(!names(pool, &sql)?.is_empty())
}

/// Partitions and heirs are left out, since their rows are also those of their parents.
pub(super) fn tables(pool: &Pool, schema: &str) -> Result<Vec<String>> {
    let sql = format!(
        "SELECT c.relname FROM {RELATIONS} WHERE c.relkind IN ('r', 'p') AND n.nspname = {} \
         AND c.oid NOT IN (SELECT inhrelid FROM pg_inherits) ORDER BY 1",
        quote::string(schema)
    );
    names(pool, &sql)
}

/// `None` if the account may not look.
pub(super) fn holds_rows(pool: &Pool, name: &TableName) -> Result<Option<bool>> {
    match pool.query(&format!("SELECT 1 FROM {} LIMIT 1", quote::table(name))) {
        Ok(rows) => Ok(Some(!rows.is_empty())),
        Err(error) if error.is_denied() => Ok(None),
        Err(error) => Err(error.during(&format!("look for rows in {name}"))),
    }
}

/// Fails if a policy may hide rows of the table from the account.
pub(super) fn check_shows_all_rows(pool: &Pool, table: &TableName) -> Result<()> {
    if pool.version_number < ROW_SECURITY_VERSION {
        return Ok(());
    }

    let sql = format!("SELECT row_security_active({})", oid(table));
    if is_true(&pool.ask(&sql, &format!("look for a row policy on {table}"))?) {
        return Err(Error::usage(format!(
            "row-level security may hide rows of {table} from this account; use another account, or copy the rows that it sees with --query"
        )));
    }
    Ok(())
}

/// Runs a schema's statements, each with its line. The session is not given back, since they may
/// have changed its settings.
pub(super) fn run_schema(pool: &Pool, path: &Path, statements: &[(usize, String)]) -> Result<()> {
    let mut session = pool.session().map_err(|error| error.during("connect"))?;
    for (line, sql) in statements {
        let Err(error) = query(&mut session, sql) else {
            continue;
        };
        if error.may_pass() {
            return Err(error.during(&format!("run {}", path.display())));
        }
        if !exists_already(&error, sql) {
            return Err(Error::input(format!("{}:{line}", path.display()), error));
        }
    }
    Ok(())
}

fn exists_already(error: &ServerError, sql: &str) -> bool {
    let is_second_primary_key = error.has_state(&[INVALID_DEFINITION]) && sql.starts_with("ALTER");
    error.kind == Kind::Exists || is_second_primary_key
}
