//! Applies the changes of some tables within one transaction, in an order that their keys allow.
//!
//! Rows go first, children before parents, so that a new row may take a unique value from one. Then
//! come updates and inserts, parents before children. A row that others reference is not deleted
//! until they have gone or changed, so no delete ever cascades.

mod deadlocks;

use super::Round;
use super::table::KeyedTable;
use crate::changes::{ChangePlan, Stage, Statement};
use crate::check::Veto;
use crate::load::narrow::{Lane, Order, Sieve, narrow};
use crate::model::error::Error;
use crate::server::batch::CommitError;
use crate::server::locked::Transaction;

/// So many refusals of one DELETE are enough to give it up for now.
const MOST_REFUSED_DELETES: usize = 100;

/// How far one table has come.
struct Progress<'a> {
    sieve: Sieve<'a>,
    /// For each of its delete statements, how many of the rows are still there.
    undeleted: Vec<u64>,
}

pub(super) struct Application<'t, 'a> {
    transaction: &'t dyn Transaction,
    tables: &'t mut [KeyedTable<'a>],
    plans: &'t mut [ChangePlan<'a>],
    current: &'t mut usize,
    progress: Vec<Progress<'a>>,
}

impl<'t, 'a> Application<'t, 'a> {
    pub(super) fn new(
        transaction: &'t dyn Transaction,
        tables: &'t mut [KeyedTable<'a>],
        plans: &'t mut [ChangePlan<'a>],
        current: &'t mut usize,
    ) -> Self {
        // A row may wait for a unique value, also of an index on an expression, which is no known key.
        let start = |table: &KeyedTable<'a>| Progress {
            sieve: Sieve::new(table.refusals_to_find(), Order::MayMatter),
            undeleted: Vec::new(),
        };

        Self {
            transaction,
            progress: tables.iter().map(start).collect(),
            tables,
            plans,
            current,
        }
    }

    pub(super) fn run(&mut self) -> Result<Round, CommitError> {
        let count = self.tables.len();

        for table in (0..count).rev() {
            self.delete(table, Stage::Delete)?;
        }
        for table in 0..count {
            if let Some(round) = self.update_and_insert(table)? {
                return Ok(round);
            }
        }

        self.retry_until_stuck()?;
        let mut has_loosened = false;
        for table in 0..count {
            has_loosened |= self.cut_references(table)?;
            has_loosened |= self.free_unique_values(table)?;
        }
        if has_loosened {
            self.retry_until_stuck()?;
        }

        for table in 0..count {
            if let Some(round) = self.conclude(table)? {
                return Ok(round);
            }
        }
        Ok(Round::Done)
    }

    fn retry_until_stuck(&mut self) -> Result<(), CommitError> {
        let mut has_progressed = true;
        while has_progressed {
            has_progressed = false;
            for table in (0..self.tables.len()).rev() {
                has_progressed |= self.delete(table, Stage::Delete)?;
                has_progressed |= self.progress[table].sieve.retry(self.transaction)?;
            }
        }
        Ok(())
    }

    fn lane(&self, table: usize) -> Lane<'a> {
        let KeyedTable { job, to, .. } = self.tables[table];
        Lane {
            to,
            form: job.forms.writer(),
        }
    }

    /// Runs each delete that has rows left, and says whether any row has gone.
    fn delete(&mut self, table: usize, stage: Stage) -> Result<bool, CommitError> {
        *self.current = table;
        let lane = self.lane(table);
        let undeleted = &mut self.progress[table].undeleted;
        if !undeleted.is_empty() && undeleted.iter().all(|rows| *rows == 0) {
            return Ok(false);
        }

        let mut has_deleted = false;
        let mut number = 0;
        let caps = self.tables[table].job.inputs.features.caps;
        self.plans[table]
            .list
            .statements(stage, caps, &mut |statement| {
                if number == undeleted.len() {
                    undeleted.push(statement.counts().deleted.max(statement.rows.count()));
                }

                if undeleted[number] > 0 {
                    let (applied, _) = narrow(
                        self.transaction,
                        &lane,
                        &statement.rows,
                        MOST_REFUSED_DELETES,
                    )?;
                    has_deleted |= applied.matched > 0;

                    // More rows than were read is a surprise too, which only a count that is left shows.
                    undeleted[number] = undeleted[number]
                        .checked_sub(applied.matched)
                        .unwrap_or(u64::MAX);
                }
                number += 1;
                Ok(())
            })?;
        Ok(has_deleted)
    }

    /// `Some` if the round must end here.
    fn update_and_insert(&mut self, table: usize) -> Result<Option<Round>, CommitError> {
        *self.current = table;
        if self.tables[table].is_changed_by_triggers {
            self.plans[table].list = self.tables[table].compare(self.transaction)?.list;
            self.progress[table].undeleted.clear();
            self.delete(table, Stage::Delete)?;
        }

        // These deletes may not be repeated, since their keys come back.
        let undeleted = std::mem::take(&mut self.progress[table].undeleted);
        while self.delete(table, Stage::Vacate)? {}
        if let Some(round) = self.explain_undeleted(table, Stage::Vacate)? {
            return Ok(Some(round));
        }
        self.progress[table].undeleted = undeleted;

        let own = &mut self.tables[table];
        let list = &self.plans[table].list;
        let forms = own.job.forms_for(list)?;
        let sieve = &mut self.progress[table].sieve;

        // An update may give a row a new parent in its own table.
        let mut stages = [Stage::Update, Stage::Insert];
        if own.job.table().references(&own.job.table().name) {
            stages.reverse();
        }

        for stage in stages {
            list.statements(stage, own.job.caps_of(stage, &forms), &mut |statement| {
                let lane = Lane {
                    to: own.to,
                    form: forms.writer(),
                };
                let spot_of = |row: usize| statement.origins[row].spot.unwrap_or_default();
                if let Some(reason) =
                    sieve.send(self.transaction, &lane, &statement.rows, spot_of)?
                {
                    forms.fall_back(&reason);
                }

                own.show_progress(
                    statement.rows.count(),
                    statement.rows.cells.weight(),
                    list.bytes,
                );
                Ok(())
            })?;
        }

        own.note_form(&forms);
        Ok(None)
    }

    /// `Some` unless the table has all its changes.
    fn conclude(&mut self, table: usize) -> Result<Option<Round>, CommitError> {
        *self.current = table;
        if let Some(round) = self.explain_undeleted(table, Stage::Delete)? {
            return Ok(Some(round));
        }

        let own = &mut self.tables[table];
        let sieve = &self.progress[table].sieve;
        let list = &self.plans[table].list;

        // A row that was vacated is in the table again once this round is undone.
        if list.rows_of(Stage::Vacate) == 0 {
            own.doubt_refusals(sieve.refused_inserts());
        }
        if own.veto(sieve.vetoes())? {
            return Ok(Some(Round::Again));
        }

        let planned = list.rows_of(Stage::Update);
        if sieve.matched != planned {
            return Ok(Some(Round::Surprised(format!(
                "the server found {} rows to update, not {planned}: another writer keeps changing them, or a trigger or --partitions keeps them back. Those changes were undone",
                sieve.matched
            ))));
        }

        if own.to.defers_foreign_keys {
            self.transaction.check_parents(own.job.table())?;
        }
        if list.rows_of(Stage::Insert) > 0 {
            own.check_keys_arrived(self.transaction)?;
        }
        own.check_since_kept(self.transaction)?;
        Ok(None)
    }

    /// Finds out why rows that were to go are still there. `None` if there are none.
    fn explain_undeleted(
        &mut self,
        table: usize,
        stage: Stage,
    ) -> Result<Option<Round>, CommitError> {
        let undeleted = &self.progress[table].undeleted;
        if undeleted.iter().all(|rows| *rows == 0) {
            return Ok(None);
        }

        let mut vetoes = Vec::new();
        let mut left = undeleted.iter();
        let caps = self.tables[table].job.inputs.features.caps;
        self.plans[table]
            .list
            .statements(stage, caps, &mut |statement| {
                if left.next() != Some(&0) {
                    self.explain_statement(table, &statement, &mut vetoes)?;
                }
                Ok(())
            })?;

        if self.tables[table].veto(vetoes)? {
            return Ok(Some(Round::Again));
        }
        let how = "the server found other rows to delete than were read: another writer keeps changing them, or a trigger keeps them back. Those changes were undone";
        Ok(Some(Round::Surprised(how.into())))
    }

    /// Adds the deletes that the server refuses. Fails if that is no way on.
    fn explain_statement(
        &self,
        table: usize,
        statement: &Statement,
        vetoes: &mut Vec<Veto>,
    ) -> Result<(), CommitError> {
        let own = &self.tables[table];
        let described = own.job.table();
        if let Some(referrer) = self.transaction.referrer(described, &statement.rows)? {
            return Err(super::table::referenced(described, &referrer).into());
        }

        let most = own.refusals_to_find().saturating_sub(vetoes.len());
        let (_, faults) = narrow(self.transaction, &self.lane(table), &statement.rows, most)?;
        for fault in faults {
            let Some(spot) = statement.origins[fault.row].spot else {
                return Err(CommitError::Error(Error::Refused {
                    place: format!("a row of {} that the input lacks", described.name),
                    reason: fault.reason,
                }));
            };
            vetoes.push(Veto::by_server(spot, &fault.reason));
        }
        Ok(())
    }
}
