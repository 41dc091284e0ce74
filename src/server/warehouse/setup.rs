//! The session that a load, or the source of a copy, needs on Doris and StarRocks.

use mysql::Conn;

use super::reply;
use crate::model::dialect::Dialect;
use crate::server::error::ServerError;
use crate::server::wire::session::{ask, query};
use crate::server::wire::{Dialer, ServerInfo};

/// Values go in as literals, so this clears the mode in which a backslash is no escape.
const SET_PLAIN_MODE: &str = "SET sql_mode='ONLY_FULL_GROUP_BY'";

/// Sets a variable that not every version has, and says whether this one does.
fn set_if_known(conn: &mut Conn, assignment: &str) -> Result<bool, ServerError> {
    match ask(conn, &format!("SET {assignment}"))? {
        None => Ok(true),
        Some(refusal) if reply::is_unknown_variable(&refusal) => Ok(false),
        Some(refusal) => Err(refusal),
    }
}

/// Every SELECT must be answered by the table itself, as it is now, and by all of it.
fn turn_off_stale_reads(conn: &mut Conn, dialect: Dialect) -> Result<(), ServerError> {
    // A materialized view may answer for its table, also when it is out of date.
    set_if_known(conn, "enable_materialized_view_rewrite=false")?;

    let others: &[&str] = match dialect {
        Dialect::Doris => &[
            "enable_dml_materialized_view_rewrite=false",
            // With the cache on, the frontend also tokenises every statement twice.
            "enable_sql_cache=false",
            // These pass over the rows of a damaged replica without a word.
            "skip_missing_version=false",
            "skip_bad_tablet=false",
        ],
        _ => &[],
    };
    for assignment in others {
        set_if_known(conn, assignment)?;
    }
    Ok(())
}

/// Sends one SET for each variable, since a failing one leaves the others half set.
pub(crate) fn prepare(
    conn: &mut Conn,
    dialer: &Dialer,
    server: &mut ServerInfo,
) -> Result<(), ServerError> {
    // Doris takes the larger of this and the insert's timeout, and holds an orphaned label that long.
    let seconds = dialer.options.timeout.as_secs();
    query(conn, &format!("SET query_timeout={seconds}"))?;

    // A global limit would cut a result short without a word.
    set_if_known(conn, "sql_select_limit=9223372036854775807")?;
    turn_off_stale_reads(conn, server.dialect)?;
    if dialer.is_source {
        return prepare_source(conn, server);
    }

    query(conn, "SET enable_insert_strict=true")?;
    set_if_known(conn, &format!("insert_timeout={seconds}"))?;
    set_if_known(conn, "insert_max_filter_ratio=0")?;
    if server.dialect == Dialect::StarRocks {
        prepare_starrocks(conn, seconds, server)
    } else {
        prepare_doris(conn, seconds, server)
    }
}

fn prepare_source(conn: &mut Conn, server: &mut ServerInfo) -> Result<(), ServerError> {
    if server.dialect == Dialect::Doris {
        set_if_known(conn, "default_order_by_limit=-1")?;
        server.is_doris_4 = ask(conn, "SELECT @@enable_strict_cast")?.is_none();
    }

    query(conn, SET_PLAIN_MODE)?;
    Ok(())
}

/// Without these modes, a cast that fails on a backend stores NULL. Returns false if the server is
/// too old for them.
fn set_strict_mode(conn: &mut Conn) -> Result<bool, ServerError> {
    for modes in [
        "ALLOW_THROW_EXCEPTION,ERROR_IF_OVERFLOW",
        "ALLOW_THROW_EXCEPTION",
    ] {
        if ask(conn, &format!("SET sql_mode='ONLY_FULL_GROUP_BY,{modes}'"))?.is_none() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn prepare_starrocks(
    conn: &mut Conn,
    seconds: u64,
    server: &mut ServerInfo,
) -> Result<(), ServerError> {
    if !set_strict_mode(conn)? {
        query(conn, SET_PLAIN_MODE)?;
        server.is_starrocks_2 = true;
    }

    for assignment in [
        "sql_dialect='StarRocks'",
        "new_planner_optimize_timeout=60000",
        "dynamic_overwrite=false",
        // Otherwise a job may be listed as finished while its rows cannot be read.
        &format!("tx_visible_wait_timeout={seconds}"),
    ] {
        set_if_known(conn, assignment)?;
    }
    Ok(())
}

fn prepare_doris(
    conn: &mut Conn,
    seconds: u64,
    server: &mut ServerInfo,
) -> Result<(), ServerError> {
    query(conn, SET_PLAIN_MODE)?;

    for assignment in [
        // Group commit ignores the label.
        "group_commit='off_mode'",
        "enable_insert_value_auto_cast=false",
        "enable_unique_key_partial_update=false",
        "enable_auto_create_when_overwrite=true",
        &format!("nereids_timeout_second={seconds}"),
    ] {
        set_if_known(conn, assignment)?;
    }

    server.is_doris_4 = set_if_known(conn, "enable_strict_cast=true")?;
    Ok(())
}
