//! The journals that other addresses of the same table have left on this machine.

use super::Journal;
use super::compaction::label_of;
use super::doubts;
use super::file::JournalFile;
use super::server::LabelledServer;
use crate::model::error::Result;
use crate::model::schema::TableName;
use crate::receipts::history::{Attempt, Entry, History, Load, Partitions, State};
use crate::receipts::label::{LoadId, TableTag};

/// Keeps those of the journals that are about this very table. The server is asked only if there is
/// any journal to judge.
pub(super) fn of_same_table(
    server: &dyn LabelledServer,
    table: &TableName,
    mut aliases: Vec<JournalFile>,
) -> Result<Vec<JournalFile>> {
    if aliases.is_empty() {
        return Ok(aliases);
    }

    let current = server.partitions(table)?;
    aliases.retain(|file| {
        file.read(History::default())
            .is_ok_and(|seen| is_same_table(&seen, &current))
    });
    Ok(aliases)
}

/// A journal counts if it has seen one of the table's partitions. One that has seen none at all
/// counts while it has something in doubt.
fn is_same_table(seen: &History, current: &Partitions) -> bool {
    if seen.partitions.is_empty() {
        return !seen.attempts.is_empty() || !seen.changes.is_empty();
    }
    seen.partitions_gone(current) < seen.partitions.len()
}

/// Adds another address's history to ours. Two clusters can give out the same partition ids, so its
/// receipts are marked and stay out of our file. What it has in doubt is recorded, to be settled.
pub(super) fn take_over(journal: &Journal, other: History) -> Result<()> {
    let tag = TableTag::of(&journal.table().table);
    let mut history = journal.history();
    for (id, load) in &other.loads {
        borrow_load(&mut history, tag, *id, load);
    }
    history.columns.extend(other.columns);

    let mut news = Vec::new();
    for attempt in other.attempts.into_values() {
        if !knows_attempt(&history, &attempt) {
            news.push(Entry::Sent(attempt));
        }
    }
    for (id, change) in other.changes {
        if !history.changes.contains_key(&id) && !history.ended.contains(&id) {
            news.push(Entry::Changing(change));
        }
    }
    drop(history);

    for entry in news {
        journal.record(entry)?;
    }
    Ok(())
}

fn knows_attempt(history: &History, attempt: &Attempt) -> bool {
    if history.attempts.contains_key(&attempt.label) {
        return true;
    }
    // No receipt shows that a change by key is over, so it counts for as long as it could land.
    if doubts::is_own_change(attempt) {
        return !doubts::is_recent(attempt);
    }
    attempt.receipts.iter().all(|label| history.covers(label))
}

fn borrow_load(history: &mut History, tag: TableTag, id: LoadId, load: &Load) {
    let mut receipts = Vec::new();
    for receipt in &load.receipts {
        let label = label_of(tag, id, load, receipt);
        let batches = match receipt.state {
            State::Loaded { batches } => batches,
            State::Short { .. } | State::Foreign => 1,
        };
        if !history.covers(&label) {
            receipts.push((label, batches));
        }
    }

    let is_borrowed = !receipts.is_empty();
    history.apply(Entry::Loaded { receipts });

    if let Some(known) = history.loads.get_mut(&id) {
        known.is_borrowed |= is_borrowed;
        known.name.clone_from(&load.name);
        known.path = load.path;
        known.is_closed |= load.is_closed;
    }
}
