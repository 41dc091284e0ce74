//! Turns each record of one input into a row of cells.

use std::hint::cold_path;

use super::cell::{Encoder, SourceFacts};
use super::expression::{self, Argument};
use super::row::MAX_TEXT_BYTES;
use super::{CellKind, Cells, RecordKey, TableEncoder, shape};
use crate::mapping::{Mapping, Origin, Part};
use crate::model::error::Result;
use crate::model::record::{Field, Kind, Record};
use crate::model::report::Reject;
use crate::model::schema::{Column, Type};
use crate::source::{Declared, Input, Layout, Printing};
use crate::value;
use crate::value::spelling::{Place, Reading, Spelling};

/// How much of a refused value is kept for the report.
const MAX_REJECTED_CHARS: usize = 1000;

/// What a cell is where its record lacks the field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lacking {
    /// What the column gives a new row.
    Filled,
    Absent,
}

/// Encodes the records of one input.
pub(crate) struct RowEncoder<'a> {
    pub(super) shared: &'a TableEncoder,
    pub(crate) mapping: Mapping<'a>,
    /// One encoder for each column of the table.
    pub(super) encoders: Vec<Encoder<'a>>,
    /// The columns that a row has cells for.
    pub(crate) columns: Vec<usize>,
    /// For each column of the table, whether any record gave it a value.
    pub(crate) supplied: Vec<bool>,
    /// A hash of the target columns and the options that shape values.
    pub(crate) shape: u32,
    /// The `name=value` folders that give the input's rows values, as a path.
    pub(crate) folders: String,
    /// What each record's digest is multiplied by. It tells equal files in two partitions'
    /// folders apart, since their rows differ.
    pub(crate) salt: u64,
    /// How many values of accepted records were a marker such as `NA`.
    pub(crate) null_markers: u64,
    /// Some record has given the whole key of a change.
    pub(crate) has_given_key: bool,
    /// How many records have been seen, the current one included.
    records: u64,
}

impl<'a> RowEncoder<'a> {
    /// `settled` has the readings of an earlier pass, by column, or is empty.
    pub(crate) fn new(
        shared: &'a TableEncoder,
        input: &'a Input,
        layout: &Layout,
        settled: &[Option<Reading>],
    ) -> Result<Self> {
        let table = &shared.table;
        let mut mapping = shared
            .mapper
            .resolve(input, layout, table)
            .map_err(|reason| input.fault(layout.line, reason))?;

        let mut encoders = Vec::new();
        for (index, column) in table.columns.iter().enumerate() {
            let origin = &mapping.origins[index];
            check_printing(column, origin, layout).map_err(|reason| input.fault(1, reason))?;

            let source = SourceFacts {
                semicolons: layout.semicolons,
                is_typed: layout.is_typed,
                has_raw_bits: layout.has_raw_bits && column.declared.starts_with("bit("),
                is_binary: is_declared_binary(origin, layout),
                settled: settled.get(index).copied().flatten(),
            };
            encoders.push(Encoder::new(column, &shared.rules, source));
        }

        let shape = shape::shape(shared, &mapping, layout);
        let folders = shape::folder_path(&mapping);
        let salt = shape::salt(&folders);

        // The file's path says where a row came from, not what it is. So it must be added only
        // now, after the shape has been hashed.
        if let Some(column) = shared.mapper.file_column {
            mapping.origins[column] = Origin::Constant(input.to_string(), Kind::Quoted);
        }

        let has_cell = |index: &usize| !matches!(mapping.origins[*index], Origin::Absent);
        let columns = (0..table.columns.len()).filter(has_cell).collect();

        Ok(Self {
            shared,
            mapping,
            encoders,
            columns,
            supplied: vec![false; table.columns.len()],
            shape,
            folders,
            salt,
            null_markers: 0,
            has_given_key: false,
            records: 0,
        })
    }

    /// What the values have shown so far, for each column of the table.
    pub(crate) fn spellings(&self) -> impl Iterator<Item = &Spelling> {
        self.encoders.iter().map(|encoder| &encoder.spelling)
    }

    /// Fills `row` and returns true, or returns false if `--where` leaves the record out. So is a
    /// record that gives this key, since it is a change and no row to add.
    #[inline]
    pub(crate) fn encode(
        &mut self,
        record: &Record<'_>,
        key: Option<&RecordKey>,
        row: &mut Cells,
    ) -> Result<bool, Box<Reject>> {
        self.counting(|encoder| {
            encoder.bind(record)?;

            let is_change = key.is_some_and(|key| encoder.lacking_part(record, key).is_none());
            if is_change || !encoder.is_selected(record)? {
                return Ok(false);
            }

            encoder.fill(record, row, Lacking::Filled)?;
            Ok(true)
        })
    }

    /// Reads the next record with this function.
    #[inline]
    pub(super) fn counting<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, Box<Reject>>,
    ) -> Result<T, Box<Reject>> {
        self.records += 1;

        let encoded = read(self);
        if encoded.is_err() {
            self.forget_record();
        }
        encoded
    }

    /// A refused record must not decide how the others are read.
    pub(super) fn forget_record(&mut self) {
        for encoder in &mut self.encoders {
            encoder.spelling.forget_proofs_of(self.records);
        }
    }

    #[inline]
    pub(super) fn bind(&mut self, record: &Record<'_>) -> Result<(), Box<Reject>> {
        if let Some(reason) = record.fault {
            return Err(Reject::of_row(reason));
        }
        self.mapping.bind(record)
    }

    #[inline]
    pub(super) fn is_selected(&mut self, record: &Record<'_>) -> Result<bool, Box<Reject>> {
        match &self.shared.mapper.filter {
            Some(filter) => filter.selects(&mut |name| self.tested_value(record, name)),
            None => Ok(true),
        }
    }

    #[inline(always)]
    pub(super) fn fill(
        &mut self,
        record: &Record<'_>,
        row: &mut Cells,
        lacking: Lacking,
    ) -> Result<(), Box<Reject>> {
        row.clear();

        let mut null_markers = 0;
        for place in 0..self.columns.len() {
            let is_marker = self.push_cell(record, self.columns[place], row, lacking)?;
            null_markers += u64::from(is_marker);
        }

        if row.text.len() > MAX_TEXT_BYTES {
            return Err(Reject::of_row(
                "takes more than the limit of 256 MiB as SQL",
            ));
        }
        self.null_markers += null_markers;
        Ok(())
    }

    /// Adds one column's cell to `row`, and says whether its field was a marker such as `NA`.
    #[inline(always)]
    pub(super) fn push_cell(
        &mut self,
        record: &Record<'_>,
        index: usize,
        row: &mut Cells,
        lacking: Lacking,
    ) -> Result<bool, Box<Reject>> {
        // Without the `cold_path` hints, this match costs every cell an indirect jump.
        let field = match &self.mapping.origins[index] {
            Origin::Field(slot) => self.mapping.field(record, *slot),
            Origin::Constant(text, kind) => {
                cold_path();
                Field::new(text, *kind)
            }
            Origin::Absent => {
                cold_path();
                Field::MISSING
            }
            Origin::Computed(parts) => {
                cold_path();
                self.push_expression(index, parts, record, row, lacking)?;
                self.supplied[index] = true;
                return Ok(false);
            }
        };

        let is_missing = field.kind == Kind::Missing;
        self.supplied[index] |= !is_missing;
        if is_missing && lacking == Lacking::Absent {
            row.end_cell(CellKind::Absent);
            return Ok(false);
        }

        let place = self.place_of(record);
        let encoder = &mut self.encoders[index];
        encoder.spelling.place = place;
        let kind = encoder
            .write(field, &mut row.text)
            .map_err(|reason| refusal(encoder.column, field, reason))?;

        // A row that leaves its id to the server keeps the one that it has.
        let keeps_id = kind == CellKind::Generated && lacking == Lacking::Absent;
        row.end_cell(if keeps_id { CellKind::Absent } else { kind });

        Ok(kind != CellKind::Value && value::is_null_marker(field.text.trim()))
    }

    /// The place of the record that is being encoded.
    #[inline]
    pub(super) fn place_of(&self, record: &Record<'_>) -> Place {
        Place {
            line: record.line,
            record: self.records,
        }
    }

    /// Adds the cell of a computed column to `row`.
    fn push_expression(
        &self,
        column: usize,
        parts: &[Part],
        record: &Record<'_>,
        row: &mut Cells,
        lacking: Lacking,
    ) -> Result<(), Box<Reject>> {
        let mut kind = CellKind::Expression;
        if lacking == Lacking::Absent && self.lacks_fields_of(column, parts, record)? {
            kind = CellKind::Absent;
        }

        let argument_in = |slot| Argument {
            field: self.mapping.field(record, slot),
            may_be_date: self.may_hold_dates(slot, column),
        };
        expression::write(parts, argument_in, &self.shared.rules, &mut row.text)
            .map_err(Reject::of_row)?;
        row.end_cell(kind);
        Ok(())
    }

    /// Whether a record lacks all the fields of an expression. It is refused if it lacks only some,
    /// since a result from half of them could replace the stored one.
    fn lacks_fields_of(
        &self,
        column: usize,
        parts: &[Part],
        record: &Record<'_>,
    ) -> Result<bool, Box<Reject>> {
        let (mut lacks_any, mut has_any) = (false, false);
        for part in parts {
            if let Part::Field(slot) = part {
                let is_missing = self.mapping.field(record, *slot).kind == Kind::Missing;
                lacks_any |= is_missing;
                has_any |= !is_missing;
            }
        }

        if lacks_any && has_any {
            let reason = "is computed from several fields, and the record lacks some of them; give each, as null if it has no value";
            let column = self.encoders[column].column;
            return Err(refusal(column, Field::MISSING, reason.into()));
        }
        Ok(lacks_any)
    }

    /// Whether anything suggests dates in a slot that the expression of `computed_column` uses.
    fn may_hold_dates(&self, slot: usize, computed_column: usize) -> bool {
        let columns = &self.shared.table.columns;
        if !self.shared.rules.date_formats.is_empty() || columns[computed_column].ty.is_date() {
            return true;
        }

        // The same field may also go to a date column as it is.
        let is_this_slot = |origin: &Origin| matches!(origin, Origin::Field(own) if *own == slot);
        let mut targets = self.mapping.origins.iter().zip(columns);
        targets.any(|(origin, column)| is_this_slot(origin) && column.ty.is_date())
    }
}

/// The reject for a field that its column has refused.
pub(super) fn refusal(column: &Column, field: Field<'_>, reason: String) -> Box<Reject> {
    let value = match field.kind {
        Kind::Missing => None,
        Kind::Null => Some("null".to_owned()),
        _ => Some(field.text.chars().take(MAX_REJECTED_CHARS).collect()),
    };

    Box::new(Reject {
        column: Some(column.name.clone()),
        column_type: Some(column.declared.clone()),
        value,
        reason,
        ..Reject::default()
    })
}

fn is_declared_binary(origin: &Origin, layout: &Layout) -> bool {
    let Origin::Field(slot) = origin else {
        return false;
    };
    layout.declared.get(*slot) == Some(&Some(Declared::Binary))
}

/// Fails if the input is a query whose server prints this column's field in an unreliable form.
fn check_printing(column: &Column, origin: &Origin, layout: &Layout) -> Result<(), String> {
    let Origin::Field(slot) = origin else {
        return Ok(());
    };
    let Some(query_column) = layout.query_columns.get(*slot) else {
        return Ok(());
    };

    let name = &column.name;
    match (query_column.printing, &column.ty) {
        (Printing::Loose | Printing::Escaped, Type::Opaque { function }) => Err(format!(
            "the source does not print values for `{name}`; select what they are made from, and pass --columns '{name} = {function}({name})'"
        )),
        (Printing::Loose, ty) if ty.may_nest_text() => Err(format!(
            "the source prints the strings of a list, map or struct without escapes; select CAST(... AS JSON) for `{name}`"
        )),
        _ => Ok(()),
    }
}
