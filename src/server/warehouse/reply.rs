//! The one place that turns a server's reply to a write into an outcome.
//!
//! Frontends give nearly every error the same code, so theirs are told apart by their words.
//! Whatever is not recognised is `Unknown`, never a failure: an error can follow a commit.

use super::labels;
use crate::server::error::{Kind, Meaning, ServerError};
use crate::server::journal::server::{LabelState, Reply};
use crate::server::wire::Done;

/// The reply to a DELETE or a TRUNCATE, which takes no label of ours.
pub(super) enum ChangeReply {
    Visible,
    /// It has no transaction. That is so for a TRUNCATE, and for a DELETE that finds no partition
    /// with readable rows.
    Done,
    /// Readers still see the old rows.
    Committed {
        transaction: Option<u64>,
    },
    /// Nothing was changed.
    Refused(ServerError),
    /// It may have committed, or may yet commit.
    Unknown(ServerError),
}

/// A backend has refused rows, within the transaction of the label.
const FILTERED: [&str; 8] = [
    "can't append new rows in partial update",
    "expr evaluate meet error",
    "primary key size exceed",
    "insert has filtered data",
    "too many filtered",
    "data_quality_error",
    "encountered unqualified data",
    "first_error_msg:",
];
/// The frontend has refused a value, perhaps before it looked at the label.
const BAD_VALUE: [&str; 12] = [
    "can't cast",
    "can not cast",
    "cannot cast",
    "parse number fail",
    "date/datetime literal [",
    "invalid precision and scale",
    "invalid number format",
    "number out of range[",
    "invalid literal:",
    "is overflow",
    "incompatible return t",
    "invalid jsonb literal",
];
/// The cause may pass.
const BUSY: [&str; 25] = [
    "no backend available",
    "has no queryable replicas",
    "tablet lost replicas",
    "nereids cost too much time",
    "available backend num is 0",
    "available backends: []",
    "alive backend is []",
    "[e-235]",
    "version count: ",
    "too many versions",
    "too large compaction score",
    "current running txns on db",
    "mem_limit_exceeded",
    "no memory available",
    "memory limit exceeded",
    "mem usage has exceed",
    "memory of process exceed",
    "planner use long time",
    "failed to acquire lock",
    "no alive backend",
    "no available backend",
    "backend node not found",
    "failed to get master client",
    "master fe is not ready",
    "node catalog is not ready",
];
const MISSING: [&str; 7] = [
    "unknown table",
    "unknown database",
    "does not exist",
    "doesn't exist",
    "is not found",
    "table not found",
    "doesn't match, expected",
];
const DENIED: [&str; 3] = ["access denied", "command denied", "permission denied: user"];
const BAD_SYNTAX: [&str; 5] = [
    "syntax error",
    "sql syntax",
    "mismatched input",
    "no viable alternative",
    "extraneous input",
];
/// The statement does not suit the table, and never will.
const WRONG_STATEMENT: [&str; 19] = [
    "partial update should",
    "do partial update",
    "partial update on table with sort key",
    "unknown column",
    "unknown partition",
    "exceeds quota",
    "exceeded the maximum",
    "exceeds maximum length",
    "label format error",
    "not an olap table",
    "only support insert into",
    "has no default value",
    "must be explicitly mentioned",
    "need to specify the sequence column",
    "missing key columns",
    "with empty partition",
    "can not found function",
    "no matching function",
    "cannot be resolved",
];

/// A DELETE whose condition the table's model does not allow.
const WRONG_CONDITION: [&str; 15] = [
    "expr of binary predicate should be",
    "expr of in predicate should be",
    "expr of is_null predicate should be",
    "child of in predicate should be",
    "element num of in predicate",
    "where clause only supports",
    "where clause is not set",
    "delete command must contain filter",
    "delete all rows is forbidden",
    "type is float or double",
    "delete predicate on value column",
    "can not apply delete condition",
    "unsupported delete condition",
    "not exist in index",
    "is not key column",
];
/// An administrator's rule forbids the statement.
const BLOCKED: [&str; 3] = [
    "sql block rule",
    "this sql is in blacklist",
    "limit of number of olap table partitions",
];

/// One reply may hold the words of several kinds. The first of them counts, and the reply may
/// pass whatever else it says.
pub(super) fn classify(error: &ServerError) -> Meaning {
    let may_pass = error.says(&BUSY);
    let kind = if error.says(&DENIED) {
        Kind::Denied
    } else if error.says(&MISSING) {
        Kind::Missing
    } else if says_it_exists(error) {
        Kind::Exists
    } else if error.says(&BAD_VALUE) || error.says(&FILTERED) {
        Kind::Refused
    } else if may_pass {
        Kind::Busy
    } else {
        Kind::Other
    };
    Meaning { kind, may_pass }
}

pub(super) fn says_it_exists(error: &ServerError) -> bool {
    error.says(&["already exists", "duplicate key name"])
}

pub(super) fn lacks_backends(fault: &ServerError) -> bool {
    fault.says(&[
        "replication num should be less",
        "failed to find enough",
        "backends for policy",
    ])
}

pub(super) fn is_bad_syntax(fault: &ServerError) -> bool {
    fault.says(&BAD_SYNTAX)
}

pub(super) fn is_unknown_variable(fault: &ServerError) -> bool {
    fault.says(&["unknown system variable"])
}

pub(super) fn is_blocked(fault: &ServerError) -> bool {
    fault.says(&BLOCKED)
}

/// Doris before 3.0 takes no DELETE in a transaction, and in cloud mode not on every table.
pub(super) fn is_refused_in_transaction(fault: &ServerError) -> bool {
    fault.says(&[
        "this is in a transaction",
        "transaction load is not supported",
    ])
}

/// Whether the statement is a part of the open transaction of this label.
pub(super) fn is_within_transaction(done: &Done, label: &str) -> bool {
    info_value(&done.info, "label") == Some(label)
        && info_value(&done.info, "status") == Some("PREPARE")
}

pub(super) fn has_no_transaction(done: &Done) -> bool {
    info_value(&done.info, "txnId") == Some("-1")
}

fn transaction_id(done: &Done) -> Option<u64> {
    info_value(&done.info, "txnId")?.parse().ok()
}

/// The value of `'key':'value'` in a frontend's info string.
fn info_value<'a>(info: &'a str, key: &str) -> Option<&'a str> {
    let (_, rest) = info.split_once(&format!("'{key}':'"))?;
    rest.split('\'').next()
}

/// The reply to a DELETE or a TRUNCATE.
pub(super) fn of_change(said: Result<Done, ServerError>) -> ChangeReply {
    match said {
        Ok(done) => of_done_change(&done),
        Err(fault) => match of_error(&fault, "") {
            Reply::Committed { .. } => ChangeReply::Committed { transaction: None },
            Reply::Fatal | Reply::Transient | Reply::Refused { .. } => ChangeReply::Refused(fault),
            Reply::Held(_) | Reply::Unlabelled | Reply::Unknown => ChangeReply::Unknown(fault),
        },
    }
}

fn of_done_change(done: &Done) -> ChangeReply {
    if done.info.is_empty() || has_no_transaction(done) {
        return ChangeReply::Done;
    }
    match info_value(&done.info, "status") {
        None | Some("VISIBLE") => ChangeReply::Visible,
        Some(_) => ChangeReply::Committed {
            transaction: transaction_id(done),
        },
    }
}

/// The reply to an INSERT under `label`.
pub(super) fn of_labelled(said: &Result<Done, ServerError>, label: &str) -> Reply {
    match said {
        Ok(done) => of_done(done, label),
        Err(fault) => of_error(fault, label),
    }
}

fn of_done(done: &Done, label: &str) -> Reply {
    let status = info_value(&done.info, "status");
    let has_our_label = info_value(&done.info, "label") == Some(label);
    if !has_our_label || !matches!(status, Some("VISIBLE" | "COMMITTED")) {
        return Reply::Unlabelled;
    }

    Reply::Committed {
        visible: status == Some("VISIBLE"),
        stored: Some(done.affected),
        transaction: transaction_id(done),
    }
}

/// What an error means for a write under `label`.
pub(super) fn of_error(fault: &ServerError, label: &str) -> Reply {
    match fault.kind {
        Kind::Unreachable { lasting: true } => return Reply::Fatal,
        Kind::Unreachable { lasting: false } => return Reply::Transient,
        Kind::MayHaveRun => return Reply::Unknown,
        _ => {}
    }

    // A refusal quotes the user's value, which may hold any of the words below.
    if fault.says(&BAD_VALUE) {
        return Reply::Refused {
            in_transaction: false,
        };
    }
    if fault.says(&FILTERED) {
        return Reply::Refused {
            in_transaction: true,
        };
    }

    // An error that names our label as used is never a commit of ours, whatever words follow.
    if let Some((_, rest)) = fault
        .message
        .rsplit_once(&format!("Label [{label}] has already been used"))
    {
        return Reply::Held(state_of_holder(rest));
    }
    if fault
        .summary()
        .to_lowercase()
        .starts_with("transaction commit successfully, but")
    {
        return Reply::Committed {
            visible: false,
            stored: None,
            transaction: None,
        };
    }

    if fault.says(&BUSY) {
        Reply::Transient
    } else if is_lasting(fault) {
        Reply::Fatal
    } else {
        Reply::Unknown
    }
}

fn is_lasting(fault: &ServerError) -> bool {
    // "Transaction does not exist" and the like may follow a commit.
    let is_missing = fault.says(&MISSING) && !fault.says(&["transaction", "txn", "tablet"]);
    is_missing
        || fault.says(&DENIED)
        || fault.says(&BAD_SYNTAX)
        || fault.says(&WRONG_STATEMENT)
        || fault.says(&WRONG_CONDITION)
        || fault.says(&BLOCKED)
}

/// Reads what follows the refusal of a label, such as `, relate to txn [6], status [VISIBLE].`
/// Doris in cloud mode spells the last part as `status=[TXN_STATUS_VISIBLE]`.
fn state_of_holder(rest: &str) -> Option<LabelState> {
    let from_id = rest.strip_prefix(", relate to txn [")?;
    let after_id = from_id.trim_start_matches(|c: char| c.is_ascii_digit());

    let openings = ["], status [", "], status=[TXN_STATUS_"];
    let from_status = openings
        .iter()
        .find_map(|opening| after_id.strip_prefix(opening))?;
    let status = from_status
        .trim_end()
        .trim_end_matches('.')
        .strip_suffix(']')?;
    labels::state_of_status(status)
}
