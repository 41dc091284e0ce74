//! An inferred table, in types that no server owns.

use super::Profiles;
use crate::error::{Error, Result, suggestion};
use crate::schema::fold;

/// Room for a long path.
const PATH_CHARS: u64 = 512;

pub(crate) struct Draft {
    pub(crate) columns: Vec<DraftColumn>,
    /// The columns of the primary or unique key.
    pub(crate) key: Vec<usize>,
    /// Some input has no names of its own, so the table must keep this order.
    pub(crate) by_position: bool,
}

/// The sizes are those of its longest value, for where it has to be text.
pub(crate) struct DraftColumn {
    pub(crate) name: String,
    pub(crate) inferred: Inferred,
    pub(crate) bytes: u64,
    pub(crate) chars: u64,
    /// Some value is not text.
    pub(crate) has_bytes: bool,
}

pub(crate) enum Inferred {
    Text,
    Json,
    Boolean,
    Number(Numbers),
    Date,
    DateTime { precision: u8 },
}

#[derive(Clone, Default)]
pub(crate) struct Numbers {
    pub(crate) whole_digits: i64,
    pub(crate) places: i64,
    /// The largest size of an integer, on either side of zero.
    pub(crate) magnitude: i128,
    pub(crate) has_exponent: bool,
    pub(crate) exceeds_double: bool,
}

impl Profiles<'_> {
    pub(crate) fn draft(&self) -> Result<Draft> {
        let mut columns: Vec<DraftColumn> = self.columns.iter().map(|it| it.draft()).collect();
        let file_column = self.options.file_column.iter();
        columns.extend(file_column.filter(|name| !self.by_name.contains_key(&fold(name))).map(
            |name| DraftColumn {
                name: name.trim().to_owned(),
                inferred: Inferred::Text,
                bytes: 2 * PATH_CHARS,
                chars: PATH_CHARS,
                has_bytes: false,
            },
        ));
        let key_column = |name: &String| {
            let nearest = || suggestion(name, columns.iter().map(|column| column.name.as_str()));
            let index = columns.iter().position(|column| fold(&column.name) == fold(name));
            index.ok_or_else(|| {
                Error::usage(format!("--key names `{name}`, which the input lacks{}", nearest()))
            })
        };
        let key = self.options.key.iter().map(key_column).collect::<Result<_>>()?;
        Ok(Draft { columns, key, by_position: self.by_position })
    }
}
