//! ARRAY, MAP and STRUCT columns, from JSON to each server's own literals.
//!
//! Sent as one string, these would be parsed on a backend, which turns bad elements into NULL.

use std::collections::HashSet;

use super::cell::{Checked, Encoder};
use super::document::not_json;
use crate::dialect::{Dialect, MAX_EXPRESSION_CHILDREN};
use crate::error::{shown, suggestion};
use crate::record::{Field, Kind};
use crate::schema::{Type, fold};
use crate::value::json::{self, Value};

fn within_limit(children: usize) -> Checked {
    match children as u64 > MAX_EXPRESSION_CHILDREN {
        true => Err(format!(
            "has {children} elements, and the server takes {MAX_EXPRESSION_CHILDREN} in one value"
        )),
        false => Ok(()),
    }
}

impl Encoder<'_> {
    fn element(&mut self, ty: &Type, field: Field<'_>, out: &mut String) -> Checked {
        let written = match (ty, field.kind) {
            (_, Kind::Null) => {
                out.push_str("NULL");
                Ok(())
            }
            (Type::Boolean, _) => {
                let truth = crate::value::boolean(field.text).ok_or("is not a boolean".to_owned());
                truth.map(|truth| out.push_str(if truth { "true" } else { "false" }))
            }
            // One column may hold both numbers and dates, so only dates get a spelling.
            _ if ty.is_number() => self.value(ty, Field::new(field.text, Kind::Exact), out),
            _ => self.value(ty, field, out),
        };
        written.map_err(|reason| format!("holds {}, which {reason}", shown(field.text)))
    }

    fn member(&mut self, ty: &Type, json: &str, out: &mut String) -> Checked {
        let value = Value::new(json)
            .map_err(|reason| format!("holds a string that is not Unicode: {reason}"))?;
        self.element(ty, value.field(), out)
    }

    fn list<T>(
        &mut self,
        (open, close): (&str, char),
        items: Vec<T>,
        out: &mut String,
        mut write: impl FnMut(&mut Self, T, &mut String) -> Checked,
    ) -> Checked {
        within_limit(items.len())?;
        out.push_str(open);
        for (index, item) in items.into_iter().enumerate() {
            out.push_str(if index > 0 { "," } else { "" });
            write(self, item, out)?;
        }
        out.push(close);
        Ok(())
    }

    pub(super) fn array(&mut self, element: &Type, json: &str, out: &mut String) -> Checked {
        let items = json::elements(json).map_err(not_json)?;
        self.list(("[", ']'), items, out, |encoder, item, out| encoder.member(element, item, out))
    }

    pub(super) fn map(
        &mut self,
        key_type: &Type,
        value_type: &Type,
        json: &str,
        out: &mut String,
    ) -> Checked {
        let entries = json::members(json).map_err(not_json)?;
        within_limit(2 * entries.len())?;
        let open = if self.rules.dialect == Dialect::StarRocks { "map{" } else { "{" };
        let mut keys = HashSet::new();
        self.list((open, '}'), entries, out, |encoder, (key, value), out| {
            let start = out.len();
            encoder.element(key_type, Field::new(&key, Kind::JsonString), out)?;
            if !keys.insert(out[start..].to_owned()) {
                return Err(format!(
                    "has the key {} twice, and the server would drop one",
                    shown(&key)
                ));
            }
            out.push(':');
            encoder.member(value_type, value, out)
        })
    }

    /// Both servers take a struct's fields by position only.
    pub(super) fn structure(
        &mut self,
        fields: &[(String, Type)],
        json: &str,
        out: &mut String,
    ) -> Checked {
        let mut values: Vec<(&Type, Option<&str>)> =
            fields.iter().map(|(_, ty)| (ty, None)).collect();
        for (key, value) in json::members(json).map_err(not_json)? {
            let Some(index) = fields.iter().position(|(name, _)| *name == fold(&key)) else {
                let nearest = suggestion(&key, fields.iter().map(|(name, _)| name.as_str()));
                return Err(format!(
                    "has the key {}, which the struct lacks{nearest}",
                    shown(&key)
                ));
            };
            if values[index].1.replace(value).is_some() {
                return Err(format!("has the key {} twice", shown(&key)));
            }
        }
        let brackets =
            if self.rules.dialect == Dialect::StarRocks { ("row(", ')') } else { ("{", '}') };
        self.list(brackets, values, out, |encoder, (ty, value), out| {
            encoder.member(ty, value.unwrap_or("null"), out)
        })
    }
}
