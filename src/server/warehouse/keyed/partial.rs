//! Partial updates: INSERTs that keep the columns which they do not list.
//!
//! Where a table or a version cannot do that, the server answers OK and resets those columns. So
//! each update is first shown to be partial.

use super::step::Step;
use crate::model::dialect::Dialect;
use crate::model::error::{Error, Result};
use crate::model::schema::{Fill, Model, Table, Type};
use crate::server::error::ServerError;
use crate::server::warehouse::reply;
use crate::server::wire::definition::Definition;
use crate::server::wire::{Lookup, Pool, Session};

/// What Doris does with a partial row whose key the table lacks.
#[derive(Clone, Copy)]
pub(in crate::server::warehouse) enum NewKeys {
    /// Another writer has deleted the row since it was read, and half of it must not come back.
    Refused,
    Added,
}

/// Makes the INSERTs of this session partial. The session never returns to the pool, where a later
/// load of whole rows would meet the setting.
pub(in crate::server::warehouse) fn turn_on(
    session: &mut Session,
    new_keys: NewKeys,
) -> Result<(), ServerError> {
    session.retire();
    session.execute("SET enable_unique_key_partial_update=true")?;

    let rule = match new_keys {
        NewKeys::Refused => "ERROR",
        NewKeys::Added => "APPEND",
    };
    match session.execute(&format!("SET partial_update_new_key_behavior='{rule}'")) {
        // The versions without it refuse every new key in strict mode.
        Err(error) if !reply::is_unknown_variable(&error) => Err(error),
        _ => Ok(()),
    }
}

fn definition_of(pool: &Pool, table: &Table) -> Result<Definition> {
    match pool.look_up(&table.name)? {
        Lookup::Table { definition, .. } => Ok(definition),
        Lookup::NoTable(_) => Err(Error::usage(format!("there is no table {}", table.name))),
    }
}

/// The columns that a partial update must list, also where it does not change them.
pub(in crate::server::warehouse) fn restated_columns(
    pool: &Pool,
    table: &Table,
) -> Result<Vec<usize>> {
    Ok(restated_in(
        pool.dialect(),
        table,
        &definition_of(pool, table)?,
    ))
}

fn restated_in(dialect: Dialect, table: &Table, definition: &Definition) -> Vec<usize> {
    let mut restated = Vec::new();
    for (index, column) in table.columns.iter().enumerate() {
        let name = &column.folded_name;

        // StarRocks computes such a default anew for a row that it updates, without a word.
        let is_filled_anew =
            column.fill == Fill::Generated && !matches!(column.ty, Type::Opaque { .. });
        let is_needed_by_starrocks =
            dialect == Dialect::StarRocks && (is_filled_anew || definition.sort_key.contains(name));

        if !column.generated && (is_needed_by_starrocks || definition.formula_names.contains(name))
        {
            restated.push(index);
        }
    }
    restated
}

/// Fails unless `insert`, which has a row of the step, would keep the columns that it lacks.
pub(super) fn vet(pool: &Pool, table: &Table, step: &Step<'_>, insert: &str) -> Result<()> {
    let definition = definition_of(pool, table)?;
    let obstacle = if pool.dialect() == Dialect::Doris {
        obstacle_on_doris(pool, table, &definition, insert)?
    } else {
        obstacle_on_starrocks(pool, table)?
    };
    if let Some(obstacle) = obstacle {
        let all = 0..table.columns.len();
        let kept = all.filter(|at| !table.columns[*at].generated && !step.columns.contains(at));
        return Err(refusal(table, &obstacle, &kept.collect::<Vec<_>>()));
    }

    let mut lacking = restated_in(pool.dialect(), table, &definition);
    lacking.retain(|column| !step.columns.contains(column));
    if !lacking.is_empty() {
        let obstacle = "the server needs these in every update, or else computes them anew";
        return Err(refusal(table, obstacle, &lacking));
    }
    Ok(())
}

fn refusal(table: &Table, obstacle: &str, kept: &[usize]) -> Error {
    let names: Vec<String> = kept
        .iter()
        .map(|at| format!("`{}`", table.columns[*at].name))
        .collect();
    Error::usage(format!(
        "{} cannot keep {} in an update, since {obstacle}; give those columns in the input too",
        table.name,
        names.join(", ")
    ))
}

fn obstacle_on_doris(
    pool: &Pool,
    table: &Table,
    definition: &Definition,
    insert: &str,
) -> Result<Option<String>> {
    if !definition.merges_on_write {
        return Ok(Some("it is not a merge-on-write table".into()));
    }
    if !definition.sort_key.is_empty() {
        return Ok(Some(
            "Doris has no partial update for a table with CLUSTER BY".into(),
        ));
    }

    let plan = pool.retrying(|session| {
        turn_on(session, NewKeys::Refused)?;
        session.query(&format!("EXPLAIN {insert}"))
    });
    match plan {
        // The plans of 2.0 and early 2.1 do not have the line. There the definition decides.
        Ok(plan) => {
            let is_whole = plan
                .iter()
                .any(|line| line.at(0).trim() == "IS_PARTIAL_UPDATE: false");
            Ok(is_whole.then(|| "Doris plans it as an update of whole rows".into()))
        }
        Err(error) if reply::is_unknown_variable(&error) => Ok(Some(
            "this version of Doris has no partial update in an INSERT".into(),
        )),
        Err(error) if error.says(&["partial update"]) => {
            Ok(Some(format!("the server answers: {}", error.summary())))
        }
        Err(error) => Err(error.during(&format!("update {}", table.name))),
    }
}

fn obstacle_on_starrocks(pool: &Pool, table: &Table) -> Result<Option<String>> {
    if table.model != Model::Primary {
        return Ok(Some("it is not a primary-key table".into()));
    }
    if pool
        .info
        .frontend_version()
        .is_some_and(|version| version >= [3, 3])
    {
        return Ok(None);
    }

    // A build without a number is known by this variable, which came with 3.4.
    match pool.query("SELECT @@insert_timeout") {
        Ok(_) => Ok(None),
        Err(error) if reply::is_unknown_variable(&error) => Ok(Some(
            "StarRocks before 3.3 has no partial update in an INSERT".into(),
        )),
        Err(error) => Err(error.during("ask for the server's version")),
    }
}
