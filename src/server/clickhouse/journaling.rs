//! What the journal's protocol asks of ClickHouse.
//!
//! A plain MergeTree ignores a label, and an INSERT over several partitions is not atomic.

use super::changing::Changer;
use super::removal::Remover;
use super::trial::Trial;
use super::waiting::Unanswered;
use super::{ClickHouse, quote, reply, values};
use crate::model::error::{Error, Result};
use crate::model::schema::{Table, TableName};
use crate::receipts::evidence::{Access, Look};
use crate::receipts::history::Attempt;
use crate::server::batch::{Batch, CommitError, Destination, Removal};
use crate::server::change::{ChangeSet, Changed};
use crate::server::journal::Journal;
use crate::server::journal::server::{
    Announce, JournalServer, RemovalFailure, Stored, UnlabelledServer,
};
use crate::server::locked::Transaction;
use crate::server::reader::TableReader;

impl ClickHouse {
    /// Sends an INSERT once. An error means that it was not sent.
    pub(super) fn send_insert(&self, sql: &str, announce: &Announce<'_>) -> Result<Stored> {
        // Nothing is in doubt because of a connection that could not be made.
        let mut session = self
            .pool
            .session()
            .map_err(|error| error.during("connect"))?;
        session.open().map_err(|error| error.during("connect"))?;
        announce()?;

        Ok(match session.execute(sql) {
            Ok(_) => Stored::All,
            Err(error) if reply::has_stored_nothing(&error) => Stored::Nothing(error),
            Err(error) => Stored::Unknown(error),
        })
    }
}

impl JournalServer for ClickHouse {
    fn admit(&self, table: &TableName) -> Result<Option<String>> {
        if self.pool.dialer.options.hosts.len() > 1 {
            return Err(Error::usage(
                "ClickHouse takes no several hosts, since a batch in doubt shows only on its own",
            ));
        }

        let warning = format!(
            "{table} has a TTL, so the server removes whatever is, or becomes, too old for it"
        );
        Ok(self.has_ttl(table)?.then_some(warning))
    }

    fn look_knowing(&self, table: &Table, journal: &Journal) -> Result<Look> {
        let mut look = self.look(table)?;

        // Rows that cancel out leave a table empty although they were loaded.
        if look.is_empty == Some(true)
            && look.access == Access::Summed
            && !journal.history().loads.is_empty()
        {
            look.is_empty = None;
        }
        Ok(look)
    }

    fn remove(
        &self,
        table: &Table,
        removal: Removal<'_>,
        journal: &Journal,
    ) -> Result<(), RemovalFailure> {
        Ok(Remover {
            server: self,
            journal,
        }
        .remove(table, removal)?)
    }

    fn change(
        &self,
        to: Destination<'_>,
        changes: &dyn ChangeSet,
        journal: &Journal,
    ) -> Result<Changed, CommitError> {
        Changer::new(self, to.table, changes)?.apply(journal)
    }

    fn await_changes(&self, journal: &Journal) -> Result<()> {
        Remover {
            server: self,
            journal,
        }
        .settle()
    }
}

impl UnlabelledServer for ClickHouse {
    fn send(
        &self,
        table: &Table,
        batch: &Batch,
        number: u64,
        announce: &Announce<'_>,
    ) -> Result<Stored> {
        // There is only one form, and the batch's own writer could not be told the number.
        let sql = values::insert(table, &batch.rows, &batch.commit.label, number);
        self.send_insert(&sql, announce)
    }

    fn await_batches(&self, table: &TableName, attempts: &[Attempt]) -> Result<()> {
        for attempt in attempts {
            let label = quote::string(&attempt.label);
            let unanswered = Unanswered {
                what: "a batch",
                condition: format!("startsWith(query, 'INSERT') AND position(query, {label}) > 0"),
                at: attempt.at,
                timeout: attempt.timeout,
            };
            self.outlast(table, &unanswered)?;
        }
        self.catch_up(table)
    }

    fn begin_trial(&self, table: &Table) -> Option<Box<dyn Transaction + '_>> {
        Some(Box::new(Trial::begin(self, table)?))
    }

    fn refusal_to_replace(&self) -> Error {
        Error::usage(
            "ClickHouse cannot replace rows all or nothing, as --truncate, --clear and --file-column would; pass --no-atomic to remove the old rows first",
        )
    }
}
