//! Rows in the text format of COPY.

use super::quote;
use super::values;
use crate::encode::CellKind;
use crate::model::schema::{Table, TableName, Type};
use crate::server::batch::Rows;
use crate::server::form::{Address, FormWriter, Payload};

pub(super) struct CopyText {
    pub(super) table: Table,
    /// The server's `server_version_num`.
    pub(super) version: u32,
}

impl FormWriter for CopyText {
    fn write(&self, rows: &Rows, address: Address<'_>) -> Payload {
        payload(address.table, &self.table, rows, self.version)
    }
}

/// COPY cannot have the server work a value out, so rows that need that go as an INSERT.
pub(super) fn payload(name: &TableName, table: &Table, rows: &Rows, version: u32) -> Payload {
    let Some(lines) = lines(table, rows) else {
        return Payload {
            sql: values::insert(name, table, rows, version),
            stream: None,
        };
    };

    let columns = quote::column_list(table, &rows.columns);
    Payload {
        sql: format!("COPY {} ({columns}) FROM STDIN", quote::table(name)),
        stream: Some(lines.into_bytes()),
    }
}

struct CopiedColumn<'a> {
    ty: &'a Type,
    /// Its cells go as they are, since none can need an escape.
    is_plain: bool,
}

impl<'a> CopiedColumn<'a> {
    fn new(ty: &'a Type) -> Self {
        Self {
            ty,
            is_plain: ty.is_number() || ty.is_date() || matches!(ty, Type::Boolean),
        }
    }
}

/// `None` if the server must work some value out.
fn lines(table: &Table, rows: &Rows) -> Option<String> {
    let columns: Vec<CopiedColumn<'_>> = rows
        .columns
        .iter()
        .map(|index| CopiedColumn::new(&table.columns[*index].ty))
        .collect();
    let mut out = String::with_capacity(usize::try_from(rows.cells.weight()).unwrap_or(0));

    let mut cells = rows.cells.iter();
    for _ in 0..rows.count() {
        for (column, cell) in columns.iter().zip(&mut cells) {
            match cell.kind {
                CellKind::Generated | CellKind::Expression | CellKind::Absent => return None,
                CellKind::Null => out.push_str(r"\N"),
                CellKind::Value | CellKind::Default => write_value(column, cell.text, &mut out),
            }
            out.push('\t');
        }
        out.pop();
        out.push('\n');
    }
    Some(out)
}

#[inline]
fn write_value(column: &CopiedColumn<'_>, cell: &str, out: &mut String) {
    if column.is_plain {
        out.push_str(cell);
        return;
    }

    let text = quote::input(column.ty, cell);
    if needs_escape(&text) {
        out.push_str(&escaped(&text));
    } else {
        out.push_str(&text);
    }
}

/// It has no early exit, so that it is vectorised.
#[inline]
fn needs_escape(text: &str) -> bool {
    let is_special =
        |byte: u8| (byte == b'\\') | (byte == b'\t') | (byte == b'\n') | (byte == b'\r');
    text.bytes()
        .fold(false, |found, byte| found | is_special(byte))
}

fn escaped(text: &str) -> String {
    text.replace('\\', r"\\")
        .replace('\t', r"\t")
        .replace('\n', r"\n")
        .replace('\r', r"\r")
}
