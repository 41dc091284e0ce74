//! Turns records into rows of checked cells. A value is written exactly, or refused with a reason.
//!
//! A [`TableEncoder`] holds what all inputs of a table share. A [`RowEncoder`] encodes the records
//! of one input, and has an `Encoder` for each column, which chooses the rules by the type.

mod binary;
mod cell;
mod change;
mod document;
mod expression;
mod float;
mod header;
pub(crate) mod identity;
mod nested;
mod number;
mod printed;
mod rank;
mod record;
mod row;
mod rules;
mod shape;
mod stored;
mod temporal;
mod tested;
mod text;

use self::cell::{Encoder, SourceFacts};
pub(crate) use self::change::{Change, Encoded, RecordKey, Role};
pub(crate) use self::expression::is_repeatable_cell;
use self::header::Expectation;
pub(crate) use self::nested::Nested;
pub(crate) use self::rank::Rank;
pub(crate) use self::record::RowEncoder;
pub(crate) use self::row::{Cell, CellKind, Cells, Term};
use self::rules::Rules;
pub(crate) use self::stored::{StoredEncoder, default_cell};
pub(crate) use self::tested::stored_value;
use crate::mapping::Mapper;
use crate::model::error::{Error, Result, suggestion};
use crate::model::features::Features;
use crate::model::options::Options;
use crate::model::record::{Field, Kind};
use crate::model::schema::{Column, Fill, Table, fold};
use crate::source::{Input, Names, Opener, Source};
use crate::value::date_format::DateFormat;

/// The cell that a column gets where the input lacks a value. `None` if a value is required.
#[inline]
pub(crate) fn filling(column: &Column) -> Option<Cell<'_>> {
    match &column.fill {
        Fill::Required => None,
        Fill::Null => Some(Cell {
            text: "",
            kind: CellKind::Null,
        }),
        Fill::Default(text) => Some(Cell {
            text,
            kind: CellKind::Default,
        }),
        Fill::Generated => Some(Cell {
            text: "",
            kind: CellKind::Generated,
        }),
    }
}

/// Everything that turns any input's records into rows of one table.
pub(crate) struct TableEncoder {
    pub(crate) table: Table,
    rules: Rules,
    pub(crate) mapper: Mapper,
}

impl TableEncoder {
    pub(crate) fn new(table: Table, options: &Options, server: &Features) -> Result<Self> {
        let mapper = Mapper::new(options, &table, server.syntax)?;

        let mut date_formats = DateFormat::parse_all(&options.date_formats)?;
        for format in &mut date_formats {
            if let Some(name) = &mut format.column {
                *name = date_format_column(name, &mapper, &table)?;
            }
        }

        let rules = Rules::new(options, server, date_formats);
        Ok(Self {
            table,
            rules,
            mapper,
        })
    }

    /// Opens an input, and tells its reader what the table expects.
    pub(crate) fn open<'s>(&self, opener: &'s Opener<'_>, input: &'s Input) -> Result<Source<'s>> {
        let open_with = |positions| opener.open(input, Some(&Expectation::new(self, positions)));

        // A file without a header may or may not hold the columns that its folders give. Try it
        // without them first, and keep that reading if the first row has the right width.
        let beside_folders = self.mapper.positions_beside_folders(input);
        if let Some(fewer) = &beside_folders
            && let Ok(source) = open_with(fewer)
        {
            let has_names = source.layout.names != Names::Positions;
            if has_names || source.layout.first_width == fewer.len() {
                return Ok(source);
            }
        }

        open_with(&self.mapper.positions)
    }

    /// The cell for what a server has printed as the result of a column's expression. `None` unless
    /// the column would take that as a field, and so without any change.
    pub(crate) fn computed_cell(&self, column: usize, printed: &str) -> Option<String> {
        let column = &self.table.columns[column];
        let kind = if column.ty.is_text() {
            Kind::Quoted
        } else {
            Kind::Exact
        };
        let source = SourceFacts {
            is_typed: true,
            ..SourceFacts::default()
        };

        let mut cell = String::new();
        let written =
            Encoder::new(column, &self.rules, source).write(Field::new(printed, kind), &mut cell);
        (written == Ok(CellKind::Value)).then_some(cell)
    }

    /// The column that a field of this name goes to.
    pub(crate) fn column_for(&self, name: &str) -> Option<&Column> {
        let folded_name = match self.mapper.finder.find(name) {
            Ok(Some(found)) => found,
            Ok(None) | Err(_) => fold(name),
        };

        let index = self.table.column_named(&folded_name)?;
        Some(&self.table.columns[index])
    }
}

/// The folded name of the column that `--date-format NAME=...` means.
fn date_format_column(given: &str, mapper: &Mapper, table: &Table) -> Result<String> {
    let found = mapper.finder.find(given).map_err(Error::usage)?;
    let name = found.unwrap_or_else(|| fold(given));

    if table.column_named(&name).is_none() {
        let names = table.columns.iter().map(|column| column.name.as_str());
        let nearest = suggestion(&name, names);
        return Err(Error::usage(format!(
            "--date-format names `{name}`, which is not a column{nearest}"
        )));
    }
    Ok(name)
}
