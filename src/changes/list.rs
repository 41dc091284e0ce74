//! The rows that must be written, in the order of their statements.

use std::collections::HashMap;
use std::ops::AddAssign;
use std::thread;

use super::sorter::{Numbers, Sorted, Sorter};
use crate::check::bounds::ColumnValues;
use crate::check::{InputSet, Spot};
use crate::encode::Cells;
use crate::intent::Op;
use crate::model::error::Result;
use crate::model::features::Caps;
use crate::server::batch::{CommitError, Rows};
use crate::server::change::{ChangeSet, Group, RowsSink};

/// What changes do, by comparing each key before and after.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counts {
    pub(crate) inserted: u64,
    pub(crate) updated: u64,
    pub(crate) deleted: u64,
    /// How many records the keys have that change.
    pub(crate) records: u64,
}

impl Counts {
    pub(crate) fn rows(self) -> u64 {
        self.inserted + self.updated + self.deleted
    }

    pub(crate) fn less(self, other: Self) -> Self {
        Self {
            inserted: self.inserted.saturating_sub(other.inserted),
            updated: self.updated.saturating_sub(other.updated),
            deleted: self.deleted.saturating_sub(other.deleted),
            records: self.records.saturating_sub(other.records),
        }
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.inserted += other.inserted;
        self.updated += other.updated;
        self.deleted += other.deleted;
        self.records += other.records;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Stage {
    /// Deletes of rows that are inserted anew. They must all be done before any insert.
    Vacate,
    Delete,
    Update,
    Insert,
}

/// What tells one group from another.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Kind {
    pub(super) stage: Stage,
    pub(super) columns: Vec<usize>,
    /// A key with a NULL is found in a slower way, which the others should not have to share.
    pub(super) has_null_key: bool,
}

/// What is known of one row beside its cells.
#[derive(Clone, Copy, Default)]
pub(crate) struct Origin {
    /// Its key's last record. A row that a sync deletes has none.
    pub(crate) spot: Option<Spot>,
    pub(crate) counts: Counts,
}

/// The cells of an update that the stored row has already, by their places. Only the first 64 of a
/// row can be marked.
#[derive(Clone, Copy, Default)]
pub(super) struct Unchanged(u64);

impl Unchanged {
    fn bit(place: usize) -> u64 {
        if place < u64::BITS as usize {
            1 << place
        } else {
            0
        }
    }

    pub(super) fn mark(&mut self, place: usize) {
        self.0 |= Self::bit(place);
    }

    fn has(self, place: usize) -> bool {
        self.0 & Self::bit(place) != 0
    }
}

pub(crate) struct Statement {
    pub(crate) rows: Rows,
    /// One for each row.
    pub(crate) origins: Vec<Origin>,
    /// The cells that none of its rows changes.
    unchanged: Unchanged,
}

impl Statement {
    pub(crate) fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for origin in &self.origins {
            counts += origin.counts;
        }
        counts
    }

    /// Leaves out the columns that no row changes, which the server would have to read for nothing.
    fn narrowed(mut self) -> Self {
        if self.unchanged.0 == 0 {
            return self;
        }

        let wide = &self.rows;
        let width = wide.columns.len();
        let places: Vec<usize> = (0..width).filter(|it| !self.unchanged.has(*it)).collect();

        let mut cells = Cells::default();
        for row in 0..wide.len() {
            for place in &places {
                cells.push(wide.cells.get(row * width + place));
            }
        }

        self.rows.columns = places.iter().map(|place| wide.columns[*place]).collect();
        self.rows.cells = cells;
        self
    }
}

pub(super) struct ListBuilder<'a> {
    inputs: &'a InputSet<'a>,
    key_width: usize,
    indexes: HashMap<Kind, usize>,
    /// Most rows are of the same group as the last one of their stage.
    recent: [Option<(Kind, usize)>; 4],
    groups: Vec<Group>,
    stages: Vec<Stage>,
    inserted_values: ColumnValues,
    bytes: u64,
    sorter: Sorter,
}

impl<'a> ListBuilder<'a> {
    pub(super) fn new(inputs: &'a InputSet<'a>, key_width: usize) -> Self {
        Self {
            inputs,
            key_width,
            indexes: HashMap::new(),
            recent: Default::default(),
            groups: Vec::new(),
            stages: Vec::new(),
            inserted_values: ColumnValues::new(inputs.table()),
            bytes: 0,
            sorter: Sorter::default(),
        }
    }

    /// Whether such rows would add a group to at least so many.
    pub(super) fn would_exceed(&self, kind: &Kind, most_groups: usize) -> bool {
        self.groups.len() >= most_groups && !self.indexes.contains_key(kind)
    }

    fn group_of(&mut self, kind: &Kind) -> usize {
        let recent = &mut self.recent[kind.stage as usize];
        if let Some((known, index)) = recent
            && known == kind
        {
            return *index;
        }

        let index = *self
            .indexes
            .entry(kind.clone())
            .or_insert(self.groups.len());
        *recent = Some((kind.clone(), index));

        if index == self.groups.len() {
            let key = self.key_width;
            let op = match kind.stage {
                Stage::Vacate | Stage::Delete => Op::Delete { key },
                Stage::Update => Op::Update { key },
                Stage::Insert => Op::Insert,
            };
            self.groups.push(Group {
                op,
                columns: kind.columns.clone(),
                rows: 0,
            });
            self.stages.push(kind.stage);
        }
        index
    }

    /// New rows go in the order of their first records, as drawn ids and references need. `first`
    /// says where that is. Other rows keep the order of their keys.
    pub(super) fn add(
        &mut self,
        kind: &Kind,
        cells: &Cells,
        unchanged: Unchanged,
        origin: Origin,
        first: Spot,
    ) -> Result<()> {
        let group = self.group_of(kind);
        self.groups[group].rows += 1;
        self.bytes += cells.weight();

        let mut order = (group as u128) << 96;
        if kind.stage == Stage::Insert {
            order |= (first.input as u128) << 64 | u128::from(first.position);
            self.inserted_values
                .add_row(self.inputs.table(), &kind.columns, cells);
        }
        let mut sort_key = [kind.stage as u8; 17];
        sort_key[1..].copy_from_slice(&order.to_be_bytes());

        let Origin { spot, counts } = origin;
        let Spot {
            input,
            position,
            line,
        } = spot.unwrap_or_default();
        let numbers = [
            group as u64,
            u64::from(spot.is_some()),
            input as u64,
            position,
            line,
            counts.inserted,
            counts.updated,
            counts.deleted,
            counts.records,
            unchanged.0,
        ];
        self.sorter.push(&sort_key, |out| {
            Numbers::write(&numbers, out);
            cells.pack(out);
        })
    }

    pub(super) fn finish(self) -> Result<ChangeList<'a>> {
        Ok(ChangeList {
            inputs: self.inputs,
            groups: self.groups,
            stages: self.stages,
            inserted_values: self.inserted_values,
            bytes: self.bytes,
            sorted: self.sorter.seal()?,
        })
    }
}

fn read_origin(numbers: &mut Numbers<'_>) -> Origin {
    let has_spot = numbers.take() == 1;
    let spot = Spot {
        input: numbers.take_index(),
        position: numbers.take(),
        line: numbers.take(),
    };

    Origin {
        spot: has_spot.then_some(spot),
        counts: Counts {
            inserted: numbers.take(),
            updated: numbers.take(),
            deleted: numbers.take(),
            records: numbers.take(),
        },
    }
}

pub(crate) struct ChangeList<'a> {
    inputs: &'a InputSet<'a>,
    groups: Vec<Group>,
    stages: Vec<Stage>,
    /// What is known of the values of the new rows, for choosing their form.
    pub(crate) inserted_values: ColumnValues,
    /// About how many bytes all rows take in statements.
    pub(crate) bytes: u64,
    sorted: Sorted,
}

/// Takes one statement.
pub(crate) type StatementSink<'s> = dyn FnMut(Statement) -> Result<(), CommitError> + 's;

impl ChangeList<'_> {
    pub(crate) fn groups_of(&self, stage: Stage) -> impl Iterator<Item = &Group> {
        let staged = self.groups.iter().zip(&self.stages);
        staged
            .filter(move |(_, own)| **own == stage)
            .map(|(group, _)| group)
    }

    pub(crate) fn rows_of(&self, stage: Stage) -> u64 {
        self.groups_of(stage).map(|group| group.rows).sum()
    }

    /// Pushes the statements of a stage into the sink. They are the same every time.
    pub(crate) fn statements(
        &self,
        stage: Stage,
        caps: Caps,
        sink: &mut StatementSink<'_>,
    ) -> Result<(), CommitError> {
        let rows = self.rows_of(stage);
        let is_wanted = |group: usize| self.stages[group] == stage;
        let (most_rows, _) = self.inputs.limits(caps);
        if rows <= most_rows {
            return self.cut(rows, &is_wanted, caps, sink);
        }

        // The next statement is made while the server works on this one.
        thread::scope(|scope| {
            let (sender, receiver) = crossbeam_channel::bounded(0);
            let cutter = scope.spawn(move || {
                // A send fails only after the sink has, whose error is the one that is returned.
                let unwanted = |_| CommitError::Failed(String::new());
                self.cut(rows, &is_wanted, caps, &mut |statement| {
                    sender.send(statement).map_err(unwanted)
                })
            });

            for statement in receiver {
                self.inputs.hooks.proceed()?;
                sink(statement)?;
            }
            cutter
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Cuts the first `rows` rows of the wanted groups into statements.
    fn cut(
        &self,
        mut rows: u64,
        is_wanted: &dyn Fn(usize) -> bool,
        caps: Caps,
        sink: &mut StatementSink<'_>,
    ) -> Result<(), CommitError> {
        let (most_rows, most_bytes) = self.inputs.limits(caps);
        let mut cursor = self.sorted.cursor()?;
        let mut open: Option<(usize, Statement)> = None;
        let mut cells = Cells::default();

        while rows > 0
            && let Some(entry) = cursor.entry()
        {
            let mut numbers = Numbers(entry.payload);
            let group = numbers.take_index();

            if is_wanted(group) {
                let origin = read_origin(&mut numbers);
                let unchanged = numbers.take();
                cells.unpack(self.groups[group].columns.len(), numbers.0);

                let is_full = |(own, statement): &mut (usize, Statement)| {
                    let has_room = statement.rows.cells.weight() + cells.weight() <= most_bytes;
                    *own != group || !has_room || statement.origins.len() as u64 >= most_rows
                };
                if let Some((_, full)) = open.take_if(is_full) {
                    self.inputs.hooks.proceed()?;
                    sink(full.narrowed())?;
                }

                let (_, statement) =
                    open.get_or_insert_with(|| (group, self.empty_statement(group)));
                statement.rows.cells.append(&cells);
                statement.origins.push(origin);
                statement.unchanged.0 &= unchanged;
                rows -= 1;
            }
            cursor.advance()?;
        }

        match open {
            Some((_, last)) => sink(last.narrowed()),
            None => Ok(()),
        }
    }

    fn empty_statement(&self, group: usize) -> Statement {
        let Group { op, columns, .. } = self.groups[group].clone();
        Statement {
            rows: Rows {
                op,
                columns,
                cells: Cells::default(),
            },
            origins: Vec::new(),
            unchanged: Unchanged(u64::MAX),
        }
    }

    /// The first new rows, as many as one statement takes.
    pub(crate) fn first_inserts(&self, caps: Caps) -> Result<Rows> {
        let (most_rows, _) = self.inputs.limits(caps);
        let is_insert = |group: usize| self.stages[group] == Stage::Insert;

        let mut first = None;
        let read = self.cut(most_rows, &is_insert, caps, &mut |statement| {
            first.get_or_insert(statement.rows);
            Ok(())
        });
        read.map_err(|error| error.at("the new rows".into()))?;
        Ok(first.unwrap_or_default())
    }
}

impl ChangeSet for ChangeList<'_> {
    fn groups(&self) -> &[Group] {
        &self.groups
    }

    fn read(&self, group: usize, caps: Caps, sink: &mut RowsSink<'_>) -> Result<(), CommitError> {
        let rows = self.groups[group].rows;
        self.cut(rows, &|other| other == group, caps, &mut |statement| {
            sink(statement.rows)
        })
    }
}
