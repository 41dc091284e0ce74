//! All that is done with changes by key before any is written. `check` and `verify` do no more.

use std::io::Write;

use super::table::referenced;
use crate::changes::{ChangeList, ChangePlan, Counts, Planner, Replay, Stage};
use crate::check::Veto;
use crate::load::Job;
use crate::load::form::Forms;
use crate::load::write::OwnedRemoval;
use crate::model::error::{Error, Result};
use crate::model::features::Caps;
use crate::model::options::Rerun;
use crate::model::report::Report;
use crate::receipts::evidence::{Access, Look};
use crate::receipts::history::History;
use crate::rerun::replay::Past;
use crate::server::batch::CommitError;
use crate::server::change::ChangeSet;
use crate::server::form::{Address, Cargo};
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

    /// Does all that a load would before its first write, and gives the report that load's counts.
    pub(crate) fn check_changes(&self, history: &History, report: &mut Report) -> Result<()> {
        let pasts = self.pasts(history);
        let mut planner = self.planner(&pasts)?;
        let plan = self.plan_dry_run(&mut planner, self.reader_for_dry_run()?, report)?;
        self.approve(&planner, &plan, self.server, report)?;
        self.check_referrers(&plan.list)?;

        if let Some(OwnedRemoval::Paths(paths)) = self.removal_before_changes(&pasts)? {
            report.is_by_key = false;
            report.note(format!(
                "a load would first remove the rows of {}",
                paths.join(", ")
            ));
        }

        if plan.list.rows_of(Stage::Insert) > 0 {
            let caps = self.inputs.features.caps;
            let first = plan.list.first_inserts(caps)?.slice(0..1);
            self.server.rehearse(self.destination(false), &first)?;
        }
        Ok(())
    }

    /// As `check_changes`, for a table that is yet to be made.
    pub(crate) fn check_first_changes(&self, report: &mut Report) -> Result<()> {
        self.plan_dry_run(&mut self.planner(&[])?, None, report)?;
        Ok(())
    }

    /// As `check_changes`, for a table that has only the first `old_columns` of its columns yet.
    pub(crate) fn check_changes_to_come(
        &self,
        history: &History,
        old_columns: usize,
        report: &mut Report,
    ) -> Result<()> {
        let mut planner = self.planner(&self.pasts(history))?;
        if !planner.read_only_first(old_columns) {
            report.note("the changes are not counted, since the table lacks a column of the key or of --within".into());
            return Ok(());
        }

        let plan = self.plan_dry_run(&mut planner, self.reader_for_dry_run()?, report)?;
        planner.guard(&plan.findings, self.server)?;
        self.check_referrers(&plan.list)
    }

    /// There is none if the changes will meet an empty table.
    fn reader_for_dry_run(&self) -> Result<Option<&dyn TableReader>> {
        let is_empty = self.look_for_changes(self.server)?.is_empty == Some(true)
            || self.inputs.intent.empties();
        Ok((!is_empty).then_some(self.server))
    }

    /// Fails if other rows reference one that would be deleted.
    fn check_referrers(&self, list: &ChangeList<'_>) -> Result<()> {
        let table = self.table();
        for stage in [Stage::Vacate, Stage::Delete] {
            let looked =
                list.statements(
                    stage,
                    self.inputs.features.caps,
                    &mut |statement| match self.server.referrer(table, &statement.rows)? {
                        Some(referrer) => Err(referenced(table, &referrer).into()),
                        None => Ok(()),
                    },
                );
            looked.map_err(|error| error.at(table.name.to_string()))?;
        }
        Ok(())
    }

    fn plan_dry_run<'p>(
        &self,
        planner: &mut Planner<'p>,
        reader: Option<&dyn TableReader>,
        report: &mut Report,
    ) -> Result<ChangePlan<'p>> {
        planner.tells_differences = true;

        let plan = planner.plan(reader, &[])?;
        if !plan.findings.refusals.is_empty() {
            self.refuse_also(plan.findings.refusals.clone(), report)?;
        }

        // The counts are also of use beside a stop.
        let mut counts = plan.findings.counts;
        counts.inserted += self.rows_to_add();
        counts.records += self.rows_to_add();
        self.report_counts(counts, true, report);
        Ok(plan)
    }

    /// Fails unless applying every record would leave the table as it is, but for those of `vetoes`.
    pub(crate) fn verify_changes(
        &self,
        reader: &dyn TableReader,
        vetoes: &[Veto],
        report: &mut Report,
    ) -> Result<()> {
        let table = self.table();
        self.look_for_changes(reader)?;

        // A load has reported its own refused rows, which are not in the table.
        let is_after_load = self.inputs.intent.verifies;
        let findings = self.planner(&[])?.plan(Some(reader), vetoes)?.findings;
        if !findings.refusals.is_empty() && !is_after_load {
            self.refuse_also(findings.refusals, report)?;
        }

        let unknown: Vec<usize> = findings.not_compared.into_iter().collect();
        if !unknown.is_empty() {
            let names = table.column_list(&unknown);
            report.warn(format!(
                "rows were compared without {names}, whose stored values cannot be known"
            ));
        }

        let sure = findings.sure;
        report.is_verified = true;
        report.missing_rows = sure.inserted + sure.updated;
        if report.missing_rows > 0 {
            let spots = findings.first_differing.iter();
            return Err(Error::Missing {
                table: table.name.to_string(),
                missing: report.missing_rows,
                total: report.accepted_rows(),
                places: spots
                    .map(|it| format!("{}:{}", self.inputs.inputs[it.input], it.line))
                    .collect(),
            });
        }

        if sure.deleted > 0 {
            let keys = findings.first_deleted.join("; ");
            let reason = format!(
                "has {} rows that the input lacks or deletes, such as those with {keys}",
                sure.deleted
            );
            return Err(Error::input(table.name.to_string(), reason));
        }
        Ok(())
    }

    /// Writes the INSERT statements that would fill an empty table with the changes.
    pub(crate) fn print_changes(&self, out: &mut (dyn Write + Send)) -> Result<()> {
        let address = Address {
            table: &self.table().name,
            label: None,
            overwrites: false,
        };
        let list = self.planner(&[])?.plan(None, &[])?.list;

        let printed = list.statements(Stage::Insert, self.inputs.features.caps, &mut |statement| {
            let sql = self.forms.writer().write(&statement.rows, address).sql;
            writeln!(out, "{sql};")
                .map_err(|cause| CommitError::Error(Error::io("write the statements", cause)))
        });
        printed.map_err(|error| error.at(self.table().name.to_string()))
    }
}
