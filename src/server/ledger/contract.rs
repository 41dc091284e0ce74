//! What the ledger protocol asks of a server.

use super::rows::Row;
use super::setback::Setback;
use crate::model::error::{Error, Result};
use crate::model::progress::Backoff;
use crate::model::record::Sink;
use crate::model::schema::{Table, TableName};
use crate::receipts::evidence::Look;
use crate::receipts::history::History;
use crate::server::batch::{Applied, Batch, Destination, Removal, Rows};
use crate::server::catalog::Effect;
use crate::server::reader::{ReadError, Select, TableReader};

/// A server with transactions and locks.
///
/// A lock can be lost at any time, and its holder may not know. So between them, `begin` and
/// `commit` must give this guarantee, the fence: a transaction either ends in
/// [`Setback::lost_lock`], or it has ended before the next holder of the lock gets to see the
/// ledger or the table.
pub(crate) trait LedgerServer: TableReader {
    /// Keeps other loads from some tables. Dropping it unlocks them.
    type Lock: Send + Sync;
    /// Dropping it rolls it back.
    type Transaction: Send;

    /// The pauses between the tries of one batch, and the time that they may take in all.
    fn backoff(&self) -> Backoff<'_>;

    /// Waits until it has all of these tables, and holds none while it waits. It writes nothing,
    /// and the tables need not exist.
    fn lock(&self, tables: &[TableName]) -> Result<Self::Lock>;

    /// Adds a table's committed rows of the ledger to a copy of `blank`. `None` if there is no
    /// ledger yet.
    fn read_ledger(
        &self,
        table: &TableName,
        blank: &History,
        freshness: Freshness,
    ) -> Result<Option<History>>;

    /// The ledger of this table is durable when this returns. It may be repeated.
    fn create_ledger(&self, table: &TableName) -> Result<()>;

    /// Why this work cannot be one transaction. It writes nothing.
    fn obstacle(&self, _: Work<'_>) -> Result<Option<Error>> {
        Ok(None)
    }

    /// Starts a transaction. That of a reset has emptied its tables. Nothing is durable yet, so it
    /// may be repeated.
    fn begin(
        &self,
        lock: &Self::Lock,
        work: Work<'_>,
    ) -> Result<Started<Self::Transaction>, Setback>;

    /// As [`TableReader::look`]. Outside a transaction it gives `None` if the lock has been lost.
    fn inspect(&self, via: Via<'_, Self>, table: &Table) -> Result<Option<Inspection>>;

    /// As [`TableReader::read`], with what the transaction has done.
    fn read_within(
        &self,
        transaction: &mut Self::Transaction,
        table: &Table,
        select: Select<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<(), ReadError>;

    /// Adds those of the rows that the ledger lacks, so it may be repeated. Outside a transaction
    /// they are durable when this returns.
    fn record(&self, via: Via<'_, Self>, table: &TableName, rows: &[Row]) -> Result<()>;

    /// Outside a transaction the removal is durable when this returns. It must then not be able to
    /// outlive the lock, and is never repeated. Within one it may return a warning, which holds
    /// once that has committed.
    fn remove(
        &self,
        via: Via<'_, Self>,
        to: Destination<'_>,
        removal: Removal<'_>,
    ) -> Result<Option<String>>;

    /// Adds the receipts and then the batch's rows to the transaction. If the ledger has one of the
    /// receipts, or a commit in flight turns out to add it, the setback's cause is `Recorded`.
    /// After any setback the transaction must be dropped, or taken back to its mark.
    fn send(
        &self,
        lock: &Self::Lock,
        transaction: &mut Self::Transaction,
        shipment: Shipment<'_>,
    ) -> Result<Applied, Setback>;

    fn control(&self, transaction: &mut Self::Transaction, step: Control) -> Result<(), Setback>;

    /// As [`Transaction::referrer`](crate::server::locked::Transaction::referrer).
    fn referrer_within(&self, _: Via<'_, Self>, _: &Table, _: &Rows) -> Result<Option<String>> {
        Ok(None)
    }

    /// Fails if a row that went in without foreign key checks has no parent. A server that makes
    /// such checks itself at the commit has nothing to do.
    fn check_parents(&self, _: Via<'_, Self>, _: &Table) -> Result<()> {
        Ok(())
    }

    /// All of the transaction is durable when this returns. After a setback none of it is, unless
    /// the setback says that it may have committed. For changes by key, the cause is `Passing` only
    /// if a reading of the ledger after commits will come after its end.
    fn commit(&self, lock: &Self::Lock, transaction: Self::Transaction) -> Result<(), Setback>;

    /// Deletes the ledger's rows that these voids have made worthless, or does nothing. It must not
    /// be able to outlive the lock, since it would delete the next holder's receipts too.
    fn prune(&self, lock: &Self::Lock, voids: &[Void<'_>]);

    /// Tidies up a table that a committed transaction has emptied and refilled. No row changes, so
    /// it may be repeated or left out. Returns a warning.
    fn finish(&self, _: &Table) -> Option<String> {
        None
    }
}

/// A step within a transaction that changes no row by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Control {
    /// Sets a savepoint.
    Mark,
    /// Gives the savepoint up, and keeps what was done since.
    Keep,
    /// Undoes what was done since the savepoint, and gives that up.
    Undo,
    /// Has deferred constraints checked with each statement.
    CheckAtOnce,
}

/// Whether a reading of the ledger waits for commits that are in flight.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Freshness {
    AtOnce,
    /// It sees every transaction of the table whose commit has been sent.
    AfterCommits,
}

/// What a transaction is for.
#[derive(Clone, Copy)]
pub(crate) enum Work<'a> {
    /// One batch, and no removal.
    Batch(Destination<'a>),
    /// All of one table's load, with the removal that will come first.
    Load {
        to: Destination<'a>,
        removal: Option<Removal<'a>>,
    },
    /// Changes by key, to at least one table.
    Changes(&'a [Destination<'a>]),
    /// Emptying and loading at least one table. Parents come first.
    Reset {
        tables: &'a [Destination<'a>],
        effects: &'a [Effect],
    },
}

impl Work<'_> {
    /// The tables that it writes to.
    pub(crate) fn tables(&self) -> Vec<TableName> {
        match self {
            Self::Batch(to) | Self::Load { to, .. } => vec![to.table.name.clone()],
            Self::Changes(tables) | Self::Reset { tables, .. } => {
                tables.iter().map(|to| to.table.name.clone()).collect()
            }
        }
    }
}

pub(crate) struct Started<T> {
    pub(crate) transaction: T,
    /// What the emptying of a reset has left undone. It holds once the transaction has committed.
    pub(crate) warning: Option<String>,
}

/// The lock under which a statement runs, and its transaction, if it does not commit by itself.
pub(crate) struct Via<'a, S: LedgerServer + ?Sized> {
    pub(crate) lock: &'a S::Lock,
    pub(crate) transaction: Option<&'a mut S::Transaction>,
}

/// A batch on its way, with the ledger's rows for its receipts.
#[derive(Clone, Copy)]
pub(crate) struct Shipment<'a> {
    pub(crate) to: Destination<'a>,
    pub(crate) batch: &'a Batch,
    pub(crate) receipts: &'a [Row],
}

/// A table at a glance.
pub(crate) struct Inspection {
    pub(crate) look: Look,
    /// What the user should know if rows of this table are overwritten.
    pub(crate) upsert_warning: Option<String>,
}

impl Inspection {
    pub(crate) fn new(table: &TableName, look: Look, has_update_trigger: bool) -> Self {
        let upsert_warning = has_update_trigger.then(|| {
            format!(
                "a BEFORE UPDATE trigger of {table} may change the rows that are overwritten; --verify would tell"
            )
        });
        Self {
            look,
            upsert_warning,
        }
    }
}

/// Of this table's rows in the ledger, only those with this stamp still count.
pub(crate) struct Void<'a> {
    pub(crate) table: &'a TableName,
    pub(crate) stamp: u64,
}
