//! What the journal's protocol asks of a server.
//!
//! A server implements [`JournalServer`], and one of the two traits that say how it takes a batch.
//! Any statement may outlive its client, and any reply may be lost.

use std::collections::HashMap;

use super::Journal;
use crate::check::bounds::Bounds;
use crate::model::error::{Error, Result};
use crate::model::schema::{Table, TableName};
use crate::receipts::evidence::Look;
use crate::receipts::history::{Attempt, Partitions};
use crate::server::batch::{Batch, Commit, CommitError, Destination, Outcome, Removal};
use crate::server::change::{ChangeSet, Changed};
use crate::server::error::ServerError;
use crate::server::locked::Transaction;
use crate::server::reader::TableReader;

/// A server, by the way in which it takes a batch.
#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    Labelled(&'a dyn LabelledServer),
    Unlabelled(&'a dyn UnlabelledServer),
}

impl<'a> Target<'a> {
    pub(super) fn server(self) -> &'a dyn JournalServer {
        match self {
            Self::Labelled(server) => server,
            Self::Unlabelled(server) => server,
        }
    }
}

/// Has the journal record the statement that is about to leave. A server calls it once, after its
/// own preparations, and sends nothing if it fails.
pub(crate) type Announce<'a> = dyn Fn() -> Result<()> + 'a;

/// What every server with a journal does.
pub(crate) trait JournalServer: TableReader {
    /// Fails if no journal could keep a load into this table safe. Returns a warning for the end of
    /// the command, if there is one. It writes nothing, and the table need not exist.
    fn admit(&self, _: &TableName) -> Result<Option<String>> {
        Ok(None)
    }

    /// As [`TableReader::look`], but a table that only seems empty is not called so if its journal
    /// knows better.
    fn look_knowing(&self, table: &Table, journal: &Journal) -> Result<Look>;

    /// Readers no longer see the rows when this returns. Each statement is recorded with
    /// [`Journal::record_change`] before it is sent, and closed only once it is over and its effect
    /// shows. None is repeated after a lost reply.
    fn remove(
        &self,
        table: &Table,
        removal: Removal<'_>,
        journal: &Journal,
    ) -> Result<(), RemovalFailure>;

    /// As [`Locked::change`](crate::server::locked::Locked::change). Each statement is in the
    /// journal before it is sent, so that no later comparison is made while it can still land.
    fn change(
        &self,
        _: Destination<'_>,
        _: &dyn ChangeSet,
        _: &Journal,
    ) -> Result<Changed, CommitError> {
        Err(Error::usage("this server takes no changes by key").into())
    }

    /// Waits until none of the journal's open changes is running. Each is then closed, or marked as
    /// unexplained if nothing shows its effect. It sends no change, and may be repeated.
    fn await_changes(&self, journal: &Journal) -> Result<()>;
}

pub(crate) struct RemovalFailure {
    pub(crate) error: Error,
    /// Otherwise the table is surely as it was.
    pub(crate) may_have_run: bool,
}

impl From<Error> for RemovalFailure {
    fn from(error: Error) -> Self {
        Self {
            error,
            may_have_run: true,
        }
    }
}

/// A server that may store any part of a batch, and would store it again if it came twice.
pub(crate) trait UnlabelledServer: JournalServer {
    /// Sends a batch once. `number` is the same for every try of one batch in doubt, for the tables
    /// that can tell a repeat by it. An error means that nothing was sent.
    fn send(
        &self,
        table: &Table,
        batch: &Batch,
        number: u64,
        announce: &Announce<'_>,
    ) -> Result<Stored>;

    /// Waits until none of these batches can add a row any more, and reads show all that they have
    /// added. It may be repeated.
    fn await_batches(&self, table: &TableName, attempts: &[Attempt]) -> Result<()>;

    /// Something that refuses the rows that this table would, and can never be committed. `None` if
    /// the server has no such thing.
    fn begin_trial(&self, _: &Table) -> Option<Box<dyn Transaction + '_>> {
        None
    }

    /// Tells the user that such a server replaces no rows all or nothing.
    fn refusal_to_replace(&self) -> Error;
}

/// How much of a batch an [`UnlabelledServer`] has stored.
pub(crate) enum Stored {
    /// Every row is durable and readable.
    All,
    /// It has refused the data.
    Nothing(ServerError),
    /// Any of the rows may be there, or may yet arrive.
    Unknown(ServerError),
}

/// A server that commits a statement whole, and refuses its label for as long as it remembers that.
pub(crate) trait LabelledServer: JournalServer {
    fn habits(&self) -> Habits;

    /// Makes one try at adding rows to the table `into`, which is the target or a staging table of
    /// it. It may be repeated with the same rows and label. The answer says what is durable.
    fn send(
        &self,
        to: Destination<'_>,
        into: &TableName,
        label: &str,
        content: Content<'_>,
    ) -> Answer;

    /// How one transaction stands. `None` proves nothing, since the server may have forgotten it, or
    /// may not tell this account.
    fn state_of(&self, table: &TableName, transaction: TransactionName<'_>) -> Option<LabelState>;

    /// The labels that start with this table's tag. A failure gives an empty, incomplete list.
    fn list_labels(&self, table: &TableName) -> Listing;

    /// Waits until readers see all that has been committed to the table so far. Returns false if the
    /// server does not show that.
    fn await_publication(&self, table: &TableName) -> Result<bool>;

    /// There are none if the table is missing, or if the account may not ask.
    fn partitions(&self, table: &TableName) -> Result<Partitions>;

    /// Makes an empty table that treats rows just as the target does. After an error it may exist.
    fn create_staging(
        &self,
        target: &Table,
        staging: &TableName,
        announce: &Announce<'_>,
    ) -> Result<Creation>;

    /// Counts every committed row within the bounds. `None` if the answer is no number.
    fn count_staged(&self, staging: &Table, bounds: &Bounds) -> Result<Option<u64>, CountFailure>;

    /// Fails if the server can tell beforehand that it would refuse this move. It writes nothing.
    fn rehearse_move(&self, to: Destination<'_>, staged: &StagedRows) -> Result<()>;

    /// Puts the rows in the place of all that the table holds, as one step, and returns once readers
    /// see that. The rows go through [`super::delivery::commit`], and each try is also a change in
    /// the journal. After an error it may still happen.
    fn overwrite(&self, publication: &Publication<'_>) -> Result<(), CommitError>;

    /// Commits the removals and the rows as one transaction, through [`super::delivery::commit`].
    /// `None` if the server takes no such transaction, and nothing has changed.
    fn replace(
        &self,
        publication: &Publication<'_>,
        removals: &[Removal<'_>],
    ) -> Result<Option<Outcome>, CommitError>;

    /// The table is gone when this returns. It need not exist, so this may be repeated.
    fn drop_staging(&self, staging: &TableName) -> Result<()>;
}

/// What differs between the servers that take labels.
pub(crate) struct Habits {
    /// Its refusal of a label says how the holder stands, so sending again is a way to ask. A server
    /// that lacks this is asked by the transaction's id, where that is known.
    pub(crate) refusal_names_state: bool,
    /// [`LabelledServer::replace`] is worth a try.
    pub(crate) removes_in_transactions: bool,
    /// Tells a user who has asked for `--atomic` that a removal cannot go together with its rows.
    pub(crate) refusal_to_remove: String,
}

/// The rows of one labelled statement.
#[derive(Clone, Copy)]
pub(crate) enum Content<'a> {
    Batch(&'a Batch),
    Staged(&'a StagedRows),
}

impl Content<'_> {
    /// How many rows the server must report.
    pub(crate) fn rows(self) -> u64 {
        match self {
            Self::Batch(batch) => batch.rows.count(),
            Self::Staged(staged) => staged.count,
        }
    }
}

/// All the rows of a staging table, on their way into its target.
pub(crate) struct StagedRows {
    pub(crate) table: TableName,
    /// The columns that move. The target fills the others.
    pub(crate) columns: Vec<usize>,
    pub(crate) count: u64,
}

/// Rows that are to enter their table under one label, with their receipts.
#[derive(Clone, Copy)]
pub(crate) struct Publication<'a> {
    pub(crate) to: Destination<'a>,
    pub(crate) journal: &'a Journal,
    pub(crate) commit: &'a Commit,
    pub(crate) content: Content<'a>,
}

/// What one try under a label came to.
pub(crate) struct Answer {
    pub(crate) reply: Reply,
    /// The server's words, or why none came, for messages.
    pub(crate) reason: String,
    /// The server has changed or dropped something on its way in.
    pub(crate) has_warnings: bool,
    /// `None` if the server answered OK.
    pub(crate) error: Option<ServerError>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reply {
    /// `stored` is the server's count of rows, where it gave one.
    Committed {
        visible: bool,
        stored: Option<u64>,
        transaction: Option<u64>,
    },
    /// Another attempt holds the label. Only some servers say how that one stands.
    Held(Option<LabelState>),
    /// The data was refused. `in_transaction` proves that no other attempt held the label.
    Refused { in_transaction: bool },
    /// Nothing was committed, and the cause may pass.
    Transient,
    /// Nothing was committed, and the cause will not pass.
    Fatal,
    /// An OK that is not a commit under our label.
    Unlabelled,
    /// It may have committed, or may yet commit.
    Unknown,
}

#[derive(Clone, Copy)]
pub(crate) enum TransactionName<'a> {
    Label(&'a str),
    /// The server's own number for it.
    Id(u64),
}

/// The states are in order: where one label has several attempts, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LabelState {
    Aborted,
    /// It may still abort.
    Running,
    /// Committed, and known not to be readable yet.
    Committed,
    /// Committed, with no word on whether it is readable.
    Finished,
    Visible,
}

#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub(crate) states: HashMap<String, LabelState>,
    /// It has every attempt that the server remembers.
    pub(crate) is_complete: bool,
}

/// What came of making a staging table. Each text says why it cannot be used, and what would help.
pub(crate) enum Creation {
    Made,
    /// It was not even announced.
    NotTried(String),
    /// It was announced, and surely does not exist.
    Absent(String),
    /// It may exist, and so must be dropped.
    Unusable(String),
}

pub(crate) enum CountFailure {
    /// A rule of the server forbids the read.
    Blocked(ServerError),
    Failed(ServerError),
}
