//! What the input's keys mean for writing: a repeat that would be refused, or an order to keep.

use super::repeats::{Method, Place, Repeat, Repeats};
use crate::encode::{self, Cell, CellKind, Cells};
use crate::intent::Op;
use crate::model::error::{Error, Result};
use crate::model::features::Features;
use crate::model::schema::{Model, Replaces, Table, Type};
use crate::source::Input;

/// Follows each column's part in the text of a key.
const PART_END: u8 = 0;
/// Stands for NULL in the text of a key, and starts a part that had to be escaped.
const MARKER: u8 = 2;

/// How rows bear on each other, and on those in the table.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Order {
    /// A row may take the place of another, rather than stand beside it or be refused.
    pub(crate) merges: bool,
    /// The key by which the load upserts: one that every row supplies whole, without NULL.
    pub(crate) upsert_key: Option<usize>,
    /// A later row may replace an earlier one.
    pub(crate) keys_repeat: bool,
    /// Rows whose keys differ to the client may still meet, by a collation or a second key.
    pub(crate) keys_collide: bool,
    /// Batches must be committed one after another.
    pub(crate) serial: bool,
}

/// What came of noting a row's keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum KeyCheck {
    Noted,
    /// The keys do not ascend after all, so the pass must start again with [`Method::Hashed`].
    OutOfOrder,
}

/// Watches the keys and the ids of all rows of a command.
pub(super) struct KeyTracker<'a> {
    table: &'a Table,
    features: &'a Features,
    repeats: Repeats,
    /// For each column of the table, its cell in the rows of the input at hand.
    cells: Vec<Option<usize>>,
    /// For each key that matters, whether every row so far has supplied it.
    supplied: Vec<bool>,
    /// The auto-increment column.
    id_column: Option<usize>,
    /// Some row has left its id to the server.
    generates_ids: bool,
    /// The greatest id that a row gave before the first row without one.
    greatest_id: i128,
    /// The first row with an id that the server may have given to an earlier row.
    taken_id: Option<Place>,
    /// A part of a key is left to the server's clock, which may read the same for many rows.
    is_clocked: bool,
    /// The first row whose primary key may be too long for the server.
    pub(super) long_key: Option<Place>,
    /// The text of the key at hand. The buffer is reused for every row.
    key_text: String,
    /// As [`Order::merges`].
    merges: bool,
    /// Some key is not wholly known, and so may equal another.
    may_repeat_unseen: bool,
}

impl<'a> KeyTracker<'a> {
    pub(super) fn new(table: &'a Table, features: &'a Features, op: Op, method: Method) -> Self {
        // Sums, minimums and the like come out the same in any order.
        let keys_matter = table.model != Model::Aggregate
            || table
                .columns
                .iter()
                .any(|column| column.replaces != Replaces::Never);
        let watched_keys = if keys_matter { table.keys.len() } else { 0 };

        Self {
            table,
            features,
            repeats: Repeats::new(method, table.keys.len()),
            cells: Vec::new(),
            supplied: vec![true; watched_keys],
            id_column: table
                .columns
                .iter()
                .position(|column| column.auto_increment),
            generates_ids: false,
            greatest_id: 0,
            taken_id: None,
            is_clocked: false,
            long_key: None,
            key_text: String::new(),
            merges: !table.keys.is_empty() && (table.model != Model::Append || op != Op::Insert),
            may_repeat_unseen: false,
        }
    }

    /// `columns` are those that the input's rows have cells for.
    pub(super) fn start_input(&mut self, columns: &[usize]) {
        self.cells = vec![None; self.table.columns.len()];
        for (cell, &column) in columns.iter().enumerate() {
            self.cells[column] = Some(cell);
        }
    }

    #[inline]
    pub(super) fn add(&mut self, row: &Cells, place: Place) -> Result<KeyCheck> {
        if let Some(column) = self.id_column {
            self.add_id(row, column, place);
        }

        for key in 0..self.supplied.len() {
            let can_repeat = self.spell_key(row, key);
            if !can_repeat {
                continue;
            }

            // The end of the last part does not count towards the length.
            let length = self.key_text.len().saturating_sub(1);
            if length > self.features.usual_key_bytes && self.table.model == Model::Primary {
                self.long_key.get_or_insert(place);
            }

            if self.repeats.add(key, &self.key_text, place)? == KeyCheck::OutOfOrder {
                return Ok(KeyCheck::OutOfOrder);
            }
        }
        Ok(KeyCheck::Noted)
    }

    /// What the row will hold in this column, if the client can know that.
    #[inline]
    fn known_cell<'r>(&self, row: &'r Cells, column: usize) -> Option<Cell<'r>>
    where
        'a: 'r,
    {
        let cell = match self.cells[column] {
            Some(at) => row.get(at),
            None => {
                let column = &self.table.columns[column];
                encode::filling(column).filter(|_| !column.generated)?
            }
        };
        cell.is_known().then_some(cell)
    }

    /// Watches for a row that gives an id which the server may have handed to an earlier row. Where
    /// rows merge, the later one would silently take the other's place.
    #[inline]
    fn add_id(&mut self, row: &Cells, column: usize, place: Place) {
        let Some(cell) = self.known_cell(row, column) else {
            self.generates_ids = true;
            return;
        };

        if self.merges
            && self.features.numbers_ids_in_order
            && let Ok(id) = cell.text.parse::<i128>()
            && id > self.greatest_id
        {
            if self.generates_ids {
                self.taken_id.get_or_insert(place);
            } else {
                self.greatest_id = id;
            }
        }
    }

    /// Writes the row's value of this key to `key_text`. Returns whether there is such a value to
    /// compare with those of other rows.
    #[inline]
    fn spell_key(&mut self, row: &Cells, key: usize) -> bool {
        let table = self.table;
        self.key_text.clear();

        for &column in &table.keys[key] {
            let cell = self.known_cell(row, column);
            if cell.is_none_or(|cell| cell.kind != CellKind::Value) {
                self.supplied[key] = false;
            }

            if let Some(cell) = cell {
                // NULL repeats no unique key, though a table that merges rows takes it as a value.
                if cell.kind == CellKind::Null && table.model == Model::Append {
                    return false;
                }
                push_key_part(&mut self.key_text, cell);
            } else if self.is_left_to_clock(row, column) {
                // The part stays empty, as if the clock read the same for every row.
                self.is_clocked = true;
                self.may_repeat_unseen = true;
            } else {
                self.may_repeat_unseen |= !table.columns[column].auto_increment;
                return false;
            }
            self.key_text.push(char::from(PART_END));
        }
        true
    }

    /// Whether a cell that the client cannot know is a time that the server fills in, in a table
    /// that merges rows.
    #[inline]
    fn is_left_to_clock(&self, row: &Cells, index: usize) -> bool {
        let column = &self.table.columns[index];
        self.table.model != Model::Append
            && column.ty.is_date()
            && !column.generated
            && self.cells[index].is_none_or(|at| row.get(at).kind == CellKind::Generated)
    }

    /// Fails if a key or an id occurs twice where that would be refused, or would lose a row.
    pub(super) fn finish(mut self, inputs: &[Input]) -> Result<Order> {
        if let Some(Place { input, line }) = self.taken_id {
            let reason = "has an id that the server may give to an earlier row, which has none; put the rows without an id last";
            return Err(inputs[input].fault(line, reason));
        }

        let repeat = self.repeats.take_first()?;
        if let Some(repeat) = repeat
            && let Some(remedy) = self.remedy_for_repeats()
        {
            return Err(repeat_error(repeat, remedy, inputs));
        }

        let keys_repeat = self.merges && (self.may_repeat_unseen || repeat.is_some());
        let keys_collide = self.keys_collide();
        Ok(Order {
            merges: self.merges,
            upsert_key: self.upsert_key(),
            keys_repeat,
            keys_collide,
            serial: keys_repeat || keys_collide || self.table_needs_order(),
        })
    }

    fn replaces_rows(&self) -> bool {
        self.merges && self.table.model != Model::Aggregate
    }

    fn upsert_key(&self) -> Option<usize> {
        if !self.replaces_rows() {
            return None;
        }
        self.supplied.iter().position(|is_supplied| *is_supplied)
    }

    /// What else the user can do about a repeated key. `None` if keys may repeat in this load.
    fn remedy_for_repeats(&self) -> Option<&'static str> {
        if !self.merges {
            return Some("or pass --on-duplicate update or skip");
        }
        if !self.replaces_rows() || self.upsert_key().is_some() {
            return None;
        }

        // Unless every row gives the key, no rerun can tell an overwritten row from a lost one.
        if self.is_clocked {
            Some("or give the key's time, which the server could make the same for both")
        } else {
            Some("or load the rows that lack a key by themselves")
        }
    }

    /// Whether the server may find two values of this key equal that differ to the client.
    fn is_loose(&self, key: &[usize]) -> bool {
        key.iter().any(|column| {
            let ty = &self.table.columns[*column].ty;
            matches!(ty, Type::Text(_) | Type::Binary { .. } | Type::Float { .. })
        })
    }

    fn keys_collide(&self) -> bool {
        let keys = &self.table.keys;
        let may_meet = keys.len() > 1 || keys.iter().any(|key| self.is_loose(key));
        self.merges && self.features.has_collations && may_meet
    }

    /// Whether the order of the batches shows in the table even if no keys meet.
    fn table_needs_order(&self) -> bool {
        let table = self.table;
        let merges_by_unknown_key = table.model == Model::Aggregate && table.keys.is_empty();
        let numbers_rows = (self.generates_ids && self.features.numbers_ids_in_order)
            || table.columns.iter().any(|column| column.draws_numbers);

        merges_by_unknown_key || numbers_rows || table.references(&table.name)
    }
}

/// Adds one cell to the text of a key, in a form that no other cell has.
#[inline]
fn push_key_part(key_text: &mut String, cell: Cell<'_>) {
    if cell.kind == CellKind::Null {
        key_text.push(char::from(MARKER));
    } else if cell
        .text
        .bytes()
        .any(|byte| byte == PART_END || byte == MARKER)
    {
        key_text.push(char::from(MARKER));
        key_text.push_str(&format!("{:?}", cell.text));
    } else {
        key_text.push_str(cell.text);
    }
}

fn repeat_error(Repeat { place, earlier }: Repeat, remedy: &str, inputs: &[Input]) -> Error {
    let file = &inputs[earlier.input];
    let line = earlier.line;
    let reason =
        format!("repeats the unique key of {file}:{line}; remove one of the two, {remedy}");
    inputs[place.input].fault(place.line, reason)
}
