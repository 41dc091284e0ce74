//! Reads the stored rows that the changes bear on, and sorts them by key.

use super::key;
use super::plan::Planner;
use super::records::Record;
use super::sorter::{Sorted, Sorter};
use crate::check::bounds::{Bounds, ColumnValues, LISTED_VALUES, Limit, can_be_listed};
use crate::encode::{Cell, CellKind, Cells, StoredEncoder};
use crate::model::error::Result;
use crate::model::progress::Event;
use crate::model::schema::Type;
use crate::server::reader::{Select, TableReader};

const ROWS_PER_EVENT: u64 = 4096;
/// A longer list costs the server more than it saves.
const LIST_BYTES: u64 = 512 << 10;
/// What a listed value takes in a statement beside its text.
const VALUE_OVERHEAD_BYTES: u64 = 24;
/// Without an index, each list of keys reads the whole table. So only this many records are listed.
const UNINDEXED_RECORDS: u64 = LISTED_VALUES as u64 / 2;
/// Whole numbers are asked for as a range if that is at most so many times as wide as they are many.
const DENSE_FACTOR: i128 = 2;

/// Which of the rows that are read are kept. Reads that keep different rows may overlap.
#[derive(Clone, Copy, Default)]
struct Kept<'a> {
    /// The least and the greatest key.
    keys: Option<(&'a [u8], &'a [u8])>,
    is_in_scope: Option<bool>,
}

/// Some of the inputs' keys, which follow each other in their order.
struct KeyBatch {
    values: ColumnValues,
    least: Vec<u8>,
    greatest: Vec<u8>,
    count: usize,
    bytes: u64,
}

struct StoredRows<'a> {
    planner: &'a Planner<'a>,
    reader: &'a dyn TableReader,
    sorter: Sorter,
    count: u64,
}

pub(super) fn read(planner: &Planner<'_>, reader: &dyn TableReader) -> Result<Sorted> {
    let mut rows = StoredRows {
        planner,
        reader,
        sorter: Sorter::default(),
        count: 0,
    };

    let table = planner.table();
    let has_list = planner
        .key
        .iter()
        .any(|column| can_be_listed(&table.columns[*column].ty));
    let is_cheap =
        table.has_index_within(planner.key) || planner.records.count <= UNINDEXED_RECORDS;
    let can_ask_for_keys = has_list && is_cheap;
    let scope_bounds = planner
        .scope
        .as_ref()
        .map(|scope| scope.bounds())
        .unwrap_or_default();

    if can_ask_for_keys && !planner.keyed.syncs {
        rows.read_keys(None)?;
    } else if can_ask_for_keys && !scope_bounds.columns.is_empty() {
        // A record may also move a row into the scope.
        let kept = Kept {
            keys: None,
            is_in_scope: Some(true),
        };
        rows.read_within(&scope_bounds, kept)?;
        rows.read_keys(Some(false))?;
    } else {
        rows.read_within(&Bounds::default(), Kept::default())?;
    }

    rows.sorter.seal()
}

impl StoredRows<'_> {
    /// Reads the rows of the inputs' keys, a list at a time.
    fn read_keys(&mut self, is_in_scope: Option<bool>) -> Result<()> {
        let planner = self.planner;
        let room = LIST_BYTES.min(planner.inputs.room() / 2);
        let most_keys = LISTED_VALUES / planner.key.len() - 1;

        let mut cursor = planner.records.sorted.cursor()?;
        let mut batch: Option<KeyBatch> = None;
        let mut cells = Cells::default();

        while let Some(record) = cursor.entry().map(Record::read) {
            if batch
                .as_ref()
                .is_none_or(|batch| batch.greatest != record.key)
            {
                if let Some(full) = batch.take_if(|it| it.count >= most_keys || it.bytes >= room) {
                    self.read_batch(&full, is_in_scope)?;
                }
                let batch = batch.get_or_insert_with(|| KeyBatch::starting_at(planner, record.key));
                batch.add(planner, record, &mut cells);
            }
            cursor.advance()?;
        }

        match batch {
            Some(last) => self.read_batch(&last, is_in_scope),
            None => Ok(()),
        }
    }

    fn read_batch(&mut self, batch: &KeyBatch, is_in_scope: Option<bool>) -> Result<()> {
        let mut bounds = batch.values.bounds(self.planner.key, batch.bytes);

        for bound in &mut bounds.columns {
            let is_integer = matches!(
                self.planner.table().columns[bound.column].ty,
                Type::Integer { .. }
            );
            let extremes: Vec<&String> = batch.values.extremes(bound.column).collect();
            if is_integer
                && let (Limit::Among(listed), [least, most]) = (&bound.limit, &extremes[..])
                && is_dense(least, most, listed.len())
            {
                bound.limit = Limit::Between((*least).clone(), (*most).clone());
            }
        }

        let keys = Some((&batch.least[..], &batch.greatest[..]));
        self.read_within(&bounds, Kept { keys, is_in_scope })
    }

    fn read_within(&mut self, bounds: &Bounds, kept: Kept<'_>) -> Result<()> {
        let planner = self.planner;
        let table = planner.table();
        let hooks = planner.inputs.hooks;

        let mut forms = planner.key.to_vec();
        forms.retain(|column| table.columns[*column].looseness.form().is_some());
        let columns = &planner.read_columns;
        let select = Select::Rows {
            columns,
            forms: &forms,
            bounds,
        };

        let mut encoder = StoredEncoder::new(table, columns);
        let mut row = Cells::default();
        let mut sort_key = Vec::new();

        self.reader.read(table, select, &mut |record| {
            self.count += 1;
            if self.count.is_multiple_of(ROWS_PER_EVENT) {
                hooks.proceed()?;
                hooks.tell(Event::Comparing { rows: self.count });
            }

            encoder.encode_readable(record, &mut row);
            let cell_of =
                |column: usize| planner.read_places[column].map_or(Cell::ABSENT, |at| row.get(at));

            sort_key.clear();
            for &column in planner.key {
                let form = forms.iter().position(|listed| *listed == column);
                let form = form.map_or("", |at| record.field(columns.len() + at).text);
                key::push_part(&table.columns[column], cell_of(column), form, &mut sort_key);
            }

            if kept
                .keys
                .is_some_and(|(least, most)| !(least..=most).contains(&&sort_key[..]))
            {
                return Ok(());
            }
            if let (Some(wanted), Some(scope)) = (kept.is_in_scope, &planner.scope)
                && scope.holds(cell_of)? != wanted
            {
                return Ok(());
            }
            Ok(self.sorter.push(&sort_key, |out| row.pack(out))?)
        })?;
        Ok(())
    }
}

fn is_dense(least: &str, most: &str, count: usize) -> bool {
    let width = || most.parse::<i128>().ok()?.checked_sub(least.parse().ok()?);
    count > 1 && width().is_some_and(|width| width < DENSE_FACTOR * count as i128)
}

impl KeyBatch {
    fn starting_at(planner: &Planner<'_>, least: &[u8]) -> Self {
        Self {
            values: ColumnValues::new(planner.table()),
            least: least.to_vec(),
            greatest: Vec::new(),
            count: 0,
            bytes: 0,
        }
    }

    /// `cells` is a buffer.
    fn add(&mut self, planner: &Planner<'_>, record: Record<'_>, cells: &mut Cells) {
        let columns = &planner.records.columns[record.spot.input];
        cells.unpack(columns.len(), record.cells);

        for (&column, cell) in columns.iter().zip(cells.iter()) {
            if planner.key.contains(&column) && cell.kind == CellKind::Value {
                self.values
                    .add(column, &planner.table().columns[column].ty, cell, 0);
                self.bytes += 2 * cell.text.len() as u64 + VALUE_OVERHEAD_BYTES;
            }
        }

        record.key.clone_into(&mut self.greatest);
        self.count += 1;
    }
}
