//! Walks through the records and the stored rows together, one key at a time.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::fold::{State, Step, StoredRow};
use super::outcome::Outcomes;
use super::plan::{Planner, Replay};
use super::records::Record;
use super::sorter::{Cursor, Entry};
use super::{guards, key};
use crate::check::{Spot, Veto};
use crate::encode::{Cell, Cells, Role, stored_value};
use crate::model::error::Result;

const KEYS_PER_CHECK: u64 = 4096;

pub(super) struct Walk<'p, 'a> {
    planner: &'p Planner<'a>,
    /// The records that the server has refused.
    vetoed: FxHashSet<Spot>,
    pub(super) outcomes: Outcomes<'p, 'a>,

    /// The key at hand, and its first stored row as it was packed.
    key: Vec<u8>,
    packed_row: Vec<u8>,
    /// How many stored rows have the key, and how many of those a sync may delete.
    copies: u64,
    copies_in_scope: u64,
    stored: StoredRow,

    end: State,
    /// The end state if the records with receipts were applied too.
    end_of_all: State,
    /// How many of the key's records have been taken.
    taken: u64,
    last_spot: Option<Spot>,
    /// One of the key's records was refused before it could be applied.
    has_refused: bool,

    /// Buffers.
    first_key: Vec<u8>,
    first_payload: Vec<u8>,
    narrow: Cells,
    wide: Cells,
    scratch: State,
}

/// Makes `wide` a row with a cell for each of the table's columns. `columns` are those of the packed
/// cells, in ascending order, and `narrow` is a buffer.
fn widen(packed: &[u8], columns: &[usize], width: usize, narrow: &mut Cells, wide: &mut Cells) {
    if columns.iter().copied().eq(0..width) {
        return wide.unpack(width, packed);
    }

    narrow.unpack(columns.len(), packed);
    wide.clear();

    let mut cells = columns.iter().zip(narrow.iter()).peekable();
    for column in 0..width {
        let given = cells.next_if(|(own, _)| **own == column);
        wide.push(given.map_or(Cell::ABSENT, |(_, cell)| cell));
    }
}

impl<'p, 'a> Walk<'p, 'a> {
    pub(super) fn new(planner: &'p Planner<'a>, vetoes: &[Veto]) -> Self {
        Self {
            planner,
            vetoed: vetoes.iter().map(|veto| veto.spot).collect(),
            outcomes: Outcomes::new(planner),
            key: Vec::new(),
            packed_row: Vec::new(),
            copies: 0,
            copies_in_scope: 0,
            stored: StoredRow::default(),
            end: State::default(),
            end_of_all: State::default(),
            taken: 0,
            last_spot: None,
            has_refused: false,
            first_key: Vec::new(),
            first_payload: Vec::new(),
            narrow: Cells::default(),
            wide: Cells::default(),
            scratch: State::default(),
        }
    }

    pub(super) fn run(&mut self, mut records: Cursor<'_>, mut rows: Cursor<'_>) -> Result<()> {
        for turn in 0_u64.. {
            if turn.is_multiple_of(KEYS_PER_CHECK) {
                self.planner.inputs.hooks.proceed()?;
            }

            let record_key = records.entry().map(|entry| Record::read(entry).key);
            let row_key = rows.entry().map(|entry| entry.key);
            let Some(least) = record_key.into_iter().chain(row_key).min() else {
                break;
            };
            let has_records = record_key == Some(least);
            least.clone_into(&mut self.key);

            self.take_rows(&mut rows)?;
            if has_records {
                self.take_records(&mut records)?;
            } else {
                self.take_absent_key()?;
            }
        }
        Ok(())
    }

    #[inline]
    fn take_rows(&mut self, rows: &mut Cursor<'_>) -> Result<()> {
        self.copies = 0;
        self.copies_in_scope = 0;

        while let Some(entry) = rows.entry().filter(|entry| entry.key == self.key) {
            entry.payload.clone_into(&mut self.packed_row);
            self.copies += 1;

            let mut is_in_scope = true;
            if let Some(scope) = &self.planner.scope {
                self.unpack_stored();
                is_in_scope = scope.holds(|column| self.stored.cells.get(column))?;
            }
            self.copies_in_scope += u64::from(is_in_scope);

            rows.advance()?;
        }

        self.outcomes.findings.in_scope += self.copies_in_scope;
        Ok(())
    }

    fn unpack_stored(&mut self) {
        let planner = self.planner;
        let columns = &planner.table().columns;
        let stored = &mut self.stored;

        stored.exists = self.copies > 0;
        stored.rank.clear();
        if !stored.exists {
            return;
        }

        widen(
            &self.packed_row,
            &planner.read_columns,
            planner.stored_width,
            &mut self.narrow,
            &mut stored.cells,
        );
        for _ in planner.stored_width..columns.len() {
            stored.cells.push(Cell::NULL);
        }

        // No record is older than a row without a value.
        for &column in &planner.rank_columns {
            let value = stored_value(&columns[column].ty, stored.cells.get(column));
            if !value.is_ok_and(|value| stored.rank.push(&value).is_ok()) {
                break;
            }
        }
    }

    fn take_absent_key(&mut self) -> Result<()> {
        if !self.planner.keyed.syncs {
            return Ok(());
        }
        if self.copies_in_scope == 0 {
            let scope = self.planner.scope.as_ref();
            return scope.map_or(Ok(()), |scope| scope.check_known(&self.stored.cells));
        }

        self.unpack_stored();
        if self.copies_in_scope < self.copies {
            return Err(guards::shared_key(
                self.planner,
                &self.stored.cells,
                self.copies,
            ));
        }
        self.outcomes.add_absent(&self.stored, self.copies)
    }

    #[inline]
    fn has_next_record(&self, records: &Cursor<'_>) -> bool {
        records
            .entry()
            .is_some_and(|entry| entry.key.starts_with(&self.key))
    }

    #[inline]
    fn take_records(&mut self, records: &mut Cursor<'_>) -> Result<()> {
        // The first record is held back until it is known whether it is the only one.
        let mut first_key = std::mem::take(&mut self.first_key);
        let mut first_payload = std::mem::take(&mut self.first_payload);
        if let Some(entry) = records.entry() {
            entry.key.clone_into(&mut first_key);
            entry.payload.clone_into(&mut first_payload);
        }
        records.advance()?;

        let first = Record::read(Entry {
            key: &first_key,
            payload: &first_payload,
        });
        let is_only = !self.has_next_record(records);
        if is_only && self.is_stored_as_it_is(first) {
            self.outcomes.findings.has_stored_row[first.spot.input] = true;
        } else {
            self.fold(first, records)?;
        }

        self.first_key = first_key;
        self.first_payload = first_payload;
        Ok(())
    }

    /// The shortcut for the commonest key, whose one record has the very bytes of its row.
    #[inline]
    fn is_stored_as_it_is(&self, record: Record<'_>) -> bool {
        let planner = self.planner;
        record.role == Role::Upsert
            && self.copies == 1
            && self.copies_in_scope == 1
            && record.cells == self.packed_row
            && planner.records.columns[record.spot.input] == planner.read_columns
            && planner.refused_inserts.is_empty()
    }

    fn fold(&mut self, first: Record<'_>, records: &mut Cursor<'_>) -> Result<()> {
        let planner = self.planner;
        self.unpack_stored();
        if self.copies > 1 {
            return Err(guards::shared_key(planner, &self.stored.cells, self.copies));
        }

        self.end.reset(&self.stored);
        self.end_of_all.reset(&self.stored);
        self.taken = 0;
        self.last_spot = None;
        self.has_refused = false;

        // Nothing says which of an export's two rows for a key is the true one.
        let is_repeated =
            planner.keyed.syncs && !planner.keyed.is_ordered && self.has_next_record(records);
        self.apply(first, is_repeated)?;
        while self.has_next_record(records) {
            if let Some(entry) = records.entry() {
                self.apply(Record::read(entry), is_repeated)?;
            }
            records.advance()?;
        }

        if let Some(reason) = self.end.lacking_value(planner) {
            for spot in std::mem::take(&mut self.end.spots) {
                self.refuse(spot, &reason);
                self.taken -= 1;
            }
            self.end.exists = false;
        }

        // The refused record may be the export's newest, so an older one must not take its place.
        if planner.keyed.syncs && self.has_refused && self.stored.exists {
            return Ok(());
        }

        if planner.replay == Replay::Both {
            self.compare_readings();
        }
        self.outcomes.add(&self.stored, &self.end, self.taken)
    }

    fn refuse(&mut self, spot: Spot, reason: &Arc<str>) {
        self.outcomes
            .findings
            .refusals
            .push(Veto::new(spot, Arc::clone(reason)));
    }

    fn apply(&mut self, record: Record<'_>, is_repeated: bool) -> Result<()> {
        let planner = self.planner;
        let spot = record.spot;
        if self.stored.exists && planner.refused_inserts.contains(&spot) {
            self.outcomes.findings.overtaken.insert(spot);
        } else if record.role == Role::Refused || self.vetoed.contains(&spot) {
            self.has_refused = true;
            return Ok(());
        }

        let columns = &planner.records.columns[spot.input];
        widen(
            record.cells,
            columns,
            planner.table().columns.len(),
            &mut self.narrow,
            &mut self.wide,
        );

        if is_repeated {
            let key = key::describe(planner.table(), planner.key, &self.wide);
            let reason = format!(
                "has the key {key}, as another record does; remove one, or say with --order-by which is the later"
            );
            self.refuse(spot, &reason.into());
            return Ok(());
        }

        if let Some(earlier) = self.last_spot.replace(spot) {
            guards::check_file_order(planner, earlier, spot, &self.wide)?;
        }

        let step = Step {
            role: record.role,
            spot,
            rank: record.rank,
            rank_shape: record.rank_shape,
            cells: &self.wide,
        };
        if planner.replay == Replay::Both {
            self.end_of_all
                .apply(planner, &self.stored, step, &mut self.scratch)?;
        }

        let has_receipt = spot.position < planner.first_new[spot.input];
        if has_receipt && planner.replay != Replay::All && !self.end.would_undo(step) {
            return Ok(());
        }

        match self
            .end
            .apply(planner, &self.stored, step, &mut self.scratch)?
        {
            Some(reason) => self.refuse(spot, &reason),
            None => self.taken += 1,
        }
        Ok(())
    }

    fn compare_readings(&mut self) {
        let planner = self.planner;
        if self.end_of_all.lacking_value(planner).is_some() {
            self.end_of_all.exists = false;
        }

        if self
            .end_of_all
            .differs_from(&self.end, planner, &self.stored)
        {
            let findings = &mut self.outcomes.findings;
            findings.replayed_keys += 1;
            findings
                .first_replayed
                .get_or_insert_with(|| key::describe(planner.table(), planner.key, &self.wide));
        }
    }
}
