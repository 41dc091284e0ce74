//! Says before any write what a table or a version cannot do, and whether the changes are one step.

use super::step::{self, Kind, Step};
use super::{carrier, deletion, partial};
use crate::encode::CellKind;
use crate::intent::Atomicity;
use crate::model::dialect::Dialect;
use crate::model::error::{Error, Result};
use crate::model::report::Notice;
use crate::model::schema::Model;
use crate::server::batch::{CommitError, Destination};
use crate::server::change::ChangeSet;
use crate::server::form::Address;
use crate::server::warehouse::{Warehouse, insert};

pub(in crate::server::warehouse) fn vet(
    server: &Warehouse,
    to: Destination<'_>,
    changes: &dyn ChangeSet,
) -> Result<Vec<Notice>> {
    let vetted = vet_steps(server, to, changes);
    vetted.map_err(|error| error.at(to.table.name.to_string()))
}

fn vet_steps(
    server: &Warehouse,
    to: Destination<'_>,
    changes: &dyn ChangeSet,
) -> Result<Vec<Notice>, CommitError> {
    let steps = step::plan(server.pool.dialect(), to.table, changes)?;
    for step in &steps {
        vet_step(server, to, step)?;
    }

    if !to.intent.is_all_or_nothing() || takes_transaction(server, to, &steps) {
        return Ok(Vec::new());
    }
    match why_not_one_statement(server, to, &steps)? {
        Some(why) => Ok(vec![Notice::Warning(accept_several_steps(to, &why)?)]),
        None => Ok(Vec::new()),
    }
}

fn vet_step(server: &Warehouse, to: Destination<'_>, step: &Step<'_>) -> Result<(), CommitError> {
    let pool = &server.pool;
    let address = Address {
        table: &to.table.name,
        label: None,
        overwrites: false,
    };
    let writer = carrier::plain(server, to, step).writer;
    let sql = writer.write(&step.first_row()?, address).sql;

    match step.kind {
        Kind::Whole => insert::explain(pool, to, &sql)?,
        Kind::Partial => {
            partial::vet(pool, to.table, step, &sql)?;
            if pool.dialect() == Dialect::StarRocks {
                insert::explain(pool, to, &sql)?;
            }
        }
        Kind::Delete => vet_delete(server, to, step, &sql)?,
    }
    Ok(())
}

fn vet_delete(
    server: &Warehouse,
    to: Destination<'_>,
    step: &Step<'_>,
    sql: &str,
) -> Result<(), CommitError> {
    let name = &to.table.name;

    // The plan shows a missing privilege before any other row has been written.
    if to.table.model == Model::Primary {
        let plan = server.pool.query(&format!("EXPLAIN {sql}"));
        plan.map_err(|error| error.during(&format!("delete from {name}")))?;
        return Ok(());
    }

    // On any other table a DELETE is a stored condition, which has no OR.
    let mut has_null = false;
    step.read::<CommitError>(server.features.caps, &mut |rows| {
        has_null |= rows.cells.iter().any(|cell| cell.kind == CellKind::Null);
        Ok(())
    })?;
    if has_null || step.columns.len() > 1 {
        return Err(Error::usage(format!(
            "{name} is a unique-key table, where StarRocks can only delete by a key of one column \
             that is not NULL; make it a primary-key table"
        ))
        .into());
    }
    Ok(())
}

/// Whether the steps may go as one transaction. Doris in cloud mode refuses that only once it is tried.
pub(super) fn takes_transaction(
    server: &Warehouse,
    to: Destination<'_>,
    steps: &[Step<'_>],
) -> bool {
    let info = &server.pool.info;
    let has = |kind| steps.iter().any(|step| step.kind == kind);

    // No INSERT can list a generated column, so beside a partial update whole rows count as partial
    // too. Before version 4, strict mode then refuses their new keys.
    let has_generated = to.table.columns.iter().any(|column| column.generated);
    let loses_new_keys =
        has_generated && has(Kind::Whole) && has(Kind::Partial) && !info.is_doris_4;
    info.deletes_in_transactions() && !loses_new_keys
}

/// `None` if one statement can do it all, if need be from staging tables.
pub(super) fn why_not_one_statement(
    server: &Warehouse,
    to: Destination<'_>,
    steps: &[Step<'_>],
) -> Result<Option<String>, CommitError> {
    let dialect = server.pool.dialect();
    let why = match steps {
        [] => return Ok(None),
        [only] => {
            let can_be_staged =
                only.kind != Kind::Delete || deletion::takes_using(&server.pool, to.table);
            if can_be_staged || only.is_one_statement(carrier::plain(server, to, only).caps)? {
                return Ok(None);
            }
            "StarRocks cannot delete so many rows of this table as one step".into()
        }
        [.., last] if last.kind == Kind::Delete => {
            "StarRocks cannot delete rows and write others as one step".into()
        }
        _ => format!("this {dialect} cannot write rows that give different columns as one step"),
    };
    Ok(Some(why))
}

/// Fails under `--atomic`, and otherwise returns what the user should know.
pub(super) fn accept_several_steps(to: Destination<'_>, why: &str) -> Result<String> {
    if to.intent.atomicity == Atomicity::Always {
        return Err(Error::usage(format!("{why}; drop --atomic")));
    }
    Ok(format!(
        "{why}, so the changes go in several, with any deletes last; after a failure the same \
         command finishes the work. --no-atomic accepts this without a warning"
    ))
}
