//! Cells for the columns that a statement must list, although its rows have no value for them.
//!
//! No reader sees a filler. It stands in a row that deletes its key, or in a staging table.

use crate::encode::{Cell, CellKind, Cells};
use crate::model::schema::{Column, Type};

/// The cell of some value of the type. `None` if only the server can make one.
fn any_value(ty: &Type) -> Option<String> {
    let text = match ty {
        Type::Opaque { .. } => return None,
        Type::Struct(fields) => return Some(format!("[{}]", vec!["null"; fields.len()].join(","))),
        Type::Text(_) | Type::Binary { .. } => "",
        Type::Date => "2000-01-01",
        Type::DateTime { .. } => "2000-01-01 00:00:00",
        Type::Json { .. } | Type::Variant { .. } | Type::Map(..) => "{}",
        Type::Array(_) => "[]",
        Type::Ipv4 => "0.0.0.0",
        Type::Ipv6 => "::",
        _ => "0",
    };
    Some(text.to_owned())
}

/// `is_left_to_server` says that the statement's other rows have the server fill this column. A
/// filler does the same then, since a column of both kinds cannot be packed.
pub(super) fn push(column: &Column, is_left_to_server: bool, out: &mut Cells) {
    let without_text = |kind| Cell { text: "", kind };
    if is_left_to_server {
        out.push(without_text(CellKind::Generated));
    } else if column.nullable {
        out.push(without_text(CellKind::Null));
    } else if let Some(text) = any_value(&column.ty) {
        out.push(Cell {
            text: &text,
            kind: CellKind::Value,
        });
    } else {
        out.push(without_text(CellKind::Generated));
    }
}
