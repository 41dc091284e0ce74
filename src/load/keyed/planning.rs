//! What a load by key and its dry run both ask of their job, before any change is written.

use crate::changes::{ChangeList, ChangePlan, Counts, Planner, Replay, Stage};
use crate::load::Job;
use crate::load::form::Forms;
use crate::model::error::{Error, Result};
use crate::model::features::Caps;
use crate::model::options::Rerun;
use crate::model::report::Report;
use crate::receipts::evidence::{Access, Look};
use crate::rerun::replay::Past;
use crate::server::change::ChangeSet;
use crate::server::form::Cargo;
use crate::server::reader::TableReader;

/// An update is in memory several times over: as cells, as SQL, and beside the next one.
const UPDATE_BYTES: u64 = 3 << 20;

impl Job<'_> {
    /// Whether some records are changes by key, or would be if there were any.
    pub(crate) fn is_by_key(&self) -> bool {
        self.checked.key.is_some()
    }

    pub(crate) fn rows_to_add(&self) -> u64 {
        self.checked
            .surveys
            .iter()
            .map(|survey| survey.index.rows())
            .sum()
    }

    pub(crate) fn has_rows_to_add(&self) -> bool {
        self.rows_to_add() > 0
    }

    /// Fails if the options cannot be obeyed for records with and without a key in one load.
    pub(super) fn check_mixing(&self) -> Result<()> {
        let inputs = &self.inputs;
        let option = if inputs.file_column().is_some() {
            "--file-column"
        } else if inputs.intent.is_all_or_nothing() && !inputs.features.has_transactions {
            "--atomic"
        } else {
            return Ok(());
        };

        Err(Error::usage(format!(
            "some records lack the key, and {option} cannot take those together with the others; load them by themselves, as with --where"
        )))
    }

    /// Without `pasts`, every record is applied.
    pub(super) fn planner(&self, pasts: &[Past]) -> Result<Planner<'_>> {
        let intent = &self.inputs.intent;
        let (Some(keyed), Some(key)) = (&intent.keyed, &self.checked.key) else {
            unreachable!("only a job by key is asked for its changes");
        };

        let is_careful = intent.rerun == Rerun::Careful && intent.clearing.is_none();
        if let Some(label) = intent.label.as_ref().filter(|_| is_careful)
            && pasts.iter().any(|past| past.has_changed)
        {
            return Err(Error::Undecided {
                found: format!(
                    "the label {label} was used for other records of {}. Nothing was written",
                    self.table().name
                ),
                ways_out: vec!["--label NEW, or no label: apply these as other data".into()],
            });
        }

        let restated = self.server.restated_columns(self.table())?;
        let mut planner = Planner::new(
            &self.inputs,
            &self.checked,
            keyed,
            key,
            &self.records,
            restated,
        )?;

        // The other inputs are safe where the table is also worked out with their records.
        let may_undo = |past: &Past| match intent.rerun {
            Rerun::Careful => past.may_undo_other_files,
            Rerun::AssumeLoaded => past.may_undo_other_files || past.may_undo_other_inputs,
            _ => false,
        };
        if keyed.is_history {
            planner.corrected_input = pasts.iter().position(may_undo);
        }
        if pasts.iter().all(|past| past.first_new == 0) {
            return Ok(planner);
        }

        planner.first_new = pasts.iter().map(|past| past.first_new).collect();
        planner.replay = match intent.rerun {
            _ if keyed.syncs || intent.clearing.is_some() => Replay::All,
            Rerun::AssumeLoaded => Replay::NewOnly,
            Rerun::NoCompare if keyed.is_history => Replay::NewOnly,
            Rerun::Careful if keyed.is_history => Replay::Both,
            _ => Replay::All,
        };
        Ok(planner)
    }

    /// Fails unless the table shows all its rows.
    pub(super) fn look_for_changes(&self, reader: &dyn TableReader) -> Result<Look> {
        let look = self.look(reader)?;
        match look.access.obstacle() {
            Some(why) if look.access != Access::Rewritten => Err(Error::usage(format!(
                "changes by key must find the rows of {}, but {why}",
                self.table().name
            ))),
            _ => Ok(look),
        }
    }

    /// Fails if a guard or the server stands against these changes.
    pub(super) fn approve(
        &self,
        planner: &Planner<'_>,
        plan: &ChangePlan<'_>,
        reader: &dyn TableReader,
        report: &mut Report,
    ) -> Result<()> {
        let table = self.table();
        if let Some(key) = &self.checked.key {
            report.note(format!("rows are matched by {}", table.column_list(key)));
        }

        planner.guard(&plan.findings, reader)?;
        if plan.list.groups().is_empty() {
            return Ok(());
        }

        for notice in self
            .server
            .vet_changes(self.destination(false), &plan.list)?
        {
            if !report.notices.contains(&notice) {
                report.tell(notice);
            }
        }

        let unknown: Vec<usize> = plan.findings.not_compared.iter().copied().collect();
        if !unknown.is_empty() {
            let names = table.column_list(&unknown);
            report.note(format!(
                "rows count as updated where {names} cannot be compared with the stored value"
            ));
        }
        Ok(())
    }

    /// The forms for the new rows of a list.
    pub(super) fn forms_for(&self, list: &ChangeList<'_>) -> Result<Forms> {
        let forms = self.forms.fresh();
        let Some(group) = list.groups_of(Stage::Insert).next() else {
            return Ok(forms);
        };

        if self.is_worth_bulk(group.rows, 0) {
            let cargo = Cargo {
                columns: &group.columns,
                values: &list.inserted_values,
                sample: &|| list.first_inserts(self.inputs.features.bulk_caps),
            };
            forms.take_offer(self.server.form(self.destination(false), Some(&cargo))?);
        }
        Ok(forms)
    }

    pub(super) fn caps_of(&self, stage: Stage, forms: &Forms) -> Caps {
        let features = self.inputs.features;
        match stage {
            Stage::Update => Caps {
                bytes: features.bulk_caps.bytes.min(UPDATE_BYTES),
                ..features.bulk_caps
            },
            Stage::Insert if forms.is_in_bulk() => features.bulk_caps,
            Stage::Insert | Stage::Delete | Stage::Vacate => features.caps,
        }
    }

    /// Rows that were cleared are not looked at, so such a load is not counted by key.
    pub(super) fn report_counts(&self, counts: Counts, has_finished: bool, report: &mut Report) {
        report.is_by_key = self.inputs.intent.clearing.is_none();
        report.inserted_rows = counts.inserted;
        report.updated_rows = counts.updated;
        report.deleted_rows = counts.deleted;
        if has_finished {
            report.skipped_rows = report.accepted_rows().saturating_sub(counts.records);
        }
    }
}
