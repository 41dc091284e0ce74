//! The keys of a job file, each of which is taken once.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde_json::Value;

/// The keys of a job that have not been taken yet.
pub(super) struct Keys(BTreeMap<String, Value>);

impl Keys {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let written: BTreeMap<String, Value> = serde_json::from_str(text)
            .map_err(|cause| format!("it is not a JSON object (line {})", cause.line()))?;

        // The keys are HTTP headers, whose case means nothing.
        let mut keys = BTreeMap::new();
        for (key, value) in written {
            if keys.insert(key.to_lowercase(), value).is_some() {
                return Err(format!("the key {key:?} is there twice"));
            }
        }
        Ok(Self(keys))
    }

    /// `None` for an empty value too, since that means the default.
    pub(super) fn take_text(&mut self, key: &str) -> Option<String> {
        match self.0.remove(key)? {
            Value::Null => None,
            Value::String(text) => (!text.is_empty()).then_some(text),
            other => Some(other.to_string()),
        }
    }

    pub(super) fn take<T, E: Display>(
        &mut self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>, String> {
        let Some(text) = self.take_text(key) else {
            return Ok(None);
        };
        let value = parse(&text).map_err(|reason| format!("`{key}`: {reason}"))?;
        Ok(Some(value))
    }

    pub(super) fn take_switch(&mut self, key: &str) -> Result<bool, String> {
        let switch = self.take(key, |text| text.to_lowercase().parse())?;
        Ok(switch.unwrap_or(false))
    }

    /// Any key that is left.
    pub(super) fn first_left(&self) -> Option<&String> {
        self.0.keys().next()
    }
}
