//! The fewest entries that give the same history: void loads go, and each load's receipts are
//! joined into a few. Digests add up, so those still prove the same.

use std::io;

use crate::receipts::history::{Attempt, Entry, Fate, History, Load, Receipt, State};
use crate::receipts::label::{Label, LoadId, TableTag, stem};

/// Several receipts, not one, still tell an edited file from a new one.
const RECEIPTS_KEPT: usize = 8;
const RECEIPTS_PER_LINE: usize = 1000;

pub(super) type EntrySink<'a> = dyn FnMut(Entry) -> io::Result<()> + 'a;

/// The label that one of a load's receipts stands for.
pub(super) fn label_of(table: TableTag, id: LoadId, load: &Load, receipt: &Receipt) -> Label {
    Label {
        table,
        stem: stem(&load.name),
        load: id,
        range: receipt.range.clone(),
        rows: receipt.rows,
        end: receipt.end,
        digest: receipt.digest,
        shape: receipt.shape,
        input: receipt.input,
    }
}

fn continues(earlier: &Label, later: &Label) -> bool {
    earlier.range.end == later.range.start
        && earlier.input == later.input
        && earlier.shape == later.shape
}

/// Writes the receipts of loads, many to a line.
struct ReceiptWriter<'a, 'o> {
    table: TableTag,
    out: &'a mut EntrySink<'o>,
    /// The receipts of the next line, each with how many batches it stands for.
    line: Vec<(Label, u32)>,
}

impl ReceiptWriter<'_, '_> {
    fn add_load(&mut self, id: LoadId, load: &Load) -> io::Result<()> {
        // An unfinished load keeps each of its receipts.
        let is_whole = load.whole().is_some();
        let most_joined = if is_whole {
            load.receipts.len().div_ceil(RECEIPTS_KEPT)
        } else {
            1
        };

        // How many more receipts the last one of the line may take in.
        let mut room = 0;
        for receipt in &load.receipts {
            let label = label_of(self.table, id, load, receipt);
            match receipt.state {
                State::Short { stored } => self.write_attempt(label, Fate::Short(stored))?,
                State::Foreign => self.write_attempt(label, Fate::Foreign)?,
                State::Loaded { batches } => {
                    if room > 0 && self.join_to_last(&label, batches) {
                        room -= 1;
                    } else {
                        self.line.push((label, batches));
                        room = most_joined - 1;
                    }
                }
            }
        }

        // A receipt for no records says that the load is closed.
        if load.is_closed
            && let Some(first) = load.receipts.first()
        {
            let closing = Label {
                range: 0..0,
                ..label_of(self.table, id, load, first)
            };
            self.line.push((closing, 0));
        }

        if self.line.len() >= RECEIPTS_PER_LINE {
            self.end_line()?;
        }
        Ok(())
    }

    /// Returns false if the label does not continue the last one.
    fn join_to_last(&mut self, label: &Label, batches: u32) -> bool {
        let Some((last, last_batches)) = self.line.last_mut() else {
            return false;
        };
        if !continues(last, label) {
            return false;
        }

        last.range.end = label.range.end;
        last.rows += label.rows;
        last.digest = last.digest.wrapping_add(label.digest);
        *last_batches += batches;
        true
    }

    /// Writes a receipt whose state only an outcome can tell.
    fn write_attempt(&mut self, receipt: Label, outcome: Fate) -> io::Result<()> {
        let label = receipt.to_string();
        let attempt = Attempt {
            label: label.clone(),
            receipts: vec![receipt],
            ..Attempt::default()
        };
        (self.out)(Entry::Sent(attempt))?;
        (self.out)(Entry::Outcome { label, outcome })
    }

    fn end_line(&mut self) -> io::Result<()> {
        if self.line.is_empty() {
            return Ok(());
        }
        (self.out)(Entry::Loaded {
            receipts: std::mem::take(&mut self.line),
        })
    }
}

fn write_receipts(
    history: &History,
    table: TableTag,
    is_wanted: fn(&Load) -> bool,
    out: &mut EntrySink<'_>,
) -> io::Result<()> {
    let mut writer = ReceiptWriter {
        table,
        out,
        line: Vec::new(),
    };
    for (id, load) in &history.loads {
        if is_wanted(load) {
            writer.add_load(*id, load)?;
        }
    }
    writer.end_line()
}

/// Copies what the journal says of names, columns and partitions, since a history keeps only a part
/// of that.
fn copy_descriptions(
    history: &History,
    entries: impl FnOnce(&mut EntrySink<'_>) -> io::Result<()>,
    out: &mut EntrySink<'_>,
) -> io::Result<()> {
    let mut is_past_void = history.void_before == 0;
    entries(&mut |mut entry| {
        let is_kept = match &mut entry {
            Entry::Begin { loads, .. } => {
                loads.retain(|note| history.loads.contains_key(&note.label.load));
                is_past_void || !loads.is_empty()
            }
            Entry::Void { before } => {
                is_past_void |= *before == history.void_before;
                is_past_void
            }
            Entry::End { .. } => is_past_void,
            _ => false,
        };
        if is_kept { out(entry) } else { Ok(()) }
    })
}

fn write_unfinished(history: &History, out: &mut EntrySink<'_>) -> io::Result<()> {
    for change in history.changes.values() {
        out(Entry::Changing(change.clone()))?;
    }
    for attempt in history.attempts.values() {
        out(Entry::Sent(attempt.clone()))?;
    }
    for table in &history.staging {
        out(Entry::Staging {
            table: table.clone(),
        })?;
    }
    Ok(())
}

/// `entries` reads the journal as it is, and `history` is what those entries come to.
pub(super) fn compact(
    history: &History,
    table: TableTag,
    entries: impl FnOnce(&mut EntrySink<'_>) -> io::Result<()>,
    out: &mut EntrySink<'_>,
) -> io::Result<()> {
    // A load is disturbed by the entries that follow it, so the disturbed ones come first.
    write_receipts(history, table, |load| load.is_disturbed, out)?;
    out(Entry::Disturbed)?;

    copy_descriptions(history, entries, out)?;
    write_receipts(history, table, |load| !load.is_disturbed, out)?;

    for (label, records) in history.refused.values() {
        let records: Vec<_> = records.iter().copied().collect();
        for entry in History::entries_of_refused(label, &records) {
            out(entry)?;
        }
    }
    if let Some(versions) = history.held_at {
        out(Entry::Held { versions })?;
    }
    write_unfinished(history, out)
}
