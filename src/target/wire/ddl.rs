//! The parts of a CREATE TABLE that all of these servers spell alike.

use super::{column_type, quote};
use crate::error::{Error, Result};
use crate::infer::{Draft, DraftColumn, Inferred, Numbers};
use crate::schema::{Column, Model, Table, TableName};
use crate::target::{Design, Dialect};

/// What a kind of server makes of inferred values.
pub(crate) struct TypeNames<'a> {
    /// The most digits of a DECIMAL, and the most of them after the point.
    pub(crate) decimal_limits: (i64, i64),
    pub(crate) takes_precision: bool,
    pub(crate) text: &'a dyn Fn(&DraftColumn) -> Result<String, String>,
}

/// Widths are rounded up, so that tomorrow's slightly longer value still fits.
pub(crate) fn roomy(width: u64) -> u64 {
    width.next_power_of_two().max(32)
}

pub(crate) fn can_be_key(declared: &str) -> bool {
    !["DOUBLE", "JSON", "STRING", "VARBINARY", "TEXT", "BLOB"]
        .iter()
        .any(|word| declared.ends_with(word))
}

pub(crate) fn check_table_name(name: &TableName, is_legal: bool) -> Result<()> {
    match is_legal && name.table.chars().count() <= 64 {
        true => Ok(()),
        false => Err(Error::usage(format!(
            "{:?} cannot be the name of a new table; choose another with --table, of at most 64 letters, digits and _",
            name.table
        ))),
    }
}

pub(crate) fn unfit(column: &DraftColumn, reason: String) -> Error {
    Error::input(format!("column `{}`", column.name), reason)
}

impl TypeNames<'_> {
    fn number(&self, numbers: &Numbers) -> Option<String> {
        let (most_digits, most_places) = self.decimal_limits;
        let digits = numbers.whole_digits.max(1) + numbers.places;
        let precision = [18, 38, 65].into_iter().find(|precision| {
            digits <= *precision && *precision <= most_digits && numbers.places <= most_places
        });
        let is_integer = numbers.places == 0 && !numbers.has_exponent;
        Some(match precision {
            _ if is_integer && numbers.magnitude <= i32::MAX.into() => "INT".into(),
            _ if is_integer && numbers.magnitude <= i64::MAX.into() => "BIGINT".into(),
            Some(precision) if !numbers.has_exponent || numbers.exceeds_double => {
                format!("DECIMAL({precision},{})", numbers.places)
            }
            _ if !numbers.exceeds_double && !is_integer => "DOUBLE".into(),
            _ => return None,
        })
    }

    pub(crate) fn of(&self, draft: &Draft) -> Result<Vec<String>> {
        let name = |column: &DraftColumn| {
            let name = match &column.inferred {
                Inferred::Text => None,
                Inferred::Json => Some("JSON".into()),
                Inferred::Boolean => Some("BOOLEAN".into()),
                Inferred::Number(numbers) => self.number(numbers),
                Inferred::Date => Some("DATE".into()),
                Inferred::DateTime { precision: digits @ 1.. } if self.takes_precision => {
                    Some(format!("DATETIME({})", digits.next_multiple_of(3)))
                }
                Inferred::DateTime { .. } => Some("DATETIME".into()),
            };
            name.map_or_else(|| (self.text)(column), Ok).map_err(|reason| unfit(column, reason))
        };
        draft.columns.iter().map(name).collect()
    }

    /// Makes text of a key's column whose own type cannot be part of a key.
    pub(crate) fn fit_key(&self, draft: &Draft, key: &[usize], types: &mut [String]) -> Result<()> {
        for &index in key {
            let column = &draft.columns[index];
            if !can_be_key(&types[index]) {
                types[index] = (self.text)(column).map_err(|reason| unfit(column, reason))?;
            }
            if !can_be_key(&types[index]) || key.iter().filter(|other| **other == index).count() > 1
            {
                return Err(unfit(
                    column,
                    format!(
                        "cannot be part of a key as {}; choose the key with --key",
                        types[index]
                    ),
                ));
            }
        }
        Ok(())
    }
}

/// What is particular to one server's CREATE TABLE. The indexes are the draft's.
pub(crate) struct Outline {
    pub(crate) types: Vec<String>,
    pub(crate) order: Vec<usize>,
    pub(crate) model: Model,
    /// A line after those of the columns.
    pub(crate) constraint: Option<String>,
    /// One for each of the design's choices.
    pub(crate) endings: Vec<String>,
}

impl Outline {
    pub(crate) fn design(self, dialect: Dialect, name: &TableName, draft: &Draft) -> Design {
        let column = |index: &usize| {
            let declared = &self.types[*index];
            let ty = column_type::parse(declared, dialect, "");
            Column::new(&draft.columns[*index].name, declared, ty, !draft.key.contains(index))
        };
        let columns: Vec<Column> = self.order.iter().map(column).collect();
        let line = |column: &Column| {
            let null = if column.nullable { "" } else { " NOT NULL" };
            format!("{} {}{null}", quote::name(&column.name), column.declared)
        };
        let lines: Vec<String> = columns.iter().map(line).chain(self.constraint).collect();
        let position = |index: &usize| self.order.iter().position(|listed| listed == index);
        let key: Vec<usize> = draft.key.iter().filter_map(position).collect();
        let keys = if key.is_empty() { Vec::new() } else { vec![key] };
        let start = format!(
            "CREATE TABLE IF NOT EXISTS {} (\n  {}\n)",
            quote::table(name),
            lines.join(",\n  ")
        );
        Design {
            choices: self.endings.iter().map(|ending| format!("{start}{ending}")).collect(),
            table: Table {
                name: name.clone(),
                columns,
                model: self.model,
                keys,
                foreign_keys: Vec::new(),
            },
        }
    }
}
