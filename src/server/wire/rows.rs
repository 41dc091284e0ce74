//! A small result, held whole and as text.

use mysql::{QueryResult, Text, Value};

#[derive(Debug, Default)]
pub(crate) struct Rows {
    names: Vec<String>,
    cells: Vec<Vec<Option<String>>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    names: &'a [String],
    cells: &'a [Option<String>],
}

impl Rows {
    pub(super) fn read(result: QueryResult<'_, '_, '_, Text>) -> mysql::Result<Self> {
        let names = result
            .columns()
            .as_ref()
            .iter()
            .map(|column| column.name_str().into_owned())
            .collect();

        let mut cells = Vec::new();
        for row in result {
            let values = row?.unwrap();
            cells.push(values.into_iter().map(text_of).collect());
        }
        Ok(Self { names, cells })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Row<'_>> {
        self.cells.iter().map(|cells| Row {
            names: &self.names,
            cells,
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// A cell of the first row; empty if it is NULL or absent.
    pub(crate) fn first(&self, index: usize) -> &str {
        self.iter().next().map_or("", |row| row.at(index))
    }
}

impl<'a> Row<'a> {
    pub(crate) fn cells(self) -> &'a [Option<String>] {
        self.cells
    }

    /// The cell at this position; empty if it is NULL or absent.
    pub(crate) fn at(self, index: usize) -> &'a str {
        self.cells
            .get(index)
            .and_then(Option::as_deref)
            .unwrap_or_default()
    }

    /// The cell of the column of this name, in any case; `None` if it is NULL or absent.
    pub(crate) fn nullable(self, name: &str) -> Option<&'a str> {
        let index = self
            .names
            .iter()
            .position(|known| known.eq_ignore_ascii_case(name))?;
        self.cells[index].as_deref()
    }

    /// As `nullable`, but empty if the cell is NULL or absent.
    pub(crate) fn get(self, name: &str) -> &'a str {
        self.nullable(name).unwrap_or_default()
    }
}

/// The text protocol sends every value but NULL as bytes.
fn text_of(value: Value) -> Option<String> {
    match value {
        Value::Bytes(bytes) => Some(String::from_utf8_lossy(&bytes).into_owned()),
        _ => None,
    }
}
