//! The subset of JSONPath that picks one value: `$.a.b`, `$.a[0]`, `$."a.b"`, `$['a b']`, `[*]`.

use crate::error::{Error, Result};
use crate::value::json;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Key(String),
    Index(usize),
    /// Each element of an array.
    Every,
    /// Each element if the value is an array, else the value itself.
    Spread,
}

/// Where the records are in a document, and where the fields are in a record.
#[derive(Debug)]
pub(super) struct Selection {
    pub(super) to_records: Vec<Step>,
    pub(super) to_fields: Vec<Vec<Step>>,
}

impl Selection {
    pub(super) fn parse(root: Option<&str>, paths: &[String]) -> Result<Self> {
        let mut to_fields = paths.iter().map(|path| steps(path)).collect::<Result<Vec<_>>>()?;
        let shared_len = |path: &[Step]| {
            path.iter().rposition(|step| *step == Step::Every).map_or(0, |at| at + 1)
        };
        let shared = to_fields.first().map_or(Vec::new(), |path| path[..shared_len(path)].to_vec());
        for path in &mut to_fields {
            if path[..shared_len(path)] != shared {
                return Err(Error::usage(
                    "--json-paths may use [*] only if all paths are the same up to the last [*]",
                ));
            }
            path.drain(..shared.len());
        }
        let mut to_records = Vec::new();
        for part in [steps(root.unwrap_or("$"))?, shared] {
            if matches!(part.first(), Some(Step::Key(_))) {
                to_records.push(Step::Spread);
            }
            to_records.extend(part);
        }
        if to_records.last() != Some(&Step::Every) {
            to_records.push(Step::Spread);
        }
        Ok(Self { to_records, to_fields })
    }

    pub(super) fn is_plain(&self) -> bool {
        self.to_records == [Step::Spread] && self.to_fields.is_empty()
    }
}

fn steps(path: &str) -> Result<Vec<Step>> {
    let mut all = Vec::new();
    let mut rest = path.trim().strip_prefix('$');
    while let Some(text) = rest.filter(|text| !text.is_empty()) {
        rest = next_step(text).map(|(step, after)| {
            all.push(step);
            after
        });
    }
    rest.map(|_| all).ok_or_else(|| {
        Error::usage(format!(
            "the JSON path {path:?} is not supported; write $.key, $.\"a key\", $.list[0] or $.list[*], without filters or other wildcards"
        ))
    })
}

fn next_step(text: &str) -> Option<(Step, &str)> {
    for (open, close) in [(".\"", "\""), ("['", "']"), ("[\"", "\"]")] {
        if let Some((key, rest)) = text.strip_prefix(open).and_then(|inner| inner.split_once(close))
        {
            return Some((Step::Key(key.to_owned()), rest));
        }
    }
    if let Some(inner) = text.strip_prefix('[').or(text.strip_prefix(".[")) {
        let (index, rest) = inner.split_once(']')?;
        return Some((
            if index == "*" { Step::Every } else { Step::Index(index.parse().ok()?) },
            rest,
        ));
    }
    let after_dot = text.strip_prefix('.')?;
    let (key, rest) = after_dot.split_at(after_dot.find(['.', '[']).unwrap_or(after_dot.len()));
    (!key.is_empty() && key != "*").then(|| (Step::Key(key.to_owned()), rest))
}

/// The value at `path` in valid JSON, if there is one.
pub(super) fn pick<'a>(mut value: &'a str, path: &[Step]) -> Result<Option<&'a str>, String> {
    for step in path {
        let found = match step {
            Step::Key(wanted) if value.starts_with('{') => {
                let members = json::members(value).map_err(|fault| json::reason(&fault))?;
                let mut matches = members.into_iter().filter(|(key, _)| key == wanted);
                match (matches.next(), matches.next()) {
                    (first, None) => first.map(|(_, member)| member),
                    _ => return Err(format!("the key {wanted:?} appears twice")),
                }
            }
            Step::Index(index) if value.starts_with('[') => {
                json::elements(value).map_err(|fault| json::reason(&fault))?.get(*index).copied()
            }
            _ => None,
        };
        let Some(inner) = found else { return Ok(None) };
        value = inner;
    }
    Ok(Some(value))
}
