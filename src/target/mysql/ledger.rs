//! The table of receipts on MySQL and MariaDB.
//!
//! In format 1 a row is a label and its load's name. In format 2 the name is JSON: for a label, its
//! [`Details`], and for a row whose label starts with `rf2_`, an entry. Recording needs only INSERT.

use std::borrow::Cow;

use mysql::Value;
use serde::{Deserialize, Serialize};

use super::reply::NOT_SUPPORTED;
use crate::error::{Error, Result};
use crate::progress::Event;
use crate::rerun::history::{Entry, History, Note};
use crate::rerun::label::{Base36, Label};
use crate::schema::TableName;
use crate::target::SCRATCH_PREFIX;
use crate::target::wire::{Fault, Server, quote};

const LEDGER: &str = "rowferry_labels";
const DDL: &str = include_str!("../../../sql/ledger.sql");
/// Well under the smallest usual `max_allowed_packet`.
const STATEMENT_BYTES: usize = 512 << 10;
/// Waits for a commit in flight, and sees it.
pub(super) const LOCKING: &str = " LOCK IN SHARE MODE";

#[derive(Serialize, Deserialize)]
struct Details<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    path: u64,
    columns: Option<Vec<u32>>,
    /// 0 for rows that were found in the table.
    batches: u32,
}

pub(super) fn unusable(server: &Server, table: &TableName, fault: Fault) -> Error {
    let action = format!("keep receipts in {}", of(table));
    match server.is_denied(&fault) {
        true => Error::server(
            action,
            format!(
                "{fault}; have it created from rowferry's sql/ledger.sql, with SELECT and INSERT on it granted to this account"
            ),
        ),
        false => fault.during(&action),
    }
}

/// A scratch table has a ledger of its own.
pub(super) fn of(table: &TableName) -> TableName {
    match table.table.starts_with(SCRATCH_PREFIX) {
        true => table.sibling(&format!("{}_labels", table.table)),
        false => table.sibling(LEDGER),
    }
}

fn name(table: &TableName) -> String {
    quote::table(&of(table))
}

fn json(value: &impl Serialize) -> String {
    quote::string(&serde_json::to_string(value).unwrap_or_default())
}

/// A receipt's label and name, as SQL.
pub(super) fn receipt_row(label: &Label, note: &Note, batches: u32) -> String {
    let details = Details {
        name: note.name.as_str().into(),
        path: note.path,
        columns: note.columns.clone(),
        batches,
    };
    format!("'{label}',{}", json(&details))
}

/// Its label has the stamp where a receipt's has it.
pub(super) fn void_row(before: u64) -> String {
    format!("'rf2_void_g{}_',{}", Base36(before), json(&Entry::Void { before }))
}

pub(super) fn inserts(verb: &str, table: &TableName, rows: &[String]) -> Vec<String> {
    let (head, target) = (
        format!("{verb} {} (target,format,label,name) VALUES ", name(table)),
        quote::string(&table.table),
    );
    let longest = rows.iter().map(|row| row.len() + target.len()).max().unwrap_or(1);
    let statement = |rows: &[String]| {
        let tuples: Vec<String> = rows.iter().map(|row| format!("({target},2,{row})")).collect();
        head.clone() + &tuples.join(",")
    };
    rows.chunks((STATEMENT_BYTES / longest).max(1)).map(statement).collect()
}

pub(super) fn create(server: &Server, table: &TableName) -> Result<()> {
    server
        .query(&DDL.replace(LEDGER, &name(table)))
        .map(drop)
        .map_err(|fault| unusable(server, table, fault))
}

/// Deletes the rows that a void has made worthless, if the account may. The loads that follow a
/// void in its own run have its stamp.
pub(super) fn prune(server: &Server, table: &TableName, stamp: u64) {
    _ = server.query(&pruning(table, stamp));
}

pub(super) fn pruning(table: &TableName, stamp: u64) -> String {
    let (ledger, target) = (name(table), quote::string(&table.table));
    format!(
        r"DELETE FROM {ledger} WHERE target = {target} AND label NOT LIKE '%\__{}\_%'",
        Base36(stamp)
    )
}

fn apply(history: &mut History, row: &[Value]) -> Option<()> {
    let text = |index: usize| match row.get(index)? {
        Value::Bytes(bytes) => std::str::from_utf8(bytes).ok(),
        _ => None,
    };
    let (label, name) = (text(0)?, text(2)?);
    let details = match text(1)? {
        "1" => Details { name: name.into(), path: 0, columns: None, batches: 1 },
        "2" if label.starts_with("rf2_") => {
            return serde_json::from_str(name).ok().map(|entry| history.apply(entry));
        }
        "2" => serde_json::from_str(name).ok()?,
        _ => return None,
    };
    let label: Label = label.parse().ok()?;
    let note = Note {
        label: label.clone(),
        name: details.name.into_owned(),
        path: details.path,
        columns: details.columns,
    };
    history.note(note, text(3).and_then(|seconds| seconds.parse().ok()).unwrap_or(1));
    history.apply(Entry::Loaded { receipts: vec![(label, details.batches)] });
    Some(())
}

/// Adds the table's rows to a copy of `blank`. `None` if there is no ledger yet.
pub(super) fn read(
    server: &Server,
    table: &TableName,
    blank: &History,
    locking: &str,
) -> Result<Option<History>> {
    let (ledger, target) = (name(table), quote::string(&table.table));
    let sql = format!(
        "SELECT label, format, name, UNIX_TIMESTAMP(loaded_at) FROM {ledger} WHERE target = {target}{locking}"
    );
    let read = server.retrying(|session| {
        let (mut history, mut is_readable) = (blank.clone(), true);
        session.stream(&sql, &mut |row| {
            is_readable = apply(&mut history, row).is_some();
            is_readable
        })?;
        Ok(is_readable.then_some(history))
    });
    match read {
        Ok(None) => Err(Error::server(
            format!("read {ledger}"),
            "it has rows from a newer release of rowferry",
        )),
        Err(fault) if server.is_missing(&fault) => Ok(None),
        Err(fault) if fault.code() == Some(NOT_SUPPORTED) && !locking.is_empty() => {
            server.hooks.tell(Event::Warning(
                "this server has no shared locks, so a run that starts while a killed one's last commit is still on its way may not see it; wait a moment before a rerun",
            ));
            self::read(server, table, blank, "")
        }
        read => read.map_err(|fault| unusable(server, table, fault)),
    }
}
