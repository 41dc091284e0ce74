//! The way from one table's load to its server: straight there, or through a transaction.

use std::collections::HashMap;
use std::sync::MutexGuard;

use crate::model::error::{Error, Result};
use crate::model::schema::TableName;
use crate::receipts::evidence::LabelEvidence;
use crate::receipts::history::{Entry, History};
use crate::server::batch::{Applied, Batch, Commit, CommitError, Destination, Outcome, Removal};
use crate::server::locked::{Begun, Locked, Scope, Staging, Transaction};
use crate::server::reader::TableReader;

pub(crate) struct Channel<'a> {
    locked: &'a dyn Locked,
    to: Destination<'a>,
    route: Route<'a>,
}

enum Route<'a> {
    /// Each batch commits by itself.
    Direct,
    /// This load has begun a transaction, and will commit it.
    Own(Box<dyn Transaction + 'a>),
    /// The command has a transaction over several tables. A batch counts as committed once it is in.
    Shared(&'a dyn Transaction),
}

pub(super) fn now_millis() -> u64 {
    jiff::Timestamp::now().as_millisecond().unsigned_abs()
}

impl<'a> Channel<'a> {
    pub(crate) fn new(
        locked: &'a dyn Locked,
        to: Destination<'a>,
        shared: Option<&'a dyn Transaction>,
    ) -> Self {
        Self {
            locked,
            to,
            route: shared.map_or(Route::Direct, Route::Shared),
        }
    }

    fn name(&self) -> &TableName {
        &self.to.table.name
    }

    pub(super) fn destination(&self) -> Destination<'a> {
        self.to
    }

    /// A stamp that is later than every load's, whatever the clock says.
    pub(super) fn new_stamp(&self) -> u64 {
        now_millis().max(self.history().latest_stamp() + 1)
    }

    /// Undoes this load's own transaction, if it has one.
    pub(super) fn roll_back(&mut self) {
        if self.is_open() {
            self.route = Route::Direct;
        }
    }

    pub(super) fn transaction(&self) -> Option<&dyn Transaction> {
        match &self.route {
            Route::Direct => None,
            Route::Own(transaction) => Some(&**transaction),
            Route::Shared(transaction) => Some(*transaction),
        }
    }

    /// Whether this load has begun a transaction of its own, and not yet committed it.
    pub(super) fn is_open(&self) -> bool {
        matches!(self.route, Route::Own(_))
    }

    /// Whether the command commits this load, together with those of other tables.
    pub(super) fn is_shared(&self) -> bool {
        matches!(self.route, Route::Shared(_))
    }

    /// A transaction has one connection, unless it is a staging table.
    pub(super) fn is_serial(&self) -> bool {
        self.transaction().is_some() && self.staging().is_none()
    }

    pub(super) fn staging(&self) -> Option<&dyn Staging> {
        self.transaction()?.staging()
    }

    pub(super) fn reader(&self) -> &dyn TableReader {
        match self.transaction() {
            Some(transaction) => transaction,
            None => self.locked,
        }
    }

    pub(super) fn history(&self) -> MutexGuard<'a, History> {
        self.locked.history(self.name())
    }

    pub(super) fn settle(&self) -> Result<HashMap<String, LabelEvidence>> {
        self.locked.settle(self.name())
    }

    pub(super) fn outwait(&self) -> Result<()> {
        self.locked.outwait(self.name())
    }

    pub(super) fn record(&self, entry: Entry) -> Result<()> {
        match self.transaction() {
            Some(transaction) => transaction.record(self.name(), entry),
            None => self.locked.record(self.name(), entry),
        }
    }

    pub(super) fn remove(&self, removal: Removal<'_>) -> Result<()> {
        match self.transaction() {
            Some(transaction) => transaction.remove(self.to, removal),
            None => self.locked.remove(self.to, removal),
        }
    }

    /// Commits a batch by itself, unless the command commits it. A batch in doubt may go again while
    /// this load's own transaction is open, and must keep its label then.
    pub(super) fn commit(&self, batch: Batch) -> Result<Outcome> {
        if self.is_shared() {
            return self.apply(batch);
        }
        self.locked
            .commit(self.to, &batch)
            .map_err(|error| error.at(batch.lines))
    }

    /// Adds a batch to the transaction, or commits it if there is none.
    pub(super) fn apply(&self, batch: Batch) -> Result<Outcome> {
        let Some(transaction) = self.transaction() else {
            return self.commit(batch);
        };
        let lines = batch.lines.clone();
        let applied = transaction
            .apply(self.to, batch)
            .map_err(|error| error.at(lines))?;
        Ok(Outcome::Committed(applied))
    }

    /// Begins a transaction, unless there is one. Returns why there can be none.
    pub(super) fn open(&mut self, scope: Scope<'_>) -> Result<Option<Error>> {
        if self.transaction().is_some() {
            return Ok(None);
        }
        match self.locked.begin(self.to, scope)? {
            Begun::Open(transaction) => {
                self.route = Route::Own(transaction);
                Ok(None)
            }
            Begun::Blocked(obstacle) => Ok(Some(obstacle)),
            Begun::Unsupported => Ok(Some(Error::usage("this server cannot load all or nothing"))),
        }
    }

    /// Commits this load's own transaction. A shared one is for the command to commit.
    pub(super) fn publish(&mut self, whole: &Commit) -> Result<Outcome, CommitError> {
        match std::mem::replace(&mut self.route, Route::Direct) {
            Route::Own(transaction) => transaction.commit(whole),
            other => {
                self.route = other;
                Ok(Outcome::Committed(Applied::default()))
            }
        }
    }
}
