//! A batch as one string that a backend splits and casts, so that the frontend parses no cell.
//!
//! Three control characters that occur nowhere in the load end each field, part the rows, and
//! stand for NULL. The last field is ended too, since Doris splits an empty string into nothing.
//! The last row is not, since only some versions would drop the empty one after it.

use super::insert::Head;
use crate::encode::{Cell, CellKind, Cells};
use crate::model::dialect::Dialect;
use crate::server::batch::Rows;
use crate::server::form::{Address, FormWriter, Payload};
use crate::server::wire::quote;

/// StarRocks keeps a string under 1 MiB, and one of ours ends within a row past this.
pub(super) const CHUNK_BYTES: usize = 500 << 10;

pub(super) struct PackedForm {
    pub(super) head: Head,
    pub(super) packing: Packing,
}

impl FormWriter for PackedForm {
    fn write(&self, rows: &Rows, address: Address<'_>) -> Payload {
        let packing = &self.packing;
        let mut sql = self.head.write(address);
        sql += &format!("({}) ", packing.names);

        let items = [&packing.fields[..], &packing.constants].concat();
        packing.write_select(&items, &rows.cells, &mut sql);
        Payload { sql, stream: None }
    }
}

/// How the string is written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Literal {
    Quoted,
    /// Doris 4 reads a quoted string ten times as slowly. On 2.0, `unhex` works on the stack.
    Hex,
}

impl Literal {
    fn opening(self) -> &'static str {
        match self {
            Self::Quoted => "'",
            Self::Hex => "unhex(X'",
        }
    }

    /// Ends one string of a VALUES and starts the next. Only StarRocks needs that, and gets no hex.
    fn chunk_break(self) -> &'static str {
        match self {
            Self::Quoted => "'),('",
            Self::Hex => "",
        }
    }

    fn closing(self) -> &'static str {
        match self {
            Self::Quoted => "'",
            Self::Hex => "')",
        }
    }
}

/// The three control characters of one load.
#[derive(Clone, Copy)]
pub(super) struct Marks {
    pub(super) field_end: char,
    pub(super) row_gap: char,
    pub(super) null: char,
}

/// How the rows of one load are packed.
pub(super) struct Packing {
    pub(super) dialect: Dialect,
    pub(super) literal: Literal,
    pub(super) marks: Marks,
    /// For each cell of a row, whether it is packed.
    pub(super) is_packed: Vec<bool>,
    /// The expression for each packed cell.
    pub(super) fields: Vec<String>,
    /// The expression for each column that has the same value in every row.
    pub(super) constants: Vec<String>,
    /// The columns of the fields, and then those of the constants.
    pub(super) names: String,
}

impl Packing {
    /// The SELECT by itself, of the packed cells alone.
    pub(super) fn question(&self, cells: &Cells) -> String {
        let mut sql = String::new();
        self.write_select(&self.fields, cells, &mut sql);
        sql
    }

    /// The string `s` is split into rows `r`, and each of those into an array of fields `f`.
    pub(super) fn write_select(&self, items: &[String], cells: &Cells, out: &mut String) {
        let Marks {
            field_end, row_gap, ..
        } = self.marks;
        *out += &format!("SELECT {} FROM (SELECT ", items.join(","));

        if self.dialect == Dialect::Doris {
            *out += &format!("split_by_string(r,'{field_end}') f FROM (SELECT ");
            self.write_string(cells, out);
            *out += &format!(" s) a LATERAL VIEW explode_split(s,'{row_gap}') e AS r) b");
        } else {
            *out += &format!("split(r,'{field_end}') f FROM (VALUES (");
            self.write_string(cells, out);
            *out += &format!(")) a(s), unnest(split(s,'{row_gap}')) u(r)) z");
        }
    }

    fn write_string(&self, cells: &Cells, out: &mut String) {
        out.push_str(self.literal.opening());
        out.reserve(2 * usize::try_from(cells.weight()).unwrap_or(0));

        let row_count = cells.len() / self.is_packed.len();
        let mut cells = cells.iter();
        let mut chunk_start = out.len();
        let mut row = String::new();
        for number in 0..row_count {
            row.clear();
            if self.dialect == Dialect::StarRocks && out.len() - chunk_start > CHUNK_BYTES {
                out.push_str(self.literal.chunk_break());
                chunk_start = out.len();
            } else if number > 0 {
                row.push(self.marks.row_gap);
            }

            self.pack_row(&mut cells, &mut row);
            match self.literal {
                Literal::Quoted => quote::write_escaped(out, &row),
                Literal::Hex => out.push_str(&hex::encode(&row)),
            }
        }

        out.push_str(self.literal.closing());
    }

    /// Takes the cells of one row.
    #[inline]
    fn pack_row<'c>(&self, cells: &mut impl Iterator<Item = Cell<'c>>, row: &mut String) {
        for (is_packed, cell) in self.is_packed.iter().zip(cells) {
            if !is_packed {
                continue;
            }
            if cell.kind == CellKind::Null {
                row.push(self.marks.null);
            } else {
                row.push_str(cell.text);
            }
            row.push(self.marks.field_end);
        }
    }
}
