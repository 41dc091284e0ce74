//! Names and values as PostgreSQL reads them.

use std::borrow::Cow;

use crate::encode::Nested;
use crate::model::schema::{Table, TableName, Type};
use crate::server::select::Words;

pub(super) const WORDS: Words = Words {
    name,
    table,
    literal,
};

pub(super) fn name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(super) fn table(table: &TableName) -> String {
    match &table.database {
        Some(schema) => format!("{}.{}", name(schema), name(&table.table)),
        None => name(&table.table),
    }
}

pub(super) fn column_list(table: &Table, columns: &[usize]) -> String {
    let names: Vec<String> = columns
        .iter()
        .map(|column| name(&table.columns[*column].name))
        .collect();
    names.join(",")
}

/// A backslash needs no escape, since every session has standard_conforming_strings on.
pub(super) fn string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A cell as a literal without a type of its own, so that the column's decides.
pub(super) fn literal(ty: &Type, cell: &str) -> String {
    string(&input(ty, cell))
}

/// The text that the type's input function reads as this cell.
#[inline]
pub(super) fn input<'c>(ty: &Type, cell: &'c str) -> Cow<'c, str> {
    match ty {
        Type::Binary { .. } => format!(r"\x{cell}").into(),
        Type::Array(_) => {
            let mut text = String::new();
            write_array(ty, cell, &mut text);
            text.into()
        }
        _ => cell.into(),
    }
}

/// Writes an array, or one of its elements.
fn write_array(ty: &Type, cell: &str, out: &mut String) {
    match Nested::read(ty, cell) {
        Nested::Scalar(text) => write_element(&input(ty, &text), out),
        Nested::List(items) => {
            out.push('{');
            for (index, (ty, item)) in items.into_iter().enumerate() {
                if index > 0 {
                    out.push(',');
                }
                write_array(ty, item, out);
            }
            out.push('}');
        }
        Nested::Null | Nested::Map(..) => out.push_str("NULL"),
    }
}

/// Writes a text as an element of an array.
#[inline]
pub(super) fn write_element(text: &str, out: &mut String) {
    out.push('"');
    if text.bytes().any(|byte| byte == b'\\' || byte == b'"') {
        out.push_str(&text.replace('\\', r"\\").replace('"', "\\\""));
    } else {
        out.push_str(text);
    }
    out.push('"');
}
