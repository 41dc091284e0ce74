//! A transaction that outlasts a batch: all of one table's load, or the reset of several tables.

use std::sync::{Arc, Mutex, PoisonError};

use super::contract::{Control, LedgerServer, Shipment, Started, Via, Void, Work};
use super::locked::LockedTables;
use super::setback::{Cause, LOST_LOCK, Setback};
use super::table::{LockedTable, checksum};
use crate::model::error::{Error, Result};
use crate::model::record::Sink;
use crate::model::schema::{Table, TableName};
use crate::receipts::evidence::Look;
use crate::receipts::history::{Entry, History};
use crate::server::batch::{
    Applied, Batch, Commit, CommitError, Destination, Outcome, Removal, Rows,
};
use crate::server::lock;
use crate::server::locked::{Staging, TableWarning, Transaction};
use crate::server::reader::{ReadError, Select, TableReader};

pub(super) struct OpenTransaction<'a, S: LedgerServer> {
    tables: &'a LockedTables<'a, S>,
    on_server: Mutex<S::Transaction>,
    /// The lock under which it began. Only that one can vouch for it.
    lock: Arc<S::Lock>,
    checkpoint: Checkpoint<'a>,
    afterwards: Mutex<Afterwards>,
}

/// The histories of a transaction's tables as they were before it. Dropping this puts them back.
struct Checkpoint<'a>(Vec<(&'a LockedTable, History)>);

/// What is left to do once the transaction has committed.
#[derive(Default)]
struct Afterwards {
    emptied: Vec<Table>,
    warnings: Vec<TableWarning>,
}

impl<'a> Checkpoint<'a> {
    /// Whether the ledger can tell if the transaction has committed. A removal alone leaves no trace.
    fn has_trace(&self) -> bool {
        self.0
            .iter()
            .any(|(table, before)| checksum(before) != checksum(&table.history()))
    }

    /// The voids that the transaction has recorded, and that make rows of the ledger worthless.
    fn new_voids(&self) -> Vec<Void<'a>> {
        let mut voids = Vec::new();
        for (table, before) in &self.0 {
            if let Some(void) = table.prunable_void()
                && void.stamp > before.void_before
            {
                voids.push(void);
            }
        }
        voids
    }

    /// Lets the histories stay as they are now.
    fn release(mut self) {
        self.0.clear();
    }
}

impl Drop for Checkpoint<'_> {
    fn drop(&mut self) {
        for (table, before) in self.0.drain(..) {
            *table.history() = before;
        }
    }
}

/// Nothing is durable yet, so a start that fails for a passing cause is tried again.
fn start<S: LedgerServer>(
    server: &S,
    held: &S::Lock,
    work: Work<'_>,
) -> Result<Started<S::Transaction>> {
    let mut backoff = server.backoff();
    loop {
        let setback = match server.begin(held, work) {
            Ok(started) => return Ok(started),
            Err(setback) => setback,
        };

        let tries_again = match &setback.cause {
            Cause::Passing(reason) => backoff.wait(reason)?,
            _ => false,
        };
        if !tries_again {
            return Err(setback.error.at("a transaction".into()));
        }
    }
}

impl<'a, S: LedgerServer> OpenTransaction<'a, S> {
    fn control(&self, step: Control) -> Result<(), CommitError> {
        let done = self.tables.server.control(&mut lock(&self.on_server), step);
        done.map_err(Setback::into_error)
    }

    pub(super) fn begin(tables: &'a LockedTables<'a, S>, work: Work<'_>) -> Result<Self> {
        let held = tables.current_lock();
        let started = start(tables.server, &held, work)?;

        let mut before = Vec::new();
        for name in work.tables() {
            let table = tables.table(&name);
            before.push((table, table.history().clone()));
        }

        let mut afterwards = Afterwards::default();
        if let Work::Reset {
            tables: emptied, ..
        } = work
        {
            afterwards.emptied = emptied.iter().map(|to| to.table.clone()).collect();
        }
        if let (Some(text), Some(last)) = (started.warning, afterwards.emptied.last()) {
            afterwards.warnings.push(TableWarning {
                table: last.name.clone(),
                text,
            });
        }

        Ok(Self {
            tables,
            on_server: Mutex::new(started.transaction),
            lock: held,
            checkpoint: Checkpoint(before),
            afterwards: Mutex::new(afterwards),
        })
    }

    /// Asks something of the server within this transaction.
    fn within<T>(&self, ask: impl FnOnce(&S, Via<'_, S>) -> T) -> T {
        let mut transaction = lock(&self.on_server);
        ask(
            self.tables.server,
            Via {
                lock: &self.lock,
                transaction: Some(&mut transaction),
            },
        )
    }
}

/// Whether the ledger shows that a transaction has committed although its COMMIT got no good reply.
fn has_committed<S: LedgerServer>(
    tables: &LockedTables<'_, S>,
    checkpoint: &Checkpoint<'_>,
) -> Result<bool> {
    for (table, _) in &checkpoint.0 {
        if !tables.agrees_with_ledger(table)? {
            return Ok(false);
        }
    }
    Ok(checkpoint.has_trace())
}

impl Afterwards {
    fn carry_out<S: LedgerServer>(self, tables: &LockedTables<'_, S>) {
        for warning in self.warnings {
            tables.warn(warning);
        }
        for table in self.emptied {
            if let Some(text) = tables.server.finish(&table) {
                tables.warn(TableWarning {
                    table: table.name,
                    text,
                });
            }
        }
    }
}

impl<S: LedgerServer> TableReader for OpenTransaction<'_, S> {
    fn look(&self, table: &Table) -> Result<Look> {
        let Some(inspection) = self.within(|server, via| server.inspect(via, table))? else {
            return Err(Error::server(
                format!("go on loading {}", table.name),
                LOST_LOCK,
            ));
        };
        Ok(self.tables.table(&table.name).take_in(inspection))
    }

    fn read(
        &self,
        table: &Table,
        select: Select<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<(), ReadError> {
        self.tables
            .server
            .read_within(&mut lock(&self.on_server), table, select, sink)
    }
}

impl<S: LedgerServer> Transaction for OpenTransaction<'_, S> {
    fn record(&self, name: &TableName, entry: Entry) -> Result<()> {
        let table = self.tables.table(name);
        let rows = table.rows_of_entry(&entry);
        if !rows.is_empty() {
            self.within(|server, via| server.record(via, name, &rows))?;
        }

        table.history().apply(entry);
        Ok(())
    }

    fn remove(&self, to: Destination<'_>, removal: Removal<'_>) -> Result<()> {
        let warning = self.within(|server, via| server.remove(via, to, removal))?;

        let name = &to.table.name;
        let mut afterwards = lock(&self.afterwards);
        if afterwards.emptied.iter().any(|table| table.name == *name) {
            return Ok(());
        }
        if matches!(removal, Removal::Everything { .. }) {
            afterwards.emptied.push(to.table.clone());
        }
        if let Some(text) = warning {
            afterwards.warnings.push(TableWarning {
                table: name.clone(),
                text,
            });
        }
        Ok(())
    }

    fn apply(&self, to: Destination<'_>, batch: Batch) -> Result<Applied, CommitError> {
        let table = self.tables.table(&to.table.name);
        let receipts = table.rows_of_batch(&batch);
        let shipment = Shipment {
            to,
            batch: &batch,
            receipts: &receipts,
        };

        let sent = self
            .tables
            .server
            .send(&self.lock, &mut lock(&self.on_server), shipment);
        let applied = sent.map_err(Setback::into_error)?;

        table.add_batch(&batch);
        Ok(applied)
    }

    fn attempt(&self, to: Destination<'_>, batch: Batch) -> Result<Applied, CommitError> {
        self.control(Control::Mark)?;

        let applied = self.apply(to, batch);
        match applied {
            Ok(_) => self.control(Control::Keep)?,
            Err(CommitError::Refused(_)) => self.control(Control::Undo)?,
            Err(_) => {}
        }
        applied
    }

    fn check_at_once(&self) -> Result<(), CommitError> {
        self.control(Control::CheckAtOnce)
    }

    fn referrer(&self, table: &Table, rows: &Rows) -> Result<Option<String>> {
        self.within(|server, via| server.referrer_within(via, table, rows))
    }

    fn check_parents(&self, table: &Table) -> Result<()> {
        self.within(|server, via| server.check_parents(via, table))
    }

    fn staging(&self) -> Option<&dyn Staging> {
        None
    }

    /// The receipts are in the transaction and in the histories already, since each batch has
    /// brought its own.
    fn commit(self: Box<Self>, _whole: &Commit) -> Result<Outcome, CommitError> {
        let Self {
            tables,
            on_server,
            lock: held,
            checkpoint,
            afterwards,
        } = *self;
        let on_server = on_server
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);

        if let Err(setback) = tables.server.commit(&held, on_server) {
            let is_committed = setback.may_have_committed && has_committed(tables, &checkpoint)?;
            if !is_committed {
                return Err(setback.into_error());
            }
        }

        let voids = checkpoint.new_voids();
        checkpoint.release();
        if !voids.is_empty() {
            tables.server.prune(&held, &voids);
        }

        std::mem::take(&mut *lock(&afterwards)).carry_out(tables);
        Ok(Outcome::Committed(Applied::default()))
    }
}
