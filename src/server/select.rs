//! The conditions that find a table's rows, and the SELECTs that read them back.

use super::batch::Rows;
use crate::check::bounds::{Bound, Bounds, Limit};
use crate::encode::CellKind;
use crate::model::schema::{Charset, Reference, Table, TableName, Text, Type};
use crate::sql::clear::ClearedRange;

/// How a server spells the parts of a condition.
pub(super) struct Words {
    pub(super) name: fn(&str) -> String,
    pub(super) table: fn(&TableName) -> String,
    /// Spells a cell so that comparing its column with it is exact.
    pub(super) literal: fn(&Type, &str) -> String,
}

/// `list` is the SQL between SELECT and FROM.
pub(super) fn statement(list: &str, table: &Table, bounds: &Bounds, words: &Words) -> String {
    let select = format!("SELECT {list} FROM {}", (words.table)(&table.name));

    let included = within_bounds(table, bounds, words);
    let not_cleared = bounds.except.as_ref().map(|range| outside(range, words));
    match (included, not_cleared) {
        (Some(included), Some(not_cleared)) => {
            format!("{select} WHERE ({included}) AND {not_cleared}")
        }
        (Some(condition), None) | (None, Some(condition)) => format!("{select} WHERE {condition}"),
        (None, None) => select,
    }
}

/// The condition for the rows that have one of these paths in this column.
pub(super) fn among_paths(table: &Table, column: usize, paths: &[String], words: &Words) -> String {
    let column = &table.columns[column];
    let name = (words.name)(&column.name);
    format!("{name} IN ({})", literals(&column.ty, paths, words))
}

/// The SQL for the key forms of these columns.
pub(super) fn key_forms(table: &Table, columns: &[usize], words: &Words) -> Vec<String> {
    let columns = columns.iter().map(|index| &table.columns[*index]);
    columns
        .map(|column| column.looseness.form_of(&(words.name)(&column.name)))
        .collect()
}

/// The condition for the rows of these keys, if any of them has a NULL, which no list would find.
pub(super) fn among_keys_with_null(table: &Table, rows: &Rows, words: &Words) -> Option<String> {
    rows.cells.iter().find(|cell| cell.kind == CellKind::Null)?;

    let qualifier = (words.table)(&table.name);
    let mut choices = Vec::new();
    for row in 0..rows.len() {
        let mut tests = Vec::new();
        for (column, cell) in rows.columns[..rows.op.key_width()]
            .iter()
            .zip(rows.row(row))
        {
            let column = &table.columns[*column];
            let name = format!("{qualifier}.{}", (words.name)(&column.name));
            if cell.kind == CellKind::Null {
                tests.push(format!("{name} IS NULL"));
            } else {
                tests.push(format!(
                    "{name} = {}",
                    (words.literal)(&column.ty, cell.text)
                ));
            }
        }
        choices.push(tests.join(" AND "));
    }
    Some(format!("({})", choices.join(" OR ")))
}

/// The condition that a row of `alias` references a row of the table, other than itself. `key`
/// tells the table's rows apart, and `same` is the operator for values that are equal or both NULL.
pub(super) fn link(
    reference: &Reference,
    alias: &str,
    table: &Table,
    key: &[usize],
    words: &Words,
    same: &str,
) -> String {
    let qualifier = (words.table)(&table.name);

    let mut tests = Vec::new();
    for (own, referenced) in reference
        .key
        .columns
        .iter()
        .zip(&reference.key.parent_columns)
    {
        tests.push(format!(
            "{alias}.{} = {qualifier}.{}",
            (words.name)(own),
            (words.name)(referenced)
        ));
    }

    if reference.child == table.name {
        let names = key
            .iter()
            .map(|column| (words.name)(&table.columns[*column].name));
        let is_same: Vec<String> = names
            .map(|name| format!("{alias}.{name} {same} {qualifier}.{name}"))
            .collect();
        tests.push(format!("NOT ({})", is_same.join(" AND ")));
    }
    tests.join(" AND ")
}

/// The SELECT for a few of the values by which other rows reference those that meet the condition.
pub(super) fn referrers(
    reference: &Reference,
    table: &Table,
    key: &[usize],
    condition: &str,
    words: &Words,
    same: &str,
) -> String {
    let alias = "rowferry_child";
    let names = reference
        .key
        .columns
        .iter()
        .map(|name| format!("{alias}.{}", (words.name)(name)));

    format!(
        "SELECT DISTINCT CONCAT_WS(', ', {}) FROM {} JOIN {} {alias} ON {} WHERE {condition} LIMIT 5",
        names.collect::<Vec<_>>().join(","),
        (words.table)(&table.name),
        (words.table)(&reference.child),
        link(reference, alias, table, key, words, same),
    )
}

/// The condition for the rows within the columns' bounds or from the paths. Without a bound on any
/// column every row is within, so there is no condition.
fn within_bounds(table: &Table, bounds: &Bounds, words: &Words) -> Option<String> {
    if bounds.columns.is_empty() {
        return None;
    }

    let tests: Vec<String> = bounds
        .columns
        .iter()
        .map(|bound| within_bound(table, bound, words))
        .collect();
    let mut condition = tests.join(" AND ");

    if let Some((column, paths)) = &bounds.or_paths {
        condition += &format!(" OR {}", among_paths(table, *column, paths, words));
    }
    Some(condition)
}

fn within_bound(table: &Table, bound: &Bound, words: &Words) -> String {
    let column = &table.columns[bound.column];
    let name = (words.name)(&column.name);

    let test = match &bound.limit {
        Limit::Among(cells) if cells.is_empty() => return format!("({name} IS NULL)"),
        Limit::Among(cells) => format!("IN ({})", literals(&column.ty, cells, words)),
        Limit::Between(least, most) => {
            let least = (words.literal)(&column.ty, least);
            let most = (words.literal)(&column.ty, most);
            format!("BETWEEN {least} AND {most}")
        }
    };

    if bound.or_null {
        format!("({name} {test} OR {name} IS NULL)")
    } else {
        format!("({name} {test})")
    }
}

/// The condition for the rows that a DELETE of this range leaves.
fn outside(range: &ClearedRange, words: &Words) -> String {
    let any_text = Type::Text(Text {
        max: u64::MAX,
        counts_bytes: true,
        charset: Charset::Utf8,
        padding: None,
    });
    let deleted = range.spell(|param| (words.literal)(&any_text, param));

    // A row for which the DELETE's condition is NULL stays too, and NOT would leave that row out.
    format!("CASE WHEN ({deleted}) THEN 0 ELSE 1 END = 1")
}

fn literals(ty: &Type, cells: &[String], words: &Words) -> String {
    let literals: Vec<String> = cells.iter().map(|cell| (words.literal)(ty, cell)).collect();
    literals.join(",")
}
