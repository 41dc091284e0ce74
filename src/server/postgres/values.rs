//! Rows as an INSERT with VALUES, and its clause for keys that the table holds already.

use std::collections::HashSet;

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
            sql: Insert::new(&self.table, rows, self.version).statement(address.table),
            stream: None,
        }
    }
}

/// What an INSERT does with a row whose key the table holds.
enum OnConflict<'a> {
    Fail,
    /// The row is left out, whichever key it repeats.
    Skip,
    /// The stored row with this key gets these columns. There may be none.
    Update {
        key: &'a [usize],
        columns: Vec<usize>,
    },
}

pub(super) struct Insert<'a> {
    table: &'a Table,
    rows: &'a Rows,
    /// The numbers of the rows that go, in order.
    chosen: Vec<usize>,
    on_conflict: OnConflict<'a>,
    has_identities: bool,
}

impl<'a> Insert<'a> {
    pub(super) fn new(table: &'a Table, rows: &'a Rows, version: u32) -> Self {
        let count = rows
            .cells
            .len()
            .checked_div(rows.columns.len())
            .unwrap_or(0);
        let mut insert = Self {
            table,
            rows,
            chosen: (0..count).collect(),
            on_conflict: OnConflict::Fail,
            has_identities: version >= IDENTITY_VERSION,
        };

        match rows.op {
            Op::Insert | Op::Update { .. } | Op::Delete { .. } => {}
            Op::InsertNew => insert.on_conflict = OnConflict::Skip,
            Op::Upsert => insert.make_upsert(),
        }
        insert
    }

    /// `place` is the column's among those of the rows.
    fn cell(&self, row: usize, place: usize) -> Cell<'a> {
        self.rows.cells.get(row * self.rows.columns.len() + place)
    }

    fn place_of(&self, column: usize) -> Option<usize> {
        self.rows
            .columns
            .iter()
            .position(|listed| *listed == column)
    }

    /// Whether no row leaves this column to the server.
    fn is_given(&self, column: usize) -> bool {
        let Some(place) = self.place_of(column) else {
            return false;
        };
        self.chosen
            .iter()
            .all(|row| self.cell(*row, place).kind != CellKind::Generated)
    }

    /// Goes by the first key that every row gives, or else by the table's first.
    fn make_upsert(&mut self) {
        let keys = &self.table.keys;
        let given_key = keys
            .iter()
            .find(|key| key.iter().all(|column| self.is_given(*column)));
        let Some(key) = given_key.or(keys.first()) else {
            return;
        };

        let mut columns = Vec::new();
        for &column in &self.rows.columns {
            // A row that leaves its id to the server keeps the one that it has.
            let keeps_id = self.table.columns[column].auto_increment && !self.is_given(column);
            if !key.contains(&column) && !keeps_id {
                columns.push(column);
            }
        }

        self.chosen = self.last_row_of_each(key);
        self.on_conflict = OnConflict::Update { key, columns };
    }

    /// One statement may not update a row twice, so only a key's last row goes.
    fn last_row_of_each(&self, key: &[usize]) -> Vec<usize> {
        let mut seen = HashSet::new();
        let mut kept = Vec::new();
        for &row in self.chosen.iter().rev() {
            if self.key_of(row, key).is_none_or(|cells| seen.insert(cells)) {
                kept.push(row);
            }
        }
        kept.reverse();
        kept
    }

    /// `None` unless the row has a value for each column of the key.
    fn key_of(&self, row: usize, key: &[usize]) -> Option<Vec<Cell<'a>>> {
        let mut cells = Vec::with_capacity(key.len());
        for column in key {
            let cell = self.cell(row, self.place_of(*column)?);
            if cell.kind != CellKind::Value {
                return None;
            }
            cells.push(cell);
        }
        Some(cells)
    }

    /// The least number of rows that the server must say that it stored.
    pub(super) fn rows_due(&self) -> u64 {
        match &self.on_conflict {
            OnConflict::Skip => 0,
            OnConflict::Update { columns, .. } if columns.is_empty() => 0,
            OnConflict::Fail | OnConflict::Update { .. } => self.chosen.len() as u64,
        }
    }

    pub(super) fn statement(&self, name: &TableName) -> String {
        let columns = &self.rows.columns;
        let mut sql = format!(
            "INSERT INTO {} ({})",
            quote::table(name),
            quote::column_list(self.table, columns)
        );

        let has_id = columns
            .iter()
            .any(|column| self.table.columns[*column].auto_increment);
        if has_id && self.has_identities {
            sql += " OVERRIDING SYSTEM VALUE";
        }

        let tuples: Vec<String> = self.chosen.iter().map(|row| self.tuple(*row)).collect();
        sql + " VALUES " + &tuples.join(",") + &self.conflict_clause()
    }

    fn tuple(&self, row: usize) -> String {
        let mut values = Vec::with_capacity(self.rows.columns.len());
        for (place, column) in self.rows.columns.iter().enumerate() {
            let cell = self.cell(row, place);
            values.push(match cell.kind {
                CellKind::Value => quote::literal(&self.table.columns[*column].ty, cell.text),
                CellKind::Null => "NULL".into(),
                CellKind::Default | CellKind::Generated => "DEFAULT".into(),
                CellKind::Expression => expression(cell),
            });
        }
        format!("({})", values.join(","))
    }

    fn conflict_clause(&self) -> String {
        let (key, columns) = match &self.on_conflict {
            OnConflict::Fail => return String::new(),
            OnConflict::Skip => return " ON CONFLICT DO NOTHING".into(),
            OnConflict::Update { key, columns } => (key, columns),
        };
        let key = quote::column_list(self.table, key);
        if columns.is_empty() {
            return format!(" ON CONFLICT ({key}) DO NOTHING");
        }

        let names = columns
            .iter()
            .map(|column| quote::name(&self.table.columns[*column].name));
        let assignments: Vec<String> = names
            .map(|name| format!("{name}=EXCLUDED.{name}"))
            .collect();
        format!(
            " ON CONFLICT ({key}) DO UPDATE SET {}",
            assignments.join(",")
        )
    }
}

/// A field that is a number is cast to one beside arithmetic, where text would have no type.
fn expression(cell: Cell<'_>) -> String {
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
