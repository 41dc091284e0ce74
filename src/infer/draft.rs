//! An inferred table, in types that no server owns.

use super::Profiles;
use crate::error::{Error, Result, suggestion};
use crate::naming::Finder;
use crate::schema::fold;
use crate::source::Declared;

/// Room for a long path.
const PATH_CHARS: u64 = 1024;

pub(crate) struct Draft {
    pub(crate) columns: Vec<DraftColumn>,
    /// The columns of the primary or unique key.
    pub(crate) key: Vec<usize>,
    /// Some input has no names of its own, so the table must keep this order.
    pub(crate) by_position: bool,
    /// For the summary.
    pub(crate) doubts: Vec<String>,
}

/// The sizes are those of its longest value, for where it has to be text.
pub(crate) struct DraftColumn {
    pub(crate) name: String,
    /// What the input calls it.
    pub(crate) given: String,
    /// The type of `--type`, which comes first.
    pub(crate) told: Option<String>,
    /// The source's own type, which comes next.
    pub(crate) declared: Option<Declared>,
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
    Time { precision: u8 },
}

#[derive(Clone, Default)]
pub(crate) struct Numbers {
    pub(crate) whole_digits: i64,
    pub(crate) places: i64,
    pub(crate) fewest_places: Option<i64>,
    /// The largest size of an integer, on either side of zero.
    pub(crate) magnitude: i128,
    /// Some value is not whole. `2.0` is how pandas writes a 2.
    pub(crate) has_fraction: bool,
    pub(crate) exceeds_double: bool,
}

impl Profiles<'_> {
    pub(crate) fn draft(&self) -> Result<Draft> {
        let kept = self.columns.iter().filter(|column| !column.is_spare());
        let mut columns: Vec<DraftColumn> = kept.map(|column| column.draft()).collect();
        let file_column = self.options.file_column.iter().filter(|_| self.existing.is_none());
        columns.extend(file_column.filter(|name| !self.by_name.contains_key(&fold(name))).map(
            |name| DraftColumn {
                name: name.trim().to_owned(),
                given: name.trim().to_owned(),
                told: None,
                declared: Some(Declared::Text { chars: Some(PATH_CHARS) }),
                inferred: Inferred::Text,
                bytes: 0,
                chars: 0,
                has_bytes: false,
            },
        ));
        let names: Vec<String> = columns.iter().map(|column| fold(&column.name)).collect();
        let given: Vec<String> = columns.iter().map(|column| fold(&column.given)).collect();
        let finder = Finder::new(&names);
        let named = |option: &str, name: &str| {
            let among = |all: &[String], name: &str| all.iter().position(|it| *it == fold(name));
            let alike = || among(&names, &finder.find(name).ok()??);
            among(&names, name).or(among(&given, name)).or_else(alike).ok_or_else(|| {
                let nearest = suggestion(name, names.iter().map(String::as_str));
                Error::usage(format!("{option} names `{name}`, which the input lacks{nearest}"))
            })
        };
        for told in &self.options.types {
            let (name, ty) = told.split_once('=').ok_or_else(|| {
                Error::usage(format!("--type takes COLUMN=TYPE, which {told:?} is not"))
            })?;
            // The same command may come again, when the column is there.
            if self.existing.is_none_or(|existing| existing.column_for(name).is_none()) {
                columns[named("--type", name)?].told = Some(ty.trim().to_owned());
            }
        }
        let key = self.options.key.iter().filter(|_| self.existing.is_none());
        let key = key.map(|name| named("--key", name)).collect::<Result<_>>()?;
        let kept = self.columns.iter().filter(|column| !column.is_spare()).zip(&columns);
        let doubts =
            kept.filter(|(_, it)| it.told.is_none()).filter_map(|(it, _)| it.doubt()).collect();
        Ok(Draft { columns, key, by_position: self.by_position, doubts })
    }
}
