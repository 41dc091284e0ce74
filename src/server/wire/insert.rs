//! Rows as the VALUES of an INSERT.

use super::quote;
use crate::encode::{Cell, CellKind, Term};
use crate::model::schema::{Column, Table, TableName, Type};
use crate::server::batch::Rows;

/// The start of an INSERT, up to where a label or the columns would follow.
pub(crate) fn head(verb: &str, table: &TableName, partitions: &[String]) -> String {
    let start = format!("{verb} {} ", quote::table(table));
    if partitions.is_empty() {
        start
    } else {
        format!("{start}PARTITION ({}) ", quote::names(partitions))
    }
}

pub(crate) fn column_names(table: &Table, columns: &[usize]) -> String {
    quote::names(columns.iter().map(|column| &table.columns[*column].name))
}

/// Writes a value in the form that every server takes. Numbers are quoted, since a bare one may
/// pass through another type on its way.
#[inline]
pub(crate) fn write_value(ty: &Type, cell: &str, out: &mut String) {
    match ty {
        Type::Boolean => out.push_str(cell),
        Type::Binary { .. } => quote::write_hex(out, cell),
        _ if ty.is_number() || ty.is_date() => {
            out.push('\'');
            out.push_str(cell);
            out.push('\'');
        }
        _ => quote::write_string(out, cell),
    }
}

/// Appends the column list and the rows. `write_value` writes a cell that holds a value.
pub(crate) fn write_rows(
    table: &Table,
    rows: &Rows,
    out: &mut String,
    write_value: impl Fn(&Type, &str, &mut String),
) {
    *out += &format!("({}) VALUES ", column_names(table, &rows.columns));
    out.reserve(usize::try_from(rows.cells.weight()).unwrap_or(0));

    let columns: Vec<&Column> = rows
        .columns
        .iter()
        .map(|column| &table.columns[*column])
        .collect();
    let mut cells = rows.cells.iter();

    for row in 0..rows.count() {
        out.push_str(if row == 0 { "(" } else { ",(" });
        for (column, cell) in columns.iter().zip(&mut cells) {
            write_cell(column, cell, out, &write_value);
            out.push(',');
        }

        // The bracket takes the place of the last comma.
        out.pop();
        out.push(')');
    }
}

#[inline]
pub(crate) fn write_cell(
    column: &Column,
    cell: Cell<'_>,
    out: &mut String,
    write_value: &impl Fn(&Type, &str, &mut String),
) {
    match cell.kind {
        CellKind::Value => write_value(&column.ty, cell.text, out),
        CellKind::Null => out.push_str("NULL"),
        CellKind::Default | CellKind::Generated | CellKind::Absent => {
            out.push_str(&column.fill_keyword)
        }
        CellKind::Expression => write_expression(cell, out),
    }
}

pub(crate) fn write_expression(cell: Cell<'_>, out: &mut String) {
    for term in cell.terms() {
        // Spaces keep a literal from merging with its neighbours.
        let is_literal = !matches!(term, Term::Sql(_));
        let space = if is_literal { " " } else { "" };

        out.push_str(space);
        match term {
            Term::Sql(sql) => out.push_str(sql),
            Term::Text(text) => quote::write_string(out, text),
            Term::Bytes(digits) => quote::write_hex(out, digits),
            Term::Null => out.push_str("NULL"),
        }
        out.push_str(space);
    }
}
