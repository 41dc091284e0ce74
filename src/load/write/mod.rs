//! Carries out one plan, step by step: batches in doubt, removals, new rows, and the last receipts.

mod adding;
mod removing;
mod trial;

use std::ops::ControlFlow;

use self::adding::Pending;
pub(super) use self::removing::{ClearOrder, OwnedRemoval};
use super::Job;
use super::channel::Channel;
use super::recording::Recorder;
use super::tally::Tally;
use super::verify::Aftermath;
use crate::compare::Comparison;
use crate::model::error::Result;
use crate::model::report::Report;
use crate::receipts::evidence::Look;
use crate::receipts::history::{Entry, Fate};
use crate::receipts::label::Label;
use crate::rerun::plan::Plan;

pub(super) struct Writer<'a> {
    job: &'a Job<'a>,
    pub(super) channel: Channel<'a>,
    pub(super) tally: Tally<'a>,
    /// Set if every row of the command was staged before the plan was made.
    staged_early: Option<Pending>,
    /// `--clear` has run after the comparison.
    has_cleared_late: bool,
    /// `--clear` has run, and a failure does not undo it.
    has_cleared_for_good: bool,
    /// The removal that this load's transaction has run, and that a failure undoes.
    undone: Option<OwnedRemoval>,
    /// The receipts that end the loads by `--again`, once those have all their rows.
    closings: Vec<Label>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(job: &'a Job<'a>, channel: Channel<'a>) -> Self {
        Self {
            job,
            channel,
            tally: Tally::new(job.inputs.hooks),
            staged_early: None,
            has_cleared_late: false,
            has_cleared_for_good: false,
            undone: None,
            closings: Vec::new(),
        }
    }

    pub(super) fn fill_in(&self, report: &mut Report, has_finished: bool) {
        self.tally.fill_in(report, has_finished);
        if let Some(note) = self.job.forms.note() {
            report.note(note);
        }
        if self.has_cleared_for_good && !has_finished {
            report.warn("--clear has run, and the new rows are not all loaded yet".into());
        }
    }

    pub(super) fn look(&self) -> Result<Look> {
        self.job.look(self.channel.reader())
    }

    fn recorder(&self) -> Recorder<'_> {
        Recorder {
            job: self.job,
            channel: &self.channel,
        }
    }

    /// Breaks if the plan must be made again.
    pub(super) fn write(
        &mut self,
        plan: &Plan,
        comparison: &Comparison,
        mut look: Look,
    ) -> Result<ControlFlow<()>> {
        self.tally.start_round();
        let present = plan.leaves_out_present.then_some(comparison);
        if self.settle_doubts(plan, present, &look)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
        if plan.steps.is_empty() && self.job.input_count() > 0 {
            return Ok(ControlFlow::Break(()));
        }

        self.remove_old_rows(plan, &mut look)?;
        if let Some(before) = plan.voids {
            self.channel.record(Entry::Void { before })?;
        }

        self.recorder().begin(&plan.steps, &look)?;
        if self.send_new_rows(plan, present)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }

        self.finish(plan, comparison, &look)?;
        Ok(ControlFlow::Continue(()))
    }

    /// Records the batches in doubt that have turned out to be loaded, and sends the others again.
    fn settle_doubts(
        &mut self,
        plan: &Plan,
        present: Option<&Comparison>,
        look: &Look,
    ) -> Result<ControlFlow<()>> {
        for label in &plan.confirmed {
            self.channel.record(Entry::Outcome {
                label: label.clone(),
                outcome: Fate::Loaded,
            })?;
        }

        if !plan.resends.is_empty() {
            self.recorder().begin(&[], look)?;
        }
        for doubt in &plan.resends {
            if self.resend(doubt, present)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn finish(&mut self, plan: &Plan, comparison: &Comparison, before: &Look) -> Result<()> {
        let round = self.tally.round();
        let has_written = round.batches > 0 || plan.truncates || self.has_cleared_late;
        let after = if has_written {
            self.look()?
        } else {
            before.clone()
        };

        let aftermath = Aftermath {
            plan,
            comparison,
            round,
            has_cleared_beside_found: self.has_cleared_late && comparison.shares_rows,
            before,
            after: &after,
        };
        self.job.check_nothing_vanished(&self.channel, &aftermath)?;
        self.closings = self.recorder().closings(&plan.steps);
        self.recorder().end(&plan.steps, after)
    }

    pub(super) fn close(&self) -> Result<()> {
        self.recorder().record_unsent(&self.closings)
    }
}
