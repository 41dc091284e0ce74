//! Finds out what a new connection is talking to, and sets the session that it needs.

use jiff::Timestamp;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use mysql::Conn;

use super::session::query;
use super::{Dialer, Fault};
use crate::dialect::Dialect;
use crate::sql::quote;

#[derive(Clone, Debug)]
pub(crate) struct ServerInfo {
    pub(crate) dialect: Dialect,
    pub(crate) version: String,
    /// The longest statement that the server takes.
    pub(crate) max_statement: u64,
    /// The session's zone, unless the server knows it only by an abbreviation.
    pub(crate) zone: Option<TimeZone>,
    /// Doris stores NaN and the infinities from 4.0, and NULL in their place before.
    pub(crate) stores_non_finite: bool,
}

pub(super) fn zone_named(name: &str) -> Option<TimeZone> {
    DateTimeParser::new().parse_time_zone(name).ok()
}

/// Turns the server's refusal into a value, and leaves a failed connection an error.
fn ask(conn: &mut Conn, sql: &str) -> Result<Option<Fault>, Fault> {
    match query(conn, sql) {
        Ok(_) => Ok(None),
        Err(refusal @ Fault::Server { .. }) => Ok(Some(refusal)),
        Err(fault) => Err(fault),
    }
}

/// Sets a variable that not every version has, and says whether this one does.
fn set_if_known(conn: &mut Conn, assignment: &str) -> Result<bool, Fault> {
    match ask(conn, &format!("SET {assignment}"))? {
        None => Ok(true),
        Some(refusal) if refusal.says(&["unknown system variable"]) => Ok(false),
        Some(refusal) => Err(refusal),
    }
}

/// Neither version string names StarRocks, and vendors rename Doris. But only those two have
/// strict inserts, and only Doris words its errors with `errCode`.
fn detect(conn: &mut Conn, version: &str, comment: &str) -> Result<Dialect, Fault> {
    Ok(if comment.to_lowercase().contains("doris") {
        Dialect::Doris
    } else if version.contains("MariaDB") {
        Dialect::MariaDb
    } else if ask(conn, "SELECT @@enable_insert_strict")?.is_some() {
        Dialect::MySql
    } else if ask(conn, "SELECT @@no_such_variable")?
        .is_some_and(|refusal| refusal.says(&["errcode = "]))
    {
        Dialect::Doris
    } else {
        Dialect::StarRocks
    })
}

pub(super) fn prepare(conn: &mut Conn, dialer: &Dialer) -> Result<ServerInfo, Fault> {
    let about = query(
        conn,
        "SELECT @@version, @@version_comment, @@max_allowed_packet, @@time_zone, @@system_time_zone",
    )?;
    let dialect = detect(conn, about.first(0), about.first(1))?;
    let packet: u64 = about.first(2).parse().unwrap_or(1 << 20);
    let mut server = ServerInfo {
        dialect,
        version: about.first(0).to_owned(),
        // On a frontend the variable is only a hint, and one packet is the safe size.
        max_statement: if dialect.has_labels() { 16 << 20 } else { packet } - 64,
        zone: server_zone(dialect, about.first(3), about.first(4)),
        stores_non_finite: false,
    };
    query(conn, "SET NAMES utf8mb4")?;
    let seconds = dialer.options.timeout.as_secs();
    if dialer.reading {
        prepare_reading(conn, dialect, seconds)?;
    } else if dialect.has_labels() {
        server.stores_non_finite = prepare_frontend(conn, dialect, seconds)?;
    } else {
        query(
            conn,
            &format!(
                "SET sql_mode='STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ZERO_DATE,NO_ZERO_IN_DATE,\
                 ERROR_FOR_DIVISION_BY_ZERO,NO_ENGINE_SUBSTITUTION', autocommit=1, sql_notes=1, \
                 sql_quote_show_create=1, sql_select_limit=18446744073709551615, wait_timeout=28800, \
                 lock_wait_timeout={seconds}, innodb_lock_wait_timeout={seconds}"
            ),
        )?;
    }
    if let Some(zone) = &dialer.zone {
        server.zone = Some(set_zone(conn, zone)?);
    }
    Ok(server)
}

fn prepare_reading(conn: &mut Conn, dialect: Dialect, seconds: u64) -> Result<(), Fault> {
    if dialect.has_labels() {
        // Parameters go in as literals there, so backslashes must be escapes.
        query(conn, "SET sql_mode='ONLY_FULL_GROUP_BY'")?;
        query(conn, &format!("SET query_timeout={seconds}"))?;
    }
    Ok(())
}

/// One SET for each variable, since a failing one leaves the others half set.
fn prepare_frontend(conn: &mut Conn, dialect: Dialect, seconds: u64) -> Result<bool, Fault> {
    query(conn, "SET enable_insert_strict=true")?;
    // Doris takes the larger of the two timeouts, and an orphaned label is held that long.
    query(conn, &format!("SET query_timeout={seconds}"))?;
    set_if_known(conn, &format!("insert_timeout={seconds}"))?;
    set_if_known(conn, "insert_max_filter_ratio=0")?;
    if dialect == Dialect::StarRocks {
        // Without this mode, a cast that fails on a backend stores NULL.
        query(conn, "SET sql_mode='ONLY_FULL_GROUP_BY,ALLOW_THROW_EXCEPTION'")?;
        for assignment in [
            "sql_dialect='StarRocks'",
            "new_planner_optimize_timeout=60000",
            "dynamic_overwrite=false",
        ] {
            set_if_known(conn, assignment)?;
        }
        return Ok(false);
    }
    query(conn, "SET sql_mode='ONLY_FULL_GROUP_BY'")?;
    for assignment in [
        // Group commit ignores the label.
        "group_commit='off_mode'",
        // With the cache on, the frontend tokenises every statement twice.
        "enable_sql_cache=false",
        "enable_insert_value_auto_cast=false",
        "enable_unique_key_partial_update=false",
        "enable_auto_create_when_overwrite=true",
    ] {
        set_if_known(conn, assignment)?;
    }
    set_if_known(conn, "enable_strict_cast=true")
}

/// An abbreviation such as CST or GMT does not tell the zone, nor its summer time.
fn server_zone(dialect: Dialect, session: &str, system: &str) -> Option<TimeZone> {
    match session {
        "SYSTEM" => (system == "UTC").then_some(TimeZone::UTC),
        "CST" if dialect.has_labels() => zone_named("Asia/Shanghai"),
        name => zone_named(name),
    }
}

/// Returns the zone that the session ends up in: MySQL often has no table of zone names,
/// and then gets the zone's present offset.
fn set_zone(conn: &mut Conn, zone: &TimeZone) -> Result<TimeZone, Fault> {
    if let Some(name) = zone.iana_name()
        && ask(conn, &format!("SET time_zone={}", quote::string(name)))?.is_none()
    {
        return Ok(zone.clone());
    }
    let now = Timestamp::now().to_zoned_datetime(zone.clone());
    query(conn, &format!("SET time_zone='{}'", now.strftime("%:z")))?;
    Ok(TimeZone::fixed(now.offset()))
}
