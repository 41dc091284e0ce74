//! A load that is all or nothing, on a server without transactions.
//!
//! Its rows wait in a staging table, and its removals wait here. One labelled statement then puts
//! the rows into the target: beside its rows, in place of those that are removed, or in place of all.

use std::sync::{Mutex, PoisonError};

use super::server::{Content, LabelledServer, Publication, StagedRows};
use super::staging_table::{Made, SoleCopy, StagingTable};
use super::{Journal, delivery};
use crate::check::bounds::Bounds;
use crate::intent::Atomicity;
use crate::model::error::{Error, Result};
use crate::model::record::Sink;
use crate::model::schema::{Table, TableName};
use crate::receipts::evidence::Look;
use crate::receipts::history::Entry;
use crate::server::batch::{Applied, Batch, Commit, CommitError, Destination, Outcome, Removal};
use crate::server::lock;
use crate::server::locked::{Begun, Scope, Staging, Transaction};
use crate::server::reader::{ReadError, Select, TableReader};

pub(super) struct StagedLoad<'a> {
    server: &'a dyn LabelledServer,
    journal: &'a Journal,
    sole_copy: &'a SoleCopy,
    to: Destination<'a>,
    waiting: Mutex<Waiting>,
}

/// What is to happen at the commit.
#[derive(Default)]
struct Waiting {
    /// The new rows take the place of all the old ones.
    overwrites: bool,
    /// It is recorded once an overwrite has made it true.
    void: Option<Entry>,
    removals: Vec<PartialRemoval>,
    /// One batch is one statement already, and needs no staging table.
    only_batch: Option<Batch>,
    table: Option<StagingTable>,
}

/// A [`Removal`] of some of the rows, kept for later.
enum PartialRemoval {
    Statement { sql: String, params: Vec<String> },
    Paths { column: usize, paths: Vec<String> },
}

impl PartialRemoval {
    fn as_removal(&self) -> Removal<'_> {
        match self {
            Self::Statement { sql, params } => Removal::Statement { sql, params },
            Self::Paths { column, paths } => Removal::Paths {
                column: *column,
                paths,
            },
        }
    }
}

impl Waiting {
    /// The staging table, once rows have been sent to it.
    fn used_table(&self) -> Option<&StagingTable> {
        self.table.as_ref().filter(|table| table.is_used())
    }

    fn removals(&self) -> Vec<Removal<'_>> {
        self.removals
            .iter()
            .map(PartialRemoval::as_removal)
            .collect()
    }
}

impl<'a> StagedLoad<'a> {
    /// Makes the staging table now if one will be needed, so that an obstacle shows at once.
    pub(super) fn begin(
        server: &'a dyn LabelledServer,
        journal: &'a Journal,
        sole_copy: &'a SoleCopy,
        to: Destination<'a>,
        scope: Scope<'_>,
    ) -> Result<Begun<'a>> {
        let mut waiting = Waiting::default();
        let removes_some = matches!(
            scope.removal,
            Some(Removal::Statement { .. } | Removal::Paths { .. })
        );
        if removes_some || !scope.is_one_batch {
            match StagingTable::make(server, journal, to)? {
                Made::Table(table) => waiting.table = Some(table),
                Made::Blocked(obstacle) => return Ok(Begun::Blocked(obstacle)),
            }
        }

        let waiting = Mutex::new(waiting);
        Ok(Begun::Open(Box::new(Self {
            server,
            journal,
            sole_copy,
            to,
            waiting,
        })))
    }

    fn must_be_atomic(&self) -> bool {
        self.to.intent.atomicity == Atomicity::Always
    }

    fn refusal_to_remove(&self) -> Error {
        Error::usage(self.server.habits().refusal_to_remove)
    }

    /// The staging table, which is made if there is none yet.
    fn staging_table<'w>(&self, waiting: &'w mut Waiting) -> Result<&'w mut StagingTable> {
        let table = match waiting.table.take() {
            Some(table) => table,
            None => match StagingTable::make(self.server, self.journal, self.to)? {
                Made::Table(table) => table,
                Made::Blocked(obstacle) => return Err(obstacle),
            },
        };
        Ok(waiting.table.insert(table))
    }

    /// The rows of the staging table, if it has any. Whatever can be known to stop their move shows
    /// here, before any old row goes.
    fn checked_rows(&self, waiting: &Waiting) -> Result<Option<StagedRows>> {
        let Some(table) = waiting.used_table() else {
            return Ok(None);
        };
        let staged = table.checked_rows(self.server, self.to)?;
        if !waiting.overwrites {
            self.server.rehearse_move(self.to, &staged)?;
        }
        Ok(Some(staged))
    }

    /// Runs removals outside any transaction. `staging` holds the rows that are to replace theirs.
    fn remove_beside(&self, staging: Option<&TableName>, removals: &[Removal<'_>]) -> Result<()> {
        if removals.is_empty() {
            return Ok(());
        }

        if let Some(staging) = staging {
            if self.must_be_atomic() {
                return Err(self.refusal_to_remove());
            }
            // The rows of a corrected file need no keeping, since the next run reads it again.
            if removals
                .iter()
                .any(|removal| matches!(removal, Removal::Statement { .. }))
            {
                self.sole_copy.keep(self.journal, staging)?;
            }
        }

        for (done, removal) in removals.iter().enumerate() {
            if let Err(failure) = self.server.remove(self.to.table, *removal, self.journal) {
                if done == 0 && !failure.may_have_run {
                    self.sole_copy.release(self.journal)?;
                }
                return Err(failure.error);
            }
        }
        Ok(())
    }

    /// Adds the rows in one transaction with the removals if the server can, and else after them.
    fn insert(
        &self,
        publication: &Publication<'_>,
        waiting: &Waiting,
    ) -> Result<Outcome, CommitError> {
        let removals = waiting.removals();
        if !removals.is_empty()
            && self.server.habits().removes_in_transactions
            && let Some(outcome) = self.server.replace(publication, &removals)?
        {
            // A new plan would send these rows again without their removals.
            if matches!(outcome, Outcome::Unsettled { .. }) {
                let reason =
                    "the server has not said how the transaction ended; the same command resumes";
                return Err(CommitError::Failed(reason.into()));
            }
            return Ok(outcome);
        }

        self.remove_beside(waiting.used_table().map(|table| &table.name), &removals)?;
        delivery::insert(self.server, publication)
    }

    /// An overwrite without rows is a plain removal, since Doris would skip its label.
    fn commit_without_rows(&self, waiting: &Waiting) -> Result<()> {
        if waiting.overwrites {
            self.remove_beside(None, &[Removal::Everything { together: &[] }])
        } else {
            self.remove_beside(None, &waiting.removals())
        }
    }
}

impl TableReader for StagedLoad<'_> {
    fn look(&self, table: &Table) -> Result<Look> {
        self.server.look_knowing(table, self.journal)
    }

    fn read(
        &self,
        table: &Table,
        select: Select<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<(), ReadError> {
        self.server.read(table, select, sink)
    }
}

impl Transaction for StagedLoad<'_> {
    fn record(&self, _: &TableName, entry: Entry) -> Result<()> {
        let mut waiting = lock(&self.waiting);
        if waiting.overwrites && matches!(entry, Entry::Void { .. }) {
            waiting.void = Some(entry);
            return Ok(());
        }
        self.journal.record(entry)
    }

    fn remove(&self, _: Destination<'_>, removal: Removal<'_>) -> Result<()> {
        let mut waiting = lock(&self.waiting);
        let removal = match removal {
            Removal::Everything { .. } => {
                waiting.overwrites = true;
                return Ok(());
            }
            Removal::Statement { sql, params } => PartialRemoval::Statement {
                sql: sql.to_owned(),
                params: params.to_vec(),
            },
            Removal::Paths { column, paths } => PartialRemoval::Paths {
                column,
                paths: paths.to_vec(),
            },
        };

        if self.must_be_atomic() && !self.server.habits().removes_in_transactions {
            return Err(self.refusal_to_remove());
        }
        waiting.removals.push(removal);
        Ok(())
    }

    fn apply(&self, _: Destination<'_>, batch: Batch) -> Result<Applied, CommitError> {
        let mut waiting = lock(&self.waiting);
        if batch.is_only && waiting.removals.is_empty() {
            waiting.only_batch = Some(batch);
            return Ok(Applied::default());
        }

        let table = self.staging_table(&mut waiting)?;
        let label = table.expect(self.to.table, &batch.rows);
        let staging = table.name.clone();
        drop(waiting);

        StagingTable::add(self.server, self.journal, self.to, &staging, &label, &batch)?;
        Ok(Applied::default())
    }

    /// These servers have no foreign keys.
    fn check_parents(&self, _: &Table) -> Result<()> {
        Ok(())
    }

    fn staging(&self) -> Option<&dyn Staging> {
        Some(self)
    }

    fn commit(mut self: Box<Self>, whole: &Commit) -> Result<Outcome, CommitError> {
        let waiting = std::mem::take(
            self.waiting
                .get_mut()
                .unwrap_or_else(PoisonError::into_inner),
        );
        let staged = self.checked_rows(&waiting)?;
        self.journal.patience.hooks.proceed()?;

        let only_batch = waiting.only_batch.as_ref().map(Content::Batch);
        if let Some(content) = only_batch.or(staged.as_ref().map(Content::Staged)) {
            let publication = Publication {
                to: self.to,
                journal: self.journal,
                commit: whole,
                content,
            };
            if !waiting.overwrites {
                return self.insert(&publication, &waiting);
            }
            self.server.overwrite(&publication)?;
        } else {
            self.commit_without_rows(&waiting)?;
        }

        if let Some(void) = waiting.void {
            self.journal.record(void)?;
        }
        Ok(Outcome::Committed(Applied::default()))
    }
}

impl Staging for StagedLoad<'_> {
    fn count(&self, bounds: &Bounds) -> Result<u64> {
        match lock(&self.waiting).used_table() {
            Some(table) => table.count_within(self.server, self.to.table, bounds),
            None => Ok(0),
        }
    }

    fn remove_now(&self) -> Result<()> {
        let mut waiting = lock(&self.waiting);

        // Without new rows, no read depends on the removals, and they wait for the commit.
        let Some(staged) = self.checked_rows(&waiting)? else {
            return Ok(());
        };
        self.remove_beside(Some(&staged.table), &waiting.removals())?;
        waiting.removals.clear();
        Ok(())
    }

    fn start_over(&self) {
        let mut waiting = lock(&self.waiting);
        waiting.only_batch = None;
        waiting.table.take_if(|table| table.is_used());
    }
}
