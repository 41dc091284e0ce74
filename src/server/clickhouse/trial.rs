//! A temporary table on which rows are tried, to find those that the target refuses.
//!
//! It has the target's columns and constraints, keeps no row, feeds no view, and goes with its session.

use std::sync::Mutex;

use super::{ClickHouse, quote, reply, values};
use crate::model::error::{Error, Result};
use crate::model::record::Sink;
use crate::model::schema::{Table, TableName};
use crate::receipts::evidence::Look;
use crate::receipts::history::Entry;
use crate::server::batch::{Applied, Batch, Commit, CommitError, Destination, Outcome, Removal};
use crate::server::lock;
use crate::server::locked::{Staging, Transaction};
use crate::server::reader::{ReadError, Select, TableReader};
use crate::server::wire::Pooled;

pub(super) struct Trial<'a> {
    server: &'a ClickHouse,
    session: Mutex<Pooled>,
    stand_in: Table,
}

impl<'a> Trial<'a> {
    /// `None` if the server makes no such table, as for an account without the privilege.
    pub(super) fn begin(server: &'a ClickHouse, target: &Table) -> Option<Self> {
        let stand_in = Table {
            name: TableName::bare("rowferry_trial"),
            ..target.clone()
        };
        let sql = format!(
            "CREATE TEMPORARY TABLE {} AS {} ENGINE = Null",
            quote::table(&stand_in.name),
            quote::table(&target.name)
        );

        let mut session = server.pool.session().ok()?;
        session.retire();
        session.execute(&sql).ok()?;
        Some(Self {
            server,
            session: Mutex::new(session),
            stand_in,
        })
    }
}

fn only_a_trial() -> Error {
    Error::usage("ClickHouse cannot load all or nothing")
}

/// The server's reason without the name of the temporary table and the row's number in its
/// statement, which would only mislead.
fn reason_for_user(reason: &str) -> String {
    let constraint = reason.split_once(" for table _temporary");
    let expression = reason.split_once(". Expression: ");
    match (constraint, expression) {
        (Some((constraint, _)), Some((_, rest))) => format!("{constraint} is violated: {rest}"),
        _ => reason.to_owned(),
    }
}

impl TableReader for Trial<'_> {
    fn look(&self, table: &Table) -> Result<Look> {
        self.server.look(table)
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

impl Transaction for Trial<'_> {
    fn apply(&self, _: Destination<'_>, batch: Batch) -> Result<Applied, CommitError> {
        let sql = values::insert(&self.stand_in, &batch.rows, "trial", fastrand::u64(..));
        match lock(&self.session).execute(&sql) {
            Ok(_) => Ok(Applied::default()),
            Err(error) if reply::has_stored_nothing(&error) => {
                Err(CommitError::Refused(reason_for_user(&error.to_string())))
            }
            Err(error) => Err(CommitError::Failed(error.to_string())),
        }
    }

    fn record(&self, _: &TableName, _: Entry) -> Result<()> {
        Err(only_a_trial())
    }

    fn remove(&self, _: Destination<'_>, _: Removal<'_>) -> Result<()> {
        Err(only_a_trial())
    }

    fn check_parents(&self, _: &Table) -> Result<()> {
        Ok(())
    }

    fn staging(&self) -> Option<&dyn Staging> {
        None
    }

    fn commit(self: Box<Self>, _: &Commit) -> Result<Outcome, CommitError> {
        Err(only_a_trial().into())
    }
}
