//! Holds a key's end state against its stored row, and lists what must be written for it.

use super::fold::{State, StoredRow, filling};
use super::key;
use super::list::{Counts, Kind, ListBuilder, Origin, Stage, Unchanged};
use super::plan::{Findings, Planner};
use crate::encode::identity::{Likeness, likeness};
use crate::encode::{Cell, CellKind, Cells};
use crate::model::error::{Error, Result};
use crate::model::progress::Event;
use crate::model::schema::{Column, Table, Type};

/// Each set of columns that updates give needs statements of its own. Past so many groups, an update
/// also sets the columns that other records give, to the values that they have.
const MOST_GROUPS: usize = 64;
/// How many keys and lines a message lists.
const KEYS_NAMED: usize = 5;
const PLACES_LISTED: usize = 20;

pub(super) struct Outcomes<'p, 'a> {
    planner: &'p Planner<'a>,
    pub(super) list: ListBuilder<'a>,
    pub(super) findings: Findings,
    /// The columns of a new row.
    inserted: Vec<usize>,
    /// The columns that an update sets even where they stay as they are.
    always_set: Vec<bool>,
    /// The row at hand, and its group.
    cells: Cells,
    unchanged: Unchanged,
    kind: Kind,
    /// The columns in which the row at hand differs, or may.
    differing: Vec<usize>,
}

/// Whether the server may change this column by itself, unless an update sets it. It may put the
/// present time into it, or follow a change of the row that it references.
fn may_drift(table: &Table, column: &Column) -> bool {
    let mut keys = table.foreign_keys.iter();
    matches!(column.ty, Type::DateTime { .. }) || keys.any(|key| key.columns.contains(&column.name))
}

impl<'p, 'a> Outcomes<'p, 'a> {
    pub(super) fn new(planner: &'p Planner<'a>) -> Self {
        // A server without transactions would take a row that lacks columns for a partial update.
        let columns = &planner.table().columns;
        let lists_all = !planner.inputs.features.has_transactions;
        let is_inserted = |index: &usize| {
            let column = &columns[*index];
            planner.supplied.contains(index)
                || (lists_all && !column.generated && !column.write_only)
        };

        Self {
            planner,
            list: ListBuilder::new(planner.inputs, planner.key.len()),
            findings: Findings {
                has_stored_row: vec![false; planner.inputs.inputs.len()],
                ..Findings::default()
            },
            inserted: (0..columns.len()).filter(is_inserted).collect(),
            always_set: columns
                .iter()
                .map(|column| lists_all || may_drift(planner.table(), column))
                .collect(),
            cells: Cells::default(),
            unchanged: Unchanged::default(),
            kind: Kind {
                stage: Stage::Insert,
                columns: Vec::new(),
                has_null_key: false,
            },
            differing: Vec::new(),
        }
    }

    /// For a key that the inputs have. `records` says how many of its records were not refused.
    pub(super) fn add(&mut self, stored: &StoredRow, end: &State, records: u64) -> Result<()> {
        let mut origin = Origin {
            spot: end.spots.last().copied(),
            counts: Counts {
                records,
                ..Counts::default()
            },
        };

        if stored.exists && !end.exists {
            origin.counts.deleted = 1;
            self.delete(stored, end, origin)
        } else if end.exists && !stored.exists {
            origin.counts.inserted = 1;
            self.findings.first_inserted = self.findings.first_inserted.or(origin.spot);
            self.note("insert", &end.given, origin, true);
            self.insert(end, origin)
        } else if end.exists && origin.spot.is_some() {
            origin.counts.updated = 1;
            self.update(stored, end, origin)
        } else {
            Ok(())
        }
    }

    /// For a key that the inputs of a sync lack. So many rows have it.
    pub(super) fn add_absent(&mut self, stored: &StoredRow, rows: u64) -> Result<()> {
        let counts = Counts {
            deleted: rows,
            ..Counts::default()
        };
        self.delete(stored, &State::default(), Origin { spot: None, counts })
    }

    /// `is_sure` is false if the row is written only because it cannot be compared.
    fn note(&mut self, action: &str, row: &Cells, origin: Origin, is_sure: bool) {
        let planner = self.planner;
        let findings = &mut self.findings;
        findings.counts += origin.counts;

        let describe = || key::describe(planner.table(), planner.key, row);
        if origin.counts.deleted > 0 && findings.first_deleted.len() < KEYS_NAMED {
            findings.first_deleted.push(describe());
        }

        if is_sure {
            findings.sure += origin.counts;
            if let Some(spot) = origin.spot
                && findings.first_differing.len() < PLACES_LISTED
            {
                findings.first_differing.push(spot);
            }
        }

        if planner.tells_differences {
            let columns = if origin.counts.updated > 0 {
                &self.differing[..]
            } else {
                &[]
            };
            planner.inputs.hooks.tell(Event::Differs {
                action,
                key: &describe(),
                columns: &planner.table().column_list(columns),
            });
        }
    }

    fn start_row(&mut self, stage: Stage) {
        self.cells.clear();
        self.unchanged = Unchanged::default();
        self.kind.stage = stage;
        self.kind.columns.clear();
        self.kind.has_null_key = false;
    }

    fn push(&mut self, column: usize, cell: Cell<'_>) {
        self.kind.columns.push(column);
        self.cells.push(cell);
    }

    /// Starts a row with the cells that find the stored one.
    fn start_with_key(&mut self, stage: Stage, stored: &StoredRow) -> Result<()> {
        self.start_row(stage);

        for &column in self.planner.key {
            let cell = stored.cells.get(column);
            if !cell.is_known() {
                let table = self.planner.table();
                return Err(Error::input(
                    table.name.to_string(),
                    format!(
                        "a row that the input lacks has a value in {} that no input could give, such as a zero date; correct or delete that row yourself",
                        table.column_list(&[column])
                    ),
                ));
            }

            self.kind.has_null_key |= cell.kind == CellKind::Null;
            self.push(column, cell);
        }
        Ok(())
    }

    fn end_row(&mut self, origin: Origin, end: &State) -> Result<()> {
        let first = end.spots.first().copied().unwrap_or_default();
        self.list
            .add(&self.kind, &self.cells, self.unchanged, origin, first)
    }

    fn insert(&mut self, end: &State, origin: Origin) -> Result<()> {
        let columns = &self.planner.table().columns;

        self.start_row(Stage::Insert);
        for place in 0..self.inserted.len() {
            let column = self.inserted[place];
            self.push(column, end.given(column).or(filling(&columns[column])));
        }
        self.end_row(origin, end)
    }

    fn delete(&mut self, stored: &StoredRow, end: &State, origin: Origin) -> Result<()> {
        self.start_with_key(Stage::Delete, stored)?;

        let table = self.planner.table();
        if let Some(column) = table.columns.iter().position(|column| column.is_sequence) {
            let value = end.given(column).or(stored.cells.get(column));
            if value.kind == CellKind::Absent {
                return Err(Error::usage(format!(
                    "a delete from {} needs a value for its sequence column {}, and the stored one cannot be read; give one in each record of --delete-when",
                    table.name,
                    table.column_list(&[column])
                )));
            }
            self.push(column, value);
        }

        self.note("delete", &stored.cells, origin, true);
        self.end_row(origin, end)
    }

    /// What the end state says of a column. It is absent where the stored value stays.
    fn new_cell<'c>(&self, end: &'c State, column: usize) -> Cell<'c>
    where
        'p: 'c,
    {
        let planner = self.planner;

        // Under a type such as citext, a key's other spelling is no change.
        let may_respell = planner.keyed.syncs || end.is_new;
        if !may_respell && planner.key.contains(&column) {
            return Cell::ABSENT;
        }

        // Other tables may know a row by its id, so one that is only replaced keeps it.
        let described = &planner.table().columns[column];
        let keeps_id = described.auto_increment
            && planner.keyed.whole_rows
            && planner.inputs.features.has_transactions;
        if end.is_new && !described.write_only && !keeps_id {
            return end.given(column).or(filling(described));
        }
        end.given(column)
    }

    /// Fills in `differing`, and says whether any difference is sure.
    fn compare(&mut self, stored: &StoredRow, end: &State) -> bool {
        self.differing.clear();

        let mut is_sure = false;
        for (index, column) in self.planner.table().columns.iter().enumerate() {
            let cell = self.new_cell(end, index);
            if cell.kind == CellKind::Absent {
                continue;
            }

            match likeness(&column.ty, cell, stored.cells.get(index)) {
                Likeness::Same => continue,
                Likeness::Different => {
                    is_sure = true;
                    let since = self.planner.inputs.intent.since.as_ref();
                    self.findings.differs_in_since |= since == Some(&column.folded_name);
                }
                Likeness::Unknown if self.planner.key.contains(&index) => continue,
                Likeness::Unknown if cell.kind == CellKind::Generated => {}
                Likeness::Unknown => _ = self.findings.not_compared.insert(index),
            }
            self.differing.push(index);
        }
        is_sure
    }

    fn update(&mut self, stored: &StoredRow, end: &State, origin: Origin) -> Result<()> {
        let is_sure = self.compare(stored, end);
        if self.differing.is_empty() {
            self.findings.has_stored_row[origin.spot.unwrap_or_default().input] = true;
            return Ok(());
        }
        self.note("update", &stored.cells, origin, is_sure);

        let has_transactions = self.planner.inputs.features.has_transactions;
        if end.is_new && !has_transactions {
            return self.insert(end, origin);
        }

        // Only an INSERT has the server draw an id.
        let is_drawn = |column: &usize| self.new_cell(end, *column).kind == CellKind::Generated;
        if self.differing.iter().any(is_drawn) {
            self.start_with_key(Stage::Vacate, stored)?;
            self.end_row(
                Origin {
                    counts: Counts::default(),
                    ..origin
                },
                end,
            )?;
            return self.insert(end, origin);
        }

        self.fill_update(stored, end, !has_transactions)?;
        if has_transactions && self.list.would_exceed(&self.kind, MOST_GROUPS) {
            self.fill_update(stored, end, true)?;
        }
        self.end_row(origin, end)
    }

    /// If it `is_widened`, the row also has the stored value of each column that other records give.
    fn fill_update(&mut self, stored: &StoredRow, end: &State, is_widened: bool) -> Result<()> {
        let planner = self.planner;
        self.start_with_key(Stage::Update, stored)?;

        for (index, column) in planner.table().columns.iter().enumerate() {
            // A server may refuse to set an id at all, even to the value that it has.
            let is_id = column.auto_increment && planner.inputs.features.has_transactions;
            if (is_id || planner.key.contains(&index)) && !self.differing.contains(&index) {
                continue;
            }

            let mut cell = self.new_cell(end, index);
            let is_wanted = planner.supplied.contains(&index) || planner.restated.contains(&index);
            if is_widened && is_wanted && planner.reads_exactly(column) {
                cell = cell.or(stored.cells.get(index));
            }
            if cell.kind == CellKind::Absent {
                continue;
            }

            if !self.always_set[index] && !self.differing.contains(&index) {
                self.unchanged.mark(self.cells.len());
            }
            self.push(index, cell);
        }
        Ok(())
    }
}
