//! Updates and deletes by key on PostgreSQL.
//!
//! The rows go as one array for each column, which the server reads several times as fast as
//! VALUES, and which needs no temporary table.

use postgres::{Client, SimpleQueryMessage};

use super::catalog::{RELATIONS, family, oid};
use super::pool::{Pool, is_true};
use super::reading::Link;
use super::{quote, removal, values};
use crate::encode::CellKind;
use crate::intent::Op;
use crate::model::error::{Error, Result};
use crate::model::schema::{Column, ForeignKey, Reference, Table, TableName, Type};
use crate::server::batch::Rows;
use crate::server::change::ChangeSet;
use crate::server::error::ServerError;
use crate::server::select;

const SAME_OR_BOTH_NULL: &str = "IS NOT DISTINCT FROM";

/// Fails if the account may not make these changes, or if they would reach other rows.
pub(super) fn vet(pool: &Pool, table: &Table, changes: &dyn ChangeSet) -> Result<()> {
    let has = |is_wanted: fn(Op) -> bool| changes.groups().iter().any(|it| is_wanted(it.op));
    let table_id = oid(&table.name);

    if has(|op| matches!(op, Op::Update { .. })) {
        let is_granted = format!("has_any_column_privilege({table_id}, 'UPDATE')");
        check_statement(pool, &table.name, "UPDATE", &is_granted, '2')?;
    }

    if has(|op| matches!(op, Op::Delete { .. })) {
        let is_granted = format!("has_table_privilege({table_id}, 'DELETE')");
        check_statement(pool, &table.name, "DELETE", &is_granted, '4')?;
        removal::check_heirs(pool, std::slice::from_ref(&table.name))?;
    }
    Ok(())
}

/// `event` is the statement's number in `pg_rewrite`.
fn check_statement(
    pool: &Pool,
    table: &TableName,
    verb: &str,
    is_granted: &str,
    event: char,
) -> Result<()> {
    let action = format!("change the rows of {table}");
    if !is_true(&pool.ask(&format!("SELECT {is_granted}"), &action)?) {
        return Err(Error::server(
            action,
            format!("grant this account {verb} on it"),
        ));
    }

    let has_rule = format!(
        "SELECT EXISTS (SELECT 1 FROM pg_rewrite WHERE ev_class IN ({}) AND ev_type = '{event}' AND is_instead)",
        family(std::slice::from_ref(table))
    );
    if is_true(&pool.ask(&has_rule, &action)?) {
        return Err(Error::usage(format!(
            "{table} has a rule that runs instead of each {verb}, so its rows cannot be changed by key"
        )));
    }
    Ok(())
}

/// The foreign keys that reference the table or a partition of it. The copies that partitions have
/// of their parents' keys are left out.
pub(super) fn references(pool: &Pool, table: &Table) -> Result<Vec<Reference>> {
    let names = |relation: &str, numbers: &str| {
        format!(
            "(SELECT json_agg(attname ORDER BY i) FROM generate_subscripts(k.{numbers}, 1) i \
             JOIN pg_attribute ON attrelid = k.{relation} AND attnum = k.{numbers}[i])"
        )
    };
    let family = family(std::slice::from_ref(&table.name));
    let sql = format!(
        "SELECT DISTINCT n.nspname, c.relname, {}::text, {}::text FROM {RELATIONS} \
         JOIN pg_constraint k ON k.conrelid = c.oid WHERE k.confrelid IN ({family}) \
         AND NOT EXISTS (SELECT 1 FROM pg_constraint p WHERE p.oid::text = to_json(k)->>'conparentid' AND p.confrelid IN ({family}))",
        names("conrelid", "conkey"),
        names("confrelid", "confkey"),
    );

    let mut references = Vec::new();
    for row in pool.ask(
        &sql,
        &format!("find the tables that reference {}", table.name),
    )? {
        let names = |json: &str| serde_json::from_str(json).unwrap_or_default();
        references.push(Reference {
            child: TableName::qualified(&row[0], &row[1]),
            key: ForeignKey {
                columns: names(&row[2]),
                parent: table.name.clone(),
                parent_columns: names(&row[3]),
            },
        });
    }
    Ok(references)
}

/// The type to cast a column's text to. A cast to a text with a length would cut a longer one,
/// where an assignment refuses it.
fn cast_type(column: &Column) -> &str {
    match column.ty {
        Type::Text(text) if text.padding.is_some() => "bpchar",
        Type::Text(_) if column.declared.starts_with("character") => "text",
        _ => &column.declared,
    }
}

/// The rows as a table `v`, whose columns `c0`, `c1` and so on must still be cast.
fn source(table: &Table, rows: &Rows) -> String {
    let columns: Vec<&Column> = rows.columns.iter().map(|it| &table.columns[*it]).collect();
    let names: Vec<String> = (0..columns.len())
        .map(|place| format!("c{place}"))
        .collect();

    let has_expressions = rows
        .cells
        .iter()
        .any(|cell| cell.kind == CellKind::Expression);
    let body = if has_expressions {
        as_values(&columns, rows)
    } else {
        as_arrays(&columns, rows)
    };
    format!("{body} v({})", names.join(","))
}

fn as_arrays(columns: &[&Column], rows: &Rows) -> String {
    let mut arrays = vec![String::from("{"); columns.len()];
    for (cell, place) in rows.cells.iter().zip((0..columns.len()).cycle()) {
        let array = &mut arrays[place];
        if array.len() > 1 {
            array.push(',');
        }

        if cell.kind == CellKind::Null {
            array.push_str("NULL");
        } else {
            quote::write_element(&quote::input(&columns[place].ty, cell.text), array);
        }
    }

    let mut literals = Vec::new();
    for (array, column) in arrays.into_iter().zip(columns) {
        // The server reads a number or a date faster if it need not make a text of it first.
        let is_typed = column.ty.is_number() || column.ty.is_date();
        let element = if is_typed { cast_type(column) } else { "text" };
        literals.push(format!("{}::{element}[]", quote::string(&(array + "}"))));
    }
    format!("unnest({})", literals.join(","))
}

fn as_values(columns: &[&Column], rows: &Rows) -> String {
    let mut tuples = Vec::new();
    for row in 0..rows.len() {
        let mut texts = Vec::new();
        for (column, cell) in columns.iter().zip(rows.row(row)) {
            texts.push(match cell.kind {
                CellKind::Null => "NULL".to_owned(),
                CellKind::Expression => format!(
                    "({})::{}::text",
                    values::expression(cell),
                    cast_type(column)
                ),
                _ => quote::literal(&column.ty, cell.text),
            });
        }
        tuples.push(format!("({})", texts.join(",")));
    }
    format!("(VALUES {})", tuples.join(","))
}

/// Each column's name, and the value that [`source`] has for it.
fn names_and_values(table: &Table, rows: &Rows) -> Vec<(String, String)> {
    let mut pairs = Vec::new();
    for (place, column) in rows.columns.iter().enumerate() {
        let column = &table.columns[*column];
        pairs.push((
            quote::name(&column.name),
            format!("v.c{place}::{}", cast_type(column)),
        ));
    }
    pairs
}

pub(super) fn update(table: &Table, rows: &Rows) -> String {
    let pairs = names_and_values(table, rows);
    let (key, others) = pairs.split_at(rows.op.key_width());

    let tests: Vec<String> = key
        .iter()
        .map(|(name, value)| format!("t.{name}={value}"))
        .collect();
    let assignments: Vec<String> = others
        .iter()
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    format!(
        "UPDATE {} t SET {} FROM {} WHERE {}",
        quote::table(&table.name),
        assignments.join(","),
        source(table, rows),
        tests.join(" AND ")
    )
}

/// The condition for the rows of these keys.
fn among_keys(table: &Table, rows: &Rows) -> String {
    let key = rows.op.key_width();
    let qualifier = quote::table(&table.name);
    if let Some(condition) = select::among_keys_with_null(table, rows, &quote::WORDS) {
        return condition;
    }

    let mut names = Vec::new();
    let mut values = Vec::new();
    for (name, value) in names_and_values(table, rows).into_iter().take(key) {
        names.push(format!("{qualifier}.{name}"));
        values.push(value);
    }
    format!(
        "({}) IN (SELECT {} FROM {})",
        names.join(","),
        values.join(","),
        source(table, rows)
    )
}

/// The statement that deletes those of the rows that no other row references.
pub(super) fn delete(table: &Table, references: &[Reference], rows: &Rows) -> String {
    let key = &rows.columns[..rows.op.key_width()];
    let mut sql = format!(
        "DELETE FROM {} WHERE {}",
        quote::table(&table.name),
        among_keys(table, rows)
    );

    for reference in references {
        let link = select::link(
            reference,
            "rowferry_child",
            table,
            key,
            &quote::WORDS,
            SAME_OR_BOTH_NULL,
        );
        let child = quote::table(&reference.child);
        sql += &format!(" AND NOT EXISTS (SELECT 1 FROM {child} rowferry_child WHERE {link})");
    }
    sql
}

/// Runs an UPDATE or a DELETE of these rows, and returns how many it has found.
pub(super) fn run(
    pool: &Pool,
    client: &mut Client,
    table: &Table,
    rows: &Rows,
    sql: &str,
) -> Result<u64, ServerError> {
    // The planner would read the whole table for each batch, since it rates an index as slow.
    let has_index = table.has_index_within(&rows.columns[..rows.op.key_width()]);
    let mut statements = sql.to_owned();
    if has_index && !pool.is_greenplum() {
        let joins = |value| {
            format!("SET LOCAL enable_hashjoin = {value}; SET LOCAL enable_mergejoin = {value}; ")
        };
        statements = format!("{}{sql}; {}", joins("off"), joins("DEFAULT"));
    }

    // A SET counts no rows.
    let mut found = 0;
    for message in client.simple_query(&statements)? {
        if let SimpleQueryMessage::CommandComplete(count) = message {
            found += count;
        }
    }
    Ok(found)
}

/// As [`Server::referrer`](crate::server::Server::referrer).
pub(super) fn referrer(
    mut link: Link<'_>,
    table: &Table,
    references: &[Reference],
    rows: &Rows,
) -> Result<Option<String>> {
    let key = &rows.columns[..rows.op.key_width()];
    let condition = among_keys(table, rows);

    for reference in references {
        let sql = select::referrers(
            reference,
            table,
            key,
            &condition,
            &quote::WORDS,
            SAME_OR_BOTH_NULL,
        );
        let found = link
            .query(&sql)
            .map_err(|error| error.during(&format!("read {}", reference.child)))?;

        let keys: Vec<&str> = found.iter().map(|row| row[0].as_str()).collect();
        if !keys.is_empty() {
            return Ok(Some(reference.describe(&keys)));
        }
    }
    Ok(None)
}
