//! Decides when two cells hold the same value, and whether a server gives a value back unchanged.
//!
//! A cell's *identity* is a text that is the same for equal values. It is *exact* if the value
//! that the server gives back is sure to have that identity too.

use std::fmt::Write;

use super::float::Width;
use super::temporal::UTC_SUFFIX;
use super::{Cell, CellKind, Nested};
use crate::model::schema::{Type, Zone};
use crate::value::json::{self, Value};
use crate::value::number::Number;

/// Whether equal values of this type have equal cells, which every server gives back exactly.
pub(crate) fn is_plain(ty: &Type) -> bool {
    match ty {
        Type::Json { verbatim } => *verbatim,
        Type::DateTime { zone, .. } => *zone != Zone::Offset,
        Type::Float { .. } | Type::Uuid | Type::Variant { .. } | Type::Opaque { .. } => false,
        ty => !ty.is_nested(),
    }
}

/// A quicker identity than [`write()`] gives, for the floats that a server prints in full.
#[inline]
pub(crate) fn float_bits(ty: &Type, cell: &str) -> Option<u64> {
    let Type::Float {
        single,
        printed_digits: None,
        ..
    } = ty
    else {
        return None;
    };

    let width = if *single {
        Width::Single
    } else {
        Width::Double
    };
    Some(without_negative_zero(width.parse(cell)?).to_bits())
}

/// Writes a cell's identity, and returns whether it is exact. For a float that is not exact, the
/// identity is that of the value which the server gives back.
pub(crate) fn write(ty: &Type, cell: &str, out: &mut String) -> bool {
    let exactness = write_identity(ty, cell, out);
    exactness == Exactness::Exact
}

/// Whether two cells hold the same value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Likeness {
    Same,
    Different,
    /// One is not known, or the server may not give it back as it was sent.
    Unknown,
}

/// Compares a cell that is to be sent with one that is stored.
#[inline]
pub(crate) fn likeness(ty: &Type, given: Cell<'_>, stored: Cell<'_>) -> Likeness {
    if !given.is_known() || !stored.is_known() {
        return Likeness::Unknown;
    }

    let is_null = given.kind == CellKind::Null;
    if is_null != (stored.kind == CellKind::Null) {
        Likeness::Different
    } else if is_null || given.text == stored.text {
        Likeness::Same
    } else if is_plain(ty) {
        Likeness::Different
    } else {
        likeness_of_spellings(ty, given.text, stored.text)
    }
}

fn likeness_of_spellings(ty: &Type, given: &str, stored: &str) -> Likeness {
    let mut given_identity = String::new();
    let is_given_exact = write(ty, given, &mut given_identity);
    let mut stored_identity = String::new();
    let is_stored_exact = write(ty, stored, &mut stored_identity);

    if given_identity != stored_identity {
        return if is_given_exact {
            Likeness::Different
        } else {
            Likeness::Unknown
        };
    }

    // A document's identity has its numbers as doubles, and some servers keep more digits.
    let is_document = matches!(ty, Type::Json { .. });
    if (is_given_exact && is_stored_exact)
        || (is_document && numbers_in(given) == numbers_in(stored))
    {
        Likeness::Same
    } else {
        Likeness::Unknown
    }
}

/// The exact value of all that looks like a number in this text, in ascending order.
fn numbers_in(json: &str) -> Vec<Vec<u8>> {
    let mut numbers = Vec::new();
    for word in json.split([',', ':', ' ', '[', ']', '{', '}', '\t', '\r', '\n']) {
        if let Some(number) = Number::parse(word) {
            let mut bytes = Vec::new();
            number.write_sortable(&mut bytes);
            numbers.push(bytes);
        }
    }

    numbers.sort();
    numbers
}

/// The order makes the least of several parts' exactness that of the whole.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Exactness {
    MayChange,
    Exact,
}

impl Exactness {
    #[inline]
    fn exact_if(is_exact: bool) -> Self {
        if is_exact {
            Self::Exact
        } else {
            Self::MayChange
        }
    }
}

#[inline]
fn write_identity(ty: &Type, cell: &str, out: &mut String) -> Exactness {
    match ty {
        Type::Float {
            single,
            printed_digits,
            ..
        } => {
            let width = if *single {
                Width::Single
            } else {
                Width::Double
            };
            write_float(width, *printed_digits, cell, out)
        }
        Type::Json { verbatim: false } => write_document(cell, out),
        Type::Uuid => {
            let digits = cell.chars().filter(|c| *c != '-');
            out.extend(digits.map(|c| c.to_ascii_lowercase()));
            Exactness::Exact
        }
        Type::Array(_) | Type::Map(..) | Type::Struct(_) => write_nested(ty, cell, out),
        _ => {
            out.push_str(cell);
            // A time without an offset is not exact, because the server chooses its zone.
            Exactness::exact_if(is_plain(ty) || (ty.is_date() && cell.ends_with(UTC_SUFFIX)))
        }
    }
}

/// Turns -0 into 0, because not every server keeps them apart.
#[inline]
fn without_negative_zero(float: f64) -> f64 {
    float + 0.0
}

/// `printed_digits` is set where the server prints fewer digits than it keeps.
fn write_float(
    width: Width,
    printed_digits: Option<u8>,
    cell: &str,
    out: &mut String,
) -> Exactness {
    // Adding zero turns -0 into 0, as in `without_negative_zero`.
    let start = out.len();
    _ = match width {
        Width::Single => write!(out, "{:e}", cell.parse::<f32>().unwrap_or(f32::NAN) + 0.0),
        Width::Double => write!(out, "{:e}", cell.parse::<f64>().unwrap_or(f64::NAN) + 0.0),
    };
    let Some(printed_digits) = printed_digits.map(usize::from) else {
        return Exactness::Exact;
    };

    let shortest = &out[start..];
    let needed_digits = Number::parse(shortest).map_or(0, |number| number.significant_digits());
    let float = width.parse(shortest).unwrap_or(f64::NAN);

    out.truncate(start);
    let places = printed_digits - 1;
    _ = write!(out, "{float:.places$e}");
    Exactness::exact_if(needed_digits <= printed_digits)
}

/// The identity of one element, or of one key with its value.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Part {
    text: String,
    exactness: Exactness,
}

fn write_list(parts: &[Part], out: &mut String) -> Exactness {
    out.push('[');
    write_parts_and_close(parts, out)
}

/// Sorts the entries, because servers give them back in an order of their own.
fn write_entries(mut parts: Vec<Part>, out: &mut String) -> Exactness {
    parts.sort();
    out.push('{');
    write_parts_and_close(&parts, out)
}

fn write_parts_and_close(parts: &[Part], out: &mut String) -> Exactness {
    let mut exactness = Exactness::Exact;
    for part in parts {
        out.push_str(&part.text);
        out.push(',');
        exactness = exactness.min(part.exactness);
    }
    out.push(']');
    exactness
}

/// Servers reorder a document's keys, and respell its numbers and strings.
fn write_document(json: &str, out: &mut String) -> Exactness {
    match json.as_bytes().first() {
        Some(b'[') => {
            let elements = json::elements(json).unwrap_or_default().into_iter();
            let parts: Vec<Part> = elements
                .map(|element| document_part(String::new(), element))
                .collect();
            write_list(&parts, out)
        }
        Some(b'{') => {
            let members = json::members(json).unwrap_or_default().into_iter();
            let parts = members.map(|(key, value)| document_part(json::string(&key), value));
            write_entries(parts.collect(), out)
        }
        Some(b'"') => {
            let Ok(value) = Value::new(json) else {
                return Exactness::MayChange;
            };
            out.push_str(&json::string(value.field().text));
            Exactness::Exact
        }
        Some(b'-' | b'0'..=b'9') if json.parse::<i64>().is_err() => {
            let double = json.parse().unwrap_or(f64::NAN);
            _ = write!(out, "{}", without_negative_zero(double));
            Exactness::exact_if(Number::parse(json).is_some_and(|number| number.is_easy_double()))
        }
        _ => {
            out.push_str(if json == "-0" { "0" } else { json });
            Exactness::Exact
        }
    }
}

/// The identity of a value within a document, after that of its key if it has one.
fn document_part(key: String, json: &str) -> Part {
    let mut text = key;
    let exactness = write_document(json, &mut text);
    Part { text, exactness }
}

fn write_nested(ty: &Type, cell: &str, out: &mut String) -> Exactness {
    match Nested::read(ty, cell) {
        Nested::Null => {
            out.push_str("null");
            Exactness::Exact
        }
        Nested::Scalar(cell) => write_nested_scalar(ty, &cell, out),
        Nested::List(items) => {
            let parts: Vec<Part> = items
                .into_iter()
                .map(|(ty, item)| nested_part(ty, item))
                .collect();
            write_list(&parts, out)
        }
        Nested::Map(key_type, value_type, entries) => {
            let mut parts = Vec::with_capacity(entries.len());
            for (key, value) in entries {
                let mut part = nested_part(key_type, &json::string(&key));
                let value_exactness = write_nested(value_type, value, &mut part.text);
                part.exactness = part.exactness.min(value_exactness);
                parts.push(part);
            }
            write_entries(parts, out)
        }
    }
}

fn nested_part(ty: &Type, cell: &str) -> Part {
    let mut text = String::new();
    let exactness = write_nested(ty, cell, &mut text);
    Part { text, exactness }
}

fn write_nested_scalar(ty: &Type, cell: &str, out: &mut String) -> Exactness {
    let mut identity = String::new();
    let exactness = write_identity(ty, cell, &mut identity);
    let quoted = json::string(&identity);
    out.push_str(&quoted);

    // Inside a list, each server prints bytes, documents and escapes in a way of its own.
    if quoted.contains('\\') || matches!(ty, Type::Binary { .. } | Type::Json { .. }) {
        return Exactness::MayChange;
    }
    exactness
}
