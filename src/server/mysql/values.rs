//! Rows as an INSERT with VALUES.

use crate::encode::CellKind;
use crate::intent::Op;
use crate::model::schema::{Table, TableName, Type};
use crate::server::batch::{Destination, Rows};
use crate::server::form::{Address, FormWriter, Payload};
use crate::server::wire::{insert, quote};

pub(super) struct Values {
    table: Table,
    partitions: Vec<String>,
}

impl Values {
    pub(super) fn new(to: Destination<'_>) -> Self {
        Self {
            table: to.table.clone(),
            partitions: to.intent.partitions.clone(),
        }
    }
}

impl FormWriter for Values {
    fn write(&self, rows: &Rows, address: Address<'_>) -> Payload {
        Payload {
            sql: insert_into(address.table, &self.table, &self.partitions, rows),
            stream: None,
        }
    }
}

/// The statement that [`Values`] would write.
pub(super) fn statement(to: Destination<'_>, rows: &Rows) -> String {
    insert_into(&to.table.name, to.table, &to.intent.partitions, rows)
}

fn insert_into(name: &TableName, table: &Table, partitions: &[String], rows: &Rows) -> String {
    let mut sql = insert::head("INSERT INTO", name, partitions);
    insert::write_rows(table, rows, &mut sql, write_value);

    let assignments: Vec<String> = match rows.op {
        Op::Insert | Op::Update { .. } | Op::Delete { .. } => return sql,
        Op::Upsert => (0..rows.columns.len())
            .map(|place| assignment(table, rows, place))
            .collect(),
        // INSERT IGNORE would also turn errors into changed values.
        Op::InsertNew => {
            let first = quote::name(&table.columns[rows.columns[0]].name);
            vec![format!("{first}={first}")]
        }
    };
    sql + " ON DUPLICATE KEY UPDATE " + &assignments.join(",")
}

/// These servers read a bare integer or decimal exactly.
#[inline]
fn write_value(ty: &Type, cell: &str, out: &mut String) {
    match ty {
        Type::Integer { .. } | Type::Year | Type::Decimal(_) => out.push_str(cell),
        _ => insert::write_value(ty, cell, out),
    }
}

/// How an upsert sets the column at this place of the rows. A row that leaves its id to the server
/// keeps the one that it has.
fn assignment(table: &Table, rows: &Rows, place: usize) -> String {
    let column = &table.columns[rows.columns[place]];
    let name = quote::name(&column.name);
    let cells = || rows.cells.iter().skip(place).step_by(rows.columns.len());

    let leaves_ids = column.auto_increment && cells().any(|cell| cell.kind == CellKind::Generated);
    if !leaves_ids {
        return format!("{name}=VALUES({name})");
    }

    // The NULL keeps the list from being empty.
    let given = cells()
        .filter(|cell| cell.kind == CellKind::Value)
        .map(|cell| cell.text);
    let given: Vec<&str> = given.chain(["NULL"]).collect();
    format!(
        "{name}=IF(VALUES({name}) IN ({}),VALUES({name}),{name})",
        given.join(",")
    )
}
