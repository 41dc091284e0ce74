//! When the statement of `--clear` runs: before the comparison, or together with the rows.

use super::{Driver, Evidence, Planned};
use crate::check::bounds::Bounds;
use crate::compare::Comparison;
use crate::intent::Atomicity;
use crate::load::write::ClearOrder;
use crate::model::error::Result;
use crate::receipts::evidence::{LabelEvidence, Look};
use crate::receipts::history::History;
use crate::rerun::stop::{Cause, Stop};
use crate::server::reader;
use crate::sql::clear::ClearedRange;

impl Driver<'_> {
    /// Fails if `--clear` and this plan would leave too few rows.
    pub(super) fn check_shrinking(&mut self, planned: &Planned) -> Result<()> {
        let Some(before) = self.rows_before.take() else {
            return Ok(());
        };

        let not_doomed = Bounds {
            except: self.doomed.clone(),
            ..Bounds::default()
        };
        let mut after = reader::count(self.channel().reader(), self.job.table(), &not_doomed)?;
        for (input, step) in planned.plan.steps.iter().enumerate() {
            after += self.job.checked.surveys[input].index.rows_in(&step.send);
            if planned.plan.leaves_out_present {
                after -= planned.comparison.present(input, &step.send);
            }
        }
        self.job.check_shrinking(before, after)
    }

    /// Runs the statement of `--clear`, unless the comparison can foresee what it will remove.
    pub(super) fn prepare_clear(&mut self, look: &Look, evidence: &Evidence) -> Result<()> {
        // After it, a row that two inputs share would be loaded once, which may be too seldom.
        if self.job.input_count() > 1 {
            self.plan_for_empty_table(look)?;
        }

        let stamp = self.channel().new_stamp();
        self.progress.cleared = Some(stamp);
        self.doomed = self.range_to_foresee(&self.channel().history(), evidence);
        self.rows_before = self
            .job
            .rows_before_clearing(self.channel().reader(), self.doomed.is_some())?;
        if self.doomed.is_none() {
            self.writer
                .clear(ClearOrder::BeforeComparing, stamp, look)?;
        }
        Ok(())
    }

    /// Commits are published in order. So where an earlier one may be unseen, the statement of
    /// `--clear` runs first, and the reads that follow it are up to date.
    fn range_to_foresee(&self, history: &History, evidence: &Evidence) -> Option<ClearedRange> {
        if !history.changes.is_empty() || evidence.values().any(LabelEvidence::may_be_unseen) {
            return None;
        }
        self.job.range_to_foresee()
    }

    /// A staging table can be asked whether its rows are in the cleared range, also where the
    /// target cannot be compared.
    pub(super) fn can_check_staged_rows(
        &self,
        objection: &Stop,
        history: &History,
        evidence: &Evidence,
    ) -> bool {
        let inputs = &self.job.inputs;
        let has_staging = inputs.features.can_replace && !inputs.features.has_transactions;
        objection.cause == Cause::ClearUnseen
            && has_staging
            && inputs.intent.atomicity != Atomicity::Never
            && self.range_to_foresee(history, evidence).is_some()
    }

    /// Has a `--clear` whose range the comparison has left out go with the rows of this plan.
    pub(super) fn clear_with_rows(&mut self, look: &Look) -> Result<()> {
        let Some(range) = self.doomed.take() else {
            return Ok(());
        };
        let stamp = self.progress.cleared.unwrap_or_default();
        self.writer.clear(ClearOrder::WithRows, stamp, look)?;

        if let Some(stop) = self.objection.take()
            && self.writer.has_rows_outside(range)?
        {
            return Err(self
                .job
                .explain(&stop, &Comparison::unasked(false), look.access));
        }
        Ok(())
    }
}
