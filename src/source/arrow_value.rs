//! One Arrow value as a field: scalars as exact text, and lists, maps and structs as JSON.

use std::fmt::Write;
use std::ops::Range;

use arrow::array::{Array, AsArray, OffsetSizeTrait};
use arrow::datatypes::{
    ArrowNativeType, DataType, TimeUnit, TimestampMicrosecondType, TimestampMillisecondType,
    TimestampNanosecondType, TimestampSecondType,
};
use arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::record::{Field, Fields, Kind};
use crate::value::number::Number;
use crate::value::{date_format, json};

#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub(super) array: &'a dyn Array,
    /// The same column with its INT96 timestamps in wrapping nanoseconds.
    pub(super) in_nanos: Option<&'a dyn Array>,
    pub(super) row: usize,
}

fn span<O: OffsetSizeTrait>(offsets: &[O], row: usize) -> Range<usize> {
    offsets[row].as_usize()..offsets[row + 1].as_usize()
}

impl<'a> Cell<'a> {
    fn inner(self, child: impl Fn(&'a dyn Array) -> &'a dyn Array, row: usize) -> Self {
        Self { array: child(self.array), in_nanos: self.in_nanos.map(child), row }
    }

    pub(super) fn push(self, fields: &mut Fields) -> Result<(), String> {
        let Self { array, row, .. } = self;
        match array.data_type() {
            ty if *ty == DataType::Null || array.is_null(row) => fields.push(Field::NULL),
            DataType::Utf8 => {
                fields.push(Field::new(array.as_string::<i32>().value(row), Kind::Quoted))
            }
            DataType::LargeUtf8 => {
                fields.push(Field::new(array.as_string::<i64>().value(row), Kind::Quoted))
            }
            DataType::Utf8View => {
                fields.push(Field::new(array.as_string_view().value(row), Kind::Quoted))
            }
            DataType::Binary => fields.push_bytes(array.as_binary::<i32>().value(row)),
            DataType::LargeBinary => fields.push_bytes(array.as_binary::<i64>().value(row)),
            DataType::BinaryView => fields.push_bytes(array.as_binary_view().value(row)),
            DataType::FixedSizeBinary(_) => {
                fields.push_bytes(array.as_fixed_size_binary().value(row))
            }
            DataType::Dictionary(..) => {
                let key = array.slice(row, 1).as_any_dictionary().normalized_keys()[0];
                return self.inner(|array| array.as_any_dictionary().values(), key).push(fields);
            }
            ty if ty.is_nested() => {
                self.write_nested(&mut fields.text)?;
                fields.end_field(Kind::Nested);
            }
            _ => {
                self.write_scalar(&mut fields.text)?;
                fields.end_field(Kind::Exact);
            }
        }
        Ok(())
    }

    fn write_scalar(self, out: &mut String) -> Result<(), String> {
        let Self { array, row, .. } = self;
        let DataType::Timestamp(unit, zone) = array.data_type() else {
            let formatter =
                ArrayFormatter::try_new(array, &FormatOptions::new().with_display_error(false));
            return formatter
                .and_then(|formatter| formatter.value(row).write(out))
                .map_err(|fault| format!("cannot be read: {fault}"));
        };
        let nanos = match unit {
            TimeUnit::Second => {
                i128::from(array.as_primitive::<TimestampSecondType>().value(row)) * 1_000_000_000
            }
            TimeUnit::Millisecond => {
                i128::from(array.as_primitive::<TimestampMillisecondType>().value(row)) * 1_000_000
            }
            TimeUnit::Nanosecond => {
                i128::from(array.as_primitive::<TimestampNanosecondType>().value(row))
            }
            TimeUnit::Microsecond => {
                let micros = array.as_primitive::<TimestampMicrosecondType>().value(row);
                let wrapped =
                    self.in_nanos.and_then(AsArray::as_primitive_opt::<TimestampNanosecondType>);
                let finer = wrapped
                    .map_or(0, |nanos| nanos.value(row).wrapping_sub(micros.wrapping_mul(1000)));
                i128::from(micros) * 1000 + i128::from(finer)
            }
        };
        let civil = date_format::after(date_format::UNIX_EPOCH, Some(nanos))?;
        // With a zone, the number is an instant, whichever zone that is.
        write!(out, "{} {}{}", civil.date(), civil.time(), if zone.is_some() { "Z" } else { "" })
            .map_err(|fault| fault.to_string())
    }

    fn write_nested(self, out: &mut String) -> Result<(), String> {
        let Self { array, row, .. } = self;
        let list = |rows: Range<usize>, items: fn(&'a dyn Array) -> &'a dyn Array| {
            rows.map(|row| Ok((None, self.inner(items, row)))).collect::<Result<Vec<_>, String>>()
        };
        let (brackets, items) = match array.data_type() {
            DataType::List(_) => (
                "[]",
                list(span(array.as_list::<i32>().value_offsets(), row), |array| {
                    array.as_list::<i32>().values()
                })?,
            ),
            DataType::LargeList(_) => (
                "[]",
                list(span(array.as_list::<i64>().value_offsets(), row), |array| {
                    array.as_list::<i64>().values()
                })?,
            ),
            DataType::FixedSizeList(_, size) => (
                "[]",
                list(row * size.as_usize()..(row + 1) * size.as_usize(), |array| {
                    array.as_fixed_size_list().values()
                })?,
            ),
            DataType::Map(..) => {
                let entry = |row| {
                    let key = self.inner(|array| array.as_map().keys(), row).to_json()?;
                    let key = if key.starts_with('"') { key } else { json::string(&key) };
                    Ok((Some(key), self.inner(|array| array.as_map().values(), row)))
                };
                (
                    "{}",
                    span(array.as_map().value_offsets(), row)
                        .map(entry)
                        .collect::<Result<_, String>>()?,
                )
            }
            DataType::Struct(fields) => {
                let member = |(index, field): (usize, &arrow::datatypes::FieldRef)| {
                    (
                        Some(json::string(field.name())),
                        self.inner(|array| array.as_struct().column(index), row),
                    )
                };
                ("{}", fields.iter().enumerate().map(member).collect())
            }
            other => return Err(format!("has the type {other}, which rowferry does not read")),
        };
        out.push_str(&brackets[..1]);
        for (index, (key, item)) in items.into_iter().enumerate() {
            out.push_str(if index > 0 { "," } else { "" });
            if let Some(key) = key {
                *out += &key;
                out.push(':');
            }
            *out += &item.to_json()?;
        }
        out.push_str(&brackets[1..]);
        Ok(())
    }

    fn to_json(self) -> Result<String, String> {
        let mut fields = Fields::default();
        self.push(&mut fields)?;
        let Field { text, kind } = fields.record(0).field(0);
        Ok(match kind {
            Kind::Null => "null".to_owned(),
            Kind::Bytes => {
                return Err("holds bytes that are not text inside a list, map or struct".into());
            }
            Kind::Nested => text.to_owned(),
            Kind::Exact if matches!(text, "true" | "false") || Number::parse(text).is_some() => {
                text.to_owned()
            }
            _ => json::string(text),
        })
    }
}
