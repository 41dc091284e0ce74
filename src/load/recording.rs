//! The entries that go before and after a plan's batches.

use super::Job;
use super::channel::Channel;
use crate::model::error::Result;
use crate::model::options::Rerun;
use crate::receipts::evidence::Look;
use crate::receipts::history::{Entry, History, Note, Partitions};
use crate::receipts::label::Label;
use crate::rerun::plan::Step;

/// So that no entry of a journal is too long to read in little memory.
const LOADS_PER_ENTRY: usize = 1000;

pub(super) struct Recorder<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) channel: &'a Channel<'a>,
}

impl Recorder<'_> {
    /// Records the loads that are about to get receipts, and the partitions that they go into.
    pub(super) fn begin(&self, steps: &[Step], look: &Look) -> Result<()> {
        let mut notes = Vec::new();
        for (input, step) in steps.iter().enumerate() {
            if self.closes(step) || !step.send.is_empty() || !step.found.is_empty() {
                notes.push(self.job.note(input, step.load));
            }
        }
        for loads in notes.chunks(LOADS_PER_ENTRY) {
            self.record_begin(loads, look)?;
        }

        for (input, step) in steps.iter().enumerate() {
            self.record_refused(input, step)?;
        }

        // A run that was cut short after its last batch still needs its end on record.
        let needs_end = steps.is_empty() || !self.channel.history().has_ended;
        if notes.is_empty() && look.partitions.is_some() && needs_end {
            self.record_begin(&[], look)?;
        }
        Ok(())
    }

    /// A rerun would otherwise find those rows missing, and stop.
    fn record_refused(&self, input: usize, step: &Step) -> Result<()> {
        let mut records = self.job.checked.surveys[input].refused.clone();
        if let Some((_, known)) = self.channel.history().refused.get(&step.load) {
            records.retain(|record| !known.contains(record));
        }

        let label = self.job.part(input, step.load, 0..0).label;
        for entry in History::entries_of_refused(&label, &records) {
            self.channel.record(entry)?;
        }
        Ok(())
    }

    /// Records loads whose rows are all in the table already.
    pub(super) fn record_whole(
        &self,
        notes: &[Note],
        receipts: &[Label],
        look: &Look,
    ) -> Result<()> {
        for loads in notes.chunks(LOADS_PER_ENTRY) {
            self.record_begin(loads, look)?;
        }
        self.record_unsent(receipts)?;
        self.end(&[], look.clone())
    }

    /// Whether this run will end the step's load by `--again`. Another run must leave such a load
    /// off the record, since one that is on record without its end counts as interrupted.
    fn closes(&self, step: &Step) -> bool {
        self.job.inputs.intent.rerun == Rerun::Again && step.load.again
    }

    fn record_begin(&self, loads: &[Note], look: &Look) -> Result<()> {
        let intent = &self.job.inputs.intent;
        let is_vouched_for = matches!(
            intent.rerun,
            Rerun::NoCompare | Rerun::Again | Rerun::AssumeLoaded
        );
        let starts_empty = look.is_empty == Some(true) || intent.empties();

        self.channel.record(Entry::Begin {
            at: jiff::Timestamp::now().as_second(),
            loads: loads.to_vec(),
            partitions: look.partitions.clone().and_then(|now| self.if_changed(now)),
            has_unknown_rows: !starts_empty && !is_vouched_for,
        })
    }

    /// Partitions are left out of an entry while they stay the same.
    fn if_changed(&self, partitions: Partitions) -> Option<Partitions> {
        (partitions != self.channel.history().partitions).then_some(partitions)
    }

    /// Receipts for what was found come last, since an earlier input may stand for those rows.
    pub(super) fn end(&self, steps: &[Step], after: Look) -> Result<()> {
        let mut found = Vec::new();
        for (input, step) in steps.iter().enumerate() {
            for range in &step.found {
                found.push(self.job.part(input, step.load, range.clone()).label);
            }
        }
        self.record_unsent(&found)?;

        let has_ended = self.channel.history().has_ended;
        if !has_ended && let Some(now) = after.partitions {
            // A partition that was dropped meanwhile stays on record, for the next run to miss.
            let mut partitions = self.channel.history().partitions.clone();
            partitions.extend(now);
            self.channel.record(Entry::End {
                partitions: self.if_changed(partitions),
            })?;
        }
        Ok(())
    }

    /// The receipts that will end the loads by `--again` among these steps.
    pub(super) fn closings(&self, steps: &[Step]) -> Vec<Label> {
        let mut closings = Vec::new();
        for (input, step) in steps.iter().enumerate() {
            if self.closes(step) {
                closings.push(self.job.part(input, step.load, 0..0).label);
            }
        }
        closings
    }

    /// Records receipts that stand for no batch.
    pub(super) fn record_unsent(&self, labels: &[Label]) -> Result<()> {
        for chunk in labels.chunks(LOADS_PER_ENTRY) {
            let receipts = chunk.iter().map(|label| (label.clone(), 0)).collect();
            self.channel.record(Entry::Loaded { receipts })?;
        }
        Ok(())
    }
}
