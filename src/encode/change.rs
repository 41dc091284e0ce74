//! Turns a record into a change by key: what it does to its key, and the cells that it gives.

use super::expression::is_repeatable;
use super::rank::end_of_repeated_hour;
use super::record::{Lacking, refusal};
use super::{CellKind, Cells, Rank, RowEncoder};
use crate::mapping::filter::Value;
use crate::mapping::{Origin, Purpose};
use crate::model::record::{Field, Kind, Record};
use crate::model::report::Reject;
use crate::model::schema::{Type, Zone};

/// What a record does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    /// It gives values to the row of its key.
    #[default]
    Upsert,
    Delete,
    /// It was refused. Its key still counts as one that the input has.
    Refused,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Change {
    pub(crate) role: Role,
    /// One for each of the encoder's columns, and `Absent` where the record gives nothing.
    pub(crate) cells: Cells,
    pub(crate) rank: Rank,
}

/// What has become of a record that was not refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Encoded {
    Unselected,
    /// It lacks a part of its key, so it can only be a new row. Its cells are those of one.
    Keyless,
    Change,
}

/// The key by which records find their rows.
#[derive(Clone, Debug)]
pub(crate) struct RecordKey {
    pub(crate) columns: Vec<usize>,
    /// A record that lacks a part of the key is a new row. Otherwise it is refused.
    pub(crate) is_optional: bool,
}

impl RowEncoder<'_> {
    /// A change is of use only if [`Encoded::Change`] is returned.
    #[inline]
    pub(crate) fn encode_change(
        &mut self,
        record: &Record<'_>,
        key: &RecordKey,
        change: &mut Change,
    ) -> Result<Encoded, Box<Reject>> {
        self.counting(|encoder| encoder.read_change(record, key, change))
    }

    #[inline]
    fn read_change(
        &mut self,
        record: &Record<'_>,
        key: &RecordKey,
        change: &mut Change,
    ) -> Result<Encoded, Box<Reject>> {
        self.bind(record)?;

        let is_delete = self.is_delete(record)?;
        let is_selected = if is_delete && !self.shared.mapper.has_whole_deletes {
            self.may_be_selected(record)?
        } else {
            self.is_selected(record)?
        };
        if !is_selected {
            return Ok(Encoded::Unselected);
        }

        if let Some(column) = self.lacking_part(record, key) {
            if !key.is_optional {
                return Err(self.refusal_for_key(record, column));
            }
            if let Some(reason) = &self.mapping.unfilled {
                return Err(Reject::of_row(reason));
            }
            self.fill(record, &mut change.cells, Lacking::Filled)?;
            return Ok(Encoded::Keyless);
        }
        self.has_given_key = true;

        if is_delete {
            change.role = Role::Delete;
            self.fill_key(record, key, &mut change.cells)?;
        } else {
            change.role = Role::Upsert;
            if self.shared.mapper.fixed_columns {
                self.fill(record, &mut change.cells, Lacking::Filled)?;
                for &column in &self.columns {
                    self.supplied[column] = true;
                }
            } else {
                self.fill(record, &mut change.cells, Lacking::Absent)?;
            }
        }

        self.read_rank(record, &mut change.rank)?;
        Ok(Encoded::Change)
    }

    /// Reads only the key of a record that was refused. Returns false if that cannot be read either.
    pub(crate) fn encode_refused(
        &mut self,
        record: &Record<'_>,
        key: &RecordKey,
        change: &mut Change,
    ) -> bool {
        change.role = Role::Refused;
        change.rank.clear();

        let is_read = self.bind(record).is_ok()
            && self.lacking_part(record, key).is_none()
            && self.fill_key(record, key, &mut change.cells).is_ok();
        self.forget_record();
        is_read
    }

    /// Whether any record of this input could give the key.
    pub(crate) fn may_give(&self, key: &[usize]) -> bool {
        key.iter()
            .all(|column| match &self.mapping.origins[*column] {
                Origin::Absent => false,
                Origin::Computed(parts) => is_repeatable(parts),
                Origin::Field(_) | Origin::Constant(..) => true,
            })
    }

    /// The first column of the key for which the record gives no value. One that the server draws
    /// is none, since it could match a stored row only by chance.
    #[inline]
    pub(super) fn lacking_part(&self, record: &Record<'_>, key: &RecordKey) -> Option<usize> {
        key.columns.iter().copied().find(|&column| {
            if let Origin::Computed(parts) = &self.mapping.origins[column] {
                return !is_repeatable(parts);
            }
            let field = self.plain_field(record, column);
            field.kind == Kind::Missing || self.encoders[column].is_null(field)
        })
    }

    fn refusal_for_key(&self, record: &Record<'_>, column: usize) -> Box<Reject> {
        let field = self.plain_field(record, column);
        let reason = if matches!(self.mapping.origins[column], Origin::Computed(_)) {
            "is computed in a way that may give another key each time"
        } else if field.kind == Kind::Missing {
            "is missing, and a change needs its whole key"
        } else {
            "stands for NULL, and a change needs its whole key"
        };
        refusal(self.encoders[column].column, field, reason.into())
    }

    /// The field of a column that is not computed.
    #[inline]
    fn plain_field<'s>(&'s self, record: &Record<'s>, column: usize) -> Field<'s> {
        match &self.mapping.origins[column] {
            Origin::Field(slot) => self.mapping.field(record, *slot),
            Origin::Constant(text, kind) => Field::new(text, *kind),
            Origin::Absent | Origin::Computed(_) => Field::MISSING,
        }
    }

    /// Fills in the key, and the sequence value by which a delete wins. No other field is looked at.
    fn fill_key(
        &mut self,
        record: &Record<'_>,
        key: &RecordKey,
        row: &mut Cells,
    ) -> Result<(), Box<Reject>> {
        row.clear();

        for place in 0..self.columns.len() {
            let column = self.columns[place];
            let encoder = &self.encoders[column];
            let is_sequence_value =
                encoder.column.is_sequence && !encoder.is_null(self.plain_field(record, column));

            if is_sequence_value || key.columns.contains(&column) {
                self.push_cell(record, column, row, Lacking::Absent)?;
            } else {
                row.end_cell(CellKind::Absent);
            }
        }
        Ok(())
    }

    #[inline]
    fn is_delete(&mut self, record: &Record<'_>) -> Result<bool, Box<Reject>> {
        let mapper = &self.shared.mapper;
        let Some(condition) = &mapper.delete_when else {
            return Ok(false);
        };

        self.mapping.check_marks(record)?;
        let first = mapper.tested.of_deletes.start;
        condition.selects(&mut |name| self.tested_value(record, first + name))
    }

    /// A delete often has only its key. So `--where` leaves it out only for the fields that it has.
    fn may_be_selected(&mut self, record: &Record<'_>) -> Result<bool, Box<Reject>> {
        let Some(filter) = &self.shared.mapper.filter else {
            return Ok(true);
        };

        filter.may_select(&mut |name| {
            Ok(match self.tested_value(record, name) {
                Ok(Value::Null) | Err(_) => Value::Lacking,
                Ok(Value::Text(text)) if text.is_empty() => Value::Lacking,
                Ok(value) => value,
            })
        })
    }

    #[inline]
    fn read_rank(&mut self, record: &Record<'_>, rank: &mut Rank) -> Result<(), Box<Reject>> {
        rank.clear();

        let mut finer = Rank::default();
        let tested = &self.shared.mapper.tested;
        for index in tested.of_order.clone() {
            let name = &tested.all[index];
            let mut value = self.tested_value(record, index)?;
            if name.purpose == Purpose::Sequence && value == Value::Null {
                continue;
            }
            if name.purpose == Purpose::OrderBy {
                self.refine(record, index, &mut value, &mut finer);
            }

            rank.push(&value).map_err(|reason| {
                Reject::of_row(format!(
                    "the field `{}` of --order-by {reason}",
                    name.folded
                ))
            })?;
        }

        rank.bytes.extend(finer.bytes);
        Ok(())
    }

    /// A column may keep less of the order than its field has: by rounding, or in the hour that a
    /// zone's clocks go through twice. The field's own value then goes to `finer`, to break ties.
    fn refine(&self, record: &Record<'_>, name: usize, value: &mut Value, finer: &mut Rank) {
        let rules = &self.shared.rules;
        let tested = &self.mapping.tested[name];
        let (Some(column), Origin::Field(slot)) = (tested.column, &tested.origin) else {
            return;
        };
        let text = self.mapping.field(record, *slot).text;

        let mut has_lost_order = rules.round && !matches!(value, Value::Text(_));
        let keeps_no_offset = matches!(
            self.encoders[column].column.ty,
            Type::DateTime {
                zone: Zone::None,
                ..
            }
        );
        if keeps_no_offset
            && let (Value::Moment(reading), Some(zone)) = (&mut *value, &rules.zone)
            && let Some(end) = end_of_repeated_hour(*reading, text, zone)
        {
            *reading = end;
            has_lost_order = true;
        }

        // A field that only its column can read leaves the tie to the order of the input.
        if has_lost_order {
            _ = finer.push(&Value::Text(text.to_owned()));
        }
    }
}
