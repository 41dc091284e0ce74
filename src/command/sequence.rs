//! The one sequence that every command runs over its tables.
//!
//! 1. Describe or design each table.
//! 2. Lock them all.
//! 3. Check every input.
//! 4. Create or alter tables. If one comes out otherwise than it was designed, start again.
//! 5. Compare and plan every table, so that a stop for one comes before a write to any.
//! 6. Empty the tables, children first, and write to them, parents first.
//! 7. Check the references that had to wait, unlock, and report.
//!
//! If the server refuses rows that the options let go, the sequence starts again without them.

use std::borrow::Cow;
use std::collections::HashMap;

use super::copy::since;
use super::definition::{self, Definition};
use super::order::in_order;
use super::reports::Reports;
use super::reset::Reset;
use super::{Context, Part, changing, triggers};
use crate::check::{InputSet, Veto};
use crate::load::{self, Channel, Driver, Job};
use crate::model::error::{Error, Result};
use crate::model::report::{Notice, Report};
use crate::model::schema::TableName;
use crate::rerun::standing::landmarks;
use crate::server::catalog::Effect;
use crate::server::locked::Locked;

/// What a command does with its parts.
#[derive(Clone, Copy)]
pub(crate) enum Work<'a> {
    /// Loads one table.
    Load,
    /// Loads each table as `Load` would. If all are to be emptied, that is done all or nothing where
    /// it can be.
    Copy,
    /// Empties every table and loads it anew. Tables that their triggers fill are emptied too, once
    /// this function has agreed.
    Seed(&'a dyn Fn(&[TableName]) -> Result<()>),
}

impl Work<'_> {
    /// What the user can do about a table that is not there.
    fn advice(self) -> &'static str {
        match self {
            Self::Load => "name another with --table, or create it with --create",
            Self::Copy => "create it with --create",
            Self::Seed(_) => {
                "create it in the folder's schema.sql or with --create, or rename the file"
            }
        }
    }
}

/// How a run of steps 2 to 7 has ended.
enum Ending {
    Loaded,
    /// A table was made otherwise than it was designed, and nothing has been loaded.
    NeedsNewCheck,
    /// The server has refused some rows, and the others are to be loaded without them.
    HasNewVetoes,
}

struct Sequence<'a> {
    context: Context<'a>,
    work: Work<'a>,
    /// Those of the command, and then one without inputs for each table that only triggers fill.
    parts: &'a [Part<'a>],
    /// How many of the parts are the command's own.
    own_parts: usize,
    effects: Vec<Effect>,
    /// Whether to empty all tables together, before any is loaded.
    resets: bool,
    /// For each part, what has been done to its table's definition.
    schema_notices: Vec<Vec<Notice>>,
    /// For each part, the rows that the server has refused.
    vetoes: Vec<Vec<Veto>>,
}

/// Checks the inputs of every part, and then loads what the tables lack.
pub(crate) fn run(
    context: Context<'_>,
    mut parts: Vec<Part<'_>>,
    work: Work<'_>,
    reports: &mut Reports,
) -> Result<()> {
    *reports = Reports::new(&parts);
    let mut definitions = Vec::new();
    for (index, part) in parts.iter().enumerate() {
        definitions.push(reports.on(index, |_| define(context, part, work))?);
    }

    let own_parts = parts.len();
    let effects = effects(context, work, &definitions)?;
    if let Work::Seed(agree) = work {
        add_filled_tables(context, &effects, agree, &mut parts, &mut definitions)?;
    }
    reports.all.resize_with(parts.len(), Report::default);

    let mut sequence = Sequence {
        context,
        work,
        parts: &parts,
        own_parts,
        effects,
        resets: resets(context, work, &parts, &definitions)?,
        schema_notices: vec![Vec::new(); parts.len()],
        vetoes: vec![Vec::new(); parts.len()],
    };
    let outcome = sequence.load(definitions, reports);

    for (report, notices) in reports.all.iter_mut().zip(sequence.schema_notices) {
        report.tell_first(notices);
    }
    outcome
}

pub(super) fn define(context: Context<'_>, part: &Part<'_>, work: Work<'_>) -> Result<Definition> {
    definition::check_clear(context.server, part)?;
    definition::define(context, part, work.advice())
}

/// What the triggers do. A load of one table has no order to decide, and does not ask.
fn effects(
    context: Context<'_>,
    work: Work<'_>,
    definitions: &[Definition],
) -> Result<Vec<Effect>> {
    let names: Vec<TableName> = definitions
        .iter()
        .map(|it| it.table().name.clone())
        .collect();
    match work {
        Work::Load => Ok(Vec::new()),
        Work::Copy => triggers::around(context.server, &names).map(triggers::as_for_a_copy),
        Work::Seed(_) => triggers::around(context.server, &names),
    }
}

/// Adds a part without inputs for each other table that the triggers of these tables fill.
fn add_filled_tables(
    context: Context<'_>,
    effects: &[Effect],
    agree: &dyn Fn(&[TableName]) -> Result<()>,
    parts: &mut Vec<Part<'_>>,
    definitions: &mut Vec<Definition>,
) -> Result<()> {
    let names: Vec<TableName> = definitions
        .iter()
        .map(|it| it.table().name.clone())
        .collect();
    let filled = triggers::filled_by(&names, effects);
    agree(&filled)?;

    for name in filled {
        definitions.push(Definition::Existing(
            context.server.describe(&name)?.readable()?,
        ));
        let intent = parts[0].intent.clone();
        parts.push(Part {
            name,
            inputs: Cow::Borrowed(&[]),
            intent,
            original: None,
        });
    }
    Ok(())
}

/// Whether the tables are to be emptied together. A seed fails if that would harm another table.
fn resets(
    context: Context<'_>,
    work: Work<'_>,
    parts: &[Part<'_>],
    definitions: &[Definition],
) -> Result<bool> {
    if matches!(work, Work::Load) || !parts.iter().all(|part| part.intent.empties()) {
        return Ok(false);
    }

    // No table references one that is yet to be made.
    let existing = definitions
        .iter()
        .filter(|it| !matches!(it, Definition::ToCreate(_)));
    let names: Vec<TableName> = existing.map(|it| it.table().name.clone()).collect();
    if names.is_empty() {
        return Ok(true);
    }

    match context.server.check_emptying(&names) {
        Ok(()) => Ok(true),
        // The copy goes table by table, and the one that cannot be emptied then says why.
        Err(_) if matches!(work, Work::Copy) => Ok(false),
        Err(error) => Err(error),
    }
}

impl<'a> Sequence<'a> {
    fn load(&mut self, mut definitions: Vec<Definition>, reports: &mut Reports) -> Result<()> {
        if self.parts.is_empty() {
            return Ok(());
        }

        let mut has_started_over = false;
        let mut committed = vec![Report::default(); self.parts.len()];
        loop {
            self.check_distinct(&definitions)?;
            let blank = reports.clone();
            let ending = self.load_under_lock(&mut definitions, reports);
            for (report, earlier) in reports.all.iter_mut().zip(&committed) {
                report.add_loaded_of(earlier);
            }

            let ending = ending?;
            if matches!(ending, Ending::Loaded) {
                return Ok(());
            }

            // A table that is cleared gets all its rows anew.
            let tried = std::mem::replace(reports, blank).all;
            for (index, report) in tried.into_iter().enumerate() {
                if self.parts[index].intent.clearing.is_none() {
                    committed[index] = report;
                }
            }
            if matches!(ending, Ending::HasNewVetoes) {
                continue;
            }

            // Another command may have made a table meanwhile, with other columns. This is done only
            // once, so that the loop ends: after that, no table is left to be made or altered.
            if self.context.options.add_columns && !has_started_over {
                for (index, part) in self.parts[..self.own_parts].iter().enumerate() {
                    definitions[index] =
                        reports.on(index, |_| define(self.context, part, self.work))?;
                }
            }
            has_started_over = true;
        }
    }

    /// A server may take two names for one table, and a copy must not mix their rows.
    fn check_distinct(&self, definitions: &[Definition]) -> Result<()> {
        if !matches!(self.work, Work::Copy) {
            return Ok(());
        }

        let mut given_names = HashMap::new();
        for (part, definition) in self.parts.iter().zip(definitions) {
            if let Some(other) = given_names.insert(&definition.table().name, &part.name) {
                return Err(Error::usage(format!(
                    "{other} and {} are one table on this server; copy one of them with --query",
                    part.name
                )));
            }
        }
        Ok(())
    }

    /// The lock comes before the check, since the receipts say where that must take digests.
    fn load_under_lock(
        &mut self,
        definitions: &mut [Definition],
        reports: &mut Reports,
    ) -> Result<Ending> {
        let mut sets = Vec::new();
        for (index, (part, definition)) in self.parts.iter().zip(&*definitions).enumerate() {
            sets.push(reports.on(index, |_| {
                let set = self.context.input_set(part, definition.table().clone())?;
                since::check_filled(part, &set)?;
                Ok(set)
            })?);
        }

        let receipts = self
            .context
            .server
            .receipts(self.context.options.state_dir.as_deref());
        let locked = receipts.lock(sets.iter().map(load::claim).collect())?;
        let outcome = self.check_and_write(&*locked, sets, definitions, reports);

        for warning in locked.close(outcome.is_ok()) {
            let part = definitions
                .iter()
                .position(|it| it.table().name == warning.table);
            reports.warn(part, warning.text);
        }
        outcome
    }

    fn check_and_write(
        &mut self,
        locked: &dyn Locked,
        sets: Vec<InputSet<'a>>,
        definitions: &mut [Definition],
        reports: &mut Reports,
    ) -> Result<Ending> {
        let mut jobs = Vec::new();
        for (index, set) in sets.into_iter().enumerate() {
            let history = locked.history(&set.table().name);
            let mut landmarks = landmarks(&history, &load::identities(&set), &set.intent);
            drop(history);

            // What the server has refused goes with the receipts of a table that has been emptied.
            if !landmarks.refused.is_empty() && locked.look(set.table())?.is_empty == Some(true) {
                landmarks.refused.clear();
            }

            landmarks.vetoes.clone_from(&self.vetoes[index]);
            jobs.push(reports.on(index, |report| {
                Job::check(set, self.context.server, landmarks, report)
            })?);
        }

        let mut are_checks_valid = true;
        for (index, (job, definition)) in jobs.iter_mut().zip(definitions).enumerate() {
            are_checks_valid &= reports.on(index, |report| {
                self.change_table(index, job, definition, report)
            })?;
        }
        if !are_checks_valid {
            return Ok(Ending::NeedsNewCheck);
        }

        match self.write(locked, &jobs, reports) {
            Ok(()) => Ok(Ending::Loaded),
            Err(error) => self.go_on_after(error, &jobs, reports),
        }
    }

    /// Fails with this error, unless it is a refusal of rows that the options let go.
    fn go_on_after(
        &mut self,
        error: Error,
        jobs: &[Job<'_>],
        reports: &mut Reports,
    ) -> Result<Ending> {
        for (part, job) in jobs.iter().enumerate() {
            let vetoes = job.take_new_vetoes();
            if !vetoes.is_empty() {
                self.vetoes[part].extend(vetoes.iter().cloned());
                reports.on(part, |report| job.refuse_also(vetoes, report))?;
                return Ok(Ending::HasNewVetoes);
            }
        }
        Err(error)
    }

    /// Makes or alters a part's table, and says whether the job's check holds for the result.
    fn change_table(
        &mut self,
        part: usize,
        job: &mut Job<'a>,
        definition: &mut Definition,
        report: &Report,
    ) -> Result<bool> {
        if matches!(definition, Definition::Existing(_)) {
            return Ok(true);
        }
        let server = self.context.server;
        self.schema_notices[part].extend(definition.apply(server)?);

        let made =
            definition::existing(server.describe(&self.parts[part].name)?, self.work.advice())?;
        let made = definition::as_seen_by(&self.parts[part], server, made)?;

        // The reason for a refused row names the column's type as the server spells it.
        let is_valid = definition::is_as_designed(&made, definition.table())
            && report.rejected_rows == 0
            && !job.is_by_key();
        if is_valid {
            job.adopt(self.context.input_set(&self.parts[part], made.clone())?)?;
        }
        *definition = Definition::Existing(made);
        Ok(is_valid)
    }

    fn write(&self, locked: &dyn Locked, jobs: &[Job<'_>], reports: &mut Reports) -> Result<()> {
        for (part, job) in jobs.iter().enumerate() {
            reports.on(part, |report| job.check_truncating(locked, report))?;
        }

        if changing::go_together(self.parts, jobs, &self.effects) {
            let turns = in_order(jobs.iter().map(Job::table), &self.effects);
            return changing::run(locked, jobs, &turns, &self.effects, reports);
        }
        if !self.resets {
            return self.load_each(locked, jobs, reports);
        }

        let features = self.context.server.features();
        let mut effects = self.effects.clone();
        if matches!(self.work, Work::Copy) {
            // A copy restores these parents afterwards, so such a change does not last.
            let is_copied = |name: &TableName| jobs.iter().any(|job| job.table().name == *name);
            effects.retain(|effect| !(effect.updates_parent && is_copied(&effect.target)));
        }

        let reset = Reset::new(locked, jobs, self.own_parts, &effects);
        if matches!(self.work, Work::Seed(_)) {
            return reset.run(features, reports);
        }
        if !reset.run_if_atomic(reports)? {
            self.load_each(locked, jobs, reports)?;
        }
        Ok(())
    }

    /// Loads one table after the other, each by its own intent.
    fn load_each(
        &self,
        locked: &dyn Locked,
        jobs: &[Job<'_>],
        reports: &mut Reports,
    ) -> Result<()> {
        let mut drivers = Vec::new();
        let mut unchecked = Vec::new();
        for mut turn in in_order(jobs.iter().map(Job::table), &self.effects) {
            let job = &jobs[turn.table];
            turn.is_early &=
                !self.parts[turn.table].intent.empties() && matches!(self.work, Work::Copy);
            if turn.is_early {
                unchecked.push(job.table());
            }

            let channel = Channel::new(locked, job.destination(turn.is_early), None);
            let mut driver = Driver::new(job, channel);
            reports.on(turn.table, |report| {
                self.foresee(locked, turn.table, job, &mut driver, report)
            })?;
            drivers.push((turn, driver));
        }

        let mut has_written = false;
        for &mut (turn, ref mut driver) in &mut drivers {
            let part = turn.table;

            // A trigger or a view that this account cannot see may have changed the next table too.
            if has_written {
                driver.forget_plan();
            }

            if jobs[part].is_by_key() {
                changing::run_one(locked, &jobs[part], part, turn.is_early, reports)?;
            } else {
                reports.on(part, |report| driver.run(report))?;
            }
            reports.done.push(part);
            has_written |=
                reports.all[part].batches > 0 || self.parts[part].intent.clearing.is_some();
        }

        for table in unchecked {
            locked.check_parents(table)?;
        }
        for (_, driver) in drivers {
            driver.close()?;
        }
        Ok(())
    }

    /// Fails now if this part's load would fail before its first write.
    fn foresee(
        &self,
        locked: &dyn Locked,
        part: usize,
        job: &Job<'_>,
        driver: &mut Driver<'_>,
        report: &mut Report,
    ) -> Result<()> {
        if self.parts[part].intent.clearing.is_some() {
            job.check_replacement(report)?;
            job.rehearse()?;
        }

        // What a table that a trigger fills will hold is not known yet.
        if self.parts.len() == 1 || triggers::is_filled(&job.table().name, &self.effects) {
            return Ok(());
        }

        if job.is_by_key() {
            changing::plan_ahead(locked, job, report)
        } else {
            driver.plan_ahead()
        }
    }
}
