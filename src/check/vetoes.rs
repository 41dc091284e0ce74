//! Records that pass their own checks, and are refused for what the table holds or the server says.
//!
//! The checking pass is run again with these, so they are counted, reported and handed back just as
//! any other refused record is.

use std::sync::Arc;

use super::changes::Discard;
use super::{InputSet, Landmarks, Measure, Spot};
use crate::model::error::{Error, Result};
use crate::model::report::Report;

/// Past what the options allow, so many more refused rows are looked for, to show them too.
const MORE_SHOWN: u64 = 20;

#[derive(Clone, Debug)]
pub(crate) struct Veto {
    pub(crate) spot: Spot,
    /// Many records may share one.
    pub(crate) reason: Arc<str>,
    pub(crate) is_by_server: bool,
}

impl Veto {
    pub(crate) fn new(spot: Spot, reason: Arc<str>) -> Self {
        Self {
            spot,
            reason,
            is_by_server: false,
        }
    }

    pub(crate) fn by_server(spot: Spot, reason: &str) -> Self {
        Self {
            spot,
            reason: reason.into(),
            is_by_server: true,
        }
    }
}

impl InputSet<'_> {
    /// How many more rows may be refused, beside those of the report.
    pub(crate) fn spare_rejects(&self, report: &Report) -> u64 {
        let total = report.total_rows - report.unselected_rows;

        // The answer is the greatest number of rejects that the budget allows.
        let (mut allowed, mut too_many) = (report.rejected_rows, total + 1);
        while too_many - allowed > 1 {
            let middle = allowed.midpoint(too_many);
            if self.remedy_for_rejects(middle, total).is_none() {
                allowed = middle;
            } else {
                too_many = middle;
            }
        }
        allowed - report.rejected_rows
    }

    /// How many of a server's refusals are worth finding.
    pub(crate) fn refusals_to_find(&self, report: &Report) -> usize {
        usize::try_from(self.spare_rejects(report) + MORE_SHOWN).unwrap_or(usize::MAX)
    }

    /// Makes the report and the rejects files tell of these records too. Fails if that makes more
    /// refused rows than the options allow.
    pub(crate) fn refuse_also(
        &self,
        mut landmarks: Landmarks,
        measure: &Measure<'_>,
        report: &mut Report,
    ) -> Result<()> {
        landmarks.is_trial = true;
        let by_server = landmarks.vetoes.iter().filter(|veto| veto.is_by_server);
        let first_by_server = by_server.min_by_key(|veto| veto.spot).cloned();

        let mut again = Report::default();
        let checked = self.check(landmarks, measure, &mut Discard, &mut again);
        report.take_rejects_of(again);

        // A load that the server has refused may have committed its earlier batches.
        match (checked, first_by_server) {
            (Err(Error::Rejected { .. }), Some(veto)) => Err(Error::Refused {
                place: format!("{}:{}", self.inputs[veto.spot.input], veto.spot.line),
                reason: format!("{}; --max-rejects can let the other rows load", veto.reason),
            }),
            (Err(error), _) => Err(error),
            (Ok(_), _) => Ok(()),
        }
    }
}
