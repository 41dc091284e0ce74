//! Rows to one statement.

use std::collections::HashMap;

use crate::encode::Row;
use crate::schema::{Model, Replaces, Table};

pub(crate) struct Batch {
    pub(crate) sql: String,
    /// The tuples in it, which are fewer than its records if some were replaced.
    pub(crate) rows: u64,
}

/// Settles repeated keys in the client, since a frontend defines no winner within a statement.
pub(crate) struct Merge {
    /// The cells that make up the key.
    key: Vec<usize>,
    /// For an aggregate table, how each cell merges. Without it, the last row stands alone.
    cells: Option<Vec<Replaces>>,
    /// An auto-increment cell of the key, and its text in rows that get a new key.
    fresh_id: Option<(usize, &'static str)>,
}

impl Merge {
    /// `columns` are those of the statement. A sequence column picks the winner by itself.
    pub(crate) fn of(table: &Table, columns: &[usize]) -> Option<Self> {
        let cell = |column: &usize| columns.iter().position(|listed| listed == column);
        let key = table
            .keys
            .first()
            .filter(|_| matches!(table.model, Model::Unique | Model::Primary | Model::Aggregate))?;
        let id = key.iter().find(|column| table.columns[**column].auto_increment);
        Some(Self {
            key: key.iter().filter_map(cell).collect(),
            cells: (table.model == Model::Aggregate)
                .then(|| columns.iter().map(|column| table.columns[*column].replaces).collect()),
            fresh_id: match id {
                Some(id) => Some((cell(id)?, table.columns[*id].fill?)),
                None => None,
            },
        })
    }

    fn apply(&self, rows: &[Row]) -> Vec<Row> {
        let key_of = |(index, row): (usize, &'_ Row)| {
            let is_fresh = self.fresh_id.is_some_and(|(cell, fill)| row.cell(cell) == fill);
            (
                is_fresh.then_some(index),
                self.key.iter().map(|cell| row.cell(*cell).to_owned()).collect::<Vec<_>>(),
            )
        };
        let keys: Vec<_> = rows.iter().enumerate().map(key_of).collect();
        let Some(cells) = &self.cells else {
            let last: HashMap<_, usize> = keys.iter().zip(0..).collect();
            return keys
                .iter()
                .enumerate()
                .filter(|(index, key)| last[key] == *index)
                .map(|(index, _)| rows[index].clone())
                .collect();
        };
        // Every row still counts towards the sums, so each takes the winner's replacing cells.
        let mut winners = HashMap::new();
        for (key, row) in keys.iter().zip(rows) {
            for (cell, replaces) in cells.iter().enumerate() {
                if *replaces == Replaces::Always
                    || (*replaces == Replaces::UnlessNull && row.cell(cell) != "NULL")
                {
                    winners.insert((key, cell), row.cell(cell));
                }
            }
        }
        let merged = |(key, row): (_, &Row)| {
            Row::of(
                (0..cells.len())
                    .map(|cell| winners.get(&(key, cell)).copied().unwrap_or(row.cell(cell))),
            )
        };
        keys.iter().zip(rows).map(merged).collect()
    }
}

pub(crate) struct Builder {
    batch: Batch,
    tail: String,
    held: Option<(Merge, Vec<Row>)>,
}

impl Builder {
    pub(crate) fn new(mut head: String, tail: String, bytes: u64, merge: Option<Merge>) -> Self {
        head.reserve_exact(usize::try_from(bytes).unwrap_or(0) + tail.len());
        Self {
            batch: Batch { sql: head, rows: 0 },
            tail,
            held: merge.map(|merge| (merge, Vec::new())),
        }
    }

    #[inline]
    pub(crate) fn add(&mut self, row: &Row) {
        if let Some((_, rows)) = &mut self.held {
            return rows.push(row.clone());
        }
        if self.batch.rows > 0 {
            self.batch.sql.push(',');
        }
        self.batch.sql.push_str(&row.sql);
        self.batch.rows += 1;
    }

    pub(crate) fn finish(mut self) -> Batch {
        if let Some((merge, rows)) = self.held.take() {
            merge.apply(&rows).iter().for_each(|row| self.add(row));
        }
        self.batch.sql.push_str(&self.tail);
        self.batch
    }
}
