//! Rows as an INSERT with VALUES.

use super::quote;
use crate::encode::{Cell, CellKind, Term};
use crate::intent::Op;
use crate::model::schema::{Table, TableName};
use crate::server::batch::Rows;
use crate::server::form::{Address, FormWriter, Payload};
use crate::value::number::Number;

/// From this version, a column may be an identity that takes values only on request.
const IDENTITY_VERSION: u32 = 100_000;

pub(super) struct Values {
    pub(super) table: Table,
    /// The server's `server_version_num`.
    pub(super) version: u32,
}

impl FormWriter for Values {
    fn write(&self, rows: &Rows, address: Address<'_>) -> Payload {
        Payload {
            sql: insert(address.table, &self.table, rows, self.version),
            stream: None,
        }
    }
}

/// `version` is the server's `server_version_num`.
pub(super) fn insert(name: &TableName, table: &Table, rows: &Rows, version: u32) -> String {
    let mut sql = format!(
        "INSERT INTO {} ({})",
        quote::table(name),
        quote::column_list(table, &rows.columns)
    );

    let has_id = rows
        .columns
        .iter()
        .any(|column| table.columns[*column].auto_increment);
    if has_id && version >= IDENTITY_VERSION {
        sql += " OVERRIDING SYSTEM VALUE";
    }

    let tuples: Vec<String> = (0..rows.len()).map(|row| tuple(table, rows, row)).collect();
    sql += &format!(" VALUES {}", tuples.join(","));

    // The row is left out, whichever key it repeats.
    if rows.op == Op::InsertNew {
        sql += " ON CONFLICT DO NOTHING";
    }
    sql
}

fn tuple(table: &Table, rows: &Rows, row: usize) -> String {
    let mut values = Vec::with_capacity(rows.columns.len());
    for (column, cell) in rows.columns.iter().zip(rows.row(row)) {
        values.push(match cell.kind {
            CellKind::Value => quote::literal(&table.columns[*column].ty, cell.text),
            CellKind::Null => "NULL".into(),
            CellKind::Default | CellKind::Generated | CellKind::Absent => "DEFAULT".into(),
            CellKind::Expression => expression(cell),
        });
    }
    format!("({})", values.join(","))
}

/// A field that is a number is cast to one beside arithmetic, where text would have no type.
pub(super) fn expression(cell: Cell<'_>) -> String {
    let terms: Vec<Term<'_>> = cell.terms().collect();
    let mut sql = String::new();
    for (index, term) in terms.iter().enumerate() {
        match term {
            Term::Sql(text) => sql += text,
            Term::Text(text) => {
                let is_number = Term::is_operand(&terms, index) && Number::parse(text).is_some();
                let cast = if is_number { "::numeric" } else { "" };
                sql += &format!(" {}{cast} ", quote::string(text));
            }
            Term::Bytes(digits) => sql += &format!(r" '\x{digits}'::bytea "),
            Term::Null => sql += " NULL ",
        }
    }
    sql
}
