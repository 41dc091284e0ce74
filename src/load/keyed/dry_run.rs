//! `check` and `verify` for changes by key. They compare, and write nothing.

use std::io::Write;

use super::table::referenced;
use crate::changes::{ChangeList, ChangePlan, Planner, Stage};
use crate::check::Veto;
use crate::load::Job;
use crate::load::write::OwnedRemoval;
use crate::model::error::{Error, Result};
use crate::model::report::Report;
use crate::receipts::history::History;
use crate::server::batch::CommitError;
use crate::server::form::Address;
use crate::server::reader::TableReader;

impl Job<'_> {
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
