//! The SELECT that reads a table's rows back, within bounds.

use crate::check::bounds::{Bound, Bounds, Limit};
use crate::schema::{Table, TableName, Type};

/// How a server spells the parts of a condition.
pub(super) struct Words {
    pub(super) name: fn(&str) -> String,
    pub(super) table: fn(&TableName) -> String,
    /// A cell, so that comparing with it is exact.
    pub(super) literal: fn(&Type, &str) -> String,
}

fn bound(table: &Table, bound: &Bound, words: &Words) -> String {
    let column = &table.columns[bound.column];
    let (name, literal) =
        ((words.name)(&column.name), |cell: &String| (words.literal)(&column.ty, cell));
    let test = match &bound.limit {
        Limit::Among(cells) if cells.is_empty() => return format!("({name} IS NULL)"),
        Limit::Among(cells) => {
            format!("IN ({})", cells.iter().map(literal).collect::<Vec<_>>().join(","))
        }
        Limit::Between(least, most) => format!("BETWEEN {} AND {}", literal(least), literal(most)),
    };
    if bound.or_null {
        format!("({name} {test} OR {name} IS NULL)")
    } else {
        format!("({name} {test})")
    }
}

pub(super) fn among_paths(table: &Table, column: usize, paths: &[String], words: &Words) -> String {
    let column = &table.columns[column];
    let paths: Vec<String> = paths.iter().map(|path| (words.literal)(&column.ty, path)).collect();
    format!("{} IN ({})", (words.name)(&column.name), paths.join(","))
}

pub(super) fn statement(list: &str, table: &Table, bounds: &Bounds, words: &Words) -> String {
    let select = format!("SELECT {list} FROM {}", (words.table)(&table.name));
    let all: Vec<String> = bounds.columns.iter().map(|it| bound(table, it, words)).collect();
    match (all.join(" AND "), &bounds.or_paths) {
        (all, _) if all.is_empty() => select,
        (all, None) => format!("{select} WHERE {all}"),
        (all, Some((column, paths))) => {
            format!("{select} WHERE {all} OR {}", among_paths(table, *column, paths, words))
        }
    }
}
