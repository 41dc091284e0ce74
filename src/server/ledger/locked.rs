//! A command's tables under their lock, and the writes that commit by themselves.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use super::contract::{Freshness, LedgerServer, Shipment, Via, Work};
use super::delivery::Delivery;
use super::rows::ledger_of;
use super::setback::LOST_LOCK;
use super::table::{LockedTable, checksum};
use super::transaction::OpenTransaction;
use crate::model::error::{Error, Result};
use crate::model::record::Sink;
use crate::model::schema::{Table, TableName};
use crate::receipts::evidence::{LabelEvidence, Look};
use crate::receipts::history::{Entry, History};
use crate::server::batch::{Batch, CommitError, Destination, Outcome, Removal};
use crate::server::catalog::Effect;
use crate::server::change::{ChangeSet, Changed};
use crate::server::lock;
use crate::server::locked::{Begun, Locked, Reservation, Scope, TableWarning};
use crate::server::reader::{ReadError, Select, TableReader};

pub(super) struct LockedTables<'a, S: LedgerServer> {
    pub(super) server: &'a S,
    /// A lock that was lost stays here until another has taken its place.
    lock: Mutex<Arc<S::Lock>>,
    /// In the order of [`sort_key`].
    tables: Vec<LockedTable>,
    /// The ledgers that are known to exist.
    ledgers: Mutex<Vec<TableName>>,
    warnings: Mutex<Vec<TableWarning>>,
}

fn sort_key(name: &TableName) -> (&str, &str) {
    (name.database(), &name.table)
}

impl<'a, S: LedgerServer> LockedTables<'a, S> {
    pub(super) fn take(server: &'a S, claims: Vec<Reservation>) -> Result<Self> {
        let names: Vec<TableName> = claims.iter().map(|claim| claim.table.clone()).collect();
        let held = server.lock(&names)?;

        let mut tables = Vec::new();
        let mut ledgers = Vec::new();
        for claim in claims {
            let mut blank = History::wanting(claim.wanted);
            blank.knows_table = true;
            let stored = server.read_ledger(&claim.table, &blank, Freshness::AfterCommits)?;

            let ledger = ledger_of(&claim.table);
            if stored.is_some() && !ledgers.contains(&ledger) {
                ledgers.push(ledger);
            }
            tables.push(LockedTable::new(claim.table, stored.unwrap_or(blank)));
        }
        tables.sort_by(|a, b| sort_key(&a.name).cmp(&sort_key(&b.name)));

        Ok(Self {
            server,
            lock: Mutex::new(Arc::new(held)),
            tables,
            ledgers: Mutex::new(ledgers),
            warnings: Mutex::default(),
        })
    }

    pub(super) fn table(&self, name: &TableName) -> &LockedTable {
        let found = self
            .tables
            .binary_search_by(|table| sort_key(&table.name).cmp(&sort_key(name)));
        &self.tables[found.expect("a command uses only the tables that it has claimed")]
    }

    pub(super) fn current_lock(&self) -> Arc<S::Lock> {
        Arc::clone(&lock(&self.lock))
    }

    pub(super) fn warn(&self, warning: TableWarning) {
        lock(&self.warnings).push(warning);
    }

    /// A table's receipts as the server has them, once every commit in flight has ended.
    pub(super) fn stored_history(&self, table: &TableName) -> Result<History> {
        let stored =
            self.server
                .read_ledger(table, &History::default(), Freshness::AfterCommits)?;
        Ok(stored.unwrap_or_default())
    }

    /// Whether the ledger holds just what this run believes that it does.
    pub(super) fn agrees_with_ledger(&self, table: &LockedTable) -> Result<bool> {
        let stored = self.stored_history(&table.name)?;
        Ok(checksum(&stored) == checksum(&table.history()))
    }

    /// Takes a lost lock again. Only a table whose ledger is as this run left it can go on.
    fn lock_again(&self) -> Result<()> {
        let names: Vec<TableName> = self.tables.iter().map(|table| table.name.clone()).collect();
        let held = self.server.lock(&names)?;

        for table in &self.tables {
            if !self.agrees_with_ledger(table)? {
                table.mark_outdated();
            }
        }
        *lock(&self.lock) = Arc::new(held);
        Ok(())
    }

    /// `None` if the lock has been lost.
    fn look_under_lock(&self, table: &Table) -> Result<Option<Look>> {
        let locked = self.table(&table.name);
        locked.check_up_to_date()?;

        let held = self.current_lock();
        let inspection = self.server.inspect(
            Via {
                lock: &held,
                transaction: None,
            },
            table,
        )?;
        Ok(inspection.map(|inspection| locked.take_in(inspection)))
    }

    /// Comes before every write. The ledger is made only now that the input has passed its checks,
    /// but before anything is removed.
    fn prepare_to_write(&self, name: &TableName) -> Result<&LockedTable> {
        let table = self.table(name);
        table.check_up_to_date()?;

        let ledger = ledger_of(name);
        let mut known = lock(&self.ledgers);
        if !known.contains(&ledger) {
            self.server.create_ledger(name)?;
            known.push(ledger);
        }
        Ok(table)
    }

    fn open(&self, work: Work<'_>) -> Result<Begun<'_>> {
        if let Some(obstacle) = self.server.obstacle(work)? {
            return Ok(Begun::Blocked(obstacle));
        }

        for name in work.tables() {
            self.prepare_to_write(&name)?;
        }
        Ok(Begun::Open(Box::new(OpenTransaction::begin(self, work)?)))
    }
}

impl<S: LedgerServer> TableReader for LockedTables<'_, S> {
    fn look(&self, table: &Table) -> Result<Look> {
        if let Some(look) = self.look_under_lock(table)? {
            return Ok(look);
        }

        self.lock_again()?;
        let look = self.look_under_lock(table)?;
        look.ok_or_else(|| Error::server(format!("go on loading {}", table.name), LOST_LOCK))
    }

    fn read(
        &self,
        table: &Table,
        select: Select<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<(), ReadError> {
        self.server.read(table, select, sink)
    }
}

impl<S: LedgerServer> Locked for LockedTables<'_, S> {
    fn history(&self, table: &TableName) -> MutexGuard<'_, History> {
        self.table(table).history()
    }

    /// No batch is ever in doubt here: taking the lock has waited for the commits in flight.
    fn settle(&self, _: &TableName) -> Result<HashMap<String, LabelEvidence>> {
        Ok(HashMap::new())
    }

    fn outwait(&self, _: &TableName) -> Result<()> {
        Ok(())
    }

    fn record(&self, name: &TableName, entry: Entry) -> Result<()> {
        let table = self.prepare_to_write(name)?;
        let held = self.current_lock();

        let rows = table.rows_of_entry(&entry);
        if !rows.is_empty() {
            self.server.record(
                Via {
                    lock: &held,
                    transaction: None,
                },
                name,
                &rows,
            )?;
        }

        let is_void = matches!(entry, Entry::Void { .. });
        table.history().apply(entry);
        if is_void && let Some(void) = table.prunable_void() {
            self.server.prune(&held, &[void]);
        }
        Ok(())
    }

    fn remove(&self, to: Destination<'_>, removal: Removal<'_>) -> Result<()> {
        self.prepare_to_write(&to.table.name)?;
        let held = self.current_lock();
        self.server.remove(
            Via {
                lock: &held,
                transaction: None,
            },
            to,
            removal,
        )?;
        Ok(())
    }

    fn commit(&self, to: Destination<'_>, batch: &Batch) -> Result<Outcome, CommitError> {
        let table = self.prepare_to_write(&to.table.name)?;
        let receipts = table.rows_of_batch(batch);

        let shipment = Shipment {
            to,
            batch,
            receipts: &receipts,
        };
        let outcome = Delivery::new(self, shipment).run()?;
        if matches!(outcome, Outcome::Committed(_)) {
            table.add_batch(batch);
        }
        Ok(outcome)
    }

    fn begin<'a>(&'a self, to: Destination<'a>, scope: Scope<'_>) -> Result<Begun<'a>> {
        self.open(Work::Load {
            to,
            removal: scope.removal,
        })
    }

    fn begin_reset<'a>(
        &'a self,
        tables: &[Destination<'a>],
        effects: &[Effect],
    ) -> Result<Begun<'a>> {
        if tables.is_empty() {
            return Ok(Begun::Unsupported);
        }
        self.open(Work::Reset { tables, effects })
    }

    fn begin_changes<'a>(&'a self, tables: &[Destination<'a>]) -> Result<Begun<'a>> {
        self.open(Work::Changes(tables))
    }

    fn change(&self, _: Destination<'_>, _: &dyn ChangeSet) -> Result<Changed, CommitError> {
        unreachable!("changes go through a transaction where the server has those")
    }

    fn check_parents(&self, table: &Table) -> Result<()> {
        let held = self.current_lock();
        self.server.check_parents(
            Via {
                lock: &held,
                transaction: None,
            },
            table,
        )
    }

    fn close(self: Box<Self>, _has_succeeded: bool) -> Vec<TableWarning> {
        let mut warnings = std::mem::take(&mut *lock(&self.warnings));
        for table in &self.tables {
            if let Some(text) = table.upsert_warning() {
                warnings.push(TableWarning {
                    table: table.name.clone(),
                    text,
                });
            }
        }
        warnings
    }
}
