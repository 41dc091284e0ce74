//! Rows as the VALUES of an INSERT, which is the only form that ClickHouse's port takes.

use std::borrow::Cow;

use xxhash_rust::xxh3::xxh3_64;

use super::quote::{self, FloatBits};
use crate::encode::{Cell, CellKind, Nested, Term};
use crate::model::schema::{Column, Table, Type};
use crate::server::batch::Rows;
use crate::server::form::{Address, FormWriter, Payload};
use crate::value::number::Number;

pub(super) struct ValuesForm {
    pub(super) table: Table,
}

impl FormWriter for ValuesForm {
    /// There are no staging tables and no overwrites here, so only the address's label counts.
    fn write(&self, rows: &Rows, address: Address<'_>) -> Payload {
        let sql = insert(&self.table, rows, address.label.unwrap_or_default(), 0);
        Payload { sql, stream: None }
    }
}

fn column_names(table: &Table, columns: &[usize]) -> String {
    let names: Vec<String> = columns
        .iter()
        .map(|column| quote::name(&table.columns[*column].name))
        .collect();
    names.join(",")
}

/// An INSERT that needs all that one into these columns would, and adds no row.
pub(super) fn insert_of_nothing(table: &Table, columns: &[usize]) -> String {
    let zero = |column: &usize| {
        format!(
            "defaultValueOfTypeName({})",
            quote::string(&table.columns[*column].declared)
        )
    };
    let zeros: Vec<String> = columns.iter().map(zero).collect();
    format!(
        "INSERT INTO {} ({}) SELECT {} WHERE 0",
        quote::table(&table.name),
        column_names(table, columns),
        zeros.join(",")
    )
}

/// An INSERT up to its VALUES or its SELECT.
pub(super) fn insert_into(table: &Table, columns: &[usize], token: &str) -> String {
    format!(
        "INSERT INTO {} ({}) SETTINGS insert_deduplication_token={} ",
        quote::table(&table.name),
        column_names(table, columns),
        quote::string(token)
    )
}

/// Where the table does go by tokens, one must never stand for other rows than before, nor for rows
/// that may since have been deleted. So it has the rows' hash and the attempt's own number.
pub(super) fn insert(table: &Table, rows: &Rows, label: &str, attempt: u64) -> String {
    let token = format!(
        "{label}_{attempt:x}_{:x}",
        xxh3_64(rows.cells.text().as_bytes())
    );

    let mut sql = insert_into(table, &rows.columns, &token) + "VALUES ";
    write_rows(table, rows, &mut sql);
    sql
}

pub(super) fn write_rows(table: &Table, rows: &Rows, sql: &mut String) {
    let columns: Vec<&Column> = rows
        .columns
        .iter()
        .map(|column| &table.columns[*column])
        .collect();
    let spellings: Vec<Spelling> = columns.iter().copied().map(Spelling::of).collect();
    for (cell, (at, column)) in rows.cells.iter().zip(columns.iter().enumerate().cycle()) {
        sql.push(if at == 0 { '(' } else { ',' });
        sql.push_str(&spellings[at].cell(column, cell));
        if at + 1 == columns.len() {
            sql.push(')');
        }
    }
}

/// How the values of one column are spelt. The server is fast only while a column's expressions
/// differ in nothing but their numbers.
#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    Plain,
    /// Floats are spelt in a longer way, which can also give NULL.
    Nullable,
}

impl Spelling {
    fn of(column: &Column) -> Self {
        if column.declared.contains("Nullable(") {
            Self::Nullable
        } else {
            Self::Plain
        }
    }

    #[inline]
    fn cell(self, column: &Column, cell: Cell<'_>) -> String {
        let ty = &column.ty;
        match cell.kind {
            CellKind::Value | CellKind::Default if ty.is_nested() => self.nested(ty, cell.text),
            CellKind::Value | CellKind::Default => self.leaf(ty, Some(cell.text)),
            CellKind::Null => self.leaf(ty, None),
            CellKind::Generated | CellKind::Absent => "DEFAULT".into(),
            CellKind::Expression => expression(cell, &column.declared),
        }
    }

    /// A value that is not nested, or NULL.
    fn leaf(self, ty: &Type, cell: Option<&str>) -> String {
        if self == Self::Nullable && matches!(ty, Type::Float { .. }) {
            return nullable_float(ty, cell);
        }
        match cell {
            Some(cell) => quote::scalar(ty, cell),
            None => "NULL".into(),
        }
    }

    fn nested(self, ty: &Type, cell: &str) -> String {
        match Nested::read(ty, cell) {
            Nested::Null => self.leaf(ty, None),
            Nested::Scalar(text) => self.leaf(ty, Some(&text)),
            Nested::List(items) => {
                let items: Vec<String> = items
                    .into_iter()
                    .map(|(ty, item)| self.nested(ty, item))
                    .collect();
                format!("[{}]", items.join(","))
            }
            Nested::Map(key_type, value_type, entries) => map(key_type, value_type, &entries),
        }
    }
}

/// `nullIf` gives NULL for two equal numbers, so the second differs from the bits of a value.
fn nullable_float(ty: &Type, cell: Option<&str>) -> String {
    let FloatBits { width, bits } = FloatBits::of(ty, cell.unwrap_or("0"));
    let rival = u8::from(cell.is_some() && bits == 0);
    format!("reinterpretAsFloat{width}(nullIf(toUInt{width}({bits}),{rival}))")
}

fn has_floats(ty: &Type) -> bool {
    match ty {
        Type::Array(inner) | Type::Map(_, inner) => has_floats(inner),
        ty => matches!(ty, Type::Float { .. }),
    }
}

fn map(key_type: &Type, value_type: &Type, entries: &[(Cow<'_, str>, &str)]) -> String {
    // Braces are no SQL, so they cannot hold the function that gives a float.
    let is_sql = has_floats(value_type);

    let mut spelt = Vec::with_capacity(entries.len());
    for (key, value) in entries {
        // A map of floats is slow in any spelling, and slower in the longer one.
        let value = Spelling::Plain.nested(value_type, value);
        if is_sql {
            spelt.push(format!("{},{value}", quote::in_condition(key_type, key)));
        } else {
            spelt.push(format!("{}:{value}", quote::scalar(key_type, key)));
        }
    }

    let spelt = spelt.join(",");
    if is_sql {
        format!("map({spelt})")
    } else {
        format!("{{{spelt}}}")
    }
}

/// The server wraps or cuts a result that does not fit, unless it is cast with care.
fn expression(cell: Cell<'_>, declared: &str) -> String {
    let terms: Vec<Term<'_>> = cell.terms().collect();
    let sql: String = (0..terms.len()).map(|at| term(&terms, at)).collect();
    format!("accurateCast({sql},{})", quote::string(declared))
}

fn term(terms: &[Term<'_>], at: usize) -> String {
    match &terms[at] {
        Term::Sql(sql) => (*sql).to_owned(),
        Term::Text(text) => {
            // The server does no arithmetic on text.
            if Term::is_operand(terms, at)
                && let Some(number) = Number::parse(text)
            {
                return format!(
                    " toDecimal256({},{}) ",
                    quote::string(text),
                    number.decimal_places()
                );
            }
            format!(" {} ", quote::string(text))
        }
        Term::Bytes(digits) => format!(" unhex('{digits}') "),
        Term::Null => " NULL ".into(),
    }
}
