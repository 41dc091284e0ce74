//! What an error of PostgreSQL means. Messages may be in any language, so only SQLSTATEs count.

use std::error::Error as _;

use postgres::error::DbError;

use crate::model::error::with_code;
use crate::server::batch::CommitError;
use crate::server::error::{Code, Kind, Meaning, ServerError};
use crate::server::ledger::{Cause, Setback};

pub(super) const BAD_DATA: &str = "22";
pub(super) const BROKEN_CONSTRAINT: &str = "23";
pub(super) const DUPLICATE_KEY: &str = "23505";
pub(super) const DENIED: &str = "42501";
pub(super) const NO_SUCH_TABLE: &str = "42P01";

/// A lost connection, a deadlock, or a server that is stopping or starting.
const BUSY: [&str; 3] = ["08", "40", "57P"];
/// No such database, schema or table.
const MISSING: [&str; 3] = ["3D000", "3F000", NO_SUCH_TABLE];
/// A table, another object, a function, a schema or a column that is there already.
const EXISTS: [&str; 5] = ["42P07", "42710", "42723", "42P06", "42701"];
/// The first is a row that one statement updates twice, and the last a trigger's RAISE.
const REFUSED: [&str; 4] = ["21", BAD_DATA, BROKEN_CONSTRAINT, "P0"];
const STARTING_OR_FULL: [&str; 2] = ["57P03", "53300"];
/// The server says this also of a user that does not exist.
const WRONG_PASSWORD: &str = "28P01";

impl From<postgres::Error> for ServerError {
    fn from(error: postgres::Error) -> Self {
        let Some(reply) = error.as_db_error() else {
            return Self::lost(reason(&error));
        };

        let code = Code {
            number: None,
            state: reply.code().code().to_owned(),
        };
        let message = with_detail(reply);
        Self::reply(code, message.clone(), message).classified_by(classify)
    }
}

fn with_detail(reply: &DbError) -> String {
    match reply.detail() {
        Some(detail) => format!("{}: {detail}", reply.message()),
        None => reply.message().to_owned(),
    }
}

/// An error of the driver as the user is shown it.
pub(super) fn reason(error: &postgres::Error) -> String {
    if let Some(reply) = error.as_db_error() {
        return with_code(&with_detail(reply), reply.code().code());
    }
    match error.source() {
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    }
}

fn classify(error: &ServerError) -> Meaning {
    let kind = if error.has_state(&BUSY) {
        Kind::Busy
    } else if error.has_state(&[DENIED]) {
        Kind::Denied
    } else if error.has_state(&MISSING) {
        Kind::Missing
    } else if error.has_state(&EXISTS) {
        Kind::Exists
    } else if error.has_state(&[DUPLICATE_KEY]) {
        Kind::Duplicate
    } else if refuses_data(error) {
        Kind::Refused
    } else {
        Kind::Other
    };
    kind.into()
}

pub(super) fn refuses_data(error: &ServerError) -> bool {
    error.has_state(&REFUSED)
}

/// The error of a login that failed. A refusal lasts, unless the server is starting or full.
pub(super) fn unreachable(address: String, error: &postgres::Error) -> ServerError {
    let lasting = error
        .code()
        .is_some_and(|state| !STARTING_OR_FULL.contains(&state.code()));

    let mut reason = reason(error);
    let is_wrong = error
        .code()
        .is_some_and(|state| state.code() == WRONG_PASSWORD);
    // The driver itself gives up if the server asks for a password and there is none.
    if is_wrong || reason.ends_with("password missing") {
        reason.push_str("; check the user and the password (-u, -p, PGPASSWORD or the URL)");
    }
    ServerError::unreachable(address, reason, lasting)
}

/// The setback of a statement in a transaction that carries rows.
pub(super) fn setback(error: ServerError) -> Setback {
    let reason = error.to_string();
    if error.may_pass() {
        Setback::new(Cause::Passing(reason.clone()), CommitError::Failed(reason))
    } else if error.kind == Kind::Duplicate {
        Setback::refused(format!("{reason} (see --on-duplicate and --key)"))
    } else if refuses_data(&error) {
        Setback::refused(reason)
    } else {
        Setback::new(Cause::Lasting, CommitError::Failed(reason))
    }
}
