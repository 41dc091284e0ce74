//! Batches on a server that takes no label, and may store a part of one.
//!
//! A batch without a good answer stays in doubt in the journal. It is waited out, and then the
//! comparison tells which of its rows to send again.

use std::collections::HashMap;

use super::server::{Announce, Stored, UnlabelledServer};
use super::{Journal, now};
use crate::intent::Atomicity;
use crate::model::error::Result;
use crate::model::schema::Table;
use crate::receipts::evidence::LabelEvidence;
use crate::receipts::history::{Attempt, Entry, Fate};
use crate::server::batch::{Applied, Batch, Commit, CommitError, Destination, Outcome};
use crate::server::error::ServerError;
use crate::server::locked::{Begun, Scope};

pub(super) fn commit(
    server: &dyn UnlabelledServer,
    journal: &Journal,
    table: &Table,
    batch: &Batch,
) -> Result<Outcome, CommitError> {
    let label = &batch.commit.label;
    let earlier_number = journal
        .attempt(label)
        .and_then(|attempt| attempt.transaction);
    let is_repeat = earlier_number.is_some();
    let number = earlier_number.unwrap_or_else(|| fastrand::u64(..));

    let announce = || record_sending(journal, &batch.commit, Some(number));
    match server.send(table, batch, number, &announce)? {
        Stored::All => {
            journal.record_fate(label, Fate::Loaded)?;
            Ok(if is_repeat {
                Outcome::Inferred
            } else {
                Outcome::Committed(Applied::default())
            })
        }
        Stored::Nothing(error) => {
            // The refusal of a repeat says nothing of what the first try has stored.
            if !is_repeat {
                journal.record_fate(label, Fate::Aborted)?;
            }
            Err(CommitError::Refused(error.to_string()))
        }
        Stored::Unknown(error) if error.may_pass() => Ok(Outcome::Unsettled { may_be_ours: true }),
        Stored::Unknown(error) => Err(partly_stored(&error)),
    }
}

fn record_sending(journal: &Journal, commit: &Commit, number: Option<u64>) -> Result<()> {
    journal.record(Entry::Sent(Attempt {
        label: commit.label.clone(),
        receipts: commit.receipts.clone(),
        since: now(),
        at: now(),
        timeout: journal.patience.seconds(),
        transaction: number,
        ..Attempt::default()
    }))
}

impl Journal {
    /// Sends one statement of a change by key, which has no receipts. `send` gets a label that no
    /// statement has had, since the same rows may be needed again. Returns false if the statement is in
    /// doubt; once it is settled, a new comparison tells what is left to do.
    pub(crate) fn commit_change(
        &self,
        send: &dyn Fn(&str, &Announce<'_>) -> Result<Stored>,
    ) -> Result<bool, CommitError> {
        let label = format!("rowferry_change_{:x}", fastrand::u128(..));
        let commit = Commit {
            label: label.clone(),
            receipts: Vec::new(),
        };

        match send(&label, &|| record_sending(self, &commit, None))? {
            Stored::All => {
                self.record_fate(&label, Fate::Loaded)?;
                Ok(true)
            }
            Stored::Nothing(error) => {
                self.record_fate(&label, Fate::Aborted)?;
                Err(CommitError::Refused(error.to_string()))
            }
            Stored::Unknown(error) if error.may_pass() => Ok(false),
            Stored::Unknown(error) => Err(partly_stored(&error)),
        }
    }
}

/// Such a server has no transaction. A load that removes nothing and need not be all or nothing asks
/// for one only to try rows in it, which a stand-in for the table can do.
pub(super) fn begin<'a>(
    server: &'a dyn UnlabelledServer,
    to: Destination<'_>,
    scope: Scope<'_>,
) -> Begun<'a> {
    let is_trial = scope.removal.is_none() && to.intent.atomicity != Atomicity::Always;
    if is_trial && let Some(trial) = server.begin_trial(to.table) {
        return Begun::Open(trial);
    }
    Begun::Blocked(server.refusal_to_replace())
}

fn partly_stored(error: &ServerError) -> CommitError {
    CommitError::Failed(format!(
        "{error}; some of these rows may be in the table, and the same command sends the others"
    ))
}

/// Waits until the batches in doubt have ended. Any part of each may have been stored.
pub(super) fn settle(
    server: &dyn UnlabelledServer,
    journal: &Journal,
) -> Result<HashMap<String, LabelEvidence>> {
    let attempts = journal.attempts();
    server.await_batches(journal.table(), &attempts)?;

    let mut evidence = HashMap::new();
    for attempt in attempts {
        // A change by key has no receipts to decide on, so it is forgotten once it is over.
        if attempt.receipts.is_empty() {
            journal.record_fate(&attempt.label, Fate::Aborted)?;
        } else {
            evidence.insert(attempt.label, LabelEvidence::Partial);
        }
    }
    Ok(evidence)
}
