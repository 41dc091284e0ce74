//! One table's journal while a command holds it: the file, and the history that its entries give.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use super::doubts;
use super::file::{JournalFile, Writer};
use crate::model::error::Result;
use crate::model::progress::{Backoff, Hooks};
use crate::model::schema::TableName;
use crate::receipts::history::{Attempt, Entry, Fate, History};
use crate::receipts::label::TableTag;
use crate::receipts::table_change::{TableChange, Versions};
use crate::server::lock;

/// How long a run waits, and whom it tells.
#[derive(Clone)]
pub(crate) struct Patience {
    pub(crate) hooks: Hooks,
    /// The server gives a statement up after this, and a run gives up a wait.
    pub(crate) timeout: Duration,
}

impl Patience {
    pub(super) fn backoff(&self) -> Backoff<'_> {
        self.hooks.backoff(self.timeout)
    }

    pub(super) fn seconds(&self) -> i64 {
        self.timeout.as_secs().cast_signed()
    }
}

pub(crate) struct Journal {
    table: TableName,
    pub(super) patience: Patience,
    writer: Mutex<Writer>,
    history: Mutex<History>,
    /// The labels that the server has refused in this run, with no word on their holders.
    refused_labels: Mutex<HashSet<String>>,
    /// The last state in which this run has seen rows in the table.
    held_at: Mutex<Option<Versions>>,
}

impl Journal {
    /// Reads the file into `history`. The caller holds the file's lock.
    pub(super) fn open(
        table: TableName,
        file: JournalFile,
        mut history: History,
        patience: Patience,
    ) -> Result<Self> {
        let writer = file.open(&mut history)?;
        Ok(Self {
            table,
            patience,
            writer: Mutex::new(writer),
            history: Mutex::new(history),
            refused_labels: Mutex::default(),
            held_at: Mutex::default(),
        })
    }

    pub(crate) fn table(&self) -> &TableName {
        &self.table
    }

    /// Nothing can be recorded while the guard is held.
    pub(crate) fn history(&self) -> MutexGuard<'_, History> {
        lock(&self.history)
    }

    /// The entry is on disk, and in the history, when this returns.
    pub(crate) fn record(&self, entry: Entry) -> Result<()> {
        // The writer stays locked, so that the history gets the entries in the file's order.
        let mut writer = lock(&self.writer);
        writer.append(&entry)?;
        self.history().apply(entry);
        Ok(())
    }

    /// The batch of this label, if it is in doubt.
    pub(crate) fn attempt(&self, label: &str) -> Option<Attempt> {
        self.history().attempts.get(label).cloned()
    }

    /// All batches in doubt.
    pub(super) fn attempts(&self) -> Vec<Attempt> {
        self.history().attempts.values().cloned().collect()
    }

    /// Whether changes by key that this machine has sent may still land.
    pub(crate) fn has_change_in_doubt(&self) -> bool {
        self.history().attempts.values().any(doubts::is_own_change)
    }

    /// Records that a batch in doubt is durable, although it may not be readable yet.
    pub(super) fn record_commit(&self, label: &str, transaction: Option<u64>) -> Result<()> {
        if let Some(attempt) = self.attempt(label)
            && !attempt.committed
        {
            self.record(Entry::Sent(Attempt {
                committed: true,
                transaction,
                ..attempt
            }))?;
        }
        Ok(())
    }

    /// Ends the doubt about a batch.
    pub(crate) fn record_fate(&self, label: &str, outcome: Fate) -> Result<()> {
        self.record(Entry::Outcome {
            label: label.to_owned(),
            outcome,
        })
    }

    /// The removals and overwrites that may still be running or unpublished.
    pub(crate) fn open_changes(&self) -> Vec<TableChange> {
        self.history().changes.values().cloned().collect()
    }

    /// Records a change that is about to be sent, or what more is known of it now.
    pub(crate) fn record_change(&self, change: &TableChange) -> Result<()> {
        self.record(Entry::Changing(change.clone()))
    }

    /// Records that a change has stopped running, and that nothing shows what it did. The plan trusts
    /// no read while it stays so.
    pub(crate) fn leave_unexplained(&self, change: &TableChange) -> Result<()> {
        self.record(Entry::Changing(TableChange {
            is_unexplained: true,
            ..change.clone()
        }))
    }

    /// Records that a change is over, and that readers see whatever it did.
    pub(crate) fn close_change(&self, change: &TableChange) -> Result<()> {
        self.record(Entry::Changed { id: change.id })
    }

    pub(super) fn note_refusal(&self, label: &str) {
        lock(&self.refused_labels).insert(label.to_owned());
    }

    pub(super) fn was_refused(&self, label: &str) -> bool {
        lock(&self.refused_labels).contains(label)
    }

    /// Notes the state in which the table has just shown rows, where the server tells that. Only the
    /// run's last one is recorded.
    pub(crate) fn note_held_state(&self, versions: Option<Versions>) {
        *lock(&self.held_at) = versions;
    }

    pub(super) fn record_held_state(&self) -> Result<()> {
        let seen = lock(&self.held_at).take();
        let recorded = self.history().held_at;
        if let Some(versions) = seen
            && seen != recorded
        {
            self.record(Entry::Held { versions })?;
        }
        Ok(())
    }

    /// Compacts the file if that is worth its time. The caller still holds its lock.
    pub(super) fn close(self) -> Result<()> {
        let writer = self
            .writer
            .into_inner()
            .unwrap_or_else(std::sync::PoisonError::into_inner);
        let history = lock(&self.history);

        // Compaction writes the history out, and borrowed receipts must stay out of the file.
        let has_borrowed = history.loads.values().any(|load| load.is_borrowed);
        if has_borrowed || !writer.is_worth_compacting() {
            return Ok(());
        }
        writer.compact(&history, TableTag::of(&self.table.table))
    }
}
