//! Rows as LOAD DATA LOCAL, which a server reads faster than VALUES, and the loads that it suits.

use super::triggers;
use crate::encode::{Cell, CellKind};
use crate::intent::Op;
use crate::model::schema::{Column, Table, TableName, Type};
use crate::server::batch::{Destination, Rows};
use crate::server::form::{Address, Cargo, FormWriter, Payload};
use crate::server::wire::{Pool, insert, quote};

/// These relatives of MySQL commit in the middle of a LOAD DATA, or may.
const RELATIVES: [&str; 3] = ["tidb", "oceanbase", "vitess"];
/// The name that the server asks for. No file is ever opened.
pub(super) const STREAM: &str = "rowferry batch";

/// Why this load cannot go as LOAD DATA.
pub(super) fn obstacle(pool: &Pool, to: Destination<'_>, cargo: &Cargo<'_>) -> Option<String> {
    let table = to.table;
    if to.intent.op != Op::Insert {
        return Some("LOAD DATA has no form for --on-duplicate".into());
    }
    if let Some(column) = column_left_to_server(table, cargo) {
        return Some(format!("the server fills or computes `{}`", column.name));
    }

    if let Some(obstacle) = server_obstacle(pool) {
        return Some(obstacle.into());
    }

    if triggers::has_insert_trigger(pool, &table.name) {
        return Some("LOAD DATA could hide an error in the table's trigger".into());
    }
    let has_id = table.columns.iter().any(|column| column.auto_increment);
    if has_id && triggers::may_be_hidden(pool, &table.name) {
        return Some(
            "a trigger that this account cannot see may leave the ids to the server".into(),
        );
    }
    None
}

/// Why this server takes no LOAD DATA within a transaction.
pub(super) fn server_obstacle(pool: &Pool) -> Option<&'static str> {
    if !is_on(pool, "local_infile") {
        return Some("the server has local_infile off");
    }
    may_commit_midway(pool).then_some("this server may commit in the middle of a LOAD DATA")
}

/// An id counts even if no row lists it: the server reserves ids for a LOAD DATA in blocks, which
/// would leave gaps.
fn column_left_to_server<'t>(table: &'t Table, cargo: &Cargo<'_>) -> Option<&'t Column> {
    let kinds = [CellKind::Default, CellKind::Generated, CellKind::Expression];
    for (index, column) in table.columns.iter().enumerate() {
        let counts = column.auto_increment || cargo.columns.contains(&index);
        if counts && cargo.values.has(index, &kinds) {
            return Some(column);
        }
    }
    None
}

fn is_on(pool: &Pool, variable: &str) -> bool {
    let rows = pool.query(&format!("SHOW VARIABLES LIKE '{variable}'"));
    rows.is_ok_and(|rows| rows.first(1) == "ON")
}

fn may_commit_midway(pool: &Pool) -> bool {
    let about = format!("{} {}", pool.info.version, pool.info.comment).to_lowercase();
    RELATIVES.iter().any(|name| about.contains(name)) || is_on(pool, "wsrep_load_data_splitting")
}

pub(super) struct LoadData {
    table: Table,
    partitions: Vec<String>,
}

impl FormWriter for LoadData {
    fn write(&self, rows: &Rows, address: Address<'_>) -> Payload {
        Payload {
            sql: self.statement(address.table, &rows.columns),
            stream: Some(self.lines(rows)),
        }
    }
}

impl LoadData {
    pub(super) fn new(table: &Table, partitions: &[String]) -> Self {
        Self {
            table: table.clone(),
            partitions: partitions.to_vec(),
        }
    }

    fn statement(&self, table: &TableName, columns: &[usize]) -> String {
        let mut targets = Vec::new();
        let mut assignments = Vec::new();
        for (place, index) in columns.iter().enumerate() {
            let column = &self.table.columns[*index];
            let name = quote::name(&column.name);
            let variable = format!("@cell{place}");
            match conversion(column, &variable) {
                Some(value) => {
                    targets.push(variable);
                    assignments.push(format!("{name}={value}"));
                }
                None => targets.push(name),
            }
        }

        let verb = format!("LOAD DATA LOCAL INFILE '{STREAM}' INTO TABLE");
        let mut sql = insert::head(&verb, table, &self.partitions);
        sql += r"CHARACTER SET utf8mb4 FIELDS TERMINATED BY '\t' ENCLOSED BY '' ESCAPED BY '\\' LINES TERMINATED BY '\n' ";
        sql += &format!("({})", targets.join(","));
        if !assignments.is_empty() {
            sql += &format!(" SET {}", assignments.join(","));
        }
        sql
    }

    fn lines(&self, rows: &Rows) -> Vec<u8> {
        let types: Vec<&Type> = rows
            .columns
            .iter()
            .map(|index| &self.table.columns[*index].ty)
            .collect();
        let mut out = Vec::with_capacity(usize::try_from(rows.cells.weight()).unwrap_or(0));

        let mut cells = rows.cells.iter();
        for _ in 0..rows.count() {
            for (ty, cell) in types.iter().zip(&mut cells) {
                write_cell(ty, cell, &mut out);
                out.push(b'\t');
            }
            out.pop();
            out.push(b'\n');
        }
        out
    }
}

/// The expression that makes a column's value of a cell, where its text would be taken as bytes.
fn conversion(column: &Column, variable: &str) -> Option<String> {
    match column.ty {
        Type::Binary { .. } => Some(format!("UNHEX({variable})")),
        Type::Integer { .. } if column.declared.starts_with("bit") => {
            Some(format!("CAST({variable} AS UNSIGNED)"))
        }
        _ => None,
    }
}

#[inline]
fn write_cell(ty: &Type, cell: Cell<'_>, out: &mut Vec<u8>) {
    let bytes = cell.text.as_bytes();
    if cell.kind == CellKind::Null {
        out.extend_from_slice(br"\N");
    } else if matches!(ty, Type::Year) && bytes == b"0" {
        // As text, a lone 0 is the year 2000.
        out.extend_from_slice(b"0000");
    } else if ty.is_number() || ty.is_date() || !may_need_escape(bytes) {
        out.extend_from_slice(bytes);
    } else {
        write_escaped(bytes, out);
    }
}

/// It has no early exit, so that it is vectorised.
#[inline]
fn may_need_escape(bytes: &[u8]) -> bool {
    bytes.iter().fold(false, |found, byte| {
        found | (*byte <= b'\n') | (*byte == b'\\')
    })
}

#[inline]
fn write_escaped(bytes: &[u8], out: &mut Vec<u8>) {
    for byte in bytes {
        match byte {
            b'\t' => out.extend_from_slice(br"\t"),
            b'\n' => out.extend_from_slice(br"\n"),
            b'\0' => out.extend_from_slice(br"\0"),
            b'\\' => out.extend_from_slice(br"\\"),
            _ => out.push(*byte),
        }
    }
}
