//! What a command does with its tables while it holds their journals.

use std::collections::HashMap;
use std::fs::File;
use std::sync::MutexGuard;

use indexmap::IndexMap;

use super::server::{Content, Publication, Target};
use super::staging::StagedLoad;
use super::staging_table::{self, SoleCopy};
use super::{Journal, delivery, doubts, unlabelled};
use crate::model::error::Result;
use crate::model::record::Sink;
use crate::model::schema::{Table, TableName};
use crate::receipts::evidence::{LabelEvidence, Look};
use crate::receipts::history::{Entry, History};
use crate::server::batch::{Batch, CommitError, Destination, Outcome, Removal};
use crate::server::catalog::Effect;
use crate::server::change::{ChangeSet, Changed};
use crate::server::locked::{Begun, Locked, Scope, TableWarning};
use crate::server::reader::{ReadError, Select, TableReader};

pub(super) struct LockedTables<'a> {
    pub(super) target: Target<'a>,
    pub(super) tables: IndexMap<TableName, LockedTable>,
    /// The locks last as long as these files are open.
    pub(super) locks: Vec<File>,
}

pub(super) struct LockedTable {
    journal: Journal,
    sole_copy: SoleCopy,
    /// What the server had to say of the table when it was locked.
    warning: Option<String>,
}

impl LockedTable {
    pub(super) fn new(journal: Journal, warning: Option<String>) -> Self {
        Self {
            journal,
            sole_copy: SoleCopy::default(),
            warning,
        }
    }

    /// Tidies up, and returns warnings.
    fn close(self, target: Target<'_>, has_succeeded: bool) -> Vec<String> {
        let Self {
            journal,
            sole_copy,
            warning,
        } = self;
        let mut warnings = Vec::new();

        if has_succeeded && let Err(error) = sole_copy.release(&journal) {
            warnings.push(error.to_string());
        }
        if let Some(table) = sole_copy.take() {
            warnings.push(format!(
                "--clear may have run, so the new rows are kept in {table}; drop it once they are loaded"
            ));
        }
        if let Target::Labelled(server) = target {
            warnings.extend(staging_table::drop_all(server, &journal));
        }

        if let Err(error) = journal.record_held_state() {
            warnings.push(error.to_string());
        }
        if let Err(error) = journal.close() {
            warnings.push(format!("the journal was not compacted: {error}"));
        }
        if let Some(warning) = warning {
            warnings.push(warning);
        }
        warnings
    }
}

impl LockedTables<'_> {
    /// Panics unless the table was claimed.
    fn journal(&self, table: &TableName) -> &Journal {
        &self.tables[table].journal
    }
}

impl TableReader for LockedTables<'_> {
    fn look(&self, table: &Table) -> Result<Look> {
        self.target
            .server()
            .look_knowing(table, self.journal(&table.name))
    }

    fn read(
        &self,
        table: &Table,
        select: Select<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<(), ReadError> {
        self.target.server().read(table, select, sink)
    }
}

impl Locked for LockedTables<'_> {
    fn history(&self, table: &TableName) -> MutexGuard<'_, History> {
        self.journal(table).history()
    }

    fn settle(&self, table: &TableName) -> Result<HashMap<String, LabelEvidence>> {
        let journal = self.journal(table);
        self.target.server().await_changes(journal)?;

        match self.target {
            Target::Labelled(server) => doubts::settle(server, journal),
            Target::Unlabelled(server) => unlabelled::settle(server, journal),
        }
    }

    fn outwait(&self, table: &TableName) -> Result<()> {
        match self.target {
            Target::Labelled(server) => doubts::outwait(server, self.journal(table)),
            // Settling has waited for those batches already.
            Target::Unlabelled(_) => Ok(()),
        }
    }

    fn record(&self, table: &TableName, entry: Entry) -> Result<()> {
        self.journal(table).record(entry)
    }

    fn remove(&self, to: Destination<'_>, removal: Removal<'_>) -> Result<()> {
        let journal = self.journal(&to.table.name);
        let removed = self.target.server().remove(to.table, removal, journal);
        removed.map_err(|failure| failure.error)
    }

    fn commit(&self, to: Destination<'_>, batch: &Batch) -> Result<Outcome, CommitError> {
        let journal = self.journal(&to.table.name);
        match self.target {
            Target::Labelled(server) => {
                let content = Content::Batch(batch);
                delivery::insert(
                    server,
                    &Publication {
                        to,
                        journal,
                        commit: &batch.commit,
                        content,
                    },
                )
            }
            Target::Unlabelled(server) => unlabelled::commit(server, journal, to.table, batch),
        }
    }

    fn begin<'a>(&'a self, to: Destination<'a>, scope: Scope<'_>) -> Result<Begun<'a>> {
        let table = &self.tables[&to.table.name];
        match self.target {
            Target::Labelled(server) => {
                StagedLoad::begin(server, &table.journal, &table.sole_copy, to, scope)
            }
            Target::Unlabelled(server) => Ok(unlabelled::begin(server, to, scope)),
        }
    }

    fn begin_reset<'a>(&'a self, _: &[Destination<'a>], _: &[Effect]) -> Result<Begun<'a>> {
        Ok(Begun::Unsupported)
    }

    fn change(&self, to: Destination<'_>, changes: &dyn ChangeSet) -> Result<Changed, CommitError> {
        let journal = self.journal(&to.table.name);
        self.target.server().change(to, changes, journal)
    }

    /// These servers have no foreign keys.
    fn check_parents(&self, _: &Table) -> Result<()> {
        Ok(())
    }

    fn close(self: Box<Self>, has_succeeded: bool) -> Vec<TableWarning> {
        let mut warnings = Vec::new();
        for (name, table) in self.tables {
            for text in table.close(self.target, has_succeeded) {
                warnings.push(TableWarning {
                    table: name.clone(),
                    text,
                });
            }
        }

        drop(self.locks);
        warnings
    }
}
