//! The source of a copy, on a server that speaks the MySQL protocol.

use std::fmt::Write;

use jiff::tz::{AmbiguousOffset, TimeZone};
use mysql::consts::ColumnType;
use mysql::prelude::{Protocol, Queryable};
use mysql::{Column, QueryResult, Value};

use super::{ConnectOptions, Dialer, Fault, quote};
use crate::error::{Error, Result};
use crate::record::{Field, Fields, Kind};
use crate::source::query::Query;
use crate::source::spool::Spool;
use crate::sql::lexer::Syntax;
use crate::sql::script::Template;
use crate::target::Features;
use crate::value::{date, spelling::Spelling};

fn failed(fault: impl Into<Fault>) -> Error {
    fault.into().during("read the source")
}

pub(crate) fn fetch(query: &Query, target: &Features, spool: &mut Spool<'_>) -> Result<()> {
    let mut source = ConnectOptions::from_url(&query.url)?;
    source.password = source.password.or(query.password.clone());
    source.timeout = target.timeout;
    let mut session = Dialer::for_source(source, target.zone.clone())?.session();
    let template = Template::parse("--query", &query.sql, Syntax::Backslashes, &query.params)?;
    let (conn, server) = session.open().map_err(failed)?;
    let zone = server.zone.clone();
    if server.dialect.is_warehouse() {
        return drain(
            conn.query_iter(quote::filled(&template, &query.params)).map_err(failed)?,
            None,
            spool,
        );
    }
    // The text protocol prints a FLOAT to six digits; the binary one keeps them all.
    let params: Vec<Value> = query.params.iter().take(template.marks()).map(Value::from).collect();
    let result = conn.exec_iter(template.fill(|_| "?".into()), params).map_err(failed)?;
    let has_instants = result.columns().as_ref().iter().any(is_instant);
    if has_instants && zone.is_none() && target.zone.is_some() {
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
