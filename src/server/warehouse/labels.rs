//! What Doris and StarRocks will say about labels. "Denied" and "not listed" prove nothing.

use std::collections::HashMap;

use jiff::civil::DateTime;

use crate::model::dialect::Dialect;
use crate::model::schema::TableName;
use crate::receipts::label::TableTag;
use crate::server::journal::server::{LabelState, Listing};
use crate::server::wire::{Pool, Row, Rows, quote};

/// The shortest that a frontend waits for a commit to be readable.
const PUBLISH_WAIT_SECONDS: i64 = 10;

/// Follows the table's tag in the label of a transaction that was opened with BEGIN. No other label
/// of ours has this character.
const TRANSACTION_MARK: &str = "-";

/// Doris lists the job of such a transaction as finished once its INSERT has run, even if it is then
/// rolled back. So its label must show that it is one.
pub(super) fn for_transaction(table: &TableName, label: &str) -> String {
    let prefix = TableTag::of(&table.table).prefix();
    label.replacen(&prefix, &format!("{prefix}{TRANSACTION_MARK}"), 1)
}

/// A new label for changes by key. It cannot follow from the rows, as a receipt does, since the same
/// change may be needed again.
pub(super) fn for_change(table: &TableName) -> String {
    let prefix = TableTag::of(&table.table).prefix();
    format!("{prefix}change_{:032x}", fastrand::u128(..))
}

/// The labels of this table's loads.
pub(super) fn list(pool: &Pool, table: &TableName) -> Listing {
    // On StarRocks, LIKE is a plain substring match.
    let mut pattern = TableTag::of(&table.table).prefix();
    if pool.dialect() == Dialect::Doris {
        pattern.push('%');
    }
    look_up(
        pool,
        table.database(),
        &format!("LIKE {}", quote::string(&pattern)),
    )
}

pub(super) fn state(pool: &Pool, database: &str, label: &str) -> Option<LabelState> {
    let listing = look_up(pool, database, &format!("= {}", quote::string(label)));
    listing.states.get(label).copied()
}

pub(super) fn transaction_state(pool: &Pool, database: &str, id: u64) -> Option<LabelState> {
    let sql = format!(
        "SHOW TRANSACTION FROM {} WHERE id = {id}",
        quote::name(database)
    );
    let rows = pool.query(&sql).ok()?;
    state_of_transaction(rows.iter().next()?)
}

/// `condition` is about the label.
fn look_up(pool: &Pool, database: &str, condition: &str) -> Listing {
    let database = quote::name(database);
    let dialect = pool.dialect();
    if dialect == Dialect::Doris
        && let Ok(rows) = pool.query(&format!(
            "SHOW TRANSACTION FROM {database} WHERE label {condition}"
        ))
    {
        return Listing {
            states: states_by_label(&rows, state_of_transaction),
            is_complete: true,
        };
    }

    // Older Doris lists inserts here too, for accounts that may not use SHOW TRANSACTION.
    let Ok(jobs) = pool.query(&format!(
        "SHOW LOAD FROM {database} WHERE LABEL {condition}"
    )) else {
        return Listing::default();
    };
    Listing {
        states: states_by_label(&jobs, |job| state_of_job(job, dialect)),
        is_complete: dialect != Dialect::Doris,
    }
}

/// Where one label has several attempts, the one that has come furthest counts.
fn states_by_label(
    rows: &Rows,
    state_of: impl Fn(Row<'_>) -> Option<LabelState>,
) -> HashMap<String, LabelState> {
    let mut states = HashMap::new();
    for row in rows.iter() {
        if let Some(state) = state_of(row) {
            let known = states.entry(row.get("Label").to_owned()).or_insert(state);
            *known = state.max(*known);
        }
    }
    states
}

/// Reads the server's word for how a transaction stands.
pub(super) fn state_of_status(status: &str) -> Option<LabelState> {
    match status {
        "ABORTED" => Some(LabelState::Aborted),
        "PREPARE" | "PREPARED" | "PRECOMMITTED" => Some(LabelState::Running),
        "COMMITTED" => Some(LabelState::Committed),
        "VISIBLE" => Some(LabelState::Visible),
        _ => None,
    }
}

fn state_of_transaction(row: Row<'_>) -> Option<LabelState> {
    state_of_status(row.get("TransactionStatus"))
}

fn state_of_job(job: Row<'_>, dialect: Dialect) -> Option<LabelState> {
    if job.get("Label").contains(TRANSACTION_MARK) {
        return None;
    }

    // A job is marked finished once it is readable, or once the wait for that has run out. So one
    // that finished well within the wait is readable.
    let state = job.get("State");
    if state == "FINISHED" {
        let was_quick = seconds_taken(job).is_some_and(|taken| 2 * taken < publish_wait(job));
        return Some(if was_quick {
            LabelState::Visible
        } else {
            LabelState::Finished
        });
    }

    // Of an insert's job on Doris, only that it has finished can be trusted.
    if dialect == Dialect::Doris {
        return None;
    }
    Some(if state == "CANCELLED" {
        LabelState::Aborted
    } else {
        LabelState::Running
    })
}

fn seconds_taken(job: Row<'_>) -> Option<i64> {
    let created: DateTime = job.get("CreateTime").parse().ok()?;
    let finished: DateTime = job.get("LoadFinishTime").parse().ok()?;
    Some(finished.duration_since(created).as_secs())
}

/// The job's own timeout may have cut the wait short.
fn publish_wait(job: Row<'_>) -> i64 {
    let after_name = job.get("TaskInfo").split("timeout(s):").nth(1);
    let timeout = after_name.and_then(|rest| rest.split(';').next()?.trim().parse::<i64>().ok());
    timeout.map_or(PUBLISH_WAIT_SECONDS, |timeout| {
        timeout.min(PUBLISH_WAIT_SECONDS)
    })
}
