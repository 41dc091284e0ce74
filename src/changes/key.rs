//! A key as bytes that are equal exactly where the server takes two keys for one.

use crate::encode::{Cell, CellKind, Cells, identity};
use crate::model::error::shown;
use crate::model::schema::{Column, Looseness, Table};

// Each part starts with a byte for its kind or its length. Whole numbers then sort by their value,
// so that an export and a table that are in the order of their ids need no merging.
const NULL: u8 = 0;
const UNREADABLE: u8 = 1;
const FIRST_LENGTH: usize = 2;
const LONG: u8 = u8::MAX;

/// Adds one column's part. `form` is the server's key form of the cell, where the column has one.
#[inline]
pub(super) fn push_part(column: &Column, cell: Cell<'_>, form: &str, out: &mut Vec<u8>) {
    if cell.kind == CellKind::Null {
        return out.push(NULL);
    }
    if !cell.is_known() {
        return out.push(UNREADABLE);
    }

    match column.looseness {
        Looseness::Collation(_) | Looseness::Type(_) => push_text(form, out),
        Looseness::TrailingSpaces => push_text(cell.text.trim_end_matches(' '), out),
        Looseness::None if identity::is_plain(&column.ty) => push_text(cell.text, out),
        Looseness::None => {
            let mut text = String::new();
            identity::write(&column.ty, cell.text, &mut text);
            push_text(&text, out);
        }
    }
}

#[inline]
fn push_text(text: &str, out: &mut Vec<u8>) {
    match u8::try_from(FIRST_LENGTH + text.len()) {
        Ok(length) if length != LONG => out.push(length),
        _ => {
            out.push(LONG);
            out.extend(text.len().to_be_bytes());
        }
    }
    out.extend_from_slice(text.as_bytes());
}

/// The key of a row that has a cell for each column of the table, as `id = 7` for a message.
pub(super) fn describe(table: &Table, key: &[usize], row: &Cells) -> String {
    let mut parts = Vec::new();
    for &index in key {
        let column = &table.columns[index];
        let cell = row.get(index);

        let value = if cell.kind == CellKind::Null {
            "NULL".to_owned()
        } else if column.ty.is_number() {
            cell.text.to_owned()
        } else {
            shown(cell.text)
        };
        parts.push(format!("{} = {value}", column.name));
    }
    parts.join(" and ")
}
