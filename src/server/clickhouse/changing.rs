//! Applies changes by key to a ReplacingMergeTree.
//!
//! The table keeps the latest whole row of each key. So an update is an INSERT that takes the other
//! columns from the stored row. A delete is such an update of the table's mark of deletion, or
//! else a mutation. No two statements are one step, but each leaves every key right or as it was.

use super::by_key::KeyedRows;
use super::engine::Replacing;
use super::removal::Remover;
use super::{ClickHouse, values};
use crate::encode::{Cell, CellKind};
use crate::intent::Op;
use crate::model::error::{Error, Result};
use crate::model::features::Caps;
use crate::model::schema::Table;
use crate::server::batch::{CommitError, Rows};
use crate::server::change::{ChangeSet, Changed, Group};
use crate::server::journal::Journal;

/// A replicated table keeps a mutation's text in ZooKeeper, which takes a megabyte at most.
const MUTATION_BYTES: u64 = 512 << 10;

pub(super) struct Changer<'a> {
    pub(super) server: &'a ClickHouse,
    pub(super) table: &'a Table,
    pub(super) replacing: Replacing,
    pub(super) changes: &'a dyn ChangeSet,
}

/// How the rows of a group reach the table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Way {
    WholeRows,
    /// The columns that the rows lack come from the stored rows.
    OverStoredRows,
    /// The stored rows are written again, with 1 in this column.
    Marking {
        mark: usize,
    },
    Mutation,
}

impl<'a> Changer<'a> {
    pub(super) fn new(
        server: &'a ClickHouse,
        table: &'a Table,
        changes: &'a dyn ChangeSet,
    ) -> Result<Self> {
        Ok(Self {
            server,
            table,
            replacing: server.replacing_of(table)?,
            changes,
        })
    }

    pub(super) fn way_of(&self, group: &Group) -> Way {
        let has_every_column = self.writable().all(|at| group.columns.contains(&at));
        match (group.op, self.replacing.deletion_mark) {
            (Op::Delete { .. }, Some(mark)) => Way::Marking { mark },
            (Op::Delete { .. }, None) => Way::Mutation,
            (Op::Update { .. }, _) if !has_every_column => Way::OverStoredRows,
            _ => Way::WholeRows,
        }
    }

    fn writable(&self) -> impl Iterator<Item = usize> {
        (0..self.table.columns.len()).filter(|at| !self.table.columns[*at].generated)
    }

    /// The columns that can be both read and written.
    pub(super) fn kept_columns(&self) -> Vec<usize> {
        let is_kept = |at: &usize| !self.table.columns[*at].write_only;
        self.writable().filter(is_kept).collect()
    }

    pub(super) fn caps_for(&self, way: Way) -> Caps {
        let mut caps = self.server.features.caps;
        if way == Way::Mutation {
            caps.bytes = MUTATION_BYTES;
        }
        caps
    }

    pub(super) fn keyed<'r>(&'r self, rows: &'r Rows) -> KeyedRows<'r> {
        KeyedRows::new(self.table, rows, &self.replacing.key)
    }

    pub(super) fn apply(&self, journal: &Journal) -> Result<Changed, CommitError> {
        // Deletes go last, so that no row has gone if the server refuses a new one.
        let groups = self.changes.groups().iter().enumerate();
        let mut steps: Vec<(Way, usize)> = groups
            .map(|(index, group)| (self.way_of(group), index))
            .collect();
        steps.sort();

        let mut changed = Changed {
            is_complete: true,
            ..Changed::default()
        };
        for (way, group) in steps {
            let read = self.changes.read(group, self.caps_for(way), &mut |rows| {
                self.server.pool.hooks.proceed()?;
                if !self.send(way, &rows, journal)? {
                    changed.is_complete = false;
                    return Err(Error::Interrupted.into());
                }
                changed.commits += 1;
                Ok(())
            });

            // A statement in doubt ends the reading, and is no failure.
            if !changed.is_complete {
                break;
            }
            read?;
        }
        Ok(changed)
    }

    /// Returns false if the statement is in doubt.
    fn send(&self, way: Way, rows: &Rows, journal: &Journal) -> Result<bool, CommitError> {
        match way {
            Way::WholeRows => journal.commit_change(&|label, announce| {
                let sql = values::insert(self.table, rows, label, 0);
                self.server.send_insert(&sql, announce)
            }),
            Way::OverStoredRows => self.update(rows, journal),
            Way::Marking { mark } => self.update(&marked(rows, mark), journal),
            Way::Mutation => {
                let remover = Remover {
                    server: self.server,
                    journal,
                };
                remover.remove_where(self.table, &self.keyed(rows).condition())?;
                Ok(true)
            }
        }
    }

    fn update(&self, rows: &Rows, journal: &Journal) -> Result<bool, CommitError> {
        let columns = self.kept_columns();
        let select = self.keyed(rows).select_updated(&columns);

        journal.commit_change(&|label, announce| {
            let sql = values::insert_into(self.table, &columns, label) + &select;
            self.server.send_insert(&sql, announce)
        })
    }
}

/// The same rows, each with 1 in this further column.
pub(super) fn marked(rows: &Rows, mark: usize) -> Rows {
    let mut marked = Rows {
        op: rows.op,
        columns: [&rows.columns[..], &[mark]].concat(),
        ..Rows::default()
    };

    for row in 0..rows.len() {
        for cell in rows.row(row) {
            marked.cells.push(cell);
        }
        marked.cells.push(Cell {
            text: "1",
            kind: CellKind::Value,
        });
    }
    marked
}
