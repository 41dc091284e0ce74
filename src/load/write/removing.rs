//! Removes the rows that are to go, but not before their replacement is safe.

use super::Writer;
use crate::check::InputSet;
use crate::check::bounds::Bounds;
use crate::intent::{Atomicity, Clearing};
use crate::load::batching::Sharing;
use crate::model::error::Result;
use crate::receipts::evidence::{Access, Look};
use crate::receipts::history::Entry;
use crate::rerun::plan::Plan;
use crate::server::batch::Removal;
use crate::server::locked::Scope;
use crate::sql::clear::ClearedRange;

/// When the statement of `--clear` runs.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::load) enum ClearOrder {
    /// The comparison must read what it leaves.
    BeforeComparing,
    /// The comparison has left its rows out, so it can go together with the new ones.
    WithRows,
}

/// A [`Removal`] that can be kept for later.
pub(in crate::load) enum OwnedRemoval {
    /// That of `--truncate` or `--clear`.
    Clearing,
    /// That of the rows of these files.
    Paths(Vec<String>),
}

impl OwnedRemoval {
    pub(in crate::load) fn as_removal<'r>(
        &'r self,
        inputs: &'r InputSet<'_>,
    ) -> Option<Removal<'r>> {
        Some(match (self, &inputs.intent.clearing) {
            (Self::Paths(paths), _) => Removal::Paths {
                column: inputs.file_column()?,
                paths,
            },
            (Self::Clearing, Some(Clearing::Statement { sql, params })) => {
                Removal::Statement { sql, params }
            }
            (Self::Clearing, _) => Removal::Everything { together: &[] },
        })
    }
}

impl Writer<'_> {
    /// Nothing is destroyed until its replacement is safe, unless the user says so or there is
    /// nothing to destroy.
    fn prepare_removal(&mut self, removal: Removal<'_>, look: &Look) -> Result<()> {
        let job = self.job;
        job.inputs.hooks.proceed()?;
        let atomicity = job.inputs.intent.atomicity;
        if atomicity == Atomicity::Never {
            return Ok(());
        }

        let batches = job.batches(job.all_parts(), Sharing::Always)?;
        let scope = Scope {
            removal: Some(removal),
            is_one_batch: batches.len() <= 1,
        };
        let has_nothing_to_lose = look.is_empty == Some(true) && atomicity != Atomicity::Always;
        match self.channel.open(scope)? {
            Some(obstacle) if !has_nothing_to_lose => Err(obstacle),
            _ => Ok(()),
        }
    }

    fn remove(&mut self, owned: OwnedRemoval, look: &Look) -> Result<()> {
        if let Some(removal) = owned.as_removal(&self.job.inputs) {
            self.prepare_removal(removal, look)?;
            self.channel.remove(removal)?;
            self.note_removal(owned);
        }
        Ok(())
    }

    /// A staging table takes or refuses a row whatever the target holds.
    fn note_removal(&mut self, removal: OwnedRemoval) {
        if self.channel.is_open() && self.channel.staging().is_none() {
            self.undone = Some(removal);
        }
    }

    /// Runs the statement of `--clear`, or has it wait for the new rows. Every earlier load has a
    /// smaller stamp than `stamp`.
    pub(in crate::load) fn clear(
        &mut self,
        order: ClearOrder,
        stamp: u64,
        look: &Look,
    ) -> Result<()> {
        let job = self.job;
        let Some(Clearing::Statement { sql, params }) = &job.inputs.intent.clearing else {
            return Ok(());
        };
        let removal = Removal::Statement { sql, params };
        self.prepare_removal(removal, look)?;
        self.has_cleared_late = order == ClearOrder::WithRows;

        // A journal notes this with the statement itself. Where rows can be compared, they tell.
        if job.inputs.features.has_transactions && look.access != Access::Readable {
            self.channel.record(Entry::Cleared { before: stamp })?;
        }
        self.channel.remove(removal)?;
        self.note_removal(OwnedRemoval::Clearing);
        self.has_cleared_for_good = !self.channel.is_open();

        // No read shows a removal that waits beside a staging table. So it must run now, once the
        // rows that replace the old ones are safe.
        if order == ClearOrder::BeforeComparing && self.channel.staging().is_some() {
            self.stage_every_row()?;
            if let Some(staging) = self.channel.staging() {
                staging.remove_now()?;
            }
            self.has_cleared_for_good = true;
        }
        Ok(())
    }

    fn stage_every_row(&mut self) -> Result<()> {
        let batches = self.job.batches(self.job.all_parts(), Sharing::Always)?;
        self.staged_early = Some(self.apply(&batches, None)?);
        Ok(())
    }

    /// Stages every row, and says whether any lies outside the range that `--clear` removes.
    pub(in crate::load) fn has_rows_outside(&mut self, range: ClearedRange) -> Result<bool> {
        // Only an empty table is cleared without staging, and no row can be there twice then.
        if self.channel.staging().is_none() {
            return Ok(false);
        }
        self.stage_every_row()?;

        let outside = Bounds {
            except: Some(range),
            ..Bounds::default()
        };
        match self.channel.staging() {
            Some(staging) => Ok(staging.count(&outside)? > 0),
            None => Ok(false),
        }
    }

    pub(super) fn remove_old_rows(&mut self, plan: &Plan, look: &mut Look) -> Result<()> {
        if plan.truncates {
            self.remove(OwnedRemoval::Clearing, look)?;
            // A TRUNCATE has given the table new partitions.
            if !self.channel.is_open() {
                look.partitions = self.look()?.partitions;
            }
            return Ok(());
        }

        let inputs = &self.job.inputs;
        let replaced = plan
            .steps
            .iter()
            .zip(inputs.inputs)
            .filter(|(step, _)| step.replaces);
        let paths: Vec<String> = replaced.map(|(_, input)| input.to_string()).collect();
        if !paths.is_empty() {
            self.remove(OwnedRemoval::Paths(paths), look)?;
        }
        Ok(())
    }
}
