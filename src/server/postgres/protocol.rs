//! The part of PostgreSQL in the ledger protocol.

use super::lock::TableLock;
use super::pool::{Session, query};
use super::reading::{self, Link};
use super::removal::{self, Emptying, Way};
use super::reply::{self, setback};
use super::sequences::KnownSequences;
use super::{Postgres, changing, ledger, sending};
use crate::intent::Op;
use crate::model::error::{Error, Result};
use crate::model::progress::Backoff;
use crate::model::record::Sink;
use crate::model::schema::{Reference, Table, TableName};
use crate::receipts::history::History;
use crate::server::batch::{Applied, Destination, Removal, Rows};
use crate::server::change::KnownReferences;
use crate::server::error::ServerError;
use crate::server::ledger::rows::Row;
use crate::server::ledger::{
    Control, Freshness, Inspection, LedgerServer, Setback, Shipment, Started, Via, Void, Work,
};
use crate::server::reader::{ReadError, Select};

/// It lets a key go and come back within the transaction, where its constraints allow that.
const DEFER_CONSTRAINTS: &str = "SET CONSTRAINTS ALL DEFERRED";

/// A command's hold on its tables.
pub(crate) struct Hold {
    lock: TableLock,
    sequences: KnownSequences,
    references: KnownReferences,
}

/// A transaction. Dropping its session closes the connection, which rolls it back.
pub(crate) struct Open {
    session: Session,
    purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// A batch, all of one table's load, or changes by key.
    Rows,
    Reset,
}

impl Postgres {
    fn link<'a>(&'a self, open: Option<&'a mut Open>) -> Link<'a> {
        match open {
            Some(open) => Link::Transaction(&mut open.session),
            None => Link::Pool(&self.pool),
        }
    }

    fn references(&self, hold: &Hold, table: &Table) -> Result<Vec<Reference>> {
        hold.references
            .of(&table.name, || changing::references(&self.pool, table))
    }

    fn begin_for_rows(&self, hold: &Hold, work: Work<'_>) -> Result<Started<Open>, Setback> {
        let session = hold
            .lock
            .begin(&self.pool, &work.tables())
            .map_err(setback)?;
        let mut session = session.ok_or_else(Setback::lost_lock)?;

        if !matches!(work, Work::Batch(_)) {
            query(&mut session, DEFER_CONSTRAINTS).map_err(setback)?;
        }
        Ok(Started {
            transaction: Open {
                session,
                purpose: Purpose::Rows,
            },
            warning: None,
        })
    }

    fn begin_reset(&self, hold: &Hold, tables: &[TableName]) -> Result<Started<Open>> {
        let action = "empty the tables";
        let failed = |error: ServerError| error.during(action);
        let way = removal::way_to_empty(&self.pool, tables)?;

        let session = hold.lock.begin(&self.pool, tables).map_err(failed)?;
        let mut session = session.ok_or_else(|| Error::server(action, "their lock was lost"))?;

        let emptying = Emptying {
            pool: &self.pool,
            tables,
            way,
        };
        let warning = emptying.run_in_transaction(&mut session).map_err(failed)?;
        query(&mut session, DEFER_CONSTRAINTS).map_err(failed)?;

        Ok(Started {
            transaction: Open {
                session,
                purpose: Purpose::Reset,
            },
            warning,
        })
    }

    fn empty(&self, via: Via<'_, Self>, table: &TableName) -> Result<Option<String>> {
        let tables = std::slice::from_ref(table);

        // A reset has checked its tables already, and others of them may reference this one.
        let is_in_reset = via
            .transaction
            .as_ref()
            .is_some_and(|open| open.purpose == Purpose::Reset);
        let way = if is_in_reset {
            Way::Delete
        } else {
            removal::way_to_empty(&self.pool, tables)?
        };

        let emptying = Emptying {
            pool: &self.pool,
            tables,
            way,
        };
        let failed = |error: ServerError| error.during(&format!("clear {table}"));
        if let Some(open) = via.transaction {
            return emptying
                .run_in_transaction(&mut open.session)
                .map_err(failed);
        }
        via.lock
            .lock
            .run(|session| emptying.run(session))
            .map_err(failed)?;
        Ok(None)
    }
}

/// The setback of a COMMIT. Deferred constraints and triggers can still refuse the rows then.
fn setback_of_commit(error: ServerError, purpose: Purpose) -> Setback {
    let is_rolled_back = reply::refuses_data(&error);
    let setback = if purpose == Purpose::Rows {
        setback(error)
    } else if error.has_state(&[reply::BROKEN_CONSTRAINT]) {
        Error::input("the tables", error).into()
    } else {
        error.during("commit the tables").into()
    };

    if is_rolled_back {
        setback
    } else {
        setback.in_doubt()
    }
}

impl LedgerServer for Postgres {
    type Lock = Hold;
    type Transaction = Open;

    fn backoff(&self) -> Backoff<'_> {
        self.pool.backoff()
    }

    fn lock(&self, tables: &[TableName]) -> Result<Hold> {
        Ok(Hold {
            lock: TableLock::take(&self.pool, tables)?,
            sequences: KnownSequences::default(),
            references: KnownReferences::default(),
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

    fn begin(&self, hold: &Hold, work: Work<'_>) -> Result<Started<Open>, Setback> {
        match work {
            Work::Batch(_) | Work::Load { .. } | Work::Changes(_) => {
                self.begin_for_rows(hold, work)
            }
            Work::Reset { .. } => Ok(self.begin_reset(hold, &work.tables())?),
        }
    }

    fn inspect(&self, via: Via<'_, Self>, table: &Table) -> Result<Option<Inspection>> {
        // A transaction has passed the fence as it began, and keeps the next holder out by itself.
        let fence = via.transaction.is_none().then(|| via.lock.lock.fence());
        let mut link = self.link(via.transaction);

        let traits = reading::traits(&mut link, table, fence.as_deref())?;
        if !traits.passes_fence {
            via.lock.lock.abandon();
            return Ok(None);
        }

        let look = reading::look(&mut link, table, &traits)?;
        Ok(Some(Inspection::new(
            &table.name,
            look,
            traits.has_update_trigger,
        )))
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
        let sql = ledger::insert_missing(table, rows);
        self.link(via.transaction)
            .query(&sql)
            .map_err(|error| ledger::unusable(table, error))?;
        Ok(())
    }

    fn remove(
        &self,
        via: Via<'_, Self>,
        to: Destination<'_>,
        removal: Removal<'_>,
    ) -> Result<Option<String>> {
        let name = &to.table.name;
        let sql = match removal {
            Removal::Everything { .. } => return self.empty(via, name),
            Removal::Statement { sql, params } => {
                removal::users_statement(&self.pool, name, sql, params)?
            }
            Removal::Paths { column, paths } => {
                removal::delete_of_paths(&self.pool, to.table, column, paths)?
            }
        };

        let removed = match via.transaction {
            Some(open) => query(&mut open.session, &sql),
            None => via.lock.lock.query(&sql),
        };
        removed.map_err(|error| error.during(&format!("clear {name}")))?;
        Ok(None)
    }

    fn send(
        &self,
        hold: &Hold,
        open: &mut Open,
        shipment: Shipment<'_>,
    ) -> Result<Applied, Setback> {
        let session = &mut open.session;
        sending::add_receipts(session, shipment)?;

        let table = shipment.to.table;
        let rows = &shipment.batch.rows;
        if !matches!(rows.op, Op::Delete { .. }) {
            hold.sequences
                .pass_ids(session, table, rows)
                .map_err(setback)?;
        }

        let sql = match rows.op {
            Op::Insert | Op::InsertNew => {
                return sending::add_rows(session, shipment, self.pool.version_number);
            }
            Op::Update { .. } => changing::update(table, rows),
            Op::Delete { .. } => changing::delete(table, &self.references(hold, table)?, rows),
        };
        let matched = changing::run(&self.pool, session, table, rows, &sql).map_err(setback)?;
        Ok(Applied {
            matched,
            ..Applied::default()
        })
    }

    fn control(&self, open: &mut Open, step: Control) -> Result<(), Setback> {
        let sql = match step {
            Control::Mark => "SAVEPOINT rowferry",
            Control::Keep => "RELEASE SAVEPOINT rowferry",
            Control::Undo => "ROLLBACK TO SAVEPOINT rowferry; RELEASE SAVEPOINT rowferry",
            Control::CheckAtOnce => "SET CONSTRAINTS ALL IMMEDIATE",
        };
        query(&mut open.session, sql).map_err(setback)?;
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

    /// The fence was passed in `begin`, and its shared lock has kept the next holder out since.
    fn commit(&self, _: &Hold, open: Open) -> Result<(), Setback> {
        let Open {
            mut session,
            purpose,
        } = open;
        query(&mut session, "COMMIT").map_err(|error| setback_of_commit(error, purpose))?;
        session.give_back();
        Ok(())
    }

    /// An error is passed over, since the account need not have DELETE on the ledger.
    fn prune(&self, hold: &Hold, voids: &[Void<'_>]) {
        _ = hold.lock.query(&ledger::pruning(voids));
    }
}
