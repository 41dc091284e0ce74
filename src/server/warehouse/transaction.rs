//! Several statements as one labelled transaction of Doris, such as a DELETE and the rows that
//! replace the deleted ones.
//!
//! After any error this sends ROLLBACK and hangs up, since COMMIT would commit the statements
//! before it.

use std::cell::Cell;

use super::changes::Changes;
use super::keyed::partial::{self, NewKeys};
use super::{Warehouse, insert, labels, removal, reply};
use crate::receipts::history::Entry;
use crate::receipts::table_change::ChangeKind;
use crate::server::batch::{Commit, CommitError, Outcome, Removal};
use crate::server::error::ServerError;
use crate::server::form::Address;
use crate::server::journal::delivery;
use crate::server::journal::server::{Answer, Publication, Reply};
use crate::server::wire::{Done, Pool, Pooled, quote};

/// `None` if the server takes no such transaction, and nothing has changed.
pub(super) fn replace(
    server: &Warehouse,
    publication: &Publication<'_>,
    removals: &[Removal<'_>],
) -> Result<Option<Outcome>, CommitError> {
    let Publication {
        to,
        journal,
        commit,
        content,
    } = *publication;
    let mut deletes = Vec::new();
    for removal in removals {
        deletes.extend(removal::statements(to.table, *removal)?);
    }

    let commit = Commit {
        label: labels::for_transaction(&to.table.name, &commit.label),
        receipts: commit.receipts.clone(),
    };
    let address = Address {
        table: &to.table.name,
        label: None,
        overwrites: false,
    };
    let insert = insert::statement(server.pool.dialect(), to, content, address);
    let changes = Changes::new(&server.pool, journal);
    let fill = |open: &mut Open<'_>| {
        for delete in &deletes {
            open.delete(&delete.sql, &changes)?;
        }
        open.insert(&insert, content.rows())?;

        // The user's statement may remove the rows of any earlier load.
        if deletes.iter().any(|it| it.kind == ChangeKind::Clear) {
            journal
                .record(Entry::Disturbed)
                .map_err(CommitError::from)?;
        }
        Ok(())
    };

    let transaction = Transaction::new(&server.pool, &commit.label);
    let publication = Publication {
        commit: &commit,
        ..*publication
    };
    match delivery::commit(server, &publication, &|| transaction.send(&fill)) {
        Ok(outcome) => Ok(Some(outcome)),
        Err(_) if transaction.is_unsupported() => Ok(None),
        Err(error) => Err(error),
    }
}

pub(super) struct Transaction<'a> {
    pool: &'a Pool,
    label: &'a str,
    /// Set if its INSERTs keep the columns that they do not list.
    pub(super) partial_updates: Option<NewKeys>,
    is_unsupported: Cell<bool>,
}

/// One try at a transaction, between its BEGIN and its end.
pub(super) struct Open<'a> {
    transaction: &'a Transaction<'a>,
    session: Pooled,
    /// How many rows its INSERTs have reported.
    rows: u64,
}

/// Sends the statements of a transaction.
type Fill<'a> = dyn Fn(&mut Open<'_>) -> Result<(), Setback> + 'a;

/// Why a transaction got no OK to its COMMIT.
pub(super) enum Setback {
    /// The reply says whether to send it again.
    Fault(ServerError),
    Final(CommitError),
}

impl From<CommitError> for Setback {
    fn from(error: CommitError) -> Self {
        Self::Final(error)
    }
}

impl<'a> Transaction<'a> {
    pub(super) fn new(pool: &'a Pool, label: &'a str) -> Self {
        Self {
            pool,
            label,
            partial_updates: None,
            is_unsupported: Cell::new(false),
        }
    }

    /// Whether the server has said that it takes no such statement in a transaction.
    pub(super) fn is_unsupported(&self) -> bool {
        self.is_unsupported.get()
    }

    /// Sends the whole transaction once.
    pub(super) fn send(&self, fill: &Fill<'_>) -> Result<Answer, CommitError> {
        let said = match self.run(fill) {
            Ok(committed) => Ok(committed),
            Err(Setback::Fault(fault)) => Err(fault),
            Err(Setback::Final(error)) => return Err(error),
        };
        Ok(insert::answer(self.pool, said, self.label))
    }

    /// Returns the reply to the COMMIT.
    fn run(&self, fill: &Fill<'_>) -> Result<Done, Setback> {
        let mut open = Open {
            transaction: self,
            session: self.pool.session().map_err(Setback::Fault)?,
            rows: 0,
        };
        if let Err(setback) = open.begin().and_then(|()| fill(&mut open)) {
            _ = open.session.execute("ROLLBACK");
            open.session.discard();
            return Err(setback);
        }

        match open.session.execute("COMMIT") {
            // COMMIT reports no rows of its own.
            Ok(done) => Ok(Done {
                affected: open.rows,
                ..done
            }),
            Err(fault) => {
                open.session.move_on();
                Err(Setback::Fault(fault))
            }
        }
    }
}

impl Open<'_> {
    fn begin(&mut self) -> Result<(), Setback> {
        if let Some(new_keys) = self.transaction.partial_updates {
            partial::turn_on(&mut self.session, new_keys).map_err(Setback::Fault)?;
        }

        let begin = format!("BEGIN WITH LABEL {}", quote::name(self.transaction.label));
        let begun = self.session.execute(&begin).map_err(Setback::Fault)?;
        self.check_joined(&begun)
    }

    fn delete(&mut self, sql: &str, changes: &Changes<'_>) -> Result<(), Setback> {
        let fault = match self.session.execute(sql) {
            // On a table that was never loaded, a DELETE does nothing and joins no transaction.
            Ok(deleted) if reply::has_no_transaction(&deleted) => return Ok(()),
            Ok(deleted) => return self.check_joined(&deleted),
            Err(fault) => fault,
        };

        let is_lasting = fault.is_reply()
            && matches!(
                reply::of_error(&fault, self.transaction.label),
                Reply::Fatal | Reply::Refused { .. }
            );
        if self.note_if_unsupported(&fault) || is_lasting {
            return Err(Setback::Final(changes.refusal(&fault).into()));
        }
        Err(Setback::Fault(fault))
    }

    /// Sends an INSERT from a SELECT, without a label, which must report so many rows. VALUES
    /// cannot be mixed with any other statement.
    pub(super) fn insert(&mut self, sql: &str, rows: u64) -> Result<(), Setback> {
        self.transaction
            .pool
            .hooks
            .proceed()
            .map_err(CommitError::from)?;
        let inserted = match self.session.execute(sql) {
            Ok(inserted) => inserted,
            Err(fault) if self.note_if_unsupported(&fault) => {
                return Err(CommitError::Failed(fault.to_string()).into());
            }
            Err(fault) => return Err(Setback::Fault(fault)),
        };

        self.check_joined(&inserted)?;
        if inserted.warnings > 0 || inserted.affected != rows {
            let reason = format!("it would keep only {} of them", inserted.affected);
            return Err(CommitError::Refused(reason).into());
        }
        self.rows += rows;
        Ok(())
    }

    fn note_if_unsupported(&self, fault: &ServerError) -> bool {
        let is_unsupported = reply::is_refused_in_transaction(fault);
        self.transaction.is_unsupported.set(is_unsupported);
        is_unsupported
    }

    fn check_joined(&self, done: &Done) -> Result<(), Setback> {
        if reply::is_within_transaction(done, self.transaction.label) {
            return Ok(());
        }
        Err(Setback::Final(CommitError::Failed(format!(
            "the server answered {:?} instead of staying in our transaction, so a part of the work \
             may have run; the same command with --no-atomic finishes the work",
            done.info
        ))))
    }
}
