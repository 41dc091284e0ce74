//! What a command may do while it holds its tables. Only the two protocols implement these traits:
//! `ledger`, where the server has transactions, and `journal`, where it has not.

use std::collections::HashMap;
use std::sync::MutexGuard;

use rustc_hash::FxHashSet;

use super::batch::{Applied, Batch, Commit, CommitError, Destination, Outcome, Removal, Rows};
use super::catalog::Effect;
use super::change::{ChangeSet, Changed};
use super::reader::TableReader;
use crate::check::bounds::Bounds;
use crate::model::error::{Error, Result};
use crate::model::schema::{Table, TableName};
use crate::receipts::evidence::LabelEvidence;
use crate::receipts::history::{Entry, History};

/// Where a server's receipts are kept.
pub(crate) trait ReceiptStore {
    /// A table's receipts as they stand, without waiting for a load that is running.
    /// They are added to `blank`, which says whose column digests are wanted.
    fn peek(&self, table: &TableName, blank: History) -> Result<History>;

    /// Waits until no other load has any of these tables, and reads their receipts. It writes
    /// nothing to the server, and a table need not exist yet.
    fn lock(&self, claims: Vec<Reservation>) -> Result<Box<dyn Locked + '_>>;
}

/// A table that a command wants for itself.
pub(crate) struct Reservation {
    pub(crate) table: TableName,
    /// The hashes of the names and paths whose column digests are to be read too.
    pub(crate) wanted: FxHashSet<u64>,
}

/// A command's tables. Whatever it writes, it also adds to that table's history. Its `look` also
/// makes sure that the lock has kept other loads out until now.
pub(crate) trait Locked: TableReader {
    /// No other method may be called for this table while the guard is held.
    fn history(&self, table: &TableName) -> MutexGuard<'_, History>;

    /// Waits for whatever earlier runs have left running or unpublished. Returns what is known of
    /// the batches that are in doubt still, by label.
    fn settle(&self, table: &TableName) -> Result<HashMap<String, LabelEvidence>>;

    /// Waits until no batch in doubt can still reach the server.
    fn outwait(&self, table: &TableName) -> Result<()>;

    /// The entry is durable when this returns. It may be repeated.
    fn record(&self, table: &TableName, entry: Entry) -> Result<()>;

    /// Readers no longer see the rows when this returns. It is never repeated after a lost reply,
    /// since a removal that was only delayed could land after our rows.
    fn remove(&self, to: Destination<'_>, removal: Removal<'_>) -> Result<()>;

    /// Commits the rows together with their receipts. Several threads may call it at once. A batch
    /// that is sent again under its label does not add its rows twice.
    fn commit(&self, to: Destination<'_>, batch: &Batch) -> Result<Outcome, CommitError>;

    /// Starts a load that is all or nothing. Readers see nothing of it yet.
    fn begin<'a>(&'a self, to: Destination<'a>, scope: Scope<'_>) -> Result<Begun<'a>>;

    /// Starts a transaction in which all of these tables are empty. They are in the order in which
    /// they will be loaded, parents first.
    fn begin_reset<'a>(
        &'a self,
        tables: &[Destination<'a>],
        effects: &[Effect],
    ) -> Result<Begun<'a>>;

    /// Starts a transaction for changes by key to these tables, on a server that has transactions.
    fn begin_changes<'a>(&'a self, _: &[Destination<'a>]) -> Result<Begun<'a>> {
        Ok(Begun::Unsupported)
    }

    /// Applies changes by key on a server without transactions: as one step where it can, and else
    /// so that a new comparison finds what is left. They have no receipts.
    fn change(&self, to: Destination<'_>, changes: &dyn ChangeSet) -> Result<Changed, CommitError>;

    /// Fails if a row that went in without foreign key checks has no parent.
    fn check_parents(&self, table: &Table) -> Result<()>;

    /// Tidies up and unlocks.
    fn close(self: Box<Self>, has_succeeded: bool) -> Vec<TableWarning>;
}

/// What a load that is all or nothing will do.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    /// The removal that will come first, if there is one.
    pub(crate) removal: Option<Removal<'a>>,
    /// Its rows fit into one statement.
    pub(crate) is_one_batch: bool,
}

pub(crate) enum Begun<'a> {
    Open(Box<dyn Transaction + 'a>),
    /// This table or this account stands in the way, as by a missing privilege. For a reset, the
    /// error's text is only the reason, which reads on from "since".
    Blocked(Error),
    /// The server never has such a transaction over several tables.
    Unsupported,
}

pub(crate) struct TableWarning {
    pub(crate) table: TableName,
    pub(crate) text: String,
}

/// Changes that readers see all at once, or never. Dropping it undoes them, also in the histories.
pub(crate) trait Transaction: TableReader {
    /// An entry that holds only if the transaction commits, such as a void, is durable only then.
    fn record(&self, table: &TableName, entry: Entry) -> Result<()>;

    fn remove(&self, to: Destination<'_>, removal: Removal<'_>) -> Result<()>;

    /// Adds the rows and their receipts. Only a staging table takes calls from several threads.
    fn apply(&self, to: Destination<'_>, batch: Batch) -> Result<Applied, CommitError>;

    /// As `apply`, but if the rows are refused, the transaction goes on as it was without them.
    fn attempt(&self, to: Destination<'_>, batch: Batch) -> Result<Applied, CommitError> {
        self.apply(to, batch)
    }

    /// From now on, no constraint waits for the commit, so that a refusal comes with its rows.
    fn check_at_once(&self) -> Result<(), CommitError> {
        Ok(())
    }

    /// Names some rows, of any table, that reference those which this delete has passed over.
    fn referrer(&self, _: &Table, _: &Rows) -> Result<Option<String>> {
        Ok(None)
    }

    /// As [`Locked::check_parents`], with the rows of this transaction.
    fn check_parents(&self, table: &Table) -> Result<()>;

    /// `Some` where a staging table stands in for a transaction. Its reads then show the target as
    /// it was, without the removals.
    fn staging(&self) -> Option<&dyn Staging>;

    /// `whole` has the receipts of every batch of a single table. For a reset it is empty. The
    /// outcome's counts are blank, since `apply` has given them.
    fn commit(self: Box<Self>, whole: &Commit) -> Result<Outcome, CommitError>;
}

/// What only a staging table can do.
pub(crate) trait Staging {
    /// Counts the staged rows within the bounds.
    fn count(&self, bounds: &Bounds) -> Result<u64>;

    /// Checks that the staged rows can move on, and then runs the removals so far, for good.
    fn remove_now(&self) -> Result<()>;

    /// Forgets the staged rows, but not the removals that wait for them.
    fn start_over(&self);
}
