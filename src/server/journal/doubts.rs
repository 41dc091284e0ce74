//! Settles the batches in doubt by what a server says of their labels. That a label is not listed
//! never means that it was not loaded.

use std::collections::HashMap;
use std::time::Duration;

use super::server::{LabelState, LabelledServer, Listing, TransactionName};
use super::{Journal, now, still_waiting};
use crate::model::error::Result;
use crate::receipts::evidence::LabelEvidence;
use crate::receipts::history::{Attempt, Entry, Fate, History};
use crate::receipts::label::Label;

/// A frontend claims a label only once it has parsed the statement.
pub(crate) const PARSE_SECONDS: i64 = 5;
/// Servers look for timed-out transactions about twice a minute.
pub(crate) const SWEEP_SECONDS: i64 = 60;
/// Within this, a server that cannot be asked is trusted to remember a label.
const RECENT_SECONDS: i64 = 10 * 60;

const UNPUBLISHED: &str = "a batch of an earlier run is committed but cannot be read yet";

/// Whether this machine sent it so lately that it may still be waiting to be published.
pub(crate) fn is_recent(attempt: &Attempt) -> bool {
    attempt.since > 0 && now() < attempt.at + 2 * attempt.timeout + SWEEP_SECONDS
}

/// Whether it holds changes by key that this machine has sent.
pub(super) fn is_own_change(attempt: &Attempt) -> bool {
    attempt.receipts.is_empty() && attempt.since > 0
}

/// The last moment at which a statement that is not listed could still reach the server. Where the
/// server will not list its transactions, only their timeout bounds them.
fn last_arrival(attempt: &Attempt, listing: &Listing) -> i64 {
    if listing.is_complete {
        attempt.at + attempt.timeout.min(PARSE_SECONDS)
    } else {
        attempt.at + attempt.timeout
    }
}

/// The entries that add the server's list to a history. A batch that is new to the history, and not
/// known to be readable, gets `timeout` seconds from now to end.
pub(super) fn news(history: &History, listing: &Listing, timeout: i64) -> Vec<Entry> {
    let mut entries = Vec::new();
    let mut loaded = Vec::new();

    for (text, state) in &listing.states {
        if history.attempts.contains_key(text) {
            if *state == LabelState::Visible {
                entries.push(Entry::Outcome {
                    label: text.clone(),
                    outcome: Fate::Loaded,
                });
            }
            continue;
        }

        // The label of a bundle does not spell its receipts out.
        let receipt = text
            .parse::<Label>()
            .ok()
            .filter(|label| !history.covers(label));
        match (state, receipt) {
            (LabelState::Aborted, _) | (LabelState::Visible | LabelState::Finished, None) => {}
            (LabelState::Visible, Some(receipt)) => loaded.push((receipt, 1)),
            (_, receipt) => entries.push(Entry::Sent(Attempt {
                label: text.clone(),
                receipts: Vec::from_iter(receipt),
                at: now(),
                timeout,
                ..Attempt::default()
            })),
        }
    }

    if !loaded.is_empty() {
        entries.push(Entry::Loaded { receipts: loaded });
    }
    entries
}

/// Asks for the server's list of labels, and records whatever is new in it.
pub(super) fn record_listing(server: &dyn LabelledServer, journal: &Journal) -> Result<Listing> {
    let listing = server.list_labels(journal.table());
    let entries = news(&journal.history(), &listing, journal.patience.seconds());
    for entry in entries {
        journal.record(entry)?;
    }
    Ok(listing)
}

/// Waits for the batches that are running or unpublished. Returns what is known of those that are
/// in doubt still.
pub(super) fn settle(
    server: &dyn LabelledServer,
    journal: &Journal,
) -> Result<HashMap<String, LabelEvidence>> {
    let evidence = settle_by_labels(server, journal)?;

    // A job is listed as finished also when its rows cannot be read yet. The versions tell.
    let committed: Vec<&String> = evidence
        .iter()
        .filter(|(_, said)| matches!(said, LabelEvidence::Committed { .. }))
        .map(|(label, _)| label)
        .collect();
    if committed.is_empty() || !server.await_publication(journal.table())? {
        return Ok(evidence);
    }

    for label in committed {
        journal.record_fate(label, Fate::Loaded)?;
    }
    settle_by_labels(server, journal)
}

fn settle_by_labels(
    server: &dyn LabelledServer,
    journal: &Journal,
) -> Result<HashMap<String, LabelEvidence>> {
    let mut backoff = journal.patience.backoff();
    loop {
        let inquiry = Inquiry {
            server,
            journal,
            listing: record_listing(server, journal)?,
        };
        let mut evidence = HashMap::new();
        let mut awaited = None;
        for attempt in journal.attempts() {
            match inquiry.judge(&attempt)? {
                Finding::Settled => {}
                Finding::Awaited(reason) => awaited = Some(reason),
                Finding::InDoubt(said) => {
                    evidence.insert(attempt.label, said);
                }
            }
        }

        let Some(reason) = awaited else {
            return Ok(evidence);
        };
        if !backoff.wait(reason)? {
            return Err(still_waiting(journal.table(), reason));
        }
    }
}

/// One round of questions about the batches in doubt.
struct Inquiry<'a> {
    server: &'a dyn LabelledServer,
    journal: &'a Journal,
    listing: Listing,
}

enum Finding {
    /// Its fate has been recorded.
    Settled,
    /// Waiting will tell more. The text is for the user.
    Awaited(&'static str),
    InDoubt(LabelEvidence),
}

impl Inquiry<'_> {
    fn judge(&self, attempt: &Attempt) -> Result<Finding> {
        // After a frontend crash, StarRocks may list a job as running for ever.
        let may_be_running = now() < attempt.at + attempt.timeout + SWEEP_SECONDS;
        let state = self.state_of(attempt);
        let is_running = state == Some(LabelState::Running);
        if is_running && may_be_running {
            return Ok(Finding::Awaited(
                "a batch of an earlier run is still running",
            ));
        }
        if state == Some(LabelState::Committed) {
            return Ok(Finding::Awaited(UNPUBLISHED));
        }
        if is_own_change(attempt) {
            return self.judge_change(attempt, state);
        }

        // Another machine's batch, of records that we cannot name, is forgotten once it is over.
        if attempt.receipts.is_empty() && !is_running {
            self.journal.record_fate(&attempt.label, Fate::Aborted)?;
            return Ok(Finding::Settled);
        }
        if state == Some(LabelState::Visible) {
            self.journal.record_fate(&attempt.label, Fate::Loaded)?;
            return Ok(Finding::Settled);
        }

        if state == Some(LabelState::Finished) {
            self.journal.record_commit(&attempt.label, None)?;
        }
        Ok(Finding::InDoubt(self.evidence(attempt, state)))
    }

    /// The next comparison shows whether a change by key has committed. It only has to be over, and
    /// readable if it did commit.
    fn judge_change(&self, attempt: &Attempt, state: Option<LabelState>) -> Result<Finding> {
        if state == Some(LabelState::Visible) {
            self.journal.record_fate(&attempt.label, Fate::Loaded)?;
            return Ok(Finding::Settled);
        }

        let is_committed = attempt.committed || state == Some(LabelState::Finished);
        if !is_committed && now() <= last_arrival(attempt, &self.listing) {
            return Ok(Finding::InDoubt(LabelEvidence::Recent));
        }

        let is_published = self.server.await_publication(self.journal.table())?;
        if is_committed && !is_published && is_recent(attempt) {
            return Ok(Finding::Awaited(UNPUBLISHED));
        }

        let fate = if is_committed {
            Fate::Loaded
        } else {
            Fate::Aborted
        };
        self.journal.record_fate(&attempt.label, fate)?;
        Ok(Finding::Settled)
    }

    fn state_of(&self, attempt: &Attempt) -> Option<LabelState> {
        let table = self.journal.table();
        if let Some(id) = attempt.transaction
            && let Some(state) = self.server.state_of(table, TransactionName::Id(id))
        {
            return Some(state);
        }

        let listed = self.listing.states.get(&attempt.label).copied();
        if listed.is_some() || self.listing.is_complete {
            return listed;
        }
        self.server
            .state_of(table, TransactionName::Label(&attempt.label))
    }

    fn evidence(&self, attempt: &Attempt, state: Option<LabelState>) -> LabelEvidence {
        if attempt.committed || state == Some(LabelState::Finished) {
            return LabelEvidence::Committed {
                is_recent: is_recent(attempt),
            };
        }
        if state == Some(LabelState::Running) || self.journal.was_refused(&attempt.label) {
            return LabelEvidence::Held;
        }
        if state.is_some() {
            return LabelEvidence::Uncommitted;
        }

        // Servers forget the oldest label first. One that lists the witness would list this too.
        let witness = attempt
            .witness
            .as_ref()
            .filter(|_| self.listing.is_complete);
        match witness {
            Some(witness) if self.listing.states.contains_key(witness) => {
                LabelEvidence::Uncommitted
            }
            None if now() - attempt.since < RECENT_SECONDS => LabelEvidence::Recent,
            _ => LabelEvidence::Stale,
        }
    }
}

/// Waits until no batch in doubt can still reach the server.
pub(super) fn outwait(server: &dyn LabelledServer, journal: &Journal) -> Result<()> {
    let listing = server.list_labels(journal.table());
    let attempts = journal.attempts();
    let uncommitted = attempts.iter().filter(|attempt| !attempt.committed);
    let arrivals = uncommitted.map(|attempt| last_arrival(attempt, &listing));
    let last_arrival = arrivals.max().unwrap_or(0);

    // A clock that was set back must not make the wait endless.
    let longest = attempts
        .iter()
        .map(|attempt| attempt.timeout)
        .max()
        .unwrap_or(0);
    let mut backoff = journal
        .patience
        .hooks
        .backoff(Duration::from_secs(longest.unsigned_abs() + 1));
    while now() <= last_arrival {
        if !backoff.wait("a batch of an earlier run may still reach the server")? {
            break;
        }
    }
    Ok(())
}
