//! Rows as an INSERT with VALUES.

use crate::intent::Op;
use crate::model::schema::{Table, TableName, Type};
use crate::server::batch::Rows;
use crate::server::form::{Address, FormWriter, Payload};
use crate::server::wire::{insert, quote};

pub(super) struct Values {
    table: Table,
    partitions: Vec<String>,
}

impl Values {
    pub(super) fn new(table: &Table, partitions: &[String]) -> Self {
        Self {
            table: table.clone(),
            partitions: partitions.to_vec(),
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
pub(super) fn statement(table: &Table, partitions: &[String], rows: &Rows) -> String {
    insert_into(&table.name, table, partitions, rows)
}

fn insert_into(name: &TableName, table: &Table, partitions: &[String], rows: &Rows) -> String {
    let mut sql = insert::head("INSERT INTO", name, partitions);
    insert::write_rows(table, rows, &mut sql, write_value);

    // INSERT IGNORE would also turn errors into changed values.
    if rows.op == Op::InsertNew {
        let first = quote::name(&table.columns[rows.columns[0]].name);
        sql += &format!(" ON DUPLICATE KEY UPDATE {first}={first}");
    }
    sql
}

/// These servers read a bare integer or decimal exactly.
#[inline]
pub(super) fn write_value(ty: &Type, cell: &str, out: &mut String) {
    match ty {
        Type::Integer { .. } | Type::Year | Type::Decimal(_) => out.push_str(cell),
        _ => insert::write_value(ty, cell, out),
    }
}
