//! A staging table, from its making to its dropping. It is in the journal for all that time, so
//! that a later run drops what a crash has left.

use std::sync::Mutex;

use super::Journal;
use super::courier::{self, Delivery, Statement};
use super::server::{Content, CountFailure, Creation, LabelledServer, StagedRows};
use crate::check::bounds::Bounds;
use crate::encode::CellKind;
use crate::intent::Atomicity;
use crate::model::error::{Error, Result};
use crate::model::schema::{Model, Table, TableName};
use crate::receipts::history::Entry;
use crate::server::batch::{Batch, CommitError, Destination, Rows};
use crate::server::lock;

/// A staging table, with what has been sent to it.
pub(crate) struct StagingTable {
    pub(crate) name: TableName,
    /// The columns that the rows give.
    columns: Vec<usize>,
    batches: u64,
    rows: u64,
    /// How many of the rows leave their auto-increment value to the server.
    generated_ids: u64,
}

pub(crate) enum Made {
    Table(StagingTable),
    /// There can be none, as for a privilege that the account lacks.
    Blocked(Error),
}

/// Says why the rows cannot go through a staging table, with the way round that.
fn obstacle(to: Destination<'_>, why: &str) -> Error {
    let is_asked_for = to.intent.atomicity == Atomicity::Always;
    let way_out = if is_asked_for {
        "drop --atomic"
    } else {
        "pass --no-atomic"
    };
    let action = format!(
        "load {} all or nothing, through a staging table",
        to.table.name
    );
    Error::server(action, format!("{why}, or {way_out}"))
}

fn generated_ids(table: &Table, rows: &Rows) -> u64 {
    let is_id = |column: &usize| table.columns[*column].auto_increment;
    let Some(id) = rows.columns.iter().position(is_id) else {
        return 0;
    };

    let ids = rows.cells.iter().skip(id).step_by(rows.columns.len());
    ids.filter(|cell| cell.kind == CellKind::Generated).count() as u64
}

impl StagingTable {
    /// Each has a new name, since the INSERT of an earlier try may still be reading its own.
    pub(crate) fn make(
        server: &dyn LabelledServer,
        journal: &Journal,
        to: Destination<'_>,
    ) -> Result<Made> {
        let name = to
            .table
            .name
            .sibling(&format!("rowferry_staging_{:016x}", fastrand::u64(..)));
        let announce = || {
            journal.record(Entry::Staging {
                table: name.table.clone(),
            })
        };

        let why = match server.create_staging(to.table, &name, &announce)? {
            Creation::Made => {
                return Ok(Made::Table(Self {
                    name,
                    columns: Vec::new(),
                    batches: 0,
                    rows: 0,
                    generated_ids: 0,
                }));
            }
            Creation::NotTried(why) | Creation::Unusable(why) => why,
            Creation::Absent(why) => {
                journal.record(Entry::Dropped { table: name.table })?;
                why
            }
        };
        Ok(Made::Blocked(obstacle(to, &why)))
    }

    pub(super) fn is_used(&self) -> bool {
        self.batches > 0
    }

    /// Counts rows that are about to be sent here, and returns their label. Such a label is no
    /// receipt, and no later run looks it up.
    pub(crate) fn expect(&mut self, target: &Table, rows: &Rows) -> String {
        let label = format!("{}_{}", self.name.table, self.batches);
        self.batches += 1;
        self.rows += rows.count();
        self.columns.clone_from(&rows.columns);
        self.generated_ids += generated_ids(target, rows);
        label
    }

    /// Sends a batch under the label that [`Self::expect`] gave. It takes the table by its name, so
    /// that several threads can send at once.
    pub(crate) fn add(
        server: &dyn LabelledServer,
        journal: &Journal,
        to: Destination<'_>,
        staging: &TableName,
        label: &str,
        batch: &Batch,
    ) -> Result<(), CommitError> {
        let rows = batch.rows.count();
        let send = || Ok(server.send(to, staging, label, Content::Batch(batch)));
        let statement = Statement {
            label,
            send: &send,
            rows,
            was_in_doubt: false,
        };

        match courier::deliver(server, journal, &statement) {
            Delivery::Committed | Delivery::Visible { .. } => Ok(()),
            Delivery::Failed { error, .. } => Err(error),
            Delivery::Short(stored) => Err(CommitError::Refused(format!(
                "it kept only {stored} of {rows} rows"
            ))),
            Delivery::Held { .. } | Delivery::Unpublished { .. } => Err(CommitError::Failed(
                "the server does not say whether it was staged; run the command again".into(),
            )),
        }
    }

    pub(crate) fn mixed_ids() -> Error {
        Error::usage(
            "rows cannot be staged if only some give their auto-increment value; give it in all or in none, or load with --no-atomic",
        )
    }

    fn described_like(&self, target: &Table) -> Table {
        Table {
            name: self.name.clone(),
            ..target.clone()
        }
    }

    /// An answer that is no number counts as many rows, which stops the load.
    pub(super) fn count_within(
        &self,
        server: &dyn LabelledServer,
        target: &Table,
        bounds: &Bounds,
    ) -> Result<u64> {
        match server.count_staged(&self.described_like(target), bounds) {
            Ok(count) => Ok(count.unwrap_or(u64::MAX)),
            Err(CountFailure::Blocked(error) | CountFailure::Failed(error)) => {
                Err(error.during(&format!("check the new rows for {}", target.name)))
            }
        }
    }

    /// Fails unless the table holds what was sent to it, and its rows can move on together.
    pub(crate) fn checked_rows(
        &self,
        server: &dyn LabelledServer,
        to: Destination<'_>,
    ) -> Result<StagedRows> {
        if (1..self.rows).contains(&self.generated_ids) {
            return Err(Self::mixed_ids());
        }

        let name = &self.name;
        let count = match server.count_staged(&self.described_like(to.table), &Bounds::default()) {
            Ok(count) => count.unwrap_or(0),
            Err(CountFailure::Blocked(error)) => {
                return Err(obstacle(to, &format!("{error}; have that rule lifted")));
            }
            Err(CountFailure::Failed(error)) => {
                return Err(error.during(&format!("count the rows of {name}")));
            }
        };

        // Tables that merge rows by key may well hold fewer than were sent.
        let keeps_every_row = to.table.model == Model::Append;
        if count == 0 || (keeps_every_row && count != self.rows) {
            let reason = format!("it holds {count} of the {} rows sent", self.rows);
            return Err(Error::server(format!("publish {name}"), reason));
        }
        Ok(StagedRows {
            table: name.clone(),
            columns: self.columns_to_move(to.table),
            count,
        })
    }

    /// The staging table has filled in the defaults already, and may have merged rows with them. To
    /// fill them in again would count a summed default once for many rows. So every column moves,
    /// but those that only the target can give.
    fn columns_to_move(&self, target: &Table) -> Vec<usize> {
        let mut moved = Vec::new();
        for (index, column) in target.columns.iter().enumerate() {
            let is_given = self.columns.contains(&index);
            let is_drawn = column.auto_increment && (!is_given || self.generated_ids > 0);
            if !column.generated && !is_drawn && (is_given || !column.write_only) {
                moved.push(index);
            }
        }
        moved
    }
}

/// A staging table whose rows replace some that have been deleted, and so may be their only copy.
/// It leaves the journal, so that no later run drops it, unless this one succeeds.
#[derive(Default)]
pub(super) struct SoleCopy(Mutex<Option<TableName>>);

impl SoleCopy {
    pub(super) fn keep(&self, journal: &Journal, staging: &TableName) -> Result<()> {
        journal.record(Entry::Dropped {
            table: staging.table.clone(),
        })?;
        *lock(&self.0) = Some(staging.clone());
        Ok(())
    }

    /// Puts the table back among those that are to be dropped.
    pub(super) fn release(&self, journal: &Journal) -> Result<()> {
        if let Some(staging) = self.take() {
            journal.record(Entry::Staging {
                table: staging.table,
            })?;
        }
        Ok(())
    }

    pub(super) fn take(&self) -> Option<TableName> {
        lock(&self.0).take()
    }
}

/// Drops the staging tables that the journal says we made, in this run or an earlier one. Returns
/// a warning for each that is left.
pub(super) fn drop_all(server: &dyn LabelledServer, journal: &Journal) -> Vec<String> {
    let names = journal.history().staging.clone();
    let mut warnings = Vec::new();
    for name in names {
        let staging = journal.table().sibling(&name);
        if let Err(error) = drop_one(server, journal, &staging) {
            warnings.push(format!(
                "the staging table {staging} is left for the next run: {error}"
            ));
        }
    }
    warnings
}

fn drop_one(server: &dyn LabelledServer, journal: &Journal, staging: &TableName) -> Result<()> {
    server.drop_staging(staging)?;
    journal.record(Entry::Dropped {
        table: staging.table.clone(),
    })
}
