//! A table of `(id, value)` rows in memory, and the statements that it understands.

use crate::check::bounds::{Bound, Bounds, Limit};
use crate::model::error::Result;
use crate::model::record::{Fields, Halt, Sink};
use crate::receipts::evidence::{Access, Look};
use crate::receipts::history::Partitions;
use crate::server::batch::{Removal, Rows};
use crate::server::reader::Select;
use crate::sql::clear::ClearedRange;

const ID_COLUMN: usize = 0;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Row {
    pub(crate) id: u32,
    pub(crate) value: String,
}

impl Row {
    pub(super) fn all_of(rows: &Rows) -> Vec<Self> {
        let cells: Vec<&str> = rows.cells.iter().map(|cell| cell.text).collect();
        let row = |cells: &[&str]| Self {
            id: parse_id(cells[0]),
            value: cells[1].to_owned(),
        };
        cells.chunks(rows.columns.len()).map(row).collect()
    }

    fn cell(&self, column: usize) -> String {
        if column == ID_COLUMN {
            self.id.to_string()
        } else {
            self.value.clone()
        }
    }

    fn meets(&self, bound: &Bound) -> bool {
        match &bound.limit {
            Limit::Among(cells) => cells.contains(&self.cell(bound.column)),
            Limit::Between(least, most) if bound.column == ID_COLUMN => {
                (parse_id(least)..=parse_id(most)).contains(&self.id)
            }
            Limit::Between(least, most) => (least..=most).contains(&&self.value),
        }
    }
}

fn parse_id(text: &str) -> u32 {
    text.parse().unwrap()
}

/// Every `--clear` of a history has the condition `id < ?`.
fn least_kept_id(range: &ClearedRange) -> u32 {
    let condition = range.spell(str::to_owned);
    parse_id(condition.split_whitespace().last().unwrap())
}

#[derive(Clone)]
pub(crate) struct MemoryTable {
    /// A row takes the place of any other with its id.
    pub(crate) is_keyed: bool,
    pub(crate) rows: Vec<Row>,
    /// The id of its one partition, which changes when the table is emptied.
    partition: u32,
}

impl MemoryTable {
    pub(super) fn new(is_keyed: bool) -> Self {
        Self {
            is_keyed,
            rows: Vec::new(),
            partition: 0,
        }
    }

    /// Of one statement's rows for a key, a table that merges may keep any. This one keeps the
    /// first, so that a client which relies on the order fails.
    pub(crate) fn insert(&mut self, rows: &[Row]) {
        for row in rows.iter().rev() {
            if self.is_keyed {
                self.rows.retain(|known| known.id != row.id);
            }
            self.rows.push(row.clone());
        }
    }

    pub(crate) fn truncate(&mut self) {
        self.rows.clear();
        self.partition += 1;
    }

    pub(super) fn remove(&mut self, removal: Removal<'_>) {
        match removal {
            Removal::Everything { .. } => self.truncate(),
            Removal::Statement { params, .. } => {
                self.rows.retain(|row| row.id >= parse_id(&params[0]))
            }
            Removal::Paths { .. } => unreachable!("no history has --file-column"),
        }
    }

    pub(super) fn partitions(&self) -> Partitions {
        Partitions::from([("p".to_owned(), self.partition.to_string())])
    }

    /// The table at a glance, without its partitions.
    pub(super) fn look(&self) -> Look {
        Look {
            access: Access::Readable,
            is_empty: Some(self.rows.is_empty()),
            partitions: None,
        }
    }

    pub(super) fn within(&self, bounds: &Bounds) -> Vec<&Row> {
        let least_id = bounds.except.as_ref().map_or(0, least_kept_id);
        let is_within =
            |row: &&Row| row.id >= least_id && bounds.columns.iter().all(|bound| row.meets(bound));
        self.rows.iter().filter(is_within).collect()
    }

    pub(super) fn read(&self, select: Select<'_>, sink: &mut Sink<'_>) -> Result<()> {
        for cells in self.result_of(select) {
            let mut fields = Fields::default();
            for cell in cells {
                fields.push_bytes(cell.as_bytes());
            }

            match sink(&fields.record(1)) {
                Ok(()) => {}
                Err(Halt::Enough) => break,
                Err(Halt::Failed(error)) => return Err(*error),
            }
        }
        Ok(())
    }

    fn result_of(&self, select: Select<'_>) -> Vec<Vec<String>> {
        match select {
            Select::Rows {
                columns, bounds, ..
            } => {
                let cells_of = |row: &Row| columns.iter().map(|column| row.cell(*column)).collect();
                self.within(bounds).into_iter().map(cells_of).collect()
            }
            Select::Count(bounds) => vec![vec![self.within(bounds).len().to_string()]],
            Select::Greatest(_) => unreachable!("no history has --since"),
        }
    }
}
