//! The loop of a load by key: compare, write what differs, and record the inputs.
//!
//! Whatever the comparison did not foresee leads back to the top: a refused row, a lost reply or
//! another writer. That is always safe, since only what still differs is written.

mod dry_run;
mod in_place;
mod planning;
mod receipts;
mod table;

use self::in_place::Application;
use self::table::KeyedTable;
use super::narrow::{Lane, Order, Sieve};
use super::{Channel, Driver, Job};
use crate::changes::{ChangePlan, Stage};
use crate::intent::Atomicity;
use crate::model::error::{Error, Result};
use crate::model::report::Report;
use crate::server::batch::{Batch, Commit, CommitError, Destination};
use crate::server::change::ChangeSet;
use crate::server::locked::{Begun, Locked, Scope, Transaction};

/// A table that is otherwise than it was just read, so many times, is not just unlucky.
const MOST_SURPRISES: u32 = 3;
/// How often the changes are made, if each time they cascade to other rows of the same tables.
const MOST_CASCADES: u32 = 5;

/// One table of a command that changes its tables together.
pub(crate) struct Member<'a> {
    pub(crate) job: &'a Job<'a>,
    pub(crate) report: Report,
    /// It references itself or a later table, so its new rows' parents are checked at the end.
    pub(crate) defers_foreign_keys: bool,
    /// The triggers of an earlier table change it.
    pub(crate) is_changed_by_triggers: bool,
}

/// How a round has ended, unless it has failed.
enum Round {
    Done,
    /// More is known now, such as the rows that the server refuses.
    Again,
    /// The table was not as it had been read. The text says how.
    Surprised(String),
}

pub(crate) struct Changer<'a> {
    locked: &'a dyn Locked,
    /// Parents come first.
    tables: Vec<KeyedTable<'a>>,
    /// The table at work, and after a failure the one that has failed.
    current: usize,
    /// An upsert that could commit in batches takes one transaction all the same.
    goes_as_one: bool,
    /// No constraint may wait for the commit, since one has refused it.
    checks_at_once: bool,
    /// A server without transactions has refused a statement, for this reason.
    refusal: Option<String>,
}

impl<'a> Changer<'a> {
    pub(crate) fn new(locked: &'a dyn Locked, members: Vec<Member<'a>>) -> Result<Self> {
        let mut tables = Vec::new();
        for member in members {
            let history = locked.history(&member.job.table().name);
            tables.push(KeyedTable::new(member, &history)?);
        }

        Ok(Self {
            locked,
            tables,
            current: 0,
            goes_as_one: false,
            checks_at_once: false,
            refusal: None,
        })
    }

    /// The members' reports, and which of them a failure belongs to.
    pub(crate) fn into_reports(self) -> (Vec<Report>, usize) {
        (
            self.tables.into_iter().map(|table| table.report).collect(),
            self.current,
        )
    }

    fn job(&self) -> &'a Job<'a> {
        self.tables[self.current].job
    }

    /// Fails if any table's first round would stop before it writes.
    pub(crate) fn plan_ahead(&mut self) -> Result<()> {
        self.compare_all()?;
        Ok(())
    }

    pub(crate) fn run(&mut self) -> Result<()> {
        let outcome = self.change_and_add();
        for table in &mut self.tables {
            table.fill_in(outcome.is_ok());
        }
        outcome?;

        for index in 0..self.tables.len() {
            self.current = index;
            let KeyedTable {
                job,
                report,
                vetoes,
                ..
            } = &mut self.tables[index];
            if job.inputs.intent.verifies {
                job.verify_changes(self.locked, vetoes, report)?;
            }
        }
        Ok(())
    }

    /// An upsert's records without a key are rows to add, which go as those of a plain load do.
    fn change_and_add(&mut self) -> Result<()> {
        let job = self.job();
        if !job.has_rows_to_add() {
            return self.rounds();
        }

        job.check_mixing()?;
        if job.inputs.intent.is_all_or_nothing() {
            return self.rounds();
        }

        let mut driver = Driver::new(job, Channel::new(self.locked, self.tables[0].to, None));
        if job.inputs.intent.clearing.is_none() {
            driver.plan_ahead()?;
            driver.forget_plan();
        }
        self.rounds()?;
        self.tables[0].add_rows(driver)
    }

    fn rounds(&mut self) -> Result<()> {
        let inputs = &self.job().inputs;
        let mut backoff = inputs.hooks.backoff(inputs.features.timeout);
        let mut surprises = 0;

        loop {
            inputs.hooks.proceed()?;
            let commits_before = self.tables[0].commits;

            let reason = match self.round() {
                Ok(Round::Done) => return Ok(()),
                Ok(Round::Again) => continue,
                Ok(Round::Surprised(how)) => {
                    surprises += 1;
                    if surprises == MOST_SURPRISES {
                        return Err(Error::server(
                            format!("change the rows of {}", self.job().table().name),
                            how,
                        ));
                    }
                    continue;
                }
                // A removal may be the user's own statement, which is never repeated.
                Err(CommitError::Passing(reason)) if !self.tables[0].removes_rows() => reason,
                Err(error) => {
                    return Err(error.at(format!("the changes to {}", self.job().table().name)));
                }
            };

            if self.tables[0].commits > commits_before {
                backoff = inputs.hooks.backoff(inputs.features.timeout);
            }
            if !backoff.wait(&reason)? {
                let action = format!("finish changing {}", self.job().table().name);
                return Err(Error::server(
                    action,
                    format!("{reason}; the same command resumes"),
                ));
            }
        }
    }

    fn compare_all(&mut self) -> Result<Vec<ChangePlan<'a>>> {
        let mut plans = Vec::new();
        for (index, table) in self.tables.iter_mut().enumerate() {
            self.current = index;
            table.prepare(self.locked)?;
            plans.push(table.compare(self.locked)?);
        }
        Ok(plans)
    }

    fn round(&mut self) -> Result<Round, CommitError> {
        let inputs = &self.job().inputs;
        if self.tables[0].removes_rows() {
            return self.replace();
        }

        let plans = self.compare_all()?;
        let adds_rows_too = self.job().has_rows_to_add() && inputs.intent.is_all_or_nothing();
        if plans.iter().all(|plan| plan.list.groups().is_empty()) && !adds_rows_too {
            return self.record_all();
        }

        if !inputs.features.has_transactions {
            return self.send_to_journal(&plans);
        }

        let may_go_in_batches = !inputs.intent.is_all_or_nothing() && !self.goes_as_one;
        if let ([table], [plan], true) = (&self.tables[..], &plans[..], may_go_in_batches)
            && table.suits_batches(plan)
        {
            return self.send_in_batches(plan);
        }

        let destinations: Vec<Destination<'a>> = self.tables.iter().map(|table| table.to).collect();
        let transaction = opened(self.locked.begin_changes(&destinations)?)?;
        self.send_as_one(transaction, plans)
    }

    /// Records the inputs of tables that have all their changes.
    fn record_all(&mut self) -> Result<Round, CommitError> {
        for table in &self.tables {
            table.record(&Channel::new(self.locked, table.to, None))?;
        }
        Ok(Round::Done)
    }

    /// An upsert that first removes rows. It is compared with what the removal leaves.
    fn replace(&mut self) -> Result<Round, CommitError> {
        let locked = self.locked;
        let table = &mut self.tables[0];
        table.prepare(locked)?;
        let rows_before = table.check_removal(locked)?;

        let removal = table.removal();
        let scope = Scope {
            removal,
            is_one_batch: false,
        };
        let mut transaction = None;
        if table.job.inputs.intent.atomicity != Atomicity::Never {
            match locked.begin(table.to, scope)? {
                Begun::Blocked(_) if table.has_nothing_to_lose() => {}
                begun => transaction = Some(opened(begun)?),
            }
        }

        table.remove(&Channel::new(locked, table.to, transaction.as_deref()))?;
        let Some(transaction) = transaction else {
            table.note_removed();
            return Ok(Round::Again);
        };

        let plan = table.compare(&*transaction)?;
        table.check_shrinking(rows_before, &*transaction, &plan)?;
        self.send_as_one(transaction, vec![plan])
    }

    /// A plain upsert commits each statement by itself.
    fn send_in_batches(&mut self, plan: &ChangePlan<'a>) -> Result<Round, CommitError> {
        let locked = self.locked;
        let table = &mut self.tables[0];
        let forms = table.job.forms_for(&plan.list)?;

        for stage in [Stage::Delete, Stage::Update, Stage::Insert] {
            let sent =
                plan.list
                    .statements(stage, table.job.caps_of(stage, &forms), &mut |statement| {
                        let counts = statement.counts();
                        let weight = statement.rows.cells.weight();
                        let transaction = opened(locked.begin_changes(&[table.to])?)?;

                        let applied = transaction
                            .apply(table.to, Batch::of(statement.rows, forms.writer()))?;
                        if stage != Stage::Insert && applied.matched != counts.rows() {
                            return Err(CommitError::Refused("it has found other rows".into()));
                        }
                        if let Some(reason) = &applied.fallback {
                            forms.fall_back(reason);
                        }

                        table.commit(transaction, counts)?;
                        table.show_progress(counts.rows(), weight, plan.list.bytes);
                        Ok(())
                    });

            // Only a transaction can try rows in another order, or find those at fault.
            if let Err(CommitError::Refused(_)) = sent {
                self.goes_as_one = true;
                return Ok(Round::Again);
            }
            sent?;
        }

        table.note_form(&forms);
        self.record_all()
    }

    fn send_as_one(
        &mut self,
        transaction: Box<dyn Transaction + 'a>,
        mut plans: Vec<ChangePlan<'a>>,
    ) -> Result<Round, CommitError> {
        if self.checks_at_once {
            transaction.check_at_once()?;
        }

        let round = self.apply(&*transaction, &mut plans)?;
        if !matches!(round, Round::Done) {
            return Ok(round);
        }

        for table in &mut self.tables {
            table.record(&Channel::new(self.locked, table.to, Some(&*transaction)))?;
        }
        let table = &mut self.tables[0];
        if table.job.has_rows_to_add() && table.job.inputs.intent.is_all_or_nothing() {
            let channel = Channel::new(self.locked, table.to, Some(&*transaction));
            table.add_rows(Driver::new(table.job, channel))?;
        }

        table.job.inputs.hooks.proceed()?;
        let committed = transaction.commit(&Commit::default());
        for (table, plan) in self.tables.iter_mut().zip(&plans) {
            table.note_commit(plan.findings.counts, &committed);
        }

        match committed {
            Ok(_) => Ok(Round::Done),
            Err(CommitError::Refused(_)) if !self.checks_at_once => {
                self.checks_at_once = true;
                Ok(Round::Again)
            }
            Err(error) => Err(error),
        }
    }

    /// A foreign key or a trigger may change rows that were right when they were compared. Those are then
    /// changed back, which the counts of the first plans already take for granted.
    fn apply(
        &mut self,
        transaction: &dyn Transaction,
        plans: &mut [ChangePlan<'a>],
    ) -> Result<Round, CommitError> {
        let mut repairs;
        let mut plans = plans;

        for _ in 0..MOST_CASCADES {
            let round =
                Application::new(transaction, &mut self.tables, plans, &mut self.current).run()?;
            if !matches!(round, Round::Done) || !self.may_have_cascaded(plans) {
                return Ok(round);
            }

            let compared = self
                .tables
                .iter()
                .map(|table| table.compare_again(transaction));
            repairs = compared.collect::<Result<Vec<_>>>()?;
            if repairs.iter().all(|plan| plan.findings.sure.rows() == 0) {
                return Ok(Round::Done);
            }
            plans = &mut repairs;
        }

        let how = "rows keep differing from the input, as a foreign key or a trigger changes them again. Those changes were undone";
        Ok(Round::Surprised(how.into()))
    }

    fn may_have_cascaded(&self, plans: &[ChangePlan<'_>]) -> bool {
        let is_referenced = |parent: &KeyedTable<'_>| {
            let name = &parent.job.table().name;
            self.tables.iter().any(|it| it.job.table().references(name))
        };
        let mut tables = self.tables.iter().zip(plans);
        tables.any(|(table, plan)| {
            table.is_changed_by_triggers || (table.may_cascade(plan) && is_referenced(table))
        })
    }

    /// A server without transactions takes each table's changes in its own way.
    fn send_to_journal(&mut self, plans: &[ChangePlan<'a>]) -> Result<Round, CommitError> {
        if let Some(reason) = self.refusal.take() {
            return self.narrow_by_staging(plans, reason);
        }

        for (index, plan) in plans.iter().enumerate() {
            self.current = index;
            let table = &mut self.tables[index];
            if plan.list.groups().is_empty() {
                continue;
            }

            table.note_doubt(plan.findings.counts);
            let changed = match self.locked.change(table.to, &plan.list) {
                Err(CommitError::Refused(reason)) => {
                    self.refusal = Some(reason);
                    return Ok(Round::Again);
                }
                changed => changed?,
            };

            table.commits += changed.commits;
            for note in changed.notes {
                table.report.note(note);
            }
            if !changed.is_complete {
                return Err(CommitError::Passing(
                    "the server has not said how a statement ended".into(),
                ));
            }
            if let Some(how) = table.confirm(self.locked)? {
                return Ok(Round::Surprised(how));
            }
        }
        self.record_all()
    }

    /// Finds the new rows that a table like the target refuses, as for a partition that it lacks.
    fn narrow_by_staging(
        &mut self,
        plans: &[ChangePlan<'a>],
        reason: String,
    ) -> Result<Round, CommitError> {
        let mut has_found = false;

        for (table, plan) in self.tables.iter_mut().zip(plans) {
            if plan.list.rows_of(Stage::Insert) == 0 {
                continue;
            }
            let scope = Scope {
                removal: None,
                is_one_batch: false,
            };
            let Begun::Open(staging) = self.locked.begin(table.to, scope)? else {
                continue;
            };

            let forms = table.job.forms_for(&plan.list)?;
            let lane = Lane {
                to: table.to,
                form: forms.writer(),
            };
            let mut sieve = Sieve::new(table.refusals_to_find(), Order::CannotMatter);
            plan.list.statements(
                Stage::Insert,
                table.job.caps_of(Stage::Insert, &forms),
                &mut |statement| {
                    let spot_of = |row: usize| statement.origins[row].spot.unwrap_or_default();
                    sieve.send(&*staging, &lane, &statement.rows, spot_of)?;
                    Ok(())
                },
            )?;

            has_found |= table.veto(sieve.vetoes())?;
        }

        if has_found {
            Ok(Round::Again)
        } else {
            Err(CommitError::Refused(reason))
        }
    }
}

fn opened(begun: Begun<'_>) -> Result<Box<dyn Transaction + '_>> {
    match begun {
        Begun::Open(transaction) => Ok(transaction),
        Begun::Blocked(obstacle) => Err(obstacle),
        Begun::Unsupported => Err(Error::usage("this server cannot load all or nothing")),
    }
}
