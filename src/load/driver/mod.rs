//! The one loop of every load: gather the facts, make the plan, carry it out.
//!
//! Whatever the plan did not foresee, such as a label that is in use, leads back to the top. The
//! only state that survives a round is [`Progress`], and what has been recorded.

mod clearing;

use std::collections::HashMap;
use std::ops::ControlFlow;

use super::Job;
use super::channel::{Channel, now_millis};
use super::write::Writer;
use crate::compare::Comparison;
use crate::intent;
use crate::model::error::{Error, Result};
use crate::model::options::Rerun;
use crate::model::progress::Backoff;
use crate::model::report::Report;
use crate::model::schema::{Model, TableName};
use crate::receipts::evidence::{Access, LabelEvidence, Look};
use crate::receipts::history::{Entry, Fate, History};
use crate::rerun::facts::{Clearing, Facts, Policy, Progress, Subject};
use crate::rerun::plan::{Plan, Preparation, Situation};
use crate::rerun::stop::Stop;
use crate::server::batch::Removal;
use crate::server::lock;
use crate::sql::clear::ClearedRange;

/// What the server says of each batch in doubt, by label.
type Evidence = HashMap<String, LabelEvidence>;

/// A plan that has passed, with what it was made from.
struct Planned {
    plan: Plan,
    comparison: Comparison,
    look: Look,
    /// For the summary.
    notes: Vec<String>,
}

enum Decision {
    Prepare(Preparation),
    /// Prepare for `--clear`. If a row of the inputs then lies outside its range, end with this stop.
    ClearIfWithin(Stop),
    /// The server has refused the comparison, so the facts are different now.
    LookAgain,
    Stop(Stop, Box<Comparison>),
    Write(Box<Planned>),
}

pub(crate) struct Driver<'a> {
    job: &'a Job<'a>,
    writer: Writer<'a>,
    progress: Progress,
    /// The plan for the first round, if it was made ahead.
    foreseen: Option<Planned>,
    /// The rows that `--clear` is about to remove. The first plan that passes runs it.
    doomed: Option<ClearedRange>,
    /// The stop that comes unless every staged row turns out to be among those.
    objection: Option<Stop>,
    /// The plan that has failed.
    failed: Option<Planned>,
    /// How many rows the table had before a `--clear` that may shrink it only so far.
    rows_before: Option<u64>,
}

impl<'a> Driver<'a> {
    pub(crate) fn new(job: &'a Job<'a>, channel: Channel<'a>) -> Self {
        Self {
            job,
            writer: Writer::new(job, channel),
            progress: Progress::default(),
            foreseen: None,
            doomed: None,
            objection: None,
            failed: None,
            rows_before: None,
        }
    }

    fn channel(&self) -> &Channel<'a> {
        &self.writer.channel
    }

    /// Makes the first plan now, and fails if that is a stop. It changes no row, so a command can do
    /// this for every table before it writes to any. It is not for a load with `--clear`.
    pub(crate) fn plan_ahead(&mut self) -> Result<()> {
        self.foreseen = Some(self.plan()?);
        Ok(())
    }

    /// Drops the plan that was made ahead, since the table may have changed.
    pub(crate) fn forget_plan(&mut self) {
        self.foreseen = None;
    }

    /// Fails if the inputs could not be loaded even into an empty table.
    pub(crate) fn check_for_empty_table(&self) -> Result<()> {
        let look = self.writer.look()?;
        self.check_access(look.access)?;
        self.plan_for_empty_table(&look)
    }

    /// Empties the table at once, for a command that also empties the tables of `together`.
    pub(crate) fn empty(&mut self, together: &[TableName]) -> Result<()> {
        let channel = self.channel();
        if !channel.settle()?.is_empty() {
            channel.outwait()?;
            channel.settle()?;
        }
        channel.remove(Removal::Everything { together })?;
        self.note_emptied()
    }

    /// Records that the command has emptied the table, so that the load need not.
    pub(crate) fn note_emptied(&mut self) -> Result<()> {
        let before = self.channel().new_stamp();
        self.channel().record(Entry::Void { before })?;
        self.progress.cleared = Some(before);
        Ok(())
    }

    /// Records that whatever was to be removed has gone.
    pub(crate) fn skip_clearing(&mut self) {
        if self.job.inputs.intent.clearing.is_some() {
            self.progress.cleared = Some(self.channel().new_stamp());
        }
    }

    /// Loads whatever the table lacks. If the server refuses rows, the job learns which those are.
    pub(crate) fn run(&mut self, report: &mut Report) -> Result<()> {
        let outcome = self.rounds(report);
        self.writer.fill_in(report, outcome.is_ok());
        if let Err(Error::Refused { .. }) = outcome {
            let plan = self.failed.as_ref().map(|it| (&it.plan, &it.comparison));
            let found = self
                .writer
                .find_refused(plan, self.job.inputs.refusals_to_find(report));

            // Where no row may be refused, that refusal is what matters, even if the trial fails.
            match found {
                Ok(vetoes) => *lock(&self.job.new_vetoes) = vetoes,
                Err(error) if self.job.inputs.spare_rejects(report) > 0 => return Err(error),
                Err(_) => {}
            }
        }
        outcome?;

        let job = self.job;
        let reader = self.channel().reader();
        if job.inputs.intent.verifies {
            return job.verify(reader, report);
        }

        // A row may have lost to the sequence value of one that was deleted.
        let may_have_lost_rows =
            job.table().model == Model::Sequenced && self.writer.tally.has_sent();
        if may_have_lost_rows && self.writer.look()?.access == Access::Readable {
            return job.verify_keys(reader, report);
        }
        Ok(())
    }

    /// Ends a load by `--again`. This must be among a command's very last writes, since after it the
    /// same command loads every row once more.
    pub(crate) fn close(self) -> Result<()> {
        self.writer.close()
    }

    fn new_backoff(&self) -> Backoff<'a> {
        self.job
            .inputs
            .hooks
            .backoff(self.job.inputs.features.timeout)
    }

    fn rounds(&mut self, report: &mut Report) -> Result<()> {
        let mut backoff = self.new_backoff();
        loop {
            let mut planned = match self.foreseen.take() {
                Some(planned) => planned,
                None => self.plan()?,
            };
            if !self.progress.has_begun {
                self.progress.has_begun = true;
                for note in planned.notes.drain(..) {
                    report.note(note);
                }
            }

            self.check_shrinking(&planned)?;
            self.clear_with_rows(&planned.look)?;
            let written =
                self.writer
                    .write(&planned.plan, &planned.comparison, planned.look.clone());
            let flow = match written {
                Ok(flow) => flow,
                Err(error) => {
                    self.failed = Some(planned);
                    return Err(error);
                }
            };
            if flow == ControlFlow::Continue(()) {
                return Ok(());
            }

            if planned.plan.truncates && self.progress.cleared.is_none() {
                self.progress.cleared = planned.plan.voids;
            }
            self.progress.is_quiet = false;
            if self.writer.tally.round().batches > 0 {
                backoff = self.new_backoff();
            }
            self.pause(&planned, &mut backoff)?;
        }
    }

    /// Waits before the next round if a batch is in doubt, and fails once the time is up.
    fn pause(&self, planned: &Planned, backoff: &mut Backoff<'_>) -> Result<()> {
        let history = self.channel().history();
        let has_doubts = !history.attempts.is_empty();
        let reason = if history.attempts.values().any(|attempt| attempt.committed) {
            "a batch is committed but cannot be read yet"
        } else {
            "the server has not said how a batch ended"
        };
        drop(history);

        let is_waiting = planned.plan.awaits.is_some() || has_doubts;
        if !is_waiting || backoff.wait(reason)? {
            return Ok(());
        }

        // A stop says that nothing was written.
        if let Some(stop) = &planned.plan.awaits
            && !self.writer.tally.has_sent()
        {
            return Err(self
                .job
                .explain(stop, &planned.comparison, planned.look.access));
        }
        let action = format!("finish loading {}", self.job.table().name);
        Err(Error::server(
            action,
            format!("{reason}; the same command resumes"),
        ))
    }

    /// Gathers the facts and prepares the table, until a plan passes or the load must stop.
    fn plan(&mut self) -> Result<Planned> {
        loop {
            self.job.inputs.hooks.proceed()?;
            let evidence = self.channel().settle()?;
            let look = self.writer.look()?;
            self.check_access(look.access)?;

            let history = self.channel().history();
            let revision = history.revision;
            let decision = self.decide(self.clearing(), &history, &evidence, &look)?;
            drop(history);

            match decision {
                Decision::Write(planned) => return Ok(*planned),
                Decision::LookAgain => {}
                Decision::Prepare(preparation) => self.prepare(preparation, &look, &evidence)?,
                Decision::ClearIfWithin(stop) => {
                    self.objection = Some(stop);
                    self.prepare_clear(&look, &evidence)?;
                }
                Decision::Stop(stop, comparison) => {
                    // A batch may have landed between the question about labels and the comparison.
                    self.channel().settle()?;
                    if self.channel().history().revision == revision {
                        return Err(self.job.explain(&stop, &comparison, look.access));
                    }
                }
            }
        }
    }

    /// Fails if an option needs to find rows in a table that cannot show them.
    fn check_access(&self, access: Access) -> Result<()> {
        let Some(why) = access.obstacle() else {
            return Ok(());
        };
        let intent = &self.job.inputs.intent;
        let option = if intent.since.is_some() {
            "--since"
        } else if intent.rerun == Rerun::OnlyMissing {
            "--only-missing"
        } else if intent.verifies && access != Access::Rewritten {
            "--verify"
        } else {
            return Ok(());
        };

        let table = &self.job.table().name;
        Err(Error::usage(format!(
            "{option} must find rows in {table}, but {why}"
        )))
    }

    fn clearing(&self) -> Clearing {
        match self.job.inputs.intent.clearing {
            None => Clearing::Nothing,
            Some(intent::Clearing::Everything) => Clearing::Truncate,
            Some(intent::Clearing::Statement { .. }) => Clearing::Statement,
        }
    }

    fn policy(&self, clearing: Clearing) -> Policy {
        let job = self.job;
        Policy {
            rerun: job.inputs.intent.rerun,
            clearing,
            has_label: job.inputs.intent.label.is_some(),
            has_file_column: job.inputs.file_column().is_some(),
            upserts: job.checked.order.upsert_key.is_some(),
            clears_by_other_columns: clearing == Clearing::Statement
                && job.clears_by_other_columns(),
            is_sequenced: job.table().model == Model::Sequenced,
        }
    }

    /// Reads the table if the plan needs that, and writes nothing.
    fn decide(
        &self,
        clearing: Clearing,
        history: &History,
        evidence: &Evidence,
        look: &Look,
    ) -> Result<Decision> {
        let job = self.job;
        let mut inputs = Vec::new();
        for (identity, survey) in job.identities.iter().zip(&job.checked.surveys) {
            inputs.push(Subject {
                identity,
                index: &survey.index,
            });
        }
        let facts = Facts {
            policy: self.policy(clearing),
            inputs: &inputs,
            history,
            evidence,
            look,
            progress: self.progress,
            now_millis: now_millis(),
        };
        let situation = Situation::of(&facts);

        let preparation = situation.preparation();
        if let Some(stop) = situation.objection_to_clearing() {
            if !self.can_check_staged_rows(&stop, history, evidence) {
                return Ok(Decision::Stop(stop, Box::new(Comparison::unasked(false))));
            }
            if matches!(preparation, Some(Preparation::Clear)) {
                return Ok(Decision::ClearIfWithin(stop));
            }
        }
        if let Some(preparation) = preparation {
            return Ok(Decision::Prepare(preparation));
        }

        let mut comparison = Comparison::unasked(facts.starts_empty());
        if let Some(question) = situation.question() {
            let compared = job.compare(self.channel().reader(), &question, self.doomed.as_ref());
            let Some(found) = job.unless_blocked(compared)? else {
                return Ok(Decision::LookAgain);
            };
            comparison = found;
        }

        Ok(match situation.plan(&comparison) {
            Err(stop) => Decision::Stop(stop, Box::new(comparison)),
            Ok(plan) => {
                let notes = job.notes(&facts, &situation.standings, &comparison, &plan);
                Decision::Write(Box::new(Planned {
                    plan,
                    comparison,
                    look: look.clone(),
                    notes,
                }))
            }
        })
    }

    fn plan_for_empty_table(&self, look: &Look) -> Result<()> {
        match self.decide(
            Clearing::Truncate,
            &History::default(),
            &Evidence::new(),
            look,
        )? {
            Decision::Stop(stop, comparison) => {
                Err(self.job.explain(&stop, &comparison, look.access))
            }
            _ => Ok(()),
        }
    }

    fn prepare(
        &mut self,
        preparation: Preparation,
        look: &Look,
        evidence: &Evidence,
    ) -> Result<()> {
        match preparation {
            Preparation::Outwait => {
                self.channel().outwait()?;
                self.progress.is_quiet = true;
            }
            Preparation::Free(labels) => {
                for label in labels {
                    self.channel().record(Entry::Outcome {
                        label,
                        outcome: Fate::Aborted,
                    })?;
                }
            }
            Preparation::Clear => self.prepare_clear(look, evidence)?,
        }
        Ok(())
    }
}
