//! What the input's keys mean for writing: a repeat that would be refused, or an order to keep.

use super::repeats::{Place, Repeats};
use crate::dialect::Dialect;
use crate::encode::{Row, RowEncoder};
use crate::error::Result;
use crate::mapping::Origin;
use crate::options::OnDuplicate;
use crate::schema::{Model, Replaces, Table, Type};
use crate::source::Input;

/// How rows bear on each other.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Order {
    /// A later row may replace an earlier one.
    pub(crate) keys_repeat: bool,
    /// Some row does not itself give the value of the table's first key.
    pub(crate) lacks_key: bool,
    /// Some row leaves its auto-increment value to the server.
    pub(crate) generates_ids: bool,
    /// Batches must be committed one after another.
    pub(crate) serial: bool,
}

/// A column of a key, with its cell in a row and whether that cell is an expression.
type KeyCell = (usize, Option<usize>, bool);

pub(super) struct KeyWatch<'a> {
    table: &'a Table,
    dialect: Dialect,
    /// Whether the server merges rows of one key, rather than refusing the second.
    merges: bool,
    repeats: Repeats,
    keys: Vec<Vec<KeyCell>>,
    id: Option<KeyCell>,
    value: String,
    order: Order,
}

impl<'a> KeyWatch<'a> {
    pub(super) fn new(
        table: &'a Table,
        dialect: Dialect,
        on_duplicate: OnDuplicate,
        hashed: bool,
    ) -> Self {
        let repeats = if hashed {
            Repeats::Hashed(Default::default())
        } else {
            Repeats::Ascending(vec![String::new(); table.keys.len()])
        };
        let merges = table.model != Model::Append || on_duplicate != OnDuplicate::Error;
        Self {
            table,
            dialect,
            merges,
            repeats,
            keys: Vec::new(),
            id: None,
            value: String::new(),
            order: Order::default(),
        }
    }

    pub(super) fn start_input(&mut self, encoder: &RowEncoder<'_>) {
        let columns = &self.table.columns;
        let cell = |column: usize| {
            let is_computed = matches!(encoder.mapping.origins[column], Origin::Computed(_));
            (column, encoder.columns.iter().position(|listed| *listed == column), is_computed)
        };
        // Sums, minimums and the like come out the same in any order.
        let matters = self.table.model != Model::Aggregate
            || columns.iter().any(|column| column.replaces != Replaces::Never);
        self.keys = self
            .table
            .keys
            .iter()
            .filter(|_| matters)
            .map(|key| key.iter().copied().map(cell).collect())
            .collect();
        self.id = columns.iter().position(|column| column.auto_increment).map(cell);
    }

    /// False if the pass must start again with hashed keys.
    #[inline]
    pub(super) fn add(&mut self, row: &Row, place: Place) -> Result<bool> {
        let columns = &self.table.columns;
        let text = |(column, cell, _): &KeyCell| {
            cell.map_or(columns[*column].fill.unwrap_or("DEFAULT"), |cell| row.cell(cell))
        };
        self.order.generates_ids |=
            self.id.is_some_and(|id| columns[id.0].leaves_to_server(text(&id)));
        'keys: for (index, key) in self.keys.iter().enumerate() {
            self.value.clear();
            for cell in key {
                let (column, text) = (&columns[cell.0], text(cell));
                let is_unknown = cell.2 || column.generated || column.leaves_to_server(text);
                self.order.keys_repeat |= is_unknown && (cell.2 || !column.auto_increment);
                // On MySQL, a NULL repeats no key.
                if is_unknown || (text == "NULL" && !self.dialect.has_labels()) {
                    self.order.lacks_key |= index == 0;
                    continue 'keys;
                }
                self.value.push_str(text);
                self.value.push(',');
            }
            if !self.repeats.add(index, &self.value, place)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn finish(self, inputs: &[Input]) -> Result<Order> {
        let Self { table, mut order, .. } = self;
        let repeat = self.repeats.first()?;
        if let (Some(((input, line), (first_input, first_line))), false) = (repeat, self.merges) {
            let reason = format!(
                "repeats the unique key of {}:{first_line}; remove one of the two, or pass --on-duplicate update or skip",
                inputs[first_input]
            );
            return Err(inputs[input].fault(line, reason));
        }
        order.keys_repeat = self.merges && (order.keys_repeat || repeat.is_some());
        // MySQL's collations make unequal text equal, and rows can meet through a second key.
        let is_text = |column: &usize| matches!(table.columns[*column].ty, Type::Text(_));
        let may_collide =
            self.merges && (table.keys.len() > 1 || table.keys.iter().flatten().any(is_text));
        order.serial = order.keys_repeat
            || (!self.dialect.has_labels()
                && (may_collide || order.generates_ids || table.references_itself));
        Ok(order)
    }
}
