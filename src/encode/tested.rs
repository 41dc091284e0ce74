//! The values that a condition tests. A field is read by its column's type, where it has a column.

use super::record::refusal;
use super::{Cell, CellKind, RowEncoder, expression};
use crate::mapping::filter::Value;
use crate::mapping::{Origin, Tested};
use crate::model::error::shown;
use crate::model::record::{Field, Kind, Record};
use crate::model::report::Reject;
use crate::model::schema::Type;
use crate::value::number::Number;
use crate::value::{self, date};

impl RowEncoder<'_> {
    /// The value of one of the mapper's tested names in this record. `name` is an index among those.
    pub(super) fn tested_value(
        &mut self,
        record: &Record<'_>,
        name: usize,
    ) -> Result<Value, Box<Reject>> {
        let tested = &self.mapping.tested[name];
        let computed = self.computed_text(tested, record).map_err(Reject::of_row)?;
        let field = match (&tested.origin, &computed) {
            (Origin::Field(slot), _) => self.mapping.field(record, *slot),
            (Origin::Constant(text, kind), _) => Field::new(text, *kind),
            (Origin::Absent | Origin::Computed(_), Some(text)) => Field::new(text, Kind::Exact),
            (Origin::Absent | Origin::Computed(_), None) => Field::MISSING,
        };
        if field.kind == Kind::Missing {
            return Ok(Value::Null);
        }

        let Some(column) = tested.column else {
            return self.value_without_column(field, name);
        };
        let place = self.place_of(record);
        let encoder = &mut self.encoders[column];
        if encoder.is_null(field) {
            return Ok(Value::Null);
        }
        if is_compared_as_text(&encoder.column.ty) {
            return Ok(Value::Text(field.text.to_owned()));
        }

        let mut cell = String::new();
        encoder.spelling.place = place;
        encoder
            .write(field, &mut cell)
            .map_err(|reason| refusal(encoder.column, field, reason))?;
        value_of_cell(&encoder.column.ty, cell)
    }

    /// The result of a computed column's arithmetic. `None` if it is NULL, or if there is none.
    fn computed_text(
        &self,
        tested: &Tested,
        record: &Record<'_>,
    ) -> Result<Option<String>, String> {
        let Some(arithmetic) = &tested.arithmetic else {
            return Ok(None);
        };

        let operand_in =
            |slot| expression::operand(self.mapping.field(record, slot), &self.shared.rules);
        let result = arithmetic.value(&operand_in)?;
        Ok(result.map(|number| number.to_plain_string()))
    }

    /// With no column to give a type, a field is a number only if its source says so.
    fn value_without_column(&self, field: Field<'_>, name: usize) -> Result<Value, Box<Reject>> {
        if self.shared.rules.is_null_as_text(field) {
            return Ok(Value::Null);
        }
        if field.kind == Kind::Exact && Number::parse(field.text).is_some() {
            return Ok(Value::Number(field.text.to_owned()));
        }

        // An empty `deleted_at` marks no delete, though it would be a value in a column of text.
        if let Some((condition, own)) = self.shared.mapper.deleting_condition(name) {
            let text = field.text.trim();
            let is_blank =
                text.is_empty() || text.eq_ignore_ascii_case("null") || value::is_null_marker(text);

            // An unknown comparison would have a sync delete the row, and a feed keep it.
            let is_mark = self.shared.mapper.tested.of_deletes.contains(&name);
            let is_null = is_blank
                && (condition.tests_for_null(own)
                    || (is_mark && !condition.names_text(field.text)));
            if is_null {
                return Ok(Value::Null);
            }

            if condition.orders(own) && date::looks_local(text) {
                return Err(Reject::of_row(format!(
                    "a condition would compare the date {} as a text, since no column gives it a type; write it as YYYY-MM-DD",
                    shown(text)
                )));
            }
        }
        Ok(Value::Text(field.text.to_owned()))
    }
}

/// The value that a condition sees in a cell of this type.
pub(crate) fn stored_value(ty: &Type, cell: Cell<'_>) -> Result<Value, Box<Reject>> {
    if cell.kind == CellKind::Null {
        Ok(Value::Null)
    } else if !cell.is_known() {
        Ok(Value::Lacking)
    } else if is_compared_as_text(ty) {
        Ok(Value::Text(cell.text.to_owned()))
    } else {
        value_of_cell(ty, cell.text.to_owned())
    }
}

fn is_compared_as_text(ty: &Type) -> bool {
    !ty.is_number() && !ty.is_date() && !matches!(ty, Type::Boolean | Type::Time { .. })
}

fn value_of_cell(ty: &Type, cell: String) -> Result<Value, Box<Reject>> {
    match ty {
        Type::Date | Type::DateTime { .. } => match cell.parse() {
            Ok(moment) => Ok(Value::Moment(moment)),
            Err(_) => Err(Reject::of_row(format!(
                "a condition cannot compare {}",
                shown(&cell)
            ))),
        },
        Type::Time { .. } => Ok(Value::Span(cell)),
        // A FLOAT's cell has more digits than the field had, so it is shortened again.
        Type::Float { single: true, .. } => match cell.parse::<f32>() {
            Ok(float) => Ok(Value::Number(float.to_string())),
            Err(_) => Ok(Value::Number(cell)),
        },
        _ => Ok(Value::Number(cell)),
    }
}
