//! `--max-deletes` with `--truncate` or `--clear`: how far a replacement may shrink its table.

use super::Job;
use crate::check::bounds::Bounds;
use crate::intent::{Atomicity, Clearing};
use crate::model::error::{Error, Result};
use crate::model::report::Report;
use crate::server::reader::{self, TableReader};

impl Job<'_> {
    /// Fails if the table would have too few rows left after `--truncate`.
    pub(crate) fn check_truncating(&self, reader: &dyn TableReader, report: &Report) -> Result<()> {
        let intent = &self.inputs.intent;
        if intent.max_deletes.is_none() || !intent.empties() {
            return Ok(());
        }

        let before = reader::count(reader, self.table(), &Bounds::default())?;
        self.check_shrinking(before, report.accepted_rows())
    }

    /// How many rows the table has, if `--clear` may shrink it only so far. `is_foreseen` says that
    /// the rows which it leaves can be counted before it runs.
    pub(super) fn rows_before_clearing(
        &self,
        reader: &dyn TableReader,
        is_foreseen: bool,
    ) -> Result<Option<u64>> {
        let intent = &self.inputs.intent;
        if intent.max_deletes.is_none()
            || !matches!(intent.clearing, Some(Clearing::Statement { .. }))
        {
            return Ok(None);
        }

        let can_be_undone =
            self.inputs.features.has_transactions && intent.atomicity != Atomicity::Never;
        if !can_be_undone && !is_foreseen {
            return Err(Error::usage(
                "--max-deletes cannot tell what this --clear removes before it has run for good; write it as a plain DELETE with a condition on the table's own columns",
            ));
        }
        Ok(Some(reader::count(
            reader,
            self.table(),
            &Bounds::default(),
        )?))
    }

    pub(super) fn check_shrinking(&self, before: u64, after: u64) -> Result<()> {
        let fewer = before.saturating_sub(after);
        if self
            .inputs
            .intent
            .max_deletes
            .is_none_or(|limit| limit.allows(fewer, before))
        {
            return Ok(());
        }

        Err(Error::Undecided {
            found: format!(
                "{} would shrink from {before} rows to {after}, which is more than --max-deletes allows. Nothing was changed",
                self.table().name
            ),
            ways_out: vec![format!(
                "--max-deletes {fewer}: go on, if the input is right"
            )],
        })
    }
}
