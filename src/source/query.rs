//! The rows of a query on another server, MySQL-protocol or PostgreSQL.

use std::fmt::{self, Write};

use jiff::tz::{AmbiguousOffset, TimeZone};
use mysql::consts::ColumnType;
use mysql::prelude::{Protocol, Queryable};
use mysql::{Column, QueryResult, Value};
use xxhash_rust::xxh3::xxh3_64;

use super::Input;
use super::spool::Spool;
use crate::connection::{ConnectOptions, Dialer, Fault, Session};
use crate::error::{Error, Result};
use crate::progress::Watch;
use crate::record::{Field, Fields, Kind};
use crate::sql::lexer::Syntax;
use crate::sql::script::Template;
use crate::value::{date, spelling::Spelling};

/// A query whose rows are to be copied.
#[derive(Clone)]
#[non_exhaustive]
pub struct Query {
    /// The source: a `mysql://`, `doris://`, `starrocks://` or `postgres://` URL.
    pub url: String,
    /// The source's password, if the URL has none.
    pub password: Option<String>,
    /// One statement, with a `?` for each parameter.
    pub sql: String,
    /// Values for the `?` marks, always taken as data.
    pub params: Vec<String>,
}

impl Query {
    /// A query without parameters.
    pub fn new(url: impl Into<String>, sql: impl Into<String>) -> Self {
        Self { url: url.into(), password: None, sql: sql.into(), params: Vec::new() }
    }
}

impl fmt::Debug for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Query")
            .field("sql", &self.sql)
            .field("params", &self.params)
            .finish_non_exhaustive()
    }
}

/// Reads the whole result into a spool. The source's session gets the target's zone, so that
/// one `--param` marks the same instant on both sides.
pub(crate) fn fetch(
    query: &Query,
    target: &ConnectOptions,
    zone: Option<&TimeZone>,
    watch: &Watch,
) -> Result<Input> {
    let mut spool = Spool::new(watch)?;
    if query.url.starts_with("postgres") {
        #[cfg(feature = "postgres")]
        super::postgres::fetch(query, target.timeout, zone, &mut spool)?;
        #[cfg(not(feature = "postgres"))]
        return Err(Error::usage("this build lacks the `postgres` feature"));
    } else {
        let mut source = ConnectOptions::from_url(&query.url)?;
        source.password = source.password.or(query.password.clone());
        source.timeout = target.timeout;
        fetch_mysql(
            query,
            Dialer::reading(source, zone.cloned())?.session(),
            zone.is_some(),
            &mut spool,
        )?;
    }
    let identity = format!("{}\0{}", query.sql, query.params.join("\0"));
    spool.finish(format!("query_{:016x}", xxh3_64(identity.as_bytes())))
}

fn failed(fault: impl Into<Fault>) -> Error {
    fault.into().during("read the source")
}

fn fetch_mysql(
    query: &Query,
    mut session: Session,
    target_zone_known: bool,
    spool: &mut Spool<'_>,
) -> Result<()> {
    let template = Template::parse("--query", &query.sql, Syntax::MySql, &query.params)?;
    let (conn, server) = session.open().map_err(failed)?;
    let zone = server.zone.clone();
    if server.dialect.has_labels() {
        return drain(
            conn.query_iter(template.with_literals(&query.params)).map_err(failed)?,
            None,
            spool,
        );
    }
    // The text protocol prints a FLOAT to six digits; the binary one keeps them all.
    let params: Vec<Value> = query.params.iter().take(template.marks()).map(Value::from).collect();
    let result = conn.exec_iter(template.fill(|_| "?".into()), params).map_err(failed)?;
    let has_instants = result.columns().as_ref().iter().any(is_instant);
    if has_instants && zone.is_none() && target_zone_known {
        std::mem::forget(result);
        return Err(Error::usage(
            "the source's time zone is unknown, so its TIMESTAMP values cannot be placed; pass --timezone UTC",
        ));
    }
    drain(result, zone.as_ref(), spool)
}

fn is_instant(column: &Column) -> bool {
    matches!(
        column.column_type(),
        ColumnType::MYSQL_TYPE_TIMESTAMP | ColumnType::MYSQL_TYPE_TIMESTAMP2
    )
}

fn drain(
    mut result: QueryResult<'_, '_, '_, impl Protocol>,
    zone: Option<&TimeZone>,
    spool: &mut Spool<'_>,
) -> Result<()> {
    let columns = result.columns().as_ref().to_vec();
    if columns.is_empty() {
        return Err(Error::usage("--query returned no result set; it must be a SELECT"));
    }
    spool.names = columns.iter().map(|column| column.name_str().into_owned()).collect();
    let copied = result.by_ref().try_for_each(|row| {
        for (value, column) in row.map_err(failed)?.unwrap().into_iter().zip(&columns) {
            push(&mut spool.fields, value, column, zone).map_err(|reason| spool.fault(reason))?;
        }
        spool.end_record()
    });
    if copied.is_err() {
        // Dropping the result would read every remaining row first.
        std::mem::forget(result);
    }
    copied
}

fn push(
    fields: &mut Fields,
    value: Value,
    column: &Column,
    zone: Option<&TimeZone>,
) -> Result<(), String> {
    let ty = column.column_type();
    let (start, out) = (fields.text.len(), &mut fields.text);
    let written = match value {
        Value::NULL => {
            fields.push(Field::NULL);
            return Ok(());
        }
        Value::Bytes(bytes) if ty == ColumnType::MYSQL_TYPE_BIT => {
            write!(out, "{}", bytes.iter().fold(0_u64, |bits, byte| bits << 8 | u64::from(*byte)))
        }
        Value::Bytes(bytes) if ty.is_numeric_type() => {
            out.write_str(&String::from_utf8_lossy(&bytes))
        }
        Value::Bytes(bytes) => {
            fields.push_bytes(&bytes);
            return Ok(());
        }
        Value::Int(number) => write!(out, "{number}"),
        Value::UInt(number) => write!(out, "{number}"),
        Value::Float(number) => write!(out, "{number:?}"),
        Value::Double(number) => write!(out, "{number:?}"),
        Value::Date(year, month, day, ..) if ty == ColumnType::MYSQL_TYPE_DATE => {
            write!(out, "{year:04}-{month:02}-{day:02}")
        }
        Value::Date(year, month, day, hour, minute, second, micros) => {
            write!(
                out,
                "{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}{}",
                fraction(micros)
            )
        }
        Value::Time(negative, days, hours, minute, second, micros) => {
            let sign = if negative { "-" } else { "" };
            write!(
                out,
                "{sign}{:02}:{minute:02}:{second:02}{}",
                days * 24 + u32::from(hours),
                fraction(micros)
            )
        }
    };
    written.map_err(|fault| fault.to_string())?;
    if let Some(zone) = zone.filter(|_| is_instant(column))
        && let Ok(moment) = date::read(&out[start..], &mut Spelling::default())
    {
        let AmbiguousOffset::Unambiguous { offset } =
            zone.to_ambiguous_timestamp(moment.civil).offset()
        else {
            return Err(format!(
                "{} occurs twice in the source's time zone; pass --timezone UTC",
                &out[start..]
            ));
        };
        *out += &offset.to_string();
    }
    // As quoted text, a zero date can be named with `--null`.
    fields.end_field(if fields.text[start..].starts_with("0000-00-00") {
        Kind::Quoted
    } else {
        Kind::Exact
    });
    Ok(())
}

fn fraction(micros: u32) -> String {
    if micros == 0 { String::new() } else { format!(".{micros:06}") }
}
