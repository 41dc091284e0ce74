//! Decides whether a load's rows can be packed, and how each column then gets its value.

use super::literals;
use super::packed::{CHUNK_BYTES, Literal, Marks, Packing};
use crate::check::bounds::ColumnValues;
use crate::encode::CellKind;
use crate::model::dialect::Dialect;
use crate::model::schema::{Column, Model, Table, Type, Zone};
use crate::server::form::Cargo;
use crate::server::wire::{ServerInfo, insert};

/// The candidates for the marks. None of them needs an escape in a literal.
const MARKS: &[u8] = b"\x1f\x1e\x1d\x1c\x01\x02\x03\x04\x05\x06\x07\x0e\x0f\x10\x11\x12";
const MOST_DECIMAL_DIGITS: u8 = 38;

/// Where a column's values come from.
enum Source {
    /// A field of the string, which is cast to this type. For a text, the name is empty.
    Field { cast_to: String },
    /// The same expression in every row.
    Constant(String),
    /// The statement leaves the column out, and the server fills it.
    Omitted,
}

/// The error says why this load cannot be packed.
pub(super) fn plan(
    table: &Table,
    cargo: &Cargo<'_>,
    server: &ServerInfo,
) -> Result<Packing, String> {
    let values = cargo.values;
    let marks =
        free_marks(values).ok_or("the values hold the characters that could separate them")?;
    if values.has_control(0) {
        return Err("a value holds a NUL, at which a backend may cut it".into());
    }
    if values.longest_row > CHUNK_BYTES {
        return Err("a row is over 500 KiB".into());
    }

    let mut fields = Vec::new();
    let mut field_columns = Vec::new();
    let mut constants = Vec::new();
    let mut constant_columns = Vec::new();
    for &column in cargo.columns {
        match source_of(table, column, values, server)? {
            Source::Field { cast_to } => {
                let field = format!("f[{}]", fields.len() + 1);
                let null_mark = values.has(column, &[CellKind::Null]).then_some(marks.null);
                fields.push(expression(server.dialect, &field, &cast_to, null_mark));
                field_columns.push(column);
            }
            Source::Constant(constant) => {
                constants.push(constant);
                constant_columns.push(column);
            }
            Source::Omitted => {}
        }
    }
    if fields.is_empty() {
        return Err("no column has values to pack".into());
    }

    Ok(Packing {
        dialect: server.dialect,
        literal: if server.is_doris_4 {
            Literal::Hex
        } else {
            Literal::Quoted
        },
        marks,
        is_packed: cargo
            .columns
            .iter()
            .map(|column| field_columns.contains(column))
            .collect(),
        fields,
        constants,
        names: insert::column_names(table, &[field_columns, constant_columns].concat()),
    })
}

fn free_marks(values: &ColumnValues) -> Option<Marks> {
    let mut free = MARKS
        .iter()
        .copied()
        .filter(|mark| !values.has_control(*mark))
        .map(char::from);
    Some(Marks {
        field_end: free.next()?,
        row_gap: free.next()?,
        null: free.next()?,
    })
}

fn source_of(
    table: &Table,
    index: usize,
    values: &ColumnValues,
    server: &ServerInfo,
) -> Result<Source, String> {
    let column = &table.columns[index];
    let name = &column.name;

    if values.has(index, &[CellKind::Expression]) || values.is_patchy(index) {
        return Err(format!("the server fills or computes `{name}`"));
    }
    if values.has(index, &[CellKind::Generated]) {
        return source_of_generated(table, column);
    }
    if values.has_non_finite(index) {
        return Err(format!("`{name}` holds NaN or an infinity"));
    }

    if let Some(cast_to) = cast_to(column, server) {
        return Ok(Source::Field { cast_to });
    }
    if values.has(index, &[CellKind::Value, CellKind::Default]) {
        return Err(format!(
            "`{name}` is a {}, which is not packed",
            column.declared
        ));
    }
    Ok(Source::Constant("NULL".into()))
}

/// A SELECT has no DEFAULT. In a primary-key table, a column that is left out keeps its old value.
fn source_of_generated(table: &Table, column: &Column) -> Result<Source, String> {
    if table.model != Model::Primary {
        return Ok(Source::Omitted);
    }

    let default = &column.fill_keyword;
    let is_clock = default.starts_with("now(") || default.to_lowercase().starts_with("current_");
    if is_clock || default.ends_with("_empty()") || default == "NULL" {
        return Ok(Source::Constant(default.clone()));
    }
    Err(format!("the server fills `{}`", column.name))
}

/// What a field is cast to, which for a text is nothing. `None` is for the types whose casts the
/// backends' source does not show to be exact in every version.
fn cast_to(column: &Column, server: &ServerInfo) -> Option<String> {
    // Doris 2 may take a plain name for an older type, which has fewer digits.
    let is_doris = server.dialect == Dialect::Doris;
    let is_old_doris = is_doris && !server.is_doris_4;
    let date_version = if is_old_doris { "V2" } else { "" };
    let decimal_version = if is_old_doris { "V3" } else { "" };

    match &column.ty {
        Type::Text(_) => Some(String::new()),
        Type::Decimal(digits) => {
            // StarRocks does not tell a DECIMALV2 from a DECIMAL, but casts the one to the other exactly.
            let is_exact = digits.precision <= MOST_DECIMAL_DIGITS
                && !column.declared.to_lowercase().contains("v2");
            is_exact.then(|| {
                format!(
                    "DECIMAL{decimal_version}({},{})",
                    digits.precision, digits.scale
                )
            })
        }
        Type::Date => Some(format!("DATE{date_version}")),
        Type::DateTime {
            precision,
            zone: Zone::None,
        } if is_doris => Some(format!("DATETIME{date_version}({precision})")),
        Type::DateTime {
            zone: Zone::None, ..
        }
        | Type::Boolean
        | Type::Integer { .. }
        | Type::Float { .. } => Some(literals::type_name(&column.ty)),
        _ => None,
    }
}

fn cast(text: &str, ty: &str) -> String {
    if ty.is_empty() {
        text.to_owned()
    } else {
        format!("CAST({text} AS {ty})")
    }
}

/// Turns a field into a value of the type that [`cast_to`] gave. A column without NULLs has no mark.
fn expression(dialect: Dialect, field: &str, ty: &str, null_mark: Option<char>) -> String {
    let Some(mark) = null_mark else {
        return cast(field, ty);
    };

    // From 2.5.13, the cast to DECIMAL of StarRocks parses the empty text under a NULL, and fails
    // on it. Since `if` computes both of its arms, the cast is given a zero in those rows.
    if dialect == Dialect::StarRocks && ty.starts_with("DECIMAL") {
        let is_null = format!("{field}='{mark}'");
        let number = cast(&format!("if({is_null},'0',{field})"), ty);
        return format!("if({is_null},NULL,{number})");
    }

    cast(&format!("nullif({field},'{mark}')"), ty)
}
