//! What a command knows of one table that it has locked.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};

use super::contract::{Inspection, Void};
use super::rows::Row;
use crate::intent::Op;
use crate::model::error::{Error, Result};
use crate::model::schema::TableName;
use crate::receipts::evidence::Look;
use crate::receipts::history::{Entry, History, Note};
use crate::receipts::label::LoadId;
use crate::server::batch::Batch;
use crate::server::lock;

pub(super) struct LockedTable {
    pub(super) name: TableName,
    /// The ledger's rows as they were read under the lock, and all that this run has added.
    history: Mutex<History>,
    /// What this run has said of its loads, which is stored with each of their receipts.
    notes: Mutex<HashMap<LoadId, Note>>,
    /// The ledger has changed while the lock was lost, so no plan for this table holds.
    is_outdated: AtomicBool,
    upsert_warning: Mutex<Option<String>>,
    has_upserted: AtomicBool,
}

/// It is the same for two readings of the ledger if nothing was written or lost between them.
pub(super) fn checksum(history: &History) -> u64 {
    let mut sum = history.void_before;
    for (id, load) in &history.loads {
        for receipt in &load.receipts {
            sum = sum.wrapping_add(receipt.digest ^ id.stamp ^ id.name);
        }
    }
    sum
}

impl LockedTable {
    pub(super) fn new(name: TableName, history: History) -> Self {
        Self {
            name,
            history: Mutex::new(history),
            notes: Mutex::default(),
            is_outdated: AtomicBool::new(false),
            upsert_warning: Mutex::default(),
            has_upserted: AtomicBool::new(false),
        }
    }

    pub(super) fn history(&self) -> MutexGuard<'_, History> {
        lock(&self.history)
    }

    pub(super) fn mark_outdated(&self) {
        self.is_outdated.store(true, Ordering::Relaxed);
    }

    pub(super) fn check_up_to_date(&self) -> Result<()> {
        if self.is_outdated.load(Ordering::Relaxed) {
            return Err(Error::server(
                format!("go on loading {}", self.name),
                "its lock was lost, and since then another load has run or the server has lost commits; the same command resumes",
            ));
        }
        Ok(())
    }

    /// The rows that record an entry. A `Begin` has none: its notes are kept for the receipts.
    pub(super) fn rows_of_entry(&self, entry: &Entry) -> Vec<Row> {
        let mut notes = lock(&self.notes);
        match entry {
            Entry::Begin { loads, .. } => {
                for note in loads {
                    notes.insert(note.label.load, note.clone());
                }
                Vec::new()
            }
            Entry::Loaded { receipts } => receipts
                .iter()
                .map(|(label, batches)| Row::receipt(label, &notes[&label.load], *batches))
                .collect(),
            Entry::Void { before } => vec![Row::void(*before)],
            Entry::Cleared { before } => vec![Row::cleared(*before)],
            Entry::Refused { label, .. } => vec![Row::refused(label.load.stamp, entry)],
            _ => Vec::new(),
        }
    }

    pub(super) fn rows_of_batch(&self, batch: &Batch) -> Vec<Row> {
        self.rows_of_entry(&loaded(batch))
    }

    /// Takes note of a batch that the server has taken.
    pub(super) fn add_batch(&self, batch: &Batch) {
        self.history().apply(loaded(batch));
        if matches!(batch.rows.op, Op::Update { .. }) {
            self.has_upserted.store(true, Ordering::Relaxed);
        }
    }

    /// The last void, if all that still counts has its stamp, so that every other row can go.
    pub(super) fn prunable_void(&self) -> Option<Void<'_>> {
        let history = self.history();
        let stamp = history.void_before;
        (history.latest_stamp() == stamp).then_some(Void {
            table: &self.name,
            stamp,
        })
    }

    /// Keeps the inspection's warning for the end of the command.
    pub(super) fn take_in(&self, inspection: Inspection) -> Look {
        *lock(&self.upsert_warning) = inspection.upsert_warning;
        inspection.look
    }

    pub(super) fn upsert_warning(&self) -> Option<String> {
        let has_upserted = self.has_upserted.load(Ordering::Relaxed);
        lock(&self.upsert_warning).take().filter(|_| has_upserted)
    }
}

/// The entry that says that a batch is loaded.
fn loaded(batch: &Batch) -> Entry {
    let receipts = batch.commit.receipts.iter().map(|label| (label.clone(), 1));
    Entry::Loaded {
        receipts: receipts.collect(),
    }
}
