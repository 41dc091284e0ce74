//! Commits rows with their receipts under a label, with the journal's entries before and after.

use super::courier::{self, Delivery, Statement, Try};
use super::server::{Content, LabelledServer, Publication};
use super::{Journal, now};
use crate::model::error::Result;
use crate::receipts::history::{Attempt, Entry, Fate};
use crate::server::batch::{Applied, CommitError, Outcome};

/// Adds the rows to those that the table holds.
pub(super) fn insert(
    server: &dyn LabelledServer,
    publication: &Publication<'_>,
) -> Result<Outcome, CommitError> {
    let Publication {
        to,
        commit,
        content,
        ..
    } = *publication;
    let send = || Ok(server.send(to, &to.table.name, &commit.label, content));
    self::commit(server, publication, &send)
}

/// Records the rows as in doubt, tries `send` until their end is known, and records that. Every try
/// must send the publication's rows under its label.
pub(crate) fn commit(
    server: &dyn LabelledServer,
    publication: &Publication<'_>,
    send: &Try<'_>,
) -> Result<Outcome, CommitError> {
    let attempt = Attempt {
        label: publication.commit.label.clone(),
        receipts: publication.commit.receipts.clone(),
        staged: matches!(publication.content, Content::Staged(_)),
        ..Attempt::default()
    };
    let rows = publication.content.rows();
    deliver(server, publication.journal, &attempt, rows, send)
}

/// As [`commit`], for so many changes by key. They have no receipts, and a label that is new.
pub(crate) fn commit_change(
    server: &dyn LabelledServer,
    journal: &Journal,
    label: &str,
    rows: u64,
    send: &Try<'_>,
) -> Result<Outcome, CommitError> {
    let attempt = Attempt {
        label: label.to_owned(),
        ..Attempt::default()
    };

    // No later run repeats the label, so it must wait for the last try and not for the first.
    let send_on_record = || {
        if let Some(open) = journal.attempt(label)
            && open.at < now()
        {
            journal.record(Entry::Sent(Attempt { at: now(), ..open }))?;
        }
        send()
    };
    deliver(server, journal, &attempt, rows, &send_on_record)
}

fn deliver(
    server: &dyn LabelledServer,
    journal: &Journal,
    attempt: &Attempt,
    rows: u64,
    send: &Try<'_>,
) -> Result<Outcome, CommitError> {
    let label = &attempt.label;
    let earlier = journal.attempt(label);
    record_sending(journal, attempt, earlier.as_ref())?;

    let statement = Statement {
        label,
        send,
        rows,
        was_in_doubt: earlier.is_some(),
    };
    let delivery = courier::deliver(server, journal, &statement);
    record_end(journal, label, &delivery, earlier.as_ref())?;

    match delivery {
        Delivery::Committed => Ok(Outcome::Committed(Applied::default())),
        Delivery::Visible { may_be_ours: true } => Ok(Outcome::Inferred),
        Delivery::Visible { may_be_ours }
        | Delivery::Unpublished { may_be_ours }
        | Delivery::Held { may_be_ours } => Ok(Outcome::Unsettled { may_be_ours }),
        Delivery::Short(stored) => Err(CommitError::Short { sent: rows, stored }),
        Delivery::Failed { error, .. } => Err(error),
    }
}

/// A repeat is only as safe as its first sending, so it keeps that one's time and witness.
fn record_sending(journal: &Journal, attempt: &Attempt, earlier: Option<&Attempt>) -> Result<()> {
    let since = earlier.map_or_else(now, |earlier| earlier.since);
    let witness = match earlier {
        Some(earlier) => earlier.witness.clone(),
        None => journal.history().last_commit.clone(),
    };

    journal.record(Entry::Sent(Attempt {
        since,
        at: now(),
        timeout: journal.patience.seconds(),
        witness,
        ..attempt.clone()
    }))
}

/// A delivery that leaves the fate open leaves the batch in doubt.
fn record_end(
    journal: &Journal,
    label: &str,
    delivery: &Delivery,
    earlier: Option<&Attempt>,
) -> Result<()> {
    let was_sent_from_here = earlier.is_some_and(|attempt| attempt.since > 0);
    let fate = match *delivery {
        Delivery::Committed => Fate::Loaded,
        Delivery::Visible { may_be_ours } if may_be_ours || was_sent_from_here => Fate::Loaded,
        Delivery::Visible { .. } => Fate::Foreign,
        Delivery::Short(stored) => Fate::Short(stored.try_into().unwrap_or(u32::MAX)),
        Delivery::Failed {
            is_settled: true, ..
        } => Fate::Aborted,
        Delivery::Failed { .. } | Delivery::Unpublished { .. } => return Ok(()),
        Delivery::Held { .. } => {
            journal.note_refusal(label);
            return Ok(());
        }
    };
    journal.record_fate(label, fate)
}
