//! The rows that a rerun looks for in the table.

use crate::encode::{Row, RowEncoder};
use crate::mapping::Origin;
use crate::schema::{Table, Type};
use crate::sql::quote;

const MAX_COLUMNS: usize = 64;
const MAX_LITERAL: usize = 1024;

/// A record's literals for the [`comparable_columns`]; empty where its value is not known.
#[derive(Clone, Debug)]
pub(crate) struct Sample {
    pub(crate) position: u64,
    pub(crate) cells: Row,
}

/// The columns whose values the server compares exactly, those of the first key first.
pub(crate) fn comparable_columns(table: &Table) -> Vec<usize> {
    let key = table.keys.first().map_or(&[][..], Vec::as_slice);
    let others = (0..table.columns.len()).filter(|index| !key.contains(index));
    let compares = |index: &usize| match &table.columns[*index].ty {
        Type::Decimal(digits) => digits.precision <= 38,
        Type::Boolean | Type::Integer { .. } | Type::Year | Type::Date | Type::DateTime { .. } => {
            true
        }
        Type::Text(_) | Type::Enum(_) => true,
        _ => false,
    };
    key.iter().copied().chain(others).filter(compares).take(MAX_COLUMNS).collect()
}

/// Takes samples from one input's rows.
pub(crate) struct Sampler<'a> {
    table: &'a Table,
    /// Each comparable column, with its cell in a row if the input gives its value.
    cells: Vec<(usize, Option<usize>)>,
}

impl<'a> Sampler<'a> {
    pub(crate) fn new(table: &'a Table, encoder: &RowEncoder<'_>) -> Self {
        let cell = |column: usize| {
            let is_given = !matches!(encoder.mapping.origins[column], Origin::Computed(_));
            (
                column,
                encoder.columns.iter().position(|listed| *listed == column).filter(|_| is_given),
            )
        };
        Self { table, cells: comparable_columns(table).into_iter().map(cell).collect() }
    }

    pub(crate) fn take(&self, position: u64, row: &Row) -> Sample {
        let literal = |(column, cell): &(usize, Option<usize>)| {
            let column = &self.table.columns[*column];
            match cell.map(|cell| row.cell(cell)) {
                Some(text) if text.len() > MAX_LITERAL || column.leaves_to_server(text) => "",
                Some(text) if column.ty.is_number() => quote::bare(text),
                text => text.unwrap_or_default(),
            }
        };
        Sample { position, cells: Row::of(self.cells.iter().map(literal)) }
    }
}

/// Keeps the rows with the smallest digests: a spread that every run agrees on.
pub(super) struct Scatter {
    kept: Vec<(u64, Sample)>,
    size: usize,
    threshold: u64,
}

impl Scatter {
    pub(super) fn new(size: usize) -> Self {
        Self { kept: Vec::new(), size, threshold: if size == 0 { 0 } else { u64::MAX } }
    }

    #[inline]
    pub(super) fn offer(&mut self, digest: u64, take: impl FnOnce() -> Sample) {
        if digest < self.threshold {
            self.kept
                .insert(self.kept.partition_point(|(kept, _)| *kept < digest), (digest, take()));
            self.kept.truncate(self.size);
            if self.kept.len() == self.size {
                self.threshold = self.kept[self.size - 1].0;
            }
        }
    }

    pub(super) fn into_samples(self) -> impl Iterator<Item = Sample> {
        self.kept.into_iter().map(|(_, sample)| sample)
    }
}
