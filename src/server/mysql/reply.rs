//! What an error of MySQL or MariaDB means. Messages may be in any language, so only codes count.

use crate::server::batch::CommitError;
use crate::server::error::{Kind, Meaning, ServerError};
use crate::server::ledger::{Cause, Setback};
use crate::server::wire::Flavor;

pub(super) const DUPLICATE_KEY: u16 = 1062;
pub(super) const NOT_SUPPORTED: u16 = 1235;
/// Something deprecated, and a statement that is unsafe for the binary log: neither is about data.
pub(super) const HARMLESS_WARNINGS: [&str; 2] = ["1287", "1592"];

/// No access to a database, a login, a table or a column, or the lack of a global privilege.
const DENIED: [u16; 5] = [1044, 1045, 1142, 1143, 1227];
/// No such database, and no such table.
const MISSING: [u16; 2] = [1049, 1146];
/// Too many connections, shutdowns, lock timeouts, deadlocks and killed connections.
const BUSY: [u16; 7] = [1040, 1047, 1053, 1205, 1213, 1927, 4031];
/// A database, table, column, index, routine, trigger, event or foreign key is there already.
const EXISTS: [u16; 8] = [1007, 1050, 1060, 1061, 1304, 1359, 1537, 1826];

/// No default, a wrong value, no partition for a row, or a failed CHECK.
const REFUSED: [u16; 7] = [1364, 1366, 1411, 1526, 1748, 3819, 4025];
/// A warning made an error, bad data, a broken constraint, and a trigger's SIGNAL.
const REFUSED_STATES: [&str; 4] = ["01", "22", "23", "45"];

/// A full table, a server or a transaction that only reads, and a partition that is not there.
const FATAL: [u16; 5] = [1114, 1290, 1735, 1747, 1792];
/// A wrong number of values, a refused login, and a statement that is wrong or not allowed.
const FATAL_STATES: [&str; 3] = ["21", "28", "42"];

pub(in crate::server) static FLAVOR: Flavor = Flavor::plain(classify);

pub(super) fn has_number(error: &ServerError, numbers: &[u16]) -> bool {
    error
        .number()
        .is_some_and(|number| numbers.contains(&number))
}

fn classify(error: &ServerError) -> Meaning {
    let kind = if has_number(error, &DENIED) {
        Kind::Denied
    } else if has_number(error, &MISSING) {
        Kind::Missing
    } else if has_number(error, &BUSY) {
        Kind::Busy
    } else if has_number(error, &EXISTS) {
        Kind::Exists
    } else if error.number() == Some(DUPLICATE_KEY) {
        Kind::Duplicate
    } else if refuses_data(error) {
        Kind::Refused
    } else {
        Kind::Other
    };
    kind.into()
}

fn refuses_data(error: &ServerError) -> bool {
    has_number(error, &REFUSED) || error.has_state(&REFUSED_STATES)
}

fn is_fatal(error: &ServerError) -> bool {
    error.is_unreachable() || has_number(error, &FATAL) || error.has_state(&FATAL_STATES)
}

/// What an error means for the transaction in which it came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reply {
    /// The data was refused.
    Refused,
    /// The cause may pass, as a deadlock or a lost connection does.
    Passing,
    Fatal,
    /// It may even follow a commit.
    Unrecognised,
}

impl Reply {
    pub(super) fn of(error: &ServerError) -> Self {
        if error.may_pass() {
            Self::Passing
        } else if refuses_data(error) {
            Self::Refused
        } else if is_fatal(error) {
            Self::Fatal
        } else {
            Self::Unrecognised
        }
    }
}

/// The setback of a statement in a transaction that carries rows.
pub(super) fn setback(error: ServerError) -> Setback {
    let reply = Reply::of(&error);
    let cause = match reply {
        Reply::Passing => Cause::Passing(error.to_string()),
        Reply::Unrecognised => Cause::Unrecognised(error.to_string()),
        Reply::Refused | Reply::Fatal => Cause::Lasting,
    };

    let told = if error.is_unreachable() {
        CommitError::Error(error.during("connect"))
    } else if error.number() == Some(DUPLICATE_KEY) {
        CommitError::Refused(format!("{error} (see --on-duplicate and --key)"))
    } else if reply == Reply::Refused {
        CommitError::Refused(error.to_string())
    } else {
        CommitError::Failed(error.to_string())
    };
    Setback::new(cause, told)
}
