//! The part of MySQL and MariaDB in the ledger protocol.

use std::collections::HashMap;
use std::sync::Mutex;

use super::changing::{self, Updater};
use super::foreign_keys::{self, Checks};
use super::leftovers;
use super::lock::{TableLock, await_commit};
use super::reading::{self, Link};
use super::removal::Remover;
use super::replacement::Replacement;
use super::reply::setback;
use super::reset::{self, Reset};
use super::transaction::Transaction;
use super::{MySql, ledger, numbering, sending, triggers};
use crate::intent::Op;
use crate::model::error::{Error, Result};
use crate::model::progress::Backoff;
use crate::model::record::Sink;
use crate::model::schema::{Reference, Table, TableName};
use crate::receipts::history::History;
use crate::server::batch::{Applied, Destination, Removal, Rows};
use crate::server::change::KnownReferences;
use crate::server::ledger::rows::Row;
use crate::server::ledger::{
    Control, Freshness, Inspection, LedgerServer, Setback, Shipment, Started, Via, Void, Work,
};
use crate::server::lock;
use crate::server::reader::{ReadError, Select};

/// A command's hold on its tables.
pub(crate) struct Hold {
    /// `None` on a server that has no locks.
    lock: Option<TableLock>,
    /// By table: whether a trigger may change its rows. One answer serves for the whole command.
    rewritten: Mutex<HashMap<String, bool>>,
    /// The same for the rows that are updated.
    rewritten_updates: Mutex<HashMap<String, bool>>,
    references: KnownReferences,
    updater: Mutex<Updater>,
}

/// A transaction, with what its kind of work must remember.
pub(crate) struct Open {
    transaction: Transaction,
    purpose: Purpose,
}

enum Purpose {
    Batch,
    Load(Replacement),
    Reset(Reset),
    Changes {
        tables: Vec<TableName>,
        checks: Checks,
    },
}

impl MySql {
    fn link<'a>(&'a self, open: Option<&'a mut Open>) -> Link<'a> {
        match open {
            Some(open) => Link::Transaction(&mut open.transaction.session),
            None => Link::Pool(&self.pool),
        }
    }

    fn is_rewritten(&self, hold: &Hold, table: &TableName) -> bool {
        let mut known = lock(&hold.rewritten);
        *known
            .entry(table.to_string())
            .or_insert_with(|| triggers::rewrites_rows(&self.pool, table))
    }

    fn references(&self, hold: &Hold, table: &Table) -> Result<Vec<Reference>> {
        hold.references
            .of(&table.name, || changing::references(&self.pool, table))
    }

    /// Starts a transaction that is not tried again.
    fn begin_once(&self, checks: Checks) -> Result<Transaction> {
        Transaction::begin(&self.pool, checks).map_err(|error| error.during("start a transaction"))
    }

    /// The removal runs on the lock's connection, so that it cannot outlive the lock.
    fn remove_at_once(
        &self,
        hold: &Hold,
        remover: Remover<'_>,
        removal: Removal<'_>,
    ) -> Result<()> {
        if let Some(lock) = &hold.lock {
            return remover.remove_at_once(&mut lock.session(), removal);
        }
        let mut session = self
            .pool
            .session()
            .map_err(|error| error.during("connect"))?;
        remover.remove_at_once(&mut session, removal)
    }
}

impl LedgerServer for MySql {
    type Lock = Hold;
    type Transaction = Open;

    fn backoff(&self) -> Backoff<'_> {
        self.pool.backoff()
    }

    fn lock(&self, tables: &[TableName]) -> Result<Hold> {
        Ok(Hold {
            lock: TableLock::take(&self.pool, tables)?,
            rewritten: Mutex::default(),
            rewritten_updates: Mutex::default(),
            references: KnownReferences::default(),
            updater: Mutex::default(),
        })
    }

    fn read_ledger(
        &self,
        table: &TableName,
        blank: &History,
        freshness: Freshness,
    ) -> Result<Option<History>> {
        ledger::read(&self.pool, table, blank, freshness)
    }

    fn create_ledger(&self, table: &TableName) -> Result<()> {
        ledger::create(&self.pool, table)
    }

    fn obstacle(&self, work: Work<'_>) -> Result<Option<Error>> {
        match work {
            Work::Batch(_) | Work::Changes(_) | Work::Load { removal: None, .. } => Ok(None),
            Work::Load {
                to,
                removal: Some(removal),
            } => Remover {
                pool: &self.pool,
                to,
            }
            .obstacle(removal),
            Work::Reset { tables, effects } => {
                Ok(reset::obstacle(&self.pool, tables, effects)?.map(Error::usage))
            }
        }
    }

    fn begin(&self, _: &Hold, work: Work<'_>) -> Result<Started<Open>, Setback> {
        // A load may be the trial that finds the line at fault, so only its commit is refused.
        if !matches!(work, Work::Load { .. }) {
            self.leftovers.check_none()?;
        }

        let mut open = match work {
            Work::Batch(to) => Open {
                transaction: Transaction::begin(&self.pool, Checks::for_rows(to))
                    .map_err(setback)?,
                purpose: Purpose::Batch,
            },
            Work::Load { to, .. } => Open {
                transaction: self.begin_once(Checks::for_rows(to))?,
                purpose: Purpose::Load(Replacement::new(to)),
            },
            Work::Changes(_) => Open {
                transaction: Transaction::begin(&self.pool, Checks::On).map_err(setback)?,
                purpose: Purpose::Changes {
                    tables: work.tables(),
                    checks: Checks::On,
                },
            },
            Work::Reset { tables, .. } => {
                let mut reset = Reset::plan(&self.pool, tables)?;
                let mut transaction = self.begin_once(Checks::Off)?;
                for to in tables.iter().rev() {
                    reset.empty(
                        Remover {
                            pool: &self.pool,
                            to: *to,
                        },
                        &mut transaction.session,
                    )?;
                }
                Open {
                    transaction,
                    purpose: Purpose::Reset(reset),
                }
            }
        };

        // After a reset's trial, the tables that triggers fill are emptied anyway.
        if !matches!(open.purpose, Purpose::Reset(_)) {
            open.transaction.leftovers = self.leftovers.clone();
        }
        Ok(Started {
            transaction: open,
            warning: None,
        })
    }

    fn inspect(&self, via: Via<'_, Self>, table: &Table) -> Result<Option<Inspection>> {
        if via.transaction.is_none()
            && let Some(lock) = &via.lock.lock
        {
            let is_held = lock.is_held(&self.pool);
            if !is_held.map_err(|error| error.during(&format!("lock {}", table.name)))? {
                return Ok(None);
            }
        }

        let is_rewritten = || self.is_rewritten(via.lock, &table.name);
        let look = reading::look(self.link(via.transaction), table, is_rewritten)?;

        let has_update_trigger = *lock(&via.lock.rewritten_updates)
            .entry(table.name.to_string())
            .or_insert_with(|| triggers::rewrites_updates(&self.pool, &table.name));
        Ok(Some(Inspection::new(&table.name, look, has_update_trigger)))
    }

    fn read_within(
        &self,
        open: &mut Open,
        table: &Table,
        select: Select<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<(), ReadError> {
        Ok(reading::read(self.link(Some(open)), table, select, sink)?)
    }

    fn record(&self, via: Via<'_, Self>, table: &TableName, rows: &[Row]) -> Result<()> {
        self.leftovers.check_none()?;

        let mut link = self.link(via.transaction);
        for sql in ledger::inserts("INSERT IGNORE INTO", table, rows) {
            link.run(|session| session.execute(&sql))
                .map_err(|error| ledger::unusable(table, error))?;
        }
        Ok(())
    }

    fn remove(
        &self,
        via: Via<'_, Self>,
        to: Destination<'_>,
        removal: Removal<'_>,
    ) -> Result<Option<String>> {
        let remover = Remover {
            pool: &self.pool,
            to,
        };
        let Some(open) = via.transaction else {
            self.remove_at_once(via.lock, remover, removal)?;
            return Ok(None);
        };

        let session = &mut open.transaction.session;
        match &mut open.purpose {
            Purpose::Batch | Purpose::Changes { .. } => {
                unreachable!("only a load or a reset has a removal")
            }
            Purpose::Load(replacement) => replacement.remove(remover, session, removal)?,
            Purpose::Reset(reset) => reset.empty(remover, session)?,
        }
        Ok(None)
    }

    fn send(
        &self,
        hold: &Hold,
        open: &mut Open,
        shipment: Shipment<'_>,
    ) -> Result<Applied, Setback> {
        let Shipment { to, batch, .. } = shipment;
        let session = &mut open.transaction.session;
        if let Some(lock) = &hold.lock
            && !matches!(open.purpose, Purpose::Batch | Purpose::Reset(_))
        {
            lock.keep_alive();
        }

        let numbering = match &mut open.purpose {
            Purpose::Batch => None,
            Purpose::Load(replacement) => replacement.numbering(),
            Purpose::Reset(reset) => {
                // The tables share one connection, and only some of them defer their checks.
                session
                    .execute(Checks::for_rows(to).setting())
                    .map_err(setback)?;
                reset.numbering(&to.table.name)
            }
            Purpose::Changes { checks, .. } => {
                // Only a new row's parents are checked later.
                let adds_rows = batch.rows.op == Op::Insert;
                let wanted = if adds_rows {
                    Checks::for_rows(to)
                } else {
                    Checks::On
                };
                if wanted != *checks {
                    session.retire();
                    session.execute(wanted.setting()).map_err(setback)?;
                    *checks = wanted;
                }
                None
            }
        };
        sending::add_receipts(session, shipment)?;

        let matched = match batch.rows.op {
            Op::Insert | Op::InsertNew => {
                let numbered = numbering.map(|numbering| numbering.fill(&batch.rows));
                let rows = numbered.as_ref().unwrap_or(&batch.rows);
                return sending::add_rows(
                    session,
                    &*batch.form,
                    to.table,
                    &to.intent.partitions,
                    rows,
                );
            }
            Op::Update { .. } => {
                lock(&hold.updater).update(&self.pool, session, to, &batch.rows)?
            }
            Op::Delete { key } => {
                let references = self.references(hold, to.table)?;
                changing::delete(session, to.table, &references, &batch.rows, key)?
            }
        };
        Ok(Applied {
            matched,
            ..Applied::default()
        })
    }

    /// A savepoint takes the place of any earlier one of its name, so none needs to be given up.
    fn control(&self, open: &mut Open, step: Control) -> Result<(), Setback> {
        let session = &mut open.transaction.session;
        match step {
            Control::Mark => {
                _ = session
                    .execute("SAVEPOINT rowferry_attempt")
                    .map_err(setback)?
            }
            Control::Undo => {
                let undo = "ROLLBACK TO SAVEPOINT rowferry_attempt";
                let has_warned = leftovers::roll_back(session, undo).map_err(setback)?;

                // Any other transaction with savepoints is a trial, whose own rollback tells.
                if has_warned
                    && let Purpose::Changes { tables, .. } = &open.purpose
                    && leftovers::are_possible(&self.pool, &tables[0])?
                {
                    open.transaction.leftovers.note();
                }
            }
            Control::Keep | Control::CheckAtOnce => {}
        }
        Ok(())
    }

    fn referrer_within(
        &self,
        via: Via<'_, Self>,
        table: &Table,
        rows: &Rows,
    ) -> Result<Option<String>> {
        let references = self.references(via.lock, table)?;
        changing::referrer(self.link(via.transaction), table, &references, rows)
    }

    fn check_parents(&self, via: Via<'_, Self>, table: &Table) -> Result<()> {
        foreign_keys::check_parents(self.link(via.transaction), table)
    }

    fn commit(&self, hold: &Hold, open: Open) -> Result<(), Setback> {
        self.leftovers.check_none()?;

        let Open {
            mut transaction,
            purpose,
        } = open;
        let lock = hold.lock.as_ref();
        match purpose {
            Purpose::Batch => transaction.commit_batch(lock),
            Purpose::Load(replacement) => {
                replacement.check_references(&self.pool, &mut transaction.session)?;
                transaction.commit_replacement(lock, &[replacement.table])
            }
            Purpose::Reset(reset) => transaction.commit_replacement(lock, &reset.tables()),
            Purpose::Changes { tables, .. } => {
                let committed = transaction.commit_replacement(lock, &tables);

                // It may have no row in the ledger, so no reading of that would wait for it.
                let has_ended = || lock.is_some() && await_commit(&self.pool, &tables[0]);
                match committed {
                    Err(setback) if setback.may_have_committed() && !has_ended() => {
                        Err(setback.lasting())
                    }
                    other => other,
                }
            }
        }
    }

    /// Errors are passed over, since the account need not have DELETE on the ledger.
    fn prune(&self, hold: &Hold, voids: &[Void<'_>]) {
        let Some(lock) = &hold.lock else {
            for void in voids {
                _ = self.pool.query(&ledger::pruning(void));
            }
            return;
        };

        // One transaction spares the server a flush of its log for each table.
        let is_several = voids.len() > 1;
        let mut session = lock.session();
        if is_several {
            _ = session.execute("BEGIN");
        }
        for void in voids {
            _ = session.execute(&ledger::pruning(void));
        }
        if is_several && session.execute("COMMIT").is_err() {
            session.discard();
        }
    }

    fn finish(&self, table: &Table) -> Option<String> {
        let error = numbering::follow_greatest(&self.pool, table).err()?;
        Some(format!(
            "later rows of {} will get ids that follow the old rows': {error}",
            table.name
        ))
    }
}
