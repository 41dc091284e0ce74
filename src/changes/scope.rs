//! The rows that a sync may delete: those for which the condition of `--within` is true.

use crate::check::InputSet;
use crate::check::bounds::{Bound, Bounds, Limit};
use crate::encode::{Cell, Cells, default_cell, stored_value};
use crate::mapping::filter::{Filter, Value};
use crate::model::error::{Error, Result, suggestion};
use crate::model::schema::{Column, Table, Type};

pub(super) struct Scope<'a> {
    table: &'a Table,
    condition: Filter,
    /// The column of each of the condition's names.
    pub(super) columns: Vec<usize>,
}

impl<'a> Scope<'a> {
    pub(super) fn new(text: &str, inputs: &'a InputSet<'a>) -> Result<Self> {
        let table = inputs.table();
        let condition = Filter::parse("--within", text, table, inputs.features.syntax)?;

        let mut columns = Vec::new();
        for name in &condition.names {
            let Some(column) = table
                .column_named(name)
                .filter(|it| table.columns[*it].is_readable())
            else {
                let known = table.columns.iter().map(|column| column.name.as_str());
                return Err(Error::usage(format!(
                    "--within names `{name}`, which is not a column of {} that can be compared{}",
                    table.name,
                    suggestion(name, known)
                )));
            };

            let is_enum = matches!(table.columns[column].ty, Type::Enum(_));
            if is_enum && condition.orders(columns.len()) {
                return Err(Error::usage(format!(
                    "--within goes by the order of the enum `{name}`, which may be that of its members or of their texts; list the members with IN"
                )));
            }
            columns.push(column);
        }

        Ok(Self {
            table,
            condition,
            columns,
        })
    }

    /// `cell_of` gives a row's cell for a column of the table.
    pub(super) fn holds<'c>(&self, cell_of: impl Fn(usize) -> Cell<'c>) -> Result<bool> {
        let holds = self.condition.selects(&mut |name| {
            let column = self.columns[name];
            stored_value(&self.table.columns[column].ty, cell_of(column))
        });
        holds.map_err(|reject| Error::usage(reject.reason))
    }

    /// Fails if it cannot be told whether a stored row is in the scope.
    pub(super) fn check_known(&self, row: &Cells) -> Result<()> {
        let Some(&unknown) = self.columns.iter().find(|it| !row.get(**it).is_known()) else {
            return Ok(());
        };

        let may_hold = self.condition.may_select(&mut |name| {
            let column = self.columns[name];
            stored_value(&self.table.columns[column].ty, row.get(column))
        });
        if matches!(may_hold, Ok(false)) {
            return Ok(());
        }

        let name = self.table.column_list(&[unknown]);
        let reason = format!(
            "a row that the input lacks has a value in {name} that --within cannot compare, such as a zero date or infinity; correct or delete that row yourself"
        );
        Err(Error::input(self.table.name.to_string(), reason))
    }

    /// A condition for the server that every row in the scope meets.
    pub(super) fn bounds(&self) -> Bounds {
        let mut bounds = Bounds::default();
        for (name, values) in self.condition.listed_values() {
            let column = self.columns[name];
            let cells = values
                .into_iter()
                .map(|value| listed_cell(&self.table.columns[column], value));

            if let Some(cells) = cells.collect() {
                bounds.columns.push(Bound {
                    column,
                    limit: Limit::Among(cells),
                    or_null: false,
                });
            }
        }
        bounds
    }
}

/// The cell that a literal equals, where the server is sure to find the rows that the client would.
fn listed_cell(column: &Column, literal: &Value) -> Option<String> {
    match (&column.ty, literal) {
        (Type::Text(_), Value::Text(text)) if text.is_ascii() => Some(text.clone()),
        (Type::Date, Value::Text(text)) | (Type::Integer { .. }, Value::Number(text)) => {
            default_cell(column, text)
        }
        _ => None,
    }
}
