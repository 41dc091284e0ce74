//! The parts of a CREATE TABLE that all of these servers spell alike.

use super::{column_type, quote};
use crate::error::{Error, Result};
use crate::infer::{Draft, DraftColumn, Inferred, Numbers};
use crate::schema::{Column, Model, Table, TableName, Type};
use crate::source::Declared;
use crate::sql::lexer::{self, Class};
use crate::target::{Design, Dialect};

/// What a kind of server makes of inferred values.
pub(crate) struct TypeNames<'a> {
    pub(crate) dialect: Dialect,
    /// The most digits of a DECIMAL, and the most of them after the point.
    pub(crate) decimal_limits: (i64, i64),
    pub(crate) text: &'a dyn Fn(&DraftColumn) -> Result<String, String>,
}

/// Tomorrow's number may have so many more digits before its point.
const SPARE_DIGITS: i64 = 4;

pub(crate) fn can_be_key(declared: &str) -> bool {
    !["FLOAT", "DOUBLE", "JSON", "STRING", "VARBINARY", "TEXT", "BLOB"]
        .iter()
        .any(|word| declared.to_uppercase().ends_with(word))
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
    fn decimal(&self, digits: i64, places: i64) -> Option<String> {
        let (most_digits, most_places) = self.decimal_limits;
        let fits =
            |precision: &i64| (digits..=most_digits).contains(precision) && places <= most_places;
        [18, 38, 65]
            .into_iter()
            .find(fits)
            .map(|precision| format!("DECIMAL({precision},{places})"))
    }

    /// Places that never vary, as those of money, are kept. Measurements get room for more.
    fn number(&self, numbers: &Numbers) -> Option<String> {
        let Numbers { whole_digits, places, has_fraction, exceeds_double, .. } = *numbers;
        let is_fixed = numbers.fewest_places == Some(places) && places >= 2;
        if !has_fraction && numbers.magnitude <= i64::MAX.into() {
            return Some("BIGINT".into());
        }
        let places = if has_fraction { places } else { 0 };
        let roomy = if is_fixed || !has_fraction { places } else { places + 2 };
        let decimal = self.decimal(whole_digits + SPARE_DIGITS + roomy, roomy);
        let decimal = decimal.or_else(|| self.decimal(whole_digits + places, places));
        let is_measured = places > if is_fixed { 8 } else { 4 };
        match decimal {
            Some(decimal) if exceeds_double || !is_measured => Some(decimal),
            _ => (!exceeds_double).then(|| "DOUBLE".into()),
        }
    }

    fn with_precision(&self, name: &str, precision: u8) -> Option<String> {
        match precision {
            _ if name == "TIME" && self.dialect.is_warehouse() => None,
            _ if self.dialect == Dialect::StarRocks => Some(name.into()),
            0 => Some(name.into()),
            digits => Some(format!("{name}({})", digits.min(6))),
        }
    }

    fn inferred(&self, inferred: &Inferred) -> Option<String> {
        match inferred {
            Inferred::Text => None,
            Inferred::Json => Some("JSON".into()),
            Inferred::Boolean => Some("BOOLEAN".into()),
            Inferred::Number(numbers) => self.number(numbers),
            Inferred::Date => Some("DATE".into()),
            Inferred::DateTime { precision } => {
                self.with_precision("DATETIME", precision.next_multiple_of(3))
            }
            Inferred::Time { precision } => {
                self.with_precision("TIME", precision.next_multiple_of(3))
            }
        }
    }

    /// `None` is text.
    fn declared(&self, column: &DraftColumn) -> Option<String> {
        let (most_digits, most_places) = self.decimal_limits;
        let Some(declared) = column.declared else { return self.inferred(&column.inferred) };
        Some(match declared {
            Declared::Boolean
                if matches!(column.inferred, Inferred::Number(Numbers { magnitude: 2.., .. })) =>
            {
                "TINYINT".into()
            }
            Declared::Boolean => "BOOLEAN".into(),
            Declared::Integer(..=8) => "TINYINT".into(),
            Declared::Integer(..=16) => "SMALLINT".into(),
            Declared::Integer(..=32) => "INT".into(),
            Declared::Integer(..=64) => "BIGINT".into(),
            Declared::Integer(_) if self.dialect.is_warehouse() => "LARGEINT".into(),
            Declared::Integer(bits) => format!("DECIMAL({},0)", if bits == 65 { 20 } else { 39 }),
            Declared::Float { single } => if single { "FLOAT" } else { "DOUBLE" }.into(),
            Declared::Decimal { precision, scale }
                if precision <= most_digits
                    && (0..=most_places.min(precision)).contains(&scale) =>
            {
                format!("DECIMAL({precision},{scale})")
            }
            Declared::Decimal { .. } => return self.inferred(&column.inferred),
            Declared::Date => "DATE".into(),
            Declared::DateTime { precision } => return self.with_precision("DATETIME", precision),
            Declared::Time { precision } => return self.with_precision("TIME", precision),
            Declared::Json => "JSON".into(),
            Declared::Text { .. } | Declared::Binary => return None,
        })
    }

    /// A type's name, with its sizes or its inner types, and nothing else.
    fn check_told(&self, told: &str) -> Result<String> {
        let tokens = lexer::tokens(told);
        let mut depth = 0;
        let is_plain = lexer::solid(&tokens).iter().skip(1).all(|token| {
            depth += i32::from(token.is_any(&["(", "<"]));
            let is_inside = depth > 0 && !token.is(";");
            depth -= i32::from(token.is_any(&[")", ">"]));
            is_inside || token.is("unsigned")
        });
        let is_whole =
            tokens.iter().all(|it| !matches!(it.class, Class::Unclosed | Class::Comment));
        let is_known = !matches!(column_type::parse(told, self.dialect, ""), Type::Opaque { .. });
        (is_plain && is_whole && is_known && depth == 0).then(|| told.to_owned()).ok_or_else(|| {
            Error::usage(format!(
                "--type takes one type of {}, such as VARCHAR(20) or DECIMAL(9,2), which {told:?} is not",
                self.dialect
            ))
        })
    }

    pub(crate) fn of(&self, draft: &Draft) -> Result<Vec<String>> {
        let name = |column: &DraftColumn| match &column.told {
            Some(told) => self.check_told(told),
            None => {
                let name = self.declared(column).map_or_else(|| (self.text)(column), Ok);
                name.map_err(|reason| unfit(column, reason))
            }
        };
        draft.columns.iter().map(name).collect()
    }

    /// Makes text of a key's column whose own type cannot be part of a key.
    pub(crate) fn fit_key(&self, draft: &Draft, key: &[usize], types: &mut [String]) -> Result<()> {
        for &index in key {
            let column = &draft.columns[index];
            if !can_be_key(&types[index]) && column.told.is_none() {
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

/// The statement that gives a table these nullable columns. `ending` follows a type that holds text.
pub(crate) fn addition(
    dialect: Dialect,
    table: &Table,
    draft: &Draft,
    types: &[String],
    ending: &str,
) -> Design {
    let (mut table, mut lines) = (table.clone(), Vec::new());
    for (column, declared) in draft.columns.iter().zip(types) {
        let ty = column_type::parse(declared, dialect, "");
        let ending = if matches!(ty, Type::Text(_)) { ending } else { "" };
        lines.push(format!("{} {declared}{ending} NULL", quote::name(&column.name)));
        table.columns.push(Column::new(&column.name, declared, ty, true));
    }
    let sql =
        format!("ALTER TABLE {} ADD COLUMN ({})", quote::table(&table.name), lines.join(", "));
    Design { choices: vec![sql], table, doubts: draft.doubts.clone() }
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
            Column::new(
                &draft.columns[*index].name,
                declared,
                ty,
                !draft.key.contains(index) && !draft.columns[*index].is_required,
            )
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
            doubts: draft.doubts.clone(),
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
