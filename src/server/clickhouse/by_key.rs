//! The SQL that finds stored rows by their keys.

use std::collections::BTreeMap;

use super::quote::{self, FloatBits};
use super::values;
use crate::encode::{Cell, CellKind};
use crate::model::schema::{Column, Table, Type};
use crate::server::batch::Rows;

/// Rows that each hold a key of the table. There is at least one.
pub(super) struct KeyedRows<'a> {
    table: &'a Table,
    rows: &'a Rows,
    /// The places of the key's cells within a row.
    key: Vec<usize>,
}

/// The name under which a subquery gives the column with this index. A column's own name would
/// hide the stored value from the subquery's condition.
fn alias(column: usize) -> String {
    format!("rowferry_{column}")
}

/// What stands for a column in a list of keys. Each can be compared with a plain literal, since
/// the server takes only a few thousand function calls in a statement.
fn compared(column: &Column) -> String {
    let name = quote::name(&column.name);
    match column.ty {
        Type::DateTime { .. } => format!("toTimeZone({name},'UTC')"),
        Type::Float { single: true, .. } => format!("reinterpretAsUInt32({name})"),
        Type::Float { .. } => format!("reinterpretAsUInt64({name})"),
        _ => name,
    }
}

fn literal(ty: &Type, cell: &str) -> String {
    match ty {
        Type::DateTime { .. } => quote::string(cell.trim_end_matches("+00:00")),
        Type::Float { .. } => FloatBits::of(ty, cell).bits.to_string(),
        _ => quote::in_condition(ty, cell),
    }
}

impl<'a> KeyedRows<'a> {
    /// `key` are the key's columns, which the rows may have in any order.
    pub(super) fn new(table: &'a Table, rows: &'a Rows, key: &[usize]) -> Self {
        let places = (0..rows.columns.len()).filter(|place| key.contains(&rows.columns[*place]));
        Self {
            table,
            rows,
            key: places.collect(),
        }
    }

    fn column_at(&self, place: usize) -> &Column {
        &self.table.columns[self.rows.columns[place]]
    }

    /// The condition for the stored rows that have one of the keys.
    pub(super) fn condition(&self) -> String {
        let cells: Vec<Cell<'_>> = self.rows.cells.iter().collect();

        // IN never finds a NULL, so the keys are grouped by the places at which they have values.
        let mut keys_by_places: BTreeMap<Vec<usize>, Vec<String>> = BTreeMap::new();
        for row in cells.chunks(self.rows.columns.len()) {
            let mut places = self.key.clone();
            places.retain(|place| row[*place].kind != CellKind::Null);

            let literals: Vec<String> = places
                .iter()
                .map(|place| literal(&self.column_at(*place).ty, row[*place].text))
                .collect();
            let keys = keys_by_places.entry(places).or_default();
            keys.push(tuple(&literals));
        }

        let choices: Vec<String> = keys_by_places
            .iter()
            .map(|(places, keys)| self.among(places, keys))
            .collect();
        choices.join(" OR ")
    }

    /// The condition for these keys, which have values at these places and NULL at the others.
    fn among(&self, places: &[usize], keys: &[String]) -> String {
        let mut tests = Vec::new();
        let mut columns = Vec::new();
        for place in &self.key {
            let column = self.column_at(*place);
            if places.contains(place) {
                columns.push(compared(column));
            } else {
                tests.push(format!("{} IS NULL", quote::name(&column.name)));
            }
        }

        if !columns.is_empty() {
            tests.push(format!("{} IN ({})", tuple(&columns), keys.join(",")));
        }
        tests.join(" AND ")
    }

    /// What follows FROM to pair each of these rows, as `new`, with the stored ones of its key, as
    /// `old`. `source` is the table's name, with or without FINAL, and gives these columns.
    fn paired_with(&self, source: &str, columns: &[usize]) -> String {
        let stored: Vec<String> = columns
            .iter()
            .map(|column| {
                let name = quote::name(&self.table.columns[*column].name);
                format!("{name} AS {}", alias(*column))
            })
            .collect();
        let structure: Vec<String> = self
            .rows
            .columns
            .iter()
            .map(|column| {
                format!(
                    "{} {}",
                    alias(*column),
                    self.table.columns[*column].declared
                )
            })
            .collect();
        let equalities: Vec<String> = self.key.iter().map(|at| self.equality(*at)).collect();

        // `format` reads the rows with the very parser that an INSERT uses.
        let mut given = String::new();
        values::write_rows(self.table, self.rows, &mut given);
        format!(
            "(SELECT {} FROM {source} WHERE {}) AS old ALL INNER JOIN format(Values,{},{}) AS new ON {}",
            stored.join(","),
            self.condition(),
            quote::string(&structure.join(",")),
            quote::string(&given),
            equalities.join(" AND ")
        )
    }

    fn equality(&self, place: usize) -> String {
        let name = alias(self.rows.columns[place]);
        if self.column_at(place).nullable {
            format!("isNotDistinctFrom(old.{name},new.{name})")
        } else {
            format!("old.{name} = new.{name}")
        }
    }

    /// A SELECT of these columns that gives each key's stored row with the new values in it.
    pub(super) fn select_updated(&self, columns: &[usize]) -> String {
        let mut list = Vec::new();
        for column in columns {
            let is_given = self.rows.columns.contains(column);
            let side = if is_given { "new" } else { "old" };
            list.push(format!("{side}.{}", alias(*column)));
        }

        let source = format!("{} FINAL", quote::table(&self.table.name));
        let pairs = self.paired_with(&source, columns);
        format!("SELECT {} FROM {pairs}", list.join(","))
    }

    /// A SELECT of one key for which the table has a row, seen or not, with a greater version.
    pub(super) fn select_outdated(&self, version: usize) -> String {
        let mut columns: Vec<usize> = self.key.iter().map(|at| self.rows.columns[*at]).collect();
        let key: Vec<String> = columns
            .iter()
            .map(|column| format!("toString(old.{})", alias(*column)))
            .collect();
        columns.push(version);

        let pairs = self.paired_with(&quote::table(&self.table.name), &columns);
        let version = alias(version);
        format!(
            "SELECT {} FROM {pairs} WHERE old.{version} > new.{version} LIMIT 1",
            key.join(",")
        )
    }
}

fn tuple(parts: &[String]) -> String {
    match parts {
        [only] => only.clone(),
        _ => format!("({})", parts.join(",")),
    }
}
