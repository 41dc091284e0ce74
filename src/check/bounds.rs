//! What each column's values have in common: whether they can be compared with the table's, and
//! where in the table equal ones must lie.

use std::cmp::{Ordering, Reverse};

use rustc_hash::FxHashSet;

use crate::encode::{Cell, CellKind, Cells, identity};
use crate::model::schema::{Column, Table, Type, Zone};
use crate::sql::clear::ClearedRange;

/// The most values in all lists of one condition, since servers limit the size of an expression.
pub(crate) const LISTED_VALUES: usize = 8_000;
/// What all lists may take while they grow.
const LISTED_BYTES: usize = 4 << 20;
/// Past so many rows, a list of several values costs more to keep than it is likely to save.
const LISTED_ROWS: u64 = 50_000;
/// What a listed value takes in memory beside its text.
const MEMORY_OVERHEAD_BYTES: usize = 48;
/// What a listed value takes in a statement beside its text, which escapes may double.
const SQL_OVERHEAD_BYTES: u64 = 24;
/// The values of a decimal column with more digits are not listed.
const LISTED_PRECISION: u8 = 28;
/// The most columns in one condition. A few narrow the read as well as many would.
const BOUNDED_COLUMNS: usize = 16;

/// A condition that every row which could equal one of the inputs' meets.
#[derive(Clone, Debug, Default)]
pub(crate) struct Bounds {
    pub(crate) columns: Vec<Bound>,
    /// A column, and paths in it whose rows are wanted whatever else they hold.
    pub(crate) or_paths: Option<(usize, Vec<String>)>,
    /// Rows that are not wanted, whatever else they hold.
    pub(crate) except: Option<ClearedRange>,
}

#[derive(Clone, Debug)]
pub(crate) struct Bound {
    pub(crate) column: usize,
    pub(crate) limit: Limit,
    pub(crate) or_null: bool,
}

/// The values that a column may have, each as the text of its cell.
#[derive(Clone, Debug)]
pub(crate) enum Limit {
    Between(String, String),
    Among(Vec<String>),
}

/// How a column's cells are ordered, where the client and every server agree on that.
#[derive(Clone, Copy, PartialEq)]
enum Scale {
    Integer,
    Date,
    None,
}

impl Scale {
    fn of(ty: &Type) -> Self {
        match ty {
            Type::Integer { .. } => Self::Integer,
            Type::DateTime {
                zone: Zone::Offset, ..
            } => Self::None,
            Type::Date | Type::DateTime { .. } => Self::Date,
            _ => Self::None,
        }
    }

    #[inline]
    fn order(self, a: &str, b: &str) -> Ordering {
        if self == Self::Integer {
            order_integers(a, b)
        } else {
            order_texts(a, b)
        }
    }
}

/// The cell of an integer has no leading zeros, so the longer of two is further from zero.
#[inline]
fn order_integers(a: &str, b: &str) -> Ordering {
    let by_magnitude = || a.len().cmp(&b.len()).then_with(|| order_texts(a, b));

    match (a.starts_with('-'), b.starts_with('-')) {
        (false, false) => by_magnitude(),
        (true, true) => by_magnitude().reverse(),
        (true, false) => Ordering::Less,
        (false, true) => Ordering::Greater,
    }
}

/// The same order as `a.cmp(b)`. These texts are short and differ early, so comparing their first
/// eight bytes as one number is faster than a call to `memcmp`.
#[inline]
fn order_texts(a: &str, b: &str) -> Ordering {
    match (a.as_bytes().first_chunk(), b.as_bytes().first_chunk()) {
        (Some(x), Some(y)) if x != y => u64::from_be_bytes(*x).cmp(&u64::from_be_bytes(*y)),
        _ => a.bytes().cmp(b.bytes()),
    }
}

/// Whether a list of values of this type finds every equal row. A collation may find more rows
/// equal than the client does, but never fewer.
pub(crate) fn can_be_listed(ty: &Type) -> bool {
    match ty {
        Type::Text(_) | Type::Enum(_) | Type::Uuid | Type::Binary { .. } => true,
        Type::Float { single, digits, .. } => !single && digits.is_none(),
        Type::Decimal(digits) => digits.precision <= LISTED_PRECISION,
        _ => Scale::of(ty) != Scale::None,
    }
}

/// The least and the greatest value of a column.
struct Extremes {
    least: String,
    most: String,
}

/// The distinct values of a column.
type List = FxHashSet<Box<str>>;

/// What is known of the values of one column.
struct Values {
    /// The server gives each value back just as its cell spells it.
    is_plain: bool,
    is_comparable: bool,
    is_rounded: bool,
    /// A bit for each kind of cell that it has.
    kinds: u8,
    has_non_finite: bool,
    scale: Scale,
    extremes: Option<Extremes>,
    /// `None` if the values cannot be listed, or have become too many.
    list: Option<List>,
}

impl Values {
    fn new(column: &Column) -> Self {
        let ty = &column.ty;

        Self {
            is_plain: identity::is_plain(ty),
            is_comparable: !column.write_only && column.is_readable(),
            is_rounded: false,
            kinds: 0,
            has_non_finite: false,
            scale: Scale::of(ty),
            extremes: None,
            list: can_be_listed(ty).then(List::default),
        }
    }

    /// Finds out whether this value can be recognised in what the server prints.
    #[inline]
    fn check_printing(&mut self, ty: &Type, text: &str, scratch: &mut String) {
        let is_printed_in_full = matches!(
            ty,
            Type::Float {
                printed_digits: None,
                ..
            }
        );
        if self.is_plain || is_printed_in_full {
            return;
        }

        scratch.clear();
        let is_exact = identity::write(ty, text, scratch);

        // The very largest doubles are printed as a number that no double holds.
        let is_finite = ty.is_number() && scratch.parse().is_ok_and(f64::is_finite);
        self.is_rounded |= !is_exact && is_finite;
        self.is_comparable = is_exact || is_finite;
    }

    #[inline]
    fn widen_extremes(&mut self, text: &str) {
        if self.scale == Scale::None {
            return;
        }
        let Some(Extremes { least, most }) = &mut self.extremes else {
            self.extremes = Some(Extremes {
                least: text.to_owned(),
                most: text.to_owned(),
            });
            return;
        };

        if self.scale.order(text, most).is_gt() {
            text.clone_into(most);
        } else if self.scale.order(text, least).is_lt() {
            text.clone_into(least);
        }
    }

    /// Its list if that fits in what is left of the budget, or else its extremes.
    fn limit(&self, budget: &mut ListBudget) -> Option<Limit> {
        if let Some(list) = &self.list
            && budget.try_spend(list)
        {
            let mut list: Vec<String> = list.iter().map(|text| text.to_string()).collect();
            list.sort();
            return Some(Limit::Among(list));
        }

        let Extremes { least, most } = self.extremes.as_ref()?;
        Some(Limit::Between(least.clone(), most.clone()))
    }
}

/// What the lists of one condition may still take.
struct ListBudget {
    values: usize,
    bytes: u64,
}

impl ListBudget {
    /// Returns false, and spends nothing, if the list does not fit.
    fn try_spend(&mut self, list: &List) -> bool {
        let values = list.len() + 1;
        let bytes: u64 = list.iter().map(|text| sql_bytes(text)).sum();
        if values > self.values || bytes > self.bytes {
            return false;
        }

        self.values -= values;
        self.bytes -= bytes;
        true
    }
}

fn sql_bytes(text: &str) -> u64 {
    2 * text.len() as u64 + SQL_OVERHEAD_BYTES
}

#[inline]
fn memory_bytes(text: &str) -> usize {
    text.len() + MEMORY_OVERHEAD_BYTES
}

#[inline]
fn kind_bit(kind: CellKind) -> u8 {
    1 << kind as u8
}

/// Whether the cell of a float is `NaN`, `Infinity` or `-Infinity`. Every other ends in a digit,
/// so the last letter tells. That is cheaper than three comparisons for every cell.
#[inline]
fn is_non_finite(ty: &Type, text: &str) -> bool {
    matches!(ty, Type::Float { .. }) && text.ends_with(['N', 'y'])
}

/// What is known of each column's values, over all inputs of a command.
pub(crate) struct ColumnValues {
    columns: Vec<Values>,
    /// A bit for each control character that occurs.
    controls: u32,
    /// The bytes of text in the longest row.
    pub(crate) longest_row: usize,
    /// What all lists take in memory.
    listed_bytes: usize,
    scratch: String,
}

impl ColumnValues {
    pub(crate) fn new(table: &Table) -> Self {
        Self {
            columns: table.columns.iter().map(Values::new).collect(),
            controls: 0,
            longest_row: 0,
            listed_bytes: 0,
            scratch: String::new(),
        }
    }

    /// Takes note of whole rows that have a cell for each of these columns.
    pub(crate) fn add_rows(&mut self, table: &Table, columns: &[usize], cells: &Cells) {
        let mut row = Cells::default();
        for cell in cells.iter() {
            row.push(cell);
            if row.len() == columns.len() {
                self.add_row(table, columns, &row);
                row.clear();
            }
        }
    }

    /// As `add_rows`, for one row.
    pub(crate) fn add_row(&mut self, table: &Table, columns: &[usize], row: &Cells) {
        self.add_text(row.text());
        for (cell, &column) in row.iter().zip(columns) {
            // No comparison follows, so a list of the values is of no use.
            self.add(column, &table.columns[column].ty, cell, u64::MAX);
        }
    }

    /// Takes note of a row's text as a whole.
    #[inline]
    pub(super) fn add_text(&mut self, text: &str) {
        self.longest_row = self.longest_row.max(text.len());

        // Unlike `any`, this fold has no early exit, so the compiler can test many bytes at once.
        let has_controls = text
            .bytes()
            .fold(false, |found, byte| found | (byte < b' '));
        if !has_controls {
            return;
        }

        for byte in text.bytes() {
            if byte < b' ' {
                self.controls |= 1 << byte;
            }
        }
    }

    /// Takes note of one cell.
    #[inline]
    pub(crate) fn add(&mut self, column: usize, ty: &Type, cell: Cell<'_>, records_read: u64) {
        let values = &mut self.columns[column];
        let text = cell.text;
        let is_non_finite = is_non_finite(ty, text);

        values.kinds |= kind_bit(cell.kind);
        values.has_non_finite |= is_non_finite;
        values.is_comparable &= cell.is_known();
        if cell.kind == CellKind::Null || !values.is_comparable {
            return;
        }

        values.check_printing(ty, text, &mut self.scratch);
        values.widen_extremes(text);

        let Some(list) = &mut values.list else { return };
        if !list.contains(text) {
            list.insert(text.into());
            self.listed_bytes += memory_bytes(text);
        }

        // NaN equals nothing, and some servers end a literal at a NUL.
        let is_unsafe = text.contains('\0') || is_non_finite;
        let most_values = if records_read > LISTED_ROWS {
            1
        } else {
            LISTED_VALUES
        };
        if is_unsafe || list.len() > most_values || self.listed_bytes > LISTED_BYTES {
            self.listed_bytes -= list.iter().map(|text| memory_bytes(text)).sum::<usize>();
            values.list = None;
        }
    }

    /// Notes that some rows leave this column to the server, so that it cannot be compared.
    pub(super) fn rule_out(&mut self, column: usize) {
        let values = &mut self.columns[column];
        values.is_comparable = false;
        values.kinds |= kind_bit(CellKind::Generated);
    }

    /// Whether some rows give the column a value, and others leave that to the server.
    pub(crate) fn is_patchy(&self, column: usize) -> bool {
        let known = [CellKind::Value, CellKind::Null, CellKind::Default];
        let unknown = [CellKind::Generated, CellKind::Expression];
        self.has(column, &known) && self.has(column, &unknown)
    }

    /// Whether the column has a cell of any of these kinds.
    pub(crate) fn has(&self, column: usize, kinds: &[CellKind]) -> bool {
        kinds
            .iter()
            .any(|kind| self.columns[column].kinds & kind_bit(*kind) != 0)
    }

    pub(crate) fn has_non_finite(&self, column: usize) -> bool {
        self.columns[column].has_non_finite
    }

    /// The least and the greatest of the column's integers or dates.
    pub(crate) fn extremes(&self, column: usize) -> impl Iterator<Item = &String> {
        self.columns[column]
            .extremes
            .iter()
            .flat_map(|Extremes { least, most }| [least, most])
    }

    /// Whether any cell holds this control character.
    pub(crate) fn has_control(&self, byte: u8) -> bool {
        self.controls & (1 << byte) != 0
    }

    /// Whether some value has more digits than the server prints.
    pub(crate) fn is_rounded(&self, column: usize) -> bool {
        self.columns[column].is_rounded
    }

    /// Whether every value is known, and can be recognised in what the server gives back.
    pub(crate) fn is_comparable(&self, column: usize) -> bool {
        self.columns[column].is_comparable
    }

    /// The bounds on these columns, with lists that take at most `room` bytes of a statement.
    pub(crate) fn bounds(&self, columns: &[usize], room: u64) -> Bounds {
        // The column with the most distinct values is likely to narrow the read most.
        let list_length = |column: usize| self.columns[column].list.as_ref().map_or(0, List::len);
        let mut longest_first = columns.to_vec();
        longest_first.sort_by_key(|column| Reverse(list_length(*column)));

        let mut budget = ListBudget {
            values: LISTED_VALUES,
            bytes: room,
        };
        let mut bounds = Bounds::default();
        for column in longest_first {
            if bounds.columns.len() == BOUNDED_COLUMNS {
                break;
            }
            if let Some(limit) = self.columns[column].limit(&mut budget) {
                let or_null = self.has(column, &[CellKind::Null]);
                bounds.columns.push(Bound {
                    column,
                    limit,
                    or_null,
                });
            }
        }
        bounds
    }
}
