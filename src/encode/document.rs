//! JSON and VARIANT columns.
//!
//! Frontends pass a document on unchecked. Every server but MariaDB then stores its numbers as
//! 64-bit integers or doubles, and keeps one of two equal keys.

use std::collections::HashSet;

use super::cell::{Checked, Encoder};
use crate::dialect::Dialect;
use crate::error::shown;
use crate::record::{Field, Kind, MAX_JSON_DEPTH};
use crate::schema::Type;
use crate::sql::column_type::MAX_WAREHOUSE_TEXT;
use crate::sql::quote;
use crate::value::json::{self, Value};
use crate::value::number::Number;

const MARIADB_JSON_DEPTH: usize = 31;

pub(super) fn not_json(fault: serde_json::Error) -> String {
    format!("is not the JSON that the column needs: {}", json::reason(&fault))
}

impl Encoder<'_> {
    pub(super) fn document(&mut self, ty: &Type, field: Field<'_>, out: &mut String) -> Checked {
        let quoted = (field.kind == Kind::JsonString).then(|| json::string(field.text));
        let document = json::validate(quoted.as_deref().unwrap_or(field.text)).map_err(not_json)?;
        let verbatim = *ty == Type::Json { verbatim: true };
        self.inspect(
            document,
            verbatim,
            if verbatim { MARIADB_JSON_DEPTH } else { MAX_JSON_DEPTH },
        )?;
        let limit =
            if self.rules.dialect == Dialect::Doris { MAX_WAREHOUSE_TEXT } else { u64::MAX };
        if document.len() as u64 > limit {
            return Err(format!("is {} bytes long, and the column holds {limit}", document.len()));
        }
        match ty {
            Type::Variant { parsed: true } => {
                *out += &format!("parse_to_variant({})", quote::string(document))
            }
            // StarRocks parses only text that starts like this; any other becomes a string.
            _ if self.rules.dialect == Dialect::StarRocks
                && !document.starts_with(['{', '[', '"']) =>
            {
                *out += &match document {
                    "null" => return Err("is a JSON null, which StarRocks cannot take through INSERT; name it with --null".into()),
                    _ if matches!(document, "true" | "false") || document.parse::<i64>().is_ok() => format!("CAST({document} AS JSON)"),
                    _ if self.rules.round || survives_as_double(document) => format!("CAST(CAST('{document}' AS DOUBLE) AS JSON)"),
                    _ => return Err(too_many_digits(document)),
                };
            }
            _ => quote::write_string(out, document),
        }
        Ok(())
    }

    fn inspect(&self, value: &str, verbatim: bool, levels_left: usize) -> Checked {
        let inner = |value| self.inspect(value, verbatim, levels_left - 1);
        match value.as_bytes().first() {
            Some(b'[' | b'{') if levels_left == 0 => {
                Err("is nested deeper than the server allows".into())
            }
            Some(b'[') => json::elements(value).map_err(not_json)?.into_iter().try_for_each(inner),
            Some(b'{') => {
                let mut keys = HashSet::new();
                json::members(value).map_err(not_json)?.into_iter().try_for_each(|(key, member)| {
                    if !verbatim && !keys.insert(key.clone()) {
                        return Err(format!(
                            "has the key {} twice, and the server would drop one",
                            shown(&key)
                        ));
                    }
                    inner(member)
                })
            }
            Some(b'"') => Value::new(value)
                .map(drop)
                .map_err(|reason| format!("holds a string that is not Unicode: {reason}")),
            Some(b'-' | b'0'..=b'9') if !verbatim => {
                let is_integer = value.parse::<i64>().is_ok() || value.parse::<u64>().is_ok();
                let may_round = self.rules.round && value.parse::<f64>().is_ok_and(f64::is_finite);
                if is_integer || may_round || survives_as_double(value) {
                    Ok(())
                } else {
                    Err(too_many_digits(value))
                }
            }
            _ => Ok(()),
        }
    }
}

fn survives_as_double(text: &str) -> bool {
    Number::parse(text).is_some_and(|number| number.fits_double(text))
}

fn too_many_digits(number: &str) -> String {
    format!(
        "holds the number {}, which the server would round to a double; write it as a string, or pass --round",
        shown(number)
    )
}
