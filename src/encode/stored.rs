//! Reads a table's rows back. They go through the same encoders as an input's, so that equal
//! values get equal cells.

use super::cell::{Checked, Encoder, SourceFacts};
use super::row::MAX_TEXT_BYTES;
use super::rules::AS_PRINTED;
use super::{CellKind, Cells};
use crate::model::record::{Field, Kind, Record};
use crate::model::schema::{Column, Table, Type, Zone};

/// Encodes the rows that a server prints for some columns of a table.
pub(crate) struct StoredEncoder<'a> {
    encoders: Vec<Encoder<'a>>,
}

impl<'a> StoredEncoder<'a> {
    pub(crate) fn new(table: &'a Table, columns: &[usize]) -> Self {
        let source = SourceFacts {
            is_typed: true,
            ..SourceFacts::default()
        };
        let encoder_for = |index: &usize| Encoder::new(&table.columns[*index], &AS_PRINTED, source);
        Self {
            encoders: columns.iter().map(encoder_for).collect(),
        }
    }

    /// Fills `row` from the record's first fields. The error is the index of a field that cannot
    /// be read, or the number of columns if the row is longer than any input's can be.
    #[inline]
    pub(crate) fn encode(&mut self, record: &Record<'_>, row: &mut Cells) -> Result<(), usize> {
        row.clear();
        for (index, (encoder, field)) in self.encoders.iter_mut().zip(record.fields()).enumerate() {
            if field.kind == Kind::Null {
                row.end_cell(CellKind::Null);
            } else {
                write_printed(encoder, field, &mut row.text).map_err(|_| index)?;
                row.end_cell(CellKind::Value);
            }
        }

        if row.text.len() > MAX_TEXT_BYTES {
            return Err(self.encoders.len());
        }
        Ok(())
    }

    /// As `encode`, but a field that cannot be read is an absent cell.
    #[inline]
    pub(crate) fn encode_readable(&mut self, record: &Record<'_>, row: &mut Cells) {
        row.clear();

        for (encoder, field) in self.encoders.iter_mut().zip(record.fields()) {
            let start = row.text.len();
            if field.kind == Kind::Null {
                row.end_cell(CellKind::Null);
            } else if write_printed(encoder, field, &mut row.text).is_ok()
                && row.text.len() <= MAX_TEXT_BYTES
            {
                row.end_cell(CellKind::Value);
            } else {
                row.text.truncate(start);
                row.end_cell(CellKind::Absent);
            }
        }
    }
}

/// A constant default as its cell, or `None` if it is not a value that the column could be given.
pub(crate) fn default_cell(column: &Column, printed: &str) -> Option<String> {
    let mut encoder = Encoder::new(column, &AS_PRINTED, SourceFacts::default());
    let mut cell = String::new();
    write_printed(&mut encoder, Field::new(printed, Kind::Quoted), &mut cell).ok()?;
    Some(cell)
}

/// Writes a value that a server printed. Fails if it is not one that an input could give.
#[inline]
fn write_printed(encoder: &mut Encoder<'_>, field: Field<'_>, out: &mut String) -> Checked {
    let ty = &encoder.column.ty;
    if matches!(ty, Type::Text(_)) && field.kind != Kind::Bytes {
        out.push_str(field.text);
        return Ok(());
    }
    if !ty.is_number() && !ty.is_date() {
        return encoder.value(ty, field, out);
    }

    // A server prints numbers and dates in no local spelling.
    let exact = Field::new(field.text, Kind::Exact);

    // A TIMESTAMP is printed in the session's zone, as it was written, and needs no conversion.
    if let Type::DateTime {
        precision,
        zone: Zone::Session { .. },
    } = *ty
    {
        let without_zone = Type::DateTime {
            precision,
            zone: Zone::None,
        };
        return encoder.value(&without_zone, exact, out);
    }
    encoder.value(ty, exact, out)
}
