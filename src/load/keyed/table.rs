//! One table of a load by key, with all that outlasts a round.

use super::Member;
use crate::changes::{ChangePlan, Counts, Planner, Stage};
use crate::check::bounds::{Bound, Bounds, Limit};
use crate::check::{Spot, Veto};
use crate::intent::Atomicity;
use crate::load::form::Forms;
use crate::load::write::OwnedRemoval;
use crate::load::{Channel, Driver, Job};
use crate::model::error::{Error, Result};
use crate::model::options::Rerun;
use crate::model::progress::Event;
use crate::model::report::Report;
use crate::model::schema::{Model, Table};
use crate::receipts::evidence::{Access, LabelEvidence, Look};
use crate::receipts::history::History;
use crate::rerun::replay::Past;
use crate::server::batch::{Commit, CommitError, Destination, Outcome, Removal};
use crate::server::locked::{Locked, Transaction};
use crate::server::reader::{self, TableReader};

pub(super) struct KeyedTable<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) to: Destination<'a>,
    pub(super) is_changed_by_triggers: bool,
    pub(super) report: Report,
    planner: Planner<'a>,
    pub(super) pasts: Vec<Past>,
    /// The table as the present round has found it.
    pub(super) look: Look,
    /// The rows that go before the changes are worked out, until they have gone for good.
    removal: Option<OwnedRemoval>,
    /// Those are the rows of corrected files, which are not compared and so cannot be counted.
    replaces_files: bool,
    /// The records that the server has refused.
    pub(super) vetoes: Vec<Veto>,
    /// The report tells of records that only a comparison or the server has refused.
    has_late_rejects: bool,

    /// What has been committed, and in how many transactions.
    done: Counts,
    pub(super) commits: u64,
    /// What the last comparison has found, less what has been committed since.
    pending: Counts,
    /// Some of that may have been committed too. The next comparison tells.
    is_in_doubt: bool,
    /// The rows that were added for records without a key.
    added_rows: u64,
    /// What this round has sent.
    sent_rows: u64,
    sent_bytes: u64,
}

/// The stop for a delete that would cascade, or leave other rows without their parent.
pub(super) fn referenced(table: &Table, referrer: &str) -> Error {
    Error::Undecided {
        found: format!(
            "other rows reference rows of {} that would be deleted: {referrer}. No delete may cascade, so nothing was changed",
            table.name
        ),
        ways_out: vec![
            "delete or change the rows that reference them, and run the same command".into(),
            "keep those keys in the input".into(),
        ],
    }
}

impl<'a> KeyedTable<'a> {
    pub(super) fn new(member: Member<'a>, history: &History) -> Result<Self> {
        let job = member.job;
        let pasts = job.pasts(history);
        let removal = job.removal_before_changes(&pasts)?;

        Ok(Self {
            job,
            to: job.destination(member.defers_foreign_keys),
            is_changed_by_triggers: member.is_changed_by_triggers,
            report: member.report,
            planner: job.planner(&pasts)?,
            replaces_files: matches!(removal, Some(OwnedRemoval::Paths(_))),
            removal,
            pasts,
            look: Look {
                access: Access::Readable,
                is_empty: None,
                partitions: None,
            },
            vetoes: Vec::new(),
            has_late_rejects: false,
            done: Counts::default(),
            commits: 0,
            pending: Counts::default(),
            is_in_doubt: false,
            added_rows: 0,
            sent_rows: 0,
            sent_bytes: 0,
        })
    }

    /// Waits until nothing that was sent earlier can still change the table, and looks at it.
    pub(super) fn prepare(&mut self, locked: &dyn Locked) -> Result<()> {
        let name = &self.job.table().name;
        let inputs = &self.job.inputs;
        let mut backoff = inputs.hooks.backoff(inputs.features.timeout);

        let mut evidence = locked.settle(name)?;
        if !evidence.is_empty() {
            locked.outwait(name)?;
            evidence = locked.settle(name)?;
        }

        let reason = "a statement of an earlier run may be committed, and not readable yet";
        while evidence.values().any(LabelEvidence::may_be_unseen) && backoff.wait(reason)? {
            evidence = locked.settle(name)?;
        }
        if evidence.values().any(LabelEvidence::may_be_unseen)
            || !locked.history(name).changes.is_empty()
        {
            let reason =
                format!("{reason}; run the command that was cut off again, and then this one");
            return Err(Error::server(format!("compare {name}"), reason));
        }

        self.look = self.job.look_for_changes(locked)?;
        self.sent_rows = 0;
        self.sent_bytes = 0;
        Ok(())
    }

    /// Works out what is left to write, and fails if it must not be written.
    pub(super) fn compare(&mut self, reader: &dyn TableReader) -> Result<ChangePlan<'a>> {
        let is_empty = self.look.is_empty == Some(true) && !self.is_changed_by_triggers;
        let plan = self
            .planner
            .plan((!is_empty).then_some(reader), &self.vetoes)?;

        self.planner.refused_inserts.clear();
        self.vetoes
            .retain(|veto| !plan.findings.overtaken.contains(&veto.spot));

        // What a lost reply has committed is what no longer differs.
        let counts = plan.findings.counts;
        if std::mem::take(&mut self.is_in_doubt) && counts != self.pending {
            self.done += self.pending.less(counts);
            self.commits = self.commits.max(1);
        }
        self.pending = counts;

        self.report_rejects(&plan.findings.refusals)?;
        self.job
            .approve(&self.planner, &plan, reader, &mut self.report)?;
        Ok(plan)
    }

    fn report_rejects(&mut self, refusals: &[Veto]) -> Result<()> {
        let all = [&self.vetoes[..], refusals].concat();
        if all.is_empty() && !self.has_late_rejects {
            return Ok(());
        }

        self.has_late_rejects = true;
        self.job.refuse_also(all, &mut self.report)
    }

    pub(super) fn refusals_to_find(&self) -> usize {
        self.job.inputs.refusals_to_find(&self.report)
    }

    /// Has the next comparison see whether another writer has taken the keys of these records.
    pub(super) fn doubt_refusals(&mut self, inserts: Vec<Spot>) {
        self.planner.refused_inserts.extend(inserts);
    }

    /// Leaves these records out from now on, and says whether there were any. Fails if they are
    /// more than the options allow.
    pub(super) fn veto(&mut self, vetoes: Vec<Veto>) -> Result<bool> {
        let count = vetoes.len() as u64;
        self.vetoes.extend(vetoes);

        // There is no need to compare once more, just to fail.
        let are_sure = self.planner.refused_inserts.is_empty();
        if are_sure && count > self.job.inputs.spare_rejects(&self.report) {
            self.report_rejects(&[])?;
        }
        Ok(count > 0)
    }

    /// Whether these changes are worth several transactions, and safe in them.
    pub(super) fn suits_batches(&self, plan: &ChangePlan<'_>) -> bool {
        let (most_rows, _) = self.job.inputs.limits(self.job.inputs.features.caps);
        plan.findings.counts.rows() > most_rows
            && plan.list.rows_of(Stage::Vacate) == 0
            && self.look.access == Access::Readable
            && !self.to.defers_foreign_keys
            && !(self.may_cascade(plan) && self.job.table().references(&self.job.table().name))
    }

    /// A trigger may give a new row another key, and each later load would then add it again.
    pub(super) fn check_keys_arrived(&self, transaction: &dyn Transaction) -> Result<()> {
        if self.look.access != Access::Rewritten {
            return Ok(());
        }

        let findings = self.compare_again(transaction)?.findings;
        let Some(spot) = findings.first_inserted else {
            return Ok(());
        };
        let reason = format!(
            "a trigger of {} stores this row under another key, so no later load could find it; give the key as it is stored. Nothing was changed",
            self.job.table().name
        );
        Err(self.job.inputs.inputs[spot.input].fault(spot.line, reason))
    }

    /// What the table lacks within this transaction, after its changes.
    pub(super) fn compare_again(&self, transaction: &dyn Transaction) -> Result<ChangePlan<'a>> {
        self.planner.plan(Some(transaction), &self.vetoes)
    }

    /// A trigger may stamp a row with the present time, and the next copy would then start too late.
    pub(super) fn check_since_kept(&self, transaction: &dyn Transaction) -> Result<()> {
        let Some(column) = &self.job.inputs.intent.since else {
            return Ok(());
        };
        if !self.compare_again(transaction)?.findings.differs_in_since {
            return Ok(());
        }

        Err(Error::usage(format!(
            "a trigger of {} changes `{column}`, so --since would miss rows on the next run; drop that trigger from the copy's table, or use --sync. Nothing was changed",
            self.job.table().name
        )))
    }

    /// Whether these changes update a key that foreign keys may follow, as by ON UPDATE CASCADE.
    pub(super) fn may_cascade(&self, plan: &ChangePlan<'_>) -> bool {
        let keys = &self.job.table().keys;
        let is_of_key = |column: &usize| keys.iter().any(|key| key.contains(column));
        let mut updates = plan.list.groups_of(Stage::Update);
        updates.any(|group| group.columns[group.op.key_width()..].iter().any(is_of_key))
    }

    /// Reads the keys once more after a server without transactions has taken their changes.
    /// Returns what is wrong, if anything is.
    pub(super) fn confirm(&mut self, reader: &dyn TableReader) -> Result<Option<String>> {
        let left = self
            .planner
            .plan(Some(reader), &self.vetoes)?
            .findings
            .sure
            .rows();
        if left == 0 {
            self.is_in_doubt = false;
            self.done += std::mem::take(&mut self.pending);
            return Ok(None);
        }

        let cause = if self.job.table().model == Model::Sequenced {
            "a deleted row keeps its sequence value, and a row with a lower one loses to it; give those rows a higher value"
        } else {
            "another writer keeps changing them"
        };
        Ok(Some(format!(
            "the server took the changes, but {left} rows are not as they say: {cause}"
        )))
    }

    pub(super) fn note_doubt(&mut self, sent: Counts) {
        self.pending = sent;
        self.is_in_doubt = true;
    }

    pub(super) fn commit(
        &mut self,
        transaction: Box<dyn Transaction + '_>,
        counts: Counts,
    ) -> Result<(), CommitError> {
        let committed = transaction.commit(&Commit::default());
        self.note_commit(counts, &committed);
        committed?;
        Ok(())
    }

    pub(super) fn note_commit(&mut self, counts: Counts, outcome: &Result<Outcome, CommitError>) {
        if outcome.is_err() {
            self.is_in_doubt = matches!(outcome, Err(CommitError::Passing(_)));
            if self.job.inputs.intent.is_all_or_nothing() {
                self.added_rows = 0;
            }
            return;
        }

        self.done += counts;
        self.pending = self.pending.less(counts);
        self.commits += u64::from(counts.rows() > 0);
        self.job.inputs.hooks.tell(Event::Committed {
            label: &self.report.label,
            place: &format!("{} changes to {}", counts.rows(), self.report.table),
        });
    }

    pub(super) fn show_progress(&mut self, rows: u64, bytes: u64, total_bytes: u64) {
        self.sent_rows += rows;
        self.sent_bytes += bytes;
        self.job.inputs.hooks.tell(Event::Sending {
            rows: self.sent_rows,
            bytes: self.sent_bytes,
            total_bytes,
        });
    }

    pub(super) fn note_form(&mut self, forms: &Forms) {
        if let Some(note) = forms.note() {
            self.report.note(note);
        }
    }

    /// Loads the records without a key. Whatever was to be removed has gone by now.
    pub(super) fn add_rows(&mut self, mut driver: Driver<'_>) -> Result<()> {
        driver.skip_clearing();
        let outcome = driver.run(&mut self.report);

        self.added_rows = self.report.loaded_rows;
        self.commits += self.report.batches;
        outcome?;
        driver.close()
    }

    pub(super) fn fill_in(&mut self, has_finished: bool) {
        let mut counts = self.done;
        counts.inserted += self.added_rows;
        counts.records += self.added_rows;

        self.job
            .report_counts(counts, has_finished, &mut self.report);
        self.report.is_by_key &= !self.replaces_files;
        self.report.loaded_rows = counts.records;
        self.report.batches = self.commits;
    }

    pub(super) fn removes_rows(&self) -> bool {
        self.removal.is_some()
    }

    pub(super) fn removal(&self) -> Option<Removal<'_>> {
        self.removal.as_ref()?.as_removal(&self.job.inputs)
    }

    pub(super) fn has_nothing_to_lose(&self) -> bool {
        self.look.is_empty == Some(true) && self.job.inputs.intent.atomicity != Atomicity::Always
    }

    /// Fails if the removal must not begin. Returns how many rows the table has, if that is limited.
    pub(super) fn check_removal(&mut self, reader: &dyn TableReader) -> Result<Option<u64>> {
        let intent = &self.job.inputs.intent;
        if let Some(OwnedRemoval::Paths(paths)) = &self.removal {
            self.check_corrected(paths, reader)?;
        } else if intent.atomicity == Atomicity::Never {
            // What cannot be undone must wait for every check that can be made.
            let plan = self
                .planner
                .plan((!intent.empties()).then_some(reader), &[])?;
            self.report_rejects(&plan.findings.refusals)?;
        }

        // Records may share keys or be refused, so only the changes tell how many rows there will be.
        if intent.max_deletes.is_some() && intent.empties() {
            let rows = reader::count(reader, self.job.table(), &Bounds::default())?;
            return Ok(Some(rows));
        }
        self.job.rows_before_clearing(reader, false)
    }

    /// A file that has no row in common with the table is other data, and no corrected copy.
    fn check_corrected(&self, paths: &[String], reader: &dyn TableReader) -> Result<()> {
        let inputs = &self.job.inputs;
        let Some(column) = inputs
            .file_column()
            .filter(|_| inputs.intent.rerun == Rerun::Careful)
        else {
            return Ok(());
        };

        let bound = Bound {
            column,
            limit: Limit::Among(paths.to_vec()),
            or_null: false,
        };
        let filed = reader::count(
            reader,
            inputs.table(),
            &Bounds {
                columns: vec![bound],
                ..Bounds::default()
            },
        )?;
        let has_stored_row = self
            .planner
            .plan(Some(reader), &[])?
            .findings
            .has_stored_row;
        let mut known = self.pasts.iter().zip(has_stored_row);
        if filed == 0 || known.all(|(past, has_stored_row)| has_stored_row || !past.has_changed) {
            return Ok(());
        }

        Err(Error::Undecided {
            found: format!(
                "{} has {filed} rows under the path {}, and the file of that path has none of them, so it may be other data and no corrected copy. Nothing was written",
                inputs.table().name,
                paths.join(", ")
            ),
            ways_out: vec![
                "--no-compare: replace the rows of that path".into(),
                "--only-missing: keep them, and add these".into(),
            ],
        })
    }

    pub(super) fn remove(&self, channel: &Channel<'_>) -> Result<()> {
        match self.removal() {
            Some(removal) => channel.remove(removal),
            None => Ok(()),
        }
    }

    pub(super) fn note_removed(&mut self) {
        self.removal = None;
    }

    pub(super) fn check_shrinking(
        &self,
        rows_before: Option<u64>,
        reader: &dyn TableReader,
        plan: &ChangePlan<'_>,
    ) -> Result<()> {
        let Some(before) = rows_before else {
            return Ok(());
        };

        let left = reader::count(reader, self.job.table(), &Bounds::default())?;
        self.job.check_shrinking(
            before,
            left + plan.findings.counts.inserted + self.job.rows_to_add(),
        )
    }
}
