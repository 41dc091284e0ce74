//! Cells as the literals that stay exact on each frontend, and that cost it least.

use crate::encode::Nested;
use crate::schema::Type;
use crate::target::Dialect;
use crate::target::wire::{insert, quote};

/// StarRocks checks the range of quoted integers only, and Doris parses bare ones fastest.
#[inline]
pub(super) fn write(dialect: Dialect, ty: &Type, cell: &str, out: &mut String) {
    match (ty, dialect) {
        (Type::Integer { .. }, Dialect::Doris) => out.push_str(cell),
        (Type::Variant { parsed: true }, _) => {
            *out += &format!("parse_to_variant({})", quote::string(cell))
        }
        // StarRocks parses only text that starts like this; any other becomes a string.
        (Type::Json { .. }, Dialect::StarRocks) if !cell.starts_with(['{', '[', '"']) => {
            *out += &match matches!(cell, "true" | "false") || cell.parse::<i64>().is_ok() {
                true => format!("CAST({cell} AS JSON)"),
                false => format!("CAST(CAST('{cell}' AS DOUBLE) AS JSON)"),
            };
        }
        _ if ty.is_nested() => write_nested(dialect, ty, cell, out),
        _ => insert::write_value(ty, cell, out),
    }
}

fn write_scalar(dialect: Dialect, ty: &Type, cell: &str, out: &mut String) {
    match ty {
        Type::Boolean => out.push_str(if cell == "1" { "true" } else { "false" }),
        _ => write(dialect, ty, cell, out),
    }
}

/// Both servers take a struct's fields by position only.
fn write_nested(dialect: Dialect, ty: &Type, cell: &str, out: &mut String) {
    let (open, close) = match (ty, dialect) {
        (Type::Map(..), Dialect::StarRocks) => ("map{", '}'),
        (Type::Struct(_), Dialect::StarRocks) => ("row(", ')'),
        (Type::Array(_), _) => ("[", ']'),
        _ => ("{", '}'),
    };
    let items: Vec<_> = match Nested::read(ty, cell) {
        Nested::Null => return out.push_str("NULL"),
        Nested::Scalar(cell) => return write_scalar(dialect, ty, &cell, out),
        Nested::List(items) => items.into_iter().map(|(ty, item)| (None, ty, item)).collect(),
        Nested::Map(key_type, ty, entries) => {
            entries.into_iter().map(|(key, item)| (Some((key_type, key)), ty, item)).collect()
        }
    };
    out.push_str(open);
    for (index, (key, ty, item)) in items.into_iter().enumerate() {
        out.push_str(if index > 0 { "," } else { "" });
        if let Some((key_type, key)) = key {
            write_scalar(dialect, key_type, &key, out);
            out.push(':');
        }
        write_nested(dialect, ty, item, out);
    }
    out.push(close);
}
