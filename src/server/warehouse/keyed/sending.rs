//! Sends the steps of a change set: all at once where that is wanted and possible, and else in turn.

use super::carrier::{self, Carrier, Packs};
use super::partial::{self, NewKeys};
use super::staged::StagedStep;
use super::step::{self, Kind, Step};
use super::vetting;
use crate::model::dialect::Dialect;
use crate::model::error::Error;
use crate::model::progress::Event;
use crate::receipts::history::Entry;
use crate::receipts::table_change::ChangeKind;
use crate::server::batch::{CommitError, Destination, Outcome};
use crate::server::change::{ChangeSet, Changed};
use crate::server::form::Address;
use crate::server::journal::server::Answer;
use crate::server::journal::{Journal, delivery};
use crate::server::warehouse::changes::Changes;
use crate::server::warehouse::transaction::{Setback, Transaction};
use crate::server::warehouse::{Warehouse, insert, labels};

pub(in crate::server::warehouse) fn apply(
    server: &Warehouse,
    to: Destination<'_>,
    changes: &dyn ChangeSet,
    journal: &Journal,
) -> Result<Changed, CommitError> {
    let steps = step::plan(server.pool.dialect(), to.table, changes)?;
    let mut sender = Sender {
        server,
        to,
        journal,
        changed: Changed::default(),
    };

    match sender.send(&steps) {
        Ok(()) => sender.changed.is_complete = true,
        Err(Halt::InDoubt) => {}
        Err(Halt::Failed(error)) => return Err(error),
    }
    Ok(sender.changed)
}

/// Why no further statement is sent.
enum Halt {
    /// The journal has a statement whose end is not known.
    InDoubt,
    Failed(CommitError),
}

impl From<CommitError> for Halt {
    fn from(error: CommitError) -> Self {
        Self::Failed(error)
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error.into())
    }
}

/// How an attempt at a transaction ended.
#[derive(PartialEq)]
enum Transacted {
    Committed,
    /// The server takes none on this table, and nothing has changed.
    Unsupported,
}

struct Sender<'a> {
    server: &'a Warehouse,
    to: Destination<'a>,
    journal: &'a Journal,
    changed: Changed,
}

impl<'a> Sender<'a> {
    fn send(&mut self, steps: &[Step<'_>]) -> Result<(), Halt> {
        let Self { server, to, .. } = *self;
        let is_all_or_nothing = to.intent.is_all_or_nothing();
        let may_transact = is_all_or_nothing && vetting::takes_transaction(server, to, steps);

        let needs_transaction = may_transact && steps.len() > 1;
        let carriers = self.carriers(
            steps,
            if needs_transaction {
                Packs::Any
            } else {
                Packs::Many
            },
        )?;
        let is_one_statement = match steps {
            [only] => only.is_one_statement(carriers[0].caps)?,
            _ => steps.is_empty(),
        };
        if !is_all_or_nothing || is_one_statement {
            return self.send_in_turn(steps, &carriers);
        }

        // A transaction needs no privilege to make tables, so it is also the first choice for one step.
        let tries_transaction = needs_transaction || (may_transact && carriers[0].is_packed);
        if tries_transaction && self.send_as_transaction(steps, &carriers)? == Transacted::Committed
        {
            return Ok(());
        }

        let Some(why) = vetting::why_not_one_statement(server, to, steps)? else {
            let staged = StagedStep::stage(server, to, self.journal, &steps[0])?;
            let rows = steps[0].row_count();
            return self.commit(&steps[0], rows, &|address| staged.statement(address));
        };
        let warning = vetting::accept_several_steps(to, &why)?;
        if tries_transaction {
            // The vetting has counted on the transaction, and so has said nothing.
            server.pool.hooks.tell(Event::Warning(&warning));
        }
        self.send_in_turn(steps, &carriers)
    }

    fn carriers(&mut self, steps: &[Step<'_>], packs: Packs) -> Result<Vec<Carrier>, CommitError> {
        let mut carriers = Vec::new();
        for step in steps {
            carriers.push(carrier::choose(self.server, self.to, step, packs)?);
        }

        if let Some(reason) = carriers.iter().find_map(|it| it.obstacle.as_ref()) {
            let note = format!("rows went as VALUES, which is slower, since {reason}");
            self.changed.notes.push(note);
        }
        Ok(carriers)
    }

    fn address<'l>(&self, label: Option<&'l str>) -> Address<'l>
    where
        'a: 'l,
    {
        Address {
            table: &self.to.table.name,
            label,
            overwrites: false,
        }
    }

    fn send_in_turn(&mut self, steps: &[Step<'_>], carriers: &[Carrier]) -> Result<(), Halt> {
        for (step, carrier) in steps.iter().zip(carriers) {
            step.read(carrier.caps, &mut |rows| {
                self.commit(step, rows.count(), &|address| {
                    carrier.writer.write(&rows, address).sql
                })
            })?;
        }
        Ok(())
    }

    /// Commits one statement of the step, which has so many rows.
    fn commit(
        &mut self,
        step: &Step<'_>,
        rows: u64,
        statement: &dyn Fn(Address<'_>) -> String,
    ) -> Result<(), Halt> {
        self.server.pool.hooks.proceed()?;
        if step.kind == Kind::Delete {
            return self.delete(&statement(self.address(None)));
        }

        let label = labels::for_change(&self.to.table.name);
        let sql = statement(self.address(Some(&label)));
        self.note_deletes(std::slice::from_ref(step))?;

        let send = || Ok(self.insert(step, &sql, &label));
        let outcome = delivery::commit_change(self.server, self.journal, &label, rows, &send)?;
        self.count(&outcome)
    }

    fn insert(&self, step: &Step<'_>, sql: &str, label: &str) -> Answer {
        let pool = &self.server.pool;
        let said = pool.session().and_then(|mut session| {
            if step.kind == Kind::Partial && pool.dialect() == Dialect::Doris {
                partial::turn_on(&mut session, NewKeys::Refused)?;
            }
            insert::execute(&mut session, sql, label)
        });
        insert::answer(pool, said, label)
    }

    /// A DELETE takes no label, so it is never repeated. The next comparison shows what it has done.
    fn delete(&mut self, sql: &str) -> Result<(), Halt> {
        let changes = Changes::new(&self.server.pool, self.journal);
        let Err(failure) = changes.run(&ChangeKind::Clear, sql) else {
            self.changed.commits += 1;
            return Ok(());
        };

        let is_in_doubt = !self.journal.open_changes().is_empty();
        Err(match failure.error {
            Error::Server { .. } if is_in_doubt => Halt::InDoubt,
            Error::Server { reason, .. } => {
                Error::server(format!("delete from {}", self.to.table.name), reason).into()
            }
            other => other.into(),
        })
    }

    /// A delete may remove the rows of any earlier load, whose receipts then prove nothing.
    fn note_deletes(&self, steps: &[Step<'_>]) -> Result<(), Error> {
        if steps.iter().any(Step::deletes) {
            self.journal.record(Entry::Disturbed)?;
        }
        Ok(())
    }

    fn count(&mut self, outcome: &Outcome) -> Result<(), Halt> {
        if matches!(outcome, Outcome::Unsettled { .. }) {
            return Err(Halt::InDoubt);
        }
        self.changed.commits += 1;
        Ok(())
    }

    /// A transaction takes only INSERTs from a SELECT, so the steps that are not packed are staged.
    fn send_as_transaction(
        &mut self,
        steps: &[Step<'_>],
        carriers: &[Carrier],
    ) -> Result<Transacted, Halt> {
        let mut staged_steps = Vec::new();
        for (step, carrier) in steps.iter().zip(carriers) {
            let stage = || StagedStep::stage(self.server, self.to, self.journal, step);
            staged_steps.push((!carrier.is_packed).then(stage).transpose()?);
        }

        let name = &self.to.table.name;
        let label = labels::for_transaction(name, &labels::for_change(name));
        let mut transaction = Transaction::new(&self.server.pool, &label);
        transaction.partial_updates = new_keys_in_transaction(steps);
        self.note_deletes(steps)?;

        let address = self.address(None);
        let send = || {
            transaction.send(&|open| {
                for ((step, carrier), staged) in steps.iter().zip(carriers).zip(&staged_steps) {
                    if let Some(staged) = staged {
                        open.insert(&staged.statement(address), step.row_count())?;
                        continue;
                    }
                    step.read::<Setback>(carrier.caps, &mut |rows| {
                        open.insert(&carrier.writer.write(&rows, address).sql, rows.count())
                    })?;
                }
                Ok(())
            })
        };

        let rows = steps.iter().map(Step::row_count).sum();
        match delivery::commit_change(self.server, self.journal, &label, rows, &send) {
            Ok(outcome) => self.count(&outcome)?,
            Err(_) if transaction.is_unsupported() => return Ok(Transacted::Unsupported),
            Err(error) => return Err(error.into()),
        }
        Ok(Transacted::Committed)
    }
}

/// No SET may follow a BEGIN, so one setting serves all steps. `None` if no step is partial.
fn new_keys_in_transaction(steps: &[Step<'_>]) -> Option<NewKeys> {
    let has = |kind| steps.iter().any(|step| step.kind == kind);
    let new_keys = if has(Kind::Whole) {
        NewKeys::Added
    } else {
        NewKeys::Refused
    };
    has(Kind::Partial).then_some(new_keys)
}
